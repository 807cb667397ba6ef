"""Weights for a forest's trees: the published fitness, and the seven ways to choose them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wrf.choices import WEIGHTINGS, check_choice
from wrf.data.arrays import Floats
from wrf.errors import InputError
from wrf.swarms import GWO, TSA, WOA, Fitness, Swarm
from wrf.threads import one_blas_thread
from wrf.weights import simplex

SWARM_SIZE = 100
ITERATIONS = 1000
PATIENCE = 200


def spread(y: Floats) -> float:
    """The unit in which errors enter the fitness, so that γ means the same for every target."""
    return float(np.std(y)) if np.ptp(y) else 1.0


def residual_gram(predictions: Floats, y: Floats, unit: float) -> Floats:
    """`G = RᵀR/m`, in units of `unit`. The RMSE of any weights `w` is then `√(wᵀGw)`."""
    residuals = predictions - y[:, None]
    return residuals.T @ residuals / (len(y) * unit**2)


def error(gram: Floats, weights: Floats) -> float:
    return math.sqrt(max(float(weights @ gram @ weights), 0))


def fitness(gram: Floats, weights: Floats, gamma: float) -> float:
    """`RMSE + γ·‖w‖`, with the RMSE in standard deviations of the target."""
    return error(gram, weights) + gamma * float(np.linalg.norm(weights))


def generation_fitness(gram: Floats, gamma: float) -> Fitness:
    """`fitness` of `x/Σx` for each row `x` of a generation, in one matrix product."""
    size = len(gram)
    columns = np.column_stack([gram, np.ones(size)]).astype(np.float32)
    tiny, penalty = np.float32(1e-30), np.float32(gamma)

    def score(x: Floats) -> Floats:
        products = x @ columns
        errors = np.sqrt(np.abs(np.vecdot(products[:, :size], x)))
        # An agent at the origin has no weights: it scores 1e15 rather than 0/0.
        norms = np.sqrt(np.vecdot(x, x))
        return (errors + penalty * norms + np.float32(1e-15)) / (products[:, size] + tiny)

    return score


def normalise(x: Any) -> Floats:
    """Shares of the total; equal shares if there is none."""
    x = np.asarray(x, dtype=float)
    return x / x.sum() if x.any() else np.full(len(x), 1 / len(x))


def _by_rmse(gram: Floats) -> Floats:
    errors = np.sqrt(gram.diagonal())
    return normalise(1 / errors if errors.all() else errors == 0)


RULES: dict[str, Callable[[Floats], Floats]] = {
    "uniform": lambda gram: normalise(np.ones(len(gram))),
    "r2": lambda gram: normalise(np.maximum(1 - gram.diagonal(), 0)),
    "rmse": _by_rmse,
}
SWARMS: dict[str, type[Swarm]] = {"gwo": GWO, "woa": WOA, "tsa": TSA}


def solve_gram(
    gram: Floats,
    method: str,
    gamma: float,
    swarm_size: int = SWARM_SIZE,
    iterations: int = ITERATIONS,
    patience: int | None = PATIENCE,
    seed: int | None = None,
) -> Floats:
    """As `solve`, from a `residual_gram` in units of the target's `spread`."""
    check_choice("weighting", method, WEIGHTINGS)
    if not 0 <= gamma < np.inf:
        raise InputError(f"gamma must be zero or more, not {gamma}.")
    if method in RULES:
        return RULES[method](gram)
    if method == "exact":
        return simplex.minimise(gram, gamma)
    swarm = SWARMS[method](len(gram), swarm_size, iterations, seed)
    swarm.run(generation_fitness(gram, gamma), iterations, patience)
    return normalise(swarm.best)


def solve(
    predictions: Any,
    y: Any,
    method: str = "exact",
    gamma: float = 0.08,
    swarm_size: int = SWARM_SIZE,
    iterations: int = ITERATIONS,
    patience: int | None = PATIENCE,
    seed: int | None = None,
) -> Floats:
    """Non-negative weights that sum to one, for `predictions` of rows × trees.

    A swarm stops once `patience` generations have brought no gain; None never stops early.

    >>> solve([[1.0, 3.0], [2.0, 4.0]], [2.0, 3.0], "exact", gamma=0.1).round(3)
    array([0.5, 0.5])
    """
    predictions, y = np.asarray(predictions, dtype=float), np.asarray(y, dtype=float).ravel()
    if predictions.ndim != 2 or len(predictions) != len(y) or not predictions.size:
        raise InputError("predictions must be rows × trees, with one row for each value of y.")
    if not (np.isfinite(predictions).all() and np.isfinite(y).all()):
        raise InputError("predictions and y must be finite numbers.")
    with one_blas_thread():
        gram = residual_gram(predictions, y, spread(y))
        return solve_gram(gram, method, gamma, swarm_size, iterations, patience, seed)
