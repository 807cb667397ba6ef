"""A caller's table as a model's inputs."""

import numpy as np
import pandas as pd

from studies.records.model import Schema
from wrf.errors import InputError


def as_inputs(X: pd.DataFrame, schema: Schema, required: list[str]) -> pd.DataFrame:
    """A caller's table as the model's inputs, indexed from 0, with NaN for what it leaves out.

    A column may go by its role's name, such as `distance`.
    """
    aliases = {role: column for role, column in schema.roles.items() if column not in X}
    named = X.rename(columns=lambda name: str(name).strip()).rename(columns=aliases)
    if absent := [column for column in required if column not in named]:
        raise InputError(f"The table needs the column {absent[0]!r}; it has {list(X.columns)}.")
    rows = named.reindex(columns=schema.inputs).reset_index(drop=True)
    for column, cells in rows.items():
        if column in schema.text_inputs:
            rows[column] = cells.astype(str).str.strip().astype(object).where(cells.notna())
            continue
        # pandas would turn a time into its count of ticks.
        is_time = cells.dtype.kind in "mM"
        numbers = pd.to_numeric(cells.astype(str) if is_time else cells, errors="coerce")
        numbers = numbers.astype(float)
        wrong = ~np.isfinite(numbers) & (cells.notna() | (column in required))
        if wrong.any():
            row = int(np.argmax(wrong))
            raise InputError(f"Row {row + 1}: {column!r} must be a number, not {cells[row]}.")
        rows[column] = numbers
    return rows


def with_derived(rows: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """The rows, with inputs such as scaled distance worked out afresh."""
    derived = {
        name: rule.factor * np.prod([rows[column] ** p for column, p in rule.powers.items()], 0)
        for name, rule in schema.derived.items()
        if name in rows
    }
    return rows.assign(**derived)
