"""What a mix is asked to do: its strengths at their ages, and the limits within which it pumps."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, with_unit
from studies.backfill import policy
from studies.backfill.binder import Binder
from studies.backfill.model.flow import FlowLimit
from studies.backfill.programme import Programme, listing, read_age
from studies.backfill.recipes import Recipes, Settings
from studies.records.columns import read_heading
from studies.records.records import Schema
from studies.records.units import LARGEST_MEASURE
from studies.records.vocabulary import plain_words
from wrf.errors import InputError
from wrf.typing import Floats

# JOINED question: What a mix is asked to do: its strengths at their ages, and the limits within which it pumps.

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


# JOINED pricing: What a mix's binder costs.

Costs = float | Mapping[str, float]
"""The price of a tonne of any binder; or of each binder type, and each part such as slag."""

_TONNES_IN_A_CUBIC_METRE = {"kg/m³": 0.001, "t/m³": 1.0}


def cost_of(rows: pd.DataFrame, costs: Costs, binder: Binder, schema: Schema) -> pd.Series:
    """For each row, named `cost_per_tonne` of dry solids, or `cost_per_m3` of the mix."""
    prices = list(costs.values()) if isinstance(costs, Mapping) else [costs]
    if not all(0 < price < np.inf for price in prices):
        raise InputError("A price must be a number above zero.")
    if any(price > LARGEST_MEASURE for price in prices):
        raise InputError(f"A price of {max(prices):g} is too large.")
    per, tonnes = tonnes_of_binder(rows, binder, schema)
    if per is None:
        raise InputError(f"{binder.column!r} does not give the binder per tonne to be priced.")
    price = _price(rows, costs, binder, schema) if isinstance(costs, Mapping) else costs
    return pd.Series(tonnes * price, rows.index, name=f"cost_per_{per}")


def tonnes_of_binder(
    rows: pd.DataFrame, binder: Binder, schema: Schema
) -> tuple[str | None, Floats]:
    """Whether they are for a `tonne` of dry solids or an `m3` of the mix, and how many."""
    unit = schema.units.get(binder.column, "")
    if (share := binder.share(rows)) is not None:
        return "tonne", share
    if binder.kind == "amount" and unit in _TONNES_IN_A_CUBIC_METRE:
        return "m3", binder.amounts(rows) * _TONNES_IN_A_CUBIC_METRE[unit]
    return None, np.full(len(rows), np.nan)


def _price(
    rows: pd.DataFrame, costs: Mapping[str, float], binder: Binder, schema: Schema
) -> Floats:
    """Of a tonne of each row's blend."""
    by_name = {plain_words(name): price for name, price in costs.items()}
    total = np.zeros(len(rows))
    for column, shares in binder.blend.make_up(rows, binder.column).items():
        if not shares.any():
            continue
        price: Floats | float | None
        price = _by_type(rows, by_name, binder, schema) if column == binder.column else None
        if price is None:
            price = _by_heading(column, by_name, is_the_rest=column == binder.column)
        if price is None:
            raise InputError(_what_to_price(rows, binder, schema))
        total += shares.to_numpy() * price
    return total


def _by_type(
    rows: pd.DataFrame, by_name: Mapping[str, float], binder: Binder, schema: Schema
) -> Floats | None:
    for column in rows.columns.intersection(schema.inputs).drop(binder.column):
        spelt = "{}" if column in schema.text_inputs else "{:g}"
        prices = rows[column].map(spelt.format).map(plain_words).map(by_name)
        if prices.notna().all():
            return prices.to_numpy(dtype=float)
    return None


def _by_heading(column: str, by_name: Mapping[str, float], is_the_rest: bool) -> float | None:
    words = f" {plain_words(read_heading(column).stem)} "
    names = [name for name in by_name if f" {name} " in words or name == plain_words(column)]
    if is_the_rest and not names:
        names = [name for name in ("cement", "binder") if name in by_name]
    return by_name[max(names, key=len)] if names else None


def _what_to_price(rows: pd.DataFrame, binder: Binder, schema: Schema) -> str:
    choices = [f"{column}: {listing(rows[column])}" for column in schema.text_inputs]
    if binder.parts:
        stems = [read_heading(name).stem for name in (binder.column, *binder.parts)]
        choices.append(f"The binder's parts: {', '.join(stems)}")
    return " ".join(
        ["Give a price for every binder type, or one for all.", *(f"{each}." for each in choices)]
    )
