"""Slag, fly ash and the like, which count as binder."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from studies.backfill.reading.ingredients import BINDER_PARTS
from studies.records.headings import plain_words
from studies.records.layout import mentions
from studies.records.model import Schema
from studies.records.roles import quoted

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
