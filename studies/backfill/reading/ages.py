"""Reading ages: from a sheet's column of ages or its dates, and from a question.

A specimen that was crushed later than its stated age would promise its strength too soon. So the
stated ages are also checked against the dates and the remarks.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.backfill.reading.vocabulary import (
    AGE,
    AGE_COLUMN,
    CASTING,
    REQUIRED,
    TESTING,
)
from studies.backfill.reading.wide import days_in_heading, read_result_heading
from studies.findings import Ambiguity, Finding, caution, detail, name_lines, quoted
from studies.records.columns import heading_of, quantities, unit_of
from studies.records.dates import choose_dates, days_between, is_date, read_dates
from studies.records.records import Schema
from studies.records.results import amounts_in
from studies.records.roles import candidates, guess_caution
from studies.records.sheet import Dates, Sheet
from studies.records.units import convert, kind_of, parse_quantity
from studies.records.vocabulary import NOTES, mentions
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Floats

ON_TIME = 0.05
"""A test within this share of a required age counts as made at it, as 27 or 29 days do for 28."""
_TOLERANCE_DAYS = 3
"""A test within this many days of its stated age, as after a weekend, counts as made at it."""
_TOLERANCE_SHARE = 0.1
"""So does a test within this share of its stated age."""
# What the user may decide about a column of dates that disagrees with the ages.
_DAY_OF_THE_TEST, _ANOTHER_DAY = "the day of the test", "not the day of the test"


def with_ages(sheet: Sheet) -> Sheet:
    """The sheet with its ages checked, or with ages that only a unit or two dates give."""
    if AGE.name in sheet.roles:
        if ages_in_days(sheet) is None:
            return sheet
        sheet = _check_against_dates(sheet)
        return sheet.noting(*_check_against_remarks(sheet))
    if candidates(sheet.table, AGE):
        return sheet
    periods = [
        name
        for name, column in sheet.table.columns.items()
        if heading_of(column).unit in ("days", "weeks") and column.is_numeric
    ]
    if len(periods) == 1 and periods[0] not in sheet.roles.values():
        sheet = replace(sheet, roles=sheet.roles | {AGE.name: periods[0]})
        return sheet.noting(guess_caution(periods[0], AGE))
    return _with_ages_from_dates(sheet)


def with_age_from_heading(sheet: Sheet) -> Sheet:
    """The sheet with a column of ages, if its only results are in a column such as `UCS 28d`."""
    headings = [
        read_result_heading(column)
        for column in sheet.table.columns.values()
        if not mentions(heading_of(column).words, REQUIRED)
    ]
    ages = {each.days for each in headings if each.subject == "strength"}
    if len(ages) != 1 or None in ages:
        return sheet
    return _with_age_column(sheet, np.full(len(sheet.table), ages.pop()))


def casting_dates(sheet: Sheet) -> Dates | None:
    """Each specimen's date of casting, which may be counted back from the date of its test."""
    test_columns = [each for each in _date_columns(sheet) if is_test_date(each)]
    other_date_columns = [each for each in _date_columns(sheet) if not is_test_date(each)]
    if casting_columns := _date_columns(sheet, CASTING) or other_date_columns:
        # The dates of the tests may show an order of day and month that those of casting do not.
        orders = {read_dates(each, sheet.decisions).day_first for each in test_columns} - {None}
        day_first = orders.pop() if len(orders) == 1 else sheet.day_first
        return choose_dates(casting_columns, sheet.decisions, day_first)
    with_age = [each for each in test_columns if days_in_heading(each.name) is not None]
    ages = days_in_heading(with_age[0].name) if with_age else ages_in_days(sheet)
    if not test_columns or ages is None:
        return None
    return read_dates((with_age or test_columns)[0], sheet.decisions, sheet.day_first).earlier(ages)


def is_test_date(column: Column) -> bool:
    """Whether a column of dates has a heading such as `Date tested` or `7 day date`."""
    return mentions(heading_of(column).words, TESTING) or days_in_heading(column.name) is not None


def ages_in_days(sheet: Sheet) -> Floats | None:
    """None if the sheet has no column of ages in a unit of time."""
    if AGE.name not in sheet.roles:
        return None
    column = sheet.column(AGE.name)
    unit = unit_of(column) or "days"
    return convert(quantities(column), unit, "days") if kind_of(unit) == "time" else None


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
    """Refuse rows of another age than the records' only one. Return a note if ages go unused."""
    if schema.roles.get("age") in schema.inputs:
        return []
    if not (age_columns := candidates(table, AGE, schema.inputs)):
        return []
    column, only_days = table.columns[age_columns[0]], only_age(schema)
    days = convert(quantities(column), unit_of(column) or "days", "days").round(9)
    rows_with_age = np.flatnonzero(np.isfinite(days))
    if only_days is None and len(np.unique(days[rows_with_age])) < 2:
        return [f"The records state no age, so '{column.name}' is not used."]
    if only_days is None:
        raise InputError(
            f"The records state no age, so they cannot tell those in '{column.name}' apart. Run "
            "the study on a sheet with a column of ages."
        )
    if len(rows_of_other_age := rows_with_age[days[rows_with_age] != only_days]):
        raise wrong_age_error(
            only_days, days[rows_of_other_age[0]], table.name_lines(rows_of_other_age[:1])
        )
    return []


def wrong_age_error(only_days: float, asked_days: float, where: str) -> InputError:
    return InputError(
        f"The records hold only results at {only_days:g} days, but {where} asks for "
        f"{asked_days:g}. Ask for {only_days:g} days, or run the study on results at more ages."
    )


def _date_columns(sheet: Sheet, words: str | None = None) -> list[Column]:
    dates = filter(is_date, sheet.table.columns.values())
    return [each for each in dates if words is None or mentions(heading_of(each).words, words)]


