"""Which rows belong to the period that is checked, and which may belong despite their dates."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import date
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from studies.blasting.check.judging import NOT_TRIGGERED, mark_undecided
from studies.blasting.check.measured import Measured
from studies.blasting.limits.columns import EXCEEDS
from studies.blasting.reading.headings import BLAST
from studies.findings import Decisions, Finding, name_lines, open_point
from studies.records.time_order import far_date_ambiguity
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints

Day: TypeAlias = date | str | None

_UNDATED, _SWAPPED = "no date can be read", "day and month may be either way round"
_UNLIKE_ITS_BLAST, _OUT_OF_ORDER = "the date is not the blast's", "the date is out of order"
_ODD_DATE = far_date_ambiguity(BLAST)
_SHARE_IN_ORDER = 0.7
"""A sheet is taken to be kept in order of date if this share of its rows are in that order."""
_LONG_GAP = 60
"""In days. The first or the last date may be mistyped if it lies this far from the rest."""


@dataclass(frozen=True)
class Period:
    """The first and the last day, counted from 1970; infinite where none is given."""

    start: float
    end: float

    @classmethod
    def of(cls, start: Day, end: Day) -> Self:
        return cls(_day_number(start, -np.inf), _day_number(end, np.inf))

    @property
    def is_chosen(self) -> bool:
        return bool(np.isfinite([self.start, self.end]).any())

    def has(self, days: Floats) -> Bools:
        return (days >= self.start) & (days <= self.end)

    def narrowed_to(self, days: Floats) -> Self:
        """Take each end that was not given from these days."""
        if not len(known := days[self.has(days)]):
            return self
        start = self.start if np.isfinite(self.start) else known.min()
        return type(self)(start, self.end if np.isfinite(self.end) else known.max())


def mark_period(
    rows: pd.DataFrame, measured: Measured, period: Period, decisions: Decisions
) -> list[Finding]:
    """Add the columns `is_shown`, `is_counted` and `is_misdated` to judged rows, in place.

    A row that only may be of the period is misdated if it could change the outcome. It is then
    shown as undecided, but its blast counts as one of the period's only if other rows say so.
    """
    if not period.is_chosen:
        rows["is_shown"], rows["is_counted"], rows["is_misdated"] = True, True, False
        return []
    if rows["day"].isna().all():
        raise InputError(f"{measured.source} has no dates, so leave out --from and --to.")
    why = _why_unsure(rows, period, decisions)
    is_undecided = ~rows["why"].isin(["", NOT_TRIGGERED])
    # These two also leave it open whether the period's blasts were measured everywhere.
    moves_a_blast = np.isin(why, [_UNLIKE_ITS_BLAST, _SWAPPED]) & rows["limit"].notna()
    misdated = (why != "") & (is_undecided | moves_a_blast | (rows["status"] == EXCEEDS))
    mark_undecided(rows, misdated, why)
    counted = (period.has(rows["day"].to_numpy()) & (why == "")) | (why == _UNDATED)
    rows["is_shown"], rows["is_misdated"] = counted | misdated, misdated
    rows["is_counted"] = counted | (misdated & rows["group"].isin(rows["group"][counted]))

    found = []
    if measured.on_date_order and (misdated & (why == _SWAPPED)).any():
        found.append(measured.on_date_order)
    if len(odd := rows[misdated & np.isin(why, [_OUT_OF_ORDER, _UNLIKE_ITS_BLAST])]):
        text = (
            f"The date on {name_lines(odd['line'])} does not fit the rows around it, so it is "
            "unclear whether such a reading is of this period."
        )
        found.append(_ODD_DATE.ask(text, odd["line"], odd["blast_name"]))
    if len(lines := rows["line"][misdated & (why == _UNDATED)]):
        text = f"There is no date that can be read on {name_lines(lines)}. Write it in the sheet."
        found.append(open_point(text, lines))
    return found


def _why_unsure(rows: pd.DataFrame, period: Period, decisions: Decisions) -> np.ndarray:
    """For each row, why its date does not show whether it is of the period; or empty text."""
    days, why = rows["day"].to_numpy(), np.full(len(rows), "", dtype=object)
    inside, dated = period.has(days), np.isfinite(days)
    earliest, latest = _possible_days(days, rows["blast"])
    why[~inside & (latest >= period.start) & (earliest <= period.end)] = _OUT_OF_ORDER
    share = pd.Series(np.where(dated, inside, np.nan)).groupby(rows["group"]).transform("mean")
    why[np.where(inside, share <= 0.5, share >= 0.5)] = _UNLIKE_ITS_BLAST
    why[pd.notna(np.array(_ODD_DATE.meanings_for(decisions, rows["blast_name"])))] = ""
    why[inside != period.has(rows["swapped_day"].to_numpy())] = _SWAPPED
    why[~dated] = _UNDATED
    return why


def _day_number(day: Day, default: float) -> float:
    if day is None:
        return default
    try:
        given = date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise InputError(f"Write a date as 2026-03-31, and not as {day}.") from None
    return given.toordinal() - date(1970, 1, 1).toordinal()


def _possible_days(days: Floats, blasts: pd.Series) -> tuple[Floats, Floats]:
    """The earliest and the latest day that each row may truly be of.

    A date that breaks the order of the blasts' numbers, or else of the sheet, may stand for any day
    between its neighbours'. So may a first or a last date that lies far from all the others.
    """
    dated = np.flatnonzero(np.isfinite(days))
    digits = blasts.iloc[dated].astype(object).astype(str).str.extract(r"(\d+)\D*$")[0]
    orders = [dated, dated[::-1]]
    if digits.notna().mean() > _SHARE_IN_ORDER:
        orders.insert(0, dated[np.argsort(digits.astype(float).ffill().to_numpy(), kind="stable")])
    earliest, latest = days.copy(), days.copy()
    for order in orders:
        in_order = _longest_rising(days[order])
        if len(in_order) >= min(_SHARE_IN_ORDER * len(order), len(order) - 1):
            trusted = pd.Series(days[order][in_order], in_order).reindex(range(len(order)))
            earliest[order] = trusted.ffill().fillna(-np.inf)
            latest[order] = trusted.bfill().fillna(np.inf)
            break
    distinct = np.unique(days[dated])
    if len(gaps := np.diff(distinct)):
        first, last = days == distinct[0], days == distinct[-1]
        if gaps[0] > _LONG_GAP:
            latest[first] = np.fmax(latest[first], distinct[1])
        if gaps[-1] > _LONG_GAP:
            earliest[last] = np.fmin(earliest[last], distinct[-2])
    return earliest, latest


def _longest_rising(values: Floats) -> Ints:
    """The positions of the longest non-decreasing subsequence, by patience sorting."""
    tops: list[float] = []
    piles = []
    for value in values.tolist():
        piles.append(pile := bisect_right(tops, value))
        tops[pile : pile + 1] = [value]
    positions: list[int] = []
    for position in reversed(range(len(values))):
        if piles[position] == len(tops) - 1 - len(positions):
            positions.append(position)
    return np.array(positions[::-1], dtype=int)
