"""The recipes that were batched, and how each of them did."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from studies.answers.rows import as_inputs
from studies.backfill.binder import Binder
from studies.backfill.programme import (
    Programme,
    another_age,
    in_days,
    is_ingredient,
    positions_among,
)
from studies.records.columns import factorize_rows
from studies.records.groups import stages_per_group
from studies.records.records import Records, Schema
from studies.records.vocabulary import mentions, plain_words
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints

# JOINED metering: Batches that differ only by the scatter of a plant's meters, and so are of one recipe.

_METERING, _METERING_OF_SOLIDS = 0.025, 0.008
"""As a share of the value: how finely two doses can be told apart."""
_WIDEST = 3.0  # times the metering; values that scatter more were meant to differ
_STEPS, _VALLEY = 4, 0.5
_NAMES_A_KIND = r"grade|type|class|strength|fineness|blaine"


def metering_of(column: str, schema: Schema) -> float:
    return _METERING_OF_SOLIDS if column == schema.roles.get("solids") else _METERING


def dosed_columns(schema: Schema, binder: Binder | None) -> list[str]:
    """The inputs that say how much of something is in the mix."""
    named = {
        schema.roles.get("binder"),
        schema.roles.get("solids"),
        *(binder.parts if binder else ()),
    }
    return [
        name
        for name in schema.inputs
        if name not in (*schema.text_inputs, schema.roles.get("age"))
        if name in named
        or (is_ingredient(name, schema) and not mentions(plain_words(name), _NAMES_A_KIND))
    ]


def measured_columns(X: pd.DataFrame, schema: Schema, binder: Binder | None) -> list[str]:
    """Other numbers that take a new value for most batches, as the day's temperature does."""
    others = [name for name in schema.inputs if name != schema.roles.get("age")]
    batches, dosed = len(X[others].drop_duplicates()), dosed_columns(schema, binder)
    return [
        name
        for name in others
        if name not in (*schema.text_inputs, *dosed)
        if X[name].nunique() > min(max(batches / 2, 4), 20)
    ]


def number_recipes(X: pd.DataFrame, schema: Schema, binder: Binder | None) -> Ints:
    """Number the rows so that those of one recipe share a number, whatever their age."""
    dosed = dosed_columns(schema, binder)
    apart = {schema.roles.get("age"), *measured_columns(X, schema, binder)}
    keys = [
        _as_meant(X[name].to_numpy(), metering_of(name, schema)) if name in dosed else X[name]
        for name in schema.inputs
        if name not in apart
    ]
    return factorize_rows([np.zeros(len(X)), *map(np.asarray, keys)])


def is_metered(doses: pd.Series, metering: float) -> bool:
    """Whether some of them differ only by the scatter of the meter."""
    return pd.Series(_as_meant(doses.to_numpy(), metering)).nunique() < doses.nunique()


def _as_meant(values: Floats, metering: float) -> Floats:
    """Each dense and narrow heap of values, replaced by its median."""
    meant, positive = values.astype(float), np.flatnonzero(values > 0)
    if not len(positive):
        return meant
    logs = np.log(values[positive]) / metering
    heaps = _heaps(logs - logs.min())
    for heap in np.unique(heaps):
        own = logs[heaps == heap]
        gaps = np.diff(np.unique(own))
        # Levels that were chosen lie well apart, however near they are to each other.
        if len(gaps) and np.median(gaps) <= 0.5 and own.std() <= _WIDEST:
            rows = positive[heaps == heap]
            meant[rows] = np.median(values[rows])
    return meant


def _heaps(values: Floats) -> Ints:
    """Cut at each deep valley of the values' density, as blurred by one unit."""
    bins, reach = np.round(values * _STEPS).astype(int), 4 * _STEPS
    bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / _STEPS) ** 2)
    density = np.convolve(np.bincount(bins), bell)[reach:-reach]
    sides = np.minimum(np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1])
    lowest = (density <= np.roll(density, 1)) & (density <= np.roll(density, -1))
    return np.cumsum(lowest & (density < _VALLEY * sides))[bins]


# JOINED recipes: The recipes that were batched, and how each of them did.

Settings = Mapping[str, float | str]
"""Inputs that are fixed, by their column's name or their role's."""


