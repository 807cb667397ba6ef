"""Options that the blasting commands share. Nothing heavy is imported here."""

from pathlib import Path

import click

from studies.cli.options import Decorator

A_FILE = click.Path(dir_okay=False, path_type=Path)

site_option = click.option(
    "--site", metavar="NAME", help="The site's name, to be printed.  [default: the records' file]"
)


def receptors_option(required: bool) -> Decorator:
    return click.option(
        "--receptors",
        type=A_FILE,
        required=required,
        help="A table of name, distance or coordinates, and limit.",
    )
