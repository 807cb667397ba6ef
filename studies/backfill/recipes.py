"""What a laboratory or a plant has tested.

The *programme* has a row for each distinct mix and age. A *recipe* gathers the mixes that differ
only by *metering*, the scatter of a plant's meters. A *family* is the recipes that share their
materials, and differ only in continuous inputs such as the doses.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import pandas as pd

from studies.answers.amounts import with_unit
from studies.answers.rows import as_inputs
from studies.backfill.binder import Binder, is_ingredient
from studies.backfill.reading.ages import in_days, wrong_age_error
from studies.backfill.reading.vocabulary import KINDS, SPECIMEN_TYPE
from studies.records.columns import factorize_rows
from studies.records.records import Records, Schema
from studies.records.vocabulary import mentions, plain_words
from wrf.errors import InputError
from wrf.text import number_text
from wrf.typing import Bools, Floats, Ints

Settings = Mapping[str, float | str]
"""Inputs that the user fixes, each under its column's name or its role's."""

_METER_SD = 0.025
"""The sd of a plant's meters, as a fraction of the dose."""
_SOLIDS_METER_SD = 0.008
"""That fraction for the solids content, which is controlled more closely."""
_WIDEST_CLUSTER = 3.0
"""A cluster of doses whose sd is over this many times the meter's is several intended doses."""
_WIDEST_GAP = 0.5
"""So is a cluster whose median gap between neighbours is over this many of the meter's sds."""
_BINS_PER_SD = 4
"""The resolution of the kernel density in `_clusters`."""
_DEEP_VALLEY = 0.5
"""A valley separates two clusters if its density is under this fraction of the lower peak's."""
_NAMES_A_MATERIAL = re.compile(r"(?i)tailing|\b(mine|site|source|material|ore)\b")
# Gradation (Cu, Cc, or a size such as D80), chemistry, or the name of the tailings.
_PROPERTY_OF_TAILINGS = re.compile(
    r"(?i)(c[uc]|d\d\d|sio2|cao|al2o3|fe2o3|mgo|sul(f|ph)\w*|tailings?( id| no| type| number)?)"
    r"\s*(\(.*\)|\[.*\])?$"
)
_MOST_LISTED = 20
"""A message lists at most this many values."""


@dataclass(frozen=True)
class Programme:
    """Each distinct mix and age that was tested, with its mean strength."""

    schema: Schema
    cells: dict[str, np.ndarray]
    """The columns of `table`, as arrays that can be stored."""
    strengths: Floats
    """Each row's mean measured strength."""
    tailings: list[str]
    """The columns that tell pooled tailings, or types of specimen, apart. The search for a mix
    never chooses among their values."""
    counts: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """Each row's number of specimens."""
    unset: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """How many of each row's specimens were too weak to test."""

    @classmethod
    def fit(cls, records: Records) -> Self:
        X, schema = records.X, records.schema
        row_codes = X.groupby(list(X), dropna=False, sort=False).ngroup().to_numpy()
        tested = X.iloc[np.unique(row_codes, return_index=True)[1]]
        cells = {
            column: tested[column].fillna("").to_numpy(dtype=str)
            if column in schema.text_inputs
            else tested[column].to_numpy(dtype=float)
            for column in schema.inputs
        }
        counts = np.bincount(row_codes)
        strengths = np.bincount(row_codes, records.y) / counts
        unset = np.bincount(row_codes, records.censoring < 0).astype(int)
        return cls(schema, cells, strengths, _tailings_columns(tested, schema), counts, unset)

    @property
    def age(self) -> str | None:
        """The column of ages, if it is among the inputs."""
        column = self.schema.roles.get("age")
        return column if column in self.schema.inputs else None

    @property
    def has_counts(self) -> bool:
        """False for a model saved in format 1, the oldest, which has no `counts` or `unset`."""
        return len(self.counts) > 0

    @cached_property
    def table(self) -> pd.DataFrame:
        table = pd.DataFrame(self.cells)
        return table.where(table != "")

    @property
    def numeric(self) -> list[str]:
        """The names of the numeric inputs."""
        return [name for name in self.cells if name not in self.schema.text_inputs]

    @cached_property
    def ranges(self) -> tuple[Floats, Floats]:
        """The minimum and the maximum of each `numeric` input."""
        values = self.table[self.numeric]
        return values.min().to_numpy(), values.max().to_numpy()

    @cached_property
    def always_given(self) -> list[str]:
        """The names of the inputs that have no empty cell."""
        return list(self.table.columns[self.table.notna().all()])

    def matching(self, settings: Settings) -> Bools:
        """Which rows have these values. Refuse if none do, or if they are of several tailings."""
        is_match = np.ones(len(self.strengths), dtype=bool)
        for column, value in settings.items():
            cells = self.table[column]
            has_value = (cells == value).to_numpy()
            if not has_value.any() and column not in self.schema.text_inputs:
                has_value = np.isclose(cells, value, rtol=1e-3, atol=0)
            if not (is_match & has_value).any():
                qualifier = "" if is_match.all() else " together with the other settings"
                raise InputError(
                    f"{column} = {list_values(pd.Series([value]))} was never tested{qualifier}, so "
                    f"the bound says nothing about it. Tested: {list_values(cells[is_match])}."
                )
            is_match &= has_value
        tailings_table = self.table.loc[is_match, self.tailings].drop_duplicates()
        if self.tailings and len(tailings_table) > 1:
            most_varied_column = tailings_table.nunique().idxmax()
            noun = "types of specimen" if self.tailings == [SPECIMEN_TYPE] else "tailings"
            raise InputError(
                f"The records pool {len(tailings_table)} {noun}, told apart by "
                f"{', '.join(self.tailings)}. Say which is yours with "
                f"--set '{most_varied_column}=VALUE', "
                f"from: {list_values(tailings_table[most_varied_column])}."
            )
        return is_match


