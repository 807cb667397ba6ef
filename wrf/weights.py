"""Weights for a forest's trees: the published fitness, and the seven ways to choose them.

The fitness of weights `w` is `RMSE + γ·‖w‖`. With the Gram matrix `G` of the trees' residuals, the
RMSE is `√(wᵀGw)`, so the cost of trying weights does not depend on the number of rows.
"""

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

__all__ = ["SWARMS", "fitness", "normalise", "residual_gram", "solve", "solve_gram"]

Method = str | type[Swarm]
"""The name of a weighting, or the caller's subclass of `Swarm`."""

SWARMS = ("gwo", "woa", "tsa")
PATIENCE = 200
"""A swarm stops once this many generations have brought no gain."""

# For `exact_weights`, which searches for a ridge penalty λ.
_SMALLEST_RIDGE = 1e-11
_LONGEST_STEP = 3.0  # In log λ.
_TOLERANCE = 1e-5  # In log λ.
_MAX_NEWTON_STEPS = 100
_MAX_PIVOTS = 12
_TINY = 1e-300  # It stands in for zero under a log.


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
        A swarm's number of agents, its greatest number of generations, and its random seed.
    patience
        A swarm stops once this many generations have brought no gain; None never stops early.
    rules
        A swarm's update equations: `published` (its authors') or `improved` (see `wrf.swarms`).
    sample_weight
        How much each row counts in the error.

    Examples
    --------
    >>> solve([[1.0, 3.0], [2.0, 4.0]], [2.0, 3.0], "exact", gamma=0.1).round(3)
    array([0.5, 0.5])
    """
    by_tree, target = np.asarray(predictions, dtype=float), np.asarray(y, dtype=float).ravel()
    if by_tree.ndim != 2 or len(by_tree) != len(target) or not by_tree.size:
        raise InputError("predictions must be rows × trees, with one row for each value of y.")
    if not (np.isfinite(by_tree).all() and np.isfinite(target).all()):
        raise InputError("predictions and y must be finite numbers.")
    checked_weights = row_weights(sample_weight, len(target))
    with one_blas_thread():
        gram = residual_gram(by_tree, target, target_sd(target, checked_weights), checked_weights)
        return solve_gram(gram, method, gamma, swarm_size, iterations, patience, seed, rules=rules)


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
    """As for `solve`, from the trees' `residual_gram` in standard deviations of the target."""
    swarm_class = swarm_of(method, rules)
    if not 0 <= gamma < np.inf:
        raise InputError(f"gamma must be zero or more, not {gamma}.")
    if swarm_class is None:
        return exact_weights(gram, gamma) if method == "exact" else FORMULAS[str(method)](gram)
    swarm = swarm_class(len(gram), swarm_size, iterations, seed)
    swarm.run(generation_fitness(gram, gamma), iterations, patience)
    return normalise(swarm.best)


def swarm_of(method: Method, rules: str) -> type[Swarm] | None:
    """The class of the swarm that a weighting stands for, or None if it needs no swarm."""
    check_choice("swarm rules", rules, SWARM_RULES)
    if isinstance(method, type) and issubclass(method, Swarm):
        return method
    check_choice("weighting", method, WEIGHTINGS)
    return BY_RULES[rules].get(method)


def swarm_trace(
    swarm_class: type[Swarm], size: int = SWARM_SIZE, iterations: int = ITERATIONS
) -> Floats:
    """A swarm's progress and last positions on a fixed problem.

    A hash of these numbers detects an edit to the code of a user's swarm.
    """
    errors = np.random.default_rng(0).normal(size=(24, 12))
    swarm = swarm_class(errors.shape[1], size, iterations, 0)
    swarm.run(generation_fitness(np.cov(errors.T), 0.08), iterations)
    return np.append(swarm.history, swarm.positions).astype(np.float32)


def target_sd(y: Floats, sample_weight: Floats | None = None) -> float:
    """The standard deviation of `y`, or 1 if it is constant.

    Errors enter the fitness in this unit, so that γ means the same for every target.
    """
    squares = (y - np.average(y, weights=sample_weight)) ** 2
    variance = float(np.average(squares, weights=sample_weight))
    return math.sqrt(variance) if np.ptp(y) and variance else 1.0


def residual_gram(
    predictions: Floats, y: Floats, unit: float, sample_weight: Floats | None = None
) -> Floats:
    """`G = RᵀR/m`, where `R` is `(predictions − y)/unit` for `m` rows × trees.

    `sample_weight` says how much each row counts.
    """
    residuals = predictions - y[:, None]
    if sample_weight is not None:
        residuals *= np.sqrt(sample_weight / sample_weight.mean())[:, None]
    return residuals.T @ residuals / (len(y) * unit**2)


def weighted_rmse(gram: Floats, weights: Floats) -> float:
    """The RMSE of the weighted trees, in the unit that their `residual_gram` was made with."""
    return math.sqrt(max(float(weights @ gram @ weights), 0))


def fitness(gram: Floats, weights: Floats, gamma: float) -> float:
    """The published fitness, `RMSE + gamma·‖weights‖`, of trees whose `residual_gram` is `gram`."""
    return weighted_rmse(gram, weights) + gamma * float(np.linalg.norm(weights))


