"""Figures of tuning: the error of each trial, the convergence of swarms, and the weights found."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from wrf.plots.style import (
    INK,
    PALETTE,
    WEIGHTING_COLOURS,
    Layers,
    colour_of,
    legend_beside,
    line_style,
    named_rows,
    new_figure,
    point_style,
    shorten,
)
from wrf.text import plain
from wrf.typing import Floats

_FIGURE_INCHES = (5.6, 3.8)


def error_against_setting(errors: pd.Series, setting_label: str, error_label: str) -> Figure:
    """The `errors`, which are indexed by the values of one setting, with the lowest marked.

    `setting_label` and `error_label` name the axes.
    """
    errors = errors.sort_index()
    figure, axes = new_figure(size=(6.4, 3.8))
    axes.plot(errors.index, errors.to_numpy(), marker="o" if len(errors) <= 40 else "", ms=4)
    axes.plot(errors.idxmin(), errors.min(), "D", color=PALETTE[3], ms=7)
    axes.set_title(f"Lowest: {plain(errors.min())}, at {errors.idxmin():g}", fontsize=10)
    axes.set(xlabel=setting_label, ylabel=error_label)
    if pd.api.types.is_integer_dtype(errors.index):
        _use_whole_numbers(axes)
    return figure


def convergence(curves: Mapping[str, Floats | pd.Series], optimum: float | None = None) -> Figure:
    """Each swarm's best fitness so far, and the exact `optimum` as a level line.

    Each of `curves` is an array by iteration from 1, or a Series indexed by iteration.
    """
    figure = convergence_layers(curves, optimum).frame
    figure.axes[0].set_xlabel("Iteration")
    legend_beside(figure.axes[0])
    return figure


def convergence_layers(curves: Mapping[str, Floats | pd.Series], optimum: float | None) -> Layers:
    """As for `convergence`, with a layer for each curve."""
    figure, axes = new_figure(size=_FIGURE_INCHES)
    marks = {}
    for index, (name, curve) in enumerate(curves.items()):
        steps = curve.index if isinstance(curve, pd.Series) else np.arange(1, len(curve) + 1)
        style = line_style(index)
        if name in WEIGHTING_COLOURS:
            style["color"] = WEIGHTING_COLOURS[name]
        marks[name] = axes.plot(steps, np.asarray(curve), label=name, **style)
    if optimum is not None:
        axes.axhline(
            optimum,
            color=WEIGHTING_COLOURS["exact"],
            dashes=(6, 3),
            linewidth=1,
            label="exact optimum",
        )
    axes.set(xlabel="Iteration (dashed: the exact optimum)", ylabel="Best fitness (standardised)")
    _use_whole_numbers(axes)
    return Layers(figure, marks)


def tuning_history(errors: ArrayLike, error_label: str) -> Figure:
    """The `errors` of the trials in order, and the best so far, on the axis `error_label`."""
    errors = np.asarray(errors, dtype=float)
    trials = np.arange(1, len(errors) + 1)
    figure, axes = new_figure(size=_FIGURE_INCHES)
    axes.plot(trials, errors, marker="o", label="trial", **point_style(len(errors)))
    best = np.fmin.accumulate(errors)
    axes.step(trials, best, where="post", color=PALETTE[3], label="best so far")
    axes.set(xlabel="Trial", ylabel=error_label)
    _use_whole_numbers(axes)
    legend_beside(axes)
    return figure


def sampler_progress(errors: Mapping[str, ArrayLike], error_label: str) -> Figure:
    """Each sampler's best error so far, as the mean and the range over its seeds.

    `errors` has seeds × trials for each sampler, and `error_label` names their axis.
    """
    figure, axes = new_figure(size=_FIGURE_INCHES)
    for index, (name, runs) in enumerate(errors.items()):
        best = np.fmin.accumulate(np.atleast_2d(np.asarray(runs, dtype=float)), axis=1)
        trials, style = np.arange(1, best.shape[1] + 1), line_style(index)
        marker = "o" if len(trials) == 1 else ""  # A line of one point would not show.
        axes.step(trials, best.mean(axis=0), where="post", label=name, marker=marker, **style)
        band = {"step": "post", "color": style["color"], "alpha": 0.15, "linewidth": 0}
        axes.fill_between(trials, best.min(axis=0), best.max(axis=0), **band)
    # Most of the fall comes in the first trials, and would squeeze the rest into a corner.
    axes.set(xscale="log", xlabel="Trials", ylabel=error_label)
    axes.set_title("Best so far: mean and range over seeds", fontsize=10)
    legend_beside(axes)
    return figure


def _use_whole_numbers(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def tree_weight_layers(forests: Mapping[str, ArrayLike], colours: Mapping[str, str]) -> Layers:
    """A layer of bars for each forest. `forests` and `colours` give its weights and its colour."""
    weights_by_forest = {name: np.asarray(values) for name, values in forests.items()}
    figure, axes = new_figure(size=(6.4, 3.2))
    marks = {}
    caption_style: dict[str, Any] = {
        "transform": axes.transAxes,
        "ha": "center",
        "va": "bottom",
        "size": 9,
    }
    for name, values in weights_by_forest.items():
        caption = axes.text(0.5, 1.01, _concentration_caption(values), **caption_style)
        marks[name] = [*_draw_bars(axes, values, colours[name]), caption]
    _set_up_tree_axis(axes, max(map(len, weights_by_forest.values())))
    axes.set(ylabel="Weight", ylim=(0, 1.05 * max(map(max, weights_by_forest.values()))))
    return Layers(figure, marks)


def weights_by_method(weights: Mapping[str, ArrayLike]) -> Figure:
    """A strip of the trees' `weights` under each weighting, all on one scale."""
    strips = {name: np.asarray(values) for name, values in weights.items()}
    largest_weight = max(values.max() for values in strips.values())
    strip_spacing = 1.35 * largest_weight  # This leaves room for a strip's name.
    figure, axes = new_figure(size=(7.0, 0.8 + 0.85 * len(strips)))
    for index, (name, values) in enumerate(reversed(strips.items())):
        _draw_bars(axes, values, colour_of(name), index * strip_spacing)
        caption = f"{shorten(name)}: {_concentration_caption(values)}"
        transform = axes.get_yaxis_transform()
        axes.text(
            0.01,
            index * strip_spacing + 1.03 * largest_weight,
            caption,
            size=9,
            va="bottom",
            transform=transform,
        )
    _set_up_tree_axis(axes, max(map(len, strips.values())))
    levels = (np.arange(len(strips))[:, None] * strip_spacing + [0, largest_weight]).ravel()
    axes.set_yticks(levels, ["0", plain(largest_weight, 2)] * len(strips))
    axes.set(ylabel="Weight", ylim=(0, len(strips) * strip_spacing))
    return figure


