"""The day of casting, the day of testing and the age between them: any two give the third."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.backfill.reading.result_columns import split_age
from studies.findings import Ambiguity, caution, detail, name_lines
from studies.records.columns import quantities, unit_of
from studies.records.dates import Dates, days_between, is_date, read_dates
from studies.records.layout import Role, mentions
from studies.records.results import amounts_in
from studies.records.roles import candidates, guess_caution, heading_of, quoted
from studies.records.sheet import Sheet
from studies.records.units import convert, kind_of
from studies.records.vocabulary import NOTES
from wrf.tables.table import Column
from wrf.typing import Floats

AGE_COLUMN = "Age (days)"
_SLACK_DAYS, _SLACK = 3, 0.1
"""A test that waits for the end of a weekend is still of its age."""
_DAY_OF_THE_TEST, _ANOTHER_DAY = "the day of the test", "not the day of the test"
_NOT_THE_AGE = "not the age at which it was tested"
_CAST_AND_TESTED = (
    r"cast\w*|pour\w*|batch\w*|made|mix\w*|mou?ld\w*|prep\w*|sampled|sampling|herstell\w*|vaciado"
    r"|colado|elaboracion|muestreo|fabrica\w*|coulage|confection|getto|изготовлени\w|成型|浇筑",
    r"test\w*|break\w*|broken|crush\w*|pruf\w*|ensayo|ensaio|rotura|ruptura|essai|ecrasement"
    r"|prova|испытани\w|试验|测试",
)


def with_age(sheet: Sheet, age: Role) -> Sheet:
    """The sheet with a column of ages, if only a unit or its dates tell them."""
    table = sheet.table
    if age.name in sheet.roles:
        return _against_the_remarks(_against_the_dates(sheet, age), age)
    if candidates(table, age):
        return sheet
    periods = [
        name
        for name, column in table.columns.items()
        if heading_of(column).unit in ("days", "weeks") and column.is_numeric
    ]
    if len(periods) == 1 and periods[0] not in sheet.roles.values():
        guess = guess_caution(periods[0], age)
        return replace(sheet, roles=sheet.roles | {age.name: periods[0]}).noting(guess)
    dates = [column for column in table.columns.values() if is_date(column)]
    cast, tested = _cast_and_tested(dates)
    if len(cast) != 1 or len(tested) != 1 or cast[0] is tested[0]:
        if len(dates) < 2:
            return sheet
        names = quoted(column.name for column in dates)
        advice = (
            f"No age is read from {names}. If two give it, call them 'Cast date' and 'Test date'."
        )
        return sheet.noting(caution(advice))
    span = f"from '{cast[0].name}' to '{tested[0].name}'"
    if (days := days_between(cast[0], tested[0])) is None:
        unclear = f"The days {span} are unclear. Add a column of ages."
        return sheet.noting(caution(unclear))
    table = table.with_column(Column.of_numbers(AGE_COLUMN, days))
    counted = detail(f"'{AGE_COLUMN}' is counted {span}.")
    return replace(sheet, table=table, roles=sheet.roles | {age.name: AGE_COLUMN}).noting(counted)


def _against_the_remarks(sheet: Sheet, age: Role) -> Sheet:
    """A remark that names a later age, as `7d crushed at 14 days` does, may give the true one."""
    table, written = sheet.table, _ages_in_days(sheet, age)
    if written is None:
        return sheet
    remarks = [c.text for c in table.columns.values() if mentions(heading_of(c).words, NOTES)]
    remarks.append(np.array([table.comments.get(line, "") for line in table.lines]))
    for texts in remarks:
        for text in pd.unique(texts):
            named = np.array([convert(*each, "days") for each in amounts_in(str(text), "days")])
            doubt = Ambiguity("word", str(text), (_NOT_THE_AGE,))
            if not len(named) or doubt.meaning(sheet.decisions):
                continue
            rows = np.flatnonzero(texts == text)
            gaps, slack = named - written[rows, None], _slack(written[rows, None])
            is_near = np.abs(gaps) <= slack
            # It may only be about another of the specimens that it stands beside.
            is_another = is_near.any(axis=0) & ~is_near.any(axis=1, keepdims=True)
            if len(lines := table.lines[rows[((gaps > slack) & ~is_another).any(axis=1)]]):
                says = f"'{text}' on {name_lines(lines)} names a later age than its result has."
                sheet = sheet.noting(doubt.ask(f"{says} Give each its true age.", lines))
    return sheet


def _slack(days: Floats) -> Floats:
    return np.maximum(_SLACK_DAYS, _SLACK * days)


def _against_the_dates(sheet: Sheet, age: Role) -> Sheet:
    """A specimen that was crushed later than its age says would promise its strength too soon."""
    dates = [each for each in sheet.table.columns.values() if is_date(each)]
    tested, written = list(filter(is_test_date, dates)), _ages_in_days(sheet, age)
    cast = [each for each in _cast_and_tested(dates)[0] if not is_test_date(each)]
    if len(cast) != 1 or written is None:
        return sheet
    # A date is of the age that its heading names, or else of its line's last test.
    last = pd.Series(written).groupby(sheet.table.lines).transform("max").to_numpy()
    for column in tested:
        own = np.where(np.isclose(written, split_age(column.name)[0] or last), written, np.nan)
        sheet = _against_one_date(sheet, sheet.column(age.name), own, cast[0], column)
    return sheet


def _against_one_date(
    sheet: Sheet, column: Column, written: Floats, cast: Column, tested: Column
) -> Sheet:
    """`written` has the `column` of ages in days, and NaN where the date is of another test."""
    table = sheet.table
    start, end = (read_dates(each, sheet.decisions, sheet.day_first) for each in (cast, tested))
    spans = end.days - start.days
    if start.other_days is not None or end.other_days is not None:
        first, last = (d.days if d.other_days is None else d.other_days for d in (start, end))
        spans = np.where(
            np.abs(last - first - written) < np.abs(spans - written), last - first, spans
        )
    slack = _slack(written)
    is_late, is_soon = spans > written + slack, spans < written - slack
    doubt = Ambiguity("column", tested.name, (_DAY_OF_THE_TEST, _ANOTHER_DAY))
    if (meaning := doubt.meaning(sheet.decisions)) == _ANOTHER_DAY:
        return sheet
    if len(soon := table.lines[is_soon]):
        text = f"On {name_lines(soon)} the dates are closer than '{column.name}' says."
        sheet = sheet.noting(caution(f"{text} The later age counts.", soon))
    if not is_late.any():
        return sheet
    row, lines = int(is_late.argmax()), table.lines[is_late]
    text = (
        f"On {name_lines(lines)} the dates are further apart than '{column.name}' says, such as "
        f"{spans[row]:g} days against {written[row]:g}."
    )
    found = detail(f"{text} The dates count.", lines) if meaning else doubt.ask(text, lines)
    unit = unit_of(column) or "days"
    ages = np.where(is_late, convert(spans, "days", unit), quantities(column))
    affix = "" if heading_of(column).unit or not unit_of(column) else unit
    counted = replace(
        column,
        cells=np.where(is_late, ages.astype(object), column.cells),
        amounts=np.where(is_late, ages, column.amounts),
        affixes=np.where(is_late, affix, column.affixes),
    )
    return replace(sheet, table=table.with_column(counted)).noting(found)


def casting_dates(sheet: Sheet, age: Role) -> Dates | None:
    """The day on which each specimen was cast, if the headings tell it from that of its test."""
    dates = [column for column in sheet.table.columns.values() if is_date(column)]
    cast, tested = _cast_and_tested(dates)
    aged = [column for column in dates if split_age(column.name)[0] is not None]
    later = {column.name for column in (*tested, *aged)}
    if first := [*cast, *(column for column in dates if column.name not in later)]:
        return read_dates(first[0], sheet.decisions, sheet.day_first)
    ages = split_age(aged[0].name)[0] if aged else _ages_in_days(sheet, age)
    if not dates or ages is None:
        return None
    return read_dates((aged or tested)[0], sheet.decisions, sheet.day_first).earlier(ages)


def is_test_date(column: Column) -> bool:
    """As `Date tested` and `7 day date` are."""
    return bool(_cast_and_tested([column])[1]) or split_age(column.name)[0] is not None


def _ages_in_days(sheet: Sheet, age: Role) -> Floats | None:
    if age.name not in sheet.roles:
        return None
    column = sheet.column(age.name)
    unit = unit_of(column) or "days"
    return convert(quantities(column), unit, "days") if kind_of(unit) == "time" else None


def _cast_and_tested(dates: list[Column]) -> list[list[Column]]:
    return [
        [column for column in dates if mentions(heading_of(column).words, words)]
        for words in _CAST_AND_TESTED
    ]
