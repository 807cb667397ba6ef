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

_SHUFFLED_ROWS = 1000  # The most rows that permutation importance uses.
_SHUFFLE_COUNT = 5  # How often each column is shuffled.
_AVERAGED_ROWS = 150  # The most rows that partial dependence averages over.
_GRID_POINTS = 20  # The most values that partial dependence tries for an input.
_ROWS_PER_CALL = 20_000  # The most rows in one call of `predict`.
_SAMPLE_ROWS = 256  # The rows in an `importance_sample`.

_Swap = tuple[int, Ints]
"""A column's position, and the positions of the donor rows whose values replace that column's."""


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
    shuffles = [rng.permutation(rows) for _ in range(_SHUFFLE_COUNT)]
    swaps = [(column, donors) for column in range(X.shape[1]) for donors in shuffles]
    no_swap = (0, rows)  # Each row is its own donor.
    unshuffled, *shuffled = _predict_swapped(model, X, rows, [no_swap, *swaps])
    shuffled_rmses = [rmse(y, predicted) for predicted in shuffled]
    rises = np.reshape(shuffled_rmses, (-1, _SHUFFLE_COUNT)) - rmse(y, unshuffled)
    return pd.Series(rises.mean(axis=1), index=X.columns)


def partial_dependence(model: Regressor, X: pd.DataFrame) -> dict[Hashable, pd.Series]:
    """For each column of `X`, the mean prediction of `model` with the column set to each value.

    A column takes up to 20 of its own values: spread over its quantiles if it is numeric, and else
    the commonest. The mean is over up to 150 rows. An empty column is left out.

    >>> from sklearn.linear_model import LinearRegression
    >>> X = pd.DataFrame({"charge": [1, 2, 3]})
    >>> model = LinearRegression().fit(X, [2, 4, 6])
    >>> partial_dependence(model, X)["charge"].round().tolist()
    [2.0, 4.0, 6.0]
    """
    rows = np.random.default_rng(0).permutation(len(X))[:_AVERAGED_ROWS]
    grids = [_grid(column.reset_index(drop=True)) for _, column in X.items()]
    swaps = [
        (column, np.full(len(rows), donor))
        for column, grid in enumerate(grids)
        for donor in grid.index
    ]
    means = (predicted.mean() for predicted in _predict_swapped(model, X, rows, swaps))
    return {
        name: pd.Series(list(islice(means, len(grid))), index=grid.to_numpy())
        for name, grid in zip(X.columns, grids, strict=True)
        if len(grid)
    }


def importance_sample(X: Floats, seed: int) -> Floats:
    """A sample of the rows of `X`, drawn with `seed`, to store for `importance_shares`."""
    # Rows repeat if there are fewer than the sample needs.
    positions = np.random.default_rng(seed).permutation(max(len(X), _SAMPLE_ROWS)) % len(X)
    return X[positions[:_SAMPLE_ROWS]]


def importance_shares(predict: Callable[[Floats], Floats], sample: Floats, sources: Ints) -> Floats:
    """Each input's share of the mean squared change in `predict` when that input is shuffled.

    `sources` gives the input that each column of the encoded `sample` comes from.
    """
    donors = np.roll(sample, 1, axis=0)  # The sample's order is random, so this is a shuffle.
    unshuffled = predict(sample)
    changes = []
    for source in range(sources.max() + 1):
        shuffled = predict(np.where(sources == source, donors, sample))
        changes.append(np.mean((shuffled - unshuffled) ** 2))
    return normalise(changes)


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
        quantiles = np.linspace(0.01, 0.99, _GRID_POINTS)
        column = column.iloc[np.round(quantiles * (len(column) - 1)).astype(int)]
    return column.drop_duplicates()


def _predict_swapped(
    model: Regressor, X: pd.DataFrame, rows: Ints, swaps: list[_Swap]
) -> list[Floats]:
    """Predictions for the rows of `X` at the positions `rows`, under each swap."""
    predictions: list[Floats] = []
    swaps_per_call = _ROWS_PER_CALL // len(rows)
    for start in range(0, len(swaps), swaps_per_call):
        batch = swaps[start : start + swaps_per_call]
        stacked_columns = {}
        for index, (name, column) in enumerate(X.items()):
            source_rows = [
                donors if swapped_index == index else rows for swapped_index, donors in batch
            ]
            stacked_columns[name] = column.iloc[np.concatenate(source_rows)].reset_index(drop=True)
        predicted = model.predict(pd.DataFrame(stacked_columns))
        predictions.extend(np.reshape(predicted, (len(batch), -1)))
    return predictions
