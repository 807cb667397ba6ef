"""The blast study's `report`, for the user's own limit or receptors."""

from pathlib import Path

import click

from studies.blasting.layout import LAYOUT
from studies.blasting.limits.options import frequency_option, limit_option
from studies.blasting.options import at_option, receptors_option
from studies.blasting.priors import Prior
from studies.cli.asking import Picked
from studies.cli.options import is_typed
from studies.cli.predict import set_option
from studies.cli.report import report_command, site_option
from wrf.errors import InputError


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
    picked: Picked,
    limit: list[str | Path] | None,
    frequency: float | None,
    settings: dict[str, str],
    receptors: Path | None,
    at: tuple[float, ...] | None,
) -> dict[str, object]:
    from studies.records.planned import parse_settings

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