@dataclass(frozen=True)
class Recipes:
    programme: Programme
    binder: Binder | None
    table: pd.DataFrame
    """A row for each recipe: every input but the age."""
    results: pd.DataFrame
    """`recipe`, `age`, mean `strength` and the share `unset`, for each age of each recipe, youngest
    first. With no ages among the inputs, each is 0."""
    moving: list[str]
    """The inputs that may lie between two recipes'. Recipes that agree in the rest are a family."""
    numbers: Ints
    """The recipe of each row of the programme."""

    @classmethod
    def of(cls, programme: Programme, binder: Binder | None) -> Self:
        tested, schema = programme.table, programme.schema
        numbers = number_recipes(tested, schema, binder)
        free = [*dosed_columns(schema, binder), *measured_columns(tested, schema, binder)]
        moving = [name for name in schema.inputs if name in free and name not in programme.tailings]
        inputs = tested.drop(columns=programme.age or [])
        table = inputs.iloc[np.unique(numbers, return_index=True)[1]].reset_index(drop=True)
        if moving:
            table[moving] = tested[moving].groupby(numbers).quantile(0.5, interpolation="nearest")
        counts = programme.counts if len(programme.counts) else np.ones(len(tested))
        cells = {
            "recipe": numbers,
            "age": tested[programme.age] if programme.age else 0.0,
            "count": counts,
            "sum": counts * programme.strengths,
            "unset": programme.unset if len(programme.unset) else 0,
        }
        results = pd.DataFrame(cells).groupby(["age", "recipe"]).sum().reset_index()
        results["strength"] = results.pop("sum") / results["count"]
        results["unset"] = results["unset"] / results.pop("count")
        return cls(programme, binder, table, results, moving, numbers)

    @property
    def schema(self) -> Schema:
        return self.programme.schema

    @property
    def held(self) -> list[str]:
        return [name for name in self.table if name not in self.moving]

    def families(self, rows: pd.DataFrame) -> tuple[Ints, Ints]:
        """The family of each recipe, and of each of these rows."""
        return self._families, positions_among(rows, self.table, self.held)

    @cached_property
    def _families(self) -> Ints:
        return positions_among(self.table, self.table, self.held)

    def by_column(self, settings: Settings) -> dict[str, float | str]:
        """The settings under their columns' names, as numbers or text."""
        settable = list(self.table)
        named = {self.schema.roles.get(name, name): value for name, value in settings.items()}
        if unknown := [name for name in named if name not in settable]:
            raise InputError(
                f"{unknown[0]!r} cannot be set. Those that can: {', '.join(settable)}."
            )
        row = as_inputs(pd.DataFrame([named]), self.schema, [])
        return {name: row.at[0, name] for name in named}

    def matching(self, settings: Settings) -> Bools:
        """The recipes with these values of the inputs that are held."""
        held = {name: value for name, value in settings.items() if name not in self.moving}
        families, tested = self.families(self.programme.table)
        return np.isin(families, tested[self.programme.matching(held)])

    def completed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """With the inputs that no row gives, where the recipes leave no choice about them.

        Records of one age cannot tell another, so rows that ask for one are refused.
        """
        age, ages = self.programme.age, self.results["age"].unique()
        if age and len(ages) == 1 and len(others := rows[age][(rows[age] - ages[0]).abs() > 1e-6]):
            only, asked = in_days(np.array([ages[0], others.iloc[0]]), self.schema)
            raise InputError(another_age(only, asked, "a row"))
        for column, tested in self.programme.table.items():
            if rows[column].isna().all() and len(rows) and tested.notna().all():
                choices = self.table.get(column, tested)
                if choices.nunique() > 1:
                    raise InputError(f"The table needs values for {column!r}.")
                rows = rows.assign(**{column: choices.iloc[0]})
        return rows

    def ages_of(self, chosen: Bools) -> pd.Series:
        """The ages at which any of these recipes was tested."""
        return self.results["age"][chosen[self.results["recipe"]]]

    @cached_property
    def spans(self) -> dict[int, Floats]:
        """For each family, its recipes × (binder, first age, last age), the leanest first."""
        assert self.binder
        ages = self.results.groupby("recipe")["age"].agg(["min", "max"]).reindex(self.table.index)
        spans = np.column_stack([self.binder.amounts(self.table), ages])
        order = np.argsort(spans[:, 0], kind="stable")
        order = order[np.isfinite(spans[order]).all(axis=1)]
        families = self._families[order]
        return {family: spans[order[families == family]] for family in np.unique(families)}

    def nearness(self, column: str) -> float:
        """As a share: how near a recipe's dose must be to one that is asked for, to be it."""
        metering = metering_of(column, self.schema)
        return metering if is_metered(self.programme.table[column], metering) else metering / 3

    def doses(self, rows: pd.DataFrame) -> Floats:
        """Rows × (binder, solids). More of either is expected to be stronger."""
        solids, doses = self.schema.roles.get("solids"), np.ones((len(rows), 2))
        if self.binder:
            doses[:, 0] = self.binder.amounts(rows)
        if solids in self.moving:
            doses[:, 1] = rows[solids]
        return doses


