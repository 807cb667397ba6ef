"""The two charts of a site office: the site law, and the charge against distance."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from studies.blasting.answers import Charge
from studies.blasting.laws import Law
from studies.blasting.quoting import Form
from studies.blasting.readings import Logs
from wrf.data.arrays import Floats
from wrf.plots.style import PALETTE, new_figure

_MOST_POINTS = 3000


def site_laws(logs: Logs, laws: list[tuple[Form, Law]], shots: Floats, readings: Floats) -> Figure:
    """A panel for each law: the readings against its scaled distance, with its 95% lines."""
    columns = min(len(laws), 2)
    rows = -(-len(laws) // columns)
    size = (6.4, 4.4) if len(laws) == 1 else (7.6, 3.2 * rows)
    figure, grid = new_figure(rows, columns, size=size, squeeze=False, sharey=True)
    shown = slice(None, None, 1 + len(shots) // _MOST_POINTS)
    for axes, (form, law) in zip(grid.flat, laws, strict=True):
        by_distance, by_charge = law.terms @ law.line.coefficients[1:]
        root = -by_charge / by_distance if by_distance else 0.0
        scaled = shots @ [1.0, -root]
        # The lines run through the records' mean charge; only a general law's flare depends on it.
        along, charge = np.linspace(scaled.min(), scaled.max(), 60), shots[:, 1].mean()
        terms = np.column_stack([along + root * charge, np.full(60, charge)]) @ law.terms
        # The two 95% lines often coincide, so the dashed one is drawn on top of the solid one.
        confidence = np.array([0.95])
        lines = {
            "95%, with a blast effect": (law.line.upper(terms, confidence), "-", PALETTE[1]),
            "95%, least squares": (law.line.textbook_upper(terms, confidence), "--", PALETTE[6]),
            "median": (law.line.predict(terms), "-", PALETTE[2]),
        }
        axes.plot(np.exp(scaled[shown]), readings[shown], ".", alpha=0.45, label="readings")
        for label, (levels, style, colour) in lines.items():
            axes.plot(np.exp(along), logs.reading(levels), style, color=colour, label=label)
        units = [logs.schema.units.get(column) for column in (logs.distance, logs.charge)]
        unit = f" ({units[0]}/{units[1]}^{root:.2g})" if all(units) else ""
        axes.set_title(form.name, fontsize=10)
        axes.set(xlabel=f"Scaled distance D/Q^{root:.2g}{unit}", xscale="log")
        axes.set_yscale("linear" if logs.in_decibels else "log")
    for axes in grid[:, 0]:
        axes.set_ylabel(logs.schema.label(logs.schema.target))
    grid[0, 0].legend(frameon=False, fontsize=8, loc="upper right")
    return figure


def charge_chart(logs: Logs, answers: dict[str, list[Charge]]) -> Figure:
    """A line for each named limit. Hollow marks are outside the data."""
    figure, axes = new_figure(size=(6.4, 4.4))
    for (name, charges), colour in zip(answers.items(), PALETTE, strict=False):
        table = pd.DataFrame(map(vars, charges)).sort_values("distance")
        axes.plot(table["distance"], table["max_charge"], "o-", color=colour, label=name)
        beyond = table[table["outside"]]
        axes.plot(beyond["distance"], beyond["max_charge"], "o", color=colour, mfc="white")
    axes.plot([], [], "o", color="grey", mfc="white", label="outside the data")
    label = logs.schema.label
    axes.set(xscale="log", yscale="log", xlabel=label(logs.distance), ylabel=label(logs.charge))
    axes.set_title(f"Largest charge per delay, at {charges[0].confidence * 100:g}% confidence")
    axes.legend(frameon=False, fontsize=9)
    return figure
