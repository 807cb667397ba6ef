"""Figures of the inputs: their importance, partial dependence and correlations."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wrf.plots.style import (
    CELL_NUMBER_LABEL,
    figure_with_row_labels,
    name_inches,
    new_figure,
    shorten,
)

_MAX_PANELS = 12
_MAX_LEVELS_SHOWN = 10  # Of a categorical input.
_MAX_LETTERS_ACROSS_PANEL = 24  # Levels whose names take more are written vertically.
_MAX_CELLS_WITH_NUMBERS = 200
_PAGE_WIDTH = 8.0  # In inches. Cells shrink, within their range, to fit this width.
_CELL_WIDTH_RANGE = (0.17, 0.5)  # In inches.
_BRIGHTNESS_OF_RGB = (0.3, 0.6, 0.1)  # How bright red, green and blue look to the eye.


def importance_bars(importance: pd.Series, importance_label: str) -> Figure:
    """A bar for each input's `importance`, the largest first, on the axis `importance_label`."""
    importance = importance.sort_values(ascending=False, kind="stable")
    figure, (axes,) = figure_with_row_labels(importance.index)
    axes.barh(range(len(importance)), importance.to_numpy(), height=0.7)
    axes.set_xlabel(importance_label)
    return figure


def importance_by_learner(importance: pd.DataFrame) -> Figure:
    """A grid of inputs × learners, with each input's share of a learner's total `importance`.

    A negative importance counts as zero.
    """
    positive = importance.clip(lower=0)
    shares = (positive / positive.sum()).fillna(0)
    shares = shares.iloc[(-shares.mean(axis=1)).argsort(kind="stable")]
    return _colour_grid(shares, "Share of importance", "Blues", (0, shares.max(axis=None) or 1))


def partial_dependence_curves(curves: Mapping[str, pd.Series], target_label: str) -> Figure:
    """A panel for each input's curve in `curves`: the mean prediction at each value of the input.

    Of many inputs, those that move the prediction most are drawn. A categorical input's levels must
    come commonest first. `target_label` is the target's name and unit.
    """
    swings = {name: curve.max() - curve.min() for name, curve in curves.items()}
    names = sorted(curves, key=lambda name: -swings[name])[:_MAX_PANELS]
    columns = min(len(names), 2) if len(names) <= 6 else 3
    rows = math.ceil(len(names) / columns)
    size = (max(5.0, 0.6 + 2.7 * columns), 0.6 + 2.4 * rows)
    figure, grid = new_figure(rows, columns, size=size, sharey=True, squeeze=False)
    for axes, name in zip(grid.flat, names, strict=False):
        curve = curves[name]
        axes.set_xlabel(str(name))
        if pd.api.types.is_numeric_dtype(curve.index):
            axes.plot(curve.index, curve.to_numpy(), marker="o" if len(curve) < 10 else "", ms=4)
            has_short_numbers = abs(curve.index).max() < 1e5
            axes.locator_params(axis="x", nbins=4 if has_short_numbers else 2)
        else:
            shown_curve = curve.iloc[:_MAX_LEVELS_SHOWN]
            level_names = [shorten(level, 12) for level in shown_curve.index]
            is_crowded = len(level_names) * max(map(len, level_names)) > _MAX_LETTERS_ACROSS_PANEL
            axes.plot(shown_curve.to_numpy(), "o")
            axes.set_xticks(range(len(shown_curve)), level_names, rotation=90 if is_crowded else 0)
            axes.set_xlim(-0.5, len(shown_curve) - 0.5)
            if is_crowded:
                figure.set_figheight(size[1] + 0.7 * rows)
            if len(shown_curve) < len(curve):
                axes.set_xlabel(f"{name} ({len(shown_curve)} commonest)")
    for axes in grid.flat[len(names) :]:
        axes.remove()
    title = f"Mean predicted {shorten(target_label)}"
    if len(names) < len(curves):
        title += f": the {len(names)} strongest of {len(curves)} inputs"
    figure.suptitle(title, fontsize=10)
    return figure


def correlation_matrix(table: pd.DataFrame) -> Figure:
    """A grid of Pearson's correlations between the numeric columns of `table`."""
    return _colour_grid(table.corr(numeric_only=True), "Correlation", "RdBu_r", (-1, 1))


def _colour_grid(
    table: pd.DataFrame, colour_label: str, colour_map: str, colour_range: tuple[float, float]
) -> Figure:
    """A table as coloured cells, with its numbers where they fit."""
    rows, columns = table.shape
    shows_numbers = table.size <= _MAX_CELLS_WITH_NUMBERS
    margin = 1.7 + name_inches(table.index)
    cell_width = np.clip((_PAGE_WIDTH - margin) / columns, *_CELL_WIDTH_RANGE)
    cell_height = 0.36 if shows_numbers else 0.17
    width = margin + max(cell_width * columns, 1.5)
    height = 0.6 + name_inches(table.columns) + max(cell_height * rows, 2)
    figure, axes = new_figure(size=(width, height))
    values = table.to_numpy(dtype=float)
    cells = axes.pcolormesh(values, cmap=colour_map, vmin=colour_range[0], vmax=colour_range[1])
    axes.invert_yaxis()
    axes.grid(False)
    axes.set_xticks(np.arange(columns) + 0.5, map(str, table.columns), rotation=90)
    axes.set_yticks(np.arange(rows) + 0.5, map(str, table.index))
    # These fractions of the figure's width give the bar the same width in inches in any figure.
    colour_bar = figure.colorbar(cells, label=colour_label, fraction=0.3 / width, pad=0.2 / width)
    colour_bar.ax.set_box_aspect(None)
    colour_bar.ax.tick_params(labelsize=9)
    if shows_numbers:
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            brightness = np.dot(cells.to_rgba(value)[:3], _BRIGHTNESS_OF_RGB)
            text = axes.text(column + 0.5, row + 0.5, f"{value:z.2f}", ha="center", va="center")
            text.set(color="white" if brightness < 0.5 else "black", fontsize=8)
            text.set(label=CELL_NUMBER_LABEL, in_layout=False)
    return figure
