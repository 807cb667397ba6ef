"""The charts: mixes' strength against age, and a plant's strength against date."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from studies.backfill.binder import Binder
from studies.backfill.check import EARLY, FAILS, PASSES, UNDECIDED, Checked
from studies.backfill.policy import CautiousModel
from studies.backfill.predict import predict_rows
from studies.backfill.question import Requirement
from studies.records.columns import read_heading
from wrf.plots.style import INK, PALETTE, new_figure, shorten
from wrf.text import as_text

_LEGEND_WIDTH = 36
"""In characters."""
_MAX_AGE_TICKS = 8
_MARKERS = {
    EARLY: ("early result", ".", "0.6", 5),
    PASSES: ("passes", "o", PALETTE[0], 3),
    UNDECIDED: ("undecided", "s", PALETTE[2], 5),
    FAILS: ("fails", "X", PALETTE[3], 5),
}
"""A result's status → its label, marker, colour and size."""


def strength_against_age(
    model: CautiousModel,
    mixes: pd.DataFrame,
    confidence: float,
    requirements: Sequence[Requirement] = (),
) -> Figure:
    """Curves for the first mixes, as many as the palette has colours."""
    schema, age_column = model.recipes.schema, model.recipes.schema.roles["age"]
    recipe_columns = [column for column in schema.inputs if column != age_column]
    varied_columns = [column for column in recipe_columns if mixes[column].nunique() > 1]
    legend_columns = varied_columns or recipe_columns[:1]
    binder = model.recipes.binder
    figure, axes = new_figure(size=(7.6, 4.2))
    ages: set[float] = set()
    for index, colour in zip(range(len(mixes)), PALETTE, strict=False):
        curve = _curing_curve(model, mixes[recipe_columns].iloc[[index]], confidence)
        label = ", ".join(_legend_value(binder, name, curve.at[0, name]) for name in legend_columns)
        axes.plot(curve[age_column], curve["prediction"], color=colour, label=label)
        axes.plot(curve[age_column], curve["lower"], "_--", color=colour, linewidth=1)
        axes.plot(curve[age_column], curve["measured"], "o", color=colour, markersize=4)
        ages.update(curve[age_column])
    for index, (strength, required_age) in enumerate(requirements):
        axes.axhline(strength, color="black", linestyle=":", label=None if index else "required")
        axes.plot(required_age or np.nan, strength, "k^", markersize=6)
    if min(ages) > 0:
        axes.set_xscale("log")
    if len(ages) <= _MAX_AGE_TICKS:
        axes.set_xticks(sorted(ages), [f"{each:g}" for each in sorted(ages)])
        axes.minorticks_off()
    axes.set(xlabel=schema.label(age_column), ylabel=schema.label(schema.target), ylim=(0, None))
    axes.set_title("Predicted (solid), lower bound (dashed) and measured (dots)", fontsize=10)
    if len("".join(legend_columns)) > 2 * _LEGEND_WIDTH:
        legend_columns = [read_heading(name).stem or name for name in legend_columns]
    axes.legend(
        title=textwrap.fill(", ".join(map(shorten, legend_columns)), _LEGEND_WIDTH, max_lines=8),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=8,
        title_fontsize=8,
        alignment="left",
    )
    return figure


def _curing_curve(model: CautiousModel, mix: pd.DataFrame, confidence: float) -> pd.DataFrame:
    """One mix's `prediction`, `lower` and any `measured`, at each age tested for its tailings."""
    programme, age_column = model.recipes.programme, model.recipes.schema.roles["age"]
    tested_rows = programme.table.assign(measured=programme.strengths)
    same_tailings = tested_rows
    if programme.tailings:
        same_tailings = tested_rows.merge(mix[programme.tailings])
    ages = same_tailings[[age_column]].dropna().drop_duplicates().sort_values(age_column)
    rows = mix.merge(ages, how="cross")
    return rows.join(predict_rows(model, rows, confidence).table).merge(tested_rows, how="left")


def strength_against_date(checked: Checked) -> Figure:
    """If the log has no dates, its results are drawn against their line numbers."""
    figure, axes = new_figure(size=(8.0, 4.0))
    results = checked.results
    is_dated = results["date"].notna().any()

    def draw(rows: pd.DataFrame, column: str, marker: str, label: str, **style: Any) -> None:
        if len(rows):
            x = pd.to_datetime(rows["date"]) if is_dated else rows["line"]
            axes.plot(x.to_numpy(), rows[column], marker, label=label, **style)

    for status, (label, marker, colour, size) in _MARKERS.items():
        draw(results[results["status"] == status], "strength", marker, label, color=colour, ms=size)
    draw(checked.unusual, "strength", "o", "unusual", color=INK, mfc="none", ms=9)
    label = "at risk: expected at\nthe required age"
    draw(checked.at_risk, "prediction", "v", label, color=PALETTE[1], ms=5)
    if checked.requirement_columns:
        draw(results[results["required"] > 0], "required", "_", "required", color=INK)
    else:
        for index, (strength, _) in enumerate(checked.common_requirements):
            axes.axhline(strength or 0, color=INK, ls=":", label=None if index else "required")
    x_label = "Line in the file"
    if is_dated:
        axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
        x_label = "Day of casting"
        if undated_count := int(results["date"].isna().sum()):
            x_label += f". Rows without one, which are not drawn: {undated_count}"
    axes.set(xlabel=x_label, ylabel=checked.schema.label(checked.schema.target), ylim=(0, None))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _legend_value(binder: Binder | None, column: str, value: object) -> str:
    """A ratio of binder to tailings is written as a laboratory says it, such as 1:15."""
    is_ratio = binder and binder.column == column and binder.kind == "binder to tailings"
    if is_ratio and isinstance(value, float) and value:
        return f"1:{as_text(1 / value)}"
    return as_text(value)
