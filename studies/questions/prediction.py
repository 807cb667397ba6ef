"""The answer for a table of planned rows, which is the same by command, in Python and served."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import pandas as pd

from studies.findings import NONE_SETTLED, Finding, HasFindings, caution, detail, require_settled
from studies.questions.answer import Answer
from studies.records.layout import Layout
from studies.records.planned import Planned, read_planned
from studies.records.rules import Sheet
from studies.spec.field import Predictor
from wrf.errors import InputError

_MOST_PROBLEMS = 10


@runtime_checkable
class ReadsStatements(Protocol):
    """A predictor whose answer also depends on what rows state beside their inputs."""

    def read_stated(self, sheet: Sheet) -> tuple[pd.DataFrame, Sequence[Finding]]:
        """Columns to be given to `predict` with the inputs, and notes on them."""


@dataclass(frozen=True)
class Prediction(HasFindings):
    planned: Planned
    answer: pd.DataFrame
    """A row for each planned one. Those that cannot be answered are empty but for `problem`."""
    findings: list[Finding]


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
    provenance = getattr(predictor, "provenance", None)
    if provenance:
        provenance.require_settled()
    decisions = provenance.decisions if provenance else NONE_SETTLED
    planned = read_planned(source, schema, layout, sheet=sheet, decisions=decisions)
    problems = [f"Line {planned.lines[row]}: {why}." for row, why in planned.problems.items()]
    rows, findings = planned.X, list(planned.findings)
    if isinstance(predictor, ReadsStatements):
        stated, on_stated = predictor.read_stated(planned.sheet)
        rows = rows.join(stated)
        findings += on_stated
    rows = rows.drop(index=list(planned.problems))
    if rows.empty:
        name = source if isinstance(source, Path) else "The table"
        raise InputError(" ".join([f"{name} has no row to answer.", *problems[:1]]))
    found = _answer(predictor, rows, confidence, asked)
    answer, findings = found.table, findings + found.findings
    require_settled(findings)
    answer["outside"] |= planned.untested[rows.index]
    if len(outside := planned.lines[rows.index[answer["outside"]]]):
        findings.append(caution(f"Rows outside the data: {len(outside)} of {len(rows)}.", outside))
    if problems:
        text = " ".join([f"Rows left unanswered: {len(problems)}.", *problems[:_MOST_PROBLEMS]])
        findings.append(caution(text, planned.lines[list(planned.problems)]))
        answer = answer.reindex(planned.X.index)
        answer["problem"] = answer.index.map(planned.problems)
    target = schema.label(schema.target)
    findings.append(detail(f"Answers are for {target}, at {confidence * 100:g}% confidence."))
    return Prediction(planned, answer, findings)


def _answer(
    predictor: Predictor, rows: pd.DataFrame, confidence: float, asked: Mapping[str, object]
) -> Answer:
    if hasattr(predictor, "answer"):
        return predictor.answer(rows, confidence, **asked)
    # A user's own predictor needs only the two methods of `studies.Predictor`.
    table = predictor.predict(rows, confidence, **asked)
    return Answer(table, list(map(caution, predictor.cautions(rows, confidence, **asked))))
