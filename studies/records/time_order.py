"""The order of the rows in time: by their dates, else their groups' numbers, else the file.

A *group* is the rows of one blast or mix, and its *number* is the one in a name such as `B-17`. A
`sequence` is each row's position by that number, or else in the file. It is used to check the
dates, and to place the groups that have none. An *open point* is a finding that stops the answer
until the user decides it. `target.adverse` is 0 if no result is dangerous, and then none is raised.
"""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Finding, detail, name_lines
from studies.records.columns import cell_values, changes_within, factorize_rows, labels, number_runs
from studies.records.dates import as_date, is_time
from studies.records.layout import Layout, Role
from studies.records.records import Timing
from studies.records.sheet import Dates, Sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

_MIN_FRACTION_IN_SEQUENCE = 0.8
"""The fraction of groups that must follow a sequence before it is used to judge the others."""
_FAR_DAYS = 150
"""A date this many days from its neighbours' may have the wrong year."""
_MAX_POSTPONED_DAYS = 20
"""A numbered blast may be postponed by up to this many days. A wrong month moves it farther."""
_MIN_FRACTION_ON_SCHEDULE = 0.9
"""That limit on postponing applies if this fraction of the rows are dated in order of number."""
_MIN_DATES_TO_JUDGE = 4
"""Among fewer different dates, none stands out as mistyped."""
_MIN_DATES_FOR_FILE_ORDER = 6
"""Fewer different dates may follow the file's order by chance."""
_LONG_GAP_FACTOR = 10
"""A gap between dates is long if it exceeds this many median gaps, and also `_FAR_DAYS`."""
_MAX_STRAY_DATES = 3
"""So few dates beyond a long gap are suspect, if they are at most a quarter of all the dates."""
_FIRST_YEAR, _LAST_YEAR = 1990, 2100
"""A number in this range, in a group's name, may be a year."""
_CHANGES_PER_FALL = 5
"""Groups' numbers count up if they fall in fewer than one of this many changes down the file."""
_MIN_SORTED_ROWS = 4
"""Fewer values may be in order by chance."""
_MIN_COUNTING_STEPS = 7
"""A column that only ever rises by 1, and this many times, is a running number, not a sort key."""
_MAX_ROWS_PER_ID = 10
"""Many IDs with digits, such as `B7`, are running numbers too if they average fewer rows each."""
_MIN_SORTED_FRACTION = 0.95
"""The fraction of a sorted column's steps that go one way. A few rows may have been added."""

# The meanings that a decision may give. Users' files hold these words, so never edit them.
_LATEST = "the latest"
_EARLIEST = "the earliest"
_DATED_RIGHTLY = "dated rightly"


@dataclass(frozen=True)
class Order:
    """Where the rows stand in time."""

    timing: Timing
    """What the order rests on: `dates`, `numbers`, the `file`, or `none` if it is arbitrary."""
    ranks: Ints
    """Each row's rank in time, from 0."""
    days: Floats
    """Each row's date, in days from 1 January 1970; NaN where it has none."""
    findings: list[Finding]


def find_order(sheet: Sheet, as_written: Table, groups: Ints, layout: Layout) -> Order:
    """Rank the rows in time. `as_written` is the table before any row was reshaped or left out."""
    rows, group_column = np.arange(len(sheet.table)), sheet.group or ""
    number_ranks = _group_number_ranks(sheet, groups, layout)
    days = np.full(len(rows), np.nan)
    file_positions = pd.Series(rows, dtype=float).groupby(groups).transform("min").to_numpy()
    timing: Timing
    # `times` gives each row its group's date, or else the rank of its group's number.
    if sheet.dates and np.isfinite(sheet.dates.days).any():
        sequence = file_positions if number_ranks is None else number_ranks
        days, findings = _choose_days(sheet.dates, sheet.table, groups, number_ranks, layout)
        times = _group_dates(days, groups)
        findings += _far_date_findings(sheet, times, sequence, number_ranks is not None, layout)
        timing, column = "dates", sheet.dates.column
    elif number_ranks is not None and not _are_numbered_by_input(sheet, number_ranks, layout):
        times, sequence, findings = number_ranks, file_positions, []
        timing, column = "numbers", group_column
    else:
        sort_column = sorted_by(as_written) if number_ranks is None else group_column
        if not sort_column:
            return Order("file", rows, days, [])
        text = f"Rows are sorted by '{sort_column}', which says nothing of time."
        return Order("none", _rank_rows([_group_hashes(sheet, groups)]), days, [detail(text)])
    times, gap_findings = _with_gaps_filled(sheet, times, sequence, column, layout)
    # Ties go by the group's number, and then by the cell's text, which may hold the time of day.
    text_ranks = pd.Series(pd.factorize(sheet.table.columns[column].text, sort=True)[0])
    tie_breakers = [] if number_ranks is None else [number_ranks]
    tie_breakers += [text_ranks.groupby(groups).transform("min"), _group_hashes(sheet, groups)]
    findings += [*gap_findings, detail(f"Rows are ordered in time by '{column}'.")]
    return Order(timing, _rank_rows([times, *tie_breakers]), days, findings)


