"""Models side by side, a row each."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wrf.plots.marks import legend_beside, named_rows
from wrf.plots.style import INK, PALETTE

_VERDICT_LOOKS = {"better": (PALETTE[0], "<"), "worse": (PALETTE[3], ">")}


def metric_bars(table: pd.DataFrame) -> Figure:
    """A panel for each column of models × metrics. Column names are the axis labels."""
    figure, panels = named_rows(table.index, table.shape[1])
    for axes, (label, values) in zip(panels, table.items(), strict=True):
        bars = axes.barh(range(len(values)), values.to_numpy(dtype=float), height=0.7)
        axes.bar_label(bars, fmt=_short_number, padding=3, fontsize=8, color=INK)
        axes.margins(x=0.45)
        axes.locator_params(axis="x", nbins=3)
        axes.set_xlabel(str(label))
    return figure


def with_and_without_screening(without: pd.Series, screened: pd.Series, error_label: str) -> Figure:
    """Each learner's error (by name) on all inputs, and on those that screening keeps."""
    screened = screened.reindex(without.index)
    figure, (axes,) = named_rows(without.index)
    rows = np.arange(len(without))
    axes.hlines(rows, without, screened, color="#bbbbbb")
    axes.plot(without.to_numpy(), rows, "o", ms=9, fillstyle="none", label="all inputs")
    axes.plot(screened.to_numpy(), rows, "D", ms=5, label="screened")
    axes.grid(True, axis="y")
    axes.set_xlabel(error_label)
    legend_beside(axes)
    return figure


def differences(verdicts: pd.DataFrame, difference_label: str) -> Figure:
    """Each model's difference from the baseline, with its interval, from `wrf.verdict.verdicts`."""
    figure, (axes,) = named_rows(verdicts.index)
    verdicts = verdicts.reset_index(drop=True)
    axes.axvline(0, color=INK, linewidth=0.9)
    for verdict, models in verdicts.groupby("verdict"):
        colour, marker = _VERDICT_LOOKS.get(str(verdict), ("#777777", "o"))
        axes.hlines(models.index, models["low"], models["high"], color=colour)
        axes.plot(models["difference"], models.index, marker, color=colour, label=verdict)
    axes.grid(True, axis="y")
    axes.set_xlabel(difference_label)
    legend_beside(axes)
    return figure


def _short_number(value: float) -> str:
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.3g}"
