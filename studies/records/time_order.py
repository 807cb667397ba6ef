"""The order of the rows in time: by their dates, else their groups' numbers, else the file."""

import re
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Finding, detail, name_lines
from studies.records.columns import content, factorize_rows, labels, number_runs
from studies.records.dates import as_date, is_time
from studies.records.layout import Layout, Role
from studies.records.records import Timing
from studies.records.sheet import Sheet
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

_IN_LINE = 0.8
"""The share of groups that must follow a sequence for it to say anything of the others."""
_FAR_DAYS = 150
_OUT_OF_TURN_DAYS = 20
"""A numbered group may be put off for a while, but a wrong month moves it farther than this."""
_FEWEST_GROUPS = 6
"""Fewer may follow the file's order by chance."""
_LATEST, _EARLIEST, _DATED_RIGHTLY = "the latest", "the earliest", "dated rightly"


@dataclass(frozen=True)
class Order:
    """Where the rows stand in time."""

    timing: Timing
    ranks: Ints
    days: Floats
    findings: list[Finding]


def find_order(sheet: Sheet, as_written: Table, groups: Ints, layout: Layout) -> Order:
    """Only with the timing `file` does the order of the groups depend on that of the rows."""
    rows, group = np.arange(len(sheet.table)), sheet.group
    numbers = _group_numbers(sheet, groups, layout)
    days = np.full(len(rows), np.nan)
    places = pd.Series(rows, dtype=float).groupby(groups).transform("min").to_numpy()
    timing: Timing
    if sheet.dates and np.isfinite(sheet.dates.days).any():
        sequence = places if numbers is None else numbers
        days, findings = _days(sheet, groups, sequence, numbers is not None, layout)
        times = _one_for_each_group(days, groups)
        findings += _on_far_dates(sheet, times, sequence, numbers is not None, layout)
        timing, column = "dates", sheet.dates.column
    elif numbers is not None and group and not _number_a_design(sheet, numbers, layout):
        timing, column, times, sequence, findings = "numbers", group, numbers, places, []
    elif sorting := sorted_by(as_written) if numbers is None else group:
        text = f"Rows are sorted by '{sorting}', which says nothing of time."
        return Order("none", _ranks([_scrambled(sheet, groups)]), days, [detail(text)])
    else:
        return Order("file", rows, days, [])
    times, on_gaps = _with_gaps_filled(sheet, times, sequence, column, layout)
    # A date's cell may also hold the time of day.
    cells = pd.factorize(sheet.table.columns[column].text, sort=True)[0]
    ties = [] if numbers is None else [numbers]
    ties += [pd.Series(cells).groupby(groups).transform("min"), _scrambled(sheet, groups)]
    findings += [*on_gaps, detail(f"Rows are ordered in time by '{column}'.")]
    return Order(timing, _ranks([times, *ties]), days, findings)


def _ranks(keys: list[Floats]) -> Ints:
    return np.lexsort(keys[::-1]).argsort()


def _scrambled(sheet: Sheet, groups: Ints) -> Floats:
    """A number for each group that follows from its cells, and has no trend in any of them."""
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
    if not form[1] or count < _IN_LINE * len(names):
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


def _number_a_design(sheet: Sheet, numbers: Floats, layout: Layout) -> bool:
    """Whether they number recipes by their doses, as a laboratory's programme does."""
    doses = {name: sheet.table.columns[name] for name in sheet.roles.values()}
    in_order = replace(sheet.table, columns=doses).take(np.argsort(numbers, kind="stable"))
    return not layout.design and sorted_by(in_order) is not None


