"""Which way up the binder column is, and how much binder a mix holds."""

import re
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from studies.backfill.programme import is_ingredient
from studies.backfill.reading.vocabulary import BINDER_PARTS
from studies.findings import quoted
from studies.records.records import Records, Schema
from studies.records.vocabulary import mentions, plain_words
from wrf.data.encoder import Encoder
from wrf.typing import Floats
from wrf.uncertainty.least_squares import Line

# JOINED blends: Slag, fly ash and the like, which count as binder.

_NO_AMOUNT = r"grade|type|class|strength|fineness|blaine|water|w|price|cost|density|tailings?"
_OF_THE_BINDER = r"binder|replace\w*|substitut\w*|blend|share|fraction"
_ALL_THE_BINDER = r"binder|liant|aglomerante|total"
_LARGEST_ADDED_PERCENT = 30


@dataclass(frozen=True)
class Blend:
    """The columns that hold a part of the binder, by how they state it."""

    added: list[str] = field(default_factory=list)
    """Beside the cement in the binder column, and in its unit."""
    included: list[str] = field(default_factory=list)
    """In the unit of the binder column, which has already counted them."""
    shares: dict[str, float] = field(default_factory=dict)
    """A column of shares of the binder → the value that stands for all of it."""

    @property
    def parts(self) -> list[str]:
        return [*self.added, *self.included, *self.shares]

    def total(self, rows: pd.DataFrame, column: str) -> pd.Series:
        """The binder column with all that is added to it."""
        return rows[column] + rows[self.added].sum(axis=1) if self.added else rows[column]

    def make_up(self, rows: pd.DataFrame, column: str) -> pd.DataFrame:
        """Each part's share of the binder. What is left stands under `column`."""
        total = self.total(rows, column)
        amounts = rows[[*self.added, *self.included]].div(total.where(total > 0), axis=0)
        shares = amounts.join(rows[list(self.shares)] / self.shares).fillna(0)
        return shares.assign(**{column: (1 - shares.sum(axis=1)).clip(lower=0).round(6)})

    def __str__(self) -> str:
        sentences = []
        if self.added:
            sentences.append(f"Counted as further binder: {quoted(self.added)}.")
        if within := [*self.included, *self.shares]:
            sentences.append(f"Read as part of that binder: {quoted(within)}.")
        return " ".join(sentences)


def find_blend(X: pd.DataFrame, schema: Schema) -> Blend:
    """A cement column has its slag added to it. A column of all the binder already holds it."""
    column = schema.roles["binder"]
    unit, words = schema.units.get(column), plain_words(column)
    parts = [
        name
        for name in schema.inputs
        if name not in (*schema.text_inputs, *schema.roles.values())
        if mentions(plain_words(name), BINDER_PARTS) and not mentions(plain_words(name), _NO_AMOUNT)
    ]
    is_cement = not mentions(words, f"{_ALL_THE_BINDER}|ratio|tailings?|ctr|tcr|c t|t c")
    alike = [name for name in parts if schema.units.get(name) == unit]
    adds_up = bool(np.allclose(X[alike].sum(axis=1), X[column], rtol=0.02))
    blend = Blend()
    for name in parts:
        largest, theirs = X[name].max(), schema.units.get(name)
        is_large = largest > max(_LARGEST_ADDED_PERCENT, 3 * X[column].max())
        may_be_share = theirs in (None, "%") and largest <= 100
        is_share = may_be_share and (is_large or mentions(plain_words(name), _OF_THE_BINDER))
        if name in alike and is_cement and not is_share:
            blend.added.append(name)
        elif name in alike and not is_cement and (adds_up or not may_be_share):
            blend.included.append(name)
        elif may_be_share:
            blend.shares[name] = 1.0 if largest <= 1 and theirs is None else 100.0
    return blend


# JOINED binder: Which way up the binder column is, and how much binder a mix holds.

_TAILINGS_FIRST = re.compile(r"(tail|sand|aggreg).*(cem|bind)|\bt\W?[cb]r?\b", re.IGNORECASE)
_BINDER_FIRST = re.compile(r"(cem|bind).*(tail|sand|aggreg)|\b[cb]\W?[ts]r?\b", re.IGNORECASE)
_WATER = re.compile(r"water|\bw\W?[cb]r?\b", re.IGNORECASE)

_NEARLY_ONE_DOSE = 1.4

_MEANINGS = {
    "tailings to binder": "a ratio of tailings to binder, so higher is leaner",
    "binder to tailings": "a ratio of binder to tailings, so lower is leaner",
    "fraction": "the binder's share of the solids, so lower is leaner",
    "percent": "the binder's percentage of the solids, so lower is leaner",
    "amount": "an amount of binder, so lower is leaner",
    "inverse": "a ratio to the binder, so higher is leaner",
}


