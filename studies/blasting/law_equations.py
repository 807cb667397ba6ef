"""The site laws as engineers quote them: K, b, their intervals and the 95% line.

D is the distance and Q is the charge per delay. The 95% line is the median line, raised so that 95%
of readings are expected to lie under it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting.model.laws import Law, scaled_distance_terms
from studies.blasting.model.scale import LogScale
from studies.blasting.site import Site
from studies.records.records import Records
from wrf.text import number_text
from wrf.typing import Floats


@dataclass(frozen=True)
class QuotedLine:
    """`reading = K · D^−b · Q^a`, in the records' units. In dB, `K + 20·log₁₀(D^−b · Q^a)`.

    Its numbers are rounded, so that a reader can repeat a calculation from the printed line.
    """

    K: float
    b: float
    a: float

    @classmethod
    def rounded(cls, scale: LogScale, intercept: float, b: float, a: float) -> Self:
        """`intercept` is the log reading at a distance and charge of 1. The caller rounds `b`."""
        return cls(float(f"{scale.from_log(np.array(intercept)):.4g}"), b, round(a, 3))

    @classmethod
    def of(cls, scale: LogScale, law: Law, margin: float) -> Self:
        """The law's median line, raised by `margin` in logs."""
        intercept, *exponents = law.line.coefficients
        distance_exponent, charge_exponent = (law.terms @ exponents).tolist()
        return cls.rounded(scale, intercept + margin, round(-distance_exponent, 3), charge_exponent)

    def log_readings(self, scale: LogScale, log_shots: Floats) -> Floats:
        """The log reading at rows of (log distance, log charge)."""
        return scale.to_log(np.array(self.K)) + log_shots @ [-self.b, self.a]

    def text(self, scale: LogScale) -> str:
        right_side = _right_side(scale, self.K, f"D^{-self.b:g} · Q^{self.a:g}")
        reading_label = scale.schema.label(scale.schema.target)
        return f"{reading_label} = {right_side}, {_symbol_definitions(scale)}"


@dataclass(frozen=True)
class Form:
    """A published form of the attenuation law."""

    name: str
    formula: str
    terms: Floats
    """The matrix that turns (log distance, log charge) into the law's regressors. Their fitted
    exponents are −b and then, in the general law, a."""


_PUBLISHED_FORMS = (
    Form("USBM (square root)", "K·(D/Q^½)^−b", scaled_distance_terms(1 / 2)),
    Form("Ambraseys–Hendron (cube root)", "K·(D/Q^⅓)^−b", scaled_distance_terms(1 / 3)),
    Form("Langefors–Kihlström", "K·(Q/D^1.5)^(b/2)", 0.75 * scaled_distance_terms(2 / 3)),
    Form("Indian standard", "K·(Q^⅔/D)^b", scaled_distance_terms(2 / 3)),
)
_GENERAL_FORM = Form("General", "K·D^−b·Q^a", np.eye(2))


def fit_forms(site: Site, records: Records) -> list[tuple[Form, Law]]:
    """Fit the study's scaled-distance form and, if both distance and charge varied, the rest."""
    scaling = site.laws.scaling
    terms = scaled_distance_terms(scaling)
    matching_forms = (form for form in _PUBLISHED_FORMS if np.allclose(form.terms, terms))
    study_form = next(matching_forms, Form("Scaled distance", f"K·(D/Q^{scaling:.3g})^−b", terms))
    other_forms = [form for form in (*_PUBLISHED_FORMS, _GENERAL_FORM) if form is not study_form]
    forms = [study_form, *other_forms] if all(site.laws.varied) else [study_form]
    return [(form, Law.fit(form.terms, records)) for form in forms]