def _starts_again(sheet: Sheet, numbers: Floats, layout: Layout) -> bool:
    """Whether the file counts up, and then uses its numbers again for groups of other designs."""
    marks = [r.name for r in layout.roles if r.per_group and r.name in sheet.roles]
    given = np.isfinite(numbers)
    runs = number_runs(factorize_rows([numbers[given]]))
    counts_up = 5 * (np.diff(numbers[given]) < 0).sum() < runs.max()
    if sheet.dates or not marks or not counts_up:
        return False
    designs = pd.Series(content(sheet.column(marks[0]))[given]).groupby(runs).transform("min")
    return bool(
        factorize_rows([numbers[given], designs.to_numpy()]).max() >= len(set(numbers[given]))
    )


def _days(
    sheet: Sheet, groups: Ints, sequence: Floats, is_numbered: bool, layout: Layout
) -> tuple[Floats, list[Finding]]:
    """The dates, with day and month in the order that the sequence shows, if that matters."""
    dates = sheet.dates
    assert dates is not None
    if dates.other_days is None:
        return dates.days, []
    ways = [dates.days, dates.other_days]
    text = f"The dates in '{dates.column}' could have the day or the month first"
    ranks = [pd.Series(way).rank(method="dense") for way in ways]
    if ranks[0].equals(ranks[1]) or not layout.target.adverse:
        return dates.days, [detail(f"{text}. No answer depends on which.")]
    written = sheet.table.columns[dates.column].text
    # Dates that were sorted as text look as if the month came first.
    tells = is_numbered or (
        len(set(written)) >= _FEWEST_GROUPS and list(written) != sorted(written)
    )
    fitting = [way for way in ways if _in_line(_one_for_each_group(way, groups), sequence).all()]
    if tells and len(fitting) == 1:
        first = fitting[0][np.isfinite(fitting[0])].min()
        return fitting[0], [detail(f"{text}. They are in order if the first is {as_date(first)}.")]
    return dates.days, [dates.ask_order(sheet.table)]


def _one_for_each_group(days: Floats, groups: Ints) -> Floats:
    """The date that most of a group's rows have; of several, the nearest to the sheet's middle."""
    rows = pd.DataFrame({"group": groups, "day": days}).dropna()
    counts = rows.value_counts().reset_index()
    counts["off"] = (counts["day"] - rows["day"].median()).abs()
    best = counts.sort_values(["count", "off", "day"], ascending=[False, True, True])
    return best.groupby("group")["day"].first().reindex(groups).to_numpy()


def _in_line(times: Floats, sequence: Floats) -> Bools:
    """The most rows whose times only rise along the sequence, or only fall. Gaps count as such."""
    given = np.isfinite(times) & np.isfinite(sequence)
    pairs, codes = np.unique(np.c_[sequence, times][given], axis=0, return_inverse=True)
    kept = max((_longest_rise(sign * pairs[:, 1]) for sign in (1, -1)), key=len)
    found = ~given
    found[given] = np.isin(codes.ravel(), kept)
    return found


def _longest_rise(values: Floats) -> list[int]:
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


def _along(times: Floats, sequence: Floats) -> Floats | None:
    """The times that the sequence gives all rows, if the known ones mostly follow it."""
    known = np.isfinite(times) & np.isfinite(sequence)
    kept = _in_line(times, sequence) & known
    if len(set(sequence[kept])) < max(2, _IN_LINE * len(set(sequence[known]))):
        return None
    places, first = np.unique(sequence[kept], return_index=True)
    along = times[kept][first]
    # What lies beyond an end goes just past it.
    step = 0.5 if along[-1] >= along[0] else -0.5
    return np.interp(sequence, places, along, left=along[0] - step, right=along[-1] + step)


