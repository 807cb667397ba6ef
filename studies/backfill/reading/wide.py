"""A sheet with a column for each age or each specimen, as the long sheet that it stands for."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.backfill.reading.columns import type_column, types_in_headings
from studies.backfill.reading.curing import AGE_COLUMN
from studies.backfill.reading.result_columns import ResultHeading, read_result_heading
from studies.findings import caution, detail
from studies.records.columns import plain_words, read_heading, unit_of
from studies.records.layout import Role, mentions
from studies.records.leaks import is_near, parts_of_mean
from studies.records.records import AS_A_GUESS
from studies.records.roles import LIMITS, PREDICTED, candidates, heading_of, match_name, quoted
from studies.records.sheet import LongForm
from studies.records.units import kind_of
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools

Headings = dict[str, ResultHeading]

_USUAL_DAYS = {7, 14, 28}
_SUMMARY = "a summary of the specimens"
_AT_AN_AGE = "measured after curing, so not known beforehand"


def unfold(
    table: Table,
    strength: Role,
    age: Role,
    others: Role,
    target: str | None,
    named: Mapping[str, str],
) -> LongForm:
    """One row for each result. A `target` that is one of the columns keeps the sheet as it is."""
    headings = _headings(table, strength, named.values())
    guessed: Headings = {}
    if not target and not any(heading.subject == "strength" for heading in headings.values()):
        guessed = _known_by_unit(table, headings, strength, age, others)
        headings |= guessed
    has_ages = age.name in named or any(
        age.rank(heading_of(table.columns[name]).words) in (0, 1) and not headings[name].numbers
        for name in candidates(table, age)
        if name in headings and headings[name].days is None
    )
    results = _results(table, headings, has_ages)
    chosen = match_name(target, table.columns) if target else None
    if chosen and (chosen not in headings or headings[chosen].subject == "other"):
        return LongForm(table, None, dict.fromkeys(results, _AT_AN_AGE))
    aside = _set_aside(table, headings, results)
    if chosen or not results or (has_ages and any(each.days for each in results.values())):
        return LongForm(table, None, aside, [])
    if len(results) == 1:
        (name,) = results
        is_plain = heading_of(table.columns[name]).rank(strength) is not None
        return LongForm(table, None if is_plain else name, aside, [])
    summaries = [name for name, why in aside.items() if why == _SUMMARY]
    unit = _unit(table, [*results, *summaries], strength)
    long = _stacked(table, results, aside, unit)
    if guessed:
        guess = (
            f"{quoted(guessed)} are taken as strengths by their unit{AS_A_GUESS}--target "
            "changes that."
        )
        return replace(long, findings=[caution(guess), *long.findings])
    return long


def _known_by_unit(
    table: Table, headings: Headings, strength: Role, age: Role, others: Role
) -> Headings:
    """In any language: the one set of columns in a strength's unit that differ only by numbers."""
    families: dict[str, Headings] = {}
    for name, heading in headings.items():
        column = table.columns[name]
        words = heading_of(column).words
        is_other = mentions(words, strength.unless) or others.rank(words) is not None
        is_other = is_other or len(heading.words) < 2  # a letter, such as E, is a symbol
        is_numbered = heading.days is not None or heading.numbers
        if is_numbered and not is_other and unit_of(column) in strength.units:
            family = families.setdefault(heading.words, {})
            family[name] = replace(heading, subject="strength")
    found = [family for family in families.values() if len(family) > 1]
    if len(found) != 1 or any(headings[name].subject != "other" for name in found[0]):
        return {}
    # Beside a word that we cannot read, 1, 2 and 3 may be months as well as specimens.
    first_numbers = {heading.days or heading.numbers[0] for heading in found[0].values()}
    are_days = first_numbers & _USUAL_DAYS or all(heading.days for heading in found[0].values())
    has_age = any(candidates(table, age))
    return found[0] if are_days or has_age else {}


