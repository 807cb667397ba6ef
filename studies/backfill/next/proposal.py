"""The question and the answer of `next`: the ranges that mixes may cover, and the mixes to cast."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeAlias

import numpy as np
import pandas as pd

from studies.answers.amounts import parse_settings
from studies.backfill.reading.layout import LAYOUT
from studies.backfill.reading.wide import days_in_heading
from studies.backfill.recipes import three_figure_scale
from studies.findings import Finding, HasFindings
from studies.records.records import Schema
from wrf.errors import InputError
from wrf.typing import Floats

AskedRanges: TypeAlias = Mapping[str, str | Sequence[float | str]]
"""Column → `"3:9"` or `(3, 9)`; or for text, `"GU,Slag"` or a list."""
SPECIMENS_PER_AGE = 3
"""How many specimens of each new mix are to be tested at each age."""
_MAX_MIXES = 100
_BINDER_TYPE = re.compile(r"(?i)(binder|cement).type")


@dataclass(frozen=True)
class Proposal(HasFindings):
    """The mixes to cast next.

    Attributes
    ----------
    mixes
        A row for each, with every column of its recipe, indexed by a name that is not yet in use.
    sheet
        The mixes in the layout of the records, or else with a row for each specimen. A run reads
        the sheet once its results are filled in.
    saving
        The share of the cheapest assured mix's cost that testing the mixes should save. None if
        the records cannot tell.
    findings
        What else to know. `notes` has their texts.
    """

    mixes: pd.DataFrame
    sheet: pd.DataFrame
    saving: float | None
    findings: list[Finding]
    schema: Schema = field(repr=False)


@dataclass(frozen=True)
class Ranges:
    """The (low, high) of each numeric input, in the records' unit, and each text input's levels."""

    spans: dict[str, tuple[float, float]]
    levels: dict[str, list[str]]

    def capped(self, solids_column: str | None, cap: float | None) -> Self:
        """The ranges without the solids contents that will not pump."""
        if cap is None or solids_column not in self.spans:
            return self
        low, high = self.spans[solids_column]
        if cap < low:
            raise InputError(
                f"'{solids_column}' ranges from {low:g}, which is above the cap of {cap:g}."
            )
        return replace(self, spans=self.spans | {solids_column: (low, min(high, cap))})


def check_count(count: int) -> None:
    if not 1 <= count <= _MAX_MIXES:
        raise InputError(f"The number of mixes must be from 1 to {_MAX_MIXES}, not {count}.")


def read_ranges(ranges: AskedRanges, settings: Mapping[str, object], schema: Schema) -> Ranges:
    """The user's ranges, with each setting as a range of one value.

    Either may be for a column that the records never vary.
    """
    schema = _with_constants_as_inputs(schema)
    type_columns = [name for name in schema.text_inputs if _BINDER_TYPE.search(name)]
    allowed_ranges = Ranges({}, {})
    # Each entry is a key, its values, and how many values a numeric input must have.
    entries = [(key, split_range(value), 2) for key, value in ranges.items()]
    entries += [(key, [value], 1) for key, value in settings.items()]
    for key, raw_values, expected_count in entries:
        key = type_columns[0] if key.casefold() == "type" and len(type_columns) == 1 else key
        pairs = [parse_settings({key: v}, schema, LAYOUT).popitem() for v in raw_values or [""]]
        name, values = pairs[0][0], [value for _, value in pairs]
        if name in allowed_ranges.spans or name in allowed_ranges.levels:
            raise InputError(f"'{name}' is given twice. Give it one --range, or one --set.")
        if name == schema.roles.get("age"):
            raise InputError("Give the age with --age, beside its --strength.")
        if name in schema.text_inputs:
            allowed_ranges.levels[name] = list(dict.fromkeys(map(str, values)))
            continue
        low, high = float(values[0]), float(values[-1])
        upper_limit = 100 if schema.units.get(name) == "%" else np.inf
        is_too_low = low <= 0 if name in schema.roles.values() else low < 0
        is_in_order = low <= high <= upper_limit and np.isfinite(high)
        if len(values) != expected_count or is_too_low or not is_in_order:
            raise InputError(
                f"'{name}' cannot be {':'.join(map(str, raw_values))}. Write a range as LOW:HIGH, "
                "such as binder=3:9, with amounts that a mix can hold."
            )
        allowed_ranges.spans[name] = (low, high)
    return allowed_ranges


def _with_constants_as_inputs(schema: Schema) -> Schema:
    levels = {name: [value] for name, value in schema.constants.items() if isinstance(value, str)}
    return replace(
        schema,
        inputs=[*schema.inputs, *schema.constants],
        text_inputs=[*schema.text_inputs, *levels],
        levels=schema.levels | levels,
        constants={},
    )


def split_range(range_or_levels: str | Sequence[float | str]) -> list[object]:
    """The two ends of `3:9`, or the levels of `GU,Slag`."""
    if not isinstance(range_or_levels, str):
        return list(range_or_levels)
    return [end.strip() for end in range_or_levels.split(":" if ":" in range_or_levels else ",")]


def round_doses(doses: Floats | float) -> Floats:
    """The doses rounded to three significant figures."""
    scales = three_figure_scale(doses)
    return (np.round(doses * scales) / scales).round(9)


def name_mixes(
    mixes: pd.DataFrame, schema: Schema, names_in_use: Iterable[str] = ()
) -> pd.DataFrame:
    """The mixes with the records' constant columns, named on from the highest: M13 after M12."""
    matches = [re.fullmatch(r"([^\d,]*)(\d{1,9})", str(name)) for name in names_in_use]
    highest_match = max(filter(None, matches), key=lambda match: int(match[2]), default=None)
    prefix, digits = highest_match.groups() if highest_match else ("M", "00")
    names = [f"{prefix}{int(digits) + step + 1:0{len(digits)}}" for step in range(len(mixes))]
    constants = {name: value for name, value in schema.constants.items() if name not in mixes}
    inputs = [name for name in schema.inputs if name != schema.roles.get("age")]
    recipes = mixes.assign(**constants)[[*schema.constants, *inputs]]
    return recipes.set_axis(names).rename_axis(schema.group or "Mix ID")


