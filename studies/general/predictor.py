"""The model of the general study: a prediction with a two-sided conformal interval."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import RegressorMixin

from studies.answers.coverage import coverage_table, within_bound
from studies.answers.rows import as_inputs, convert_inputs
from studies.answers.site_margins import with_site_margins
from studies.records.records import Records, Schema
from studies.spec.provenance import Provenance
from studies.spec.study import Section
from wrf.errors import InputError
from wrf.forest.stacked import StackedForestRegressor
from wrf.text import number_text
from wrf.typing import Bools, Floats
from wrf.uncertainty.conformal import HeldOutPredictions, check_confidence, out_of_group_predictions
from wrf.uncertainty.domain import Domain


@with_site_margins  # after `studies.load`, a confidence in site.toml becomes the default
@dataclass(frozen=True)
class GeneralPredictor:
    """The chosen model, refitted on all rows, with its interval.

    Attributes
    ----------
    schema, provenance
        The records' columns, and the study, file and rows that answers rest on.
    model, out_of_bag
        The fitted estimator, and its predictions for groups (related rows) that it had not seen.
    domain, ranges, always_filled
        The region of inputs that the records cover, each numeric input's range, and the inputs that
        no record leaves empty. A row is marked `outside` if it departs from any of these, or
        changes a column that never varied in the records.

    Examples
    --------
    >>> import studies.general
    >>> table = pd.read_csv("simulated-quarry.csv")
    >>> result = studies.run(studies.general.STUDY, table, target="PPV (mm/s)", trials=5)
    >>> model = studies.load(studies.general.STUDY)
    >>> list(model.predict(table.head(), confidence=0.9))
    ['prediction', 'lower', 'upper', 'outside']
    >>> notes = model.summary() + model.cautions(table.head())
    """

    schema: Schema
    model: RegressorMixin
    out_of_bag: HeldOutPredictions
    domain: Domain
    ranges: pd.DataFrame
    always_filled: list[str]
    provenance: Provenance

    @classmethod
    def calibrate(cls, records: Records, model: RegressorMixin, seed: int) -> Self:
        """Find the interval of a `model` that has been fitted on exactly these records."""
        X, schema = records.X, records.schema
        held_out_predictions = out_of_group_predictions(model, X, records.y, records.groups, seed)
        numeric_inputs = X.drop(columns=schema.text_inputs)
        return cls(
            schema,
            model,
            HeldOutPredictions(records.y, held_out_predictions, records.groups),
            Domain.fit(X, records.groups),
            pd.DataFrame({"min": numeric_inputs.min(), "max": numeric_inputs.max()}, dtype=float),
            [name for name in schema.inputs if X[name].notna().all()],
            Provenance(source=records.source, rows=len(records), simulated=records.simulated),
        )

    def predict(self, X: pd.DataFrame, confidence: float = 0.95) -> pd.DataFrame:
        """Predict each row, with an interval for one new measurement of it.

        Parameters
        ----------
        X
            A column for each input. Cells may be empty, and other columns are ignored.
        confidence
            The share of new rows that lie between `lower` and `upper`.

        Returns
        -------
        `prediction`, `lower`, `upper` and `outside`, on the index of `X`. The ends are NaN if the
        records are too few for the confidence; `cautions` then says so.
        """
        check_confidence(confidence)
        converted = convert_inputs(X, self.schema)
        rows = self._inputs(converted.X)
        predicted = self.model.predict(rows)
        lower, upper = self._interval(predicted, confidence)
        answer = {"prediction": predicted, "lower": lower, "upper": upper}
        answer["outside"] = self._outside(rows) | converted.untested
        return self.provenance.stamp(pd.DataFrame(answer, index=X.index))

    def cautions(self, X: pd.DataFrame, confidence: float = 0.95) -> list[str]:
        """Sentences to read before acting on a prediction. Parameters are as for `predict`."""
        converted = convert_inputs(X, self.schema)
        sentences = converted.notes + self._too_few_rows_notes(confidence)
        if self._outside(self._inputs(converted.X)).any():
            sentences.append("For a row outside the data, the interval promises nothing.")
        return sentences

    def summary(self) -> list[str]:
        """Sentences on how wide the interval is, for the terminal and the report."""
        median_target = float(np.median(self.out_of_bag.measured))
        lower, upper = self._interval(np.array([median_target]), 0.95)
        target = self.schema.label(self.schema.target)
        return self._too_few_rows_notes(0.95) or [
            f"Where {target} is predicted to be {number_text(median_target)}, 95% of new rows "
            f"should lie between {number_text(lower[0])} and {number_text(upper[0])}."
        ]

    def _inputs(self, X: pd.DataFrame) -> pd.DataFrame:
        headings = [str(name).strip() for name in X.columns]
        if missing := [name for name in self.schema.inputs if name not in headings]:
            raise InputError(f"The table needs the column {missing[0]!r}; it has {headings}.")
        if X.empty:
            raise InputError("The table has no row to answer.")
        return as_inputs(X, self.schema, [])

    def _interval(self, predicted: Floats, confidence: float) -> Floats:
        """An array of two rows: the intervals' lower ends, and their upper ends."""
        if confidence > self.out_of_bag.highest_confidence:
            return np.full((2, len(predicted)), np.nan)
        return self.out_of_bag.interval(predicted, confidence).T

    def _too_few_rows_notes(self, confidence: float) -> list[str]:
        """A sentence if the records are too few for this confidence, and otherwise none."""
        highest_confidence = self.out_of_bag.highest_confidence
        if confidence <= highest_confidence:
            return []
        # With n groups, the highest confidence is (n − 1) / (n + 1).
        groups_needed = math.ceil(round((1 + confidence) / (1 - confidence), 6))
        return [
            f"There is no {confidence * 100:g}% interval: it needs {groups_needed} independent "
            f"rows or groups, and the records have {self.out_of_bag.group_count}. Add rows, or "
            f"ask with --confidence {math.floor(highest_confidence * 1000) / 1000:g}."
        ]

    def _outside(self, rows: pd.DataFrame) -> Bools:
        """Whether each row is out of range, lacks an `always_filled` input, or is far from every
        record. A novelty of 1 is the edge of the records.
        """
        numbers = rows[self.ranges.index]
        is_out_of_range = numbers.lt(self.ranges["min"]) | numbers.gt(self.ranges["max"])
        is_outside = is_out_of_range.any(axis=1) | rows[self.always_filled].isna().any(axis=1)
        return is_outside.to_numpy() | (self.domain.novelty(rows) > 1)


class GeneralField:
    """The models that a run tunes, and how it fits and assesses them, for any kind of table."""

    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, RegressorMixin]:
        return {"stacked": StackedForestRegressor(random_state=seed, n_jobs=n_jobs)}

    def fit(
        self, records: Records, model: RegressorMixin, *, seed: int, n_jobs: int | None
    ) -> GeneralPredictor:
        return GeneralPredictor.calibrate(records, model, seed)

    def assess(
        self, train: Records, test: Records, model: RegressorMixin, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        predictor = GeneralPredictor.calibrate(train, model, seed)
        return coverage_table({"held-out rows": within_bound(predictor, test)})

    def sections(self, predictor: GeneralPredictor, records: Records) -> list[Section]:
        return []
