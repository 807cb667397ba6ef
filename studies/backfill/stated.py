"""What a file of mixes states beside their inputs: strengths, names and days of casting."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from studies.backfill.bounded import Bounded, Early
from studies.backfill.programme import Programme, in_days
from studies.backfill.reading.layout import LAYOUT, MIX, OTHER_RESULTS, STRENGTH
from studies.backfill.reading.vocabulary import REQUIRED
from studies.backfill.reading.wide import read_result_heading
from studies.backfill.side_columns import A_REQUIREMENT, doubt_of
from studies.findings import (
    NONE_SETTLED,
    Ambiguity,
    Decisions,
    Finding,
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
    quantities,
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

# JOINED stated: What a file of mixes states beside their inputs: strengths, names and days of casting.

RESULT = "stated: strength"
"""In the records' unit. NaN where the cell is empty, or is only words such as `too soft`."""
SIDE = "stated: side"
"""0 where the strength was measured or is absent; −1 where it lies below, and +1 where above."""
WRITTEN = "stated: strength as written"
NAME = "stated: mix"
"""The name of the mix or batch, in one spelling; NaN where it has none."""
DAY = "stated: day"
"""Of casting, in days from 1 January 1970; NaN where it has none."""
LINE = "stated: line"
STATED = (RESULT, SIDE, WRITTEN, NAME, DAY, LINE)
_RESULTS, _NOT_TO_BE_USED = "the compressive strength", "not to be used"
_LEAST = r"min|minimum|lowest|weakest"
_ROUNDING = 0.99


@dataclass(frozen=True)
class Specimens:
    """A file of mixes, with one row for each result, be it measured or still to come."""

    planned: PlannedRows
    stated: pd.DataFrame
    """The `STATED` columns, for the same rows."""
    column: str | None
    """The one that holds the results, if any does."""
    findings: list[Finding]


def read_specimens(
    source: Path | str | pd.DataFrame,
    schema: Schema,
    sheet: str | None = None,
    decisions: Decisions = NONE_SETTLED,
) -> Specimens:
    """Read a long or a wide sheet in the model's names and units, with all that it states."""
    planned = read_planned(source, schema, LAYOUT, sheet=sheet, decisions=decisions)
    stated, findings = read_stated(planned.sheet, schema)
    findings += other_sheet_findings(planned.as_written, LAYOUT, decisions)
    column = _strength_column(planned.sheet, schema)[0]
    return Specimens(planned, stated, column.name if column else None, planned.findings + findings)


def read_stated(sheet: Sheet, schema: Schema) -> tuple[pd.DataFrame, list[Finding]]:
    """All the `STATED` columns, empty where the sheet is silent."""
    table = sheet.table
    stated = pd.DataFrame({RESULT: np.nan, SIDE: 0, WRITTEN: "", LINE: table.lines})
    stated[NAME] = pd.Series(_names(table, schema), dtype=object)
    stated[DAY] = sheet.dates.days if sheet.dates else np.nan
    column, findings = _strength_column(sheet, schema)
    if column is None:
        return stated[list(STATED)], findings
    joined = with_second_columns(column, STRENGTH, sheet, LAYOUT, schema.inputs)
    target = read_target(joined.column, sheet, LAYOUT)
    results, reasons = target.results, target.reasons
    findings += joined.findings + target.findings
    theirs, ours = unit_of(column), schema.units.get(schema.target)
    stated[RESULT] = convert(results.y, theirs, ours) if theirs and ours else results.y
    stated[SIDE] = results.censoring
    stated[WRITTEN] = np.where(results.column.given, results.column.text, "")
    # The cells of a broken line may be in the wrong columns.
    unusable = [*reasons, *np.flatnonzero(np.isin(table.lines, list(table.broken)))]
    stated.loc[unusable, [RESULT, SIDE]] = [np.nan, 0]
    findings += _lower_to_minima(stated, sheet, schema)
    if theirs and ours and theirs != ours:
        findings.append(detail(f"'{column.name}' is converted from {theirs} to {ours}."))
    elif ours and not theirs:
        findings.append(detail(f"'{column.name}' states no unit, so it is taken to be in {ours}."))
    if unread := sorted(row for row in reasons if column.given[row]):
        where = table.name_lines(np.array(unread))
        text = f"No strength can be read on {where} ({reasons[unread[0]]})."
        findings.append(detail(text, table.lines[unread]))
    return stated[list(STATED)], findings


