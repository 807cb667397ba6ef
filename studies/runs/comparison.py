"""What `compare` adds to a run: the three papers' other models, and a verdict on all models.

The verdict comes from repeated nested cross-validation: the whole procedure, with its tuning and
its choice of model by inner folds, is repeated on each outer fold.

docs/methods.md describes the papers. A swarm is an optimiser that searches for tree weights. Its
rules are its update equations: "published" by its authors, or "improved" by this package.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import optuna
import pandas as pd
from optuna.samplers import BaseSampler

from studies.records.records import Records
from studies.runs.candidates import (
    Candidates,
    Procedure,
    Training,
    fitted,
    refuse_names,
    untuned_forest,
)
from studies.runs.plan import Plan
from studies.runs.scoring import (
    UNTUNED_DESCRIPTION,
    Outcome,
    Scored,
    cv_of_user_metrics,
    score_weighting,
    scored,
)
from studies.runs.summary import COMPARISON_VERSION, scores_as_json
from studies.spec.options import Options
from wrf import learners, weights
from wrf.choices import FORESTS, SWARM_RULES, UNTUNED
from wrf.data.splits import Split, k_folds
from wrf.explain import permutation_importance
from wrf.forest.weighted import WeightedForestRegressor
from wrf.identity import fingerprint
from wrf.learners import LEARNERS, formula_of
from wrf.metrics import rmse
from wrf.parallel import SpareCores, Task
from wrf.screening import Screened, screen
from wrf.tuning.storage import Store
from wrf.tuning.trials import best_trial
from wrf.tuning.tune import ForestTuner
from wrf.typing import Floats
from wrf.verdict import MEAN, verdicts
from wrf.weights import SWARMS

SWARM_SIZES = (50, 100, 150, 200)
SCREENED = "_screened"
"""The suffix of a learner's name when its inputs are screened."""
FIREFLY = "firefly"
CHOSEN = "chosen"
"""The name, in the verdict, of whichever model each outer fold chose."""
LEARNER_DESCRIPTIONS = learners.DESCRIPTIONS | {UNTUNED: UNTUNED_DESCRIPTION}
_SAMPLERS = ("tpe", FIREFLY, "random")
_MOST_OUTER_FOLDS = 5
"""Each outer fold repeats a whole study, so ten would double the time for little gain."""


@dataclass(frozen=True)
class Comparison:
    """The results of `compare`."""

    models: dict[str, Scored]
    """Every scored model: those of a run without `compare`, and then those that it adds."""
    best_sizes: dict[str, int]
    """For each swarm, the size with the least CV error."""
    error_by_trees: pd.Series
    """The CV error against the number of trees."""
    error_by_depth: pd.Series
    """The CV error against the trees' depth."""
    screened_out: dict[Any, str]
    """The inputs that screening drops, each with the reason."""
    importance: pd.DataFrame
    """Permutation importance, as inputs × learners."""
    sampler_errors: dict[str, list[list[float]]]
    """For each sampler, seeds × trials of CV error."""
    errors: pd.DataFrame
    """RMSE, as outer folds × models."""
    verdicts: pd.DataFrame

    @property
    def formula(self) -> str:
        """The formula that gene expression programming found on the training rows."""
        return formula_of(self.models["gep"].model)

    def as_json(self, options: Options) -> dict[str, Any]:
        """The keys that `compare` adds to a run's result, or replaces in it."""
        return {
            "edition": COMPARISON_VERSION,
            "repeats": options.repeats,
            "sampler_seeds": options.sampler_seeds,
            "models": scores_as_json(self.models),
            "screened_out": self.screened_out,
            "formula": self.formula,
            "samplers": {name: list(map(min, e)) for name, e in self.sampler_errors.items()},
            "verdicts": json.loads(self.verdicts.to_json(orient="index")),
        }


