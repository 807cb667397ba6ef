"""A site's receptors on the page: a grid to type them in, and a map to click on."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from studies.app.sheet import as_plain_rows, tables_in
from studies.app.sites import RECEPTORS, Site
from studies.app.uploads import keep_upload
from studies.app.workbooks import workbook
from studies.blasting.model.priors import AIRBLAST, VIBRATION
from studies.blasting.model.scale import LogScale
from studies.blasting.receptors import read_receptors
from studies.blasting.without_records import new_site
from studies.current import answering
from studies.records.columns import plain_words
from wrf.errors import InputError
from wrf.text import plain
from wrf.typing import Floats

WIDTH, HEIGHT = 720, 460
"""Of the map, in its own units."""
_TYPED = "receptors.xlsx"
_MARGIN, _LEAST_SPAN, _MOST_NAMED, _MOST_SHOTS = 0.3, 200.0, 20, 1500


@dataclass(frozen=True)
class Grid:
    headings: list[str]
    rows: list[list[str]]


def logs_of(site: Site) -> LogScale:
    """Those of the site's records; or of a new site, while it has none that can be read."""
    with suppress(InputError):
        if site.sheet:
            return answering(site.study, site.home, None).predictor.scale
    prior = AIRBLAST if site.study.name == "airblast" else VIBRATION
    return new_site(prior=prior).scale


def grid_of(site: Site, scale: LogScale) -> Grid:
    """The site's file with all its columns, and any optional ones that it lacks."""
    units = scale.schema.units
    on_grid = [*scale.coordinates("shot"), scale.distance][0]

    def heading(words: str, column: str) -> str:
        return f"{words} ({units[column]})" if column in units else words

    optional = ["Frequency (Hz)", heading("Level", on_grid)]
    if not scale.is_airblast:
        optional.insert(0, "Airblast limit (dB)")
    place = [heading(axis, on_grid) for axis in ("Easting", "Northing")]
    place.append(heading("Distance", scale.distance))
    if site.receptors is None:
        return Grid(["Name", *place, heading("Limit", scale.schema.target), *optional], [])
    tables = list(tables_in(site.receptors).values())
    with_limits = (each for each in tables if "limit" in plain_words(" ".join(each.columns)))
    headings, rows = as_plain_rows(next(with_limits, tables[0]))
    words = plain_words(" ".join(headings)).split()
    lacking = [each for each in [*place, *optional] if plain_words(each).split()[0] not in words]
    return Grid(headings + lacking, [row + [""] * len(lacking) for row in rows])


def save_grid(site: Site, grid: Grid, scale: LogScale) -> None:
    """As a new file, without its empty columns. The one that it was made from stays."""
    if not grid.rows:
        raise InputError("Enter at least one receptor, with its name, its place and its limit.")
    used = [at for at in range(len(grid.headings)) if any(row[at] for row in grid.rows)]
    headings, *rows = ([row[at] for at in used] for row in (grid.headings, *grid.rows))
    try:
        adopt_receptors(site, _TYPED, io.BytesIO(workbook(headings, rows)), scale)
    except InputError as refusal:  # the user knows of no such file
        text = str(refusal).replace(f" of {_TYPED}", "").replace(_TYPED, "The list")
        raise InputError(text) from None


def adopt_receptors(site: Site, name: str, content: IO[bytes], scale: LogScale) -> None:
    """They go beside the earlier ones, where any table of limits that they name is."""
    folder = site.receptors_folder
    beside = site.relative(folder) if folder.is_relative_to(site.folder) else RECEPTORS
    path = keep_upload(site, beside, name, content, lambda path: read_receptors(path, scale))
    site.set_options({"receptors": site.relative(path)})


def lines_named(refusal: str) -> set[int]:
    """The lines of the grid to mark.

    >>> sorted(lines_named("Each receptor needs a name of its own, unlike on lines 3, 5 of a.csv."))
    [3, 5]
    """
    named = re.findall(r"\b[Ll]ines? (\d+(?:, \d+)*)", refusal)
    return {int(line) for lines in named for line in lines.split(", ")}


@dataclass(frozen=True)
class Map:
    """Places are in the map's own units, from its top left corner."""

    west: float
    north: float
    step: float
    """The length on the receptors' grid of one of the map's units."""
    unit: str
    receptors: list[tuple[str, float, float]]
    past_shots: list[tuple[float, float]]
    shot: tuple[float, float] | None

    @property
    def scale_bar(self) -> tuple[str, float]:
        """A round length in words, and in the map's units."""
        length = float(f"{self.step * WIDTH / 6:.1g}")
        return f"{plain(length)} {self.unit}".strip(), length / self.step


def map_of(site: Site, path: Path, model: Any, at: Sequence[float] | None) -> Map | None:
    """None if nothing has coordinates."""
    receptors = read_receptors(path, model.scale if model else logs_of(site))
    size = receptors.metres_per_unit
    is_placed = np.isfinite(receptors.points).all(axis=1)
    if not is_placed.any():
        return None
    points = receptors.points[is_placed] / size
    past = model.recorded_shots / size if model else np.empty((0, 2))
    everything = np.vstack([points, past])
    low, high = everything.min(axis=0), everything.max(axis=0)
    spans = np.fmax(high - low, _LEAST_SPAN if len(everything) == 1 else 1.0)
    step = float((spans / (WIDTH, HEIGHT)).max() * (1 + _MARGIN))
    west, north = (low + high) / 2 + step * np.array([-WIDTH, HEIGHT]) / 2

    def drawn(places: Floats) -> list[Any]:
        return ((places - (west, north)) / (step, -step)).round(1).tolist()

    names = np.array(receptors.names)[is_placed].tolist()
    if len(names) > _MOST_NAMED:
        names = [""] * len(names)
    return Map(
        float(west),
        float(north),
        step,
        receptors.grid_unit or "",
        [(name, x, y) for name, (x, y) in zip(names, drawn(points), strict=True)],
        drawn(past[:: 1 + len(past) // _MOST_SHOTS]),
        drawn(np.array([at]))[0] if at else None,
    )