def _lower_to_minima(stated: pd.DataFrame, sheet: Sheet, schema: Schema) -> list[Finding]:
    """Where a line gives the weakest specimen of an age but only their mean, the weakest counts."""
    findings, ours = [], schema.units.get(schema.target)
    for column in sheet.table.columns.values():
        heading, words = read_result_heading(column), heading_of(column).words
        is_strength = heading.subject != "other" and not mentions(words, f"{REQUIRED}|{LIMITS}")
        if not is_strength or not mentions(words, _LEAST) or column.name in schema.inputs:
            continue
        if doubt_of(column, A_REQUIREMENT).meaning(sheet.decisions) == A_REQUIREMENT:
            continue
        theirs = unit_of(column)
        least = (
            convert(column.numbers, theirs, ours)
            if theirs in STRENGTH.units and ours
            else column.numbers
        )
        results = stated[RESULT]
        if heading.days and "age" in sheet.roles:
            results = results[np.isclose(_days_of(sheet), heading.days)]
        weakest = results.dropna().groupby(stated[LINE]).idxmin().to_numpy(dtype=int)
        if len(rows := weakest[least[weakest] < _ROUNDING * results[weakest]]):
            stated.loc[rows, RESULT], stated.loc[rows, WRITTEN] = least[rows], column.text[rows]
            text = f"'{column.name}' is taken as the result on {sheet.table.name_lines(rows)}"
            findings.append(caution(f"{text}, since it is the weakest.", sheet.table.lines[rows]))
    return findings


def _names(table: Table, schema: Schema) -> np.ndarray:
    named = match_name(schema.group, table.columns) if schema.group else None
    found = [named] if named else candidates(table, MIX)
    if not found:
        return np.full(len(table), np.nan)
    names = labels(table.columns[found[0]])
    return pd.Series(names).groupby(factorize_names(names)).transform("first").to_numpy()


def _strength_column(sheet: Sheet, schema: Schema) -> tuple[Column | None, list[Finding]]:
    """The column that holds what the model predicts, or else open points on those that may.

    A weak result that went unread would leave its batch to pass on its recipe alone.
    """
    table = sheet.table
    found = [schema.target] if schema.target in table.columns else _strengths(table, schema)
    unknown = [] if found else [n for n in table.columns if _may_hold_strengths(n, table, schema)]
    meanings = {name: _column_doubt(name).meaning(sheet.decisions) for name in [*found, *unknown]}
    points = [
        _column_doubt(name).ask(f"'{name}' may hold results of the {STRENGTH.label}.")
        for name in unknown
        if meanings[name] is None and not _is_plainly_a_result(table.columns[name])
    ]
    found += [
        name
        for name in unknown
        if meanings[name] == _RESULTS or _is_plainly_a_result(table.columns[name])
    ]
    if not (found := [name for name in found if meanings[name] != _NOT_TO_BE_USED]):
        return None, points
    target = Column.of_numbers(schema.target, np.empty(0))
    days = _age_of_all(sheet) if "age" in schema.roles else read_result_heading(target).days
    fitting = [
        name
        for name in found
        if name == schema.target or read_result_heading(table.columns[name]).days in (None, days)
    ]
    # The weakest of a line's specimens is no rival to their mean: see `_lower_to_minima`.
    means = [n for n in fitting if not mentions(heading_of(table.columns[n]).words, _LEAST)]
    if len(fitting := means or fitting) > 1:
        raise InputError(
            f"{quoted(fitting)} could each be what was measured. Call the right one "
            f"'{schema.target}'."
        )
    column = table.columns[(fitting or found)[0]]
    unit, why = unit_of(column), ""
    if not fitting:
        why = f"may be of another age than their row. Give each a row, under '{schema.target}'."
    elif unit and column.name != schema.target and schema.target not in schema.units:
        why = (
            f"are in {unit}, and the records state no unit. If those are in {unit} too, call the "
            f"column '{schema.target}' and give bare numbers."
        )
    if not why:
        return column, points
    doubts = [Ambiguity("column", name, (_NOT_TO_BE_USED,)) for name in fitting or found]
    return None, [each.ask(f"The results in '{each.subject}' {why}") for each in doubts]


