"""Scores the candidate models, chooses the one that answers, and refits that one on all rows.

The refitted model with its bound is the model for use. A weighting is a way to weight the tuned
forest's trees, and its fitness is the penalised training error that a swarm optimiser minimises.
A rival is a model that needs no tuning. The field's model is the rival that the study's field of
engineering prefers, such as the site model in blasting.
"""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial

from studies.answers.coverage import coverage_warnings
from studies.records.records import Records
from studies.runs.candidates import (
    MAX_BOOTSTRAP_ROWS,
    Procedure,
    Training,
    Tuned,
    field_models,
    scalar_settings,
)
from studies.runs.plan import Plan
from studies.spec.from_records import fitted_copy
from studies.spec.provenance import Provenance
from studies.spec.study import Predictor, findings_of_fit
from wrf import weights
from wrf.choices import UNTUNED, WEIGHTINGS, name_of
from wrf.errors import InputError
from wrf.metrics import score
from wrf.parallel import SpareCores
from wrf.saving.archive import save_model
from wrf.tuning.storage import Store
from wrf.tuning.trials import best_trial
from wrf.tuning.weight_study import run_weight_study
from wrf.typing import Floats, Regressor

_WINNING_STANDARD_ERRORS = 2.0
"""One model clearly beats another if its mean RMSE is lower by over this many standard errors."""


@dataclass(frozen=True)
class Scored:
    """A model that was fitted on the training rows, with its scores by the metric's name."""

    model: Any
    params: dict[str, Any]
    """Its settings, as they are logged to MLflow."""
    cv_errors: Floats
    """Its RMSE in each fold."""
    cv: dict[str, float]
    """The means over the folds: of the RMSE, and of each metric that the user added."""
    train: dict[str, float]
    test: dict[str, float]
    predicted: Floats
    """Its prediction for each uncensored row, training and test alike, in the rows' order."""
    convergence: Floats = field(default_factory=lambda: np.empty(0))
    """For a weighting, the best fitness after each generation: constant if no swarm searched."""
    is_storable: bool = True
    """False for a user's rival that holds code, which a saved model cannot contain."""
    is_for_comparison_only: bool = False
    """True for what `compare` adds, except weightings. MLflow gets no model or weights of these."""

    @property
    def is_weighting(self) -> bool:
        return len(self.convergence) > 0

    @property
    def weights(self) -> pd.Series:
        """The weights to show, if any: of a forest's numbered trees, or a stack's named members."""
        values = [] if self.is_for_comparison_only else getattr(self.model, "weights_", [])
        names = getattr(self.model, "member_names_", range(1, len(values) + 1))
        return pd.Series(values, index=list(names))


Models = dict[str, Scored]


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
    # These two are empty if the records are too few to tune forests.
    trials: list[FrozenTrial] = field(default_factory=list)
    models: Models = field(default_factory=dict)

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
    def best_params(self) -> dict[str, Any]:
        return best_trial(self.trials).params if self.trials else {}

    @property
    def chosen(self) -> str:
        """The name of the model with the least CV error, or `answering` if none was scored."""
        return name_with_least_error(self.models) if self.models else self.answering

    @property
    def field_model(self) -> str | None:
        """The name of the field's model, such as the site model, if that model answers."""
        return self.answering if self.answering == self.plan.study.field_model else None


