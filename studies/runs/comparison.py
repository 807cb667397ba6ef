"""What `compare` adds to a run: the three papers' other models, and verdicts on the models.

A verdict comes from repeated nested cross-validation: the whole procedure, with its tuning and
its choice of model by inner folds, is repeated on each outer fold. The swarms at other sizes and
the forest tuned by the firefly algorithm are not repeated, and so get no verdict.

docs/methods.md describes the papers. A swarm is an optimiser that searches for tree weights. Its
rules are its update equations: "published" by its authors, or "improved" by this package. A learner
is another kind of regressor, such as a neural network. Screening drops the inputs that show no
significant link with the target.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import optuna
import pandas as pd

from studies.records.records import Records
from studies.runs.candidates import Procedure, Training, Tuned, refuse_taken_names, untuned_forest
from studies.runs.plan import Plan
from studies.runs.scoring import Models, Outcome, Scored, score_fitted, score_weighting
from studies.runs.summary import COMPARISON_VERSION
from studies.spec.from_records import fitted_copy
from wrf import weights
from wrf.choices import FORESTS, SWARM_RULES, UNTUNED
from wrf.data.splits import Split, k_folds
from wrf.forest.weighted import WeightedForestRegressor
from wrf.identity import fingerprint
from wrf.learners import LEARNERS
from wrf.metrics import rmse
from wrf.parallel import SpareCores
from wrf.screening import Screened, screen
from wrf.tuning.tune import ForestTuner
from wrf.verdict import MEAN, verdicts
from wrf.weights import SWARMS

SWARM_SIZES = (50, 100, 150, 200)
"""The numbers of agents at which each swarm is tried."""
SCREENED_SUFFIX = "_screened"
"""Ends a learner's name when its inputs are screened."""
CHOSEN = "chosen"
"""The name, in the verdict, of whichever model each outer fold chose."""
_MOST_OUTER_FOLDS = 5
"""Each outer fold repeats a whole study, so more of them would cost much time for little gain."""


@dataclass(frozen=True)
class Comparison:
    models: Models
    """Every scored model: those of a run without `compare`, and then those that it adds."""
    tuner: ForestTuner
    """The run's tuner, which can give the CV error of any number and depth of trees."""
    sampler_errors: dict[str, list[list[float]]]
    """Sampler → seed → each trial's CV error."""
    outer_errors: pd.DataFrame
    """The RMSE on the outer folds, with a row for each fold and a column for each model."""
    verdicts: pd.DataFrame
    """For each model, its difference in RMSE from the untuned forest, and whether it is better."""


def compare(
    outcome: Outcome,
    tuned: Tuned,
    optuna_study: optuna.Study,
    revision: str,
    show_step: Callable[[str], None],
    cores: SpareCores,
) -> Comparison:
    """Add the papers' models to a run's `outcome`, and make the verdicts.

    The errors of each search and each outer fold are stored in `optuna_study`, so that a stopped
    run resumes. They are stored under `revision`, a digest of the run's data, options and trials.
    """
    plan, training, n_trials = outcome.plan, tuned.training, len(tuned.trials)
    refuse_taken_names(outcome.models, reserved_names(plan))
    stored, prefix = optuna_study.user_attrs, f"wrf.compare/{COMPARISON_VERSION}/{revision}"

    def stored_or_computed(key: str, compute: Callable[[], Any]) -> Any:
        if key not in stored:
            stored[key] = compute()
            optuna_study.set_user_attr(key, stored[key])
        return stored[key]

    def trial_errors(sampler: str, seed_offset: int) -> list[float]:
        def search() -> list[float]:
            seed = plan.options.seed + seed_offset
            trials = training.tuner.run_in_memory(n_trials, sampler, seed)
            return [trial.values[0] for trial in trials]

        return stored_or_computed(f"{prefix}/errors/{sampler}/{seed_offset}", search)

    # A stored fold is reused only if it scored the same set of models.
    names_digest = fingerprint([*outcome.models, *reserved_names(plan)])[:8]
    fold_keys, fold_tasks = [], {}
    for number, split in enumerate(outer_splits(plan), 1):
        key = f"{prefix}/fold/{names_digest}/{number}"
        fold_keys.append(key)
        if key not in stored:
            train, test = map(plan.measured.take, split)
            run_fold = partial(outer_fold_errors, training.procedure, train, test, n_trials)
            fold_tasks[key] = cores.start(run_fold)

    models = outcome.models | _score_papers_models(plan, tuned, show_step)
    show_step("Tuning again with the firefly, TPE and random search")
    sampler_errors = {
        sampler: [trial_errors(sampler, offset) for offset in range(plan.options.sampler_seeds)]
        for sampler in ("tpe", "firefly", "random")
    }
    rows = []
    for number, key in enumerate(fold_keys, 1):
        show_step(f"Repeating the whole procedure: {number} of {len(fold_keys)}")
        is_new = key in fold_tasks
        rows.append(stored_or_computed(key, fold_tasks[key].result) if is_new else stored[key])
    outer_errors = pd.DataFrame(rows)
    verdict_table = verdicts(outer_errors, UNTUNED, min(plan.folds, _MOST_OUTER_FOLDS))
    return Comparison(models, training.tuner, sampler_errors, outer_errors, verdict_table)


