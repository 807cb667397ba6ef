"""The rows that are held out for testing, whose targets no choice may look at."""

from dataclasses import dataclass

import numpy as np

from wrf.data.arrays import Bools, Ints
from wrf.data.splits import hold_out

FEWEST_ROWS = 15
"""With fewer measured rows, none is held out and no forest is tuned."""
FEWEST_GROUPS = 3


@dataclass(frozen=True)
class HeldOut:
    """How a run will pick its test rows."""

    share: float
    seed: int
    marked: Bools | None = None
    """The user's own test rows, if a column marks them."""

    def training_rows(self, groups: Ints, measured: Bools) -> Ints:
        """The positions of the measured rows that the run will train on."""
        if self.marked is not None:
            return np.flatnonzero(measured & ~self.marked)
        rows = np.flatnonzero(measured)
        if len(rows) < FEWEST_ROWS or len(np.unique(groups[rows])) < FEWEST_GROUPS:
            return rows
        return rows[hold_out(groups[rows], self.share, self.seed)[0]]
