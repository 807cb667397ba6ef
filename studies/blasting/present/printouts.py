"""What is printed on A4 and signed: the shot sheet, the regulator's page, and two wall charts.

`site` is the site's name, for a title. A shot is `outside` if it is unlike any on record. A caution
is a warning that goes with an answer, and `for_readers` removes its advice on what to type.
"""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from studies.answers.amounts import Amount
from studies.blasting.charge import Charge, ChargeQuestion, as_loaded, charge_text, reading_text
from studies.blasting.check.compliance import Compliance
from studies.blasting.fitted import FittedSite
from studies.blasting.limits.columns import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.limits.limit import Limit
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.question import PlanQuestion
from studies.blasting.plan.shot import PitCharges, ShotPlan, charges_over_pit
from studies.blasting.present import tables
from studies.blasting.site_findings import missing_unit_sentences
from studies.findings import at_level, texts
from studies.report.check_page import CheckPage
from studies.report.pages import render
from studies.report.wording import for_readers
from wrf.errors import InputError
from wrf.plots.style import INK, PALETTE, new_figure, png, shorten
from wrf.text import number_text
from wrf.typing import Floats
from wrf.uncertainty.outliers import UNUSUAL_SCORE

_SHOT_SHEET_LINES = 30
"""The lines of text that fit on a shot sheet with its map, in the widest of the usual fonts."""
_CHARACTERS_PER_LINE = 100
_LINES_PER_ROW = 1.3
"""The height of a row of the table of receptors, in lines of text."""
_MIN_RECEPTOR_ROWS = 3
_MAX_NAME_CHARACTERS = 48
_MAX_CHARTS_PER_QUANTITY = 4
_STATUS_MARKERS = {
    COMPLIES: ("o", PALETTE[0]),
    UNDECIDED: ("D", PALETTE[1]),
    EXCEEDS: ("X", PALETTE[3]),
}
"""A reading's marker and colour, by its status."""
_CENSORED_MARKERS = {-1: ("v", ", below the trigger"), 1: ("^", ", over the range")}
"""A censored reading's marker and words for the legend, by its censoring."""

# How both maps mark places. In Matplotlib, `ls` is the line's style, `ms` the marker's size, and
# `mfc` and `mec` its face and edge colours.
_PAST_SHOT_STYLE = {"label": "past shots", "ls": "", "marker": ".", "color": INK, "ms": 4}
_RECEPTOR_STYLE = {"label": "receptors", "ls": "", "marker": "^", "color": PALETTE[3], "ms": 8}
_SHOT_STYLE = {"label": "this shot", "ls": "", "marker": "*", "mfc": "white", "mec": INK, "ms": 16}
_SHOT_MAP_REACH = 1.5
"""A shot's map shows places up to this many times as far off as its farthest numbered receptor."""
_PIT_MAP_REACH = 1.5
"""A pit's map shows the receptors within this many widths of the pit from its centre."""

_A4_INCHES = (11.69, 8.27)
_MARGIN_LINE_CHARACTERS = 40
_FOOTER_LINE_CHARACTERS = 150
_MAX_FACT_CHARACTERS = 200
_FONT_SIZE = 9
_LINE_HEIGHT = 0.023
"""The height of a line in a wall chart's margin, as a fraction of the margin's height."""
_CURVE_POINTS = 60
_MAX_POINT_LABELS = 12
_MAX_DISTANCE_TICKS = 22
_MAX_CHARGE_TICKS = 34
_MAX_NAMES_ON_MAP = 15
_MAX_CONTOURS = 14
_WIDEST_CHARGE_RATIO = 100
"""A map's colour scale spans at most about this ratio of the largest charge to the smallest."""
_LABEL_STYLE = {
    "textcoords": "offset points",
    "bbox": {"color": "white", "alpha": 0.8, "pad": 1, "linewidth": 0},
}
_UNDER_SCALE_PINK = "#f2c4b0"
# Choices of ticks within a power of ten, from the finest to the coarsest.
_TICKS_PER_DECADE = (
    (1, 1.2, 1.4, 1.6, 1.8, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9),
    (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8),
    (1, 1.5, 2, 3, 4, 5, 7),
    (1, 2, 5),
    (1,),
)


# Pages in HTML


