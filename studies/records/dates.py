"""Recognising columns of dates, and reading them as days from 1 January 1970."""

import re
import warnings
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
from wrf.typing import Bools, Floats

_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    r"|\d\d?[- ][^\W\d]{3,9}\.?[- ]\d{2,4}"
)
_LEADING_DATE = re.compile(rf"({_DATE})(?!\d)")
_DAY_THEN_MONTH_NAME = re.compile(
    r"(\d\d?)\.?[-/ ](?:de )?([^\W\d]{3,10})\.?[-/ ](?:de )?(\d{2,4})"
)
_MONTH_NAME_THEN_DAY = re.compile(
    r"^([^\W\d]{3,10})\.?[ -](\d\d?)(?:, ?| ?/|[ -])(\d{4}|\d\d)(?![\d:])"
)
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
# A serial is a date as spreadsheets store it: a count of days from the end of 1899.
_FIRST_SERIAL = 20_000  # In 1954. A smaller number is not taken for a date.
_LAST_SERIAL = 60_000  # In 2064. This limit applies under a vague heading such as `Day`.
_SERIAL_OF_1970 = 25_569

# How surely a heading names the date of the blast or the casting, surest first.
_EVENT_DATE = 0  # `Blast date`
_BARE_DATE = 1  # `Date`
_OTHER_DATE = 2  # `Date loaded`
_PAPERWORK_DATE = 3  # `Report date`


def is_time(column: Column) -> bool:
    """Whether the column holds dates or times, even ones in a form that cannot be read."""
    heading = read_heading(column.name)
    if heading.mentions(vocabulary.TIME) or is_date(column):
        return True
    if column.is_numeric or not heading.mentions(vocabulary.DATE):
        return False
    cells = pd.Series(_sample(column).text, dtype=object)
    return bool(cells.str.contains(r"\d+\D+\d").mean() > 0.8)


def is_date(column: Column) -> bool:
    """Whether most cells are written dates, or serial numbers of days under a fitting heading."""
    sample = _sample(column)
    if not len(sample.cells):
        return False
    words, numbers = read_heading(column.name).words, sample.numbers
    is_dated = np.zeros(len(numbers), dtype=bool)
    if mentions(words, vocabulary.DATE):
        is_dated = numbers > _FIRST_SERIAL
    elif words and re.fullmatch(vocabulary.DAY, words):
        is_dated = (numbers > _SERIAL_OF_1970) & (numbers < _LAST_SERIAL)
    if not sample.is_numeric or (is_dated.any() and not is_dated.all()):
        is_dated |= _date_texts(sample).notna().to_numpy()
    return bool(is_dated.mean() > 0.8)


def date_columns(table: Table) -> list[Column]:
    """The columns of dates, with the likeliest to date the blast or the casting first."""
    return sorted(filter(is_date, table.columns.values()), key=_preference)


def find_dates(
    table: Table, decisions: Decisions = NONE_SETTLED, day_first: bool | None = None
) -> Dates | None:
    """`choose_dates` among all the table's columns of dates, if it has any."""
    columns = date_columns(table)
    return choose_dates(columns, decisions, day_first) if columns else None


