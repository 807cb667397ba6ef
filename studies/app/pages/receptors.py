"""The page of the receptors."""

from __future__ import annotations

from typing import Any

from flask import abort, request
from flask.typing import ResponseReturnValue

from studies.app.pages.frame import go, in_turn, of_site, show, upload_of
from studies.app.showing import Shown
from studies.app.sites import Site
from studies.app.uploads import keep_upload
from wrf.errors import InputError


@of_site.route("/receptors", methods=["GET", "POST"])
@in_turn
def receptors(site: Site) -> ResponseReturnValue:
    from studies.app import receptors as places
    from studies.blasting.limits.standards import STANDARDS

    if site.field != "blasting":
        abort(404)
    scale, form, mistakes, grid = places.logs_of(site), request.form, {}, None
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
                places.save_grid(site, grid, scale)
            elif not (upload := upload_of("file")):
                raise InputError("Choose a file first.")
            elif action == "limits":
                kept = keep_upload(site, site.relative(site.receptors_folder), *upload)
                return go("site.receptors", done=action, table=kept.name)
            else:
                places.adopt_receptors(site, *upload, scale)
            return go("site.receptors", done=action)
        except InputError as refusal:
            mistakes[action] = str(refusal)
    try:
        grid = grid or places.grid_of(site, scale)
    except InputError as refusal:
        mistakes.setdefault("upload", str(refusal))
        grid = places.Grid([], [])
    table = Shown("Receptors", grid.headings, grid.rows)
    page = show(
        "receptors",
        [table],
        grid=table,
        based_on=based_on,
        mistakes=mistakes,
        wrong_lines=places.lines_named(mistakes.get("grid", "")),
        monitors=scale.schema.levels.get(scale.location or "", []),
        standards={name: each.source for name, each in STANDARDS.items()},
    )
    return page, 400 if request.method == "POST" else 200


def _typed_grid() -> Any:
    from studies.app.receptors import Grid

    headings = request.form.getlist("heading")
    cells = [cell.strip() for cell in request.form.getlist("cell")]
    if not headings or len(cells) % len(headings):
        abort(400)
    rows = (cells[at : at + len(headings)] for at in range(0, len(cells), len(headings)))
    return Grid(headings, list(filter(any, rows)))
