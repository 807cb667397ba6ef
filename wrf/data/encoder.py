"""Encodes text and empty cells as numbers.

Commands that only use a saved model import this module, so it avoids scikit-learn's slow import.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from wrf.typing import Bools, Floats, Ints

MAX_LEVELS = 64
"""The most distinct texts that a column keeps: its commonest. The rest count as unknown."""


@dataclass(frozen=True)
class Encoder:
    """Turns text into indicator columns and empty cells into medians, never seeing the target.

    If all inputs are numeric, the output has the same columns as the input. An empty or unknown
    text is zero in all of its indicators.
    """

    levels: list[list[str] | None]
    """Per input column: its levels (distinct texts), or None if it is numeric."""
    medians: Floats
    """Per input column: its median, or 0 if it is text or wholly empty."""

    @classmethod
    def fit(cls, table: pd.DataFrame | Floats) -> Self:
        levels: list[list[str] | None] = []
        medians = np.zeros(table.shape[1])
        for index, (_, column) in enumerate(pd.DataFrame(table).items()):
            if pd.api.types.is_numeric_dtype(column):
                levels.append(None)
                medians[index] = column.median() if column.notna().any() else 0.0
            else:
                counts = _as_text(column).value_counts().sort_index()
                commonest_first = counts.sort_values(ascending=False, kind="stable")
                kept_levels = sorted(commonest_first.index[:MAX_LEVELS])
                levels.append(kept_levels or [""])  # An empty column still gets one indicator.
        return cls(levels, medians)

    @property
    def has_text(self) -> bool:
        return any(levels is not None for levels in self.levels)

    @property
    def is_indicator(self) -> Bools:
        """For each output column, whether it stands for a level of a text."""
        return np.array([levels is not None for levels in self.levels])[self.sources]

    @property
    def sources(self) -> Ints:
        """For each output column, the input column it came from."""
        widths = [1 if levels is None else len(levels) for levels in self.levels]
        return np.repeat(np.arange(len(widths)), widths)

    def encode(self, table: pd.DataFrame | Floats) -> Floats:
        if not self.has_text:
            numbers = np.asarray(table, dtype=float)
            return np.where(np.isnan(numbers), self.medians, numbers)
        blocks = []
        columns = [column for _, column in pd.DataFrame(table).items()]
        for column, levels, median in zip(columns, self.levels, self.medians, strict=True):
            if levels is None:
                blocks.append(column.to_numpy(dtype=float, na_value=median)[:, None])
            else:
                codes = pd.Index(levels).get_indexer(_as_text(column))
                blocks.append(codes[:, None] == np.arange(len(levels)))
        return np.hstack(blocks, dtype=float)


def _as_text(column: pd.Series) -> pd.Series:
    """The column's cells as text. Empty cells stay empty.

    The float 1.0 becomes "1", since pandas turns a column of integers into floats if it has a gap.
    """
    texts = column.astype(str).where(column.notna())
    if pd.api.types.is_string_dtype(column):
        return texts
    is_whole_float = [isinstance(cell, float) and cell.is_integer() for cell in column]
    if not any(is_whole_float):
        return texts
    return texts.mask(is_whole_float, texts.str.removesuffix(".0"))
