"""The screen of any question: it runs the command, and shows the answer and its files.

A refusal is the message of an `InputError`. An open point is a finding that stops the answer until
the user settles it.
"""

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
    """Show the form, and also the answer if the URL's query has `ask` and the form's values."""
    form = _form(site, name)
    if redirection := _redirect_if_site_changed(form, name):
        return redirection
    if "ask" in request.args:
        typed = typed_in(form.fields, request.args)
        return _screen(form, name, typed, form.answer(typed))
    remembered_fields = [each for each in form.fields if each.kind != "file" and each.is_remembered]
    return _screen(form, name, typed_in(remembered_fields, site.recall(name)), form.records_outcome)


def ask(site: Site, name: str) -> ResponseReturnValue:
    """Store the form's uploads and values, and redirect to the answer's URL."""
    if name not in QUESTIONS[site.field]:
        abort(404)
    typed = {key: text for key, text in request.form.items() if text.strip()}
    for key in FILES:
        try:
            if upload := upload_of(f"new-{key}"):
                typed[key] = str(keep_upload(site, key, *upload))
        except InputError as refusal:
            return _screen(_form(site, name), name, typed, Outcome(mistakes={key: str(refusal)}))
    site.remember(name, typed)
    return go_to_answer(name, typed)


def output(site: Site, name: str, output: str) -> ResponseReturnValue:
    """Send one of the files that go with an answer."""
    form = _form(site, name)
    requested_output = form.question.outputs.get(output) or abort(404)
    return _redirect_if_site_changed(form, name) or form.download(
        requested_output, typed_in(form.fields, request.args)
    )


@dataclass
class Outcome:
    """The outcome of running a question's command: an answer, or why there is none."""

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
        self.records_outcome = Outcome()
        """The open points or the refusal from reading the records, shown before any question."""
        model = None
        if self.has_sheet:
            try:
                current = answering(site.study, site.home, None)
                model = current.predictor
                self.records_outcome.findings = at_level(current.provenance.findings, "open")
            except InputError as refusal:
                self.records_outcome.refusal = str(refusal)
        self.context = FormContext(site, model, site.file.options)
        self.fields = question.fields(self.context)

    def answer(self, typed: Typed) -> Outcome:
        """Run the command. A refusal that is about one field is put beside that field."""
        transcript = Transcript()
        try:
            self._run(self.question.command, typed, self.question.words, transcript)
        except OpenPointError as refusal:
            point, *others = refusal.findings
            # A lone open point with no replies and no lines concerns the form, not the records.
            may_be_about_a_field = not (
                others or point.ways or point.lines or self.records_outcome.findings
            )
            if may_be_about_a_field and (
                faulty_field := field_at_fault(point.text, self.fields, typed)
            ):
                return Outcome(mistakes={faulty_field.name: point.text})
            return Outcome(findings=refusal.findings)
        except FormError as refusal:
            return Outcome(mistakes=refusal.mistakes)
        except InputError as refusal:
            text = str(refusal)
            if text != self.records_outcome.refusal and (
                faulty_field := field_at_fault(text, self.fields, typed)
            ):
                return Outcome(mistakes={faulty_field.name: text})
            return Outcome(refusal=text)
        return Outcome(transcript, transcript.findings)

    def download(self, output: Output, typed: Typed) -> Response:
        """Send the file that the command writes when it is also asked for this output."""
        with TemporaryDirectory() as temporary_folder:
            path = Path(temporary_folder, f"answer{output.suffix}")
            command = output.command or self.question.command
            self._run(command, typed, [f"--{output.option}={path}"], Transcript())
            content = path.read_bytes()
        if output.suffix == ".csv":
            return download(workbook_from_csv(content), output.label, ".xlsx")
        return download(content, output.label, output.suffix, to_save="save" in request.args)

    def _run(
        self, command: str, typed: Typed, extra_words: Sequence[str], transcript: Transcript
    ) -> None:
        site, option_fields = self.site, [each for each in self.fields if each.name != READING]
        words = [*extra_words, f"--home={site.folder}"]
        for word in words_of(option_fields, typed):
            option, _, value = word.partition("=")
            if option == "--limit":  # a limit's file is beside the site's receptors
                word = f"--limit={as_limit(value, site.receptors_folder)}"
            words.append(word)
        if command == "check" and not typed.get("data"):
            words.append(f"--data={site.sheet}")
        if command in ("charge", "plan") and not self.has_sheet:
            words.append("--new-site")
        has_reading_field = len(option_fields) < len(self.fields)
        is_airblast = has_reading_field and typed.get(READING)
        study = shipped("airblast") if is_airblast else site.study
        run_for_web_page(study, [command, *words], transcript)


