"""Reading a wide sheet, with a column for each age or specimen, as a row for each result."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from studies.backfill.reading.vocabulary import (
    AGE,
    AGE_COLUMN,
    DAYS_IN_PERIOD,
    MEANS,
    OTHER_RESULTS,
    OTHER_STATISTICS,
    SPECIMEN_SHAPES,
    SPECIMEN_TYPE,
    SPECIMENS,
    STRENGTH,
)
from studies.findings import Finding, caution, detail, quoted
from studies.records.columns import heading_of, read_heading, unit_of
from studies.records.leaks import correlation, is_near, parts_of_mean
from studies.records.records import AS_A_GUESS
from studies.records.roles import candidates, match_name
from studies.records.sheet import LongForm
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import LIMITS, PREDICTED, mentions, plain_words
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats

_SUMMARY_REASON = "a summary of the specimens"
_AFTER_CURING_REASON = "measured after curing, so not known beforehand"
_USUAL_DAYS = {7, 14, 28}
"""A number in a heading is surely an age if it is one of these."""
_MOST_SPECIMENS = 12
"""A column `n` counts specimens only if it never exceeds this."""

_FEWEST_ROWS_TO_COMPARE = 4
_NEARLY_ALL_ROWS = 0.9
"""A relation between columns must hold in this share of the rows, which allows for typos."""
_ROUNDING_SHARE = 0.01
"""A summary may lie this far outside its specimens' range, through rounding."""
_PROPORTIONAL_CORRELATION = 0.95
"""A series whose mean is this well correlated with a strength may be its specimens' loads."""

_WORDS_NAMING_NO_QUANTITY = ("", "r", "rc", "f")
_QUALIFIERS = r"unconfined|uniaxial|simple|uniaxiale|la|[a-zа-я]"
_FILLERS = r"at|after|a|los|aux?|aos|nach|de|no|nr|of|curing|cured?|age|time|period|days?"
_FINAL_LETTER = re.compile(r"(?<!\bf)(^| )([a-f]|i{1,3})$")
_NUMBER_THEN_WORD = re.compile(r"(?<![\d.,])(\d+(?:[.,]\d+)?)[ _-]?(天|[^\W\d_\u4e00-\u9fff]+)")
_DAY_THEN_NUMBER = re.compile(r"(?i)(?<![^\W_])(?:day|d[ií]a|jour|tag|age|edad|j)[ _-]?(\d+)(?!\d)")
_DIMENSIONS = re.compile(r"\d+(?: ?[x×*] ?\d+)+")

Subject = Literal["strength", "specimen", "nothing", "other"]
"""What a heading's words name. `specimen`: only a specimen, as in `Cyl 2`. `nothing`: no
quantity, as in `7 days` or `R28`. `other`: a quantity that is not strength."""


@dataclass(frozen=True)
class ResultHeading:
    """The parts of a heading such as `UCS 7d (kPa)`, `Cyl 2` or `28-day mean`."""

    words: str
    """What is left without the age, the numbers, the unit and any word such as `mean`."""
    days: float | None
    numbers: tuple[int, ...]
    """The numbers that have no unit. They may count either specimens or days."""
    subject: Subject
    statistic: Literal["mean", "other"] | None
    is_lettered: bool
    """Whether it ends in a letter that tells specimens apart, as `UCS B` does."""
    condition: str
    """Any words beside those for strength and specimens, such as `soaked`."""

    @property
    def has_age(self) -> bool:
        """Whether the heading names an age, which may be 0 days."""
        return self.days is not None

    @property
    def is_one_of_a_series(self) -> bool:
        """Whether it names an age, or one of several specimens."""
        is_numbered = bool(self.numbers) or self.is_lettered
        return self.days is not None or (is_numbered and self.subject != "nothing")


Headings = dict[str, ResultHeading]


