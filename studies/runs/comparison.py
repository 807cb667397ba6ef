"""Everything that `compare` adds to a run."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypedDict

import numpy as np
import optuna
import pandas as pd

from studies.records.records import Records
from studies.runs.candidates import (
    Candidates,
    Procedure,
    Training,
    error_on,
    fitted,
    refuse_names,
    untuned_forest,
)
from studies.runs.plan import Plan
from studies.runs.scoring import DESCRIPTIONS as OF_A_RUN
from studies.runs.scoring import Outcome, Scored, own_cv_scores, score_weighting, scored
from studies.spec.provenance import EDITION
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
from wrf.tuning.tune import Params
from wrf.typing import Floats
from wrf.verdict import MEAN, verdicts
from wrf.weights import SWARMS

# JOINED learners: Study B: the other learners, with and without screening.

SCREENED = "_screened"
DESCRIPTIONS = learners.DESCRIPTIONS | {UNTUNED: OF_A_RUN[UNTUNED]}


def fit_learners(train: Records, seed: int) -> dict[str, Any]:
    """Every learner by name, and then every screened one. A plain run has the untuned forest."""
    unfitted = {name: make(seed) for name, make in LEARNERS.items()}
    plain = {name: fitted(each, train) for name, each in unfitted.items() if name != UNTUNED}
    # Where screening leaves the inputs as they are, a second fit would only repeat the first.
    changes_inputs = 0 < len(screen(train.X, train.y)) < train.X.shape[1]

    def screened(name: str, learner: Any) -> Any:
        if name in plain and not changes_inputs:
            return plain[name]
        return fitted(Screened(learner) if changes_inputs else learner, train)

    unfitted[UNTUNED] = untuned_forest(seed)
    return plain | {name + SCREENED: screened(name, each) for name, each in unfitted.items()}


def learner_errors(train: Records, test: Records, seed: int) -> dict[str, float]:
    return {name: error_on(model, test) for name, model in fit_learners(train, seed).items()}


def score_learners(outcome: Outcome) -> dict[str, Scored]:
    plan, seed = outcome.plan, outcome.plan.options.seed
    in_folds: dict[str, list[Floats]] = defaultdict(list)
    for seen, unseen in outcome.candidates.search.splits:
        for name, model in fit_learners(plan.train.take(seen), seed).items():
            in_folds[name].append(model.predict(plan.train.take(unseen).X))
    models = {}
    for name, model in fit_learners(plan.train, seed).items():
        screened = name.endswith(SCREENED)
        description = DESCRIPTIONS[name.removesuffix(SCREENED)]
        if screened:
            description += " Its inputs are screened."
        errors = outcome.candidates.errors_of(in_folds[name])
        own_cv = own_cv_scores(plan, outcome.candidates, in_folds[name].copy)
        models[name] = scored(
            plan, description, model, errors, params={"screened": screened}, own_cv=own_cv
        )
    return models


# JOINED other_forest: The kind of forest that the study did not use, tuned by a search of its own.


def other_forest(used: str) -> str:
    """The other kind, which also names its model."""
    return next(name for name in FORESTS if name != used)


def fit_other_forest(procedure: Procedure, train: Records, trials: int) -> WeightedForestRegressor:
    other, options = _with_other_forest(procedure), procedure.options
    tried = other.search(train).run_in_memory(trials, options.sampler, options.seed)
    return fitted(other.forest(best_trial(tried).params), train)


def score_other_forest(outcome: Outcome) -> Scored:
    """On the study's folds, with its sampler, trials and weighting."""
    plan, other = outcome.plan, _with_other_forest(outcome.candidates.procedure)
    options, search = other.options, other.search(plan.train)
    tried = search.run_in_memory(len(outcome.trials), options.sampler, options.seed)
    best, per_fold = best_trial(tried).params, search.unbiased_params(tried)
    return scored(
        plan,
        f"The {options.forest} forest, tuned by a search of its own.",
        fitted(other.forest(best), plan.train),
        search.fold_errors(per_fold),
        params={**best, "weighting": options.weighting, "forest": options.forest},
        own_cv=own_cv_scores(plan, outcome.candidates, partial(search.fold_predictions, per_fold)),
    )


def _with_other_forest(procedure: Procedure) -> Procedure:
    options = replace(procedure.options, forest=other_forest(procedure.options.forest))
    return replace(procedure, options=options)


# JOINED race: Study C: the firefly against other samplers, and the forest that the firefly finds.

FIREFLY = "firefly"
RACED = ("tpe", FIREFLY, "random")


class Search(TypedDict):
    """One sampler's search with one seed, in values that Optuna can store."""

    trial_errors: list[float]
    best_params: Params
    cv_errors: list[float]
    """Each fold's RMSE with the trial that was best on the other folds."""
    own_cv: dict[str, float]


