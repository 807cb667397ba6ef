"""From a site's file to records."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from studies.findings import NONE_SETTLED, Ambiguity, Decisions, Finding, caution, detail, quoted
from studies.records import columns as values
from studies.records.columns import factorize_rows, heading_of, unit_of
from studies.records.dates import is_date, is_time
from studies.records.groups import require_one_block, with_batches, with_dates_and_names
from studies.records.held_out import (
    MARKS_THE_SPLIT,
    HeldOut,
    marked_for_testing,
    parting_note,
    refuse_other_uses,
)
from studies.records.inputs import CONSTANT, on_assumed_inputs, select_inputs
from studies.records.layout import Layout, RangeEnd, Role
from studies.records.leaks import combination, find_directions
from studies.records.records import AS_A_GUESS, AWAITED_GROUP, LeftOut, Records, Schema
from studies.records.roles import (
    Cast,
    absence,
    candidates,
    cast_columns,
    find_column,
    find_components,
    guess_caution,
    named_columns,
    with_partners,
)
from studies.records.second_columns import with_second_columns
from studies.records.sheet import ChosenInputs, Results, Sheet
from studies.records.time_order import find_order
from studies.records.unnamed import guess_target, with_guessed_roles
from studies.records.usable_rows import usable_rows
from studies.records.vocabulary import LIMITS, PREDICTED, mentions
from wrf.choices import TEST_SIZE
from wrf.errors import InputError
from wrf.tables.reading import read_matching_sheet
from wrf.tables.table import Column, Table
from wrf.typing import Ints

# JOINED other_sheets: The other sheets of a workbook, where they seem to hold more rows of the same kind.

OTHER_RECORDS = "other records"


def other_sheet_findings(table: Table, layout: Layout, decisions: Decisions) -> list[Finding]:
    """An open point for each sheet with results that are not read. `table` is as it was written."""
    findings = []
    for name, other in table.other_sheets().items():
        shared = _shared_columns(table, other)
        if not _has_like_results(table, other, shared, layout):
            continue
        if not (count := _count_new_rows(table, other, shared)):
            continue
        doubt = Ambiguity("rows", f"sheet {name}", (OTHER_RECORDS,))
        text = f"Sheet '{name}' is not read, and {count:,} of its rows are not in {table.name}."
        if doubt.meaning(decisions):
            findings.append(detail(f"{text} As settled, they are {OTHER_RECORDS}."))
        else:
            findings.append(doubt.ask(f"{text} If they belong together, copy them there."))
    return findings


def _shared_columns(table: Table, other: Table) -> dict[str, str]:
    """Each of our columns → theirs with the same words in its heading."""
    theirs = {heading_of(column).words: name for name, column in other.columns.items()}
    ours = {name: heading_of(column).words for name, column in table.columns.items()}
    return {
        name: name if name in other.columns else theirs[words]
        for name, words in ours.items()
        if words in theirs
    }


def _has_like_results(table: Table, other: Table, shared: dict[str, str], layout: Layout) -> bool:
    """A plan has no results, and a summary has few of the columns."""
    target = layout.target
    results = {name for name, each in other.columns.items() if _may_be_results(each, target)}
    if results and len(set(shared.values()) - results) > 1:
        return True
    if not candidates(table, target) and not find_components(table, target):
        # The results have no heading of their own, as under `7 day` and `28 day`.
        numeric = [name for name, column in table.columns.items() if column.is_numeric]
        filled = [
            name for name in numeric if name in shared and other.columns[shared[name]].given.any()
        ]
        return 4 * len(filled) >= 3 * len(numeric) > 0
    if not candidates(other, target) and not find_components(other, target):
        is_of_groups = any(name in shared for name in candidates(table, layout.group))
        return is_of_groups and _is_wide(other, layout)
    required = [role for role in layout.roles if role.required]
    has_roles = bool(required) and all(candidates(other, role) for role in required)
    if has_roles or any(is_time(table.columns[name]) for name in shared):
        return True
    return 2 * len(shared) > min(len(table.columns), max(len(other.columns), 4))


def _may_be_results(column: Column, target: Role) -> bool:
    """Numbers in the target's unit, under a heading that does not call them anything else."""
    is_other = mentions(heading_of(column).words, f"{LIMITS}|{PREDICTED}")
    return column.is_numeric and unit_of(column) in target.units and not is_other


