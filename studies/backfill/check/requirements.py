"""What each batch of a log must reach, and by when: as asked, and as the log itself says."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from studies.backfill.programme import ON_TIME, read_age
from studies.backfill.reading.ages import is_test_date
from studies.backfill.reading.layout import AGE, OTHER_RESULTS, STRENGTH
from studies.backfill.reading.vocabulary import REQUIRED
from studies.backfill.reading.wide import days_in_heading, read_result_heading
from studies.backfill.side_columns import (
    A_REQUIREMENT,
    NO_REQUIREMENT,
    doubt_of,
    may_be_a_factor,
    mentioned,
    on_notes,
)
from studies.backfill.stated import DAY, RESULT, Specimens
from studies.findings import Ambiguity, Decisions, Finding, caution, detail, name_lines
from studies.records.columns import heading_of, holds_numbers, quantities, unit_of
from studies.records.dates import is_date, read_dates
from studies.records.records import Schema
from studies.records.units import convert, kind_of
from studies.records.vocabulary import PREDICTED, mentions, plain_words
from wrf.errors import InputError
from wrf.tables.table import Column
from wrf.typing import Floats, Ints

_AN_AGE, _A_FACTOR = "the age by which the strength is required", "a safety factor to apply"
_SOONEST_DAYS = 3
"""A date that follows the casting sooner is that of demoulding or delivery."""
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
    given_age = max((age for _, age in asked if age is not None), default=None)
    log = _Columns(specimens, schema, batches, ages, decisions, [])
    columns = log.stating_strengths()
    if not parts and not columns:
        raise InputError(
            f"{specimens.planned.sheet.table.name} states no required strength. Give one with "
            "--strength, or add a column such as 'Required UCS (kPa)'."
        )
    named_ages = log.named_ages()
    for column in columns:
        rows = pd.DataFrame({"batch": batches, "age": ages, "strength": log.strengths(column)})
        rows["unread"] = rows["strength"].isna() & column.given
        due = _due_ages(column, named_ages, schema, given_age)
        parts.append(_by_batch(rows.assign(due=due)))
        log.findings.append(detail(f"Each batch must also reach its own '{column.name}'."))
        if (rows["unread"] & (_minimums(column) > 0)).any():
            text = f"Some of '{column.name}' are far below every result. Give their unit."
            log.findings.append(caution(text))
    table = pd.concat(parts).groupby(["batch", "age"], as_index=False).max()
    # A pour's own age and factor are those of its main requirement, which is its latest.
    main = table.groupby("batch").last()
    sooner = log.sooner_ages(main["age"], named_ages if not columns else None)
    own = main.assign(age=np.fmin(main["age"], sooner))
    own[["strength", "most"]] = own[["strength", "most"]].mul(log.factors(), axis=0)
    table = pd.concat([table, own.reset_index()]).groupby(["batch", "age"], as_index=False).max()
    log.ask_about_remarks(columns, own["strength"])
    log.findings.extend(on_notes(specimens.planned.as_written, decisions, any_number=False))
    return Requirements(table, [column.name for column in columns], log.findings)


@dataclass(frozen=True)
class _Columns:
    """The log's columns beside its results. What only may be a requirement is an open point."""

    specimens: Specimens
    schema: Schema
    batches: Ints
    ages: Floats
    decisions: Decisions
    findings: list[Finding]

    @property
    def free(self) -> list[Column]:
        """An input of the model is among them, since a run may have taken a requirement for one."""
        sheet = self.specimens.planned.sheet
        taken = (self.specimens.column, *sheet.roles.values())
        return [c for name, c in sheet.table.columns.items() if name not in taken and c.given.any()]

    def stating_strengths(self) -> list[Column]:
        found = []
        for column in self.free:
            words, unit = heading_of(column).words, unit_of(column)
            is_named = mentions(words, "|".join(STRENGTH.names)) or _is_only_required(column)
            is_named = is_named or mentions(plain_words(column.name), "kpa|mpa|psi")
            is_strength = unit in STRENGTH.units or (unit is None and is_named)
            if not is_strength or _is_other_quantity(words):
                continue
            which = doubt_of(column, A_REQUIREMENT)
            meaning = which.meaning(self.decisions) or (mentions(words, REQUIRED) and A_REQUIREMENT)
            if meaning == A_REQUIREMENT:
                found.append(column)
            elif not meaning and self._could_fail(column):
                text = f"'{column.name}' may be a required strength, and some results are under it."
                self.findings.append(which.ask(text))
        return found

    def strengths(self, column: Column) -> Floats:
        """In the records' unit."""
        column.check()
        values, specimens = _minimums(column), self.specimens
        results = specimens.planned.sheet.table.columns[specimens.column or column.name]
        theirs = unit_of(column) or unit_of(results)
        if theirs and (ours := self.schema.units.get(self.schema.target)):
            values = convert(values, theirs, ours)
        usual = specimens.stated[RESULT].median()
        is_tiny = (values > 0) & (_OTHER_UNIT * values < usual)
        return np.where((values < 0) | is_tiny, np.nan, values)

    def named_ages(self) -> pd.Series:
        """For each row, from a column such as `Required age`; NaN where there is none."""
        due = pd.Series(np.nan, range(len(self.batches)))
        for column in filter(_is_required_age, self.free):
            due = pd.Series(self._as_ages(convert(quantities(column), _period(column), "days")))
            due = due.fillna(due.groupby(self.batches).transform("min"))
        return due

    def sooner_ages(self, due: pd.Series, named: pd.Series | None) -> pd.Series:
        """For each batch: from other periods and dates, such as those of its exposure."""
        found = np.nan * due if named is None else named.groupby(self.batches).min()
        for column in self.free if self.schema.roles.get("age") in self.schema.inputs else ():
            if _is_required_age(column) or (days := self._days_after_casting(column)) is None:
                continue
            own = self._of_batches(self._as_ages(np.where(days > 0, days, np.nan)))
            if own is not None and (own < due * (1 - ON_TIME)).any():
                text = "may say when a pour needs its strength, and that is sooner for some"
                if self._is_settled_as(column, _AN_AGE, text):
                    found = np.fmin(found, own)
        return found

    def factors(self) -> pd.Series:
        """For each batch: what its required strength is multiplied by."""
        found = pd.Series(1.0, np.unique(self.batches))
        for column in filter(may_be_a_factor, self.free):
            own, text = self._of_batches(quantities(column)), "may multiply the required strength"
            if own is not None and self._is_settled_as(column, _A_FACTOR, text):
                found = np.fmax(found, own)
        return found

    def ask_about_remarks(self, stating: list[Column], required: pd.Series) -> None:
        """About those that name a strength above what their batch is held to, and has shown."""
        sheet, unit = self.specimens.planned.sheet, self.schema.units.get(self.schema.target)
        names = np.array(sheet.names_of(range(len(self.batches))), dtype=object)
        shown = np.fmax(required, self._last_results.min()).reindex(self.batches).to_numpy()
        for column in self.free if unit else ():
            if holds_numbers(column) or any(column is each for each in stating):
                continue
            both = (NO_REQUIREMENT,)
            which = Ambiguity("rows", f"strength named under {column.name}", both, both)
            named = np.array([max(each, default=0) for each in mentioned(column, unit or "")])
            if (rows := (named > shown) & pd.isna(which.meanings_for(self.decisions, names))).any():
                lines = sheet.table.lines[rows]
                text = (
                    f"'{column.name}' names a higher strength on {name_lines(lines)}. If that is "
                    "required, put it in a column such as 'Required UCS (kPa)'."
                )
                self.findings.append(which.ask(text, lines, names[rows]))

    @property
    def _last_results(self) -> SeriesGroupBy:
        """Each batch's, at the oldest age for which it has any."""
        results = self.specimens.stated[RESULT]
        ages = pd.Series(self.ages).where(results.notna())
        return results.where(ages == ages.groupby(self.batches).transform("max")).groupby(
            self.batches
        )

    def _could_fail(self, column: Column) -> bool:
        """Whether it has one level for each batch, and some batch does not reach its own."""
        levels = self._of_batches(self.strengths(column)) if holds_numbers(column) else None
        if levels is None:
            return False
        # One that differs from batch to batch may be their mean, which some results are under.
        are_few = levels.nunique() <= max(len(levels) / 3, 3)
        is_mean = read_result_heading(column).statistic == "mean"
        shown = self._last_results.min() if are_few and not is_mean else self._last_results.max()
        return bool((shown < levels).any())

    def _of_batches(self, values: Floats) -> pd.Series | None:
        """Each batch's value, unless the rows of some batch differ."""
        by_batch = pd.Series(values).groupby(self.batches)
        return by_batch.max() if by_batch.nunique().max() == 1 else None

    def _days_after_casting(self, column: Column) -> Floats | None:
        """None for a column that is no period or date, or is that of a test."""
        sheet = self.specimens.planned.sheet
        if is_date(column) and not is_test_date(column):
            dates = read_dates(column, self.decisions, sheet.day_first)
            days = dates.days - self.specimens.stated[DAY].to_numpy()
        elif (unit := unit_of(column)) and kind_of(unit) == "time":
            days = convert(quantities(column), unit, "days")
        else:
            return None
        is_of_the_test = np.isclose(self._as_ages(days), self.ages, rtol=ON_TIME)
        if is_of_the_test[np.isfinite(days)].all():
            return None
        return days if unit_of(column) == "days" else np.where(days < _SOONEST_DAYS, np.nan, days)

    def _as_ages(self, days: Floats) -> Floats:
        return convert(
            days, "days", self.schema.units.get(self.schema.roles.get("age", ""), "days")
        )

    def _is_settled_as(self, column: Column, meaning: str, doubt: str) -> bool:
        which = doubt_of(column, meaning)
        if (settled := which.meaning(self.decisions)) is None:
            self.findings.append(which.ask(f"'{column.name}' {doubt}."))
        return settled == meaning


def _is_required_age(column: Column) -> bool:
    words = heading_of(column).words
    is_period = mentions(words, "age") or unit_of(column) in AGE.units
    return mentions(words, REQUIRED) and is_period and column.is_numeric


def _period(column: Column) -> str:
    return unit_of(column) or "days"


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


def _due_ages(column: Column, named: pd.Series, schema: Schema, given: float | None) -> Floats:
    """For each row: as the heading says, or else a column of required ages, or else as asked."""
    if schema.roles.get("age") not in schema.inputs:
        return np.zeros(len(named))
    if (days := days_in_heading(column.name)) is not None:
        return np.full(len(named), read_age(days, schema))
    if named.isna().any():
        named = named.fillna(read_age(None, schema) if given is None else given)
    return named.to_numpy()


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
