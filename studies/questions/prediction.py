"""The answer for a table of planned rows, which is the same by command, in Python and served."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import pandas as pd

from studies.records.layout import Layout
from studies.records.planned import Planned, read_planned
from studies.records.rules import Sheet
from studies.spec.field import Predictor
from wrf.errors import InputError

_MOST_PROBLEMS = 10


@runtime_checkable
class ReadsStatements(Protocol):
    """A predictor whose answer also depends on what rows state beside their inputs."""

    def read_stated(self, sheet: Sheet) -> tuple[pd.DataFrame, list[str]]:
        """Columns to be given to `predict` with the inputs, and notes on them."""


@dataclass(frozen=True)
class Prediction:
    planned: Planned
    answer: pd.DataFrame
    """A row for each planned one. Those that cannot be answered are empty but for `problem`."""
    notes: list[str]


def predict_planned(
    predictor: Predictor,
    layout: Layout,
    source: Path | pd.DataFrame,
    confidence: float,
    asked: Mapping[str, object],
    sheet: str | None = None,
) -> Prediction:
    """Read the rows in the model's names and units, and answer them.

    `asked` holds the field's own options, such as a limit.
    """
    schema = predictor.schema
    planned = read_planned(source, schema, layout, sheet=sheet)
    problems = [f"Line {planned.lines[row]}: {why}." for row, why in planned.problems.items()]
    rows, notes = planned.X, list(planned.notes)
    if isinstance(predictor, ReadsStatements):
        stated, on_stated = predictor.read_stated(planned.sheet)
        rows, notes = rows.join(stated), notes + on_stated
    rows = rows.drop(index=list(planned.problems))
    if rows.empty:
        name = source if isinstance(source, Path) else "The table"
        raise InputError(" ".join([f"{name} has no row to answer.", *problems[:1]]))
    answer = predictor.predict(rows, confidence, **asked)
    answer["outside"] |= planned.untested[rows.index]

    notes += predictor.cautions(rows, confidence, **asked)
    if outside := int(answer["outside"].sum()):
        notes.append(f"Rows outside the data: {outside} of {len(answer)}.")
    if problems:
        notes += [f"Rows left unanswered: {len(problems)}.", *problems[:_MOST_PROBLEMS]]
        answer = answer.reindex(planned.X.index)
        answer["problem"] = answer.index.map(planned.problems)
    target = schema.label(schema.target)
    notes.append(f"Answers are for {target}, at {confidence * 100:g}% confidence.")
    return Prediction(planned, answer, notes)
