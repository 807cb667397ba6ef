"""Reading the columns of slump and yield stress, which say whether a mix will pump.

`Records.beside` holds the measurements that are stored with the strengths, each under a heading.
"""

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
    heading_pattern: str
    """The words by which a heading names the test."""
    excluded_pattern: str
    """The words that rule a heading out."""
    usual_unit: str
    sign: int
    """+1 if a stiffer paste gives a higher reading, and −1 if it gives a lower one."""
    answer_columns: tuple[str, str]
    """The names of an answer's columns for the median reading and for its confidence bound."""

    def is_named_by(self, column: Column) -> bool:
        heading, unit = heading_of(column), unit_of(column)
        unit_fits = unit is None or kind_of(unit) == kind_of(self.usual_unit)
        is_excluded = heading.mentions(self.excluded_pattern)
        return unit_fits and heading.mentions(self.heading_pattern) and not is_excluded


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
    """Each test's readings, under a heading such as `slump (mm)`, for `Records.beside`.

    Where several columns hold one test, each row's stiffest reading counts.
    """
    by_heading = {}
    for test in FLOW_TESTS:
        columns = [each for each in table.columns.values() if _holds_readings(each, test)]
        # A mini-cone's slump is on another scale, so it is used only if there is no other slump.
        full_size = [each for each in columns if not heading_of(each).mentions("mini")]
        columns = full_size or columns
        if columns:
            unit = next(filter(None, map(unit_of, columns)), None)
            stiffest = np.fmax.reduce([test.sign * _readings(each, test, unit) for each in columns])
            by_heading[f"{test.name} ({unit})" if unit else test.name] = test.sign * stiffest
    return by_heading


def flow_headings(headings: Iterable[str]) -> dict[str, str]:
    """Each flow test's name → its heading, if that is among the `headings` of `Records.beside`."""
    return {
        test.name: each for each in headings for test in FLOW_TESTS if each.startswith(test.name)
    }


def flow_units(headings: Iterable[str]) -> dict[str, str]:
    """Each flow test's name → the unit that its heading states, if any."""
    units = {name: read_heading(each).unit for name, each in flow_headings(headings).items()}
    return {name: unit for name, unit in units.items() if unit}


def _holds_readings(column: Column, test: FlowTest) -> bool:
    is_measured = not heading_of(column).mentions(PREDICTED, LIMITS, "target|design")
    return test.is_named_by(column) and is_measured and bool(np.isfinite(column.amounts).any())


def _readings(column: Column, test: FlowTest, unit: str | None) -> Floats:
    """The column in `unit`, with NaN where it is empty. A yield stress of `<20 Pa` is read as 20.

    For caution, any other entry that gives no sure number is read as infinitely stiff: `>900 Pa`,
    any words, an error, a negative, or every cell if the column's decimal mark is unclear.
    """
    values, column_unit = quantities(column), unit_of(column)
    for affix in column.distinct_affixes:  # An affix is the text beside a cell's number.
        is_at_least_this_runny = affix[0] in ("<≤" if test.sign > 0 else ">≥")
        if is_at_least_this_runny and find_unit(affix.lstrip(SIGNS)) in (None, column_unit):
            values[column.affixes == affix] = column.amounts[column.affixes == affix]
    is_readable = (values >= 0) & (not column.ambiguity)
    values[~is_readable] = test.sign * np.inf
    values[~column.has_entry] = np.nan
    return convert(values, column_unit, unit) if column_unit and unit else values
