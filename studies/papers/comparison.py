"""Everything that `compare` adds to a run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import optuna
import pandas as pd

from studies.papers.edition import EDITION
from studies.papers.learners import SCREENED, score_learners
from studies.papers.other_forest import other_forest, score_other_forest
from studies.papers.race import FIREFLY, RACED, score_firefly_forest, search_with
from studies.papers.repeats import BASELINE, CHOSEN, outer_folds, outer_splits, whole_procedure
from studies.papers.rules import other_rules
from studies.training.additions import refuse_names
from studies.training.choice import Outcome
from studies.training.plan import Plan
from studies.training.scoring import Scored, score_weighting
from wrf.explain import permutation_importance
from wrf.identity import fingerprint
from wrf.learners import LEARNERS, formula_of
from wrf.processes import SpareCores, Task
from wrf.screening import screen
from wrf.tuning.storage import Store
from wrf.verdict import MEAN, verdicts
from wrf.weights import SWARMS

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
