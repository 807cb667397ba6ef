"""Reading a wide sheet, with a column for each age or specimen, as a row for each result.

A *series* is columns such as `Cyl 1` to `Cyl 3`, or `UCS 7d` and `UCS 28d`. Specimens are read
rather than their mean, since a lower bound on strength that was fitted to means would be too high
for one specimen.
"""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from studies.backfill.reading import vocabulary
from studies.backfill.reading.vocabulary import AGE, MEANS, SPECIMEN_TYPE, SPECIMENS, STRENGTH
from studies.findings import Finding, caution, detail, quoted
from studies.records.columns import SIGNS, heading_of, quantities, read_heading, unit_of
from studies.records.leaks import correlation, is_near, parts_of_mean
from studies.records.records import AS_A_GUESS
from studies.records.roles import candidates, match_name
from studies.records.sheet import LongForm
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import LIMITS, PREDICTED, mentions, plain_words, without
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats

_SUMMARY_REASON = "a summary of the specimens"
_AFTER_CURING_REASON = "measured after curing, so not known beforehand"
_USUAL_DAYS = {7, 14, 28}
"""A series with an unknown name may be numbered by age if it has one of these numbers."""
_MOST_SPECIMENS = 12
"""A column `n` counts specimens only if it never exceeds this. Else it may be the porosity."""
_FEWEST_ROWS_TO_COMPARE = 4
"""With fewer rows, a column may lie within its specimens' range by chance."""
_NEARLY_ALL_ROWS = 0.9
"""A relation between columns must hold in this fraction of the rows, which allows for typos."""
_ROUNDING_FRACTION = 0.01
"""A summary may lie this fraction outside its specimens' range, through rounding."""
_PROPORTIONAL_CORRELATION = 0.95
"""A series whose mean is this well correlated with a strength may hold its specimens."""
_SAME_MOULD_RATIO = 1.25
"""Up to this multiple of the median strength per unit load, a mould may be the usual one."""

_WORDS_NAMING_NO_QUANTITY = ("", "r", "rc", "f")
"""These symbols may stand for strength, as in `R28`, but are too short to show it alone."""
_NOT_AT_FAILURE = r"rate|curing|consolidation|applied"
"""Words for a load other than the one that broke a specimen."""
_NEUTRAL_WORDS = r"unconfined|uniaxial|simple|uniaxiale|la|[a-zа-я]"
"""Words that say nothing about a specimen's condition."""
_FILLERS = r"at|after|a|los|aux?|aos|nach|de|no|nr|of|curing|cured?|age|time|period|days?"
"""Words that only join a heading's parts."""
_FINAL_LETTER = re.compile(r"(?<!\bf)(^| )([a-f]|i{1,3})$")
"""A specimen's letter, A to F, or its Roman numeral, I to III. The c of `f'c` is not one."""
_NUMBER_THEN_WORD = re.compile(r"(?<![\d.,])(\d+(?:[.,]\d+)?)[ _-]?(天|[^\W\d_\u4e00-\u9fff]+)")
_DAY_THEN_NUMBER = re.compile(r"(?i)(?<![^\W_])(?:day|d[ií]a|jour|tag|age|edad|j)[ _-]?(\d+)(?!\d)")
_DIMENSIONS = re.compile(r"\d+(?: ?[x×*] ?\d+)+")

Subject = Literal["strength", "specimen", "nothing", "other quantity"]
"""What a heading's words name. `specimen`: only a specimen, as in `Cyl 2`. `nothing`: no
quantity, as in `7 days` or `R28`. `other quantity`: one that is not strength."""


