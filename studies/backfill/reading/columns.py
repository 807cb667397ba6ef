"""A mix is read whole: with what only some mixes hold, and with its binder as an amount."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from studies.backfill.reading.result_columns import ResultHeading
from studies.findings import Ambiguity, caution, detail, name_lines
from studies.records.columns import (
    SIGNS,
    holds_numbers,
    labels,
    plain_words,
    quantities,
    read_heading,
    unit_of,
)
from studies.records.layout import Role, mentions
from studies.records.roles import LIMITS, PREDICTED, candidates, heading_of
from studies.records.sheet import Sheet
from studies.records.units import convert, find_unit, kind_of
from wrf.tables.table import Column, Table
from wrf.typing import Floats

# JOINED ingredients: A mix is read whole: with what only some mixes hold, and with its binder as an amount.

BINDER_PARTS = (
    r"cement|opc|slag|ggbf?s|bfs|(fly ?)?ash|pfa|lime|gypsum|silica fume|metakaolin|pozzolan\w*"
    r"|escoria|laitier|huttensand|cenizas?|cinzas?|cendres?|flugasche|矿渣|矿粉|粉煤灰"
)
_ADDITIVES = (
    r"admixtures?|additives?|fib(er|re)s?|\w*plastici[sz]ers?|retarders?|accelerators?|activators?"
    r"|reducers?|polymers?|flocculants?|sand|aggregate|treatment|aditivos?|adjuvants?|fibras?"
    r"|zusatz\w*|外加剂|纤维"
)
NONE_WHERE_EMPTY, NO_PART = "part of the mix, and none where empty", "no part of the mix"
_PROPERTY = r"grade|class|strength|fineness|blaine|price|cost|density|gravity|moisture|lot|date|ucs"
_PER_VOLUME = ("kg/m³", "t/m³", "lb/yd³")
_HABIT = 0.2
"""If this share of a column is empty, and it never says 0, then empty is how the sheet says so."""


def part_of_the_mix(
    column: str, meanings: tuple[str, ...] = (NONE_WHERE_EMPTY, NO_PART)
) -> Ambiguity:
    return Ambiguity("column", column, meanings)


def is_additive(column: Column) -> bool:
    """Whether it says what a mix may or may not hold, or how some were treated."""
    words = heading_of(column).words
    return mentions(words, f"{BINDER_PARTS}|{_ADDITIVES}") and not mentions(words, _PROPERTY)


def with_none_for_empty(sheet: Sheet) -> Sheet:
    """Slag that only five mixes have is still an input, which the others have none of."""
    table, findings = sheet.table, []
    for name, column in sheet.table.columns.items():
        empty = ~column.given
        if name in sheet.roles.values() or empty.all() or not empty.any():
            continue
        meaning, lines = part_of_the_mix(name).meaning(sheet.decisions), table.lines[empty]
        if meaning is None and is_additive(column):
            is_habit = empty.mean() >= _HABIT and not (quantities(column) == 0).any()
            if is_habit or np.isin(column.text[empty], ["-", "–", "—"]).all():
                meaning, level = NONE_WHERE_EMPTY, detail if empty.mean() > 0.5 else caution
                findings.append(
                    level(f"Where '{name}' is empty, a mix is taken to have none.", lines)
                )
            elif _is_binder(column):
                text = (
                    f"'{name}' is empty on {name_lines(lines)}. If those mixes had some, they "
                    "would be offered without it."
                )
                findings.append(part_of_the_mix(name, (NONE_WHERE_EMPTY,)).ask(text, lines))
        if meaning == NONE_WHERE_EMPTY:
            table = table.with_column(_filled(column))
    return replace(sheet, table=table).noting(*findings)


def _is_binder(column: Column) -> bool:
    return holds_numbers(column) and mentions(heading_of(column).words, BINDER_PARTS)


def _filled(column: Column) -> Column:
    empty, is_amount = ~column.given, holds_numbers(column)
    # The unit that the cells carry is the one that most of them do, so a 0 has it too.
    unit = "" if heading_of(column).unit or not is_amount else unit_of(column) or ""
    return replace(
        column,
        cells=np.where(empty, "0" if is_amount else "none", column.cells),
        amounts=np.where(empty & is_amount, 0.0, column.amounts),
        affixes=np.where(empty, unit, column.affixes),
    )


def ratios_beside_a_content(table: Table, binder: Role, named: Mapping[str, str]) -> dict[str, str]:
    """Column → why it is no input. A ratio falls as sand is added, though no cement is saved."""
    ratios = [name for name in candidates(table, binder) if unit_of(table.columns[name]) is None]
    ratios = [name for name in ratios if heading_of(table.columns[name]).words != "binder"]
    others = candidates(table, binder, ratios) if ratios and binder.name not in named else []
    if len(others) != 1 or unit_of(table.columns[others[0]]) not in _PER_VOLUME:
        return {}
    return dict.fromkeys(ratios, f"'{others[0]}' gives the binder as an amount")


# JOINED flow: The columns of slump and yield stress, which say whether a mix will pump.


@dataclass(frozen=True)
class FlowTest:
    """A measure of how readily fresh paste flows."""

    name: str
    words: str
    unless: str
    usual_unit: str
    stiffer: int
    """+1 if a stiffer paste has more of it, and −1 if less."""
    columns: tuple[str, str]
    """In an answer: what is expected, and its bound."""

    def is_named_by(self, column: Column) -> bool:
        words, unit = heading_of(column).words, unit_of(column)
        fits = unit is None or kind_of(unit) == kind_of(self.usual_unit)
        return fits and mentions(words, self.words) and not mentions(words, self.unless)


SLUMP = FlowTest(
    "slump",
    r"slump|asentamiento|revenimiento|abatimento|affaissement|坍落度",
    r"flow|spread|loss|retention|type|ratio|date|by",
    "mm",
    -1,
    ("slump", "slump_lower"),
)
YIELD_STRESS = FlowTest(
    "yield stress",
    r"yield (stress|point)|^yield$|^(ys|tau ?[0y]|τ ?[0y])$|seuil de cisaillement|fliessgrenze"
    r"|(esfuerzo|tension) de fluencia|tensao de escoamento|屈服应力",
    r"strain|date|by",
    "Pa",
    1,
    ("yield_stress", "yield_stress_upper"),
)
FLOW_TESTS = (YIELD_STRESS, SLUMP)


def read_flows(table: Table) -> dict[str, Floats]:
    """Each row's readings, under a heading such as `slump (mm)`, for `Records.beside`.

    Of several columns, the stiffest reading counts. A cell that is no number, such as `>900` or
    `too stiff`, is infinitely stiff, unless it is a limit on the runny side.
    """
    found = {}
    for test in FLOW_TESTS:
        columns = [each for each in table.columns.values() if _holds(each, test)]
        # A small cone's slump is another quantity, and serves only if there is no other.
        full_size = [each for each in columns if not mentions(heading_of(each).words, "mini")]
        if columns := full_size or columns:
            unit = next(filter(None, map(unit_of, columns)), None)
            stiffest = np.fmax.reduce([test.stiffer * _readings(e, test, unit) for e in columns])
            found[f"{test.name} ({unit})" if unit else test.name] = test.stiffer * stiffest
    return found


def flow_headings(beside: Iterable[str]) -> dict[str, str]:
    """The name of each test that `read_flows` found → its heading there."""
    return {test.name: each for each in beside for test in FLOW_TESTS if each.startswith(test.name)}


def flow_units(beside: Iterable[str]) -> dict[str, str]:
    """The same → its unit, where it has one."""
    units = {name: read_heading(each).unit for name, each in flow_headings(beside).items()}
    return {name: unit for name, unit in units.items() if unit}


def _holds(column: Column, test: FlowTest) -> bool:
    is_measured = not mentions(heading_of(column).words, f"{PREDICTED}|{LIMITS}|target|design")
    return test.is_named_by(column) and is_measured and bool(np.isfinite(column.amounts).any())


def _readings(column: Column, test: FlowTest, unit: str | None) -> Floats:
    values, own = quantities(column), unit_of(column)
    for affix in column.distinct_affixes:
        is_runnier = affix[0] in ("<≤" if test.stiffer > 0 else ">≥")
        if is_runnier and find_unit(affix.lstrip(SIGNS)) in (None, own):
            values[column.affixes == affix] = column.amounts[column.affixes == affix]
    values[~(values >= 0) | bool(column.ambiguity)] = test.stiffer * np.inf
    values[~column.given] = np.nan
    return convert(values, own, unit) if own and unit else values


# JOINED specimens: Cubes and cylinders of one mix differ in strength, and so do soaked ones and dry ones.

SPECIMEN_TYPE = "Specimen type"
"""The column that keeps cubes and cylinders apart. A question must say which it is about."""
_SHAPES = {
    "cube": r"cubes?|cubos?|cubic[oa]?|wurfel\w*|立方体",
    "cylinder": r"cyl|cylinders?|cilindr[oi]s?|cylindres?|zylinder\w*|圆柱体?",
    "core": r"cores?|testigos?|carottes?|bohrkern\w*",
    "prism": r"prism[ae]?s?|beams?",
}
_SIZE = re.compile(r"\d+(?: ?[x×*] ?\d+)+")


def shape_of(text: str) -> str:
    """Such as `cube` or `cylinder 50x100`, or nothing."""
    shapes = [shape for shape, words in _SHAPES.items() if mentions(plain_words(text), words)]
    return " ".join([*shapes, *(re.sub(r"\D+", "x", size) for size in _SIZE.findall(text))])


def types_in_headings(results: Mapping[str, ResultHeading]) -> dict[str, str]:
    """Column → its type of specimen, if a wide sheet's results are of several."""
    own = {name: heading for name, heading in results.items() if not heading.summary} or results
    shapes = {shape_of(name) for name in own} - {""}
    by_age = pd.Series([each.condition for each in own.values()]).groupby(
        [each.days or 0 for each in own.values()]
    )
    # Other words may differ from one age to the next by mere habit, but not within one.
    has_conditions = by_age.nunique().max() > 1
    if len(shapes) < 2 and not has_conditions:
        return {}
    types = {}
    for name, heading in results.items():
        shape = shape_of(name) if len(shapes) > 1 else ""
        condition = heading.condition if has_conditions else ""
        types[name] = f"{shape} {condition}".strip() or "standard"
    return types


def type_column(types: np.ndarray) -> Column:
    nothing = np.full(len(types), "", dtype=object)
    return Column(SPECIMEN_TYPE, "", types.astype(object), np.full(len(types), np.nan), nothing)


def with_specimen_type(sheet: Sheet) -> Sheet:
    """A column of shapes or sizes gets one name, since it may be headed as an identifier is."""
    table = sheet.table
    if SPECIMEN_TYPE in table.columns:
        return sheet
    for name, column in table.columns.items():
        if name in sheet.roles.values() or column.empty.all() or holds_numbers(column):
            continue
        codes, distinct = pd.factorize(labels(column))
        if not all(map(shape_of, distinct)):
            continue
        types = np.array([*map(shape_of, distinct), ""], dtype=object)[codes]
        # `Cube 1` and `Cube 2` only count the specimens.
        if len(set(types) - {""}) > 1 or len(distinct) == 1:
            columns = table.with_column(type_column(types), after=name).columns
            kept = {key: each for key, each in columns.items() if key != name}
            return replace(sheet, table=replace(table, columns=kept))
    return sheet
