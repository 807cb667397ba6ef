"""Measured readings, drawn with their limit."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from studies.blasting.compliance.answers import Compliance
from studies.blasting.limits.limit import Limit
from studies.blasting.limits.verdicts import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.readings import Logs
from wrf.plots.style import PALETTE, new_figure

_MOST_CHARTS = 4
_LOOKS = {COMPLIES: ("o", PALETTE[0]), UNDECIDED: ("D", PALETTE[1]), EXCEEDS: ("X", PALETTE[3])}


def charts(found: Compliance) -> dict[str, Figure]:
    """Caption → chart, for each limit; those with the most exceedances first."""
    drawn = found.readings.dropna(subset=["reading", "limit"])
    over = (drawn["status"] == EXCEEDS).groupby(drawn["limit_name"]).sum()
    figures = {}
    for name in over.sort_values(ascending=False, kind="stable").index[:_MOST_CHARTS]:
        own = drawn[drawn["limit_name"] == name]
        places = own["receptor"].unique()
        where = ", ".join(places) if len(places) <= 3 else f"{len(places)} locations"
        figures[f"{found.logs.quantity.capitalize()} at {where}: limit {name}"] = _chart(
            own, found.limits[name], found.logs
        )
    return figures


def _chart(readings: pd.DataFrame, limit: Limit, logs: Logs) -> Figure:
    """Against frequency if the readings have one, and otherwise against distance."""
    figure, axes = new_figure(size=(5.2, 3.2))
    if readings["frequency"].notna().any():
        key, label = "frequency", "Frequency (Hz)"
        along = np.geomspace(min(readings[key].min(), 1), max(readings[key].max(), 100), 400)
        # Where the limit steps with distance too, each step that the readings had is drawn.
        distances = readings["distance"].to_numpy()
        steps = np.unique(limit.at(distances, along[-1]), return_index=True)[1]
        curves = [limit.at(np.full(len(along), far), along) for far in distances[steps]]
    else:
        key, label = "distance", logs.schema.label(logs.distance)
        known = np.append(readings[key][readings[key] > 0], [] if readings[key].max() > 0 else [1])
        along = np.geomspace(known.min() / 1.1, known.max() * 1.1, 400)
        curves = [limit.at(along)]
    for place, curve in enumerate(curves):
        axes.plot(along, curve, color="black", label=None if place else "limit")
    _draw_readings(axes, readings[readings[key] > 0], key)
    if left_off := int((~(readings[key] > 0)).sum()):
        label += f"; {left_off} with none are not drawn"
    axes.set(xscale="log", xlabel=label, ylabel=logs.schema.label(logs.schema.target))
    axes.set_yscale("linear" if logs.in_decibels else "log")
    figure.legend(frameon=False, fontsize=8, loc="lower center", ncols=3)
    return figure


def _draw_readings(axes: Axes, readings: pd.DataFrame, key: str) -> None:
    for (status, side), own in readings.groupby(["status", "side"]):
        marker, colour = _LOOKS[status]
        marker = {-1: "v", 1: "^"}.get(side, marker)
        words = {-1: ", below the trigger", 1: ", over the range"}.get(side, "")
        size = 3.5 if status == COMPLIES else 6
        axes.plot(own[key], own["reading"], marker, color=colour, ms=size, label=status + words)
