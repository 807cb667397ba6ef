"""Reading the columns of slump and yield stress, which say whether a mix will pump."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from studies.records.columns import SIGNS, heading_of, quantities, read_heading, unit_of
from studies.records.units import convert, find_unit, kind_of
from studies.records.vocabulary import LIMITS, PREDICTED
from wrf.tables.table import Column, Table
from wrf.typing import Floats


@dataclass(frozen=True)
class FlowTest:
    """A test of how readily fresh paste flows."""

    name: str
    words: str
    """A pattern of the words by which a heading names the test."""
    unless: str
    """A pattern of the words that rule a heading out."""
    usual_unit: str
    sign: int
    """+1 if a stiffer paste gives a higher reading, and −1 if it gives a lower one."""
    columns: tuple[str, str]
    """The names that an answer gives to the expected reading and to its bound."""

    def is_named_by(self, column: Column) -> bool:
        heading, unit = heading_of(column), unit_of(column)
        unit_fits = unit is None or kind_of(unit) == kind_of(self.usual_unit)
        return unit_fits and heading.mentions(self.words) and not heading.mentions(self.unless)


YIELD_STRESS = FlowTest(
    "yield stress",
    r"yield (stress|point)|^yield$|^(ys|tau ?[0y]|τ ?[0y])$|seuil de cisaillement|fliessgrenze"
    r"|(esfuerzo|tension) de fluencia|tensao de escoamento|屈服应力",
    r"strain|date|by",
    "Pa",
    1,
    ("yield_stress", "yield_stress_upper"),
)
SLUMP = FlowTest(
    "slump",
    r"slump|asentamiento|revenimiento|abatimento|affaissement|坍落度",
    r"flow|spread|loss|retention|type|ratio|date|by",
    "mm",
    -1,
    ("slump", "slump_lower"),
)
FLOW_TESTS = (YIELD_STRESS, SLUMP)


def read_flows(table: Table) -> dict[str, Floats]:
    """Each test's readings, under a key such as `slump (mm)`, to be kept in `Records.beside`.

    Where several columns hold one test, each row's stiffest reading counts.
    """
    readings_by_key = {}
    for test in FLOW_TESTS:
        columns = [each for each in table.columns.values() if _holds_readings(each, test)]
        # A mini-cone's slump is on another scale, so it is used only if there is no other slump.
        full_size = [each for each in columns if not heading_of(each).mentions("mini")]
        columns = full_size or columns
        if columns:
            unit = next(filter(None, map(unit_of, columns)), None)
            stiffest = np.fmax.reduce([test.sign * _readings(each, test, unit) for each in columns])
            readings_by_key[f"{test.name} ({unit})" if unit else test.name] = test.sign * stiffest
    return readings_by_key


def flow_headings(beside: Iterable[str]) -> dict[str, str]:
    """The name of each test that is among the keys of `Records.beside` → its key."""
    return {test.name: key for key in beside for test in FLOW_TESTS if key.startswith(test.name)}


def flow_units(beside: Iterable[str]) -> dict[str, str]:
    """The name of each test that is among the keys of `Records.beside` → its unit, if stated."""
    units = {name: read_heading(key).unit for name, key in flow_headings(beside).items()}
    return {name: unit for name, unit in units.items() if unit}


def _holds_readings(column: Column, test: FlowTest) -> bool:
    is_measured = not heading_of(column).mentions(PREDICTED, LIMITS, "target|design")
    return test.is_named_by(column) and is_measured and bool(np.isfinite(column.amounts).any())


def _readings(column: Column, test: FlowTest, unit: str | None) -> Floats:
    """A cell such as `>900 Pa` or `too stiff` is read as infinitely stiff, and `<20 Pa` as 20."""
    values, column_unit = quantities(column), unit_of(column)
    for affix in column.distinct_affixes:
        is_runnier = affix[0] in ("<≤" if test.sign > 0 else ">≥")
        if is_runnier and find_unit(affix.lstrip(SIGNS)) in (None, column_unit):
            values[column.affixes == affix] = column.amounts[column.affixes == affix]
    is_read = (values >= 0) & (not column.ambiguity)
    values[~is_read] = test.sign * np.inf
    values[~column.given] = np.nan
    return convert(values, column_unit, unit) if column_unit and unit else values
