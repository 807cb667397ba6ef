"""Reading what each batch of a plant's log must reach, and by when.

A column or a note that is not understood may ask more of the fill. Passing it over could approve
fill that is too weak, so each one is an *open point*: a doubt that the user must settle.
"""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from studies.backfill.reading.ages import ON_TIME, age_unit, is_test_date, periods_in_days, read_age
from studies.backfill.reading.results import A_REQUIREMENT, DAY, RESULT, Specimens, in_records_unit
from studies.backfill.reading.vocabulary import AGE, OTHER_RESULTS, REQUIRED, STRENGTH
from studies.backfill.reading.wide import days_in_heading, read_result_heading
from studies.findings import Ambiguity, Decisions, Finding, caution, detail, name_lines
from studies.records.columns import heading_of, holds_numbers, quantities, unit_of, without_signs
from studies.records.dates import is_date, read_dates
from studies.records.records import Schema
from studies.records.results import amounts_in
from studies.records.units import convert, kind_of
from studies.records.vocabulary import PREDICTED, mentions, plain_words
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Floats, Ints

# What the user may decide that an unexplained column or note means.
_NO_REQUIREMENT = "no requirement"
_AN_AGE, _A_FACTOR = "the age by which the strength is required", "a safety factor to apply"
_FACTOR_WORDS = r"factor|safety|f ?o ?s|margin|^(s ?f|f ?s)$"
_LARGEST_FACTOR = 3
"""Numbers from 1 to this may be safety factors."""
_FACTOR_STEP = 0.05
"""Safety factors are usually multiples of this."""
_THOUSANDS_COMMA = re.compile(r"(?<=\d)(?<!\b0),(?=\d{3}\b)")
_SOONEST_DUE_DAYS = 3
"""A date, or a period in hours or weeks, that falls sooner than this after casting is taken for
that of delivery or demoulding, and not for when the strength is due."""
_WRONG_UNIT_RATIO = 50
"""A requirement this many times under the median result is probably in another unit."""


