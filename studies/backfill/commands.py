"""The backfill study's questions on the command line. Nothing heavy is imported until asked."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.backfill.reading.layout import LAYOUT
from studies.cli.asking import PickedStudy, pick_study, study_option, with_finished_study
from studies.cli.commands import confidence_option, predict_command, report_command
from studies.cli.options import (
    FILE_PATH,
    chart_option,
    home_option,
    is_on_command_line,
    json_option,
    set_option,
    sheet_option,
    site_option,
    split_pairs,
    with_options,
)
from studies.cli.output import note, print_findings
from studies.cli.writing import check_table_output, save_with_footer, write_html, write_output
from studies.findings import caution
from studies.home.folder import Home
from studies.home.picking import unreadable_studies
from studies.home.site_file import read_site_file
from wrf.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from studies.backfill.predictor import BackfillPredictor


_OPTIONS_NEEDING_A_MODEL = ("confidence", "safety_factor", "costs")
"""The options of `next` that a first programme, with no records, ignores."""


def _parse_prices(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> float | dict[str, float] | None:
    """`--cost 120` gives a number, and `--cost GU=120 --cost Slag=90` a price for each name."""
    if len(texts) == 1 and "=" not in texts[0]:
        return click.FLOAT(texts[0], option, context)
    pairs = split_pairs(context, option, texts)
    return {name: click.FLOAT(price, option, context) for name, price in pairs.items()} or None


_safety_factor_option = click.option(
    "--safety-factor", default=1.0, show_default=True, help="Multiplies the strength."
)
_requirement_options = with_options(
    click.option(
        "--strength",
        multiple=True,
        help="Such as 1.5 or '800 kPa'. Repeat it, each with its --age.",
    ),
    click.option("--age", multiple=True, help="In days. Leave it out if the records have no age."),
)
_pumping_options = with_options(
    click.option("--max-solids", type=float, help="The highest solids content that will pump."),
    click.option("--max-yield-stress", help="The highest that will pump, such as '250 Pa'."),
    click.option("--min-slump", help="The lowest that will pump, such as '180 mm'."),
)
_cost_option = click.option(
    "--cost",
    "costs",
    multiple=True,
    metavar="[TYPE=]PRICE",
    callback=_parse_prices,
    help="The price of a tonne of binder, or of each type or part. Puts the cheapest mix first.",
)
_mix_options = with_options(
    confidence_option, set_option, _safety_factor_option, _pumping_options, _cost_option
)
_stopes_options = with_options(
    click.option("--stopes", type=FILE_PATH, help="A list of stopes, in place of --strength."),
    click.option("--sheet", metavar="NAME", help="The sheet of its workbook."),
    click.option("--specific-gravity", type=float, help="Of the solids, for a stope's volume."),
)


@click.command()
@_requirement_options
@_stopes_options
@_mix_options
@chart_option
@click.option("--output", type=FILE_PATH, help="With --stopes: write the schedule here, as CSV.")
@json_option
@with_finished_study
def mix(
    picked: PickedStudy, chart: Path | None, output: Path | None, as_json: bool, **options: Any
) -> None:
    """The leanest mixes that are strong enough and will pump, or one for each stope."""
    from studies.backfill.present.tables import print_mixes, print_schedule, schedule_sheet

    predictor: BackfillPredictor = picked.predictor
    printer, schema = picked.printer, predictor.schema
    arguments = _mix_arguments(picked, **options)
    if "stopes" in arguments:
        if chart:
            raise InputError("--chart does not go with --stopes.")
        if output:
            check_table_output(output, picked.home, arguments["stopes"])
        schedule = predictor.schedule(**arguments)
        printer.add_findings(schedule.findings)
        if output:
            based_on = " ".join(printer.provenance.sentences)
            sheet = schedule_sheet(schedule, schema).assign(based_on=based_on)
            _write_csv(output, sheet, "Schedule")
        print_schedule(printer, schedule, schema, as_json)
        return
    if output:
        raise InputError("--output needs --stopes. For one mix, use --json or the report command.")
    if chart and predictor.age is None:
        raise InputError("A chart of strength against age needs an age column in the records.")
    mixes = predictor.mixes(arguments.pop("strength", ()), **arguments)
    printer.add_findings(mixes.findings)
    if chart:
        from studies.backfill.present.charts import strength_against_age

        confidence, requirements = mixes.question.confidence, mixes.question.requirements
        model = predictor.cautious_model
        figure = strength_against_age(model, mixes.table, confidence, requirements)
        save_with_footer(figure, chart, printer.provenance)
    print_mixes(printer, mixes, schema, as_json)


def _write_csv(path: Path, table: pd.DataFrame, caption: str) -> None:
    from wrf.tables import write_csv

    write_output(path, partial(write_csv, table))
    note(f"{caption}: {path}")


@click.command()
@click.option("--strength", required=True, help="To be reached, such as 1.5 or '800 kPa'.")
@set_option
@confidence_option
@_safety_factor_option
@json_option
@with_finished_study
def days(
    picked: PickedStudy,
    strength: str,
    settings: dict[str, str],
    confidence: float,
    safety_factor: float,
    as_json: bool,
) -> None:
    """The first age from which a mix's lower bound stays above a strength."""
    from studies.answers.amounts import parse_settings
    from studies.backfill.present.tables import print_days

    predictor: BackfillPredictor = picked.predictor
    fixed_inputs = parse_settings(settings, predictor.schema, LAYOUT)
    curing = predictor.days(strength, fixed_inputs, confidence, safety_factor=safety_factor)
    picked.printer.add_findings(curing.findings)
    print_days(picked.printer, curing, predictor.schema, confidence, as_json)


