"""Cross-validating the candidate models on training rows, and fitting them."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from optuna.trial import FrozenTrial
from sklearn.base import BaseEstimator, clone

from studies.records.records import Records
from studies.spec.options import Metric, Options
from studies.training.additions import own_rivals
from studies.training.plan import Plan
from wrf.choices import UNTUNED
from wrf.data.arrays import Floats
from wrf.data.regressor import Regressor
from wrf.data.splits import Split
from wrf.forest.weighted import WeightedForestRegressor
from wrf.metrics import rmse
from wrf.processes import SpareCores, Task
from wrf.tuning.search import ForestSearch, Params
from wrf.tuning.trials import best_trial

MOST_DRAWS = 10_000
"""The most rows that one tree draws. This bounds a tree's time and size, whatever the table."""


def untuned_forest(seed: int, n_jobs: int | None = 1) -> WeightedForestRegressor:
    """A random forest with scikit-learn's defaults, which we can store."""
    return WeightedForestRegressor(
        weighting="uniform", random_state=seed, n_jobs=n_jobs, max_samples=MOST_DRAWS
    )


@dataclass(frozen=True)
class Procedure:
    """What a plan does with any training rows. Unlike a plan, it can go to another process."""

    options: Options
    rules: str
    folds: int
    rivals: dict[str, BaseEstimator]
    """The untuned forest, the field's models and the user's, unfitted."""

    @classmethod
    def of(cls, plan: Plan) -> Self:
        options = plan.options
        ours = plan.study.field().models(plan.train.schema, options.seed, options.jobs)
        untuned = {UNTUNED: untuned_forest(options.seed, options.jobs)}
        return cls(options, plan.rules, plan.folds, untuned | ours | own_rivals(plan))

    def search(self, train: Records) -> ForestSearch:
        options = self.options
        return ForestSearch(
            train.X,
            train.y,
            train.groups,
            folds=min(self.folds, len(np.unique(train.groups))),
            seed=options.seed,
            space=options.space,
            forest=options.forest,
            weighting=options.method_of(options.weighting),
            swarm_size=options.swarm_size,
            iterations=options.iterations,
            rules=self.rules,
            sampler_rules=options.swarm_rules or "improved",
            max_samples=MOST_DRAWS,
            n_jobs=options.jobs,
        )

    def forest(self, params: Params) -> WeightedForestRegressor:
        """Unfitted, with a trial's settings, and weighted as in tuning."""
        options = self.options
        return WeightedForestRegressor(
            weighting=options.method_of(options.weighting),
            swarm_size=options.swarm_size,
            iterations=options.iterations,
            rules=self.rules,
            random_state=options.seed,
            n_jobs=options.jobs,
            max_samples=MOST_DRAWS,
            forest=options.forest,
            **params,
        )


Model = TypeVar("Model", bound=Regressor)


def fitted(model: Model, records: Records) -> Model:
    if hasattr(model, "fit_records"):
        return clone(model).fit_records(records.with_censored())
    return clone(model).fit(records.X, records.y, groups=records.groups)


def error_on(model: Regressor, records: Records) -> float:
    return rmse(records.y, model.predict(records.X))


def _predicted_in_fold(model: BaseEstimator, train: Records, split: Split) -> Floats:
    seen, unseen = split
    return fitted(model, train.take(seen)).predict(train.take(unseen).X)


@dataclass(frozen=True)
class Rival:
    """The fits of a model that needs no tuning."""

    whole: Task[Any]
    """The model, fitted on all the training rows."""
    in_folds: list[Task[Floats]]

    def fold_predictions(self) -> list[Floats]:
        """For each fold, its rows as predicted from the other folds."""
        return [fold.result() for fold in self.in_folds]


@dataclass(frozen=True)
class Training:
    """A procedure under way on one set of training rows. The rivals are fitted during tuning."""

    procedure: Procedure
    train: Records
    search: ForestSearch
    rivals: dict[str, Rival]

    @classmethod
    def start(cls, procedure: Procedure, train: Records, cores: SpareCores) -> Self:
        search, rivals = procedure.search(train), {}
        for name, model in procedure.rivals.items():
            in_fold = partial(_predicted_in_fold, model, train)
            rivals[name] = Rival(
                cores.start(partial(fitted, model, train)),
                [cores.start(partial(in_fold, split)) for split in search.splits],
            )
        return cls(procedure, train, search, rivals)


@dataclass(frozen=True)
class Candidates(Training):
    """With the tuned forest."""

    best_params: Params
    fold_params: list[Params]
    """For each fold, the settings picked without it, so that tuning gives no unfair edge."""
    forest: WeightedForestRegressor

    @classmethod
    def after_tuning(cls, training: Training, trials: list[FrozenTrial]) -> Self:
        procedure, train, search = training.procedure, training.train, training.search
        best, fold_params = best_trial(trials).params, search.unbiased_params(trials)
        forest = fitted(procedure.forest(best).set_params(weighting="uniform"), train)
        return cls(procedure, train, search, training.rivals, best, fold_params, forest)

    def cv_errors(self, name: str) -> Floats:
        """Each fold's RMSE for a rival, or for one of our weightings."""
        if name in self.rivals:
            return self.errors_of(self.rivals[name].fold_predictions())
        return self.search.fold_errors(self.fold_params, name)

    def errors_of(self, predictions: list[Floats], metric: Metric = rmse) -> Floats:
        """Each fold's score, given each fold's predictions."""
        pairs = zip(self.search.splits, predictions, strict=True)
        return np.array(
            [metric(self.train.y[unseen], found.copy()) for (_, unseen), found in pairs]
        )
