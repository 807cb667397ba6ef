"""The site law as a scikit-learn estimator, plain or refined."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin

from studies.blasting.laws import SiteLaws
from studies.blasting.locations import Locations
from studies.blasting.readings import Logs
from studies.records.model import Schema
from wrf.data.arrays import Floats
from wrf.data.splits import number_groups
from wrf.uncertainty.least_squares import Line, clearly_better


class SiteLaw(RegressorMixin, BaseEstimator):
    """The scaled-distance law, or the general law where that is clearly better.

    It predicts the mean reading, which lies above the law's median. If `refined`, it also has a
    factor for each location, and bends with distance where the readings clearly do.
    """

    def __init__(self, schema: Schema, scaling: float = 0.5, refined: bool = False) -> None:
        self.schema = schema
        self.scaling = scaling
        self.refined = refined

    def fit(self, X: pd.DataFrame, y: Any, groups: Any = None) -> Self:
        logs = Logs(self.schema)
        shots, levels = logs.shots(X), logs.level(np.asarray(y, dtype=float))
        groups = number_groups(groups, len(levels))
        law = SiteLaws.fit(shots, levels, groups, self.scaling).chosen
        self.terms_, self.bends_, self.locations_ = law.terms, False, Locations(None, {})
        if self.refined:
            self.locations_ = Locations.fit(logs, X, levels - law.median(shots))
            levels = levels - self.locations_.of(X)
            self.bends_ = clearly_better(
                self._design(shots, True), self._design(shots, False), levels, groups
            )
        design = self._design(shots, self.bends_)
        self.line_ = Line.fit(design, levels, groups)
        # Duan's smearing estimate of mean ÷ median.
        smearing = np.log(np.exp(levels - self.line_.predict(design)).mean())
        self.mean_shift_ = 0.0 if logs.in_decibels else float(smearing)
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        logs = Logs(self.schema)
        median = self.line_.predict(self._design(logs.shots(X), self.bends_))
        return logs.reading(median + self.locations_.of(X) + self.mean_shift_)

    def _design(self, shots: Floats, bends: bool) -> Floats:
        straight = shots @ self.terms_
        return np.column_stack([straight, straight[:, 0] ** 2]) if bends else straight
