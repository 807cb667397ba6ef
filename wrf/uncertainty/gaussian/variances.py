"""How large each term is: the likeliest variances, given the rows and a prior on their logs."""

from dataclasses import replace

import numpy as np

from wrf.data.arrays import Floats
from wrf.data.splits import sample_rows
from wrf.uncertainty.gaussian.evidence import Evidence
from wrf.uncertainty.gaussian.stand_ins import StandIns
from wrf.uncertainty.gaussian.terms import Term
from wrf.uncertainty.matrices import invert

_ROWS, _MOST_ROWS = 450, 1100
_MOST_CELLS = 20_000_000
"""Each term has a matrix of rows × rows, so many terms are learned from fewer rows."""
_STEPS, _LONGEST_STEP, _SETTLED = 12, 1.5, 0.08
_SHARED_DOUBT = 0.4
"""Where one term is larger than expected, the others tend to be."""
_DOUBT_OF_KIN = 1.2
_JITTER = 1e-5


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
        covariance.flat[:: len(evidence) + 1] += stand_ins.variances + _JITTER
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
