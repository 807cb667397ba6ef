"""Predictions beside measurements. `parts` maps a name, such as "test", to the two of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from wrf.plots.style import INK, PALETTE, Layers, legend_beside, line_style, new_figure, point_style
from wrf.text import plain
from wrf.typing import Bools, Floats, Numbers

# JOINED fits: Predictions beside measurements. `parts` maps a name, such as "test", to the two of them.

__all__ = ["gain_chart", "measured_against_predicted", "residuals_by_sample"]

Parts = Mapping[str, tuple[Numbers, Numbers]]

_MARKERS = "o^sD"
_GUIDE: dict[str, Any] = {"color": INK, "linewidth": 0.9}


def measured_against_predicted(parts: Parts, target_label: str) -> Figure:
    """Predictions against measurements, on equal scales.

    Parameters
    ----------
    parts
        A name, such as "test" → its measured and its predicted values.
    target_label
        The target's name and unit.

    Examples
    --------
    >>> figure = measured_against_predicted({"test": ([1, 2], [1.1, 1.8])}, "PPV (mm/s)")
    """
    return fit_layers({"": parts}, target_label).frame


def fit_layers(models: Mapping[str, Parts], target_label: str) -> Layers:
    """`measured_against_predicted`, for each of several models."""
    figure, axes = new_figure(size=(4.8, 4.5))
    marks = _draw_parts(axes, models)
    ends = (*axes.get_xlim(), *axes.get_ylim())
    span = (min(ends), max(ends))
    axes.plot(span, span, label="equal", **_GUIDE)
    axes.set(xlim=span, xlabel=f"Measured {target_label}")
    axes.set(ylim=span, ylabel=f"Predicted {target_label}")
    legend_beside(axes)
    return Layers(figure, marks)


def residuals_by_sample(parts: Parts, target_label: str) -> Figure:
    """Measured minus predicted for each row, one part after another.

    Parameters
    ----------
    parts
        A name, such as "test" → its measured and its predicted values.
    target_label
        The target's name and unit.

    Examples
    --------
    >>> figure = residuals_by_sample({"test": ([1, 2], [1.1, 1.8])}, "PPV (mm/s)")
    """
    return residual_layers({"": parts}, target_label).frame


def residual_layers(models: Mapping[str, Parts], target_label: str) -> Layers:
    """`residuals_by_sample`, for each of several models."""
    figure, axes = new_figure(size=(6.2, 3.6))
    marks = _draw_parts(axes, {name: _numbered_residuals(parts) for name, parts in models.items()})
    axes.axhline(0, **_GUIDE)
    axes.set_title("Measured minus predicted", fontsize=10)
    axes.set(xlabel="Sample", ylabel=f"Residual of {target_label}")
    legend_beside(axes)
    return Layers(figure, marks)


def _numbered_residuals(parts: Parts) -> Parts:
    points, first = {}, 1.0
    for name, (measured, predicted) in parts.items():
        residuals = np.asarray(measured, dtype=float) - np.asarray(predicted, dtype=float)
        points[name] = (first + np.arange(len(residuals)), residuals)
        first += len(residuals)
    return points


def _draw_parts(axes: Axes, models: Mapping[str, Parts]) -> dict[str, list[Line2D]]:
    """Each model's clouds of points. A part looks the same in all, and is named once."""
    marks: dict[str, list[Line2D]] = {name: [] for name in models}
    for number, (model, parts) in enumerate(models.items()):
        for index, (name, (x, y)) in enumerate(parts.items()):
            look: dict[str, Any] = point_style(len(x)) | ({} if number else {"label": name})
            colour = PALETTE[index % len(PALETTE)]
            marks[model] += axes.plot(x, y, marker=_MARKERS[index % 4], color=colour, **look)
    return marks