def search_with(outcome: Outcome, sampler: str, seed: int) -> Search:
    search = outcome.candidates.search
    tried = search.run_in_memory(len(outcome.trials), sampler, seed)
    per_fold = search.unbiased_params(tried)
    predict_folds = partial(search.fold_predictions, per_fold)
    return Search(
        trial_errors=[trial.values[0] for trial in tried],
        best_params=best_trial(tried).params,
        cv_errors=search.fold_errors(per_fold).tolist(),
        own_cv=own_cv_scores(outcome.plan, outcome.candidates, predict_folds),
    )


def score_firefly_forest(outcome: Outcome, found: Search) -> Scored:
    plan, options = outcome.plan, outcome.plan.options
    params = {**found["best_params"], "weighting": options.weighting}
    forest = fitted(outcome.candidates.procedure.forest(found["best_params"]), plan.train)
    description = "The forest with the settings that the firefly algorithm found."
    cv_errors = np.array(found["cv_errors"])
    return scored(plan, description, forest, cv_errors, params=params, own_cv=found["own_cv"])


# JOINED rules: Each swarm under both sets of rules.


def ruled(plan: Plan, method: str, rules: str) -> str:
    """The name of a swarm's model under these rules."""
    return method if rules == plan.rules else _name_under(method, rules)


def other_rules(usual: str) -> list[tuple[str, str, str]]:
    """Each swarm, the rules other than a plain run's `usual` ones, and the name of that model."""
    return [
        (method, rules, _name_under(method, rules))
        for method in SWARMS
        for rules in SWARM_RULES
        if rules != usual
    ]


def _name_under(method: str, rules: str) -> str:
    return f"{method}_{rules}"


# JOINED repeats: Repeated cross-validation of the whole procedure, with the tuning and the choice inside.

BASELINE = UNTUNED
CHOSEN = "chosen"
_MOST_FOLDS = 5


def outer_folds(plan: Plan) -> int:
    # Each outer fold repeats a whole study, so ten of them would double the time for little.
    return min(plan.folds, _MOST_FOLDS)


def outer_splits(plan: Plan) -> list[Split]:
    seeds = [plan.options.seed + 1 + repeat for repeat in range(plan.options.repeats)]
    return [s for seed in seeds for s in k_folds(plan.measured.groups, outer_folds(plan), seed)]


def whole_procedure(
    procedure: Procedure, train: Records, test: Records, trials: int
) -> dict[str, float]:
    """Each model's RMSE on `test`, when everything is settled on `train`.

    In the choice, `exact` stands in for the swarms, which search for the same weights.
    """
    options, seed = procedure.options, procedure.options.seed
    training = Training.start(procedure, train, SpareCores())
    tried = training.search.run_in_memory(trials, options.sampler, seed)
    candidates = Candidates.after_tuning(training, tried)

    def weighted(method: weights.Method, rules: str) -> WeightedForestRegressor:
        budget = (candidates.best_params["gamma"], options.swarm_size, options.iterations)
        found = weights.solve_gram(candidates.forest.gram_, method, *budget, seed=seed, rules=rules)
        return candidates.forest.reweighted(found)

    models = {
        name: weighted(options.method_of(name), procedure.rules) for name in options.weighting_names
    }
    models |= {
        name: weighted(method, rules) for method, rules, name in other_rules(procedure.rules)
    }
    models |= {name: rival.whole.result() for name, rival in candidates.rivals.items()}
    models[other_forest(options.forest)] = fit_other_forest(procedure, train, trials)
    choices = [*weights.FORMULAS, "exact", *candidates.rivals]
    chosen = min(choices, key=lambda name: candidates.cv_errors(name).mean())
    errors = {name: error_on(model, test) for name, model in models.items()}
    errors |= learner_errors(train, test, seed)
    guess = np.full(len(test), train.y.mean())
    return {CHOSEN: errors[chosen], **errors, MEAN: rmse(test.y, guess)}


# JOINED comparison: Everything that `compare` adds to a run.

SWARM_SIZES = (50, 100, 150, 200)


@dataclass(frozen=True)
class Comparison:
    models: dict[str, Scored]
    """Those that a plain run lacks."""
    best_sizes: dict[str, int]
    """For each swarm, the size with the least CV error."""
    by_trees: pd.Series
    by_depth: pd.Series
    dropped: dict[Any, str]
    importance: pd.DataFrame
    """Inputs × learners."""
    race: dict[str, list[list[float]]]
    """For each sampler, seeds × trials of CV error."""
    errors: pd.DataFrame
    """Outer folds × models."""
    verdicts: pd.DataFrame

    @property
    def formula(self) -> str:
        """The one that gene expression programming found on the training rows."""
        return formula_of(self.models["gep"].model)


