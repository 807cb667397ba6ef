from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from driving import fitted
from scipy.optimize import minimize
from scipy.stats import norm

from benchmarks.site_model.known_site import KnownSite
from studies.blasting.field import SiteLawRegressor
from studies.blasting.law_equations import (
    fit_forms,
    formatted_law_table,
    law_estimates,
    median_and_95_sentence,
)
from studies.blasting.model.laws import Law, scaled_distance_terms
from studies.ppv import STUDY
from studies.records.reading import read_records

CLEAN = read_records(Path(__file__).parents[2] / "data" / "clean.csv", STUDY.layout)
SITE = fitted(CLEAN).site
D, Q = CLEAN.X["Distance (m)"], CLEAN.X["Charge per delay (kg)"]
# What b, and then a, multiply in each law as it is published.
TERMS = {
    "USBM (square root)": [-np.log(D / Q**0.5)],
    "Ambraseys–Hendron (cube root)": [-np.log(D / Q ** (1 / 3))],
    "Langefors–Kihlström": [np.log(Q / D**1.5) / 2],
    "Indian standard": [np.log(Q ** (2 / 3) / D)],
    "General": [-np.log(D), np.log(Q)],
}


@pytest.mark.parametrize("name", TERMS)
def test_each_law_and_its_bound_are_statsmodels(name):
    reference = sm.OLS(np.log(CLEAN.y), sm.add_constant(np.column_stack(TERMS[name]))).fit()
    (law,) = (law for form, law in fit_forms(SITE, CLEAN) if form.name == name)
    signs = [1, -1, 1][: len(reference.params)]
    assert law.line.coefficients * signs == pytest.approx(reference.params, abs=1e-8)
    upper = law.line.textbook_upper(
        SITE.scale.log_distance_and_charge(CLEAN.X) @ law.terms, np.array([0.95])
    )
    expected = reference.get_prediction().conf_int(obs=True, alpha=0.1)[:, 1]
    assert upper[:, 0] == pytest.approx(expected, abs=1e-8)

    low, high = reference.conf_int()[1]
    quoted = (
        formatted_law_table(law_estimates(SITE, CLEAN))
        .set_index("law")
        .loc[name, "b (95% interval)"]
    )
    assert quoted == f"{reference.params[1]:.4g} ({low:.4g} to {high:.4g})"


def test_the_site_law_is_quoted_with_its_units():
    assert median_and_95_sentence(SITE.scale, SITE.laws.chosen).startswith(
        "The site law's median is PPV (mm/s) = 765.7 · (D/Q^0.5)^-1.526 and its 95% line is"
    )


@pytest.mark.parametrize(("exponent", "general"), [(0.75, False), (0.3, True)])
def test_the_general_law_is_chosen_only_when_clearly_better(exponent, general):
    site = fitted(KnownSite(80, 3, charge_exponent=exponent).records(0)).site
    assert (site.laws.chosen is site.laws.general) == general
    assert ("(D/Q^0.5)" in median_and_95_sentence(site.scale, site.laws.chosen)) != general


def test_the_site_law_predicts_the_mean_not_the_median():
    site = KnownSite(4000, 1, own_scatter=0.7)
    records = site.records(0)
    predicted = SiteLawRegressor(records.schema).fit(records.X, records.y).predict(records.X)
    ratio = np.median(predicted / site.median(*records.X.to_numpy().T))
    assert ratio == pytest.approx(np.exp((0.7**2 + 0.2**2) / 2), rel=0.03)


def test_with_censored_readings_the_quoted_law_is_the_likeliest():
    records = KnownSite(100, 3).records(0)
    low, high = np.quantile(records.y, [0.3, 0.9])
    sides = (records.y > high).astype(int) - (records.y < low)
    records = replace(records, y=records.y.clip(low, high), censoring=sides)
    scaled = np.log(records.X["distance"] / records.X["charge"] ** 0.5).to_numpy()

    def misfit(guess):
        scores = (np.log(records.y) - guess[0] - guess[1] * scaled) / guess[2]
        measured = norm.logpdf(scores) - np.log(guess[2])
        return -np.where(sides == 0, measured, norm.logcdf(-sides * scores)).sum()

    *line, scatter = minimize(misfit, [6, -1.4, 0.4], method="Nelder-Mead").x
    law = Law.fit(scaled_distance_terms(0.5), records).line
    assert law.coefficients == pytest.approx(line, abs=1e-3)
    assert law.textbook.variance**0.5 == pytest.approx(scatter, rel=0.01)
