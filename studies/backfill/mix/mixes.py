"""The search's mixes as a table, with what to know about them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from studies.answers.amounts import with_unit
from studies.backfill.mix.question import Question, Requirement, cost_of
from studies.backfill.mix.search import Found, Points, Search
from studies.findings import Finding, HasFindings, caution, detail
from studies.records.records import Schema
from wrf.errors import InputError
from wrf.text import plain

_SHOWN = 5


@dataclass(frozen=True)
class Mixes(HasFindings):
    """The answer of `BackfillPredictor.mixes`.

    Attributes
    ----------
    required, age
        The requirement that governs the first mix, with the safety factor, in the records' units.
        The age is None where they have no age column.
    table
        The best first: the inputs; for that requirement, `prediction`, `lower`, and `measured` if
        the mix was tested at that age; and `batched`, which is false for a mix that lies between
        batched ones. A mix that `weakens` is assured of only `later_lower` at `later_age`. Several
        requirements add the one that `governs` each mix, and a bound for each, as `lower_at_7`. A
        limit adds `yield_stress` and `yield_stress_upper`, or `slump` and `slump_lower`.
    findings
        What to know before acting on it. `notes` has their texts.
    nearest_batched
        In the same columns, the batched mix that is enough and is most like the first, if any is.
    question
        With all its `requirements`, each a `strength` and an `age`.
    """

    required: float
    age: float | None
    table: pd.DataFrame
    findings: list[Finding]
    nearest_batched: pd.DataFrame
    question: Question


def leanest_mixes(search: Search, question: Question) -> Mixes:
    (found,) = search.leanest([question], _SHOWN)
    if isinstance(found, InputError):
        raise found
    table = tabulate(search, [found])
    listed, nearest = table[: found.count], table[found.count :].reset_index(drop=True)
    findings = [detail(str(search.binder)), *on_flows([question]), *found.findings]
    findings += _on_weakening(listed, search.recipes.schema)
    return Mixes(*governing(found), listed, findings, nearest, question)


def governing(found: Found) -> Requirement:
    """The requirement that the first mix has least to spare on."""
    return found.question.requirements[int(found.mixes.margins[0].argmin())]


def bound_at(requirement: Requirement) -> str:
    """The name of its column."""
    return f"lower_at_{requirement.age:g}"


def tabulate(search: Search, answers: Sequence[Found]) -> pd.DataFrame:
    """All the mixes of these answers, in the columns of `Mixes.table`."""
    recipes, schema = search.recipes, search.recipes.schema
    parts = [each.mixes.points for each in answers]
    points = Points.joined([replace(each, chords=each.chords[:, :0]) for each in parts])
    rows = [row for found in answers for row in _rows(found, schema)]
    table = points.mixes(recipes).join(pd.DataFrame(rows))
    if (share := search.binder.share(table)) is not None:
        table["binder_percent"] = 100 * share
    if search.costs is not None:
        table = table.join(cost_of(table, search.costs, search.binder, schema))
    ages, lowers = np.concatenate([found.later for found in answers]).T
    table = table.assign(weakens=np.isfinite(ages), later_age=ages, later_lower=lowers)
    return table[[*schema.inputs, *table.columns.drop(schema.inputs)]]


def _rows(found: Found, schema: Schema) -> list[dict[str, object]]:
    mixes, requirements, first = found.mixes, found.question.requirements, governing(found)
    place, rows = requirements.index(first), []
    for at in range(len(mixes.points)):
        row: dict[str, object] = {} if first.age is None else {schema.roles["age"]: first.age}
        row |= {
            "prediction": mixes.expected[at, place],
            "lower": mixes.lower[at, place],
            "measured": mixes.measured[at, place],
            "batched": mixes.points.recipe[at] >= 0,
        }
        if len(requirements) > 1:
            row |= zip(map(bound_at, requirements), mixes.lower[at], strict=True)
            row["governs"] = requirements[mixes.margins[at].argmin()].in_words(schema)
        for limit, flow in zip(found.question.flow_limits, mixes.flows[at], strict=True):
            row |= zip(limit.flow.kind.columns, flow, strict=True)
        rows.append(row)
    return rows


def on_flows(questions: Sequence[Question]) -> list[Finding]:
    """What was found in fitting the slump or yield stress that these questions limit."""
    flows = {limit.flow.kind: limit.flow for each in questions for limit in each.flow_limits}
    return [finding for flow in flows.values() for finding in flow.findings]


def _on_weakening(table: pd.DataFrame, schema: Schema) -> list[Finding]:
    if not table["weakens"].any():
        return []
    text = "The marked mixes weaken later."
    if (first := table.iloc[0])["weakens"]:
        left = with_unit(float(plain(first["later_lower"], 3)), schema.target, schema)
        when = Requirement(0, first["later_age"]).when(schema)
        text = f"The first mix weakens later, and is assured of only {left}{when}."
    return [caution(f"{text} If the fill must last, add a --strength and --age for that too.")]
