"""The commands `predict`, `charge`, `plan`, `check` and `report` of a blasting study.

Each command imports what it needs when it runs, so that `--help` is quick. `prior` is the published
law of vibration or of airblast, `home` the site's folder, `site` the name to print on a page or a
chart, and `settings` the values of --set.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.blasting.limits.standards import names_of_standards, path_or_text
from studies.blasting.model.priors import Prior
from studies.blasting.policy import ASSUMED_FREQUENCY
from studies.blasting.reading.headings import is_of_airblast
from studies.blasting.reading.layout import LAYOUT
from studies.cli.asking import AnswerPrinter, PickedStudy, pick_study
from studies.cli.commands import predict_command, report_command
from studies.cli.options import (
    FILE_PATH,
    Decorator,
    chart_option,
    confidence_option,
    home_option,
    is_on_command_line,
    json_option,
    set_option,
    sheet_option,
    site_option,
    study_option,
    with_options,
)
from studies.cli.output import note
from studies.cli.writing import require_html, save_figure, write_html
from studies.findings import caution
from studies.home.folder import Home
from studies.home.site_file import SiteFile, read_site_file
from studies.records.units import parse_quantity
from studies.spec.provenance import Provenance
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.blasting.fitted import FittedSite
    from studies.blasting.limits.limit import Limits


def commands_for(prior: Prior) -> tuple[click.Command, ...]:
    predict = predict_command(_limit_option(prior, "Add a verdict."), _frequency_option)
    report = report_command(
        _limit_option(prior, "For the first page."),
        _frequency_option,
        set_option,
        _receptors_option(required=False),
        _at_option,
        site_option,
        read_options=_read_report_options,
    )
    return predict, _charge_command(prior), _plan_command(prior), _check_command(prior), report


def _charge_command(prior: Prior) -> click.Command:
    @click.command()
    @click.option(
        "--distance",
        "distances",
        multiple=True,
        help="Such as 300 or '900 ft'. Repeat it, or list several with commas, for a table.",
    )
    @click.option("--charge", help="Ask the reverse: the nearest safe distance for this.")
    @_limit_option(prior, "", required=True)
    @_planning_options
    @chart_option
    @_answer_options
    def charge(
        distances: tuple[str, ...],
        charge: str | None,
        limit: Limits,
        frequency: float | None,
        confidence: float,
        settings: dict[str, str],
        chart: Path | None,
        site: str | None,
        as_json: bool,
        **model_options: Any,
    ) -> None:
        """The largest charge per delay whose upper bound stays under a limit."""
        from studies.answers.amounts import parse_settings
        from studies.blasting.charge import ChargeQuestion
        from studies.blasting.limits.limit import split_limits, written_unit
        from studies.blasting.present.tables import print_charges

        if bool(distances) == (charge is not None):
            raise InputError("Give either --distance for a charge, or --charge for a distance.")
        distance_texts = _split_distances(distances)
        if is_on_command_line("site") and not chart:
            raise InputError("--site is the name on the chart, so add --chart.")
        input_unit = reading_unit = None
        if model_options["new_site"]:
            first_amount = distance_texts[0] if charge is None else charge
            input_unit = parse_quantity(first_amount)[1]
            reading_unit = written_unit(split_limits(limit)[0])
        fitted, printer = _answering_model(prior, input_unit, reading_unit, **model_options)

        design = parse_settings(settings, fitted.schema, LAYOUT)
        question = ChargeQuestion.of(fitted, limit, confidence, design, frequency)
        answers: list[Any]
        if charge is not None:
            answers = [question.safe_distance(charge)]
        elif len(distance_texts) == 1:
            answers = [question.max_charge(distance_texts[0])]
        else:
            answers = question.max_charges(distance_texts)
        printer.add_findings(each for answer in answers for each in answer.findings)
        if chart:
            from studies.blasting.present.printouts import wall_chart

            save_figure(wall_chart(question, distance_texts, site), chart)
        print_charges(printer, answers, fitted.scale, as_json)

    return charge


def _plan_command(prior: Prior) -> click.Command:
    @click.command()
    @_receptors_option(required=True)
    @_at_option
    @click.option("--charge", help="Pass or fail this charge per delay, such as 60 or '130 lb'.")
    @_limit_option(prior, "For every receptor, beside its own.")
    @_planning_options
    @_printout_option("--output", help="Write a shot sheet to sign to this HTML file.")
    @_printout_option("--map", "map_path", help="Draw the pit to this PNG, PDF or SVG.")
    @_answer_options
    def plan(
        receptors: Path,
        at: tuple[float, ...] | None,
        charge: str | None,
        limit: Limits | None,
        frequency: float | None,
        confidence: float,
        settings: dict[str, str],
        output: Path | None,
        map_path: Path | None,
        site: str | None,
        as_json: bool,
        **model_options: Any,
    ) -> None:
        """The largest charge per delay that all the site's receptors allow."""
        from studies.answers.amounts import parse_settings
        from studies.blasting import predictor
        from studies.blasting.plan.question import PlanQuestion
        from studies.blasting.plan.shot import plan_shot
        from studies.blasting.present.tables import print_plan
        from studies.blasting.receptors import read_receptors

        require_html(output)
        if is_on_command_line("site") and not (map_path or output):
            raise InputError("--site is the name on the page, so add --output or --map.")
        input_unit = None
        if model_options["new_site"]:
            metric_scale = predictor.new_site(prior=prior).scale
            input_unit = read_receptors(receptors, metric_scale).length_unit
        reading_unit = "dB" if is_of_airblast(prior.unit) else None
        fitted, printer = _answering_model(prior, input_unit, reading_unit, **model_options)

        design = parse_settings(settings, fitted.schema, LAYOUT)
        question = PlanQuestion.of(fitted, receptors, confidence, limit, frequency, design)
        # A map alone needs no shot. Every other output does.
        needs_plan = not map_path or at is not None or charge is not None or as_json or bool(output)
        shot_plan = plan_shot(question, at, charge) if needs_plan else None
        printer.add_findings((shot_plan or question).findings)
        if map_path:
            from studies.blasting.present.printouts import pit_map

            save_figure(pit_map(question, shot_plan if at else None, site), map_path)
        if shot_plan is None:
            return
        if output:
            from studies.blasting.present.printouts import shot_sheet

            write_html(output, shot_sheet(shot_plan, site))
        print_plan(printer, shot_plan, as_json)
        if output:
            note(f"Shot sheet: {output}")

    return plan


