"""The page's addresses: what each shows, and what its form does."""

from __future__ import annotations

import io
import json
import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import date
from functools import wraps
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from flask import (
    Blueprint,
    Flask,
    abort,
    current_app,
    g,
    jsonify,
    make_response,
    redirect,
    render_template,
    request,
    send_file,
    url_for,
)
from flask.typing import ResponseReturnValue
from werkzeug import Response
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from studies.app import guards
from studies.app.asking import ONE_AT_A_TIME, Asking, Reply
from studies.app.forms import Field, labels_of, words_of
from studies.app.questions import QUESTIONS, Output, Question
from studies.app.runs import Programs
from studies.app.samples import SAMPLES, sample_site
from studies.app.showing import Shown, told
from studies.app.site_edits import editing
from studies.app.sites import FIELDS, Site, create_site, find_site, safe_name, sites_in
from studies.app.uploads import RECEPTORS, SHEETS, SUFFIXES, keep_upload, uploaded
from studies.app.wording import in_page_words, question_for
from studies.app.workbooks import from_csv, workbook
from studies.findings import Decision, OpenPointError, at_level, texts
from studies.findings.decisions import TOPICS
from studies.findings.finding import no_answer
from studies.spec.options import Options
from wrf.errors import InputError

ROWS_ON_A_PAGE = 200
_MOST_TYPED = 5_000_000
_OF_ONE_SHOT = ("charge", "easting", "northing", "level")
"""These are not filled in again, or yesterday's shot could be signed for today's."""
_REPORT = Question("Report", "", "", "report", lambda known: [], {})

front = Blueprint("front", __name__)
of_site = Blueprint("site", __name__, url_prefix=f"/<any({', '.join(FIELDS)}):field>/<slug>")


def create_app(home: Path, key: str, programs: Programs, stop: Callable[[], object]) -> Flask:
    """The page over the sites in `home`, which answers only under `/key/`."""
    app = Flask(__name__)
    app.config.update(HOME=home, PROGRAMS=programs, STOP=stop)
    app.config.update(MAX_CONTENT_LENGTH=_MOST_TYPED, MAX_FORM_MEMORY_SIZE=_MOST_TYPED)
    app.jinja_options = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters |= {"worded": _worded, "question": question_for, "as_dict": asdict}
    app.jinja_env.globals |= {"QUESTIONS": QUESTIONS, "SUFFIXES": SUFFIXES, "here": _here}
    app.jinja_env.globals |= {"no_answer": no_answer, "MOST_ROWS": ROWS_ON_A_PAGE}
    app.register_blueprint(front)
    app.register_blueprint(of_site)
    app.wsgi_app = guards.Guarded(app.wsgi_app, key)  # type: ignore[method-assign]
    return app


@front.after_app_request
def _with_headers(response: Response) -> Response:
    for name, value in guards.HEADERS.items():
        response.headers.setdefault(name, value)
    return response


@front.app_errorhandler(InputError)
@front.app_errorhandler(OSError)
@front.app_errorhandler(HTTPException)
def _trouble(error: Exception) -> ResponseReturnValue:
    status, text = 400, str(error)
    if isinstance(error, OpenPointError):
        text = " ".join([no_answer(error.findings), *texts(error.findings)])
    elif isinstance(error, OSError):
        text = f"{error.strerror}: {error.filename}."
    elif isinstance(error, HTTPException):
        status = error.code or 500
        text = {
            404: "There is no such page. Its site may have been moved or renamed.",
            413: "That is too large to be sent.",
            500: "wrf-studies has met a fault of its own. Its window has the details.",
        }.get(status, "The page did not understand that request.")
    return _page("message", title="That did not work", text=text), status


def _page(template: str, tables: Sequence[Shown] = (), **values: Any) -> Response:
    """The page; or, if its address asks to save one of its `tables`, that as a workbook."""
    if (title := request.args.get("save")) is not None and tables:
        table = next((each for each in tables if each.title == title), None) or abort(404)
        notes = map(_worded, [table.title, *values.get("notes", ())])
        return _download(workbook(table.headings, table.rows, notes), title, ".xlsx")
    return make_response(render_template(f"{template}.html.jinja", site=g.get("site"), **values))


