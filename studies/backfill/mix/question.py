"""What a mix is asked to do: its strengths at their ages, and the limits within which it pumps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from studies.backfill import policy
from studies.backfill.ages import read_age
from studies.backfill.flow import FlowLimit
from studies.backfill.programme import Programme
from studies.backfill.recipes import Recipes, Settings
from studies.questions.amounts import Amount, with_unit
from studies.records.model import Schema
from wrf.errors import InputError

Amounts: TypeAlias = Amount | Sequence[Amount]
"""One amount, or one for each of several requirements."""


class Requirement(NamedTuple):
    """In the records' units."""

    strength: float
    """With the safety factor."""
    age: float | None
    """None where the records have no column of ages."""

    def when(self, schema: Schema) -> str:
        """Such as ` at 28 days`, or nothing."""
        if self.age is None:
            return ""
        unit = schema.units.get(schema.roles["age"], "days")
        return f" at {self.age:g} {unit.removesuffix('s') if self.age == 1 else unit}"

    def in_words(self, schema: Schema) -> str:
        return f"{with_unit(self.strength, schema.target, schema)}{self.when(schema)}"


@dataclass(frozen=True)
class Question:
    requirements: tuple[Requirement, ...]
    settings: Settings = field(default_factory=dict)
    max_solids: float | None = None
    """On the records' own scale: see `solids_cap`."""
    flow_limits: tuple[FlowLimit, ...] = ()

    def in_words(self, schema: Schema) -> str:
        return " and ".join(each.in_words(schema) for each in self.requirements)


def read_requirements(
    strength: Amounts, age: Amounts | None, programme: Programme, safety_factor: float = 1.0
) -> tuple[Requirement, ...]:
    """The first strength goes with the first age, and so on."""
    strengths, ages = listed(strength), listed(age)
    if not strengths:
        raise InputError("Say what strength is needed, with --strength.")
    if len(ages) not in (0, len(strengths)):
        raise InputError(
            f"Give each strength its own age, as in --strength 800 --age 28 --strength 170 --age "
            f"7. Strengths given: {len(strengths)}. Ages given: {len(ages)}."
        )
    return strictest(
        Requirement(
            policy.required_strength(each, programme, safety_factor),
            read_age(ages[place] if ages else None, programme.schema),
        )
        for place, each in enumerate(strengths)
    )


def strictest(requirements: Iterable[Requirement]) -> tuple[Requirement, ...]:
    """The highest strength for each age, the youngest first."""
    by_age = {each.age: each for each in sorted(requirements, key=lambda each: each.strength)}
    return tuple(sorted(by_age.values(), key=lambda each: each.age or 0))


def listed(amounts: Amounts | None) -> list[Amount]:
    if amounts is None:
        return []
    return [amounts] if isinstance(amounts, str | float | int | np.number) else list(amounts)


def solids_cap(max_solids: float | None, recipes: Recipes) -> float | None:
    """On the records' own scale: 70 is 0.7 where they hold fractions, and the other way round."""
    solids = recipes.schema.roles.get("solids")
    if max_solids is None:
        return None
    if solids not in recipes.moving:
        raise InputError("The records have no solids content to cap.")
    if not 0 < max_solids <= 100:
        raise InputError(f"The solids must be capped between 0 and 100%, not at {max_solids:g}.")
    percent = 100 * max_solids if max_solids <= 1 else max_solids
    return round(percent / 100 if recipes.table[solids].max() <= 1 else percent, 9)
