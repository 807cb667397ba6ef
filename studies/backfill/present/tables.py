"""The answers as tables and sentences for people, and as the terminal's text or JSON."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from studies.answers.amounts import heading, with_unit
from studies.backfill.check import Checked
from studies.backfill.days import Curing
from studies.backfill.next.proposal import Proposal
from studies.backfill.question import Prices, Question, Requirement
from studies.backfill.recipes import strength_in_words
from studies.backfill.schedule import STOPE_COLUMNS, Schedule
from studies.backfill.search import Mixes, later_strength_in_words
from studies.cli.asking import AnswerPrinter
from studies.cli.output import print_json, print_table, record_status, say
from studies.records.records import Schema
from wrf.text import as_printed, as_text, number_text

_STRENGTH_HEADINGS = {"prediction": "expected", "lower": "lower bound", "measured": "measured"}
_HEADINGS = {
    "binder_percent": "binder (% of solids)",
    "cost_per_tonne": "cost per tonne",
    "cost_per_m3": "cost per m³",
    "dry_tonnes": "dry solids (t)",
    "binder_tonnes": "binder (t)",
    "problem": "why there is no mix",
}
_KEPT_IF_EMPTY = ("measured", "later_age", "later_lower")
"""The columns of a stope's mix that JSON gives even if empty. Its other empty columns exist only
for other stopes' questions, and are omitted."""
_CHECK_TABLES = ("failures", "undecided", "unjudged", "overdue", "unusual", "at_risk")
"""The tables of `Checked` that JSON gives, each under its attribute's name."""
_CENSORING_SIGNS = {-1: "<", 0: "", 1: ">"}
"""A result's `side`, which is −1 if the true strength is lower and +1 if higher → its sign."""


def print_mixes(printer: AnswerPrinter, mixes: Mixes, schema: Schema, as_json: bool) -> None:
    question = mixes.question
    if as_json:
        answer = {
            "required": mixes.required,
            "age": mixes.age,
            **_question_as_json(question),
            "confidence": question.confidence,
            "mixes": _json_rows(mixes.table),
            "nearest_batched": next(iter(_json_rows(mixes.nearest_batched)), None),
        }
        printer.print_json(answer | {"units": schema.units, "notes": mixes.notes})
        return
    title = f"Mixes that reach {question.in_words_with_limits(schema)}, {_at_confidence(question)}"
    table, notes = mix_table(mixes.table, schema, [question])
    notes += governing_note(mixes, schema) + nearest_batched_note(mixes, schema)
    printer.print_table(table, title, *notes)


def print_schedule(
    printer: AnswerPrinter, schedule: Schedule, schema: Schema, as_json: bool
) -> None:
    first_question = schedule.questions[0]  # Every stope has the same confidence and prices.
    confidence = first_question.confidence
    if not as_json:
        table, notes = schedule_table(schedule, schema)
        title = f"The {leanest_or_cheapest(first_question.costs)} mix for each stope"
        printer.print_table(table, f"{title}, {_at_confidence(first_question)}", *notes)
        return
    stopes = []
    fixed_keys = (*_KEPT_IF_EMPTY, *schema.inputs)
    for row, question in zip(_json_rows(schedule.table), schedule.questions, strict=True):
        stope = {name: row.pop(name, None) for name in STOPE_COLUMNS} | _question_as_json(question)
        mix = {key: value for key, value in row.items() if value is not None or key in fixed_keys}
        stopes.append(stope | {"mix": None if stope["problem"] else mix})
    answer = {"stopes": stopes, "totals": schedule.totals, "confidence": confidence}
    printer.print_json(answer | {"units": schema.units, "notes": schedule.notes})


def print_days(
    printer: AnswerPrinter, curing: Curing, schema: Schema, confidence: float, as_json: bool
) -> None:
    days = curing.curve["days"]
    if as_json:
        (answer,) = _json_rows(curing.curve[days == curing.days])
        answer |= {"required": curing.required, "confidence": confidence, "mix": curing.mix}
        printer.print_json(answer | {"units": schema.units, "notes": curing.notes})
        return
    say(
        f"From {curing.days:g} days on, {confidence * 100:g}% of specimens should reach "
        f"{with_unit(curing.required, schema.target, schema)}.\n"
    )
    rows = curing.curve[days.isin([days.min(), curing.days, days.max()])]
    title = f"The mix with {_inputs_in_words(curing.mix, schema)}"
    printer.print_table(rows.rename(columns=_strength_headings(schema)), title)


