"""The rows that a Gaussian model is fitted on."""

from dataclasses import dataclass
from typing import Self

from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.gaussian.terms import Columns, take


@dataclass(frozen=True)
class Evidence:
    """Rows in the order of their times."""

    rows: Columns
    times: Ints
    """Numbered from 0. Rows of one time, such as a blast's readings, arrive together."""
    values: Floats
    """Less whatever was expected before any rows."""
    sides: Ints
    """See `wrf.uncertainty.censoring`."""

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: Ints | slice) -> Self:
        rows, times = take(self.rows, positions), self.times[positions]
        return type(self)(rows, times, self.values[positions], self.sides[positions])
