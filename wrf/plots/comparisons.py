"""Models side by side, a row each."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from wrf.plots.marks import legend_beside, named_rows
from wrf.plots.style import INK, PALETTE
from wrf.text import plain

_VERDICT_LOOKS = {"better": (PALETTE[0], "<"), "worse": (PALETTE[3], ">")}


def metric_bars(table: pd.DataFrame) -> Figure:
    """Bars of the models' scores, with a panel for each score.

    Parameters
    ----------
    table
        Models × scores. The columns' names label the axes.

    Examples
    --------
    >>> figure = metric_bars(pd.DataFrame({"RMSE": [1.2, 0.9]}, index=["forest", "stack"]))
    """
    figure, panels = named_rows(table.index, table.shape[1])
    for axes, (label, values) in zip(panels, table.items(), strict=True):
        bars = axes.barh(range(len(values)), values.to_numpy(dtype=float), height=0.7)
        axes.bar_label(bars, fmt=_short_number, padding=3, fontsize=8, color=INK)
        axes.margins(x=0.45)
        axes.locator_params(axis="x", nbins=3)
        axes.set_xlabel(str(label))
    return figure


def with_and_without_screening(without: pd.Series, screened: pd.Series, error_label: str) -> Figure:
    """Each learner's error on all inputs, and on those that screening keeps.

    Parameters
    ----------
    without, screened
        The two errors, by the learner's name.
    error_label
        The error's name and unit.

    Examples
    --------
    >>> errors = pd.Series({"cart": 1.2, "svm": 0.9})
    >>> figure = with_and_without_screening(errors, errors - 0.1, "RMSE (mm/s)")
    """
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
    """Each model's difference from the baseline, with its interval.

    Parameters
    ----------
    verdicts
        What `wrf.verdict.verdicts` returns.
    difference_label
        The difference's name and unit.

    Examples
    --------
    >>> from wrf.verdict import verdicts
    >>> errors = pd.DataFrame({"rf": [2.0, 2.2, 1.9], "new": [1.5, 1.6, 1.5], "mean": 4})
    >>> figure = differences(verdicts(errors, "rf", folds=3), "RMSE minus the forest's")
    """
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
    return plain(value, 3)