def _download(content: bytes, name: str, suffix: str, to_save: bool = True) -> Response:
    name = f"{safe_name(g.site.name)}, {safe_name(name)}, {date.today()}{suffix}"
    response = send_file(io.BytesIO(content), as_attachment=to_save, download_name=name)
    # A browser's own viewer of PDF counts as a plug-in, which a stricter policy would stop.
    policy = guards.NO_FRAMES if suffix == ".pdf" else guards.FOR_DOCUMENTS
    response.headers.update({"Content-Security-Policy": policy, "Cache-Control": "no-store"})
    return response


def _worded(text: str) -> str:
    if "site" in g:  # the user knows their files by name, not by where the page keeps them
        text = re.sub(rf"{re.escape(str(g.site.folder))}[/\\]([a-z]+[/\\])?", "", text)
    return in_page_words(text, g.get("labels", {}))


def _here(**changes: object) -> str:
    """This page's address, with these changes to its query."""
    kept = {name: value for name, value in request.args.items() if name != "done"}
    query = urlencode(kept | changes)
    return url_for(request.endpoint or "", **_view_args()) + (f"?{query}" if query else "")


def _view_args() -> dict[str, Any]:
    return dict(request.view_args or {})


def _programs() -> Programs:
    return current_app.config["PROGRAMS"]


def _go(endpoint: str, **values: Any) -> Response:
    return redirect(url_for(endpoint, **values), 303)


# The first page


@front.route("/", methods=["GET", "POST"])
def sites() -> ResponseReturnValue:
    home, form, mistake = current_app.config["HOME"], request.form, ""
    if sample := SAMPLES.get(form.get("sample", "")):
        with ONE_AT_A_TIME:
            g.site = sample_site(home, sample)
        name, typed = next(iter(sample.typed.items()))
        return _asked(name, typed)
    if form.get("field") in FIELDS:
        try:
            g.site = create_site(home, form["field"], form.get("name", ""))
            return _go("site.sheet")
        except InputError as refusal:
            mistake = str(refusal)
    page = _page("sites", sites=sites_in(home), samples=SAMPLES, home=home, mistake=mistake)
    return page, 400 if mistake else 200


@front.post("/stop")
def stop() -> ResponseReturnValue:
    text = "Your work is kept. You can close this tab."
    page = _page("message", title="wrf-studies has stopped", text=text, is_last=True)
    # A moment later, so that the browser can still fetch this page's style.
    threading.Timer(1, current_app.config["STOP"]).start()
    return page


# Any page of a site


@of_site.url_value_preprocessor
def _find_site(_endpoint: str | None, values: dict[str, Any] | None) -> None:
    assert values is not None
    home = current_app.config["HOME"]
    g.site = find_site(home, values.pop("field"), values.pop("slug")) or abort(404)


@of_site.url_defaults
def _name_site(_endpoint: str, values: dict[str, Any]) -> None:
    if "slug" not in values:
        values |= {"field": g.site.field, "slug": g.site.slug}


def _in_turn(view: Callable[..., ResponseReturnValue]) -> Callable[..., ResponseReturnValue]:
    """For a view that reads sheets or asks a model. It is given the site."""

    @wraps(view)
    def waiting(**values: Any) -> ResponseReturnValue:
        with ONE_AT_A_TIME:
            from wrf.tables.grid import MAX_BYTES

            request.max_content_length = MAX_BYTES + _MOST_TYPED
            try:
                return view(g.site, **values)
            except RequestEntityTooLarge:
                too_large = f"That file is over the limit of {MAX_BYTES:,} bytes."
                return _page("message", title="That did not work", text=too_large), 413

    return waiting


def _upload(name: str) -> tuple[str, Any] | None:
    file = request.files.get(name)
    return (file.filename, file.stream) if file and file.filename else None


