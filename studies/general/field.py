"""What the shared workflow needs to know about a table of no particular field."""

import pandas as pd
from sklearn.base import RegressorMixin

from studies.answers.coverage import coverage_table, within_bound
from studies.general.predictor import GeneralPredictor
from studies.records.records import Records, Schema
from studies.spec.study import Section
from wrf.stacking import StackedForestRegressor


class GeneralField:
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
