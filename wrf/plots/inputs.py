"""The inputs: how they relate, how much they matter, and how predictions follow them."""

import math
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from wrf.plots.style import colour_grid, named_rows, new_figure, shorten

_MOST_PANELS = 12
_MOST_LEVELS = 10


def importance_bars(importance: pd.Series, importance_label: str) -> Figure:
    """Bars of the inputs, the most important first.

    Parameters
    ----------
    importance
        Each input's importance, by its name.
    importance_label
        What the importance measures.

    Examples
    --------
    >>> figure = importance_bars(pd.Series({"distance": 0.7, "charge": 0.3}), "Share")
    """
    importance = importance.sort_values(ascending=False, kind="stable")
    figure, (axes,) = named_rows(importance.index)
    axes.barh(range(len(importance)), importance.to_numpy(), height=0.7)
    axes.set_xlabel(importance_label)
    return figure


def importance_by_learner(importance: pd.DataFrame) -> Figure:
    """A grid of each input's share of each learner's total importance.

    Parameters
    ----------
    importance
        Inputs × learners. A negative importance counts as 0.

    Examples
    --------
    >>> figure = importance_by_learner(pd.DataFrame({"cart": {"distance": 3, "charge": 1}}))
    """
    positive = importance.clip(lower=0)
    shares = (positive / positive.sum()).fillna(0)
    shares = shares.iloc[(-shares.mean(axis=1)).argsort(kind="stable")]
    return colour_grid(shares, "Share of importance", "Blues", (0, shares.max(axis=None) or 1))


def partial_dependence_curves(curves: Mapping[str, pd.Series], target_label: str) -> Figure:
    """A panel for each input, on one scale. Of many, those that move the prediction most.

    Parameters
    ----------
    curves
        What `wrf.explain.partial_dependence` returns. Its keys label the axes.
    target_label
        The target's name and unit.

    Examples
    --------
    >>> figure = partial_dependence_curves({"distance": pd.Series({100: 9, 200: 3})}, "PPV (mm/s)")
    """
    names = sorted(curves, key=lambda name: curves[name].min() - curves[name].max())[:_MOST_PANELS]
    columns = min(len(names), 2) if len(names) <= 6 else 3
    rows = math.ceil(len(names) / columns)
    size = (max(5.0, 0.6 + 2.7 * columns), 0.6 + 2.4 * rows)
    figure, grid = new_figure(rows, columns, size=size, sharey=True, squeeze=False)
    for axes, name in zip(grid.flat, names, strict=False):
        curve = curves[name]
        axes.set_xlabel(str(name))
        if pd.api.types.is_numeric_dtype(curve.index):
            axes.plot(curve.index, curve.to_numpy(), marker="o" if len(curve) < 10 else "", ms=4)
            axes.locator_params(axis="x", nbins=4 if abs(curve.index).max() < 1e5 else 2)
        else:
            shown = curve.iloc[:_MOST_LEVELS]
            levels = [shorten(level, 12) for level in shown.index]
            crowded = len(levels) * max(map(len, levels)) > 24
            axes.plot(shown.to_numpy(), "o")
            axes.set_xticks(range(len(shown)), levels, rotation=90 if crowded else 0)
            axes.set_xlim(-0.5, len(shown) - 0.5)
            if crowded:
                figure.set_figheight(size[1] + 0.7 * rows)
            if len(shown) < len(curve):
                axes.set_xlabel(f"{name} ({len(shown)} commonest)")
    for axes in grid.flat[len(names) :]:
        axes.remove()
    title = f"Mean predicted {shorten(target_label)}"
    if len(names) < len(curves):
        title += f": the {len(names)} strongest of {len(curves)} inputs"
    figure.suptitle(title, fontsize=10)
    return figure


def correlation_matrix(table: pd.DataFrame) -> Figure:
    """A grid of Pearson's correlations.

    Parameters
    ----------
    table
        The data. Only its numeric columns are drawn.

    Examples
    --------
    >>> figure = correlation_matrix(pd.DataFrame({"distance": [1, 2, 3], "PPV": [9, 3, 2]}))
    """
    return colour_grid(table.corr(numeric_only=True), "Correlation", "RdBu_r", (-1, 1))
