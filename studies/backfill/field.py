"""What the shared workflow needs to know about backfill."""

from functools import partial
from typing import Any

import pandas as pd

from studies.backfill.advice import advice
from studies.backfill.predictor import BackfillPredictor
from studies.backfill.sections import sections
from studies.backfill.stack import stacked
from studies.questions import coverage
from studies.records.model import Records, Schema
from studies.spec.section import Section


class BackfillField:
    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, Any]:
        return {"stacked": stacked(schema, seed, n_jobs)}

    def fit(
        self, records: Records, model: Any, *, seed: int, n_jobs: int | None
    ) -> BackfillPredictor:
        return BackfillPredictor.calibrate(records, model, seed)

    def assess(
        self, train: Records, test: Records, model: Any, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        bound = partial(self.fit, seed=seed, n_jobs=n_jobs)
        predictor = bound(train, model)
        held = coverage.within_bound(predictor, test)
        parts = {"held-out rows": held}
        if age := predictor.age:
            parts |= coverage.by_band(test.X[age], test.schema.label(age), held)
        return coverage.coverage_table(parts | coverage.on_latest(train, test, model, bound))

    def sections(self, predictor: BackfillPredictor, records: Records) -> list[Section]:
        return sections(predictor, records)

    advice = staticmethod(advice)