def shot_sheet(plan: ShotPlan, site: str | None) -> str:
    """The plan as HTML. To fit one page of A4, it lists fewer receptors, but drops no caution."""
    question, provenance = plan.question, plan.question.primary.fitted.provenance
    title, verdict = f"Shot sheet: {site or provenance.source}", tables.plan_verdict(plan)
    cautions = for_readers(texts(at_level(plan.findings, "caution")))
    paragraphs = (*verdict, *cautions, 2 * title)  # the title's letters are twice as wide
    lines_used = sum(1 + len(text) // _CHARACTERS_PER_LINE for text in paragraphs)
    row_count = max(int((_SHOT_SHEET_LINES - lines_used) / _LINES_PER_ROW), _MIN_RECEPTOR_ROWS)
    table = tables.receptor_table(plan)
    table["receptor"] = [shorten(name, _MAX_NAME_CHARACTERS) for name in table["receptor"]]
    table["limit"] = [each.limits[each.limited_by] for each in plan.strictest_first]
    picture, unlisted_note = None, ""
    if question.shot_as_given and np.isfinite(question.primary.receptors.points).any():
        picture = png(_shot_map(plan, row_count))
        table["no."] = table.index + 1
    if unlisted := plan.strictest_first[row_count:]:
        least_charge = table.at[row_count, "max charge"]
        unlisted_note = f"Other receptors: {len(unlisted)}. Each allows at least {least_charge}."
    if failing_count := sum(each.verdict == "fail" for each in unlisted):
        unlisted_note += f" The charge fails at {failing_count} of them."
    columns = ["no.", "receptor", "max charge", "verdict", "distance", "limit", "monitored"]

    governing = plan.strictest_first[0]
    limit = governing.limits[plan.limited_by]
    if governing.frequency and plan.limited_by == "vibration":
        limit += f", at {governing.frequency}"
    facts = {
        "Shot": f"at {tables.shot_place(question)}",
        "Kind of blast": plan.kind and plan.kind.replace(" = ", ": "),
        "Governing limit": limit,
        "Confidence": _confidence_text(plan.confidence),
        "Study": provenance.title,
    }
    return render(
        "shot.html.jinja",
        "studies.blasting",
        title=title,
        outcome=plan.verdict or "",
        verdict=verdict,
        facts={name: text for name, text in facts.items() if text},
        picture=picture,
        cautions=cautions,
        table=table.head(row_count).filter(columns),
        unlisted_note=unlisted_note,
        today=date.today().isoformat(),
    )


def compliance_page(compliance: Compliance, site: str | None) -> str:
    quantities = sorted((part.scale.quantity for part in compliance.parts), reverse=True)
    # The study's other warnings have no bearing on whether these readings met their limits.
    warnings = ["The site's records are simulated."] if compliance.provenance.simulated else []
    charts = dict(chart for part in compliance.parts for chart in _limit_charts(part))
    method = [
        "Each reading is compared with its limit at its own frequency and distance. One that is "
        "below the trigger or over the instrument's range is undecided, unless the outcome is "
        f"certain. “Line” is its line in {compliance.source}.",
        "The limits count as met only if every reading was judged, and each receptor that is "
        "usually monitored was measured at every blast.",
    ]
    if compliance.has_study:
        method.append(
            f"A reading is unusual if it lies over {UNUSUAL_SCORE:g} standard deviations (σ) from "
            f"what the earlier blasts predict, by the study {compliance.provenance.title}."
        )
    if (limit_count := sum(len(part.limits) for part in compliance.parts)) > len(charts):
        charts_sentence = f"Of the {limit_count} different limits, {len(charts)} are drawn."
        method.append(f"{charts_sentence} The tables have every reading.")
    return CheckPage(
        title=f"Blast {' and '.join(quantities)}: {site or compliance.source}",
        status=compliance.status,
        verdict=compliance.verdict,
        breaches=compliance.breaches,
        gaps=for_readers(compliance.gaps),
        count_sentences=compliance.counts,
        cautions=for_readers(warnings + texts(at_level(compliance.findings, "caution"))),
        tables={"Each blast": tables.by_blast(compliance), **tables.check_tables(compliance)},
        charts_title="The readings and their limits",
        charts=charts,
        method=method + for_readers(texts(at_level(compliance.findings, "open", "detail"))),
        footnote="The site's permit governs.",
        appendices={"Every reading": tables.every_reading(compliance)},
    ).html()


def _confidence_text(confidence: float) -> str:
    return f"{confidence * 100:g}% of readings should stay under each limit"


def _shot_map(plan: ShotPlan, numbered_count: int) -> Figure:
    """The shot, the past shots and the receptors, of which the strictest are numbered."""
    receptors, fitted = plan.question.primary.receptors, plan.question.primary.fitted
    order = [receptors.names.index(each.name) for each in plan.strictest_first]
    shot, points = plan.question.shot_metres[0], receptors.points[order]  # eastings and northings
    figure, axes = new_figure(size=(3.9, 3.6))
    reach = _SHOT_MAP_REACH * np.nanmax(np.abs(points[:numbered_count] - shot), initial=1)
    for places, style in ((fitted.recorded_shots, _PAST_SHOT_STYLE), (points, _RECEPTOR_STYLE)):
        in_view = places[np.abs(places - shot).max(axis=1) < reach]
        if len(in_view):
            axes.plot(*in_view.T / receptors.metres_per_unit, **style)
    shot, points = shot / receptors.metres_per_unit, points / receptors.metres_per_unit
    axes.plot(*np.transpose([shot, points[0]]), "--", color=PALETTE[3], linewidth=1)
    axes.plot(*shot, zorder=4, **_SHOT_STYLE)
    font = {"color": "white", "size": 8, "weight": "bold", "ha": "center", "va": "center"}
    for index in np.flatnonzero(np.isfinite(points[:numbered_count, 0]))[::-1]:
        # Only the governing receptor is drawn over the shot.
        colour, layer = (PALETTE[3], 5) if index == 0 else (PALETTE[0], 3)
        disc = {"boxstyle": "circle", "facecolor": colour, "edgecolor": "white"}
        axes.annotate(str(index + 1), points[index], bbox=disc, zorder=layer, **font)
    _frame_as_map(axes, receptors.coordinate_unit)
    axes.set(xticks=[], yticks=[], xlabel="", ylabel="")
    axes.spines[:].set_visible(True)
    axes.text(0.98, 0.97, "↑ N", transform=axes.transAxes, ha="right", va="top")
    figure.legend(loc="lower center", ncols=3, frameon=False, fontsize=8, columnspacing=0.8)
    return figure


def _limit_charts(compliance: Compliance) -> Iterator[tuple[str, Figure]]:
    """A caption and a chart for each limit. If there are many, those most often exceeded."""
    readings, scale = compliance.readings.dropna(subset=["reading", "limit"]), compliance.scale
    exceedance_counts = (readings["status"] == EXCEEDS).groupby(readings["limit_name"]).sum()
    for name in exceedance_counts.nlargest(_MAX_CHARTS_PER_QUANTITY).index:
        its_readings = readings[readings["limit_name"] == name]
        places = its_readings["receptor"].unique()
        where = ", ".join(places) if len(places) <= 3 else f"{len(places)} locations"
        caption = f"{scale.quantity.capitalize()} at {where}: limit {name}"
        yield caption, _readings_chart(its_readings, compliance.limits[name], scale)


def _readings_chart(readings: pd.DataFrame, limit: Limit, scale: LogScale) -> Figure:
    """The readings and their limit, against frequency if any reading has one, or else distance."""
    figure, axes = new_figure(size=(5.2, 3.2))
    distances, frequencies = readings["distance"].to_numpy(), readings["frequency"]
    if frequencies.notna().any():
        column, x_label = "frequency", "Frequency (Hz)"
        x_values = np.geomspace(min(frequencies.min(), 1), max(frequencies.max(), 100), 400)
        # If the limit also steps with distance, each step that has readings gets a curve.
        _, first_rows = np.unique(limit.at(distances, x_values[-1]), return_index=True)
        step_distances = distances[first_rows]
        curves = [limit.at(np.full_like(x_values, each), x_values) for each in step_distances]
    else:
        column, x_label = "distance", scale.schema.label(scale.distance)
        known_distances = distances[distances > 0] if (distances > 0).any() else np.ones(1)
        x_values = np.geomspace(known_distances.min() / 1.1, known_distances.max() * 1.1, 400)
        curves = [limit.at(x_values)]
    for index, curve in enumerate(curves):
        axes.plot(x_values, curve, color="black", label=None if index else "limit")

    drawn_readings = readings[readings[column] > 0]
    for (status, censoring), group in drawn_readings.groupby(["status", "censoring"]):
        marker, colour = _STATUS_MARKERS[status]
        marker, label_suffix = _CENSORED_MARKERS.get(censoring, (marker, ""))
        size = 3.5 if status == COMPLIES else 6
        label = status + label_suffix
        axes.plot(group[column], group["reading"], marker, color=colour, ms=size, label=label)
    if undrawn_count := len(readings) - len(drawn_readings):
        x_label += f"; {undrawn_count} with none are not drawn"
    axes.set(xscale="log", xlabel=x_label, ylabel=scale.schema.label(scale.schema.target))
    axes.set_yscale("linear" if scale.in_decibels else "log")
    figure.legend(frameon=False, fontsize=8, loc="lower center", ncols=3)
    return figure


# Wall charts


def wall_chart(question: ChargeQuestion, distances: Sequence[Amount], site: str | None) -> Figure:
    """Charge against distance. The `distances` are marked, and some or all labelled."""
    marked_distances, scale = question.read_distances(distances), question.fitted.scale
    if len(np.unique(marked_distances)) < 2:
        raise InputError("A chart needs several values of --distance.")
    # The points are dense, and lie on both sides of each step in the limit, so that the straight
    # segments between them do not overstate the charge.
    near, far = marked_distances.min(), marked_distances.max()
    steps = question.limit.steps  # the distances at which the limit changes
    steps = steps[(steps >= near) & (steps < far)]
    inner_distances = np.geomspace(near, far, _CURVE_POINTS)[1:-1]
    x_values = np.unique([*marked_distances, *inner_distances, *steps, *(steps * (1 + 1e-6))])
    answers = question.charges_at(x_values)
    charges = np.array([each.max_charge for each in answers])
    is_outside = np.array([each.outside for each in answers])
    if np.isnan(charges).all():
        raise InputError(answers[0].notes[-1])

    facts = _chart_facts(question, answers)
    figure, axes = _new_wall_chart("Largest charge per delay", facts, question.fitted, site)
    if is_outside.any():
        axes.plot(x_values, charges, "--", color=PALETTE[0], label="outside the records")
    if not is_outside.all():
        inside_charges = np.where(is_outside, np.nan, charges)
        axes.plot(x_values, inside_charges, color=PALETTE[0], lw=2.5, label="inside the records")
    is_marked = np.isin(x_values, marked_distances) & np.isfinite(charges)
    points = np.column_stack([x_values, charges])[is_marked]
    axes.plot(*points.T, "o", color=PALETTE[0])
    for point in points[:: 1 + len(points) // _MAX_POINT_LABELS]:
        axes.annotate(number_text(as_loaded(point[1])), point, (-4, 8), ha="right", **_LABEL_STYLE)
    label = scale.schema.label
    axes.set(xscale="log", yscale="log", xlabel=label(scale.distance), ylabel=label(scale.charge))
    # The axes reach a few percent past the curve, to leave room for its labels.
    x_ticks = round_numbers(near / 1.05, far * 1.02, _MAX_DISTANCE_TICKS)
    y_ticks = round_numbers(np.nanmin(charges) / 1.02, np.nanmax(charges) * 1.08, _MAX_CHARGE_TICKS)
    axes.set_xticks(x_ticks, map(number_text, x_ticks))
    axes.set_yticks(y_ticks, map(number_text, y_ticks))
    axes.set(xlim=x_ticks[[0, -1]], ylim=y_ticks[[0, -1]])
    axes.minorticks_off()
    axes.grid(color="#bbbbbb", linewidth=0.6)
    axes.legend(loc="lower right", fontsize=9, title="Load on or under the line")
    return figure


def pit_map(question: PlanQuestion, plan: ShotPlan | None, site: str | None) -> Figure:
    """Contours of the allowed charge, with the receptors, and the shot if there is a `plan`."""
    question = plan.question if plan else question
    pit, primary = charges_over_pit(question), question.primary
    fitted, receptors = primary.fitted, primary.receptors
    centre = [pit.eastings.mean(), pit.northings.mean()]
    metres_off_centre = np.abs(primary.points - centre).max(axis=1)
    reach = _PIT_MAP_REACH * max(np.ptp(pit.eastings), np.ptp(pit.northings))
    nearest_first = np.argsort(metres_off_centre)
    shown_indices = nearest_first[metres_off_centre[nearest_first] <= reach]
    facts = _map_facts(question, plan, off_map_count=len(primary.points) - len(shown_indices))
    title = "Largest charge per delay, by where the shot is"
    figure, axes = _new_wall_chart(title, facts, fitted, site)

    metres_per_unit = receptors.metres_per_unit
    _draw_contours(figure, axes, pit, metres_per_unit, fitted.schema.label(fitted.scale.charge))
    points = primary.points / metres_per_unit
    axes.plot(*fitted.recorded_shots.T / metres_per_unit, **_PAST_SHOT_STYLE)
    axes.plot(*points[shown_indices].T, **_RECEPTOR_STYLE)
    for index in shown_indices[:_MAX_NAMES_ON_MAP]:
        name = shorten(receptors.names[index], 24)
        axes.annotate(name, points[index], (0, 8), ha="center", size=9, **_LABEL_STYLE)
    if question.shot_as_given:
        axes.plot(*question.shot_as_given[:2], **_SHOT_STYLE)
    hatch_key = Patch(fill=False, hatch="//", edgecolor=PALETTE[7], label="outside the records")
    below_map = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.07), "ncols": 4}
    axes.legend(handles=[*axes.lines, hatch_key], frameon=False, fontsize=9, **below_map)
    _frame_as_map(axes, receptors.coordinate_unit)
    return figure


