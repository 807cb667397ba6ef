"""Prints the speed tables of docs/benchmarks.md. Run it on a machine that is doing nothing else."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import pandas as pd

from benchmarks.speed import interfaces, peers

PARTS = {
    part.__name__: part
    for part in (
        peers.tuning,
        peers.swarms,
        peers.whole,
        peers.forests,
        peers.samplers,
        interfaces.commands,
        interfaces.calls,
    )
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--rows", multiple=True, default=[100, 1000, 10_000, 100_000], help="Table sizes.")
def main(parts, rows):
    """Measure the PARTS named, or all of them."""
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    with TemporaryDirectory() as folder:
        for name in parts or PARTS:
            table = pd.DataFrame(PARTS[name](Path(folder), rows)).fillna("–").astype(object)
            print(f"\n{PARTS[name].__doc__}\n\n{table.to_markdown(index=False, floatfmt='.3g')}")


main()
