"""A fitted Gaussian model, and its forecasts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wrf.data.arrays import Floats
from wrf.uncertainty.gaussian.evidence import Evidence
from wrf.uncertainty.gaussian.filtering import Belief, Loaded, filter_rows
from wrf.uncertainty.gaussian.surprises import Surprise, allow_for
from wrf.uncertainty.gaussian.terms import Columns, Term
from wrf.uncertainty.gaussian.variances import fit_variances


@dataclass(frozen=True)
class Forecast:
    effects: dict[str, Floats]
    """What each cause is expected to add to each row."""
    scatter: Floats
    """The variance of what is new in each row, and so could never be learned."""
    doubt: Floats
    """The variance of what more rows could teach."""

    @property
    def mean(self) -> Floats:
        return np.sum(list(self.effects.values()), axis=0)


@dataclass(frozen=True)
class GaussianModel:
    terms: list[Term]
    belief: Belief
    freedom: float
    """The degrees of freedom with which the scatter is known."""

    @classmethod
    def fit(
        cls, terms: list[Term], evidence: Evidence, questions: Sequence[Columns]
    ) -> tuple[Self, Floats]:
        """The model, and the standard scores of `filter_rows`."""
        terms, freedom = fit_variances(terms, evidence)
        belief, scores = filter_rows(terms, evidence, questions)
        return cls(terms, belief, freedom), scores

    def allowing_for(self, surprise: Surprise, name: str) -> tuple[Self, Floats]:
        """See `surprises`. It applies to the first term of this name."""
        index = [term.name for term in self.terms].index(name)
        deviation = np.sqrt(self.terms[index].variance)
        belief, chances = allow_for(surprise, self.belief, self.belief.slices[index], deviation)
        return replace(self, belief=belief), chances

    def coefficient(self, name: str) -> float:
        """The expected weight of the term of this name, which has only one."""
        index = [term.name for term in self.terms].index(name)
        return (
            self.belief.mean[self.belief.slices[index]] * self.terms[index].variance ** 0.5
        ).item()

    def forecast(self, rows: Columns, ahead: float) -> Forecast:
        """For rows that come this long after the last one."""
        loaded = Loaded.of(self.terms, rows)
        features = loaded.across(np.array(ahead))
        effects: dict[str, Floats] = {}
        for term, own in zip(self.terms, self.belief.slices, strict=True):
            effect = features[:, own] @ self.belief.mean[own]
            effects[term.name] = effects.get(term.name, 0.0) + effect
        variances, fresh = loaded.prior_variances, np.array([t.memory == 0 for t in self.terms])
        doubt = variances[~fresh].sum(axis=0) - np.vecdot(features @ self.belief.learned, features)
        return Forecast(effects, variances[fresh].sum(axis=0), np.maximum(doubt, 0))
