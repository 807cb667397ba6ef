"""The screen of any question: it runs the command, and shows the answer and its files."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from flask import abort, g, request
from flask.typing import ResponseReturnValue
from werkzeug import Response

from studies.app.forms import FormError, Typed, field_at_fault, labels_of, typed_in, words_of
from studies.app.open_points import FindingsShown, arrange_findings
from studies.app.questions import FILES, QUESTIONS, READING, FormContext, Output, Question
from studies.app.receptors_page import Map, map_of
from studies.app.rendering import TextTable, download, go_to_answer, show, workbook_from_csv
from studies.app.sites import Site
from studies.app.uploads import keep_upload, upload_of
from studies.app.wording import options_in
from studies.blasting.limits.standards import as_limit
from studies.cli.main import run_for_web_page
from studies.cli.output import Transcript
from studies.current import answering
from studies.findings import Finding, OpenPointError, at_level, texts
from studies.spec.study import shipped
from wrf.errors import InputError


def question(site: Site, name: str) -> ResponseReturnValue:
    """The form, and the answer if the address holds a question."""
    form = _form(site, name)
    if newer := _newer_answer(form, name):
        return newer
    if "ask" in request.args:
        typed = typed_in(form.fields, request.args)
        return _screen(form, name, typed, form.reply(typed))
    remembered = [each for each in form.fields if each.kind != "file" and each.is_remembered]
    return _screen(form, name, typed_in(remembered, site.recall(name)), form.before)


def ask(site: Site, name: str) -> ResponseReturnValue:
    """Keep the form's uploads and what was typed, and go to the answer's address."""
    if name not in QUESTIONS[site.field]:
        abort(404)
    typed = {key: text for key, text in request.form.items() if text.strip()}
    for key in FILES:
        try:
            if upload := upload_of(f"new-{key}"):
                typed[key] = str(keep_upload(site, key, *upload))
        except InputError as refusal:
            return _screen(_form(site, name), name, typed, Reply(mistakes={key: str(refusal)}))
    site.remember(name, typed)
    return go_to_answer(name, typed)


def output(site: Site, name: str, output: str) -> ResponseReturnValue:
    """One of the files that go with an answer."""
    form = _form(site, name)
    wanted = form.question.outputs.get(output) or abort(404)
    return _newer_answer(form, name) or form.download(wanted, typed_in(form.fields, request.args))


@dataclass
class Reply:
    """An answer, or why there is none."""

    transcript: Transcript | None = None
    findings: list[Finding] = field(default_factory=list)
    mistakes: dict[str, str] = field(default_factory=dict)
    """A field's name → the mistake to show beside it."""
    refusal: str = ""
    """A refusal that is about no single field."""


class QuestionForm:
    """The form of one question at one site, and the running of its command."""

    def __init__(self, site: Site, question: Question) -> None:
        self.site, self.question, self.has_sheet = site, question, site.sheet is not None
        self.before = Reply()
        """The records' open points, or their refusal, which show before anything is asked."""
        model = None
        if self.has_sheet:
            try:
                current = answering(site.study, site.home, None)
                model = current.predictor
                self.before.findings = at_level(current.provenance.findings, "open")
            except InputError as refusal:
                self.before.refusal = str(refusal)
        self.context = FormContext(site, model, site.file.options)
        self.fields = question.fields(self.context)

    def reply(self, typed: Typed) -> Reply:
        """Run the command. A refusal that is about one field is put beside that field."""
        transcript = Transcript()
        try:
            self._run(self.question.command, typed, self.question.words, transcript)
        except OpenPointError as refusal:
            point, *others = refusal.findings
            is_of_question = not (others or point.ways or point.lines or self.before.findings)
            if is_of_question and (at := field_at_fault(point.text, self.fields, typed)):
                return Reply(mistakes={at.name: point.text})
            return Reply(findings=refusal.findings)
        except FormError as refusal:
            return Reply(mistakes=refusal.mistakes)
        except InputError as refusal:
            text = str(refusal)
            if text != self.before.refusal and (at := field_at_fault(text, self.fields, typed)):
                return Reply(mistakes={at.name: text})
            return Reply(refusal=text)
        return Reply(transcript, transcript.findings)

    def download(self, output: Output, typed: Typed) -> Response:
        """Send the file that the command writes when it is also asked for this output."""
        with TemporaryDirectory() as aside:
            path = Path(aside, f"answer{output.suffix}")
            command = output.command or self.question.command
            self._run(command, typed, [f"--{output.option}={path}"], Transcript())
            content = path.read_bytes()
        if output.suffix == ".csv":
            return download(workbook_from_csv(content), output.label, ".xlsx")
        return download(content, output.label, output.suffix, to_save="save" in request.args)

    def _run(self, command: str, typed: Typed, more: Sequence[str], transcript: Transcript) -> None:
        site, options = self.site, [each for each in self.fields if each.name != READING]
        words = [*more, f"--home={site.folder}"]
        for word in words_of(options, typed):
            option, _, value = word.partition("=")
            if option == "--limit":  # a limit's file is beside the site's receptors
                word = f"--limit={as_limit(value, site.receptors_folder)}"
            words.append(word)
        if command == "check" and not typed.get("data"):
            words.append(f"--data={site.sheet}")
        if command in ("charge", "plan") and not self.has_sheet:
            words.append("--new-site")
        is_airblast = len(options) < len(self.fields) and typed.get(READING)
        study = shipped("airblast") if is_airblast else site.study
        run_for_web_page(study, [command, *words], transcript)


