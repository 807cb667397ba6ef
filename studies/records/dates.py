"""Recognising columns of dates, and reading them as days from 1 January 1970."""

import re
import warnings

import numpy as np
import pandas as pd

from studies.findings import NONE_SETTLED, Decisions
from studies.records import vocabulary
from studies.records.columns import read_heading
from studies.records.sheet import DAY_FIRST, Dates, date_order_ambiguity
from studies.records.vocabulary import mentions, plain_words
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats

_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d{4}|\d\d)"
    r"|\d\d?[- ][^\W\d]{3,9}\.?[- ]\d{2,4}"
)
_LEADING_DATE = re.compile(rf"({_DATE})(?!\d)")
_WORDED_DATE = re.compile(r"(\d\d?)\.?[-/ ](?:de )?([^\W\d]{3,10})\.?[-/ ](?:de )?(\d{2,4})")
_MONTH_FIRST = re.compile(r"^([^\W\d]{3,10})\.?[ -](\d\d?)(?:, ?| ?/|[ -])(\d{4}|\d\d)(?![\d:])")
_WEEKDAY = re.compile(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_FIRST_SERIAL = 20_000  # The year 1954, in a spreadsheet's count of days.
_SERIAL_OF_1970 = 25_569


def is_time(column: Column) -> bool:
    """Whether the column has dates, or a heading for a time, or dates that cannot be read."""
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
    dated = np.zeros(len(numbers), dtype=bool)
    if mentions(words, vocabulary.DATE):
        dated = numbers > _FIRST_SERIAL
    elif words and re.fullmatch(vocabulary.DAY, words):
        dated = (numbers > _SERIAL_OF_1970) & (numbers < 3 * _FIRST_SERIAL)
    if not sample.is_numeric or (dated.any() and not dated.all()):
        dated |= _date_texts(sample).notna().to_numpy()
    return bool(dated.mean() > 0.8)


def find_dates(
    table: Table, decisions: Decisions = NONE_SETTLED, day_first: bool | None = None
) -> Dates | None:
    """The first column of dates, if there is any."""
    column = next((column for column in table.columns.values() if is_date(column)), None)
    return None if column is None else read_dates(column, decisions, day_first)


def read_dates(
    column: Column, decisions: Decisions = NONE_SETTLED, day_first: bool | None = None
) -> Dates:
    """The column's dates.

    The order of day and month is what the dates themselves show, or else what the user has
    settled, or else `day_first`, which comes from the site's records.
    """
    written = _date_texts(column)
    ways = _possible_days(written, column.numbers)
    if len(ways) > 1 and (meaning := date_order_ambiguity(column.name).meaning(decisions)):
        day_first = meaning == DAY_FIRST
    if len(ways) > 1 and day_first is not None:
        ways = {day_first: ways[day_first]}
    known = next(iter(ways)) if len(ways) == 1 else None
    # Until it is settled, the order that keeps the dates closer together is the likelier.
    days, *others = sorted(ways.values(), key=lambda way: float(pd.Series(way).std()))
    other = next((way for way in others if not np.array_equal(way, days, equal_nan=True)), None)
    unread = np.where(written.isna(), np.nan, pd.factorize(written)[0] + 0.5)
    return Dates(column.name, days, np.where(np.isnan(days), unread, days), known, other)


def as_date(days: float) -> str:
    """Days from 1 January 1970 as `2026-03-31`."""
    return str(np.datetime64(int(days), "D"))


def days_between(start: Column, end: Column) -> Floats | None:
    """The days from each start to its end, or None if the order of day and month matters."""
    written = pd.concat([_date_texts(start), _date_texts(end)], ignore_index=True)
    ways = _possible_days(written, np.r_[start.numbers, end.numbers])
    spans = [np.diff(way.reshape(2, -1), axis=0)[0] for way in ways.values()]
    possible = [span for span in spans if not (span < 0).any()] if len(spans) > 1 else spans
    agree = possible and np.array_equal(possible[0], possible[-1], equal_nan=True)
    return possible[0] if agree else None


def _sample(column: Column) -> Column:
    return column.take(np.flatnonzero(~column.empty)[:200])


def _date_texts(column: Column) -> pd.Series:
    """The date at the start of each cell, as text with English months; NaN where there is none."""
    codes, distinct = pd.factorize(column.text)
    found = [_LEADING_DATE.match(_in_english(text)) for text in distinct]
    days = np.array([match[0] if match else np.nan for match in found], dtype=object)
    return pd.Series(days[codes], dtype=object)


def _in_english(text: str) -> str:
    """`3 de marzo de 2025` as `3 mar 2025`, and `2025年3月3日` as `2025-3-3`."""
    text = _WEEKDAY.sub("", text)
    if chinese := re.match(r"(\d{4})年(\d\d?)月(\d\d?)", text):
        return "-".join(chinese.groups())
    if (first := _MONTH_FIRST.match(text)) and (month := _month(first[1])):
        return f"{first[2]} {month} {first[3]}"
    if worded := _WORDED_DATE.match(text):
        day, word, year = worded.groups()
        return f"{day} {_month(word) or word} {year}"
    return text


def _month(word: str) -> str | None:
    plain = plain_words(word)
    return next((name for name, start in vocabulary.MONTHS.items() if re.match(start, plain)), None)


def _possible_days(days: pd.Series, numbers: Floats) -> dict[bool, Floats]:
    """Whether the day is first → the days as numbers, for each order that the dates allow."""
    codes, distinct = pd.factorize(days, use_na_sentinel=False)
    written = pd.Series(distinct, dtype=object)
    parts = written.str.extract(r"^(\d\d?)[-/.](\d\d?)[-/.]").astype(float)

    def read(known: Floats, rows: Bools, day_first: bool) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(
                written[rows], format="mixed", errors="coerce", dayfirst=day_first
            )
        filled = known.copy()
        filled[rows] = _from_1970(dates)
        return filled

    # Guessing each date's format is far slower than reading a known one.
    iso = _from_1970(pd.to_datetime(written, format="%Y-%m-%d", errors="coerce"))
    month_first = read(iso, np.isnan(iso), day_first=False)
    day_first = read(month_first, parts[0].notna().to_numpy(), day_first=True)
    ways = {True: day_first, False: month_first}
    possible = [first for first in ways if not any(parts[int(first)] > 12)]
    # A spreadsheet of another country stores 05/11 the wrong way round, and leaves 25/11 as text.
    swapped = _from_1970(pd.to_datetime(written, format="%Y-%d-%m", errors="coerce"))
    stored, is_text = np.isfinite(iso), parts[0].notna()
    may_be_swapped = stored.any() and np.isfinite(swapped[stored]).all()
    if len(possible) == 1 and may_be_swapped and (parts[is_text].max(axis=1) > 12).all():
        (first,) = possible
        ways, possible = {first: np.where(stored, swapped, ways[first]), not first: ways[first]}, []
    numbered = _numbered_days(numbers)
    return {
        first: np.where(np.isnan(numbered), ways[first][codes], numbered)
        for first in possible or ways
    }


def _numbered_days(numbers: Floats) -> Floats:
    """The dates that are written as one number: 45322, 20240131, or seconds from 1970."""
    whole = np.floor(numbers)
    days = np.where((whole > _FIRST_SERIAL) & (whole < 1e5), whole - _SERIAL_OF_1970, np.nan)
    packed = (whole > 1e7) & (whole < 1e8)
    digits = pd.Series(whole[packed].astype(int).astype(str))
    days[packed] = _from_1970(pd.to_datetime(digits, format="%Y%m%d", errors="coerce"))
    return np.where((whole > 1e8) & (whole < 1e10), whole // 86_400, days)


def _from_1970(dates: pd.Series) -> Floats:
    return (dates.to_numpy("datetime64[D]") - np.datetime64(0, "D")) / np.timedelta64(1, "D")
