"""What a laboratory has tested: which tailings, which mixes, at which ages."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount
from studies.backfill.reading.layout import AGE
from studies.backfill.reading.vocabulary import SPECIMEN_TYPE
from studies.backfill.reading.wide import read_result_heading
from studies.records.columns import quantities, read_heading, unit_of
from studies.records.records import Records, Schema
from studies.records.roles import candidates
from studies.records.units import convert, parse_quantity
from studies.records.vocabulary import mentions, plain_words
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats, Ints

# JOINED programme: What a laboratory has tested: which tailings, which mixes, at which ages.

_NAMES_A_MATERIAL = re.compile(r"tailing|\b(mine|site|source|material|ore)\b", re.IGNORECASE)
_PROPERTY_OF_TAILINGS = re.compile(
    r"^(c[uc]|d\d\d|sio2|cao|al2o3|fe2o3|mgo|sul(f|ph)\w*|tailings?( id| no| type| number)?)"
    r"\s*(\(.*\)|\[.*\])?$",
    re.IGNORECASE,
)
_INGREDIENT = (
    r"water|w [cb]|binder|cement|opc|slag|ggbf?s|fly ?ash|lime|admixture|\w*plastici[sz]er"
)
_TAILINGS_ALONE = ("tailing", "tailings", "tailings content")
_MOST_LISTED = 20


@dataclass(frozen=True)
class Programme:
    schema: Schema
    cells: dict[str, np.ndarray]
    """Input → array, with a row for each tested mix and age. Empty text stands for none."""
    strengths: Floats
    """Each row's mean measured strength."""
    tailings: list[str]
    """The columns that tell one tailings from another, if the table pools several, and likewise
    the type of specimen. Neither is the user's to choose."""
    counts: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    unset: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """Each row's specimens, and how many of them never set. Format 1 kept neither."""

    @classmethod
    def fit(cls, records: Records) -> Self:
        X, schema = records.X, records.schema
        numbers = X.groupby(list(X), dropna=False, sort=False).ngroup().to_numpy()
        tested = X.iloc[np.unique(numbers, return_index=True)[1]]
        cells = {
            column: tested[column].fillna("").to_numpy(dtype=str)
            if column in schema.text_inputs
            else tested[column].to_numpy(dtype=float)
            for column in schema.inputs
        }
        counts = np.bincount(numbers)
        strengths = np.bincount(numbers, records.y) / counts
        unset = np.bincount(numbers, records.censoring < 0).astype(int)
        return cls(schema, cells, strengths, _tailings_columns(tested, schema), counts, unset)

    @property
    def age(self) -> str | None:
        """The column of ages, if they are among the inputs."""
        column = self.schema.roles.get("age")
        return column if column in self.schema.inputs else None

    @cached_property
    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.cells)
        return table.where(table != "")

    @property
    def numbers(self) -> list[str]:
        return [name for name in self.cells if name not in self.schema.text_inputs]

    @cached_property
    def ranges(self) -> tuple[Floats, Floats]:
        """The least and the most of each of the `numbers`."""
        values = self.table[self.numbers]
        return values.min().to_numpy(), values.max().to_numpy()

    @cached_property
    def always_given(self) -> list[str]:
        return list(self.table.columns[self.table.notna().all()])

    def matching(self, settings: Mapping[str, float | str]) -> Bools:
        """The tested rows with these values, which must single out one tailings."""
        table, chosen = self.table, np.ones(len(self.strengths), dtype=bool)
        for column, value in settings.items():
            cells = table[column]
            text = column in self.schema.text_inputs
            same = cells == value if text else np.isclose(cells, value, rtol=1e-3, atol=0)
            if (cells == value).any():
                same = cells == value
            if not (chosen & same).any():
                others = "" if chosen.all() else " together with the other settings"
                raise InputError(
                    f"{column} = {_show(value)} was never tested{others}, so the bound says "
                    f"nothing about it. Tested: {listing(cells[chosen])}."
                )
            chosen &= np.asarray(same)
        pooled = table.loc[chosen, self.tailings].drop_duplicates()
        if self.tailings and len(pooled) > 1:
            key = pooled.nunique().idxmax()
            what = "types of specimen" if self.tailings == [SPECIMEN_TYPE] else "tailings"
            raise InputError(
                f"The records pool {len(pooled)} {what}, told apart by "
                f"{', '.join(self.tailings)}. Say which is yours with --set '{key}=VALUE', "
                f"from: {listing(pooled[key])}."
            )
        return chosen


