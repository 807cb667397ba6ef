"""Taking rows in, a batch at a time, at a cost that is linear in their number (a Kalman filter).

It also predicts each row from the earlier times alone, as its user would have had to.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import expit, logit, softmax

from wrf.data.splits import sample_rows
from wrf.typing import Floats, Ints
from wrf.uncertainty.censoring import filled_in, truncated_moments
from wrf.uncertainty.gaussian.terms import Columns, Evidence, Term, take
from wrf.uncertainty.matrices import invert

# JOINED stand_ins: Rows that a Gaussian model cannot take as they are: the censored ones, and the low ones.
#
# A row well below what the others predict counts only as "low", however low it is. If the errors are
# normal that biases nothing. If they have a long lower tail, it cannot pull the model down or widen
# it. A high row always counts in full.

_LOW, _BLEND = -1.1, 0.6
"""In standard deviations: where "low" begins, and over what range, so that nothing jumps."""
_DAMPING = 0.8
_FAINTEST = 1e-6


@dataclass(frozen=True)
class StandIns:
    """For each row, a value and an extra variance that tell a Gaussian model as much as it does.

    They are found by expectation propagation (Minka 2001): call `refined` until they settle.
    """

    recorded: Floats
    sides: Ints
    values: Floats
    variances: Floats

    @classmethod
    def first_guess(cls, recorded: Floats, sides: Ints, variance: float) -> Self:
        return cls(recorded, sides, recorded + sides * np.sqrt(variance), np.abs(sides) * variance)

    def refined(self, inverse: Floats) -> Self:
        """`inverse` is of the rows' covariance, with `variances` added to its diagonal."""
        # Each row as all the others predict it.
        mean = self.values - inverse @ self.values / inverse.diagonal()
        variance = np.maximum(1 / inverse.diagonal() - self.variances, _FAINTEST)
        new_mean, new_variance = self._moments(mean, variance)
        kept = np.minimum(new_variance / variance, 1 - _FAINTEST)
        extra, values = variance * kept / (1 - kept), mean + (new_mean - mean) / (1 - kept)
        # A stand-in of huge variance says nothing, so the two are mixed by how much they say.
        old = (1 - _DAMPING) / (variance + self.variances)
        new = _DAMPING / (variance + extra)
        values = (old * self.values + new * values) / (old + new)
        return replace(self, values=values, variances=np.maximum(1 / (old + new) - variance, 0))

    def _moments(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """Of each row, given its prediction and what was recorded."""
        spread, measured = np.sqrt(variance), self.sides == 0
        low = mean + _LOW * spread
        edges = np.where(self.sides > 0, self.recorded, np.maximum(self.recorded, low))
        sides = np.where(measured, -1, self.sides)
        moments = truncated_moments(mean, variance, np.where(measured, low, edges), sides)
        share = np.where(measured, np.clip((low - self.recorded) / spread / _BLEND + 0.5, 0, 1), 1)
        return share * moments[0] + (1 - share) * self.recorded, share * moments[1]


# JOINED filtering: Taking rows in, a batch at a time, at a cost that is linear in their number (a Kalman filter).
#
# It also predicts each row from the earlier times alone, as its user would have had to.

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


# JOINED surprises: Weights that may be far larger than their kind, such as that of the one loud house among sixty.
#
# A normal prior would pull such a weight towards the rest. So each also has a small chance of coming
# from a wide distribution on the dangerous side, and the belief is matched to that mixture.


@dataclass(frozen=True)
class Surprise:
    chance: float | Floats
    """For each weight, before any rows."""
    size: float
    spread: float
    only_one: bool = False
    """Whether the weights are rival accounts of one event, such as its possible dates."""


def allow_for(
    surprise: Surprise, belief: Belief, weights: slice, deviation: float
) -> tuple[Belief, Floats]:
    """The new belief, and the chance that each of `weights` is a surprise.

    `deviation` is their term's standard deviation, the unit in which the belief holds them.
    """
    size, spread = surprise.size / deviation, 1 + (surprise.spread / deviation) ** 2
    covariances = np.eye(len(belief.mean))[weights] - belief.learned[weights]
    mean, variance = belief.mean[weights], covariances[:, weights].diagonal()
    variance = np.minimum(variance, 1)  # an earlier surprise may have widened it past its prior
    # What the rows alone say of each weight, as a precision and a precision times a mean.
    precision, pull = 1 / variance - 1, mean / variance
    wide_variance = 1 / (precision + 1 / spread)
    wide_mean = (pull + size / spread) * wide_variance
    evidence = wide_mean**2 / wide_variance - size**2 / spread - mean * pull
    evidence += np.log(wide_variance / spread / variance)
    log_odds = evidence / 2 + logit(surprise.chance)
    chances = softmax(np.append(log_odds, 0))[:-1] if surprise.only_one else expit(log_odds)

    # Every other weight follows each of these in proportion to its covariance with it.
    links, shifts = covariances / variance[:, None], wide_mean - mean
    moves = links * (chances * shifts)[:, None]
    total = moves.sum(axis=0)
    growth = links.T * (chances * (wide_variance - variance + shifts**2)) @ links
    growth -= np.outer(total, total) if surprise.only_one else moves.T @ moves
    growth = (growth + growth.T) / 2  # to the last digit, so that half of it need not be stored
    return replace(belief, mean=belief.mean + total, learned=belief.learned - growth), chances


# JOINED variances: How large each term is: the likeliest variances, given the rows and a prior on their logs.

_ROWS, _MOST_ROWS = 450, 1100
_MOST_CELLS = 20_000_000
"""Each term has a matrix of rows × rows, so many terms are learned from fewer rows."""
_STEPS, _LONGEST_STEP, _SETTLED = 12, 1.5, 0.08
_SHARED_DOUBT = 0.4
"""Where one term is larger than expected, the others tend to be."""
_DOUBT_OF_KIN = 1.2
_JITTER__variances = 1e-5


def fit_variances(terms: list[Term], evidence: Evidence) -> tuple[list[Term], float]:
    """The terms with their variances learned, and the degrees of freedom of a new row's scatter.

    It takes Newton steps with the average information matrix (Gilmour, Thompson and Cullis 1995).
    """
    room = max(_ROWS, int(np.sqrt(_MOST_CELLS / len(terms))))
    size = min(int(_ROWS * max(1, len(evidence) / 1000) ** 0.35), _MOST_ROWS, room)
    if len(evidence) > size:
        evidence = evidence.take(np.sort(sample_rows(evidence.times, size, seed=0)))
    parts = _covariances(terms, evidence)
    free = np.flatnonzero([term.doubt for term in terms])
    prior = np.linalg.inv(_doubts([terms[index] for index in free]))
    variances = np.array([term.variance for term in terms])
    expected = np.log(variances[free])
    fresh = np.array([term.memory == 0 for term in terms]) * parts.trace(axis1=1, axis2=2)
    stand_ins = StandIns.first_guess(
        evidence.values, evidence.sides, fresh @ variances / len(evidence)
    )
    previous, pace = np.zeros(len(free)), np.ones(len(free))
    for _ in range(_STEPS):
        covariance = np.tensordot(variances, parts, 1)
        covariance.flat[:: len(evidence) + 1] += stand_ins.variances + _JITTER__variances
        inverse = invert(covariance)
        weights = inverse @ stand_ins.values
        pulls = variances[free, None] * (parts @ weights)[free]
        traces = variances * (parts.reshape(len(terms), -1) @ inverse.ravel())
        gradient = (pulls @ weights - traces[free]) / 2
        gradient -= prior @ (np.log(variances[free]) - expected)
        information = pulls @ inverse @ pulls.T / 2 + prior
        step = np.linalg.solve(information, gradient).clip(-_LONGEST_STEP, _LONGEST_STEP)
        pace[step * previous < 0] *= 0.7  # it overshot
        variances[free] *= np.exp(pace * step)
        stand_ins, previous = stand_ins.refined(inverse), step
        if np.abs(pace * step).max() < _SETTLED:
            break
    shares = (fresh * variances)[free] / (fresh @ variances)
    freedom = 2 / (shares @ np.linalg.solve(information, shares))  # Satterthwaite's
    fitted = [replace(t, variance=float(v)) for t, v in zip(terms, variances, strict=True)]
    return fitted, float(freedom)


def _doubts(terms: list[Term]) -> Floats:
    """The covariance of the logarithms of their variances, before any rows."""
    kinship = np.array([[len({*one.kin} & {*other.kin}) for other in terms] for one in terms])
    own = np.diag([term.doubt**2 for term in terms])
    return own + _DOUBT_OF_KIN**2 * kinship + _SHARED_DOUBT**2


def _covariances(terms: list[Term], evidence: Evidence) -> Floats:
    """Terms × rows × rows, each at unit variance."""
    gaps = np.subtract.outer(evidence.times, evidence.times)
    parts = np.empty((len(terms), *gaps.shape))
    for part, term in zip(parts, terms, strict=True):
        loading = term.basis.load(evidence.rows)
        part[:] = term.covariance(loading.features, loading.features, gaps)
        part.flat[:: len(part) + 1] += loading.rest
    return parts
