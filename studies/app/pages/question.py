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
from studies.app.forms import Field, labels_of
from studies.app.pages.frame import download, in_turn, of_site, show, upload_of
from studies.app.questions import QUESTIONS, Output
from studies.app.showing import Shown, told
from studies.app.sites import Site
from studies.app.uploads import keep_upload
from studies.app.workbooks import from_csv
from studies.findings import at_level, texts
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


@of_site.route("/ask/<name>", methods=["GET", "POST"])
@in_turn
def question(site: Site, name: str) -> ResponseReturnValue:
    asking = _asking(site, name)
    fields, reply = asking.fields, asking.before
    if request.method == "POST":
        typed, reply = typed_in(fields, request.form), Reply()
        for each in fields:
            try:
                if each.kind == "file" and (upload := upload_of(f"new-{each.name}")):
                    typed[each.name] = str(keep_upload(site, each.name, *upload))
            except InputError as refusal:
                reply.mistakes[each.name] = str(refusal)
        if not reply.mistakes:
            site.remember(name, typed)
            return to_answer(name, typed)
    elif "ask" in request.args:
        typed = typed_in(fields, request.args)
        reply = asking.reply(typed)
    else:
        lasting = (each for each in fields if each.kind != "file" and not each.is_of_one_day)
        typed = typed_in(lasting, site.recall(name))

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
    found.cautions = [
        each for each in found.cautions if each.finding.ways or each.finding.text not in sentences
    ]
    warnings = texts(at_level(reply.findings, "open", "caution"))
    return show(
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
@in_turn
def output(site: Site, name: str, output: str) -> ResponseReturnValue:
    asking = _asking(site, name)
    wanted = asking.question.outputs.get(output) or abort(404)
    return file_of(asking, wanted, typed_in(asking.fields, request.args))


def file_of(asking: Asking, wanted: Output, typed: Mapping[str, str]) -> Response:
    content = asking.file(wanted, typed)
    if wanted.suffix == ".csv":
        return download(from_csv(content), wanted.label, ".xlsx")
    return download(content, wanted.label, wanted.suffix, to_save="save" in request.args)
