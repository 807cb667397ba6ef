"""Kinds of blast, such as presplit and production, each with a level of its own."""

from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from wrf.uncertainty.gaussian.terms import Columns

BLANK = "(blank)"
"""A sheet may mark only the unusual blasts, so the unmarked ones are a kind too."""


@dataclass(frozen=True)
class Kinds:
    names: dict[str, list[str | float]] = field(default_factory=dict)
    """Column → the kinds that it has."""

    @classmethod
    def fit(cls, X: pd.DataFrame) -> Self:
        """Of every column of `X`."""
        return cls({name: sorted(set(cells), key=str) for name, cells in marked(X).items()})

    @property
    def keys(self) -> dict[str, str]:
        """Column → its name among the terms' columns."""
        return {name: f"kind {index}" for index, name in enumerate(self.names)}

    def columns(self, X: pd.DataFrame) -> Columns:
        """Each row's labels. One that is not given, or was never recorded, is −1."""
        return {
            key: pd.Index(self.names[name], object).get_indexer(X[name].astype(object))
            for name, key in self.keys.items()
        }


def marked(X: pd.DataFrame) -> dict[str, pd.Series]:
    """Columns of recorded kinds, with `BLANK` in their empty cells."""
    return {name: X[name].astype(object).where(X[name].notna(), BLANK) for name in X.columns}
