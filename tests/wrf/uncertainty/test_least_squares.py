import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import ndtr

from wrf.uncertainty.least_squares import Line, is_clearly_better

AT_95 = np.array([0.95])


def grouped_rows(rng, groups, size, shared, own):
    labels = np.repeat(np.arange(groups), size)
    X = np.column_stack([rng.normal(size=len(labels)), rng.normal(size=groups)[labels]])
    errors = rng.normal(0, shared, groups)[labels] + rng.normal(0, own, len(labels))
    return X, 1 + X @ [2, -1] + errors, labels


def test_the_textbook_figures_are_statsmodels():
    X, y, groups = grouped_rows(np.random.default_rng(0), 12, 4, 0.3, 0.3)
    line, reference = Line.fit(X, y, groups), sm.OLS(y, sm.add_constant(X)).fit()
    new = 3 * X[:9]
    upper = reference.get_prediction(sm.add_constant(new)).conf_int(obs=True, alpha=0.1)[:, 1]
    assert line.coefficients == pytest.approx(reference.params, abs=1e-10)
    assert line.textbook_upper(new, AT_95)[:, 0] == pytest.approx(upper, abs=1e-10)
    interval_tops = line.coefficients + line.textbook.half_widths(0.95)
    assert interval_tops == pytest.approx(reference.conf_int()[:, 1], abs=1e-10)


def test_the_group_effect_matches_a_mixed_model():
    X, y, groups = grouped_rows(np.random.default_rng(1), 60, 5, 0.4, 0.2)
    mixed = sm.MixedLM(y, sm.add_constant(X), groups).fit()
    grouped = Line.fit(X, y, groups).grouped
    assert grouped.variance == pytest.approx(mixed.scale + mixed.cov_re.item(), rel=0.02)
    assert np.sqrt(grouped.covariance[2, 2]) == pytest.approx(mixed.bse_fe[2], rel=0.02)


def test_only_the_grouped_bound_holds_with_few_large_groups():
    rng, new, held = np.random.default_rng(2), np.array([[0.0, 2.0]]), []
    for _ in range(600):
        line = Line.fit(*grouped_rows(rng, 8, 25, 0.4, 0.3))
        bounds = np.ravel([line.textbook_upper(new, AT_95), line.upper(new, AT_95)])
        held.append(ndtr((bounds + 1) / 0.5))
    textbook, grouped = np.mean(held, axis=0)
    assert textbook < 0.9
    assert 0.94 < grouped < 0.96


def test_without_groups_the_two_bounds_are_one():
    X, y, _ = grouped_rows(np.random.default_rng(3), 30, 1, 0.3, 0.3)
    line = Line.fit(X, y)
    assert line.upper(X, AT_95) == pytest.approx(line.textbook_upper(X, AT_95))


def test_a_real_term_is_clearly_better_and_noise_is_not():
    rng = np.random.default_rng(4)
    X, y, groups = grouped_rows(rng, 30, 3, 0.3, 0.3)
    assert is_clearly_better(X, X[:, :1], y, groups)
    assert not is_clearly_better(np.column_stack([X, rng.normal(size=90)]), X, y, groups)