def reserved_names(plan: Plan) -> list[str]:
    """The names that `compare` gives to its models, and so that a user's model may not have."""
    other_rules = other_choice(SWARM_RULES, plan.swarm_rules)
    other_forest = other_choice(FORESTS, plan.options.forest)
    names = [f"{swarm}_{size}" for swarm, size in product(SWARMS, SWARM_SIZES)]
    names += [f"{swarm}_{other_rules}" for swarm in SWARMS]
    names += [name + suffix for name, suffix in product(LEARNERS, ("", SCREENED_SUFFIX))]
    names.remove(UNTUNED)  # every run has this learner
    return [*names, other_forest, "firefly", CHOSEN, MEAN]


def outer_fold_errors(
    procedure: Procedure, train: Records, test: Records, n_trials: int
) -> dict[str, float]:
    """Each judged model's RMSE on `test`, after tuning, fitting and choosing on `train` alone."""
    options, rules = procedure.options, procedure.swarm_rules
    training = Training(procedure, train, SpareCores())
    tuned = training.tune_in_memory(n_trials)

    def weighted_forest(weighting: str, rules: str) -> WeightedForestRegressor:
        forest, method = tuned.forest, options.method_of(weighting)
        settings = (method, forest.gamma, options.swarm_size, options.iterations)
        tree_weights = weights.solve_gram(forest.gram_, *settings, seed=options.seed, rules=rules)
        return forest.reweighted(tree_weights)

    models = {name: weighted_forest(name, rules) for name in options.weighting_names}
    other_rules = other_choice(SWARM_RULES, rules)
    for name in SWARMS:
        models[f"{name}_{other_rules}"] = weighted_forest(name, other_rules)
    models |= {name: task.result() for name, task in training.rival_fit_tasks.items()}
    models[other_choice(FORESTS, options.forest)] = _tune_other_forest(tuned).fit_weighted_forest()
    models |= _fit_learners(train, options.seed)

    # The choice leaves out all swarms, since `exact` finds the weights that they search for.
    # It also leaves out the learners and the other kind of forest.
    cv_errors = {
        name: training.tuner.fold_errors(tuned.fold_params, name).mean()
        for name in (*weights.FORMULAS, "exact")
    }
    for name in procedure.rivals:
        cv_errors[name] = training.fold_scores(training.fold_predictions(name)).mean()
    chosen = min(cv_errors, key=lambda name: cv_errors[name])
    errors = {name: rmse(test.y, model.predict(test.X)) for name, model in models.items()}
    mean_prediction = np.full(len(test), train.y.mean())
    return {CHOSEN: errors[chosen], **errors, MEAN: rmse(test.y, mean_prediction)}


def outer_splits(plan: Plan) -> list[Split]:
    """The folds of all uncensored rows, drawn again for each repeat."""
    folds = min(plan.folds, _MOST_OUTER_FOLDS)
    seeds = [plan.options.seed + 1 + repeat for repeat in range(plan.options.repeats)]
    return [split for seed in seeds for split in k_folds(plan.measured.groups, folds, seed)]


