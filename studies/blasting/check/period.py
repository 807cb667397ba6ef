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
from studies.findings import Decisions, Finding, name_lines
from studies.records.time_order import far_date_ambiguity
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints

Day: TypeAlias = date | str | None

# The reasons why a row's date may not show whether it is in the period.
_UNDATED = "no date can be read"
_SWAPPED = "day and month may be either way round"
_UNLIKE_ITS_BLAST = "the date is not the blast's"
_OUT_OF_ORDER = "the date is out of order"

_ODD_DATE_QUESTION = far_date_ambiguity(BLAST)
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
        """The period with any open end replaced by the earliest or the latest of these days."""
        if not len(days_within := days[self.has(days)]):
            return self
        start = self.start if np.isfinite(self.start) else days_within.min()
        return type(self)(start, self.end if np.isfinite(self.end) else days_within.max())


def mark_period(
    rows: pd.DataFrame, measured: Measured, period: Period, decisions: Decisions
) -> list[Finding]:
    """Add the columns `is_shown`, `is_counted` and `is_misdated` to judged rows, in place.

    `is_misdated` marks a row whose date is in doubt and which could change the outcome. Such a row
    is shown as undecided. `is_counted` marks the rows whose blasts count as the period's, which a
    misdated row's blast does only if another of its rows is surely in the period.

    Returns the questions on dates that the user must settle.
    """
    if not period.is_chosen:
        rows["is_shown"], rows["is_counted"], rows["is_misdated"] = True, True, False
        return []
    if rows["day"].isna().all():
        raise InputError(f"{measured.source} has no dates, so leave out --from and --to.")
    why = _why_unsure(rows, period, decisions)
    is_undecided = ~rows["why"].isin(["", NOT_TRIGGERED])
    # With either of these reasons, a blast of the period may also lack a receptor's reading.
    may_move_a_blast = np.isin(why, [_UNLIKE_ITS_BLAST, _SWAPPED]) & rows["limit"].notna()
    is_misdated = (why != "") & (is_undecided | may_move_a_blast | (rows["status"] == EXCEEDS))
    mark_undecided(rows, is_misdated, why)
    is_counted = (period.has(rows["day"].to_numpy()) & (why == "")) | (why == _UNDATED)
    rows["is_shown"], rows["is_misdated"] = is_counted | is_misdated, is_misdated
    rows["is_counted"] = is_counted | (is_misdated & rows["group"].isin(rows["group"][is_counted]))

    findings = []
    if measured.date_order_question and (is_misdated & (why == _SWAPPED)).any():
        findings.append(measured.date_order_question)
    if len(odd_rows := rows[is_misdated & np.isin(why, [_OUT_OF_ORDER, _UNLIKE_ITS_BLAST])]):
        text = (
            f"The date on {name_lines(odd_rows['line'])} does not fit the rows around it, so it is "
            "unclear whether such a reading is of this period."
        )
        findings.append(_ODD_DATE_QUESTION.ask(text, odd_rows["line"], odd_rows["blast_name"]))
    return findings


def _why_unsure(rows: pd.DataFrame, period: Period, decisions: Decisions) -> np.ndarray:
    """For each row, why its date does not show whether it is of the period; or empty text."""
    days, why = rows["day"].to_numpy(), np.full(len(rows), "", dtype=object)
    is_inside, is_dated = period.has(days), np.isfinite(days)
    earliest, latest = _possible_days(days, rows["blast"])
    why[~is_inside & (latest >= period.start) & (earliest <= period.end)] = _OUT_OF_ORDER
    inside_if_dated = pd.Series(np.where(is_dated, is_inside, np.nan))
    fraction_inside = inside_if_dated.groupby(rows["group"]).transform("mean")
    # A row is in doubt unless most rows of its blast are on the same side of the period's ends.
    why[np.where(is_inside, fraction_inside <= 0.5, fraction_inside >= 0.5)] = _UNLIKE_ITS_BLAST
    why[pd.notna(np.array(_ODD_DATE_QUESTION.meanings_for(decisions, rows["blast_name"])))] = ""
    why[is_inside != period.has(rows["swapped_day"].to_numpy())] = _SWAPPED
    why[~is_dated] = _UNDATED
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
    dated_rows = np.flatnonzero(np.isfinite(days))
    blast_numbers = blasts.iloc[dated_rows].astype(object).astype(str).str.extract(r"(\d+)\D*$")[0]
    candidate_orders = [dated_rows, dated_rows[::-1]]
    if blast_numbers.notna().mean() > _SHARE_IN_ORDER:
        by_number = np.argsort(blast_numbers.astype(float).ffill().to_numpy(), kind="stable")
        candidate_orders.insert(0, dated_rows[by_number])
    earliest, latest = days.copy(), days.copy()
    for order in candidate_orders:
        in_order = _longest_rising(days[order])
        if len(in_order) >= min(_SHARE_IN_ORDER * len(order), len(order) - 1):
            trusted_days = pd.Series(days[order][in_order], in_order).reindex(range(len(order)))
            earliest[order] = trusted_days.ffill().fillna(-np.inf)
            latest[order] = trusted_days.bfill().fillna(np.inf)
            break
    distinct_days = np.unique(days[dated_rows])
    if len(gaps := np.diff(distinct_days)):
        is_first_day, is_last_day = days == distinct_days[0], days == distinct_days[-1]
        if gaps[0] > _LONG_GAP:
            latest[is_first_day] = np.fmax(latest[is_first_day], distinct_days[1])
        if gaps[-1] > _LONG_GAP:
            earliest[is_last_day] = np.fmin(earliest[is_last_day], distinct_days[-2])
    return earliest, latest


def _longest_rising(values: Floats) -> Ints:
    """The positions of the longest non-decreasing subsequence, by patience sorting."""
    pile_tops: list[float] = []
    piles = []
    for value in values.tolist():
        piles.append(pile := bisect_right(pile_tops, value))
        pile_tops[pile : pile + 1] = [value]
    indices: list[int] = []
    for index in reversed(range(len(values))):
        if piles[index] == len(pile_tops) - 1 - len(indices):
            indices.append(index)
    return np.array(indices[::-1], dtype=int)
