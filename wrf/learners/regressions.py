"""A perceptron with one hidden layer, stopped early on held-out groups.

scikit-learn's draws its own hold-out, which would split groups.
"""

from functools import partial

import numpy as np
from scipy.optimize import least_squares, minimize
from sklearn.svm import SVR

from wrf.learners.learner import Predict, Rows
from wrf.sklearn_internals import fit_unlogged
from wrf.typing import Floats

# JOINED network: A perceptron with one hidden layer, stopped early on held-out groups.
#
# scikit-learn's draws its own hold-out, which would split groups.

_UNITS = 8
_DECAY = 0.01  # on the squared weights, beside the summed squared errors
_STEPS = 200
_PATIENCE = 60


def fit_network(rows: Rows, rng: np.random.Generator) -> Predict:
    kept, held = rows.hold_out(rng)
    centre, level = kept.X.mean(axis=0), kept.y.mean()
    inputs, held_inputs = _with_bias(kept.X, centre), _with_bias(held.X, centre)
    width = inputs.shape[1]
    # The output weights start at zero, so the first network predicts the mean.
    best = np.r_[rng.normal(0, 0.5 / np.sqrt(width), width * _UNITS), np.zeros(_UNITS + 1)]
    least, waited = np.inf, 0

    def keep_best(weights: Floats) -> None:
        nonlocal best, least, waited
        errors = level + _forward(weights, held_inputs)[1] - held.y
        waited += 1
        if errors @ errors < least:
            best, least, waited = weights.copy(), errors @ errors, 0
        if waited >= _PATIENCE:
            raise StopIteration

    keep_best(best)
    minimize(
        _loss_and_gradient,
        best,
        args=(inputs, kept.y - level),
        method="L-BFGS-B",
        jac=True,
        callback=keep_best,
        options={"maxiter": _STEPS},
    )
    return partial(_predict, best, centre, level)


def _with_bias(X: Floats, centre: Floats) -> Floats:
    return np.column_stack([X - centre, np.ones(len(X))])


def _forward(weights: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """`weights` holds the hidden layer, then the output layer, then the output's bias."""
    hidden = np.tanh(inputs @ weights[: -_UNITS - 1].reshape(-1, _UNITS))
    return hidden, hidden @ weights[-_UNITS - 1 : -1] + weights[-1]


def _loss_and_gradient(weights: Floats, inputs: Floats, y: Floats) -> tuple[float, Floats]:
    hidden, predicted = _forward(weights, inputs)
    errors = predicted - y
    back = errors[:, None] * weights[-_UNITS - 1 : -1] * (1 - hidden**2)
    gradient = np.concatenate([(inputs.T @ back).ravel(), errors @ hidden, [errors.sum()]])
    loss = errors @ errors + _DECAY * weights @ weights
    return float(loss) / (2 * len(y)), (gradient + _DECAY * weights) / len(y)


def _predict(weights: Floats, centre: Floats, level: float, X: Floats) -> Floats:
    return level + _forward(weights, _with_bias(X, centre))[1]


# JOINED svm: Support vector regression with a radial kernel.

MOST_ROWS = 3000
"""Its cost grows faster than the square of the rows, so larger tables are sampled."""


def fit_svm(rows: Rows, rng: np.random.Generator) -> Predict:
    if len(rows.y) > MOST_ROWS:
        rows = rows.take(rng.choice(len(rows.y), MOST_ROWS, replace=False))
    # Distances and the fitted intercept make centring needless.
    machine = SVR(C=10, tol=1e-3, gamma=1 / len(rows.is_text))
    return fit_unlogged(machine, rows.X, rows.y).predict


# JOINED power_law: Nonlinear multiple regression: `y = a·x₁^b₁·x₂^b₂…`, by least squares in the target's unit.

_RIDGE = 0.01  # settles the exponents of inputs that repeat each other


def fit_power_law(rows: Rows, rng: np.random.Generator) -> Predict:
    """An input that is not always positive enters as `exp(b·x)`. A negative target is shifted."""
    lowest = rows.X.min(axis=0)
    centre = _terms(rows.X, lowest).mean(axis=0)
    design = np.column_stack([np.ones(len(rows.y)), _terms(rows.X, lowest) - centre])
    shift = 1 - rows.y.min() if rows.y.min() < 0 or not rows.y.any() else 0.0
    y = rows.y + shift
    ridge = _RIDGE * np.eye(design.shape[1])[1:]
    with np.errstate(over="ignore"):
        b = least_squares(
            lambda b: np.concatenate([np.exp(design @ b) - y, ridge @ b]),
            np.r_[np.log(y.mean()), np.zeros(len(centre))],
            jac=lambda b: np.vstack([np.exp(design @ b)[:, None] * design, ridge]),
            max_nfev=100,
        ).x
    # One wild input must not give an infinite prediction.
    ceiling = np.log(10 * y.max())
    return partial(_predict__power_law, b[0] - centre @ b[1:], b[1:], lowest, ceiling, shift)


def _terms(X: Floats, lowest: Floats) -> Floats:
    """Logs of the inputs that were always positive, whose lowest value stands in for a zero."""
    logged = lowest > 0
    terms = X.copy()
    terms[:, logged] = np.log(np.where(X > 0, X, lowest)[:, logged])
    return terms


def _predict__power_law(
    log_a: float, exponents: Floats, lowest: Floats, ceiling: float, shift: float, X: Floats
) -> Floats:
    return np.exp(np.minimum(log_a + _terms(X, lowest) @ exponents, ceiling)) - shift