class LogRequirements:
    """The requirements of the question and of the log itself, all of which apply.

    `batches` and `ages` have a value for each row of the log, and `from_question` has the user's
    (strength, age) pairs. All are in the units of the model's records, which `schema` describes.

    `table` has a row for each `batch` and `age`, with the `strength` that is surely required.
    Its `most` is the highest strength that may be required, where a cell is empty or unreadable.
    `other_columns` are the log's filled columns with no role, and `columns` names those of them
    that state a required strength.
    """

    def __init__(
        self,
        specimens: Specimens,
        schema: Schema,
        batches: Ints,
        ages: Floats,
        from_question: Sequence[tuple[float | None, float | None]],
        decisions: Decisions,
    ) -> None:
        self.specimens, self.schema, self.decisions = specimens, schema, decisions
        self.sheet, self.batches, self.ages = specimens.planned.sheet, batches, ages
        self.has_ages = schema.roles.get("age") in schema.inputs
        self.findings: list[Finding] = []
        # An input with no role stays in `other_columns`, since it may really be a requirement.
        with_role = (specimens.results_heading, *self.sheet.roles.values())
        columns = self.sheet.table.columns.values()
        self.other_columns = [c for c in columns if c.name not in with_role and c.has_entry.any()]
        self.columns = [each.name for each in self.other_columns if self._holds_requirements(each)]
        self.table = self._read(from_question)
        self.findings += ask_about_notes(
            specimens.planned.as_written, decisions, with_numbers=False
        )

    def _read(self, from_question: Sequence[tuple[float | None, float | None]]) -> pd.DataFrame:
        all_batches = pd.DataFrame({"batch": np.unique(self.batches)})
        parts = [
            all_batches.assign(age=age or 0.0, strength=strength, most=strength)
            for strength, age in from_question
            if strength is not None
        ]
        if not parts and not self.columns:
            raise InputError(
                f"{self.sheet.table.name} states no required strength. Give one with "
                "--strength, or add a column such as 'Required UCS (kPa)'."
            )
        stated_ages = self._stated_ages()
        question_age = max((age for _, age in from_question if age is not None), default=np.nan)
        for name in self.columns:
            column = self.sheet.table.columns[name]
            parts.append(self._requirements_in(column, stated_ages.fillna(question_age)))
        table = _strictest(pd.concat(parts))
        # A batch's latest requirement is added again, at any sooner age that the log gives, and
        # times its safety factor.
        latest = table.groupby("batch").last()
        latest["age"] = self._sooner_ages(latest["age"])
        if not self.columns:
            latest["age"] = np.fmin(latest["age"], stated_ages.groupby(self.batches).min())
        factors = self._safety_factors()
        latest[["strength", "most"]] = latest[["strength", "most"]].mul(factors, axis=0)
        self._ask_about_remarks(latest["strength"])
        return _strictest(pd.concat([table, latest.reset_index()]))

    def _holds_requirements(self, column: Column) -> bool:
        """Whether a column holds required strengths. If that is unclear, add an open point."""
        words, unit = heading_of(column).words, unit_of(column)
        names_strength = (
            heading_of(column).mentions(*STRENGTH.names)
            or _is_called_only_required(column)
            or mentions(plain_words(column.name), "kpa|mpa|psi")
        )
        is_strength = names_strength if unit is None else unit in STRENGTH.units
        if not is_strength or _is_other_quantity(words):
            return False
        ambiguity = requirement_ambiguity(column, A_REQUIREMENT)
        if meaning := ambiguity.meaning(self.decisions):
            return meaning == A_REQUIREMENT
        if mentions(words, REQUIRED):
            return True
        if self._would_fail_a_batch(column):
            text = f"'{column.name}' may be a required strength, and some results are under it."
            self.findings.append(ambiguity.ask(text))
        return False

    def _requirements_in(self, column: Column, due_ages: pd.Series) -> pd.DataFrame:
        """One column's requirements. If a batch's cells are empty, its `most` is the column's
        highest at that age. If one is unreadable, its `most` is infinite."""
        rows = pd.DataFrame({"batch": self.batches, "strength": self._required_strengths(column)})
        rows["is_unreadable"] = rows["strength"].isna() & column.has_entry
        days = days_in_heading(column.name)
        if not self.has_ages:
            rows["age"] = 0.0
        elif days is not None:
            rows["age"] = read_age(days, self.schema)
        elif due_ages.isna().any():
            raise InputError("Say at what age the strength is needed, with --age.")
        else:
            rows["age"] = due_ages
        self.findings.append(detail(f"Each batch must also reach its own '{column.name}'."))
        # A positive number is unreadable if `_required_strengths` found it implausibly small.
        if (rows["is_unreadable"] & (_required_numbers(column) > 0)).any():
            text = f"Some of '{column.name}' are far below every result. Give their unit."
            self.findings.append(caution(text))
        varies_in_batch = rows.groupby("batch")["strength"].nunique() > 1
        if varies_in_batch.mean() > 0.5:
            # Most batches state several strengths, so each is due at the age of its row's test.
            tested_ages = np.where(rows["strength"].notna(), self.ages, np.nan)
            rows["age"] = np.fmin(rows["age"], tested_ages)
        table = _strictest(rows)
        highest = table.groupby("age")["strength"].transform("max").fillna(np.inf)
        most = table["strength"].fillna(highest).mask(table.pop("is_unreadable"), np.inf)
        return table.assign(strength=table["strength"].fillna(0), most=most)

    def _required_strengths(self, column: Column) -> Floats:
        """The column in the records' unit, with NaN for what cannot be a requirement."""
        column.check()
        results = self.sheet.table.columns[self.specimens.results_heading or column.name]
        unit = unit_of(column) or unit_of(results)
        values = in_records_unit(_required_numbers(column), unit, self.schema)
        least_plausible = self.specimens.stated[RESULT].median() / _WRONG_UNIT_RATIO
        is_tiny = (values > 0) & (values < least_plausible)
        return np.where((values < 0) | is_tiny, np.nan, values)

    def _stated_ages(self) -> pd.Series:
        """Each row's soonest age from the columns such as `Required age`, or NaN."""
        due_ages = pd.Series(np.nan, range(len(self.batches)))
        for column in filter(_is_required_age, self.other_columns):
            ages = pd.Series(self._in_age_unit(periods_in_days(column)))
            due_ages = np.fmin(due_ages, ages.fillna(ages.groupby(self.batches).transform("min")))
        return due_ages

    def _sooner_ages(self, due_ages: pd.Series) -> pd.Series:
        """Each batch's due age, lowered by the columns of periods or dates that the user has said
        give it. An unsettled column that would lower it is an open point."""
        if not self.has_ages:
            return due_ages
        soonest = due_ages
        text = "may say when a pour needs its strength, and that is sooner for some"
        for column in self.other_columns:
            ages = self._ages_after_casting(column)
            if ages is None or not (ages < due_ages * (1 - ON_TIME)).any():
                continue
            if self._is_settled_as(column, _AN_AGE, text):
                soonest = np.fmin(soonest, ages)
        return soonest

    def _safety_factors(self) -> pd.Series:
        """Each batch's safety factor."""
        factors = pd.Series(1.0, np.unique(self.batches))
        for column in filter(may_be_a_factor, self.other_columns):
            column_factors = self._by_batch(quantities(column))
            text = "may multiply the required strength"
            if column_factors is not None and self._is_settled_as(column, _A_FACTOR, text):
                factors = np.fmax(factors, column_factors)
        return factors

    def _ask_about_remarks(self, required: pd.Series) -> None:
        """Ask about remarks that name a strength above their batch's requirement and results."""
        unit = self.schema.units.get(self.schema.target)
        if not unit:
            return
        batch_names = np.array(self.sheet.names_of(range(len(self.batches))), dtype=object)
        threshold = np.fmax(required, self._last_results().min()).reindex(self.batches).to_numpy()
        for column in self.other_columns:
            if holds_numbers(column) or column.name in self.columns:
                continue
            meanings = (_NO_REQUIREMENT,)
            ambiguity = Ambiguity("rows", f"strength named under {column.name}", meanings, meanings)
            in_remark = np.array([max(each, default=0) for each in amounts_named(column, unit)])
            is_unsettled = pd.isna(ambiguity.meanings_for(self.decisions, batch_names))
            is_higher = (in_remark > threshold) & is_unsettled
            if is_higher.any():
                lines = self.sheet.table.lines[is_higher]
                text = (
                    f"'{column.name}' names a higher strength on {name_lines(lines)}. If that is "
                    "required, put it in a column such as 'Required UCS (kPa)'."
                )
                self.findings.append(ambiguity.ask(text, lines, batch_names[is_higher]))

    def _last_results(self) -> SeriesGroupBy:
        """The results at each batch's oldest age that has any, grouped by batch."""
        results = self.specimens.stated[RESULT]
        ages = pd.Series(self.ages).where(results.notna())
        is_last = ages == ages.groupby(self.batches).transform("max")
        return results.where(is_last).groupby(self.batches)

    def _would_fail_a_batch(self, column: Column) -> bool:
        """Whether the column is constant within batches, and some batch's last results miss it."""
        if not holds_numbers(column):
            return False
        requirements = self._by_batch(self._required_strengths(column))
        if requirements is None:
            return False
        # A column of means always has some results under it, so there the strongest is compared.
        is_mean = read_result_heading(column).statistic == "mean"
        last_results = self._last_results()
        reached = last_results.max() if is_mean else last_results.min()
        return bool((reached < requirements).any())

    def _by_batch(self, values: Floats) -> pd.Series | None:
        """Each batch's value, or None if the rows of some batch differ."""
        by_batch = pd.Series(values).groupby(self.batches)
        return by_batch.max() if by_batch.nunique().max() == 1 else None

    def _ages_after_casting(self, column: Column) -> pd.Series | None:
        """Each batch's age at the period or the date that a column gives for it.

        None if the column holds neither, or holds the required ages or the ages of the tests.
        """
        unit = unit_of(column)
        if is_date(column) and not is_test_date(column):
            dates = read_dates(column, self.decisions, self.sheet.day_first)
            days = dates.days - self.specimens.stated[DAY].to_numpy()
        elif unit and kind_of(unit) == "time" and not _is_required_age(column):
            days = periods_in_days(column)
        else:
            return None
        ages = self._in_age_unit(days)
        is_test_age = np.isclose(ages, self.ages, rtol=ON_TIME)
        if is_test_age[np.isfinite(ages)].all():
            return None
        may_be_due = days > 0 if unit == "days" else days >= _SOONEST_DUE_DAYS
        return self._by_batch(np.where(may_be_due, ages, np.nan))

    def _in_age_unit(self, days: Floats) -> Floats:
        return convert(days, "days", age_unit(self.schema))

    def _is_settled_as(self, column: Column, meaning: str, doubt: str) -> bool:
        """Whether the user gave the column this meaning. With no decision, add an open point."""
        ambiguity = requirement_ambiguity(column, meaning)
        decision = ambiguity.meaning(self.decisions)
        if decision is None:
            self.findings.append(ambiguity.ask(f"'{column.name}' {doubt}."))
        return decision == meaning


