"""The Receptors screen, with an editable table (the grid), and the map for planning a shot.

A receptor is a place to protect from blasting, such as a house. A model's `scale` has the names and
units of its records' columns.
"""

import io
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np
from flask import abort, request
from flask.typing import ResponseReturnValue

from studies.app.forms import FormValues
from studies.app.rendering import TextTable, redirect_to, render_screen, workbook
from studies.app.sites import RECEPTORS, Site
from studies.app.uploads import headings_and_rows, store_upload, tables_in, upload_of
from studies.blasting.limits.standards import STANDARDS
from studies.blasting.model.priors import AIRBLAST, VIBRATION
from studies.blasting.model.scale import LogScale
from studies.blasting.predictor import new_site
from studies.blasting.receptors import read_receptors
from studies.current import answering
from studies.records.vocabulary import plain_words
from wrf.errors import InputError
from wrf.text import number_text
from wrf.typing import Floats

_MAP_WIDTH = 720  # in pixels, at the SVG's nominal size
_MAP_HEIGHT = 460
_GRID_FILE = "receptors.xlsx"  # the name under which a typed grid is saved
_MAP_MARGIN = 0.3
"""The map is this much larger than the extent of its points, as a fraction of that extent."""
_SINGLE_POINT_SPAN = 200.0  # the extent of a map that has only one point, in the coordinates' unit
_MIN_SPAN = 1.0  # the least extent of any other map, in the same unit
_MAX_NAMES_DRAWN = 20  # with more receptors, none is labelled
_MAX_SHOTS_DRAWN = 1500  # from this many on, the past shots are thinned


def receptors(site: Site) -> ResponseReturnValue:
    """Show the receptors, after saving a typed grid, an uploaded list, or a table of limits."""
    if site.field != "blasting":
        abort(404)
    form, scale = request.form, _scale_of(site)
    mistakes, grid = {}, None
    # The form sends this file name back, which shows whether another tab has saved meanwhile.
    saved_file_name = site.receptors_file.name if site.receptors_file else ""
    if request.method == "POST":
        action = form.get("action", "")
        try:
            if action == "grid":
                grid = _typed_grid()
                if form.get("based-on") != saved_file_name:
                    raise InputError(
                        "The receptors were changed in another tab meanwhile. Open this page in a "
                        "new tab to see them, or save again to replace them with these."
                    )
                _save_grid(site, grid, scale)
            elif not (upload := upload_of("file")):
                raise InputError("Choose a file first.")
            elif action == "limits":
                limits_file = store_upload(site, site.relative(site.receptors_folder), *upload)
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
        saved_file_name=saved_file_name,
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
    """The scale of the site's model or, if it has none, of a model without records."""
    with suppress(InputError):
        if site.sheet:
            return answering(site.study, site.home).predictor.scale
    prior = AIRBLAST if site.study.name == "airblast" else VIBRATION
    return new_site(prior=prior).scale


def _grid_of(site: Site, scale: LogScale) -> TextTable:
    """The site's receptors as a grid, with an empty column for each missing usual heading."""
    units = scale.schema.units
    # Coordinates are in the unit of the shots' own or, if the records have none, of the distance.
    length_column = [*scale.coordinates("shot"), scale.distance][0]

    def heading(label: str, unit_column: str) -> str:
        return f"{label} ({units[unit_column]})" if unit_column in units else label

    optional_headings = ["Frequency (Hz)", heading("Level", length_column)]
    if not scale.is_airblast:
        optional_headings.insert(0, "Airblast limit (dB)")
    place_headings = [heading(axis, length_column) for axis in ("Easting", "Northing")]
    place_headings.append(heading("Distance", scale.distance))
    if site.receptors_file is None:
        limit_heading = heading("Limit", scale.schema.target)
        headings = ["Name", *place_headings, limit_heading, *optional_headings]
        return TextTable("Receptors", headings, [])
    tables = list(tables_in(site.receptors_file).values())
    receptor_tables = (each for each in tables if "limit" in plain_words(" ".join(each.columns)))
    table = next(receptor_tables, tables[0])
    headings, rows = headings_and_rows(table)
    if table.comments:  # they may state a limit, so a saved grid must keep them
        headings.append("Cell comments")
        comments = [table.comments.get(line, "") for line in table.lines.tolist()]
        rows = [[*row, comment] for row, comment in zip(rows, comments, strict=True)]
    heading_words = plain_words(" ".join(headings)).split()
    for usual_heading in place_headings + optional_headings:
        if plain_words(usual_heading).split()[0] not in heading_words:
            headings.append(usual_heading)
            rows = [[*row, ""] for row in rows]
    return TextTable("Receptors", headings, rows)


