"""The answers as tables and sentences for people, and as the terminal's text or JSON."""

import json
import re
from collections.abc import Collection, Sequence
from itertools import starmap

import numpy as np
import pandas as pd

from studies.answers.amounts import heading, with_unit
from studies.backfill.check import Checked
from studies.backfill.days import Curing
from studies.backfill.next.proposal import Proposal
from studies.backfill.question import Costs, Question, Requirement
from studies.backfill.recipes import strength_in_words
from studies.backfill.schedule import STOPE_COLUMNS, Schedule
from studies.backfill.search import Mixes, later_strength
from studies.cli.asking import AnswerPrinter
from studies.cli.output import print_json, print_table, record_status, say
from studies.records.records import Schema
from wrf.text import as_text, plain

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
_CENSORING_SIGNS = {-1: "<", 0: "", 1: ">"}


def print_mixes(
    printer: AnswerPrinter, mixes: Mixes, schema: Schema, confidence: float, as_json: bool
) -> None:
    if as_json:
        answer = {
            "required": mixes.required,
            "age": mixes.age,
            **_question_as_json(mixes.question),
            "confidence": confidence,
            "mixes": _json_rows(mixes.table),
            "nearest_batched": next(iter(_json_rows(mixes.nearest_batched)), None),
        }
        printer.print_json(answer | {"units": schema.units, "notes": mixes.notes})
        return
    requirement = requirement_in_words(mixes.question, schema)
    title = f"Mixes that reach {requirement}, at {confidence * 100:g}% confidence"
    table, notes_on_constant_columns = mix_table(mixes.table, schema, [mixes.question])
    notes = [*governing_note(mixes, schema), *nearest_batched_note(mixes, schema)]
    printer.print_table(table, title, *notes_on_constant_columns, *notes)


def print_schedule(
    printer: AnswerPrinter,
    schedule: Schedule,
    schema: Schema,
    confidence: float,
    costs: Costs | None,
    as_json: bool,
) -> None:
    if not as_json:
        table, sentences = schedule_table(schedule, schema)
        best = leanest_or_cheapest(costs)
        title = f"The {best} mix for each stope, at {confidence * 100:g}% confidence"
        printer.print_table(table, title, *sentences)
        return
    stopes, kept_if_empty = [], (*_KEPT_IF_EMPTY, *schema.inputs)
    for row, question in zip(_json_rows(schedule.table), schedule.questions, strict=True):
        stope_fields = {name: row.pop(name, None) for name in STOPE_COLUMNS}
        mix = {
            name: value for name, value in row.items() if value is not None or name in kept_if_empty
        }
        stopes.append(
            stope_fields
            | _question_as_json(question)
            | {"mix": None if stope_fields["problem"] else mix}
        )
    common_fields = {"confidence": confidence, "units": schema.units, "notes": schedule.notes}
    printer.print_json({"stopes": stopes, "totals": schedule.totals, **common_fields})


def print_days(
    printer: AnswerPrinter, curing: Curing, schema: Schema, confidence: float, as_json: bool
) -> None:
    first_day_row = curing.curve[curing.curve["days"] == curing.days]
    if as_json:
        question = {"required": curing.required, "confidence": confidence, "mix": curing.mix}
        common_fields = {"units": schema.units, "notes": curing.notes}
        printer.print_json({**_json_rows(first_day_row)[0], **question, **common_fields})
        return
    mix = ", ".join(
        f"{schema.label(name)} = {as_text(value)}" for name, value in curing.mix.items()
    )
    say(
        f"From {curing.days:g} days on, {confidence * 100:g}% of specimens should reach "
        f"{with_unit(curing.required, schema.target, schema)}.\n"
    )
    shown_rows = pd.concat(
        [curing.curve.head(1), first_day_row, curing.curve.tail(1)]
    ).drop_duplicates("days")
    printer.print_table(
        shown_rows.rename(columns=_strength_headings(schema)), f"The mix with {mix}"
    )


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
    closing_sentence = "Run the study on their results, and then ask again."
    if proposal.saving is not None:
        closing_sentence = (
            f"Testing them should lower the cost of binder by about {proposal.saving:.1%}."
        )
    if printer and as_json:
        printer.print_json(answer)
    elif printer:
        printer.print_table(table, title, closing_sentence)
    elif as_json:
        print_json(answer | {"findings": [each.as_json() for each in proposal.findings]})
    else:
        print_table(table, title)
        say(f"\n{closing_sentence}")