def long_form(table: Table, target: str | None, columns_by_role: Mapping[str, str]) -> LongForm:
    """The table with a row for each result. If `target` names a column, only that one is read.

    `columns_by_role` maps a role to the column that the user gave it.
    """
    headings, guessed_headings = _candidate_headings(table, columns_by_role.values()), {}
    if not target and not any(each.subject == "strength" for each in headings.values()):
        guessed_headings = _guess_by_unit(table, headings)
        headings |= guessed_headings
    # Ranks 0 and 1 name an age clearly. Rank 2, a bare `t` or `time`, is too vague.
    has_age_column = AGE.name in columns_by_role or any(
        AGE.rank(heading_of(table.columns[name]).words) in (0, 1) and not headings[name].numbers
        for name in candidates(table, AGE)
        if name in headings and headings[name].days is None
    )
    results = _result_columns(table, headings, has_age_column)
    target_column = match_name(target, table.columns) if target else None
    if target_column and (
        target_column not in headings or headings[target_column].subject == "other"
    ):
        return LongForm(table, None, dict.fromkeys(results, _AFTER_CURING_REASON))
    not_inputs = _never_inputs(table, headings, results)
    if not results and not target_column:
        return LongForm(table, None, not_inputs, _unread_series_findings(table, headings))
    if target_column or (has_age_column and any(each.has_age for each in results.values())):
        return LongForm(table, None, not_inputs)
    if len(results) == 1:
        (name,) = results
        is_found_by_heading = heading_of(table.columns[name]).rank(STRENGTH) is not None
        return LongForm(table, None if is_found_by_heading else name, not_inputs)
    long = _stack(table, results, not_inputs)
    if guessed_headings:
        text = f"{quoted(guessed_headings)} are taken as strengths by their unit{AS_A_GUESS}"
        long.findings.insert(0, caution(f"{text}--target changes that."))
    return long


def read_result_heading(column: Column) -> ResultHeading:
    name = unicodedata.normalize("NFKC", re.sub(r" \(column \d+\)", "", column.name))
    if column.caption not in name and not find_unit(column.caption.strip("()[]")):
        name += f" {column.caption}"
    days, rest = _split_age(name)
    heading = read_heading(rest.strip(" _-"), column.caption)
    numbers, unit = tuple(map(int, re.findall(r"\d+", heading.words))), heading.unit
    # A heading `Curing time (days)` may have the subheadings 7, 14 and 28.
    if unit and unit in AGE.units:
        days = convert(float(numbers[0]), unit, "days") if numbers and days is None else days
        unit = None
    words = " ".join(re.sub(r"\d+", " ", heading.words).split())
    statistic: Literal["mean", "other"] | None = "mean" if mentions(words, MEANS) else None
    if mentions(words, OTHER_STATISTICS):
        statistic = "other"
    words = _without(words, f"{OTHER_STATISTICS}|{MEANS}")
    # In `7 day E` the letter is a specimen's, but in `E 7 day` it is a modulus.
    is_lettered = all(_FINAL_LETTER.search(each) for each in (words, read_heading(name).words))
    words = _without(_FINAL_LETTER.sub("", words) if is_lettered else words, _FILLERS)
    unit_fits = statistic == "other" or unit is None or unit in STRENGTH.units
    subject = _subject(words) if unit_fits else "other"
    if subject == "nothing" and statistic == "mean" and unit:
        subject = "strength"
    condition = _without(words, "|".join([*STRENGTH.names, SPECIMENS, _QUALIFIERS]))
    return ResultHeading(words, days, numbers, subject, statistic, is_lettered, condition)


def days_in_heading(name: str) -> float | None:
    """The age that a heading such as `UCS 28d` or `Day 7` names."""
    return _split_age(name)[0]


def specimen_shape(text: str) -> str:
    """The shape and size that a text names, such as `cylinder 50x100`, or an empty string."""
    words = plain_words(text)
    shapes = [shape for shape, names in SPECIMEN_SHAPES.items() if mentions(words, names)]
    return " ".join([*shapes, *(re.sub(r"\D+", "x", size) for size in _DIMENSIONS.findall(text))])


