"""What `compare` adds to a run: the three papers' other models, and a verdict on all models.

The verdict comes from repeated nested cross-validation: the whole procedure, with its tuning and
its choice of model by inner folds, is repeated on each outer fold.

docs/methods.md describes the papers. A swarm is an optimiser that searches for tree weights. Its
rules are its update equations: "published" by its authors, or "improved" by this package.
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
from studies.runs.candidates import Procedure, Training, Tuned, refuse_names, untuned_forest
from studies.runs.plan import Plan
from studies.runs.scoring import Models, Outcome, score_weighting, scored
from studies.runs.summary import COMPARISON_VERSION
from studies.spec.from_records import fitted
from wrf import weights
from wrf.choices import FORESTS, SWARM_RULES, UNTUNED
from wrf.data.splits import Split, k_folds
from wrf.forest.weighted import WeightedForestRegressor
from wrf.learners import LEARNERS
from wrf.metrics import rmse
from wrf.parallel import SpareCores
from wrf.screening import Screened, screen
from wrf.tuning.tune import ForestTuner
from wrf.verdict import MEAN, verdicts
from wrf.weights import SWARMS

SWARM_SIZES = (50, 100, 150, 200)
SCREENED = "_screened"
"""The suffix of a learner's name when its inputs are screened."""
CHOSEN = "chosen"
"""The name, in the verdict, of whichever model each outer fold chose."""
_MOST_OUTER_FOLDS = 5
"""Each outer fold repeats a whole study, so ten would double the time for little gain."""


@dataclass(frozen=True)
class Comparison:
    models: Models
    """Every scored model: those of a run without `compare`, and then those that it adds."""
    tuner: ForestTuner
    """The run's own, which can give the CV error of any other size of forest."""
    sampler_errors: dict[str, list[list[float]]]
    """For each sampler, seeds × trials of CV error."""
    errors: pd.DataFrame
    """RMSE, as outer folds × models."""
    verdicts: pd.DataFrame


def compare(
    outcome: Outcome,
    tuned: Tuned,
    study: optuna.Study,
    revision: str,
    show_step: Callable[[str], None],
    cores: SpareCores,
) -> Comparison:
    """Add the papers' models to a run's `outcome`, and judge all models.

    Each slow result is stored in Optuna's `study` under `revision`, so that a stopped run resumes.
    """
    plan, training, trials = outcome.plan, tuned.training, len(tuned.trials)
    stored, prefix = study.user_attrs, f"wrf.compare/{COMPARISON_VERSION}/{revision}"

    def stored_or_computed(key: str, compute: Callable[[], Any]) -> Any:
        if key not in stored:
            stored[key] = compute()
            study.set_user_attr(key, stored[key])
        return stored[key]

    def trial_errors(sampler: str, seed_offset: int) -> list[float]:
        def search() -> list[float]:
            seed = plan.options.seed + seed_offset
            return [each.values[0] for each in training.tuner.run_in_memory(trials, sampler, seed)]

        return stored_or_computed(f"{prefix}/errors/{sampler}/{seed_offset}", search)

    outer_folds = {}
    for number, split in enumerate(outer_splits(plan)):
        key = f"{prefix}/fold/{number}"
        seen, unseen = map(plan.measured.take, split)
        run_fold = partial(whole_procedure, training.procedure, seen, unseen, trials)
        outer_folds[key] = run_fold if key in stored else cores.start(run_fold).result

    added = _score_other_models(plan, tuned, show_step)
    refuse_names(outcome.models, [*added, CHOSEN, MEAN])
    show_step("Tuning again with the firefly, TPE and random search")
    sampler_errors = {
        sampler: [trial_errors(sampler, offset) for offset in range(plan.options.sampler_seeds)]
        for sampler in ("tpe", "firefly", "random")
    }
    rows = []
    for number, (key, get_errors) in enumerate(outer_folds.items(), 1):
        show_step(f"Repeating the whole procedure: {number} of {len(outer_folds)}")
        rows.append(stored_or_computed(key, get_errors))
    errors = pd.DataFrame(rows)
    judged = verdicts(errors, UNTUNED, min(plan.folds, _MOST_OUTER_FOLDS))
    return Comparison(outcome.models | added, training.tuner, sampler_errors, errors, judged)


