"""Scores the candidate models, chooses the one that answers, and refits that one on all rows.

The refitted model, with its bound, is the model for use. A weighting is a way to weight the tuned
forest's trees, and its fitness is the penalised training error that a swarm optimiser minimises.
A rival is a model that needs no tuning.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial

from studies.answers.coverage import coverage_warnings
from studies.records.records import Records
from studies.runs.candidates import MAX_BOOTSTRAP_ROWS, Candidates, Procedure, can_be_saved, fitted
from studies.runs.plan import Plan
from studies.spec.provenance import Provenance
from studies.spec.study import Predictor, findings_of_fit
from wrf import weights
from wrf.choices import UNTUNED, WEIGHTINGS, name_of
from wrf.explain import partial_dependence, permutation_importance
from wrf.metrics import score
from wrf.parallel import SpareCores
from wrf.tuning.storage import Store
from wrf.tuning.tune import Params
from wrf.tuning.weight_study import run_weight_study
from wrf.typing import Floats, Ints, Regressor
from wrf.weights import SWARMS

UNTUNED_DESCRIPTION = "An untuned random forest: 100 full-grown trees, with equal weights."
_RIVAL_DESCRIPTIONS = {
    UNTUNED: UNTUNED_DESCRIPTION,
    "stacked": "A blend of laws, forests and a smooth curve. Those that predict best count most.",
    "site_law": "The scaled-distance law, fitted in logs to distance and charge.",
    "strength_model": "A law in binder, solids and age, with terms for the batch and for time.",
    "site_model": "The site law, with terms for the blast, the place, time and the design.",
}
_WEIGHT_DESCRIPTIONS = {
    "uniform": "equal weights",
    "r2": "weights in proportion to R²",
    "rmse": "weights in proportion to 1/RMSE",
    "gwo": "weights searched by the grey wolf optimiser",
    "woa": "weights searched by the whale optimisation algorithm",
    "tsa": "weights searched by the tunicate swarm algorithm",
    "exact": "the weights at the true minimum of the swarms' fitness",
}
_CLEAR_STANDARD_ERRORS = 2.0
"""One model clearly beats another if it gains this many standard errors over the folds."""


@dataclass(frozen=True)
class Scored:
    """A model that was fitted on the training rows, with its scores."""

    description: str
    model: Any
    cv_errors: Floats
    predicted: Floats
    """Its prediction for every measured row, in their order."""
    train: dict[str, float]
    test: dict[str, float]
    params: dict[str, Any] = field(default_factory=dict)
    convergence: Floats | None = None
    """For a weighting, the best fitness after each generation. A formula has just one value."""
    user_metrics_cv: dict[str, float] = field(default_factory=dict)
    """The mean over the folds of each metric that the user added."""
    is_storable: bool = True
    """False for a user's rival that holds code, which a saved model cannot contain."""

    @property
    def cv_rmse(self) -> float:
        return float(self.cv_errors.mean())

    @property
    def cv(self) -> dict[str, float]:
        return {"rmse": self.cv_rmse, **self.user_metrics_cv}

    @property
    def weights(self) -> pd.Series:
        """The weights of its trees or members. A single model has all the weight."""
        values = getattr(self.model, "weights_", [1.0])
        names = getattr(self.model, "member_names_", range(1, len(values) + 1))
        return pd.Series(values, index=list(names))


@dataclass(frozen=True)
class Outcome:
    """The model for use, and the scored models among which it was chosen."""

    plan: Plan
    answering: str
    """The name of the model that answers questions."""
    predictor: Predictor
    """The model that answers, refitted on all rows."""
    coverage: pd.DataFrame
    """How often its 95% bound held on rows that it was not fitted on."""

    # The fields below are empty if the records are too few to tune forests.
    trials: list[FrozenTrial] = field(default_factory=list)
    models: dict[str, Scored] = field(default_factory=dict)
    tuned: Candidates | None = None
    importance: pd.Series = field(default_factory=pd.Series)
    """Each input's permutation importance in the model that answers."""
    dependence: dict[Hashable, pd.Series] = field(default_factory=dict)
    """That model's partial dependence on each input."""

    @cached_property
    def provenance(self) -> Provenance:
        plan, records, dates = self.plan, self.plan.records, self.plan.dates
        return Provenance(
            plan.name,
            records.source,
            len(records),
            (dates[0], dates[1]) if dates else None,
            records.simulated,
            guesses=records.guesses,
            weak_spots=tuple(coverage_warnings(self.coverage)),
            on_records=findings_of_fit(records, self.predictor),
            decisions=records.decisions,
        )

    @property
    def best_params(self) -> Params:
        return self.tuned.best_params if self.tuned else {}

    @property
    def candidates(self) -> Candidates:
        assert self.tuned is not None
        return self.tuned

    @property
    def chosen(self) -> str:
        """The model with the least cross-validated error."""
        return _least_error(self.models) if self.models else self.answering

    @property
    def field_model(self) -> str | None:
        """The name of the field's model, such as the site model, if that model answers."""
        return self.answering if self.answering == self.plan.study.field_model else None

    @property
    def least_fitness(self) -> float:
        return least_fitness(self.models)


