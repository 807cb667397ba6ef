"""Reading what a log or a planned sheet states beside its inputs: results, names and dates."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from studies.backfill.reading.ages import ages_in_days, in_days, only_age
from studies.backfill.reading.layout import LAYOUT
from studies.backfill.reading.vocabulary import MIX, OTHER_RESULTS, REQUIRED, STRENGTH
from studies.backfill.reading.wide import read_result_heading
from studies.findings import NONE_SETTLED, Ambiguity, Decisions, Finding, caution, detail, quoted
from studies.records.columns import (
    factorize_names,
    factorize_rows,
    has_fitting_unit,
    heading_of,
    labels,
    unit_of,
)
from studies.records.other_results import other_sheet_findings, with_second_columns
from studies.records.planned import PlannedRows, read_planned
from studies.records.records import Schema
from studies.records.results import read_target
from studies.records.roles import candidates, match_name
from studies.records.sheet import Sheet
from studies.records.units import convert
from studies.records.vocabulary import LIMITS, PREDICTED, mentions
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

RESULT = "stated: strength"
"""In the records' unit. NaN where the cell is empty, or has only words such as `too soft`."""
CENSORING = "stated: censoring"
"""−1 where the true strength is below the result, +1 where it is above, and otherwise 0."""
WRITTEN = "stated: strength as written"
NAME = "stated: mix"
"""The name of the mix or batch, in one spelling, or NaN."""
DAY = "stated: day"
"""The day of casting, counted from 1 January 1970, or NaN."""
LINE = "stated: line"
STATED = [RESULT, CENSORING, WRITTEN, NAME, DAY, LINE]

A_REQUIREMENT = "the required strength"
"""The decision that a column holds requirements."""
# What the user may decide about a column that may hold results.
_RESULTS, _NOT_TO_BE_USED = "the compressive strength", "not to be used"
_MINIMUM = r"min|minimum|lowest|weakest"
_ROUNDING_RATIO = 0.99
"""A minimum must be under this share of a result to differ from it by more than rounding."""


@dataclass(frozen=True)
class Specimens:
    """A file of mixes with a row for each result, whether it is measured or still to come."""

    planned: PlannedRows
    stated: pd.DataFrame
    """The `STATED` columns, for the same rows."""
    column: str | None
    """The heading of the results, if the file has any."""
    findings: list[Finding]


def read_specimens(
    source: Path | str | pd.DataFrame,
    schema: Schema,
    sheet: str | None = None,
    decisions: Decisions = NONE_SETTLED,
) -> Specimens:
    """Read a long or a wide sheet in the model's names and units."""
    planned = read_planned(source, schema, LAYOUT, sheet=sheet, decisions=decisions)
    stated, findings = read_stated(planned.sheet, schema)
    findings += other_sheet_findings(planned.as_written, LAYOUT, decisions)
    column = _find_results(planned.sheet, schema)[0]
    return Specimens(planned, stated, column.name if column else None, planned.findings + findings)


def read_stated(sheet: Sheet, schema: Schema) -> tuple[pd.DataFrame, list[Finding]]:
    """The `STATED` columns, which are empty where the sheet says nothing."""
    table = sheet.table
    stated = pd.DataFrame({RESULT: np.nan, CENSORING: 0, WRITTEN: "", LINE: table.lines})
    stated[NAME] = pd.Series(_batch_names(table, schema), dtype=object)
    stated[DAY] = sheet.dates.days if sheet.dates else np.nan
    column, findings = _find_results(sheet, schema)
    if column is None:
        return stated[STATED], findings
    joined = with_second_columns(column, STRENGTH, sheet, LAYOUT, schema.inputs)
    target = read_target(joined.column, sheet, LAYOUT)
    results, reasons = target.results, target.reasons
    findings += joined.findings + target.findings
    column_unit, records_unit = unit_of(column), schema.units.get(schema.target)
    stated[RESULT] = (
        convert(results.y, column_unit, records_unit) if column_unit and records_unit else results.y
    )
    stated[CENSORING] = results.censoring
    stated[WRITTEN] = np.where(results.column.given, results.column.text, "")
    # The cells of a broken line may be in the wrong columns.
    unusable_rows = [*reasons, *np.flatnonzero(np.isin(table.lines, list(table.broken)))]
    stated.loc[unusable_rows, [RESULT, CENSORING]] = [np.nan, 0]
    findings += _replace_means_by_minima(stated, sheet, schema)
    if column_unit and records_unit and column_unit != records_unit:
        findings.append(
            detail(f"'{column.name}' is converted from {column_unit} to {records_unit}.")
        )
    elif records_unit and not column_unit:
        findings.append(
            detail(f"'{column.name}' states no unit, so it is taken to be in {records_unit}.")
        )
    if unreadable_rows := sorted(row for row in reasons if column.given[row]):
        where = table.name_lines(np.array(unreadable_rows))
        text = f"No strength can be read on {where} ({reasons[unreadable_rows[0]]})."
        findings.append(detail(text, table.lines[unreadable_rows]))
    return stated[STATED], findings