def compare(
    outcome: Outcome,
    study: optuna.Study,
    revision: str,
    show_step: Callable[[str], None],
    cores: SpareCores,
) -> Comparison:
    """Add the papers' models to a run's `outcome`, and judge all models."""
    plan, candidates, trials = outcome.plan, outcome.candidates, len(outcome.trials)
    seed, test = plan.options.seed, plan.test
    refuse_names(outcome.models, _added_names(plan))
    stored = study.user_attrs
    prefix = f"wrf.compare/{COMPARISON_VERSION}/{revision}/"

    def cached_in_study(key: str, compute: Callable[[], Any]) -> Any:
        # Each slow result is stored in Optuna's study, so that a stopped run resumes.
        if prefix + key not in stored:
            stored[prefix + key] = compute()
            study.set_user_attr(prefix + key, stored[prefix + key])
        return stored[prefix + key]

    # Stored folds are reused only if they were scored for this same set of models.
    model_set = fingerprint([*outcome.models, *_added_names(plan)])[:8]
    outer_fold_tasks: dict[str, Task[dict[str, float]]] = {}
    for number, split in enumerate(outer_splits(plan), 1):
        key, (seen, unseen) = f"fold/{model_set}/{number}", map(plan.measured.take, split)
        run_fold = partial(whole_procedure, candidates.procedure, seen, unseen, trials)
        outer_fold_tasks[key] = (SpareCores() if prefix + key in stored else cores).start(run_fold)

    show_step("Trying other sizes of forest and of swarm")
    error_by_trees, error_by_depth = _sweeps(outcome)
    models = outcome.models | _score_other_swarms(outcome, revision)
    best_sizes = {
        method: min(SWARM_SIZES, key=lambda n: models[name_with_size(plan, method, n)].cv_rmse)
        for method in SWARMS
    }
    other_procedure = _with_other_forest(candidates.procedure)
    show_step(f"Tuning the {other_procedure.options.forest} forest")
    tuning = _tune_again(outcome, other_procedure.tuner(plan.train), plan.options.sampler, seed)
    description = f"The {other_procedure.options.forest} forest, tuned by a search of its own."
    models[other_procedure.options.forest] = _score_tuned(
        plan, other_procedure, tuning, description
    )
    show_step("Screening the inputs, and fitting the other learners")
    models |= _score_learners(outcome)
    importance = {
        name: permutation_importance(models[name].model, test.X, test.y, seed) for name in LEARNERS
    }
    show_step("Tuning again with the firefly, TPE and random search")
    tune = partial(_tune_again, outcome, candidates.tuner)
    searches = {
        sampler: [
            cached_in_study(f"{sampler}/{number}", partial(tune, sampler, seed + number))
            for number in range(plan.options.sampler_seeds)
        ]
        for sampler in _SAMPLERS
    }
    description = "The forest with the settings that the firefly algorithm found."
    models[FIREFLY] = _score_tuned(plan, candidates.procedure, searches[FIREFLY][0], description)
    rows = []
    for number, (key, task) in enumerate(outer_fold_tasks.items(), 1):
        show_step(f"Repeating the whole procedure: {number} of {len(outer_fold_tasks)}")
        rows.append(cached_in_study(key, task.result))
    errors = pd.DataFrame(rows)
    return Comparison(
        models,
        best_sizes,
        error_by_trees,
        error_by_depth,
        screen(plan.train.X, plan.train.y),
        pd.DataFrame(importance),
        {name: [run["trial_errors"] for run in runs] for name, runs in searches.items()},
        errors,
        verdicts(errors, UNTUNED, _outer_folds(plan)),
    )


