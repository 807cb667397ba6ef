"""Figures of scored models that several sections show. Each is drawn when it is called."""

from collections.abc import Hashable
from functools import partial

import pandas as pd
from matplotlib.figure import Figure

from studies.records.model import Records
from studies.report.tables import score_table
from studies.training.plan import Plan
from studies.training.scoring import Scored
from wrf.plots import comparisons, fits, inputs, taylor


def target_label(records: Records) -> str:
    return records.schema.label(records.schema.target)


def error_label(records: Records, what: str = "CV RMSE") -> str:
    return f"{what} of {target_label(records)}"


def parts(plan: Plan, model: Scored) -> fits.Parts:
    named = zip(("train", "test"), plan.split, strict=True)
    return {name: (plan.measured.y[rows], model.predicted[rows]) for name, rows in named}


def fit_figure(plan: Plan, model: Scored) -> partial[Figure]:
    return partial(fits.measured_against_predicted, parts(plan, model), target_label(plan.records))


def residuals_figure(plan: Plan, model: Scored) -> partial[Figure]:
    return partial(fits.residuals_by_sample, parts(plan, model), target_label(plan.records))


def permutation_figure(plan: Plan, importance: pd.Series) -> partial[Figure]:
    return partial(inputs.importance_bars, importance, error_label(plan.records, "Rise in RMSE"))


def dependence_figure(plan: Plan, dependence: dict[Hashable, pd.Series]) -> partial[Figure]:
    curves = {plan.records.schema.label(str(name)): curve for name, curve in dependence.items()}
    return partial(inputs.partial_dependence_curves, curves, target_label(plan.records))


def score_bars(plan: Plan, models: dict[str, Scored], *more: str) -> partial[Figure]:
    """A panel for each RMSE, and for each of the `more` columns of the table of scores."""
    schema = plan.records.schema
    bars = score_table(models).set_index("model")[["CV RMSE", "test RMSE", *more]]
    if unit := schema.units.get(schema.target):
        errors = ("CV RMSE", "test RMSE", "test MAE")
        bars = bars.rename(columns={name: f"{name} ({unit})" for name in errors})
    return partial(comparisons.metric_bars, bars)


def taylor_diagrams(
    caption: str, plan: Plan, models: dict[str, Scored]
) -> dict[str, partial[Figure]]:
    """One of the training rows and one of the held-out rows, by their captions."""
    return {
        f"{caption}, {name} rows": partial(
            taylor.taylor_diagram,
            plan.measured.y[rows],
            {key: each.predicted[rows] for key, each in models.items()},
            target_label(plan.records),
        )
        for name, rows in zip(("training", "held-out"), plan.split, strict=True)
    }
