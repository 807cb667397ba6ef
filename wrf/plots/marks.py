"""Marks that several figures share: named rows, lines, clouds of points, legends and grids."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from wrf.plots.style import CELL_NUMBER, PALETTE, new_figure, shorten

_DASHES = ("-", "--", ":", "-.")
_MOST_NUMBERED_CELLS = 200
_WIDEST, _NARROWEST_NUMBERED = 8.0, 0.38  # inches: a wider figure prints with type under 7 points


def named_rows(names: Sequence[object] | pd.Index, panels: int = 1) -> tuple[Figure, list[Axes]]:
    """Panels, two abreast, with a row for each name from the top down."""
    across = min(panels, 2)
    down = math.ceil(panels / across)
    height = max(0.2 * len(names), min(0.32 * len(names), 3 / down))
    size = (4.8 + name_room(names), 0.5 + down * (0.7 + height))
    figure, grid = new_figure(down, across, size=size, squeeze=False)
    for axes in grid.flat:
        axes.set(ylim=(len(names) - 0.4, -0.6), yticks=[])
        axes.grid(False, axis="y")
    for axes in grid[:, 0]:
        axes.set_yticks(range(len(names)), [str(name) for name in names])
    for axes in grid.flat[panels:]:
        axes.remove()
    return figure, list(grid.flat[:panels])


def name_room(names: Any) -> float:
    """About how many inches the longest name takes."""
    return 0.075 * max((len(shorten(name)) for name in names), default=0)


def line_style(index: int) -> dict[str, Any]:
    """A look for each of many lines: the colours, then the colours again with other dashes."""
    lap, colour = divmod(index, len(PALETTE))
    return {"color": PALETTE[colour], "linestyle": _DASHES[lap % len(_DASHES)], "linewidth": 1.6}


def point_style(count: int) -> dict[str, Any]:
    """Points shrink and fade as they crowd."""
    size = float(np.clip(55 / max(count, 1) ** 0.4, 1.6, 5.5))
    return {"linestyle": "", "markersize": size, "markeredgewidth": 0, "alpha": 0.15 + size / 8}


def legend_beside(axes: Axes) -> None:
    """A legend of the named lines that hides no data. The figure grows to hold it."""
    # Matplotlib marks unnamed lines `_child…`, and would also skip a user's `_name`.
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    names = [shorten(line.get_label()) for line in lines]
    legend = axes.legend(
        lines, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9
    )
    for handle in legend.get_lines():
        handle.set(alpha=1, markersize=6)
    figure = axes.get_figure(root=True)
    assert figure is not None
    width, height = figure.get_size_inches()
    figure.set_size_inches(width + 0.6 + name_room(names), max(height, 0.9 + 0.2 * len(names)))


def colour_grid(
    table: pd.DataFrame, label: str, colours: str, limits: tuple[float, float]
) -> Figure:
    """A table as coloured cells, with its numbers where they fit."""
    rows, columns = table.shape
    room = (_WIDEST - 1.7 - name_room(table.index)) / columns
    numbered = table.size <= _MOST_NUMBERED_CELLS and room >= _NARROWEST_NUMBERED
    across, down = (
        (min(0.5, room), 0.36) if numbered else (max(0.17, 3 / columns), max(0.17, 2 / rows))
    )
    size = (
        1.7 + name_room(table.index) + max(across * columns, 1.5),
        0.6 + name_room(table.columns) + max(down * rows, 2),
    )
    figure, axes = new_figure(size=size)
    values = table.to_numpy(dtype=float)
    cells = axes.pcolormesh(values, cmap=colours, vmin=limits[0], vmax=limits[1])
    axes.invert_yaxis()
    axes.grid(False)
    axes.set_xticks(np.arange(columns) + 0.5, map(str, table.columns), rotation=90)
    axes.set_yticks(np.arange(rows) + 0.5, map(str, table.index))
    # Shares of the figure, chosen to give the bar the same width in inches in any figure.
    bar = figure.colorbar(cells, label=label, fraction=0.3 / size[0], pad=0.2 / size[0])
    bar.ax.set_box_aspect(None)
    bar.ax.tick_params(labelsize=9)
    if numbered:
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            dark = np.dot(cells.to_rgba(value)[:3], (0.3, 0.6, 0.1)) < 0.5
            look = {"color": "white" if dark else "black", "fontsize": 8, "in_layout": False}
            look |= {"ha": "center", "va": "center", "label": CELL_NUMBER}
            axes.text(column + 0.5, row + 0.5, f"{value:z.2f}", **look)
    return figure
