"""Taking rows in, a batch at a time, at a cost that is linear in their number (a Kalman filter).

It also predicts each row from the earlier times alone, as its user would have had to.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.censoring import filled_in
from wrf.uncertainty.gaussian.evidence import Evidence
from wrf.uncertainty.gaussian.stand_ins import StandIns
from wrf.uncertainty.gaussian.terms import Columns, Term, take
from wrf.uncertainty.matrices import invert

_BATCH_ROWS = 200
_MOST_ROWS_SCORED = 6000
_SWEEPS, _SWEEPS_IF_MEASURED = 6, 2
_JITTER = 1e-5


@dataclass(frozen=True)
class Loaded:
    """Rows under every term, at the terms' own variances."""

    terms: list[Term]
    features: list[Floats]
    rest: Floats
    """Terms × rows."""

    @classmethod
    def of(cls, terms: list[Term], rows: Columns) -> Self:
        loadings = [(term.basis.load(rows), term.variance) for term in terms]
        features = [loading.features * np.sqrt(variance) for loading, variance in loadings]
        return cls(terms, features, np.array([each.rest * size for each, size in loadings]))

    @property
    def prior_variances(self) -> Floats:
        """Terms × rows."""
        return self.rest + [np.vecdot(each, each) for each in self.features]

    def across(self, gaps: np.ndarray) -> Floats:
        """Rows × weights: how each row depends on the weights as they are, that long away."""
        pairs = zip(self.terms, self.features, strict=True)
        return np.hstack([each * term.likeness(gaps)[..., None] for term, each in pairs])

    def covariance(self, other: Self, times: Ints) -> Floats:
        gaps = np.subtract.outer(times, times)
        parts = zip(self.terms, self.features, other.features, strict=True)
        shared = (term.covariance(one, two, gaps) for term, one, two in parts if one.shape[1])
        return sum(shared, np.zeros(gaps.shape))


@dataclass(frozen=True)
class Belief:
    """What is known of all the terms' weights, at one time."""

    widths: list[int]
    """How many weights each term has."""
    time: int
    mean: Floats
    learned: Floats
    """By how much their covariance has fallen from the identity."""

    @classmethod
    def before_any(cls, loaded: Loaded) -> Self:
        widths = [each.shape[1] for each in loaded.features]
        return cls(widths, -1, np.zeros(sum(widths)), np.zeros((sum(widths), sum(widths))))

    @property
    def slices(self) -> list[slice]:
        """Where each term's weights are."""
        return [slice(*ends) for ends in pairwise(accumulate(self.widths, initial=0))]


def filter_rows(
    terms: list[Term], evidence: Evidence, questions: Sequence[Columns]
) -> tuple[Belief, Floats]:
    """The belief after all rows, and their standard scores: questions × rows.

    A question is the same rows as a user would give them beforehand, perhaps with less in them.
    Rows too old to be scored get NaN.
    """
    belief = Belief.before_any(Loaded.of(terms, take(evidence.rows, slice(0))))
    scores = np.full((len(questions), len(evidence)), np.nan)
    for batch in _batches(evidence.times):
        scored = batch.stop > len(evidence) - _MOST_ROWS_SCORED
        update = _Update(terms, belief, evidence.take(batch))
        for index, question in enumerate(questions if scored else ()):
            asked = None if question is evidence.rows else Loaded.of(terms, take(question, batch))
            scores[index, batch] = update.scores(asked)
        belief = update.after()
    return belief, np.array([filled_in(each, evidence.sides) for each in scores])


def _batches(times: Ints) -> Iterator[slice]:
    """Cut where a time begins, unless it has too many rows for one batch."""
    steps = np.arange(0, len(times), _BATCH_ROWS)
    starts = np.searchsorted(times, times[steps])
    cuts = np.unique(np.where(steps - starts < 2 * _BATCH_ROWS, starts, steps))
    return (slice(*ends) for ends in pairwise([*cuts, len(times)]))


class _Update:
    """One batch of rows against the belief before it."""

    def __init__(self, terms: list[Term], belief: Belief, batch: Evidence) -> None:
        self._belief, self._batch = belief, batch
        self._loaded = loaded = Loaded.of(terms, batch.rows)
        features = loaded.across(batch.times - belief.time)
        self._known = features @ belief.learned
        self._expected = features @ belief.mean
        self._shared = loaded.covariance(loaded, batch.times) - self._known @ features.T
        own = loaded.rest.sum(axis=0) + _JITTER
        stand_ins = StandIns.first_guess(batch.values - self._expected, batch.sides, own.mean())
        for _ in range(_SWEEPS if batch.sides.any() else _SWEEPS_IF_MEASURED):
            inverse = invert(self._shared + np.diag(own + stand_ins.variances))
            stand_ins = stand_ins.refined(inverse)
        self._factor = np.linalg.cholesky(self._shared + np.diag(own + stand_ins.variances))
        self._news = self._whitened(stand_ins.values)

    def scores(self, asked: Loaded | None) -> Floats:
        """Each row's error, over its standard deviation, when predicted from earlier times."""
        times, belief = self._batch.times, self._belief
        if asked is None:
            shared, mean = self._shared, self._expected
            variance = shared.diagonal() + self._loaded.rest.sum(axis=0)
        else:
            features = asked.across(times - belief.time)
            shared = self._loaded.covariance(asked, times) - self._known @ features.T
            mean = features @ belief.mean
            variance = asked.prior_variances.sum(axis=0)
            variance -= np.vecdot(features @ belief.learned, features)
        gains = self._whitened(shared) * (times[:, None] < times)
        errors = self._batch.values - mean - self._news @ gains
        return errors / np.sqrt(variance - np.square(gains).sum(axis=0) + _JITTER)

    def after(self) -> Belief:
        loaded, belief, now = self._loaded, self._belief, int(self._batch.times[-1])
        elapsed = np.array(now - belief.time)
        kept = np.repeat([term.likeness(elapsed) for term in loaded.terms], belief.widths)
        gains = self._whitened(loaded.across(now - self._batch.times) - self._known * kept)
        learned = belief.learned * np.outer(kept, kept) + gains.T @ gains
        return Belief(belief.widths, now, belief.mean * kept + self._news @ gains, learned)

    def _whitened(self, values: Floats) -> Floats:
        return solve_triangular(self._factor, values, lower=True, check_finite=False)
