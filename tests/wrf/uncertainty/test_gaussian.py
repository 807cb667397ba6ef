"""The filter against the textbook formulas, which solve for all rows at once."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import truncnorm

from wrf.uncertainty.censoring import truncated_moments
from wrf.uncertainty.gaussian import GaussianModel
from wrf.uncertainty.gaussian_fitting import Observations
from wrf.uncertainty.gaussian_terms import Labels, Linear, Noise, Term, take

TERMS = [
    Term("line", Linear("x"), 1.0),
    Term("label", Labels("label", 12), 0.3),
    Term("drift", Linear("one"), 0.2, memory=25),
    Term("group", Linear("one"), 0.1, memory=0),
    Term("noise", Noise("one"), 0.2, memory=0),
]


def covariance(rows, times):
    gaps = np.abs(times[:, None] - times)
    shared = np.outer(rows["x"], rows["x"]) + 0.3 * (rows["label"][:, None] == rows["label"])
    return shared + 0.2 * np.exp(-gaps / 25) + 0.1 * (gaps == 0) + 0.2 * np.eye(len(times))


def simulated(count=453):
    rng = np.random.default_rng(0)
    rows = {
        "x": rng.normal(size=count),
        "label": rng.integers(12, size=count),
        "one": np.ones(count),
    }
    times = np.arange(count) // 3
    values = np.linalg.cholesky(covariance(rows, times)) @ rng.normal(size=count)
    return Observations(rows, times, values, np.zeros(count, dtype=int))


def test_batch_by_batch_it_forecasts_as_an_exact_process_does():
    everything = simulated()
    known, whole = everything.take(slice(450)), covariance(everything.rows, everything.times)
    fixed = [replace(term, log_variance_sd=1e-9) for term in TERMS]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wrf.uncertainty.gaussian.fit_variances", lambda *_: (fixed, 99.0))
        patch.setattr("wrf.uncertainty.gaussian_fitting._LOW_SCORE", -9)
        model, scores = GaussianModel.fit(fixed, known, [known.rows, dict(known.rows)])

    def exact(row, earlier):
        gains = np.linalg.solve(whole[:earlier, :earlier], whole[:earlier, row])
        return gains @ everything.values[:earlier], whole[row, row] - gains @ whole[:earlier, row]

    forecast = model.forecast(take(everything.rows, slice(450, 451)), ahead=1)
    found = (forecast.mean.item(), (forecast.noise_variance + forecast.model_variance).item())
    assert found == pytest.approx(exact(450, 450), abs=1e-4)
    for row in (7, 200, 448):
        mean, variance = exact(row, row // 3 * 3)
        expected = (everything.values[row] - mean) / np.sqrt(variance)
        assert scores[:, row] == pytest.approx([expected, expected], abs=1e-3)


@pytest.mark.parametrize("censored", [False, True])
def test_it_learns_the_variances_and_the_line(censored):
    evidence = simulated()
    line = np.polyfit(evidence.rows["x"], evidence.values, 1)[0]
    if censored:
        low, high = np.quantile(evidence.values, [0.3, 0.85])
        sides = (evidence.values > high).astype(int) - (evidence.values < low)
        evidence = replace(evidence, values=evidence.values.clip(low, high), censoring=sides)
    model, _ = GaussianModel.fit(
        [replace(t, variance=0.05) for t in TERMS], evidence, [evidence.rows]
    )
    assert model.terms[-1].variance == pytest.approx(0.2, rel=0.25)
    assert model.coefficient("line") == pytest.approx(line, abs=0.06)


@pytest.mark.parametrize(("edge", "side"), [(0.5, 1), (0.5, -1), (30.0, 1), (-30.0, 1)])
def test_truncated_moments_are_scipys(edge, side):
    ends = sorted([(edge - 1) / 2, side * np.inf])
    found = truncated_moments(*map(np.array, ([1.0], [4.0], [edge], [side])))
    assert np.ravel(found) == pytest.approx(truncnorm.stats(*ends, loc=1, scale=2), rel=1e-5)


def test_a_low_row_counts_the_same_however_low_it_is_and_a_high_one_in_full():
    evidence = simulated(90)

    def forecast(shift):
        moved = replace(evidence, values=evidence.values + shift * (np.arange(90) == 88))
        model, _ = GaussianModel.fit(TERMS, moved, [moved.rows])
        return model.forecast(take(moved.rows, slice(88, 89)), ahead=1).mean.item()

    assert forecast(-6) == pytest.approx(forecast(-3), abs=0.03)
    assert forecast(6) > forecast(3) + 0.1
