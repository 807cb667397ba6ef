"""From a tuned study to the chosen model and its bound."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial

from studies.answers.coverage import weak_spots
from studies.records.records import Records
from studies.spec.provenance import Provenance
from studies.spec.study import Predictor, findings_of_fit
from studies.training.candidates import Candidates, Procedure, fitted
from studies.training.plan import Plan
from studies.training.scoring import Scored, score_rival, score_weighting
from wrf.choices import WEIGHTINGS
from wrf.data.regressor import Regressor
from wrf.explain import partial_dependence, permutation_importance
from wrf.processes import SpareCores
from wrf.tuning.storage import Store
from wrf.weights import SWARMS

_CLEAR = 2.0  # in standard errors


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    answering: str
    """The study's own model if it has one, and otherwise the best that can be saved."""
    predictor: Predictor
    """That model, refitted on all rows."""
    coverage: pd.DataFrame
    trials: list[FrozenTrial] = field(default_factory=list)
    models: dict[str, Scored] = field(default_factory=dict)
    """Empty, as is all that follows, where the records are too few for forests."""
    tuned: Candidates | None = None
    importance: pd.Series = field(default_factory=pd.Series)
    dependence: dict[Hashable, pd.Series] = field(default_factory=dict)

    @property
    def provenance(self) -> Provenance:
        found = self.plan.provenance(findings_of_fit(self.plan.records, self.predictor))
        return replace(found, weak_spots=tuple(weak_spots(self.coverage)))

    @property
    def candidates(self) -> Candidates:
        assert self.tuned is not None
        return self.tuned

    @property
    def chosen(self) -> str:
        """The model with the least cross-validated error."""
        return _least_error(self.models) if self.models else self.answering

    @property
    def own_model(self) -> str | None:
        """The study's own model, if that is the one that answers."""
        return self.answering if self.answering == self.plan.study.own_model else None

    @property
    def optimum(self) -> float:
        """The least fitness that any weights can have."""
        return optimum_of(self.models)


def score_models(
    plan: Plan,
    candidates: Candidates,
    store: Store,
    revision: str,
    step: Callable[[str], None],
    cores: SpareCores,
) -> dict[str, Scored]:
    """The tuned forest under each weighting, and then its rivals."""
    for name in SWARMS:
        candidates.search.start_weighting(cores, candidates.fold_params, name)
    models = {
        name: score_weighting(plan, candidates, name, store, revision)
        for name in plan.options.weighting_names
    }
    for name in candidates.rivals:
        step(f"Fitting {name}")
        models[name] = score_rival(plan, candidates, name)
    return models


def choose(
    plan: Plan,
    candidates: Candidates,
    trials: list[FrozenTrial],
    models: dict[str, Scored],
    step: Callable[[str], None],
    cores: SpareCores,
) -> Outcome:
    storable = {name: model for name, model in models.items() if model.storable}
    answering = _answering(plan, storable)

    step(f"Refitting {answering} on all rows, and checking its bound")
    model, test = models[answering].model, plan.test
    return replace(
        _for_use(plan, answering, model, plan.train, test, cores),
        trials=trials,
        models=models,
        tuned=candidates,
        importance=permutation_importance(model, test.X, test.y, plan.options.seed),
        dependence=partial_dependence(model, plan.train.X),
    )


def without_forests(plan: Plan, cores: SpareCores) -> Outcome:
    """The study's own model alone, with no rows held out."""
    name, options, records = str(plan.study.own_model), plan.options, plan.measured
    model = plan.study.field().models(records.schema, options.seed, options.jobs)[name]
    return _for_use(plan, name, model, records, records.take(np.empty(0, dtype=int)), cores)


def refitted(plan: Plan, result: Mapping[str, Any]) -> Outcome:
    """The model that answered in a run's `result`, on the plan's records, with no tuning."""
    if plan.too_few:
        return without_forests(plan, SpareCores())
    procedure = Procedure.of(plan)
    models = dict(procedure.rivals)
    if params := result.get("best_params"):
        models |= {name: procedure.forest(params).set_params(weighting=name) for name in WEIGHTINGS}
    # A rival or a weighting of the user's own is not at hand, so the next best takes its place.
    scores = result.get("models", {})
    ranked = sorted(scores, key=lambda name: scores[name]["cv"]["rmse"])
    name = next(n for n in (result.get("answering"), plan.study.own_model, *ranked) if n in models)
    model = fitted(models[name], plan.train)
    return _for_use(plan, name, model, plan.train, plan.test, SpareCores())


def optimum_of(models: dict[str, Scored]) -> float:
    """The least fitness that any weights can have."""
    convergence = models["exact"].convergence
    assert convergence is not None
    return float(convergence[-1])


def _for_use(
    plan: Plan, name: str, model: Regressor, train: Records, test: Records, cores: SpareCores
) -> Outcome:
    knows, seed, jobs = plan.study.field(), plan.options.seed, plan.options.jobs
    assess = partial(knows.assess, train, test, model, seed=seed, n_jobs=jobs)
    coverage = cores.start(assess, first=True)
    records = plan.records if hasattr(model, "fit_records") else plan.measured
    predictor = knows.fit(records, fitted(model, records), seed=seed, n_jobs=jobs)
    return Outcome(plan, name, predictor, coverage.result())


def _answering(plan: Plan, models: dict[str, Scored]) -> str:
    own, yields = plan.study.own_model, plan.study.own_model_yields
    if own is None:
        return _least_error(models)
    if not (yields and yields(plan.train)):
        return own
    # Between near equals, the folds would only toss a coin.
    rival = _least_error({name: model for name, model in models.items() if name != own})
    gains = models[rival].cv_errors - models[own].cv_errors
    return own if gains.mean() > _CLEAR * gains.std(ddof=1) / np.sqrt(len(gains)) else rival


def _least_error(models: dict[str, Scored]) -> str:
    return min(models, key=lambda name: models[name].cv_rmse)