def sorted_by(table: Table) -> str | None:
    """The first column whose values nearly all go one way, unless it counts or dates the rows."""
    columns = table.columns.values()
    return next((each.name for each in columns if _is_sorted(each) and not is_time(each)), None)


def far_date_ambiguity(group: Role) -> Ambiguity:
    """The question on a suspect date, which the `check` command asks in the same words."""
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


def _group_number_ranks(sheet: Sheet, groups: Ints, layout: Layout) -> Floats | None:
    """The rank of each row's group number, or None if the names are not one numbered series.

    A series that restarts, or reuses a name for another group, also gives None. So does a study
    without roles, whose groups need not be events. A row whose name is outside the series gets NaN.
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
    usual_pattern, name_count = Counter(patterns).most_common(1)[0]
    _, number_count = usual_pattern
    if not number_count or name_count < _MIN_FRACTION_IN_SEQUENCE * len(names):
        return None
    series_indices = [index for index, pattern in enumerate(patterns) if pattern == usual_pattern]
    # A row for each name, and a column for each number in it.
    parts = pd.DataFrame([numbers_in_names[index] for index in series_indices], dtype=float)
    parts = parts.loc[:, parts.nunique() > 1]
    # If two numbers vary, one must be a year. A bench's number and a shot's give no order in time.
    year_parts = [part for part in parts if parts[part].between(_FIRST_YEAR, _LAST_YEAR).all()]
    if parts.shape[1] != 1 and not (parts.shape[1] == 2 and len(year_parts) == 1):
        return None
    parts_year_first = sorted(parts, key=lambda part: part not in year_parts)
    ranks = np.full(len(names) + 1, np.nan)  # The last is for rows with no name, whose code is −1.
    ranks[series_indices] = parts.groupby(parts_year_first).ngroup()
    name_and_group = factorize_rows([codes, groups])[codes >= 0]
    is_name_reused = len(set(name_and_group)) > len(names)
    if is_name_reused or _numbering_restarts(sheet, ranks[codes], layout):
        return None
    return ranks[codes]


def _are_numbered_by_input(sheet: Sheet, number_ranks: Floats, layout: Layout) -> bool:
    """Whether mixes are numbered in order of an input, such as the binder dose, and not of time."""
    inputs = {name: sheet.table.columns[name] for name in sheet.roles.values()}
    in_order = replace(sheet.table, columns=inputs).take(np.argsort(number_ranks, kind="stable"))
    are_blasts = bool(layout.design)  # only a blasting study has roles for a blast's design
    return not are_blasts and sorted_by(in_order) is not None


def _numbering_restarts(sheet: Sheet, number_ranks: Floats, layout: Layout) -> bool:
    """Whether an undated sheet reuses a number, further down, for a blast of another charge."""
    charge_columns = sheet.headings(layout.per_group)
    if sheet.dates or not charge_columns:
        return False
    is_numbered = np.isfinite(number_ranks)
    number_ranks = number_ranks[is_numbered]
    runs = number_runs(number_ranks)
    fall_count, change_count = (np.diff(number_ranks) < 0).sum(), runs.max()
    counts_up = _CHANGES_PER_FALL * fall_count < change_count
    charges = pd.Series(cell_values(sheet.table.columns[charge_columns[0]])[is_numbered])
    return counts_up and changes_within(charges.groupby(runs).transform("min"), number_ranks)


def _choose_days(
    dates: Dates, table: Table, groups: Ints, number_ranks: Floats | None, layout: Layout
) -> tuple[Floats, list[Finding]]:
    """The dates. If day and month could be swapped, the groups' numbers or the user must decide."""
    if dates.other_days is None:
        return dates.days, []
    alternatives = [dates.days, dates.other_days]
    text = f"The dates in '{dates.column}' could have the day or the month first"
    ranks, other_ranks = (pd.Series(days).rank(method="dense") for days in alternatives)
    if ranks.equals(other_ranks) or not layout.target.adverse:
        return dates.days, [detail(f"{text}. No answer depends on which.")]
    if number_ranks is not None:
        consistent = [
            days
            for days in alternatives
            if _is_in_sequence(_group_dates(days, groups), number_ranks).all()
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


def _is_in_sequence(times: Floats, sequence: Floats) -> Bools:
    """Mark the largest set of rows whose times are monotonic along the sequence.

    Rows that lack a time or a position are marked too.
    """
    is_complete = np.isfinite(times) & np.isfinite(sequence)
    pairs, codes = np.unique(np.c_[sequence, times][is_complete], axis=0, return_inverse=True)
    longest = max((_longest_increasing(sign * pairs[:, 1]) for sign in (1, -1)), key=len)
    is_in_sequence = ~is_complete
    is_in_sequence[is_complete] = np.isin(codes.ravel(), longest)
    return is_in_sequence


def _longest_increasing(values: Floats) -> list[int]:
    """The positions, last first, of the longest subsequence that never falls (patience sort)."""
    # For each length of subsequence, the least last value and that value's position.
    last_values: list[float] = []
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
    is_complete = np.isfinite(times) & np.isfinite(sequence)
    is_reliable = _is_in_sequence(times, sequence) & is_complete
    positions, first_indices = np.unique(sequence[is_reliable], return_index=True)
    if len(positions) < max(2, _MIN_FRACTION_IN_SEQUENCE * len(set(sequence[is_complete]))):
        return None
    anchor_times = times[is_reliable][first_indices]
    # A row beyond either end of the known times is placed half a day, or a rank, past that end.
    half_step = 0.5 if anchor_times[-1] >= anchor_times[0] else -0.5
    before, after = anchor_times[0] - half_step, anchor_times[-1] + half_step
    return np.interp(sequence, positions, anchor_times, left=before, right=after)


def _far_date_findings(
    sheet: Sheet, days: Floats, sequence: Floats, is_numbered: bool, layout: Layout
) -> list[Finding]:
    """An open point on dates that may be mistyped. A wrong date could hide a recent change.

    `days` gives each row its group's date. `is_numbered` says that `sequence` comes from the
    groups' numbers, and not from the file.
    """
    distinct_days = np.unique(days[np.isfinite(days)])
    if len(distinct_days) < _MIN_DATES_TO_JUDGE or not layout.target.adverse:
        return []
    expected_days = _interpolate_times(days, sequence)
    is_far = np.zeros(len(days), dtype=bool)
    has_many_dates = len(distinct_days) >= _MIN_DATES_FOR_FILE_ORDER
    if expected_days is not None and (is_numbered or has_many_dates):
        max_days = _FAR_DAYS
        if is_numbered and _is_in_sequence(days, sequence).mean() >= _MIN_FRACTION_ON_SCHEDULE:
            max_days = _MAX_POSTPONED_DAYS
        is_far = np.abs(days - expected_days) > max_days
    if expected_days is None and has_many_dates:
        is_far = _has_wrong_year(days, sequence)
    if expected_days is None or not is_numbered:
        # Divide the dates into periods at long gaps. A period with very few dates is suspect.
        gaps = np.diff(distinct_days)
        is_long_gap = gaps > max(_FAR_DAYS, _LONG_GAP_FACTOR * float(np.median(gaps)))
        periods = np.r_[0, np.cumsum(is_long_gap)]
        is_stray = np.bincount(periods)[periods] <= min(_MAX_STRAY_DATES, len(distinct_days) / 4)
        is_far |= np.isin(days, distinct_days[is_stray])
    ambiguity = far_date_ambiguity(layout.group)
    rows = np.flatnonzero(is_far)
    choices = np.array(ambiguity.meanings_for(sheet.decisions, sheet.names_of(rows)), object)
    rows = rows[pd.isna(choices)]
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
    is_out_of_sequence = ~_is_in_sequence(days, sequence)
    for shifted in (days + 365 * is_out_of_sequence, days - 365 * is_out_of_sequence):
        has_no_long_gap = np.nanmax(np.diff(np.sort(shifted))) < _FAR_DAYS
        if has_no_long_gap and _is_in_sequence(shifted, sequence).all():
            return is_out_of_sequence
    return np.zeros(len(days), dtype=bool)


def _with_gaps_filled(
    sheet: Sheet, times: Floats, sequence: Floats, column: str, layout: Layout
) -> tuple[Floats, list[Finding]]:
    """Place each group that has no date or number by the sequence, or else by a decision."""
    if np.isfinite(times).all():
        return times, []
    if (expected_times := _interpolate_times(times, sequence)) is not None:
        times = np.where(np.isnan(times), expected_times, times)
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
    """Whether the values go one way, and are not running numbers or IDs such as `B7`."""
    is_mostly_numbers = 2 * np.isfinite(column.amounts).sum() > column.has_entry.sum()
    if is_mostly_numbers:
        # A spreadsheet sorts cells such as `<0.5` apart from the numbers, so `numbers` omits them.
        values = column.numbers if column.is_numeric else column.amounts
        steps = np.diff(values[np.isfinite(values)])
        if np.isin(steps, (0, 1)).all() and steps.sum() >= _MIN_COUNTING_STEPS:
            return False
    else:
        texts = pd.Series(column.text[column.has_entry], dtype=object).str.casefold()
        codes, names = pd.factorize(texts, sort=True)
        has_many_names = len(names) > max(_MIN_COUNTING_STEPS, len(texts) / _MAX_ROWS_PER_ID)
        if has_many_names and names.str.contains(r"\d").all():
            return False
        steps = np.diff(codes)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    goes_one_way = max(rises, falls) >= _MIN_SORTED_FRACTION * (rises + falls) > 0
    return goes_one_way and len(steps) + 1 >= _MIN_SORTED_ROWS