def print_check(printer: AnswerPrinter, checked: Checked, as_json: bool) -> None:
    record_status(checked.status)
    if not as_json:
        printer.print_check(checked.summary, check_tables(checked))
        return
    answer = {
        "status": checked.status,
        "required": checked.required,
        "days": checked.days,
        "confidence": checked.confidence,
        "checked": checked.source,
        **{name: _json_rows(getattr(checked, name)) for name in _CHECK_TABLES},
        "summary": checked.summary,
        "unit": checked.schema.units.get(checked.schema.target),
    }
    printer.print_json(answer | {"notes": checked.notes})


def print_proposal(printer: AnswerPrinter | None, proposal: Proposal, as_json: bool) -> None:
    """`printer` is None for a first programme, which has no study behind it."""
    answer = {
        "mixes": _json_rows(proposal.mixes),
        "names": proposal.mixes.index.tolist(),
        "saving": proposal.saving,
        "units": proposal.schema.units,
        "notes": proposal.notes,
    }
    table = proposal.mixes.reset_index().rename(columns=proposal.schema.label)
    title = "Mixes to cast"
    note = "Run the study on their results, and then ask again."
    if proposal.saving is not None:
        note = f"Testing them should lower the cost of binder by about {proposal.saving:.1%}."
    if printer and as_json:
        printer.print_json(answer)
    elif printer:
        printer.print_table(table, title, note)
    elif as_json:
        print_json(answer | {"findings": [each.as_json() for each in proposal.findings]})
    else:
        print_table(table, title)
        say(f"\n{note}")


def mix_table(
    mixes: pd.DataFrame, schema: Schema, questions: Sequence[Question]
) -> tuple[pd.DataFrame, list[str]]:
    """`Mixes.table` for people. Inputs that have no role and do not vary move into a note."""
    constants = {
        name: next(iter(mixes[name].dropna()), None)
        for name in schema.inputs
        if name in mixes and name not in schema.roles.values() and mixes[name].nunique() < 2
    }
    notes = [f"All with {_inputs_in_words(constants, schema)}."] if constants else []
    return _with_headings(mixes.drop(columns=list(constants)), schema, questions), notes


def schedule_table(schedule: Schedule, schema: Schema) -> tuple[pd.DataFrame, list[str]]:
    """A row for each stope, and the sentences that go under the table."""
    table, notes = schedule.table.drop(columns="problem"), []
    if totals := schedule.totals:
        count = table["binder_tonnes"].count()
        scope = "In all" if count == len(table) else f"For {count:,} of the {len(table):,} stopes"
        tonnes = f"{totals['binder_tonnes']:,.1f} t of binder"
        cost = f", which costs {totals['cost']:,.0f}" if "cost" in totals else ""
        notes.append(f"{scope}, {tonnes}{cost}. Tonnes are of dry solids.")
    if "batched" in table:  # Some stope has a mix.
        hidden_pattern = "^(lower_at_.*|prediction|measured|cost_per_.*|dry_tonnes)$"
        table = table.drop(columns=table.filter(regex=hidden_pattern).columns)
        if "governs" in table:
            table["requirements"] = table.pop("governs").fillna(table["requirements"])
        for name in table.columns.intersection(["binder_tonnes", "cost"]):
            table[name] = table[name].map(as_printed)
        table, constants_note = mix_table(table, schema, schedule.questions)
        notes += constants_note + trial_batch_note(schedule.table)
    for problem, stopes in schedule.table.groupby("problem", sort=False)["stope"]:
        notes.append(f"{', '.join(stopes)}: {problem}")
    return table.rename(columns={"requirements": "governed by"}), notes


def schedule_sheet(schedule: Schedule, schema: Schema) -> pd.DataFrame:
    """The schedule for a file. Unlike `schedule_table`, it keeps the inputs that do not vary."""
    if "batched" not in schedule.table:  # No stope has a mix.
        return schedule.table.rename(columns=_HEADINGS)
    table = schedule.table.drop(columns=schedule.table.filter(regex="^lower_at_").columns)
    table = _with_headings(table, schema, schedule.questions)
    for name in table.select_dtypes("float"):
        table[name] = [float(number_text(each, 6)) for each in table[name]]
    return table


