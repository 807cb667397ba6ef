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
from studies.backfill.search import Mixes, bound_column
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
"""In JSON, the other empty cells of a stope's mix belong to other stopes' questions."""
_CHECK_TABLES = ("failures", "undecided", "unjudged", "overdue", "unusual", "at_risk")
_SIGNS = {-1: "<", 0: "", 1: ">"}


def print_mixes(
    printer: AnswerPrinter, found: Mixes, schema: Schema, confidence: float, as_json: bool
) -> None:
    if as_json:
        answer = {
            "required": found.required,
            "age": found.age,
            **_question_as_json(found.question),
            "confidence": confidence,
            "mixes": _objects(found.table),
            "nearest_batched": next(iter(_objects(found.nearest_batched)), None),
        }
        printer.print_json(answer | {"units": schema.units, "notes": found.notes})
        return
    title = f"Mixes that reach {goal(found.question, schema)}, at {confidence * 100:g}% confidence"
    table, shared = mix_table(found.table, schema, [found.question])
    notes = [*governing_note(found, schema), *nearest_batched_note(found, schema)]
    printer.print_table(table, title, *shared, *notes)


def print_schedule(
    printer: AnswerPrinter,
    found: Schedule,
    schema: Schema,
    confidence: float,
    costs: Costs | None,
    as_json: bool,
) -> None:
    if not as_json:
        table, sentences = schedule_table(found, schema)
        best = leanest_or_cheapest(costs)
        title = f"The {best} mix for each stope, at {confidence * 100:g}% confidence"
        printer.print_table(table, title, *sentences)
        return
    stopes, kept = [], (*_KEPT_IF_EMPTY, *schema.inputs)
    for row, question in zip(_objects(found.table), found.questions, strict=True):
        own = {name: row.pop(name, None) for name in STOPE_COLUMNS}
        mix = {name: value for name, value in row.items() if value is not None or name in kept}
        stopes.append(own | _question_as_json(question) | {"mix": None if own["problem"] else mix})
    rest = {"confidence": confidence, "units": schema.units, "notes": found.notes}
    printer.print_json({"stopes": stopes, "totals": found.totals, **rest})


def print_days(
    printer: AnswerPrinter, found: Curing, schema: Schema, confidence: float, as_json: bool
) -> None:
    ready = found.curve[found.curve["days"] == found.days]
    if as_json:
        question = {"required": found.required, "confidence": confidence, "mix": found.mix}
        rest = {"units": schema.units, "notes": found.notes}
        printer.print_json({**_objects(ready)[0], **question, **rest})
        return
    mix = ", ".join(f"{schema.label(name)} = {as_text(value)}" for name, value in found.mix.items())
    say(
        f"From {found.days:g} days on, {confidence * 100:g}% of specimens should reach "
        f"{with_unit(found.required, schema.target, schema)}.\n"
    )
    shown = pd.concat([found.curve.head(1), ready, found.curve.tail(1)]).drop_duplicates("days")
    printer.print_table(shown.rename(columns=_strength_headings(schema)), f"The mix with {mix}")


def print_check(printer: AnswerPrinter, found: Checked, as_json: bool) -> None:
    record_status(found.status)
    if not as_json:
        printer.print_check(found.summary, check_tables(found))
        return
    answer = {
        "status": found.status,
        "required": found.required,
        "days": found.days,
        "confidence": found.confidence,
        "checked": found.source,
        **{name: _objects(getattr(found, name)) for name in _CHECK_TABLES},
        "summary": found.summary,
        "unit": found.schema.units.get(found.schema.target),
    }
    printer.print_json(answer | {"notes": found.notes})


def print_proposal(printer: AnswerPrinter | None, found: Proposal, as_json: bool) -> None:
    """There is no printer before there are any records."""
    answer = {
        "mixes": _objects(found.mixes),
        "names": found.mixes.index.tolist(),
        "saving": found.saving,
        "units": found.schema.units,
        "notes": found.notes,
    }
    table, title = found.mixes.reset_index().rename(columns=found.schema.label), "Mixes to cast"
    outlook = "Run the study on their results, and then ask again."
    if found.saving is not None:
        outlook = f"Testing them should lower the cost of binder by about {found.saving:.1%}."
    if printer and as_json:
        printer.print_json(answer)
    elif printer:
        printer.print_table(table, title, outlook)
    elif as_json:
        print_json(answer | {"findings": [each.as_json() for each in found.findings]})
    else:
        print_table(table, title)
        say(f"\n{outlook}")


