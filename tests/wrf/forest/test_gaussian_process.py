import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.stats import multivariate_normal

from wrf.data.splits import TrainingRows
from wrf.forest.gaussian_process import Prior, fit_posterior, likelihood_gradient

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(30, 3)), RANDOM.normal(size=(30, 1))
GROUPS = np.arange(30) % 17
COUNTS = np.linspace(0.2, 3, len(GROUPS))
ROWS = TrainingRows(X, Y, GROUPS, COUNTS)
PRIOR = Prior.fit(X, np.array([0, 1, 1]), [])


def test_the_gradient_is_that_of_the_likelihood():
    features = PRIOR.curves.features(X)

    def misfit(logs):
        kernel = PRIOR.kernel(logs)
        covariance = kernel.add_to_surface(kernel.surface_between(X, X), features, ROWS)
        return -multivariate_normal(cov=covariance).logpdf(Y[:, 0])

    gradient = likelihood_gradient(
        PRIOR, PRIOR.mean, TrainingRows(X, Y[:, 0], GROUPS, COUNTS), features
    )
    assert gradient == pytest.approx(approx_fprime(PRIOR.mean, misfit, 1e-4), abs=5e-3)


@pytest.mark.parametrize("group", [0, 16])
def test_the_closed_form_equals_a_refit_without_the_group(group):
    kernel, kept = PRIOR.kernel(PRIOR.mean), group != GROUPS
    _, out_of_bag = fit_posterior(kernel, PRIOR.curves, ROWS, 1)
    refit, _ = fit_posterior(kernel, PRIOR.curves, ROWS.take(np.flatnonzero(kept)), 1)
    expected = refit.predict(X[~kept], X[kept], PRIOR.curves, 1)
    np.testing.assert_allclose(out_of_bag[~kept], expected, atol=1e-6)