def score_models(
    plan: Plan,
    tuned: Tuned,
    cores: SpareCores,
    show_step: Callable[[str], None] = lambda text: None,
    store: Store | None = None,
    revision: str = "",
) -> Models:
    """The tuned forest under each weighting, and then its rivals.

    `store` and `revision` are as for `score_weighting`.
    """
    training = tuned.training
    for name in weights.SWARMS:
        training.tuner.start_weighting(cores, tuned.fold_params, name)
    models = {
        name: score_weighting(plan, tuned, name, store=store, revision=revision)
        for name in plan.options.weighting_names
    }
    for name, fit_task in training.rival_fit_tasks.items():
        show_step(f"Fitting {name}")
        model, params = fit_task.result(), {}
        is_from_user = name in plan.options.rivals
        if is_from_user:
            settings = scalar_settings(model.estimator) | {"class": name_of(model.estimator)}
            params = {f"own_{key}": value for key, value in settings.items()}
        elif name == UNTUNED:
            params = {"n_estimators": model.n_estimators}
        rival = score_fitted(plan, training, model, params, training.fold_predictions(name))
        models[name] = replace(rival, is_storable=not is_from_user or _can_be_saved(model))
    return models


def score_weighting(
    plan: Plan,
    tuned: Tuned,
    name: str,
    *,
    swarm_size: int | None = None,
    rules: str | None = None,
    store: Store | None = None,
    revision: str = "",
) -> Scored:
    """The tuned forest under the weighting of this name.

    A swarm's `swarm_size` and `rules` (its update equations) default to the study's. With a
    `store`, its search is kept there as an Optuna study, whose name ends in `revision`.
    """
    options, tuner, forest = plan.options, tuned.training.tuner, tuned.forest
    method, iterations = options.method_of(name), options.iterations
    size, rules = swarm_size or options.swarm_size, rules or plan.swarm_rules
    # The fitness needs only the Gram matrix of the trees' residuals, and the penalty's strength.
    gram, gamma = forest.gram_, forest.gamma
    params = {**tuned.params, "weighting": name, "forest": forest.forest}
    if len(plan.train) > MAX_BOOTSTRAP_ROWS:
        params["max_samples"] = MAX_BOOTSTRAP_ROWS
    if weights.swarm_of(method, rules):
        params |= {"swarm_size": size, "iterations": iterations}
        if name in weights.SWARMS:
            params["rules"] = rules
        study_name = f"{plan.name}/{name} weights/{revision}"
        search = run_weight_study(
            store or Store(), study_name, gram, method, gamma, size, options.seed, iterations, rules
        )
        tree_weights = search.weights
        # The search sums in single precision, so the final fitness is computed again in double.
        fitness = weights.fitness(gram, tree_weights, gamma)
        convergence = np.append(np.maximum(search.history[:-1], fitness), fitness)
    else:
        tree_weights = weights.solve_gram(gram, method, gamma)
        convergence = np.full(iterations, weights.fitness(gram, tree_weights, gamma))
    model = forest.reweighted(tree_weights, **{**params, "weighting": method})
    # The folds' predictions cost far more than their errors, and only a user's metric needs them.
    fold_arguments = (tuned.fold_params, method, size, rules)
    predictions = tuner.fold_predictions(*fold_arguments) if options.metrics else []
    cv_errors = tuner.fold_errors(*fold_arguments)
    scored_forest = score_fitted(plan, tuned.training, model, params, predictions, cv_errors)
    return replace(scored_forest, convergence=convergence)


def score_fitted(
    plan: Plan,
    training: Training,
    model: Any,
    params: dict[str, Any],
    fold_predictions: list[Floats],
    cv_errors: Floats | None = None,
) -> Scored:
    """Score a fitted model. Its `cv_errors` are by default those of its `fold_predictions`."""
    if cv_errors is None:
        cv_errors = training.fold_scores(fold_predictions)
    y, predicted = plan.measured.y, model.predict(plan.measured.X)
    train_rows, test_rows = plan.split
    cv = {"rmse": float(cv_errors.mean())}
    train, test = (score(y[rows], predicted[rows]) for rows in plan.split)
    for name, metric in plan.options.metrics.items():
        cv[name] = float(training.fold_scores(fold_predictions, metric).mean())
        train[name] = float(metric(y[train_rows], predicted[train_rows]))
        test[name] = float(metric(y[test_rows], predicted[test_rows]))
    return Scored(model, params, cv_errors, cv, train, test, predicted)


