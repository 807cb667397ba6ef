"""The screen of any question: it runs the command, and shows the answer and its files.

An open point is a finding that stops the answer until the user settles it. Its `ways` are the
possible replies, and its `lines` are those of the file that it concerns.
"""

from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from flask import abort, g, request
from werkzeug import Response

from studies.app.forms import (
    FormValues,
    field_at_fault,
    filled_values,
    labels_of,
    mistakes_in,
    option_values,
)
from studies.app.open_points import arrange_findings
from studies.app.questions import FILE_FIELDS, QUANTITY_FIELD, QUESTIONS, FormContext, Output
from studies.app.receptors_page import map_of
from studies.app.rendering import (
    TextTable,
    file_response,
    redirect_to_answer,
    render_screen,
    workbook_from_csv,
)
from studies.app.sites import Site
from studies.app.uploads import store_upload, upload_of
from studies.app.wording import options_in
from studies.blasting.limits.standards import path_or_text
from studies.cli.main import run_for_web_page
from studies.cli.output import Transcript
from studies.current import answering
from studies.findings import Finding, OpenPointError, at_level, texts
from studies.spec.provenance import Provenance
from studies.spec.study import Study, shipped
from wrf.errors import InputError


@dataclass
class Outcome:
    """A question's answer, or why there is none."""

    transcript: Transcript | None = None
    """What the command printed, or None if there is no answer."""
    findings: list[Finding] = field(default_factory=list)
    """Those that came with the answer, or that stopped it."""
    mistakes: dict[str, str] = field(default_factory=dict)
    """A field's name → the mistake to show beside it."""
    refusal: str = ""
    """An error message that is about no single field."""


class QuestionForm:
    """The form of one question at one site."""

    def __init__(self, site: Site, name: str) -> None:
        self.site, self.name = site, name
        self.question = QUESTIONS[site.field].get(name) or abort(404)
        self.provenance, self.model = Provenance(), None
        self.records_refusal = ""
        """Why the site's records cannot be used, if they cannot."""
        if site.sheet:
            try:
                current = answering(site.study, site.home)
                self.provenance, self.model = current.provenance, current.predictor
            except InputError as refusal:
                self.records_refusal = str(refusal)
        self.context = FormContext(site, site.toml.options, self.model)
        self.fields = self.question.fields(self.context)
        g.labels = labels_of(self.fields)  # so that messages name fields, and not options

    def answer(self, typed: FormValues) -> Outcome:
        """Run the command. An error that is about one field is put beside that field."""
        if mistakes := mistakes_in(self.fields, typed):
            return Outcome(mistakes=mistakes)
        transcript = Transcript()
        try:
            run_for_web_page(*self.command_line(self.question.command, typed), transcript)
            return Outcome(transcript, transcript.findings)
        except OpenPointError as refusal:
            point, *further_points = refusal.findings
            outcome, message = Outcome(findings=refusal.findings), point.text
            is_on_records = point in self.provenance.findings
            # These are signs that the trouble is in a file, and not in a field of the form.
            if further_points or point.ways or point.lines or is_on_records:
                return outcome
        except InputError as refusal:
            outcome, message = Outcome(refusal=str(refusal)), str(refusal)
            if message == self.records_refusal:
                return outcome
        faulty_field = field_at_fault(message, self.fields, typed)
        return Outcome(mistakes={faulty_field.name: message}) if faulty_field else outcome

    def command_line(self, command: str, typed: FormValues) -> tuple[Study, list[str]]:
        """The study to ask, and the arguments to give it."""
        site, study = self.site, self.site.study
        arguments = [*command.split(), f"--home={site.folder}"]
        for option, value in option_values(self.fields, typed):
            if option == QUANTITY_FIELD:  # its only choice that is not empty is airblast
                study = shipped("airblast")
            elif option == "limit":  # a limit may name a file, which is in the receptors' folder
                arguments.append(f"--limit={path_or_text(value, site.receptors_folder)}")
            else:  # with `=`, a value that starts with a dash is not read as an option
                arguments.append(f"--{option}={value}")
        if arguments[0] == "check" and "data" not in typed:
            arguments.append(f"--data={site.sheet}")
        if arguments[0] in ("charge", "plan") and not site.sheet:
            arguments.append("--new-site")
        return study, arguments


def question(site: Site, name: str) -> Response:
    """Show the form, and also the answer if the URL's query has `ask` and the form's values."""
    form = QuestionForm(site, name)
    if "ask" in request.args:
        typed = _typed_in_url(form)
        return _screen(form, typed, form.answer(typed))
    remembered_fields = [each for each in form.fields if each.kind != "file" and each.is_remembered]
    open_points = at_level(form.provenance.findings, "open")
    outcome = Outcome(findings=open_points, refusal=form.records_refusal)
    return _screen(form, filled_values(remembered_fields, site.recall(name)), outcome)