def _is_wide(table: Table, layout: Layout) -> bool:
    """Whether the field finds results in it under such headings as `7 day` and `28 day`."""
    try:
        long = layout.rules().unfold(table, None, {})
    except InputError:
        return False
    return long.target is not None and bool(long.table.columns[long.target].given.any())


def _count_new_rows(table: Table, other: Table, shared: dict[str, str]) -> int:
    """A copy, or a selection of our own rows, has none."""
    if 2 * len(shared) <= len(other.columns):
        return len(other)
    ours = set(zip(*(table.columns[name].text for name in shared), strict=True))
    theirs = zip(*(other.columns[name].text for name in shared.values()), strict=True)
    return sum(row not in ours for row in theirs)


# JOINED filling: Values that are written once for several rows.


def fill_down(
    table: Table, anchor: str, never: Collection[str | None] = (), nested: Collection[str] = ()
) -> tuple[Table, list[Finding]]:
    """Copy down what is written only on each group's first row, as merged cells export.

    A `nested` column may start again within a group, and is then copied down from there.
    """
    _, firsts, line_of = np.unique(table.lines, return_index=True, return_inverse=True)
    by_line = table if len(firsts) == len(table) else table.take(firsts)
    sources = _sources(by_line, anchor, never, nested)
    if not sources:
        return table, []
    filled = {name: by_line.columns[name].take(rows[line_of]) for name, rows in sources.items()}
    note = f"Written once for several rows, and so copied down: {quoted(sources)}."
    return replace(table, columns=table.columns | filled), [detail(note)]


def _sources(
    table: Table, anchor: str, never: Collection[str | None], nested: Collection[str]
) -> dict[str, Ints]:
    """Column → the row from which each of its rows takes its value."""
    cells = table.columns[anchor].cells
    written = np.flatnonzero(cells != "")
    starts = np.zeros(len(table), dtype=bool)
    starts[written] = np.r_[True, cells[written][1:] != cells[written][:-1]][: len(written)]
    if starts.all() or not starts[0]:
        return {}
    first = np.maximum.accumulate(np.where(starts, np.arange(len(table)), 0))
    blank = {name: column.cells == "" for name, column in table.columns.items()}
    sources = {
        name: first
        for name in table.columns
        if name not in never and blank[name][~starts].all() and blank[name][starts].mean() < 0.2
    }
    for name in nested:
        if not blank[name][starts].any() and blank[name].mean() >= 0.5:
            sources[name] = np.maximum.accumulate(np.where(blank[name], 0, np.arange(len(table))))
    # One row with gaps is a row with gaps, not a habit.
    return {} if (~starts).sum() < min(3, len(table) / 4) else sources


# JOINED reading: From a site's file to records.

_FEWEST_DIFFERENT = 15
_TO_CHOOSE = (
    "If they are one site's records, put all their rows on one sheet. If not, write "
    'sheet = "NAME" in site.toml, or run the study with --sheet.'
)