@dataclass(frozen=True)
class ResultHeading:
    """The parts of a heading such as `UCS 7d (kPa)`, `Cyl 2` or `28-day mean`."""

    words: str
    """What is left without the age, the numbers, the unit and any word such as `mean`."""
    days: float | None
    numbers: tuple[int, ...]
    """The numbers that have no unit. They may count either specimens or days."""
    subject: Subject
    statistic: Literal["mean", "other statistic"] | None
    is_marked_as_specimen: bool
    """Whether something other than `numbers` marks the column as one of several specimens: a final
    letter, as in `UCS B`, or its being worked out from one specimen's load."""
    condition: str
    """Any words other than those for strength and specimens, such as `soaked`."""

    @property
    def has_age(self) -> bool:
        """Whether the heading names an age, which may be 0 days."""
        return self.days is not None

    @property
    def may_be_a_result(self) -> bool:
        """Whether the column may hold strengths or their means."""
        return self.subject != "other quantity" and self.statistic != "other statistic"

    @property
    def is_one_of_a_series(self) -> bool:
        """Whether the heading names an age, or one of several specimens."""
        may_be_a_specimen = bool(self.numbers) or self.is_marked_as_specimen
        return self.has_age or (may_be_a_specimen and self.subject != "nothing")


Headings = dict[str, ResultHeading]
"""A column's name → the parts of its heading."""


def long_form(table: Table, target: str | None, columns_by_role: Mapping[str, str]) -> LongForm:
    """The table with a row for each result. If `target` names a column, nothing is stacked.

    `columns_by_role` maps a role to the column that the user gave it.
    """
    headings = _candidate_headings(table, columns_by_role.values())
    guessed_headings = {} if target else _guess_by_unit(table, headings)
    headings |= guessed_headings
    has_age_column = AGE.name in columns_by_role or any(
        heading_of(table.columns[name]).surely_names(AGE)
        for name in candidates(table, AGE)
        if name in headings and not headings[name].has_age and not headings[name].numbers
    )
    with_strengths = table
    findings: list[Finding] = []
    if not target:
        with_strengths, headings, findings = _with_loads_as_strengths(table, headings)
    results = _result_columns(with_strengths, headings, has_age_column)
    target_column = match_name(target, table.columns) if target else None
    possible_strengths = [
        name for name, each in headings.items() if each.subject != "other quantity"
    ]
    if target_column and target_column not in possible_strengths:
        return LongForm(table, None, dict.fromkeys(results, _AFTER_CURING_REASON))
    not_inputs = _reasons_not_inputs(with_strengths, headings, results)
    if target_column or (has_age_column and any(each.has_age for each in results.values())):
        return LongForm(table, None, not_inputs)
    if not results:
        return LongForm(table, None, not_inputs, _unread_series_findings(with_strengths, headings))
    if len(results) == 1:
        (name,) = results
        is_found_by_heading = heading_of(table.columns[name]).names(STRENGTH)
        return LongForm(table, None if is_found_by_heading else name, not_inputs)
    if guessed_headings:
        text = f"{quoted(guessed_headings)} are taken as strengths by their unit{AS_A_GUESS}"
        findings.insert(0, caution(f"{text}--target changes that."))
    stacked = _stack(with_strengths, results, not_inputs)
    return replace(stacked, findings=findings + stacked.findings)


