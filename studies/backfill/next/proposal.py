"""The answer of `next`: some mixes, and a laboratory's sheet for their results."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.backfill.next.worth import SPECIMENS
from studies.backfill.reading.wide import days_in_heading
from studies.findings import Finding, HasFindings
from studies.records.records import Schema
from wrf.errors import InputError

_MOST_MIXES = 100


@dataclass(frozen=True)
class Proposal(HasFindings):
    """The mixes to cast next.

    Attributes
    ----------
    mixes
        A row for each, with every column of its recipe, indexed by a name that is not yet in use.
    sheet
        The mixes in the layout of the records, or else with a row for each specimen. A run reads
        it once its results are filled in.
    saving
        The share of the cheapest assured mix's cost that testing them should save. None where the
        records cannot tell.
    findings
        What else to know. `notes` has their texts.
    """

    mixes: pd.DataFrame
    sheet: pd.DataFrame
    saving: float | None
    findings: list[Finding]
    schema: Schema = field(repr=False)

    @classmethod
    def of(
        cls,
        mixes: pd.DataFrame,
        schema: Schema,
        ages: Sequence[float],
        readings: Sequence[str] = (),
        taken: Iterable[str] = (),
        saving: float | None = None,
        findings: Sequence[Finding] = (),
    ) -> Self:
        """`readings` are the headings of other things to measure, and `taken` the names in use."""
        age = schema.roles.get("age", "")
        mixes = mixes.assign(**{n: v for n, v in schema.constants.items() if n not in mixes})
        recipe = [name for name in (*schema.constants, *schema.inputs) if name != age]
        mixes = mixes[recipe].set_axis(_new_names(taken, len(mixes)))
        mixes = mixes.rename_axis(schema.group or "Mix ID")
        sheet = mixes.reset_index().assign(**dict.fromkeys(readings, np.nan))
        if age in schema.inputs:
            sheet = sheet.merge(pd.DataFrame({age: sorted(set(ages))}), how="cross")
        sheet = sheet.loc[sheet.index.repeat(SPECIMENS)].assign(**{schema.target: np.nan})
        sheet = sheet.rename(columns=schema.label).reset_index(drop=True)
        return cls(mixes, sheet, saving, list(findings), schema)

    def under(self, headings: Sequence[str]) -> Self:
        """With the columns of the laboratory's own sheet, so that the rows can be pasted below it.

        A required age that has no place there gets a column at the end.
        """
        schema, columns = self.schema, list(headings)
        sheet = self.sheet.rename(columns={schema.label(n): n for n in [*columns, *schema.inputs]})
        age, is_wide = schema.roles.get("age", ""), schema.target not in columns
        if age in sheet and age not in columns and is_wide:
            have = {days_in_heading(name) for name in columns}
            lacking = [days for days in sheet.pop(age).unique() if days not in have]
            columns += [schema.target.replace("UCS", f"UCS {days:g}d") for days in lacking]
        elif age in sheet and age not in columns:
            columns.append(age)
        if is_wide:
            sheet = sheet.drop_duplicates(ignore_index=True)
        return replace(self, sheet=sheet.reindex(columns=columns))


def check_count(count: int) -> None:
    if not 1 <= count <= _MOST_MIXES:
        raise InputError(f"The number of mixes must be from 1 to {_MOST_MIXES}, not {count}.")


def _new_names(taken: Iterable[str], count: int) -> list[str]:
    """They carry on from the highest number: after `M12`, `M13`."""
    numbered = [
        found for name in taken if (found := re.fullmatch(r"([^\d,]*)(\d{1,9})", str(name)))
    ]
    last = max(numbered, key=lambda found: int(found[2]), default=None)
    stem, digits = last.groups() if last else ("M", "00")
    return [f"{stem}{int(digits) + step:0{len(digits)}}" for step in range(1, count + 1)]
