"""The page of any question, and the files that go with its answer."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from flask import abort, g, redirect, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug import Response

from studies.app.asking import Asking, Reply
from studies.app.forms import Field, Typed, labels_of
from studies.app.pages.frame import download, in_turn, of_site, show, upload_of
from studies.app.questions import FILES, QUESTIONS, Output
from studies.app.showing import Shown, Told, told
from studies.app.sites import Site
from studies.app.uploads import keep_upload
from studies.app.wording import options_in
from studies.app.workbooks import from_csv
from studies.findings import Finding, at_level, texts
from wrf.errors import InputError


def _asking(site: Site, name: str) -> Asking:
    asking = Asking(site, QUESTIONS[site.field].get(name) or abort(404))
    g.labels = labels_of(asking.fields)
    return asking


def typed_in(fields: Iterable[Field], given: Mapping[str, str]) -> dict[str, str]:
    names = [box.name for each in fields for box in each.boxes]
    return {name: given[name] for name in names if given.get(name, "").strip()}


def to_answer(name: str, typed: Mapping[str, str]) -> Response:
    """An answer has an address, so it can be reloaded, and opened in a second tab."""
    query = urlencode({"ask": "", **typed})
    return redirect(f"{url_for('site.question', name=name)}?{query}#answer", 303)


@of_site.post("/ask/<name>")
@in_turn
def ask(site: Site, name: str) -> ResponseReturnValue:
    if name not in QUESTIONS[site.field]:
        abort(404)
    typed = {field: text for field, text in request.form.items() if text.strip()}
    for field in FILES:
        try:
            if upload := upload_of(f"new-{field}"):
                typed[field] = str(keep_upload(site, field, *upload))
        except InputError as refusal:
            return _shown(_asking(site, name), name, typed, Reply(mistakes={field: str(refusal)}))
    site.remember(name, typed)
    return to_answer(name, typed)


@of_site.get("/ask/<name>")
@in_turn
def question(site: Site, name: str) -> ResponseReturnValue:
    asking = _asking(site, name)
    if anew := _if_changed(asking, name):
        return anew
    if "ask" in request.args:
        typed = typed_in(asking.fields, request.args)
        return _shown(asking, name, typed, asking.reply(typed))
    lasting = (each for each in asking.fields if each.kind != "file" and not each.is_of_one_day)
    return _shown(asking, name, typed_in(lasting, site.recall(name)), asking.before)


def _if_changed(asking: Asking, name: str) -> Response | None:
    """A sheet to sign must be of the answer that the user saw, so a newer one is shown first."""
    if request.args.get("as-of", asking.site.state) == asking.site.state:
        return None
    return to_answer(name, typed_in(asking.fields, request.args) | {"changed": ""})


def _shown(asking: Asking, name: str, typed: Typed, reply: Reply) -> Response:
    transcript, model = reply.transcript, asking.known.model
    parts = [
        text.strip() if table is None else Shown.of(text, table)
        for text, table in (transcript.parts if transcript else ())
    ]
    tables = [part for part in parts if isinstance(part, Shown)]
    sentences = [line for part in parts if isinstance(part, str) for line in part.splitlines()]
    found = _told(asking, typed, [e for e in reply.findings if e.ways or e.text not in sentences])
    warnings = texts(at_level(reply.findings, "open", "caution"))
    return show(
        "question",
        [*tables, *found.tables],
        name=name,
        asking=asking,
        typed=typed,
        reply=reply,
        parts=parts,
        told=found,
        options_named=[option for text in warnings for option in options_in(text)],
        outputs=asking.outputs(typed) if transcript else {},
        notes=list(dict.fromkeys([*sentences, *warnings, found.study])),
        map=_map(asking.site, model, typed) if name == "plan" else None,
        of_first_mix=_day_of(tables[0], asking, typed) if name == "mix" and tables else None,
    )


def _told(asking: Asking, typed: Typed, findings: list[Finding]) -> Told:
    """The records' open points are on their lines, and the others on the question's own file's."""
    site, model, on_records = asking.site, asking.known.model, asking.before.findings
    files = [Path(typed[e.name]) for e in asking.fields if typed.get(e.name) in _files(e)]
    source = model.provenance.source if model else ""
    first = told([each for each in findings if each in on_records], site, source=source)
    others = told([each for each in findings if each not in on_records], site, files, source)
    return replace(others, points=first.points + others.points)


def _day_of(mixes: Shown, asking: Asking, typed: Typed) -> Typed | None:
    """The question of the day on which the first mix reaches the first requirement."""
    schema, first = asking.known.model.schema, dict(zip(mixes.headings, mixes.rows[0], strict=True))
    if "age" not in schema.roles:
        return None
    recipe = {f"set:{name}": first.get(schema.label(name)) for name in schema.inputs}
    return {**typed, **{name: value for name, value in recipe.items() if value}}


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
@in_turn
def output(site: Site, name: str, output: str) -> ResponseReturnValue:
    asking = _asking(site, name)
    wanted = asking.question.outputs.get(output) or abort(404)
    return _if_changed(asking, name) or file_of(
        asking, wanted, typed_in(asking.fields, request.args)
    )


def file_of(asking: Asking, wanted: Output, typed: Mapping[str, str]) -> Response:
    content = asking.file(wanted, typed)
    if wanted.suffix == ".csv":
        return download(from_csv(content), wanted.label, ".xlsx")
    return download(content, wanted.label, wanted.suffix, to_save="save" in request.args)
