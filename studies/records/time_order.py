"""The order of the rows in time: by their dates, else their groups' numbers, else the file.

A *group* is the rows of one blast or mix, and its *number* is the one in a name such as `B-17`. A
`sequence` is each row's position by that number, or else in the file. It is used to check the
dates, and to place the groups that have none. An *open point* is a finding that stops the answer
until the user decides it.
"""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Finding, detail, name_lines
from studies.records.columns import changes_within, content, factorize_rows, labels, number_runs
from studies.records.dates import as_date, is_time
from studies.records.layout import Layout, Role
from studies.records.records import Timing
from studies.records.sheet import Dates, Sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

_MIN_SHARE_IN_SEQUENCE = 0.8
"""The share of groups that must follow a sequence before it is used to judge the others."""
_FAR_DAYS = 150
"""A date this far from its neighbours' may have the wrong year."""
_MAX_POSTPONED_DAYS = 20
"""A numbered blast may be postponed by up to this many days. A wrong month moves it farther."""
_MIN_GROUPS = 6
"""Fewer groups may follow the file's order by chance."""
_MIN_SORTED_ROWS = 4
_MIN_COUNTING_STEPS = 7
"""A column that rises by 1 this many times is a running number, and not a sort key."""
_SORTED_SHARE = 0.95
"""The share of a sorted column's steps that go one way. A few rows may have been added later."""

# The meanings that a decision may give. Users' files hold these words, so never edit them.
_LATEST = "the latest"
_EARLIEST = "the earliest"
_DATED_RIGHTLY = "dated rightly"


@dataclass(frozen=True)
class Order:
    """Where the rows stand in time."""

    timing: Timing
    ranks: Ints
    """Each row's rank in time, from 0."""
    days: Floats
    """Each row's date, in days from 1 January 1970; NaN where it has none."""
    findings: list[Finding]


def find_order(sheet: Sheet, as_written: Table, groups: Ints, layout: Layout) -> Order:
    """Rank the rows in time. `as_written` is the table before any row was reshaped or left out."""
    rows, group_column = np.arange(len(sheet.table)), sheet.group or ""
    number_ranks = _group_numbers(sheet, groups, layout)
    days = np.full(len(rows), np.nan)
    file_positions = pd.Series(rows, dtype=float).groupby(groups).transform("min").to_numpy()
    timing: Timing
    if sheet.dates and np.isfinite(sheet.dates.days).any():
        sequence = file_positions if number_ranks is None else number_ranks
        days, findings = _choose_days(sheet.dates, sheet.table, groups, number_ranks, layout)
        times = _group_dates(days, groups)
        findings += _far_date_findings(sheet, times, sequence, number_ranks is not None, layout)
        timing, column = "dates", sheet.dates.column
    elif number_ranks is not None and not _are_numbered_by_dose(sheet, number_ranks, layout):
        times, sequence, findings = number_ranks, file_positions, []
        timing, column = "numbers", group_column
    elif sort_column := sorted_by(as_written) if number_ranks is None else group_column:
        text = f"Rows are sorted by '{sort_column}', which says nothing of time."
        return Order("none", _rank_rows([_group_hashes(sheet, groups)]), days, [detail(text)])
    else:
        return Order("file", rows, days, [])
    times, gap_findings = _with_gaps_filled(sheet, times, sequence, column, layout)
    # Ties go by the group's number, and then by the cell's text, which may hold the time of day.
    text_ranks = pd.Series(pd.factorize(sheet.table.columns[column].text, sort=True)[0])
    tie_breakers = [] if number_ranks is None else [number_ranks]
    tie_breakers += [text_ranks.groupby(groups).transform("min"), _group_hashes(sheet, groups)]
    findings += [*gap_findings, detail(f"Rows are ordered in time by '{column}'.")]
    return Order(timing, _rank_rows([times, *tie_breakers]), days, findings)


def sorted_by(table: Table) -> str | None:
    """The first column whose values only rise or only fall, unless it counts or dates the rows."""
    columns = table.columns.values()
    return next((each.name for each in columns if _is_sorted(each) and not is_time(each)), None)


