"""A table that is handed to a model in Python, read as the `predict` command reads a file."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.findings import Finding, HasFindings
from studies.records.headings import read_heading
from studies.records.layout import Layout, Role
from studies.records.model import Schema
from studies.records.planned import read_planned
from studies.records.roles import match_name
from wrf.data.arrays import Bools
from wrf.errors import InputError

FIRST_LINE = 2
"""The line that a DataFrame's first row counts as, below its headings."""


@dataclass(frozen=True)
class Given(HasFindings):
    X: pd.DataFrame
    """The caller's rows on their own index, with each input under a name that the model knows."""
    untested: Bools
    """Rows that change a condition which never varied in the records."""
    findings: list[Finding]


def read_given(X: pd.DataFrame, schema: Schema, layout: Layout | None = None) -> Given:
    """Convert the inputs that are in other units, and flag changes to what never varied.

    With its study's `layout`, a required input that the table lacks may follow from other columns.
    """
    names = [str(name).strip() for name in X.columns]
    named = [schema.roles.get(name, name) for name in names]
    others = [name for name, ours in zip(names, named, strict=True) if ours not in schema.inputs]
    sought = [name for name in (*schema.inputs, *schema.constants) if name not in named]
    has_constant = any(name in schema.constants for name in others)
    if layout and _may_be_completed(X.set_axis(named, axis=1), schema, layout):
        planned = read_planned(X.rename(columns=schema.roles), schema, layout)
    elif not X.empty and (has_constant or any(match_name(name, others) for name in sought)):
        planned = read_planned(X, schema, plain_layout(schema))
    else:
        return Given(X, np.zeros(len(X), dtype=bool), [])
    positions = planned.lines - FIRST_LINE
    if planned.problems:
        row, why = next(iter(planned.problems.items()))
        raise InputError(f"Row {positions[row] + 1}: {why}.")
    rows = planned.X.set_axis(positions).reindex(range(len(X))).set_axis(X.index)
    untested = np.isin(np.arange(len(X)), positions[planned.untested])
    return Given(rows, untested, planned.findings)


def _may_be_completed(X: pd.DataFrame, schema: Schema, layout: Layout) -> bool:
    """Whether a required input is absent or has gaps, and a pair of roles may give it."""
    required = [schema.roles[role.name] for role in layout.roles if role.required]
    if X.empty or all(name in X and X[name].notna().all(axis=None) for name in required):
        return False
    paired = [role for role in layout.roles if role.partner]
    return any(
        name == schema.roles.get(role.name) or read_heading(name).rank(role) is not None
        for name in X.columns
        for role in paired
    )


def plain_layout(schema: Schema) -> Layout:
    """Where the study is not known: a column goes by its own name, or by its role's."""
    # Which roles may be negative is not known here, so the model itself refuses those.
    roles = tuple(Role(role, role, (role.replace("_", " "),), signed=True) for role in schema.roles)
    return Layout(Role("target", schema.target), roles, Role("group", "group"))
