"""Recognising columns of dates, and reading them as days from 1 January 1970."""

import datetime
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.findings import NONE_SETTLED, Ambiguity, Decisions, Finding, caution, quoted
from studies.records import vocabulary
from studies.records.columns import read_heading
from studies.records.sheet import DAY_FIRST, Dates, date_order_ambiguity
from studies.records.vocabulary import mentions, plain_words, without
from wrf.tables.table import Column, Table
from wrf.typing import Floats

# The forms of a written date. Each pattern's groups give the day, the month and the year.
_YEAR_FIRST = re.compile(r"(?P<y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)(?!\d)")
_EITHER_ORDER = re.compile(r"(?P<d>\d\d?)[-/.](?P<m>\d\d?)[-/.](?P<y>\d{4}|\d\d)(?!\d)")
_DAY_THEN_NAME = re.compile(
    r"(?P<d>\d\d?)\.?[-/ ](?:de )?(?P<m>[^\W\d]{3,10})\.?[-/ ](?:de )?(?P<y>\d{4}|\d\d(?!\d))"
)
_NAME_THEN_DAY = re.compile(
    r"(?P<m>[^\W\d]{3,10})\.?[ -](?P<d>\d\d?)(?:, ?| ?/|[ -])(?P<y>\d{4}|\d\d)(?![\d:])"
)
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
# A serial is a date as spreadsheets store it: a count of days from the end of 1899.
_FIRST_SERIAL = 20_000  # In 1954. A serial must be above this.
_LAST_SERIAL_IF_VAGUE = 60_000  # In 2064. Under a heading like `Day`, dates run from 1970 to this.
_SERIAL_OF_1970 = 25_569
_SECONDS_PER_DAY = 86_400
_CENTURY_PIVOT = 69  # As in POSIX, a two-digit year below this is in the 2000s.
_SAMPLE_SIZE = 200  # A column is judged by this many of its filled cells.
_MIN_DATED_FRACTION = 0.8  # In a column of dates, more than this fraction of cells are dates.

# How surely a heading names the date of the blast or the casting, surest first.
_EVENT_DATE = 0  # `Blast date`
_BARE_DATE = 1  # `Date`
_OTHER_EVENT_DATE = 2  # `Date loaded`
_PAPERWORK_DATE = 3  # `Report date`


def is_time(column: Column) -> bool:
    """Whether the column holds dates or times, even ones in a form that cannot be read.

    A heading such as `Day` or `Time` is enough, whatever the cells hold.
    """
    heading = read_heading(column.name)
    if heading.mentions(vocabulary.TIME) or is_date(column):
        return True
    if column.is_numeric or not heading.mentions(vocabulary.DATE):
        return False
    cells = pd.Series(_sample(column).text, dtype=object)
    return bool(cells.str.contains(r"\d+\D+\d").mean() > _MIN_DATED_FRACTION)


def is_date(column: Column) -> bool:
    """Whether most filled cells are written dates, or large numbers under a date's heading."""
    sample = _sample(column)
    if not len(sample.cells):
        return False
    words, numbers = read_heading(column.name).words, sample.numbers
    is_dated = np.zeros(len(numbers), dtype=bool)
    if mentions(words, vocabulary.DATE):
        is_dated = numbers > _FIRST_SERIAL
    elif words and re.fullmatch(vocabulary.DAY, words):
        is_dated = (numbers > _SERIAL_OF_1970) & (numbers < _LAST_SERIAL_IF_VAGUE)
    if not sample.is_numeric or (is_dated.any() and not is_dated.all()):
        is_dated |= _written_dates(sample.text)["text"].notna().to_numpy()
    return bool(is_dated.mean() > _MIN_DATED_FRACTION)


def date_columns(table: Table) -> list[Column]:
    """The columns of dates, with the likeliest to date the blast or the casting first."""
    return sorted(filter(is_date, table.columns.values()), key=_preference_key)


def find_dates(
    table: Table, decisions: Decisions = NONE_SETTLED, day_first: bool | None = None
) -> Dates | None:
    """`choose_dates` among all the table's columns of dates, if it has any."""
    columns = date_columns(table)
    return choose_dates(columns, decisions, day_first) if columns else None


