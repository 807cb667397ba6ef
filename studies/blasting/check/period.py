"""Which rows belong to the period that is checked, and which may belong despite their dates.

A row's `day` counts from 1970, its `group` is the index of its blast, and its `why` is the reason
for which it cannot be judged, or empty. A decision is the user's answer to a doubt, in site.toml.
"""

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
"""A sheet is taken to be in order of date if this share of its rows are in that order."""
_SHARE_NUMBERED = 0.7
"""The blasts' numbers may give the order if over this share of the dated rows have one."""
_LONG_GAP_DAYS = 60
"""The first or the last date may be mistyped if it lies this far from all the others."""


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
        """Whether the user gave a first or a last day."""
        return bool(np.isfinite([self.start, self.end]).any())

    def contains(self, days: Floats) -> Bools:
        return (days >= self.start) & (days <= self.end)

    def with_ends_from(self, days: Floats) -> Self:
        """The period with an infinite end replaced by the first or last of the `days` within it."""
        if not len(days_within := days[self.contains(days)]):
            return self
        start = self.start if np.isfinite(self.start) else days_within.min()
        end = self.end if np.isfinite(self.end) else days_within.max()
        return type(self)(start, end)


def mark_period(
    rows: pd.DataFrame, measured: Measured, period: Period, decisions: Decisions
) -> list[Finding]:
    """Add three columns to the judged rows, in place, and return the doubts to ask the user about.

    is_date_in_doubt
        The row may be of the period or not, and that matters. Such a row is marked undecided.
    is_shown
        The row is listed in the check: it is surely of the period, undated, or in doubt as above.
    is_counted
        The row's blast counts as one of the period's.
    """
    if not period.is_chosen:
        rows["is_shown"], rows["is_counted"], rows["is_date_in_doubt"] = True, True, False
        return []
    if rows["day"].isna().all():
        raise InputError(f"{measured.source} has no dates, so leave out --from and --to.")
    doubts = _date_doubts(rows, period, decisions)
    may_exceed_limit = (rows["status"] == EXCEEDS) | ~rows["why"].isin(["", NOT_TRIGGERED])
    # With these doubts even a low reading matters: it may be counted for the wrong period or blast.
    may_be_miscounted = np.isin(doubts, [_UNLIKE_ITS_BLAST, _SWAPPED, _UNDATED])
    is_in_doubt = (doubts != "") & (may_exceed_limit | (may_be_miscounted & rows["limit"].notna()))
    mark_undecided(rows, is_in_doubt, doubts)
    is_surely_inside = period.contains(rows["day"].to_numpy()) & (doubts == "")
    is_taken_as_inside = is_surely_inside | (doubts == _UNDATED)
    is_blast_inside = rows["group"].isin(rows["group"][is_taken_as_inside])
    rows["is_shown"], rows["is_date_in_doubt"] = is_taken_as_inside | is_in_doubt, is_in_doubt
    rows["is_counted"] = is_taken_as_inside | (is_in_doubt & is_blast_inside)

    findings = []
    if measured.date_order_question and (is_in_doubt & (doubts == _SWAPPED)).any():
        findings.append(measured.date_order_question)
    odd_rows = rows[is_in_doubt & np.isin(doubts, [_OUT_OF_ORDER, _UNLIKE_ITS_BLAST])]
    if len(odd_rows):
        text = (
            f"The date on {name_lines(odd_rows['line'])} does not fit the rows around it, so it is "
            "unclear whether such a reading is of this period."
        )
        findings.append(_ODD_DATE_QUESTION.ask(text, odd_rows["line"], odd_rows["blast_name"]))
    return findings


def _date_doubts(rows: pd.DataFrame, period: Period, decisions: Decisions) -> np.ndarray:
    """For each row, why its date does not show whether it is of the period; or empty text."""
    days, why = rows["day"].to_numpy(), np.full(len(rows), "", dtype=object)
    is_inside, is_dated = period.contains(days), np.isfinite(days)
    earliest, latest = _possible_days(days, rows["blast"])
    why[~is_inside & (latest >= period.start) & (earliest <= period.end)] = _OUT_OF_ORDER
    inside_if_dated = pd.Series(np.where(is_dated, is_inside, np.nan))
    fraction_inside = inside_if_dated.groupby(rows["group"]).transform("mean")
    # Doubt a row unless most dated rows of its blast are, like it, inside the period or outside.
    why[np.where(is_inside, fraction_inside <= 0.5, fraction_inside >= 0.5)] = _UNLIKE_ITS_BLAST
    is_settled = pd.notna(_ODD_DATE_QUESTION.meanings_for(decisions, rows["blast_name"]))
    why[is_settled] = ""
    # `swapped_day` has the day and the month exchanged, where their order is unknown.
    why[is_inside != period.contains(rows["swapped_day"].to_numpy())] = _SWAPPED
    why[~is_dated] = _UNDATED
    return why


def _day_number(day: Day, default: float) -> float:
    if day is None:
        return default
    try:
        parsed = date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise InputError(f"Write a date as 2026-03-31, and not as {day}.") from None
    return parsed.toordinal() - date(1970, 1, 1).toordinal()


def _possible_days(days: Floats, blasts: pd.Series) -> tuple[Floats, Floats]:
    """The earliest and the latest day that each row may truly be of.

    A date that breaks the order of the blasts' numbers, or else of the sheet, may stand for any day
    between its neighbours'. So may a first or a last date that lies far from all the others.
    """
    dated_rows = np.flatnonzero(np.isfinite(days))
    blast_numbers = blasts.iloc[dated_rows].astype(object).astype(str).str.extract(r"(\d+)\D*$")[0]
    candidate_orders = [dated_rows, dated_rows[::-1]]
    if blast_numbers.notna().mean() > _SHARE_NUMBERED:
        by_number = np.argsort(blast_numbers.astype(float).ffill().to_numpy(), kind="stable")
        candidate_orders.insert(0, dated_rows[by_number])
    earliest, latest = days.copy(), days.copy()
    for order in candidate_orders:
        rising_positions = _longest_rising(days[order])
        # In a short sheet, one date out of order is allowed whatever its share.
        if len(rising_positions) >= min(_SHARE_IN_ORDER * len(order), len(order) - 1):
            trusted_days = pd.Series(days[order]).iloc[rising_positions].reindex(range(len(order)))
            earliest[order] = trusted_days.ffill().fillna(-np.inf)
            latest[order] = trusted_days.bfill().fillna(np.inf)
            break
    distinct_days = np.unique(days[dated_rows])
    if len(gap_days := np.diff(distinct_days)):
        is_first_day, is_last_day = days == distinct_days[0], days == distinct_days[-1]
        if gap_days[0] > _LONG_GAP_DAYS:
            latest[is_first_day] = np.fmax(latest[is_first_day], distinct_days[1])
        if gap_days[-1] > _LONG_GAP_DAYS:
            earliest[is_last_day] = np.fmin(earliest[is_last_day], distinct_days[-2])
    return earliest, latest


def _longest_rising(values: Floats) -> Ints:
    """The positions of the longest non-decreasing subsequence, by patience sorting."""
    pile_tops: list[float] = []
    pile_of_value = []
    for value in values.tolist():
        pile = bisect_right(pile_tops, value)
        pile_tops[pile : pile + 1] = [value]  # this starts a new pile if there is none so high
        pile_of_value.append(pile)
    # Going backwards, take one value from each pile, from the last pile to the first.
    positions: list[int] = []
    for position in reversed(range(len(values))):
        if pile_of_value[position] == len(pile_tops) - 1 - len(positions):
            positions.append(position)
    return np.array(positions[::-1], dtype=int)