def _days_of(sheet: Sheet) -> Floats:
    age = sheet.column("age")
    return convert(quantities(age), unit_of(age) or "days", "days")


def _age_of_all(sheet: Sheet) -> float | None:
    """In days, if every row has the same."""
    days = np.unique(_days_of(sheet)) if "age" in sheet.roles else np.empty(0)
    return float(days[0]) if len(days) == 1 else None


def _column_doubt(name: str) -> Ambiguity:
    return Ambiguity("column", name, (_RESULTS, _NOT_TO_BE_USED))


def _may_hold_strengths(name: str, table: Table, schema: Schema) -> bool:
    """A free column of numbers in a strength's unit, or called `Result`, that is nothing known."""
    column = table.columns[name]
    words = heading_of(column).words
    if name in (*schema.inputs, *schema.constants) or not np.isfinite(column.amounts).any():
        return False
    if mentions(words, f"{PREDICTED}|{LIMITS}|{REQUIRED}|{STRENGTH.unless}"):
        return False
    if mentions(words, r"^(test )?(results?|measured|actual)$"):
        return unit_of(column) in (None, *STRENGTH.units)
    is_known = OTHER_RESULTS.rank(words) is not None and not mentions(words, "result")
    return unit_of(column) in STRENGTH.units and unit_of(column) != "Pa" and not is_known


def _is_plainly_a_result(column: Column) -> bool:
    """Such as `Result (kPa)` or `Cylinder (MPa)`."""
    is_named = read_result_heading(column).subject == "specimen"
    return is_named and unit_of(column) is not None


def _strengths(table: Table, schema: Schema) -> list[str]:
    """A column counts even if it holds nothing but `<50` or `too soft`."""
    return candidates(table, STRENGTH, schema.inputs) or [
        name
        for name, column in table.columns.items()
        if heading_of(column).rank(STRENGTH) is not None
        and name not in schema.inputs
        and not mentions(heading_of(column).words, f"{PREDICTED}|{LIMITS}")
        and has_fitting_unit(column, STRENGTH)
        and column.given.any()
    ]


# JOINED early: Results that planned rows already have, as evidence about the empty rows of their batch.

_BARELY_POSSIBLE, _FAR_STRONGER = 1e-5, 1.5
_USUAL = 0.998
_SLACK_DAYS, _MOST_PAIRS = 3, 2_000_000


@dataclass(frozen=True)
class Informed:
    early: Early
    results: Ints
    """For each row, how many results of its batch it leans on."""
    unbelieved: Bools
    unset: Bools
    """The empty rows of a batch that had not set at its latest test."""
    shortfalls: Floats
    """For the empty rows of a batch whose latest results are unusually weak, what share of the
    recipe's expected strength those reached. NaN for every other row."""
    unsure: Bools
    """The empty rows that only may be of the batch that they lean on. It can only lower them."""


