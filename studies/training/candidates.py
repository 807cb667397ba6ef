"""Cross-validating the candidate models on training rows, and fitting them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial
from sklearn.base import clone

from studies.records.model import Records
from studies.spec.options import Metric
from studies.training.additions import own_rivals
from studies.training.plan import Plan
from wrf.data.arrays import Floats
from wrf.forest.weighted import WeightedForestRegressor
from wrf.metrics import rmse
from wrf.tuning.search import ForestSearch, Params
from wrf.tuning.trials import best_trial


def forest_search(plan: Plan, train: Records, folds: int) -> ForestSearch:
    options = plan.options
    return ForestSearch(
        train.X,
        train.y,
        train.groups,
        folds=folds,
        seed=options.seed,
        space=options.space,
        weighting=options.method_of(options.weighting),
        swarm_size=options.swarm_size,
        iterations=options.iterations,
        rules=plan.rules,
        sampler_rules=options.swarm_rules or "improved",
        n_jobs=options.jobs,
    )


def unfitted_forest(plan: Plan, params: Params) -> WeightedForestRegressor:
    """With a trial's settings, weighted as in tuning."""
    options = plan.options
    return WeightedForestRegressor(
        weighting=options.method_of(options.weighting),
        swarm_size=options.swarm_size,
        iterations=options.iterations,
        rules=plan.rules,
        random_state=options.seed,
        n_jobs=options.jobs,
        **params,
    )


def fitted(model: Any, records: Records) -> Any:
    if hasattr(model, "fit_records"):
        return clone(model).fit_records(records.with_censored())
    return clone(model).fit(records.X, records.y, groups=records.groups)


def error_on(model: Any, records: Records) -> float:
    return rmse(records.y, model.predict(records.X))


@dataclass(frozen=True)
class Candidates:
    """A tuned forest and the field's own models, on one set of training rows and folds."""

    train: Records
    search: ForestSearch
    best_params: Params
    fold_params: list[Params]
    """For each fold, the settings picked without it, so that tuning gives no unfair edge."""
    forest: WeightedForestRegressor
    gram: Floats
    rivals: dict[str, Any]
    """Unfitted."""

    @classmethod
    def after_tuning(
        cls, plan: Plan, train: Records, search: ForestSearch, trials: list[FrozenTrial]
    ) -> "Candidates":
        seed, jobs, best = plan.options.seed, plan.options.jobs, best_trial(trials).params
        fold_params = search.unbiased_params(trials)
        forest = fitted(unfitted_forest(plan, best).set_params(weighting="uniform"), train)
        gram = forest.residual_gram(train.X, train.y)
        rivals = plan.study.field().models(train.schema, seed, jobs) | own_rivals(plan)
        return cls(train, search, best, fold_params, forest, gram, rivals)

    def cv_errors(self, name: str) -> Floats:
        """Each fold's RMSE for a rival, or for one of our weightings."""
        if name in self.rivals:
            return self.errors_of(self.rival_predictions(name))
        return self.search.fold_errors(self.fold_params, name)

    def rival_predictions(self, name: str) -> list[Floats]:
        """For each fold, its rows as predicted from the other folds."""
        rival, train = self.rivals[name], self.train
        return [
            fitted(rival, train.take(seen)).predict(train.take(unseen).X)
            for seen, unseen in self.search.splits
        ]

    def errors_of(self, predictions: list[Floats], metric: Metric = rmse) -> Floats:
        """Each fold's score, given each fold's predictions."""
        pairs = zip(self.search.splits, predictions, strict=True)
        return np.array(
            [metric(self.train.y[unseen], found.copy()) for (_, unseen), found in pairs]
        )
