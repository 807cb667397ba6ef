"""Rows that each have a limit of their own, and measured readings against their limits."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting.limits.frequencies import PlannedLimits, on_frequencies
from studies.blasting.limits.limit import Limit
from studies.blasting.limits.reading import read_limit
from studies.blasting.limits.row_remarks import on_larger_charges
from studies.blasting.limits.stated import (
    FREQUENCY,
    LIMIT,
    OTHER_LIMIT,
    READING,
    SIDE,
    STATED,
    WRITTEN,
    read_stated,
)
from studies.findings import Finding, detail, require_settled
from studies.questions.given import FIRST_LINE
from studies.records.model import Schema
from studies.records.rules import Sheet
from wrf.data.arrays import Bools, Floats, Ints
from wrf.errors import InputError
from wrf.tables.reading import understand_table
from wrf.tables.table import Column

COMPLIES, EXCEEDS, UNDECIDED = "complies", "exceeds", "undecided"
_ROUNDING = 1e-9  # so that 0.5 in/s meets 12.7 mm/s


def judged(readings: Floats, sides: Floats, limits: Floats) -> np.ndarray:
    """A reading that is only a bound complies or exceeds only where that is certain."""
    over = readings > limits * (1 + _ROUNDING)
    at_least = readings >= limits * (1 - _ROUNDING)
    complies = (sides <= 0) & np.isfinite(readings) & ~over
    exceeds = np.where(sides > 0, at_least, over & (sides == 0))
    return np.select([complies, exceeds], [COMPLIES, EXCEEDS], UNDECIDED).astype(object)


def with_own_limits(asked: Limit, texts: pd.Series, schema: Schema) -> list[tuple[Limit, Ints]]:
    """Each different limit, with the positions of the rows that have it."""
    found = []
    for text, rows in texts.groupby(texts.to_numpy(), sort=False).indices.items():
        try:
            found.append((asked.joined(read_limit(text or None, schema)), rows))
        except InputError as mistake:
            raise InputError(f"The limit of row {rows[0] + 1} is wrong. {mistake}") from None
    return found


@dataclass(frozen=True)
class StatedRows:
    """Planned rows, with the limit that was asked for and whatever each row states itself."""

    stated: pd.DataFrame
    limits: list[tuple[Limit, Ints]]

    @classmethod
    def of(cls, X: pd.DataFrame, schema: Schema, asked: Limit) -> Self:
        stated = _stated_in(X, schema).reindex(columns=list(STATED))
        return cls(stated, with_own_limits(asked, stated[LIMIT].astype(object).fillna(""), schema))

    def with_limit(self, limit: Limit, rows: Bools) -> Self:
        """With one more limit, on those rows alone."""
        parts = [
            part
            for own, at in self.limits
            for part in ((own.joined(limit), at[rows[at]]), (own, at[~rows[at]]))
        ]
        return replace(self, limits=[part for part in parts if len(part[1])])

    @property
    def any_limit(self) -> bool:
        return any(limit.clauses for limit, _ in self.limits)

    @property
    def other_limits(self) -> np.ndarray:
        """Each row's own on the other reading, airblast or vibration; empty where it has none."""
        return self.stated[OTHER_LIMIT].astype(object).fillna("").to_numpy()

    def values(self, distances: Floats, bands: Floats, outside: Bools) -> Floats:
        """Each row's limit; NaN where it has none."""
        values, own = np.empty(len(distances)), self.stated[FREQUENCY].to_numpy(dtype=float)
        for limit, rows in self.limits:
            planned = PlannedLimits.of(limit, distances[rows], bands[rows]).where(outside[rows])
            at_own = limit.at(distances[rows], own[rows])
            if limit.frequency:
                at_own = np.minimum(at_own, planned)
            values[rows] = np.where(np.isnan(own[rows]), planned, at_own)
        return np.where(np.isfinite(values), values, np.nan)

    def measured(self, limits: Floats) -> np.ndarray:
        """How each row's measured reading stands; empty where it has none, or no limit."""
        readings, sides = self.stated[[READING, SIDE]].to_numpy(dtype=float).T
        is_written = (self.stated[WRITTEN].astype(object).fillna("") != "").to_numpy()
        given = (is_written | np.isfinite(readings) | (np.abs(sides) > 0)) & np.isfinite(limits)
        return np.where(given, judged(readings, sides, limits), "")

    def findings(self, bands: Floats, outside: Bools, measure: str | None) -> list[Finding]:
        found, has_own = [], self.stated[FREQUENCY].notna().to_numpy()
        for limit, rows in self.limits:
            others = rows[~has_own[rows]]
            if limit.depends_on_frequency and len(others) < len(rows):
                found.append(detail("A row that gives a frequency is judged at that frequency."))
            found += on_frequencies(limit, bands[others], outside[others]) + limit.findings(measure)
            found += limit.conditions
        return list(dict.fromkeys(found))


def _stated_in(X: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """A file's rows come with these columns already read. A caller's table has them as written."""
    if any(name in X for name in STATED):
        return X.reset_index(drop=True)
    inputs = {*schema.inputs, *schema.roles}
    others = X.loc[:, [name not in inputs for name in X.columns] & ~X.columns.duplicated()]
    if not others.notna().any(axis=None):
        return pd.DataFrame(index=range(len(X)))
    table = understand_table(others, None, lambda table: table)
    stated, _ = read_stated(Sheet(table, {}), schema)
    if name := next((each for each in (schema.roles["charge"], "charge") if each in X), None):
        charges = pd.to_numeric(X.loc[:, ~X.columns.duplicated()][name], errors="coerce")
        written = charges.to_numpy(dtype=float)[table.lines - FIRST_LINE]
        column = Column.of_numbers(schema.roles["charge"], written)
        require_settled(on_larger_charges(table, column))
    return stated.set_axis(table.lines - FIRST_LINE).reindex(range(len(X)))