def ask(site: Site, name: str) -> Response:
    """Store the form's uploads and values, and redirect to the answer's URL."""
    if name not in QUESTIONS[site.field]:
        abort(404)
    typed = {key: text for key, text in request.form.items() if text.strip()}
    for key in FILE_FIELDS:
        try:
            if upload := upload_of(f"new-{key}"):
                typed[key] = str(store_upload(site, key, *upload))
        except InputError as refusal:
            return _screen(QuestionForm(site, name), typed, Outcome(mistakes={key: str(refusal)}))
    site.remember(name, typed)
    return redirect_to_answer(name, typed)


def output(site: Site, name: str, output_name: str) -> Response:
    """Send one of the files that go with an answer."""
    form = QuestionForm(site, name)
    requested_output = form.question.outputs.get(output_name) or abort(404)
    typed = _typed_in_url(form)
    if mistakes := mistakes_in(form.fields, typed):
        raise InputError(" ".join(mistakes.values()))
    study, arguments = form.command_line(requested_output.command or form.question.command, typed)
    return send_output(study, arguments, requested_output)


def send_output(study: Study, arguments: list[str], output: Output) -> Response:
    """Run a command with the option that writes this output, and send the file."""
    with TemporaryDirectory() as temporary_folder:
        path = Path(temporary_folder, f"answer{output.suffix}")
        run_for_web_page(study, [*arguments, f"--{output.option}={path}"], Transcript())
        content = path.read_bytes()
    if output.suffix == ".csv":
        return file_response(workbook_from_csv(content), output.label, ".xlsx")
    return file_response(content, output.label, output.suffix)


def _typed_in_url(form: QuestionForm) -> FormValues:
    """The form's values in the URL's query.

    A link to a file has `as-of`, a hash of the site's files when the answer was shown. If they have
    changed since, the file could differ from that answer, so the request ends in a redirection to a
    fresh answer, whose `changed` shows a notice.
    """
    typed = filled_values(form.fields, request.args)
    if request.args.get("as-of", form.site.digest) != form.site.digest:
        abort(redirect_to_answer(form.name, typed | {"changed": ""}))
    return typed


def _screen(form: QuestionForm, typed: FormValues, outcome: Outcome) -> Response:
    # What the command printed, in order: passages of text, and tables with their titles.
    parts = [
        text.strip() if frame is None else TextTable.from_frame(text, frame)
        for text, frame in (outcome.transcript.parts if outcome.transcript else [])
    ]
    tables = [part for part in parts if isinstance(part, TextTable)]
    sentences = [line for part in parts if isinstance(part, str) for line in part.splitlines()]
    # A finding that the answer already states is repeated only if it takes a reply.
    findings = [each for each in outcome.findings if each.ways or each.text not in sentences]
    file_fields = [each for each in form.fields if each.kind == "file" and each.name in typed]
    files = [Path(typed[each.name]) for each in file_fields if typed[each.name] in each.choices]
    shown_findings = arrange_findings(findings, form.site, form.provenance, files)
    warning_texts = texts(at_level(outcome.findings, "open", "caution"))
    outputs = form.question.outputs.items() if outcome.transcript else ()
    return render_screen(
        "question",
        [*tables, *shown_findings.tables],
        notes=list(dict.fromkeys([*sentences, *warning_texts, shown_findings.study_title])),
        name=form.name,
        form=form,
        typed=typed,
        outcome=outcome,
        parts=parts,
        findings=shown_findings,
        options_in_warnings=options_in(" ".join(warning_texts)),
        outputs={key: each for key, each in outputs if each.is_offered(form.context, typed)},
        map=map_of(form.site, form.model, typed) if form.name == "plan" else None,
        ready_day_values=_ready_day_values(form, typed, tables),
    )


def _ready_day_values(
    form: QuestionForm, typed: FormValues, tables: list[TextTable]
) -> FormValues | None:
    """After “Find a mix”: the “Ready day” form's values for the first mix and requirement."""
    if form.name != "mix" or not tables or form.context.lacks_role("age"):
        return None
    schema = form.context.model.schema
    first_mix = dict(zip(tables[0].headings, tables[0].rows[0], strict=True))
    recipe = {f"set:{name}": first_mix.get(schema.label(name)) for name in schema.inputs}
    return {**typed, **{name: value for name, value in recipe.items() if value}}
