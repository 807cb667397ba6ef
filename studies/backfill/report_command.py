"""The backfill study's `report`, for the user's own strength."""

import click

from studies.backfill.layout import LAYOUT
from studies.cli.asking import Picked
from studies.cli.predict import set_option
from studies.cli.report import report_command, site_option


def _read_options(picked: Picked, settings: dict[str, str], **asked: object) -> dict[str, object]:
    from studies.records.planned import parse_settings

    given = {name: value for name, value in asked.items() if value is not None}
    return given | {"settings": parse_settings(settings, picked.predictor.schema, LAYOUT)}


REPORT = report_command(
    click.option("--strength", help="For the first page, such as 1.5 or '800 kPa'."),
    click.option("--age", help="At which it is needed, in days."),
    set_option,
    click.option("--safety-factor", type=click.FloatRange(min=1), help="Multiplies the strength."),
    click.option("--max-solids", type=float, help="The highest solids content that will pump."),
    site_option,
    read_options=_read_options,
)
