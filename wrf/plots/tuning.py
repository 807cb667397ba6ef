"""Figures of tuning: the error of each trial, the convergence of swarms, and the weights found."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from wrf.plots.inputs import importance_bars
from wrf.plots.style import (
    INK,
    PALETTE,
    WEIGHTING_COLOURS,
    Layers,
    colour_of,
    legend_beside,
    line_style,
    new_figure,
    point_style,
    shorten,
)
from wrf.text import number_text
from wrf.typing import Floats

_FIGURE_INCHES = (5.6, 3.8)


def error_against_setting(errors: pd.Series, setting_label: str, error_label: str) -> Figure:
    """The `errors` against their index, a whole-number setting. The lowest error is marked.

    `setting_label` and `error_label` name the axes.
    """
    figure, axes = new_figure(size=(6.4, 3.8))
    axes.plot(errors.sort_index(), marker="o" if len(errors) <= 40 else "", ms=4)
    axes.plot(errors.idxmin(), errors.min(), "D", color=PALETTE[3], ms=7)
    axes.set_title(f"Lowest: {number_text(errors.min())}, at {errors.idxmin():g}", fontsize=10)
    axes.set(xlabel=setting_label, ylabel=error_label)
    _use_integer_x_ticks(axes)
    return figure


def convergence(curves: Mapping[str, Floats | pd.Series], optimum: float | None = None) -> Figure:
    """Each swarm's best (lowest) fitness so far, and the exact `optimum` as a dashed line.

    Each of `curves` is an array that starts at iteration 1, or a Series indexed by iteration.
    """
    figure = convergence_layers(curves, optimum).frame
    figure.axes[0].set_xlabel("Iteration")
    legend_beside(figure.axes[0])
    return figure


def convergence_layers(curves: Mapping[str, Floats | pd.Series], optimum: float | None) -> Layers:
    """As for `convergence`, with one picture for each curve on shared axes."""
    figure, axes = new_figure(size=_FIGURE_INCHES)
    marks = {}
    for index, (name, curve) in enumerate(curves.items()):
        style = line_style(index)
        style["color"] = WEIGHTING_COLOURS.get(name, style["color"])
        iterations = curve.index if isinstance(curve, pd.Series) else np.arange(1, len(curve) + 1)
        marks[name] = axes.plot(iterations, np.asarray(curve), label=name, **style)
    if optimum is not None:
        axes.axhline(optimum, color=colour_of("exact"), dashes=(6, 3), lw=1, label="exact optimum")
    axes.set(xlabel="Iteration (dashed: the exact optimum)", ylabel="Best fitness (standardised)")
    _use_integer_x_ticks(axes)
    return Layers(figure, marks)


def tuning_history(errors: ArrayLike, error_label: str) -> Figure:
    """The `errors` of the trials in order, and the best so far, on the axis `error_label`."""
    errors = np.asarray(errors, dtype=float)
    trials = np.arange(1, len(errors) + 1)
    figure, axes = new_figure(size=_FIGURE_INCHES)
    axes.plot(trials, errors, marker="o", label="trial", **point_style(len(errors)))
    best_so_far = np.fmin.accumulate(errors)
    axes.step(trials, best_so_far, where="post", color=PALETTE[3], label="best so far")
    axes.set(xlabel="Trial", ylabel=error_label)
    _use_integer_x_ticks(axes)
    legend_beside(axes)
    return figure


def sampler_progress(errors: Mapping[str, ArrayLike], error_label: str) -> Figure:
    """Each sampler's best error so far, as the mean and the range over its seeds.

    `errors` has seeds × trials for each sampler, and `error_label` names their axis.
    """
    figure, axes = new_figure(size=_FIGURE_INCHES)
    for index, (name, by_seed) in enumerate(errors.items()):
        best_so_far = np.fmin.accumulate(np.atleast_2d(np.asarray(by_seed, dtype=float)), axis=1)
        trials = np.arange(1, best_so_far.shape[1] + 1)
        style = line_style(index)
        marker = "o" if len(trials) == 1 else ""  # A line of one point would not show.
        mean = best_so_far.mean(axis=0)
        axes.step(trials, mean, where="post", label=name, marker=marker, **style)
        band_style = {"step": "post", "color": style["color"], "alpha": 0.15, "linewidth": 0}
        axes.fill_between(trials, best_so_far.min(axis=0), best_so_far.max(axis=0), **band_style)
    # The x axis is in logs, since most of the fall comes in the first few trials.
    axes.set(xscale="log", xlabel="Trials", ylabel=error_label)
    axes.set_title("Best so far: mean and range over seeds", fontsize=10)
    legend_beside(axes)
    return figure


def tree_weight_layers(forests: Mapping[str, Floats]) -> Layers:
    """One bar chart of tree weights for each of the `forests`, on shared axes."""
    figure, axes = new_figure(size=(6.4, 3.2))
    marks = {}
    for name, weights in forests.items():
        caption = axes.text(0.5, 1.01, _concentration_caption(weights), transform=axes.transAxes)
        caption.set(ha="center", va="bottom", size=9)
        marks[name] = [*_draw_bars(axes, weights, colour_of(name)), caption]
    _set_up_tree_axis(axes, max(map(len, forests.values())))
    axes.set(ylabel="Weight", ylim=(0, 1.05 * max(map(max, forests.values()))))
    return Layers(figure, marks)


def member_weight_layers(name: str, weights: pd.Series) -> Layers:
    """One picture, titled `name`, of the `weights` of the models in a stacked ensemble."""
    return Layers(importance_bars(weights, "Weight"), {name: []})


def weights_by_method(weights: Mapping[str, ArrayLike]) -> Figure:
    """For each weighting, a row of bars of its trees' `weights`. All rows have one scale."""
    strips = {name: np.asarray(values) for name, values in weights.items()}
    max_weight = max(values.max() for values in strips.values())
    spacing = 1.35 * max_weight  # This leaves room for a strip's caption.
    baselines = spacing * np.arange(len(strips))
    figure, axes = new_figure(size=(7.0, 0.8 + 0.85 * len(strips)))
    for baseline, (name, values) in zip(baselines, reversed(strips.items()), strict=True):
        _draw_bars(axes, values, colour_of(name), baseline)
        caption = f"{shorten(name)}: {_concentration_caption(values)}"
        text = axes.text(0.01, baseline + 1.03 * max_weight, caption, size=9, va="bottom")
        text.set_transform(axes.get_yaxis_transform())
    _set_up_tree_axis(axes, max(map(len, strips.values())))
    ticks = np.column_stack([baselines, baselines + max_weight]).ravel()
    axes.set_yticks(ticks, ["0", number_text(max_weight, 2)] * len(strips))
    axes.set(ylabel="Weight", ylim=(0, len(strips) * spacing))
    return figure