def positions_among(rows: pd.DataFrame, known: pd.DataFrame, columns: list[str]) -> Ints:
    """For each row, the first of the `known` rows that agrees with it in these columns, or −1."""
    keys = np.zeros(len(known) + len(rows), dtype=int)
    for name in columns:
        codes, values = pd.factorize(
            np.concatenate([known[name].to_numpy(), rows[name].to_numpy()])
        )
        keys = pd.factorize(keys * (len(values) + 1) + codes + 1)[0]
    firsts = np.unique(keys, return_index=True)[1][keys[len(known) :]]
    return np.where(firsts < len(known), firsts, -1)


def listing(values: pd.Series) -> str:
    distinct = sorted(values.dropna().unique())
    more = len(distinct) - _MOST_LISTED
    shown = ", ".join(map(_show, distinct[:_MOST_LISTED]))
    return f"{shown} and {more} more" if more > 0 else shown


def _show(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:g}"


def is_ingredient(column: str, schema: Schema) -> bool:
    """Whether a column is part of the recipe. How much tailings is; which tailings is not."""
    words = plain_words(column)
    if mentions(words, _INGREDIENT):
        return not mentions(words, "tailings?")
    return column in schema.units and read_heading(column).stem in _TAILINGS_ALONE


def _tailings_columns(tested: pd.DataFrame, schema: Schema) -> list[str]:
    """Those named like a material or its properties, and those that only ever move together.

    A laboratory varies the parts of a mix independently, but a material's properties come as a set.
    """
    recipe = [column for column in tested if column != schema.roles.get("age")]
    mixes = len(tested[recipe].drop_duplicates())
    candidates = [
        column
        for column in tested
        if column not in schema.roles.values()
        and tested[column].nunique() > 1
        and not is_ingredient(column, schema)
    ]
    found = {
        column
        for column in candidates
        if _PROPERTY_OF_TAILINGS.match(column)
        or column == SPECIMEN_TYPE
        or (column in schema.text_inputs and _NAMES_A_MATERIAL.search(column.replace("_", " ")))
    }
    counts = tested[candidates].nunique(dropna=False)
    for first, second in combinations(counts.index[counts <= mixes / 2], 2):
        if counts[first] == counts[second] == len(tested[[first, second]].drop_duplicates()):
            found |= {first, second}
    return [column for column in candidates if column in found]


# JOINED ages: The age in a question, against the ages that the records state.

ON_TIME = 0.05
"""A test within this share of an age counts as made at it, as one at 27 or 29 days does for 28."""


def only_age(schema: Schema) -> float | None:
    """In days: the one age of records that have no column of ages, if a heading states it."""
    return read_result_heading(Column.of_numbers(schema.target, np.empty(0))).days


def read_age(age: Amount | None, schema: Schema) -> float | None:
    """The age in the records' unit, or None if they have only one. A bare number is days."""
    column = schema.roles.get("age", "")
    if age is None:
        if column in schema.inputs:
            raise InputError("Say at what age the strength is needed, with --age.")
        return None
    value, unit = parse_quantity(str(age))
    if value < 0:
        raise InputError(f"The age cannot be below zero, as {age} is.")
    if column in schema.inputs:
        return round(convert(value, unit or "days", schema.units.get(column, "days")), 9)
    only = only_age(schema)
    if only is None:
        raise InputError(
            "The records state no age. Leave --age out to ask for the age at which they were "
            "tested, or run the study again with --age-column."
        )
    if round(convert(value, unit or "days", "days"), 9) != only:
        raise InputError(
            f"The records hold only results at {only:g} days, so --age must be {only:g}."
        )
    return None


def check_one_age(table: Table, schema: Schema) -> list[str]:
    """Refuse planned rows of another age than the only one on record. Returns notes."""
    if schema.roles.get("age") in schema.inputs or not (
        found := candidates(table, AGE, schema.inputs)
    ):
        return []
    column, only = table.columns[found[0]], only_age(schema)
    days = convert(quantities(column), unit_of(column) or "days", "days").round(9)
    given = np.flatnonzero(np.isfinite(days))
    if only is None and len(np.unique(days[given])) < 2:
        return [f"The records state no age, so '{column.name}' is not used."]
    if only is None:
        raise InputError(
            f"The records state no age, so they cannot tell those in '{column.name}' apart. Run "
            "the study on a sheet with a column of ages."
        )
    if len(other := given[days[given] != only]):
        raise InputError(another_age(only, days[other[0]], table.name_lines(other[:1])))
    return []


def another_age(only: float, asked: float, where: str) -> str:
    return (
        f"The records hold only results at {only:g} days, but {where} asks for {asked:g}. Ask for "
        f"{only:g} days, or run the study on results at more ages."
    )


def in_days(ages: Floats, schema: Schema) -> Floats:
    """Ages from the records' age column, in days."""
    return ages * convert(1.0, schema.units.get(schema.roles["age"], "days"), "days")
