"""Prints the strength model's tables in docs/benchmarks.md.

FOLDER holds the public tables that `real_tables.py` names. Without PARTS, all are measured.
"""

from pathlib import Path

import click

from benchmarks.strength_model import plants, real, requirements, rounds, simulated, slips

PARTS = {
    "mixes": lambda folder, seeds: simulated.mixes(seeds),
    "coverage": lambda folder, seeds: simulated.coverage(seeds),
    "rounds": lambda folder, seeds: rounds.rounds(seeds),
    "plants": lambda folder, seeds: plants.plants(seeds),
    "requirements": lambda folder, seeds: requirements.requirements(seeds),
    "schedule": lambda folder, seeds: requirements.schedule(seeds),
    "clean": lambda folder, seeds: slips.clean(seeds),
    "slips": lambda folder, seeds: slips.slips(seeds),
    "real": lambda folder, seeds: real.tables(folder),
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--labs", default=100, show_default=True, help="Simulated, of each kind.")
@click.option("--first-seed", default=1000, show_default=True)
def main(folder, parts, labs, first_seed):
    for part in parts or PARTS:
        table = PARTS[part](folder, range(first_seed, first_seed + labs))
        click.echo(f"{part}\n\n{table.to_markdown(floatfmt='.3f')}\n")


main()
