"""Weights for a forest's trees: the published fitness, and the seven ways to choose them.

The fitness of weights `w` is `RMSE + γ·‖w‖`, with the RMSE in standard deviations of the target.
Lower is better. With the Gram matrix `G` of the trees' residuals, the RMSE is `√(wᵀGw)`, so the
cost of trying weights does not depend on the number of rows.

A swarm is an optimiser whose agents each hold one candidate vector of weights.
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

SWARMS = ("gwo", "woa", "tsa")  # Grey wolf, whale and tunicate swarm optimisers.
PATIENCE = 200
"""A swarm stops once this many generations have brought no gain."""

# For `exact_weights`, which searches for a ridge penalty λ.
_SMALLEST_RIDGE = 1e-11
_LONGEST_STEP = 3.0  # In log λ.
_TOLERANCE = 1e-5  # In log λ.
_MAX_NEWTON_STEPS = 100
_MAX_PIVOTS = 12
_TINY = 1e-300  # Stands in for zero under a log.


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
        The penalty on the weights' norm. Larger values keep the weights more even.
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
    tree_predictions, target = (
        np.asarray(predictions, dtype=float),
        np.asarray(y, dtype=float).ravel(),
    )
    if (
        tree_predictions.ndim != 2
        or len(tree_predictions) != len(target)
        or not tree_predictions.size
    ):
        raise InputError("predictions must be rows × trees, with one row for each value of y.")
    if not (np.isfinite(tree_predictions).all() and np.isfinite(target).all()):
        raise InputError("predictions and y must be finite numbers.")
    weight_of_row = row_weights(sample_weight, len(target))
    with one_blas_thread():
        gram = residual_gram(
            tree_predictions, target, target_sd(target, weight_of_row), weight_of_row
        )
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
    # `xᵀGx` needs only one triangle of the symmetric G, doubled off the diagonal: half the work.
    triangle = np.asfortranarray(np.tril(gram) + np.tril(gram, -1), dtype=np.float32)
    ones = np.ones(len(gram), dtype=np.float32)
    tiny, penalty = np.float32(1e-30), np.float32(gamma)

    def fitness_of_agents(agents: Floats) -> Floats:
        products = strmm(1.0, triangle, agents.T, lower=True).T
        rmses = np.sqrt(np.abs(np.vecdot(products, agents)))
        norms = np.sqrt(np.vecdot(agents, agents))
        # An agent at the origin has no weights, and scores 1e15 rather than 0/0.
        return (rmses + penalty * norms + np.float32(1e-15)) / (agents @ ones + tiny)

    return fitness_of_agents


def normalise(x: ArrayLike) -> Floats:
    """The non-negative numbers `x` as shares of their total, or equal shares if all are zero."""
    x = np.asarray(x, dtype=float)
    return x / x.sum() if x.any() else np.full(len(x), 1 / len(x))


def _inverse_rmse(gram: Floats) -> Floats:
    rmses = np.sqrt(gram.diagonal())
    # If some trees have no error, those share all the weight.
    return normalise(1 / rmses if rmses.all() else rmses == 0)


FORMULAS: dict[str, Callable[[Floats], Floats]] = {
    "uniform": lambda gram: normalise(np.ones(len(gram))),
    "r2": lambda gram: normalise(np.maximum(1 - gram.diagonal(), 0)),
    "rmse": _inverse_rmse,
}
"""The weightings that need no search, as functions of G. A tree's R² is 1 less its entry Gᵢᵢ."""


