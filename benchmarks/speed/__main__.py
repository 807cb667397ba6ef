"""Prints the speed tables of docs/benchmarks.md. Run it on a machine that is doing nothing else."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import pandas as pd

from benchmarks.speed import default_runs, interfaces, page, peers, releases, tuning
from benchmarks.speed.measuring import Bench

AGAINST_A_RELEASE = (
    default_runs.runs,
    releases.questions,
    releases.mixes,
    releases.longer,
    releases.large,
)
OTHERS = (
    tuning.tuning,
    peers.swarms,
    peers.whole,
    peers.forests,
    peers.draws,
    peers.samplers,
    interfaces.commands,
    interfaces.calls,
    page.page,
)
PARTS = {part.__name__: part for part in (*AGAINST_A_RELEASE, *OTHERS)}


@click.command()
@click.argument("names", metavar="[PARTS]...", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--release",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A checkout of the release to compare with.",
)
@click.option("--rows", multiple=True, default=[100, 1000, 10_000, 100_000], help="Table sizes.")
@click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder with the real tables quarry.xlsx and backfill.csv.",
)
@click.option("--repeats", default=3, help="How many times `runs` and `swarms` take a median of.")
def main(names, release, rows, data, repeats):
    """Measure the PARTS named. By default: with --release `runs`, and without it the others.

    The parts runs, questions, mixes, longer and large need --release. The
    others are tuning, swarms, whole, forests, draws, samplers, commands, calls and page.
    """
    parts = [PARTS[name] for name in names] or ([default_runs.runs] if release else OTHERS)
    if release is None and any(part in AGAINST_A_RELEASE for part in parts):
        raise click.UsageError("Give a checkout of the release to compare with, by --release.")
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    start = time.monotonic()
    with TemporaryDirectory() as folder:
        bench = Bench(Path(folder), rows, release, data, repeats)
        for part in parts:
            found = []
            for row in part(bench):
                found.append(row)
                values = (f"{v:.4g}" if isinstance(v, float) else str(v) for v in row.values())
                click.echo(f"[{time.monotonic() - start:.0f} s] {'; '.join(values)}", err=True)
            table = pd.DataFrame(found).astype(object).where(pd.notna, None)
            text = table.to_markdown(index=False, floatfmt=",.4g", missingval="")
            click.echo(f"\n{part.__doc__}\n\n{text}\n")


main()