def _on_far_dates(
    sheet: Sheet, days: Floats, sequence: Floats, is_numbered: bool, layout: Layout
) -> list[Finding]:
    """A wrong date would hide a rise: by sending it into the past, or by putting calm after it."""
    distinct = np.unique(days[np.isfinite(days)])
    if len(distinct) < 4 or not layout.target.adverse:
        return []
    expected = _along(days, sequence)
    far = np.zeros(len(days), dtype=bool)
    if expected is not None and (is_numbered or len(distinct) >= _FEWEST_GROUPS):
        is_strict = is_numbered and _in_line(days, sequence).mean() >= 0.9
        far = np.abs(days - expected) > (_OUT_OF_TURN_DAYS if is_strict else _FAR_DAYS)
    if expected is None and len(distinct) >= _FEWEST_GROUPS:
        far = _a_year_out(days, sequence)
    if expected is None or not is_numbered:
        gaps = np.diff(distinct)
        breaks = gaps > max(_FAR_DAYS, 10 * float(np.median(gaps)))
        spells = np.r_[0, np.cumsum(breaks)]
        is_stray = np.bincount(spells)[spells] <= min(3, len(distinct) / 4)
        far |= np.isin(days, distinct[is_stray])
    doubt = far_date_ambiguity(layout.group)
    rows = np.flatnonzero(far)
    rows = rows[pd.isna(np.array(doubt.meanings_for(sheet.decisions, sheet.names_of(rows))))]
    if not len(rows):
        return []
    lines = sheet.table.lines[rows]
    text = (
        f"The date is far from its neighbours' on {name_lines(lines)}: the first is "
        f"{as_date(days[rows[0]])}. A wrong month or year could hide a recent change."
    )
    return [doubt.ask(text, lines, sheet.names_of(rows))]


def _a_year_out(days: Floats, sequence: Floats) -> Bools:
    """Rows that another year would bring into line, as when January keeps the old year."""
    is_out = ~_in_line(days, sequence)
    for shifted in (days + 365 * is_out, days - 365 * is_out):
        runs_on = np.nanmax(np.diff(np.sort(shifted))) < _FAR_DAYS
        if runs_on and _in_line(shifted, sequence).all():
            return is_out
    return np.zeros(len(days), dtype=bool)


def _with_gaps_filled(
    sheet: Sheet, times: Floats, sequence: Floats, column: str, layout: Layout
) -> tuple[Floats, list[Finding]]:
    """A group with no date or number goes where the sequence puts it, or else the user does."""
    if np.isfinite(times).all():
        return times, []
    if (expected := _along(times, sequence)) is not None:
        times = np.where(np.isnan(times), expected, times)
    rows = np.flatnonzero(np.isnan(times))
    ways = (_LATEST, _EARLIEST)
    doubt = Ambiguity("rows", f"{layout.group.label} with no place in time", ways, ways)
    said = np.array(doubt.meanings_for(sheet.decisions, sheet.names_of(rows)), dtype=object)
    times = times.copy()
    times[rows] = np.where(said == _EARLIEST, -np.inf, np.inf)
    if not len(rows := rows[pd.isna(said)]) or not layout.target.adverse:
        return times, []
    lines = sheet.table.lines[rows]
    text = (
        f"'{column}' does not tell when the rows on {name_lines(lines)} were recorded, so a recent "
        "change could be missed."
    )
    return times, [doubt.ask(text, lines, sheet.names_of(rows))]


def far_date_ambiguity(group: Role) -> Ambiguity:
    """One entry vouches for a group's date, both in the records and in a check."""
    subject = f"{group.label} with a date far from its neighbours'"
    return Ambiguity("rows", subject, (_DATED_RIGHTLY,), (_DATED_RIGHTLY,))


_FEWEST_ROWS = 4
_FEWEST_COUNTED = 7
_IN_STEP = 0.95
"""The share of a column's steps that go one way. A few rows may have been added or corrected."""


def sorted_by(table: Table) -> str | None:
    """The first column whose values only rise or only fall, unless it counts or dates the rows."""
    found = (name for name, c in table.columns.items() if _is_sorted(c) and not is_time(c))
    return next(found, None)


def _is_sorted(column: Column) -> bool:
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
    return len(steps) + 1 >= _FEWEST_ROWS and max(rises, falls) >= _IN_STEP * (rises + falls) > 0
