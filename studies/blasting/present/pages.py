"""The web pages that are printed and signed: the shot sheet, and a check for the regulator."""

from collections.abc import Sequence
from datetime import date

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from studies.blasting.check.compliance import Compliance
from studies.blasting.fitted import FittedSite
from studies.blasting.limits.columns import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.limits.limit import Limit
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.shot import ShotPlan
from studies.blasting.present import tables
from studies.blasting.present.wall_charts import MAP_REACH, frame_as_map
from studies.blasting.receptors import Receptors
from studies.findings import at_level, texts
from studies.report.pages import render
from studies.report.wording import for_readers
from wrf.plots.style import INK, PALETTE, new_figure, png, shorten
from wrf.text import plain
from wrf.typing import Floats
from wrf.uncertainty.outliers import UNUSUAL

_PAGE_LINES, _LINE_LETTERS, _LINES_PER_ROW = 30, 100, 1.3
"""The room for text on a shot sheet, beside its map, in the widest of the usual fonts."""
_FEWEST_ROWS, _LONGEST_NAME, _MOST_CHARTS = 3, 48, 4
_MARKERS = {COMPLIES: ("o", PALETTE[0]), UNDECIDED: ("D", PALETTE[1]), EXCEEDS: ("X", PALETTE[3])}
_CENSORED_MARKERS = {-1: ("v", ", below the trigger"), 1: ("^", ", over the range")}