def generation_fitness(gram: Floats, gamma: float) -> Fitness:
    """A function that gives the `fitness` of `x/Σx` for every agent `x` in one matrix product."""
    # `xᵀGx` needs only one triangle of the symmetric G, which halves the product.
    triangle = np.asfortranarray(np.tril(gram) + np.tril(gram, -1), dtype=np.float32)
    ones = np.ones(len(gram), dtype=np.float32)
    tiny, penalty = np.float32(1e-30), np.float32(gamma)

    def score(x: Floats) -> Floats:
        products = strmm(1.0, triangle, x.T, lower=True).T
        errors = np.sqrt(np.abs(np.vecdot(products, x)))
        norms = np.sqrt(np.vecdot(x, x))
        # An agent at the origin has no weights, and scores 1e15 rather than 0/0.
        return (errors + penalty * norms + np.float32(1e-15)) / (x @ ones + tiny)

    return score


def normalise(x: ArrayLike) -> Floats:
    """The non-negative numbers `x` as shares of their total, or equal shares if all are zero."""
    x = np.asarray(x, dtype=float)
    return x / x.sum() if x.any() else np.full(len(x), 1 / len(x))


def _inverse_rmse(gram: Floats) -> Floats:
    errors = np.sqrt(gram.diagonal())
    return normalise(1 / errors if errors.all() else errors == 0)


FORMULAS: dict[str, Callable[[Floats], Floats]] = {
    "uniform": lambda gram: normalise(np.ones(len(gram))),
    "r2": lambda gram: normalise(np.maximum(1 - gram.diagonal(), 0)),
    "rmse": _inverse_rmse,
}
"""The weightings that need no search, as functions of the Gram matrix."""


def exact_weights(gram: Floats, gamma: float) -> Floats:
    """The non-negative weights, summing to one, that have the least `fitness`.

    At the minimum, `w` also minimises the ridge form `wᵀ(G + λI)w` for `λ = γ·√(wᵀGw)/‖w‖`.
    Newton's method finds log λ, and each ridge problem starts from the previous one's support (the
    set of trees whose weight is above zero).
    """
    size = len(gram)
    scale = float(np.trace(gram)) / size
    if scale <= 0:
        return np.full(size, 1 / size)
    gram, gamma = gram / scale, gamma / math.sqrt(scale)
    min_log_ridge = math.log(_SMALLEST_RIDGE)
    # Equal weights have the least norm and at least the optimum's error, so the formula for λ gives
    # an upper limit when it is applied to them.
    high = math.log(max(gamma * math.sqrt(max(gram.mean(), 0) * size), _SMALLEST_RIDGE))
    low, log_ridge = -math.inf, high
    support = np.ones(size, dtype=bool)
    for _ in range(_MAX_NEWTON_STEPS):
        ridge = math.exp(log_ridge)
        # `v` is the weights on the support, before they are scaled to sum to one.
        v, factor, support = _non_negative_ridge(gram, ridge, support)
        weights = np.zeros(size)
        weights[support] = v / v.sum()
        squared_norm = float(weights @ weights)
        squared_error = max(float(weights @ gram @ weights), _TINY)
        implied_log_ridge = math.log(max(gamma, _TINY)) + math.log(squared_error / squared_norm) / 2
        excess = implied_log_ridge - log_ridge
        if abs(excess) < _TOLERANCE or (log_ridge <= min_log_ridge and excess < 0):
            break
        low, high = (log_ridge, high) if excess > 0 else (low, log_ridge)
        # On this support dv/dλ = −u, which gives the slope of `excess` in log λ.
        u = dpotrs(factor, v, lower=1)[0]
        error_rate = (ridge * (v @ u) - v @ v) / (squared_error * v.sum() ** 2)
        slope = min(ridge * (error_rate + (v @ u) / (v @ v)) - 1, -1e-3)
        log_ridge = max(log_ridge + max(-excess / slope, -_LONGEST_STEP), min_log_ridge)
        if not low < log_ridge < high:
            log_ridge = (max(low, min_log_ridge) + high) / 2
        if high - max(low, min_log_ridge) < _TOLERANCE:
            break
    return weights


def _non_negative_ridge(gram: Floats, ridge: float, support: Bools) -> tuple[Floats, Floats, Bools]:
    """Minimise `½vᵀ(G + λI)v − Σv` for `v ≥ 0`, by block principal pivoting.

    The result is `v` on its support, the Cholesky factor of `G + λI` there, and the support.
    """
    for _ in range(_MAX_PIVOTS):
        v, factor, rows = _solve_on_support(gram, ridge, support)
        next_support = v @ rows < 1 - 1e-9
        next_support[support] = v > 0
        if np.array_equal(next_support, support):
            return v, factor, support
        support = next_support
    # Swapping whole blocks can cycle when G is nearly singular. NNLS swaps one weight at a time,
    # and cannot cycle.
    upper = cholesky(gram + ridge * np.eye(len(gram)))
    target = solve_triangular(upper, np.ones(len(gram)), trans="T")
    v = nnls(upper, target, maxiter=50 * len(gram))[0]
    return v[v > 0], _solve_on_support(gram, ridge, v > 0)[1], v > 0


def _solve_on_support(gram: Floats, ridge: float, support: Bools) -> tuple[Floats, Floats, Floats]:
    """The solution of `(G + λI)v = 1` on the support, its Cholesky factor, and G's rows there."""
    rows = gram[support]
    block = rows.compress(support, axis=1)
    block.flat[:: len(block) + 1] += ridge
    factor = dpotrf(block.T, lower=1, overwrite_a=1, clean=0)[0]
    return dpotrs(factor, np.ones(len(block)), lower=1)[0], factor, rows