def read_records(
    source: Path | str | pd.DataFrame,
    layout: Layout,
    *,
    sheet: str | None = None,
    target: str | None = None,
    inputs: Sequence[str] | None = None,
    group: str | None = None,
    roles: Mapping[str, str] | None = None,
    split: str | None = None,
    test_size: float = TEST_SIZE,
    seed: int = 0,
    decisions: Decisions = NONE_SETTLED,
) -> Records:
    """Read a table, find its columns, and account for every row and column that is not used.

    The test rows are those that `split` marks, or else a share of `test_size` drawn with `seed`.
    Their targets have no say in which columns are inputs.
    """

    def understand(table: Table) -> tuple[Table, Table, Cast]:
        table = values.with_settled_units(table, decisions)
        return table, *_understand(table, layout, target, group, roles or {}, split, decisions)

    as_written, table, cast = read_matching_sheet(source, sheet, understand, _TO_CHOOSE)
    whole = with_dates_and_names(Sheet(table, cast.roles, [], decisions), cast.group, layout)
    usable = usable_rows(whole, cast, layout)
    table, dates, results = usable.sheet.table, usable.sheet.dates, usable.results
    measured = results.column

    marking = find_column(table, split) if split else None
    asked = [] if inputs is None else _named_inputs(table, cast, layout, inputs, roles or {})
    if marking:
        refuse_other_uses(marking, [cast.target, cast.group, *cast.roles.values(), *asked])
    test = marked_for_testing(table, marking) if marking else None
    held_out = HeldOut(test_size, seed, test)
    selection = select_inputs(table, cast, layout, results, dates, held_out, asked)
    unused, derived, grouping = selection.unused, selection.derived, selection.groups
    defaults = [name for name in table.columns if name not in unused and name != cast.target]
    names = defaults
    warnings = selection.doubts + on_assumed_inputs(table, defaults, grouping, cast, layout)
    if inputs is not None:
        names = asked
        warnings = [
            caution(f"'{n}' is an input as asked ({unused[n]}).") for n in names if n in unused
        ]
        unused = dict.fromkeys(defaults, "not among those asked for") | unused
    if not names:
        problem = f"{table.name} has no column to predict from. Name some with --inputs."
        raise InputError(" ".join([problem, *(each.text for each in warnings)]))
    X, text_inputs, cells = _read_inputs(table, names, cast, layout)
    _refuse_copies(table, grouping)
    constant = [name for name, why in unused.items() if why == CONSTANT and name not in names]
    fixed, fixed_text, _ = _read_inputs(table, constant, cast, layout)
    numeric = [
        measured,
        *(table.columns[n] for n in [*names, *constant] if n not in text_inputs + fixed_text),
    ]
    meaning, on_meaning = _meaning(table, results, cast, layout)
    schema = Schema(
        target=measured.name,
        inputs=names,
        text_inputs=text_inputs,
        group=cast.group,
        roles=with_partners({r: name for r, name in cast.roles.items() if name in names}, layout),
        units={column.name: unit for column in numeric if (unit := values.unit_of(column))},
        derived={name: law for name, law in derived.items() if name in names},
        levels={name: sorted(X[name].dropna().unique()) for name in text_inputs},
        constants={name: fixed[name].dropna().tolist()[0] for name in constant},
        meaning=meaning,
        day_first=dates.day_first if dates else None,
    )
    order = find_order(usable.sheet, as_written, grouping, layout)
    findings = [
        *_with_one_guess(cast.findings),
        *map(caution, table.notes),
        *other_sheet_findings(as_written, layout, decisions),
        *on_meaning,
        *usable.sheet.findings,
        *warnings,
    ]
    test_lines = None
    if marking and test is not None:
        test_lines = np.unique(table.lines[test])
        findings += parting_note(table, marking, test, grouping, layout.group.label)
    findings += [*_doubts(table, X, schema), *selection.on_groups, *order.findings]
    unused = {name: reason for name, reason in unused.items() if name not in names}
    findings += layout.rules().review(ChosenInputs(usable.sheet, results, X, grouping, unused))
    # A line of several results is still used when one of them is not.
    lines = set(table.lines.tolist())
    cells += [entry for entry in usable.left_out if entry.line in lines]
    return Records(
        schema=schema,
        X=X,
        y=results.y,
        groups=grouping,
        lines=table.lines,
        order=order.ranks,
        source=table.name,
        left_out=[entry for entry in usable.left_out if entry.line not in lines],
        cells_left_out=sorted(cells, key=lambda cell: cell.line),
        unused=unused,
        findings=findings,
        censoring=results.censoring,
        test_lines=test_lines,
        days=order.days,
        beside=layout.rules().beside(table),
        timing=order.timing,
        group_names=np.array(usable.sheet.names_of(range(len(table))), dtype=object),
        decisions=decisions,
        awaited=_awaited(whole, usable.blank, schema, layout),
        headings=list(as_written.columns),
    )


