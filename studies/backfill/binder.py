"""How much binder a mix holds, whichever way the records state it.

The binder's column may be a percentage, an amount, or a ratio either way up. Slag, fly ash and the
like count as binder too, and may have columns of their own.
"""

import re
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from studies.backfill.reading.vocabulary import BINDER, BINDER_PARTS, INGREDIENTS, KINDS
from studies.findings import quoted
from studies.records.columns import read_heading
from studies.records.records import Records, Schema
from studies.records.vocabulary import mentions, plain_words
from wrf.data.encoder import Encoder
from wrf.typing import Floats
from wrf.uncertainty.least_squares import Line

_MEANINGS = {
    "tailings to binder": "a ratio of tailings to binder, so higher is leaner",
    "binder to tailings": "a ratio of binder to tailings, so lower is leaner",
    "fraction": "the binder's share of the solids, so lower is leaner",
    "percent": "the binder's percentage of the solids, so lower is leaner",
    "amount": "an amount of binder, so lower is leaner",
    "inverse": "a ratio to the binder, so higher is leaner",
}
"""Each kind of binder column → how a message describes it."""
_TAILINGS_FIRST = re.compile(r"(?i)(tail|sand|aggreg).*(cem|bind)|\bt\W?[cb]r?\b")
"""Matches the heading of a ratio of tailings to binder, such as `T/C`."""
_BINDER_FIRST = re.compile(r"(?i)(cem|bind).*(tail|sand|aggreg)|\b[cb]\W?[ts]r?\b")
"""Matches the heading of a ratio of binder to tailings or solids, such as `C/T`."""
_WATER = re.compile(r"(?i)water|\bw\W?[cb]r?\b")
_NOT_AN_AMOUNT = rf"{KINDS}|water|w|price|cost|density|tailings?"
"""Words by which a heading with `slag` or the like gives something other than its amount."""
_SHARE_OF_BINDER = r"binder|replace\w*|substitut\w*|blend|share|fraction"
"""Words by which such a heading gives a share of the binder, rather than of the whole mix."""
_ALL_THE_BINDER = r"binder|liant|aglomerante|total|ratio|tailings?|ctr|tcr|c t|t c"
"""Words by which a column holds the whole binder, rather than only the cement."""
_LARGEST_ADDED_PERCENT = 30
"""A part that may be a percentage is read as one of the binder, rather than of the mix, if its
highest value is over both this and three times the binder's highest."""
_LARGEST_BINDER_PERCENT = 40
"""A binder column with no unit, in which more is richer, is a percentage if its highest value is
from 1 to this."""
_AMOUNT_UNITS = set(BINDER.units) - {"%"}
"""A column in one of these, such as t/m³, is no fraction even if its values are under 1."""
_NEARLY_ONE_DOSE = 1.4
"""Doses within this ratio of each other are too alike to show the binder's effect."""


@dataclass(frozen=True)
class Blend:
    """The columns that hold a part of the binder, such as slag, grouped by how they state it."""

    added: list[str] = field(default_factory=list)
    """Amounts that come on top of the binder's column, which holds only the cement."""
    included: list[str] = field(default_factory=list)
    """Amounts that the binder's column already includes."""
    shares: dict[str, float] = field(default_factory=dict)
    """Each column that holds a share of the binder → the value for all of it, 1 or 100."""

    def total(self, rows: pd.DataFrame, column: str) -> pd.Series:
        """The binder's `column` plus the added parts."""
        return rows[column] + rows[self.added].sum(axis=1) if self.added else rows[column]

    def composition(self, rows: pd.DataFrame, column: str) -> pd.DataFrame:
        """Each part's share of the binder. The rest, the main binder, is named `column`."""
        total = self.total(rows, column)
        shares = rows[[*self.added, *self.included]].div(total.where(total > 0), axis=0)
        shares = shares.join(rows[list(self.shares)] / self.shares).fillna(0)
        return shares.assign(**{column: (1 - shares.sum(axis=1)).clip(lower=0).round(6)})


@dataclass(frozen=True)
class Binder:
    """How to read the amount of binder from the records' columns."""

    column: str
    kind: str | None
    """A key of `_MEANINGS`, or None if neither the heading nor the strengths settle it."""
    blend: Blend = field(default_factory=Blend)

    @classmethod
    def of(cls, records: Records) -> Self | None:
        """None if the records have no column of numbers for the binder."""
        column = records.schema.roles.get("binder", "")
        if column not in records.X or column in records.schema.text_inputs:
            return None
        blend = _find_blend(records.X, records.schema)
        return cls(column, _find_kind(records, column, blend.total(records.X, column)), blend)

    @property
    def parts(self) -> list[str]:
        """The columns of slag, fly ash and the like."""
        return [*self.blend.added, *self.blend.included, *self.blend.shares]

    @property
    def is_inverse(self) -> bool:
        """Whether a higher value is a leaner mix."""
        return self.kind in ("tailings to binder", "inverse")

    def share(self, rows: pd.DataFrame) -> Floats | None:
        """Tonnes of binder per tonne of dry solids, or None if the columns do not give that."""
        values = self.blend.total(rows, self.column).to_numpy(dtype=float)
        share_by_kind = {
            "tailings to binder": 1 / (1 + values),
            "binder to tailings": values / (1 + values),
            "fraction": values,
            "percent": values / 100,
        }
        return share_by_kind.get(self.kind or "")

    def amounts(self, rows: pd.DataFrame) -> Floats:
        """Each row's total binder, on a scale on which more is richer."""
        if (share := self.share(rows)) is not None:
            return share
        values = self.blend.total(rows, self.column).to_numpy(dtype=float)
        return 1 / np.maximum(values, 1e-9) if self.kind == "inverse" else values

    def __str__(self) -> str:
        if not self.kind:
            return (
                f"The records do not show which way {self.column!r} is leaner: it never varies, or "
                "strength does not clearly follow it as its header and values imply. Check "
                "--binder-column."
            )
        text = f"{self.column!r} is read as {_MEANINGS[self.kind]}."
        if self.blend.added:
            text += f" Counted as further binder: {quoted(self.blend.added)}."
        if included_parts := [*self.blend.included, *self.blend.shares]:
            text += f" Read as part of that binder: {quoted(included_parts)}."
        return text