def _save_grid(site: Site, grid: TextTable, scale: LogScale) -> None:
    """Save the grid as a new file, without its empty columns. The earlier file stays."""
    if not grid.rows:
        raise InputError("Enter at least one receptor, with its name, its place and its limit.")
    columns = zip(grid.headings, *grid.rows, strict=True)
    filled_columns = [(heading, *cells) for heading, *cells in columns if any(cells)]
    headings, *rows = zip(*filled_columns, strict=True)
    try:
        _adopt_receptors(site, _GRID_FILE, io.BytesIO(workbook(headings, rows)), scale)
    except InputError as refusal:  # the user typed a grid, so the message must not name a file
        text = str(refusal).replace(f" of {_GRID_FILE}", "").replace(_GRID_FILE, "The list")
        raise InputError(text) from None


def _adopt_receptors(site: Site, name: str, content: IO[bytes], scale: LogScale) -> None:
    """Make a file the site's receptors.

    It is stored beside the present one and its tables of limits, unless those are outside the site.
    """
    folder = site.receptors_folder
    upload_folder = site.relative(folder) if folder.is_relative_to(site.folder) else RECEPTORS
    check = partial(read_receptors, scale=scale)
    path = store_upload(site, upload_folder, name, content, check)
    site.set_options({"receptors": site.relative(path)})


def _lines_named(refusal: str) -> set[int]:
    """The line numbers in an error message, as in "lines 3, 5". They are marked in the grid."""
    line_lists = re.findall(r"\b[Ll]ines? (\d+(?:, \d+)*)", refusal)
    return {int(line) for lines in line_lists for line in lines.split(", ")}


@dataclass(frozen=True)
class Map:
    """The receptors and shots to draw. Positions are in pixels from the top left corner."""

    west: float
    """The easting of the left edge."""
    north: float
    """The northing of the top edge."""
    pixel_size: float
    """The length on the ground, in `unit`, of one pixel."""
    unit: str
    receptors: list[tuple[str, float, float]]
    """The name, x and y of each. The names are empty if there are too many to draw."""
    past_shots: list[tuple[float, float]]
    shot: tuple[float, float] | None
    """The planned shot, if its place is typed."""

    @property
    def scale_bar(self) -> tuple[str, float]:
        """A round length of about a sixth of the map's width: as text, and in pixels."""
        length = float(f"{self.pixel_size * _MAP_WIDTH / 6:.1g}")
        return f"{number_text(length)} {self.unit}".strip(), length / self.pixel_size


def map_of(site: Site, model: Any, typed: FormValues) -> Map | None:
    """The site's map, with the typed shot. None if no receptor's coordinates can be read."""
    if not site.receptors_file:
        return None
    try:
        receptors = read_receptors(site.receptors_file, model.scale if model else _scale_of(site))
    except InputError:  # the command itself reports this
        return None
    metres_per_unit = receptors.metres_per_unit
    has_coordinates = np.isfinite(receptors.points).all(axis=1)
    if not has_coordinates.any():
        return None
    points = receptors.points[has_coordinates] / metres_per_unit
    past_shots = model.recorded_shots / metres_per_unit if model else np.empty((0, 2))
    all_points = np.vstack([points, past_shots])
    low, high = all_points.min(axis=0), all_points.max(axis=0)
    spans = np.fmax(high - low, _SINGLE_POINT_SPAN if len(all_points) == 1 else _MIN_SPAN)
    pixel_size = float((spans / (_MAP_WIDTH, _MAP_HEIGHT)).max() * (1 + _MAP_MARGIN))
    west, north = (low + high) / 2 + pixel_size * np.array([-_MAP_WIDTH, _MAP_HEIGHT]) / 2

    def to_svg(coordinates: Floats) -> list[Any]:
        return ((coordinates - (west, north)) / (pixel_size, -pixel_size)).round(1).tolist()

    names = np.array(receptors.names)[has_coordinates].tolist()
    if len(names) > _MAX_NAMES_DRAWN:
        names = [""] * len(names)
    stride = 1 + len(past_shots) // _MAX_SHOTS_DRAWN
    shot = None
    with suppress(KeyError, ValueError):
        (shot,) = to_svg(np.array([[typed["easting"], typed["northing"]]], dtype=float))
    return Map(
        float(west),
        float(north),
        pixel_size,
        receptors.coordinate_unit or "",
        [(name, x, y) for name, (x, y) in zip(names, to_svg(points), strict=True)],
        to_svg(past_shots[::stride]),
        shot,
    )
