"""The linear algebra that every Gaussian process here needs."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from wrf.typing import Floats


def distances(X: Floats, others: Floats) -> Floats:
    """The Euclidean distance from each row of `X` to each row of `others`."""
    squares = X @ (-2 * others.T)
    squares += np.square(X).sum(axis=1)[:, None]
    squares += np.square(others).sum(axis=1)
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def invert(covariance: Floats) -> Floats:
    """The inverse of a covariance matrix, which is overwritten."""
    factor, error_code = dpotrf(covariance.T, lower=1, overwrite_a=1)
    if error_code:
        raise np.linalg.LinAlgError("A covariance matrix is not positive definite.")
    lower_triangle = dpotri(factor, lower=1, overwrite_c=1)[0]
    inverse = lower_triangle.T + lower_triangle
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse
