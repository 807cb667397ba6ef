"""Numbers in a question, brought into the units of the model."""

import math

from studies.records.records import Schema
from studies.records.units import convert, parse_quantity
from wrf.errors import InputError
from wrf.text import plain

Amount = float | str
"""A number in the records' unit, or text with a unit of its own, such as "300 ft"."""


def read_amount(amount: Amount, column: str, schema: Schema) -> float:
    value, unit = parse_quantity(amount) if isinstance(amount, str) else (float(amount), None)
    if not 0 < value < math.inf:
        raise InputError(f"A value for {column!r} must be a number above zero, not {amount}.")
    return in_unit_of(column, schema, value, unit) if unit else value


def in_unit_of(column: str, schema: Schema, value: float, unit: str) -> float:
    if column not in schema.units:
        raise InputError(
            f"The records state no unit for {column!r}, so {value:g} {unit} cannot be converted. "
            f"Add the unit to its header, as in '{column} ({unit})', and run the study again, "
            "or give a plain number in the records' own unit."
        )
    return float(convert(value, unit, schema.units[column]))


def with_unit(value: float, column: str, schema: Schema) -> str:
    return f"{plain(value, 6)} {schema.units.get(column, '')}".strip()


def heading(words: str, column: str, schema: Schema) -> str:
    """For a table's column of amounts that have the unit of `column`."""
    unit = schema.units.get(column)
    return f"{words} ({unit})" if unit else words


def missing_unit_notes(inputs: list[str], schema: Schema) -> list[str]:
    """A note on those of the inputs and the target for which the file states no unit."""
    bare = [repr(column) for column in (*inputs, schema.target) if column not in schema.units]
    if not bare:
        return []
    listed = " or ".join(filter(None, [", ".join(bare[:-1]), bare[-1]]))
    return [
        f"The file gives no unit for {listed}. Such numbers are in whatever unit it was kept in, "
        "so confirm that before you act on them."
    ]


def require_unit(amount: Amount, example: str) -> None:
    """Refuse a bare number, where there are no records whose unit it could be in."""
    if not isinstance(amount, str) or parse_quantity(amount)[1] is None:
        raise InputError(
            f"With no records, {amount} could be in any unit. Give it one: '{amount} {example}'."
        )
