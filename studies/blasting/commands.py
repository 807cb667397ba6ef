"""The blast study's questions on the command line. Nothing heavy is imported until one is asked."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.blasting.limits.options import frequency_option, limit_option
from studies.blasting.model.priors import Prior
from studies.blasting.reading.headings import LAYOUT, is_of_airblast
from studies.cli.asking import AnswerPrinter, PickedStudy, pick_study, study_option
from studies.cli.commands import confidence_option, predict_command, report_command
from studies.cli.options import (
    Decorator,
    chart_option,
    home_option,
    is_typed,
    json_option,
    set_option,
    site_option,
    with_options,
)
from studies.cli.output import note
from studies.cli.writing import save_figure, write_output
from studies.findings import caution
from studies.home.folder import Home
from studies.home.site_file import read_site_file
from studies.records.units import LARGEST_MEASURE, parse_quantity
from studies.spec.provenance import Provenance
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.blasting.fitted import Fitted
    from studies.blasting.limits.reading import Limits
    from studies.blasting.predictor import BlastPredictor


# JOINED options: Options that the blasting commands share. Nothing heavy is imported here.

A_FILE = click.Path(dir_okay=False, path_type=Path)


def _place(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[float, ...] | None:
    if text is None:
        return None
    numbers: tuple[float, ...] = ()
    with suppress(ValueError):
        numbers = tuple(map(float, text.split(",")))
    if any(abs(each) > LARGEST_MEASURE for each in numbers):
        raise InputError(f"--at {text} is too large to be a place.")
    if len(numbers) in (2, 3):
        return numbers
    raise InputError(
        f"Write --at as EAST,NORTH or EAST,NORTH,LEVEL, such as 451000,5620000, and not as {text}."
    )


at_option = click.option(
    "--at",
    metavar="EAST,NORTH[,LEVEL]",
    callback=_place,
    help="Where the shot is, on the receptors' grid.",
)


def receptors_option(required: bool) -> Decorator:
    return click.option(
        "--receptors",
        type=A_FILE,
        required=required,
        help="A table of name, distance or coordinates, and limit.",
    )


def require_page(output: Path | None) -> None:
    if output and output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"It is a web page, so its name must end in .html, not {output}.")


new_site_options = with_options(
    click.option("--new-site", is_flag=True, help="Answer with no records, from published laws."),
    click.option("--law", metavar="K,b", help="With --new-site: a median law of your own."),
    click.option(
        "--law-units",
        type=click.Choice(["metric", "us"]),
        help="Those of --law: mm/s or kPa, m and kg; or in/s or psi, ft and lb.",
    ),
)


def require_new_site_options(new_site: bool, law: str | None, name: str | None, home: Path) -> None:
    if is_typed("law") and not new_site:
        raise InputError("--law is for a site with no records, so add --new-site.")
    if is_typed("law_units") and not law:
        raise InputError("--law-units are those of --law, so add that.")
    if new_site and name:
        raise InputError("--new-site uses no study, so leave out one of the two.")
    if new_site and (sheet := _sheet_with_rows(home)):
        raise InputError(
            f"The site has records in {sheet.name}, which may allow far less. Leave out "
            "--new-site, or for another site give --home a folder of its own."
        )


def _sheet_with_rows(home: Path) -> Path | None:
    """The one that site.toml names. Before the first blast it may be absent, or only headings."""
    from wrf.tables.reading import read_table

    site = read_site_file(Home(home), click.get_current_context().obj.name)
    with suppress(InputError):
        if site.data and len(read_table(site.data)):
            return site.data
    return None


# JOINED plan_command: The `plan` command. Nothing heavy is imported until it runs.


def plan_command(prior: Prior) -> click.Command:
    @click.command()
    @receptors_option(required=True)
    @at_option
    @click.option("--charge", help="Pass or fail this charge per delay, such as 60 or '130 lb'.")
    @limit_option(prior, "For every receptor, beside its own.")
    @frequency_option
    @confidence_option
    @set_option
    @new_site_options
    @click.option("--output", type=A_FILE, help="Write a shot sheet to sign to this HTML file.")
    @click.option("--map", "map_", type=A_FILE, help="Draw the pit to this PNG, PDF or SVG.")
    @site_option
    @json_option
    @home_option
    @study_option
    def plan(
        receptors: Path,
        at: tuple[float, ...] | None,
        charge: str | None,
        limit: Limits | None,
        frequency: float | None,
        confidence: float,
        settings: dict[str, str],
        new_site: bool,
        law: str | None,
        law_units: str | None,
        output: Path | None,
        map_: Path | None,
        site: str | None,
        as_json: bool,
        home: Path,
        name: str | None,
    ) -> None:
        """The largest charge per delay that all the site's receptors allow."""
        from studies.answers.amounts import parse_settings
        from studies.blasting.plan.question import Question
        from studies.blasting.present.tables import print_plan

        require_page(output)
        if is_typed("site") and not (map_ or output):
            raise InputError("--site is the name on the page, so add --output or --map.")
        require_new_site_options(new_site, law, name, home)
        if new_site:
            model = _without_records(prior, receptors, law, law_units, home)
            printer = AnswerPrinter(model.provenance)
        else:
            picked = pick_study(home, name)
            model, printer = picked.predictor, picked.printer
        asked: dict[str, Any] = {"confidence": confidence, "limit": limit, "frequency": frequency}
        asked["design"] = parse_settings(settings, model.schema, LAYOUT)
        only_a_map = map_ and at is None and charge is None and not (as_json or output)
        found = None if only_a_map else model.plan(receptors, at, charge, **asked)
        printer.add_findings((found or Question.of(model, receptors, **asked)).findings)
        if map_:
            save_figure(model.charge_map(receptors, at, site=site, **asked), map_)
        if found and output:
            from studies.blasting.present.sheets import shot_sheet
            from studies.blasting.receptors import read_receptors

            page = shot_sheet(model, found, read_receptors(receptors, model.scale), at, site)
            write_output(output, lambda path: path.write_text(page, encoding="utf-8"))
        if found:
            print_plan(printer, found, model.scale, as_json)
        if output:
            note(f"Shot sheet: {output}")

    return plan


