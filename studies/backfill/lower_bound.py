"""The lower confidence bound that answers rest on: the strength model with its safety rules."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from studies.backfill import policy
from studies.backfill.model import Measured, StrengthModel
from studies.backfill.recipes import Recipes
from wrf.errors import InputError
from wrf.typing import Bools, Floats
from wrf.uncertainty.domain import Domain


class Strengths(NamedTuple):
    """The expected strength and the lower bounds of each of some rows."""

    expected: Floats
    bounds: Floats
    """Rows × confidences. NaN where an old saved model (format 1) has too few mixes for one."""
    is_outside: Bools
    """The rows that are unlike anything tested."""
    may_not_set: Bools
    """The rows that are like a mix that was too weak to test. Their bounds are 0."""


@dataclass(frozen=True)
class CautiousModel:
    """The strength model under the safety rules. Every question gets its strengths from here."""

    model: StrengthModel
    recipes: Recipes
    """The mixes that were tested, with their results."""
    domain: Domain
    """Tells which rows are like those on record."""
    how_to_refit: str = ""
    """A sentence on how to make a new model, for a model that is too old to give a bound."""

    def strengths(
        self, rows: pd.DataFrame, confidences: Floats, measured: Measured | None = None
    ) -> Strengths:
        expected, bounds = self.model.strengths(rows, confidences, measured)
        clipped_rows = policy.clipped_to_tested(rows, self.recipes.programme)
        if clipped_rows is not None:
            _, clipped_bounds = self.model.strengths(clipped_rows, confidences, measured)
            bounds = np.minimum(bounds, clipped_bounds)
        may_not_set, ceilings = policy.may_not_set(self.recipes, rows)
        bounds[may_not_set] = 0
        is_outside = policy.outside_tested(rows, self.recipes, self.domain, self.model.is_smooth)
        return Strengths(np.minimum(expected, ceilings), bounds, is_outside, may_not_set)

    def bounded(self, rows: pd.DataFrame, confidence: float) -> tuple[Floats, Floats, Bools]:
        """Each row's expected strength, its lower bound, and whether it must not be offered."""
        expected, bounds, is_outside, may_not_set = self.strengths(rows, np.array([confidence]))
        if np.isnan(bounds).any():
            raise InputError(self.why_no_bound(confidence))
        return expected, bounds[:, 0], is_outside | may_not_set

    def why_no_bound(self, confidence: float) -> str:
        return (
            f"This model has too few mixes for a lower bound at a confidence of {confidence:g}. "
            f"{self.how_to_refit}"
        )