def choose_dates(columns: Sequence[Column], decisions: Decisions, day_first: bool | None) -> Dates:
    """The dates of the blasts or castings, from whichever of the columns holds them.

    The user's decision or else the headings pick it, never the order of the columns. If they single
    out none, and the dates differ, the user is asked: a wrong date could change a result's month.
    """
    by_name = {column.name: column for column in sorted(columns, key=_preference_key)}
    ambiguity = Ambiguity("column", "date of the blast or casting", tuple(by_name))
    if name := ambiguity.meaning(decisions):
        return read_dates(by_name[name], decisions, day_first)
    best, *rivals = by_name.values()
    dates, rank = read_dates(best, decisions, day_first), _heading_rank(best)
    if rank <= _BARE_DATE:
        rivals = [each for each in rivals if _heading_rank(each) == rank]
    differing_names = [
        each.name
        for each in rivals
        if (np.abs(read_dates(each, decisions, day_first).days - dates.days) > 0).any()
    ]
    findings: list[Finding] = []
    if differing_names:
        names = (best.name, *differing_names)
        text = f"{quoted(names)} differ, and each could be the date of the blast or casting."
        findings.append(replace(ambiguity, meanings=names).ask(text))
    elif rank == _PAPERWORK_DATE:
        text = (
            f"Rows are dated by '{best.name}', which may not be the day of the blast or casting. "
            "If it is not, add a column 'Date'."
        )
        findings.append(caution(text))
    return replace(dates, findings=tuple(findings))


def read_dates(
    column: Column, decisions: Decisions = NONE_SETTLED, day_first: bool | None = None
) -> Dates:
    """The column's dates.

    The order of day and month is what the dates themselves show, or else what the user has
    settled, or else `day_first`, which comes from the site's records. Failing those, it is the
    order that scatters the dates less, and `other_days` holds the other.
    """
    written = _written_dates(column.text)
    days_by_order = _possible_days(written, column.numbers)
    if len(days_by_order) == 1:
        (day_first,) = days_by_order
    elif meaning := date_order_ambiguity(column.name).meaning(decisions):
        day_first = meaning == DAY_FIRST
    other_days = None
    if day_first is None:
        days, other_days = sorted(days_by_order.values(), key=lambda each: pd.Series(each).std())
        if np.array_equal(days, other_days, equal_nan=True):
            other_days = None
    else:
        days = days_by_order[day_first]
    # Equal dates get equal keys, even if they cannot be read. Adding 0.5 to the keys of the unread
    # ones keeps them apart from real days, which are whole numbers.
    unread_keys = np.where(written["text"].isna(), np.nan, pd.factorize(written["text"])[0] + 0.5)
    keys = np.where(np.isnan(days), unread_keys, days)
    return Dates(column.name, days, keys, day_first, other_days)


def as_date(days: float) -> str:
    """Days from 1 January 1970 as `2026-03-31`."""
    return str(np.datetime64(int(days), "D"))


def days_between(start: Column, end: Column) -> Floats | None:
    """The days from each start to its end, or None if the order of day and month is in doubt.

    Of two possible orders, one that puts an end before its start is ruled out.
    """
    written = _written_dates(np.r_[start.text, end.text])
    days_by_order = _possible_days(written, np.r_[start.numbers, end.numbers])
    intervals = [np.diff(days.reshape(2, -1), axis=0)[0] for days in days_by_order.values()]
    if len(intervals) > 1:
        intervals = [each for each in intervals if not (each < 0).any()]
    orders_agree = intervals and np.array_equal(intervals[0], intervals[-1], equal_nan=True)
    return intervals[0] if orders_agree else None


def _heading_rank(column: Column) -> int:
    """How surely the heading names the date of the blast or the casting: 0 is surest."""
    words = read_heading(column.name).stem
    if mentions(plain_words(column.name), vocabulary.PAPERWORK):
        return _PAPERWORK_DATE
    # The added space splits German compounds, such as Sprengdatum.
    subject = without(words.replace("datum", " datum"), vocabulary.DATE)
    subject = without(subject, vocabulary.DATE_FILLERS)
    if not subject:
        return _BARE_DATE
    return _OTHER_EVENT_DATE if without(subject, vocabulary.EVENTS) else _EVENT_DATE


def _preference_key(column: Column) -> tuple[int, int, str]:
    """A sort key for columns of dates: the surest heading first, and then the fullest column."""
    return _heading_rank(column), int(column.is_empty.sum()), column.name


def _sample(column: Column) -> Column:
    return column.take(np.flatnonzero(~column.is_empty)[:_SAMPLE_SIZE])