def _check_command(prior: Prior) -> click.Command:
    @click.command()
    @click.option("--data", required=True, type=FILE_PATH, help="The measured readings.")
    @sheet_option
    @_limit_option(prior, "For every reading.")
    @_receptors_option(required=False)
    @click.option("--from", "start", metavar="DATE", help="The first day, such as 2026-03-01.")
    @click.option("--to", "end", metavar="DATE", help="The last day.")
    @_printout_option("--output", help="Write a page for the regulator to this HTML file.")
    @_answer_options
    def check(
        data: Path,
        output: Path | None,
        site: str | None,
        as_json: bool,
        home: Path,
        name: str | None,
        **check_options: Any,
    ) -> None:
        """Compare measured readings with their limits. With a study, find the unusual ones too."""
        from studies.blasting.check.compliance import check_readings
        from studies.blasting.present.tables import print_check

        require_html(output)
        if is_on_command_line("site") and not output:
            raise InputError("--site is the name on the page, so add --output.")
        fitted, printer = _model_if_any(home, name, data)
        compliance = check_readings(
            data,
            airblast=is_of_airblast(prior.unit),
            fitted=fitted,
            provenance=printer.provenance,
            **check_options,
        )
        printer.add_findings(compliance.findings)
        if output:
            from studies.blasting.present.printouts import compliance_page

            write_html(output, compliance_page(compliance, site))
        print_check(printer, compliance, as_json)
        if output:
            note(f"Page: {output}")

    return check


def _read_report_options(
    picked: PickedStudy, settings: dict[str, str], receptors: Path | None, **report_options: object
) -> dict[str, object]:
    """Check the options of `report`, and turn them into the arguments of `report.advice`."""
    from studies.answers.amounts import parse_settings

    if report_options["at"] and not receptors:
        raise InputError("--at places the shot among the receptors, so add --receptors.")
    if settings and not is_on_command_line("receptors"):
        receptors = None  # --set asks for a charge table, even if site.toml names receptors
    if is_on_command_line("frequency") and not (report_options["limit"] or receptors):
        raise InputError("--frequency is that of a limit, so add --limit or --receptors.")
    design = parse_settings(settings, picked.predictor.schema, LAYOUT)
    return {**report_options, "design": design, "receptors": receptors}


# Choosing the model that answers a command


def _answering_model(
    prior: Prior,
    input_unit: str | None,
    reading_unit: str | None,
    *,
    new_site: bool,
    law: str | None,
    law_units: str | None,
    home: Path,
    name: str | None,
) -> tuple[FittedSite, AnswerPrinter]:
    """The stored study's model or, with --new-site, a model from published laws.

    `input_unit` is the unit of the distance or charge that the user gave. It decides whether a new
    site answers in metric or US units, with readings in `reading_unit` if that is given. The
    keyword parameters are the command's options, of which `name` is the value of --study.
    """
    from studies.blasting import predictor
    from wrf.tables.reading import read_table

    if is_on_command_line("law") and not new_site:
        raise InputError("--law is for a site with no records, so add --new-site.")
    if is_on_command_line("law_units") and not law:
        raise InputError("--law-units are those of --law, so add that.")
    if not new_site:
        picked = pick_study(home, name)
        return picked.predictor, picked.printer
    if name:
        raise InputError("--new-site uses no study, so leave out one of the two.")
    site_file, has_rows = _site_file(home), False
    with suppress(InputError):  # before the first blast, the sheet may be absent or have no rows
        has_rows = bool(site_file.data and len(read_table(site_file.data)))
    if site_file.data and has_rows:
        raise InputError(
            f"The site has records in {site_file.data.name}, which may allow far less. Leave out "
            "--new-site, or for another site give --home a folder of its own."
        )

    units = ("m", "kg", reading_unit or prior.unit)
    if input_unit in predictor.US_UNITS:
        units = ("ft", "lb", reading_unit or ("in/s" if prior.unit == "mm/s" else prior.unit))
    law_constants = _parse_numbers(law, (2,), "--law as K,b, such as 1140,1.6")
    model = predictor.new_site(law_constants, law_units=law_units, units=units, prior=prior)
    provenance = replace(model.provenance, decisions=site_file.decisions)
    return replace(model, provenance=provenance), AnswerPrinter(provenance)


