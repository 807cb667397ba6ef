"""The chart of charge against distance that is signed, and hung in the site office."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from studies.blasting.answers import Charge, as_loaded
from studies.blasting.limits.frequencies import frequency_used
from studies.blasting.limits.limit import Limit
from studies.blasting.printed_sheet import new_sheet, round_numbers
from studies.blasting.readings import Logs
from studies.questions.amounts import with_unit
from studies.spec.provenance import Provenance
from wrf.data.arrays import Floats
from wrf.digits import plain
from wrf.errors import InputError
from wrf.plots.style import PALETTE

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
    logs: Logs,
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
    figure, axes = new_sheet("Largest charge per delay", facts, logs, provenance, site)
    outside = np.array([each.outside for each in curve])
    if outside.any():
        axes.plot(distances, charges, "--", color=PALETTE[0], label="outside the records")
    if not outside.all():
        inside = np.where(outside, np.nan, charges)
        axes.plot(distances, inside, color=PALETTE[0], linewidth=2.5, label="inside the records")
    _mark(axes, distances, charges, np.flatnonzero(np.isin(distances, marked)))
    label = logs.schema.label
    axes.set(xscale="log", yscale="log", xlabel=label(logs.distance), ylabel=label(logs.charge))
    axes.set_xlim(_rule(axes.xaxis, distances / 1.05, distances * 1.02, _MOST_LINES[0]))
    axes.set_ylim(_rule(axes.yaxis, charges / 1.02, charges * 1.08, _MOST_LINES[1]))
    axes.grid(color="#bbbbbb", linewidth=0.6)
    axes.legend(loc="lower right", fontsize=9, title="Load on or under the line")
    return figure


def facts_of(
    logs: Logs, curve: list[Charge], limit: Limit, band: Floats, design: dict[str, float | str]
) -> dict[str, str]:
    """What a chart holds for. `band` is of the frequencies recorded at its location."""
    schema, named = logs.schema, {logs.schema.roles.get(k, k): v for k, v in design.items()}
    values = dict.fromkeys(float(f"{each.limit:.4g}") for each in curve)
    amounts = ", then ".join(with_unit(value, schema.target, schema) for value in values)
    sources = "; ".join(dict.fromkeys(each.source for each in limit.clauses if each.source))
    used = dict.fromkeys(frequency_used(limit, band, each.outside) for each in curve)
    anywhere = "it is for the worst location" if logs.has_places else "the records name no places"
    facts = {
        "Receptor": str(named.pop(logs.location or "", f"any: {anywhere}")),
        "Limit": f"{limit.name} ({sources})" if sources else limit.name,
        "Its value": f"{amounts}, on {schema.target}",
        "Not applied": f"any limit on {'vibration' if logs.is_airblast else 'airblast'}",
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
