"""A perceptron with one hidden layer, stopped early on held-out groups.

scikit-learn's draws its own hold-out, which would split groups.
"""

from functools import partial

import numpy as np
from scipy.optimize import minimize

from wrf.data.arrays import Floats
from wrf.learners.learner import Predict, Rows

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
