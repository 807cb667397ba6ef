"""Figures that compare models: their scores, their differences, and the Taylor diagram."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike
from scipy.cluster.hierarchy import fcluster, linkage

from wrf.metrics import score
from wrf.plots.style import INK, PALETTE, figure_with_row_labels, legend_beside, new_figure
from wrf.text import number_text

_VERDICT_STYLES = {"better": (PALETTE[0], "<"), "worse": (PALETTE[3], ">")}  # (colour, marker)
_CORRELATIONS = (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99)  # The rays of the Taylor diagram.
_MARKERS = "os^Dv"
_MARKER_WIDTH = 0.03  # As a fraction of the Taylor diagram's radius.


def metric_bars(table: pd.DataFrame) -> Figure:
    """A panel of bars for each column of `table`, which is models × scores."""
    figure, panels = figure_with_row_labels(table.index, table.shape[1])
    for axes, (label, values) in zip(panels, table.items(), strict=True):
        bars = axes.barh(range(len(values)), values.to_numpy(dtype=float), height=0.7)
        axes.bar_label(bars, fmt=partial(number_text, digits=3), padding=3, fontsize=8, color=INK)
        axes.margins(x=0.45)
        axes.locator_params(axis="x", nbins=3)
        axes.set_xlabel(str(label))
    return figure


def with_and_without_screening(without: pd.Series, screened: pd.Series, error_label: str) -> Figure:
    """Each learner's error `without` screening and when `screened`. `error_label` names the axis.

    Screening drops the inputs that add little to the predictions.
    """
    screened = screened.reindex(without.index)
    figure, (axes,) = figure_with_row_labels(without.index)
    rows = np.arange(len(without))
    axes.hlines(rows, without, screened, color="#bbbbbb")
    axes.plot(without.to_numpy(), rows, "o", ms=9, fillstyle="none", label="all inputs")
    axes.plot(screened.to_numpy(), rows, "D", ms=5, label="screened")
    axes.grid(True, axis="y")
    axes.set_xlabel(error_label)
    legend_beside(axes)
    return figure


def differences(verdicts: pd.DataFrame, difference_label: str) -> Figure:
    """Each model's difference from the baseline, with its interval.

    `verdicts` has a row for each model: its `difference`, the interval's `low` and `high`, and a
    `verdict` such as "better". `difference_label` names the axis.
    """
    figure, (axes,) = figure_with_row_labels(verdicts.index)
    verdicts = verdicts.reset_index(drop=True)
    axes.axvline(0, color=INK, linewidth=0.9)
    for verdict, models in verdicts.groupby("verdict"):
        colour, marker = _VERDICT_STYLES.get(str(verdict), ("#777777", "o"))
        axes.hlines(models.index, models["low"], models["high"], color=colour)
        axes.plot(models["difference"], models.index, marker, color=colour, label=verdict)
    axes.grid(True, axis="y")
    axes.set_xlabel(difference_label)
    legend_beside(axes)
    return figure


def taylor_points(y: ArrayLike, predictions: Mapping[str, ArrayLike]) -> pd.DataFrame:
    """Each model's `std`, `r` and `centred_rmse`, and its `x` and `y` in the Taylor diagram.

    The argument `y` is the measured target, and `predictions` are by model. A model lies `std` (its
    predictions' sd) from the origin, and `centred_rmse` from the point of the measurements.
    """
    y = np.asarray(y, dtype=float)
    points = {}
    for name, predicted in predictions.items():
        predicted = np.asarray(predicted, dtype=float)
        std, r = predicted.std(), score(y, predicted)["r"]
        angle = np.arccos(np.nan_to_num(r))
        points[name] = (std, r, (predicted - y).std(), std * np.cos(angle), std * np.sin(angle))
    return pd.DataFrame.from_dict(points, "index", columns=["std", "r", "centred_rmse", "x", "y"])


def taylor_diagram(y: ArrayLike, predictions: Mapping[str, ArrayLike], target_label: str) -> Figure:
    """Taylor's (2001) diagram of each model's `predictions` of the measured `y`.

    The nearer a model is to the star, the better. `target_label` is the target's name and unit.
    """
    points = taylor_points(y, predictions)
    measured_sd = float(np.asarray(y).std())
    radius = 1.15 * max(measured_sd, points["std"].max()) or 1.0
    has_negative_r = bool((points["r"] < 0).any())
    figure, axes = new_figure(size=(6.6, 4.0) if has_negative_r else (5.4, 5.2))
    _draw_taylor_grid(axes, measured_sd, radius, has_negative_r)
    axes.plot(measured_sd, 0, "*", color=INK, ms=13, clip_on=False, label="measured")
    clusters = _coinciding_models(points, _MARKER_WIDTH * radius)
    for index, names in enumerate(clusters):
        centre = points.loc[names, ["x", "y"]].mean()
        style = {"color": PALETTE[index % len(PALETTE)], "fillstyle": "none", "mew": 1.5, "ms": 7}
        marker = _MARKERS[index % len(_MARKERS)]
        for name in names:
            axes.plot(*centre, marker, clip_on=False, label=str(name), **style)
    axes.set_xlabel(f"Standard deviation of {target_label}")
    coincidence_note = "\nModels that coincide share a mark" if len(clusters) < len(points) else ""
    axes.set_title(f"Rays: correlation. Dashed arcs: centred RMSE{coincidence_note}", fontsize=10)
    legend_beside(axes)
    return figure


def _coinciding_models(points: pd.DataFrame, max_distance: float) -> list[list[str]]:
    """The names of all models, in clusters whose marks would hide each other."""
    if len(points) < 2:
        return [[name] for name in points.index]
    clusters = fcluster(linkage(points[["x", "y"]], "centroid"), max_distance, "distance")
    return [list(group.index) for _, group in points.groupby(clusters, sort=False)]


def _draw_taylor_grid(axes: Axes, measured_sd: float, radius: float, has_negative_r: bool) -> None:
    angles = np.linspace(0, np.pi, 361)
    unit_arc = np.array([np.cos(angles), np.sin(angles)])
    left = -radius if has_negative_r else 0
    ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, radius))
    ticks = ticks[(ticks > 0) & (ticks < radius)]
    axes.plot(*radius * unit_arc, color="#999999", linewidth=0.9)
    for tick in ticks:
        axes.plot(*tick * unit_arc, color="#e0e0e0", linewidth=0.7)
        # A dashed ring of equal centred RMSE around the measurements, cut to the diagram.
        ring = tick * unit_arc + [[measured_sd], [0]]
        ring = ring[:, (np.hypot(*ring) <= radius) & (ring[0] >= left)]
        axes.plot(*ring, "--", color="#999999", linewidth=0.7)
        if ring.size:
            x, y = ring[:, ring.shape[1] * 2 // 3]  # The label goes two thirds of the way along.
            axes.text(x, y, f"{tick:g}", fontsize=8, color="#777777", ha="right", va="bottom")
    negative_correlations = [-r for r in _CORRELATIONS] if has_negative_r else []
    for r in (0, *_CORRELATIONS, *negative_correlations):
        x, y = radius * r, radius * np.sqrt(1 - r * r)
        axes.plot([0, x], [0, y], color="#e0e0e0", linewidth=0.7)
        axes.text(1.07 * x, 1.04 * y, f"{r:g}", fontsize=9, color=INK, ha="center", va="center")
    axes.grid(False)
    axes.spines["left"].set(visible=not has_negative_r, bounds=(0, radius))
    axes.spines["bottom"].set_bounds(left, radius)
    axes.set(xlim=(1.14 * left, 1.14 * radius), ylim=(0, 1.1 * radius), aspect="equal", anchor="N")
    axes.set(xticks=[0, *ticks], yticks=[])