def swarm_name(plan: Plan, swarm: str, size_or_rules: int | str) -> str:
    """The name of a swarm's model, such as "gwo_50". The run's size and rules add no suffix."""
    is_used_by_run = size_or_rules in (plan.options.swarm_size, plan.swarm_rules)
    return swarm if is_used_by_run else f"{swarm}_{size_or_rules}"


def other_choice(two_choices: tuple[str, ...], used: str) -> str:
    return next(choice for choice in two_choices if choice != used)


def _score_papers_models(plan: Plan, tuned: Tuned, show_step: Callable[[str], None]) -> Models:
    training, options, models = tuned.training, plan.options, {}
    show_step("Trying the swarms at other sizes, and under the other rules")
    for swarm, size in product(SWARMS, SWARM_SIZES):
        if size != options.swarm_size:
            models[f"{swarm}_{size}"] = score_weighting(plan, tuned, swarm, swarm_size=size)
    other_rules = other_choice(SWARM_RULES, plan.swarm_rules)
    for swarm in SWARMS:
        models[f"{swarm}_{other_rules}"] = score_weighting(plan, tuned, swarm, rules=other_rules)

    other_forest = other_choice(FORESTS, options.forest)
    show_step(f"Tuning the {other_forest} forest, and tuning by the firefly algorithm")
    models[other_forest] = _score_retuned(plan, _tune_other_forest(tuned))
    models["firefly"] = _score_retuned(plan, training.tune_in_memory(len(tuned.trials), "firefly"))

    show_step("Screening the inputs, and fitting the other learners")
    fold_predictions = defaultdict(list)
    for fitting_rows, held_out_rows in training.tuner.splits:
        for name, model in _fit_learners(plan.train.take(fitting_rows), options.seed).items():
            fold_predictions[name].append(model.predict(plan.train.take(held_out_rows).X))
    for name, model in _fit_learners(plan.train, options.seed).items():
        params = {"screened": name.endswith(SCREENED_SUFFIX)}
        learner = score_fitted(plan, training, model, params, fold_predictions[name])
        models[name] = replace(learner, is_for_comparison_only=True)
    return models


def _score_retuned(plan: Plan, retuned: Tuned) -> Scored:
    """Score a forest that was tuned by a search other than the run's."""
    tuner, forest = retuned.training.tuner, retuned.fit_weighted_forest()
    params = {**retuned.params, "weighting": plan.options.weighting, "forest": forest.forest}
    # The folds' predictions cost far more than their errors, and only a user's metric needs them.
    predictions = tuner.fold_predictions(retuned.fold_params) if plan.options.metrics else []
    cv_errors = tuner.fold_errors(retuned.fold_params)
    scored_forest = score_fitted(plan, retuned.training, forest, params, predictions, cv_errors)
    return replace(scored_forest, is_for_comparison_only=True)


def _tune_other_forest(tuned: Tuned) -> Tuned:
    """Tune the kind of forest, published or mixed, that the study does not use."""
    procedure = tuned.training.procedure
    options = replace(procedure.options, forest=other_choice(FORESTS, procedure.options.forest))
    procedure = replace(procedure, options=options, rivals={})
    training = Training(procedure, tuned.training.train, SpareCores())
    return training.tune_in_memory(len(tuned.trials))


def _fit_learners(train: Records, seed: int) -> dict[str, Any]:
    """Each learner with and without screening, except the unscreened forest that every run has."""
    learners: dict[str, Any] = {name: build(seed) for name, build in LEARNERS.items()}
    learners[UNTUNED] = untuned_forest(seed)
    models = {name: fitted_copy(each, train) for name, each in learners.items() if name != UNTUNED}
    # If screening would drop every input, a screened learner keeps them all.
    drops_inputs = 0 < len(screen(train.X, train.y)) < train.X.shape[1]
    for name, learner in learners.items():
        if drops_inputs:
            models[name + SCREENED_SUFFIX] = fitted_copy(Screened(learner), train)
        else:  # a second fit would only repeat the first
            unscreened = models[name] if name in models else fitted_copy(learner, train)
            models[name + SCREENED_SUFFIX] = unscreened
    return models
