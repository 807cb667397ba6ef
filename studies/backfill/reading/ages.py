"""Reading ages: from a sheet's column of ages or its dates, and from a question.

A specimen that was crushed later than its stated age would promise its strength too soon. So the
stated ages are also checked against the dates, the remarks and any second column of ages. The
*records* are the sheet on which the model was fitted. An *open point* is a doubt that the user must
settle.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.backfill.reading.vocabulary import (
    AGE,
    AGE_COLUMN,
    AGE_WORDS,
    CASTING,
    INGREDIENTS,
    MATERIALS,
    REQUIRED,
    STRENGTH,
    TESTING,
)
from studies.backfill.reading.wide import days_in_heading, read_result_heading
from studies.findings import Ambiguity, Finding, caution, detail, name_lines, quoted
from studies.records.columns import heading_of, quantities, unit_of, with_quantities
from studies.records.dates import choose_dates, days_between, is_date, read_dates
from studies.records.records import Schema
from studies.records.results import amounts_in
from studies.records.roles import candidates, guess_caution
from studies.records.sheet import Dates, Sheet
from studies.records.units import convert, kind_of, parse_quantity
from studies.records.vocabulary import NOTES, PREDICTED, REPEATED
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Floats

ON_TIME = 0.05
"""A test within this fraction of a required age counts as made at it, as 27 days does for 28."""
_TOLERANCE_DAYS = 3
"""A stated age agrees with a date, remark or second age that is within this many days of it."""
_TOLERANCE_FRACTION = 0.1
"""A stated age also agrees with one that is within this fraction of it."""
# What the user may decide about a column of dates that disagrees with the ages.
_DAY_OF_THE_TEST, _ANOTHER_DAY = "the day of the test", "not the day of the test"
# What the user may decide about a second column of ages. Other second columns use this wording too.
_TRUE_AGE, _NOT_THE_AGE = f"a corrected {AGE.label}", f"not the {AGE.label}"


def with_ages(sheet: Sheet) -> Sheet:
    """The sheet with its ages checked. If no heading names them, they are taken from its only
    column in days or weeks, or else counted from the date of casting to that of the test."""
    if AGE.name in sheet.roles:
        if ages_in_days(sheet) is None:
            return sheet
        sheet = _reconciled_with_other_ages(_reconciled_with_dates(sheet))
        return sheet.noting(*_check_against_remarks(sheet))
    if candidates(sheet.table, AGE):
        return sheet
    period_columns = [
        name
        for name, column in sheet.table.columns.items()
        if heading_of(column).unit in ("days", "weeks") and column.is_numeric
    ]
    if len(period_columns) == 1 and period_columns[0] not in sheet.roles.values():
        sheet = replace(sheet, roles=sheet.roles | {AGE.name: period_columns[0]})
        return sheet.noting(guess_caution(period_columns[0], AGE))
    return _with_ages_from_dates(sheet)


def with_age_from_heading(sheet: Sheet) -> Sheet:
    """The sheet with a column of ages, if its only results are in a column such as `UCS 28d`."""
    columns = [c for c in sheet.table.columns.values() if not heading_of(c).mentions(REQUIRED)]
    ages = {each.days for each in map(read_result_heading, columns) if each.subject == "strength"}
    if len(ages) != 1 or None in ages:
        return sheet
    return _with_age_column(sheet, np.full(len(sheet.table), ages.pop()))


def casting_dates(sheet: Sheet) -> Dates | None:
    """Each specimen's date of casting, which may be counted back from the date of its test."""
    columns = _date_columns(sheet)
    test_columns = list(filter(is_test_date, columns))
    non_test_columns = [each for each in columns if not is_test_date(each)]
    casting_columns = _with_heading_word(columns, CASTING) or non_test_columns
    if casting_columns:
        # The dates of the tests may show an order of day and month that those of casting do not.
        known_orders = {read_dates(each, sheet.decisions).day_first for each in test_columns} - {
            None
        }
        day_first = known_orders.pop() if len(known_orders) == 1 else sheet.day_first
        return choose_dates(casting_columns, sheet.decisions, day_first)
    columns_with_age = [each for each in test_columns if days_in_heading(each.name) is not None]
    ages = days_in_heading(columns_with_age[0].name) if columns_with_age else ages_in_days(sheet)
    if not test_columns or ages is None:
        return None
    test_column = (columns_with_age or test_columns)[0]
    return read_dates(test_column, sheet.decisions, sheet.day_first).earlier(ages)