def far_date_ambiguity(group: Role) -> Ambiguity:
    """The question on a suspect date. One decision settles it for the records and for `check`."""
    subject = f"{group.label} with a date far from its neighbours'"
    return Ambiguity("rows", subject, (_DATED_RIGHTLY,), (_DATED_RIGHTLY,))


def _rank_rows(keys: list[Floats]) -> Ints:
    """Each row's rank by the first key, with ties broken by the later keys."""
    return np.lexsort(keys[::-1]).argsort()


def _group_hashes(sheet: Sheet, groups: Ints) -> Floats:
    """A hash of each group's cells, which orders the groups without any trend."""
    cells = pd.DataFrame({name: column.text for name, column in sheet.table.columns.items()})
    hashes = pd.util.hash_pandas_object(cells, index=False).astype(float)
    # The least of many hashes is small, which would put large groups first, so it is hashed again.
    return pd.util.hash_array(hashes.groupby(groups).transform("min").to_numpy()).astype(float)


def _group_numbers(sheet: Sheet, groups: Ints, layout: Layout) -> Floats | None:
    """The rank of each row's group number, or None if the names are not one numbered series.

    A row whose name does not follow the series gets NaN.
    """
    if sheet.group is None or not layout.roles:
        return None
    codes, names = pd.factorize(labels(sheet.table.columns[sheet.group]))
    numbers_in_names = [tuple(map(int, re.findall(r"\d+", name))) for name in names]
    # A name's pattern is its leading letters and its count of numbers: `B-17` gives ("b", 1).
    patterns = [
        (re.sub(r"[\W_]|\d.*", "", name.casefold()), len(each))
        for name, each in zip(names, numbers_in_names, strict=True)
    ]
    if len(names) < 2:
        return None
    usual_pattern, count = Counter(patterns).most_common(1)[0]
    if not usual_pattern[1] or count < _MIN_SHARE_IN_SEQUENCE * len(names):
        return None
    in_series = [index for index, pattern in enumerate(patterns) if pattern == usual_pattern]
    series = pd.DataFrame([numbers_in_names[index] for index in in_series], dtype=float)
    series = series.loc[:, series.nunique() > 1]
    # If two numbers vary, one must be a year. A bench's number and a shot's give no order in time.
    year_parts = [part for part in series if series[part].between(1990, 2100).all()]
    if series.shape[1] != 1 and not (series.shape[1] == 2 and len(year_parts) == 1):
        return None
    keys = sorted(series, key=lambda part: part not in year_parts)
    ranks = np.full(len(names) + 1, np.nan)  # The last is for rows with no name, whose code is −1.
    ranks[in_series] = series.groupby(keys).ngroup()
    name_and_group = factorize_rows([codes, groups])[codes >= 0]
    if len(set(name_and_group)) > len(names) or _numbering_restarts(sheet, ranks[codes], layout):
        return None
    return ranks[codes]


def _are_numbered_by_dose(sheet: Sheet, numbers: Floats, layout: Layout) -> bool:
    """Whether mixes are numbered in order of an input, such as the binder dose, and not of time."""
    inputs = {name: sheet.table.columns[name] for name in sheet.roles.values()}
    in_order = replace(sheet.table, columns=inputs).take(np.argsort(numbers, kind="stable"))
    return not layout.design and sorted_by(in_order) is not None


def _numbering_restarts(sheet: Sheet, numbers: Floats, layout: Layout) -> bool:
    """Whether the numbering restarts, so that blasts of different charges share a number."""
    charge_columns = sheet.headings(layout.per_group)
    if sheet.dates or not charge_columns:
        return False
    is_numbered = np.isfinite(numbers)
    numbers = numbers[is_numbered]
    runs = number_runs(numbers)
    counts_up = 5 * (np.diff(numbers) < 0).sum() < runs.max()  # Under a fifth of the steps fall.
    charges = pd.Series(content(sheet.table.columns[charge_columns[0]])[is_numbered])
    return counts_up and changes_within(charges.groupby(runs).transform("min"), numbers)