def read_result_heading(column: Column) -> ResultHeading:
    name = unicodedata.normalize("NFKC", re.sub(r" \(column \d+\)", "", column.name))
    # A column's caption is the text in a second row of headings, such as a unit or an age.
    if column.caption not in name and not find_unit(column.caption.strip("()[]")):
        name += f" {column.caption}"
    days, without_age = _split_age(name)
    heading = read_heading(without_age.strip(" _-"), column.caption)
    numbers, unit = tuple(map(int, re.findall(r"\d+", heading.words))), heading.unit
    # A heading `Curing time (days)` may have the subheadings 7, 14 and 28.
    if unit and unit in AGE.units:
        days = convert(float(numbers[0]), unit, "days") if numbers and days is None else days
        unit = None
    words = " ".join(re.sub(r"\d+", " ", heading.words).split())
    statistic: Literal["mean", "other statistic"] | None = (
        "mean" if mentions(words, MEANS) else None
    )
    if mentions(words, vocabulary.OTHER_STATISTICS):
        statistic = "other statistic"
    words = without(words, f"{vocabulary.OTHER_STATISTICS}|{MEANS}")
    # In `7 day E` the letter is a specimen's, but in `E 7 day` it is a modulus.
    is_lettered = all(_FINAL_LETTER.search(each) for each in (words, read_heading(name).words))
    words = without(_FINAL_LETTER.sub("", words) if is_lettered else words, _FILLERS)
    unit_fits = statistic == "other statistic" or unit is None or unit in STRENGTH.units
    subject = _subject(words) if unit_fits else "other quantity"
    if subject == "nothing" and statistic == "mean" and unit:
        subject = "strength"
    condition = without(words, "|".join([*STRENGTH.names, SPECIMENS, _NEUTRAL_WORDS]))
    return ResultHeading(words, days, numbers, subject, statistic, is_lettered, condition)


def days_in_heading(name: str) -> float | None:
    """The age that a heading such as `UCS 28d` or `Day 7` names."""
    return _split_age(name)[0]


def specimen_shape(text: str) -> str:
    """The shape and size that a text names, such as `cylinder 50x100`, or an empty string."""
    words, patterns = plain_words(text), vocabulary.SPECIMEN_SHAPES
    shapes = [shape for shape in patterns if mentions(words, patterns[shape])]
    return " ".join([*shapes, *(re.sub(r"\D+", "x", size) for size in _DIMENSIONS.findall(text))])


def specimen_type_column(types: np.ndarray) -> Column:
    no_affixes = np.full(len(types), "", dtype=object)
    return Column(SPECIMEN_TYPE, "", types.astype(object), np.full(len(types), np.nan), no_affixes)


def _split_age(name: str) -> tuple[float | None, str]:
    """The days that a heading names, and the rest of it."""
    for match in _NUMBER_THEN_WORD.finditer(name):
        if days := _days_in_period(match[2]):
            return float(match[1].replace(",", ".")) * days, name.replace(match[0], " ", 1)
    if day := _DAY_THEN_NUMBER.search(name):
        return float(day[1]), name.replace(day[0], " ", 1)
    return None, name


def _days_in_period(word: str) -> float | None:
    if (unit := find_unit(word)) and unit in AGE.units:
        return convert(1.0, unit, "days")
    periods, word = vocabulary.DAYS_IN_PERIOD.items(), plain_words(word)
    return next((days for names, days in periods if re.fullmatch(names, word)), None)


def _subject(words: str) -> Subject:
    quantity = without(words, SPECIMENS)
    if STRENGTH.rank(quantity) is not None:
        return "other quantity" if mentions(words, STRENGTH.unless) else "strength"
    if words in _WORDS_NAMING_NO_QUANTITY or find_unit(words) in (*STRENGTH.units, *AGE.units):
        return "nothing"
    return "other quantity" if quantity else "specimen"


def _candidate_headings(table: Table, columns_with_role: Collection[str]) -> Headings:
    """The headings of the columns that may hold results."""
    headings: Headings = {}
    series_start = None
    for name, column in table.columns.items():
        if name in columns_with_role or not _may_hold_results(column):
            series_start = None
            continue
        heading = read_result_heading(column)
        # A heading that is merged over several columns names only the first: the rest are
        # `column N`. A bare `Duplicate` likewise belongs to the heading on its left.
        is_unnamed = re.fullmatch(r"column \d+", name)
        is_duplicate = re.fullmatch(vocabulary.DUPLICATES, heading.words) and not heading.has_age
        may_continue = is_unnamed or is_duplicate
        if may_continue and series_start and is_near(column.numbers, series_start.numbers):
            headings[name] = headings[series_start.name]
        elif not is_unnamed:
            headings[name] = heading
            series_start = column if heading.is_one_of_a_series else None
    return headings