def is_test_date(column: Column) -> bool:
    """Whether a column of dates has a heading such as `Date tested` or `7 day date`."""
    return heading_of(column).mentions(TESTING) or days_in_heading(column.name) is not None


def ages_in_days(sheet: Sheet) -> Floats | None:
    """Each row's age. None if the sheet has no column of ages, or its unit is not one of time."""
    if AGE.name not in sheet.roles:
        return None
    column = sheet.column(AGE.name)
    return periods_in_days(column) if kind_of(unit_of(column) or "days") == "time" else None


def periods_in_days(column: Column) -> Floats:
    """A column of periods, converted to days. Bare numbers are days already."""
    return convert(quantities(column), unit_of(column) or "days", "days")


def age_unit(schema: Schema) -> str:
    return schema.units.get(schema.roles.get("age", ""), "days")


def in_days(ages: Floats, schema: Schema) -> Floats:
    """Convert ages from the records' unit to days."""
    return ages * convert(1.0, age_unit(schema), "days")


def only_age(schema: Schema) -> float | None:
    """The age in days that the heading of the records' results states, as `UCS 28d` does."""
    return read_result_heading(Column.of_numbers(schema.target, np.empty(0))).days


def read_age(age: float | str | None, schema: Schema) -> float | None:
    """A question's age in the records' unit, or None if the records have no column of ages."""
    has_ages = schema.roles.get("age") in schema.inputs
    if age is None:
        if has_ages:
            raise InputError("Say at what age the strength is needed, with --age.")
        return None
    value, unit = parse_quantity(str(age))
    if value < 0:
        raise InputError(f"The age cannot be below zero, as {age} is.")
    if has_ages:
        return round(convert(value, unit or "days", age_unit(schema)), 9)
    if (only_days := only_age(schema)) is None:
        raise InputError(
            "The records state no age. Leave --age out to ask for the age at which they were "
            "tested, or run the study again with --age-column."
        )
    if round(convert(value, unit or "days", "days"), 9) != only_days:
        raise InputError(
            f"The records hold only results at {only_days:g} days, so --age must be {only_days:g}."
        )
    return None


def check_one_age(table: Table, schema: Schema) -> list[str]:
    """If age is no input of the model, refuse a table whose ages it cannot answer for.

    If the records state no age and the table has just one, return a note that it is not used.
    """
    age_columns = candidates(table, AGE, schema.inputs)
    if schema.roles.get("age") in schema.inputs or not age_columns:
        return []
    column, only_days = table.columns[age_columns[0]], only_age(schema)
    days = pd.Series(periods_in_days(column)).round(9).dropna()
    if only_days is None and days.nunique() < 2:
        return [f"The records state no age, so '{column.name}' is not used."]
    if only_days is None:
        raise InputError(
            f"The records state no age, so they cannot tell those in '{column.name}' apart. Run "
            "the study on a sheet with a column of ages."
        )
    other_days = days[days != only_days]
    if len(other_days):
        where = name_lines(table.lines[other_days.index[:1]])
        raise wrong_age_error(only_days, other_days.iloc[0], where)
    return []


def wrong_age_error(only_days: float, asked_days: float, where: str) -> InputError:
    return InputError(
        f"The records hold only results at {only_days:g} days, but {where} asks for "
        f"{asked_days:g}. Ask for {only_days:g} days, or run the study on results at more ages."
    )


def _date_columns(sheet: Sheet) -> list[Column]:
    return list(filter(is_date, sheet.table.columns.values()))


def _with_heading_word(columns: list[Column], words: str) -> list[Column]:
    return [each for each in columns if heading_of(each).mentions(words)]