def _choose_days(
    dates: Dates, table: Table, groups: Ints, numbers: Floats | None, layout: Layout
) -> tuple[Floats, list[Finding]]:
    """The dates. If day and month could be swapped, the groups' numbers or the user must decide."""
    if dates.other_days is None:
        return dates.days, []
    alternatives = [dates.days, dates.other_days]
    text = f"The dates in '{dates.column}' could have the day or the month first"
    ranks, other_ranks = (pd.Series(days).rank(method="dense") for days in alternatives)
    if ranks.equals(other_ranks) or not layout.target.adverse:
        return dates.days, [detail(f"{text}. No answer depends on which.")]
    if numbers is not None:
        consistent = [
            days for days in alternatives if _in_sequence(_group_dates(days, groups), numbers).all()
        ]
        if len(consistent) == 1:
            first = as_date(np.nanmin(consistent[0]))
            return consistent[0], [detail(f"{text}. They are in order if the first is {first}.")]
    return dates.days, [dates.ask_order(table)]


def _group_dates(days: Floats, groups: Ints) -> Floats:
    """For each row, its group's commonest date. Ties go to the date nearest the sheet's median."""
    rows = pd.DataFrame({"group": groups, "day": days}).dropna()
    counts = rows.value_counts().reset_index()
    counts["from_median"] = (counts["day"] - rows["day"].median()).abs()
    ranked = counts.sort_values(["count", "from_median", "day"], ascending=[False, True, True])
    return ranked.groupby("group")["day"].first().reindex(groups).to_numpy()


def _in_sequence(times: Floats, sequence: Floats) -> Bools:
    """Mark the largest set of rows whose times are monotonic along the sequence.

    Rows that lack a time or a position are marked too.
    """
    is_known = np.isfinite(times) & np.isfinite(sequence)
    pairs, codes = np.unique(np.c_[sequence, times][is_known], axis=0, return_inverse=True)
    longest = max((_longest_increasing(sign * pairs[:, 1]) for sign in (1, -1)), key=len)
    is_in_sequence = ~is_known
    is_in_sequence[is_known] = np.isin(codes.ravel(), longest)
    return is_in_sequence


def _longest_increasing(values: Floats) -> list[int]:
    """The positions of the longest subsequence that never falls, by patience sorting."""
    last_values: list[float] = []
    # For each length of subsequence, the least last value and that value's position.
    last_positions, predecessors = [-1], []
    for position, value in enumerate(values.tolist()):
        length = bisect_right(last_values, value)
        predecessors.append(last_positions[length])
        last_values[length : length + 1] = [value]
        last_positions[length + 1 : length + 2] = [position]
    positions = [last_positions[-1]]
    while positions[-1] >= 0:
        positions.append(predecessors[positions[-1]])
    return positions[:-1]


def _interpolate_times(times: Floats, sequence: Floats) -> Floats | None:
    """Each row's time, interpolated along the sequence; None if the known times are unordered."""
    is_known = np.isfinite(times) & np.isfinite(sequence)
    is_reliable = _in_sequence(times, sequence) & is_known
    positions, first = np.unique(sequence[is_reliable], return_index=True)
    if len(positions) < max(2, _MIN_SHARE_IN_SEQUENCE * len(set(sequence[is_known]))):
        return None
    reliable = times[is_reliable][first]
    # A row beyond either end of the known times is placed half a day past that end.
    step = 0.5 if reliable[-1] >= reliable[0] else -0.5
    return np.interp(sequence, positions, reliable, reliable[0] - step, reliable[-1] + step)