def requirement_ambiguity(column: Column, *meanings: str) -> Ambiguity:
    """The user's choice of whether the column has one of the `meanings`, or is no requirement."""
    return Ambiguity("column", column.name, (*meanings, _NO_REQUIREMENT))


def amounts_named(column: Column, unit: str) -> list[list[float]]:
    """For each cell, the amounts in its text, as in `sill, 1.3 MPa`, converted to `unit`."""
    return [
        [convert(*each, unit) for each in amounts_in(_THOUSANDS_COMMA.sub("", text), unit)]
        for text in column.text
    ]


def may_be_a_factor(column: Column) -> bool:
    """Whether a column with no unit, and some number over 1, may hold safety factors: by its
    heading, or because its numbers are small multiples of `_FACTOR_STEP`, and not all whole."""
    values = quantities(column)
    values = values[np.isfinite(values)]
    if unit_of(column) or not (values > 1).any():
        return False
    is_round = np.allclose(values / _FACTOR_STEP, np.round(values / _FACTOR_STEP))
    is_small = 1 <= values.min() <= values.max() <= _LARGEST_FACTOR and (values % 1).any()
    return bool((is_round and is_small) or heading_of(column).mentions(_FACTOR_WORDS))


def ask_about_notes(table: Table, decisions: Decisions, *, with_numbers: bool) -> list[Finding]:
    """An open point for each title, note or comment that speaks of a safety factor.

    With `with_numbers`, also for a title that names a stress, and for any note with a number.
    """
    notes = {*table.free_text.values(), *table.comments.values()} - {*table.titles}
    open_points = []
    for text in [*table.titles, *sorted(notes)]:
        has_number = bool(re.search(r"\d", text) if text in notes else amounts_in(text, "kPa"))
        ambiguity = Ambiguity("word", text, (_NO_REQUIREMENT,))
        may_ask_more = mentions(plain_words(text), _FACTOR_WORDS) or (with_numbers and has_number)
        if may_ask_more and ambiguity.meaning(decisions) is None:
            fact = f"In {table.name}, the note '{text}' may ask for more than the columns do."
            advice = "If so, put that in a column, and remove the note."
            open_points.append(ambiguity.ask(f"{fact} {advice}"))
    return open_points