def _may_hold_results(column: Column) -> bool:
    if heading_of(column).mentions(PREDICTED, LIMITS):
        return False
    if np.isfinite(column.amounts).any() or column.is_empty.all():
        return True
    # A column with no numbers may still hold words such as `crumbled`.
    return any(mentions(plain_words(text), STRENGTH.floor.words) for text in set(column.text))


def _guess_by_unit(table: Table, headings: Headings) -> Headings:
    """If no heading names a strength, the one numbered series in a unit of strength, if any."""
    if any(each.subject == "strength" for each in headings.values()):
        return {}
    series = {}
    for name, each in headings.items():
        heading = heading_of(table.columns[name])
        is_other_quantity = heading.mentions(STRENGTH.unless, *vocabulary.OTHER_RESULTS.names)
        is_symbol = len(each.words) < 2  # such as E for a modulus
        has_unit = unit_of(table.columns[name]) in STRENGTH.units
        if (each.has_age or each.numbers) and has_unit and not (is_other_quantity or is_symbol):
            series[name] = each
    wordings = {each.words for each in series.values()}
    if (
        len(series) < 2
        or len(wordings) > 1
        or any(e.subject != "other quantity" for e in series.values())
    ):
        return {}
    # Numbers beside an unknown word may be months, or may count specimens. So give up, unless they
    # look like days or another column gives the ages.
    numbers = {each.numbers[0] for each in series.values() if not each.has_age}
    if numbers and not numbers & _USUAL_DAYS and not candidates(table, AGE):
        return {}
    return {name: replace(each, subject="strength") for name, each in series.items()}


def _with_loads_as_strengths(
    table: Table, headings: Headings
) -> tuple[Table, Headings, list[Finding]]:
    """Turn specimens' loads into strengths, where the sheet gives only their mean strength."""
    columns, headings, findings = dict(table.columns), dict(headings), []
    for names in _numbered_series(table, headings):
        load_heading, loads = headings[names[0]], [table.columns[name] for name in names]
        possible_means = [
            name
            for name, each in headings.items()
            if each.may_be_a_result and load_heading.days in (None, each.days)
            if each.subject == "strength" or each.is_one_of_a_series
        ]
        is_load = mentions(load_heading.words, vocabulary.LOADS)
        if len(possible_means) != 1 or not is_load or mentions(load_heading.words, _NOT_AT_FAILURE):
            continue
        mean_column, mean_heading = table.columns[possible_means[0]], headings[possible_means[0]]
        headings[mean_column.name] = replace(mean_heading, statistic="mean")
        for load, specimen in zip(loads, _strengths_from_loads(loads, mean_column), strict=True):
            del columns[load.name], headings[load.name]
            columns[specimen.name] = specimen
            headings[specimen.name] = replace(
                mean_heading, statistic=None, is_marked_as_specimen=True
            )
        text = (
            f"{quoted(names)} are taken as the loads of the specimens whose mean is "
            f"'{mean_column.name}'. Each specimen's strength is worked out in proportion to its "
            "load."
        )
        findings.append(caution(text))
    return replace(table, columns=columns), headings, findings


