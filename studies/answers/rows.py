"""Answering a table of planned rows, in the same way by command, in Python and when served.

A planned row gives the inputs of a shot or a mix whose result is to be predicted.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from studies.findings import NONE_SETTLED, Finding, HasFindings, caution, detail, require_settled
from studies.records.columns import read_heading
from studies.records.layout import Layout, Role
from studies.records.planned import PlannedRows, read_planned
from studies.records.records import Schema
from studies.records.roles import match_name
from studies.spec.study import Predictor
from wrf.errors import InputError
from wrf.tables.reading import FIRST_LINE
from wrf.typing import Bools

_MAX_PROBLEMS_LISTED = 10


@dataclass(frozen=True)
class Answer(HasFindings):
    """A table of results and its findings, as a predictor's `answer` method returns them."""

    table: pd.DataFrame
    findings: list[Finding]


@dataclass(frozen=True)
class Prediction(HasFindings):
    """The planned rows of a file or DataFrame, with their answers."""

    planned: PlannedRows
    answer: pd.DataFrame
    """A row for each planned row. The column `outside` marks those beyond what the records cover.
    A row that cannot be answered has only a `problem`, which says why."""
    findings: list[Finding]


def predict_planned(
    predictor: Predictor,
    layout: Layout,
    source: Path | pd.DataFrame,
    confidence: float,
    field_options: Mapping[str, object],
    sheet: str | None = None,
) -> Prediction:
    """Read the rows in the model's names and units, and answer them.

    `field_options` holds the predictor's further arguments, such as a limit or a strength.
    """
    schema = predictor.schema
    provenance = getattr(predictor, "provenance", None)
    if provenance:
        provenance.require_settled()
    decisions = provenance.decisions if provenance else NONE_SETTLED
    planned = read_planned(source, schema, layout, sheet=sheet, decisions=decisions)
    problems = [f"Line {planned.lines[row]}: {why}." for row, why in planned.problems.items()]
    rows, findings = planned.X, list(planned.findings)
    # Some predictors also read columns that are not inputs, such as a row's own limit.
    if hasattr(predictor, "read_stated"):
        extra_columns, extra_findings = predictor.read_stated(planned.sheet)
        rows = rows.join(extra_columns)
        findings += extra_findings
    rows = rows.drop(index=list(planned.problems))
    if rows.empty:
        name = source if isinstance(source, Path) else "The table"
        raise InputError(" ".join([f"{name} has no row to answer.", *problems[:1]]))
    if hasattr(predictor, "answer"):
        answer = predictor.answer(rows, confidence, **field_options)
        table, findings = answer.table, findings + answer.findings
    else:  # A user's own predictor has only the methods of `studies.Predictor`.
        table = predictor.predict(rows, confidence, **field_options)
        findings += map(caution, predictor.cautions(rows, confidence, **field_options))
    require_settled(findings)
    # A row is also outside the data if it changes a condition that never varied in the records.
    table["outside"] |= planned.untested[rows.index]
    if len(lines := planned.lines[rows.index[table["outside"]]]):
        findings.append(caution(f"Rows outside the data: {len(lines)} of {len(rows)}.", lines))
    if problems:
        text = f"Rows left unanswered: {len(problems)}. {' '.join(problems[:_MAX_PROBLEMS_LISTED])}"
        findings.append(caution(text, planned.lines[list(planned.problems)]))
        table = table.reindex(planned.X.index)
        table["problem"] = table.index.map(planned.problems)
    target = schema.label(schema.target)
    findings.append(detail(f"Answers are for {target}, at {confidence * 100:g}% confidence."))
    return Prediction(planned, table, findings)


