"""What a study logs: a parent run, a run for each model, and a light run for each trial."""

import json
import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from studies.papers.comparison import Comparison
from studies.report.model_figures import parts
from studies.report.page import Report
from studies.training.choice import Outcome
from studies.training.scoring import Scored
from wrf.identity import fingerprint
from wrf.plots import fits, searches, weights
from wrf.plots.style import png
from wrf.saving.archive import save_model
from wrf.tables import write_csv
from wrf.tracking.pyfunc import write_pyfunc
from wrf.tracking.runs import Run, StudyRuns
from wrf.tuning.trials import best_trial

FOR_USE = "model for use"
_LOADER = "studies.model_file"
_MOST_STEPS = 120


def log_study(
    runs: StudyRuns,
    outcome: Outcome,
    found: Comparison | None,
    report: Report,
    model_path: Path,
    revision: str,
) -> dict[str, str]:
    """Log whatever is not there yet. Returns the run ids of `study` and of each model."""
    plan, schema = outcome.plan, outcome.plan.records.schema
    shared = {
        "data_fingerprint": plan.identity["data"],
        "rows": len(plan.records),
        "target": schema.target,
        "inputs": json.dumps(schema.inputs, ensure_ascii=False),
        "group": schema.group,
        **{key: plan.identity[key] for key in ("folds", "seed", "test_size")},
    }
    about = "The study. Its report is under Artifacts; its models and trials are nested below it."
    settings = {f"search_{k}": v for k, v in plan.identity.items() if k not in shared}
    parent = runs.ensure("study", "1", None, Run(plan.name, about, shared | settings))
    _log_trials(runs, outcome, parent)

    runs.supersede("model/", revision)
    ids = {"study": parent}
    for name, model in (outcome.models | (found.models if found else {})).items():
        run = Run(
            name,
            model.description,
            {"model": name, **shared, **model.params},
            _metrics(model),
            _curves(model, outcome.optimum),
            {"kind": "model", "chosen": str(name == outcome.chosen).lower()},
            partial(_write_model_files, outcome, name, model),
        )
        ids[name] = runs.ensure(f"model/{name}", revision, parent, run)
    for_use = Run(
        FOR_USE,
        f"The chosen model ({outcome.chosen}), refitted on all rows, with its bound.",
        {"refitted": outcome.chosen, **shared},
        tags={"kind": "for use"},
        write_artifacts=lambda to: write_pyfunc(to / "model", model_path, _LOADER),
    )
    ids[FOR_USE] = runs.ensure(f"model/{FOR_USE}", revision, parent, for_use)
    runs.add("study", _conclusions(outcome, report))
    return ids


def _log_trials(runs: StudyRuns, outcome: Outcome, parent: str) -> None:
    about = "One run for each Optuna trial: its settings, and its mean RMSE over the folds."
    tuning = runs.ensure(
        "tuning", "1", parent, Run("tuning trials", about, tags={"kind": "tuning"})
    )
    for trial in outcome.trials:
        run = Run(
            f"trial {trial.number}",
            params=trial.params,
            metrics={"cv_rmse": trial.values[0]},
            tags={"kind": "trial"},
        )
        runs.ensure(f"trial/{trial.number}", fingerprint(trial.params)[:8], tuning, run)


def _conclusions(outcome: Outcome, report: Report) -> Run:
    errors = np.array([trial.values[0] for trial in outcome.trials])
    (_, overall), *bands = zip(outcome.coverage["where"], outcome.coverage["coverage"], strict=True)
    coverage = {"coverage": overall, **{_coverage_key(where): share for where, share in bands}}
    best = {f"best_{name}": value for name, value in best_trial(outcome.trials).params.items()}
    return Run(
        outcome.plan.name,
        metrics={"trials": len(errors), **best, **coverage},
        curves={
            "trial_cv_rmse": dict(enumerate(errors)),
            "best_cv_rmse": dict(enumerate(np.minimum.accumulate(errors))),
        },
        tags={"kind": "study", "chosen": outcome.chosen},
        write_artifacts=report.write,
    )


def _coverage_key(where: str) -> str:
    # MLflow allows few characters in a metric's name, and `where` holds users' text.
    return f"coverage/{re.sub(r'[^a-z0-9.]+', '_', where.lower())[:150]}".rstrip("_.")


def _metrics(model: Scored) -> dict[str, float]:
    scores = {"cv": {"rmse": model.cv_rmse}, "train": model.train, "test": model.test}
    return {f"{part}_{key}": value for part in scores for key, value in scores[part].items()}


def _curves(model: Scored, optimum: float) -> dict[str, dict[int, float]]:
    if model.convergence is None:
        return {}
    steps = np.unique(np.linspace(0, len(model.convergence) - 1, _MOST_STEPS).round()).astype(int)
    fitness = {int(step): float(model.convergence[step]) for step in steps}
    return {"fitness": fitness, "gap_to_exact": {k: v - optimum for k, v in fitness.items()}}


def _write_model_files(outcome: Outcome, name: str, model: Scored, folder: Path) -> None:
    plan, records = outcome.plan, outcome.plan.measured
    held = np.isin(np.arange(len(records)), plan.split[1])
    predictions = {
        "line": records.lines,
        "group": records.groups,
        "split": np.where(held, "test", "train"),
        "measured": records.y,
        "predicted": model.predicted,
    }
    write_csv(pd.DataFrame(predictions), folder / "predictions.csv")
    target = records.schema.label(records.schema.target)
    figures = {
        "measured_vs_predicted": fits.measured_against_predicted(parts(plan, model), target),
        "residuals": fits.residuals_by_sample(parts(plan, model), target),
    }
    if model.convergence is not None:
        figures["convergence"] = searches.convergence({name: model.convergence}, outcome.optimum)
    if model.convergence is not None or name in outcome.models:
        draw = weights.member_weights if model.convergence is None else weights.tree_weights
        figures["weights"] = draw(model.weights)
        table = model.weights.rename_axis("member").reset_index(name="weight")
        write_csv(table, folder / "weights.csv")
        with TemporaryDirectory() as aside:
            save_model(model.model, Path(aside, "model.zip"))
            write_pyfunc(folder / "model", Path(aside, "model.zip"), _LOADER)
    for file, figure in figures.items():
        figure.suptitle(name)  # MLflow sets runs' figures side by side without their names
        (folder / f"{file}.png").write_bytes(png(figure))
