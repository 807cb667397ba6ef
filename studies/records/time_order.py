"""The order of the rows in time: by their dates, else their groups' numbers, else the file."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Finding, detail, name_lines
from studies.records.columns import content, count_codes, factorize_rows, labels, number_runs
from studies.records.dates import as_date, is_time
from studies.records.layout import Layout, Role
from studies.records.records import Timing
from studies.records.sheet import Dates, Sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

_IN_SEQUENCE = 0.8
"""The share of groups that must follow a sequence before it is used to judge the others."""
_FAR_DAYS = 150
"""A date this far from its neighbours' may have the wrong year."""
_OUT_OF_TURN_DAYS = 20
"""A numbered blast may be postponed by up to so many days. A wrong month moves it farther."""
_FEWEST_GROUPS = 6
"""Fewer groups may follow the file's order by chance."""
_FEWEST_SORTED_ROWS = 4
_FEWEST_COUNTED = 7
"""A column that counts up in ones so many times numbers the rows, and was not sorted."""
_SORTED_SHARE = 0.95
"""The share of a sorted column's steps that go one way. A few rows may have been added later."""
_LATEST, _EARLIEST, _DATED_RIGHTLY = "the latest", "the earliest", "dated rightly"


@dataclass(frozen=True)
class Order:
    """Where the rows stand in time."""

    timing: Timing
    ranks: Ints
    days: Floats
    findings: list[Finding]


def find_order(sheet: Sheet, as_written: Table, groups: Ints, layout: Layout) -> Order:
    """Rank the rows in time.

    A *sequence*, here and below, is each row's place by its group's number, or else in the file.
    The sequence checks the dates, and places the groups that have none.
    """
    rows, group = np.arange(len(sheet.table)), sheet.group
    numbers = _group_numbers(sheet, groups, layout)
    days = np.full(len(rows), np.nan)
    places = pd.Series(rows, dtype=float).groupby(groups).transform("min").to_numpy()
    timing: Timing
    if sheet.dates and np.isfinite(sheet.dates.days).any():
        sequence = places if numbers is None else numbers
        days, findings = _choose_days(sheet.dates, sheet.table, groups, numbers, layout)
        times = _group_dates(days, groups)
        findings += _on_far_dates(sheet, times, sequence, numbers is not None, layout)
        timing, column = "dates", sheet.dates.column
    elif numbers is not None and group and not _follow_the_doses(sheet, numbers, layout):
        timing, column, times, sequence, findings = "numbers", group, numbers, places, []
    elif sorting := sorted_by(as_written) if numbers is None else group:
        text = f"Rows are sorted by '{sorting}', which says nothing of time."
        return Order("none", _rank_rows([_group_hashes(sheet, groups)]), days, [detail(text)])
    else:
        return Order("file", rows, days, [])
    times, on_gaps = _with_gaps_filled(sheet, times, sequence, column, layout)
    # A date's cell may also hold the time of day.
    cells = pd.factorize(sheet.table.columns[column].text, sort=True)[0]
    ties = [] if numbers is None else [numbers]
    ties += [pd.Series(cells).groupby(groups).transform("min"), _group_hashes(sheet, groups)]
    findings += [*on_gaps, detail(f"Rows are ordered in time by '{column}'.")]
    return Order(timing, _rank_rows([times, *ties]), days, findings)


def sorted_by(table: Table) -> str | None:
    """The first column whose values only rise or only fall, unless it counts or dates the rows."""
    found = (name for name, c in table.columns.items() if _is_sorted(c) and not is_time(c))
    return next(found, None)


def far_date_ambiguity(group: Role) -> Ambiguity:
    """The question on a group's date. One decision settles it in the records and in a check."""
    subject = f"{group.label} with a date far from its neighbours'"
    return Ambiguity("rows", subject, (_DATED_RIGHTLY,), (_DATED_RIGHTLY,))


def _rank_rows(keys: list[Floats]) -> Ints:
    """Each row's rank by the first key, with ties broken by the later keys."""
    return np.lexsort(keys[::-1]).argsort()


def _group_hashes(sheet: Sheet, groups: Ints) -> Floats:
    """A hash of each group's cells, which orders the groups without any trend."""
    cells = pd.DataFrame({name: column.text for name, column in sheet.table.columns.items()})
    hashes = pd.util.hash_pandas_object(cells, index=False).astype(float)
    # The least of many hashes is small, so it is hashed again: large groups would come first.
    return pd.util.hash_array(hashes.groupby(groups).transform("min").to_numpy()).astype(float)


