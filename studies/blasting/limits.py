"""Vibration limits: a number, or the name of a standard. A site's permit governs."""

from dataclasses import dataclass, field

import numpy as np

from studies.blasting.standards import ASSUMED_FREQUENCY, STANDARDS, Standard
from studies.questions.amounts import Amount, in_unit_of, read_amount
from studies.records.model import Schema
from wrf.data.arrays import Floats
from wrf.errors import InputError


@dataclass(frozen=True)
class Limit:
    """A limit in a model's own units."""

    steps: list[tuple[float, float]]
    """(distance beyond which it applies, limit), from distance 0."""
    notes: list[str] = field(default_factory=list)

    def at(self, distances: Floats) -> Floats:
        starts, values = np.array(self.steps).T
        # The slack keeps 300 ft on the same step when it is given as 91.44 m.
        return values[np.searchsorted(starts * (1 + 1e-9), distances) - 1]


def read_limit(limit: Amount, schema: Schema, frequency: float | None = None) -> Limit:
    """`limit` is a number in the target's unit, a quantity such as "0.5 in/s", or a name."""
    standard = STANDARDS.get(str(limit).strip().lower())
    if frequency is not None and not (standard and standard.by_frequency):
        raise InputError(f"The limit {limit} does not depend on frequency, so leave that out.")
    if standard:
        return _from_standard(standard, schema, frequency)
    if isinstance(limit, str) and not limit.strip()[:1].isdigit() and limit[:1] not in "+-.":
        names = ", ".join(STANDARDS)
        raise InputError(f"There is no limit named {limit!r}. Give a number, or one of: {names}.")
    return Limit([(0.0, read_amount(limit, schema.target, schema))])


def _from_standard(standard: Standard, schema: Schema, frequency: float | None) -> Limit:
    steps, note = standard.by_distance, f"The limit is from {standard.source}"
    if standard.by_frequency:
        if frequency is not None and not 0 < frequency < np.inf:
            raise InputError(f"The frequency must be above zero, not {frequency:g}.")
        hertz = frequency or ASSUMED_FREQUENCY
        steps = ((0, standard.by_frequency(hertz)),)
        note += f", at {hertz:g} Hz" + ("" if frequency else " (assumed; see --frequency)")
    converted = [
        (
            feet and in_unit_of(schema.roles["distance"], schema, feet, "ft"),
            in_unit_of(schema.target, schema, value, standard.unit),
        )
        for feet, value in steps
    ]
    return Limit(converted, [f"{note}. Your permit governs."])
