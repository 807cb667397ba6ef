"""The inputs as smooth models take them: in logs where that helps, without units, and complete."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wrf.data.arrays import Bools, Floats, Ints
from wrf.data.splits import positions_by_label
from wrf.data.standard import Standardiser, log_shift

_SKEW_WORTH_A_LOG = 0.15
_REACH = 0.25
"""How far past its range an input is followed, as a share of that range."""
_INDICATOR_STEP = 1.4
"""How many standard deviations a level of a text column stands from its absence."""
_FILL_RIDGE = 0.05


@dataclass(frozen=True)
class LoggedColumns:
    """The columns taken in logs."""

    columns: Ints
    shift: Floats
    floor: Floats

    @classmethod
    def fit(cls, matrix: Floats, wanted: Bools) -> Self:
        """Take the `wanted` columns, and those that a log makes clearly less skewed."""
        columns, shifts, floors = [], [], []
        for index, values in enumerate(matrix.T):
            if values.min() < 0:
                continue
            shift = log_shift(values)
            shifted = values + shift
            if wanted[index] or _skew(np.log(shifted)) < _skew(values) - _SKEW_WORTH_A_LOG:
                columns.append(index)
                shifts.append(shift)
                floors.append(shifted.min() / 100)
        return cls(np.array(columns, dtype=int), np.array(shifts), np.array(floors))

    def apply(self, matrix: Floats) -> Floats:
        logged = matrix.copy()
        logged[:, self.columns] = np.log(
            np.maximum(matrix[:, self.columns] + self.shift, self.floor)
        )
        return logged


@dataclass(frozen=True)
class InputScale:
    """Turns an encoded table into standard columns, followed by one for each compound term."""

    logs: LoggedColumns
    standard: Standardiser
    precision: Floats
    """The inverse covariance of the standard columns, from which empty cells are filled."""
    low: Floats
    high: Floats
    compounds: Floats
    """Columns × compound terms: the weights that make each term, in standard form."""

    @classmethod
    def fit(
        cls, matrix: Floats, indicators: Bools, in_trend: Bools, compound_terms: Floats
    ) -> Self:
        """`compound_terms` is columns × terms: the power of each column in each term."""
        logs = LoggedColumns.fit(matrix, in_trend & ~indicators)
        logged = logs.apply(matrix)
        standard = Standardiser.fit(logged)
        # In standard deviations, a rare level would be far from everything.
        spread = np.where(indicators, np.ptp(logged, axis=0) / _INDICATOR_STEP, standard.spread)
        standard = Standardiser(standard.centre, spread)
        scaled = standard.apply(logged)
        covariance = scaled.T @ scaled / len(scaled)
        precision = np.linalg.inv(covariance + _FILL_RIDGE * np.eye(len(covariance)))
        reach = np.where(in_trend, np.inf, _REACH * np.ptp(scaled, axis=0))
        compounds = compound_terms * standard.spread[:, None]
        # A term that hardly varies, such as a scaled distance held constant, stays small.
        size = np.maximum((scaled @ compounds).std(axis=0), np.abs(compounds).max(axis=0) / 10)
        compounds = (compounds / np.where(size > 0, size, 1)).round(6)
        low, high = scaled.min(axis=0) - reach, scaled.max(axis=0) + reach
        return cls(logs, standard, precision, low, high, compounds)

    def apply(self, matrix: Floats, empty: Bools | None = None) -> Floats:
        scaled = self.standard.apply(self.logs.apply(matrix)).clip(self.low, self.high)
        if empty is not None:
            self._fill(scaled, empty)
        return self.with_compounds(scaled)

    def with_compounds(self, scaled: Floats) -> Floats:
        return np.hstack([scaled, scaled @ self.compounds])

    def _fill(self, scaled: Floats, empty: Bools) -> None:
        """Give empty cells their expected value, given the rest of the row.

        A median would tell a model that a large charge came with an ordinary total of explosive.
        """
        gaps = np.flatnonzero(empty.any(axis=1))
        if not len(gaps):
            return
        scaled[empty] = 0
        pattern = np.unique(np.packbits(empty[gaps], axis=1), axis=0, return_inverse=True)[1]
        for rows in (gaps[alike] for alike in positions_by_label(pattern)):
            unknown = np.flatnonzero(empty[rows[0]])
            links = self.precision[unknown]
            expected = -np.linalg.solve(links[:, unknown], links @ scaled[rows].T).T
            scaled[rows[:, None], unknown] = expected.clip(self.low[unknown], self.high[unknown])


def _skew(values: Floats) -> float:
    return abs(float(np.mean(Standardiser.fit(values).apply(values) ** 3)))
