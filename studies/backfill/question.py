"""What is asked of a mix: its strengths at their ages, its limits for pumping, and its price."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, with_unit
from studies.backfill import policy
from studies.backfill.binder import Binder
from studies.backfill.pumping import FlowLimit
from studies.backfill.reading.ages import age_unit, read_age
from studies.backfill.recipes import Programme, Recipes, Settings, list_values
from studies.records.columns import read_heading
from studies.records.records import Schema
from studies.records.units import LARGEST_MEASURE
from studies.records.vocabulary import plain_words
from wrf.errors import InputError
from wrf.typing import Floats

Amounts: TypeAlias = Amount | Sequence[Amount]
"""One amount, or one for each of several requirements."""
Prices = float | Mapping[str, float]
"""The price of a tonne of any binder; or that of each type, and of each part such as slag."""

_TONNES_PER_CUBIC_METRE = {"kg/m³": 0.001, "t/m³": 1.0}
"""A unit of the binder's dose → the t/m³ in one of it."""


class Requirement(NamedTuple):
    """A strength, with its safety factor, and an age. Both are in the records' units."""

    strength: float
    age: float | None
    """None if the records have no column of ages."""

    @property
    def bound_column(self) -> str:
        """The name of the lower bound at this age, in an answer to several requirements."""
        return f"lower_at_{self.age:g}"

    def at_age_in_words(self, schema: Schema) -> str:
        """Such as ` at 28 days`, or an empty string."""
        if self.age is None:
            return ""
        unit = age_unit(schema)
        return f" at {self.age:g} {unit.removesuffix('s') if self.age == 1 else unit}"

    def in_words(self, schema: Schema) -> str:
        return with_unit(self.strength, schema.target, schema) + self.at_age_in_words(schema)


@dataclass(frozen=True)
class Question:
    """Everything that one mix must satisfy, and the prices by which mixes are compared."""

    requirements: tuple[Requirement, ...]
    settings: Settings
    """The inputs that are fixed, under their columns' names."""
    max_solids: float | None
    """The highest solids content: a fraction or a percentage, whichever the records use."""
    flow_limits: tuple[FlowLimit, ...]
    """The limits on slump and yield stress."""
    confidence: float
    costs: Prices | None
    """The prices of binder, as given by `--cost`."""

    def in_words(self, schema: Schema) -> str:
        return " and ".join(each.in_words(schema) for each in self.requirements)

    def in_words_with_limits(self, schema: Schema) -> str:
        """Such as `800 kPa at 28 days, with a slump of at least 180 mm`."""
        limits = " and ".join(map(str, self.flow_limits))
        return f"{self.in_words(schema)}, with {limits}" if limits else self.in_words(schema)


def read_requirements(
    strength: Amounts, age: Amounts | None, programme: Programme, safety_factor: float = 1.0
) -> tuple[Requirement, ...]:
    """The first strength goes with the first age, and so on."""
    strengths, ages = as_list(strength), as_list(age)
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
            read_age(its_age, programme.schema),
        )
        for each, its_age in zip_longest(strengths, ages)
    )


def strictest(requirements: Iterable[Requirement]) -> tuple[Requirement, ...]:
    """The highest strength for each age, the youngest first."""
    by_age = {each.age: each for each in sorted(requirements, key=lambda each: each.strength)}
    return tuple(sorted(by_age.values(), key=lambda each: each.age or 0))


def as_list(amounts: Amounts | None) -> list[Amount]:
    """The amounts as a list, whether none, one or several were given."""
    if amounts is None:
        return []
    return [amounts] if isinstance(amounts, str | float | int | np.number) else list(amounts)


def scaled_solids_cap(max_solids: float, as_fraction: bool) -> float:
    """A cap that is given as either 0.7 or 70, as a fraction or else as a percentage."""
    if not 0 < max_solids <= 100:
        raise InputError(f"The solids must be capped between 0 and 100%, not at {max_solids:g}.")
    percent = 100 * max_solids if max_solids <= 1 else max_solids
    return round(percent / 100 if as_fraction else percent, 9)