def _draw_bars(axes: Axes, weights: Floats, colour: str, baseline: float = 0) -> list[Artist]:
    """Draw a bar for each tree's weight, and a dashed line at the level of equal weights."""
    tree_count = len(weights)
    # One outline with gaps draws many times faster than a rectangle per tree.
    edges = (np.arange(1, tree_count + 1)[:, None] + [-0.4, 0.4]).ravel()
    tops = baseline + np.column_stack([weights, np.zeros(tree_count)]).ravel()
    bars = axes.fill_between(
        edges, tops, baseline, step="post", color=colour, linewidth=0, snap=False
    )
    return [bars, axes.axhline(baseline + 1 / tree_count, color=INK, dashes=(6, 3), linewidth=0.8)]


def _concentration_caption(weights: Floats) -> str:
    # A swarm leaves tiny weights on most trees, so counting weights above zero would mislead.
    running_total = np.sort(weights)[::-1].cumsum()
    nearly_all = (0.99 - 1e-9) * running_total[-1]  # 1e-9 allows for rounding.
    heaviest_count = running_total.searchsorted(nearly_all) + 1
    return f"99% of the weight is on {heaviest_count} of {len(weights)} trees"


def _set_up_tree_axis(axes: Axes, tree_count: int) -> None:
    axes.set(xlim=(0.3, tree_count + 0.7), xlabel="Tree (dashed: equal weights)")
    axes.grid(False, axis="x")
    _use_integer_x_ticks(axes)


def _use_integer_x_ticks(axes: Axes) -> None:
    ticks = MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    axes.xaxis.set_major_locator(ticks)
