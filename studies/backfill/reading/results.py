"""Reading what a log or a planned sheet states beside its inputs: results, names and dates.

The *records* are the sheet on which the model was fitted, and `schema` describes their columns.
An *open point* is a doubt that the user must settle.
"""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from studies.backfill.reading.ages import ages_in_days, in_days, only_age
from studies.backfill.reading.layout import LAYOUT
from studies.backfill.reading.vocabulary import MIX, OTHER_RESULTS, REQUIRED, STRENGTH
from studies.backfill.reading.wide import read_result_heading
from studies.findings import (
    NONE_SETTLED,
    Ambiguity,
    Decisions,
    Finding,
    at_level,
    caution,
    detail,
    name_lines,
    quoted,
)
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

# The names of the columns of `Specimens.stated`, which says what each row states.
RESULT = "stated: strength"
"""In the records' unit. NaN where the cell is empty, unusable, or only words such as `too soft`."""
CENSORING = "stated: censoring"
"""−1 where the true strength is below the result, +1 where it is above, and otherwise 0."""
WRITTEN = "stated: strength as written"
"""The text of the result's cell."""
NAME = "stated: mix"
"""The name of the mix or batch, in one spelling, or NaN."""
DAY = "stated: day"
"""The day of casting, counted from 1 January 1970, or NaN."""
LINE = "stated: line"
"""The row's line in the file. The results of a wide sheet's line share it."""
STATED = [RESULT, CENSORING, WRITTEN, NAME, DAY, LINE]

A_REQUIREMENT = "the required strength"
"""The decision that a column holds requirements."""
# What the user may decide about a column that may hold results.
_RESULTS, _NOT_TO_BE_USED = "the compressive strength", "not to be used"
_MINIMUM = r"min|minimum|lowest|weakest"
_ROUNDING_RATIO = 0.99
"""A minimum must be under this fraction of a result to differ from it by more than rounding."""


@dataclass(frozen=True)
class Specimens:
    """A file of mixes with a row for each result, whether it is measured or still to come."""

    planned: PlannedRows
    """Each row's inputs, in the model's names and units, with the sheet that they came from."""
    stated: pd.DataFrame
    """The `STATED` columns, for the same rows."""
    results_heading: str | None
    """None if the file has no column of results."""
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
    column, _ = _find_results(planned.sheet, schema)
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
    results, why_unusable = target.results, target.reasons
    findings += joined.findings + target.findings
    unit, records_unit = unit_of(column), schema.units.get(schema.target)
    stated[RESULT] = in_records_unit(results.y, unit, schema)
    stated[CENSORING] = results.censoring
    stated[WRITTEN] = np.where(results.column.has_entry, results.column.text, "")
    # On a line that could not be parsed, the cells may be in the wrong columns.
    unusable_rows = [*why_unusable, *np.flatnonzero(np.isin(table.lines, list(table.broken)))]
    stated.loc[unusable_rows, [RESULT, CENSORING]] = [np.nan, 0]
    findings += _replace_means_by_minima(stated, sheet, schema, unit)
    if records_unit and unit != records_unit:
        verb = f"is converted from {unit} to" if unit else "states no unit, so it is taken to be in"
        findings.append(detail(f"'{column.name}' {verb} {records_unit}."))
    if unreadable_rows := sorted(row for row in why_unusable if column.has_entry[row]):
        lines, why = table.lines[unreadable_rows], why_unusable[unreadable_rows[0]]
        findings.append(detail(f"No strength can be read on {name_lines(lines)} ({why}).", lines))
    return stated[STATED], list(dict.fromkeys(findings))


def in_records_unit(strengths: Floats, unit: str | None, schema: Schema) -> Floats:
    """The strengths are converted only if both their unit and the records' are known."""
    records_unit = schema.units.get(schema.target)
    return convert(strengths, unit, records_unit) if unit and records_unit else strengths


def censored_results(stated: pd.DataFrame, on_record: Floats) -> tuple[Floats, Ints]:
    """The results and their censoring. Zero and `too soft` are censored at the weakest result,
    whether that is in `stated` or among the records' strengths, `on_record`."""
    results = stated[RESULT].to_numpy(dtype=float)
    censoring = np.where(results == 0, -1, stated[CENSORING].to_numpy(dtype=int))
    all_results = np.concatenate([results, on_record])
    is_unmeasured = (results == 0) | (np.isnan(results) & (censoring < 0))
    return np.where(is_unmeasured, all_results[all_results > 0].min(), results), censoring


