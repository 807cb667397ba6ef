"""An A4 sheet for the wall: a figure, and beside it what the figure rests on."""

import textwrap
from collections.abc import Mapping
from datetime import date

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from studies.blasting.cautions import on_units
from studies.blasting.readings import Logs
from studies.report.wording import for_readers
from studies.spec.provenance import Provenance
from wrf.data.arrays import Floats
from wrf.plots.style import INK, PALETTE, new_figure, shorten

_A4 = (11.69, 8.27)
_LETTERS, _LINE, _SIZE = 40, 0.023, 9
_LONGEST_FACT, _FOOTER_LETTERS = 200, 150
_STEPS = (
    (1, 1.2, 1.4, 1.6, 1.8, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9),
    (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8),
    (1, 1.5, 2, 3, 4, 5, 7),
    (1, 2, 5),
    (1,),
)


def new_sheet(
    title: str, facts: Mapping[str, str], logs: Logs, provenance: Provenance, site: str | None
) -> tuple[Figure, Axes]:
    """The figure, and the axes to draw on. By default the site goes by its records' name."""
    figure, (axes, margin) = new_figure(1, 2, size=_A4, width_ratios=[2.5, 1])
    axes.set_title(title, fontsize=13)
    margin.set_axis_off()
    dates = " to ".join(dict.fromkeys(provenance.dates)) if provenance.dates else "undated"
    rows = f", {provenance.rows:,} readings" if provenance.rows else ""
    shown = {
        "Site": site or provenance.source,
        **facts,
        "Records": f"{provenance.source}{rows}, {dates}",
        "Printed": date.today().isoformat(),
    }
    # Under the figure, which makes room for them, however many there are.
    warnings = " ".join(for_readers([*provenance.warnings, *on_units(logs)]))
    footer = [
        f"Study: {provenance.title}",
        *textwrap.wrap(warnings, _FOOTER_LETTERS, break_on_hyphens=False),
    ]
    figure.supxlabel("\n".join(footer), fontsize=_SIZE, color=PALETTE[3] if warnings else INK)
    top = 1.0
    for name, text in shown.items():
        top = _write(margin, top, name, weight="bold")
        top = _write(margin, top, shorten(text, _LONGEST_FACT)) - _LINE / 2
    _write(margin, 0.13, "A planning aid. The permit governs.")
    _write(margin, 0.07, "Signed ".ljust(_LETTERS - 4, "_"))
    _write(margin, 0.02, "Date ".ljust(_LETTERS - 4, "_"))
    return figure, axes


def round_numbers(least: float, most: float, at_most: int) -> Floats:
    """As many as fit, about evenly apart in logs, from `least` or less to `most` or more."""
    decades = 10.0 ** np.arange(np.floor(np.log10(least)), np.log10(most) + 1)
    for steps in _STEPS:
        ticks = np.outer(decades, steps).ravel()
        first = max(ticks.searchsorted(least, "right") - 1, 0)
        ticks = ticks[first : ticks.searchsorted(most) + 1]
        if len(ticks) <= at_most:
            break
    return ticks


def _write(margin: Axes, top: float, text: str, weight: str = "normal") -> float:
    """Returns where the next text begins."""
    lines = textwrap.wrap(text, _LETTERS)
    written = "\n".join(lines)
    margin.text(0, top, written, va="top", size=_SIZE, color=INK, weight=weight, in_layout=False)
    return top - _LINE * len(lines)
