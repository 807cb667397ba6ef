"""The Receptors screen, with an editable table (the grid), and the map for planning a shot."""

import io
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from flask import abort, request
from flask.typing import ResponseReturnValue

from studies.app.forms import Typed
from studies.app.rendering import TextTable, redirect_to, render_screen, workbook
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

_MAP_WIDTH = 720  # in SVG units
_MAP_HEIGHT = 460
_GRID_FILE = "receptors.xlsx"  # the name under which a typed grid is saved
_MAP_MARGIN = 0.3
"""The share of the places' extent that is added around them on the map."""
_SPAN_OF_ONE_PLACE = 200.0  # the extent of a map that has only one point, in the coordinates' unit
_MAX_NAMES_DRAWN = 20  # with more receptors, none is labelled
_MAX_SHOTS_DRAWN = 1500


def receptors(site: Site) -> ResponseReturnValue:
    """Show the receptors, after saving a typed grid or an upload."""
    if site.field != "blasting":
        abort(404)
    form, scale = request.form, _scale_of(site)
    mistakes, grid = {}, None
    # The form sends this file name back, which shows whether another tab has saved meanwhile.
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
                limits_file = keep_upload(site, site.relative(site.receptors_folder), *upload)
                return redirect_to("receptors", done=action, table=limits_file.name)
            else:
                _adopt_receptors(site, *upload, scale)
            return redirect_to("receptors", done=action)
        except InputError as refusal:
            mistakes[action] = str(refusal)
    try:
        grid = grid or _grid_of(site, scale)
    except InputError as refusal:
        mistakes.setdefault("upload", str(refusal))
        grid = TextTable("Receptors", [], [])
    page = render_screen(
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
    rows = (cells[start : start + len(headings)] for start in range(0, len(cells), len(headings)))
    return TextTable("Receptors", headings, list(filter(any, rows)))


def _scale_of(site: Site) -> LogScale:
    """The model's `scale`, which knows the records' columns and units; or else a new site's."""
    with suppress(InputError):
        if site.sheet:
            return answering(site.study, site.home).predictor.scale
    prior = AIRBLAST if site.study.name == "airblast" else VIBRATION
    return new_site(prior=prior).scale


def _grid_of(site: Site, scale: LogScale) -> TextTable:
    """The site's receptors as a grid, with an empty column for each missing usual heading."""
    units = scale.schema.units
    coordinate_column = [*scale.coordinates("shot"), scale.distance][0]

    def heading(label: str, unit_column: str) -> str:
        return f"{label} ({units[unit_column]})" if unit_column in units else label

    optional_headings = ["Frequency (Hz)", heading("Level", coordinate_column)]
    if not scale.is_airblast:
        optional_headings.insert(0, "Airblast limit (dB)")
    place_headings = [heading(axis, coordinate_column) for axis in ("Easting", "Northing")]
    place_headings.append(heading("Distance", scale.distance))
    if site.receptors is None:
        limit = heading("Limit", scale.schema.target)
        return TextTable("Receptors", ["Name", *place_headings, limit, *optional_headings], [])
    tables = list(tables_in(site.receptors).values())
    with_limits = (each for each in tables if "limit" in plain_words(" ".join(each.columns)))
    headings, rows = as_plain_rows(next(with_limits, tables[0]))
    words = plain_words(" ".join(headings)).split()
    usual_headings = place_headings + optional_headings
    missing = [each for each in usual_headings if plain_words(each).split()[0] not in words]
    return TextTable("Receptors", headings + missing, [row + [""] * len(missing) for row in rows])


def _save_grid(site: Site, grid: TextTable, scale: LogScale) -> None:
    """Save the grid as a new file, without its empty columns. The earlier file stays."""
    if not grid.rows:
        raise InputError("Enter at least one receptor, with its name, its place and its limit.")
    columns = zip(grid.headings, *grid.rows, strict=True)
    headings, *rows = zip(*(column for column in columns if any(column[1:])), strict=True)
    try:
        _adopt_receptors(site, _GRID_FILE, io.BytesIO(workbook(headings, rows)), scale)
    except InputError as refusal:  # the user typed a grid, so the message must not name a file
        text = str(refusal).replace(f" of {_GRID_FILE}", "").replace(_GRID_FILE, "The list")
        raise InputError(text) from None


def _adopt_receptors(site: Site, name: str, content: IO[bytes], scale: LogScale) -> None:
    """Make a file the site's receptors. It is stored beside any limit tables that it names."""
    folder = site.receptors_folder
    upload_folder = site.relative(folder) if folder.is_relative_to(site.folder) else RECEPTORS
    path = keep_upload(site, upload_folder, name, content, lambda path: read_receptors(path, scale))
    site.set_options({"receptors": site.relative(path)})


def _lines_named(refusal: str) -> set[int]:
    """The line numbers in an error message, as in "lines 3, 5". They are marked in the grid."""
    line_lists = re.findall(r"\b[Ll]ines? (\d+(?:, \d+)*)", refusal)
    return {int(line) for lines in line_lists for line in lines.split(", ")}


@dataclass(frozen=True)
class Map:
    """The receptors and shots to draw. Places are in SVG units from the top left corner."""

    west: float
    north: float
    """`west` and `north` are the easting and the northing of the top left corner."""
    step: float
    """The length on the ground, in `unit`, of one SVG unit."""
    unit: str
    receptors: list[tuple[str, float, float]]
    past_shots: list[tuple[float, float]]
    shot: tuple[float, float] | None

    @property
    def scale_bar(self) -> tuple[str, float]:
        """A round length of about a sixth of the map's width: as text, and in SVG units."""
        length = float(f"{self.step * _MAP_WIDTH / 6:.1g}")
        return f"{plain(length)} {self.unit}".strip(), length / self.step


def map_of(site: Site, model: Any, typed: Typed) -> Map | None:
    """The site's map, with the shot's place if it is typed. None if no receptor has coordinates."""
    if not site.receptors:
        return None
    try:
        receptors = read_receptors(site.receptors, model.scale if model else _scale_of(site))
    except InputError:  # the command itself reports this
        return None
    metres_per_unit = receptors.metres_per_unit
    is_placed = np.isfinite(receptors.points).all(axis=1)
    if not is_placed.any():
        return None
    points = receptors.points[is_placed] / metres_per_unit
    past_shots = model.recorded_shots / metres_per_unit if model else np.empty((0, 2))
    all_points = np.vstack([points, past_shots])
    low, high = all_points.min(axis=0), all_points.max(axis=0)
    spans = np.fmax(high - low, _SPAN_OF_ONE_PLACE if len(all_points) == 1 else 1.0)
    step = float((spans / (_MAP_WIDTH, _MAP_HEIGHT)).max() * (1 + _MAP_MARGIN))
    west, north = (low + high) / 2 + step * np.array([-_MAP_WIDTH, _MAP_HEIGHT]) / 2

    def to_svg(places: Floats) -> list[Any]:
        return ((places - (west, north)) / (step, -step)).round(1).tolist()

    names = np.array(receptors.names)[is_placed].tolist()
    if len(names) > _MAX_NAMES_DRAWN:
        names = [""] * len(names)
    shot = None
    with suppress(KeyError, ValueError):
        (shot,) = to_svg(np.array([[typed["easting"], typed["northing"]]], dtype=float))
    return Map(
        float(west),
        float(north),
        step,
        receptors.coordinate_unit or "",
        [(name, x, y) for name, (x, y) in zip(names, to_svg(points), strict=True)],
        to_svg(past_shots[:: 1 + len(past_shots) // _MAX_SHOTS_DRAWN]),
        shot,
    )