def as_inputs(X: pd.DataFrame, schema: Schema, required_columns: list[str]) -> pd.DataFrame:
    """A caller's table as the model's inputs, indexed from 0, with NaN for what it leaves out.

    A column may go by the name of its role, or meaning to the study, such as `distance`.
    """
    aliases = {role: column for role, column in schema.roles.items() if column not in X}
    renamed_table = X.rename(columns=lambda name: str(name).strip()).rename(columns=aliases)
    if absent_columns := [column for column in required_columns if column not in renamed_table]:
        raise InputError(f"The table needs the column {absent_columns[0]!r}; it has {list(X)}.")
    rows = renamed_table.reindex(columns=schema.inputs).reset_index(drop=True)
    for column, cells in rows.items():
        if column in schema.text_inputs:
            rows[column] = cells.astype(str).str.strip().astype(object).where(cells.notna())
            continue
        # pandas would turn a time into its count of ticks.
        is_time = cells.dtype.kind in "mM"
        numbers = pd.to_numeric(cells.astype(str) if is_time else cells, errors="coerce")
        numbers = numbers.astype(float)
        is_invalid = ~np.isfinite(numbers) & (cells.notna() | (column in required_columns))
        if is_invalid.any():
            position = int(np.argmax(is_invalid))
            cell = cells[position]
            raise InputError(f"Row {position + 1}: {column!r} must be a number, not {cell}.")
        rows[column] = numbers
    return rows


@dataclass(frozen=True)
class ConvertedInputs(HasFindings):
    """A DataFrame from a Python caller, read as the `predict` command reads a file."""

    X: pd.DataFrame
    """The caller's rows on their own index, with each input under a name that the model knows."""
    untested: Bools
    """Rows that change a condition which never varied in the records."""
    findings: list[Finding]


def convert_inputs(
    X: pd.DataFrame, schema: Schema, layout: Layout | None = None
) -> ConvertedInputs:
    """Convert the inputs that are in other units, and flag changes to what never varied.

    With its study's `layout`, a required input that the table lacks may follow from other columns,
    as a distance does from coordinates.
    """
    names = [str(name).strip() for name in X.columns]
    model_names = [schema.roles.get(name, name) for name in names]
    extra_columns = [name for name in names if schema.roles.get(name, name) not in schema.inputs]
    absent_names = [name for name in (*schema.inputs, *schema.constants) if name not in model_names]
    has_constant_column = any(name in schema.constants for name in extra_columns)
    has_renamed_input = any(match_name(name, extra_columns) for name in absent_names)
    if layout and _may_need_coordinates(X.set_axis(model_names, axis=1), schema, layout):
        planned = read_planned(X.rename(columns=schema.roles), schema, layout)
    elif not X.empty and (has_constant_column or has_renamed_input):
        planned = read_planned(X, schema, layout_from_schema(schema))
    else:  # There is nothing to convert or to flag.
        return ConvertedInputs(X, np.zeros(len(X), dtype=bool), [])
    positions = planned.lines - FIRST_LINE  # each planned row's position in `X`
    if planned.problems:
        row, why = next(iter(planned.problems.items()))
        raise InputError(f"Row {positions[row] + 1}: {why}.")
    rows = planned.X.set_axis(positions).reindex(range(len(X))).set_axis(X.index)
    is_untested = np.isin(np.arange(len(X)), positions[planned.untested])
    return ConvertedInputs(rows, is_untested, planned.findings)


def _may_need_coordinates(X: pd.DataFrame, schema: Schema, layout: Layout) -> bool:
    """Whether a required input is absent or has gaps, and coordinates may give it.

    Coordinates are the roles that have a `partner`, as an easting has its northing.
    """
    required = [schema.roles[role.name] for role in layout.roles if role.required]
    if X.empty or all(name in X and X[name].notna().all(axis=None) for name in required):
        return False
    coordinate_roles = [role for role in layout.roles if role.partner]
    return any(
        name == schema.roles.get(role.name) or read_heading(name).rank(role) is not None
        for name in X.columns
        for role in coordinate_roles
    )


def layout_from_schema(schema: Schema) -> Layout:
    """A layout for a model whose study is unknown: columns match by heading or by role's name."""
    # Which roles may be negative is not known here, so negative values are left to the model.
    roles = tuple(Role(role, role, (role.replace("_", " "),), signed=True) for role in schema.roles)
    return Layout(Role("target", schema.target), roles, Role("group", "group"))