def whole_procedure(
    procedure: Procedure, train: Records, test: Records, trials: int
) -> dict[str, float]:
    """Each model's RMSE on `test`, after tuning, fitting and choosing on `train` alone.

    No swarm can be chosen, since the weighting `exact` finds the weights that they search for.
    """
    options, seed = procedure.options, procedure.options.seed
    training = Training.start(procedure, train, SpareCores())
    finished_trials = training.tuner.run_in_memory(trials, options.sampler, seed)
    candidates = Candidates.after_tuning(training, finished_trials)

    def weighted(method: weights.Method, rules: str) -> WeightedForestRegressor:
        search_settings = (candidates.best_params["gamma"], options.swarm_size, options.iterations)
        tree_weights = weights.solve_gram(
            candidates.forest.gram_, method, *search_settings, seed=seed, rules=rules
        )
        return candidates.forest.reweighted(tree_weights)

    models = {
        name: weighted(options.method_of(name), procedure.swarm_rules)
        for name in options.weighting_names
    }
    models |= {
        name: weighted(method, rules) for method, rules, name in _other_rules(procedure.swarm_rules)
    }
    models |= {name: rival.result() for name, rival in candidates.rivals.items()}
    other_procedure = _with_other_forest(procedure)
    finished_trials = other_procedure.tuner(train).run_in_memory(trials, options.sampler, seed)
    models[other_procedure.options.forest] = fitted(
        other_procedure.forest(best_trial(finished_trials).params), train
    )
    models |= _fit_learners(train, seed)
    choices = [*weights.FORMULAS, "exact", *candidates.rivals]
    chosen = min(choices, key=lambda name: candidates.cv_errors(name).mean())
    errors = {name: rmse(test.y, model.predict(test.X)) for name, model in models.items()}
    mean_prediction = np.full(len(test), train.y.mean())
    return {CHOSEN: errors[chosen], **errors, MEAN: rmse(test.y, mean_prediction)}


def outer_splits(plan: Plan) -> list[Split]:
    """The folds of all measured rows, drawn again for each repeat."""
    seeds = [plan.options.seed + 1 + repeat for repeat in range(plan.options.repeats)]
    return [s for seed in seeds for s in k_folds(plan.measured.groups, _outer_folds(plan), seed)]


def name_with_size(plan: Plan, method: str, size: int) -> str:
    """The name of a swarm's model at this size."""
    return method if size == plan.options.swarm_size else f"{method}_{size}"


def name_with_rules(plan: Plan, method: str, rules: str) -> str:
    """The name of a swarm's model under these rules."""
    return method if rules == plan.swarm_rules else f"{method}_{rules}"


def other_forest(study_forest: str) -> str:
    """The kind of forest that the study did not use, which is also the name of that model."""
    return next(name for name in FORESTS if name != study_forest)


def _other_rules(study_rules: str) -> list[tuple[str, str, str]]:
    """(swarm, rules, model's name) for each swarm under the rules that the study does not use."""
    others = [rules for rules in SWARM_RULES if rules != study_rules]
    return [(method, rules, f"{method}_{rules}") for method in SWARMS for rules in others]


def _outer_folds(plan: Plan) -> int:
    return min(plan.folds, _MOST_OUTER_FOLDS)


def _added_names(plan: Plan) -> list[str]:
    """The names of the models that a comparison adds."""
    sizes = [f"{method}_{size}" for method in SWARMS for size in SWARM_SIZES]
    learners = [name + suffix for name in LEARNERS for suffix in ("", SCREENED)]
    return [
        *sizes,
        *(name for _, _, name in _other_rules(plan.swarm_rules)),
        *(name for name in learners if name != UNTUNED),
        other_forest(plan.options.forest),
        FIREFLY,
        CHOSEN,
        MEAN,
    ]


def _sweeps(outcome: Outcome) -> tuple[pd.Series, pd.Series]:
    """Paper A's sweeps: CV error by the number of trees at full depth, and then by the depth."""
    tuner = outcome.candidates.tuner
    deepest = tuner.deepest

    def error(trees: int, depth: int) -> float:
        setting = {"n_estimators": trees, "max_depth": depth, "gamma": 0}
        return float(tuner.fold_errors(setting, "uniform").mean())

    by_trees = pd.Series({n: error(n, deepest) for n in range(1, tuner.space.most_trees + 1)})
    return by_trees, pd.Series({d: error(by_trees.idxmin(), d) for d in range(1, deepest + 1)})


