"""The types that signatures use for arrays and for models."""

from typing import Protocol, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating]
Ints = NDArray[np.integer]
Bools = NDArray[np.bool_]


class Regressor(Protocol):
    """A model that learns a number from the rows of a table, as scikit-learn's regressors do."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self: ...

    def predict(self, X: ArrayLike) -> Floats: ...
