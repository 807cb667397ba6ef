"""The kind of forest that the study did not use, tuned by a search of its own."""

from dataclasses import replace
from functools import partial

from studies.records.model import Records
from studies.training.candidates import Procedure, fitted
from studies.training.choice import Outcome
from studies.training.scoring import Scored, own_cv_scores, scored
from wrf.choices import FORESTS
from wrf.forest.weighted import WeightedForestRegressor
from wrf.tuning.trials import best_trial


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
