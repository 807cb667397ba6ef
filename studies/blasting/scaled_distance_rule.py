"""The charge that 30 CFR 816.67(d)(3) allows a blast of which no seismograph record is taken."""

from decimal import ROUND_FLOOR

from studies.blasting.answers import charge_text, rounded
from studies.blasting.limits.limit import Limit
from studies.blasting.model.scale import LogScale
from studies.findings import Finding, caution
from studies.records.units import convert

_FACTORS = ((300, 50), (5000, 55), (float("inf"), 65))
"""Up to each distance in feet, the least scaled distance in ft/√lb."""


def unmonitored_charge(limit: Limit, distance: float, scale: LogScale) -> float | None:
    """In the records' units. None if the limit is another, or the records state no units."""
    has_units = {scale.distance, scale.charge} <= scale.schema.units.keys()
    if not (has_units and any(clause.name == "osmre" for clause in limit.clauses)):
        return None
    feet = round(convert(distance * scale.metres_per_distance, "m", "ft"), 6)
    factor = next(each for farthest, each in _FACTORS if feet <= farthest)
    pounds = (feet / factor) ** 2
    return rounded(convert(pounds, "lb", "kg") / scale.kilograms_per_charge + 1e-9, ROUND_FLOOR)


def on_unmonitored_charge(charges: list[float | None], scale: LogScale) -> list[Finding]:
    """One caution, for the charges of one shot or of a table."""
    if not (given := [charge_text(each, scale) for each in charges if each is not None]):
        return []
    amounts = given[0] if len(given) == 1 else "the one given beside each answer"
    return [
        caution(
            "The limit osmre applies only with a seismograph record of the blast. Without one, the "
            f"scaled-distance rule also caps the charge, at {amounts}."
        )
    ]
