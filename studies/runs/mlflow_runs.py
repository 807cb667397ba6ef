"""What a study logs to MLflow: a parent run, a run for each model, and a run for each trial.

In this module a run is always an MLflow run. The model for use is the one that answers questions,
refitted on all rows. The chosen model is the one with the least cross-validated error.
"""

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
from wrf.tracking.runs import Dataset, Run, RunDestination, StudyRuns, describe_dataset, live_runs
from wrf.tracking.session import mlflow_session
from wrf.tuning.trials import best_trial
from wrf.typing import Floats

FOR_USE = "model for use"
"""The name of the run that holds the model for use."""
_STUDY_REVISION = "1"
"""The parent run's revision is constant, so that this run is never superseded."""
_LOADER_MODULE = "studies.model_file"
_MOST_CURVE_POINTS = 50
"""The most points that are logged of a convergence curve."""
_EXAMPLE_ROWS = 3
_BEST_TRIAL_TAGS = {"best": "true", "mlflow.runColor": "#D55E00"}
_OTHER_TRIAL_TAGS = {"best": "false", "mlflow.runColor": "#A6C8E0"}


def log_study(
    runs: StudyRuns,
    outcome: Outcome,
    models: dict[str, Scored],
    report: Report,
    images: dict[str, Images],
    model_path: Path,
    revision: str,
) -> dict[str, str]:
    """Log the runs that are missing. Returns the id of the "study" run and of each model's run.

    `model_path` is the file of the saved model for use. `revision` is a hash of what the results
    were made from: a model's run that was logged under another revision is superseded.
    """
    plan = outcome.plan
    shared_params, dataset = _shared_params(plan), _dataset(plan)
    tuning_params = {f"search_{k}": v for k, v in plan.identity.items() if k not in shared_params}
    parent = runs.ensure(
        "study", _STUDY_REVISION, None, Run(plan.name, params=shared_params | tuning_params)
    )
    supersede_nested_trials(runs)
    runs.supersede("model/", revision)
    interface = Interface(_LOADER_MODULE, _input_example(plan), {"prediction": float})
    children = [_model_run(outcome, name, models[name], images[name], interface) for name in models]
    ids = {"study": parent}
    for run in [*children, _for_use_run(outcome, model_path)]:
        complete_run = replace(run, params={**shared_params, **run.params}, dataset=dataset)
        ids[run.name] = runs.ensure(f"model/{run.name}", revision, parent, complete_run)
    runs.add("study", replace(_study_run(outcome, report), dataset=dataset))
    return ids


def start_logging_trials(
    cores: SpareCores, destination: RunDestination, trials: list[FrozenTrial]
) -> Task[set[str]]:
    """Log the trials that are not there yet, and mark the best. The task gives their run ids.

    Logging a hundred trials takes as long as all the other runs, so a worker process does it.
    """
    return cores.start(partial(_log_trials, destination, trials), first=True)


def _log_trials(destination: RunDestination, trials: list[FrozenTrial]) -> set[str]:
    if not trials:
        return set()
    with mlflow_session():
        runs, ids = StudyRuns(destination), {}
        for trial in trials:
            error, tags = trial.values[0], {"kind": "trial", **_OTHER_TRIAL_TAGS}
            run = Run(f"trial {trial.number}", "", trial.params, {"cv_rmse": error}, tags=tags)
            revision = fingerprint(trial.params, error)[:8]
            ids[trial.number] = runs.ensure(f"trial/{trial.number}", revision, None, run)
        best_id = ids[best_trial(trials).number]
        for earlier_best in runs.search(
            f"{live_runs(destination.study_id)} and tags.best = 'true'"
        ):
            if earlier_best.info.run_id != best_id:
                runs.relabel(earlier_best, None, _OTHER_TRIAL_TAGS)
        runs.relabel(runs.client.get_run(best_id), "best", _BEST_TRIAL_TAGS)
        return runs.run_ids()


def _study_run(outcome: Outcome, report: Report) -> Run:
    metrics = {"trials": len(outcome.trials), **_coverage_metrics(outcome)}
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


