"""The recipes that were batched, and how each of them did."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from studies.backfill.ages import another_age, in_days
from studies.backfill.binder import Binder
from studies.backfill.metering import (
    dosed_columns,
    is_metered,
    measured_columns,
    metering_of,
    number_recipes,
)
from studies.backfill.programme import Programme, positions_among
from studies.questions.rows import as_inputs
from studies.records.model import Schema
from wrf.data.arrays import Bools, Floats, Ints
from wrf.errors import InputError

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
