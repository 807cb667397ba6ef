"""Figures of how predictions fit measurements. `target_label` is the target's name and unit."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from wrf.plots.style import INK, PALETTE, Layers, legend_beside, line_style, new_figure, point_style
from wrf.text import number_text
from wrf.typing import Bools, Floats

Parts = Mapping[str, tuple[ArrayLike, ArrayLike]]
"""By each part of the data, such as "train" and "test": its measured and its predicted values."""
_Points = Mapping[str, tuple[ArrayLike, ArrayLike]]
"""By each part of the data: the x and the y of its points."""

_GUIDE_LINE_STYLE: dict[str, Any] = {"color": INK, "linewidth": 0.9}
_MAX_ANNOTATED_ROWS = 15
_NAME_SIZE = (0.15, 0.06)  # The width and height of a row's name, as fractions of the axes.


def measured_against_predicted(parts: Parts, target_label: str) -> Figure:
    """The predictions of `parts` against their measurements, on equal axes of `target_label`."""
    return fit_layers({"": parts}, target_label).frame


def fit_layers(models: Mapping[str, Parts], target_label: str) -> Layers:
    """As for `measured_against_predicted`, with one picture for each model on shared axes."""
    figure, axes = new_figure(size=(4.8, 4.5))
    marks = _draw_parts(axes, models)
    axis_limits = (*axes.get_xlim(), *axes.get_ylim())
    span = (min(axis_limits), max(axis_limits))
    axes.plot(span, span, label="equal", **_GUIDE_LINE_STYLE)
    axes.set(xlim=span, xlabel=f"Measured {target_label}")
    axes.set(ylim=span, ylabel=f"Predicted {target_label}")
    legend_beside(axes)
    return Layers(figure, marks)


def residuals_by_sample(parts: Parts, target_label: str) -> Figure:
    """Measured minus predicted `target_label` for each row, with the `parts` one after another."""
    return residual_layers({"": parts}, target_label).frame


def residual_layers(models: Mapping[str, Parts], target_label: str) -> Layers:
    """As for `residuals_by_sample`, with one picture for each model on shared axes."""
    figure, axes = new_figure(size=(6.2, 3.6))
    marks = _draw_parts(axes, {name: _numbered_residuals(parts) for name, parts in models.items()})
    axes.axhline(0, **_GUIDE_LINE_STYLE)
    axes.set_title("Measured minus predicted", fontsize=10)
    axes.set(xlabel="Sample", ylabel=f"Residual of {target_label}")
    legend_beside(axes)
    return Layers(figure, marks)


def _numbered_residuals(parts: Parts) -> _Points:
    """Each part's row numbers, which run on from the previous part's, and its residuals."""
    points = {}
    first_number = 1.0
    for name, (measured, predicted) in parts.items():
        residuals = np.asarray(measured, dtype=float) - np.asarray(predicted, dtype=float)
        points[name] = (first_number + np.arange(len(residuals)), residuals)
        first_number += len(residuals)
    return points


def _draw_parts(axes: Axes, models: Mapping[str, _Points]) -> dict[str, list[Line2D]]:
    """Draw and return each model's points. All models must have the same parts, in one order."""
    marks: dict[str, list[Line2D]] = {name: [] for name in models}
    first_model = next(iter(models))
    for model, parts in models.items():
        markers_and_colours = zip(cycle("o^sD"), cycle(PALETTE))
        for name, (x, y) in parts.items():
            marker, colour = next(markers_and_colours)
            style = point_style(np.size(x))
            if model == first_model:
                style["label"] = name
            marks[model] += axes.plot(x, y, marker=marker, color=colour, **style)
    return marks


