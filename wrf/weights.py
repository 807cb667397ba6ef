"""Weights for a forest's trees: the published fitness, and the ways to minimise it."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import cholesky, solve_triangular
from scipy.linalg.blas import strmm
from scipy.linalg.lapack import dpotrf, dpotrs
from scipy.optimize import nnls

from wrf.choices import ITERATIONS, SWARM_RULES, SWARM_SIZE, WEIGHTINGS, check_choice
from wrf.data.estimators import row_weights
from wrf.errors import InputError
from wrf.parallel import one_blas_thread
from wrf.swarms import BY_RULES, Fitness, Swarm
from wrf.typing import Bools, Floats

# JOINED simplex: The exact minimum of `√(wᵀGw) + γ‖w‖` over weights that are non-negative and sum to one.
#
# At the minimum, `w` also minimises the ridge form `wᵀ(G + λI)w` for `λ = γ·√(wᵀGw)/‖w‖`. So we find
# that λ by Newton's method on its logarithm, solving each ridge problem from the last one's support.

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


# JOINED methods: Weights for a forest's trees: the published fitness, and the seven ways to choose them.

PATIENCE = 200

Method = str | type[Swarm]
"""The name of a weighting, or a swarm of the caller's own."""


def spread(y: Floats, sample_weight: Floats | None = None) -> float:
    """The unit in which errors enter the fitness, so that γ means the same for every target.

    Parameters
    ----------
    y, sample_weight
        The target, and how much each row counts.

    Returns
    -------
    The target's standard deviation, or 1 if it is constant.

    Examples
    --------
    >>> spread(np.array([10.0, 14.0]))
    2.0
    """
    squares = (y - np.average(y, weights=sample_weight)) ** 2
    variance = float(np.average(squares, weights=sample_weight))
    return math.sqrt(variance) if np.ptp(y) and variance else 1.0


def residual_gram(
    predictions: Floats, y: Floats, unit: float, sample_weight: Floats | None = None
) -> Floats:
    """The trees' errors, reduced to all that the fitness needs.

    Parameters
    ----------
    predictions, y
        Rows × trees, and each row's target.
    unit
        What the errors are divided by: the target's `spread`.
    sample_weight
        How much each row counts.

    Returns
    -------
    `G = RᵀR/m`, for the residuals `R` of `m` rows. The RMSE of any weights `w` is then `√(wᵀGw)`.

    Examples
    --------
    >>> residual_gram(np.array([[1.0, 4.0]]), np.array([2.0]), unit=1).tolist()
    [[1.0, -2.0], [-2.0, 4.0]]
    """
    residuals = predictions - y[:, None]
    if sample_weight is not None:
        residuals *= np.sqrt(sample_weight / sample_weight.mean())[:, None]
    return residuals.T @ residuals / (len(y) * unit**2)


def error(gram: Floats, weights: Floats) -> float:
    """The error of the weighted trees.

    Parameters
    ----------
    gram, weights
        The trees' `residual_gram`, and a weight for each.

    Returns
    -------
    The RMSE, in the unit that `gram` was made with.

    Examples
    --------
    >>> error(4 * np.eye(4), np.full(4, 0.25))
    1.0
    """
    return math.sqrt(max(float(weights @ gram @ weights), 0))


def fitness(gram: Floats, weights: Floats, gamma: float) -> float:
    """The published fitness, which the weights minimise.

    Parameters
    ----------
    gram, weights
        The trees' `residual_gram`, and a weight for each.
    gamma
        The penalty on the weights' norm.

    Returns
    -------
    `RMSE + γ·‖w‖`, with the RMSE in standard deviations of the target.

    Examples
    --------
    >>> fitness(4 * np.eye(4), np.full(4, 0.25), gamma=0.1)
    1.05
    """
    return error(gram, weights) + gamma * float(np.linalg.norm(weights))


def generation_fitness(gram: Floats, gamma: float) -> Fitness:
    """The fitness as a swarm takes it: for a whole generation, in one matrix product.

    Parameters
    ----------
    gram, gamma
        As for `fitness`.

    Returns
    -------
    A function of agents × trees, which gives the `fitness` of `x/Σx` for each agent `x`.

    Examples
    --------
    >>> generation_fitness(4 * np.eye(4), gamma=0.1)(np.ones((2, 4))).round(2)
    array([1.05, 1.05])
    """
    # `xᵀGx` needs only one triangle of the symmetric G, which halves the product.
    triangle = np.asfortranarray(np.tril(gram) + np.tril(gram, -1), dtype=np.float32)
    ones = np.ones(len(gram), dtype=np.float32)
    tiny, penalty = np.float32(1e-30), np.float32(gamma)

    def score(x: Floats) -> Floats:
        products = strmm(1.0, triangle, x.T, lower=True).T
        errors = np.sqrt(np.abs(np.vecdot(products, x)))
        # An agent at the origin has no weights: it scores 1e15 rather than 0/0.
        norms = np.sqrt(np.vecdot(x, x))
        return (errors + penalty * norms + np.float32(1e-15)) / (x @ ones + tiny)

    return score


def normalise(x: ArrayLike) -> Floats:
    """Make weights that sum to one.

    Parameters
    ----------
    x
        Numbers that are not negative.

    Returns
    -------
    Their shares of the total; equal shares if all are zero.

    Examples
    --------
    >>> normalise([1, 3])
    array([0.25, 0.75])
    """
    x = np.asarray(x, dtype=float)
    return x / x.sum() if x.any() else np.full(len(x), 1 / len(x))