def number_batches(rows: pd.DataFrame, stated: pd.DataFrame, programme: Programme) -> Ints:
    """Rows of one recipe are one batch, unless their names or days of casting differ."""
    recipe = rows.drop(columns=programme.age or [])
    # A name may stand for a batch whose rows were metered apart.
    recipe = recipe.where(stated[NAME].isna(), axis=0)
    others = [recipe[name].to_numpy() for name in recipe]
    names, days = stated[NAME], np.floor(stated[DAY].to_numpy())
    if not programme.age:
        return factorize_rows([names.to_numpy(), days, *others])
    ages = in_days(rows[programme.age].to_numpy(dtype=float), programme.schema)
    stems = [_without_age(name, age) for name, age in zip(names, ages, strict=True)]
    if names.notna().any() and (names != stems)[names.notna()].all():
        names = pd.Series(stems, dtype=object)
    found = factorize_rows([names.to_numpy(), days, *others])
    # Dates that part every batch's ages by just their difference are those of its tests.
    if_tested = factorize_rows([names.to_numpy(), days - ages.round(), *others])
    is_better = names.notna().all() and 3 * (if_tested.max() + 1) <= 2 * (found.max() + 1)
    return if_tested if is_better else found


def _without_age(name: object, age: float) -> object:
    """`B101` for `B101-28` at 28 days."""
    found = (
        re.fullmatch(rf"(?i)(.*\d.*?)[-_/ .]+d?0*{age:g} ?d?", name)
        if isinstance(name, str)
        else None
    )
    return found[1] if found else name


