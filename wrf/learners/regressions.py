"""Smooth learners to compare with: a power law, a support vector machine and a neural network."""

from functools import partial

import numpy as np
from scipy.optimize import least_squares, minimize
from sklearn.svm import SVR

from wrf.learners.learner import Predict, Rows
from wrf.sklearn_internals import fit_unlogged
from wrf.typing import Floats

_MAX_SVM_ROWS = 3000
"""An SVM's cost grows faster than the square of the rows, so a larger table is sampled."""

_EXPONENT_RIDGE = 0.01  # A penalty that makes the exponents of collinear inputs unique.
_HIDDEN_UNITS = 8
_WEIGHT_DECAY = 0.01
_MAX_NETWORK_STEPS = 200
_NETWORK_PATIENCE = 60  # Training stops after this many steps without gain on the held-out rows.


def fit_power_law(rows: Rows, rng: np.random.Generator) -> Predict:
    """`y = a·x₁^b₁·x₂^b₂…`, by least squares in the target's unit.

    An input that is not positive in all training rows enters as `exp(b·x)`. If any target is
    negative, or all are zero, they are first shifted to a minimum of 1.
    """
    input_minima = rows.X.min(axis=0)
    centre = _log_terms(rows.X, input_minima).mean(axis=0)
    design = np.column_stack([np.ones(len(rows.y)), _log_terms(rows.X, input_minima) - centre])
    shift = 1 - rows.y.min() if rows.y.min() < 0 or not rows.y.any() else 0.0
    y = rows.y + shift
    penalty_rows = _EXPONENT_RIDGE * np.eye(design.shape[1])[1:]
    with np.errstate(over="ignore"):
        # `b` is the intercept for the centred terms, then the exponents.
        b = least_squares(
            lambda b: np.concatenate([np.exp(design @ b) - y, penalty_rows @ b]),
            np.r_[np.log(y.mean()), np.zeros(len(centre))],
            jac=lambda b: np.vstack([np.exp(design @ b)[:, None] * design, penalty_rows]),
            max_nfev=100,
        ).x
    # Predictions stop at ten times the largest shifted target, so that none is infinite.
    log_ceiling = np.log(10 * y.max())
    exponents = b[1:]
    log_a = b[0] - centre @ exponents
    return partial(_predict_power_law, log_a, exponents, input_minima, log_ceiling, shift)


def _log_terms(X: Floats, input_minima: Floats) -> Floats:
    """The log of each input that was positive in all training rows; other inputs are unchanged.

    Under a log, a new value that is not positive is replaced by that input's training minimum.
    """
    is_logged = input_minima > 0
    terms = X.copy()
    terms[:, is_logged] = np.log(np.where(X > 0, X, input_minima)[:, is_logged])
    return terms


def _predict_power_law(
    log_a: float,
    exponents: Floats,
    input_minima: Floats,
    log_ceiling: float,
    shift: float,
    X: Floats,
) -> Floats:
    return np.exp(np.minimum(log_a + _log_terms(X, input_minima) @ exponents, log_ceiling)) - shift


def fit_svm(rows: Rows, rng: np.random.Generator) -> Predict:
    """Support vector regression. Its radial kernel is the same whether or not `X` is centred."""
    if len(rows.y) > _MAX_SVM_ROWS:
        rows = rows.take(rng.choice(len(rows.y), _MAX_SVM_ROWS, replace=False))
    input_count = len(rows.is_text)
    svm = SVR(C=10, tol=1e-3, gamma=1 / input_count)
    return fit_unlogged(svm, rows.X, rows.y).predict


def fit_network(rows: Rows, rng: np.random.Generator) -> Predict:
    """A perceptron with one hidden layer, stopped early on held-out groups.

    scikit-learn's perceptron draws its own hold-out, which would separate the rows of a group.
    """
    training, held_out = rows.hold_out(rng)
    centre, target_mean = training.X.mean(axis=0), training.y.mean()
    inputs = _centred_with_ones(training.X, centre)
    held_out_inputs = _centred_with_ones(held_out.X, centre)
    column_count = inputs.shape[1]  # With the column of ones, which gives the hidden biases.
    # The output weights start at zero, so the first network predicts the mean.
    hidden_weights = rng.normal(0, 0.5 / np.sqrt(column_count), column_count * _HIDDEN_UNITS)
    best_weights = np.append(hidden_weights, np.zeros(_HIDDEN_UNITS + 1))
    best_error, steps_without_gain = np.inf, 0

    def keep_best(weights: Floats) -> None:
        nonlocal best_weights, best_error, steps_without_gain
        _, predicted = _forward(weights, held_out_inputs)
        errors = target_mean + predicted - held_out.y
        steps_without_gain += 1
        if errors @ errors < best_error:
            best_weights, best_error, steps_without_gain = weights.copy(), errors @ errors, 0
        if steps_without_gain >= _NETWORK_PATIENCE:
            raise StopIteration

    keep_best(best_weights)
    minimize(
        _loss_and_gradient,
        best_weights,
        args=(inputs, training.y - target_mean),
        method="L-BFGS-B",
        jac=True,
        callback=keep_best,
        options={"maxiter": _MAX_NETWORK_STEPS},
    )
    return partial(_predict_network, best_weights, centre, target_mean)


def _centred_with_ones(X: Floats, centre: Floats) -> Floats:
    return np.column_stack([X - centre, np.ones(len(X))])


def _forward(weights: Floats, inputs: Floats) -> tuple[Floats, Floats]:
    """The hidden units' activations, and the network's output.

    `weights` holds the hidden layer, then the output layer, then the output's bias.
    """
    hidden = np.tanh(inputs @ weights[: -_HIDDEN_UNITS - 1].reshape(-1, _HIDDEN_UNITS))
    return hidden, hidden @ weights[-_HIDDEN_UNITS - 1 : -1] + weights[-1]


def _loss_and_gradient(weights: Floats, inputs: Floats, y: Floats) -> tuple[float, Floats]:
    hidden, predicted = _forward(weights, inputs)
    errors = predicted - y
    hidden_gradient = errors[:, None] * weights[-_HIDDEN_UNITS - 1 : -1] * (1 - hidden**2)
    hidden_weight_gradient = (inputs.T @ hidden_gradient).ravel()
    gradient = np.concatenate([hidden_weight_gradient, errors @ hidden, [errors.sum()]])
    loss = errors @ errors + _WEIGHT_DECAY * weights @ weights
    return float(loss) / (2 * len(y)), (gradient + _WEIGHT_DECAY * weights) / len(y)


def _predict_network(weights: Floats, centre: Floats, target_mean: float, X: Floats) -> Floats:
    _, predicted = _forward(weights, _centred_with_ones(X, centre))
    return target_mean + predicted
