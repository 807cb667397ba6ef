"""The site laws as engineers quote them: K, b, their intervals and the 95% line."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting.model.laws import Law, scaled_distance
from studies.blasting.model.scale import LogScale
from studies.blasting.site_summary import Site
from studies.records.records import Records
from wrf.text import plain
from wrf.typing import Floats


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
    usable = forms(site.laws.scaling)[: None if all(site.laws.varied) else 1]
    return [(form, Law.fit(form.terms, records)) for form in usable]


def law_table(numbers: pd.DataFrame) -> pd.DataFrame:
    """`law_numbers` for reading, with each interval beside its estimate."""
    table = numbers.copy()
    for symbol in ("K", "b", "a"):
        columns = list(_estimate(symbol, np.zeros(3)))
        spans = numbers[columns].to_numpy()
        table[symbol] = ["" if np.isnan(span[0]) else _with_interval(span) for span in spans]
        table = table.drop(columns=columns[1:]).rename(columns={symbol: f"{symbol} (95% interval)"})
    shorter = {"K of the 95% line": "95% K", "the same, with a blast effect": "95% K, blast effect"}
    # A median stands beside its 95% line.
    first = ["law", "form", "K (95% interval)", *shorter]
    table = table[[*first, *table.columns.drop(first)]]
    return table.rename(columns={"K (95% interval)": "median K (95% interval)", **shorter})


def _estimate(symbol: str, span: Floats) -> dict[str, float]:
    low, high = sorted(span[1:])
    return {symbol: span[0], f"{symbol} low (95%)": low, f"{symbol} high (95%)": high}


def law_numbers(site: Site, records: Records) -> pd.DataFrame:
    """Least-squares figures, as a spreadsheet gives them, and K₉₅ with the blast effect too."""
    shots = site.scale.shots(records.X)
    rows = []
    for form, law in fit_forms(site, records):
        line, centre = law.line, shots.mean(axis=0, keepdims=True) @ law.terms
        spans = line.coefficients + np.outer([0, -1, 1], line.textbook.half_widths(0.95))
        scatter = np.sqrt(line.textbook.variance)
        explained, left = law.median(shots).var(), scatter**2 * line.textbook.freedom / len(shots)
        wider = line.upper(centre, np.array([0.95])).item() - line.predict(centre).item()
        margins = np.array([law.margin, wider])
        upper = site.scale.reading(line.coefficients[0] + margins)
        rows.append(
            {
                "law": form.name,
                "form": form.formula,
                **_estimate("K", site.scale.reading(spans[:, 0])),
                **_estimate("b", -spans[:, 1]),
                **_estimate("a", spans[:, 2] if spans.shape[1] > 2 else np.full(3, np.nan)),
                "R² in logs": explained / max(explained + left, 1e-300),
                "scatter in ln": scatter,
                "K of the 95% line": upper[0],
                "the same, with a blast effect": upper[1],
            }
        )
    return pd.DataFrame(rows)


@dataclass(frozen=True)
class QuotedLine:
    """`reading = K · D^−b · Q^a`, in the records' units. In dB, `K + 20·log₁₀(D^−b · Q^a)`."""

    K: float
    b: float
    a: float

    @classmethod
    def of(cls, scale: LogScale, law: Law, margin: float) -> Self:
        """The law, raised by `margin`, in the very digits that are printed."""
        constant, *exponents = law.line.coefficients
        by_distance, by_charge = law.terms @ exponents
        K = float(scale.reading(constant + margin))
        return cls(float(f"{K:.4g}"), round(-float(by_distance), 3), round(float(by_charge), 3))

    def level(self, scale: LogScale, shots: Floats) -> Floats:
        return scale.level(np.array(self.K)) + shots @ [-self.b, self.a]

    def text(self, scale: LogScale) -> str:
        right = _right_side(scale, self.K, f"D^{-self.b:g} · Q^{self.a:g}")
        return f"{scale.schema.label(scale.schema.target)} = {right}, {_symbols(scale)}"


def both_lines(scale: LogScale, law: Law) -> str:
    """A sentence with the law's median and its 95% line."""
    constant, *exponents = law.line.coefficients
    if len(exponents) == 2:
        body = f"D^{exponents[0]:.3f} · Q^{exponents[1]:.3f}"
    else:
        body = f"(D/Q^{-law.terms[1, 0]:.3g})^{exponents[0]:.3f}"
    median, upper = (
        _right_side(scale, float(scale.reading(level)), body)
        for level in (constant, constant + law.margin)
    )
    return (
        f"The site law's median is {scale.schema.label(scale.schema.target)} = {median} and its 95% "
        f"line is {upper}, {_symbols(scale)}."
    )


def _right_side(scale: LogScale, K: float, body: str) -> str:
    return f"{K:.1f} + 20·log₁₀({body})" if scale.in_decibels else f"{plain(K)} · {body}"


def _symbols(scale: LogScale) -> str:
    label = scale.schema.label
    return f"where D is {label(scale.distance)} and Q is {label(scale.charge)}"


def _with_interval(values: Floats) -> str:
    value, *ends = values
    return f"{plain(value)} ({plain(min(ends))} to {plain(max(ends))})"
