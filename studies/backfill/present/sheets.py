"""A check as one web page, with its chart of strength against date."""

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from studies.backfill.check.answer import EARLY, FAILS, PASSES, UNDECIDED, Checked
from studies.backfill.present.tables import tables
from studies.findings import at_level
from studies.report.check_page import CheckPage
from wrf.plots.style import INK, PALETTE, new_figure
from wrf.uncertainty.outliers import UNUSUAL

_LOOKS = {
    EARLY: ("early result", ".", "0.6"),
    PASSES: ("passes", "o", PALETTE[0]),
    UNDECIDED: ("undecided", "s", PALETTE[2]),
    FAILS: ("fails", "X", PALETTE[3]),
}


def check_page(found: Checked) -> str:
    method = [
        f"A batch is at risk if, given its early results, under {found.confidence:.0%} of its "
        f"specimens should reach the strength. A result is unusual if it lies over {UNUSUAL:g} "
        f"standard deviations (σ) from what the earlier batches predict. “Line” is its line in "
        f"{found.source}.",
        *(each.text for each in at_level(found.findings, "detail")),
    ]
    return CheckPage(
        title=f"Backfill strength check: {found.source}",
        status=found.status,
        verdict=found.summary[0],
        counts=found.summary[1:],
        cautions=[each.text for each in at_level(found.findings, "open", "caution")],
        tables=tables(found),
        charts_title="The results",
        charts={"Strength against date": strength_against_date(found)},
        method=method,
    ).html()


def strength_against_date(found: Checked) -> Figure:
    """Against the file's lines, if it has no dates."""
    figure, axes = new_figure(size=(8.0, 4.0))
    results, risky = found.results, found.at_risk
    is_dated = results["date"].notna().any()

    def along(rows: pd.DataFrame) -> np.ndarray:
        return (pd.to_datetime(rows["date"]) if is_dated else rows["line"]).to_numpy()

    for status, (label, marker, colour) in _LOOKS.items():
        if len(own := results[results["status"] == status]):
            size = 3 if status == PASSES else 5
            axes.plot(along(own), own["strength"], marker, color=colour, ms=size, label=label)
    if len(odd := found.unusual):
        axes.plot(along(odd), odd["strength"], "o", mfc="none", color=INK, ms=9, label="unusual")
    if len(risky):
        label = "at risk: expected at\nthe required age"
        axes.plot(along(risky), risky["prediction"], "v", color=PALETTE[1], ms=5, label=label)
    due = results[results["required"] > 0]
    if found.own_requirements:
        axes.plot(along(due), due["required"], "_", color=INK, label="required")
    else:
        for place, (strength, _) in enumerate(found.asked):
            axes.axhline(strength or 0, color=INK, ls=":", label=None if place else "required")
    if is_dated:
        axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    label = "Day of casting" if is_dated else "Line in the file"
    if left_off := int(results["date"].isna().sum()) * is_dated:
        label += f". Rows without one, which are not drawn: {left_off}"
    axes.set(xlabel=label, ylabel=found.schema.label(found.schema.target), ylim=(0, None))
    axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure
