"""What the shared workflow needs to know about backfill."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from studies.answers import coverage
from studies.backfill.binder import Binder
from studies.backfill.model.fitting import BY_THE_BASE, fit_strength_model
from studies.backfill.model.strength import Base
from studies.backfill.predictor import BackfillPredictor
from studies.backfill.present.report import advice, sections
from studies.backfill.programme import Programme
from studies.backfill.recipes import by_batch, is_log
from studies.records.records import Records, Schema
from studies.spec.from_records import FromRecords, fitted
from studies.spec.study import Section
from wrf.data.splits import k_folds
from wrf.forest.stacked import StackedForestRegressor
from wrf.typing import Floats, Regressor
from wrf.uncertainty.conformal import out_of_group_predictions

# JOINED estimator: The two models that backfill adds to the comparison: its own, and a stacked forest.


class StrengthRegressor(FromRecords):
    """It predicts the mean strength of a new batch, cast at no particular time."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def fit_records(self, records: Records) -> Self:
        self.fit_ = fit_strength_model(records)
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        return self.fit_.model.at_any_time(X)


def stacked(schema: Schema, seed: int, n_jobs: int | None) -> StackedForestRegressor:
    """Strength starts as fitted powers of age and binder, so a ratio may be either way up."""
    columns = [schema.roles[role] for role in ("age", "binder", "solids") if role in schema.roles]
    terms = [{column: 1.0} for column in columns if column not in schema.text_inputs]
    return StackedForestRegressor(seed, n_jobs, trends={"strength law": terms})


# JOINED field: What the shared workflow needs to know about backfill.

_FOLDS, _FEWEST_TO_CHECK, _ENOUGH_HELD_OUT = 5, 4, 20


class BackfillField:
    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, Regressor]:
        return {
            "stacked": stacked(schema, seed, n_jobs),
            "strength_model": StrengthRegressor(schema),
        }

    def fit(
        self, records: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> BackfillPredictor:
        if isinstance(model, StrengthRegressor):
            return BackfillPredictor.of(model.fit_)
        unseen = out_of_group_predictions(model, records.X, records.y, records.groups, seed)
        every = records.with_censored()
        expected = np.array(model.predict(every.X), dtype=float)
        expected[pd.Index(every.order).get_indexer(records.order)] = unseen
        every = replace(every, beside=every.beside | {BY_THE_BASE: expected})
        return BackfillPredictor.of(fit_strength_model(every, Base(model, Programme.fit(records))))

    def predictor(self, records: Records) -> BackfillPredictor:
        """The strength model for use, straight from the records."""
        return BackfillPredictor.of(fit_strength_model(records))

    def assess(
        self, train: Records, test: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        """A plant's log is replayed. A laboratory's mixes are each predicted from other mixes."""

        def refit(some: Records) -> BackfillPredictor:
            if isinstance(model, StrengthRegressor):
                return self.predictor(some)
            return self.fit(some.measured, fitted(model, some.measured), seed=seed, n_jobs=n_jobs)

        records = train.whole or train.joined(test)
        batches, mixes = by_batch(records), len(np.unique(records.groups))
        held, latest = np.full(len(records), np.nan), {}
        if records.timing != "none" and is_log(batches, Binder.of(batches)):
            records, overall = batches, "later results, as predicted from earlier batches"
            held, last = coverage.replay_coverage(records, refit)
            latest["the latest batches"] = held[last]
        elif len(np.unique(test.groups)) >= _ENOUGH_HELD_OUT:
            records, overall = test, "results of mixes that were held out"
            held = coverage.within_bound(self.fit(train, model, seed=seed, n_jobs=n_jobs), test)
        else:
            overall = "results, each as predicted from other mixes"
            if mixes >= _FEWEST_TO_CHECK:
                for seen, unseen in k_folds(records.groups, min(_FOLDS, mixes), seed):
                    others = refit(records.take(seen))
                    held[unseen] = coverage.within_bound(others, records.take(unseen))
        parts, schema = {overall: held}, records.schema
        if (age := schema.roles.get("age", "")) in records.X:
            parts |= coverage.by_band(records.X[age], schema.label(age), held)
        for column in schema.text_inputs[:1]:
            parts |= coverage.by_level(records.X[column], column, held)
        return coverage.coverage_table(parts | latest)

    def sections(self, predictor: BackfillPredictor, records: Records) -> list[Section]:
        return sections(predictor, records)

    advice = staticmethod(advice)