def _frame_as_map(axes: Axes, unit: str | None) -> None:
    """Give both axes one scale and their labels, and draw a scale bar."""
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
    axes.annotate(f"{length:g} {unit or ''}", (left, bottom), (0, 5), textcoords="offset points")


def round_numbers(lowest: float, highest: float, max_count: int) -> Floats:
    """Round numbers that cover the range, about evenly spaced in logs.

    There are at most `max_count`, unless even the powers of ten are more than that.
    """
    decades = 10.0 ** np.arange(np.floor(np.log10(lowest)), np.log10(highest) + 1)
    for multiples in _TICKS_PER_DECADE:
        ticks = np.outer(decades, multiples).ravel()
        first_index = max(ticks.searchsorted(lowest, "right") - 1, 0)
        ticks = ticks[first_index : ticks.searchsorted(highest) + 1]
        if len(ticks) <= max_count:
            break
    return ticks


def _new_wall_chart(
    title: str, facts: dict[str, str], fitted: FittedSite, site: str | None
) -> tuple[Figure, Any]:
    """Empty axes, with the `facts` and room for a signature in the margin, and warnings below."""
    figure, (axes, margin) = new_figure(1, 2, size=_A4_INCHES, width_ratios=[2.5, 1])
    axes.set_title(title, fontsize=13)
    margin.set_axis_off()
    provenance = fitted.provenance
    warnings = " ".join(for_readers([*provenance.warnings, *missing_unit_sentences(fitted.scale)]))
    warning_lines = textwrap.wrap(warnings, _FOOTER_LINE_CHARACTERS, break_on_hyphens=False)
    footer = "\n".join([f"Study: {provenance.title}", *warning_lines])
    figure.supxlabel(footer, fontsize=_FONT_SIZE, color=PALETTE[3] if warnings else INK)

    def write(top: float, text: str, weight: str = "normal") -> float:
        """Write in the margin, and return the height at which the next text begins."""
        lines = textwrap.wrap(text, _MARGIN_LINE_CHARACTERS)
        style = {"va": "top", "size": _FONT_SIZE, "color": INK, "weight": weight}
        margin.text(0, top, "\n".join(lines), in_layout=False, **style)
        return top - _LINE_HEIGHT * len(lines)

    dates = " to ".join(dict.fromkeys(provenance.dates)) if provenance.dates else "undated"
    reading_count_text = f", {provenance.rows:,} readings" if provenance.rows else ""
    facts = {
        "Site": site or provenance.source,
        **facts,
        "Records": f"{provenance.source}{reading_count_text}, {dates}",
        "Printed": date.today().isoformat(),
    }
    top = 1.0
    for name, text in facts.items():
        top = write(top, name, weight="bold")
        top = write(top, shorten(text, _MAX_FACT_CHARACTERS)) - _LINE_HEIGHT / 2
    write(0.13, "A planning aid. The permit governs.")
    write(0.07, "Signed ".ljust(_MARGIN_LINE_CHARACTERS - 4, "_"))
    write(0.02, "Date ".ljust(_MARGIN_LINE_CHARACTERS - 4, "_"))
    return figure, axes