def blank_sheet(
    mixes: pd.DataFrame, schema: Schema, ages: Sequence[float], flow_headings: Sequence[str] = ()
) -> pd.DataFrame:
    """A row for each specimen, with empty columns for its strength and for `flow_headings`."""
    sheet = mixes.reset_index().assign(**dict.fromkeys(flow_headings, np.nan))
    if (age_column := schema.roles.get("age")) in schema.inputs:
        sheet = sheet.merge(pd.DataFrame({age_column: sorted(set(ages))}), how="cross")
    sheet = sheet.loc[sheet.index.repeat(SPECIMENS_PER_AGE)].assign(**{schema.target: np.nan})
    return sheet.rename(columns=schema.label).reset_index(drop=True)


def under_headings(sheet: pd.DataFrame, schema: Schema, headings: Sequence[str]) -> pd.DataFrame:
    """The blank sheet in the laboratory's own columns, so that it can be pasted below its rows.

    A required age for which the laboratory has no column gets a column at the end.
    """
    columns = list(headings)
    sheet = sheet.rename(columns={schema.label(name): name for name in [*columns, *schema.inputs]})
    age_column = schema.roles.get("age", "")
    is_wide = schema.target not in columns  # A wide sheet has a column of strengths for each age.
    if age_column in sheet and age_column not in columns and is_wide:
        ages_with_column = set(map(days_in_heading, columns))
        new_ages = [days for days in sheet.pop(age_column).unique() if days not in ages_with_column]
        columns += [schema.target.replace("UCS", f"UCS {days:g}d") for days in new_ages]
    elif age_column in sheet and age_column not in columns:
        columns.append(age_column)
    return (sheet.drop_duplicates(ignore_index=True) if is_wide else sheet).reindex(columns=columns)
