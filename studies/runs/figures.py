"""Tables and figures of scored models, for the report's sections and for MLflow's runs.

A report's figure is returned as a `partial`, which draws it. A weighting is a way to weight the
tuned forest's trees, and its fitness is the penalised training error that it reaches.
"""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from studies.report.wording import METRIC_LABELS, in_few_words
from studies.runs.plan import Plan
from studies.runs.scoring import Models, Scored
from wrf.explain import partial_dependence, permutation_importance
from wrf.metrics import rank_scores
from wrf.parallel import SpareCores, Task
from wrf.plots import comparisons, fits, inputs, tuning
from wrf.plots.style import Layers, start_drawing
from wrf.text import as_printed

ImageTasks = list[tuple[str, Task[dict[str, bytes]]]]
"""Pairs of a file's name and a task. The task's result maps a model's name to the file's bytes."""


def model_table(plan: Plan, names: Iterable[str]) -> pd.DataFrame:
    """Each model's name, and what it is in a few words."""
    rows = [(name, in_few_words(name, plan.study, plan.options.added)) for name in names]
    return pd.DataFrame(rows, columns=["model", "what it is"])


def score_table(models: Models) -> pd.DataFrame:
    rows = []
    for name, each in models.items():
        row = {"model": name, "CV RMSE": each.cv["rmse"], "train RMSE": each.train["rmse"]}
        row |= {f"test {label}": each.test[key] for key, label in METRIC_LABELS.items()}
        for key in each.cv:
            if key not in METRIC_LABELS:  # the user added it
                row |= {f"CV {key}": each.cv[key], f"test {key}": each.test[key]}
        rows.append(row)
    return pd.DataFrame(rows)


def rank_table(models: Models, *extra_metrics: str) -> pd.DataFrame:
    """Each model's metrics and rank scores: one row for training, and one for the test.

    The best model gets the highest rank score. Values are rounded as printed before they are
    ranked. `sum` adds up a row's rank scores, and `total` those of the model's two rows.
    """
    metrics, tables = ["r2", "rmse", "mae", "vaf", *extra_metrics], []
    for part in ("train", "test"):
        values = pd.DataFrame({name: getattr(each, part) for name, each in models.items()}).T
        values = values[metrics].map(as_printed)
        ranks = rank_scores(values)
        part_table = pd.DataFrame({"rows": part}, index=values.index)
        for metric in metrics:
            part_table[METRIC_LABELS[metric]] = values[metric]
            part_table[f"{METRIC_LABELS[metric]} rank"] = ranks[metric]
        tables.append(part_table.assign(sum=ranks.sum(axis=1)))
    table = pd.concat(tables).assign(total=tables[0]["sum"] + tables[1]["sum"])
    return table.loc[list(models)].reset_index(names="model")


def held_out_importance(plan: Plan, model: Scored) -> pd.Series:
    """The rise in the test rows' RMSE when each input is shuffled."""
    return permutation_importance(model.model, plan.test.X, plan.test.y, plan.options.seed)


def importance_figure(plan: Plan, importance: pd.Series) -> partial[Figure]:
    return partial(inputs.importance_bars, importance, f"Rise in RMSE of {plan.target_label}")


def fit_figure(plan: Plan, model: Scored) -> partial[Figure]:
    return partial(
        fits.measured_against_predicted, _measured_and_predicted(plan, model), plan.target_label
    )


def residuals_figure(plan: Plan, model: Scored) -> partial[Figure]:
    return partial(
        fits.residuals_by_sample, _measured_and_predicted(plan, model), plan.target_label
    )


def dependence_figure(plan: Plan, model: Scored) -> partial[Figure]:
    dependence = partial_dependence(model.model, plan.train.X)
    curves = {plan.records.schema.label(str(name)): curve for name, curve in dependence.items()}
    return partial(inputs.partial_dependence_curves, curves, plan.target_label)


def convergence_figure(weightings: Models, least_fitness: float) -> partial[Figure]:
    curves = {name: each.convergence for name, each in weightings.items()}
    return partial(tuning.convergence, curves, least_fitness)


def score_bars(plan: Plan, models: Models, *extra_columns: str) -> partial[Figure]:
    """A panel for the CV RMSE, the test RMSE, and each of the `extra_columns` of `score_table`."""
    schema = plan.records.schema
    bars = score_table(models).set_index("model")[["CV RMSE", "test RMSE", *extra_columns]]
    if unit := schema.units.get(schema.target):
        columns_with_unit = ("CV RMSE", "test RMSE", "test MAE")
        bars = bars.rename(columns={name: f"{name} ({unit})" for name in columns_with_unit})
    return partial(comparisons.metric_bars, bars)


def taylor_diagrams(caption: str, plan: Plan, models: Models) -> dict[str, partial[Figure]]:
    """A diagram of the training rows and one of the held-out rows, by their captions."""
    diagrams = {}
    for part, rows in zip(("training", "held-out"), plan.split, strict=True):
        predictions = {name: each.predicted[rows] for name, each in models.items()}
        arguments = (plan.measured.y[rows], predictions, plan.target_label)
        diagrams[f"{caption}, {part} rows"] = partial(comparisons.taylor_diagram, *arguments)
    return diagrams


def start_drawing_images(
    plan: Plan, models: Models, least_fitness: float, cores: SpareCores
) -> ImageTasks:
    """Start drawing the figures of each model's run in MLflow.

    Drawing the axes takes most of the time, so they are drawn once, with a layer for each model.
    `least_fitness` is the exact optimum, to which the swarms should converge.
    """
    tasks: ImageTasks = []

    def start(file: str, make_layers: Callable[..., Layers], *arguments: object) -> None:
        tasks.append((file, start_drawing(cores, partial(make_layers, *arguments))))

    # Far-off predictions would squeeze the other models' points into a corner, so are drawn alone.
    far_off_names = [
        name for name, each in models.items() if _predicts_far_out_of_range(plan, each)
    ]
    names_sharing_axes = [[name for name in models if name not in far_off_names]]
    names_sharing_axes += [[name] for name in far_off_names]
    for names in filter(None, names_sharing_axes):
        parts = {name: _measured_and_predicted(plan, models[name]) for name in names}
        start("measured_vs_predicted.png", fits.fit_layers, parts, plan.target_label)
        start("residuals.png", fits.residual_layers, parts, plan.target_label)
    weightings = {name: each for name, each in models.items() if each.is_weighting}
    curves = {name: each.convergence for name, each in weightings.items()}
    start("convergence.png", tuning.convergence_layers, curves, least_fitness)
    tree_weights = {name: each.model.weights_ for name, each in weightings.items()}
    start("weights.png", tuning.tree_weight_layers, tree_weights)
    for name, each in models.items():
        if hasattr(each.model, "member_names_"):  # a stack of models
            start("weights.png", tuning.member_weight_layers, name, each.weights)
        elif len(each.weights) and not each.is_weighting:
            start("weights.png", tuning.tree_weight_layers, {name: each.model.weights_})
    return tasks


def _measured_and_predicted(plan: Plan, model: Scored) -> fits.Parts:
    """Both arrays of values, for each part of the split: "train" and "test"."""
    rows_by_part = zip(("train", "test"), plan.split, strict=True)
    return {name: (plan.measured.y[rows], model.predicted[rows]) for name, rows in rows_by_part}


def _predicts_far_out_of_range(plan: Plan, model: Scored) -> bool:
    """Whether a prediction lies over half the measured range outside that range, or is NaN."""
    y = plan.measured.y
    midrange = (y.min() + y.max()) / 2
    return not (np.abs(model.predicted - midrange) <= np.ptp(y)).all()
