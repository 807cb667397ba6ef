"""The models that compete in a run: the tuned forest, and its rivals, which need no tuning.

A user may add rivals, swarms and metrics, which are called additions. A name does not show that
its code was edited, so each addition is run once on a probe problem, and its output is hashed.
A new hash makes the run score the study again.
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

MAX_BOOTSTRAP_ROWS = 10_000
"""The most rows that one tree draws. This bounds a tree's time and size, whatever the table."""

_PROBE_ERROR_SCALES = np.geomspace(1e-4, 1, 40)
"""The sizes of error on which a user's metric is probed, relative to the target's variation."""


@dataclass(frozen=True)
class Procedure:
    """The tuning and fitting settings, without the data. They can be sent to another process."""

    options: Options
    swarm_rules: str
    """The update equations of the swarms that weight the trees: "published" or "improved"."""
    folds: int
    rivals: dict[str, BaseEstimator]
    """The untuned forest, the field's models and the user's, unfitted."""

    @classmethod
    def of(cls, plan: Plan) -> Self:
        options = plan.options
        field_models = plan.study.field().models(plan.train.schema, options.seed, options.jobs)
        untuned = {UNTUNED: untuned_forest(options.seed, options.jobs)}
        return cls(
            options, plan.swarm_rules, plan.folds, untuned | field_models | _user_rivals(plan)
        )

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
            rules=self.swarm_rules,
            sampler_rules=options.swarm_rules or "improved",
            max_samples=MAX_BOOTSTRAP_ROWS,
            n_jobs=options.jobs,
        )

    def forest(self, params: Params) -> WeightedForestRegressor:
        """An unfitted forest with a trial's settings, weighted as in tuning."""
        options = self.options
        return WeightedForestRegressor(
            weighting=options.method_of(options.weighting),
            swarm_size=options.swarm_size,
            iterations=options.iterations,
            rules=self.swarm_rules,
            random_state=options.seed,
            n_jobs=options.jobs,
            max_samples=MAX_BOOTSTRAP_ROWS,
            forest=options.forest,
            **params,
        )


@dataclass(frozen=True)
class Training:
    """A `Procedure` started on some training rows. Other processes fit the rivals during tuning."""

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
    """For each fold, the settings of the trial with the least error on the other folds.

    This makes the CV error less optimistic than the best trial's. It is not nested
    cross-validation: there is no inner loop, and the sampler saw every fold.
    """
    forest: WeightedForestRegressor

    @classmethod
    def after_tuning(cls, training: Training, trials: list[FrozenTrial]) -> Self:
        best = best_trial(trials).params
        fold_params = training.tuner.params_best_on_other_folds(trials)
        forest = training.procedure.forest(best).set_params(weighting="uniform")
        forest = fitted(forest, training.train)
        return cls(**vars(training), best_params=best, fold_params=fold_params, forest=forest)

    def cv_errors(self, name: str) -> Floats:
        """Each fold's RMSE for a rival, or for the tuned forest under a built-in weighting."""
        if name in self.rivals:
            return self.fold_scores(self.fold_predictions(name))
        return self.tuner.fold_errors(self.fold_params, name)

    def fold_scores(self, predictions: list[Floats], metric: Metric = rmse) -> Floats:
        """Each fold's score, given each fold's predictions."""
        pairs = zip(self.tuner.splits, predictions, strict=True)
        return np.array(
            [metric(self.train.y[unseen], predicted.copy()) for (_, unseen), predicted in pairs]
        )


def untuned_forest(seed: int, n_jobs: int | None = 1) -> WeightedForestRegressor:
    """A random forest with scikit-learn's defaults, in a class that `save_model` can store."""
    return WeightedForestRegressor(
        weighting="uniform", random_state=seed, n_jobs=n_jobs, max_samples=MAX_BOOTSTRAP_ROWS
    )