def specimen_type_column(types: np.ndarray) -> Column:
    no_affixes = np.full(len(types), "", dtype=object)
    return Column(SPECIMEN_TYPE, "", types.astype(object), np.full(len(types), np.nan), no_affixes)


def _split_age(name: str) -> tuple[float | None, str]:
    for match in _NUMBER_THEN_WORD.finditer(name):
        if days := _days_in_period(match[2]):
            return float(match[1].replace(",", ".")) * days, name.replace(match[0], " ", 1)
    if day := _DAY_THEN_NUMBER.search(name):
        return float(day[1]), name.replace(day[0], " ", 1)
    return None, name


def _days_in_period(word: str) -> float | None:
    if (unit := find_unit(word)) and unit in AGE.units:
        return convert(1.0, unit, "days")
    word = plain_words(word)
    return next((days for names, days in DAYS_IN_PERIOD.items() if re.fullmatch(names, word)), None)


def _subject(words: str) -> Subject:
    quantity = _without(words, SPECIMENS)
    if STRENGTH.rank(quantity) is not None:
        return "other" if mentions(words, STRENGTH.unless) else "strength"
    if words in _WORDS_NAMING_NO_QUANTITY or find_unit(words) in (*STRENGTH.units, *AGE.units):
        return "nothing"
    return "other" if quantity else "specimen"


def _without(words: str, pattern: str) -> str:
    return " ".join(re.sub(rf"(?<![a-zа-я])(?:{pattern})(?![a-zа-я])", " ", words).split())


def _candidate_headings(table: Table, columns_with_role: Collection[str]) -> Headings:
    """The headings of the columns that may hold results."""
    headings: Headings = {}
    previous = None
    for name, column in table.columns.items():
        if name in columns_with_role or not _may_hold_results(column):
            previous = None
        elif not re.fullmatch(r"column \d+", name):
            headings[name], previous = read_result_heading(column), column
        elif previous and is_near(column.numbers, previous.numbers):
            # A column with no heading may lie under the previous one's merged heading.
            merged = headings[previous.name]
            headings |= {name: merged} if merged.is_one_of_a_series else {}
    return headings


def _may_hold_results(column: Column) -> bool:
    if mentions(heading_of(column).words, f"{PREDICTED}|{LIMITS}"):
        return False
    if np.isfinite(column.amounts).any() or column.empty.all():
        return True
    return mentions(plain_words(column.text[~column.empty][0]), STRENGTH.floor.words)


def _guess_by_unit(table: Table, headings: Headings) -> Headings:
    """For an unknown language: the one series of numbered columns in a unit of strength."""
    by_words: dict[str, Headings] = {}
    for name, heading in headings.items():
        column = table.columns[name]
        words = heading_of(column).words
        is_other = mentions(words, STRENGTH.unless) or OTHER_RESULTS.rank(words) is not None
        is_symbol = len(heading.words) < 2  # such as E for a modulus
        is_numbered = heading.days is not None or heading.numbers
        if is_numbered and not (is_other or is_symbol) and unit_of(column) in STRENGTH.units:
            by_words.setdefault(heading.words, {})[name] = replace(heading, subject="strength")
    candidate_series = [series for series in by_words.values() if len(series) > 1]
    if len(candidate_series) != 1 or any(
        headings[name].subject != "other" for name in candidate_series[0]
    ):
        return {}
    # Beside a word that we cannot read, 1, 2 and 3 may be months as well as specimens.
    heading_numbers = {
        each.days if each.has_age else each.numbers[0] for each in candidate_series[0].values()
    }
    are_days = heading_numbers & _USUAL_DAYS or all(
        each.has_age for each in candidate_series[0].values()
    )
    return candidate_series[0] if are_days or candidates(table, AGE) else {}


