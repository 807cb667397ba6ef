"""A light run for each tuning trial, with the best one marked."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from optuna.trial import FrozenTrial

from wrf.identity import fingerprint
from wrf.processes import SpareCores, Task
from wrf.tracking.runs import Place, Run, StudyRuns, relabel
from wrf.tracking.session import mlflow_session
from wrf.tuning.trials import best_trial

_BEST = {"best": "true", "mlflow.runColor": "#D55E00"}
_OTHER = {"best": "false", "mlflow.runColor": "#A6C8E0"}


@dataclass(frozen=True)
class _Trial:
    number: int
    params: Mapping[str, object]
    cv_rmse: float


def start_logging_trials(
    cores: SpareCores, place: Place, trials: list[FrozenTrial]
) -> Task[set[str]]:
    """Log those that are not there yet, and move the mark to the best. It gives their run ids.

    A hundred trials take as long as all the other runs, so another process logs them meanwhile.
    """
    plain = [_Trial(trial.number, trial.params, trial.values[0]) for trial in trials]
    best = best_trial(trials).number if trials else None
    return cores.start(partial(_log_trials, place, plain, best), first=True)


def _log_trials(place: Place, trials: list[_Trial], best: int | None) -> set[str]:
    if best is None:
        return set()
    with mlflow_session():
        runs, ids = StudyRuns(place), {}
        for trial in trials:
            run = Run(
                f"trial {trial.number}",
                params=trial.params,
                metrics={"cv_rmse": trial.cv_rmse},
                tags={"kind": "trial", **_OTHER},
            )
            revision = fingerprint(trial.params, trial.cv_rmse)[:8]
            ids[trial.number] = runs.ensure(f"trial/{trial.number}", revision, None, run)
        for marked in runs.search(f"{runs.live} and tags.best = 'true'"):
            if marked.info.run_id != ids[best]:
                relabel(runs.client, marked, None, _OTHER)
        relabel(runs.client, runs.client.get_run(ids[best]), "best", _BEST)
        return runs.run_ids()
