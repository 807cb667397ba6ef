"""What a study logs to MLflow: a parent run, a run for each model, and a run for each trial.

In this module a run is always an MLflow run. The model for use is the one that answers questions,
refitted on all rows. The chosen model is the one with the least cross-validated error. A weighting
is a way to weight the forest's trees, and its fitness is the penalised training error.

A study's revision is a digest of all that its results are made from. A model's run of an earlier
revision is superseded: it stays in MLflow, marked as such.
"""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial

from studies.home.folder import StudySummary
from studies.legacy.homes import supersede_nested_trials
from studies.report.wording import in_few_words
from studies.runs.figures import ImageTasks
from studies.runs.mlflow_pages import ABOUT_MODEL_FOR_USE, escape_markdown
from studies.runs.plan import Plan
from studies.runs.scoring import Models, Outcome, Scored, least_fitness
from studies.runs.sections import Report
from studies.runs.serving import ServedPredictor, request_parameters
from wrf.identity import fingerprint
from wrf.paths import full_path
from wrf.plots.style import colour_of
from wrf.saving.archive import save_model
from wrf.tables import write_csv
from wrf.tracking.models import Interface, Pyfunc
from wrf.tracking.runs import Dataset, Run, RunDestination, StudyRuns, describe_dataset, live_runs
from wrf.tracking.session import mlflow_session
from wrf.tuning.trials import best_trial

_FOR_USE_RUN_NAME = "model for use"
_LOADER_MODULE = "studies.model_file"
"""The module that MLflow imports to load a logged model."""
_MOST_CURVE_POINTS = 50
_EXAMPLE_ROWS = 3
_BEST_TRIAL_TAGS = {"best": "true", "mlflow.runColor": "#D55E00"}
_OTHER_TRIAL_TAGS = {"best": "false", "mlflow.runColor": "#A6C8E0"}
_WEIGHTING_SORT_TAGS = {"uniform": "equal", "r2": "rule", "rmse": "rule"}
"""The `weighting` tag, by which a saved view sorts the runs. Optimised weights get "search"."""


def log_study(
    runs: StudyRuns,
    summary: StudySummary,
    outcome: Outcome,
    models: Models,
    report: Report,
    image_tasks: ImageTasks,
    model_path: Path,
) -> StudySummary:
    """Log the runs that are missing, and return the study's summary with their ids.

    `models` include any that `compare` added. `model_path` is the file of the model for use. The
    run id of each scored model is written in place, into the `summary` that was passed.
    """
    plan, revision = outcome.plan, summary.revision
    shared_params, dataset = _shared_params(plan), _dataset(plan)
    other_identity_params = {
        f"search_{k}": v for k, v in plan.identity.items() if k not in shared_params
    }
    parent = Run(plan.name, params=shared_params | other_identity_params)
    parent_id = runs.ensure("study", "1", None, parent)  # revision "1" always, so never superseded
    supersede_nested_trials(runs)  # an early release logged its trials under the parent
    runs.supersede("model/", revision)
    example = _input_example(plan)
    interface = Interface(_LOADER_MODULE, example, {"prediction": float})
    children = [_model_run(outcome, name, models[name], image_tasks, interface) for name in models]
    run_ids = {}
    for run in [*children, _for_use_run(outcome, example, model_path)]:
        complete_run = replace(run, params={**shared_params, **run.params}, dataset=dataset)
        run_ids[run.name] = runs.ensure(f"model/{run.name}", revision, parent_id, complete_run)
    runs.add("study", replace(_study_run(outcome), dataset=dataset, write_artifacts=report.write))

    for model_results in (summary.result["models"], summary.compared.get("models", {})):
        for name, model_result in model_results.items():
            model_result["run_id"] = run_ids[name]
    mlflow_ids = {
        "run_id": parent_id,
        "model_run_id": run_ids[_FOR_USE_RUN_NAME],
        "experiment_id": runs.experiment_id,
        "model_uri": runs.model_uri(run_ids[_FOR_USE_RUN_NAME]),
    }
    return replace(summary, result=summary.result | mlflow_ids)


def log_trials(destination: RunDestination, trials: list[FrozenTrial]) -> set[str]:
    """Log the trials that are not there yet, and mark the best. Returns all their runs' ids."""
    if not trials:
        return set()
    with mlflow_session():
        runs, ids = StudyRuns(destination), {}
        for trial in trials:
            error, tags = trial.values[0], {"kind": "trial", **_OTHER_TRIAL_TAGS}
            run = Run(f"trial {trial.number}", "", trial.params, {"cv_rmse": error}, tags=tags)
            revision = fingerprint(trial.params, error)[:8]
            ids[trial.number] = runs.ensure(f"trial/{trial.number}", revision, None, run)
        for old_best in runs.search(f"{live_runs(destination.study_id)} and tags.best = 'true'"):
            runs.relabel(old_best, None, _OTHER_TRIAL_TAGS)
        runs.relabel(runs.client.get_run(ids[best_trial(trials).number]), "best", _BEST_TRIAL_TAGS)
        return runs.run_ids()