def censored_results(stated: pd.DataFrame, on_record: Floats) -> tuple[Floats, Ints]:
    """The results and their censoring. Zero and `too soft` mean under the weakest known result."""
    results = stated[RESULT].to_numpy(dtype=float)
    censoring = np.where(results == 0, -1, stated[CENSORING].to_numpy(dtype=int))
    known = np.concatenate([results, on_record])
    is_unmeasured = (results == 0) | (np.isnan(results) & (censoring < 0))
    return np.where(is_unmeasured, known[known > 0].min(), results), censoring


def falls_short(stated: pd.DataFrame, required: float | Floats) -> Bools:
    """Which rows have a result of their own that is under the required strength."""
    results, censoring = stated[RESULT].to_numpy(dtype=float), stated[CENSORING].to_numpy()
    return np.where(censoring < 0, ~(results > required), (results < required) & (censoring == 0))


def number_batches(rows: pd.DataFrame, stated: pd.DataFrame, schema: Schema) -> Ints:
    """Rows are of one batch if they share a day of casting and a name, or with no name a recipe."""
    age = schema.roles.get("age", "")
    recipes = rows.drop(columns=age, errors="ignore")
    names, days = stated[NAME], np.floor(stated[DAY].to_numpy())
    doses = [each.to_numpy() for _, each in recipes.where(names.isna(), axis=0).items()]
    if age not in rows:
        return factorize_rows([names.to_numpy(), days, *doses])
    ages = in_days(rows[age].to_numpy(dtype=float), schema)
    stems = [_without_age(*each) for each in zip(names, ages, strict=True)]
    if names.notna().any() and (names != stems)[names.notna()].all():
        names = pd.Series(stems, dtype=object)
    # The dates are those of the tests if counting back from them joins a third of the batches.
    as_cast = factorize_rows([names.to_numpy(), days, *doses])
    as_tested = factorize_rows([names.to_numpy(), days - ages.round(), *doses])
    are_test_dates = names.notna().all() and 3 * (as_tested.max() + 1) <= 2 * (as_cast.max() + 1)
    return as_tested if are_test_dates else as_cast


def _without_age(name: object, age: float) -> object:
    """`B101` for `B101-28` at 28 days."""
    if not isinstance(name, str):
        return name
    match = re.fullmatch(rf"(?i)(.*\d.*?)[-_/ .]+d?0*{age:g} ?d?", name)
    return match[1] if match else name


def _batch_names(table: Table, schema: Schema) -> np.ndarray:
    group_column = match_name(schema.group, table.columns) if schema.group else None
    if not (name_columns := [group_column] if group_column else candidates(table, MIX)):
        return np.full(len(table), np.nan)
    names = labels(table.columns[name_columns[0]])
    return pd.Series(names).groupby(factorize_names(names)).transform("first").to_numpy()


def _replace_means_by_minima(stated: pd.DataFrame, sheet: Sheet, schema: Schema) -> list[Finding]:
    """Where a line gives its weakest specimen beside a mean, write the weakest into `stated`."""
    findings, records_unit = [], schema.units.get(schema.target)
    for name, column in sheet.table.columns.items():
        heading, words = read_result_heading(column), heading_of(column).words
        is_strength = heading.subject != "other" and not mentions(words, f"{REQUIRED}|{LIMITS}")
        if not is_strength or not mentions(words, _MINIMUM) or name in schema.inputs:
            continue
        if Ambiguity("column", name, (A_REQUIREMENT,)).meaning(sheet.decisions):
            continue
        minima, results, column_unit = column.numbers, stated[RESULT], unit_of(column)
        if column_unit and column_unit in STRENGTH.units and records_unit:
            minima = convert(minima, column_unit, records_unit)
        if heading.days is not None and (ages := ages_in_days(sheet)) is not None:
            results = results[np.isclose(ages, heading.days)]
        weakest_rows = results.dropna().groupby(stated[LINE]).idxmin().to_numpy(dtype=int)
        if len(
            rows := weakest_rows[minima[weakest_rows] < _ROUNDING_RATIO * results[weakest_rows]]
        ):
            stated.loc[rows, RESULT], stated.loc[rows, WRITTEN] = minima[rows], column.text[rows]
            text = f"'{name}' is taken as the result on {sheet.table.name_lines(rows)}"
            findings.append(caution(f"{text}, since it is the weakest.", sheet.table.lines[rows]))
    return findings


