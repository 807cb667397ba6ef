"""The papers' smooth learners: a power law, a support vector machine and a neural network."""

from functools import partial

import numpy as np
from scipy.optimize import least_squares, minimize
from sklearn.svm import SVR

from wrf.learners.learner import Predict, Rows
from wrf.sklearn_internals import fit_unlogged
from wrf.typing import Floats

_MAX_SVM_ROWS = 3000
"""An SVM's cost grows faster than the square of the rows, so a larger table is sampled."""

_EXPONENT_RIDGE = 0.01  # This makes the exponents unique where inputs are collinear.
_HIDDEN_UNITS = 8
_WEIGHT_DECAY = 0.01
_NETWORK_STEPS = 200
_NETWORK_PATIENCE = 60  # Training stops after this many steps without gain on the held-out rows.


def fit_power_law(rows: Rows, rng: np.random.Generator) -> Predict:
    """`y = a·x₁^b₁·x₂^b₂…`, by least squares in the target's unit.

    An input that is not always positive enters as `exp(b·x)`. A negative target is shifted first.
    """
    lowest = rows.X.min(axis=0)
    centre = _log_terms(rows.X, lowest).mean(axis=0)
    design = np.column_stack([np.ones(len(rows.y)), _log_terms(rows.X, lowest) - centre])
    shift = 1 - rows.y.min() if rows.y.min() < 0 or not rows.y.any() else 0.0
    y = rows.y + shift
    ridge = _EXPONENT_RIDGE * np.eye(design.shape[1])[1:]
    with np.errstate(over="ignore"):
        b = least_squares(
            lambda b: np.concatenate([np.exp(design @ b) - y, ridge @ b]),
            np.r_[np.log(y.mean()), np.zeros(len(centre))],
            jac=lambda b: np.vstack([np.exp(design @ b)[:, None] * design, ridge]),
            max_nfev=100,
        ).x
    # One wild input must not give an infinite prediction.
    ceiling = np.log(10 * y.max())
    return partial(_predict_power_law, b[0] - centre @ b[1:], b[1:], lowest, ceiling, shift)


def _log_terms(X: Floats, lowest: Floats) -> Floats:
    """The log of each input that was positive in all training rows; other inputs are unchanged.

    `lowest` is each input's training minimum, which replaces a new value that is not positive.
    """
    is_logged = lowest > 0
    terms = X.copy()
    terms[:, is_logged] = np.log(np.where(X > 0, X, lowest)[:, is_logged])
    return terms


def _predict_power_law(
    log_a: float, exponents: Floats, lowest: Floats, ceiling: float, shift: float, X: Floats
) -> Floats:
    return np.exp(np.minimum(log_a + _log_terms(X, lowest) @ exponents, ceiling)) - shift


def fit_svm(rows: Rows, rng: np.random.Generator) -> Predict:
    """Support vector regression with a radial kernel, which needs no centred inputs."""
    if len(rows.y) > _MAX_SVM_ROWS:
        rows = rows.take(rng.choice(len(rows.y), _MAX_SVM_ROWS, replace=False))
    machine = SVR(C=10, tol=1e-3, gamma=1 / len(rows.is_text))
    return fit_unlogged(machine, rows.X, rows.y).predict


def fit_network(rows: Rows, rng: np.random.Generator) -> Predict:
    """A perceptron with one hidden layer, stopped early on held-out groups.

    scikit-learn's perceptron draws its own hold-out, which would separate the rows of a group.
    """
    training, held_out = rows.hold_out(rng)
    centre, mean = training.X.mean(axis=0), training.y.mean()
    inputs, held_out_inputs = _with_bias(training.X, centre), _with_bias(held_out.X, centre)
    width = inputs.shape[1]
    # The output weights start at zero, so the first network predicts the mean.
    hidden_weights = rng.normal(0, 0.5 / np.sqrt(width), width * _HIDDEN_UNITS)
    best_weights = np.append(hidden_weights, np.zeros(_HIDDEN_UNITS + 1))
    best_error, steps_without_gain = np.inf, 0

    def keep_best(weights: Floats) -> None:
        nonlocal best_weights, best_error, steps_without_gain
        errors = mean + _forward(weights, held_out_inputs)[1] - held_out.y
        steps_without_gain += 1
        if errors @ errors < best_error:
            best_weights, best_error, steps_without_gain = weights.copy(), errors @ errors, 0
        if steps_without_gain >= _NETWORK_PATIENCE:
            raise StopIteration

    keep_best(best_weights)
    minimize(
        _loss_and_gradient,
        best_weights,
        args=(inputs, training.y - mean),
        method="L-BFGS-B",
        jac=True,
        callback=keep_best,
        options={"maxiter": _NETWORK_STEPS},
    )
    return partial(_predict_network, best_weights, centre, mean)


def _with_bias(X: Floats, centre: Floats) -> Floats:
    return np.column_stack([X - centre, np.ones(len(X))])


def _forward(weights: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """`weights` holds the hidden layer, then the output layer, then the output's bias."""
    hidden = np.tanh(inputs @ weights[: -_HIDDEN_UNITS - 1].reshape(-1, _HIDDEN_UNITS))
    return hidden, hidden @ weights[-_HIDDEN_UNITS - 1 : -1] + weights[-1]


def _loss_and_gradient(weights: Floats, inputs: Floats, y: Floats) -> tuple[float, Floats]:
    hidden, predicted = _forward(weights, inputs)
    errors = predicted - y
    hidden_gradient = errors[:, None] * weights[-_HIDDEN_UNITS - 1 : -1] * (1 - hidden**2)
    first_layer = (inputs.T @ hidden_gradient).ravel()
    gradient = np.concatenate([first_layer, errors @ hidden, [errors.sum()]])
    loss = errors @ errors + _WEIGHT_DECAY * weights @ weights
    return float(loss) / (2 * len(y)), (gradient + _WEIGHT_DECAY * weights) / len(y)


def _predict_network(weights: Floats, centre: Floats, mean: float, X: Floats) -> Floats:
    return mean + _forward(weights, _with_bias(X, centre))[1]