@dataclass(frozen=True)
class Binder:
    column: str
    kind: str | None
    """A key of `_MEANINGS`, or None if the header and the strengths do not settle it."""

    blend: Blend = field(default_factory=Blend)

    @classmethod
    def of(cls, records: Records) -> Self | None:
        """The strengths tell which way is richer. The header and the values tell the scale."""
        column = records.schema.roles.get("binder", "")
        if column not in records.X or column in records.schema.text_inputs:
            return None
        blend, unit = find_blend(records.X, records.schema), records.schema.units.get(column, "")
        values, name = blend.total(records.X, column), column.replace("_", " ")
        effect = _effect(records, column, values)
        # A unit leaves no doubt about the way up, so then the strengths need only not deny it.
        is_plain = unit and (effect >= 0 or values.max() < _NEARLY_ONE_DOSE * values.min())
        richer = np.sign(effect) if abs(effect) > 1 else int(bool(is_plain))
        ratio = "%" not in unit and "%" not in name
        if richer == 0:
            kind = None
        elif richer < 0:
            # Cement to tailings of 1:4 is often written down as 4.
            plausible = ratio and "kg" not in unit and (values.min() >= 1 or _WATER.search(name))
            kind = (
                ("inverse" if _WATER.search(name) else "tailings to binder") if plausible else None
            )
        elif ratio and _TAILINGS_FIRST.search(name) and values.min() >= 1:
            kind = None
        elif values.max() < 1 and ratio:
            as_ratio = _BINDER_FIRST.search(name) or _TAILINGS_FIRST.search(name)
            kind = "binder to tailings" if as_ratio else "fraction"
        else:
            kind = "percent" if not ratio or (not unit and values.max() <= 40) else "amount"
        return cls(column, kind, blend)

    @property
    def parts(self) -> list[str]:
        """The columns of slag, fly ash and the like."""
        return self.blend.parts

    @property
    def is_inverse(self) -> bool:
        """Whether a higher value is a leaner mix."""
        return self.kind in ("tailings to binder", "inverse")

    def share(self, rows: pd.DataFrame) -> Floats | None:
        """Tonnes of binder per tonne of dry solids, if the columns tell that."""
        values = self.blend.total(rows, self.column).to_numpy(dtype=float)
        shares = {
            "tailings to binder": 1 / (1 + values),
            "binder to tailings": values / (1 + values),
            "fraction": values,
            "percent": values / 100,
        }
        return shares.get(self.kind or "")

    def amounts(self, rows: pd.DataFrame) -> Floats:
        """All of each row's binder, on a scale on which more is richer if the way up is known."""
        if (share := self.share(rows)) is not None:
            return share
        values = self.blend.total(rows, self.column).to_numpy(dtype=float)
        return 1 / np.maximum(values, 1e-9) if self.kind == "inverse" else values

    def __str__(self) -> str:
        if self.kind:
            return f"{self.column!r} is read as {_MEANINGS[self.kind]}. {self.blend}".strip()
        return (
            f"The records do not show which way {self.column!r} is leaner: it never varies, or "
            "strength does not clearly follow it as its header and values imply. Check "
            "--binder-column."
        )


def _effect(records: Records, column: str, values: pd.Series) -> float:
    """The binder's effect on strength, over its uncertainty, with other inputs held equal."""
    schema, X = records.schema, records.X.assign(**{column: values})
    held = {*schema.roles.values(), *schema.text_inputs}
    # Amounts such as water to cement restate the binder, and holding them equal hides its effect.
    apart = [name for name in schema.inputs if name in held or not is_ingredient(name, schema)]
    effect = _effect_among(records, X[apart], column)
    return effect if abs(effect) > 1 else _effect_among(records, X, column)


def _effect_among(records: Records, X: pd.DataFrame, column: str) -> float:
    encoder = Encoder.fit(X)
    matrix = encoder.encode(X)
    (position,) = np.flatnonzero(encoder.sources == list(X).index(column))
    if np.ptp(matrix[:, position]) == 0:
        return 0.0
    positive = matrix.min(axis=0) > 0
    matrix[:, positive] = np.log(matrix[:, positive])
    line = Line.fit(matrix - matrix.mean(axis=0), np.sqrt(np.abs(records.y)), records.groups)
    doubt = np.clip(np.nan_to_num(line.grouped.half_widths(0.95), nan=np.inf), 1e-12, 1e12)
    return float(line.coefficients[1 + position] / doubt[1 + position])
