"""The exact minimum of `√(wᵀGw) + γ‖w‖` over weights that are non-negative and sum to one.

At the minimum, `w` also minimises the ridge form `wᵀ(G + λI)w` for `λ = γ·√(wᵀGw)/‖w‖`. So we find
that λ by Newton's method on its logarithm, solving each ridge problem from the last one's support.
"""

import math

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.lapack import dpotrf, dpotrs
from scipy.optimize import nnls

from wrf.data.arrays import Bools, Floats

_SMALLEST_RIDGE = 1e-11
_LONGEST_STEP = 3.0
_TOLERANCE = 1e-5  # in log λ; the error in fitness is of the order of its square
_PIVOTS = 12


def minimise(gram: Floats, gamma: float) -> Floats:
    """The best weights, given the mean products `gram` of the members' residuals."""
    size = len(gram)
    scale = float(np.trace(gram)) / size
    if scale <= 0:
        return np.full(size, 1 / size)
    gram, gamma = gram / scale, gamma / math.sqrt(scale)
    floor = math.log(_SMALLEST_RIDGE)
    # Equal weights have the least norm and no less error than the optimum, so λ lies below theirs.
    high = math.log(max(gamma * math.sqrt(max(gram.mean(), 0) * size), _SMALLEST_RIDGE))
    low, at = -math.inf, high
    support = np.ones(size, dtype=bool)
    for _ in range(100):
        ridge = math.exp(at)
        v, factor, support = _ridge_step(gram, ridge, support)
        weights = np.zeros(size)
        weights[support] = v / v.sum()
        norm2, error2 = float(weights @ weights), max(float(weights @ gram @ weights), 1e-300)
        excess = math.log(max(gamma, 1e-300)) + math.log(error2 / norm2) / 2 - at
        if abs(excess) < _TOLERANCE or (at <= floor and excess < 0):
            break
        low, high = (at, high) if excess > 0 else (low, at)
        # On this support dv/dλ = −u, which gives the slope of `excess` in log λ.
        u = dpotrs(factor, v, lower=1)[0]
        error_rate = (ridge * (v @ u) - v @ v) / (error2 * v.sum() ** 2)
        slope = min(ridge * (error_rate + (v @ u) / (v @ v)) - 1, -1e-3)
        at = max(at + max(-excess / slope, -_LONGEST_STEP), floor)
        if not low < at < high:
            at = (max(low, floor) + high) / 2
        if high - max(low, floor) < _TOLERANCE:
            break
    return weights


def _ridge_step(gram: Floats, ridge: float, support: Bools) -> tuple[Floats, Floats, Bools]:
    """Minimise `½vᵀ(G + λI)v − Σv` for `v ≥ 0`: v on its support, its factor, and the support."""
    for _ in range(_PIVOTS):
        v, factor, rows = _solve_on(gram, ridge, support)
        wanted = v @ rows < 1 - 1e-9
        wanted[support] = v > 0
        if np.array_equal(wanted, support):
            return v, factor, support
        support = wanted
    # Swapping whole blocks can cycle when G is nearly singular; one at a time cannot.
    upper = cholesky(gram + ridge * np.eye(len(gram)))
    target = solve_triangular(upper, np.ones(len(gram)), trans="T")
    v = nnls(upper, target, maxiter=50 * len(gram))[0]
    return v[v > 0], _solve_on(gram, ridge, v > 0)[1], v > 0


def _solve_on(gram: Floats, ridge: float, support: Bools) -> tuple[Floats, Floats, Floats]:
    rows = gram[support]
    block = rows.compress(support, axis=1)
    block.flat[:: len(block) + 1] += ridge
    factor = dpotrf(block.T, lower=1, overwrite_a=1, clean=0)[0]
    return dpotrs(factor, np.ones(len(block)), lower=1)[0], factor, rows