def check_tables(checked: Checked) -> dict[str, pd.DataFrame]:
    """Title → table. A table may be empty."""
    schema = checked.schema
    headings = _strength_headings(schema) | {"date": "cast", "days": "age (days)"}
    headings |= {name: heading(name, schema.target, schema) for name in ("strength", "required")}

    def display_table(rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
        table = rows[["line", "batch", "date"]].dropna(axis=1, how="all").join(rows[list(columns)])
        if "strength" in columns:
            table["strength"] = [_result_in_words(row) for row in rows.to_dict("records")]
        return table.rename(columns=headings)

    requirement_varies = len(checked.common_requirements) > 1 or bool(checked.requirement_columns)
    extra_columns = ["required"] if requirement_varies else []
    at_risk = display_table(checked.at_risk, *extra_columns, "prediction", "lower")
    chances = np.floor(100 * checked.at_risk["chance_of_reaching"]).map("{:.0f}%".format)
    at_risk["chance of reaching it"] = chances.replace("0%", "under 1%")
    unusual = display_table(checked.unusual, "days", "strength")
    unusual["unusual"] = checked.unusual["deviations"].map(_deviation_in_words)
    other_unjudged = display_table(_other_unjudged(checked), "days")
    return {
        "Failures": display_table(checked.failures, "days", "strength", *extra_columns),
        "Undecided": display_table(checked.undecided, "days", "strength", "why"),
        "Overdue": display_table(checked.overdue, "days", "due"),
        "Other batches with no result near the required age": other_unjudged,
        "Unusual, given the batches before": unusual,
        "At risk, given their early results": at_risk,
    }


def leanest_or_cheapest(costs: Prices | None) -> str:
    """The word for the best mix. With prices, the cheapest mix need not have the least binder."""
    return "leanest" if costs is None else "cheapest"


def recipe_in_words(mixes: pd.DataFrame, schema: Schema, omitted_inputs: Collection[str]) -> str:
    """The first mix, without its age and the `omitted_inputs`."""
    mix = mixes.iloc[0]
    omitted_columns = (*omitted_inputs, schema.roles.get("age"))
    inputs = [name for name in schema.inputs if name not in omitted_columns]
    parts = _inputs_in_words(mix[inputs].to_dict(), schema)
    recipe = f"the mix with {parts}" if parts else "the mix asked for"
    if _needs_a_percentage(mixes, schema):
        return (
            f"{recipe}, in which binder is {number_text(mix['binder_percent'], 3)}% of the solids"
        )
    return recipe


def governing_note(mixes: Mixes, schema: Schema) -> list[str]:
    governing = Requirement(mixes.required, mixes.age).in_words(schema)
    has_several = len(mixes.question.requirements) > 1
    return [f"For the first mix, {governing} governs."] if has_several else []


def trial_batch_note(mixes: pd.DataFrame) -> list[str]:
    if mixes["batched"].dropna().all():
        return []
    return ["A mix that lies between batched ones must be confirmed with a trial batch."]


def nearest_batched_note(mixes: Mixes, schema: Schema) -> list[str]:
    """If the first mix was never batched, this says so and names the nearest one that was."""
    if mixes.table.at[0, "batched"]:
        return []
    warning = "The first mix lies between batched ones, so confirm it with a trial batch."
    if mixes.nearest_batched.empty:
        return [f"{warning} No batched mix is enough."]
    best_mix, batched_mix = mixes.table.iloc[0], mixes.nearest_batched.iloc[0]
    # If the table lists several types of binder, a dose alone would fit a row of each.
    type_columns = [name for name in schema.text_inputs if mixes.table[name].nunique() > 1]
    equal_inputs = {name for name in schema.inputs if best_mix[name] == batched_mix[name]}
    omitted_inputs = equal_inputs.difference(type_columns)
    nearest = recipe_in_words(mixes.nearest_batched[schema.inputs], schema, omitted_inputs)
    lower = strength_in_words(batched_mix["lower"], schema, digits=4)
    return [f"{warning} The nearest batched one that is enough is {nearest}, assured of {lower}."]


def _with_headings(
    mixes: pd.DataFrame, schema: Schema, questions: Sequence[Question]
) -> pd.DataFrame:
    """The columns of `Mixes.table` that a reader needs, in words and with their units."""
    table = mixes.assign(batched=mixes["batched"].map({True: "yes", False: "between"}))
    table["weakens"] = [
        "" if pd.isna(age) else f"to {later_strength_in_words(lower, age, schema)}"
        for lower, age in zip(table.pop("later_lower"), table.pop("later_age"), strict=True)
    ]
    hidden_columns = [schema.roles.get("age", "")]
    if not table["weakens"].any():
        hidden_columns.append("weakens")
    if table.columns.str.startswith("lower_at_").any():
        hidden_columns += _STRENGTH_HEADINGS
    if not _needs_a_percentage(mixes, schema):
        hidden_columns.append("binder_percent")
    headings = {name: schema.label(name) for name in schema.inputs}
    headings |= _HEADINGS | _strength_headings(schema)
    for question in questions:
        for each in question.requirements if len(question.requirements) > 1 else ():
            words = f"bound{each.at_age_in_words(schema)}"
            headings[each.bound_column] = heading(words, schema.target, schema)
        for limit in question.flow_limits:
            median_column, bound_column = limit.flow.test.answer_columns
            unit = f" ({limit.flow.unit})" if limit.flow.unit else ""
            headings[bound_column] = f"{limit.flow.test.name} bound{unit}"
            hidden_columns.append(median_column)
    return table.drop(columns=hidden_columns, errors="ignore").rename(columns=headings)


def _strength_headings(schema: Schema) -> dict[str, str]:
    return {
        name: heading(words, schema.target, schema) for name, words in _STRENGTH_HEADINGS.items()
    }


def _needs_a_percentage(mixes: pd.DataFrame, schema: Schema) -> bool:
    """Whether the binder's percentage is known, and is not already the binder's own column."""
    if "binder_percent" not in mixes:
        return False
    return not mixes["binder_percent"].round(6).equals(mixes[schema.roles["binder"]].round(6))


def _other_unjudged(checked: Checked) -> pd.DataFrame:
    """The unjudged requirements of the batches that are not undecided, overdue or still curing."""
    pending, unjudged = checked.pending, checked.unjudged
    oldest_ages = checked.results.dropna(subset="strength").groupby("batch")["days"].max()
    # A pending batch is still curing, unless it has a result from after the required age.
    has_later_result = pending["batch"].map(oldest_ages) > pending["days"]
    listed_rows = pd.concat([checked.undecided, checked.overdue, pending[~has_later_result]])
    is_listed = unjudged["batch"].isin(listed_rows["batch"].dropna())
    return unjudged[~is_listed & ~unjudged["line"].isin(listed_rows["line"])]


def _at_confidence(question: Question) -> str:
    return f"at {question.confidence * 100:g}% confidence"


def _inputs_in_words(values: Mapping[Any, object], schema: Schema) -> str:
    return ", ".join(f"{schema.label(name)} = {as_text(value)}" for name, value in values.items())


def _result_in_words(row: Mapping[Any, Any]) -> str:
    """A cell such as `too soft` or `0` is shown as it was written."""
    if np.isfinite(row["strength"]) and re.search("[1-9]", row["written"]):
        return f"{_CENSORING_SIGNS[row['side']]}{number_text(row['strength'])}"
    return row["written"]


def _deviation_in_words(deviation: float) -> str:
    if not np.isfinite(deviation):
        return "mistyped?"
    return f"{'strong' if deviation > 0 else 'weak'}, by {abs(deviation):.1f} σ"


def _question_as_json(question: Question) -> dict[str, object]:
    limits = {
        limit.flow.test.name: {"value": limit.value, "unit": limit.flow.unit}
        for limit in question.flow_limits
    }
    return {"requirements": [each._asdict() for each in question.requirements], "limits": limits}


def _json_rows(table: pd.DataFrame) -> list[dict[str, object]]:
    return json.loads(table.to_json(orient="records"))