def mix_table(
    mixes: pd.DataFrame, schema: Schema, questions: Sequence[Question], is_narrow: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """`Mixes.table` for people, and notes for it. If `is_narrow`, constant inputs become a note."""
    table = mixes.assign(batched=mixes["batched"].map({True: "yes", False: "between"}))
    table["weakens"] = [
        "" if pd.isna(age) else f"to {later_strength(lower, age, schema)}"
        for age, lower in zip(mixes["later_age"], mixes["later_lower"], strict=True)
    ]
    hidden_columns = [schema.roles.get("age", ""), "later_age", "later_lower"]
    if not mixes["weakens"].eq(True).any():
        hidden_columns.append("weakens")
    if any(name.startswith("lower_at_") for name in table.columns):
        hidden_columns += _STRENGTH_HEADINGS
    if not _needs_a_percentage(mixes, schema):
        hidden_columns.append("binder_percent")
    headings = {name: schema.label(name) for name in schema.inputs}
    headings |= _HEADINGS | _strength_headings(schema)
    for question in questions:
        for each in question.requirements if len(question.requirements) > 1 else ():
            headings[each.bound_column] = heading(
                f"bound{each.when(schema)}", schema.target, schema
            )
        for limit in question.flow_limits:
            test, unit = limit.flow.test, f" ({limit.flow.unit})" if limit.flow.unit else ""
            hidden_columns.append(test.columns[0])
            headings[test.columns[1]] = f"{test.name} bound{unit}"
    constant_inputs = []
    for name in schema.inputs if is_narrow else ():
        if name in table and name not in schema.roles.values() and table[name].nunique() < 2:
            constant_inputs.append(
                f"{schema.label(name)} = {as_text(next(iter(table[name].dropna()), None))}"
            )
            hidden_columns.append(name)
    sentences = [f"All with {', '.join(constant_inputs)}."] if constant_inputs else []
    return table.drop(columns=hidden_columns, errors="ignore").rename(columns=headings), sentences


def schedule_table(schedule: Schedule, schema: Schema) -> tuple[pd.DataFrame, list[str]]:
    """A row for each stope, and the sentences that go under the table."""
    table, sentences = schedule.table.drop(columns="problem"), []
    if totals := schedule.totals:
        cost = f", which costs {totals['cost']:,.0f}" if "cost" in totals else ""
        count, count_with_tonnes = len(table), table["binder_tonnes"].count()
        scope = (
            "In all"
            if count_with_tonnes == count
            else f"For {count_with_tonnes:,} of the {count:,} stopes"
        )
        tonnes = f"{totals['binder_tonnes']:,.1f} t of binder"
        sentences.append(f"{scope}, {tonnes}{cost}. Tonnes are of dry solids.")
    if "batched" in table:
        hidden = table.filter(regex="^(lower_at_.*|prediction|measured|cost_per_.*|dry_tonnes)$")
        table = table.drop(columns=hidden.columns)
        if "governs" in table:
            table["requirements"] = table.pop("governs").fillna(table["requirements"])
        for name in table.columns.intersection(["binder_tonnes", "cost"]):
            table[name] = [float(plain(each)) for each in table[name]]
        table, notes_on_constant_columns = mix_table(table, schema, schedule.questions)
        sentences += [
            *notes_on_constant_columns,
            *trial_batch_note(schedule.table.dropna(subset="batched")),
        ]
    for problem, stopes in schedule.table.groupby("problem", sort=False)["stope"]:
        sentences.append(f"{', '.join(stopes)}: {problem}")
    return table.rename(columns={"requirements": "governed by"}), sentences


def schedule_sheet(schedule: Schedule, schema: Schema) -> pd.DataFrame:
    """The schedule for a file, with every column of each recipe under the records' headings."""
    if "batched" not in schedule.table:
        return schedule.table.rename(columns=_HEADINGS)
    table = schedule.table.drop(columns=schedule.table.filter(regex="^lower_at_").columns)
    table = mix_table(table, schema, schedule.questions, is_narrow=False)[0]
    for name in table.select_dtypes("float"):
        table[name] = [float(plain(each, 6)) for each in table[name]]
    return table


def check_tables(checked: Checked) -> dict[str, pd.DataFrame]:
    """Title → table. A table may be empty."""

    def with_unit_of_strength(words: str) -> str:
        return heading(words, checked.schema.target, checked.schema)

    def batches(rows: pd.DataFrame) -> pd.DataFrame:
        return (
            rows[["line", "batch", "date"]]
            .dropna(axis=1, how="all")
            .rename(columns={"date": "cast"})
        )

    def with_age(rows: pd.DataFrame) -> pd.DataFrame:
        return batches(rows).assign(**{"age (days)": rows["days"]})

    def results(rows: pd.DataFrame) -> pd.DataFrame:
        cells = rows[["side", "strength", "written"]].itertuples(index=False)
        strengths = list(starmap(_result_in_words, cells))
        return with_age(rows).assign(**{with_unit_of_strength("strength"): strengths})

    undecided = checked.undecided
    overdue = checked.overdue
    unusual = checked.unusual
    pending = checked.pending
    failures, at_risk = results(checked.failures), batches(checked.at_risk)
    if len(checked.asked) != 1 or checked.own_requirements:
        failures[with_unit_of_strength("required")] = checked.failures["required"]
        at_risk[with_unit_of_strength("required")] = checked.at_risk["required"]
    at_risk = at_risk.join(checked.at_risk[["prediction", "lower"]]).rename(
        columns=_strength_headings(checked.schema)
    )
    chances = np.floor(100 * checked.at_risk["chance_of_reaching"]).map("{:.0f}%".format)
    at_risk["chance of reaching it"] = chances.replace("0%", "under 1%")
    how_unusual = [
        f"{'strong' if deviation > 0 else 'weak'}, by {abs(deviation):.1f} σ"
        if np.isfinite(deviation)
        else "mistyped?"
        for deviation in unusual["deviations"]
    ]
    oldest_age_by_batch = checked.results.dropna(subset="strength").groupby("batch")["days"].max()
    listed_elsewhere = pd.concat(
        [
            undecided,
            overdue,
            pending[~(pending["batch"].map(oldest_age_by_batch) > pending["days"])],
        ]
    )
    other_unjudged = checked.unjudged[
        ~checked.unjudged["batch"].isin(listed_elsewhere["batch"].dropna())
    ]
    other_unjudged = other_unjudged[~other_unjudged["line"].isin(listed_elsewhere["line"])]
    return {
        "Failures": failures,
        "Undecided": results(undecided).assign(why=undecided["why"]),
        "Overdue": with_age(overdue).assign(due=overdue["due"]),
        "Other batches with no result near the required age": with_age(other_unjudged),
        "Unusual, given the batches before": results(unusual).assign(unusual=how_unusual),
        "At risk, given their early results": at_risk,
    }


def leanest_or_cheapest(costs: Costs | None) -> str:
    """The word for the best mix. With prices, the cheapest mix need not have the least binder."""
    return "leanest" if costs is None else "cheapest"


def requirement_in_words(question: Question, schema: Schema) -> str:
    """Such as `800 kPa at 28 days, with a slump of at least 180 mm`."""
    limits = " and ".join(map(str, question.flow_limits))
    return f"{question.in_words(schema)}{f', with {limits}' if limits else ''}"


def recipe_in_words(mixes: pd.DataFrame, schema: Schema, omitted: Collection[str]) -> str:
    """The first mix, without its age and the `omitted` inputs."""
    mix = mixes.iloc[0]
    names = [name for name in schema.inputs if name not in (*omitted, schema.roles.get("age"))]
    parts = ", ".join(f"{schema.label(name)} = {as_text(mix[name])}" for name in names)
    recipe = f"the mix with {parts}" if parts else "the mix asked for"
    if _needs_a_percentage(mixes, schema):
        return f"{recipe}, in which binder is {plain(mix['binder_percent'], 3)}% of the solids"
    return recipe


def governing_note(mixes: Mixes, schema: Schema) -> list[str]:
    if len(mixes.question.requirements) < 2:
        return []
    return [
        f"For the first mix, {Requirement(mixes.required, mixes.age).in_words(schema)} governs."
    ]


def trial_batch_note(mixes: pd.DataFrame) -> list[str]:
    if mixes["batched"].all():
        return []
    return ["A mix that lies between batched ones must be confirmed with a trial batch."]


def nearest_batched_note(mixes: Mixes, schema: Schema) -> list[str]:
    """If the first mix was never batched, this says so and names the nearest one that was."""
    if mixes.table.at[0, "batched"]:
        return []
    warning = "The first mix lies between batched ones, so confirm it with a trial batch."
    if mixes.nearest_batched.empty:
        return [f"{warning} No batched mix is enough."]
    best, batched = (table[schema.inputs].head(1) for table in (mixes.table, mixes.nearest_batched))
    # If the table lists several types of binder, a dose alone would fit a row of each.
    types = [name for name in schema.text_inputs if mixes.table[name].nunique() > 1]
    nearest = recipe_in_words(
        batched, schema, best.columns[(best == batched).all()].difference(types)
    )
    lower = strength_in_words(mixes.nearest_batched["lower"].iloc[0], schema, digits=4)
    return [f"{warning} The nearest batched one that is enough is {nearest}, assured of {lower}."]


def _strength_headings(schema: Schema) -> dict[str, str]:
    return {
        name: heading(words, schema.target, schema) for name, words in _STRENGTH_HEADINGS.items()
    }


def _needs_a_percentage(mixes: pd.DataFrame, schema: Schema) -> bool:
    """Whether the binder's percentage is known, and is not already the binder's own column."""
    if "binder_percent" not in mixes:
        return False
    return not mixes["binder_percent"].round(6).equals(mixes[schema.roles["binder"]].round(6))


def _result_in_words(censoring: int, strength: float, written: str) -> str:
    """A cell such as `too soft` or `0` is shown as it was written."""
    is_number = np.isfinite(strength) and re.search("[1-9]", written)
    return f"{_CENSORING_SIGNS[censoring]}{plain(strength)}" if is_number else written


def _question_as_json(question: Question) -> dict[str, object]:
    return {
        "requirements": [each._asdict() for each in question.requirements],
        "limits": {
            e.flow.test.name: {"value": e.value, "unit": e.flow.unit} for e in question.flow_limits
        },
    }


def _json_rows(table: pd.DataFrame) -> list[dict[str, object]]:
    return json.loads(table.to_json(orient="records"))
