"""The two charts of a site office: the site law, and the charge against distance."""

import textwrap
from collections.abc import Mapping
from datetime import date

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from studies.answers.amounts import with_unit
from studies.blasting.answers import Charge, as_loaded
from studies.blasting.check.answer import Compliance
from studies.blasting.law_equations import Form
from studies.blasting.limits.limit import Limit, frequency_used
from studies.blasting.limits.stated import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.model.laws import Law
from studies.blasting.model.scale import LogScale
from studies.blasting.site_findings import on_units
from studies.report.wording import for_readers
from studies.spec.provenance import Provenance
from wrf.errors import InputError
from wrf.plots.style import INK, PALETTE, new_figure, shorten
from wrf.text import plain
from wrf.typing import Floats

# JOINED plots: The two charts of a site office: the site law, and the charge against distance.

_MOST_POINTS = 3000


def site_laws(
    scale: LogScale, laws: list[tuple[Form, Law]], shots: Floats, readings: Floats
) -> Figure:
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
            axes.plot(np.exp(along), scale.reading(levels), style, color=colour, label=label)
        units = [scale.schema.units.get(column) for column in (scale.distance, scale.charge)]
        unit = f" ({units[0]}/{units[1]}^{root:.2g})" if all(units) else ""
        axes.set_title(form.name, fontsize=10)
        axes.set(xlabel=f"Scaled distance D/Q^{root:.2g}{unit}", xscale="log")
        axes.set_yscale("linear" if scale.in_decibels else "log")
    for axes in grid[:, 0]:
        axes.set_ylabel(scale.schema.label(scale.schema.target))
    grid[0, 0].legend(frameon=False, fontsize=8, loc="upper right")
    return figure


def charge_chart(scale: LogScale, answers: dict[str, list[Charge]]) -> Figure:
    """A line for each named limit. Hollow marks are outside the data."""
    figure, axes = new_figure(size=(6.4, 4.4))
    for (name, charges), colour in zip(answers.items(), PALETTE, strict=False):
        table = pd.DataFrame(map(vars, charges)).sort_values("distance")
        axes.plot(table["distance"], table["max_charge"], "o-", color=colour, label=name)
        beyond = table[table["outside"]]
        axes.plot(beyond["distance"], beyond["max_charge"], "o", color=colour, mfc="white")
    axes.plot([], [], "o", color="grey", mfc="white", label="outside the data")
    label = scale.schema.label
    axes.set(xscale="log", yscale="log", xlabel=label(scale.distance), ylabel=label(scale.charge))
    axes.set_title(f"Largest charge per delay, at {charges[0].confidence * 100:g}% confidence")
    axes.legend(frameon=False, fontsize=9)
    return figure


# JOINED printed_sheet: An A4 sheet for the wall: a figure, and beside it what the figure rests on.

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
    title: str, facts: Mapping[str, str], scale: LogScale, provenance: Provenance, site: str | None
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
    warnings = " ".join(for_readers([*provenance.warnings, *on_units(scale)]))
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


# JOINED wall_chart: The chart of charge against distance that is signed, and hung in the site office.

_POINTS, _MOST_LINES, _MOST_LABELLED = 60, (22, 34), 12


def distances_to_draw(asked: Floats, limit: Limit) -> Floats:
    """So close together that no straight piece between two of them overstates the charge."""
    if len(np.unique(asked)) < 2:
        raise InputError("A chart needs several values of --distance.")
    near, far = asked.min(), asked.max()
    steps = limit.starts[(limit.starts >= near) & (limit.starts < far)]
    between = np.geomspace(near, far, _POINTS)[1:-1]
    return np.unique([*asked, *between, *steps, *(steps * (1 + 1e-6))])


def wall_chart(
    scale: LogScale,
    curve: list[Charge],
    marked: Floats,
    facts: dict[str, str],
    provenance: Provenance,
    site: str | None,
) -> Figure:
    """One line and no other, with its value written at the `marked` distances."""
    distances, charges = np.transpose([(each.distance, each.max_charge) for each in curve])
    if np.isnan(charges).all():
        raise InputError(curve[0].notes[-1])
    figure, axes = new_sheet("Largest charge per delay", facts, scale, provenance, site)
    outside = np.array([each.outside for each in curve])
    if outside.any():
        axes.plot(distances, charges, "--", color=PALETTE[0], label="outside the records")
    if not outside.all():
        inside = np.where(outside, np.nan, charges)
        axes.plot(distances, inside, color=PALETTE[0], linewidth=2.5, label="inside the records")
    _mark(axes, distances, charges, np.flatnonzero(np.isin(distances, marked)))
    label = scale.schema.label
    axes.set(xscale="log", yscale="log", xlabel=label(scale.distance), ylabel=label(scale.charge))
    axes.set_xlim(_rule(axes.xaxis, distances / 1.05, distances * 1.02, _MOST_LINES[0]))
    axes.set_ylim(_rule(axes.yaxis, charges / 1.02, charges * 1.08, _MOST_LINES[1]))
    axes.grid(color="#bbbbbb", linewidth=0.6)
    axes.legend(loc="lower right", fontsize=9, title="Load on or under the line")
    return figure