def score_models(
    plan: Plan,
    candidates: Candidates,
    store: Store,
    revision: str,
    show_step: Callable[[str], None],
    cores: SpareCores,
) -> dict[str, Scored]:
    """The tuned forest under each weighting, and then its rivals."""
    for name in SWARMS:
        candidates.tuner.start_weighting(cores, candidates.fold_params, name)
    models = {
        name: score_weighting(plan, candidates, name, store, revision)
        for name in plan.options.weighting_names
    }
    for name in candidates.rivals:
        show_step(f"Fitting {name}")
        models[name] = _score_rival(plan, candidates, name)
    return models


def choose(
    plan: Plan,
    candidates: Candidates,
    trials: list[FrozenTrial],
    models: dict[str, Scored],
    show_step: Callable[[str], None],
    cores: SpareCores,
) -> Outcome:
    """Pick the model that answers among those that can be saved, and fit it on all rows."""
    storable = {name: model for name, model in models.items() if model.is_storable}
    answering = _answering(plan, storable)

    show_step(f"Refitting {answering} on all rows, and checking its bound")
    model, test = models[answering].model, plan.test
    return replace(
        _fit_for_use(plan, answering, model, plan.train, test, cores),
        trials=trials,
        models=models,
        tuned=candidates,
        importance=permutation_importance(model, test.X, test.y, plan.options.seed),
        dependence=partial_dependence(model, plan.train.X),
    )


def without_forests(plan: Plan, cores: SpareCores) -> Outcome:
    """The field's model alone, with no rows held out."""
    name, options, records = str(plan.study.field_model), plan.options, plan.measured
    model = plan.study.field().models(records.schema, options.seed, options.jobs)[name]
    return _fit_for_use(plan, name, model, records, records.take(np.empty(0, dtype=int)), cores)


def refitted(plan: Plan, result: Mapping[str, Any]) -> Outcome:
    """The model that answered in a run's `result`, on the plan's records, with no tuning."""
    if plan.why_too_few:
        return without_forests(plan, SpareCores())
    procedure = Procedure.of(plan)
    models = dict(procedure.rivals)
    if params := result.get("best_params"):
        models |= {name: procedure.forest(params).set_params(weighting=name) for name in WEIGHTINGS}
    # A rival or a weighting that the user added is unavailable here, so the next best replaces it.
    scores = result.get("models", {})
    ranked = sorted(scores, key=lambda name: scores[name]["cv"]["rmse"])
    name = next(
        n for n in (result.get("answering"), plan.study.field_model, *ranked) if n in models
    )
    model = fitted(models[name], plan.train)
    return _fit_for_use(plan, name, model, plan.train, plan.test, SpareCores())


def least_fitness(models: dict[str, Scored]) -> float:
    """The least fitness that any weights can have."""
    convergence = models["exact"].convergence
    assert convergence is not None
    return float(convergence[-1])


def scored(plan: Plan, description: str, model: Any, cv_errors: Floats, **details: Any) -> Scored:
    """Score a fitted model on the training and test rows. `details` are fields of `Scored`."""
    predicted, y = model.predict(plan.measured.X), plan.measured.y

    def scores(rows: Ints) -> dict[str, float]:
        user_metrics = plan.options.metrics.items()
        return score(y[rows], predicted[rows]) | {
            name: float(metric(y[rows], predicted[rows])) for name, metric in user_metrics
        }

    train, test = map(scores, plan.split)
    return Scored(description, model, cv_errors, predicted, train, test, **details)


def cv_of_user_metrics(
    plan: Plan, candidates: Candidates, predict_folds: Callable[[], list[Floats]]
) -> dict[str, float]:
    """Each metric that the user added, averaged over the folds. Without any, nothing is run."""
    if not plan.options.metrics:
        return {}
    predictions = predict_folds()
    return {
        name: float(candidates.fold_scores(predictions, metric).mean())
        for name, metric in plan.options.metrics.items()
    }


