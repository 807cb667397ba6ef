"""Support vector regression with a radial kernel."""

import numpy as np
from sklearn.svm import SVR

from wrf.autologging import fit_unlogged
from wrf.learners.learner import Predict, Rows

MOST_ROWS = 3000
"""Its cost grows faster than the square of the rows, so larger tables are sampled."""


def fit_svm(rows: Rows, rng: np.random.Generator) -> Predict:
    if len(rows.y) > MOST_ROWS:
        rows = rows.take(rng.choice(len(rows.y), MOST_ROWS, replace=False))
    # Distances and the fitted intercept make centring needless.
    machine = SVR(C=10, tol=1e-3, gamma=1 / len(rows.is_text))
    return fit_unlogged(machine, rows.X, rows.y).predict
