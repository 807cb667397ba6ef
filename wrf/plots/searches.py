"""How searches went: sweeps, swarms and tuning."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from wrf.plots.style import (
    PALETTE,
    WEIGHTING_COLOURS,
    Layers,
    legend_beside,
    line_style,
    new_figure,
    point_style,
)
from wrf.text import plain
from wrf.typing import Numbers

__all__ = ["convergence", "error_against_setting", "sampler_progress", "tuning_history"]

_SIZE = (5.6, 3.8)


def error_against_setting(errors: pd.Series, setting_label: str, error_label: str) -> Figure:
    """The error at each value of one setting, with the best marked.

    Parameters
    ----------
    errors
        The cross-validated errors, indexed by the setting's value.
    setting_label, error_label
        The names of the two axes.

    Examples
    --------
    >>> figure = error_against_setting(pd.Series({10: 1.3, 50: 1.1}), "Trees", "RMSE (mm/s)")
    """
    errors = errors.sort_index()
    figure, axes = new_figure(size=(6.4, 3.8))
    axes.plot(errors.index, errors.to_numpy(), marker="o" if len(errors) <= 40 else "", ms=4)
    axes.plot(errors.idxmin(), errors.min(), "D", color=PALETTE[3], ms=7)
    axes.set_title(f"Lowest: {plain(errors.min())}, at {errors.idxmin():g}", fontsize=10)
    axes.set(xlabel=setting_label, ylabel=error_label)
    if pd.api.types.is_integer_dtype(errors.index):
        _count_along(axes)
    return figure


def convergence(curves: Mapping[str, Numbers | pd.Series], optimum: float | None = None) -> Figure:
    """Each search's best fitness so far. One that is named after a weighting has its colour.

    Parameters
    ----------
    curves
        A name → an array by iteration from 1, or a Series indexed by iteration.
    optimum
        The least fitness that is possible, which is drawn as a level line.

    Examples
    --------
    >>> figure = convergence({"gwo": [0.9, 0.5, 0.42]}, optimum=0.4)
    """
    figure = convergence_layers(curves, optimum).frame
    figure.axes[0].set_xlabel("Iteration")
    legend_beside(figure.axes[0])
    return figure


def convergence_layers(curves: Mapping[str, Numbers | pd.Series], optimum: float | None) -> Layers:
    """`convergence`, for each search alone."""
    figure, axes = new_figure(size=_SIZE)
    marks = {}
    for index, (name, curve) in enumerate(curves.items()):
        steps = curve.index if isinstance(curve, pd.Series) else np.arange(1, len(curve) + 1)
        look = line_style(index)
        if name in WEIGHTING_COLOURS:
            look["color"] = WEIGHTING_COLOURS[name]
        marks[name] = axes.plot(steps, np.asarray(curve), label=name, **look)
    if optimum is not None:
        axes.axhline(
            optimum,
            color=WEIGHTING_COLOURS["exact"],
            dashes=(6, 3),
            linewidth=1,
            label="exact optimum",
        )
    axes.set(xlabel="Iteration (dashed: the exact optimum)", ylabel="Best fitness (standardised)")
    _count_along(axes)
    return Layers(figure, marks)


def tuning_history(errors: ArrayLike, error_label: str) -> Figure:
    """Each trial's error, and the best so far.

    Parameters
    ----------
    errors
        The cross-validated errors, in the order of the trials.
    error_label
        The error's name and unit.

    Examples
    --------
    >>> figure = tuning_history([1.3, 1.1, 1.2], "RMSE (mm/s)")
    """
    errors = np.asarray(errors, dtype=float)
    trials = np.arange(1, len(errors) + 1)
    figure, axes = new_figure(size=_SIZE)
    axes.plot(trials, errors, marker="o", label="trial", **point_style(len(errors)))
    best = np.fmin.accumulate(errors)
    axes.step(trials, best, where="post", color=PALETTE[3], label="best so far")
    axes.set(xlabel="Trial", ylabel=error_label)
    _count_along(axes)
    legend_beside(axes)
    return figure


def sampler_progress(errors: Mapping[str, ArrayLike], error_label: str) -> Figure:
    """Each sampler's best error so far: the mean and the range over its seeds.

    Parameters
    ----------
    errors
        A sampler's name → its cross-validated errors, as seeds × trials.
    error_label
        The error's name and unit.

    Examples
    --------
    >>> figure = sampler_progress({"tpe": [[1.3, 1.1], [1.4, 1.0]]}, "RMSE (mm/s)")
    """
    figure, axes = new_figure(size=_SIZE)
    for index, (name, runs) in enumerate(errors.items()):
        best = np.fmin.accumulate(np.atleast_2d(np.asarray(runs, dtype=float)), axis=1)
        trials, look = np.arange(1, best.shape[1] + 1), line_style(index)
        marker = "o" if len(trials) == 1 else ""  # one point makes no line
        axes.step(trials, best.mean(axis=0), where="post", label=name, marker=marker, **look)
        band = {"step": "post", "color": look["color"], "alpha": 0.15, "linewidth": 0}
        axes.fill_between(trials, best.min(axis=0), best.max(axis=0), **band)
    # Most of the fall comes in the first trials, and would squeeze the rest into a corner.
    axes.set(xscale="log", xlabel="Trials", ylabel=error_label)
    axes.set_title("Best so far: mean and range over seeds", fontsize=10)
    legend_beside(axes)
    return figure


def _count_along(axes: Axes) -> None:
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
