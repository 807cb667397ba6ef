"""The weights that a model gives its trees or members."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from wrf.plots.style import INK, PALETTE, Layers, colour_of, named_rows, new_figure, shorten
from wrf.text import plain
from wrf.typing import Floats

__all__ = ["member_weights", "tree_weights", "weights_by_method"]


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
    return tree_weight_layers({"": weights}, {"": colour}).frame


def tree_weight_layers(forests: Mapping[str, ArrayLike], colours: Mapping[str, str]) -> Layers:
    """`tree_weights`, for each of several forests."""
    shares = {name: np.asarray(values) for name, values in forests.items()}
    figure, axes = new_figure(size=(6.4, 3.2))
    marks = {}
    above: dict[str, Any] = {"transform": axes.transAxes, "ha": "center", "va": "bottom", "size": 9}
    for name, values in shares.items():
        about = axes.text(0.5, 1.01, _concentration(values), **above)
        marks[name] = [*_draw_bars(axes, values, colours[name]), about]
    _number_trees(axes, max(map(len, shares.values())))
    axes.set(ylabel="Weight", ylim=(0, 1.05 * max(map(max, shares.values()))))
    return Layers(figure, marks)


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
    strips = {name: np.asarray(values) for name, values in weights.items()}
    tallest = max(values.max() for values in strips.values())
    pitch = 1.35 * tallest  # which leaves room for a strip's name
    figure, axes = new_figure(size=(7.0, 0.8 + 0.85 * len(strips)))
    for place, (name, values) in enumerate(reversed(strips.items())):
        _draw_bars(axes, values, colour_of(name), place * pitch)
        about = f"{shorten(name)}: {_concentration(values)}"
        where = axes.get_yaxis_transform()
        axes.text(0.01, place * pitch + 1.03 * tallest, about, size=9, va="bottom", transform=where)
    _number_trees(axes, max(map(len, strips.values())))
    levels = (np.arange(len(strips))[:, None] * pitch + [0, tallest]).ravel()
    axes.set_yticks(levels, ["0", plain(tallest, 2)] * len(strips))
    axes.set(ylabel="Weight", ylim=(0, len(strips) * pitch))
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
    return member_weight_layers({"": weights}).frame


def member_weight_layers(stacks: Mapping[str, pd.Series]) -> Layers:
    """`member_weights`, for each of several models with the same members."""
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


def _concentration(weights: Floats) -> str:
    # A search leaves a trace of weight on most trees, so counting those above zero says nothing.
    heaviest = np.sort(weights)[::-1].cumsum().searchsorted((0.99 - 1e-9) * weights.sum()) + 1
    return f"99% of the weight is on {heaviest} of {len(weights)} trees"


def _number_trees(axes: Axes, count: int) -> None:
    axes.set(xlim=(0.3, count + 0.7), xlabel="Tree (dashed: equal weights)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.grid(False, axis="x")