def _coverage_metrics(outcome: Outcome) -> dict[str, float]:
    """The bound's coverage as metrics: on all held-out rows, and then on each subset."""
    if outcome.coverage.empty:
        return {}
    (_, overall), *subsets = zip(
        outcome.coverage["where"], outcome.coverage["coverage"], strict=True
    )
    names = distinct_names(subset for subset, _ in subsets)
    return {
        "coverage": overall,
        **{f"coverage/{names[subset]}": coverage for subset, coverage in subsets},
    }


def _model_run(
    outcome: Outcome, name: str, model: Scored, images: Images, interface: Interface
) -> Run:
    marks = {"chosen": name == outcome.chosen, "answering": name == outcome.answering}
    tags = {
        "kind": "model",
        **{mark: str(applies).lower() for mark, applies in marks.items()},
        "mark": ", ".join(mark for mark, applies in marks.items() if applies),
        "mlflow.runColor": colour_of(name),
    }
    # Of the models that `compare` adds, only the weightings are saved. None of them gets the
    # `weighting` tag, by which a saved view in MLflow selects its runs.
    is_scored_without_compare = name in outcome.models
    curves = {}
    if model.convergence is not None:
        curves = _curves(outcome, model, model.convergence)
        if is_scored_without_compare:
            tags["weighting"] = _kind_of_weighting(name, model.convergence)
    is_saved = model.is_storable and (is_scored_without_compare or model.convergence is not None)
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
    example = _input_example(plan).drop(columns=list(plan.records.schema.derived))
    outputs = ServedPredictor(predictor, plan.study.layout).usual_columns(example)
    interface = Interface(
        _LOADER_MODULE,
        example,
        outputs,
        any_columns=True,
        parameters=parameters_of(plan.study, predictor),
        settings={"study": plan.study.name},
        with_wheel=True,
    )
    pyfunc = Pyfunc(partial(shutil.copyfile, model_path), interface)
    # MLflow shows this text on the logged model's page, which links to this run as its source.
    # The run's own description is later replaced by one with the code that loads the model.
    description = "The model that answers questions. Its source run says how to load it."
    return Run(
        FOR_USE,
        description,
        {"refitted": outcome.answering},
        tags={"kind": "for use"},
        model=pyfunc,
    )


def _kind_of_weighting(weighting: str, convergence: Floats) -> str:
    """The tag by which the `weightings` view selects and sorts its runs.

    "search" means that an optimiser found the weights, and "rule" that a formula gave them.
    """
    if weighting == "uniform":
        return "equal"
    return "search" if weighting == "exact" or len(convergence) > 1 else "rule"


def _input_example(plan: Plan) -> pd.DataFrame:
    """The records' first rows, among those with the fewest missing values."""
    X = plan.records.X
    by_completeness = np.argsort(X.isna().sum(axis=1).to_numpy(), kind="stable")
    return X.iloc[by_completeness[:_EXAMPLE_ROWS]].reset_index(drop=True)


def _curves(outcome: Outcome, model: Scored, convergence: Floats) -> dict[str, dict[int, float]]:
    """A weighting's fitness by generation, and its weights from the largest down."""
    if len(convergence) == 1:
        # Weights from a formula have one fitness. It is drawn flat, as long as the longest curve.
        lengths = (len(m.convergence) for m in outcome.models.values() if m.convergence is not None)
        fitness = dict.fromkeys((0, max(lengths) - 1), float(convergence[0]))
    else:
        steps = np.unique(np.linspace(0, len(convergence) - 1, _MOST_CURVE_POINTS).round()).astype(
            int
        )
        fitness = {int(step): float(convergence[step]) for step in steps}
    return {
        "fitness": fitness,
        "gap_to_exact": {step: value - outcome.least_fitness for step, value in fitness.items()},
        "weight": dict(enumerate(np.sort(model.weights.to_numpy())[::-1], start=1)),
    }


def _write_files(plan: Plan, name: str, model: Scored, images: Images, folder: Path) -> None:
    """Write a model's predictions, weights and figures as the artifacts of its run."""
    records = plan.measured
    is_test = np.isin(np.arange(len(records)), plan.split[1])
    predictions = {
        "line": records.lines,
        "group": records.groups,
        "split": np.where(is_test, "test", "train"),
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
