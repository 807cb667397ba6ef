"""The Receptors screen, with its grid to type them in, and their map for planning a shot."""

import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from flask import abort, request
from flask.typing import ResponseReturnValue

from studies.app.rendering import TextTable, go, show, workbook
from studies.app.sites import RECEPTORS, Site
from studies.app.uploads import as_plain_rows, keep_upload, tables_in, upload_of
from studies.blasting.limits.standards import STANDARDS
from studies.blasting.model.priors import AIRBLAST, VIBRATION
from studies.blasting.model.scale import LogScale
from studies.blasting.predictor import new_site
from studies.blasting.receptors import read_receptors
from studies.current import answering
from studies.records.vocabulary import plain_words
from wrf.errors import InputError
from wrf.text import plain
from wrf.typing import Floats

_WIDTH, _HEIGHT = 720, 460
"""The size of the map, in the units of its SVG."""
_TYPED_FILE = "receptors.xlsx"
_MARGIN = 0.3
"""The share of the places' extent that is added around them on the map."""
_SPAN_OF_ONE_PLACE, _MOST_NAMES, _MOST_SHOTS = 200.0, 20, 1500


def receptors(site: Site) -> ResponseReturnValue:
    """Show the receptors, after saving a typed grid or an upload."""
    if site.field != "blasting":
        abort(404)
    scale, form, mistakes, grid = _scale_of(site), request.form, {}, None
    based_on = site.receptors.name if site.receptors else ""
    if request.method == "POST":
        action = form.get("action", "")
        try:
            if action == "grid":
                grid = _typed_grid()
                if form.get("based-on") != based_on:
                    raise InputError(
                        "The receptors were changed in another tab meanwhile. Open this page in a "
                        "new tab to see them, or save again to replace them with these."
                    )
                _save_grid(site, grid, scale)
            elif not (upload := upload_of("file")):
                raise InputError("Choose a file first.")
            elif action == "limits":
                kept = keep_upload(site, site.relative(site.receptors_folder), *upload)
                return go("receptors", done=action, table=kept.name)
            else:
                _adopt_receptors(site, *upload, scale)
            return go("receptors", done=action)
        except InputError as refusal:
            mistakes[action] = str(refusal)
    try:
        grid = grid or _grid_of(site, scale)
    except InputError as refusal:
        mistakes.setdefault("upload", str(refusal))
        grid = TextTable("Receptors", [], [])
    page = show(
        "receptors",
        [grid],
        grid=grid,
        based_on=based_on,
        mistakes=mistakes,
        wrong_lines=_lines_named(mistakes.get("grid", "")),
        monitors=scale.schema.levels.get(scale.location or "", []),
        standards={name: each.source for name, each in STANDARDS.items()},
    )
    return page, 400 if request.method == "POST" else 200


def _typed_grid() -> TextTable:
    """The grid that the form has sent, without its empty rows."""
    headings = request.form.getlist("heading")
    cells = [cell.strip() for cell in request.form.getlist("cell")]
    if not headings or len(cells) % len(headings):
        abort(400)
    rows = (cells[at : at + len(headings)] for at in range(0, len(cells), len(headings)))
    return TextTable("Receptors", headings, list(filter(any, rows)))


def _scale_of(site: Site) -> LogScale:
    """The columns and units of the site's records, or of a new site if it has none."""
    with suppress(InputError):
        if site.sheet:
            return answering(site.study, site.home, None).predictor.scale
    prior = AIRBLAST if site.study.name == "airblast" else VIBRATION
    return new_site(prior=prior).scale


def _grid_of(site: Site, scale: LogScale) -> TextTable:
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
        limit = heading("Limit", scale.schema.target)
        return TextTable("Receptors", ["Name", *place, limit, *optional], [])
    tables = list(tables_in(site.receptors).values())
    with_limits = (each for each in tables if "limit" in plain_words(" ".join(each.columns)))
    headings, rows = as_plain_rows(next(with_limits, tables[0]))
    words = plain_words(" ".join(headings)).split()
    lacking = [each for each in [*place, *optional] if plain_words(each).split()[0] not in words]
    return TextTable("Receptors", headings + lacking, [row + [""] * len(lacking) for row in rows])


def _save_grid(site: Site, grid: TextTable, scale: LogScale) -> None:
    """Save the grid as a new file, without its empty columns. The earlier file stays."""
    if not grid.rows:
        raise InputError("Enter at least one receptor, with its name, its place and its limit.")
    used = [at for at in range(len(grid.headings)) if any(row[at] for row in grid.rows)]
    headings, *rows = ([row[at] for at in used] for row in (grid.headings, *grid.rows))
    try:
        _adopt_receptors(site, _TYPED_FILE, io.BytesIO(workbook(headings, rows)), scale)
    except InputError as refusal:  # the user knows of no such file
        text = str(refusal).replace(f" of {_TYPED_FILE}", "").replace(_TYPED_FILE, "The list")
        raise InputError(text) from None


def _adopt_receptors(site: Site, name: str, content: IO[bytes], scale: LogScale) -> None:
    """Make a file the site's receptors. It goes beside the tables of limits that it may name."""
    folder = site.receptors_folder
    beside = site.relative(folder) if folder.is_relative_to(site.folder) else RECEPTORS
    path = keep_upload(site, beside, name, content, lambda path: read_receptors(path, scale))
    site.set_options({"receptors": site.relative(path)})


def _lines_named(refusal: str) -> set[int]:
    """The line numbers in a refusal, which are marked in the grid.

    >>> sorted(_lines_named("A name is repeated on lines 3, 5 of a.csv."))
    [3, 5]
    """
    named = re.findall(r"\b[Ll]ines? (\d+(?:, \d+)*)", refusal)
    return {int(line) for lines in named for line in lines.split(", ")}


@dataclass(frozen=True)
class Map:
    """The receptors and shots to draw. Places are in SVG units from the top left corner."""

    west: float
    north: float
    step: float
    """The length on the receptors' grid of one SVG unit."""
    unit: str
    receptors: list[tuple[str, float, float]]
    past_shots: list[tuple[float, float]]
    shot: tuple[float, float] | None

    @property
    def scale_bar(self) -> tuple[str, float]:
        """A round length as text, and in SVG units."""
        length = float(f"{self.step * _WIDTH / 6:.1g}")
        return f"{plain(length)} {self.unit}".strip(), length / self.step


def map_of(site: Site, model: Any, at: Sequence[float] | None) -> Map | None:
    """The site's map, with the shot `at`. None if no receptor has coordinates."""
    if not site.receptors:
        return None
    receptors = read_receptors(site.receptors, model.scale if model else _scale_of(site))
    size = receptors.metres_per_unit
    is_placed = np.isfinite(receptors.points).all(axis=1)
    if not is_placed.any():
        return None
    points = receptors.points[is_placed] / size
    past = model.recorded_shots / size if model else np.empty((0, 2))
    everything = np.vstack([points, past])
    low, high = everything.min(axis=0), everything.max(axis=0)
    spans = np.fmax(high - low, _SPAN_OF_ONE_PLACE if len(everything) == 1 else 1.0)
    step = float((spans / (_WIDTH, _HEIGHT)).max() * (1 + _MARGIN))
    west, north = (low + high) / 2 + step * np.array([-_WIDTH, _HEIGHT]) / 2

    def drawn(places: Floats) -> list[Any]:
        return ((places - (west, north)) / (step, -step)).round(1).tolist()

    names = np.array(receptors.names)[is_placed].tolist()
    if len(names) > _MOST_NAMES:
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
