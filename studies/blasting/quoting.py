"""The site laws as engineers quote them: K, b, their intervals and the 95% line."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from studies.blasting.bound import Site
from studies.blasting.laws import Law, scaled_distance
from studies.records.model import Records
from wrf.data.arrays import Floats


@dataclass(frozen=True)
class Form:
    name: str
    formula: str
    terms: Floats
    """Such that the exponents are −b and then, in the general law, a."""


def forms(scaling: float) -> list[Form]:
    """The study's own scaled-distance law comes first."""
    known = [
        Form("USBM (square root)", "K·(D/Q^½)^−b", scaled_distance(1 / 2)),
        Form("Ambraseys–Hendron (cube root)", "K·(D/Q^⅓)^−b", scaled_distance(1 / 3)),
        Form("Langefors–Kihlström", "K·(Q/D^1.5)^(b/2)", 0.75 * scaled_distance(2 / 3)),
        Form("Indian standard", "K·(Q^⅔/D)^b", scaled_distance(2 / 3)),
    ]
    own = Form("Scaled distance", f"K·(D/Q^{scaling:.3g})^−b", scaled_distance(scaling))
    own = next((form for form in known if np.allclose(form.terms, own.terms)), own)
    others = [form for form in known if form is not own]
    return [own, *others, Form("General", "K·D^−b·Q^a", np.eye(2))]


def fit_forms(site: Site, records: Records) -> list[tuple[Form, Law]]:
    shots, levels = site.logs.shots(records.X), site.logs.level(records.y)
    usable = forms(site.laws.scaling)[: None if all(site.laws.varied) else 1]
    return [(form, Law.fit(form.terms, shots, levels, records.groups)) for form in usable]


def law_table(site: Site, records: Records) -> pd.DataFrame:
    """Least-squares figures, as a spreadsheet gives them, and K₉₅ with the blast effect too."""
    shots, levels = site.logs.shots(records.X), site.logs.level(records.y)
    rows = []
    for form, law in fit_forms(site, records):
        line, centre = law.line, shots.mean(axis=0, keepdims=True) @ law.terms
        spans = line.coefficients + np.outer([0, -1, 1], line.textbook.half_widths(0.95))
        scatter = np.sqrt(line.textbook.variance)
        wider = line.upper(centre, np.array([0.95])).item() - line.predict(centre).item()
        margins = np.array([stdtrit(line.textbook.freedom, 0.95) * scatter, wider])
        upper = site.logs.reading(line.coefficients[0] + margins)
        rows.append(
            {
                "law": form.name,
                "form": form.formula,
                "K (95% interval)": _with_interval(site.logs.reading(spans[:, 0])),
                "b (95% interval)": _with_interval(-spans[:, 1]),
                "a (95% interval)": _with_interval(spans[:, 2]) if spans.shape[1] > 2 else "",
                "R² in logs": 1 - np.var(levels - law.median(shots)) / max(levels.var(), 1e-300),
                "scatter in ln": scatter,
                "K of the 95% line": upper[0],
                "the same, with a blast effect": upper[1],
            }
        )
    return pd.DataFrame(rows)


def formula(site: Site) -> str:
    """The chosen law with its numbers and units."""
    law, logs = site.laws.chosen, site.logs
    constant, *exponents = law.line.coefficients
    if len(exponents) == 2:
        body = f"D^{exponents[0]:.3f} · Q^{exponents[1]:.3f}"
    else:
        body = f"(D/Q^{site.laws.scaling:.3g})^{exponents[0]:.3f}"
    K = float(logs.reading(constant))
    right = f"{K:.1f} + 20·log₁₀({body})" if logs.in_decibels else f"{_figure(K)} · {body}"
    label = logs.schema.label
    return (
        f"{label(logs.schema.target)} = {right}, "
        f"where D is {label(logs.distance)} and Q is {label(logs.charge)}"
    )


def _figure(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= value < 1e7 else f"{value:.4g}"


def _with_interval(values: Floats) -> str:
    value, *ends = values
    return f"{_figure(value)} ({_figure(min(ends))} to {_figure(max(ends))})"
