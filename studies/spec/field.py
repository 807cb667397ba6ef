"""What the shared workflow asks of a field, and of the model that is saved for use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol, TypeVar

if TYPE_CHECKING:
    import pandas as pd

    from studies.findings import Finding
    from studies.records.model import Records, Schema
    from studies.spec.section import Section
    from wrf.data.regressor import Regressor


class Predictor(Protocol):
    """What `studies.load` returns: a model with its bound. Each field adds its own questions.

    A class of your own needs a tag: see `studies.stored`, and `examples/piles.py`.

    Examples
    --------
    >>> import pandas as pd
    >>> import studies.ppv
    >>> model = studies.load(studies.ppv.STUDY)
    >>> planned = pd.DataFrame({"distance": [400], "charge": [60]})
    >>> list(model.predict(planned))
    ['prediction', 'upper', 'outside']
    >>> notes = model.summary() + model.cautions(planned)
    """

    @property
    def schema(self) -> Schema:
        """The records' columns, with their roles and units."""

    def predict(self, X: pd.DataFrame, confidence: float = 0.95) -> pd.DataFrame:
        """Predict each row, with a bound.

        Parameters
        ----------
        X
            The planned rows.
        confidence
            The share of new measurements for which the bound should hold.

        Returns
        -------
        `prediction`, `upper` or `lower`, and `outside`, on the index of `X`.
        """

    def cautions(self, X: pd.DataFrame, confidence: float = 0.95) -> list[str]:
        """What to know before acting on `predict`.

        Parameters
        ----------
        X, confidence
            As for `predict`.

        Returns
        -------
        Sentences.
        """

    def summary(self) -> list[str]:
        """What the model has found.

        Returns
        -------
        A few sentences, for the terminal and the report.
        """


def findings_of_fit(records: Records, predictor: Predictor) -> tuple[Finding, ...]:
    """Those of reading the records, and the predictor's own `findings` on them if it has any."""
    return tuple(dict.fromkeys([*records.findings, *getattr(predictor, "findings", ())]))


Answering = TypeVar("Answering", bound=Predictor)
"""The class of a field's model for use."""


class Field(Protocol[Answering]):
    """What one field of engineering knows. Thin records never make these methods fail.

    `examples/piles.py` has a whole one.

    Examples
    --------
    A run asks its field for these, in this order:

    >>> import studies.ppv
    >>> field, records = studies.ppv.STUDY.field(), studies.load(studies.ppv.STUDY).records
    >>> model = field.models(records.schema, seed=0, n_jobs=1)["site_model"].fit_records(records)
    >>> train, test = records.take(list(range(8))), records.take(list(range(8, 12)))
    >>> list(field.assess(train, test, model, seed=0, n_jobs=1))
    ['where', 'rows', 'coverage']
    >>> predictor = field.fit(records, model, seed=0, n_jobs=1)
    >>> sections = field.sections(predictor, records)
    """

    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, Regressor]:
        """The field's own models, which compete with the weighted forests.

        Parameters
        ----------
        schema
            The records' columns.
        seed, n_jobs
            The study's seed, and the threads that a model may use.

        Returns
        -------
        Unfitted estimators, by name. One that has `fit_records` is given whole records, with their
        dates and censored rows.
        """

    def fit(
        self, records: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> Answering:
        """Put a bound on a model.

        Parameters
        ----------
        records, model
            The records, and the model that has been fitted on exactly those.
        seed, n_jobs
            As for `models`.

        Returns
        -------
        The model for use.
        """

    def assess(
        self, train: Records, test: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        """Check how often the 95% bound holds on rows that it has not seen.

        Parameters
        ----------
        train, test
            The training rows and the held-out ones.
        model
            It has been fitted on `train`.
        seed, n_jobs
            As for `models`.

        Returns
        -------
        `where`, `rows` and `coverage`, for each part of the records that was checked.
        """

    def sections(self, predictor: Answering, records: Records) -> list[Section]:
        """The field's part of the report.

        Parameters
        ----------
        predictor, records
            The model for use, and the records that it was fitted on.

        Returns
        -------
        The sections, in order.
        """
