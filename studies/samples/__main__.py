"""The command that writes the simulated sheets."""

from pathlib import Path

import click

from studies.samples import SHEETS, copy_to
from wrf.errors import InputError


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("folder", default=".", type=click.Path(path_type=Path))
def samples(folder: Path) -> None:
    """Write simulated sheets to FOLDER, or to the current one, to try the commands on."""
    try:
        copies = copy_to(folder)
    except InputError as mistake:
        raise click.UsageError(str(mistake)) from mistake
    width = max(len(str(copy)) for copy in copies)
    for copy in copies:
        click.echo(f"{copy!s:{width}}   {SHEETS[copy.name]}")
    click.echo("\nAll of these are simulated. Do not plan real work from them.")


if __name__ == "__main__":
    samples()
