"""Strength against age."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from studies.backfill.mix.question import Requirement
from studies.backfill.predictor import BackfillPredictor
from studies.records.columns import read_heading
from studies.records.records import Schema
from wrf.plots.style import PALETTE, new_figure, shorten
from wrf.text import as_text

_LEGEND_WIDTH = 36


def curing_curves(
    predictor: BackfillPredictor, mixes: pd.DataFrame, confidence: float
) -> dict[str, pd.DataFrame]:
    """For each mix, by name: `age`, `prediction`, `lower`, and `measured` where it was tested."""
    age, programme = predictor.schema.roles["age"], predictor.programme
    recipe = [column for column in predictor.schema.inputs if column != age]
    differing = [column for column in recipe if mixes[column].nunique() > 1] or recipe[:1]
    tested = programme.table.assign(measured=programme.strengths)
    curves, legend = {}, ", ".join(shorten(_short_name(name, differing)) for name in differing)
    for position in range(len(mixes)):
        mix = mixes[recipe].iloc[[position]]
        peers = tested.merge(mix[programme.tailings]) if programme.tailings else tested
        rows = mix.merge(peers[[age]].dropna().drop_duplicates().sort_values(age), how="cross")
        rows = rows.join(predictor.outlook(rows, confidence, None).table).merge(tested, how="left")
        name = ", ".join(_in_legend(predictor, column, mix[column].item()) for column in differing)
        curves[name] = rows.rename(columns={age: "age"}).assign(legend=legend)
    return curves


def _in_legend(predictor: BackfillPredictor, column: str, value: float | str) -> str:
    """A ratio of binder to tailings is written as a laboratory says it: 1:15."""
    binder = predictor.binder
    is_ratio = binder and binder.column == column and binder.kind == "binder to tailings"
    return f"1:{as_text(1 / float(value))}" if is_ratio and value else as_text(value)


def _short_name(column: str, columns: list[str]) -> str:
    """Without what is in brackets, where a long list of names would crowd the chart out."""
    crowded = len("".join(columns)) > 2 * _LEGEND_WIDTH
    return (read_heading(column).stem if crowded else "") or column


def strength_against_age(
    schema: Schema, curves: dict[str, pd.DataFrame], requirements: Sequence[Requirement] = ()
) -> Figure:
    figure, axes = new_figure(size=(7.6, 4.2))
    for (name, curve), colour in zip(curves.items(), PALETTE, strict=False):
        axes.plot(curve["age"], curve["prediction"], color=colour, label=name)
        axes.plot(curve["age"], curve["lower"], "_--", color=colour, linewidth=1)
        axes.plot(curve["age"], curve["measured"], "o", color=colour, markersize=4)
    for place, (strength, age) in enumerate(requirements):
        label = None if place else "required"
        axes.axhline(strength, color="black", linestyle=":", label=label)
        axes.plot(age or np.nan, strength, "k^", markersize=6)
    ages = np.unique(np.concatenate([curve["age"] for curve in curves.values()]))
    if ages.min() > 0:
        axes.set_xscale("log")
    if len(ages) <= 8:
        axes.set_xticks(ages, [f"{age:g}" for age in ages])
        axes.minorticks_off()
    axes.set(xlabel=schema.label(schema.roles["age"]), ylabel=schema.label(schema.target))
    axes.set_ylim(bottom=0)
    axes.set_title("Predicted (solid), lower bound (dashed) and measured (dots)", fontsize=10)
    title = textwrap.fill(next(iter(curves.values()))["legend"].iloc[0], _LEGEND_WIDTH, max_lines=8)
    axes.legend(
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=8,
        title_fontsize=8,
        alignment="left",
    )
    return figure
