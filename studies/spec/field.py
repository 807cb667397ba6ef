"""What the shared workflow asks of a field, and of the model that is saved for use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

from studies.records.model import Records, Schema

if TYPE_CHECKING:
    from studies.spec.section import Section


class Predictor(Protocol):
    """A model with its bound. A class of your own needs a tag: see `studies.stored`."""

    @property
    def schema(self) -> Schema: ...

    def predict(self, X: pd.DataFrame, confidence: float = 0.95) -> pd.DataFrame:
        """`prediction`, `upper` or `lower`, and `outside`, on the index of `X`."""

    def cautions(self, X: pd.DataFrame, confidence: float = 0.95) -> list[str]:
        """What to know before acting on the predictions for these rows, as sentences."""

    def summary(self) -> list[str]:
        """A few sentences for the terminal and the top of the report."""


class Field(Protocol):
    """What one field of engineering knows. Thin records never make these methods fail."""

    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, Any]:
        """Unfitted estimators that compete with the weighted forests.

        One that has `fit_records` is given whole records, with their dates and censored rows.
        """

    def fit(self, records: Records, model: Any, *, seed: int, n_jobs: int | None) -> Predictor:
        """Put a bound on `model`, which has been fitted on exactly these records."""

    def assess(
        self, train: Records, test: Records, model: Any, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        """`where`, `rows` and `coverage` of the 95% bound of `model`, fitted on `train`."""

    def sections(self, predictor: Any, records: Records) -> list[Section]:
        """The field's part of the report, given the records that `predictor` was fitted on."""