def _chart_facts(question: ChargeQuestion, answers: list[Charge]) -> dict[str, str]:
    """The texts for the margin of a chart of charges, by their titles."""
    scale, schema, limit = question.fitted.scale, question.fitted.schema, question.limit
    design = {schema.roles.get(key, key): value for key, value in (question.design or {}).items()}
    limit_texts = dict.fromkeys(reading_text(each.limit, scale) for each in answers)
    sources = "; ".join(dict.fromkeys(each.source for each in limit.clauses if each.source))
    frequencies = [limit.frequency_text(question.band, each.outside) for each in answers]
    frequency_text = "; ".join(filter(None, dict.fromkeys(frequencies)))
    reason = "it is for the worst location" if scale.has_places else "the records name no places"
    facts = {
        "Receptor": str(design.pop(scale.location or "", f"any: {reason}")),
        "Limit": f"{limit.name} ({sources})" if sources else limit.name,
        "Its value": f"{', then '.join(limit_texts)}, on {schema.target}",
        "Not applied": f"any limit on {scale.other_quantity}",
        "Frequency": frequency_text or "any: the limit does not depend on it",
        "Confidence": _confidence_text(question.confidence),
    }
    if design:
        facts["Only for"] = ", ".join(f"{name} = {value}" for name, value in design.items())
    return facts


