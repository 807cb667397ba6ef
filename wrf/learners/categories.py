"""Inputs as categories, for the learners that count rows: numbers by bin, texts by level."""

from dataclasses import dataclass

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.learners.learner import Rows


@dataclass(frozen=True)
class Categories:
    """How one input becomes categories: a number by its bin, a text by its level."""

    columns: Ints
    edges: Floats | None
    """None for a text."""

    @property
    def count(self) -> int:
        return 1 + len(self.columns if self.edges is None else self.edges)

    def of(self, X: Floats) -> Ints:
        if self.edges is None:  # 0 is the empty or unknown text
            return (X[:, self.columns] @ np.arange(1, self.count)).astype(int)
        return np.searchsorted(self.edges, X[:, self.columns[0]])


def categorise(rows: Rows, bins: int) -> list[Categories]:
    """The categories of each input, with a number in at most `bins` bins."""
    inputs = []
    for index, is_text in enumerate(rows.is_text):
        columns = np.flatnonzero(rows.sources == index)
        edges = None if is_text else bin_edges(rows.X[:, columns[0]], bins)
        inputs.append(Categories(columns, edges))
    return inputs


def bin_edges(numbers: Floats, bins: int) -> Floats:
    """Edges that share the numbers out equally, and never part equal ones."""
    values, counts = np.unique(numbers, return_counts=True)
    last = np.arange(len(values) - 1)  # the last value of each bin but the top one
    if len(values) > bins:
        quantiles = np.searchsorted(counts.cumsum(), len(numbers) * np.arange(1, bins) / bins)
        last = np.unique(np.minimum(quantiles, last[-1]))
    return (values[last] + values[last + 1]) / 2
