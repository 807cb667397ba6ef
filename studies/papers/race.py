"""Study C: the firefly against other samplers, and the forest that the firefly finds."""

from functools import partial
from typing import TypedDict

import numpy as np

from studies.training.candidates import fitted
from studies.training.choice import Outcome
from studies.training.scoring import Scored, own_cv_scores, scored
from wrf.tuning.search import Params
from wrf.tuning.trials import best_trial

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