def _headings(table: Table, strength: Role, taken: Collection[str]) -> Headings:
    """The headings of the columns that may hold results."""
    headings: Headings = {}
    before = None
    for name, column in table.columns.items():
        if name in taken or not _may_hold_results(column, strength):
            before = None
        elif not re.fullmatch(r"column \d+", name):
            headings[name], before = read_result_heading(column, strength), column
        elif (
            before and _is_marked(headings[before.name]) and is_near(column.numbers, before.numbers)
        ):
            headings[name] = headings[before.name]  # under the same merged heading
    return headings


def _may_hold_results(column: Column, strength: Role) -> bool:
    if mentions(heading_of(column).words, f"{PREDICTED}|{LIMITS}"):
        return False
    if np.isfinite(column.amounts).any() or column.empty.all():
        return True
    return mentions(plain_words(column.text[~column.empty][0]), strength.floor.words)


def _results(table: Table, headings: Headings, has_ages: bool) -> Headings:
    """The columns that hold specimens' strengths or their means, each with its age."""
    headings = _with_numbered_ages(headings, has_ages)
    ours = {n: h for n, h in headings.items() if h.subject != "other" and h.summary != "spread"}
    marked = {name: heading for name, heading in ours.items() if _is_marked(heading)}
    plain = [
        name
        for name, heading in ours.items()
        if heading.subject == "strength" and name not in marked and not heading.summary
    ]
    means = {name: heading for name, heading in ours.items() if heading.summary == "mean"}
    numeric = {name: table.columns[name].numbers for name in headings}
    for name in [*plain, *means, *(name for name in marked if marked[name].days)]:
        # Whatever they are called, the columns of which a strength is the mean are its specimens.
        is_strength = ours[name].subject == "strength" or ours[name].days is not None
        if is_strength and (parts := parts_of_mean(numeric[name], numeric)):
            means[name] = replace(ours[name], summary="mean")
            marked |= {part: replace(ours[name], summary=None) for part in parts}
    if len(plain) == 1 and plain[0] not in means and _are_repeats(ours[plain[0]], marked):
        return {name: ours[name] for name in ours if name in (*plain, *marked)}
    if any(name not in means for name in plain):
        return {}
    specimens = {name: heading for name, heading in marked.items() if not heading.summary}
    if len(specimens) == 1 and not any(h.days for h in (specimens | means).values()):
        return {}  # `Specimen 1` alone may be anything.
    return specimens | means if marked else {}


def _are_repeats(first: ResultHeading, marked: Headings) -> bool:
    """Whether they go on counting from a heading that has no number, as `UCS 2` does from `UCS`."""
    counts = sorted(heading.numbers for heading in marked.values())
    are_alike = all(h.words == first.words and not (h.days or h.summary) for h in marked.values())
    return bool(marked) and are_alike and counts == [(n + 2,) for n in range(len(marked))]


def _is_marked(heading: ResultHeading) -> bool:
    """Whether it names an age, or one of several specimens."""
    is_counted = bool(heading.numbers) or heading.lettered
    return heading.days is not None or (is_counted and heading.subject != "nothing")


def _with_numbered_ages(headings: Headings, has_ages: bool) -> Headings:
    """`UCS 7` and `UCS 28` are ages, where `UCS 1` and `UCS 2` count specimens."""
    numbered = {
        name: heading
        for name, heading in headings.items()
        if heading.days is None and heading.numbers and heading.subject in ("strength", "nothing")
    }
    numbers = {heading.numbers[0] for heading in numbered.values()}
    has_ages = has_ages or any(h.days and h.subject != "other" for h in headings.values())
    if has_ages or len(numbers) < 2 or max(numbers) - min(numbers) < len(numbers):
        return headings
    return headings | {name: replace(h, days=h.numbers[0]) for name, h in numbered.items()}


