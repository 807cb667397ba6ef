"""Tables and figures of scored models, for the report's sections and for MLflow's runs.

A figure is returned as a `partial`: calling that draws the figure.
"""

from collections.abc import Callable, Hashable, Iterable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from studies.records.records import Records
from studies.report.wording import in_few_words
from studies.runs.plan import Plan
from studies.runs.scoring import Scored
from wrf.metrics import rank_scores
from wrf.parallel import SpareCores, Task
from wrf.plots import comparisons, fits, inputs, tuning
from wrf.plots.style import Layers, colour_of, start_drawing_layers
from wrf.text import as_printed
from wrf.typing import Floats

METRIC_NAMES = {"r2": "R²", "rmse": "RMSE", "mae": "MAE", "vaf": "VAF", "a20": "a20", "r": "R"}
RANKED_METRICS = ("r2", "rmse", "mae", "vaf")
"""The metrics by which the papers rank their models."""

Models = dict[str, Scored]
Images = dict[str, Task[dict[str, bytes]]]
"""A file's name → the task that draws that figure for all the models that share its axes."""


def model_table(plan: Plan, names: Iterable[str]) -> pd.DataFrame:
    rows = [(name, in_few_words(name, plan.study, plan.options.added)) for name in names]
    return pd.DataFrame(rows, columns=["model", "what it is"])


def score_table(models: dict[str, Scored]) -> pd.DataFrame:
    rows = [
        {
            "model": name,
            "CV RMSE": each.cv_rmse,
            "train RMSE": each.train["rmse"],
            **{f"test {label}": each.test[key] for key, label in METRIC_NAMES.items()},
            **{f"CV {key}": value for key, value in each.user_metrics_cv.items()},
            **{f"test {key}": each.test[key] for key in each.user_metrics_cv},
        }
        for name, each in models.items()
    ]
    return pd.DataFrame(rows)


def rank_table(
    models: dict[str, Scored], metrics: tuple[str, ...] = RANKED_METRICS
) -> pd.DataFrame:
    """A row for each model's training rows and one for its test rows, as the papers set it out.

    Values are rounded as printed before they are ranked. `total` sums the rank scores of both rows.
    """
    tables = []
    for part in ("train", "test"):
        values = pd.DataFrame({name: getattr(each, part) for name, each in models.items()}).T
        values = values[list(metrics)].map(as_printed)
        scores = rank_scores(values)
        part_table = pd.DataFrame({"rows": part}, index=values.index)
        for metric in metrics:
            part_table[METRIC_NAMES[metric]] = values[metric]
            part_table[f"{METRIC_NAMES[metric]} rank"] = scores[metric]
        tables.append(part_table.assign(sum=scores.sum(axis=1)))
    table = pd.concat(tables).assign(total=tables[0]["sum"] + tables[1]["sum"])
    return table.loc[list(models)].reset_index(names="model")


def target_label(records: Records) -> str:
    return records.schema.label(records.schema.target)


def error_label(records: Records, measure: str = "CV RMSE") -> str:
    return f"{measure} of {target_label(records)}"


def fit_figure(plan: Plan, model: Scored) -> partial[Figure]:
    return partial(
        fits.measured_against_predicted, _by_split(plan, model), target_label(plan.records)
    )


def residuals_figure(plan: Plan, model: Scored) -> partial[Figure]:
    return partial(fits.residuals_by_sample, _by_split(plan, model), target_label(plan.records))


def permutation_figure(plan: Plan, importance: pd.Series) -> partial[Figure]:
    return partial(inputs.importance_bars, importance, error_label(plan.records, "Rise in RMSE"))


def dependence_figure(plan: Plan, dependence: dict[Hashable, pd.Series]) -> partial[Figure]:
    curves = {plan.records.schema.label(str(name)): curve for name, curve in dependence.items()}
    return partial(inputs.partial_dependence_curves, curves, target_label(plan.records))