def _find_results(sheet: Sheet, schema: Schema) -> tuple[Column | None, list[Finding]]:
    """The column of measured strengths, or else None and questions on the columns that may be it.

    A weak result that went unread would leave its batch to pass on its recipe alone.
    """
    candidate_names, open_points = _result_candidates(sheet, schema)
    if not candidate_names:
        return None, open_points
    columns, days = sheet.table.columns, None
    if "age" not in schema.roles:
        days = only_age(schema)
    elif (ages := ages_in_days(sheet)) is not None and len(np.unique(ages)) == 1:
        days = float(ages[0])
    of_that_age = [
        name
        for name in candidate_names
        if name == schema.target or read_result_heading(columns[name]).days in (None, days)
    ]
    # A column of minima is read beside the means, by `_replace_means_by_minima`.
    means = [
        name for name in of_that_age if not mentions(heading_of(columns[name]).words, _MINIMUM)
    ]
    if len(suitable_names := means or of_that_age) > 1:
        raise InputError(
            f"{quoted(suitable_names)} could each be what was measured. Call the right one "
            f"'{schema.target}'."
        )
    column = columns[(suitable_names or candidate_names)[0]]
    if not suitable_names:
        why = f"may be of another age than their row. Give each a row, under '{schema.target}'."
    elif (unit := unit_of(column)) and schema.target not in (column.name, *schema.units):
        why = (
            f"are in {unit}, and the records state no unit. If those are in {unit} too, call the "
            f"column '{schema.target}' and give bare numbers."
        )
    else:
        return column, open_points
    return None, [
        Ambiguity("column", name, (_NOT_TO_BE_USED,)).ask(f"The results in '{name}' {why}")
        for name in suitable_names or candidate_names
    ]


def _result_candidates(sheet: Sheet, schema: Schema) -> tuple[list[str], list[Finding]]:
    """The columns that are named or settled as results, and open points on the unclear ones."""
    table = sheet.table
    named_as_strength = (
        [schema.target] if schema.target in table.columns else _named_as_strength(table, schema)
    )
    unclear_names = [
        n
        for n, each in table.columns.items()
        if not named_as_strength and _may_be_results(each, schema)
    ]
    accepted_names, open_points = [], []
    for name in [*named_as_strength, *unclear_names]:
        column = table.columns[name]
        ambiguity = Ambiguity("column", name, (_RESULTS, _NOT_TO_BE_USED))
        if (meaning := ambiguity.meaning(sheet.decisions)) == _NOT_TO_BE_USED:
            continue
        # A heading such as `Result (kPa)` or `Cylinder (MPa)` needs no decision.
        is_specimen_with_unit = read_result_heading(column).subject == "specimen" and unit_of(
            column
        )
        if name in named_as_strength or meaning or is_specimen_with_unit:
            accepted_names.append(name)
        else:
            open_points.append(ambiguity.ask(f"'{name}' may hold results of the {STRENGTH.label}."))
    return accepted_names, open_points


def _named_as_strength(table: Table, schema: Schema) -> list[str]:
    """A column counts even if it holds no number, but only cells such as `<50` or `too soft`."""
    return candidates(table, STRENGTH, schema.inputs) or [
        name
        for name, column in table.columns.items()
        if heading_of(column).rank(STRENGTH) is not None
        and name not in schema.inputs
        and not mentions(heading_of(column).words, f"{PREDICTED}|{LIMITS}")
        and has_fitting_unit(column, STRENGTH)
        and column.given.any()
    ]


def _may_be_results(column: Column, schema: Schema) -> bool:
    """Whether an unexplained column of numbers is in a unit of strength, or is called `Result`."""
    words, unit = heading_of(column).words, unit_of(column)
    if column.name in (*schema.inputs, *schema.constants) or not np.isfinite(column.amounts).any():
        return False
    if mentions(words, f"{PREDICTED}|{LIMITS}|{REQUIRED}|{STRENGTH.unless}"):
        return False
    if mentions(words, r"^(test )?(results?|measured|actual)$"):
        return unit in (None, *STRENGTH.units)
    is_other_test = OTHER_RESULTS.rank(words) is not None and not mentions(words, "result")
    return unit in STRENGTH.units and unit != "Pa" and not is_other_test