def _form(site: Site, name: str) -> QuestionForm:
    form = QuestionForm(site, QUESTIONS[site.field].get(name) or abort(404))
    g.labels = labels_of(form.fields)
    return form


def _newer_answer(form: QuestionForm, name: str) -> Response | None:
    """Go to the new answer if the site has changed. A file must match the answer on screen."""
    if request.args.get("as-of", form.site.digest) == form.site.digest:
        return None
    return go_to_answer(name, typed_in(form.fields, request.args) | {"changed": ""})


def _screen(form: QuestionForm, name: str, typed: Typed, reply: Reply) -> Response:
    transcript, model = reply.transcript, form.context.model
    parts = [
        text.strip() if table is None else TextTable.of(text, table)
        for text, table in (transcript.parts if transcript else ())
    ]
    tables = [part for part in parts if isinstance(part, TextTable)]
    sentences = [line for part in parts if isinstance(part, str) for line in part.splitlines()]
    found = _findings(form, typed, [e for e in reply.findings if e.ways or e.text not in sentences])
    warnings = texts(at_level(reply.findings, "open", "caution"))
    outputs = form.question.outputs.items() if transcript else ()
    return show(
        "question",
        [*tables, *found.tables],
        name=name,
        form=form,
        typed=typed,
        reply=reply,
        parts=parts,
        findings=found,
        options_named=[option for text in warnings for option in options_in(text)],
        outputs={key: each for key, each in outputs if each.applies(form.context, typed)},
        notes=list(dict.fromkeys([*sentences, *warnings, found.study])),
        map=_map(form.site, model, typed) if name == "plan" else None,
        day_question=_day_question(tables[0], form, typed) if name == "mix" and tables else None,
    )


def _findings(form: QuestionForm, typed: Typed, findings: list[Finding]) -> FindingsShown:
    """The records' open points show rows of the sheet, and others rows of the question's file."""
    site, model, on_records = form.site, form.context.model, form.before.findings
    files = [
        Path(path)
        for each in form.fields
        if each.kind == "file" and (path := typed.get(each.name)) and path in each.choices
    ]
    source = model.provenance.source if model else ""
    first = arrange_findings([each for each in findings if each in on_records], site, source=source)
    others = arrange_findings(
        [each for each in findings if each not in on_records], site, files, source
    )
    return replace(others, points=first.points + others.points)


def _day_question(mixes: TextTable, form: QuestionForm, typed: Typed) -> Typed | None:
    """What to type in “Ready day” for the first mix and the first requirement."""
    schema, first = form.context.model.schema, dict(zip(mixes.headings, mixes.rows[0], strict=True))
    if "age" not in schema.roles:
        return None
    recipe = {f"set:{name}": first.get(schema.label(name)) for name in schema.inputs}
    return {**typed, **{name: value for name, value in recipe.items() if value}}


def _map(site: Site, model: Any, typed: Typed) -> Map | None:
    shot = None
    with suppress(KeyError, ValueError):
        shot = float(typed["easting"]), float(typed["northing"])
    with suppress(InputError):  # the plan says what is wrong with the receptors
        return map_of(site, model, shot)
    return None