def score_weighting(
    plan: Plan,
    candidates: Candidates,
    name: str,
    store: Store,
    revision: str,
    swarm_size: int | None = None,
    rules: str | None = None,
) -> Scored:
    """The tuned forest under a weighting.

    `swarm_size` and `rules`, which are the "published" or the "improved" update equations, default
    to the study's.
    """
    options, tuner = plan.options, candidates.tuner
    method = options.method_of(name)
    size, rules = swarm_size or options.swarm_size, rules or plan.swarm_rules
    gram, gamma = candidates.forest.gram_, candidates.best_params["gamma"]
    params = {**candidates.best_params, "weighting": name}
    weights_in_words = _WEIGHT_DESCRIPTIONS.get(
        name, f"weights searched by your own {name_of(method)}"
    )
    description = f"The tuned {options.forest} forest, with {weights_in_words}."
    if options.forest == "mixed":
        params["forest"] = options.forest
    if len(candidates.train) > MAX_BOOTSTRAP_ROWS:
        params["max_samples"] = MAX_BOOTSTRAP_ROWS
        description += f" Each tree draws {MAX_BOOTSTRAP_ROWS:,} rows."
    history: Floats = np.empty(0)
    if weights.swarm_of(method, rules):
        params |= {"swarm_size": size, "iterations": options.iterations}
        if name in weights.SWARMS:
            params["rules"] = rules
            description += f" It follows the {rules} rules."
        study_name = f"{plan.name}/{name} weights/{revision}"
        search = run_weight_study(
            store, study_name, gram, method, gamma, size, options.seed, options.iterations, rules
        )
        tree_weights, history = search.weights, search.history[:-1]
    else:
        tree_weights = weights.solve_gram(gram, method, gamma)
    # The search sums in single precision, so the final fitness is computed again in double.
    final_fitness = weights.fitness(gram, tree_weights, gamma)
    fold_arguments = (candidates.fold_params, method, size, rules)
    return scored(
        plan,
        description,
        candidates.forest.reweighted(tree_weights, **params | {"weighting": method}),
        tuner.fold_errors(*fold_arguments),
        params=params,
        convergence=np.append(np.maximum(history, final_fitness), final_fitness),
        user_metrics_cv=cv_of_user_metrics(
            plan, candidates, partial(tuner.fold_predictions, *fold_arguments)
        ),
    )


def _score_rival(plan: Plan, candidates: Candidates, name: str) -> Scored:
    model, folds = candidates.rivals[name].result(), candidates.fold_predictions(name)
    user_metrics_cv = cv_of_user_metrics(plan, candidates, lambda: folds)
    errors = candidates.fold_scores(folds)
    if name not in plan.options.rivals:
        params = {"n_estimators": model.n_estimators} if name == UNTUNED else {}
        description = _RIVAL_DESCRIPTIONS.get(name, name)
        return scored(
            plan, description, model, errors, params=params, user_metrics_cv=user_metrics_cv
        )
    settings = model.estimator.get_params().items()
    return scored(
        plan,
        f"Your own {name_of(model.estimator)}.",
        model,
        errors,
        params={f"own_{k}": v for k, v in settings if isinstance(v, str | int | float | None)},
        user_metrics_cv=user_metrics_cv,
        is_storable=can_be_saved(model),
    )


def _fit_for_use(
    plan: Plan, name: str, model: Regressor, train: Records, test: Records, cores: SpareCores
) -> Outcome:
    """Check the bound of `model`, which was fitted on `train`, and refit it on all rows."""
    study_field, seed, jobs = plan.study.field(), plan.options.seed, plan.options.jobs
    assess = partial(study_field.assess, train, test, model, seed=seed, n_jobs=jobs)
    coverage = cores.start(assess, first=True)
    records = plan.records if hasattr(model, "fit_records") else plan.measured
    predictor = study_field.fit(records, fitted(model, records), seed=seed, n_jobs=jobs)
    return Outcome(plan, name, predictor, coverage.result())


def _answering(plan: Plan, models: dict[str, Scored]) -> str:
    """The name of the model that answers: the field's model, or else the least in CV error.

    Where `Study.field_model_must_win` says so, the field's model must clearly beat the others.
    """
    field_model, must_win = plan.study.field_model, plan.study.field_model_must_win
    if field_model is None:
        return _least_error(models)
    if not (must_win and must_win(plan.train)):
        return field_model
    # A small difference over the folds is only noise, so the margin must be clear.
    rival = _least_error({name: model for name, model in models.items() if name != field_model})
    gains = models[rival].cv_errors - models[field_model].cv_errors
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return field_model if gains.mean() > _CLEAR_STANDARD_ERRORS * standard_error else rival


def _least_error(models: dict[str, Scored]) -> str:
    return min(models, key=lambda name: models[name].cv_rmse)