def _written_dates(texts: np.ndarray) -> pd.DataFrame:
    """A row for each cell, with the four parts of its `_written_date`."""
    codes, distinct = pd.factorize(texts)
    columns = ["text", "form", "days", "exchanged_days"]
    return pd.DataFrame(map(_written_date, distinct), columns=columns).iloc[codes]


def _written_date(cell: str) -> tuple[str | None, re.Pattern[str] | None, float, float]:
    """The date that starts the cell: its text, the pattern that matched, and its days from 1970.

    The last part is the days that it would be if its day and month were exchanged.
    """
    cell = _WEEKDAY.sub("", cell)
    for form in (_YEAR_FIRST, _EITHER_ORDER, _DAY_THEN_NAME, _NAME_THEN_DAY):
        if not (match := form.match(cell)):
            continue
        day, month, year = int(match["d"]), _month(match["m"]), int(match["y"])
        if year < 100:
            year += 2000 if year < _CENTURY_PIVOT else 1900
        if month or form is not _NAME_THEN_DAY:  # `Bench 12-15` is no date.
            days = _days_from_1970(year, month, day)
            return match[0], form, days, _days_from_1970(year, month=day, day=month)
    return None, None, np.nan, np.nan


def _month(text: str) -> int:
    """The number of a month, from its digits or its name in any known language; 0 if unknown."""
    if text.isdecimal():
        return int(text)
    word, prefixes = plain_words(text), enumerate(vocabulary.MONTHS, 1)
    return next((number for number, prefix in prefixes if re.match(prefix, word)), 0)


def _days_from_1970(year: int, month: int, day: int) -> float:
    """NaN if there is no such date."""
    try:
        return float((datetime.date(year, month, day) - datetime.date(1970, 1, 1)).days)
    except ValueError:
        return np.nan


def _possible_days(written: pd.DataFrame, numbers: Floats) -> dict[bool, Floats]:
    """The dates as days from 1970, for each order of day and month that the cells allow.

    The key is True for the day first, and False for the month first.
    """
    days = np.where(written["text"].isna(), _days_from_numbers(numbers), written["days"])
    exchanged_days = written["exchanged_days"].to_numpy(float)
    has_either_order = (written["form"] == _EITHER_ORDER).to_numpy()
    needs_day_first = has_either_order & np.isfinite(days) & np.isnan(exchanged_days)
    needs_month_first = has_either_order & np.isnan(days) & np.isfinite(exchanged_days)
    days_by_order = {
        True: np.where(needs_month_first, exchanged_days, days),
        False: np.where(has_either_order & ~needs_day_first, exchanged_days, days),
    }
    if needs_day_first.any() == needs_month_first.any():
        return days_by_order
    day_first = bool(needs_day_first.any())
    days = days_by_order[day_first]
    # A spreadsheet that expects the other order stores 05/11 as a date with day and month swapped,
    # and leaves 25/11 as text. Stored dates arrive here year first, and may need swapping back.
    # Both readings are then returned, so that the order counts as unknown. They differ only in
    # whether the stored dates are swapped back: the text dates are the same in both.
    is_stored_date = (written["form"] == _YEAR_FIRST).to_numpy()
    may_be_swapped = is_stored_date.any() and np.isfinite(exchanged_days[is_stored_date]).all()
    if may_be_swapped and (needs_day_first | needs_month_first)[has_either_order].all():
        return {day_first: np.where(is_stored_date, exchanged_days, days), not day_first: days}
    return {day_first: days}


def _days_from_numbers(numbers: Floats) -> Floats:
    """The dates that are written as one number: 45322, 20240131, or seconds from 1970."""
    whole = np.floor(numbers)
    is_five_digit_serial = (whole > _FIRST_SERIAL) & (whole < 1e5)
    days = np.where(is_five_digit_serial, whole - _SERIAL_OF_1970, np.nan)
    has_eight_digits = (whole > 1e7) & (whole < 1e8)
    days[has_eight_digits] = [
        _days_from_1970(yyyymmdd // 10_000, yyyymmdd // 100 % 100, yyyymmdd % 100)
        for yyyymmdd in whole[has_eight_digits].astype(int).tolist()
    ]
    has_nine_or_ten_digits = (whole > 1e8) & (whole < 1e10)
    return np.where(has_nine_or_ten_digits, whole // _SECONDS_PER_DAY, days)
