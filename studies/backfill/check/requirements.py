"""What each batch of a log must reach, and by when: as asked, and as the log itself says."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.backfill.ages import read_age
from studies.backfill.layout import AGE, OTHER_RESULTS, REQUIRED, STRENGTH
from studies.backfill.reading.result_columns import split_age
from studies.backfill.stated import RESULT, Specimens
from studies.findings import Ambiguity, Decisions, Finding, detail
from studies.records.layout import mentions
from studies.records.model import Schema
from studies.records.roles import PREDICTED, heading_of
from studies.records.units import convert
from studies.records.values import holds_numbers, quantities, unit_of
from wrf.data.arrays import Floats, Ints
from wrf.errors import InputError
from wrf.tables.table import Column

_A_REQUIREMENT, _SOMETHING_ELSE = "the required strength", "no requirement"
_OTHER_UNIT = 50
"""A requirement that is this many times under the usual result is in another unit."""


@dataclass(frozen=True)
class Requirements:
    table: pd.DataFrame
    """A row for each `batch` and requirement: its `age`, the `strength` that is surely required,
    and the `most` that may be. Where the log leaves that in doubt, they differ."""
    columns: list[str]
    """Those of the log that state a requirement."""
    findings: list[Finding]


def read_requirements(
    specimens: Specimens,
    schema: Schema,
    batches: Ints,
    ages: Floats,
    asked: Sequence[tuple[float | None, float | None]],
    decisions: Decisions,
) -> Requirements:
    """`asked` holds strengths with their ages. All apply, and so does whatever the log states."""
    every = pd.DataFrame({"batch": np.unique(batches)})
    parts = [
        every.assign(age=age or 0.0, strength=strength, most=strength)
        for strength, age in asked
        if strength is not None
    ]
    columns, findings = _stating_columns(specimens, schema, batches, decisions)
    if not parts and not columns:
        raise InputError(
            f"{specimens.planned.sheet.table.name} states no required strength. Give one with "
            "--strength, or add a column such as 'Required UCS (kPa)'."
        )
    given_age = max((age for _, age in asked if age is not None), default=None)
    for column in columns:
        rows = pd.DataFrame({"batch": batches, "age": ages})
        rows["strength"] = _strengths(column, specimens, schema)
        rows["unread"] = rows["strength"].isna() & column.given
        due = _due_ages(column, specimens, schema, batches, given_age)
        parts.append(_by_batch(rows.assign(due=due)))
        findings.append(detail(f"Each batch must also reach its own '{column.name}'."))
    table = pd.concat(parts).groupby(["batch", "age"], as_index=False).max()
    return Requirements(table, [column.name for column in columns], findings)


def _stating_columns(
    specimens: Specimens, schema: Schema, batches: Ints, decisions: Decisions
) -> tuple[list[Column], list[Finding]]:
    """Those that are named as requirements, and an open point for each that only may be one."""
    sheet, found, points = specimens.planned.sheet, [], []
    for name, column in sheet.table.columns.items():
        words, unit = heading_of(column).words, unit_of(column)
        is_named = mentions(words, "|".join(STRENGTH.names)) or _is_only_required(column)
        is_strength = unit in STRENGTH.units or (unit is None and is_named)
        is_taken = name in (specimens.column, *schema.inputs, *sheet.roles.values())
        if is_taken or not is_strength or not column.given.any() or _is_other_quantity(words):
            continue
        which = Ambiguity("column", name, (_A_REQUIREMENT, _SOMETHING_ELSE))
        meaning = which.meaning(decisions) or (mentions(words, REQUIRED) and _A_REQUIREMENT)
        if meaning == _A_REQUIREMENT:
            found.append(column)
        elif not meaning and _could_fail(column, specimens, schema, batches):
            text = f"'{name}' may be a required strength, and some results are under it."
            points.append(which.ask(text))
    return found, points


def _is_only_required(column: Column) -> bool:
    """A column of numbers under `Required` or `Target`. `Spec` alone may count specimens."""
    words = heading_of(column).words
    is_bare = words != "spec" and all(mentions(word, REQUIRED) for word in words.split() or [""])
    return is_bare and bool(np.isfinite(_minimums(column)).any())


def _is_other_quantity(words: str) -> bool:
    if mentions(words, "cement strength|age"):
        return True
    if mentions(words, PREDICTED):
        return not mentions(words, REQUIRED)
    return OTHER_RESULTS.rank(words) is not None and not mentions(words, STRENGTH.names[0])


def _minimums(column: Column) -> Floats:
    """`≥ 900` is 900."""
    return np.where(np.isin(column.affixes, [">", "≥", ">="]), column.amounts, quantities(column))


def _could_fail(column: Column, specimens: Specimens, schema: Schema, batches: Ints) -> bool:
    """Whether it has a few levels, one for each batch, and some batch never reaches its own."""
    if not holds_numbers(column):
        return False
    rows = pd.DataFrame({"level": _strengths(column, specimens, schema)})
    by_batch = rows.assign(result=specimens.stated[RESULT]).groupby(batches)
    levels = by_batch["level"].max()
    is_set = by_batch["level"].nunique().max() == 1 and levels.nunique() <= max(len(levels) / 3, 3)
    return bool(is_set and (by_batch["result"].max() < levels).any())


def _strengths(column: Column, specimens: Specimens, schema: Schema) -> Floats:
    """In the records' unit."""
    column.check()
    values = _minimums(column)
    results = specimens.planned.sheet.table.columns[specimens.column or column.name]
    theirs, ours = unit_of(column) or unit_of(results), schema.units.get(schema.target)
    if theirs and ours:
        values = convert(values, theirs, ours)
    usual = specimens.stated[RESULT].median()
    return np.where((values < 0) | ((values > 0) & (_OTHER_UNIT * values < usual)), np.nan, values)


def _due_ages(
    column: Column, specimens: Specimens, schema: Schema, batches: Ints, given: float | None
) -> Floats:
    """For each row: as the heading says, or else a column of required ages, or else as asked."""
    if schema.roles.get("age") not in schema.inputs:
        return np.zeros(len(batches))
    if (days := split_age(column.name)[0]) is not None:
        return np.full(len(batches), read_age(days, schema))
    due = pd.Series(np.nan, range(len(batches)))
    for other in specimens.planned.sheet.table.columns.values():
        words = heading_of(other).words
        if mentions(words, REQUIRED) and mentions(words, "age") and other.is_numeric:
            ours = schema.units.get(schema.roles["age"], AGE.assumed_unit or "days")
            due = pd.Series(convert(quantities(other), unit_of(other) or "days", ours))
            due = due.fillna(due.groupby(batches).transform("min"))
    if due.isna().any():
        due = due.fillna(read_age(None, schema) if given is None else given)
    return due.to_numpy()


def _by_batch(rows: pd.DataFrame) -> pd.DataFrame:
    """One column's requirements. A batch that has none may have the column's highest."""
    levels = rows.groupby("batch")["strength"].nunique()
    if 2 * (levels > 1).sum() > len(levels):
        # Each age has a requirement of its own, as a plug and a face do.
        rows = rows.assign(due=np.fmin(rows["due"], rows["age"].where(rows["strength"].notna())))
    found = rows.groupby(["batch", "due"], as_index=False)[["strength", "unread"]].max()
    highest = found.groupby("due")["strength"].transform("max").fillna(np.inf)
    most = found["strength"].fillna(highest).mask(found["unread"], np.inf)
    found = found.assign(strength=found["strength"].fillna(0), most=most)
    return found.rename(columns={"due": "age"}).drop(columns="unread")