def falls_short(stated: pd.DataFrame, required: float | Floats) -> Bools:
    """Which rows' results fail. One such as `<900` fails only if 900 is not above `required`."""
    results, censoring = stated[RESULT].to_numpy(dtype=float), stated[CENSORING].to_numpy()
    is_over = results > required  # False for a result such as `too soft`, which is NaN.
    return np.where(censoring < 0, ~is_over, (results < required) & (censoring == 0))


def number_batches(rows: pd.DataFrame, stated: pd.DataFrame, schema: Schema) -> Ints:
    """Each row's batch number. A batch's rows share a day and a name, or if unnamed a recipe."""
    age_column = schema.roles.get("age", "")
    recipes = rows.drop(columns=age_column, errors="ignore")
    names, days = stated[NAME], np.floor(stated[DAY].to_numpy())
    unnamed_recipes = recipes.where(names.isna(), axis=0)
    inputs = [each.to_numpy() for _, each in unnamed_recipes.items()]
    if age_column not in rows:
        return factorize_rows([names.to_numpy(), days, *inputs])
    ages = in_days(rows[age_column].to_numpy(dtype=float), schema)
    ageless_names = [_without_age(*each) for each in zip(names, ages, strict=True)]
    if names.notna().any() and (names != ageless_names)[names.notna()].all():
        names = pd.Series(ageless_names, dtype=object)
    # If every row is named, and subtracting the ages leaves at least a third fewer batches, the
    # dates are taken as those of the tests.
    by_casting_date = factorize_rows([names.to_numpy(), days, *inputs])
    by_test_date = factorize_rows([names.to_numpy(), days - ages.round(), *inputs])
    is_third_fewer = 3 * len(set(by_test_date)) <= 2 * len(set(by_casting_date))
    are_test_dates = names.notna().all() and is_third_fewer
    return by_test_date if are_test_dates else by_casting_date


def _without_age(name: object, age: float) -> object:
    """`B101` for `B101-28` at 28 days."""
    if not isinstance(name, str):
        return name
    match = re.fullmatch(rf"(?i)(.*\d.*?)[-_/ .]+d?0*{age:g} ?d?", name)
    return match[1] if match else name


def _batch_names(table: Table, schema: Schema) -> np.ndarray:
    group_column = match_name(schema.group, table.columns) if schema.group else None
    name_columns = [group_column] if group_column else candidates(table, MIX)
    if not name_columns:
        return np.full(len(table), np.nan)
    names = labels(table.columns[name_columns[0]])
    return pd.Series(names).groupby(factorize_names(names)).transform("first").to_numpy()


def _replace_means_by_minima(
    stated: pd.DataFrame, sheet: Sheet, schema: Schema, means_unit: str | None
) -> list[Finding]:
    """Where a line gives its weakest specimen beside a mean, write the weakest into `stated`."""
    findings = []
    for name, column in sheet.table.columns.items():
        heading, words = read_result_heading(column), heading_of(column).words
        is_strength = heading.subject != "other quantity" and not mentions(
            words, f"{REQUIRED}|{LIMITS}"
        )
        if not is_strength or not mentions(words, _MINIMUM) or name in schema.inputs:
            continue
        meaning = Ambiguity("column", name, (A_REQUIREMENT,)).meaning(sheet.decisions)
        if meaning == A_REQUIREMENT or not has_fitting_unit(column, STRENGTH):
            continue
        cells = read_target(column, sheet, LAYOUT)
        findings += at_level(cells.findings, "open")
        minima = in_records_unit(cells.results.y, unit_of(column) or means_unit, schema)
        censoring = cells.results.censoring
        results, ages = stated[RESULT], ages_in_days(sheet)
        if heading.days is not None and ages is not None:
            results = results[np.isclose(ages, heading.days)]
        rows = results.dropna().groupby(stated[LINE]).idxmin().to_numpy(dtype=int)
        is_lower = (minima[rows] < _ROUNDING_RATIO * results[rows]) & (censoring[rows] <= 0)
        is_too_soft = np.isnan(minima[rows]) & (censoring[rows] < 0)
        rows = rows[is_lower | is_too_soft]
        if len(rows):
            stated.loc[rows, RESULT], stated.loc[rows, CENSORING] = minima[rows], censoring[rows]
            stated.loc[rows, WRITTEN] = cells.results.column.text[rows]
            lines = sheet.table.lines[rows]
            text = (
                f"'{name}' is taken as the result on {name_lines(lines)}, since it is the weakest."
            )
            findings.append(caution(text, lines))
    return findings