def shot_sheet(
    fitted: FittedSite,
    plan: ShotPlan,
    receptors: Receptors,
    at: Sequence[float] | None,
    site: str | None,
) -> str:
    """One page of A4, as HTML. To fit, it lists fewer receptors, but never drops a caution."""
    scale, provenance = fitted.scale, plan.provenance
    title, verdict = f"Shot sheet: {site or provenance.source}", tables.plan_verdict(plan, scale)
    cautions = for_readers(texts(at_level([*provenance.findings, *plan.findings], "caution")))
    # The title's letters are twice as wide as the others.
    lines = sum(1 + len(text) // _LINE_LETTERS for text in (*verdict, *cautions, 2 * title))
    rows = max(int((_PAGE_LINES - lines) / _LINES_PER_ROW), _FEWEST_ROWS)
    table, rest = tables.brief_receptor_table(plan, scale, rows)
    table["receptor"] = [shorten(name, _LONGEST_NAME) for name in table["receptor"]]
    picture = None
    if at is not None and np.isfinite(receptors.points).any():
        order = [receptors.names.index(each.name) for each in plan.strictest_first]
        metres = receptors.metres_per_unit
        points, past = receptors.points[order] / metres, fitted.recorded_shots / metres
        picture = png(_shot_map(np.array(at[:2]), points, len(table), past, receptors.grid_unit))
        table.insert(0, "no.", range(1, len(table) + 1))
    return render(
        "shot.html.jinja",
        "studies.blasting",
        title=title,
        outcome=plan.verdict or "",
        verdict=verdict,
        facts=_shot_facts(plan, at, receptors, scale),
        picture=picture,
        cautions=cautions,
        table=table,
        rest=rest,
        today=date.today().isoformat(),
    )


def compliance_page(found: Compliance, site: str | None) -> str:
    quantities = " and ".join(sorted((part.scale.quantity for part in found.parts), reverse=True))
    # The study's other warnings have no bearing on whether these readings met their limits.
    warnings = ["The site's records are simulated."] if found.provenance.simulated else []
    return render(
        "monthly.html.jinja",
        "studies.blasting",
        title=f"Blast {quantities}: {site or found.source}",
        found=found,
        gaps=for_readers(found.gaps),
        cautions=for_readers(warnings + texts(at_level(found.findings, "caution"))),
        details=for_readers(texts(at_level(found.findings, "open", "detail"))),
        tables={"Each blast": tables.by_blast(found), **tables.check_tables(found)},
        images={
            title: png(chart) for part in found.parts for title, chart in _charts(part).items()
        },
        limits=sum(len(part.limits) for part in found.parts),
        everything=tables.every_reading(found),
        unusual=UNUSUAL,
        today=date.today().isoformat(),
    )


def _shot_facts(
    plan: ShotPlan, at: Sequence[float] | None, receptors: Receptors, scale: LogScale
) -> dict[str, str]:
    governing, unit, height = plan.strictest_first[0], receptors.grid_unit or "", "level"
    if receptors.by_depth or "shot_depth" in scale.schema.roles:
        height = "depth or level" if (receptors.levels > 0).any() else "depth"
    axes = zip(("easting", "northing", height), at or (), strict=False)
    place = ", ".join(f"{axis} {plain(value, 10)} {unit}".strip() for axis, value in axes)
    limit = governing.limits[plan.limited_by]
    if governing.frequency and plan.limited_by == "vibration":
        limit += f", at {governing.frequency}"
    return {
        "Shot": place or "at the distances in the table",
        **({"Kind of blast": plan.kind.replace(" = ", ": ")} if plan.kind else {}),
        "Governing limit": limit,
        "Confidence": f"{plan.confidence * 100:g}% of readings should stay under each limit",
        "Study": plan.provenance.title,
    }


def _shot_map(shot: Floats, points: Floats, listed: int, past: Floats, unit: str | None) -> Figure:
    """`points` are the receptors, the strictest first. The first `listed` of them are numbered."""
    figure, axes = new_figure(size=(3.9, 3.6))
    reach = MAP_REACH * np.nanmax(np.abs(np.vstack([points[:listed], shot + 1]) - shot))
    if len(past := past[np.abs(past - shot).max(axis=1) < reach]):
        axes.plot(*past.T, ".", color=PALETTE[7], markersize=3, label="past shots")
    if len(others := points[listed:][np.abs(points[listed:] - shot).max(axis=1) < reach]):
        axes.plot(*others.T, "o", mfc="white", mec=INK, markersize=5, label="other receptors")
    axes.plot(*np.transpose([shot, points[0]]), "--", color=PALETTE[3], linewidth=1)
    for number, point in enumerate(points[:listed], 1):
        if np.isfinite(point).all():
            colour, layer = PALETTE[3] if number == 1 else PALETTE[0], 30 - number
            axes.plot(*point, "o", color=colour, mec="white", markersize=14, zorder=layer)
            style = {"color": "white", "size": 8, "weight": "bold", "zorder": layer + 0.5}
            axes.text(*point, str(number), ha="center", va="center_baseline", **style)
    # The shot lies just under the governing receptor, and over all the others.
    axes.plot(*shot, "*", color=PALETTE[1], mec="black", ms=18, zorder=28.9, label="this shot")
    frame_as_map(axes, unit)
    axes.set(xticks=[], yticks=[], xlabel="", ylabel="")
    axes.spines[:].set_visible(True)
    axes.text(0.98, 0.97, "↑ N", transform=axes.transAxes, ha="right", va="top")
    figure.legend(loc="lower center", ncols=3, frameon=False, fontsize=8, columnspacing=0.8)
    return figure


def _charts(found: Compliance) -> dict[str, Figure]:
    """By caption, a chart for each of the limits that have the most exceedances."""
    drawn, figures = found.readings.dropna(subset=["reading", "limit"]), {}
    over = (drawn["status"] == EXCEEDS).groupby(drawn["limit_name"]).sum()
    for name in over.sort_values(ascending=False, kind="stable").index[:_MOST_CHARTS]:
        own = drawn[drawn["limit_name"] == name]
        places = own["receptor"].unique()
        where = ", ".join(places) if len(places) <= 3 else f"{len(places)} locations"
        caption = f"{found.scale.quantity.capitalize()} at {where}: limit {name}"
        figures[caption] = _readings_chart(own, found.limits[name], found.scale)
    return figures


def _readings_chart(readings: pd.DataFrame, limit: Limit, scale: LogScale) -> Figure:
    """The readings and their limit, against frequency if that is known, and else distance."""
    figure, axes = new_figure(size=(5.2, 3.2))
    distances, frequencies = readings["distance"].to_numpy(), readings["frequency"]
    if frequencies.notna().any():
        column, label = "frequency", "Frequency (Hz)"
        along = np.geomspace(min(frequencies.min(), 1), max(frequencies.max(), 100), 400)
        # If the limit also steps with distance, each step that has readings gets a curve.
        steps = np.unique(limit.at(distances, along[-1]), return_index=True)[1]
        curves = [limit.at(np.full(len(along), distance), along) for distance in distances[steps]]
    else:
        column, label = "distance", scale.schema.label(scale.distance)
        known = distances[distances > 0] if (distances > 0).any() else np.ones(1)
        along = np.geomspace(known.min() / 1.1, known.max() * 1.1, 400)
        curves = [limit.at(along)]
    for number, curve in enumerate(curves):
        axes.plot(along, curve, color="black", label=None if number else "limit")

    drawn = readings[readings[column] > 0]
    for (status, side), own in drawn.groupby(["status", "side"]):
        marker, colour = _MARKERS[status]
        marker, words = _CENSORED_MARKERS.get(side, (marker, ""))
        size = 3.5 if status == COMPLIES else 6
        axes.plot(own[column], own["reading"], marker, color=colour, ms=size, label=status + words)
    if left_off := len(readings) - len(drawn):
        label += f"; {left_off} with none are not drawn"
    axes.set(xscale="log", xlabel=label, ylabel=scale.schema.label(scale.schema.target))
    axes.set_yscale("linear" if scale.in_decibels else "log")
    figure.legend(frameon=False, fontsize=8, loc="lower center", ncols=3)
    return figure
