"""Which results came from one batch, and whether the batches make a plant's log."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.backfill.binder import Binder
from studies.backfill.metering import number_recipes
from studies.records.groups import same_rows, series_length
from studies.records.model import Records
from wrf.data.arrays import Ints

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
        same_rows([records.groups, np.floor(records.days)]),
        records.schema.roles.get("age"),
    )
    ages = same_rows([records.X[age].to_numpy() if age in records.X else np.zeros(len(records))])
    # Dates that part a mix's ages from each other are those of its tests.
    if series_length(batches, ages) > _ONE_AGE or series_length(records.groups, ages) <= _ONE_AGE:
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