def _strengths_from_loads(loads: list[Column], mean_column: Column) -> list[Column]:
    """A column of strengths for each of the loads. Words such as `crumbled` are kept."""
    forces = pd.DataFrame({each.name: each.amounts for each in loads})
    forces, means = forces.where(forces > 0), quantities(mean_column)
    # Each row's factor is its strength per unit of load, which the size of its specimens sets.
    factors = means / forces.mean(axis=1)
    # If the laboratory left a weak specimen out of the mean, that factor is too high. The mean
    # divided by the highest load is not, so it tells this case from a smaller mould.
    usual_factor = factors.median()
    may_be_usual_size = means / forces.max(axis=1) <= _SAME_MOULD_RATIO * usual_factor
    factors = factors.mask(may_be_usual_size & (factors > usual_factor), usual_factor)
    # A row with no mean yet gets the sheet's lowest factor.
    factors = factors.where(mean_column.has_entry, factors[factors > 0].min())
    # A unit that every load's cell states, as in `4.2 kN`, is dropped.
    units = {a.lstrip(SIGNS) for each in loads for a in each.affixes[np.isfinite(each.amounts)]}
    load_unit = units.pop() if len(units) == 1 else ""
    suffix = f" ({unit_of(mean_column)})" if unit_of(mean_column) else ""
    columns = []
    for load in loads:
        load.check()
        strengths = np.array([float(f"{each:.4g}") for each in load.amounts * factors])
        affixes = np.array([each.removesuffix(load_unit) for each in load.affixes], dtype=object)
        column = Column.of_numbers(f"{load.name} as strength{suffix}", strengths)
        cells = np.where(np.isnan(load.amounts), load.cells, column.cells)
        columns.append(replace(column, cells=cells, affixes=affixes))
    return columns


def _result_columns(table: Table, headings: Headings, has_age_column: bool) -> Headings:
    """The columns that hold a series of strengths, or their means. Empty if there is no series."""
    if not has_age_column:
        headings = _with_numbers_as_ages(headings)
    possible_results = {name: each for name, each in headings.items() if each.may_be_a_result}
    series = {name: each for name, each in possible_results.items() if each.is_one_of_a_series}
    means = {name: each for name, each in possible_results.items() if each.statistic == "mean"}
    for name, each in possible_results.items():
        # If a strength summarises other columns, those are its specimens.
        is_specimen = name in series and name not in means
        may_summarise = each.has_age or (each.subject == "strength" and not is_specimen)
        if may_summarise and (parts := _specimens_summarised_by(name, table, headings)):
            means[name] = replace(each, statistic="mean")
            series |= dict.fromkeys(parts, replace(each, statistic=None))
    if not series:
        return {}
    named_strengths = [n for n, each in possible_results.items() if each.subject == "strength"]
    if unnumbered := [name for name in named_strengths if name not in series | means]:
        # A column `UCS` holds the results of a long sheet, unless `UCS 2`, `UCS 3`... follow it.
        joined = {
            name: each for name, each in possible_results.items() if name in (*unnumbered, *series)
        }
        wordings = {(each.words, each.days, each.statistic) for each in joined.values()}
        starts_series = len(unnumbered) == len(wordings) == 1 and _counts_from(2, series, series)
        return joined if starts_series else {}
    specimens = {name: each for name, each in series.items() if not each.statistic}
    if len(specimens) == 1 and not any(each.has_age for each in (specimens | means).values()):
        return {}  # `Specimen 1` alone may be anything.
    return specimens | means


def _specimens_summarised_by(summary: str, table: Table, headings: Headings) -> list[str]:
    """The columns of which a column is the mean, or the series within whose range it lies.

    A laboratory may also report the median of its specimens, or the mean of the best two.
    """
    unit = unit_of(table.columns[summary])
    values = {name: _numbers_in(table.columns[name], unit) for name in headings}
    summaries = values[summary]
    if parts := parts_of_mean(summaries, values):
        return parts
    for names in _numbered_series(table, headings):
        if summary in names or headings[names[0]].days not in (None, headings[summary].days):
            continue
        if not all(is_near(values[name], summaries) for name in names):
            continue
        specimens = [values[name] for name in names]
        lowest = np.fmin.reduce(specimens) * (1 - _ROUNDING_FRACTION)
        highest = np.fmax.reduce(specimens) * (1 + _ROUNDING_FRACTION)
        has_both = np.isfinite(lowest + summaries)
        is_within = ((lowest <= summaries) & (summaries <= highest))[has_both]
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
        if (heading.numbers or heading.is_marked_as_specimen) and not heading.statistic:
            wording = heading.words, heading.days, unit_of(table.columns[name])
            by_wording.setdefault(wording, []).append(name)
    return [
        names
        for names in by_wording.values()
        if len(names) > 1
        if all(headings[name].is_marked_as_specimen for name in names)
        or _counts_from(1, names, headings)
    ]


