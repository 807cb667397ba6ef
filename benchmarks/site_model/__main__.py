"""Prints the site model's tables in docs/benchmarks.md.

FOLDER holds the public tables that `real_tables.py` names. Without PARTS, all are measured.
"""

from pathlib import Path

import click
import pandas as pd

from benchmarks.site_model import known, real, shots, speed, traps

PARTS = {
    "replay": lambda folder, seeds: real.replay(folder),
    "cross-validation": lambda folder, seeds: real.cross_validation(folder),
    "ten-blasts": lambda folder, seeds: real.ten_blasts(folder),
    "traps": lambda folder, seeds: _each(traps.trap_figures, traps.TRAPS, seeds),
    "shots": lambda folder, seeds: _each(shots.shot_figures, shots.SITES, seeds),
    "nagging": lambda folder, seeds: pd.DataFrame({"clean sites": shots.nagging(seeds)}).T,
    "known": lambda folder, seeds: _each(known.simulated_figures, known.SITES, seeds),
    "speed": lambda folder, seeds: speed.fitting(),
}


def _each(measure, kinds, seeds):
    return pd.DataFrame({name: measure(kind, seeds) for name, kind in kinds.items()}).T


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--sites", default=200, show_default=True, help="Simulated, of each kind.")
def main(folder, parts, sites):
    for part in parts or PARTS:
        table = PARTS[part](folder, range(1000, 1000 + sites))
        click.echo(f"{part}\n\n{table.to_string(float_format='{:.3f}'.format)}\n")


main()
