"""The search for the leanest mix, among those that were tested."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from studies.backfill.binder import Binder
from studies.backfill.programme import Programme, listing
from studies.questions.rows import as_inputs
from wrf.errors import InputError

_SHOWN = 5


@dataclass(frozen=True)
class Mixes:
    required: float
    """The strength asked for, times the safety factor."""
    age: float | None
    """In the records' unit. None where they have no age column."""
    table: pd.DataFrame
    """The best first: inputs, `prediction`, `lower`, and `measured` if tested at this age."""
    notes: list[str]


def leanest_mixes(
    predict: Callable[[pd.DataFrame], pd.DataFrame],
    programme: Programme,
    binder: Binder,
    *,
    required: float,
    age: float | None,
    settings: Mapping[str, Any],
    max_solids: float | None,
    costs: float | Mapping[str, float] | None,
) -> Mixes:
    if binder.kind is None:
        raise InputError(str(binder))
    schema = programme.schema
    settings = _by_column(settings, programme)
    table = _candidates(programme, settings, age, max_solids)
    table = table.join(predict(table[schema.inputs]))
    table = table[~table.pop("outside")]
    when = "" if age is None else f" at an age of {age:g}"
    if table.empty:
        raise InputError(f"Nothing like these mixes was tested{when}.")
    free = [name for name in schema.inputs if name not in settings and table[name].nunique() > 1]

    # A mix that fell short in the laboratory is not offered, whatever the model says.
    assured = table[["lower", "measured_next"]].min(axis=1)
    if not (assured >= required).any():
        nearest = table.loc[assured.idxmax()]
        recipe = ", ".join(f"{name} = {listing(nearest[[name]])}" for name in free)
        raise InputError(
            f"No tested mix reaches {required:g}{when} with this confidence. The "
            f"nearest is assured of {assured.max():.3g}: {recipe or 'the only one tested'}."
        )
    table = table[assured >= required]
    table = table[[*schema.inputs, "prediction", "lower", "measured"]]
    amounts = table[binder.column].to_numpy()
    rank = binder.richness(amounts)
    if (share := binder.share(amounts)) is not None:
        table = table.assign(binder_percent=100 * share)
    if costs is not None:
        if share is None:
            raise InputError(f"{binder.column!r} does not give the binder per tonne to be priced.")
        rank = share * _prices(table, costs, schema.text_inputs)
        table = table.assign(cost_per_tonne=rank)
    table = table.iloc[np.lexsort([-table["lower"], rank])[:_SHOWN]].reset_index(drop=True)

    notes = [str(binder)]
    if others := [name for name in free if name not in schema.roles.values()]:
        notes.append(f"The search was free to choose {', '.join(others)}. Fix any with --set.")
    return Mixes(required, age, table, notes)


def _by_column(settings: Mapping[str, Any], programme: Programme) -> dict[str, Any]:
    schema = programme.schema
    settable = [column for column in schema.inputs if column != schema.roles.get("age")]
    named = {schema.roles.get(name, name): value for name, value in settings.items()}
    if unknown := [name for name in named if name not in settable]:
        raise InputError(f"{unknown[0]!r} cannot be set. Those that can: {', '.join(settable)}.")
    row = as_inputs(pd.DataFrame([named]), schema, [])
    return {name: row.at[0, name] for name in named}


def _candidates(
    programme: Programme, settings: dict[str, Any], age: float | None, max_solids: float | None
) -> pd.DataFrame:
    """Each matching mix once, at `age`, with what it measured then, and then or next."""
    schema = programme.schema
    solids = schema.roles.get("solids")
    tested = programme.table.assign(measured=programme.strengths)[programme.matching(settings)]
    tested = tested.dropna(subset=[schema.roles[r] for r in ("age", "binder") if r in schema.roles])
    if max_solids is not None:
        if solids not in schema.inputs:
            raise InputError("The records have no solids content to cap.")
        if tested[solids].max() <= 1 < max_solids:
            max_solids /= 100
        if not (pumps := tested[solids] <= max_solids + 1e-9).any():
            raise InputError(
                f"No mix was tested with {solids} of {max_solids:g} or less. "
                f"Tested: {listing(tested[solids])}."
            )
        tested = tested[pumps]
    if age is None:
        return tested.assign(measured_next=tested["measured"])
    age_column = schema.roles["age"]
    if not tested[age_column].min() <= age <= tested[age_column].max():
        raise InputError(
            f"An age of {age:g} is beyond those tested for these mixes: "
            f"{listing(tested[age_column])}."
        )
    tested = tested.sort_values(age_column, kind="stable")
    strengths, ages = tested["measured"], tested[age_column]
    tested = tested.assign(measured=strengths[ages == age], measured_next=strengths[ages >= age])
    by_mix = tested.assign(**{age_column: age}).groupby(schema.inputs, dropna=False, sort=False)
    return by_mix[["measured", "measured_next"]].first().reset_index()


def _prices(table: pd.DataFrame, costs: float | Mapping[str, float], text: list[str]) -> Any:
    prices = list(costs.values()) if isinstance(costs, Mapping) else [costs]
    if not all(0 < price < np.inf for price in prices):
        raise InputError("A price must be a number above zero.")
    if not isinstance(costs, Mapping):
        return costs
    for column in table.columns[: table.columns.get_loc("prediction")]:
        names = table[column] if column in text else table[column].map("{:g}".format)
        if names.isin(list(costs)).all():
            return names.map(costs).to_numpy()
    types = "; ".join(f"{column}: {listing(table[column])}" for column in text)
    raise InputError(f"Give a price for every binder type, or one for all. {types}".strip())
