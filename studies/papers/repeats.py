"""Repeated cross-validation of the whole procedure, with the tuning and the choice inside."""

import numpy as np

from studies.papers.learners import learner_errors
from studies.papers.other_forest import fit_other_forest, other_forest
from studies.papers.rules import other_rules
from studies.records.model import Records
from studies.training.candidates import Candidates, Procedure, Training, error_on
from studies.training.plan import Plan
from wrf import weights
from wrf.choices import UNTUNED
from wrf.data.splits import Split, k_folds
from wrf.forest.weighted import WeightedForestRegressor
from wrf.metrics import rmse
from wrf.processes import SpareCores
from wrf.verdict import MEAN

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
