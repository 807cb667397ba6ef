"""Prints the figures of "A site's week" in docs/benchmarks.md."""

import click
import pandas as pd

from benchmarks.week import airblast, directions


@click.command(help=__doc__)
@click.option("--sites", default=60, show_default=True, help="Simulated, of each kind.")
def main(sites):
    seeds = range(1000, 1000 + sites)
    parts = {
        "fixed monitors": map(directions.figures, seeds),
        "roving monitors": (directions.figures(seed, roving=True) for seed in seeds),
        "airblast": map(airblast.coverage, seeds),
    }
    for name, rows in parts.items():
        click.echo(f"{name}\n{pd.DataFrame(rows).mean().round(3).to_string()}\n")


main()
