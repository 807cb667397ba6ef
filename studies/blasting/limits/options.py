"""Limits on the command line. Nothing heavy is imported here."""

from pathlib import Path

import click

from studies.blasting.limits.standards import names_of_standards
from studies.blasting.model.priors import Prior
from studies.blasting.policy import ASSUMED_FREQUENCY
from studies.blasting.reading.headings import is_of_airblast
from studies.cli.options import Decorator

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")

frequency_option = click.option(
    "--frequency",
    type=float,
    help=f"In Hz, for a limit that needs it.  [default: as recorded, or {ASSUMED_FREQUENCY:g}]",
)


def limit_option(prior: Prior, purpose: str, required: bool = False) -> Decorator:
    names = ", ".join(names_of_standards(is_of_airblast(prior.unit)))
    return click.option(
        "--limit",
        multiple=True,
        required=required,
        callback=lambda _context, _option, texts: list(map(as_limit, texts)) or None,
        help=f"{purpose} A number, with its unit if you wish; a file of frequency and limit; or "
        f"one of: {names}. Repeat it, and all apply.".strip(),
    )


def as_limit(text: str, folder: Path = Path()) -> str | Path:
    """The name of a table stands for that file."""
    return folder / text if text.lower().endswith(_TABLE_SUFFIXES) else text
