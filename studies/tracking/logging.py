"""What a study logs: a run of its own, and a run for each model."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from studies.report.page import Report
from studies.tracking.model_images import Images
from studies.tracking.serving import ServedPredictor, parameters_of
from studies.training.choice import Outcome
from studies.training.compare import Comparison
from studies.training.plan import Plan
from studies.training.scoring import Scored
from wrf.data.arrays import Floats
from wrf.paths import full_path
from wrf.plots.colours import colour_of
from wrf.saving.archive import save_model
from wrf.tables import write_csv
from wrf.text import distinct_names
from wrf.tracking.descriptions import as_typed
from wrf.tracking.models import Interface, Pyfunc
from wrf.tracking.runs import Dataset, Run, StudyRuns, describe_dataset
from wrf.tuning.trials import best_trial

# JOINED model_runs: The run of each model that was scored, and that of the model for use.

FOR_USE = "model for use"
_LOADER = "studies.model_file"
_MOST_STEPS = 50
_EXAMPLE_ROWS = 3


def scores_of(model: Scored) -> dict[str, float]:
    scores = {"cv": model.cv, "train": model.train, "test": model.test}
    return {f"{part}_{key}": value for part in scores for key, value in scores[part].items()}


def scored_interface(plan: Plan) -> Interface:
    """That of every model that was scored."""
    return Interface(_LOADER, _example(plan), {"prediction": float})


def scored_run(
    outcome: Outcome, name: str, model: Scored, images: Images, interface: Interface
) -> Run:
    """Its scores and files, and its marks if it is the chosen or the answering model."""
    is_compared, is_weighting = name in outcome.models, model.convergence is not None
    marks = {"chosen": name == outcome.chosen, "answering": name == outcome.answering}
    run = Run(
        name,
        as_typed(model.description),
        {"model": name, **model.params},
        scores_of(model),
        tags={
            "kind": "model",
            **{mark: str(holds).lower() for mark, holds in marks.items()},
            "mark": ", ".join(mark for mark, holds in marks.items() if holds),
            "mlflow.runColor": colour_of(name),
        },
        write_artifacts=partial(_write_files, outcome, name, model, images),
    )
    if model.convergence is not None:
        run = replace(run, curves=_curves(outcome, model, model.convergence))
    if is_compared and model.convergence is not None:
        run = replace(run, tags={**run.tags, "weighting": _sort_of(name, model.convergence)})
    if (is_compared or is_weighting) and model.storable:
        run = replace(run, model=Pyfunc(partial(save_model, model.model), interface))
    return run


def for_use_run(outcome: Outcome, model_path: Path) -> Run:
    """`model_path` is the saved model for use."""
    plan, predictor = outcome.plan, outcome.predictor
    example = _example(plan).drop(columns=list(plan.records.schema.derived))
    outputs = ServedPredictor(predictor, plan.study.layout).usual_columns(example)
    interface = Interface(
        _LOADER,
        example,
        outputs,
        any_columns=True,
        parameters=parameters_of(plan.study, predictor),
        settings={"study": plan.study.name},
        with_wheel=True,
    )
    pyfunc = Pyfunc(partial(shutil.copyfile, model_path), interface)
    about = "The model that answers questions. Its source run says how to load it."
    return Run(
        FOR_USE, about, {"refitted": outcome.answering}, tags={"kind": "for use"}, model=pyfunc
    )


def _sort_of(weighting: str, convergence: Floats) -> str:
    if weighting == "uniform":
        return "equal"
    return "search" if weighting == "exact" or len(convergence) > 1 else "rule"


def _example(plan: Plan) -> pd.DataFrame:
    """The records' first rows, among those with the fewest gaps."""
    X = plan.records.X
    fullest = np.argsort(X.isna().sum(axis=1).to_numpy(), kind="stable")
    return X.iloc[fullest[:_EXAMPLE_ROWS]].reset_index(drop=True)


def _curves(outcome: Outcome, model: Scored, convergence: Floats) -> dict[str, dict[int, float]]:
    if len(convergence) == 1:
        # A rule searches nothing, so it is a level line as long as the searches.
        lengths = (len(m.convergence) for m in outcome.models.values() if m.convergence is not None)
        fitness = dict.fromkeys((0, max(lengths) - 1), float(convergence[0]))
    else:
        steps = np.unique(np.linspace(0, len(convergence) - 1, _MOST_STEPS).round()).astype(int)
        fitness = {int(step): float(convergence[step]) for step in steps}
    return {
        "fitness": fitness,
        "gap_to_exact": {step: value - outcome.optimum for step, value in fitness.items()},
        "weight": dict(enumerate(np.sort(model.weights.to_numpy())[::-1], start=1)),
    }


def _write_files(outcome: Outcome, name: str, model: Scored, images: Images, folder: Path) -> None:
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
    if "weights" in images:
        table = model.weights.rename_axis("member").reset_index(name="weight")
        write_csv(table, folder / "weights.csv")
    for file, image in images.items():
        (folder / f"{file}.png").write_bytes(image.result()[name])


# JOINED logging: What a study logs: a run of its own, and a run for each model.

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