def _counts_from(first: int, names: Collection[str], headings: Headings) -> bool:
    """Whether the last numbers in these columns' headings count up from `first`."""
    last_numbers = sorted(headings[name].numbers[-1:] for name in names)
    return last_numbers == [(first + step,) for step in range(len(names))]


def _unread_series_findings(table: Table, headings: Headings) -> list[Finding]:
    """A caution on each series that is not read, but may hold the specimens of a strength."""
    strength_names = [
        n for n, h in headings.items() if h.subject == "strength" and h.may_be_a_result
    ]
    findings = []
    for names in _numbered_series(table, headings):
        means = pd.DataFrame({name: table.columns[name].numbers for name in names}).mean(axis=1)
        is_named_as_specimens = headings[names[0]].subject in ("specimen", "strength")
        for strength_name in (name for name in strength_names if name not in names):
            agreement = correlation(means.to_numpy(), table.columns[strength_name].numbers)
            if agreement > _PROPORTIONAL_CORRELATION or (is_named_as_specimens and agreement > 0):
                text = (
                    f"{quoted(names)} are not read as strengths. If '{strength_name}' is their "
                    "average, answers hold for such an average, and a single specimen may be "
                    "weaker. Give each specimen's strength a column, such as 'UCS 1 (kPa)'."
                )
                findings.append(caution(text))
                break
    return findings


def _with_numbers_as_ages(headings: Headings) -> Headings:
    """If no result's heading states an age, take numbers with gaps, as in `UCS 7` and `UCS 28`, as
    days. Consecutive numbers count specimens."""
    if any(each.has_age and each.subject != "other quantity" for each in headings.values()):
        return headings
    ages = {
        name: each.numbers[0]
        for name, each in headings.items()
        if each.numbers and each.subject in ("strength", "nothing")
    }
    if not (np.diff(sorted(ages.values())) > 1).any():
        return headings
    return headings | {name: replace(headings[name], days=days) for name, days in ages.items()}


def _reasons_not_inputs(table: Table, headings: Headings, results: Headings) -> dict[str, str]:
    """Column → why it must not become an input if it is not read as the target."""
    if not results and all(each.subject != "strength" for each in headings.values()):
        return {}
    ages = {each.days for each in results.values()} - {None}
    reasons = {}
    for name, heading in headings.items():
        column = table.columns[name]
        is_count = np.isin(np.nan_to_num(column.numbers), range(_MOST_SPECIMENS + 1)).all()
        is_porosity = heading_of(column).words == "n" and not is_count
        is_other_quantity = heading.subject == "other quantity" or is_porosity
        if heading.statistic and not is_other_quantity:
            reasons[name] = _SUMMARY_REASON
        elif name in results:
            reasons[name] = _SUMMARY_REASON if results[name].statistic else _AFTER_CURING_REASON
        elif ages and (heading.has_age or len(ages & set(heading.numbers)) > 1):
            reasons[name] = _AFTER_CURING_REASON
    return reasons


