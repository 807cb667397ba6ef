"""Residuals as time went on."""

from collections.abc import Mapping

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from wrf.plots.marks import legend_beside, point_style
from wrf.plots.style import INK, PALETTE, new_figure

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