def member_weight_layers(stacks: Mapping[str, pd.Series]) -> Layers:
    """A layer for each of `stacks`, with a bar for each member's weight, by the member's name."""
    figure, (axes,) = named_rows(next(iter(stacks.values())).index)
    marks = {}
    for name, weights in stacks.items():
        bars = axes.barh(range(len(weights)), weights.to_numpy(), height=0.7, color=PALETTE[0])
        marks[name] = [*bars, *axes.bar_label(bars, fmt="{:.2f}", padding=3, fontsize=8, color=INK)]
    axes.margins(x=0.12)
    axes.set_xlabel("Weight")
    return Layers(figure, marks)


def _draw_bars(axes: Axes, weights: Floats, colour: str, base: float = 0) -> list[Artist]:
    count = len(weights)
    # One outline with gaps draws many times faster than a rectangle per tree.
    edges = (np.arange(1, count + 1)[:, None] + [-0.4, 0.4]).ravel()
    tops = base + np.column_stack([weights, np.zeros(count)]).ravel()
    bars = axes.fill_between(edges, tops, base, step="post", color=colour, linewidth=0, snap=False)
    return [bars, axes.axhline(base + 1 / count, color=INK, dashes=(6, 3), linewidth=0.8)]


def _concentration_caption(weights: Floats) -> str:
    # A swarm leaves tiny weights on most trees, so counting weights above zero would mislead.
    tree_count = np.sort(weights)[::-1].cumsum().searchsorted((0.99 - 1e-9) * weights.sum()) + 1
    return f"99% of the weight is on {tree_count} of {len(weights)} trees"


def _set_up_tree_axis(axes: Axes, count: int) -> None:
    axes.set(xlim=(0.3, count + 0.7), xlabel="Tree (dashed: equal weights)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.grid(False, axis="x")