def _group_numbers(sheet: Sheet, groups: Ints, layout: Layout) -> Floats | None:
    """Each row's place among the groups' numbers, if they are one series; NaN outside it."""
    if sheet.group is None or not layout.roles:
        return None
    codes, names = pd.factorize(labels(sheet.table.columns[sheet.group]))
    parts = [tuple(map(int, re.findall(r"\d+", name))) for name in names]
    forms = [
        (re.sub(r"[\W_]|\d.*", "", name.casefold()), len(each))
        for name, each in zip(names, parts, strict=True)
    ]
    if len(names) < 2:
        return None
    form, count = Counter(forms).most_common(1)[0]
    if not form[1] or count < _IN_SEQUENCE * len(names):
        return None
    series = pd.DataFrame([each for each, f in zip(parts, forms, strict=True) if f == form])
    series = series.loc[:, series.nunique() > 1].astype(float)
    # Of two numbers one must be a year, since a bench and a shot on it are no series.
    years = [part for part in series if series[part].between(1990, 2100).all()]
    if series.shape[1] != 1 and not (series.shape[1] == 2 and len(years) == 1):
        return None
    keys = sorted(series, key=lambda part: part not in years)
    places = np.full(len(names) + 1, np.nan)
    places[np.flatnonzero([each == form for each in forms])] = series.groupby(keys).ngroup()
    starts_again = factorize_rows([codes, groups])[codes >= 0]
    if len(set(starts_again)) > len(names) or _starts_again(sheet, places[codes], layout):
        return None
    return places[codes]


def _follow_the_doses(sheet: Sheet, numbers: Floats, layout: Layout) -> bool:
    """Whether the groups are numbered in order of a dose, as in a laboratory's programme."""
    doses = {name: sheet.table.columns[name] for name in sheet.roles.values()}
    in_order = replace(sheet.table, columns=doses).take(np.argsort(numbers, kind="stable"))
    return not layout.design and sorted_by(in_order) is not None


def _starts_again(sheet: Sheet, numbers: Floats, layout: Layout) -> bool:
    """Whether the file counts up, and then uses its numbers again for groups of other designs."""
    shared = sheet.headings(layout.per_group)
    given = np.isfinite(numbers)
    runs = number_runs(factorize_rows([numbers[given]]))
    counts_up = 5 * (np.diff(numbers[given]) < 0).sum() < runs.max()
    if sheet.dates or not shared or not counts_up:
        return False
    values = pd.Series(content(sheet.table.columns[shared[0]])[given])
    designs = factorize_rows([numbers[given], values.groupby(runs).transform("min").to_numpy()])
    return count_codes(designs) > len(set(numbers[given]))


def _choose_days(
    dates: Dates, table: Table, groups: Ints, numbers: Floats | None, layout: Layout
) -> tuple[Floats, list[Finding]]:
    """The dates. An unknown order of day and month is taken from the groups' numbers, or asked."""
    if dates.other_days is None:
        return dates.days, []
    orders = [dates.days, dates.other_days]
    text = f"The dates in '{dates.column}' could have the day or the month first"
    ranks, other_ranks = (pd.Series(days).rank(method="dense") for days in orders)
    if ranks.equals(other_ranks) or not layout.target.adverse:
        return dates.days, [detail(f"{text}. No answer depends on which.")]
    if numbers is not None:
        fitting = [
            days for days in orders if _in_sequence(_group_dates(days, groups), numbers).all()
        ]
        if len(fitting) == 1:
            first = as_date(np.nanmin(fitting[0]))
            return fitting[0], [detail(f"{text}. They are in order if the first is {first}.")]
    return dates.days, [dates.ask_order(table)]


def _group_dates(days: Floats, groups: Ints) -> Floats:
    """The date that most of a group's rows have; of several, the nearest to the sheet's middle."""
    rows = pd.DataFrame({"group": groups, "day": days}).dropna()
    counts = rows.value_counts().reset_index()
    counts["off"] = (counts["day"] - rows["day"].median()).abs()
    best = counts.sort_values(["count", "off", "day"], ascending=[False, True, True])
    return best.groupby("group")["day"].first().reindex(groups).to_numpy()


def _in_sequence(times: Floats, sequence: Floats) -> Bools:
    """The largest set of rows whose times are monotonic along the sequence, and rows with gaps."""
    given = np.isfinite(times) & np.isfinite(sequence)
    pairs, codes = np.unique(np.c_[sequence, times][given], axis=0, return_inverse=True)
    kept = max((_longest_increasing(sign * pairs[:, 1]) for sign in (1, -1)), key=len)
    found = ~given
    found[given] = np.isin(codes.ravel(), kept)
    return found


