"""What the records cannot support, and what to know about an answer, in plain words."""

import numpy as np
import pandas as pd

from studies.blasting.quoting import both_lines
from studies.blasting.readings import Logs
from studies.blasting.site import Site
from studies.questions.amounts import on_missing_units
from wrf.errors import InputError
from wrf.uncertainty.conformal import check_confidence

FEWEST_WITHOUT_PRIOR = 5
_FEW_BLASTS = 10
_MOST_LISTED = 12


def highest_confidence(site: Site | None) -> float:
    """Lognormal scatter is trusted to one blast in 100, or in five times as many as recorded."""
    if site and not site.has_prior:
        return 1 - 1 / (5 * site.laws.blasts) if site.laws.blasts >= FEWEST_WITHOUT_PRIOR else 0.0
    return 1 - 1 / max(100, 5 * site.laws.blasts if site else 0)


def require_bound(site: Site | None, confidence: float) -> None:
    check_confidence(confidence)
    if not highest_confidence(site):
        raise InputError(
            f"A model of an earlier release needs {FEWEST_WITHOUT_PRIOR} blasts for a bound, and "
            "this one has fewer. Run the study again."
        )
    if confidence > (highest := highest_confidence(site)) + 1e-12:
        raise InputError(
            f"{site.laws.blasts if site else 0} blasts are too few for a confidence of "
            f"{confidence:g}. They support at most {np.floor(highest * 1e4 + 1e-6) / 1e4:g}."
        )


def require_charge_law(site: Site) -> None:
    if site.contradiction:
        raise InputError(
            f"The records cannot support a charge or a safe distance: {site.contradiction}. Check "
            "the columns with `inspect`, or record blasts over a wider range of charges and "
            "distances."
        )


def require_design(site: Site, row: pd.DataFrame, given: list[str]) -> None:
    """`row` holds the values of the `given` names."""
    logs, schema = site.logs, site.logs.schema
    fixed = {logs.distance, logs.charge, *schema.derived}
    settable = [column for column in schema.inputs if column not in fixed]
    for name in given:
        if name not in settable and schema.roles.get(name) not in settable:
            choices = ", ".join(settable) or "none, as the model has no other inputs"
            raise InputError(f"{name!r} cannot be set. Those that can: {choices}.")
    absent = [column for column in site.design if row[column].isna().all()]
    if absent and row[logs.design].notna().any(axis=None):
        raise InputError(
            "Give the whole design or none of it, since its parts move together. "
            f"Still missing: {', '.join(absent)}."
        )
    if unknown := _on_unknown_values(site, row):
        raise InputError(unknown[0])
    for place in ("shot", "monitor"):
        pair = logs.coordinates(place)
        if row[pair].notna().sum(axis=1).item() == 1:
            raise InputError(f"Give both of the {place}'s coordinates: {' and '.join(pair)}.")
    if logs.location and not row[logs.location].dropna().isin(site.locations).all():
        raise InputError(
            f"There are no readings at {row[logs.location].iloc[0]!r}. Leave the location out to "
            f"design for the worst, or name one of: {listed(site.locations)}."
        )


def on_units(logs: Logs) -> list[str]:
    return on_missing_units([logs.distance, logs.charge], logs.schema)


def on_site(site: Site) -> list[str]:
    laws, notes = site.laws, on_units(site.logs)
    if site.contradiction:
        notes.append(f"There is no answer outside the data, as {site.contradiction}.")
    elif site.has_prior and laws.blasts < _FEW_BLASTS:
        notes.append(
            f"With {count_of_blasts(site)} on record, the answer leans on published figures from "
            "other sites, and its margin is wide. It narrows as you add blasts."
        )
    elif not laws.general_is_sound:
        notes.append(
            "The records do not show the effects of distance and of charge apart, so the scaled-"
            "distance law's own ratio between the two is assumed."
        )
    if not (laws.varied[1] or site.contradiction):
        notes.append(
            "The charge per delay hardly varied, so its effect is taken from scaled distance."
        )
    return notes + on_far_rows(site)


def on_far_rows(site: Site) -> list[str]:
    notes = []
    for lines, side, treatment in (
        (site.too_low, "below", "The law and the answers leave such rows out."),
        (site.too_high, "above", "Such rows count in full, and make the answers more cautious."),
    ):
        if lines:
            subject = "Line {} reads" if len(lines) == 1 else "Lines {} read"
            notes.append(
                f"{subject.format(listed(lines))} far {side} the site's law, as a mistyped charge "
                f"or distance would. {treatment} Check them in the sheet."
            )
    return notes


def on_rows(site: Site, rows: pd.DataFrame) -> list[str]:
    notes = []
    if rows[site.design].isna().any(axis=None):
        notes.append(
            f"The answer does not use the blast's design ({', '.join(site.design)}), since that "
            "was not given in full."
        )
    if impossible := int((rows[site.logs.charge] > site.largest_possible(rows)).sum()):
        notes.append(
            f"Rows with more charge per delay than {' or '.join(site.totals)}: {impossible}. "
            "Such a design is impossible, so they are answered without it."
        )
    if (location := site.logs.location) and (
        new := set(rows[location].dropna()) - {*site.locations}
    ):
        notes.append(
            f"There are no readings at {listed(sorted(new))}. Without coordinates, such a place "
            "is answered as the worst location would be."
        )
    ending = " Such rows are answered without their design."
    return notes + [sentence + ending for sentence in _on_unknown_values(site, rows)]


def _on_unknown_values(site: Site, rows: pd.DataFrame) -> list[str]:
    sentences = []
    for name, unknown in site.unknown_values(rows).items():
        if unknown.any():
            value = rows[name][unknown].iloc[0]
            if name in site.levels:
                known = listed(site.levels[str(name)])
                sentences.append(f"{name} has never been {value!r} in the records, only: {known}.")
            else:
                sentences.append(f"{name} is {value:g}, but has always been above zero.")
    return sentences


def on_answer(site: Site, charge: float, outside: bool) -> list[str]:
    least, most = np.exp([site.laws.least[1], site.laws.most[1]])
    unit = site.logs.schema.units.get(site.logs.charge, "")
    notes = []
    if outside:
        notes.append(
            "A shot outside the recorded distances and charges rests on the site law. Confirm it "
            "with a monitored trial."
        )
    for beyond, side, edge, word in (
        (charge < least, "under", least, "less"),
        (charge > most, "over", most, "more"),
    ):
        if beyond:
            amount = f"{edge:g} {unit}".strip()
            notes.append(f"A charge {side} {amount} is {word} than any that the site has fired.")
    return notes


def on_law(site: Site) -> list[str]:
    """The median is never quoted without its 95% line, since it would allow far too much."""
    if not site.laws.attenuates:
        return []
    return [
        f"{both_lines(site.logs, site.laws.chosen)} Half of all readings exceed the median, so "
        "never load to it."
    ]


def summary(site: Site) -> list[str]:
    sentences = on_law(site)
    try:
        require_charge_law(site)
    except InputError as refusal:
        sentences.append(str(refusal))
    return sentences + on_far_rows(site)


def count_of_blasts(site: Site) -> str:
    return "1 blast" if site.laws.blasts == 1 else f"{site.laws.blasts:,} blasts"


def listed(values: list[int] | list[str]) -> str:
    shown = ", ".join(map(str, values[:_MOST_LISTED]))
    return (
        shown if len(values) <= _MOST_LISTED else f"{shown} and {len(values) - _MOST_LISTED} more"
    )