def gain_chart(
    y: ArrayLike, predictions: Mapping[str, ArrayLike], threshold: float, target_label: str
) -> Figure:
    """How soon each model finds the rows whose measured `y` is above `threshold`: the hits.

    Rows are taken in the order of the model's `predictions`, the highest first. `target_label`
    names the target in the title.
    """
    is_hit = np.asarray(y, dtype=float) > threshold
    figure, axes = new_figure(size=(5.2, 4.2))
    for index, (name, predicted) in enumerate(predictions.items()):
        axes.plot(*_gains(is_hit, predicted), label=name, **line_style(index))
    axes.plot(*_gains(is_hit, is_hit), label="perfect", dashes=(6, 3), **_GUIDE_LINE_STYLE)
    axes.plot([0, 100], [0, 100], label="chance", dashes=(1, 3), **_GUIDE_LINE_STYLE)
    title = f"{is_hit.sum():,} hits: {target_label} above {number_text(threshold)}"
    axes.set_title(title, fontsize=10)
    axes.set(xlabel="Rows taken, highest prediction first (%)", ylabel="Hits found (%)")
    legend_beside(axes)
    return figure


def _gains(is_hit: Bools, predicted: ArrayLike) -> tuple[Floats, Floats]:
    """The running percentages of rows taken and of hits found, from the highest prediction down."""
    # Rows with equal predictions are taken together, so that their order in the file is no help.
    _, prediction_rank = np.unique(-np.asarray(predicted, dtype=float), return_inverse=True)
    row_counts = np.r_[0, np.bincount(prediction_rank).cumsum()]
    hit_counts = np.r_[0, np.bincount(prediction_rank, weights=is_hit).cumsum()]
    return 100 * row_counts / len(is_hit), 100 * hit_counts / max(is_hit.sum(), 1)


def residuals_in_time(
    times: ArrayLike,
    residuals: ArrayLike,
    unusual: Mapping[int, str],
    residual_label: str,
    guides: Mapping[str, float],
) -> Figure:
    """The rows' `residuals` at their `times`, which are NumPy dates or else sequence numbers.

    `unusual` maps the index of each row to be marked to its name. `guides` maps the name of
    each horizontal line to its y; the first is solid. `residual_label` names the y axis.
    """
    times, residuals = np.asarray(times), np.asarray(residuals, dtype=float)
    figure, axes = new_figure(size=(5.8, 3.8))
    axes.plot(times, residuals, marker="o", **point_style(len(residuals)))
    for index, (name, level) in enumerate(guides.items()):
        axes.axhline(level, color=INK, linewidth=1, linestyle="--" if index else "-", label=name)
    if unusual:
        unusual_rows = list(unusual)
        axes.plot(
            times[unusual_rows],
            residuals[unusual_rows],
            "X",
            color=PALETTE[3],
            ms=7,
            label="unusual",
        )
    axes.margins(y=0.1)
    is_dated = times.dtype.kind == "M"
    if is_dated:
        locator = dates.AutoDateLocator(minticks=3, maxticks=7)
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
    _annotate(axes, dates.date2num(times) if is_dated else times, residuals, unusual)
    axes.set(xlabel="Date" if is_dated else "Row, in order", ylabel=residual_label)
    legend_beside(axes)
    return figure


def _annotate(axes: Axes, times: Floats, residuals: Floats, names: Mapping[int, str]) -> None:
    """Write the `names` by their rows, largest residual first, skipping any that would overlap."""
    lower_left, upper_right = np.transpose([axes.get_xlim(), axes.get_ylim()])
    # Each point's x and y, as fractions of the axes.
    positions = (np.column_stack([times, residuals]) - lower_left) / (upper_right - lower_left)
    name_centres = np.empty((0, 2))
    for row in sorted(names, key=lambda row: -abs(residuals[row]))[:_MAX_ANNOTATED_ROWS]:
        # Near the right edge, a name goes to the left of its point.
        direction = -1 if positions[row, 0] > 0.8 else 1
        centre = positions[row] + [direction * _NAME_SIZE[0] / 2, 0]
        overlaps_a_name = (np.abs(name_centres - centre) < _NAME_SIZE).all(axis=1).any()
        if not overlaps_a_name:
            name_centres = np.vstack([name_centres, centre])
            axes.annotate(
                names[row],
                (times[row], residuals[row]),
                (6 * direction, 3),
                textcoords="offset points",
                ha="left" if direction > 0 else "right",
                size=8,
                bbox={"color": "white", "alpha": 0.8, "pad": 0.5},
            )
