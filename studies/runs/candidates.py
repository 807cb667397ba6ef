"""The models that compete in a run: the tuned forest, and its rivals, which need no tuning.

A weighting is a way to weight the forest's trees: a formula, or an optimiser such as a swarm.
A user may add rivals, swarms and metrics, which are called additions. An addition's name does not
show that its code was edited, so each is probed: it is tried out, and its output is hashed. A new
hash makes the run score the study again.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Real
from typing import Any, Self

import numpy as np
from optuna.trial import FrozenTrial
from sklearn.base import BaseEstimator, clone

from studies.records.records import Records
from studies.report.wording import METRIC_LABELS
from studies.runs.plan import Plan
from studies.spec.from_records import fitted_copy
from studies.spec.options import Metric, Options
from wrf.choices import UNTUNED, WEIGHTINGS
from wrf.data.estimators import EncodingRegressor
from wrf.data.splits import Split, k_folds
from wrf.errors import InputError
from wrf.forest.weighted import WeightedForestRegressor
from wrf.identity import fingerprint
from wrf.metrics import rmse
from wrf.parallel import SpareCores
from wrf.swarms import Swarm
from wrf.tuning.trials import best_trial
from wrf.tuning.tune import ForestTuner, Params
from wrf.typing import Floats
from wrf.weights import Method, swarm_trace

MAX_BOOTSTRAP_ROWS = 10_000
"""The most rows that one tree draws. This bounds a tree's time and size, whatever the table."""

_PROBE_ERROR_SCALES = np.geomspace(1e-4, 1, 40)
"""The errors on which a user's metric is probed, as fractions of the step from row to row."""


@dataclass(frozen=True)
class Procedure:
    """The tuning and fitting settings, without the data. They can be sent to another process."""

    options: Options
    swarm_rules: str
    """The update equations of the swarms that weight the trees: "published" or "improved"."""
    folds: int
    rivals: dict[str, BaseEstimator]
    """Unfitted, by name: the untuned forest, the `field_models` and the user's rivals."""

    @classmethod
    def of(cls, plan: Plan) -> Self:
        options = plan.options
        untuned = {UNTUNED: untuned_forest(options.seed, options.jobs)}
        rivals = untuned | field_models(plan) | _user_rivals(options)
        return cls(options, plan.swarm_rules, plan.folds, rivals)

    def tuner(self, train: Records) -> ForestTuner:
        return ForestTuner(
            train.X,
            train.y,
            train.groups,
            folds=min(self.folds, len(np.unique(train.groups))),
            seed=self.options.seed,
            space=self.options.space,
            # A swarm that proposes trials has its own default, unlike one that weights trees.
            sampler_rules=self.options.swarm_rules or "improved",
            weighting=self.options.method_of(self.options.weighting),
            **self._forest_settings(),
        )

    def forest(self, params: Params, weighting: Method) -> WeightedForestRegressor:
        """An unfitted forest with a trial's `params`."""
        settings = {**params, **self._forest_settings(), "random_state": self.options.seed}
        return WeightedForestRegressor(weighting=weighting, **settings)

    def _forest_settings(self) -> dict[str, Any]:
        return {
            "forest": self.options.forest,  # its kind: "published" or "mixed"
            "swarm_size": self.options.swarm_size,
            "iterations": self.options.iterations,
            "rules": self.swarm_rules,
            "max_samples": MAX_BOOTSTRAP_ROWS,
            "n_jobs": self.options.jobs,
        }


class Training:
    """A `Procedure` started on some training rows. Workers fit the rivals during tuning."""

    def __init__(self, procedure: Procedure, train: Records, cores: SpareCores) -> None:
        self.procedure, self.train = procedure, train
        self.tuner = procedure.tuner(train)
        self.rival_fit_tasks, self._rival_fold_tasks = {}, {}
        for name, model in procedure.rivals.items():
            self.rival_fit_tasks[name] = cores.start(partial(fitted_copy, model, train))
            calls = [partial(_predict_fold, model, train, split) for split in self.tuner.splits]
            self._rival_fold_tasks[name] = [cores.start(call) for call in calls]

    def fold_predictions(self, rival: str) -> list[Floats]:
        """A rival's predictions of each fold, from a fit on the other folds."""
        return [task.result() for task in self._rival_fold_tasks[rival]]

    def fold_scores(self, predictions: list[Floats], metric: Metric = rmse) -> Floats:
        """Each fold's score, given each fold's predictions."""
        measured = [self.train.y[held_out_rows] for _, held_out_rows in self.tuner.splits]
        # A user's metric gets copies, since it might change its arguments.
        return np.array(list(map(metric, measured, map(np.copy, predictions))))

    def tune_in_memory(self, n_trials: int, sampler: str | None = None) -> "Tuned":
        """Tune without storing the trials, by default with the sampler in the options."""
        options = self.procedure.options
        trials = self.tuner.run_in_memory(n_trials, sampler or options.sampler, options.seed)
        return Tuned(self, trials)


@dataclass(frozen=True)
class Tuned:
    """The finished trials of a `Training`, and the forest with the best trial's settings."""

    training: Training
    trials: list[FrozenTrial]

    @property
    def params(self) -> Params:
        return best_trial(self.trials).params

    @cached_property
    def forest(self) -> WeightedForestRegressor:
        """The forest on all the training rows, with equal weights, ready to be reweighted."""
        forest = self.training.procedure.forest(self.params, "uniform")
        return fitted_copy(forest, self.training.train)

    def fit_weighted_forest(self) -> WeightedForestRegressor:
        """The forest on all the training rows, with the weighting that it was tuned under."""
        forest = self.training.procedure.forest(self.params, self.training.tuner.weighting)
        return fitted_copy(forest, self.training.train)

    @cached_property
    def fold_params(self) -> list[Params]:
        """For each fold, the settings of the trial with the least error on the other folds.

        This makes the CV error less optimistic than the best trial's.
        """
        return self.training.tuner.params_best_on_other_folds(self.trials)