def facts_of(
    scale: LogScale, curve: list[Charge], limit: Limit, band: Floats, design: dict[str, float | str]
) -> dict[str, str]:
    """What a chart holds for. `band` is of the frequencies recorded at its location."""
    schema, named = scale.schema, {scale.schema.roles.get(k, k): v for k, v in design.items()}
    values = dict.fromkeys(float(f"{each.limit:.4g}") for each in curve)
    amounts = ", then ".join(with_unit(value, schema.target, schema) for value in values)
    sources = "; ".join(dict.fromkeys(each.source for each in limit.clauses if each.source))
    used = dict.fromkeys(frequency_used(limit, band, each.outside) for each in curve)
    anywhere = "it is for the worst location" if scale.has_places else "the records name no places"
    facts = {
        "Receptor": str(named.pop(scale.location or "", f"any: {anywhere}")),
        "Limit": f"{limit.name} ({sources})" if sources else limit.name,
        "Its value": f"{amounts}, on {schema.target}",
        "Not applied": f"any limit on {'vibration' if scale.is_airblast else 'airblast'}",
        "Frequency": "; ".join(filter(None, used)) or "any: the limit does not depend on it",
        "Confidence": f"{curve[0].confidence * 100:g}% of readings should stay under the limit",
    }
    if named:
        facts["Only for"] = ", ".join(f"{name} = {value}" for name, value in named.items())
    return facts


def _mark(axes: Axes, distances: Floats, charges: Floats, marked: np.ndarray) -> None:
    marked = marked[np.isfinite(charges[marked])]
    axes.plot(distances[marked], charges[marked], "o", color=PALETTE[0])
    for place in marked[:: 1 + len(marked) // _MOST_LABELLED]:
        point, box = (distances[place], charges[place]), {"color": "white", "pad": 1}
        text = plain(as_loaded(charges[place]))
        axes.annotate(text, point, (-4, 8), textcoords="offset points", ha="right", bbox=box)


def _rule(axis: Axis, lows: Floats, highs: Floats, most_lines: int) -> tuple[float, float]:
    """Give every grid line its number. Returns the first and the last."""
    ticks = round_numbers(float(np.nanmin(lows)), float(np.nanmax(highs)), most_lines)
    axis.set_ticks(ticks, [plain(tick) for tick in ticks])
    axis.set_minor_locator(NullLocator())
    return ticks[0], ticks[-1]


# JOINED drawing: Measured readings, drawn with their limit.

_MOST_CHARTS = 4
_LOOKS = {COMPLIES: ("o", PALETTE[0]), UNDECIDED: ("D", PALETTE[1]), EXCEEDS: ("X", PALETTE[3])}


def charts(found: Compliance) -> dict[str, Figure]:
    """Caption → chart, for each limit; those with the most exceedances first."""
    drawn = found.readings.dropna(subset=["reading", "limit"])
    over = (drawn["status"] == EXCEEDS).groupby(drawn["limit_name"]).sum()
    figures = {}
    for name in over.sort_values(ascending=False, kind="stable").index[:_MOST_CHARTS]:
        own = drawn[drawn["limit_name"] == name]
        places = own["receptor"].unique()
        where = ", ".join(places) if len(places) <= 3 else f"{len(places)} locations"
        figures[f"{found.scale.quantity.capitalize()} at {where}: limit {name}"] = _chart(
            own, found.limits[name], found.scale
        )
    return figures


def _chart(readings: pd.DataFrame, limit: Limit, scale: LogScale) -> Figure:
    """Against frequency if the readings have one, and otherwise against distance."""
    figure, axes = new_figure(size=(5.2, 3.2))
    if readings["frequency"].notna().any():
        key, label = "frequency", "Frequency (Hz)"
        along = np.geomspace(min(readings[key].min(), 1), max(readings[key].max(), 100), 400)
        # Where the limit steps with distance too, each step that the readings had is drawn.
        distances = readings["distance"].to_numpy()
        steps = np.unique(limit.at(distances, along[-1]), return_index=True)[1]
        curves = [limit.at(np.full(len(along), far), along) for far in distances[steps]]
    else:
        key, label = "distance", scale.schema.label(scale.distance)
        known = np.append(readings[key][readings[key] > 0], [] if readings[key].max() > 0 else [1])
        along = np.geomspace(known.min() / 1.1, known.max() * 1.1, 400)
        curves = [limit.at(along)]
    for place, curve in enumerate(curves):
        axes.plot(along, curve, color="black", label=None if place else "limit")
    _draw_readings(axes, readings[readings[key] > 0], key)
    if left_off := int((~(readings[key] > 0)).sum()):
        label += f"; {left_off} with none are not drawn"
    axes.set(xscale="log", xlabel=label, ylabel=scale.schema.label(scale.schema.target))
    axes.set_yscale("linear" if scale.in_decibels else "log")
    figure.legend(frameon=False, fontsize=8, loc="lower center", ncols=3)
    return figure


def _draw_readings(axes: Axes, readings: pd.DataFrame, key: str) -> None:
    for (status, side), own in readings.groupby(["status", "side"]):
        marker, colour = _LOOKS[status]
        marker = {-1: "v", 1: "^"}.get(side, marker)
        words = {-1: ", below the trigger", 1: ", over the range"}.get(side, "")
        size = 3.5 if status == COMPLIES else 6
        axes.plot(own[key], own["reading"], marker, color=colour, ms=size, label=status + words)