@dataclass(frozen=True)
class Recipes:
    """The programme's rows, gathered into recipes."""

    programme: Programme
    binder: Binder | None
    table: pd.DataFrame
    """A row for each recipe, with every input but the age. A continuous one is at its median."""
    results: pd.DataFrame
    """A row for each `recipe` and `age`, youngest first, with its mean `strength` and the fraction
    of specimens too weak to test, `unset`. If the records have no ages, each age is 0."""
    continuous: list[str]
    """The inputs for which a value between two recipes' values makes sense."""
    recipe_of_row: Ints
    """For each row of the programme, its recipe's row in `table`."""

    @classmethod
    def of(cls, programme: Programme, binder: Binder | None) -> Self:
        tested, schema = programme.table, programme.schema
        recipe_numbers = number_recipes(tested, schema, binder)
        quantities = _dosed_columns(schema, binder) + _observed_columns(tested, schema, binder)
        continuous = [n for n in tested if n in quantities and n not in programme.tailings]
        inputs = tested.drop(columns=programme.age or [])
        table = inputs.iloc[np.unique(recipe_numbers, return_index=True)[1]].reset_index(drop=True)
        if continuous:
            by_recipe = tested[continuous].groupby(recipe_numbers)
            table[continuous] = by_recipe.quantile(0.5, interpolation="nearest")
        counts = programme.counts if programme.has_counts else np.ones(len(tested))
        cells = {
            "recipe": recipe_numbers,
            "age": tested[programme.age] if programme.age else 0.0,
            "count": counts,
            "sum": counts * programme.strengths,
            "unset": programme.unset if programme.has_counts else 0,
        }
        results = pd.DataFrame(cells).groupby(["age", "recipe"]).sum().reset_index()
        results["strength"] = results.pop("sum") / results["count"]
        results["unset"] = results["unset"] / results.pop("count")
        return cls(programme, binder, table, results, continuous, recipe_numbers)

    @property
    def schema(self) -> Schema:
        return self.programme.schema

    @property
    def age(self) -> str | None:
        return self.programme.age

    @property
    def solids(self) -> str:
        """The column of the solids content, or an empty string."""
        return self.schema.roles.get("solids", "")

    @cached_property
    def families(self) -> Ints:
        """Each recipe's family, which is known by the number of its first recipe."""
        return self.families_of(self.table)

    def families_of(self, rows: pd.DataFrame) -> Ints:
        """Each row's family, or −1 if no recipe has its materials."""
        material_columns = [name for name in self.table if name not in self.continuous]
        return positions_among(rows, self.table, material_columns)

    def by_column(self, settings: Settings) -> dict[str, float | str]:
        """The settings under their columns' names, as numbers or text."""
        renamed = {self.schema.roles.get(name, name): value for name, value in settings.items()}
        if unknown := [name for name in renamed if name not in self.table]:
            settable = ", ".join(self.table.columns)
            raise InputError(f"{unknown[0]!r} cannot be set. Those that can: {settable}.")
        row = as_inputs(pd.DataFrame([renamed]), self.schema, [])
        return {name: row.at[0, name] for name in renamed}

    def matching(self, settings: Settings) -> Bools:
        """The recipes whose family has these settings. Continuous inputs are not compared."""
        materials = {name: value for name, value in settings.items() if name not in self.continuous}
        matching_recipes = self.recipe_of_row[self.programme.matching(materials)]
        return np.isin(self.families, self.families[matching_recipes])

    def completed(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Fill in each input that no row gives, with the value that all the recipes share.

        Refuse if their values differ, or if the records have one age and a row asks for another.
        An input that is empty for some tested mix may stay empty.
        """
        youngest_age, ages = self.results.at[0, "age"], self.ages(rows)
        other_ages = ages[np.abs(ages - youngest_age) > 1e-6]
        if self.results["age"].nunique() == 1 and len(other_ages):
            only_days, asked_days = in_days(np.array([youngest_age, other_ages[0]]), self.schema)
            raise wrong_age_error(only_days, asked_days, "a row")
        for column, tested in self.programme.table.items():
            if rows[column].isna().all() and len(rows) and tested.notna().all():
                values = self.table.get(column, tested)
                if values.nunique() > 1:
                    raise InputError(f"The table needs values for {column!r}.")
                rows = rows.assign(**{column: values.iloc[0]})
        return rows

    @cached_property
    def age_ranges(self) -> Floats:
        """Recipes × (the first tested age, the last)."""
        ranges = self.results.groupby("recipe")["age"].agg(["min", "max"])
        return ranges.reindex(self.table.index).to_numpy()

    def ages(self, rows: pd.DataFrame) -> Floats:
        """Each row's age, or 0 if the records have no ages."""
        return rows[self.age].to_numpy(dtype=float) if self.age else np.zeros(len(rows))

    def tolerance(self, column: str) -> float:
        """The fraction by which a recipe's dose may differ from a requested one, and still match.

        It is smaller if the doses on record show no scatter, as when a laboratory weighs them.
        """
        doses, meter_sd = self.programme.table[column], meter_sd_of(column, self.schema)
        intended = pd.Series(_intended_doses(doses.to_numpy(), meter_sd))
        return meter_sd if intended.nunique() < doses.nunique() else meter_sd / 3

    def doses(self, rows: pd.DataFrame) -> Floats:
        """Rows × (binder, solids). More of either gives more strength.

        The first is 1 if there is no binder, and the second if the solids are not `continuous`.
        """
        doses = np.ones((len(rows), 2))
        if self.binder:
            doses[:, 0] = self.binder.amounts(rows)
        if self.solids in self.continuous:
            doses[:, 1] = rows[self.solids]
        return doses


def number_recipes(X: pd.DataFrame, schema: Schema, binder: Binder | None) -> Ints:
    """Number the rows so that those of one recipe share a number, whatever their age."""
    dosed = _dosed_columns(schema, binder)
    ignored = {schema.roles.get("age"), *_observed_columns(X, schema, binder)}
    keys = [
        _intended_doses(X[name].to_numpy(), meter_sd_of(name, schema)) if name in dosed else X[name]
        for name in schema.inputs
        if name not in ignored
    ]
    return factorize_rows([np.zeros(len(X)), *map(np.asarray, keys)])


def meter_sd_of(column: str, schema: Schema) -> float:
    """The sd of a plant's meter for this input, as a fraction of the dose."""
    return _SOLIDS_METER_SD if column == schema.roles.get("solids") else _METER_SD


def three_figure_scale(doses: Floats | float) -> Floats:
    """The power of ten that gives each dose three figures before the point."""
    return 10.0 ** (2 - np.floor(np.log10(np.fmax(np.abs(doses), 1e-9))))


def positions_among(rows: pd.DataFrame, reference: pd.DataFrame, columns: list[str]) -> Ints:
    """For each row, the position of the first `reference` row equal in these columns, or −1."""
    cells = [np.append(reference[name].to_numpy(), rows[name].to_numpy()) for name in columns]
    keys = factorize_rows([np.zeros(len(reference) + len(rows)), *cells])
    first_positions = np.unique(keys, return_index=True)[1][keys[len(reference) :]]
    return np.where(first_positions < len(reference), first_positions, -1)


def list_values(values: pd.Series) -> str:
    """The distinct values in order, for a message."""
    distinct = sorted(values.dropna().unique())
    shown = ", ".join(v if isinstance(v, str) else f"{v:g}" for v in distinct[:_MOST_LISTED])
    unlisted_count = len(distinct) - _MOST_LISTED
    return f"{shown} and {unlisted_count} more" if unlisted_count > 0 else shown


def strength_in_words(strength: float, schema: Schema, digits: int = 3) -> str:
    """A strength rounded and with its unit, for a message."""
    return with_unit(float(number_text(strength, digits)), schema.target, schema)


def _tailings_columns(tested: pd.DataFrame, schema: Schema) -> list[str]:
    """The varied inputs that describe a material, and are neither an ingredient nor of a role.

    Either the heading names a material or its property, or two columns only change together.
    A laboratory varies the parts of a mix independently, but a material's properties come as a set.
    """
    varied = [
        column
        for column in tested
        if column not in schema.roles.values()
        if tested[column].nunique() > 1 and not is_ingredient(column, schema)
    ]
    tailings_columns = {
        column
        for column in varied
        if _PROPERTY_OF_TAILINGS.match(column)
        or column == SPECIMEN_TYPE
        or (column in schema.text_inputs and _NAMES_A_MATERIAL.search(column.replace("_", " ")))
    }
    mixes = tested[[name for name in tested if name != schema.roles.get("age")]].drop_duplicates()
    value_counts = tested[varied].nunique(dropna=False)
    # Two columns only change together if each has as many values as they have pairs of values.
    for first, second in combinations(value_counts.index[value_counts <= len(mixes) / 2], 2):
        pair_count = len(tested[[first, second]].drop_duplicates())
        if value_counts[first] == value_counts[second] == pair_count:
            tailings_columns |= {first, second}
    return [column for column in varied if column in tailings_columns]


def _dosed_columns(schema: Schema, binder: Binder | None) -> list[str]:
    """The inputs that say how much of something is in the mix."""
    main_doses = [schema.roles.get("binder"), schema.roles.get("solids")]
    main_doses += binder.parts if binder else []
    return [
        name
        for name in schema.inputs
        if name not in (*schema.text_inputs, schema.roles.get("age"))
        if name in main_doses
        or (is_ingredient(name, schema) and not mentions(plain_words(name), KINDS))
    ]


def _observed_columns(X: pd.DataFrame, schema: Schema, binder: Binder | None) -> list[str]:
    """The numeric inputs, other than doses, that have many values, as a measured one does."""
    mix_inputs = [name for name in schema.inputs if name != schema.roles.get("age")]
    mix_count, dosed = len(X[mix_inputs].drop_duplicates()), _dosed_columns(schema, binder)
    most_designed_values = np.clip(mix_count / 2, 4, 20)  # The lab sets an input to few values.
    return [
        name
        for name in mix_inputs
        if name not in (*schema.text_inputs, *dosed)
        if X[name].nunique() > most_designed_values
    ]


def _intended_doses(doses: Floats, meter_sd: float) -> Floats:
    """The doses, with each dense and narrow cluster replaced by its median."""
    intended, positive_rows = doses.astype(float), np.flatnonzero(doses > 0)
    if not len(positive_rows):
        return intended
    log_doses = np.log(doses[positive_rows]) / meter_sd  # In units of the meter's sd.
    clusters = _clusters(log_doses - log_doses.min())
    for cluster in np.unique(clusters):
        members, rows = log_doses[clusters == cluster], positive_rows[clusters == cluster]
        gaps = np.diff(np.unique(members))
        if len(gaps) and np.median(gaps) <= _WIDEST_GAP and members.std() <= _WIDEST_CLUSTER:
            intended[rows] = np.median(doses[rows])
    return intended


def _clusters(values: Floats) -> Ints:
    """Each value's cluster. Deep valleys in a kernel density of bandwidth 1 divide the clusters."""
    bins, radius = np.round(values * _BINS_PER_SD).astype(int), 4 * _BINS_PER_SD
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / _BINS_PER_SD) ** 2)
    density = np.convolve(np.bincount(bins), kernel)[radius:-radius]
    peak_before = np.maximum.accumulate(density)
    peak_after = np.maximum.accumulate(density[::-1])[::-1]
    lower_peak = np.minimum(peak_before, peak_after)
    is_valley = (density <= np.roll(density, 1)) & (density <= np.roll(density, -1))
    return np.cumsum(is_valley & (density < _DEEP_VALLEY * lower_peak))[bins]