def _without_records(
    prior: Prior, receptors: Path, law: str | None, law_units: str | None, home: Path
) -> BlastPredictor:
    """It answers in the receptors' kind of units, and heeds what site.toml has settled."""
    from studies.blasting.receptors import read_receptors
    from studies.blasting.without_records import asked_in
    from studies.home.folder import Home
    from studies.home.site_file import read_site_file

    reading = "dB" if is_of_airblast(prior.unit) else None
    metric = asked_in("m", reading, None, None, prior)
    unit = read_receptors(receptors, metric.scale).length_unit
    model = asked_in(unit, reading, law, law_units, prior)
    decisions = read_site_file(Home(home), click.get_current_context().obj.name).decisions
    return replace(model, provenance=replace(model.provenance, decisions=decisions))


# JOINED report_command: The blast study's `report`, for the user's own limit or receptors.


def blast_report_command(prior: Prior) -> click.Command:
    return report_command(
        limit_option(prior, "For the first page."),
        frequency_option,
        set_option,
        receptors_option(required=False),
        at_option,
        site_option,
        read_options=_read_options,
    )


def _read_options(
    picked: PickedStudy,
    limit: list[str | Path] | None,
    frequency: float | None,
    settings: dict[str, str],
    receptors: Path | None,
    at: tuple[float, ...] | None,
) -> dict[str, object]:
    from studies.answers.amounts import parse_settings

    if at and not receptors:
        raise InputError("--at places the shot among the receptors, so add --receptors.")
    if settings and not is_typed("receptors"):
        receptors = None
    if is_typed("frequency") and not (limit or receptors):
        raise InputError("--frequency is that of a limit, so add --limit or --receptors.")
    design = parse_settings(settings, picked.predictor.schema, LAYOUT)
    return {
        "limit": limit,
        "frequency": frequency,
        "design": design,
        "receptors": receptors,
        "at": at,
    }


# JOINED command: The `check` command. Nothing heavy is imported until it runs.


def check_command(prior: Prior) -> click.Command:
    @click.command()
    @click.option("--data", required=True, type=A_FILE, help="The measured readings.")
    @click.option("--sheet", metavar="NAME", help="The workbook's sheet.")
    @limit_option(prior, "For every reading.")
    @receptors_option(required=False)
    @click.option("--from", "start", metavar="DATE", help="The first day, such as 2026-03-01.")
    @click.option("--to", "end", metavar="DATE", help="The last day.")
    @click.option("--output", type=A_FILE, help="Write a page for the regulator to this HTML file.")
    @site_option
    @json_option
    @home_option
    @study_option
    def check(
        data: Path,
        limit: Limits | None,
        output: Path | None,
        site: str | None,
        as_json: bool,
        home: Path,
        name: str | None,
        **asked: Any,
    ) -> None:
        """Compare measured readings with their limits. With a study, find the unusual ones too."""
        from studies.blasting.check.checking import check_readings
        from studies.blasting.present.tables import print_check

        require_page(output)
        if is_typed("site") and not output:
            raise InputError("--site is the name on the page, so add --output.")
        model, printer = _study_if_any(home, name, data)
        airblast = is_of_airblast(prior.unit)
        found = check_readings(
            data, limit, airblast=airblast, fitted=model, provenance=printer.provenance, **asked
        )
        printer.add_findings(found.findings)
        if output:
            from studies.blasting.present.sheets import compliance_page

            page = compliance_page(found, site)
            write_output(output, lambda path: path.write_text(page, encoding="utf-8"))
        print_check(printer, found, as_json)
        if output:
            note(f"Page: {output}")

    return check


