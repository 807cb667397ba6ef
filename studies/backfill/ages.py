"""The age in a question, against the ages that the records state."""

import numpy as np

from studies.backfill.layout import AGE, STRENGTH
from studies.backfill.reading.result_columns import read_result_heading
from studies.questions.amounts import Amount
from studies.records.model import Schema
from studies.records.roles import candidates
from studies.records.units import convert, parse_quantity
from studies.records.values import quantities, unit_of
from wrf.data.arrays import Floats
from wrf.errors import InputError
from wrf.tables.table import Column, Table

ON_TIME = 0.05
"""A test within this share of an age counts as made at it, as one at 27 or 29 days does for 28."""


def only_age(schema: Schema) -> float | None:
    """In days: the one age of records that have no column of ages, if a heading states it."""
    return read_result_heading(Column.of_numbers(schema.target, np.empty(0)), STRENGTH).days


def read_age(age: Amount | None, schema: Schema) -> float | None:
    """The age in the records' unit, or None if they have only one. A bare number is days."""
    column = schema.roles.get("age", "")
    if age is None:
        if column in schema.inputs:
            raise InputError("Say at what age the strength is needed, with --age.")
        return None
    value, unit = parse_quantity(str(age))
    if value < 0:
        raise InputError(f"The age cannot be below zero, as {age} is.")
    if column in schema.inputs:
        return round(convert(value, unit or "days", schema.units.get(column, "days")), 9)
    only = only_age(schema)
    if only is None:
        raise InputError(
            "The records state no age. Leave --age out to ask for the age at which they were "
            "tested, or run the study again with --age-column."
        )
    if round(convert(value, unit or "days", "days"), 9) != only:
        raise InputError(
            f"The records hold only results at {only:g} days, so --age must be {only:g}."
        )
    return None


def check_one_age(table: Table, schema: Schema) -> list[str]:
    """Refuse planned rows of another age than the only one on record. Returns notes."""
    if schema.roles.get("age") in schema.inputs or not (
        found := candidates(table, AGE, schema.inputs)
    ):
        return []
    column, only = table.columns[found[0]], only_age(schema)
    days = convert(quantities(column), unit_of(column) or "days", "days").round(9)
    given = np.flatnonzero(np.isfinite(days))
    if only is None and len(np.unique(days[given])) < 2:
        return [f"The records state no age, so '{column.name}' is not used."]
    if only is None:
        raise InputError(
            f"The records state no age, so they cannot tell those in '{column.name}' apart. Run "
            "the study on a sheet with a column of ages."
        )
    if len(other := given[days[given] != only]):
        raise InputError(another_age(only, days[other[0]], table.name_lines(other[:1])))
    return []


def another_age(only: float, asked: float, where: str) -> str:
    return (
        f"The records hold only results at {only:g} days, but {where} asks for {asked:g}. Ask for "
        f"{only:g} days, or run the study on results at more ages."
    )


def in_days(ages: Floats, schema: Schema) -> Floats:
    """Ages from the records' age column, in days."""
    return ages * convert(1.0, schema.units.get(schema.roles["age"], "days"), "days")