def fingerprint_additions(plan: Plan) -> dict[str, str]:
    """Probe each of the user's additions, using no test row. Returns a digest of each output."""
    options, train = plan.options, plan.train
    field_models = plan.study.field().models(train.schema, options.seed, options.jobs)
    refuse_names(
        [*options.rivals, *options.weightings], [*WEIGHTINGS, *field_models, UNTUNED, "study"]
    )
    refuse_names(options.rivals, options.weightings)
    refuse_names(options.metrics, HIGHER_IS_BETTER)
    digests = {}
    for name, rival in _user_rivals(plan).items():
        output_digest = _digest_of_result(f"rival {name}", partial(_probe_rival, rival, plan))
        digests[f"rival {name}"] = fingerprint(output_digest, _scalar_settings(rival))[:8]
    for name, swarm in options.weightings.items():
        if not (isinstance(swarm, type) and issubclass(swarm, Swarm)):
            raise InputError(f"The weighting {name!r} must be a subclass of wrf.swarms.Swarm.")
        search = partial(swarm_trace, swarm, options.swarm_size, options.iterations)
        digests[f"weighting {name}"] = _digest_of_result(f"weighting {name}", search)
    for name, metric in options.metrics.items():
        digests[f"metric {name}"] = _digest_of_result(
            f"metric {name}", partial(_probe_metric, metric, train.y)
        )
    return digests


def refuse_names(names: Collection[str], taken_names: Collection[str]) -> None:
    """Refuse a name that is taken, since one model or metric would then hide another."""
    if clashes := [name for name in names if name in taken_names]:
        raise InputError(f"The name {clashes[0]!r} is taken in this study. Give yours another.")


def can_be_saved(model: BaseEstimator) -> bool:
    """Whether `save_model` accepts the model. Any class outside scikit-learn needs a tag."""
    with TemporaryDirectory() as folder:
        try:
            save_model(model, Path(folder, "model.zip"))
        except InputError:
            return False
    return True


def _predict_fold(model: BaseEstimator, train: Records, split: Split) -> Floats:
    seen, unseen = split
    return fitted(model, train.take(seen)).predict(train.take(unseen).X)


def _user_rivals(plan: Plan) -> dict[str, EncodingRegressor]:
    """The user's rivals, unfitted. Each `random_state` that is None takes the study's seed."""
    rivals = {}
    for name, estimator in plan.options.rivals.items():
        if not all(hasattr(estimator, each) for each in ("fit", "predict", "get_params")):
            raise InputError(
                f"The rival {name!r} must be a scikit-learn regressor, not {estimator!r}."
            )
        if isinstance(estimator, type):
            raise InputError(
                f"The rival {name!r} is a class. Write {estimator.__name__}() instead."
            )
        settings = estimator.get_params()
        unset_seeds = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
        seeded = clone(estimator).set_params(**dict.fromkeys(unset_seeds, plan.options.seed))
        rivals[name] = EncodingRegressor(seeded)
    return rivals


def _digest_of_result(addition: str, probe: Callable[[], Floats]) -> str:
    try:
        result = probe()
    except Exception as failure:
        raise InputError(f"The {addition} failed when it was tried: {failure!r}") from failure
    # Single precision hides the rounding that depends on the order in which threads add.
    return fingerprint(result.astype(np.float32))[:8]


def _probe_rival(rival: EncodingRegressor, plan: Plan) -> Floats:
    """Fit on the first split's training rows, and predict all of the plan's training rows.

    The rows left out of the fit are included, since many settings show only on unseen rows.
    """
    train = plan.train
    fitted_rows, _ = k_folds(train.groups, plan.folds, plan.options.seed)[0]
    seen = train.take(fitted_rows)
    predicted = rival.fit(seen.X, seen.y, groups=seen.groups).predict(train.X)
    if predicted.shape != train.y.shape or not np.isfinite(predicted).all():
        raise InputError("It must predict one finite number for each row.")
    return predicted


def _scalar_settings(rival: EncodingRegressor) -> dict[str, str]:
    """The rival's text and number settings. They are hashed beside the probe's predictions.

    Some settings, such as a depth limit, change a larger fit without changing the probe's.
    """
    settings = rival.get_params().items()
    return {key: str(value) for key, value in settings if isinstance(value, str | Real | None)}


def _probe_metric(metric: Metric, y: Floats) -> Floats:
    """The metric on errors of many sizes, so that editing a threshold in it changes the hash."""
    errors = np.roll(y, 1) - y
    return np.array([float(metric(y.copy(), y + scale * errors)) for scale in _PROBE_ERROR_SCALES])