def _by_rmse(gram: Floats) -> Floats:
    errors = np.sqrt(gram.diagonal())
    return normalise(1 / errors if errors.all() else errors == 0)


FORMULAS: dict[str, Callable[[Floats], Floats]] = {
    "uniform": lambda gram: normalise(np.ones(len(gram))),
    "r2": lambda gram: normalise(np.maximum(1 - gram.diagonal(), 0)),
    "rmse": _by_rmse,
}
SWARMS = ("gwo", "woa", "tsa")


def swarm_of(method: Method, rules: str) -> type[Swarm] | None:
    """The swarm that a weighting stands for.

    Parameters
    ----------
    method, rules
        As for `solve`.

    Returns
    -------
    Its class, or None if the weighting needs no search.

    Examples
    --------
    >>> swarm_of("gwo", "improved").__name__
    'ImprovedGWO'
    """
    check_choice("swarm rules", rules, SWARM_RULES)
    if isinstance(method, type) and issubclass(method, Swarm):
        return method
    check_choice("weighting", method, WEIGHTINGS)
    return BY_RULES[rules].get(method)


def solve_gram(
    gram: Floats,
    method: Method,
    gamma: float,
    swarm_size: int = SWARM_SIZE,
    iterations: int = ITERATIONS,
    patience: int | None = PATIENCE,
    seed: int | None = None,
    *,
    rules: str = "published",
) -> Floats:
    """As `solve`, for trees whose errors have been worked out already.

    Parameters
    ----------
    gram
        A `residual_gram`, in units of the target's `spread`.
    method, gamma, swarm_size, iterations, patience, seed, rules
        As for `solve`.

    Returns
    -------
    A weight for each tree.

    Examples
    --------
    >>> solve_gram(np.diag([1.0, 9.0]), "rmse", gamma=0)
    array([0.75, 0.25])
    """
    kind = swarm_of(method, rules)
    if not 0 <= gamma < np.inf:
        raise InputError(f"gamma must be zero or more, not {gamma}.")
    if kind is None:
        return minimise(gram, gamma) if method == "exact" else FORMULAS[str(method)](gram)
    swarm = kind(len(gram), swarm_size, iterations, seed)
    swarm.run(generation_fitness(gram, gamma), iterations, patience)
    return normalise(swarm.best)


def solve(
    predictions: ArrayLike,
    y: ArrayLike,
    method: Method = "exact",
    gamma: float = 0.08,
    swarm_size: int = SWARM_SIZE,
    iterations: int = ITERATIONS,
    patience: int | None = PATIENCE,
    seed: int | None = None,
    *,
    rules: str = "published",
    sample_weight: ArrayLike | None = None,
) -> Floats:
    """Non-negative weights that sum to one, one for each column of `predictions`.

    Parameters
    ----------
    predictions, y
        Rows × trees, and each row's target.
    method
        `uniform`, `r2`, `rmse`, `gwo`, `woa`, `tsa`, `exact`, or a subclass of `wrf.swarms.Swarm`.
    gamma
        The penalty on the weights' norm. Larger values keep them more even.
    swarm_size, iterations, seed
        A swarm's agents, its most generations, and what fixes its random numbers.
    patience
        A swarm stops once this many generations have brought no gain; None never stops early.
    rules
        `published` moves a swarm as its authors' program does, and `improved` as we do.
    sample_weight
        How much each row counts in the error.

    Returns
    -------
    A weight for each tree.

    Examples
    --------
    >>> solve([[1.0, 3.0], [2.0, 4.0]], [2.0, 3.0], "exact", gamma=0.1).round(3)
    array([0.5, 0.5])
    """
    each, target = np.asarray(predictions, dtype=float), np.asarray(y, dtype=float).ravel()
    if each.ndim != 2 or len(each) != len(target) or not each.size:
        raise InputError("predictions must be rows × trees, with one row for each value of y.")
    if not (np.isfinite(each).all() and np.isfinite(target).all()):
        raise InputError("predictions and y must be finite numbers.")
    counts = row_weights(sample_weight, len(target))
    with one_blas_thread():
        gram = residual_gram(each, target, spread(target, counts), counts)
        return solve_gram(gram, method, gamma, swarm_size, iterations, patience, seed, rules=rules)


# JOINED weights: Weights for a forest's trees: the published fitness, and the ways to minimise it.

__all__ = [
    "FORMULAS",
    "ITERATIONS",
    "PATIENCE",
    "SWARMS",
    "SWARM_SIZE",
    "Method",
    "error",
    "fitness",
    "generation_fitness",
    "normalise",
    "residual_gram",
    "solve",
    "solve_gram",
    "spread",
    "swarm_of",
]


# JOINED trace: How a swarm of the caller's own behaves, by which an edit to it is noticed.

_PROBE_TREES = 12


def swarm_trace(kind: type[Swarm], size: int = SWARM_SIZE, iterations: int = ITERATIONS) -> Floats:
    """A swarm's progress on a fixed problem over a whole schedule, and where its agents end."""
    errors = np.random.default_rng(0).normal(size=(2 * _PROBE_TREES, _PROBE_TREES))
    swarm = kind(_PROBE_TREES, size, iterations, 0)
    swarm.run(generation_fitness(np.cov(errors.T), 0.08), iterations)
    return np.append(swarm.history, swarm.positions).astype(np.float32)