# JOINED batches: Which results came from one batch, and whether the batches make a plant's log.

_FEWEST_OF_FEW_RECIPES, _FEWEST_DATED = 12, 40
_ONE_AGE = 1.15
_MANY_RECIPES, _FURTHER_NUMBERS = 60, 2
_BATCHES_OF_A_RUN = 8


def with_zeros_censored(records: Records) -> Records:
    """A strength of zero says only that the specimen was weaker than any that was measured."""
    zero = records.y <= 0
    if not zero.any():
        return records
    weakest = records.y[~zero].min() if not zero.all() else 1.0
    censoring = np.where(zero, -1, records.censoring)
    return replace(records, y=np.where(zero, weakest, records.y), censoring=censoring)


def by_batch(records: Records) -> Records:
    """The records in the order of casting. A mix cast on several days is several groups."""
    batches, age = (
        factorize_rows([records.groups, np.floor(records.days)]),
        records.schema.roles.get("age"),
    )
    ages = factorize_rows(
        [records.X[age].to_numpy() if age in records.X else np.zeros(len(records))]
    )
    # Dates that part a mix's ages from each other are those of its tests.
    if (
        stages_per_group(batches, ages) > _ONE_AGE
        or stages_per_group(records.groups, ages) <= _ONE_AGE
    ):
        records = replace(records, groups=batches)
    return records.take(np.lexsort([records.order, records.times]))


def is_log(records: Records, binder: Binder | None) -> bool:
    """Whether the order of the batches is one of time, and long enough to show a drift.

    A laboratory lists its mixes by recipe, so that their order would only mimic the law.
    """
    firsts = np.unique(records.groups, return_index=True)[1]
    if len(firsts) < _FEWEST_OF_FEW_RECIPES:
        return False
    days = records.days[firsts]
    if len(np.unique(days[np.isfinite(days)])) >= _FEWEST_DATED:
        return True
    recipes = number_recipes(records.X.iloc[firsts], records.schema, binder)
    return bool(2 * (recipes.max() + 1) <= len(firsts))


def since_new_recipes(records: Records, times: Ints, binder: Binder | None) -> int:
    """How many batches ago a plant last gave up all its recipes for others, or 0 if it never did.

    The log cannot tell what the new recipes did from whatever else changed on that day.
    """
    recipes = number_recipes(records.X, records.schema, binder)
    if np.isnan(records.days).all() or times[-1] < _BATCHES_OF_A_RUN * (recipes.max() + 1):
        return 0
    runs = pd.Series(times).groupby(recipes).agg(["min", "max", "nunique"]).sort_values("min")
    runs = runs[runs["nunique"] >= _BATCHES_OF_A_RUN]
    starts = runs["min"][runs["min"] > runs["max"].cummax().shift()]
    return int(times[-1] + 1 - starts.max()) if len(starts) else 0


def is_large_programme(records: Records) -> bool:
    """Whether forests can add to the law: many recipes of many inputs, and no drift to follow."""
    schema, binder = records.schema, Binder.of(records)
    further = set(schema.inputs) - {*schema.roles.values(), *schema.text_inputs}
    recipes = number_recipes(records.X, schema, binder).max() + 1
    is_large = len(further) >= _FURTHER_NUMBERS and recipes >= _MANY_RECIPES
    return bool(is_large and not is_log(by_batch(records), binder))