def whole_procedure(
    procedure: Procedure, train: Records, test: Records, trials: int
) -> dict[str, float]:
    """Each model's RMSE on `test`, after tuning, fitting and choosing on `train` alone."""
    options, rules = procedure.options, procedure.swarm_rules
    training = Training(procedure, train, SpareCores())
    tuned = training.tune_in_memory(trials)

    def weighted(forest: WeightedForestRegressor, name: str, rules: str) -> WeightedForestRegressor:
        settings = (options.method_of(name), forest.gamma, options.swarm_size, options.iterations)
        found = weights.solve_gram(forest.gram_, *settings, seed=options.seed, rules=rules)
        return forest.reweighted(found)

    models = {name: weighted(tuned.forest, name, rules) for name in options.weighting_names}
    other_rules = the_other(SWARM_RULES, rules)
    for name in SWARMS:
        models[f"{name}_{other_rules}"] = weighted(tuned.forest, name, other_rules)
    models |= {name: fit.result() for name, fit in training.rival_fits.items()}
    other_forest = _tune_other_forest(tuned).forest
    models[other_forest.forest] = weighted(other_forest, options.weighting, rules)
    models |= _fit_learners(train, options.seed)

    # No swarm can be chosen, since the weighting `exact` finds the weights that they search for.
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
    """The folds of all measured rows, drawn again for each repeat."""
    folds = min(plan.folds, _MOST_OUTER_FOLDS)
    seeds = [plan.options.seed + 1 + repeat for repeat in range(plan.options.repeats)]
    return [split for seed in seeds for split in k_folds(plan.measured.groups, folds, seed)]


def swarm_name(plan: Plan, swarm: str, size_or_rules: int | str) -> str:
    """The name of a swarm's model, such as "gwo_50". The run's own size and rules add no suffix."""
    is_the_runs_own = size_or_rules in (plan.options.swarm_size, plan.swarm_rules)
    return swarm if is_the_runs_own else f"{swarm}_{size_or_rules}"


def the_other(two_choices: tuple[str, ...], used: str) -> str:
    return next(choice for choice in two_choices if choice != used)


def _score_other_models(plan: Plan, tuned: Tuned, show_step: Callable[[str], None]) -> Models:
    training, options, models = tuned.training, plan.options, {}
    show_step("Trying the swarms at other sizes, and under the other rules")
    for swarm, size in product(SWARMS, SWARM_SIZES):
        if size != options.swarm_size:
            models[f"{swarm}_{size}"] = score_weighting(plan, tuned, swarm, swarm_size=size)
    rules = the_other(SWARM_RULES, plan.swarm_rules)
    for swarm in SWARMS:
        models[f"{swarm}_{rules}"] = score_weighting(plan, tuned, swarm, rules=rules)

    other_forest = the_other(FORESTS, options.forest)
    show_step(f"Tuning the {other_forest} forest, and tuning by the firefly algorithm")
    by_firefly = training.tune_in_memory(len(tuned.trials), "firefly")
    for name, retuned in {other_forest: _tune_other_forest(tuned), "firefly": by_firefly}.items():
        # Their trees are not those of the run's weightings, so their fitness is not comparable.
        forest = score_weighting(plan, retuned, options.weighting)
        models[name] = replace(forest, convergence=np.empty(0))

    show_step("Screening the inputs, and fitting the other learners")
    fold_predictions = defaultdict(list)
    for seen, unseen in training.tuner.splits:
        for name, model in _fit_learners(plan.train.take(seen), options.seed).items():
            fold_predictions[name].append(model.predict(plan.train.take(unseen).X))
    for name, model in _fit_learners(plan.train, options.seed).items():
        params = {"screened": name.endswith(SCREENED)}
        models[name] = scored(plan, training, model, params, fold_predictions[name])
    return models


def _tune_other_forest(tuned: Tuned) -> Tuned:
    """Tune the kind of forest, published or mixed, that the study does not use."""
    procedure = tuned.training.procedure
    options = replace(procedure.options, forest=the_other(FORESTS, procedure.options.forest))
    procedure = replace(procedure, options=options, rivals={})
    training = Training(procedure, tuned.training.train, SpareCores())
    return training.tune_in_memory(len(tuned.trials))


def _fit_learners(train: Records, seed: int) -> dict[str, Any]:
    """Each learner with and without screening, except the unscreened forest that every run has."""
    learners: dict[str, Any] = {name: make(seed) for name, make in LEARNERS.items()}
    learners[UNTUNED] = untuned_forest(seed)
    models = {name: fitted(each, train) for name, each in learners.items() if name != UNTUNED}
    changes_inputs = 0 < len(screen(train.X, train.y)) < train.X.shape[1]
    for name, learner in learners.items():
        if changes_inputs:
            models[name + SCREENED] = fitted(Screened(learner), train)
        else:  # a second fit would only repeat the first
            models[name + SCREENED] = models[name] if name in models else fitted(learner, train)
    return models
