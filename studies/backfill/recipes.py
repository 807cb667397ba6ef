"""The recipes that were batched, and how each of them did."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from studies.backfill.ages import ON_TIME, another_age, in_days
from studies.backfill.binder import Binder
from studies.backfill.metering import (
    dosed_columns,
    is_metered,
    measured_columns,
    metering_of,
    number_recipes,
)
from studies.backfill.programme import Programme, positions_among
from studies.records.model import Schema
from wrf.data.arrays import Bools, Floats, Ints
from wrf.errors import InputError

_UNSET_SHARE = 0.05
"""A plant's one spoilt batch among hundreds does not condemn its recipe."""
_AS_GOOD_AS = 0.005


@dataclass(frozen=True)
class Recipes:
    programme: Programme
    binder: Binder | None
    table: pd.DataFrame
    """A row for each recipe: every input but the age."""
    results: pd.DataFrame
    """`recipe`, `age`, mean `strength` and `unset`, for each age of each recipe, youngest first.
    With no ages among the inputs, each is 0."""
    moving: list[str]
    """The inputs that may lie between two recipes'. Recipes that agree in the rest are a family."""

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
        results["unset"] = results["unset"] > _UNSET_SHARE * results.pop("count")
        return cls(programme, binder, table, results, moving)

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

    def matching(self, settings: Mapping[str, float | str]) -> Bools:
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

    def untried(self, rows: pd.DataFrame) -> Bools:
        """The rows for whose age only richer mixes of their family were tested.

        A lean mix sets later than a rich one, and is the first to suffer from sulphate.
        """
        found, age = np.zeros(len(rows), dtype=bool), self.programme.age
        if age is None or self.binder is None:
            return found
        theirs, ages = self.families(rows)[1], rows[age].to_numpy()
        binders = self.binder.amounts(rows) * (1 + _AS_GOOD_AS)
        for family in self._spans.keys() & set(theirs):
            (tested, first, last), own = self._spans[family].T, theirs == family
            as_lean = (np.searchsorted(tested, binders[own], side="right") - 1).clip(0)
            youngest = np.minimum.accumulate(first)[as_lean] * (1 - ON_TIME)
            oldest = np.maximum.accumulate(last)[as_lean] * (1 + ON_TIME)
            found[own] = (ages[own] < youngest) | (ages[own] > oldest)
        return found

    @cached_property
    def _spans(self) -> dict[int, Floats]:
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

    def at(self, age: float) -> pd.DataFrame:
        """For each recipe: what it `measured` at this age, and at this or the `next`; whether it
        was still `unset`; and if so, the strength that it was then `under`."""
        results, recipes = self.results, self.table.index
        later = results[results["age"] >= age].groupby("recipe")["strength"].first()
        now = results[results["age"] == age].set_index("recipe")["strength"]
        failed = results[results["unset"]].groupby("recipe").last().reindex(recipes)
        # It is known to have set only from the first test after its last failure.
        after = results["age"] > failed["age"].to_numpy()[results["recipe"]]
        set_from = results[after].groupby("recipe")["age"].first().reindex(recipes)
        return pd.DataFrame(
            {
                "measured": now.reindex(recipes),
                "next": later.reindex(recipes),
                "unset": failed["age"].notna() & ~(set_from <= age),
                "under": failed["strength"].where(failed["age"] >= age),
            }
        )

    def doses(self, rows: pd.DataFrame) -> Floats:
        """Rows × (binder, solids). More of either is expected to be stronger."""
        solids, doses = self.schema.roles.get("solids"), np.ones((len(rows), 2))
        if self.binder:
            doses[:, 0] = self.binder.amounts(rows)
        if solids in self.moving:
            doses[:, 1] = rows[solids]
        return doses

    def towards(self, rows: pd.DataFrame, failed: Bools, sound: Bools) -> Bools:
        """The rows that lie between a recipe that failed and its sound neighbours, or beyond it."""
        found = np.zeros(len(rows), dtype=bool)
        if rows.empty or not failed.any():
            return found
        families, theirs = self.families(rows)
        ours, doses = self.doses(self.table), self.doses(rows)
        for family in np.unique(families[failed]):
            others, near = ours[sound & (families == family)], np.flatnonzero(theirs == family)
            others = others[np.argsort(others[:, 0])]
            for recipe in ours[failed & (families == family)]:
                is_below = _at_least(recipe, others)
                # Where leaner mixes did well, the fault was that recipe's own.
                leaner = others[is_below & (others[:, 0] < recipe[0]), 0].max(initial=-np.inf)
                doubted = near[~found[near] & (doses[near, 0] > leaner * (1 + _AS_GOOD_AS))]
                found[doubted] = ~_at_least_any(doses[doubted], others[~is_below])
        return found

    def unset(self, rows: pd.DataFrame) -> tuple[Bools, Floats]:
        """The rows that may not set by their age, and the strength that each must be under."""
        doubtful, under = np.zeros(len(rows), dtype=bool), np.full(len(rows), np.inf)
        if not self.results["unset"].any():
            return doubtful, under
        tested, age = np.unique(self.results["age"]), self.programme.age
        ages = rows[age].fillna(0).to_numpy() if age else np.zeros(len(rows))
        # All ages between two tested ones are alike.
        stages = np.searchsorted(tested, ages) + np.searchsorted(tested, ages, side="right")
        for own in pd.Series(stages).groupby(stages).indices.values():
            then, part = self.at(ages[own[0]]), rows.iloc[own]
            unset = then["unset"].to_numpy()
            doubtful[own] = self.towards(part, unset, ~unset)
            families, theirs = self.families(part)
            ours, doses = self.doses(self.table), self.doses(part)
            for recipe, limit in then["under"].dropna().items():
                is_near = doubtful[own] & (theirs == families[recipe])
                no_richer = own[is_near & _at_least(ours[recipe], doses)]
                under[no_richer] = np.minimum(under[no_richer], limit)
        return doubtful, under


def _at_least(dose: Floats, others: Floats) -> Bools:
    """For each of the others, whether this has as much binder, and as much solids."""
    binders, solids = others.T * (1 - _AS_GOOD_AS)
    return np.asarray((dose[0] >= binders) & (dose[1] >= solids))


def _at_least_any(doses: Floats, leanest_first: Floats) -> Bools:
    """For each dose, whether it is `_at_least` one of the others, without trying every pair."""
    binders, solids = leanest_first.T * (1 - _AS_GOOD_AS)
    wettest_so_far = np.fmin.accumulate(np.append(np.inf, solids))
    as_lean = np.searchsorted(binders, np.nan_to_num(doses[:, 0], nan=-np.inf), side="right")
    return np.asarray(doses[:, 1] >= wettest_so_far[as_lean])