def choose_dates(columns: Sequence[Column], decisions: Decisions, day_first: bool | None) -> Dates:
    """The dates of the blasts or castings, from whichever of the columns holds them.

    The headings decide, and never the order of the columns. If they do not single out one column,
    and the dates differ, the user is asked: a wrong date could move a result out of its month.
    """
    by_name = {column.name: column for column in sorted(columns, key=_preference)}
    ambiguity = Ambiguity("column", "date of the blast or casting", tuple(by_name))
    if name := ambiguity.meaning(decisions):
        return read_dates(by_name[name], decisions, day_first)
    best, *rivals = by_name.values()
    dates, rank = read_dates(best, decisions, day_first), _heading_rank(best)
    if rank <= _BARE_DATE:
        rivals = [each for each in rivals if _heading_rank(each) == rank]
    differing = [
        each.name
        for each in rivals
        if (np.abs(read_dates(each, decisions, day_first).days - dates.days) > 0).any()
    ]
    findings: list[Finding] = []
    if differing:
        names = (best.name, *differing)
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
    settled, or else `day_first`, which comes from the site's records.
    """
    texts = _date_texts(column)
    days_by_order = _possible_days(texts, column.numbers)
    if len(days_by_order) > 1 and (meaning := date_order_ambiguity(column.name).meaning(decisions)):
        day_first = meaning == DAY_FIRST
    if len(days_by_order) > 1 and day_first is not None:
        days_by_order = {day_first: days_by_order[day_first]}
    known_day_first = next(iter(days_by_order)) if len(days_by_order) == 1 else None
    # Until the order of day and month is known, prefer the one with the less scattered dates.
    days, *others = sorted(
        days_by_order.values(), key=lambda candidate: float(pd.Series(candidate).std())
    )
    other_days = next(
        (candidate for candidate in others if not np.array_equal(candidate, days, equal_nan=True)),
        None,
    )
    # A date that cannot be read still gets a key, which the half keeps apart from any real day.
    unread_keys = np.where(texts.isna(), np.nan, pd.factorize(texts)[0] + 0.5)
    return Dates(
        column.name, days, np.where(np.isnan(days), unread_keys, days), known_day_first, other_days
    )


def as_date(days: float) -> str:
    """Days from 1 January 1970 as `2026-03-31`."""
    return str(np.datetime64(int(days), "D"))


def days_between(start: Column, end: Column) -> Floats | None:
    """The days from each start to its end, or None if the order of day and month matters."""
    texts = pd.concat([_date_texts(start), _date_texts(end)], ignore_index=True)
    days_by_order = _possible_days(texts, np.r_[start.numbers, end.numbers])
    spans = [np.diff(days.reshape(2, -1), axis=0)[0] for days in days_by_order.values()]
    possible_spans = [span for span in spans if not (span < 0).any()] if len(spans) > 1 else spans
    orders_agree = possible_spans and np.array_equal(
        possible_spans[0], possible_spans[-1], equal_nan=True
    )
    return possible_spans[0] if orders_agree else None


def _heading_rank(column: Column) -> int:
    """How surely the heading names the date of the blast or the casting: 0 is surest."""
    words = read_heading(column.name).stem
    if mentions(plain_words(column.name), vocabulary.PAPERWORK):
        return _PAPERWORK_DATE
    subject = without(words.replace("datum", " datum"), vocabulary.DATE)
    subject = without(subject, vocabulary.DATE_FILLERS)
    if not subject:
        return _BARE_DATE
    return _OTHER_DATE if without(subject, vocabulary.EVENTS) else _EVENT_DATE


def _preference(column: Column) -> tuple[int, int, str]:
    """A sort key for columns of dates: the surest heading first, and then the fullest column."""
    return _heading_rank(column), int(column.empty.sum()), column.name


def _sample(column: Column) -> Column:
    """The first cells that are not empty, which are enough to judge the column by."""
    return column.take(np.flatnonzero(~column.empty)[:200])


def _date_texts(column: Column) -> pd.Series:
    """The date at the start of each cell, as text with English months; NaN where there is none."""
    codes, distinct = pd.factorize(column.text)
    matches = [_LEADING_DATE.match(_in_english(text)) for text in distinct]
    dates = np.array([match[0] if match else np.nan for match in matches], dtype=object)
    return pd.Series(dates[codes], dtype=object)


def _in_english(text: str) -> str:
    """`3 de marzo de 2025` as `3 mar 2025`, and `2025年3月3日` as `2025-3-3`."""
    text = _WEEKDAY.sub("", text)
    if chinese := re.match(r"(\d{4})年(\d\d?)月(\d\d?)", text):
        return "-".join(chinese.groups())
    if (month_first := _MONTH_NAME_THEN_DAY.match(text)) and (month := _month(month_first[1])):
        return f"{month_first[2]} {month} {month_first[3]}"
    if worded := _DAY_THEN_MONTH_NAME.match(text):
        day, word, year = worded.groups()
        return f"{day} {_month(word) or word} {year}"
    return text


def _month(word: str) -> str | None:
    """The English abbreviation of a month's name in any known language, or None."""
    normalised = plain_words(word)
    return next(
        (name for name, start in vocabulary.MONTHS.items() if re.match(start, normalised)), None
    )