def _with_age_column(sheet: Sheet, days: Floats) -> Sheet:
    table = sheet.table.with_column(Column.of_numbers(AGE_COLUMN, days))
    return replace(sheet, table=table, roles=sheet.roles | {AGE.name: AGE_COLUMN})


def _with_ages_from_dates(sheet: Sheet) -> Sheet:
    if len(dates := _date_columns(sheet)) < 2:
        return sheet
    cast, tested = _date_columns(sheet, CASTING), _date_columns(sheet, TESTING)
    if len(cast) != 1 or len(tested) != 1 or cast[0] is tested[0]:
        text = f"No age is read from {quoted(each.name for each in dates)}."
        advice = "If two give it, call them 'Cast date' and 'Test date'."
        return sheet.noting(caution(f"{text} {advice}"))
    span = f"from '{cast[0].name}' to '{tested[0].name}'"
    if (days := days_between(cast[0], tested[0])) is None:
        return sheet.noting(caution(f"The days {span} are unclear. Add a column of ages."))
    return _with_age_column(sheet, days).noting(detail(f"'{AGE_COLUMN}' is counted {span}."))


def _tolerance(days: Floats) -> Floats:
    return np.maximum(_TOLERANCE_DAYS, _TOLERANCE_SHARE * days)


def _check_against_remarks(sheet: Sheet) -> list[Finding]:
    """An open point for each remark that names a later age, as `7d crushed at 14 days` does."""
    table, stated_ages, open_points = sheet.table, np.asarray(ages_in_days(sheet)), []
    remarks = [c.text for c in table.columns.values() if mentions(heading_of(c).words, NOTES)]
    remarks.append(np.array([table.comments.get(line, "") for line in table.lines]))
    for texts in remarks:
        for text in pd.unique(texts):
            ages_in_remark = np.array(
                [convert(*each, "days") for each in amounts_in(str(text), "days")]
            )
            ambiguity = Ambiguity("word", str(text), ("not the age at which it was tested",))
            if not len(ages_in_remark) or ambiguity.meaning(sheet.decisions):
                continue
            rows = np.flatnonzero(texts == text)
            gaps = ages_in_remark - stated_ages[rows, None]
            tolerance = _tolerance(stated_ages[rows, None])
            agrees = np.abs(gaps) <= tolerance
            # A remark that is repeated on several rows may be about just one of them.
            is_of_another_row = agrees.any(axis=0) & ~agrees.any(axis=1, keepdims=True)
            is_later = ((gaps > tolerance) & ~is_of_another_row).any(axis=1)
            if len(lines := table.lines[rows[is_later]]):
                fact = f"'{text}' on {name_lines(lines)} names a later age than its result has."
                open_points.append(ambiguity.ask(f"{fact} Give each its true age.", lines))
    return open_points


def _check_against_dates(sheet: Sheet) -> Sheet:
    casting_columns = [each for each in _date_columns(sheet, CASTING) if not is_test_date(each)]
    if len(casting_columns) != 1:
        return sheet
    stated_ages = np.asarray(ages_in_days(sheet))
    last_of_line = pd.Series(stated_ages).groupby(sheet.table.lines).transform("max").to_numpy()
    for test_column in filter(is_test_date, _date_columns(sheet)):
        # A test date belongs to the age in its heading, or else to the last test on its line.
        days = days_in_heading(test_column.name)
        belongs = np.isclose(stated_ages, last_of_line if days is None else days)
        sheet = _check_against_date(
            sheet, np.where(belongs, stated_ages, np.nan), casting_columns[0], test_column
        )
    return sheet


def _check_against_date(
    sheet: Sheet, stated_ages: Floats, casting_column: Column, test_column: Column
) -> Sheet:
    """Where the stated age and the dates disagree, the later of the two ages counts."""
    table, column = sheet.table, sheet.column(AGE.name)
    start, end = (
        read_dates(each, sheet.decisions, sheet.day_first) for each in (casting_column, test_column)
    )
    spans = end.days - start.days
    # Where day and month may be exchanged, take the reading that agrees better with the age.
    swapped_start, swapped_end = (
        d.days if d.other_days is None else d.other_days for d in (start, end)
    )
    spans = np.where(
        np.abs(swapped_end - swapped_start - stated_ages) < np.abs(spans - stated_ages),
        swapped_end - swapped_start,
        spans,
    )
    ambiguity = Ambiguity("column", test_column.name, (_DAY_OF_THE_TEST, _ANOTHER_DAY))
    if (meaning := ambiguity.meaning(sheet.decisions)) == _ANOTHER_DAY:
        return sheet
    if len(lines := table.lines[spans < stated_ages - _tolerance(stated_ages)]):
        text = f"On {name_lines(lines)} the dates are closer than '{column.name}' says."
        sheet = sheet.noting(caution(f"{text} The later age counts.", lines))
    if not (is_late := spans > stated_ages + _tolerance(stated_ages)).any():
        return sheet
    row, lines = int(is_late.argmax()), table.lines[is_late]
    text = (
        f"On {name_lines(lines)} the dates are further apart than '{column.name}' says, such as "
        f"{spans[row]:g} days against {stated_ages[row]:g}."
    )
    finding = detail(f"{text} The dates count.", lines) if meaning else ambiguity.ask(text, lines)
    ages = convert(spans, "days", unit_of(column) or "days")
    affix = "" if heading_of(column).unit else unit_of(column) or ""
    corrected = replace(
        column,
        cells=np.where(is_late, ages.astype(object), column.cells),
        amounts=np.where(is_late, ages, column.amounts),
        affixes=np.where(is_late, affix, column.affixes),
    )
    return replace(sheet, table=table.with_column(corrected)).noting(finding)