def _find_results(sheet: Sheet, schema: Schema) -> tuple[Column | None, list[Finding]]:
    """The column of measured strengths, if any, and open points on others that may hold them.

    A weak result that went unread would leave its batch to pass on its recipe alone.
    """
    columns, open_points = _result_candidates(sheet, schema)
    if not columns:
        return None, open_points
    # A heading that names an age must name the one age of the records, or of all the rows.
    only_days, ages = None, ages_in_days(sheet)
    if "age" not in schema.roles:
        only_days = only_age(schema)
    elif ages is not None and len(np.unique(ages)) == 1:
        only_days = float(ages[0])
    of_right_age = [
        each
        for each in columns
        if each.name == schema.target or read_result_heading(each).days in (None, only_days)
    ]
    if not of_right_age:
        why = f"may be of another age than their row. Give each a row, under '{schema.target}'."
        return None, [_ask_to_ignore(each, why) for each in columns]
    # A column of minima is read beside the means, by `_replace_means_by_minima`.
    not_minima = [each for each in of_right_age if not heading_of(each).mentions(_MINIMUM)]
    suitable = not_minima or of_right_age
    if len(suitable) > 1:
        raise InputError(
            f"{quoted(each.name for each in suitable)} could each be what was measured. Call the "
            f"right one '{schema.target}'."
        )
    column, unit = suitable[0], unit_of(suitable[0])
    if unit and schema.target not in (column.name, *schema.units):
        why = (
            f"are in {unit}, and the records state no unit. If those are in {unit} too, call the "
            f"column '{schema.target}' and give bare numbers."
        )
        return None, [_ask_to_ignore(column, why)]
    return column, open_points


def _ask_to_ignore(column: Column, why: str) -> Finding:
    ambiguity = Ambiguity("column", column.name, (_NOT_TO_BE_USED,))
    return ambiguity.ask(f"The results in '{column.name}' {why}")


def _result_candidates(sheet: Sheet, schema: Schema) -> tuple[list[Column], list[Finding]]:
    """The columns that are named or settled as results, and open points on the unclear ones."""
    columns, strength_headings = sheet.table.columns, _named_as_strength(sheet.table, schema)
    names = strength_headings or [n for n in columns if _may_be_results(columns[n], schema)]
    accepted, open_points = [], []
    for name in names:
        column, ambiguity = columns[name], Ambiguity("column", name, (_RESULTS, _NOT_TO_BE_USED))
        # A heading such as `Result (kPa)` or `Cylinder (MPa)` needs no decision.
        is_specimen = read_result_heading(column).subject == "specimen"
        is_clear = bool(strength_headings or (is_specimen and unit_of(column)))
        meaning = ambiguity.meaning(sheet.decisions) or (_RESULTS if is_clear else None)
        if meaning == _RESULTS:
            accepted.append(column)
        elif meaning is None:
            open_points.append(ambiguity.ask(f"'{name}' may hold results of the {STRENGTH.label}."))
    return accepted, open_points


def _named_as_strength(table: Table, schema: Schema) -> list[str]:
    """The headings that name a strength, even over only such cells as `<50` or `too soft`."""
    if schema.target in table.columns:
        return [schema.target]
    return candidates(table, STRENGTH, schema.inputs) or [
        name
        for name, column in table.columns.items()
        if heading_of(column).names(STRENGTH) and not heading_of(column).mentions(PREDICTED, LIMITS)
        if name not in schema.inputs
        and has_fitting_unit(column, STRENGTH)
        and column.has_entry.any()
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
