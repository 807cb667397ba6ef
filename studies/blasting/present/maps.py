"""Maps: of the allowed charge over the pit, and of one shot among its receptors."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from studies.blasting.answers import charge_text
from studies.blasting.plan.question import Question
from studies.blasting.plan.shot import Pit, ShotPlan
from studies.blasting.present.charts import new_sheet, round_numbers
from wrf.plots.style import INK, PALETTE, new_figure, shorten
from wrf.typing import Floats

_MOST_NAMED, _MOST_LEVELS, _WIDEST_RANGE = 15, 14, 100
_UNDER_THE_SCALE = "#f2c4b0"
_REACH = 1.5
"""Receptors farther off than this many widths of the pit are left off, but they still count."""


def draw_map(
    question: Question, pit: Pit, shot: Floats, plan: ShotPlan | None, site: str | None
) -> Figure:
    located = question.sides[0]
    scale, size = located.fitted.scale, located.receptors.metres_per_unit
    centre = np.array([pit.eastings.mean(), pit.northings.mean()])
    gaps = np.abs(located.points - centre).max(axis=1)
    shown = np.flatnonzero(gaps <= _REACH * max(np.ptp(pit.eastings), np.ptp(pit.northings)))
    figure, axes = new_sheet(
        "Largest charge per delay, by where the shot is",
        _facts(question, plan, len(gaps) - len(shown)),
        scale,
        located.fitted.provenance,
        site,
    )
    _draw_charges(figure, axes, pit, size, scale.schema.label(scale.charge))
    axes.plot(*(pit.shots / size).T, ".", color=INK, markersize=4, label="past shots")
    points = located.points / size
    axes.plot(*points[shown].T, "^", color=PALETTE[3], mec="white", markersize=9, label="receptors")
    for place in shown[np.argsort(gaps[shown])][:_MOST_NAMED]:
        axes.annotate(
            shorten(located.receptors.names[place], 24),
            points[place],
            (0, 8),
            textcoords="offset points",
            ha="center",
            size=9,
            bbox={"color": "white", "alpha": 0.8, "pad": 1, "linewidth": 0},
        )
    if len(shot):
        axes.plot(*(shot / size).T, "*", color="white", mec="black", ms=16, label="this shot")
    hatched = Patch(fill=False, hatch="//", edgecolor=PALETTE[7], label="outside the records")
    axes.legend(
        handles=[*axes.get_legend_handles_labels()[0], hatched],
        loc="upper center",
        bbox_to_anchor=(0.5, -0.07),
        ncols=4,
        frameon=False,
        fontsize=9,
    )
    _draw_frame(axes, located.receptors.grid_unit)
    return figure


def draw_shot(shot: Floats, points: Floats, listed: int, past: Floats, unit: str | None) -> Figure:
    """`points` are the receptors, the strictest first, of which `listed` have a number."""
    figure, axes = new_figure(size=(3.9, 3.6))
    reach = _REACH * np.nanmax(np.abs(np.vstack([points[:listed], shot + 1]) - shot))
    past, others = (
        each[np.abs(each - shot).max(axis=1) < reach] for each in (past, points[listed:])
    )
    if len(past):
        axes.plot(*past.T, ".", color=PALETTE[7], markersize=3, label="past shots")
    if len(others):
        axes.plot(*others.T, "o", mfc="white", mec=INK, markersize=5, label="other receptors")
    axes.plot(*np.transpose([shot, points[0]]), "--", color=PALETTE[3], linewidth=1)
    for number, point in reversed(list(enumerate(points[:listed], 1))):
        if np.isfinite(point).all():
            colour = PALETTE[3] if number == 1 else PALETTE[0]
            axes.plot(*point, "o", color=colour, mec="white", markersize=14, zorder=30 - number)
            style = {"color": "white", "size": 8, "weight": "bold", "zorder": 30.5 - number}
            axes.text(*point, str(number), ha="center", va="center_baseline", **style)
    axes.plot(*shot, "*", color=PALETTE[1], mec="black", ms=18, zorder=28.9, label="this shot")
    _draw_frame(axes, unit)
    axes.set(xticks=[], yticks=[], xlabel="", ylabel="")
    axes.spines[:].set_visible(True)
    axes.text(0.98, 0.97, "↑ N", transform=axes.transAxes, ha="right", va="top")
    figure.legend(loc="lower center", ncols=3, frameon=False, fontsize=8, columnspacing=0.8)
    return figure


def _facts(question: Question, plan: ShotPlan | None, left_off: int) -> dict[str, str]:
    scale, count = question.sides[0].fitted.scale, len(question.sides[0].points)
    facts = {
        "Receptors": f"{count}, of which {left_off} beyond the map" if left_off else f"{count}"
    }
    for side in question.sides:
        names = dict.fromkeys(limit.name for limit in side.receptors.limits if limit.clauses)
        facts[f"Limits on {side.fitted.scale.quantity}"] = ", ".join(names)
    facts["Confidence"] = f"{question.confidence * 100:g}% at each receptor"
    if plan:
        charge = charge_text(plan.max_charge, scale)
        facts["This shot"] = f"{charge} per delay, governed by {plan.governed_by}"
    facts["To read it"] = (
        "Take a band's lower number. Pink is less than any on the scale. Confirm each shot with "
        "a shot sheet."
    )
    return facts


def _draw_charges(figure: Figure, axes: Axes, pit: Pit, size: float, label: str) -> None:
    most = pit.charges.max()
    # The bands are spent on the part of the pit that the records support, if there is one.
    supported = pit.charges if pit.outside.all() else pit.charges[~pit.outside]
    least = min(max(supported.min(), most / _WIDEST_RANGE), most / 2)
    levels = round_numbers(least, most, _MOST_LEVELS)
    grid, in_logs = (pit.eastings / size, pit.northings / size), np.log(levels)
    colours = colormaps["YlGnBu_r"](np.linspace(0.4, 1, len(levels)))
    colours[0] = to_rgba(_UNDER_THE_SCALE)
    bands = axes.contourf(*grid, np.log(pit.charges), in_logs, colors=colours, extend="min")
    names = {at: f"{level:g}" for at, level in zip(in_logs, levels, strict=True)}
    lines = axes.contour(
        *grid, np.log(pit.charges), in_logs, colors=INK, linewidths=0.5, linestyles="-"
    )
    axes.clabel(lines, fmt=names, fontsize=9)
    hatched = axes.contourf(*grid, pit.outside, [0.25, 2], colors="none", hatches=["//"])
    hatched.set(edgecolor=PALETTE[7], linewidth=0)
    bar = figure.colorbar(bands, axes.inset_axes((1.02, 0.1, 0.025, 0.8)), label=label)
    bar.set_ticks(list(names), labels=list(names.values()))


def _draw_frame(axes: Axes, unit: str | None) -> None:
    axes.use_sticky_edges = False
    axes.margins(0.1)
    axes.autoscale_view()
    axes.set_aspect("equal")
    axes.ticklabel_format(style="plain", useOffset=False)
    in_unit = f" ({unit})" if unit else ""
    axes.set(xlabel=f"Easting{in_unit}", ylabel=f"Northing{in_unit}")
    (west, east), (south, north) = axes.get_xlim(), axes.get_ylim()
    length = MaxNLocator(1, steps=[1, 2, 5, 10]).tick_values(0, (east - west) / 8)[1]
    left, bottom = west + 0.04 * (east - west), south + 0.03 * (north - south)
    axes.plot([left, left + length], [bottom] * 2, color="black", lw=3, scalex=False, scaley=False)
    text = f"{length:g} {unit or ''}"
    axes.annotate(text, (left, bottom), (0, 5), textcoords="offset points")