def score_bars(plan: Plan, models: dict[str, Scored], *extra_columns: str) -> partial[Figure]:
    """A panel for the CV RMSE, the test RMSE, and each of the `extra_columns` of `score_table`."""
    schema = plan.records.schema
    bars = score_table(models).set_index("model")[["CV RMSE", "test RMSE", *extra_columns]]
    if unit := schema.units.get(schema.target):
        errors = ("CV RMSE", "test RMSE", "test MAE")
        bars = bars.rename(columns={name: f"{name} ({unit})" for name in errors})
    return partial(comparisons.metric_bars, bars)


def taylor_diagrams(
    caption: str, plan: Plan, models: dict[str, Scored]
) -> dict[str, partial[Figure]]:
    """A diagram of the training rows and one of the held-out rows, by their captions."""
    return {
        f"{caption}, {name} rows": partial(
            comparisons.taylor_diagram,
            plan.measured.y[rows],
            {key: each.predicted[rows] for key, each in models.items()},
            target_label(plan.records),
        )
        for name, rows in zip(("training", "held-out"), plan.split, strict=True)
    }


def start_images(
    plan: Plan, models: Models, least_fitness: float, cores: SpareCores, draws_all_weights: bool
) -> dict[str, Images]:
    """Start drawing the figures of each model's run in MLflow. Returns them by the model's name.

    Weights are drawn for the weightings of the tuned forest, or for every model if
    `draws_all_weights`. `least_fitness` is the level to which the swarms should converge.
    """
    images: dict[str, Images] = {name: {} for name in models}

    def start(file: str, group: Models, layers: Callable[[], Layers]) -> None:
        task = start_drawing_layers(cores, layers)
        for name in group:
            images[name][file] = task

    # Models share their axes, except that a model with outlying predictions gets separate axes.
    for group in _grouped(
        models, lambda name: _has_outlying_predictions(plan, models[name]) and name
    ):
        data = ({name: _by_split(plan, group[name]) for name in group}, target_label(plan.records))
        start("measured_vs_predicted", group, partial(fits.fit_layers, *data))
        start("residuals", group, partial(fits.residual_layers, *data))
    weightings = {name: model for name, model in models.items() if model.convergence is not None}
    if weightings:
        curves = _padded_curves(weightings)
        start("convergence", weightings, partial(tuning.convergence_layers, curves, least_fitness))
    weighted = models if draws_all_weights else weightings
    for group in _grouped(weighted, lambda name: tuple(models[name].weights.index)):
        weights = {name: model.weights for name, model in group.items()}
        if any(map(_is_a_forest, group.values())):
            colours = {name: colour_of(name) for name in group}
            start("weights", group, partial(tuning.tree_weight_layers, weights, colours))
        else:
            start("weights", group, partial(tuning.member_weight_layers, weights))
    return images


def _by_split(plan: Plan, model: Scored) -> fits.Parts:
    """The measured and predicted values of the training rows and of the test rows."""
    rows_by_part = zip(("train", "test"), plan.split, strict=True)
    return {name: (plan.measured.y[rows], model.predicted[rows]) for name, rows in rows_by_part}


def _grouped(models: Models, key: Callable[[str], Hashable]) -> list[Models]:
    groups: dict[Hashable, Models] = {}
    for name, model in models.items():
        groups.setdefault(key(name), {})[name] = model
    return list(groups.values())


def _padded_curves(weightings: Models) -> dict[str, Floats]:
    """Each weighting's convergence. A single value becomes a flat line as long as the others."""
    curves = {name: np.asarray(model.convergence) for name, model in weightings.items()}
    longest = max(map(len, curves.values()))
    return {name: c if len(c) > 1 else np.repeat(c, longest) for name, c in curves.items()}


def _is_a_forest(model: Scored) -> bool:
    """Whether the weights are those of numbered trees, and not of a stack's named members."""
    names = model.weights.index
    return model.convergence is not None or (len(names) > 1 and names.dtype.kind == "i")


def _has_outlying_predictions(plan: Plan, model: Scored) -> bool:
    """Whether a prediction lies over half the measured range outside that range, or is NaN.

    On shared axes it would squeeze the other models' points into a corner.
    """
    y = plan.measured.y
    return not np.abs(model.predicted - (y.min() + y.max()) / 2).max() <= np.ptp(y)