def _result_columns(table: Table, headings: Headings, has_age_column: bool) -> Headings:
    """The columns that hold specimens' strengths or their means. Empty if the sheet is long."""
    headings = _with_numbers_as_ages(headings, has_age_column)
    relevant = {n: h for n, h in headings.items() if "other" not in (h.subject, h.statistic)}
    series = {name: each for name, each in relevant.items() if each.is_one_of_a_series}
    means = {name: each for name, each in relevant.items() if each.statistic == "mean"}
    unnumbered_strengths = [
        name
        for name, each in relevant.items()
        if each.subject == "strength" and name not in series and not each.statistic
    ]
    for name in [*unnumbered_strengths, *means, *(name for name in series if series[name].has_age)]:
        # If a strength column summarises other columns, those are its specimens.
        is_strength = relevant[name].subject == "strength" or relevant[name].days is not None
        if is_strength and (parts := _specimens_summarised_by(name, table, headings)):
            means[name] = replace(relevant[name], statistic="mean")
            series |= dict.fromkeys(parts, replace(relevant[name], statistic=None))
    if (
        len(unnumbered_strengths) == 1
        and unnumbered_strengths[0] not in means
        and _continues_numbering_of(relevant[unnumbered_strengths[0]], series)
    ):
        return {
            name: relevant[name] for name in relevant if name in (*unnumbered_strengths, *series)
        }
    if not series or any(name not in means for name in unnumbered_strengths):
        return {}
    specimens = {name: each for name, each in series.items() if not each.statistic}
    if len(specimens) == 1 and not any(each.has_age for each in (specimens | means).values()):
        return {}  # `Specimen 1` alone may be anything.
    return specimens | means


def _specimens_summarised_by(summary: str, table: Table, headings: Headings) -> list[str]:
    """The columns of which a column is the mean, or the series within whose range it lies.

    A laboratory may report the median of its specimens, or the mean of the best two. A bound that
    was fitted to such summaries would be too high for a single specimen.
    """
    unit = unit_of(table.columns[summary])
    values = {name: _numbers_in(table.columns[name], unit) for name in headings}
    strengths = values[summary]
    if parts := parts_of_mean(strengths, values):
        return parts
    for names in _numbered_series(table, headings):
        if summary in names or headings[names[0]].days not in (None, headings[summary].days):
            continue
        if not all(is_near(values[name], strengths) for name in names):
            continue
        specimens = [values[name] for name in names]
        lowest = np.fmin.reduce(specimens) * (1 - _ROUNDING_SHARE)
        highest = np.fmax.reduce(specimens) * (1 + _ROUNDING_SHARE)
        is_within = ((lowest <= strengths) & (strengths <= highest))[
            np.isfinite(lowest + strengths)
        ]
        if len(is_within) >= _FEWEST_ROWS_TO_COMPARE and is_within.mean() >= _NEARLY_ALL_ROWS:
            return names
    return []


def _numbers_in(column: Column, unit: str | None) -> Floats:
    """The column's numbers, converted if both its unit and `unit` are units of strength."""
    column_unit = unit_of(column)
    if column_unit and unit and {column_unit, unit} <= set(STRENGTH.units):
        return convert(column.numbers, column_unit, unit)
    return column.numbers


def _numbered_series(table: Table, headings: Headings) -> list[list[str]]:
    """Each set of columns whose headings differ only by 1, 2, 3 or by A, B, C."""
    by_wording: dict[object, list[str]] = {}
    for name, heading in headings.items():
        if (heading.numbers or heading.is_lettered) and not heading.statistic:
            wording = heading.words, heading.days, unit_of(table.columns[name])
            by_wording.setdefault(wording, []).append(name)
    return [
        names
        for names in by_wording.values()
        if len(names) > 1
        if all(headings[name].is_lettered for name in names)
        or sorted(headings[name].numbers[-1:] for name in names)
        == [(serial + 1,) for serial in range(len(names))]
    ]


