"""The page of the sheet, and the replies to its open points."""

from __future__ import annotations

import io
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from flask import abort, g, redirect, request
from flask.typing import ResponseReturnValue

from studies.app.pages.frame import go, in_turn, of_site, show, upload_of
from studies.app.showing import Shown, told
from studies.app.sites import SHEETS, Site, editing
from studies.app.uploads import keep_upload, uploaded
from studies.findings import TOPICS, Decision
from wrf.errors import InputError


@of_site.route("/", methods=["GET", "POST"])
@in_turn
def sheet(site: Site) -> ResponseReturnValue:
    from studies.app import sheet as sheets

    mistakes, g.is_on_sheet = {}, True
    if request.method == "POST":
        action = request.form.get("action", "")
        try:
            _change_sheet(site, action)
            return go("site.sheet", done=action)
        except InputError as refusal:
            mistakes[action] = str(refusal)
    status = 400 if mistakes else 200
    if not (path := site.sheet):
        return show("sheet", mistakes=mistakes), status
    reading = sheets.read_sheet(site, path)
    records, table = reading.records, reading.table
    rows = Shown.as_written(table, range(len(table))) if table else None
    unused = {each.line: each.reason for each in records.left_out} if records else {}
    unused |= table.skipped if table else {}
    cells = [(each.line, each.reason) for each in records.cells_left_out] if records else []
    left_out = [[str(line), "the row", why] for line, why in unused.items()]
    left_out += [[str(line), "a cell", why] for line, why in cells]
    left_out.sort(key=lambda row: int(row[0]))
    account = Shown("Left out", ["line", "what", "why"], left_out)
    found = told(reading.findings, site, source=records.source if records else "")
    page = show(
        "sheet",
        [account, *found.tables, *([rows] if rows else [])],
        mistakes=mistakes,
        path=path,
        earlier=[each for each in _sheets_of(site) if each != path],
        may_be_added_to=_may_be_added_to(site, path) if found.points or reading.refusal else None,
        reading=reading,
        rows=rows,
        start=max(request.args.get("start", 0, int), 0),
        unused=set(map(str, unused)),
        left_out=account,
        columns=sheets.column_uses(site, reading) if table else [],
        main_roles=sheets.main_roles(site, records) if records else {},
        uses=sheets.uses_offered(site),
        has_changed_columns=sheets.has_changed_columns(site),
        told=found,
        replies=site.file.decisions.entries,
    )
    return page, status


def _sheets_of(site: Site) -> list[Path]:
    """All that it has had as its records."""
    before = [site.folder / each for each in site.recall("sheets").get("earlier", ())]
    every = dict.fromkeys([*uploaded(site, SHEETS), *site.sheets_run, *before])
    return list(filter(Path.is_file, every))


def _sheet_before(site: Site) -> Path | None:
    earlier = (site.folder / each for each in site.recall("sheets").get("earlier", ()))
    return next(filter(Path.is_file, earlier), None)


def _note_as_earlier(site: Site, path: Path, successor: Path) -> None:
    if path != successor:
        earlier = [site.relative(path), *site.recall("sheets").get("earlier", ())]
        site.remember("sheets", {"earlier": list(dict.fromkeys(earlier))})


def _may_be_added_to(site: Site, path: Path) -> Path | None:
    """The sheet before, if this one only carries on from it."""
    from studies.app.sheet import joined

    with suppress(InputError):
        return earlier if (earlier := _sheet_before(site)) and joined(site, earlier, path) else None
    return None


def _change_sheet(site: Site, action: str) -> None:
    from studies.app import sheet as sheets

    form, path = request.form, site.sheet
    if action in ("upload", "earlier"):
        chosen = Path(form.get("path", ""))
        if upload := upload_of("file"):
            chosen = keep_upload(site, SHEETS, *upload)
        elif chosen not in _sheets_of(site):
            raise InputError("Choose a file first.")
        if path:
            _note_as_earlier(site, path, chosen)
        sheets.adopt_sheet(site, chosen)
    elif action == "join" and path:
        if not (earlier := _sheet_before(site)) or not (both := sheets.joined(site, earlier, path)):
            raise InputError("The sheet has changed meanwhile, so nothing was added.")
        chosen = keep_upload(site, SHEETS, f"{earlier.stem}.xlsx", io.BytesIO(both))
        _note_as_earlier(site, path, chosen)
        sheets.adopt_sheet(site, chosen)
    elif action == "worksheet":
        site.set_options({"sheet": form.get("worksheet") or None})
    elif action == "columns" and path:
        reading = sheets.read_sheet(site, path)
        if reading.table is None:
            raise InputError(reading.refusal)
        sheets.change_columns(site, reading, _changed("use"), _changed("unit"))
    elif action == "reset":
        sheets.reset_columns(site)
    elif action == "withdraw":
        with editing(site.home) as edit:
            for reply in _decisions_in("reply"):
                edit.withdraw(reply, site.study.name)
    else:
        abort(400)


def _decisions_in(name: str) -> list[Decision]:
    """Those that a form has sent back."""
    try:
        found = [Decision.from_json(each) for each in json.loads(request.form[name])]
        if all(each.topic in TOPICS and (each.subject + each.means).strip() for each in found):
            return found
    except (ValueError, LookupError, TypeError):
        pass
    abort(400)


def _changed(kind: str) -> dict[str, str]:
    """Only what this tab has changed, so that it undoes nothing of another's."""
    form = request.form
    return {
        name.removeprefix(f"{kind}:"): value
        for name, value in form.items()
        if name.startswith(f"{kind}:") and value != form.get(f"was-{name}")
    }


@of_site.post("/settle")
@in_turn
def settle(site: Site) -> ResponseReturnValue:
    form = request.form
    ways = _decisions_in("ways")
    if (way := form.get("way", -1, int)) not in range(len(ways)):
        raise InputError("Choose one of the replies, and then save it.")
    reply = replace(ways[way], reason=form.get("reason", "").strip())
    with editing(site.home) as edit:
        edit.settle(reply, ways, site.study.name)
    back = form.get("back", "")
    is_ours = back.startswith(f"{request.script_root}/") and back.isprintable()
    return redirect(back, 303) if is_ours else go("site.sheet")