def _with_age_column(sheet: Sheet, days: Floats) -> Sheet:
    table = sheet.table.with_column(Column.of_numbers(AGE_COLUMN, days))
    return replace(sheet, table=table, roles=sheet.roles | {AGE.name: AGE_COLUMN})


def _with_ages_from_dates(sheet: Sheet) -> Sheet:
    date_columns = _date_columns(sheet)
    if len(date_columns) < 2:
        return sheet
    casting = _with_heading_word(date_columns, CASTING)
    testing = _with_heading_word(date_columns, TESTING)
    if len(casting) != 1 or len(testing) != 1 or casting[0] is testing[0]:
        text = f"No age is read from {quoted(each.name for each in date_columns)}."
        advice = "If two give it, call them 'Cast date' and 'Test date'."
        return sheet.noting(caution(f"{text} {advice}"))
    from_to = f"from '{casting[0].name}' to '{testing[0].name}'"
    if (days := days_between(casting[0], testing[0])) is None:
        return sheet.noting(caution(f"The days {from_to} are unclear. Add a column of ages."))
    return _with_age_column(sheet, days).noting(detail(f"'{AGE_COLUMN}' is counted {from_to}."))


def _tolerance(days: Floats) -> Floats:
    """By how many days a test may miss each stated age, and still count as made at it."""
    return np.maximum(_TOLERANCE_DAYS, _TOLERANCE_FRACTION * days)


def _check_against_remarks(sheet: Sheet) -> list[Finding]:
    """An open point for each remark that names a later age, as `7d crushed at 14 days` does."""
    table, stated_ages, open_points = sheet.table, np.asarray(ages_in_days(sheet)), []
    remark_columns = [each.text for each in _with_heading_word(list(table.columns.values()), NOTES)]
    remark_columns.append(np.array([table.comments.get(line, "") for line in table.lines]))
    for texts in remark_columns:
        for text in pd.unique(texts):
            remark_ages = [convert(*each, "days") for each in amounts_in(str(text), "days")]
            ambiguity = Ambiguity("word", str(text), ("not the age at which it was tested",))
            if not remark_ages or ambiguity.meaning(sheet.decisions):
                continue
            rows = np.flatnonzero(texts == text)
            # These arrays are rows × the ages in the remark.
            gaps = np.array(remark_ages) - stated_ages[rows, None]
            tolerance = _tolerance(stated_ages[rows, None])
            agrees = np.abs(gaps) <= tolerance
            # A remark that is repeated on several rows may be about just one of them.
            is_of_another_row = agrees.any(axis=0) & ~agrees.any(axis=1, keepdims=True)
            is_later = ((gaps > tolerance) & ~is_of_another_row).any(axis=1)
            if is_later.any():
                lines = table.lines[rows[is_later]]
                fact = f"'{text}' on {name_lines(lines)} names a later age than its result has."
                open_points.append(ambiguity.ask(f"{fact} Give each its true age.", lines))
    return open_points


def _reconciled_with_dates(sheet: Sheet) -> Sheet:
    columns = _date_columns(sheet)
    non_test_columns = [each for each in columns if not is_test_date(each)]
    casting_columns = _with_heading_word(non_test_columns, CASTING)
    if len(casting_columns) != 1:
        return sheet
    for column in filter(is_test_date, columns):
        ambiguity = Ambiguity("column", column.name, (_DAY_OF_THE_TEST, _ANOTHER_DAY))
        if ambiguity.meaning(sheet.decisions) == _ANOTHER_DAY:
            continue
        ages = _ages_described_by(column, sheet)
        cast_dates = read_dates(casting_columns[0], sheet.decisions, sheet.day_first)
        test_dates = read_dates(column, sheet.decisions, sheet.day_first)
        spans = test_dates.days - cast_dates.days
        # Where day and month may be exchanged, take the reading that agrees better with the age.
        swapped_cast, swapped_test = (
            each.days if each.other_days is None else each.other_days
            for each in (cast_dates, test_dates)
        )
        swapped_spans = swapped_test - swapped_cast
        spans = np.where(np.abs(swapped_spans - ages) < np.abs(spans - ages), swapped_spans, spans)
        sheet = _with_later_ages(sheet, ages, spans, ambiguity)
    return sheet


