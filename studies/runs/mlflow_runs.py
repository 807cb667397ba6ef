"""What a study logs to MLflow: a run of its own, a run for each model, and one for each trial."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial

from studies.legacy.homes import supersede_nested_trials
from studies.runs.figures import Images
from studies.runs.mlflow_pages import escape_markdown
from studies.runs.plan import Plan
from studies.runs.scoring import Outcome, Scored
from studies.runs.sections import Report
from studies.runs.serving import ServedPredictor, parameters_of
from wrf.identity import fingerprint
from wrf.parallel import SpareCores, Task
from wrf.paths import full_path
from wrf.plots.style import colour_of
from wrf.saving.archive import save_model
from wrf.tables import write_csv
from wrf.text import distinct_names
from wrf.tracking.models import Interface, Pyfunc
from wrf.tracking.runs import Dataset, Place, Run, StudyRuns, describe_dataset, live_runs
from wrf.tracking.session import mlflow_session
from wrf.tuning.trials import best_trial
from wrf.typing import Floats

FOR_USE = "model for use"
_LOADER = "studies.model_file"
_MOST_STEPS = 50
"""The most points that are logged of a convergence curve."""
_EXAMPLE_ROWS = 3
_BEST_TRIAL = {"best": "true", "mlflow.runColor": "#D55E00"}
_OTHER_TRIAL = {"best": "false", "mlflow.runColor": "#A6C8E0"}


def log_study(
    runs: StudyRuns,
    outcome: Outcome,
    models: dict[str, Scored],
    report: Report,
    images: dict[str, Images],
    model_path: Path,
    revision: str,
) -> dict[str, str]:
    """Log whatever is not there yet. Returns the run ids of `study` and of each model, by name.

    `model_path` is the file of the saved model for use.
    """
    plan = outcome.plan
    shared, dataset = _shared_params(plan), _dataset(plan)
    settings = {f"search_{k}": v for k, v in plan.identity.items() if k not in shared}
    parent = runs.ensure("study", "1", None, Run(plan.name, params=shared | settings))
    supersede_nested_trials(runs)
    runs.supersede("model/", revision)
    interface = Interface(_LOADER, _example(plan), {"prediction": float})
    children = [_model_run(outcome, name, models[name], images[name], interface) for name in models]
    ids = {"study": parent}
    for run in [*children, _for_use_run(outcome, model_path)]:
        whole = replace(run, params={**shared, **run.params}, dataset=dataset)
        ids[run.name] = runs.ensure(f"model/{run.name}", revision, parent, whole)
    runs.add("study", replace(_study_run(outcome, report), dataset=dataset))
    return ids


def start_logging_trials(
    cores: SpareCores, place: Place, trials: list[FrozenTrial]
) -> Task[set[str]]:
    """Log the trials that are not there yet, and mark the best. The task gives their run ids.

    A hundred trials take as long as all the other runs, so another process logs them meanwhile.
    """
    return cores.start(partial(_log_trials, place, trials), first=True)


def _log_trials(place: Place, trials: list[FrozenTrial]) -> set[str]:
    if not trials:
        return set()
    with mlflow_session():
        runs, ids = StudyRuns(place), {}
        for trial in trials:
            error, tags = trial.values[0], {"kind": "trial", **_OTHER_TRIAL}
            run = Run(f"trial {trial.number}", "", trial.params, {"cv_rmse": error}, tags=tags)
            revision = fingerprint(trial.params, error)[:8]
            ids[trial.number] = runs.ensure(f"trial/{trial.number}", revision, None, run)
        best = ids[best_trial(trials).number]
        for marked in runs.search(f"{live_runs(place.study_id)} and tags.best = 'true'"):
            if marked.info.run_id != best:
                runs.relabel(marked, None, _OTHER_TRIAL)
        runs.relabel(runs.client.get_run(best), "best", _BEST_TRIAL)
        return runs.run_ids()


def _study_run(outcome: Outcome, report: Report) -> Run:
    metrics = {"trials": len(outcome.trials), **_coverage(outcome)}
    tags, curves = {"kind": "study", "answering": outcome.answering}, {}
    if outcome.models:
        metrics |= _scores(outcome.models[outcome.chosen])
        metrics["answering_test_rmse"] = outcome.models[outcome.answering].test["rmse"]
        tags["chosen"] = outcome.chosen
    if outcome.trials:
        metrics |= {f"best_{k}": value for k, value in best_trial(outcome.trials).params.items()}
        errors = np.array([trial.values[0] for trial in outcome.trials])
        curves["trial_cv_rmse"] = dict(enumerate(errors))
        curves["best_cv_rmse"] = dict(enumerate(np.minimum.accumulate(errors)))
    name = outcome.plan.name
    return Run(name, metrics=metrics, curves=curves, tags=tags, write_artifacts=report.write)


def _coverage(outcome: Outcome) -> dict[str, float]:
    """The bound's coverage as metrics: of all held-out rows, and then of each part of them."""
    if outcome.coverage.empty:
        return {}
    (_, overall), *bands = zip(outcome.coverage["where"], outcome.coverage["coverage"], strict=True)
    names = distinct_names(where for where, _ in bands)
    return {"coverage": overall, **{f"coverage/{names[where]}": share for where, share in bands}}