def _unread_series_findings(table: Table, headings: Headings) -> list[Finding]:
    """A caution on each series beside a strength that may be its specimens, such as their loads."""
    strengths = [
        name
        for name, each in headings.items()
        if each.subject == "strength" and each.statistic != "other"
    ]
    findings = []
    for names in _numbered_series(table, headings):
        means = pd.DataFrame({name: table.columns[name].numbers for name in names}).mean(axis=1)
        is_named_as_specimens = headings[names[0]].subject in ("specimen", "strength")
        for strength in (name for name in strengths if name not in names):
            agreement = correlation(means.to_numpy(), table.columns[strength].numbers)
            if agreement > _PROPORTIONAL_CORRELATION or (is_named_as_specimens and agreement > 0):
                text = (
                    f"{quoted(names)} are not read as strengths. If '{strength}' is their "
                    "average, answers hold for such an average, and a single specimen may be "
                    "weaker. Give each specimen's strength a column, such as 'UCS 1 (kPa)'."
                )
                findings.append(caution(text))
                break
    return findings


def _continues_numbering_of(first: ResultHeading, series: Headings) -> bool:
    """Whether the series goes on from a heading with no number, as `UCS 2` does from `UCS`."""
    serial_numbers = sorted(each.numbers for each in series.values())
    are_alike = all(
        h.words == first.words and not (h.has_age or h.statistic) for h in series.values()
    )
    return bool(series) and are_alike and serial_numbers == [(n + 2,) for n in range(len(series))]


def _with_numbers_as_ages(headings: Headings, has_age_column: bool) -> Headings:
    """`UCS 7` and `UCS 28` name ages, whereas consecutive numbers count specimens."""
    numbered = {
        name: each
        for name, each in headings.items()
        if each.days is None and each.numbers and each.subject in ("strength", "nothing")
    }
    heading_numbers = {each.numbers[0] for each in numbered.values()}
    ages_are_known = has_age_column or any(
        each.has_age and each.subject != "other" for each in headings.values()
    )
    if (
        ages_are_known
        or len(heading_numbers) < 2
        or max(heading_numbers) - min(heading_numbers) < len(heading_numbers)
    ):
        return headings
    return headings | {name: replace(each, days=each.numbers[0]) for name, each in numbered.items()}


def _never_inputs(table: Table, headings: Headings, results: Headings) -> dict[str, str]:
    """Column → why it must not become an input if it is not read as the target."""
    if not results and all(each.subject != "strength" for each in headings.values()):
        return {}
    ages = {each.days for each in results.values()} - {None}
    reasons = {}
    for name, heading in headings.items():
        column = table.columns[name]
        # A column `n` that holds no small counts is some other quantity, such as porosity.
        is_count = np.isin(np.nan_to_num(column.numbers), range(_MOST_SPECIMENS + 1)).all()
        is_other = heading.subject == "other" or (heading_of(column).words == "n" and not is_count)
        if heading.statistic and not is_other:
            reasons[name] = _SUMMARY_REASON
        elif name in results:
            reasons[name] = _SUMMARY_REASON if results[name].statistic else _AFTER_CURING_REASON
        elif ages and (heading.has_age or len(ages & set(heading.numbers)) > 1):
            reasons[name] = _AFTER_CURING_REASON
    return reasons