def _form(site: Site, name: str) -> QuestionForm:
    form = QuestionForm(site, QUESTIONS[site.field].get(name) or abort(404))
    g.labels = labels_of(form.fields)
    return form


def _redirect_if_site_changed(form: QuestionForm, name: str) -> Response | None:
    """Redirect to a fresh answer if the site's files have changed since the link was made.

    Otherwise a downloaded file could differ from the answer on screen. The link's `as-of` holds the
    site's digest at that time.
    """
    if request.args.get("as-of", form.site.digest) == form.site.digest:
        return None
    return go_to_answer(name, typed_in(form.fields, request.args) | {"changed": ""})


def _screen(form: QuestionForm, name: str, typed: Typed, outcome: Outcome) -> Response:
    transcript, model = outcome.transcript, form.context.model
    parts = [
        text.strip() if table is None else TextTable.of(text, table)
        for text, table in (transcript.parts if transcript else ())
    ]
    tables = [part for part in parts if isinstance(part, TextTable)]
    sentences = [line for part in parts if isinstance(part, str) for line in part.splitlines()]
    shown_findings = _arranged_findings(
        form, typed, [e for e in outcome.findings if e.ways or e.text not in sentences]
    )
    warnings = texts(at_level(outcome.findings, "open", "caution"))
    outputs = form.question.outputs.items() if transcript else ()
    return show(
        "question",
        [*tables, *shown_findings.tables],
        name=name,
        form=form,
        typed=typed,
        outcome=outcome,
        parts=parts,
        findings=shown_findings,
        options_named=[option for text in warnings for option in options_in(text)],
        outputs={key: each for key, each in outputs if each.applies(form.context, typed)},
        notes=list(dict.fromkeys([*sentences, *warnings, shown_findings.study_title])),
        map=_map(form.site, model, typed) if name == "plan" else None,
        day_question=_day_question(tables[0], form, typed) if name == "mix" and tables else None,
    )


def _arranged_findings(form: QuestionForm, typed: Typed, findings: list[Finding]) -> FindingsShown:
    """Arrange the findings. The records' open points come first, and show rows of the site's sheet.
    The other findings show rows of the question's own file, if it has one.
    """
    site, model, record_findings = form.site, form.context.model, form.records_outcome.findings
    files = [
        Path(path)
        for each in form.fields
        if each.kind == "file" and (path := typed.get(each.name)) and path in each.choices
    ]
    source = model.provenance.source if model else ""
    about_records = arrange_findings(
        [each for each in findings if each in record_findings], site, source=source
    )
    about_question = arrange_findings(
        [each for each in findings if each not in record_findings], site, files, source
    )
    return replace(
        about_question, open_points=about_records.open_points + about_question.open_points
    )


def _day_question(mixes: TextTable, form: QuestionForm, typed: Typed) -> Typed | None:
    """The values for the “Ready day” form, for the first mix and the first requirement."""
    schema = form.context.model.schema
    first_mix = dict(zip(mixes.headings, mixes.rows[0], strict=True))
    if "age" not in schema.roles:
        return None
    recipe = {f"set:{name}": first_mix.get(schema.label(name)) for name in schema.inputs}
    return {**typed, **{name: value for name, value in recipe.items() if value}}


def _map(site: Site, model: Any, typed: Typed) -> Map | None:
    shot = None
    with suppress(KeyError, ValueError):
        shot = float(typed["easting"]), float(typed["northing"])
    with suppress(InputError):  # the command itself reports unreadable receptors
        return map_of(site, model, shot)
    return None