def _score_other_swarms(outcome: Outcome, revision: str) -> dict[str, Scored]:
    """Each swarm at the sizes, and under the rules, that the run itself did not use."""
    plan = outcome.plan
    # Each search gets a new store in memory, since a swarm's sizes share one name in Optuna.
    score = partial(score_weighting, plan, outcome.candidates)
    models = {
        name_with_size(plan, method, size): score(method, Store(), revision, swarm_size=size)
        for method in SWARMS
        for size in SWARM_SIZES
        if size != plan.options.swarm_size
    }
    for method, rules, name in _other_rules(plan.swarm_rules):
        models[name] = score(method, Store(), revision, rules=rules)
    return models


def _with_other_forest(procedure: Procedure) -> Procedure:
    options = replace(procedure.options, forest=other_forest(procedure.options.forest))
    return replace(procedure, options=options)


def _fit_learners(train: Records, seed: int) -> dict[str, Any]:
    """Each learner with and without screening, except the unscreened forest that every run has."""
    unfitted = {name: make(seed) for name, make in LEARNERS.items()}
    unscreened = {name: fitted(each, train) for name, each in unfitted.items() if name != UNTUNED}
    # Where screening leaves the inputs as they are, a second fit would only repeat the first.
    changes_inputs = 0 < len(screen(train.X, train.y)) < train.X.shape[1]

    def fit_screened(name: str, learner: Any) -> Any:
        if name in unscreened and not changes_inputs:
            return unscreened[name]
        return fitted(Screened(learner) if changes_inputs else learner, train)

    unfitted[UNTUNED] = untuned_forest(seed)
    return unscreened | {
        name + SCREENED: fit_screened(name, each) for name, each in unfitted.items()
    }


def _score_learners(outcome: Outcome) -> dict[str, Scored]:
    plan, seed = outcome.plan, outcome.plan.options.seed
    fold_predictions: dict[str, list[Floats]] = defaultdict(list)
    for seen, unseen in outcome.candidates.tuner.splits:
        for name, model in _fit_learners(plan.train.take(seen), seed).items():
            fold_predictions[name].append(model.predict(plan.train.take(unseen).X))
    models = {}
    for name, model in _fit_learners(plan.train, seed).items():
        is_screened = name.endswith(SCREENED)
        description = LEARNER_DESCRIPTIONS[name.removesuffix(SCREENED)]
        if is_screened:
            description += " Its inputs are screened."
        errors = outcome.candidates.fold_scores(fold_predictions[name])
        user_metrics_cv = cv_of_user_metrics(plan, outcome.candidates, fold_predictions[name].copy)
        models[name] = scored(
            plan,
            description,
            model,
            errors,
            params={"screened": is_screened},
            user_metrics_cv=user_metrics_cv,
        )
    return models


def _tune_again(
    outcome: Outcome, tuner: ForestTuner, sampler: str | BaseSampler, seed: int
) -> dict[str, Any]:
    """Tune with as many trials as the run had. The result is JSON data, which Optuna can store."""
    trials = tuner.run_in_memory(len(outcome.trials), sampler, seed)
    fold_params = tuner.params_best_on_other_folds(trials)
    predict_folds = partial(tuner.fold_predictions, fold_params)
    return {
        "trial_errors": [trial.values[0] for trial in trials],
        "best_params": best_trial(trials).params,
        "cv_errors": tuner.fold_errors(fold_params).tolist(),
        "own_cv": cv_of_user_metrics(outcome.plan, outcome.candidates, predict_folds),
    }


def _score_tuned(
    plan: Plan, procedure: Procedure, tuning: dict[str, Any], description: str
) -> Scored:
    """Fit and score the forest whose settings `_tune_again` found."""
    options, best = procedure.options, tuning["best_params"]
    params = {**best, "weighting": options.weighting, "forest": options.forest}
    forest, cv_errors = fitted(procedure.forest(best), plan.train), np.array(tuning["cv_errors"])
    return scored(
        plan, description, forest, cv_errors, params=params, user_metrics_cv=tuning["own_cv"]
    )