def _reconciled_with_other_ages(sheet: Sheet) -> Sheet:
    """Check the ages against any second column of them, such as `Actual age`."""
    for name, column in sheet.table.columns.items():
        if name in (sheet.target, *sheet.roles.values()) or not _may_hold_ages(column):
            continue
        ambiguity = Ambiguity("column", name, (_TRUE_AGE, _NOT_THE_AGE))
        meaning = ambiguity.meaning(sheet.decisions)
        if meaning == _NOT_THE_AGE:
            continue
        ages, other_ages = _ages_described_by(column, sheet), periods_in_days(column)
        agrees = np.abs(other_ages - ages) <= _tolerance(ages)
        is_same_quantity = meaning or 2 * agrees.sum() > np.isfinite(other_ages + ages).sum()
        if is_same_quantity:
            not_inputs = sheet.not_inputs | {name: f"a second column for the {AGE.label}"}
            sheet = replace(sheet, not_inputs=not_inputs)
        if is_same_quantity or heading_of(column).mentions(AGE_WORDS, REPEATED, TESTING):
            sheet = _with_later_ages(sheet, ages, other_ages, ambiguity)
    return sheet


def _may_hold_ages(column: Column) -> bool:
    """Whether a column holds periods, other than a required age or that of an ingredient."""
    heading, unit = heading_of(column), unit_of(column)
    if heading.mentions(REQUIRED, PREDICTED, INGREDIENTS, MATERIALS, *STRENGTH.names):
        return False
    # In `28 days` the word belongs to the heading's own age, and the cells are not periods.
    counts_days = unit in ("days", "weeks") or heading.mentions("days?")
    is_period = counts_days and days_in_heading(column.name) is None
    suggests_ages = is_period or heading.mentions(AGE_WORDS) or heading.surely_names(AGE)
    return suggests_ages and unit in (None, *AGE.units) and not is_date(column)


def _ages_described_by(column: Column, sheet: Sheet) -> Floats:
    """The stated ages of the tests that a column of dates or ages is about; NaN for the others.

    The column is about the tests at the age in its heading, or else the oldest on each line.
    """
    ages, days = np.asarray(ages_in_days(sheet)), days_in_heading(column.name)
    oldest_on_line = pd.Series(ages).groupby(sheet.table.lines).transform("max").to_numpy()
    return np.where(np.isclose(ages, oldest_on_line if days is None else days), ages, np.nan)


def _with_later_ages(sheet: Sheet, ages: Floats, other_ages: Floats, ambiguity: Ambiguity) -> Sheet:
    """Where `other_ages` differ from `ages` by more than the tolerance, the later age counts.

    `ambiguity` names the column that gave `other_ages`. Raising an age is an open point until the
    user has settled it.
    """
    table, age_column, source = sheet.table, sheet.column(AGE.name), ambiguity.subject
    is_early = other_ages < ages - _tolerance(ages)
    is_late = other_ages > ages + _tolerance(ages)
    if is_early.any():
        lines = table.lines[is_early]
        text = f"On {name_lines(lines)} '{source}' gives an earlier age than '{age_column.name}'."
        sheet = sheet.noting(caution(f"{text} The later age counts.", lines))
    if not is_late.any():
        return sheet
    row, lines = int(is_late.argmax()), table.lines[is_late]
    text = (
        f"On {name_lines(lines)} '{source}' gives a later age than '{age_column.name}', such as "
        f"{other_ages[row]:g} days against {ages[row]:g}."
    )
    if ambiguity.meaning(sheet.decisions):
        finding = detail(f"{text} The later age counts.", lines)
    else:
        finding = ambiguity.ask(text, lines)
    later_ages = convert(other_ages, "days", unit_of(age_column) or "days")
    corrected = with_quantities(age_column, is_late, later_ages)
    return replace(sheet, table=table.with_column(corrected)).noting(finding)