def _stack(table: Table, results: Headings, not_inputs: dict[str, str]) -> LongForm:
    """Put the cells of the result columns under one another, beside their age and specimen type."""
    summaries = [name for name, why in not_inputs.items() if why == _SUMMARY_REASON]
    # These summaries are headed simply as strengths, so the user expects answers in their unit.
    unlabelled_summaries = [
        name
        for name, heading in results.items()
        if heading.statistic and not read_result_heading(table.columns[name]).statistic
    ]
    units = [unit_of(table.columns[name]) for name in (*unlabelled_summaries, *results, *summaries)]
    units += [read_heading(title).unit for title in table.titles]
    unit = next((each for each in units if each in STRENGTH.units), None)
    results = _in_order_of_age(results)
    columns, headings = [table.columns[name] for name in results], list(results.values())
    for column in columns:
        column.check()
    rows, column_indices = np.nonzero(_cells_to_read(columns, headings))
    suffix = f" ({unit})" if unit else ""
    strengths = Column(
        f"Strength{suffix}" if f"UCS{suffix}" in table.columns else f"UCS{suffix}",
        "",
        np.array([column.cells for column in columns])[column_indices, rows],
        np.array([column.amounts for column in columns])[column_indices, rows],
        np.array([_affixes(column, unit) for column in columns])[column_indices, rows],
    )
    new_columns, ages = [strengths], [each.days for each in headings if each.days is not None]
    if ages:
        new_columns.append(
            Column.of_numbers(AGE_COLUMN, np.array(ages, dtype=float)[column_indices])
        )
    if types := _specimen_types(results):
        new_columns.append(specimen_type_column(np.array(types)[column_indices]))
    long = table.take(rows)
    for column in new_columns:
        long = long.with_column(column, after=columns[0].name)
    ages_with_specimens = {each.days for each in headings if not each.statistic}
    stacked_names = [
        n for n, h in results.items() if not h.statistic or h.days not in ages_with_specimens
    ]
    # An unlabelled summary is removed, since later steps would take it for the results.
    removed = [name for name in unlabelled_summaries if name not in stacked_names]
    remaining_columns = {
        name: column
        for name, column in long.columns.items()
        if name not in (*stacked_names, *removed)
    }
    at_ages = f", at {', '.join(f'{days:g}' for days in dict.fromkeys(ages))} days" if ages else ""
    note = detail(
        f"Each cell of {quoted(stacked_names)} is read as a row of '{strengths.name}'{at_ages}."
    )
    findings = [note, *(detail(f"'{name}' is taken as {_SUMMARY_REASON}.") for name in removed)]
    return LongForm(replace(long, columns=remaining_columns), strengths.name, not_inputs, findings)


def _in_order_of_age(results: Headings) -> Headings:
    """Sort by age. If some columns name an age, drop a mean with none, and refuse such a
    specimen."""
    with_age = {name: each for name, each in results.items() if each.days is not None}
    specimens_without_age = [
        name for name, each in results.items() if name not in with_age and not each.statistic
    ]
    if with_age and specimens_without_age:
        raise InputError(
            f"The age of {quoted(specimens_without_age)} is unclear. Put it in the heading, as in "
            "'UCS 28 days', or choose one column with --target."
        )
    return dict(sorted((with_age or results).items(), key=lambda item: item[1].days or 0))


def _cells_to_read(columns: list[Column], headings: list[ResultHeading]) -> Bools:
    """Rows × columns. For each age: its specimens, or else their mean, or else one empty cell."""
    is_filled = np.column_stack([pd.notna(column.labels) for column in columns])
    is_read = is_filled & np.array([each.statistic != "mean" for each in headings])
    for days in {each.days for each in headings}:
        is_of_age = np.array([each.days == days for each in headings])
        is_read |= is_filled & is_of_age & ~is_read[:, is_of_age].any(axis=1, keepdims=True)
        is_read[:, is_of_age.argmax()] |= ~is_read[:, is_of_age].any(axis=1)
    return is_read


def _affixes(column: Column, unit: str | None) -> np.ndarray:
    """The text beside each cell's number, with the column's unit added if that is not `unit`."""
    column_unit = unit_of(column)
    if column_unit is None or column_unit == unit or kind_of(column_unit) != "pressure":
        return column.affixes
    return np.where(
        np.isin(column.affixes, ["", "<", ">"]), column.affixes + column_unit, column.affixes
    )


def _specimen_types(results: Headings) -> list[str]:
    """Each column's type of specimen, such as `cube` or `soaked`. Empty if all are of one type."""
    specimens = {name: each for name, each in results.items() if not each.statistic} or results
    has_shapes = len({specimen_shape(name) for name in specimens} - {""}) > 1
    # Wording may differ between ages by habit, so only a difference at the same age counts.
    ages = [each.days or 0 for each in specimens.values()]
    conditions = pd.Series([each.condition for each in specimens.values()])
    has_conditions = conditions.groupby(ages).nunique().max() > 1
    if not (has_shapes or has_conditions):
        return []
    types = []
    for name, heading in results.items():
        shape = specimen_shape(name) if has_shapes else ""
        types.append(f"{shape} {heading.condition if has_conditions else ''}".strip() or "standard")
    return types
