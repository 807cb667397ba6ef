"""The models that compete in a run: the tuned forest, and its rivals, which need no tuning.

A researcher may add rivals, swarms and metrics of their own. Edited code keeps its name, so each
addition is tried once before a run, and a study is scored again when the result differs.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
from optuna.trial import FrozenTrial
from sklearn.base import BaseEstimator, clone

from studies.records.records import Records
from studies.runs.plan import Plan
from studies.spec.from_records import fitted
from studies.spec.options import Metric, Options
from wrf.choices import UNTUNED, WEIGHTINGS
from wrf.data.estimators import EncodingRegressor
from wrf.data.splits import Split, k_folds
from wrf.errors import InputError
from wrf.forest.weighted import WeightedForestRegressor
from wrf.identity import fingerprint
from wrf.metrics import HIGHER_IS_BETTER, rmse
from wrf.parallel import SpareCores, Task
from wrf.saving.archive import save_model
from wrf.swarms import Swarm
from wrf.tuning.trials import best_trial
from wrf.tuning.tune import ForestTuner, Params
from wrf.typing import Floats
from wrf.weights import swarm_trace

MOST_DRAWS = 10_000
"""The most rows that one tree draws. This bounds a tree's time and size, whatever the table."""

_ERROR_SHARES = np.geomspace(1e-4, 1, 40)
"""The sizes of error on which a user's metric is tried, as shares of the target's variation."""


