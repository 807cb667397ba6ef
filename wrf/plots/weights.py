"""The weights that a model gives its trees or members."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from wrf.data.arrays import Floats
from wrf.plots.colours import colour_of
from wrf.plots.marks import named_rows
from wrf.plots.style import INK, PALETTE, new_figure, shorten


def tree_weights(weights: ArrayLike, colour: str = PALETTE[0]) -> Figure:
    """One forest's weights, tree by tree.

    Parameters
    ----------
    weights
        One for each tree, such as a fitted forest's `weights_`.
    colour
        Of the bars, as Matplotlib takes it.

    Examples
    --------
    >>> figure = tree_weights([0.5, 0.3, 0.2])
    """
    figure, axes = new_figure(size=(6.4, 3.2))
    _draw_trees(axes, np.asarray(weights), "", colour)
    axes.set(xlabel="Tree (dashed: equal weights)", ylabel="Weight")
    return figure


def weights_by_method(weights: Mapping[str, ArrayLike]) -> Figure:
    """A strip for each way of weighting the same trees, all on one scale.

    Parameters
    ----------
    weights
        A weighting's name → its weight for each tree.

    Examples
    --------
    >>> figure = weights_by_method({"uniform": [0.5, 0.5], "exact": [0.8, 0.2]})
    """
    size = (7.0, 0.8 + 0.95 * len(weights))
    figure, grid = new_figure(len(weights), size=size, sharex=True, sharey=True, squeeze=False)
    for axes, (name, values) in zip(grid.flat, weights.items(), strict=True):
        _draw_trees(axes, np.asarray(values), f"{shorten(name)}: ", colour_of(name))
        axes.locator_params(axis="y", nbins=2)
    grid[-1, 0].set_xlabel("Tree (dashed: equal weights)")
    figure.supylabel("Weight", fontsize=10)
    return figure


def member_weights(weights: pd.Series) -> Figure:
    """Bars of the weights of a stack's members.

    Parameters
    ----------
    weights
        Each member's weight, by its name.

    Examples
    --------
    >>> figure = member_weights(pd.Series({"process": 0.7, "extra trees": 0.3}))
    """
    figure, (axes,) = named_rows(weights.index)
    bars = axes.barh(range(len(weights)), weights.to_numpy(), height=0.7)
    axes.bar_label(bars, fmt="{:.2f}", padding=3, fontsize=8, color=INK)
    axes.margins(x=0.12)
    axes.set_xlabel("Weight")
    return figure


def _draw_trees(axes: Axes, weights: Floats, prefix: str, colour: str) -> None:
    count = len(weights)
    # One outline with gaps draws many times faster than a rectangle per tree.
    edges = (np.arange(1, count + 1)[:, None] + [-0.4, 0.4]).ravel()
    heights = np.column_stack([weights, np.zeros(count)]).ravel()
    bars = axes.fill_between(edges, heights, step="post", color=colour, linewidth=0, snap=False)
    bars.sticky_edges.y.append(0)
    axes.axhline(1 / count, color=INK, dashes=(6, 3), linewidth=0.8)
    # A search leaves a trace of weight on most trees, so counting those above zero says nothing.
    heaviest = np.sort(weights)[::-1].cumsum().searchsorted((0.99 - 1e-9) * weights.sum()) + 1
    axes.set_title(f"{prefix}99% of the weight is on {heaviest} of {count} trees", size=9, pad=3)
    axes.set_xlim(0.3, count + 0.7)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.grid(False, axis="x")