def law_estimates(site: Site, records: Records) -> pd.DataFrame:
    """A row for each form, with its estimates and their 95% intervals.

    The fit is by least squares, or by Tobit regression if any reading is censored.
    The 95% line's K is given twice: for independent rows, and with a random effect for each blast.
    """
    scale, log_shots = site.scale, site.scale.log_distance_and_charge(records.X)
    table_rows = []
    for form, law in fit_forms(site, records):
        line, mean_regressors = law.line, log_shots.mean(axis=0, keepdims=True) @ law.terms
        # Rows: the coefficients, then the two ends of their 95% intervals.
        estimates = line.coefficients + np.outer([0, -1, 1], line.textbook.half_widths(0.95))
        explained_variance = law.median(log_shots).var()
        residual_variance = line.textbook.variance * line.textbook.freedom / len(log_shots)
        total_variance = max(explained_variance + residual_variance, 1e-300)
        grouped_bound = line.upper(mean_regressors, np.array([0.95])).item()
        grouped_margin = grouped_bound - line.predict(mean_regressors).item()
        intercept = line.coefficients[0]
        a_estimates = estimates[:, 2] if form is _GENERAL_FORM else np.full(3, np.nan)
        table_rows.append(
            {
                "law": form.name,
                "form": form.formula,
                **_columns_for("K", scale.from_log(estimates[:, 0])),
                **_columns_for("b", -estimates[:, 1]),
                **_columns_for("a", a_estimates),
                "R² in logs": explained_variance / total_variance,
                "scatter in ln": np.sqrt(line.textbook.variance),
                "K of the 95% line": scale.from_log(intercept + law.margin),
                "K of the 95% line, with a blast effect": scale.from_log(
                    intercept + grouped_margin
                ),
            }
        )
    return pd.DataFrame(table_rows)


def formatted_law_table(numbers: pd.DataFrame) -> pd.DataFrame:
    """The table from `law_estimates` as it is shown, with each interval beside its estimate."""

    def with_interval(symbol: str) -> list[str]:
        rows = numbers[[symbol, f"{symbol} low (95%)", f"{symbol} high (95%)"]].to_numpy()
        return [
            "" if np.isnan(row[0]) else "{} ({} to {})".format(*map(number_text, row))
            for row in rows
        ]

    columns = {
        "median K (95% interval)": with_interval("K"),
        "95% K": numbers["K of the 95% line"],
        "95% K, blast effect": numbers["K of the 95% line, with a blast effect"],
        "b (95% interval)": with_interval("b"),
        "a (95% interval)": with_interval("a"),
    }
    return numbers[["law", "form"]].assign(**columns).join(numbers[["R² in logs", "scatter in ln"]])


def median_and_95_sentence(scale: LogScale, law: Law) -> str:
    """A sentence with the law's median and its 95% line."""
    intercept, *exponents = law.line.coefficients
    if len(exponents) == 2:
        powers = f"D^{exponents[0]:.3f} · Q^{exponents[1]:.3f}"
    else:
        powers = f"(D/Q^{-law.terms[1, 0]:.3g})^{exponents[0]:.3f}"
    median_text = _right_side(scale, float(scale.from_log(intercept)), powers)
    upper_text = _right_side(scale, float(scale.from_log(intercept + law.margin)), powers)
    return (
        f"The site law's median is {scale.schema.label(scale.schema.target)} = {median_text} and "
        f"its 95% line is {upper_text}, {_symbol_definitions(scale)}."
    )


def _columns_for(symbol: str, value_and_ends: Floats) -> dict[str, float]:
    value, (low, high) = value_and_ends[0], sorted(value_and_ends[1:])
    return {symbol: value, f"{symbol} low (95%)": low, f"{symbol} high (95%)": high}


def _right_side(scale: LogScale, K: float, powers: str) -> str:
    """The right-hand side of a law's equation, as text."""
    return f"{K:.1f} + 20·log₁₀({powers})" if scale.in_decibels else f"{number_text(K)} · {powers}"


def _symbol_definitions(scale: LogScale) -> str:
    label = scale.schema.label
    return f"where D is {label(scale.distance)} and Q is {label(scale.charge)}"
