"""What a run needs to know about backfill: its models, how to check its bound, and a simulation."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from studies.answers import coverage
from studies.backfill.binder import Binder
from studies.backfill.changes import in_casting_order, is_plant_log
from studies.backfill.fitting import BASELINE_PREDICTIONS, fit_strength_model
from studies.backfill.model import FittedBaseline
from studies.backfill.predictor import BackfillPredictor
from studies.backfill.present.report import advice, sections
from studies.backfill.recipes import Programme, number_recipes
from studies.records.records import Records, Schema
from studies.spec.from_records import FromRecords, fitted_copy
from wrf.data.splits import k_folds
from wrf.forest.stacked import StackedForestRegressor
from wrf.typing import Floats, Regressor
from wrf.uncertainty.conformal import out_of_group_predictions

_FOLDS = 5
"""The number of folds in checking the bound's coverage."""
_MIN_MIXES_TO_CHECK = 4
"""With fewer mixes, the coverage is not checked."""
_ENOUGH_HELD_OUT = 20
"""With this many of a laboratory's mixes in the test set, coverage is checked on them alone."""
_MANY_RECIPES = 60
"""A large programme has at least this many recipes."""
_MANY_FURTHER_INPUTS = 2
"""A large programme has at least this many numeric inputs beside age, binder and solids."""
_SIMULATED_DESIGN = {
    "Tailings to cement ratio": [4, 6, 8, 10],
    "Fine tailings share": [0, 0.1, 0.15, 0.2],
    "Cement type": ["Portland", "Slag blend"],
    "Solids content": [0.68, 0.70, 0.72],
    "Curing age (days)": [7, 28, 60],
}
"""The factors and levels of the simulated laboratory's full factorial design."""


class BackfillField:
    """Backfill's implementation of `studies.spec.study.Field`."""

    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, Regressor]:
        return {
            "stacked": stacked_forest(schema, seed, n_jobs),
            "strength_model": StrengthRegressor(schema),
        }

    def fit(
        self, records: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> BackfillPredictor:
        """Any `model` but the strength model becomes a baseline, whose errors are modelled."""
        if isinstance(model, StrengthRegressor):
            return BackfillPredictor.of(model.fit_)
        cv_predictions = out_of_group_predictions(model, records.X, records.y, records.groups, seed)
        # The model never saw the censored rows, so they keep its ordinary predictions.
        all_records = records.with_censored()
        predictions = np.array(model.predict(all_records.X), dtype=float)
        predictions[pd.Index(all_records.order).get_indexer(records.order)] = cv_predictions
        extra_columns = all_records.beside | {BASELINE_PREDICTIONS: predictions}
        baseline = FittedBaseline(model, Programme.fit(records))
        fit = fit_strength_model(replace(all_records, beside=extra_columns), baseline)
        return BackfillPredictor.of(fit)

    def predictor(self, records: Records) -> BackfillPredictor:
        """The strength model, straight from the records."""
        return BackfillPredictor.of(fit_strength_model(records))

    def assess(
        self, train: Records, test: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        """The bound's coverage: by replaying a plant's log, or on a laboratory's held-out mixes."""

        def refit(subset: Records) -> BackfillPredictor:
            if isinstance(model, StrengthRegressor):
                return self.predictor(subset)
            uncensored = subset.measured
            return self.fit(uncensored, fitted_copy(model, uncensored), seed=seed, n_jobs=n_jobs)

        records = train.whole or train.joined(test)  # `whole` also has the censored rows.
        ordered_records = in_casting_order(records)
        mix_count = len(np.unique(records.groups))
        # For each row, 1 if the bound held, 0 if it did not, and NaN if that is unknown.
        held = np.full(len(records), np.nan)
        latest_subset = {}
        if records.timing != "none" and is_plant_log(ordered_records, Binder.of(ordered_records)):
            records = ordered_records
            overall_label = "later results, as predicted from earlier batches"
            held, latest_rows = coverage.replay_coverage(records, refit)
            latest_subset["the latest batches"] = held[latest_rows]
        elif len(np.unique(test.groups)) >= _ENOUGH_HELD_OUT:
            records, overall_label = test, "results of mixes that were held out"
            predictor = self.fit(train, model, seed=seed, n_jobs=n_jobs)
            held = coverage.within_bound(predictor, test)
        else:
            overall_label = "results, each as predicted from other mixes"
            if mix_count >= _MIN_MIXES_TO_CHECK:
                folds = k_folds(records.groups, min(_FOLDS, mix_count), seed)
                for train_indices, test_indices in folds:
                    predictor = refit(records.take(train_indices))
                    held_out = records.take(test_indices)
                    held[test_indices] = coverage.within_bound(predictor, held_out)
        subsets, schema = {overall_label: held}, records.schema
        if (age_column := schema.roles.get("age", "")) in records.X:
            label = schema.label(age_column)
            subsets |= coverage.by_band(records.X[age_column], label, held)
        for column in schema.text_inputs[:1]:
            subsets |= coverage.by_level(records.X[column], column, held)
        return coverage.coverage_table(subsets | latest_subset)

    sections = staticmethod(sections)
    advice = staticmethod(advice)


class StrengthRegressor(FromRecords):
    """The strength model as an estimator of mean strength over the period of the records."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def fit_records(self, records: Records) -> Self:
        self.fit_ = fit_strength_model(records)
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        return self.fit_.model.means_over_time(X)


def stacked_forest(schema: Schema, seed: int, n_jobs: int | None) -> StackedForestRegressor:
    """A stacked forest whose trend is a power law in age, binder and solids.

    The exponents are fitted, so the binder may be given as a ratio either way up.
    """
    columns = [schema.roles[role] for role in ("age", "binder", "solids") if role in schema.roles]
    terms = [{column: 1.0} for column in columns if column not in schema.text_inputs]
    return StackedForestRegressor(seed, n_jobs, trends={"strength law": terms})


def is_large_programme(records: Records) -> bool:
    """Whether a forest may beat the law: many recipes of many inputs, and not a plant's log."""
    schema, binder = records.schema, Binder.of(records)
    further_inputs = set(schema.inputs) - {*schema.roles.values(), *schema.text_inputs}
    recipe_count = number_recipes(records.X, schema, binder).max() + 1
    is_large = len(further_inputs) >= _MANY_FURTHER_INPUTS and recipe_count >= _MANY_RECIPES
    return bool(is_large and not is_plant_log(in_casting_order(records), binder))


def simulate(seed: int) -> pd.DataFrame:
    """A laboratory's sheet. Strength is a power of the binder, and rises with the log of age."""
    rng, design = np.random.default_rng(seed), _SIMULATED_DESIGN
    table = pd.MultiIndex.from_product(design.values(), names=design).to_frame(index=False)
    ratio, fines, cement, solids, age = (table[column] for column in design)
    is_slag = cement == "Slag blend"
    age_factor = np.where(is_slag, 1.15, 1.0) + np.where(is_slag, 0.50, 0.33) * np.log(age / 28)
    strength = 2.6 * (5 / (1 + ratio)) ** 1.6 * age_factor * (solids / 0.7) ** 4 * (1 - 0.6 * fines)
    # Specimens cast from one batch share its error, whatever their age.
    batch_errors = np.repeat(rng.normal(0, 0.04, len(table) // 3), 3)
    noise = np.exp(batch_errors + rng.normal(0, 0.05, len(table)))
    return table.assign(**{"UCS (MPa)": (strength * noise).round(3)})
