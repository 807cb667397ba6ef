"""The age in a question, against the ages that the records state."""

import re

from studies.questions.amounts import Amount
from studies.records.model import Schema
from studies.records.units import convert, parse_quantity
from wrf.errors import InputError

_AGE_IN_HEADING = re.compile(r"(?<![\d.,])(\d+)[ _-]?(d|days?|d[ií]as|jours)(?![a-z])", re.I)


def read_age(age: Amount | None, schema: Schema) -> float | None:
    """The age in the records' unit, or None if they have no age column. A bare number is days."""
    column = schema.roles.get("age")
    if age is None:
        if column:
            raise InputError("Say at what age the strength is needed, with --age.")
        return None
    value, unit = parse_quantity(str(age))
    if value <= 0:
        raise InputError(f"The age must be a number above zero, not {age}.")
    if column:
        return round(convert(value, unit or "days", schema.units.get(column, "days")), 9)
    stated = _AGE_IN_HEADING.search(schema.target)
    if not stated:
        raise InputError(
            "The records state no age. Leave --age out to ask for the age at which they were "
            "tested, or run the study again with --age-column."
        )
    if round(convert(value, unit or "days", "days"), 9) != int(stated[1]):
        raise InputError(f"The records hold only {schema.target!r}, so --age must be {stated[1]}.")
    return None
