"""Cubes and cylinders of one mix differ in strength, and so do soaked ones and dry ones."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.backfill.reading.result_columns import ResultHeading
from studies.records.headings import plain_words
from studies.records.layout import mentions
from studies.records.rules import Sheet
from studies.records.values import holds_numbers, labels
from wrf.tables.table import Column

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
