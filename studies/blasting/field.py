"""What a run needs from blasting: the models to compare, and the model that answers questions.

A "field" is a field of engineering. Coverage is the fraction of readings under the upper bound.
"""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd
from sklearn.base import BaseEstimator

from studies.answers import coverage
from studies.blasting.fitting import Screened
from studies.blasting.law_equations import QuotedLine
from studies.blasting.model.laws import SiteLaws
from studies.blasting.model.priors import VIBRATION, Prior
from studies.blasting.model.scale import LogScale
from studies.blasting.predictor import BlastPredictor
from studies.blasting.site import Site
from studies.blasting.upper_bound import prior_line
from studies.records.records import Records, Schema
from studies.spec.from_records import FromRecords
from studies.spec.provenance import Provenance
from studies.spec.study import Advice, Section
from wrf.forest.stacked import StackedForestRegressor
from wrf.typing import Floats, Regressor


@dataclass(frozen=True)
class BlastField:
    """Any reading that falls as a power of scaled distance: ground vibration, or airblast."""

    prior: Prior = VIBRATION

    def models(self, schema: Schema, seed: int, n_jobs: int | None) -> dict[str, BaseEstimator]:
        return {
            "stacked": stacked_forest(schema, seed, n_jobs, scaling=self.prior.scaling),
            "site_law": SiteLawRegressor(schema, self.prior.scaling),
            "site_model": SiteModelRegressor(schema, self.prior),
        }

    def fit(
        self, records: Records, model: Regressor, *, seed: int, n_jobs: int | None
    ) -> BlastPredictor:
        """The predictor that answers questions, from the site `model` fitted to the `records`."""
        assert isinstance(model, SiteModelRegressor)
        screened = Screened.of(records, self.prior)
        # The other models can only raise the bound. They ignore unconfirmed kinds of blast, leave
        # out a spell of low readings, or follow the blasts in time.
        other_models, quiet_spell_findings = screened.other_models()
        scale, site_model = screened.scale, model.model_
        site = Site.fit(screened, screened.findings + quiet_spell_findings)
        if site.laws.attenuates:
            line = QuotedLine.of(scale, site.laws.chosen, site.laws.chosen.margin)
        else:
            line = prior_line(scale, site_model.shots)
        provenance = Provenance(
            source=records.source, rows=len(records), simulated=records.simulated
        )
        return BlastPredictor(scale, site_model, line, site, provenance, records, other_models)

    def predictor(self, records: Records) -> BlastPredictor:
        """Fit the model that answers questions, without tuning or comparing any others."""
        model = SiteModelRegressor(records.schema, self.prior).fit_records(records)
        return self.fit(records, model, seed=0, n_jobs=1)

    def assess(
        self, train: Records, test: Records, model: object, *, seed: int, n_jobs: int | None
    ) -> pd.DataFrame:
        """The bound's coverage when each later fifth of the blasts is predicted from those before.

        `model` is not used, since each fifth needs a new fit. As in the `charge` command, each
        blast's design and coordinates are withheld. Its kind, such as presplit, is not.
        """
        records = train.whole or train.joined(test)
        scale = LogScale(records.schema)
        kind_columns = Screened.of(records, self.prior).scale.kinds
        withheld_inputs = [name for name in scale.design if name not in kind_columns]
        withheld_inputs += scale.coordinates("shot")
        is_covered, latest_rows = coverage.replay_coverage(records, self.predictor, withheld_inputs)
        subsets = {"later readings, as predicted from earlier blasts": is_covered}
        distance_label = scale.schema.label(scale.distance)
        subsets |= coverage.by_band(records.X[scale.distance], distance_label, is_covered)
        if scale.location:
            subsets |= coverage.by_level(records.X[scale.location], scale.location, is_covered)
        return coverage.coverage_table(subsets | {"the latest blasts": is_covered[latest_rows]})

    def sections(self, predictor: BlastPredictor, records: Records) -> list[Section]:
        # Imported here and in `advice`, so that fitting a model does not load Matplotlib.
        from studies.blasting.report import law_sections

        return law_sections(predictor, records)

    def advice(self, predictor: BlastPredictor, **report_options: Any) -> Advice:
        from studies.blasting.report import advice

        return advice(predictor, **report_options)


class SiteModelRegressor(FromRecords):
    """An estimator of the mean reading, from the law, place and design. It ignores time.

    `model_` is the fitted `SiteModel`.
    """

    def __init__(self, schema: Schema, prior: Prior) -> None:
        self.schema = schema
        self.prior = prior

    def fit_records(self, records: Records) -> Self:
        self.model_ = Screened.of(records, self.prior).model()
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        return LogScale(self.schema).from_log(self.model_.expected(X))


class SiteLawRegressor(FromRecords):
    """The scaled-distance law, or the general law where that is clearly better.

    The general law fits the exponents of distance and charge separately. `scaling` is the charge's
    power in scaled distance. `terms_` maps (log distance, log charge) to the regressors of `line_`.
    `mean_shift_` is added to a log prediction, to give the mean reading and not the median.
    """

    def __init__(self, schema: Schema, scaling: float = 0.5) -> None:
        self.schema = schema
        self.scaling = scaling

    def fit_records(self, records: Records) -> Self:
        scale, law = LogScale(self.schema), SiteLaws.fit(records, self.scaling).chosen
        self.terms_, self.line_ = law.terms, law.line
        residual_variance = law.line.textbook.variance  # as ordinary least squares estimates it
        self.mean_shift_ = 0.0 if scale.in_decibels else residual_variance / 2
        return self

    def predict(self, X: pd.DataFrame) -> Floats:
        scale = LogScale(self.schema)
        return scale.from_log(
            self.line_.predict(scale.log_distance_and_charge(X) @ self.terms_) + self.mean_shift_
        )


def stacked_forest(
    schema: Schema, seed: int, n_jobs: int | None, *, scaling: float = 0.5
) -> StackedForestRegressor:
    """Forests that start from the site laws. `scaling` is the charge's power in scaled distance."""
    distance, charge = schema.roles["distance"], schema.roles["charge"]
    laws = {
        "scaled-distance law": [{distance: 1.0, charge: -scaling}],
        "general law": [{distance: 1.0}, {charge: 1.0}],
    }
    return StackedForestRegressor(seed, n_jobs, trends=laws)
