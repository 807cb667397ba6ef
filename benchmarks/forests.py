"""Prints the table of the mixed and the published forest in docs/benchmarks.md.

FOLDER holds the public tables that `real_tables.py` names. Without PARTS, all are measured.
"""

from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pandas as pd
from joblib import Memory

import wrf
from benchmarks import protocol
from benchmarks.real_tables import Table, general_tables, ppv_tables, r_tables
from wrf.choices import FORESTS
from wrf.typing import Floats, Ints

_DRAWS_OF_TEN = 10
_YARDSTICK = "default forest"

PARTS = {
    "general": general_tables,
    "vibration": ppv_tables,
    "ten-blasts": ppv_tables,
    "development": lambda _: r_tables("development"),
    "unseen": lambda _: r_tables("unseen"),
}


def ten_blasts(table: Table) -> Iterator[tuple[Table, Ints, int]]:
    """As `protocol.folds`, but fitted on ten blasts drawn at random, and scored on the others."""
    rng = np.random.default_rng(0)
    for seed in range(_DRAWS_OF_TEN):
        drawn = np.isin(table.groups, rng.choice(np.unique(table.groups), 10, replace=False))
        yield table.take(np.flatnonzero(drawn)), np.flatnonzero(~drawn), seed


def predictions(train: Table, X: pd.DataFrame, seed: int, forest: str) -> dict[str, Floats]:
    """By the forest as its own study tunes it, by the same with equal weights, and by defaults."""

    def fitted(**settings: object) -> wrf.WeightedForestRegressor:
        model = wrf.WeightedForestRegressor(**settings, forest=forest, random_state=seed, n_jobs=1)
        return model.fit(train.X, train.y, groups=train.groups)

    study = wrf.tune(train.X, train.y, groups=train.groups, seed=seed, forest=forest, n_jobs=1)
    tuned = fitted(**study.best_params)
    equal = tuned.reweighted(wrf.weights.normalise(np.ones(len(tuned.weights_))))
    models = {"tuned": tuned, "equal weights": equal, "untuned": fitted()}
    return {f"{forest}: {name}": model.predict(X) for name, model in models.items()}


def errors_of(table: Table, part: str, model: str) -> pd.Series:
    """The RMSE over all held-out rows."""
    errors = []
    for train, held, seed in (ten_blasts if part == "ten-blasts" else protocol.folds)(table):
        X = table.X.iloc[held]
        if model == _YARDSTICK:
            predicted = {model: protocol.forest(train, X, seed)}
        else:
            predicted = predictions(train, X, seed, model)
        errors.append(pd.DataFrame(predicted).sub(table.y[held], axis=0))
    return np.sqrt(np.square(pd.concat(errors)).mean())


def summary(rmse: pd.DataFrame) -> pd.DataFrame:
    """Each table's errors over the default forest's, with geometric means and the worst."""
    ratios = rmse.drop(columns=_YARDSTICK).div(rmse[_YARDSTICK], axis=0)
    logs, best = np.log(ratios), ratios["mixed: tuned"].idxmin()
    rows = {"mean": logs.mean(), f"without {best}": logs.drop(best).mean(), "worst": logs.max()}
    return pd.concat([ratios, np.exp(pd.DataFrame(rows).T)])


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--keep", help="A folder for finished tables, to resume from. Empty it after edits.")
def main(folder, parts, keep):
    measure = Memory(keep, verbose=0).cache(errors_of)
    models = (_YARDSTICK, *reversed(FORESTS))
    for part in parts or PARTS:
        rmse = {
            table.name: pd.concat([measure(table, part, model) for model in models])
            for table in PARTS[part](folder)
        }
        click.echo(f"{part}\n\n{summary(pd.DataFrame(rmse).T).to_markdown(floatfmt='.3f')}\n")


if __name__ == "__main__":
    main()
