"""What the shared workflow needs to know about blast vibration."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from studies.blasting.bound import BoundedModel, Site
from studies.blasting.drift import find_drift
from studies.blasting.estimators import SiteLaw
from studies.blasting.predictor import BlastPredictor
from studies.blasting.stack import stacked
from studies.questions import coverage
from studies.records.model import Records, Schema

_OFTEN_EMPTY = 0.2


@dataclass(frozen=True)
class BlastField:
    """Any reading that falls as a power of scaled distance: ground vibration, or airblast."""

    scaling: float = 0.5
    """The charge's root in scaled distance: ½ for vibration, ⅓ for airblast."""

    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, Any]:
        return {
            "stacked": stacked(schema, seed, n_jobs, scaling=self.scaling),
            "site_law": SiteLaw(schema, self.scaling),
        }

    def fit(self, records: Records, model: Any, *, seed: int, n_jobs: int | None) -> BlastPredictor:
        site, X = Site.fit(records, self.scaling), records.X
        logs = site.logs
        basics = [column for column in (logs.distance, logs.charge, logs.location) if column]
        if isinstance(model, SiteLaw) or len(basics) + len(records.schema.derived) < X.shape[1]:
            law = SiteLaw(records.schema, self.scaling, refined=True)
            law.fit(X[basics], records.y, records.groups)
            full = plain = BoundedModel.calibrate(site, records, law, basics, seed)
            if not isinstance(model, SiteLaw):
                full = BoundedModel.calibrate(site, records, model, list(X), seed)
        else:
            full = plain = BoundedModel.calibrate(site, records, model, list(X), seed)
        sparse = [
            column
            for column in full.columns
            if column not in plain.columns and X[column].isna().mean() > _OFTEN_EMPTY
        ]
        return BlastPredictor(site, full, plain, sparse, find_drift(records, site.laws))

    def assess(
        self, train: Records, test: Records, model: Any, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        bound = partial(self.fit, seed=seed, n_jobs=n_jobs)
        predictor = bound(train, model)
        logs, held = predictor.site.logs, coverage.within_bound(predictor, test)
        parts = {"held-out rows": held}
        parts |= coverage.by_band(test.X[logs.distance], test.schema.label(logs.distance), held)
        if logs.location:
            parts |= coverage.by_level(test.X[logs.location], logs.location, held)
        if predictor.full is not predictor.plain:
            alone = replace(test, X=test.X[predictor.plain.columns])
            parts["held-out rows, without their design"] = coverage.within_bound(predictor, alone)
        return coverage.coverage_table(parts | coverage.on_latest(train, test, model, bound))
