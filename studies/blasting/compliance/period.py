"""Which rows are of the period that is checked, and which may be."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import date
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from studies.blasting.compliance.measured import Measured
from studies.blasting.layout import BLAST
from studies.findings import Decisions
from studies.records.timing import odd_dates
from wrf.data.arrays import Bools, Floats, Ints
from wrf.errors import InputError

Day: TypeAlias = date | str | None

UNDATED, SWAPPED = "no date can be read", "day and month may be either way round"
UNLIKE_ITS_BLAST, OUT_OF_ORDER = "the date is not the blast's", "the date is out of order"
ODD_DATE = odd_dates(BLAST)

_IN_ORDER = 0.7
"""The share of its rows that must be in order of date, for a sheet to be kept in that order."""
_LONG_GAP = 60
"""In days. The first or the last date, if it lies that far from the rest, may be mistyped."""


@dataclass(frozen=True)
class Period:
    """The first and the last day, counted from 1970; infinite where none is given."""

    start: float = -np.inf
    end: float = np.inf

    @classmethod
    def of(cls, start: Day, end: Day) -> Self:
        return cls(_day_number(start, -np.inf), _day_number(end, np.inf))

    @property
    def is_chosen(self) -> bool:
        return bool(np.isfinite([self.start, self.end]).any())

    def has(self, days: Floats) -> Bools:
        return (days >= self.start) & (days <= self.end)

    def within(self, days: Floats) -> Self:
        """With each end that was not given taken from these days."""
        known = days[self.has(days)]
        if not len(known):
            return self
        start = self.start if np.isfinite(self.start) else known.min()
        return type(self)(start, self.end if np.isfinite(self.end) else known.max())


def as_dates(days: Floats) -> pd.Series:
    """Such as 2026-03-31; NaN where there is none."""
    known = np.isfinite(days)
    dates = np.where(known, days, 0).astype("datetime64[D]").astype(str)
    return pd.Series(dates, dtype=object).where(known)


def days_of(measured: Measured) -> Floats:
    """Each row's day. One that has none takes its blast's, if the other rows agree on that."""
    days = pd.Series(np.floor(measured.days))
    by_blast = days.groupby(measured.blasts)
    agreed = by_blast.transform("first").where(by_blast.transform("nunique") == 1)
    return days.fillna(agreed).to_numpy()


def place_rows(
    measured: Measured, period: Period, decisions: Decisions
) -> tuple[Bools, np.ndarray]:
    """The rows that are surely of the period; and for each row that may be, why that is unsure."""
    days, why = days_of(measured), np.full(len(measured.days), "", dtype=object)
    if not period.is_chosen:
        return np.ones(len(days), dtype=bool), why
    if np.isnan(days).all():
        raise InputError(f"{measured.source} has no dates, so leave out --from and --to.")
    inside, dated = period.has(days), np.isfinite(days)
    earliest, latest = _possible_days(days, measured.blast_labels)
    why[~inside & (latest >= period.start) & (earliest <= period.end)] = OUT_OF_ORDER
    share = pd.Series(np.where(dated, inside, np.nan)).groupby(measured.blasts).transform("mean")
    why[np.where(inside, share <= 0.5, share >= 0.5)] = UNLIKE_ITS_BLAST
    why[pd.notna(np.array(ODD_DATE.meanings_for(decisions, measured.blast_names)))] = ""
    other_days = np.where(np.isnan(measured.other_days), days, np.floor(measured.other_days))
    why[inside != period.has(other_days)] = SWAPPED
    why[~dated] = UNDATED
    return inside & (why == ""), why


def _day_number(day: Day, default: float) -> float:
    if day is None:
        return default
    try:
        given = date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise InputError(f"Write a date as 2026-03-31, and not as {day}.") from None
    return given.toordinal() - date(1970, 1, 1).toordinal()


def _possible_days(days: Floats, blast_labels: np.ndarray) -> tuple[Floats, Floats]:
    """A row whose date breaks the order of the blasts' numbers, or else of the file, may be of
    any day between its neighbours'. So may a first or last date that lies far from all others."""
    dated = np.flatnonzero(np.isfinite(days))
    digits = pd.Series(blast_labels[dated], dtype=object).astype(str).str.extract(r"(\d+)\D*$")[0]
    orders = [dated, dated[::-1]]
    if digits.notna().mean() > _IN_ORDER:
        orders.insert(0, dated[np.argsort(digits.astype(float).ffill().to_numpy(), kind="stable")])
    earliest, latest = days.copy(), days.copy()
    for rows in orders:
        in_order = _longest_rise(days[rows])
        if len(in_order) >= min(_IN_ORDER * len(rows), len(rows) - 1):
            trusted = pd.Series(days[rows][in_order], in_order).reindex(range(len(rows)))
            earliest[rows] = trusted.ffill().fillna(-np.inf)
            latest[rows] = trusted.bfill().fillna(np.inf)
            break
    distinct = np.unique(days[dated])
    if len(gaps := np.diff(distinct)):
        if gaps[0] > _LONG_GAP:
            latest[days == distinct[0]] = np.fmax(latest[days == distinct[0]], distinct[1])
        if gaps[-1] > _LONG_GAP:
            earliest[days == distinct[-1]] = np.fmin(earliest[days == distinct[-1]], distinct[-2])
    return earliest, latest


def _longest_rise(values: Floats) -> Ints:
    """The positions of the longest subsequence that never falls, by patience sorting."""
    ends: list[float] = []
    lengths = []
    for value in values.tolist():
        lengths.append(place := bisect_right(ends, value))
        ends[place : place + 1] = [value]
    positions: list[int] = []
    for position in reversed(range(len(values))):
        if lengths[position] == len(ends) - 1 - len(positions):
            positions.append(position)
    return np.array(positions[::-1], dtype=int)