def _model_if_any(
    home: Path, study_name: str | None, data: Path
) -> tuple[FittedSite | None, AnswerPrinter]:
    """The study's model, or None if no study can answer, since `check` must still list breaches.

    If the user named the study, its refusal is raised instead.
    """
    site_file, findings = _site_file(home), []
    study_kind = click.get_current_context().obj.name
    if study_name or site_file.data or Home(home).latest_per_site(study_kind):
        try:
            picked = pick_study(home, study_name)
            return picked.predictor, picked.printer
        except InputError as refusal:
            if study_name:
                raise
            findings = [caution(f"No study is used, so no reading is called unusual. {refusal}")]
    provenance = Provenance("none", data.name, home=str(home), decisions=site_file.decisions)
    printer = AnswerPrinter(provenance)
    printer.add_findings(findings)
    return None, printer


def _site_file(home: Path) -> SiteFile:
    return read_site_file(Home(home), click.get_current_context().obj.name)


# Options


def _split_distances(distances: tuple[str, ...]) -> list[str]:
    for text in (part for each in distances for part in re.split(r",\s+", each)):
        # Such as 1,200 or 12,5, whose comma may be a thousands separator or a decimal mark.
        if re.fullmatch(r"(\d,\d{3}(\.\d+)?|\d+,\d)[^\d,]*", text.strip()):
            raise InputError(
                f"--distance {text} could be one number or two. Write one without a comma, or "
                "repeat --distance."
            )
    separate_texts = [part.strip() for text in distances for part in text.split(",")]
    if len({parse_quantity(text)[1] is None for text in separate_texts}) > 1:
        raise InputError("Give a unit with every distance, or with none.")
    return separate_texts


def _parse_numbers(text: str | None, allowed_counts: tuple[int, ...], form: str) -> Any:
    """The comma-separated numbers in `text`. `form` describes the right syntax, for the error."""
    if text is None:
        return None
    with suppress(ValueError):
        if len(numbers := tuple(map(float, text.split(",")))) in allowed_counts:
            return numbers
    raise InputError(f"Write {form}, and not as {text}.")


def _parse_at(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    form = "--at as EAST,NORTH or EAST,NORTH,LEVEL, such as 451000,5620000"
    return _parse_numbers(text, (2, 3), form)


def _warn_unless_replaced(context: click.Context, _option: click.Parameter, path: Any) -> Any:
    """When the command ends, warn if an old file is still at `path`, since it may look current."""

    def warn() -> None:
        if path.is_file() and path.stat().st_mtime_ns == original_mtime:
            note(f"{path} was not replaced. It is from before this question, and is out of date.")

    if path and path.is_file():
        original_mtime = path.stat().st_mtime_ns
        context.find_root().call_on_close(warn)
    return path


def _limit_option(prior: Prior, purpose: str, required: bool = False) -> Decorator:
    standard_names = ", ".join(names_of_standards(is_of_airblast(prior.unit)))
    return click.option(
        "--limit",
        multiple=True,
        required=required,
        callback=lambda _context, _option, texts: list(map(path_or_text, texts)) or None,
        help=f"{purpose} A number, with its unit if you wish; a file of frequency and limit; or "
        f"one of: {standard_names}. Repeat it, and all apply.".strip(),
    )


def _receptors_option(required: bool) -> Decorator:
    help_text = "A table of name, distance or coordinates, and limit."
    return click.option("--receptors", type=FILE_PATH, required=required, help=help_text)


_at_option = click.option(
    "--at",
    metavar="EAST,NORTH[,LEVEL]",
    callback=_parse_at,
    help="Where the shot is, on the receptors' grid.",
)
# An option that names a file to write. It is eager, so that its warning is set up before an
# ordinary option can be refused.
_printout_option = partial(
    click.option, type=FILE_PATH, is_eager=True, callback=_warn_unless_replaced
)
_frequency_option = click.option(
    "--frequency",
    type=float,
    help=f"In Hz, for a limit that needs it.  [default: as recorded, or {ASSUMED_FREQUENCY:g}]",
)
_planning_options = with_options(
    _frequency_option,
    confidence_option,
    set_option,
    click.option("--new-site", is_flag=True, help="Answer with no records, from published laws."),
    click.option("--law", metavar="K,b", help="With --new-site: a median law of your own."),
    click.option(
        "--law-units",
        type=click.Choice(["metric", "us"]),
        help="Those of --law: mm/s or kPa, m and kg; or in/s or psi, ft and lb.",
    ),
)
_answer_options = with_options(site_option, json_option, home_option, study_option)