def _set_aside(table: Table, headings: Headings, results: Headings) -> dict[str, str]:
    """Column → why it is no input, should it not be read as the target."""
    if not results and all(heading.subject != "strength" for heading in headings.values()):
        return {}
    ages = {heading.days for heading in results.values()} - {None}
    aside = {}
    for name, heading in headings.items():
        # An `n` that is no small count is some other quantity, such as porosity.
        is_n = heading_of(table.columns[name]).words == "n"
        is_count = np.isin(np.nan_to_num(table.columns[name].numbers), range(13)).all()
        if (heading.summary and heading.subject != "other") and (is_count or not is_n):
            aside[name] = _SUMMARY
        elif name in results:
            aside[name] = _SUMMARY if results[name].summary else _AT_AN_AGE
        elif ages and (heading.days or len(ages & set(heading.numbers)) > 1):
            aside[name] = _AT_AN_AGE
    return aside


def _unit(table: Table, names: list[str], strength: Role) -> str | None:
    """The unit of the specimens, or else of their summaries, or else of a title above them."""
    units = [unit_of(table.columns[name]) for name in names]
    units += [read_heading(text).unit for text in table.titles]
    return next((unit for unit in units if unit in strength.units), None)


def _stacked(table: Table, results: Headings, aside: dict[str, str], unit: str | None) -> LongForm:
    names = sorted(results, key=lambda name: results[name].days or 0)
    undated = [name for name in names if results[name].days is None]
    if 0 < len(undated) < len(names):
        if specimens := [name for name in undated if not results[name].summary]:
            raise InputError(
                f"The age of {quoted(specimens)} is unclear. Put it in the heading, as in "
                "'UCS 28 days', or choose one column with --target."
            )
        names = [name for name in names if name not in undated]
    columns = [table.columns[name] for name in names]
    for column in columns:
        column.check()
    rows, places = np.nonzero(_cells_to_read(columns, [results[name] for name in names]))
    suffix = f" ({unit})" if unit else ""
    strengths = Column(
        f"Strength{suffix}" if f"UCS{suffix}" in table.columns else f"UCS{suffix}",
        "",
        np.array([column.cells for column in columns])[places, rows],
        np.array([column.amounts for column in columns])[places, rows],
        np.array([_affixes(column, unit) for column in columns])[places, rows],
    )
    long = table.take(rows).with_column(strengths, after=names[0])
    if results[names[0]].days is not None:
        ages = np.array([results[name].days for name in names], dtype=float)[places]
        long = long.with_column(Column.of_numbers(AGE_COLUMN, ages), after=names[0])
    if types := types_in_headings({name: results[name] for name in names}):
        column = type_column(np.array([types[name] for name in names])[places])
        long = long.with_column(column, after=names[0])
    aged = {results[name].days for name in names if not results[name].summary}
    read = [name for name in names if not results[name].summary or results[name].days not in aged]
    kept = {name: column for name, column in long.columns.items() if name not in read}
    note = f"Each cell of {quoted(read)} is read as a row of '{strengths.name}'"
    days = dict.fromkeys(f"{results[name].days:g}" for name in names if name not in undated)
    note += f", at {', '.join(days)} days." if days else "."
    return LongForm(replace(long, columns=kept), strengths.name, aside, [detail(note)])


def _cells_to_read(columns: list[Column], headings: list[ResultHeading]) -> Bools:
    """For each row and age: its specimens, or else their mean, or else one empty cell."""
    given = np.column_stack([pd.notna(column.labels) for column in columns])
    is_mean = np.array([heading.summary == "mean" for heading in headings])
    read = given & ~is_mean
    for days in {heading.days for heading in headings}:
        of_age = np.array([heading.days == days for heading in headings])
        read |= given & of_age & ~read[:, of_age].any(axis=1, keepdims=True)
        read[:, of_age.argmax()] |= ~read[:, of_age].any(axis=1)
    return read


def _affixes(column: Column, unit: str | None) -> np.ndarray:
    """With the column's own unit on each cell, if it is not the common one."""
    own = unit_of(column)
    if own is None or own == unit or kind_of(own) != "pressure":
        return column.affixes
    return np.where(np.isin(column.affixes, ["", "<", ">"]), column.affixes + own, column.affixes)