def _map_facts(question: PlanQuestion, plan: ShotPlan | None, off_map_count: int) -> dict[str, str]:
    off_map_text = f", of which {off_map_count} beyond the map" if off_map_count else ""
    facts = {"Receptors": f"{len(question.primary.points)}{off_map_text}"}
    for matched in question.receptors_by_quantity:
        names = dict.fromkeys(limit.name for limit in matched.receptors.limits if limit.clauses)
        facts[f"Limits on {matched.fitted.scale.quantity}"] = ", ".join(names)
    facts["Confidence"] = _confidence_text(question.confidence)
    if plan:
        charge = charge_text(plan.max_charge, plan.scale)
        facts["This shot"] = f"{charge} per delay, governed by {plan.governed_by}"
    facts["To read it"] = (
        "Take a band's lower number. Pink is less than any on the scale. Confirm each shot with "
        "a shot sheet."
    )
    return facts


def _draw_contours(
    figure: Figure, axes: Axes, pit: PitCharges, metres_per_unit: float, bar_label: str
) -> None:
    """Draw the charges as coloured bands, hatched where a shot is outside the records."""
    # The scale starts near the least charge inside the records, or of all if none is inside.
    charges_on_scale = pit.charges if pit.outside.all() else pit.charges[~pit.outside]
    highest = pit.charges.max()
    lowest = min(max(charges_on_scale.min(), highest / _WIDEST_CHARGE_RATIO), highest / 2)
    contour_charges = round_numbers(lowest, highest, _MAX_CONTOURS)
    label_by_log_charge = {np.log(each): f"{each:g}" for each in contour_charges}
    log_contours = list(label_by_log_charge)
    grid = (pit.eastings / metres_per_unit, pit.northings / metres_per_unit)
    log_charges = np.log(pit.charges)
    colours = colormaps["YlGnBu_r"](np.linspace(0.4, 1, len(label_by_log_charge)))
    colours[0] = to_rgba(_UNDER_SCALE_PINK)  # for charges under the lowest contour
    bands = axes.contourf(*grid, log_charges, log_contours, colors=colours, extend="min")
    lines = axes.contour(
        *grid, log_charges, log_contours, colors=INK, linewidths=0.5, linestyles="-"
    )
    axes.clabel(lines, fmt=label_by_log_charge, fontsize=9)
    # `outside` is 0 or 1. The hatching starts at 0.25, so that it errs toward covering more.
    hatched = axes.contourf(*grid, pit.outside, [0.25, 2], colors="none", hatches=["//"])
    hatched.set(edgecolor=PALETTE[7], linewidth=0)
    bar = figure.colorbar(bands, axes.inset_axes((1.02, 0.1, 0.025, 0.8)), label=bar_label)
    bar.set_ticks(log_contours, labels=list(label_by_log_charge.values()))