def solids_cap(max_solids: float | None, recipes: Recipes) -> float | None:
    """The cap as a fraction or a percentage, whichever the records use."""
    if max_solids is None:
        return None
    if recipes.solids not in recipes.continuous:
        raise InputError("The records have no solids content to cap.")
    return scaled_solids_cap(max_solids, as_fraction=recipes.table[recipes.solids].max() <= 1)


def require_binder(recipes: Recipes) -> Binder:
    if recipes.binder is None:
        raise InputError(
            "Choosing a mix needs the binder among the inputs. Run the study again with "
            "--binder-column."
        )
    return recipes.binder


def cost_of(rows: pd.DataFrame, prices: Prices | None, recipes: Recipes) -> pd.Series:
    """The cost of each row's binder, named `cost_per_tonne` of dry solids or `cost_per_m3`.

    Without prices, the amount of binder stands for the cost.
    """
    binder, schema = require_binder(recipes), recipes.schema
    if prices is None:
        return pd.Series(binder.amounts(rows), rows.index)
    all_prices = list(prices.values()) if isinstance(prices, Mapping) else [prices]
    if not all(0 < price < np.inf for price in all_prices):
        raise InputError("A price must be a number above zero.")
    if any(price > LARGEST_MEASURE for price in all_prices):
        raise InputError(f"A price of {max(all_prices):g} is too large.")
    basis, tonnes = tonnes_of_binder(rows, binder, schema)
    if basis is None:
        raise InputError(f"{binder.column!r} does not give the binder per tonne to be priced.")
    price = _price_of_blend(rows, prices, binder, schema) if isinstance(prices, Mapping) else prices
    return pd.Series(tonnes * price, rows.index, name=f"cost_per_{basis}")


def tonnes_of_binder(
    rows: pd.DataFrame, binder: Binder, schema: Schema
) -> tuple[str | None, Floats]:
    """The basis, `tonne` of dry solids or `m3` of fill, and each row's tonnes of binder in one.

    They are None and NaN if the binder's column gives neither.
    """
    unit = schema.units.get(binder.column, "")
    if (fractions := binder.share(rows)) is not None:
        return "tonne", fractions
    if binder.kind == "amount" and unit in _TONNES_PER_CUBIC_METRE:
        return "m3", binder.amounts(rows) * _TONNES_PER_CUBIC_METRE[unit]
    return None, np.full(len(rows), np.nan)


def _price_of_blend(
    rows: pd.DataFrame, prices: Mapping[str, float], binder: Binder, schema: Schema
) -> Floats:
    price_by_name = {plain_words(name): price for name, price in prices.items()}
    blend_prices = np.zeros(len(rows))
    for column, fractions in binder.blend.composition(rows, binder.column).items():
        if not fractions.any():
            continue
        if (price := _price_of_part(rows, column, price_by_name, binder, schema)) is None:
            text = "Give a price for every binder type, or one for all."
            text += "".join(f" {name}: {list_values(rows[name])}." for name in schema.text_inputs)
            if binder.parts:
                part_names = [read_heading(name).stem for name in (binder.column, *binder.parts)]
                text += f" The binder's parts: {', '.join(part_names)}."
            raise InputError(text)
        blend_prices += fractions.to_numpy() * price
    return blend_prices


def _price_of_part(
    rows: pd.DataFrame, column: str, prices: Mapping[str, float], binder: Binder, schema: Schema
) -> Floats | float | None:
    """The price of the part of the binder in `column`, or None if none is given.

    The main binder takes the price of each row's type, if some input holds types that are all
    priced. A part otherwise takes the price with the longest name that is in its heading. Failing
    that, the main binder takes the price of `cement` or `binder`.
    """
    is_main = column == binder.column
    for name in rows.columns.intersection(schema.inputs).drop(column) if is_main else ():
        template = "{}" if name in schema.text_inputs else "{:g}"
        type_prices = rows[name].map(template.format).map(plain_words).map(prices)
        if type_prices.notna().all():
            return type_prices.to_numpy(dtype=float)
    padded_stem = f" {plain_words(read_heading(column).stem)} "
    names = [name for name in prices if f" {name} " in padded_stem or name == plain_words(column)]
    if is_main and not names:
        names = [name for name in ("cement", "binder") if name in prices]
    return prices[max(names, key=len)] if names else None