def _strictest(requirements: pd.DataFrame) -> pd.DataFrame:
    """The highest requirement for each batch and age."""
    return requirements.groupby(["batch", "age"], as_index=False).max()


def _is_required_age(column: Column) -> bool:
    words = heading_of(column).words
    is_period = mentions(words, "age") or unit_of(column) in AGE.units
    return mentions(words, REQUIRED) and is_period and column.is_numeric


def _is_called_only_required(column: Column) -> bool:
    """Whether numbers stand under a bare `Required` or `Target`. `Spec` may count specimens."""
    words = heading_of(column).words
    is_bare = words not in ("", "spec") and all(mentions(word, REQUIRED) for word in words.split())
    return is_bare and bool(np.isfinite(_required_numbers(column)).any())


def _is_other_quantity(words: str) -> bool:
    """Whether a heading names a prediction, or something other than the fill's strength."""
    if mentions(words, "cement strength|age"):
        return True
    if mentions(words, PREDICTED):
        return not mentions(words, REQUIRED)
    return OTHER_RESULTS.rank(words) is not None and not mentions(words, STRENGTH.names[0])


def _required_numbers(column: Column) -> Floats:
    """The column's numbers, with `≥ 900` read as 900."""
    is_minimum = [affix.startswith((">", "≥")) for affix in column.affixes]
    return np.where(is_minimum, quantities(without_signs(column)), quantities(column))