def _awaited(whole: Sheet, rows: list[int], schema: Schema, layout: Layout) -> pd.DataFrame:
    if not rows:
        return pd.DataFrame()
    role_of = {schema.roles[role.name]: role for role in layout.roles if role.name in schema.roles}
    found = pd.DataFrame({AWAITED_GROUP: whole.names_of(rows)}, dtype=object)
    for name in schema.inputs:
        column = whole.table.columns[name]
        if name in schema.text_inputs:
            labels = values.respell(column.labels[rows], schema.levels[name])
            found[name] = pd.Series(labels, dtype=object)
        else:
            found[name] = values.quantities(column, role_of.get(name))[rows]
    return found


def _understand(
    table: Table,
    layout: Layout,
    target: str | None,
    group: str | None,
    roles: Mapping[str, str],
    split: str | None,
    decisions: Decisions,
) -> tuple[Table, Cast]:
    """The table with its gaps filled and a column for each required role, or an InputError."""
    rules, table = layout.rules(), values.with_unit_columns(table)
    rules.check(table)
    require_one_block(table, layout)
    asked = {**roles, "group": group}
    long = rules.unfold(table, target, named_columns(table, layout, asked))
    named = named_columns(long.table, layout, asked | {"target": target or long.target})
    marking = {find_column(long.table, split): MARKS_THE_SPLIT} if split else {}
    aside, findings = {**long.aside, **marking}, list(long.findings)
    taken = [*named.values(), *aside]
    if "target" not in named and (guessed := guess_target(long.table, layout, taken)):
        named["target"] = guessed
        findings.append(guess_caution(guessed, layout.target))
    cast = cast_columns(long.table, layout, named, aside)
    table, filled = _fill_down(long.table, cast, layout)
    sheet = Sheet(table, cast.roles, [*findings, *cast.findings, *filled], decisions)
    sheet = with_guessed_roles(rules.complete(sheet, {}), cast, layout)
    for role in layout.roles:
        if role.spread and role.name in sheet.roles:
            renamed = values.with_settled_names(sheet.table, sheet.roles[role.name], decisions)
            sheet = replace(sheet, table=renamed)
    for role in layout.roles:
        if role.required and role.name not in sheet.roles:
            raise InputError(absence(table, role))
    sheet, read = _with_second_columns(sheet, cast, layout, is_chosen=target is not None)
    roles = with_partners(sheet.roles, layout)
    cast = replace(cast, roles=roles, findings=sheet.findings, aside=cast.aside | read)
    return sheet.table, with_batches(sheet.table, cast, layout)


def _with_second_columns(
    sheet: Sheet, cast: Cast, layout: Layout, is_chosen: bool
) -> tuple[Sheet, dict[str, str]]:
    """The sheet with all that its columns say of each required role, and those that were read."""
    # In the records no charge or distance is plainly the cautious one: each also tilts the law.
    columns = {
        sheet.roles[role.name]: replace(role, floor=RangeEnd(""), ceiling=RangeEnd(""))
        for role in layout.roles
        if role.required
    }
    if cast.target:
        columns[cast.target] = layout.target
    read: dict[str, str] = {}
    for name, role in columns.items():
        joined = with_second_columns(
            sheet.table.columns[name],
            role,
            sheet,
            layout,
            [cast.target, cast.group, *cast.aside, *read],
            is_chosen=is_chosen or name != cast.target,
        )
        sheet = replace(sheet, table=sheet.table.with_column(joined.column))
        sheet = sheet.noting(*joined.findings)
        read |= dict.fromkeys(joined.read, f"read as a part of '{name}'")
    return sheet, read


def _with_one_guess(findings: list[Finding]) -> list[Finding]:
    """All the guessed roles together make one caution."""
    guesses = [each.text for each in findings if AS_A_GUESS in each.text]
    others = [each for each in findings if each.text not in guesses]
    return [caution(" ".join(guesses)), *others] if guesses else others


def _fill_down(table: Table, cast: Cast, layout: Layout) -> tuple[Table, list[Finding]]:
    anchor = cast.group or next((n for n, c in table.columns.items() if is_date(c)), None)
    if anchor is None:
        return table, []
    nested = [cast.roles[r.name] for r in layout.roles if r.within_group and r.name in cast.roles]
    return fill_down(table, anchor, [cast.target, *cast.components], nested)