def is_ingredient(column: str, schema: Schema) -> bool:
    """Whether a heading names something that goes into the mix. Of the tailings' columns, only
    their amount counts."""
    words = plain_words(column)
    if mentions(words, INGREDIENTS):
        return not mentions(words, "tailings?")
    is_tailings = read_heading(column).stem in ("tailing", "tailings", "tailings content")
    return is_tailings and column in schema.units


def _find_blend(X: pd.DataFrame, schema: Schema) -> Blend:
    """Slag is added to a column of cement, whereas a column of all the binder includes it."""
    column = schema.roles["binder"]
    parts = [
        name
        for name in _other_numeric_inputs(schema)
        if mentions(plain_words(name), BINDER_PARTS)
        if not mentions(plain_words(name), _NOT_AN_AMOUNT)
    ]
    is_only_cement = not mentions(plain_words(column), _ALL_THE_BINDER)
    in_same_unit = [name for name in parts if schema.units.get(name) == schema.units.get(column)]
    parts_add_up = bool(np.allclose(X[in_same_unit].sum(axis=1), X[column], rtol=0.02))
    blend = Blend()
    for name in parts:
        largest, unit = X[name].max(), schema.units.get(name)
        is_large = largest > max(_LARGEST_ADDED_PERCENT, 3 * X[column].max())
        may_be_share = unit in (None, "%") and largest <= 100
        is_share = may_be_share and (is_large or mentions(plain_words(name), _SHARE_OF_BINDER))
        if name in in_same_unit and is_only_cement and not is_share:
            blend.added.append(name)
        elif name in in_same_unit and not is_only_cement and (parts_add_up or not may_be_share):
            blend.included.append(name)
        elif may_be_share:
            blend.shares[name] = 1.0 if largest <= 1 and unit is None else 100.0
    return blend


def _find_kind(records: Records, column: str, values: pd.Series) -> str | None:
    """A key of `_MEANINGS`, or None if that is unclear.

    The strengths show which way is richer. The heading and the values give the scale.
    """
    schema, X = records.schema, records.X.assign(**{column: values})
    unit, heading = schema.units.get(column, ""), column.replace("_", " ")
    # An input such as water to cement restates the binder, and would hide the binder's effect.
    ingredients = [each for each in _other_numeric_inputs(schema) if is_ingredient(each, schema)]
    significance = _signed_significance(records, X.drop(columns=ingredients), column)
    # A unit already says that more is richer, so then the strengths need only not contradict it.
    is_contradicted = significance < 0 and values.max() >= _NEARLY_ONE_DOSE * values.min()
    if abs(significance) <= 1 and (is_contradicted or not unit):
        return None
    has_percent_sign = "%" in unit or "%" in heading
    if significance < -1:  # Higher is leaner.
        if has_percent_sign or "kg" in unit:
            return None
        if _WATER.search(heading):
            return "inverse"
        # A ratio of cement to tailings of 1:4 is often written down as 4.
        return "tailings to binder" if values.min() >= 1 else None
    if has_percent_sign:
        return "percent"
    if values.max() < 1 and unit not in _AMOUNT_UNITS:
        names_both = _BINDER_FIRST.search(heading) or _TAILINGS_FIRST.search(heading)
        return "binder to tailings" if names_both else "fraction"
    if _TAILINGS_FIRST.search(heading) and values.min() >= 1:
        return None
    return "percent" if not unit and values.max() <= _LARGEST_BINDER_PERCENT else "amount"


def _other_numeric_inputs(schema: Schema) -> list[str]:
    """The numeric inputs other than the age, the binder and the solids."""
    return [n for n in schema.inputs if n not in (*schema.text_inputs, *schema.roles.values())]


def _signed_significance(records: Records, X: pd.DataFrame, column: str) -> float:
    """The column's slope in a regression of √strength on X, divided by the half-width of its 95%
    interval. So the slope is significant if this is beyond ±1. Positive inputs enter as logs."""
    encoder = Encoder.fit(X)
    matrix = encoder.encode(X)
    # The encoder makes one column of the matrix from this numeric input.
    (position,) = np.flatnonzero(encoder.sources == list(X).index(column))
    if np.ptp(matrix[:, position]) == 0:
        return 0.0
    is_positive = matrix.min(axis=0) > 0
    matrix[:, is_positive] = np.log(matrix[:, is_positive])
    line = Line.fit(matrix - matrix.mean(axis=0), np.sqrt(np.abs(records.y)), records.groups)
    half_widths = np.clip(np.nan_to_num(line.grouped.half_widths(0.95), nan=np.inf), 1e-12, 1e12)
    slopes, half_widths = line.coefficients[1:], half_widths[1:]  # Without the intercept.
    return float(slopes[position] / half_widths[position])
