"""The charts: mixes' strength against age, and a plant's strength against date."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from studies.backfill.binder import Binder
from studies.backfill.check import EARLY, FAILS, PASSES, UNDECIDED, Checked
from studies.backfill.lower_bound import CautiousModel
from studies.backfill.predict import predict_rows
from studies.backfill.question import Requirement
from studies.records.columns import read_heading
from wrf.plots.style import INK, PALETTE, new_figure, shorten
from wrf.text import as_text

_LEGEND_WIDTH = 36
_MARKERS = {
    EARLY: ("early result", ".", "0.6"),
    PASSES: ("passes", "o", PALETTE[0]),
    UNDECIDED: ("undecided", "s", PALETTE[2]),
    FAILS: ("fails", "X", PALETTE[3]),
}


def strength_against_age(
    model: CautiousModel,
    mixes: pd.DataFrame,
    confidence: float,
    requirements: Sequence[Requirement] = (),
) -> Figure:
    schema, age = model.recipes.schema, model.recipes.schema.roles["age"]
    recipe = [column for column in schema.inputs if column != age]
    differing = [column for column in recipe if mixes[column].nunique() > 1] or recipe[:1]
    curves = [curing_curve(model, mixes[recipe].iloc[[at]], confidence) for at in range(len(mixes))]
    figure, axes = new_figure(size=(7.6, 4.2))
    for curve, colour in zip(curves, PALETTE, strict=False):
        label = ", ".join(_in_legend(model.recipes.binder, n, curve.at[0, n]) for n in differing)
        axes.plot(curve[age], curve["prediction"], color=colour, label=label)
        axes.plot(curve[age], curve["lower"], "_--", color=colour, linewidth=1)
        axes.plot(curve[age], curve["measured"], "o", color=colour, markersize=4)
    for place, (strength, due) in enumerate(requirements):
        axes.axhline(strength, color="black", linestyle=":", label=None if place else "required")
        axes.plot(due or np.nan, strength, "k^", markersize=6)
    ages = np.unique(np.concatenate([curve[age] for curve in curves]))
    if ages.min() > 0:
        axes.set_xscale("log")
    if len(ages) <= 8:
        axes.set_xticks(ages, [f"{each:g}" for each in ages])
        axes.minorticks_off()
    axes.set(xlabel=schema.label(age), ylabel=schema.label(schema.target), ylim=(0, None))
    axes.set_title("Predicted (solid), lower bound (dashed) and measured (dots)", fontsize=10)
    if len("".join(differing)) > 2 * _LEGEND_WIDTH:
        differing = [read_heading(name).stem or name for name in differing]
    axes.legend(
        title=textwrap.fill(", ".join(map(shorten, differing)), _LEGEND_WIDTH, max_lines=8),
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=8,
        title_fontsize=8,
        alignment="left",
    )
    return figure


def curing_curve(model: CautiousModel, mix: pd.DataFrame, confidence: float) -> pd.DataFrame:
    """One mix at each tested age, with `prediction`, `lower`, and `measured` if it was tested."""
    programme, age = model.recipes.programme, model.recipes.schema.roles["age"]
    tested = programme.table.assign(measured=programme.strengths)
    peers = tested.merge(mix[programme.tailings]) if programme.tailings else tested
    rows = mix.merge(peers[[age]].dropna().drop_duplicates().sort_values(age), how="cross")
    return rows.join(predict_rows(model, rows, confidence).table).merge(tested, how="left")


def strength_against_date(found: Checked) -> Figure:
    """If the log has no dates, its results are drawn against their lines."""
    figure, axes = new_figure(size=(8.0, 4.0))
    results, is_dated = found.results, found.results["date"].notna().any()

    def along(rows: pd.DataFrame) -> np.ndarray:
        return (pd.to_datetime(rows["date"]) if is_dated else rows["line"]).to_numpy()

    for status, (label, marker, colour) in _MARKERS.items():
        if len(own := results[results["status"] == status]):
            size = 3 if status == PASSES else 5
            axes.plot(along(own), own["strength"], marker, color=colour, ms=size, label=label)
    if len(odd := found.unusual):
        axes.plot(along(odd), odd["strength"], "o", mfc="none", color=INK, ms=9, label="unusual")
    if len(risky := found.at_risk):
        label = "at risk: expected at\nthe required age"
        axes.plot(along(risky), risky["prediction"], "v", color=PALETTE[1], ms=5, label=label)
    if found.own_requirements:
        due = results[results["required"] > 0]
        axes.plot(along(due), due["required"], "_", color=INK, label="required")
    else:
        for place, (strength, _) in enumerate(found.asked):
            axes.axhline(strength or 0, color=INK, ls=":", label=None if place else "required")
    label = "Line in the file"
    if is_dated:
        axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
        label = "Day of casting"
        if undated := int(results["date"].isna().sum()):
            label += f". Rows without one, which are not drawn: {undated}"
    axes.set(xlabel=label, ylabel=found.schema.label(found.schema.target), ylim=(0, None))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _in_legend(binder: Binder | None, column: str, value: object) -> str:
    """A ratio of binder to tailings is written as a laboratory says it, such as 1:15."""
    is_ratio = binder and binder.column == column and binder.kind == "binder to tailings"
    return (
        f"1:{as_text(1 / value)}"
        if is_ratio and isinstance(value, float) and value
        else as_text(value)
    )
