"""What a study logs: a run of its own, and a run for each model."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np

from studies.papers.comparison import Comparison
from studies.report.page import Report
from studies.tracking.model_images import Images
from studies.tracking.model_runs import (
    FOR_USE,
    for_use_run,
    scored_interface,
    scored_run,
    scores_of,
)
from studies.training.choice import Outcome
from studies.training.plan import Plan
from wrf.names import distinct_names
from wrf.paths import full_path
from wrf.tracking.datasets import Dataset, describe_dataset
from wrf.tracking.runs import Run, StudyRuns
from wrf.tuning.trials import best_trial

__all__ = ["FOR_USE", "log_study"]


def log_study(
    runs: StudyRuns,
    outcome: Outcome,
    found: Comparison | None,
    report: Report,
    images: dict[str, Images],
    model_path: Path,
    revision: str,
) -> dict[str, str]:
    """Log whatever is not there yet. Returns the run ids of `study` and of each model."""
    plan = outcome.plan
    shared, dataset = _shared_params(plan), _dataset(plan)
    settings = {f"search_{k}": v for k, v in plan.identity.items() if k not in shared}
    parent = runs.ensure("study", "1", None, Run(plan.name, params=shared | settings))
    for slots in ("tuning", "trial/"):  # format 1 kept them among the studies
        runs.supersede(slots)

    runs.supersede("model/", revision)
    models = outcome.models | (found.models if found else {})
    interface = scored_interface(plan)
    children = [
        scored_run(outcome, name, model, images[name], interface) for name, model in models.items()
    ]
    ids = {"study": parent}
    for run in [*children, for_use_run(outcome, model_path)]:
        whole = replace(run, params={**shared, **run.params}, dataset=dataset)
        ids[run.name] = runs.ensure(f"model/{run.name}", revision, parent, whole)
    runs.add("study", replace(_conclusions(outcome, report), dataset=dataset))
    return ids


def _shared_params(plan: Plan) -> dict[str, object]:
    schema = plan.records.schema
    return {
        "data_fingerprint": plan.identity["data"],
        "rows": len(plan.records),
        "target": schema.target,
        "inputs": json.dumps(schema.inputs, ensure_ascii=False),
        "group": schema.group,
        **{key: plan.identity[key] for key in ("folds", "seed", "test_size")},
    }


def _dataset(plan: Plan) -> Dataset:
    records = plan.records
    table = records.X.assign(**{records.schema.target: records.y})
    file = full_path(plan.data_path) if plan.data_path else None
    return describe_dataset(records.source, plan.identity["data"][:8], table, file)


def _conclusions(outcome: Outcome, report: Report) -> Run:
    metrics = {"trials": len(outcome.trials), **_coverage(outcome)}
    tags, curves = {"kind": "study", "answering": outcome.answering}, {}
    if outcome.models:
        metrics |= scores_of(outcome.models[outcome.chosen])
        tags["chosen"] = outcome.chosen
    if outcome.trials:
        metrics |= {f"best_{k}": value for k, value in best_trial(outcome.trials).params.items()}
        errors = np.array([trial.values[0] for trial in outcome.trials])
        curves["trial_cv_rmse"] = dict(enumerate(errors))
        curves["best_cv_rmse"] = dict(enumerate(np.minimum.accumulate(errors)))
    name = outcome.plan.name
    return Run(name, metrics=metrics, curves=curves, tags=tags, write_artifacts=report.write)


def _coverage(outcome: Outcome) -> dict[str, float]:
    """The first row is of all the held-out rows. The others' names hold users' text."""
    if outcome.coverage.empty:
        return {}
    (_, overall), *bands = zip(outcome.coverage["where"], outcome.coverage["coverage"], strict=True)
    names = distinct_names(where for where, _ in bands)
    return {"coverage": overall, **{f"coverage/{names[where]}": share for where, share in bands}}