def mix_table(
    mixes: pd.DataFrame, schema: Schema, questions: Sequence[Question], is_narrow: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """`Mixes.table` for people. A narrow one moves the inputs that all share into a sentence."""
    table = mixes.assign(batched=mixes["batched"].map({True: "yes", False: "between"}))
    table["weakens"] = [
        "" if pd.isna(age) else f"to {Requirement(float(plain(lower, 3)), age).in_words(schema)}"
        for age, lower in zip(mixes["later_age"], mixes["later_lower"], strict=True)
    ]
    hidden = [schema.roles.get("age", ""), "later_age", "later_lower"]
    if not mixes["weakens"].eq(True).any():
        hidden.append("weakens")
    if any(name.startswith("lower_at_") for name in table.columns):
        hidden += _STRENGTH_HEADINGS
    if not _needs_a_percentage(mixes, schema):
        hidden.append("binder_percent")
    headings = {name: schema.label(name) for name in schema.inputs}
    headings |= _HEADINGS | _strength_headings(schema)
    for question in questions:
        for each in question.requirements if len(question.requirements) > 1 else ():
            headings[bound_column(each)] = heading(
                f"bound{each.when(schema)}", schema.target, schema
            )
        for limit in question.flow_limits:
            test, unit = limit.flow.test, f" ({limit.flow.unit})" if limit.flow.unit else ""
            hidden.append(test.columns[0])
            headings[test.columns[1]] = f"{test.name} bound{unit}"
    shared = []
    for name in schema.inputs if is_narrow else ():
        if name in table and name not in schema.roles.values() and table[name].nunique() < 2:
            shared.append(
                f"{schema.label(name)} = {as_text(next(iter(table[name].dropna()), None))}"
            )
            hidden.append(name)
    sentences = [f"All with {', '.join(shared)}."] if shared else []
    return table.drop(columns=hidden, errors="ignore").rename(columns=headings), sentences


def schedule_table(found: Schedule, schema: Schema) -> tuple[pd.DataFrame, list[str]]:
    """A row for each stope, and the sentences that go under the table."""
    table, sentences = found.table.drop(columns="problem"), []
    if totals := found.totals:
        cost = f", which costs {totals['cost']:,.0f}" if "cost" in totals else ""
        count, counted = len(table), table["binder_tonnes"].count()
        whole = "In all" if counted == count else f"For {counted:,} of the {count:,} stopes"
        tonnes = f"{totals['binder_tonnes']:,.1f} t of binder"
        sentences.append(f"{whole}, {tonnes}{cost}. Tonnes are of dry solids.")
    if "batched" in table:
        hidden = table.filter(regex="^(lower_at_.*|prediction|measured|cost_per_.*|dry_tonnes)$")
        table = table.drop(columns=hidden.columns)
        if "governs" in table:
            table["requirements"] = table.pop("governs").fillna(table["requirements"])
        for name in table.columns.intersection(["binder_tonnes", "cost"]):
            table[name] = [float(plain(each)) for each in table[name]]
        table, shared = mix_table(table, schema, found.questions)
        sentences += [*shared, *trial_batch_note(found.table.dropna(subset="batched"))]
    for problem, stopes in found.table.groupby("problem", sort=False)["stope"]:
        sentences.append(f"{', '.join(stopes)}: {problem}")
    return table.rename(columns={"requirements": "governed by"}), sentences


def schedule_sheet(found: Schedule, schema: Schema) -> pd.DataFrame:
    """The schedule for a file, with every column of each recipe under the records' headings."""
    if "batched" not in found.table:
        return found.table.rename(columns=_HEADINGS)
    table = found.table.drop(columns=found.table.filter(regex="^lower_at_").columns)
    table = mix_table(table, schema, found.questions, is_narrow=False)[0]
    for name in table.select_dtypes("float"):
        table[name] = [float(plain(each, 6)) for each in table[name]]
    return table


def check_tables(found: Checked) -> dict[str, pd.DataFrame]:
    """Title → table. A table may be empty."""

    def with_unit_of_strength(words: str) -> str:
        return heading(words, found.schema.target, found.schema)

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

    undecided = found.undecided
    overdue = found.overdue
    unusual = found.unusual
    pending = found.pending
    failures, risky = results(found.failures), batches(found.at_risk)
    if len(found.asked) != 1 or found.own_requirements:
        failures[with_unit_of_strength("required")] = found.failures["required"]
        risky[with_unit_of_strength("required")] = found.at_risk["required"]
    risky = risky.join(found.at_risk[["prediction", "lower"]]).rename(
        columns=_strength_headings(found.schema)
    )
    chances = np.floor(100 * found.at_risk["chance_of_reaching"]).map("{:.0f}%".format)
    risky["chance of reaching it"] = chances.replace("0%", "under 1%")
    how = [
        f"{'strong' if by > 0 else 'weak'}, by {abs(by):.1f} σ" if np.isfinite(by) else "mistyped?"
        for by in unusual["deviations"]
    ]
    oldest = found.results.dropna(subset="strength").groupby("batch")["days"].max()
    shown = pd.concat(
        [undecided, overdue, pending[~(pending["batch"].map(oldest) > pending["days"])]]
    )
    others = found.unjudged[~found.unjudged["batch"].isin(shown["batch"].dropna())]
    others = others[~others["line"].isin(shown["line"])]
    return {
        "Failures": failures,
        "Undecided": results(undecided).assign(why=undecided["why"]),
        "Overdue": with_age(overdue).assign(due=overdue["due"]),
        "Other batches with no result near the required age": with_age(others),
        "Unusual, given the batches before": results(unusual).assign(unusual=how),
        "At risk, given their early results": risky,
    }


def leanest_or_cheapest(costs: Costs | None) -> str:
    """The word for the best mix. With prices, the cheapest mix need not have the least binder."""
    return "leanest" if costs is None else "cheapest"


def goal(question: Question, schema: Schema) -> str:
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


def governing_note(found: Mixes, schema: Schema) -> list[str]:
    if len(found.question.requirements) < 2:
        return []
    return [
        f"For the first mix, {Requirement(found.required, found.age).in_words(schema)} governs."
    ]


def trial_batch_note(mixes: pd.DataFrame) -> list[str]:
    if mixes["batched"].all():
        return []
    return ["A mix that lies between batched ones must be confirmed with a trial batch."]


def nearest_batched_note(found: Mixes, schema: Schema) -> list[str]:
    """If the first mix was never batched, this says so and names the nearest one that was."""
    if found.table.at[0, "batched"]:
        return []
    first = "The first mix lies between batched ones, so confirm it with a trial batch."
    if found.nearest_batched.empty:
        return [f"{first} No batched mix is enough."]
    best, made = (table[schema.inputs].head(1) for table in (found.table, found.nearest_batched))
    # If the table lists several types of binder, a dose alone would fit a row of each.
    types = [name for name in schema.text_inputs if found.table[name].nunique() > 1]
    nearest = recipe_in_words(made, schema, best.columns[(best == made).all()].difference(types))
    lower = strength_in_words(found.nearest_batched["lower"].iloc[0], schema, digits=4)
    return [f"{first} The nearest batched one that is enough is {nearest}, assured of {lower}."]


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
    return f"{_SIGNS[censoring]}{plain(strength)}" if is_number else written


def _question_as_json(question: Question) -> dict[str, object]:
    return {
        "requirements": [each._asdict() for each in question.requirements],
        "limits": {
            e.flow.test.name: {"value": e.value, "unit": e.flow.unit} for e in question.flow_limits
        },
    }


def _objects(table: pd.DataFrame) -> list[dict[str, object]]:
    return json.loads(table.to_json(orient="records"))
