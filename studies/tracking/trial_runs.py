"""A light run for each tuning trial, with the best one marked."""

from optuna.trial import FrozenTrial

from wrf.identity import fingerprint
from wrf.tracking.runs import Run, StudyRuns, relabel
from wrf.tuning.trials import best_trial

_BEST = {"best": "true", "mlflow.runColor": "#D55E00"}
_OTHER = {"best": "false", "mlflow.runColor": "#A6C8E0"}


def log_trials(runs: StudyRuns, trials: list[FrozenTrial]) -> None:
    """Log those that are not there yet, and move the mark to the best."""
    if not trials:
        return
    slots = {}
    for trial in trials:
        run = Run(
            f"trial {trial.number}",
            params=trial.params,
            metrics={"cv_rmse": trial.values[0]},
            tags={"kind": "trial", **_OTHER},
        )
        revision = fingerprint(trial.params, trial.values[0])[:8]
        slots[f"trial/{trial.number}"] = (revision, run)
    best = runs.ensure_plain(slots)[f"trial/{best_trial(trials).number}"]
    for marked in runs.search(f"{runs.live} and tags.best = 'true'"):
        if marked.info.run_id != best:
            relabel(runs.client, marked, None, _OTHER)
    relabel(runs.client, runs.client.get_run(best), "best", _BEST)
