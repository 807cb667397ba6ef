"""Cross-validating the candidate models on training rows, and fitting them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.trial import FrozenTrial
from sklearn.base import clone

from studies.records.model import Records
from studies.training.plan import Plan
from wrf.data.arrays import Floats
from wrf.data.splits import Split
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
        weighting=options.weighting,
        n_jobs=options.jobs,
    )


def fitted(model: Any, records: Records) -> Any:
    if hasattr(model, "fit_records"):
        return clone(model).fit_records(records.with_censored())
    return clone(model).fit(records.X, records.y, groups=records.groups)


def error_on(model: Any, records: Records) -> float:
    return rmse(records.y, model.predict(records.X))


def fold_errors(model: Any, records: Records, splits: list[Split]) -> Floats:
    return np.array(
        [error_on(fitted(model, records.take(fit)), records.take(rest)) for fit, rest in splits]
    )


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
        unfitted = WeightedForestRegressor(
            weighting="uniform", random_state=seed, n_jobs=jobs, **best
        )
        forest = fitted(unfitted, train)
        gram = forest.residual_gram(train.X, train.y)
        rivals = plan.study.field().models(train.schema, seed, jobs)
        return cls(train, search, best, fold_params, forest, gram, rivals)

    def cv_errors(self, name: str) -> Floats:
        """Each fold's RMSE for a rival or a weighting."""
        if name in self.rivals:
            return fold_errors(self.rivals[name], self.train, self.search.splits)
        return self.search.fold_errors(self.fold_params, name)
