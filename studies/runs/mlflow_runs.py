"""What a study logs: a run of its own, and a run for each model."""

from __future__ import annotations

import json
import shutil
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from optuna.trial import FrozenTrial

from studies.runs.comparison import Comparison
from studies.runs.plan import Plan
from studies.runs.scoring import Outcome, Scored
from studies.runs.sections import Report, parts, target_label
from studies.runs.serving import ServedPredictor, parameters_of
from wrf.identity import fingerprint
from wrf.parallel import SpareCores, Task
from wrf.paths import full_path
from wrf.plots import fits, searches, weights
from wrf.plots.style import Layers, colour_of, start_drawing_layers
from wrf.saving.archive import save_model
from wrf.tables import write_csv
from wrf.text import distinct_names
from wrf.tracking.descriptions import as_typed
from wrf.tracking.models import Interface, Pyfunc
from wrf.tracking.runs import Dataset, Place, Run, StudyRuns, describe_dataset, relabel
from wrf.tracking.session import mlflow_session
from wrf.tuning.trials import best_trial
from wrf.typing import Floats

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


Models = dict[str, Scored]
Images = dict[str, Task[dict[str, bytes]]]
"""By a file's name, the task that draws it for this model and for those that share its axes."""


def start_images(
    plan: Plan, models: Models, optimum: float, cores: SpareCores, with_members: bool
) -> dict[str, Images]:
    """Each model's. `with_members` draws the weights of those that are not weightings."""
    images: dict[str, Images] = {name: {} for name in models}

    def start(file: str, group: Models, layers: Callable[[], Layers]) -> None:
        task = start_drawing_layers(cores, layers)
        for name in group:
            images[name][file] = task

    for group in _grouped(models, lambda name: _is_far_out(plan, models[name]) and name):
        data = ({name: parts(plan, group[name]) for name in group}, target_label(plan.records))
        start("measured_vs_predicted", group, partial(fits.fit_layers, *data))
        start("residuals", group, partial(fits.residual_layers, *data))
    weightings = {name: model for name, model in models.items() if model.convergence is not None}
    if weightings:
        curves = _padded_curves(weightings)
        start("convergence", weightings, partial(searches.convergence_layers, curves, optimum))
    weighted = models if with_members else weightings
    for group in _grouped(weighted, lambda name: tuple(models[name].weights.index)):
        shares = {name: model.weights for name, model in group.items()}
        if any(map(_is_a_forest, group.values())):
            colours = {name: colour_of(name) for name in group}
            start("weights", group, partial(weights.tree_weight_layers, shares, colours))
        else:
            start("weights", group, partial(weights.member_weight_layers, shares))
    return images


def _grouped(models: Models, key: Callable[[str], Hashable]) -> list[Models]:
    groups: dict[Hashable, Models] = {}
    for name, model in models.items():
        groups.setdefault(key(name), {})[name] = model
    return list(groups.values())


def _padded_curves(weightings: Models) -> dict[str, Floats]:
    """A rule searches nothing, so it is a level line as long as the searches."""
    curves = {name: np.asarray(model.convergence) for name, model in weightings.items()}
    longest = max(map(len, curves.values()))
    return {name: c if len(c) > 1 else np.repeat(c, longest) for name, c in curves.items()}


def _is_a_forest(model: Scored) -> bool:
    """Trees are numbered, where a stack's members are named."""
    names = model.weights.index
    return model.convergence is not None or (len(names) > 1 and names.dtype.kind == "i")


def _is_far_out(plan: Plan, model: Scored) -> bool:
    """Whether its predictions would squeeze the other models' into a corner of shared axes."""
    y = plan.measured.y
    return not np.abs(model.predicted - (y.min() + y.max()) / 2).max() <= np.ptp(y)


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