def _stack(table: Table, results: Headings, not_inputs: dict[str, str]) -> LongForm:
    """Put the cells of the result columns under one another, beside their age and specimen type."""
    # Means whose headings do not say `mean`. The user expects answers in their unit.
    unlabelled_means = [
        name
        for name, heading in results.items()
        if heading.statistic and not read_result_heading(table.columns[name]).statistic
    ]
    summaries = [name for name, why in not_inputs.items() if why == _SUMMARY_REASON]
    units = [unit_of(table.columns[name]) for name in (*unlabelled_means, *results, *summaries)]
    units += [read_heading(title).unit for title in table.titles]
    unit = next((each for each in units if each in STRENGTH.units), None)
    suffix = f" ({unit})" if unit else ""
    target = f"Strength{suffix}" if f"UCS{suffix}" in table.columns else f"UCS{suffix}"

    results = _sorted_by_age(results)
    columns, headings = [table.columns[name] for name in results], list(results.values())
    for column in columns:
        column.check()
    # For each row of the long table: its row in `table`, and its column's index in `columns`.
    rows, indices = np.nonzero(_cells_to_read(columns, headings))
    cells = np.array([column.cells for column in columns])[indices, rows]
    amounts = np.array([column.amounts for column in columns])[indices, rows]
    affixes = np.array([_affixes_with_unit(column, unit) for column in columns])[indices, rows]
    new_columns = [Column(target, "", cells, amounts, affixes)]
    if ages := [float(each.days) for each in headings if each.days is not None]:
        new_columns.append(Column.of_numbers(vocabulary.AGE_COLUMN, np.array(ages)[indices]))
    if types := _specimen_types(results):
        new_columns.append(specimen_type_column(np.array(types)[indices]))
    long_table = table.take(rows)
    for column in new_columns:
        long_table = long_table.with_column(column, after=columns[0].name)

    ages_with_specimens = {each.days for each in headings if not each.statistic}
    # A mean at an age with specimens is not listed, though it is read for a row that has none.
    stacked = [
        n for n, h in results.items() if not h.statistic or h.days not in ages_with_specimens
    ]
    # An unlabelled mean is removed, since later steps would take it for the results.
    removed = [name for name in unlabelled_means if name not in stacked]
    remaining = {
        name: each for name, each in long_table.columns.items() if name not in stacked + removed
    }
    at_ages = f", at {', '.join(f'{days:g}' for days in dict.fromkeys(ages))} days" if ages else ""
    notes = [f"Each cell of {quoted(stacked)} is read as a row of '{target}'{at_ages}."]
    notes += [f"'{name}' is taken as {_SUMMARY_REASON}." for name in removed]
    long_table = replace(long_table, columns=remaining)
    return LongForm(long_table, target, not_inputs, list(map(detail, notes)))


def _sorted_by_age(results: Headings) -> Headings:
    """Youngest first. If any has an age, a mean with none is dropped, and a specimen refused."""
    with_age = {name: each for name, each in results.items() if each.has_age}
    unclear = [name for name, each in results.items() if not each.has_age and not each.statistic]
    if with_age and unclear:
        raise InputError(
            f"The age of {quoted(unclear)} is unclear. Put it in the heading, as in "
            "'UCS 28 days', or choose one column with --target."
        )
    return dict(sorted((with_age or results).items(), key=lambda item: item[1].days or 0))


def _cells_to_read(columns: list[Column], headings: list[ResultHeading]) -> Bools:
    """Rows × columns. For each age: its specimens, or else their mean, or else one empty cell."""
    is_filled = np.column_stack([pd.notna(column.labels) for column in columns])
    is_read = is_filled & np.array([each.statistic != "mean" for each in headings])
    for days in {each.days for each in headings}:
        is_of_age = np.array([each.days == days for each in headings])
        has_no_specimen = ~is_read[:, is_of_age].any(axis=1, keepdims=True)
        is_read |= is_filled & is_of_age & has_no_specimen
        has_no_result = ~is_read[:, is_of_age].any(axis=1)
        is_read[has_no_result, is_of_age.argmax()] = True
    return is_read


def _affixes_with_unit(column: Column, unit: str | None) -> np.ndarray:
    """The text beside each cell's number, with the column's unit added if that is not `unit`."""
    column_unit = unit_of(column)
    if column_unit is None or column_unit == unit or kind_of(column_unit) != "pressure":
        return column.affixes
    lacks_unit = [not affix.strip(SIGNS) for affix in column.affixes]
    return np.where(lacks_unit, column.affixes + column_unit, column.affixes)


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
