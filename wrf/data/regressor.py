"""What is asked of a model, for signatures. Every scikit-learn regressor has it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, Self

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from wrf.data.arrays import Floats


class Regressor(Protocol):
    """A model that learns a number from the rows of a table."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self: ...

    def predict(self, X: ArrayLike) -> Floats: ...