def _model_run(
    outcome: Outcome, name: str, model: Scored, images: Images, interface: Interface
) -> Run:
    marks = {"chosen": name == outcome.chosen, "answering": name == outcome.answering}
    tags = {
        "kind": "model",
        **{mark: str(holds).lower() for mark, holds in marks.items()},
        "mark": ", ".join(mark for mark, holds in marks.items() if holds),
        "mlflow.runColor": colour_of(name),
    }
    # Of the models that `compare` adds, only the weightings are saved, and none joins the views.
    curves, of_plain_run = {}, name in outcome.models
    if model.convergence is not None:
        curves = _curves(outcome, model, model.convergence)
        if of_plain_run:
            tags["weighting"] = _kind_of_weighting(name, model.convergence)
    is_saved = model.storable and (of_plain_run or model.convergence is not None)
    return Run(
        name,
        escape_markdown(model.description),
        {"model": name, **model.params},
        _scores(model),
        curves,
        tags,
        partial(_write_files, outcome.plan, name, model, images),
        model=Pyfunc(partial(save_model, model.model), interface) if is_saved else None,
    )


def _for_use_run(outcome: Outcome, model_path: Path) -> Run:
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


def _kind_of_weighting(weighting: str, convergence: Floats) -> str:
    """The tag by which the `weightings` view selects and sorts its runs."""
    if weighting == "uniform":
        return "equal"
    return "search" if weighting == "exact" or len(convergence) > 1 else "rule"


def _example(plan: Plan) -> pd.DataFrame:
    """The records' first rows, among those with the fewest gaps."""
    X = plan.records.X
    fullest = np.argsort(X.isna().sum(axis=1).to_numpy(), kind="stable")
    return X.iloc[fullest[:_EXAMPLE_ROWS]].reset_index(drop=True)


def _curves(outcome: Outcome, model: Scored, convergence: Floats) -> dict[str, dict[int, float]]:
    """A weighting's fitness by generation, and its weights from the largest down."""
    if len(convergence) == 1:
        # Weights from a formula have one fitness, shown as a level line as long as the searches.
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


def _write_files(plan: Plan, name: str, model: Scored, images: Images, folder: Path) -> None:
    """Write a model's predictions, weights and figures as the artifacts of its run."""
    records = plan.measured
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


def _scores(model: Scored) -> dict[str, float]:
    scores = {"cv": model.cv, "train": model.train, "test": model.test}
    return {f"{part}_{key}": value for part in scores for key, value in scores[part].items()}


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