@click.command("next")
@_requirement_options
@click.option("--count", type=int, required=True, help="How many mixes to cast.")
@click.option(
    "--range",
    "ranges",
    multiple=True,
    metavar="COL=LOW:HIGH",
    callback=split_pairs,
    help="What the mixes may hold, such as binder=3:9 or type=GU,Slag. Needed with no records.",
)
@_mix_options
@click.option("--output", type=FILE_PATH, help="Write a CSV sheet for the laboratory to fill in.")
@json_option
@home_option
@study_option
def next_mixes(
    home: Path, name: str | None, output: Path | None, as_json: bool, **options: Any
) -> None:
    """The mixes whose tests should most lower the cost of the leanest assured one."""
    from studies.backfill.next.first import first_programme
    from studies.backfill.present.tables import print_proposal

    home_folder, printer = Home(home), None
    if output:
        # `next` has no input file to protect, so a folder stands in for one.
        check_table_output(output, home_folder, input_file=home_folder.folder)
    if name is None and not _has_records(home_folder):
        for option in _OPTIONS_NEEDING_A_MODEL:
            del options[option]
        proposal = first_programme(**options)
    else:
        picked = pick_study(home, name)
        proposal, printer = picked.predictor.next_mixes(**options), picked.printer
        printer.add_findings(proposal.findings)
    if output:
        _write_csv(output, proposal.sheet, "Sheet")
    print_proposal(printer, proposal, as_json)
    if printer is None:
        print_findings(proposal.findings)


def _has_records(home: Home) -> bool:
    """Whether there is a backfill study, an unreadable study, or a sheet named in site.toml."""
    sheet = read_site_file(home, "backfill").data
    has_study = home.latest_per_site("backfill") or unreadable_studies(home, "backfill")
    return bool(has_study or (sheet and sheet.is_file()))


@click.command()
@click.option("--data", required=True, type=FILE_PATH, help="The results, such as a plant's log.")
@sheet_option
@_requirement_options
@confidence_option
@click.option("--output", type=FILE_PATH, help="Write a page (.html) or chart (.png, .pdf, .svg).")
@json_option
@with_finished_study
def check(
    picked: PickedStudy,
    data: Path,
    sheet: str | None,
    strength: tuple[str, ...],
    age: tuple[str, ...],
    confidence: float,
    output: Path | None,
    as_json: bool,
) -> None:
    """Say whether every batch is strong enough, and list what failed or may fail."""
    from studies.backfill.present.tables import print_check

    if output and output.suffix.lower() not in (".html", ".htm", ".png", ".pdf", ".svg"):
        raise InputError(f"The name must end in .html, .png, .pdf or .svg, unlike {output}.")
    checked = picked.predictor.check(data, strength, age, confidence, sheet=sheet)
    picked.printer.add_findings(checked.findings)
    if "safety-factor" in read_site_file(picked.home, picked.study.name).options:
        text = "The safety factor in site.toml is for choosing a mix. It is not applied here."
        picked.printer.add_findings([caution(text)])
    if output:
        from studies.backfill.present.charts import strength_against_date
        from studies.backfill.present.report import check_page

        if output.suffix.lower() in (".html", ".htm"):
            write_html(output, check_page(checked))
            note(f"Page: {output}")
        else:
            save_with_footer(strength_against_date(checked), output, picked.printer.provenance)
    print_check(picked.printer, checked, as_json)


def _mix_arguments(picked: PickedStudy, settings: dict[str, str], **options: Any) -> dict[str, Any]:
    """The arguments of `mixes`, or of `schedule` if they hold `stopes`.

    site.toml may hold options of both questions. Those typed on the command line then decide.
    """
    from studies.answers.amounts import parse_settings

    single_mix_options = ("strength", "age")
    schedule_options = ("stopes", "sheet", "specific_gravity")
    is_schedule = is_on_command_line("stopes") or (
        bool(options["stopes"]) and not is_on_command_line("strength")
    )
    for name in single_mix_options if is_schedule else schedule_options:
        if is_on_command_line(name):
            why = "does not go with --stopes" if is_schedule else "needs --stopes"
            raise InputError(f"--{name.replace('_', '-')} {why}.")
        del options[name]
    if not is_on_command_line("sheet"):  # site.toml's `sheet` is the records' worksheet.
        options.pop("sheet", None)
    arguments = {name: value for name, value in options.items() if value not in (None, ())}
    return arguments | {"settings": parse_settings(settings, picked.predictor.schema, LAYOUT)}


_strength_option = click.option(
    "--strength", help="A required strength. Adds the chance of reaching it."
)
_report_command = report_command(
    _requirement_options,
    _stopes_options,
    # The confidence and the factor have no default here, as any value asks `report` a question.
    click.option(
        "--confidence", type=float, help="That a specimen reaches the bound.  [default: 0.95]"
    ),
    set_option,
    click.option("--safety-factor", type=click.FloatRange(min=1), help="Multiplies the strength."),
    _pumping_options,
    _cost_option,
    site_option,
    read_options=_mix_arguments,
)
_predict_command = predict_command(_strength_option, _safety_factor_option)
COMMANDS = (_predict_command, mix, next_mixes, days, check, _report_command)
