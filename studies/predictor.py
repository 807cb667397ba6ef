"""What the shared workflow asks of a field, and of the model that is saved for use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pandas as pd

from studies.records.model import Records, Schema
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.section import Section


class Predictor(Protocol):
    """A model with its bound. Its state is our own classes, arrays and plain values."""

    @property
    def schema(self) -> Schema: ...

    def predict(self, X: pd.DataFrame, confidence: float = 0.95) -> pd.DataFrame:
        """`prediction`, `upper` or `lower`, and `outside`, on the index of `X`."""

    def cautions(self, X: pd.DataFrame, confidence: float = 0.95) -> list[str]:
        """What to know before acting on the predictions for these rows, as sentences."""

    def summary(self) -> list[str]:
        """A few sentences for the terminal and the top of the report."""

    def sections(self, records: Records) -> list[Section]:
        """The field's part of the report, given the records that the model was fitted on."""


class Field(Protocol):
    """What one field of engineering knows. Thin records never make these methods fail."""

    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, Any]:
        """Unfitted estimators that compete with the weighted forests."""

    def fit(self, records: Records, model: Any, *, seed: int, n_jobs: int | None) -> Predictor:
        """Put a bound on `model`, which has been fitted on exactly these records."""

    def assess(
        self, train: Records, test: Records, model: Any, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        """`where`, `rows` and `coverage` of the 95% bound of `model`, fitted on `train`."""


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
        numbers = pd.to_numeric(cells, errors="coerce").astype(float)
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