def untuned_forest(seed: int, n_jobs: int | None = 1) -> WeightedForestRegressor:
    """scikit-learn's default forest but for `MAX_BOOTSTRAP_ROWS`, in a class that can be saved."""
    return WeightedForestRegressor(
        weighting="uniform", random_state=seed, n_jobs=n_jobs, max_samples=MAX_BOOTSTRAP_ROWS
    )


def field_models(plan: Plan) -> dict[str, Any]:
    """The unfitted models of the study's field of engineering, such as blasting, by name."""
    return plan.study.field().models(plan.records.schema, plan.options.seed, plan.options.jobs)


def fingerprint_additions(plan: Plan) -> dict[str, str]:
    """Probe each of the user's additions, using no test row. Returns a digest of each output."""
    options = plan.options
    # MLflow's tags call the parent of the models' runs "study".
    reserved_names = [*WEIGHTINGS, *field_models(plan), UNTUNED, "study"]
    refuse_taken_names([*options.rivals, *options.weightings], reserved_names)
    refuse_taken_names(options.rivals, options.weightings)
    refuse_taken_names(options.metrics, [*METRIC_LABELS, *METRIC_LABELS.values()])
    digests = {}
    for name, rival in _user_rivals(options).items():
        output_digest = _probe_digest(f"rival {name}", partial(_probe_rival, rival, plan))
        # Some settings, such as a depth limit, change a larger fit without changing the probe's.
        settings = {key: str(value) for key, value in scalar_settings(rival).items()}
        digests[f"rival {name}"] = fingerprint(output_digest, settings)[:8]
    for name, swarm in options.weightings.items():
        if not (isinstance(swarm, type) and issubclass(swarm, Swarm)):
            raise InputError(f"The weighting {name!r} must be a subclass of wrf.swarms.Swarm.")
        probe = partial(swarm_trace, swarm, options.swarm_size, options.iterations)
        digests[f"weighting {name}"] = _probe_digest(f"weighting {name}", probe)
    for name, metric in options.metrics.items():
        probe = partial(_probe_metric, metric, plan.train.y)
        digests[f"metric {name}"] = _probe_digest(f"metric {name}", probe)
    return digests


def refuse_taken_names(names: Collection[str], taken_names: Collection[str]) -> None:
    """Refuse a name that is taken, since one model or metric would then hide another."""
    if clashes := [name for name in names if name in taken_names]:
        raise InputError(f"The name {clashes[0]!r} is taken in this study. Give yours another.")


def scalar_settings(estimator: BaseEstimator) -> dict[str, object]:
    """The estimator's parameters that are text, numbers or None."""
    settings = estimator.get_params().items()
    return {key: value for key, value in settings if isinstance(value, str | Real | None)}


def _predict_fold(model: BaseEstimator, train: Records, split: Split) -> Floats:
    fitting_rows, held_out_rows = split
    return fitted_copy(model, train.take(fitting_rows)).predict(train.take(held_out_rows).X)


def _user_rivals(options: Options) -> dict[str, EncodingRegressor]:
    """The user's rivals, unfitted. Each `random_state` that is None takes the study's seed."""
    rivals = {}
    for name, rival in options.rivals.items():
        if not all(hasattr(rival, each) for each in ("fit", "predict", "get_params")):
            raise InputError(f"The rival {name!r} must be a scikit-learn regressor, not {rival!r}.")
        if isinstance(rival, type):
            raise InputError(f"The rival {name!r} is a class. Write {rival.__name__}() instead.")
        unset_params = [key for key, value in rival.get_params().items() if value is None]
        seeds = {key: options.seed for key in unset_params if key.endswith("random_state")}
        rivals[name] = EncodingRegressor(clone(rival).set_params(**seeds))
    return rivals


def _probe_digest(addition_name: str, probe: Callable[[], Floats]) -> str:
    try:
        output = probe()
    except Exception as failure:
        raise InputError(f"The {addition_name} failed when it was tried: {failure!r}") from failure
    # Single precision hides the rounding that depends on the order in which threads add.
    return fingerprint(output.astype(np.float32))[:8]


def _probe_rival(rival: EncodingRegressor, plan: Plan) -> Floats:
    """Fit on all folds but the first, and predict every training row.

    The rows left out of the fit are included, since many settings show only on unseen rows.
    """
    train = plan.train
    fitting_rows, _ = k_folds(train.groups, plan.folds, plan.options.seed)[0]
    predicted = fitted_copy(rival, train.take(fitting_rows)).predict(train.X)
    if predicted.shape != train.y.shape or not np.isfinite(predicted).all():
        raise InputError("It must predict one finite number for each row.")
    return predicted


def _probe_metric(metric: Metric, y: Floats) -> Floats:
    """The metric on errors of many sizes, so that editing a threshold in it changes the hash."""
    errors = np.roll(y, 1) - y  # from predicting each row by the row before it
    return np.array([float(metric(y.copy(), y + scale * errors)) for scale in _PROBE_ERROR_SCALES])
