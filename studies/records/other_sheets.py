"""The other sheets of a workbook, where they seem to hold more rows of the same kind."""

from studies.findings import Ambiguity, Decisions, Finding, detail
from studies.records.dates import is_time
from studies.records.layout import Layout, Role, mentions
from studies.records.roles import LIMITS, PREDICTED, candidates, find_components, heading_of
from studies.records.values import unit_of
from wrf.errors import InputError
from wrf.tables.table import Column, Table

OTHER_RECORDS = "other records"


def on_other_sheets(table: Table, layout: Layout, decisions: Decisions) -> list[Finding]:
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
