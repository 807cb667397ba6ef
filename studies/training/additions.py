"""A researcher's own rivals, swarms and metrics: checked before a run, and told apart by results.

Code has no name that changes when it is edited. So each addition is tried once, and a study is
scored again whenever one of them behaves differently.
"""

from collections.abc import Callable, Collection
from functools import partial
from numbers import Real
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.base import BaseEstimator, clone

from studies.spec.options import Metric
from studies.training.plan import Plan
from wrf.choices import UNTUNED, WEIGHTINGS
from wrf.data.arrays import Floats
from wrf.data.encoding import OwnRegressor
from wrf.data.splits import k_folds
from wrf.errors import InputError
from wrf.identity import fingerprint
from wrf.metrics import HIGHER_IS_BETTER
from wrf.saving.archive import save_model
from wrf.swarms import Swarm
from wrf.weights import swarm_trace

_ERROR_SHARES = np.geomspace(1e-4, 1, 40)


def own_rivals(plan: Plan) -> dict[str, OwnRegressor]:
    """Unfitted. Each `random_state` that was left open takes the study's seed."""
    rivals = {}
    for name, given in plan.options.rivals.items():
        if not all(hasattr(given, each) for each in ("fit", "predict", "get_params")):
            raise InputError(f"The rival {name!r} must be a scikit-learn regressor, not {given!r}.")
        if isinstance(given, type):
            raise InputError(f"The rival {name!r} is a class. Write {given.__name__}() instead.")
        settings = given.get_params()
        open_seeds = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
        seeded = clone(given).set_params(**dict.fromkeys(open_seeds, plan.options.seed))
        rivals[name] = OwnRegressor(seeded)
    return rivals


def fingerprint_additions(plan: Plan) -> dict[str, str]:
    """Try each addition on the training rows alone. Returns a digest of what each gave."""
    options, train = plan.options, plan.train
    ours = plan.study.field().models(train.schema, options.seed, options.jobs)
    refuse_names([*options.rivals, *options.weightings], [*WEIGHTINGS, *ours, UNTUNED, "study"])
    refuse_names(options.rivals, options.weightings)
    refuse_names(options.metrics, HIGHER_IS_BETTER)
    digests = {}
    for name, rival in own_rivals(plan).items():
        tried = _tried(f"rival {name}", partial(_predictions, rival, plan))
        digests[f"rival {name}"] = fingerprint(tried, _plain_settings(rival))[:8]
    for name, swarm in options.weightings.items():
        if not (isinstance(swarm, type) and issubclass(swarm, Swarm)):
            raise InputError(f"The weighting {name!r} must be a subclass of wrf.swarms.Swarm.")
        search = partial(swarm_trace, swarm, options.swarm_size, options.iterations)
        digests[f"weighting {name}"] = _tried(f"weighting {name}", search)
    for name, metric in options.metrics.items():
        digests[f"metric {name}"] = _tried(f"metric {name}", partial(_measure, metric, train.y))
    return digests


def refuse_names(given: Collection[str], taken: Collection[str]) -> None:
    """Two models or metrics of one name would hide each other."""
    if clashes := [name for name in given if name in taken]:
        raise InputError(f"The name {clashes[0]!r} is taken in this study. Give yours another.")


def can_be_saved(model: BaseEstimator) -> bool:
    """A saved model holds no code, so a class from outside scikit-learn needs a tag."""
    with TemporaryDirectory() as folder:
        try:
            save_model(model, Path(folder, "model.zip"))
        except InputError:
            return False
    return True


def _tried(what: str, attempt: Callable[[], Floats]) -> str:
    try:
        result = attempt()
    except Exception as failure:
        raise InputError(f"The {what} failed when it was tried: {failure!r}") from failure
    # In single precision, so that the order of a sum over threads does not count as an edit.
    return fingerprint(result.astype(np.float32))[:8]


def _predictions(rival: OwnRegressor, plan: Plan) -> Floats:
    """Of rows seen and unseen, since many models repeat the seen ones whatever their settings."""
    train = plan.train
    fitted_rows, _ = k_folds(train.groups, plan.folds, plan.options.seed)[0]
    seen = train.take(fitted_rows)
    predicted = rival.fit(seen.X, seen.y, groups=seen.groups).predict(train.X)
    if predicted.shape != train.y.shape or not np.isfinite(predicted).all():
        raise InputError("It must predict one finite number for each row.")
    return predicted


def _plain_settings(rival: OwnRegressor) -> dict[str, str]:
    """A limit, such as a depth, may bind on the other rows and not on those that were tried."""
    settings = rival.get_params().items()
    return {key: str(value) for key, value in settings if isinstance(value, str | Real | None)}


def _measure(metric: Metric, y: Floats) -> Floats:
    """On errors of many sizes, so that a change of tolerance shows."""
    errors = np.roll(y, 1) - y
    return np.array([float(metric(y.copy(), y + share * errors)) for share in _ERROR_SHARES])
