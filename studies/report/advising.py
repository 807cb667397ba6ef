"""A study's advice: its field's own, or else what any predictor can say of itself."""

from dataclasses import replace

import pandas as pd

from studies.findings import at_level, caution
from studies.findings.finding import no_answer
from studies.questions.amounts import on_missing_units
from studies.questions.coverage import how_it_held
from studies.records.cells import as_text
from studies.spec.advice import Advice, Advises
from studies.spec.field import Predictor
from studies.spec.provenance import Provenance
from studies.spec.section import Section
from studies.spec.study import Study


def advice_of(
    study: Study, predictor: Predictor, provenance: Provenance | None = None, **asked: object
) -> Advice:
    """With an open point there is no advice, but how to settle it."""
    provenance = provenance or getattr(predictor, "provenance", None) or Provenance()
    if points := at_level(provenance.on_records, "open"):
        return Advice("Open points", [no_answer(points)], findings=points)
    knows = study.field()
    if isinstance(knows, Advises):
        advice = knows.advice(predictor, **asked)
    else:
        advice = _on_predictions(study, predictor)
    units = on_missing_units(advice.amounts, predictor.schema)
    # Every page and the terminal show the provenance's findings in a place of their own.
    own = [each for each in advice.findings if each not in provenance.findings]
    return replace(advice, findings=[*map(caution, units), *own])


def as_section(advice: Advice) -> Section:
    """Its tables and figures, to be written as files."""
    tables = {advice.caption: advice.table} if len(advice.table) else {}
    numbers = {} if advice.numbers is None else {advice.caption: advice.numbers}
    detail = advice.detail
    return replace(detail, tables=tables | detail.tables, numbers=numbers | detail.numbers)


def for_terminal(advice: Advice, coverage: pd.DataFrame) -> dict[str, object]:
    """As plain values, so that a finished study can print it again without its model."""
    return {
        "title": advice.title,
        "answer": advice.answer,
        "table": advice.table.map(as_text).to_dict("list"),
        "key": advice.key,
        "notes": [*how_it_held(coverage), *advice.basis, *advice.cautions],
        "next_steps": advice.next_steps,
    }


def _on_predictions(study: Study, predictor: Predictor) -> Advice:
    schema = predictor.schema
    inputs = ", ".join(map(schema.label, schema.inputs))
    steps = {}
    if any(command.name == "predict" for command in study.commands):
        steps["to predict the rows of a file"] = ["predict", "--data", "planned.csv"]
    return Advice(
        "What the model can tell",
        [f"It predicts {schema.label(schema.target)} from {inputs}.", *predictor.summary()],
        not_for=[
            "rows unlike those on record, of which its bound promises nothing",
            "proving that changing an input will change the result",
        ],
        next_steps=steps,
    )