def _far_date_findings(
    sheet: Sheet, days: Floats, sequence: Floats, is_numbered: bool, layout: Layout
) -> list[Finding]:
    """An open point on dates that may be mistyped. A wrong date could hide a recent change."""
    distinct = np.unique(days[np.isfinite(days)])
    if len(distinct) < 4 or not layout.target.adverse:
        return []
    expected = _interpolate_times(days, sequence)
    is_far = np.zeros(len(days), dtype=bool)
    if expected is not None and (is_numbered or len(distinct) >= _MIN_GROUPS):
        keeps_to_numbers = is_numbered and _in_sequence(days, sequence).mean() >= 0.9
        is_far = np.abs(days - expected) > (_MAX_POSTPONED_DAYS if keeps_to_numbers else _FAR_DAYS)
    if expected is None and len(distinct) >= _MIN_GROUPS:
        is_far = _has_wrong_year(days, sequence)
    if expected is None or not is_numbered:
        # Divide the dates into periods at long gaps. A period with very few dates is suspect.
        gaps = np.diff(distinct)
        is_long_gap = gaps > max(_FAR_DAYS, 10 * float(np.median(gaps)))
        periods = np.r_[0, np.cumsum(is_long_gap)]
        is_stray = np.bincount(periods)[periods] <= min(3, len(distinct) / 4)
        is_far |= np.isin(days, distinct[is_stray])
    ambiguity = far_date_ambiguity(layout.group)
    rows = np.flatnonzero(is_far)
    rows = rows[pd.isna(np.array(ambiguity.meanings_for(sheet.decisions, sheet.names_of(rows))))]
    if not len(rows):
        return []
    lines = sheet.table.lines[rows]
    text = (
        f"The date is far from its neighbours' on {name_lines(lines)}: the first is "
        f"{as_date(days[rows[0]])}. A wrong month or year could hide a recent change."
    )
    return [ambiguity.ask(text, lines, sheet.names_of(rows))]


def _has_wrong_year(days: Floats, sequence: Floats) -> Bools:
    """The rows that a year's shift would put in sequence, as when January keeps the old year."""
    is_out_of_sequence = ~_in_sequence(days, sequence)
    for shifted in (days + 365 * is_out_of_sequence, days - 365 * is_out_of_sequence):
        has_no_long_gap = np.nanmax(np.diff(np.sort(shifted))) < _FAR_DAYS
        if has_no_long_gap and _in_sequence(shifted, sequence).all():
            return is_out_of_sequence
    return np.zeros(len(days), dtype=bool)


def _with_gaps_filled(
    sheet: Sheet, times: Floats, sequence: Floats, column: str, layout: Layout
) -> tuple[Floats, list[Finding]]:
    """Place each group that has no date or number by the sequence, or else by a decision."""
    if np.isfinite(times).all():
        return times, []
    if (expected := _interpolate_times(times, sequence)) is not None:
        times = np.where(np.isnan(times), expected, times)
    rows = np.flatnonzero(np.isnan(times))
    meanings = (_LATEST, _EARLIEST)
    ambiguity = Ambiguity("rows", f"{layout.group.label} with no place in time", meanings, meanings)
    choices = np.array(ambiguity.meanings_for(sheet.decisions, sheet.names_of(rows)), object)
    times = times.copy()
    times[rows] = np.where(choices == _EARLIEST, -np.inf, np.inf)
    rows = rows[pd.isna(choices)]
    if not len(rows) or not layout.target.adverse:
        return times, []
    lines = sheet.table.lines[rows]
    text = (
        f"'{column}' does not tell when the rows on {name_lines(lines)} were recorded, so a recent "
        "change could be missed."
    )
    return times, [ambiguity.ask(text, lines, sheet.names_of(rows))]


def _is_sorted(column: Column) -> bool:
    """Whether the values go one way, and are not running numbers or codes such as `B7`."""
    if 2 * np.isfinite(column.amounts).sum() > column.given.sum():
        # A spreadsheet puts cells such as `<0.5` apart from the numbers.
        values = column.numbers if column.is_numeric else column.amounts
        steps = np.diff(values[np.isfinite(values)])
        if np.isin(steps, (0, 1)).all() and steps.sum() >= _MIN_COUNTING_STEPS:
            return False
    else:
        texts = pd.Series(column.text[column.given], dtype=object).str.casefold()
        codes, names = pd.factorize(texts, sort=True)
        are_many = len(names) > max(_MIN_COUNTING_STEPS, len(texts) / 10)
        if are_many and names.str.contains(r"\d").all():
            return False
        steps = np.diff(codes)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    goes_one_way = max(rises, falls) >= _SORTED_SHARE * (rises + falls) > 0
    return goes_one_way and len(steps) + 1 >= _MIN_SORTED_ROWS
