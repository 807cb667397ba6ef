"""A field's laws, from column names to column positions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wrf.data.arrays import Bools, Floats, Ints
from wrf.errors import InputError

Trends = dict[str, list[dict[str, float]]]
"""Name → terms. A term maps columns to powers, and stands for the log of their product."""


@dataclass(frozen=True)
class Terms:
    """A term of one column is that column. Each term of several becomes a further column."""

    in_trend: Bools
    compounds: Floats
    """Columns × further columns: the powers."""
    columns: dict[str, Ints]
    """Each law's columns."""

    @classmethod
    def locate(cls, trends: Trends, numbers: dict[str, int], width: int) -> Self:
        """`numbers` gives the positions of the columns of numbers, among `width` columns."""
        in_trend = np.zeros(width, dtype=bool)
        compounds: list[Floats] = []

        def place(term: dict[str, float]) -> int:
            if not term or not term.keys() <= numbers.keys():
                raise InputError(f"The trend term {term} must name columns of numbers in X.")
            positions = [numbers[column] for column in term]
            in_trend[positions] = True
            if len(positions) == 1:
                return positions[0]
            compounds.append(np.bincount(positions, list(term.values()), width).astype(float))
            return width + len(compounds) - 1

        columns = {name: np.array([*map(place, terms)]) for name, terms in trends.items() if terms}
        return cls(in_trend, np.reshape(compounds, (-1, width)).T, columns)
