"""Options that the blasting commands share. Nothing heavy is imported here."""

from pathlib import Path

import click

from studies.cli.options import Decorator
from wrf.errors import InputError

A_FILE = click.Path(dir_okay=False, path_type=Path)


def _place(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        east, north = map(float, text.split(","))
    except ValueError:
        raise InputError(
            f"Write --at as EAST,NORTH, such as 451000,5620000, and not as {text}."
        ) from None
    return east, north


at_option = click.option(
    "--at", metavar="EAST,NORTH", callback=_place, help="Where the shot is, on the receptors' grid."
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