@of_site.post("/settle")
@_in_turn
def settle(site: Site) -> ResponseReturnValue:
    form = request.form
    try:
        ways = [Decision.from_json(each) for each in json.loads(form["ways"])]
        reply = replace(ways[int(form["way"])], reason=form.get("reason", "").strip())
    except (ValueError, LookupError, TypeError):
        raise InputError("Choose one of the replies, and then save it.") from None
    if reply.topic not in TOPICS:
        abort(400)
    with editing(site.home) as edit:
        edit.settle(reply, ways, site.study.name)
    back = form.get("back", "")
    is_ours = back.startswith(f"{request.script_root}/") and back.isprintable()
    return redirect(back, 303) if is_ours else _go("site.sheet")


# The sheet


@of_site.route("/", methods=["GET", "POST"])
@_in_turn
def sheet(site: Site) -> ResponseReturnValue:
    from studies.app import sheet as sheets

    mistakes = {}
    if request.method == "POST":
        action = request.form.get("action", "")
        try:
            _change_sheet(site, action)
            return _go("site.sheet", done=action)
        except InputError as refusal:
            mistakes[action] = str(refusal)
    status = 400 if mistakes else 200
    if not (path := site.sheet):
        return _page("sheet", mistakes=mistakes), status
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
    page = _page(
        "sheet",
        [account, *([rows] if rows else [])],
        mistakes=mistakes,
        path=path,
        earlier=[each for each in _sheets_of(site) if each != path],
        reading=reading,
        rows=rows,
        start=max(request.args.get("start", 0, int), 0),
        unused=set(map(str, unused)),
        left_out=account,
        columns=sheets.column_uses(site, reading) if table else [],
        uses=sheets.uses_offered(site),
        has_changed_columns=sheets.has_changed_columns(site),
        told=told(reading.findings, site, source=records.source if records else ""),
        replies=site.file.decisions.entries,
    )
    return page, status


def _sheets_of(site: Site) -> list[Path]:
    """All that it has had as its records."""
    before = [site.folder / each for each in site.recall("sheets")]
    every = dict.fromkeys([*uploaded(site, SHEETS), *site.sheets_run, *before])
    return list(filter(Path.is_file, every))


def _change_sheet(site: Site, action: str) -> None:
    from studies.app import sheet as sheets

    form, path = request.form, site.sheet
    if action in ("upload", "earlier"):
        if upload := _upload("file"):
            chosen = keep_upload(site, SHEETS, *upload)
        elif not (chosen := {str(e): e for e in _sheets_of(site)}.get(form.get("path", ""))):
            raise InputError("Choose a file first.")
        if path:
            site.remember("sheets", site.recall("sheets") | {site.relative(path): True})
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
        replies = {json.dumps(asdict(each), sort_keys=True): each for each in _replies(site)}
        with editing(site.home) as edit, suppress(KeyError, ValueError):  # withdrawn already
            reply = replies[json.dumps(json.loads(form["reply"]), sort_keys=True)]
            edit.withdraw(reply, site.study.name)
    else:
        abort(400)


def _replies(site: Site) -> Iterable[Decision]:
    return site.file.decisions.entries


def _changed(kind: str) -> dict[str, str]:
    """Only what this tab has changed, so that it undoes nothing of another's."""
    form = request.form
    return {
        name.removeprefix(f"{kind}:"): value
        for name, value in form.items()
        if name.startswith(f"{kind}:") and value != form.get(f"was-{name}")
    }


# The receptors