def _possible_days(texts: pd.Series, numbers: Floats) -> dict[bool, Floats]:
    """The dates as days from 1970, for each order of day and month that the cells allow.

    The key is True for the day first, and False for the month first.
    """
    codes, distinct = pd.factorize(texts, use_na_sentinel=False)
    distinct_texts = pd.Series(distinct, dtype=object)
    first_two_numbers = distinct_texts.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").astype(float)

    def with_parsed_rows(days_so_far: Floats, rows: Bools, day_first: bool) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(
                distinct_texts[rows], format="mixed", errors="coerce", dayfirst=day_first
            )
        filled = days_so_far.copy()
        filled[rows] = _days_from_1970(dates)
        return filled

    # Guessing each date's format is far slower than reading a known one.
    iso = _days_from_1970(pd.to_datetime(distinct_texts, format="%Y-%m-%d", errors="coerce"))
    month_first = with_parsed_rows(iso, np.isnan(iso), day_first=False)
    day_first = with_parsed_rows(
        month_first, first_two_numbers[0].notna().to_numpy(), day_first=True
    )
    days_by_order = {True: day_first, False: month_first}
    possible_orders = [
        is_day_first
        for is_day_first in days_by_order
        if not any(first_two_numbers[int(is_day_first)] > 12)
    ]
    # A spreadsheet that expects the other order stores 05/11 as a date with day and month swapped,
    # and leaves 25/11 as text. The stored dates may then need to be swapped back.
    swapped = _days_from_1970(pd.to_datetime(distinct_texts, format="%Y-%d-%m", errors="coerce"))
    is_stored_as_date, is_text = np.isfinite(iso), first_two_numbers[0].notna()
    may_be_swapped = is_stored_as_date.any() and np.isfinite(swapped[is_stored_as_date]).all()
    if (
        len(possible_orders) == 1
        and may_be_swapped
        and (first_two_numbers[is_text].max(axis=1) > 12).all()
    ):
        (is_day_first,) = possible_orders
        days_by_order = {
            is_day_first: np.where(is_stored_as_date, swapped, days_by_order[is_day_first]),
            not is_day_first: days_by_order[is_day_first],
        }
        possible_orders = []
    days_from_numbers = _days_from_numbers(numbers)
    return {
        is_day_first: np.where(
            np.isnan(days_from_numbers), days_by_order[is_day_first][codes], days_from_numbers
        )
        for is_day_first in possible_orders or days_by_order
    }


def _days_from_numbers(numbers: Floats) -> Floats:
    """The dates that are written as one number: 45322, 20240131, or seconds from 1970."""
    whole = np.floor(numbers)
    days = np.where((whole > _FIRST_SERIAL) & (whole < 1e5), whole - _SERIAL_OF_1970, np.nan)
    is_yyyymmdd = (whole > 1e7) & (whole < 1e8)
    digits = pd.Series(whole[is_yyyymmdd].astype(int).astype(str))
    days[is_yyyymmdd] = _days_from_1970(pd.to_datetime(digits, format="%Y%m%d", errors="coerce"))
    return np.where((whole > 1e8) & (whole < 1e10), whole // 86_400, days)


def _days_from_1970(dates: pd.Series) -> Floats:
    return (dates.to_numpy("datetime64[D]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")