@dataclass(frozen=True)
class Procedure:
    """What a plan does with any training rows. It can be sent to another process."""

    options: Options
    rules: str
    """The rules of the swarms that search for tree weights."""
    folds: int
    rivals: dict[str, BaseEstimator]
    """The untuned forest, the field's models and the user's, unfitted."""

    @classmethod
    def of(cls, plan: Plan) -> Self:
        options = plan.options
        ours = plan.study.field().models(plan.train.schema, options.seed, options.jobs)
        untuned = {UNTUNED: untuned_forest(options.seed, options.jobs)}
        return cls(options, plan.rules, plan.folds, untuned | ours | _own_rivals(plan))

    def tuner(self, train: Records) -> ForestTuner:
        options = self.options
        return ForestTuner(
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
        """An unfitted forest with a trial's settings, weighted as in tuning."""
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


@dataclass(frozen=True)
class Training:
    """A procedure under way on one set of training rows. The rivals are fitted during tuning."""

    procedure: Procedure
    train: Records
    tuner: ForestTuner
    rivals: dict[str, Task[Any]]
    """Each rival, fitted on all the training rows."""
    rival_folds: dict[str, list[Task[Floats]]]
    """Each rival's predictions of each fold, from a fit on the other folds."""

    @classmethod
    def start(cls, procedure: Procedure, train: Records, cores: SpareCores) -> Self:
        tuner, rivals, folds = procedure.tuner(train), {}, {}
        for name, model in procedure.rivals.items():
            rivals[name] = cores.start(partial(fitted, model, train))
            predict = partial(_predict_fold, model, train)
            folds[name] = [cores.start(partial(predict, split)) for split in tuner.splits]
        return cls(procedure, train, tuner, rivals, folds)

    def fold_predictions(self, rival: str) -> list[Floats]:
        return [fold.result() for fold in self.rival_folds[rival]]


@dataclass(frozen=True)
class Candidates(Training):
    """The rivals together with the tuned forest, whose trees still have equal weights."""

    best_params: Params
    fold_params: list[Params]
    """For each fold, the settings that were best on the other folds (nested cross-validation)."""
    forest: WeightedForestRegressor

    @classmethod
    def after_tuning(cls, training: Training, trials: list[FrozenTrial]) -> Self:
        best, fold_params = (
            best_trial(trials).params,
            training.tuner.params_best_on_other_folds(trials),
        )
        forest = training.procedure.forest(best).set_params(weighting="uniform")
        forest = fitted(forest, training.train)
        return cls(**vars(training), best_params=best, fold_params=fold_params, forest=forest)

    def cv_errors(self, name: str) -> Floats:
        """Each fold's RMSE for a rival, or for one of our weightings."""
        if name in self.rivals:
            return self.errors_of(self.fold_predictions(name))
        return self.tuner.fold_errors(self.fold_params, name)

    def errors_of(self, predictions: list[Floats], metric: Metric = rmse) -> Floats:
        """Each fold's score, given each fold's predictions."""
        pairs = zip(self.tuner.splits, predictions, strict=True)
        return np.array(
            [metric(self.train.y[unseen], found.copy()) for (_, unseen), found in pairs]
        )


def untuned_forest(seed: int, n_jobs: int | None = 1) -> WeightedForestRegressor:
    """A random forest with scikit-learn's defaults, which we can store."""
    return WeightedForestRegressor(
        weighting="uniform", random_state=seed, n_jobs=n_jobs, max_samples=MOST_DRAWS
    )


def fingerprint_additions(plan: Plan) -> dict[str, str]:
    """Try each addition on the training rows alone. Returns a digest of what each gave."""
    options, train = plan.options, plan.train
    ours = plan.study.field().models(train.schema, options.seed, options.jobs)
    refuse_names([*options.rivals, *options.weightings], [*WEIGHTINGS, *ours, UNTUNED, "study"])
    refuse_names(options.rivals, options.weightings)
    refuse_names(options.metrics, HIGHER_IS_BETTER)
    digests = {}
    for name, rival in _own_rivals(plan).items():
        tried = _digest_of_result(f"rival {name}", partial(_predictions, rival, plan))
        digests[f"rival {name}"] = fingerprint(tried, _plain_settings(rival))[:8]
    for name, swarm in options.weightings.items():
        if not (isinstance(swarm, type) and issubclass(swarm, Swarm)):
            raise InputError(f"The weighting {name!r} must be a subclass of wrf.swarms.Swarm.")
        search = partial(swarm_trace, swarm, options.swarm_size, options.iterations)
        digests[f"weighting {name}"] = _digest_of_result(f"weighting {name}", search)
    for name, metric in options.metrics.items():
        digests[f"metric {name}"] = _digest_of_result(
            f"metric {name}", partial(_measure, metric, train.y)
        )
    return digests


def refuse_names(given: Collection[str], taken: Collection[str]) -> None:
    """Refuse a name that is taken, since one model or metric would then hide another."""
    if clashes := [name for name in given if name in taken]:
        raise InputError(f"The name {clashes[0]!r} is taken in this study. Give yours another.")


def can_be_saved(model: BaseEstimator) -> bool:
    """Whether `save_model` accepts it, which needs a tag on any class outside scikit-learn."""
    with TemporaryDirectory() as folder:
        try:
            save_model(model, Path(folder, "model.zip"))
        except InputError:
            return False
    return True


def _predict_fold(model: BaseEstimator, train: Records, split: Split) -> Floats:
    seen, unseen = split
    return fitted(model, train.take(seen)).predict(train.take(unseen).X)


def _own_rivals(plan: Plan) -> dict[str, EncodingRegressor]:
    """The user's rivals, unfitted. Each `random_state` that is None takes the study's seed."""
    rivals = {}
    for name, given in plan.options.rivals.items():
        if not all(hasattr(given, each) for each in ("fit", "predict", "get_params")):
            raise InputError(f"The rival {name!r} must be a scikit-learn regressor, not {given!r}.")
        if isinstance(given, type):
            raise InputError(f"The rival {name!r} is a class. Write {given.__name__}() instead.")
        settings = given.get_params()
        open_seeds = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
        seeded = clone(given).set_params(**dict.fromkeys(open_seeds, plan.options.seed))
        rivals[name] = EncodingRegressor(seeded)
    return rivals


def _digest_of_result(what: str, attempt: Callable[[], Floats]) -> str:
    try:
        result = attempt()
    except Exception as failure:
        raise InputError(f"The {what} failed when it was tried: {failure!r}") from failure
    # Single precision hides the rounding that depends on the order in which threads add.
    return fingerprint(result.astype(np.float32))[:8]


def _predictions(rival: EncodingRegressor, plan: Plan) -> Floats:
    """Fit on one fold and predict all rows, since many settings show only on unseen rows."""
    train = plan.train
    fitted_rows, _ = k_folds(train.groups, plan.folds, plan.options.seed)[0]
    seen = train.take(fitted_rows)
    predicted = rival.fit(seen.X, seen.y, groups=seen.groups).predict(train.X)
    if predicted.shape != train.y.shape or not np.isfinite(predicted).all():
        raise InputError("It must predict one finite number for each row.")
    return predicted


def _plain_settings(rival: EncodingRegressor) -> dict[str, str]:
    """The rival's settings as text. One such as a depth limit may matter only in larger fits."""
    settings = rival.get_params().items()
    return {key: str(value) for key, value in settings if isinstance(value, str | Real | None)}


def _measure(metric: Metric, y: Floats) -> Floats:
    """The metric on errors of many sizes, so that a change of its tolerance shows."""
    errors = np.roll(y, 1) - y
    return np.array([float(metric(y.copy(), y + share * errors)) for share in _ERROR_SHARES])