def _longest_increasing(values: Floats) -> list[int]:
    """The positions of the longest subsequence that never falls, by patience sorting."""
    tops: list[float] = []
    ends, before = [-1], []
    for place, value in enumerate(values.tolist()):
        length = bisect_right(tops, value)
        before.append(ends[length])
        tops[length : length + 1], ends[length + 1 : length + 2] = [value], [place]
    kept = [ends[-1]]
    while kept[-1] >= 0:
        kept.append(before[kept[-1]])
    return kept[:-1]


def _interpolate_times(times: Floats, sequence: Floats) -> Floats | None:
    """Each row's time by its place in the sequence, if the known times mostly follow that."""
    known = np.isfinite(times) & np.isfinite(sequence)
    kept = _in_sequence(times, sequence) & known
    if len(set(sequence[kept])) < max(2, _IN_SEQUENCE * len(set(sequence[known]))):
        return None
    places, first = np.unique(sequence[kept], return_index=True)
    along = times[kept][first]
    # A row beyond either end of the known times is placed half a day past that end.
    step = 0.5 if along[-1] >= along[0] else -0.5
    return np.interp(sequence, places, along, left=along[0] - step, right=along[-1] + step)


def _on_far_dates(
    sheet: Sheet, days: Floats, sequence: Floats, is_numbered: bool, layout: Layout
) -> list[Finding]:
    """An open point on dates that may be mistyped. A wrong date could hide a recent change."""
    distinct = np.unique(days[np.isfinite(days)])
    if len(distinct) < 4 or not layout.target.adverse:
        return []
    expected = _interpolate_times(days, sequence)
    far = np.zeros(len(days), dtype=bool)
    if expected is not None and (is_numbered or len(distinct) >= _FEWEST_GROUPS):
        is_strict = is_numbered and _in_sequence(days, sequence).mean() >= 0.9
        far = np.abs(days - expected) > (_OUT_OF_TURN_DAYS if is_strict else _FAR_DAYS)
    if expected is None and len(distinct) >= _FEWEST_GROUPS:
        far = _a_year_out(days, sequence)
    if expected is None or not is_numbered:
        gaps = np.diff(distinct)
        breaks = gaps > max(_FAR_DAYS, 10 * float(np.median(gaps)))
        periods = np.r_[0, np.cumsum(breaks)]
        is_stray = np.bincount(periods)[periods] <= min(3, len(distinct) / 4)
        far |= np.isin(days, distinct[is_stray])
    ambiguity = far_date_ambiguity(layout.group)
    rows = np.flatnonzero(far)
    rows = rows[pd.isna(np.array(ambiguity.meanings_for(sheet.decisions, sheet.names_of(rows))))]
    if not len(rows):
        return []
    lines = sheet.table.lines[rows]
    text = (
        f"The date is far from its neighbours' on {name_lines(lines)}: the first is "
        f"{as_date(days[rows[0]])}. A wrong month or year could hide a recent change."
    )
    return [ambiguity.ask(text, lines, sheet.names_of(rows))]


def _a_year_out(days: Floats, sequence: Floats) -> Bools:
    """The rows that another year would put in sequence, as when January keeps the old year."""
    is_out = ~_in_sequence(days, sequence)
    for shifted in (days + 365 * is_out, days - 365 * is_out):
        runs_on = np.nanmax(np.diff(np.sort(shifted))) < _FAR_DAYS
        if runs_on and _in_sequence(shifted, sequence).all():
            return is_out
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
    ways = (_LATEST, _EARLIEST)
    ambiguity = Ambiguity("rows", f"{layout.group.label} with no place in time", ways, ways)
    said = np.array(ambiguity.meanings_for(sheet.decisions, sheet.names_of(rows)), dtype=object)
    times = times.copy()
    times[rows] = np.where(said == _EARLIEST, -np.inf, np.inf)
    if not len(rows := rows[pd.isna(said)]) or not layout.target.adverse:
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
        if np.isin(steps, (0, 1)).all() and steps.sum() >= _FEWEST_COUNTED:
            return False
    else:
        texts = pd.Series(column.text[column.given], dtype=object).str.casefold()
        codes, names = pd.factorize(texts, sort=True)
        if len(names) > max(_FEWEST_COUNTED, len(texts) / 10) and names.str.contains(r"\d").all():
            return False
        steps = np.diff(codes)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    return (
        len(steps) + 1 >= _FEWEST_SORTED_ROWS
        and max(rises, falls) >= _SORTED_SHARE * (rises + falls) > 0
    )
