"""The corners of the region in which a mix is sought: batched recipes, and cuts through them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from studies.backfill.between import cut_at
from studies.backfill.programme import listing
from studies.backfill.recipes import Recipes
from studies.questions.rows import as_inputs
from wrf.errors import InputError

Settings = Mapping[str, float | str]
"""Inputs that are fixed, by their column's name or their role's."""

RECIPE, FAMILY, CHORD = "search: recipe", "search: family", "search: chord"
"""A point's recipe, or −1; its family; and the log bound drawn straight between batched ones."""


def by_column(settings: Settings, recipes: Recipes) -> dict[str, float | str]:
    schema, settable = recipes.schema, list(recipes.table)
    named = {schema.roles.get(name, name): value for name, value in settings.items()}
    if unknown := [name for name in named if name not in settable]:
        raise InputError(f"{unknown[0]!r} cannot be set. Those that can: {', '.join(settable)}.")
    row = as_inputs(pd.DataFrame([named]), schema, [])
    return {name: row.at[0, name] for name in named}


def batched(recipes: Recipes, settings: Settings, age: float | None) -> pd.DataFrame:
    """The matching recipes whose family was tested both before and after `age`, at that age."""
    assert recipes.binder
    chosen = recipes.matching(settings) & recipes.table[recipes.binder.column].notna().to_numpy()
    families = recipes.families(recipes.table)[0]
    table = recipes.table.assign(**{RECIPE: recipes.table.index, FAMILY: families})
    if age is None:
        return table[chosen]
    ages = recipes.ages_of(chosen)
    spans = ages.groupby(families[recipes.results["recipe"][ages.index]]).agg(["min", "max"])
    chosen &= np.isin(families, spans.index[(spans["min"] <= age) & (age <= spans["max"])])
    if not chosen.any():
        raise InputError(
            f"An age of {age:g} is beyond those tested for these mixes: {listing(ages)}."
        )
    return table[chosen].assign(**{recipes.schema.roles["age"]: age})


def narrowed(
    points: pd.DataFrame, recipes: Recipes, settings: Settings, max_solids: float | None, cuts: bool
) -> pd.DataFrame:
    """The points that have the settings and will pump; with `cuts`, also such points between."""
    for column in recipes.moving:
        if column in settings:
            value, tested = float(settings[column]), listing(points[column])
            points = _at(points, recipes, column, value, cuts)
            if points.empty:
                raise InputError(
                    f"{column} = {value:g} was never tested, nor mixes that set on both sides of "
                    f"it, so the bound says nothing about it. Tested: {tested}."
                )
    if max_solids is None:
        return points
    max_solids, solids = solids_cap(max_solids, recipes), recipes.schema.roles["solids"]
    edge = _at(points, recipes, solids, max_solids, cuts)
    pumps = pd.concat([points[points[solids] < max_solids - 1e-9], edge], ignore_index=True)
    if pumps.empty:
        raise InputError(
            f"No mix was tested with {solids} of {max_solids:g} or less. "
            f"Tested: {listing(points[solids])}."
        )
    return pumps.drop_duplicates([*recipes.table])


def solids_cap(max_solids: float, recipes: Recipes) -> float:
    """On the records' own scale: 70 is 0.7 where they hold fractions."""
    solids = recipes.schema.roles.get("solids")
    if solids not in recipes.moving:
        raise InputError("The records have no solids content to cap.")
    return (
        round(max_solids / 100, 9) if recipes.table[solids].max() <= 1 < max_solids else max_solids
    )


def _at(
    points: pd.DataFrame, recipes: Recipes, column: str, value: float, cuts: bool
) -> pd.DataFrame:
    # A recipe that was weighed out at 73.9 is the one that is asked for as 74.
    same = np.isclose(points[column], value, rtol=recipes.nearness(column), atol=0)
    nearest_first = points[same].sort_values(
        column, key=lambda dose: abs(dose - value), kind="stable"
    )
    found = [nearest_first.assign(**{column: value})]
    for _, family in points[~same].groupby(FAMILY) if cuts else ():
        found.append(cut_at(family, [*recipes.moving, CHORD], column, value).assign(**{RECIPE: -1}))
    found = pd.concat([part for part in found if len(part)] or found[:1], ignore_index=True)
    return found[~found[[*recipes.table]].round(9).duplicated()]
