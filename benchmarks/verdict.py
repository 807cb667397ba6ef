"""Prints the verdict's table in docs/benchmarks.md: how often each candidate test calls a winner.

Every table is Friedman's first problem, cross-validated as `compare` does it.
"""

from collections.abc import Callable
from functools import partial

import click
import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import stdtrit
from sklearn.datasets import make_friedman1

from wrf import StackedForestRegressor, WeightedForestRegressor
from wrf.data.splits import k_folds
from wrf.metrics import rmse
from wrf.typing import Floats
from wrf.verdict import MEAN, verdicts

FOLDS, REPEATS = 5, 3
TRUE_RATIO = 0.8
TABLES_WITH_A_GAIN = {100: 100, 500: 10}
"""By their rows. A gain is hardest to find in small tables, so most of the effort goes there."""
TABLES_WITHOUT = 100
_ROWS_TO_SET_THE_NOISE = 3000
_SMALL_FOREST = 10

Model = Callable[[Floats, Floats, Floats, int], Floats]
"""Given training inputs and targets, other inputs and a seed: the predictions."""
Test = Callable[[pd.DataFrame, str, str], bool]
"""Given fold errors, a model and a baseline: whether the model is called better."""


def forest(X, y, other, seed, trees=101, columns=slice(None), offset=0) -> Floats:
    model = WeightedForestRegressor(
        trees, weighting="uniform", random_state=seed + offset, n_jobs=1
    )
    return model.fit(X[:, columns], y).predict(other[:, columns])


def stack(X, y, other, seed) -> Floats:
    return StackedForestRegressor(seed, n_jobs=1).fit(X, y).predict(other)


def mean(X, y, other, seed) -> Floats:
    return np.full(len(other), y.mean())


GAIN: dict[str, Model] = {"stack": stack, "forest": forest, MEAN: mean}
NO_GAIN: dict[str, Model] = {
    "forest": partial(forest, trees=_SMALL_FOREST),
    "reseeded": partial(forest, trees=_SMALL_FOREST, offset=10**6),
    # The problem treats its first two inputs alike, so these two have the same true error.
    "without x0": partial(forest, trees=_SMALL_FOREST, columns=[1, 2, 3, 4]),
    "without x1": partial(forest, trees=_SMALL_FOREST, columns=[0, 2, 3, 4], offset=10**6),
    MEAN: mean,
}


def noise_for_the_gain(rows: int) -> float:
    """At this noise the stack's true RMSE is 20% under the forest's, each fitted as in a fold."""
    fresh, truth = make_friedman1(1000, random_state=0)
    seeds = range(1, 1 + max(_ROWS_TO_SET_THE_NOISE // rows, 10))

    def excess(noise: float) -> float:
        tables = [make_friedman1(rows - rows // FOLDS, noise=noise, random_state=s) for s in seeds]
        stacked, plain = (
            np.mean([rmse(truth, model(X, y, fresh, 0)) ** 2 for X, y in tables]) + noise**2
            for model in (stack, forest)
        )
        return np.sqrt(stacked / plain) - TRUE_RATIO

    return brentq(excess, 1.5, 3.5, xtol=0.03)


def fold_errors(models: dict[str, Model], rows: int, noise: float, seed: int) -> pd.DataFrame:
    X, y = make_friedman1(rows, noise=noise, random_state=seed)
    return pd.DataFrame(
        {
            name: rmse(y[held], each(X[kept], y[kept], X[held], seed))
            for name, each in models.items()
        }
        for repeat in range(REPEATS)
        for kept, held in k_folds(np.arange(rows), FOLDS, seed * REPEATS + repeat)
    )


def ours(errors: pd.DataFrame, model: str, baseline: str) -> bool:
    return verdicts(errors, baseline, FOLDS).loc[model, "verdict"] == "better"


def t_test(errors, model, baseline, overlap: float, models: int = 1) -> bool:
    """With `overlap` added to the usual 1/count in the variance, and Bonferroni's correction."""
    gaps = errors[[baseline, MEAN]].rsub(errors[model], axis=0)
    spread = gaps.std() * np.sqrt(1 / len(gaps) + overlap)
    return bool((gaps.mean() + spread * stdtrit(len(gaps) - 1, 1 - 0.025 / models) < 0).all())


TESTS: dict[str, Test] = {
    "plain t": partial(t_test, overlap=0),
    "t, as if there were no repeats": partial(t_test, overlap=1 / FOLDS - 1 / (FOLDS * REPEATS)),
    "ours": ours,
    "Nadeau and Bengio": partial(t_test, overlap=1 / (FOLDS - 1)),
    "the same, widened for 2 models": partial(t_test, overlap=1 / (FOLDS - 1), models=2),
    "the same, widened for 38": partial(t_test, overlap=1 / (FOLDS - 1), models=38),
}


def rates(gains: list[pd.DataFrame], nulls: list[pd.DataFrame]) -> pd.DataFrame:
    def either_wins(test: Test, first: str, second: str) -> float:
        return np.mean([test(each, first, second) or test(each, second, first) for each in nulls])

    return pd.DataFrame(
        {
            "winner between seeds": either_wins(test, "reseeded", "forest"),
            "winner between equals": either_wins(test, "without x0", "without x1"),
            "gain found": np.mean([test(each, "stack", "forest") for each in gains]),
        }
        for test in TESTS.values()
    ).set_axis(list(TESTS))


@click.command(help=__doc__)
@click.option("--seed", default=1000, show_default=True, help="Of the first table.")
def main(seed):
    for rows, count in TABLES_WITH_A_GAIN.items():
        noise = noise_for_the_gain(rows)
        gains = [fold_errors(GAIN, rows, noise, seed + k) for k in range(count)]
        nulls = [fold_errors(NO_GAIN, rows, noise, seed + k) for k in range(TABLES_WITHOUT)]
        squares = (pd.concat(gains) ** 2).mean()
        ratio = np.sqrt(squares["stack"] / squares["forest"])
        click.echo(f"{rows} rows, noise {noise:.2f}, stack ÷ forest over all folds {ratio:.3f}\n")
        click.echo(f"{rates(gains, nulls).to_markdown(floatfmt='.0%')}\n")


if __name__ == "__main__":
    main()