def name_with_least_error(models: Models) -> str:
    return min(models, key=lambda name: models[name].cv["rmse"])


def least_fitness(models: Models) -> float:
    """The least fitness that any weights can have."""
    return float(models["exact"].convergence[-1])


def choose_and_refit(
    plan: Plan, trials: list[FrozenTrial], models: Models, cores: SpareCores
) -> Outcome:
    """Pick the model that answers among those that can be saved, and fit it on all rows."""
    cv_errors = {name: model.cv_errors for name, model in models.items() if model.is_storable}
    name = _name_of_answering_model(plan, cv_errors)
    outcome = _fit_for_use(plan, name, models[name].model, plan.train, plan.test, cores)
    return replace(outcome, trials=trials, models=models)


def outcome_without_forests(plan: Plan, cores: SpareCores) -> Outcome:
    """The outcome when the records are too few for forests: the field's model, on all rows."""
    name, no_rows = str(plan.study.field_model), plan.measured.take(np.empty(0, dtype=int))
    return _fit_for_use(plan, name, field_models(plan)[name], plan.measured, no_rows, cores)


def refitted_outcome(plan: Plan, result: Mapping[str, Any]) -> Outcome:
    """Refit the model that answered in a run's `result` on the plan's records, with no tuning."""
    if plan.why_too_few:
        return outcome_without_forests(plan, SpareCores())
    procedure = Procedure.of(plan)
    models = dict(procedure.rivals)
    if params := result.get("best_params"):
        models |= {name: procedure.forest(params, name) for name in WEIGHTINGS}
    # A rival or a weighting that the user added is unavailable here. The field's model replaces it,
    # or else the model with the least CV error.
    scores = result.get("models", {})
    names_by_error = sorted(scores, key=lambda name: scores[name]["cv"]["rmse"])
    preferred_names = [result.get("answering"), plan.study.field_model, *names_by_error]
    name = next(name for name in preferred_names if name in models)
    model = fitted_copy(models[name], plan.train)
    return _fit_for_use(plan, name, model, plan.train, plan.test, SpareCores())


def _fit_for_use(
    plan: Plan, name: str, model: Regressor, train: Records, test: Records, cores: SpareCores
) -> Outcome:
    """Have the field measure the coverage of the bound, and fit `model` on all rows it can use.

    `model` was fitted on `train`, unless the records were too few to hold out a `test`.
    """
    study_field, seed, jobs = plan.study.field(), plan.options.seed, plan.options.jobs
    assess = partial(study_field.assess, train, test, model, seed=seed, n_jobs=jobs)
    coverage_task = cores.start(assess, first=True)
    # Only a model with `fit_records` can use censored rows.
    records = plan.records if hasattr(model, "fit_records") else plan.measured
    predictor = study_field.fit(records, fitted_copy(model, records), seed=seed, n_jobs=jobs)
    return Outcome(plan, name, predictor, coverage_task.result())


def _name_of_answering_model(plan: Plan, cv_errors: dict[str, Floats]) -> str:
    """The field's model, or else the one with the least CV error.

    Where `Study.field_model_must_win` says so, the field's model must clearly beat the others.
    """
    field_model, must_win = plan.study.field_model, plan.study.field_model_must_win
    other_names = [name for name in cv_errors if name != field_model]
    best_other = min(other_names, key=lambda name: cv_errors[name].mean())
    if field_model is None:
        return best_other
    if not (must_win and must_win(plan.train)):
        return field_model
    error_reductions = cv_errors[best_other] - cv_errors[field_model]
    standard_error = error_reductions.std(ddof=1) / np.sqrt(len(error_reductions))
    wins_clearly = error_reductions.mean() > _WINNING_STANDARD_ERRORS * standard_error
    return field_model if wins_clearly else best_other


def _can_be_saved(model: object) -> bool:
    try:
        save_model(model, io.BytesIO())
    except InputError:
        return False
    return True