def _study_run(outcome: Outcome) -> Run:
    metrics: dict[str, float] = {"trials": len(outcome.trials)}
    tags, curves = {"kind": "study", "answering": outcome.answering}, {}
    if not outcome.coverage.empty:
        metrics["coverage"] = outcome.coverage["coverage"].iloc[0]  # over all the checked rows
    if outcome.models:
        tags["chosen"] = outcome.chosen
        metrics |= _scores(outcome.models[outcome.chosen])
        metrics["answering_test_rmse"] = outcome.models[outcome.answering].test["rmse"]
        metrics |= {f"best_{name}": value for name, value in outcome.best_params.items()}
        errors = np.array([trial.values[0] for trial in outcome.trials])
        curves["trial_cv_rmse"] = dict(enumerate(errors))
        curves["best_cv_rmse"] = dict(enumerate(np.minimum.accumulate(errors)))
    return Run(outcome.plan.name, metrics=metrics, curves=curves, tags=tags)


def _model_run(
    outcome: Outcome, name: str, model: Scored, image_tasks: ImageTasks, interface: Interface
) -> Run:
    plan = outcome.plan
    marks = {"chosen": name == outcome.chosen, "answering": name == outcome.answering}
    tags = {mark: str(applies).lower() for mark, applies in marks.items()}
    # A saved view shows both tags in one column.
    tags["mark"] = ", ".join(mark for mark, applies in marks.items() if applies)
    tags |= {"kind": "model", "mlflow.runColor": colour_of(name)}
    if name in plan.options.weighting_names:
        tags["weighting"] = _WEIGHTING_SORT_TAGS.get(name, "search")
    is_saved = model.is_storable and not model.is_for_comparison_only
    return Run(
        name,
        escape_markdown(f"{name}: {in_few_words(name, plan.study, plan.options.added)}."),
        params={"model": name, **model.params},
        metrics=_scores(model),
        curves=_curves(model, least_fitness(outcome.models)) if model.is_weighting else {},
        tags=tags,
        write_artifacts=partial(_write_files, plan, name, model, image_tasks),
        model=Pyfunc(partial(save_model, model.model), interface) if is_saved else None,
    )


def _for_use_run(outcome: Outcome, example: pd.DataFrame, model_path: Path) -> Run:
    plan, predictor = outcome.plan, outcome.predictor
    example = example.drop(columns=list(plan.records.schema.derived))  # the model computes these
    interface = Interface(
        _LOADER_MODULE,
        example,
        ServedPredictor(predictor, plan.study.layout).default_columns(example),
        accepts_any_columns=True,
        parameters=request_parameters(plan.study, predictor),
        loader_config={"study": plan.study.name},
        with_wheel=True,
    )
    model = Pyfunc(partial(shutil.copyfile, model_path), interface)
    params, tags = {"refitted": outcome.answering}, {"kind": "for use"}
    return Run(_FOR_USE_RUN_NAME, ABOUT_MODEL_FOR_USE, params, tags=tags, model=model)


def _input_example(plan: Plan) -> pd.DataFrame:
    """The records' first rows, among those with the fewest missing values."""
    X = plan.records.X
    by_completeness = np.argsort(X.isna().sum(axis=1).to_numpy(), kind="stable")
    return X.iloc[by_completeness[:_EXAMPLE_ROWS]].reset_index(drop=True)


def _curves(weighting: Scored, optimum: float) -> dict[str, dict[int, float]]:
    """A weighting's fitness and its excess over `optimum` by generation, and its sorted weights."""
    fitness = weighting.convergence
    n_points = _MOST_CURVE_POINTS if np.ptp(fitness) else 2  # a flat line needs only its ends
    generations = np.linspace(0, len(fitness) - 1, n_points).round().astype(int)
    return {
        "fitness": {generation: fitness[generation] for generation in generations},
        "gap_to_exact": {generation: fitness[generation] - optimum for generation in generations},
        "weight": dict(enumerate(sorted(weighting.weights, reverse=True), start=1)),
    }


def _write_files(
    plan: Plan, name: str, model: Scored, image_tasks: ImageTasks, folder: Path
) -> None:
    """Write a model's predictions, weights and figures as the artifacts of its run."""
    records, (_, test_rows) = plan.measured, plan.split
    predictions = {
        "line": records.lines,
        "group": records.groups,
        "split": np.where(np.isin(np.arange(len(records)), test_rows), "test", "train"),
        "measured": records.y,
        "predicted": model.predicted,
    }
    write_csv(pd.DataFrame(predictions), folder / "predictions.csv")
    if len(model.weights):
        table = model.weights.rename_axis("member").reset_index(name="weight")
        write_csv(table, folder / "weights.csv")
    for file, task in image_tasks:
        if image := task.result().get(name):
            (folder / file).write_bytes(image)


def _scores(model: Scored) -> dict[str, float]:
    """The model's scores under MLflow's metric names, such as `test_rmse`."""
    scores = {"cv": model.cv, "train": model.train, "test": model.test}
    return {f"{part}_{key}": value for part in scores for key, value in scores[part].items()}


def _shared_params(plan: Plan) -> dict[str, object]:
    """The parameters that the parent run and all its children have."""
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
