"""Batches that differ only by the scatter of a plant's meters, and so are of one recipe."""

import numpy as np
import pandas as pd

from studies.backfill.binder import Binder
from studies.backfill.programme import is_ingredient
from studies.records.groups import same_rows
from studies.records.headings import plain_words
from studies.records.layout import mentions
from studies.records.model import Schema
from wrf.data.arrays import Floats, Ints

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
    return same_rows([np.zeros(len(X)), *map(np.asarray, keys)])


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