def exact_weights(gram: Floats, gamma: float) -> Floats:
    """The non-negative weights, summing to one, that have the least `fitness`.

    At the minimum, `w` also minimises the ridge form `wᵀ(G + λI)w` for `λ = γ·√(wᵀGw)/‖w‖`.
    Newton's method finds log λ, and each ridge problem starts from the previous one's support (the
    set of trees whose weight is above zero).
    """
    tree_count = len(gram)
    mean_diagonal = float(np.trace(gram)) / tree_count
    if mean_diagonal <= 0:
        return np.full(tree_count, 1 / tree_count)
    # Scaling both leaves the best weights unchanged, and suits `_SMALLEST_RIDGE` to any G.
    gram, gamma = gram / mean_diagonal, gamma / math.sqrt(mean_diagonal)
    min_log_ridge = math.log(_SMALLEST_RIDGE)
    # Equal weights have the least norm and at least the optimum's error, so the formula for λ gives
    # an upper limit when it is applied to them. `log_low` and `log_high` bracket log λ.
    max_ridge = gamma * math.sqrt(max(gram.mean(), 0) * tree_count)
    log_high = math.log(max(max_ridge, _SMALLEST_RIDGE))
    log_low, log_ridge = -math.inf, log_high
    in_support = np.ones(tree_count, dtype=bool)
    for _ in range(_MAX_NEWTON_STEPS):
        ridge = math.exp(log_ridge)
        # `v` is the weights on the support, before they are scaled to sum to one.
        v, cholesky_factor, in_support = _non_negative_ridge(gram, ridge, in_support)
        weights = np.zeros(tree_count)
        weights[in_support] = v / v.sum()
        squared_norm = float(weights @ weights)
        squared_error = max(float(weights @ gram @ weights), _TINY)
        implied_log_ridge = math.log(max(gamma, _TINY)) + math.log(squared_error / squared_norm) / 2
        excess = implied_log_ridge - log_ridge  # Newton's method seeks the zero of this.
        if abs(excess) < _TOLERANCE or (log_ridge <= min_log_ridge and excess < 0):
            break
        log_low, log_high = (log_ridge, log_high) if excess > 0 else (log_low, log_ridge)
        # On this support dv/dλ = −u, where u = (G + λI)⁻¹v. That gives the slope of `excess` in
        # log λ, which is kept below zero, so that a step goes the right way.
        u = dpotrs(cholesky_factor, v, lower=1)[0]
        error_slope = (ridge * (v @ u) - v @ v) / (squared_error * v.sum() ** 2)
        slope = min(ridge * (error_slope + (v @ u) / (v @ v)) - 1, -1e-3)
        log_ridge = max(log_ridge + max(-excess / slope, -_LONGEST_STEP), min_log_ridge)
        if not log_low < log_ridge < log_high:
            log_ridge = (max(log_low, min_log_ridge) + log_high) / 2
        if log_high - max(log_low, min_log_ridge) < _TOLERANCE:
            break
    return weights


def _non_negative_ridge(
    gram: Floats, ridge: float, in_support: Bools
) -> tuple[Floats, Floats, Bools]:
    """Minimise `½vᵀ(G + λI)v − Σv` for `v ≥ 0`, by block principal pivoting.

    The result is `v` on its support, the Cholesky factor of `G + λI` there, and the support.
    """
    for _ in range(_MAX_PIVOTS):
        v, cholesky_factor, gram_rows = _solve_on_support(gram, ridge, in_support)
        # A tree enters if the objective falls as its weight rises, and leaves if its `v` ≤ 0.
        in_next_support = v @ gram_rows < 1 - 1e-9
        in_next_support[in_support] = v > 0
        if np.array_equal(in_next_support, in_support):
            return v, cholesky_factor, in_support
        in_support = in_next_support
    # Swapping whole blocks can cycle when G is nearly singular. NNLS swaps one weight at a time,
    # and cannot cycle.
    upper_factor = cholesky(gram + ridge * np.eye(len(gram)))
    target = solve_triangular(upper_factor, np.ones(len(gram)), trans="T")
    v = nnls(upper_factor, target, maxiter=50 * len(gram))[0]
    return v[v > 0], _solve_on_support(gram, ridge, v > 0)[1], v > 0


def _solve_on_support(
    gram: Floats, ridge: float, in_support: Bools
) -> tuple[Floats, Floats, Floats]:
    """The solution of `(G + λI)v = 1` on the support, its Cholesky factor, and G's rows there."""
    gram_rows = gram[in_support]
    block = gram_rows.compress(in_support, axis=1)
    block.flat[:: len(block) + 1] += ridge
    cholesky_factor = dpotrf(block.T, lower=1, overwrite_a=1, clean=0)[0]
    return dpotrs(cholesky_factor, np.ones(len(block)), lower=1)[0], cholesky_factor, gram_rows