@of_site.route("/receptors", methods=["GET", "POST"])
@_in_turn
def receptors(site: Site) -> ResponseReturnValue:
    from studies.app import receptors as places
    from studies.blasting.limits.standards import STANDARDS

    if site.field != "blasting":
        abort(404)
    logs, form, mistakes, grid = places.logs_of(site), request.form, {}, None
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
                places.save_grid(site, grid, logs)
            elif not (upload := _upload("file")):
                raise InputError("Choose a file first.")
            elif action == "limits":
                folder = site.receptors.parent if site.receptors else site.folder / RECEPTORS
                table = keep_upload(site, site.relative(folder), *upload)
                return _go("site.receptors", done=action, table=table.name)
            else:
                places.adopt_receptors(site, *upload, logs)
            return _go("site.receptors", done=action)
        except InputError as refusal:
            mistakes[action] = str(refusal)
    try:
        grid = grid or places.grid_of(site, logs)
    except InputError as refusal:
        mistakes.setdefault("upload", str(refusal))
        grid = places.Grid([], [])
    table = Shown("Receptors", grid.headings, grid.rows)
    page = _page(
        "receptors",
        [table],
        grid=table,
        based_on=based_on,
        mistakes=mistakes,
        wrong_lines=places.lines_named(mistakes.get("grid", "")),
        monitors=logs.schema.levels.get(logs.location or "", []),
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


# The questions


def _asking(site: Site, name: str) -> Asking:
    asking = Asking(site, QUESTIONS[site.field].get(name) or abort(404))
    g.labels = labels_of(asking.fields)
    return asking


def _typed(fields: Iterable[Field], given: Mapping[str, str]) -> dict[str, str]:
    names = [box.name for each in fields for box in each.boxes]
    return {name: given[name] for name in names if given.get(name, "").strip()}


def _asked(name: str, typed: Mapping[str, str]) -> Response:
    """An answer has an address, so it can be reloaded, and opened in a second tab."""
    query = urlencode({"ask": "", **typed})
    return redirect(f"{url_for('site.question', name=name)}?{query}#answer", 303)


@of_site.route("/ask/<name>", methods=["GET", "POST"])
@_in_turn
def question(site: Site, name: str) -> ResponseReturnValue:
    asking = _asking(site, name)
    fields, reply = asking.fields, asking.before
    if request.method == "POST":
        typed, reply = _typed(fields, request.form), Reply()
        for each in fields:
            try:
                if each.kind == "file" and (upload := _upload(f"new-{each.name}")):
                    typed[each.name] = str(keep_upload(site, each.name, *upload))
            except InputError as refusal:
                reply.mistakes[each.name] = str(refusal)
        if not reply.mistakes:
            of_one_shot = _OF_ONE_SHOT if name == "plan" else ()
            site.remember(name, {k: v for k, v in typed.items() if k not in of_one_shot})
            return _asked(name, typed)
    elif "ask" in request.args:
        typed = _typed(fields, request.args)
        reply = asking.reply(typed)
    else:
        typed = _typed(fields, site.recall(name))
        if name == "plan":
            typed = {k: v for k, v in typed.items() if k not in _OF_ONE_SHOT}

    transcript, model = reply.transcript, asking.known.model
    parts = [
        text.strip() if table is None else Shown.of(text, table)
        for text, table in (transcript.parts if transcript else ())
    ]
    on_records = at_level(asking.before.findings, "open")
    files = [Path(typed[each.name]) for each in fields if typed.get(each.name) in _files(each)]
    source = model.provenance.source if model else ""
    found = told([each for each in reply.findings if each in on_records], site, source=source)
    others = told([e for e in reply.findings if e not in on_records], site, files, source)
    found = replace(others, points=found.points + others.points)
    sentences = [line for part in parts if isinstance(part, str) for line in part.splitlines()]
    warnings = texts(at_level(reply.findings, "open", "caution"))
    return _page(
        "question",
        [part for part in parts if isinstance(part, Shown)],
        name=name,
        asking=asking,
        typed=typed,
        reply=reply,
        parts=parts,
        told=found,
        outputs=asking.outputs(typed) if transcript else {},
        notes=[*sentences, *warnings, found.study],
        map=_map(site, model, typed) if name == "plan" else None,
    )


def _files(field: Field) -> list[str]:
    return list(filter(None, field.choices)) if field.kind == "file" else []


def _map(site: Site, model: Any, typed: Mapping[str, str]) -> Any:
    from studies.app.receptors import map_of

    at = None
    with suppress(KeyError, ValueError):
        at = float(typed["easting"]), float(typed["northing"])
    with suppress(InputError):  # the plan says what is wrong with the receptors
        return map_of(site, site.receptors, model, at) if site.receptors else None
    return None


@of_site.get("/ask/<name>/<output>")
@_in_turn
def output(site: Site, name: str, output: str) -> ResponseReturnValue:
    asking = _asking(site, name)
    wanted = asking.question.outputs.get(output) or abort(404)
    return _file(asking, wanted, _typed(asking.fields, request.args))


def _file(asking: Asking, wanted: Output, typed: Mapping[str, str]) -> Response:
    content = asking.file(wanted, typed)
    if wanted.suffix == ".csv":
        return _download(from_csv(content), wanted.label, ".xlsx")
    return _download(content, wanted.label, wanted.suffix, to_save="save" in request.args)


# The study


@of_site.route("/study", methods=["GET", "POST"])
@_in_turn
def study(site: Site) -> ResponseReturnValue:
    from studies.cli.ending import models_table

    programs, mistakes = _programs(), {}
    usual = site.file.options.get("trials", Options.trials)
    hint = f"How many settings of the forest to try. By default, {usual}."
    field = Field("trials", "Trials", hint, "number")
    g.labels, typed = labels_of([field]), _typed([field], request.form)
    if request.form.get("action") == "stop":
        programs.stop_run(site)
        return _go("site.study")
    if request.method == "POST" and site.sheet:
        try:
            words_of([field], typed)
            if trials := typed.get("trials", "").strip():
                _check_trials(trials)
            programs.start_run(site, trials)
            return _go("site.study")
        except InputError as refusal:
            mistakes[field.name] = str(refusal)
    progress, last = programs.progress(site), next(iter(site.home.current(site.study.name)), None)
    models = None
    if last and last.result.get("models"):
        unit = f", with errors in {last.result['unit']}" if last.result.get("unit") else ""
        models = Shown.of(
            f"The models, the best first{unit}", models_table(site.study, last.result)
        )
    return _page(
        "study",
        [models] if models else [],
        field=field,
        typed=typed or {"trials": progress.trials},
        mistakes=mistakes,
        progress=progress,
        may_stop=programs.is_ours(site),
        last=last,
        is_behind=last and _is_behind(site),
        models=models,
    )


def _check_trials(trials: str) -> None:
    if not trials.isdecimal():
        raise InputError(f"'{trials}' is not a whole number.")
    Options(trials=int(trials))


def _is_behind(site: Site) -> bool:
    """Whether the sheet, or what is said of it, has changed since the last run."""
    from studies.current import answering

    with suppress(InputError):
        current = answering(site.study, site.home, None)
        return bool(current.refit or at_level(current.provenance.findings, "open"))
    return True


@of_site.get("/study/progress")
def progress() -> ResponseReturnValue:
    return jsonify(asdict(_programs().progress(g.site)))


@of_site.get("/study/report")
@_in_turn
def report(site: Site) -> ResponseReturnValue:
    from studies.current import answering
    from studies.store.home import REPORT

    if "current" in request.args:
        return _file(Asking(site, _REPORT), Output("Report", "output", ".html"), {})
    finished = answering(site.study, site.home, None, refits=False).finished
    content = (site.home.folder_of(finished.name) / REPORT).read_bytes()
    return _download(content, "Report", ".html", to_save="save" in request.args)


@of_site.route("/study/mlflow", methods=["GET", "POST"])
@_in_turn
def mlflow(site: Site) -> ResponseReturnValue:
    programs = _programs()
    if request.method == "POST":
        programs.start_mlflow(site)
        return _go("site.mlflow")
    if not programs.has_mlflow(site):
        raise InputError("MLflow is not running. Open it from the Study page, after a run.")
    link = programs.mlflow_link(site)
    text = "This takes some seconds. It will open in this tab."
    page = _page("message", title="Starting MLflow", text=text)
    page.headers["Refresh"] = f"0; url={link}" if link else "1"
    return page
