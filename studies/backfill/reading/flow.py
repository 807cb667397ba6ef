"""The columns of slump and yield stress, which say whether a mix will pump."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from studies.records.headings import read_heading
from studies.records.layout import mentions
from studies.records.roles import LIMITS, PREDICTED, heading_of
from studies.records.units import convert, find_unit, kind_of
from studies.records.values import SIGNS, quantities, unit_of
from wrf.data.arrays import Floats
from wrf.tables.table import Column, Table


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
    values[~(values >= 0) | bool(column.doubt)] = test.stiffer * np.inf
    values[~column.given] = np.nan
    return convert(values, own, unit) if own and unit else values
