"""Permutation importance and partial dependence, for any fitted model.

scikit-learn's versions call `predict` once per shuffle or grid point, and on small tables the call
costs more than its rows. So each call here predicts many altered copies of the table.
"""

from collections.abc import Callable, Hashable
from itertools import islice

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from wrf.metrics import rmse
from wrf.typing import Floats, Ints, Regressor
from wrf.weights import normalise

_SHUFFLED_ROWS = 1000
_SHUFFLES = 5
_AVERAGED_ROWS = 150
_GRID_POINTS = 20
_ROWS_PER_CALL = 20_000
_SAMPLE_ROWS = 256


def permutation_importance(model: Regressor, X: pd.DataFrame, y: ArrayLike, seed: int) -> pd.Series:
    """For each column of `X`, the mean rise in the RMSE of `model` when that column is shuffled.

    `X` and `y` should be rows that the model has not seen. Up to 1,000 of them are used, and
    `seed` fixes the shuffles.

    >>> from sklearn.linear_model import LinearRegression
    >>> X = pd.DataFrame({"charge": [1, 2, 3, 4], "depth": [5, 9, 9, 5]})
    >>> model = LinearRegression().fit(X, 2 * X["charge"])
    >>> permutation_importance(model, X, 2 * X["charge"], seed=0).idxmax()
    'charge'
    """
    rng = np.random.default_rng(seed)
    rows = rng.permutation(len(X))[:_SHUFFLED_ROWS]
    y = np.asarray(y, dtype=float)[rows]
    shuffles = [rng.permutation(rows) for _ in range(_SHUFFLES)]
    swaps = [(column, donors) for column in range(X.shape[1]) for donors in shuffles]
    intact, *shuffled = (
        rmse(y, predicted) for predicted in _predict_swapped(model, X, rows, [(0, rows), *swaps])
    )
    rises = np.reshape(shuffled, (-1, _SHUFFLES)) - intact
    return pd.Series(rises.mean(axis=1), index=X.columns)


def partial_dependence(model: Regressor, X: pd.DataFrame) -> dict[Hashable, pd.Series]:
    """For each column of `X`, the mean prediction of `model` with the column set to each value.

    A number takes values spread over its quantiles, and a text takes its commonest levels. The
    mean is over up to 150 rows. An empty column is left out.

    >>> from sklearn.linear_model import LinearRegression
    >>> X = pd.DataFrame({"charge": [1, 2, 3]})
    >>> model = LinearRegression().fit(X, [2, 4, 6])
    >>> partial_dependence(model, X)["charge"].round().tolist()
    [2.0, 4.0, 6.0]
    """
    rows = np.random.default_rng(0).permutation(len(X))[:_AVERAGED_ROWS]
    grids = [_grid(column.reset_index(drop=True)) for _, column in X.items()]
    swaps = [(k, np.full(len(rows), donor)) for k, grid in enumerate(grids) for donor in grid.index]
    means = (predicted.mean() for predicted in _predict_swapped(model, X, rows, swaps))
    return {
        name: pd.Series(list(islice(means, len(grid))), index=grid.to_numpy())
        for name, grid in zip(X.columns, grids, strict=True)
        if len(grid)
    }


def importance_sample(rows: Floats, seed: int) -> Floats:
    """Training `rows` in an order fixed by `seed`, which a model keeps for `importance_shares`."""
    drawn = np.random.default_rng(seed).permutation(max(len(rows), _SAMPLE_ROWS)) % len(rows)
    return rows[drawn[:_SAMPLE_ROWS]]


def importance_shares(predict: Callable[[Floats], Floats], sample: Floats, sources: Ints) -> Floats:
    """Each input's share of the mean squared change in `predict` when that input is shuffled.

    `sources` gives the input that each column of the encoded `sample` comes from.
    """
    donors, intact = np.roll(sample, 1, axis=0), predict(sample)
    shuffled = (np.where(sources == each, donors, sample) for each in range(sources.max() + 1))
    return normalise([np.mean((predict(rows) - intact) ** 2) for rows in shuffled])


def _grid(column: pd.Series) -> pd.Series:
    """The values to try, indexed by the position of a row that holds each."""
    column = column.dropna()
    if not pd.api.types.is_any_real_numeric_dtype(column):
        column = column.astype(str)
        counts = column.map(column.value_counts()).sort_values(ascending=False, kind="stable")
        return column[counts.index].drop_duplicates().iloc[:_GRID_POINTS]
    column = column.astype(float).sort_values()
    if column.nunique() > _GRID_POINTS:
        # The last 1% at each end is left out, or one outlier would take most of the axis.
        shares = np.linspace(0.01, 0.99, _GRID_POINTS)
        column = column.iloc[np.round(shares * (len(column) - 1)).astype(int)]
    return column.drop_duplicates()


def _predict_swapped(
    model: Regressor, X: pd.DataFrame, rows: Ints, swaps: list[tuple[int, Ints]]
) -> list[Floats]:
    """Predictions for `rows` under each swap.

    A swap is a column's position, and the donor rows whose values replace that column's.
    """
    predictions: list[Floats] = []
    per_call = _ROWS_PER_CALL // len(rows)
    for start in range(0, len(swaps), per_call):
        batch = swaps[start : start + per_call]
        copies = {}
        for index, (name, column) in enumerate(X.items()):
            taken = [donors if swapped == index else rows for swapped, donors in batch]
            copies[name] = column.iloc[np.concatenate(taken)].reset_index(drop=True)
        predictions.extend(np.reshape(model.predict(pd.DataFrame(copies)), (len(batch), -1)))
    return predictions