def sized(plan: Plan, method: str, size: int) -> str:
    """The name of a swarm's model at this size."""
    return method if size == plan.options.swarm_size else f"{method}_{size}"


def compare(
    outcome: Outcome,
    study: optuna.Study,
    revision: str,
    step: Callable[[str], None],
    cores: SpareCores,
) -> Comparison:
    plan, candidates, trials = outcome.plan, outcome.candidates, len(outcome.trials)
    seed, test = plan.options.seed, plan.test
    refuse_names(outcome.models, _names_of_its_own(plan))
    stored = study.user_attrs

    prefix = f"wrf.compare/{EDITION}/{revision}/"

    def remembered(what: str, compute: Callable[[], Any]) -> Any:
        # The slow parts are kept in the study as they finish, so that a stopped run resumes.
        if prefix + what not in stored:
            stored[prefix + what] = compute()
            study.set_user_attr(prefix + what, stored[prefix + what])
        return stored[prefix + what]

    # Folds that were scored for other models must not be mixed with these.
    entrants = fingerprint([*outcome.models, *_names_of_its_own(plan)])[:8]
    repeats: dict[str, Task[dict[str, float]]] = {}
    for number, split in enumerate(outer_splits(plan), 1):
        what, (seen, unseen) = f"fold/{entrants}/{number}", map(plan.measured.take, split)
        repeat = partial(whole_procedure, candidates.procedure, seen, unseen, trials)
        repeats[what] = (SpareCores() if prefix + what in stored else cores).start(repeat)

    step("Trying other sizes of forest and of swarm")
    by_trees, by_depth = _sweeps(outcome)
    models = {
        sized(plan, method, size): score_weighting(
            plan, candidates, method, Store(), revision, size
        )
        for method in SWARMS
        for size in SWARM_SIZES
        if size != plan.options.swarm_size
    }
    for method, rules, name in other_rules(plan.rules):
        models[name] = score_weighting(plan, candidates, method, Store(), revision, rules=rules)
    best_sizes = {method: _best_size(plan, method, outcome.models | models) for method in SWARMS}
    other = other_forest(plan.options.forest)
    step(f"Tuning the {other} forest")
    models[other] = score_other_forest(outcome)
    step("Screening the inputs, and fitting the other learners")
    models |= score_learners(outcome)
    every = outcome.models | models
    importance = {
        name: permutation_importance(every[name].model, test.X, test.y, seed) for name in LEARNERS
    }
    step("Tuning again with the firefly, TPE and random search")
    searches = {
        sampler: [
            remembered(f"{sampler}/{number}", partial(search_with, outcome, sampler, seed + number))
            for number in range(plan.options.sampler_seeds)
        ]
        for sampler in RACED
    }
    models[FIREFLY] = score_firefly_forest(outcome, searches[FIREFLY][0])
    rows = []
    for number, (what, task) in enumerate(repeats.items(), 1):
        step(f"Repeating the whole procedure: {number} of {len(repeats)}")
        rows.append(remembered(what, task.result))
    errors = pd.DataFrame(rows)
    return Comparison(
        models,
        best_sizes,
        by_trees,
        by_depth,
        screen(plan.train.X, plan.train.y),
        pd.DataFrame(importance),
        {name: [run["trial_errors"] for run in runs] for name, runs in searches.items()},
        errors,
        verdicts(errors, BASELINE, outer_folds(plan)),
    )


def _names_of_its_own(plan: Plan) -> list[str]:
    """Those of the models that a comparison adds."""
    sizes = [f"{method}_{size}" for method in SWARMS for size in SWARM_SIZES]
    learners = [name + suffix for name in LEARNERS for suffix in ("", SCREENED)]
    return [
        *sizes,
        *(name for _, _, name in other_rules(plan.rules)),
        *(name for name in learners if name != BASELINE),
        other_forest(plan.options.forest),
        FIREFLY,
        CHOSEN,
        MEAN,
    ]


def _best_size(plan: Plan, method: str, models: dict[str, Scored]) -> int:
    return min(SWARM_SIZES, key=lambda size: models[sized(plan, method, size)].cv_rmse)


def _sweeps(outcome: Outcome) -> tuple[pd.Series, pd.Series]:
    """As study A did, with equal weights: trees at full depth, then depth at the best of those."""
    search = outcome.candidates.search
    deepest = search.deepest

    def error(trees: int, depth: int) -> float:
        setting = {"n_estimators": trees, "max_depth": depth, "gamma": 0}
        return float(search.fold_errors(setting, "uniform").mean())

    by_trees = pd.Series({n: error(n, deepest) for n in range(1, search.space.most_trees + 1)})
    return by_trees, pd.Series({d: error(by_trees.idxmin(), d) for d in range(1, deepest + 1)})
