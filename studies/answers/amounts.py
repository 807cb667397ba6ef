"""The amounts in a question: converting them to the model's units, and showing them."""

import math
from collections.abc import Mapping

import numpy as np

from studies.findings import quoted
from studies.records.columns import ratio, read_heading, respell
from studies.records.layout import Layout, Role
from studies.records.planned import CONSTANT_TOLERANCE, describe_constant, unit_in_model
from studies.records.records import Schema
from studies.records.roles import match_name
from studies.records.units import convert, parse_quantity
from studies.records.vocabulary import plain_words
from wrf.errors import InputError
from wrf.text import number_text

Amount = float | str
"""A number in the records' unit, or text with a unit of its own, such as "300 ft"."""


def read_amount(amount: Amount, column: str, schema: Schema) -> float:
    """A positive amount, as a number in the unit of the records' `column`."""
    value, unit = parse_quantity(amount) if isinstance(amount, str) else (float(amount), None)
    if not 0 < value < math.inf:
        raise InputError(f"A value for {column!r} must be a number above zero, not {amount}.")
    return in_unit_of(column, schema, value, unit) if unit else value


def in_unit_of(column: str, schema: Schema, value: float, unit: str) -> float:
    """Convert a value from `unit` to the unit of the records' `column`."""
    if column not in schema.units:
        raise InputError(
            f"The records state no unit for {column!r}, so {value:g} {unit} cannot be converted. "
            f"Add the unit to its header, as in '{column} ({unit})', and run the study again, "
            "or give a plain number in the records' own unit."
        )
    return float(convert(value, unit, schema.units[column]))


def with_unit(value: float, column: str, schema: Schema) -> str:
    """A value of the records' `column` as text, such as `300 m`."""
    return f"{number_text(value, 6)} {schema.units.get(column, '')}".strip()


def heading(words: str, column: str, schema: Schema) -> str:
    """A table's heading: the words, followed by the unit of the records' `column`."""
    unit = schema.units.get(column)
    return f"{words} ({unit})" if unit else words


def missing_unit_notes(inputs: list[str], schema: Schema) -> list[str]:
    """A sentence that names the inputs and the target that have no unit, if there are any."""
    without_unit = [repr(name) for name in (*inputs, schema.target) if name not in schema.units]
    if not without_unit:
        return []
    names_in_words = " or ".join(filter(None, [", ".join(without_unit[:-1]), without_unit[-1]]))
    return [
        f"The file gives no unit for {names_in_words}. Such numbers are in whatever unit it was "
        "kept in, so confirm that before you act on them."
    ]


def require_unit(amount: Amount, example: str) -> None:
    """Refuse a number without a unit. This is for questions that are asked with no records."""
    if not isinstance(amount, str) or parse_quantity(amount)[1] is None:
        raise InputError(
            f"With no records, {amount} could be in any unit. Give it one: '{amount} {example}'."
        )


def parse_settings(
    pairs: Mapping[str, object], schema: Schema, layout: Layout
) -> dict[str, float | str]:
    """The inputs that `--set COL=VALUE` fixes, under the model's names and in its units.

    COL may be a heading, or a role: what a column means to the study, such as `distance`.
    A column that never varied may be set only to its recorded value, and is not returned.
    """
    role_by_column = layout.by_column(schema.roles)
    settings: dict[str, float | str] = {}
    for key, value in pairs.items():
        candidates = [*schema.inputs, *schema.constants]
        column_of_role, text = schema.roles.get(key.strip().casefold()), str(value).strip()
        if column_of_role and text[:1].isdigit():
            # Where a column `Binder` holds the types, `binder=5` still means the dose.
            candidates = [each for each in candidates if not _is_unknown_label(each, text, schema)]
        name = (
            match_name(key, candidates)
            or column_of_role
            or _match_without_brackets(key, candidates)
        )
        if name is None:
            raise InputError(f"The model has no input '{key}'. It has {quoted(schema.inputs)}.")
        if name in settings:
            raise InputError(f"'{name}' is set twice.")
        if not text:
            raise InputError(f"'{key}' is set to nothing. Give it a value.")
        if name in schema.constants:
            _require_constant(key, text, name, schema)
        elif name in schema.text_inputs:
            (settings[name],) = respell([text], schema.levels.get(name, ()))
        else:
            settings[name] = _read_number(key, text, name, schema, role_by_column.get(name))
    return settings


def _is_unknown_label(name: str, text: str, schema: Schema) -> bool:
    """Whether the column holds text labels, such as types of binder, and `text` is none of them."""
    constant = schema.constants.get(name)
    labels = [constant] if isinstance(constant, str) else schema.levels.get(name, ())
    return bool(labels) and respell([text], labels)[0] not in labels


def _match_without_brackets(key: str, names: list[str]) -> str | None:
    """The one heading that is the key plus brackets, as `Slag (% of binder)` is for `slag`."""
    matches = [name for name in names if plain_words(name.partition("(")[0]) == plain_words(key)]
    return matches[0] if len(matches) == 1 else None


def _require_constant(key: str, text: str, name: str, schema: Schema) -> None:
    """Refuse any value but the recorded one for a column that never varied in the records."""
    constant = schema.constants[name]
    if isinstance(constant, str):
        is_same = respell([text], [constant]) == [constant]
    else:
        number = _read_number(key, text, name, schema, None)
        is_same = bool(np.isclose(number, constant, rtol=CONSTANT_TOLERANCE))
    if not is_same:
        raise InputError(f"{describe_constant(name, schema)} They say nothing about {text}.")


def _read_number(key: str, text: str, name: str, schema: Schema, role: Role | None) -> float:
    """The number in `--set key=text`, in the unit of the model's input `name`."""
    if role and role.ratios and np.isfinite(fraction := ratio(text)):
        return fraction
    try:
        number, unit = parse_quantity(text)
        # The key may state the unit instead, as in `Distance (ft)=300`.
        unit = unit or (None if key == name else read_heading(key).unit)
        model_unit = unit_in_model(schema, name, role)
        if unit and not model_unit:
            raise InputError(f"The records state no unit to convert {unit} to. Give a bare number.")
        return convert(number, unit, model_unit) if unit and model_unit else number
    except InputError as error:
        raise InputError(f"Cannot set '{name}': {error}") from None