def _possible_results(
    rows: pd.DataFrame, stated: pd.DataFrame, batches: Ints, programme: Programme
) -> pd.DataFrame:
    """Pairs of an `empty` row whose batch has no result, and a `result` that may yet be its own.

    That result's batch has no row of the empty one's age, and a like name, or its recipe and day.
    """
    age, has_result = programme.age, stated[RESULT].notna() | (stated[SIDE] != 0)
    table = pd.DataFrame({"batch": batches, "name": stated[NAME], "day": np.floor(stated[DAY])})
    table["age"] = in_days(rows[age].to_numpy(dtype=float), programme.schema) if age else 0.0
    table["recipe"] = factorize_rows([0 * batches, *(rows[n].to_numpy() for n in rows if n != age)])
    table["stem"] = table["name"].astype(object).map(_stem)
    table["namesakes"] = table.groupby("stem")["batch"].transform("nunique")
    table["oldest"] = table.groupby("batch")["age"].transform("max")
    empty = table[~has_result.groupby(batches).transform("any")].rename_axis("empty").reset_index()
    results = table[has_result & (table["oldest"] < empty["age"].max())]
    results = results.rename_axis("result").reset_index()
    if len(empty) * len(results) > _MOST_PAIRS:
        results = results.tail(_MOST_PAIRS // len(empty) + 1)
    pairs = empty.merge(results, how="cross", suffixes=("", " of result"))
    gap = pairs["day"] - pairs["day of result"]
    is_near = ~(
        np.fmin(gap.abs(), (gap - pairs["age"] + pairs["age of result"]).abs()) > _SLACK_DAYS
    )
    is_nameless = pairs["name"].isna() | pairs["name of result"].isna()
    by_name = (pairs["stem"] == pairs["stem of result"]) & (is_near | (pairs["namesakes"] <= 2))
    by_recipe = (pairs["recipe"] == pairs["recipe of result"]) & (
        (gap == 0) | (is_nameless & is_near)
    )
    return pairs[(by_name | by_recipe) & (pairs["oldest of result"] < pairs["age"])]


def _stem(name: object) -> object:
    """`B101` for `B101-2` and `B101a`."""
    if not isinstance(name, str):
        return name
    return re.sub(r"(?<=\d)([-_/ .]+\w{1,3}|[a-z])$", "", name.casefold())


def with_words_as_bounds(stated: pd.DataFrame, programme: Programme) -> Floats:
    """The strengths. Words, and zero, mean weaker than any specimen that was measured."""
    strengths = stated[RESULT].to_numpy(dtype=float)
    known = np.concatenate([strengths, programme.strengths])
    unmeasured = (strengths == 0) | (np.isnan(strengths) & (stated[SIDE] < 0))
    return np.where(unmeasured, known[known > 0].min(), strengths)


def informed(
    model: Bounded, programme: Programme, rows: pd.DataFrame, stated: pd.DataFrame
) -> Informed | None:
    """None unless some empty row shares its batch with a result."""
    strengths = with_words_as_bounds(stated, programme)
    sides = np.where(stated[RESULT] == 0, -1, stated[SIDE].to_numpy(dtype=int))
    given, batches = np.isfinite(strengths), number_batches(rows, stated, programme)
    asked = ~given & (sides == 0)
    pairs = _possible_results(rows, stated, batches, programme)
    used = given & np.isin(batches, np.append(batches[asked], pairs["batch of result"]))
    if not used.any():
        return None
    # Believing a mistyped result, such as 4380 for 438, would promise far too much.
    expected, highest, lowest = np.full((3, len(rows)), np.nan)
    expected[used], bounds = model.strengths(rows[used], np.array([_BARELY_POSSIBLE, _USUAL]))
    highest[used], lowest[used] = bounds.T
    unbelieved = (strengths > np.maximum(highest, _FAR_STRONGER * expected)) & (sides >= 0)
    used &= ~unbelieved
    weakest_first = np.argsort((strengths / expected)[pairs["result"]])
    pairs = pairs.iloc[weakest_first].drop_duplicates("empty")
    unsure = np.isin(np.arange(len(rows)), pairs["empty"])
    batches[pairs["empty"]] = pairs["batch of result"]
    results = np.bincount(batches, used)[batches].astype(int) * asked
    ages = rows[programme.age].fillna(0) if programme.age else pd.Series(0, rows.index)
    is_latest = ages == ages.where(used).groupby(batches).transform("max")
    unset = asked & np.isin(batches, batches[used & (sides < 0) & is_latest])
    known = Early(batches, np.where(used, strengths, np.nan), sides)
    # So weak a batch is no draw from the usual ones, and will not come back towards them.
    ratios = pd.DataFrame({"share": strengths / expected, "over lowest": strengths / lowest})
    latest = (
        ratios.where(is_latest & used & (sides == 0), axis=0).groupby(batches).transform("mean")
    )
    shortfalls = latest["share"].where(asked & (latest["over lowest"] < 1)).to_numpy()
    return Informed(known, results, unbelieved, unset, shortfalls, unsure)


def kept_by_weak_batches(
    model: Bounded, rows: pd.DataFrame, found: Informed, expected: Floats
) -> Floats:
    """The share of `expected` that is left if each unusually weak batch stays as far behind."""
    kept, weak = np.ones(len(rows)), np.isfinite(found.shortfalls)
    if weak.any():
        of_recipe = model.strengths(rows[weak], np.array([_USUAL]))[0]
        kept[weak] = np.minimum(found.shortfalls[weak] * of_recipe / expected[weak], 1)
    return kept


def falls_short(stated: pd.DataFrame, required: float | Floats) -> Bools:
    """The rows whose own result is under the required strength."""
    strengths, sides = stated[RESULT].to_numpy(dtype=float), stated[SIDE].to_numpy()
    return np.where(sides < 0, ~(strengths > required), (strengths < required) & (sides == 0))


def on_early_results(found: Informed, stated: pd.DataFrame) -> list[Finding]:
    findings = []
    if count := int((found.results > 0).sum()):
        findings.append(
            detail(
                f"Empty rows that lean on the results of their own mix or batch: {count:,}. A row "
                "that has a result is itself predicted from its recipe alone."
            )
        )
    cases = {
        "The row on {} may be of the same batch as a result with another name or date. It gets the "
        "weaker answer, with that result or without.": found.unsure,
        "The batch on {} had not set at its latest test, so its lower bound is 0.": found.unset,
        "The batch on {} is unusually weak so far, and is not expected to catch up. To see whether "
        "the whole plant has slipped, use check.": np.isfinite(found.shortfalls),
        "The result on {} is far above what its recipe gives, so it is not used. Check it, and its "
        "unit.": found.unbelieved,
    }
    return findings + [_on(stated, rows, text) for text, rows in cases.items() if rows.any()]


def _on(stated: pd.DataFrame, chosen: Bools, text: str) -> Finding:
    lines = stated[LINE][chosen]
    return caution(text.format(name_lines(lines)), lines)
