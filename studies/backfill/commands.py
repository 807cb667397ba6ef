"""The backfill study's questions on the command line. Nothing heavy is imported until asked."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.backfill.check.command import check
from studies.backfill.layout import LAYOUT
from studies.backfill.next.command import next_mixes
from studies.backfill.options import (
    cost_option,
    pumping_options,
    requirement_options,
    safety_option,
)
from studies.cli.asking import Picked, with_finished_study
from studies.cli.options import is_typed, json_option, with_options
from studies.cli.output import note
from studies.cli.predict import (
    chart_option,
    confidence_option,
    predict_command,
    set_option,
)
from studies.cli.report import report_command, site_option
from studies.cli.writing import check_table_output, save_chart, write_output
from studies.store.seals import PLACE_FOR_SEAL
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.backfill.predictor import BackfillPredictor


_A_FILE = click.Path(dir_okay=False, path_type=Path)
_stopes_options = with_options(
    click.option("--stopes", type=_A_FILE, help="A list of stopes, in place of --strength."),
    click.option("--sheet", metavar="NAME", help="The sheet of its workbook."),
    click.option("--specific-gravity", type=float, help="Of the solids, for a stope's volume."),
)


def _as_asked(picked: Picked, settings: dict[str, str], **given: Any) -> dict[str, Any]:
    """The arguments of `mixes`, or of `schedule` if they hold `stopes`.

    site.toml may have options of both, and then those that were typed decide.
    """
    from studies.records.planned import parse_settings

    of_one, of_list = ("strength", "age"), ("stopes", "sheet", "specific_gravity")
    is_list = is_typed("stopes") or (given["stopes"] and not is_typed("strength"))
    for name in of_one if is_list else of_list:
        if is_typed(name):
            why = "does not go with --stopes" if is_list else "needs --stopes"
            raise InputError(f"--{name.replace('_', '-')} {why}.")
        del given[name]
    if not is_typed("sheet"):  # the sheet in site.toml is that of the records
        given.pop("sheet", None)
    asked = {name: value for name, value in given.items() if value not in (None, ())}
    return asked | {"settings": parse_settings(settings, picked.predictor.schema, LAYOUT)}


@click.command()
@requirement_options
@_stopes_options
@confidence_option
@set_option
@safety_option
@pumping_options
@cost_option
@chart_option
@click.option("--output", type=_A_FILE, help="With --stopes: write the schedule here, as CSV.")
@json_option
@with_finished_study
def mix(
    picked: Picked, chart: Path | None, output: Path | None, as_json: bool, **given: Any
) -> None:
    """The leanest mixes that are strong enough and will pump, or one for each stope."""
    from studies.backfill.printing import print_mixes

    asked = _as_asked(picked, **given)
    if "stopes" in asked:
        if chart:
            raise InputError("--chart does not go with --stopes.")
        _schedule(picked, asked, output, as_json)
        return
    predictor: BackfillPredictor = picked.predictor
    answerer, schema, confidence = picked.answerer, predictor.schema, asked["confidence"]
    if output:
        raise InputError("--output needs --stopes. For one mix, use --json or the report command.")
    if chart and predictor.age is None:
        raise InputError("A chart of strength against age needs an age column in the records.")
    found = predictor.mixes(asked.pop("strength", ()), **asked)
    answerer.tell(found.findings)
    if chart:
        from studies.backfill.plots import curing_curves, strength_against_age

        curves = curing_curves(predictor, found.table, confidence)
        figure = strength_against_age(schema, curves, found.question.requirements)
        save_chart(figure, chart, answerer.provenance)
    print_mixes(answerer, found, schema, confidence, as_json)


def _schedule(picked: Picked, asked: dict[str, Any], output: Path | None, as_json: bool) -> None:
    from studies.backfill.mix.present import schedule_sheet
    from studies.backfill.printing import print_schedule
    from wrf.tables import write_csv

    if output:
        check_table_output(output, picked.home, asked["stopes"])
    found, schema = picked.predictor.schedule(**asked), picked.predictor.schema
    picked.answerer.tell(found.findings)
    if output:
        based_on = " ".join(picked.answerer.provenance.sentences) + PLACE_FOR_SEAL
        sheet = schedule_sheet(found, schema).assign(based_on=based_on)
        write_output(output, partial(write_csv, sheet))
        note(f"Schedule: {output}")
    print_schedule(picked.answerer, found, schema, asked["confidence"], as_json)


@click.command()
@click.option("--strength", required=True, help="To be reached, such as 1.5 or '800 kPa'.")
@set_option
@confidence_option
@safety_option
@json_option
@with_finished_study
def days(
    picked: Picked,
    strength: str,
    settings: dict[str, str],
    confidence: float,
    safety_factor: float,
    as_json: bool,
) -> None:
    """The first age from which a mix's lower bound stays above a strength."""
    from studies.backfill.printing import print_days
    from studies.records.planned import parse_settings

    predictor: BackfillPredictor = picked.predictor
    chosen = parse_settings(settings, predictor.schema, LAYOUT)
    found = predictor.days(strength, chosen, confidence, safety_factor=safety_factor)
    picked.answerer.tell(found.findings)
    print_days(picked.answerer, found, predictor.schema, confidence, as_json)


_required_option = click.option(
    "--strength", help="A required strength. Adds the chance of reaching it."
)
_report = report_command(
    requirement_options,
    _stopes_options,
    click.option(
        "--confidence", type=float, help="That a specimen reaches the bound.  [default: 0.95]"
    ),
    set_option,
    click.option("--safety-factor", type=click.FloatRange(min=1), help="Multiplies the strength."),
    pumping_options,
    cost_option,
    site_option,
    read_options=_as_asked,
)
COMMANDS = (predict_command(_required_option, safety_option), mix, next_mixes, days, check, _report)