def _study_if_any(home: Path, name: str | None, data: Path) -> tuple[Fitted | None, AnswerPrinter]:
    """A study that cannot answer must not keep a breach from being listed."""
    kind, place, findings = click.get_current_context().obj.name, Home(home), []
    site = read_site_file(place, kind)
    if name or site.data or place.current(kind):
        try:
            picked = pick_study(home, name)
            return picked.predictor, picked.printer
        except InputError as refusal:
            if name:
                raise
            findings = [caution(f"No study is used, so no reading is called unusual. {refusal}")]
    printer = AnswerPrinter(Provenance("none", data.name, home=str(home), decisions=site.decisions))
    printer.add_findings(findings)
    return None, printer


# JOINED commands: The blast study's questions on the command line. Nothing heavy is imported until one is asked.


def _charge_command(prior: Prior) -> click.Command:
    @click.command()
    @click.option(
        "--distance",
        "distances",
        multiple=True,
        help="Such as 300 or '900 ft'. Repeat it, or list several with commas, for a table.",
    )
    @click.option("--charge", "load", help="Ask the reverse: the nearest safe distance for this.")
    @limit_option(prior, "", required=True)
    @frequency_option
    @confidence_option
    @set_option
    @new_site_options
    @chart_option
    @site_option
    @json_option
    @home_option
    @study_option
    def charge(
        distances: tuple[str, ...],
        load: str | None,
        new_site: bool,
        law: str | None,
        law_units: str | None,
        home: Path,
        name: str | None,
        **asked: Any,
    ) -> None:
        """The largest charge per delay whose upper bound stays under a limit."""
        if bool(distances) == (load is not None):
            raise InputError(
                "Give either --distance, for a charge, or --charge, for a safe distance."
            )
        require_new_site_options(new_site, law, name, home)
        listed = _split_distances(distances)
        if new_site:
            from studies.blasting.limits.reading import listed as limits_in
            from studies.blasting.limits.reading import unit_of_limit
            from studies.blasting.without_records import asked_in

            unit = parse_quantity(load or listed[0])[1]
            reading = unit_of_limit(limits_in(asked["limit"])[0])
            predictor = asked_in(unit, reading, law, law_units, prior)
            printer = AnswerPrinter(predictor.provenance)
        else:
            picked = pick_study(home, name)
            predictor, printer = picked.predictor, picked.printer
        _answer(predictor, printer, listed, load, **asked)

    return charge


def _answer(
    predictor: BlastPredictor,
    printer: AnswerPrinter,
    distances: list[str],
    load: str | None,
    limit: Limits,
    frequency: float | None,
    confidence: float,
    settings: dict[str, str],
    chart: Path | None,
    site: str | None,
    as_json: bool,
) -> None:
    from studies.answers.amounts import parse_settings
    from studies.blasting.present import tables as printing

    schema = predictor.schema
    if chart and len(distances) < 2:
        raise InputError("A chart needs several values of --distance.")
    if is_typed("site") and not chart:
        raise InputError("--site is the name on the chart, so add --chart.")
    asked: dict[str, Any] = {
        "design": parse_settings(settings, schema, LAYOUT),
        "frequency": frequency,
    }
    answers: list[Any]
    if load is not None:
        answers = [predictor.safe_distance(load, limit, confidence, **asked)]
    elif len(distances) == 1:
        answers = [predictor.max_charge(distances[0], limit, confidence, **asked)]
    else:
        answers = predictor.max_charges(distances, limit, confidence, **asked)

    printer.add_findings(each for answer in answers for each in answer.findings)
    if chart:
        save_figure(predictor.charge_chart(distances, limit, confidence, site=site, **asked), chart)
    if as_json:
        printing.print_as_json(printer, answers, schema)
    else:
        printing.print_as_table(printer, answers, predictor.scale)


def _split_distances(distances: tuple[str, ...]) -> list[str]:
    for text in distances:
        if re.fullmatch(r"(\d,\d{3}|\d+,\d)[^\d,]*", text.strip()):
            raise InputError(
                f"--distance {text} could be one number or two. Write one without a comma, or "
                "repeat --distance."
            )
    listed = [part.strip() for text in distances for part in text.split(",")]
    if len({parse_quantity(text)[1] is None for text in listed}) > 1:
        raise InputError("Give a unit with every distance, or with none.")
    return listed


def commands_for(prior: Prior) -> tuple[click.Command, ...]:
    verdict_option = limit_option(prior, "Add a verdict.")
    predict = predict_command(verdict_option, frequency_option)
    questions = (_charge_command, plan_command, check_command, blast_report_command)
    return predict, *(command(prior) for command in questions)
