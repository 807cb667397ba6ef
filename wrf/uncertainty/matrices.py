"""Distances and matrix inverses for Gaussian processes, computed in place for speed."""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from wrf.typing import Floats


def distances(X: Floats, Y: Floats) -> Floats:
    """The Euclidean distance from each row of `X` to each row of `Y`."""
    squared_distances = X @ (-2 * Y.T)
    squared_distances += np.square(X).sum(axis=1)[:, None]
    squared_distances += np.square(Y).sum(axis=1)
    return np.sqrt(np.abs(squared_distances, out=squared_distances), out=squared_distances)


def invert(covariance: Floats) -> Floats:
    """The inverse of a covariance matrix. The argument is overwritten."""
    cholesky, error_code = dpotrf(covariance.T, lower=1, overwrite_a=1)
    if error_code:
        raise np.linalg.LinAlgError("A covariance matrix is not positive definite.")
    lower_triangle = dpotri(cholesky, lower=1, overwrite_c=1)[0]
    inverse = lower_triangle.T + lower_triangle
    inverse.flat[:: len(inverse) + 1] /= 2  # The sum counted the diagonal twice.
    return inverse