def gain_chart(
    y: ArrayLike, predictions: Mapping[str, ArrayLike], threshold: float, label: str
) -> Figure:
    """How soon each model finds the high rows, taking its highest predictions first.

    Parameters
    ----------
    y, predictions
        The measured values, and each model's predictions by its name.
    threshold
        The value above which a row counts as high.
    label
        The target's name and unit.

    Examples
    --------
    >>> figure = gain_chart([1, 5, 9], {"forest": [2, 4, 7]}, 4, "PPV (mm/s)")
    """
    hits = np.asarray(y, dtype=float) > threshold
    figure, axes = new_figure(size=(5.2, 4.2))
    for index, (name, predicted) in enumerate(predictions.items()):
        axes.plot(*_gains(hits, predicted), label=name, **line_style(index))
    axes.plot(*_gains(hits, hits), label="perfect", dashes=(6, 3), **_GUIDE)
    axes.plot([0, 100], [0, 100], label="chance", dashes=(1, 3), **_GUIDE)
    axes.set_title(f"{hits.sum():,} hits: {label} above {plain(threshold)}", fontsize=10)
    axes.set(xlabel="Rows taken, highest prediction first (%)", ylabel="Hits found (%)")
    legend_beside(axes)
    return figure


def _gains(hits: Bools, predicted: ArrayLike) -> tuple[Floats, Floats]:
    # Rows with equal predictions are taken together, so that their order in the file is no help.
    _, level = np.unique(-np.asarray(predicted, dtype=float), return_inverse=True)
    taken = np.r_[0, np.bincount(level).cumsum()]
    found = np.r_[0, np.bincount(level, weights=hits).cumsum()]
    return 100 * taken / len(hits), 100 * found / max(hits.sum(), 1)


# JOINED history: Residuals as time went on.

_MOST_NAMED = 15
_NAME_SIZE = (0.15, 0.06)  # as shares of the axes


def residuals_in_time(
    times: ArrayLike,
    residuals: ArrayLike,
    unusual: Mapping[int, str],
    residual_label: str,
    guides: Mapping[str, float],
) -> Figure:
    """Each row's residual. The unusual ones are marked, and named where there is room.

    Parameters
    ----------
    times, residuals
        For each row. The times are NumPy dates, or else the rows' places in order.
    unusual
        A row's position → its name.
    residual_label
        What the residuals are, with their unit.
    guides
        The levels to draw a line at, by their names.

    Examples
    --------
    >>> figure = residuals_in_time([1, 2], [0.1, 4], {1: "line 3"}, "Residual", {"expected": 0})
    """
    times, residuals = np.asarray(times), np.asarray(residuals, dtype=float)
    figure, axes = new_figure(size=(5.8, 3.8))
    axes.plot(times, residuals, marker="o", **point_style(len(residuals)))
    for index, (name, level) in enumerate(guides.items()):
        axes.axhline(level, color=INK, linewidth=1, linestyle="--" if index else "-", label=name)
    if rows := list(unusual):
        axes.plot(times[rows], residuals[rows], "X", color=PALETTE[3], ms=7, label="unusual")
    axes.margins(y=0.1)
    is_dated = times.dtype.kind == "M"
    if is_dated:
        ticks = dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(ticks)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))
    _name(axes, dates.date2num(times) if is_dated else times, residuals, unusual)
    axes.set(xlabel="Date" if is_dated else "Row, in order", ylabel=residual_label)
    legend_beside(axes)
    return figure


def _name(axes: Axes, times: np.ndarray, residuals: np.ndarray, names: Mapping[int, str]) -> None:
    """The farthest out first, and none on top of another."""
    corner, far_corner = np.transpose([axes.get_xlim(), axes.get_ylim()])
    places = (np.column_stack([times, residuals]) - corner) / (far_corner - corner)
    taken = np.empty((0, 2))
    for row in sorted(names, key=lambda row: -abs(residuals[row]))[:_MOST_NAMED]:
        side = -1 if places[row, 0] > 0.8 else 1
        middle = places[row] + [side * _NAME_SIZE[0] / 2, 0]
        if not (np.abs(taken - middle) < _NAME_SIZE).all(axis=1).any():
            taken = np.vstack([taken, middle])
            axes.annotate(
                names[row],
                (times[row], residuals[row]),
                (6 * side, 3),
                textcoords="offset points",
                ha="left" if side > 0 else "right",
                size=8,
                bbox={"color": "white", "alpha": 0.8, "pad": 0.5},
            )