def _named_inputs(
    table: Table, cast: Cast, layout: Layout, inputs: Sequence[str], roles: Mapping[str, str]
) -> list[str]:
    names = [find_column(table, name) for name in inputs]
    if cast.target in names:
        raise InputError(f"'{cast.target}' is the target, so it cannot also be an input.")
    needed = [cast.roles[r.name] for r in layout.roles if r.required or roles.get(r.name)]
    return list(dict.fromkeys([*names, *needed]))


def _read_inputs(
    table: Table, names: list[str], cast: Cast, layout: Layout
) -> tuple[pd.DataFrame, list[str], list[LeftOut]]:
    role_of = {cast.roles[role.name]: role for role in layout.roles if role.name in cast.roles}
    data, text_inputs, cells = {}, [], []
    for name in names:
        column, role = table.columns[name], role_of.get(name)
        if role.text if role else not values.holds_numbers(column):
            data[name] = pd.Series(values.labels(column), dtype=object)
            text_inputs.append(name)
            continue
        column.check()
        numbers = values.quantities(column, role)
        unread = np.flatnonzero(np.isnan(numbers) & column.given).tolist()
        reasons = {row: column.why_no_number(row) for row in unread}
        reasons |= values.impossible(column, numbers, role)
        numbers[list(reasons)] = np.nan
        data[name] = numbers
        cells += [LeftOut(int(table.lines[row]), reason) for row, reason in reasons.items()]
    return pd.DataFrame(data), text_inputs, list(dict.fromkeys(cells))


def _meaning(
    table: Table, results: Results, cast: Cast, layout: Layout
) -> tuple[str | None, list[Finding]]:
    """What the target is, as the columns of its directions prove, or else as its heading says."""
    if cast.target is None:
        text = f"The target is the largest of {quoted(cast.components)} in each row."
        return "largest", [detail(text)]
    meanings = {role.name: role for role in layout.target.meanings}
    if not meanings:
        return None, []
    y = np.where(results.censoring == 0, results.y, np.nan)
    others = [name for name in table.columns if name not in (cast.target, *cast.roles.values())]
    columns = {name: values.quantities(table.columns[name]) for name in others}
    directions = [name for name in cast.components if name in columns]
    if len(directions) < 3:
        directions = find_directions(y, columns)
    proved = combination(y, [columns[name] for name in directions]) if directions else None
    if proved in meanings and cast.target not in cast.components:
        label = meanings[proved].label
        return proved, [detail(f"{quoted(directions)} show that '{cast.target}' is {label}.")]
    named = [r for r in meanings.values() if heading_of(results.column).rank(r) is not None]
    if not named:
        return None, []
    return named[0].name, [detail(f"'{cast.target}' is taken as {named[0].label}.")]


def _doubts(table: Table, X: pd.DataFrame, schema: Schema) -> list[Finding]:
    """On cells without a value, and on percentages that look like fractions."""
    findings = [
        caution(f"'{name}' is in % but never over 1. If 0.05 there means 5%, multiply it by 100.")
        for name in schema.roles.values()
        if schema.units.get(name) == "%" and X[name].max() < 1
    ]
    if gaps := {name: count for name, count in X.isna().sum().items() if count}:
        counts = ", ".join(f"{count} in '{name}'" for name, count in gaps.items())
        level = caution if gaps.keys() & set(schema.roles.values()) else detail
        text = f"Cells without a value, in rows that are used: {counts}."
        findings.append(level(text, table.lines[X.isna().any(axis=1)]))
    return findings


def _refuse_copies(table: Table, groups: Ints) -> None:
    """Raise an InputError if the table is a handful of rows, pasted again and again."""
    if groups.max() >= _FEWEST_DIFFERENT or len(table) < _FEWEST_DIFFERENT:
        return
    different = factorize_rows([column.text for column in table.columns.values()]).max() + 1
    if different < _FEWEST_DIFFERENT and 5 * different <= len(table):
        raise InputError(
            f"Of the {len(table):,} rows of {table.name}, {len(table) - different:,} are exact "
            "copies of others, and copies add no evidence. Remove them, or check the export."
        )
