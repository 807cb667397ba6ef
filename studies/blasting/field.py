"""What the shared workflow needs to know about blasting."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
from sklearn.base import BaseEstimator

from studies.blasting.estimators import SiteLaw, SiteModelRegressor
from studies.blasting.fits import Screened
from studies.blasting.predictor import BlastPredictor
from studies.blasting.priors import VIBRATION, Prior
from studies.blasting.published import prior_line
from studies.blasting.quoting import QuotedLine
from studies.blasting.readings import Logs
from studies.blasting.site import Site
from studies.blasting.stack import stacked
from studies.questions import coverage
from studies.records.model import Records, Schema
from studies.spec.advice import Advice
from studies.spec.provenance import Provenance
from studies.spec.section import Section
from wrf.data.regressor import Regressor


@dataclass(frozen=True)
class BlastField:
    """Any reading that falls as a power of scaled distance: ground vibration, or airblast."""

    prior: Prior = VIBRATION

    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, BaseEstimator]:
        return {
            "stacked": stacked(schema, seed, n_jobs, scaling=self.prior.scaling),
            "site_law": SiteLaw(schema, self.prior.scaling),
            "site_model": SiteModelRegressor(schema, self.prior),
        }

    def fit(
        self, records: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> BlastPredictor:
        assert isinstance(model, SiteModelRegressor)  # the study's own model always answers
        screened = Screened.of(records, self.prior)
        others, on_order = screened.other_models()
        logs, site = screened.logs, Site.fit(screened, screened.findings + on_order)
        if site.laws.attenuates:
            line = QuotedLine.of(logs, site.laws.chosen, site.laws.chosen.margin)
        else:
            line = prior_line(logs, model.model_.shots)
        provenance = Provenance(
            source=records.source, rows=len(records), simulated=records.simulated
        )
        return BlastPredictor(logs, model.model_, line, site, provenance, records, others)

    def predictor(self, records: Records) -> BlastPredictor:
        """The model for use, straight from the records."""
        model = SiteModelRegressor(records.schema, self.prior).fit_records(records)
        return self.fit(records, model, seed=0, n_jobs=1)

    def assess(
        self, train: Records, test: Records, model: object, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        """A replay: each fifth of the blasts as `charge` would have seen it, from those before."""
        records = train.whole or train.joined(test)
        logs = Logs(records.schema)
        kinds = Screened.of(records, self.prior).logs.kinds
        unknown = [*(name for name in logs.design if name not in kinds), *logs.coordinates("shot")]
        held, latest = coverage.replayed(records, self.predictor, unknown)
        parts = {"later readings, as predicted from earlier blasts": held}
        parts |= coverage.by_band(records.X[logs.distance], logs.schema.label(logs.distance), held)
        if logs.location:
            parts |= coverage.by_level(records.X[logs.location], logs.location, held)
        return coverage.coverage_table(parts | {"the latest blasts": held[latest]})

    def sections(self, predictor: BlastPredictor, records: Records) -> list[Section]:
        # The late imports spare a question that refits the loading of Matplotlib.
        from studies.blasting.sections import sections

        return sections(predictor, records)

    def advice(self, predictor: BlastPredictor, **asked: Any) -> Advice:
        from studies.blasting.advice import advice

        return advice(predictor, **asked)
