"""The backfill answers in the terminal, as text or as JSON."""

import json
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from studies.answers.amounts import heading, with_unit
from studies.backfill.check.answer import Checked
from studies.backfill.mix.days import Curing
from studies.backfill.mix.mixes import Mixes, bound_at
from studies.backfill.mix.question import Question, Requirement
from studies.backfill.mix.schedule import OF_THE_STOPE, Schedule
from studies.cli.asking import AnswerPrinter
from studies.cli.output import record_status, say
from studies.records.records import Schema
from wrf.text import as_text, plain

# JOINED present: Mixes as people read them, in the terminal and in the report.

_STRENGTHS = {"prediction": "expected", "lower": "lower bound", "measured": "measured"}
_OTHERS = {
    "binder_percent": "binder (% of solids)",
    "cost_per_tonne": "cost per tonne",
    "cost_per_m3": "cost per m³",
    "dry_tonnes": "dry solids (t)",
    "binder_tonnes": "binder (t)",
    "problem": "why there is no mix",
}


def mix_table(
    mixes: pd.DataFrame, schema: Schema, questions: Sequence[Question], is_narrow: bool = True
) -> tuple[pd.DataFrame, list[str]]:
    """The table of `Mixes`; and a sentence on what they all share, so that the table is narrow."""
    table = mixes.drop(columns=schema.roles.get("age", []), errors="ignore")
    table["batched"] = table["batched"].map({True: "yes", False: "between"})
    table["weakens"] = [_weakening(mix, schema) for mix in mixes.to_dict("records")]
    table = table.drop(columns=["later_age", "later_lower"])
    if not mixes["weakens"].eq(True).any():
        table = table.drop(columns="weakens")
    if any(name.startswith("lower_at_") for name in table):
        table = table.drop(columns=list(_STRENGTHS), errors="ignore")
    if not _adds_a_percentage(mixes, schema):
        table = table.drop(columns="binder_percent", errors="ignore")
    inputs = [name for name in schema.inputs if name in table]
    common = [n for n in inputs if n not in schema.roles.values() and table[n].nunique() < 2]
    common = common if is_narrow else []
    shared = ", ".join(f"{schema.label(name)} = {as_text(_first(table[name]))}" for name in common)
    headings = {name: schema.label(name) for name in inputs} | _OTHERS
    headings |= {name: heading(words, schema.target, schema) for name, words in _STRENGTHS.items()}
    for question in questions:
        for each in question.requirements if len(question.requirements) > 1 else ():
            headings[bound_at(each)] = heading(f"bound{each.when(schema)}", schema.target, schema)
        for limit in question.flow_limits:
            kind, unit = limit.flow.kind, f" ({limit.flow.unit})" if limit.flow.unit else ""
            table = table.drop(columns=kind.columns[0], errors="ignore")
            headings[kind.columns[1]] = f"{kind.name} bound{unit}"
    sentences = [f"All with {shared}."] if common else []
    return table.drop(columns=common).rename(columns=headings), sentences


def _first(cells: pd.Series) -> object:
    return next(iter(cells.dropna()), None)


def _weakening(mix: Mapping[Hashable, Any], schema: Schema) -> str:
    if pd.isna(mix["later_age"]):
        return ""
    left = Requirement(float(plain(mix["later_lower"], 3)), mix["later_age"])
    return f"to {left.in_words(schema)}"


def schedule_table(found: Schedule, schema: Schema) -> tuple[pd.DataFrame, list[str]]:
    """A row for each stope, and the sentences that go under it."""
    table = found.table
    sentences: list[str] = []
    if "batched" in table:
        left_out = "^(lower_at_.*|prediction|measured|cost_per_.*|dry_tonnes|problem)$"
        table = table.drop(columns=table.filter(regex=left_out).columns)
        if "governs" in table:
            governs = table.pop("governs").fillna(table["requirements"])
            table["requirements"] = governs.where(table["batched"].notna(), table["requirements"])
        for name in table.columns.intersection(["binder_tonnes", "cost"]):
            table[name] = [float(plain(each)) for each in table[name]]
        table, sentences = mix_table(table, schema, found.questions)
        sentences += on_between(found.table.dropna(subset="batched"))
    else:
        table = table.drop(columns="problem")
    lacking = found.table.dropna(subset="problem")
    for problem, stopes in lacking.groupby("problem", sort=False)["stope"]:
        sentences.append(f"{', '.join(stopes)}: {problem}")
    return table.rename(columns={"requirements": "governed by"}), [*on_totals(found), *sentences]


def schedule_sheet(found: Schedule, schema: Schema) -> pd.DataFrame:
    """To be kept: every column of each recipe, under the records' own headings."""
    table = found.table
    if "batched" in table:
        table = table.drop(columns=table.filter(regex="^lower_at_").columns)
        shown = mix_table(table, schema, found.questions, is_narrow=False)[0]
        for name in shown.select_dtypes("float"):
            shown[name] = [float(plain(each, 6)) for each in shown[name]]
        return shown
    return table.rename(columns=_OTHERS)


def on_totals(found: Schedule) -> list[str]:
    if not (totals := found.totals):
        return []
    cost = f", which costs {totals['cost']:,.0f}" if "cost" in totals else ""
    count, counted = len(found.table), found.table["binder_tonnes"].count()
    whole = "In all" if counted == count else f"For {counted:,} of the {count:,} stopes"
    return [f"{whole}, {totals['binder_tonnes']:,.1f} t of binder{cost}. Tonnes are of dry solids."]


def on_between(mixes: pd.DataFrame) -> list[str]:
    if mixes["batched"].all():
        return []
    return ["A mix that lies between batched ones must be confirmed with a trial batch."]


def goal(question: Question, schema: Schema) -> str:
    """Such as `800 kPa at 28 days, with a slump of at least 180 mm`."""
    limits = " and ".join(map(str, question.flow_limits))
    return f"{question.in_words(schema)}{f', with {limits}' if limits else ''}"


def on_governing(found: Mixes, schema: Schema) -> list[str]:
    if len(found.question.requirements) < 2:
        return []
    return [
        f"For the first mix, {Requirement(found.required, found.age).in_words(schema)} governs."
    ]


def recipe_in_words(mixes: pd.DataFrame, schema: Schema, given: Collection[str]) -> str:
    """Of the first mix, without its age and the inputs that the user has `given`."""
    mix = mixes.iloc[0]
    names = [name for name in schema.inputs if name not in (*given, schema.roles.get("age"))]
    parts = ", ".join(f"{schema.label(name)} = {as_text(mix[name])}" for name in names)
    recipe = f"the mix with {parts}" if parts else "the mix asked for"
    if _adds_a_percentage(mixes, schema):
        return f"{recipe}, in which binder is {plain(mix['binder_percent'], 3)}% of the solids"
    return recipe


def _adds_a_percentage(mixes: pd.DataFrame, schema: Schema) -> bool:
    """Where the binder's column is its percentage, a second one would only repeat it."""
    if "binder_percent" not in mixes:
        return False
    return not mixes["binder_percent"].round(6).equals(mixes[schema.roles["binder"]].round(6))


def on_batching(found: Mixes, schema: Schema) -> list[str]:
    """If the first mix was never batched: that, and the nearest one that was."""
    if found.table.at[0, "batched"]:
        return []
    first = "The first mix lies between batched ones, so confirm it with a trial batch."
    if found.nearest_batched.empty:
        return [f"{first} No batched mix is enough."]
    best, made = (table[schema.inputs].head(1) for table in (found.table, found.nearest_batched))
    # Where the table lists several types of binder, a dose alone would fit a row of each.
    types = [name for name in schema.text_inputs if found.table[name].nunique() > 1]
    nearest = recipe_in_words(made, schema, best.columns[(best == made).all()].difference(types))
    lower = with_unit(float(plain(found.nearest_batched.at[0, "lower"])), schema.target, schema)
    return [f"{first} The nearest batched one that is enough is {nearest}, assured of {lower}."]


# JOINED printing: The backfill answers in the terminal, as text or as JSON.

_ALWAYS = ("measured", "later_age", "later_lower")
"""Other empty cells of a stope's mix belong to other stopes' questions."""


def print_mixes(
    printer: AnswerPrinter, found: Mixes, schema: Schema, confidence: float, as_json: bool
) -> None:
    if as_json:
        printer.print_json(
            {
                "required": found.required,
                "age": found.age,
                **_asked(found.question),
                "confidence": confidence,
                "mixes": _objects(found.table),
                "nearest_batched": next(iter(_objects(found.nearest_batched)), None),
                "units": schema.units,
                "notes": found.notes,
            }
        )
        return
    asked = goal(found.question, schema)
    title = f"Mixes that reach {asked}, at {confidence * 100:g}% confidence"
    table, shared = mix_table(found.table, schema, [found.question])
    on_first = [*on_governing(found, schema), *on_batching(found, schema)]
    printer.print_table(table, title, *shared, *on_first)


def print_schedule(
    printer: AnswerPrinter, found: Schedule, schema: Schema, confidence: float, as_json: bool
) -> None:
    if not as_json:
        table, sentences = schedule_table(found, schema)
        title = f"The leanest mix for each stope, at {confidence * 100:g}% confidence"
        printer.print_table(table, title, *sentences)
        return
    stopes = []
    for row, question in zip(_objects(found.table), found.questions, strict=True):
        own = {name: row.pop(name, None) for name in OF_THE_STOPE}
        mix = {k: v for k, v in row.items() if v is not None or k in _ALWAYS or k in schema.inputs}
        stopes.append(own | _asked(question) | {"mix": None if own["problem"] else mix})
    rest = {"confidence": confidence, "units": schema.units, "notes": found.notes}
    printer.print_json({"stopes": stopes, "totals": found.totals, **rest})


def _asked(question: Question) -> dict[str, object]:
    limits = {each.flow.kind.name: (each.value, each.flow.unit) for each in question.flow_limits}
    return {
        "requirements": [each._asdict() for each in question.requirements],
        "limits": {name: {"value": value, "unit": unit} for name, (value, unit) in limits.items()},
    }


def print_days(
    printer: AnswerPrinter, found: Curing, schema: Schema, confidence: float, as_json: bool
) -> None:
    then = found.curve[found.curve["days"] == found.days]
    if as_json:
        question = {"required": found.required, "confidence": confidence, "mix": found.mix}
        rest = {"units": schema.units, "notes": found.notes}
        printer.print_json({**_objects(then)[0], **question, **rest})
        return
    mix = ", ".join(f"{schema.label(name)} = {as_text(value)}" for name, value in found.mix.items())
    say(
        f"From {found.days:g} days on, {confidence * 100:g}% of specimens should reach "
        f"{with_unit(found.required, schema.target, schema)}.\n"
    )
    shown = pd.concat([found.curve.head(1), then, found.curve.tail(1)]).drop_duplicates("days")
    headings = {
        "prediction": heading("expected", schema.target, schema),
        "lower": heading("lower bound", schema.target, schema),
    }
    printer.print_table(shown.rename(columns=headings), f"The mix with {mix}")


def _objects(table: pd.DataFrame) -> list[dict[str, object]]:
    return json.loads(table.to_json(orient="records"))


# JOINED present: A check's tables as people read them, and the check in the terminal.

_SIGNS = {-1: "<", 0: "", 1: ">"}
_IN_JSON = ("failures", "undecided", "unjudged", "overdue", "unusual", "at_risk")


def print_check(printer: AnswerPrinter, found: Checked, as_json: bool) -> None:
    record_status(found.status)
    if not as_json:
        printer.print_check(found.summary, tables(found))
        return
    printer.print_json(
        {
            "status": found.status,
            "required": found.required,
            "days": found.days,
            "confidence": found.confidence,
            "checked": found.source,
            **{n: json.loads(getattr(found, n).to_json(orient="records")) for n in _IN_JSON},
            "summary": found.summary,
            "unit": found.schema.units.get(found.schema.target),
            "notes": found.notes,
        }
    )


def tables(found: Checked) -> dict[str, pd.DataFrame]:
    """Title → table. One may be empty."""
    schema, unusual, risky = found.schema, found.unusual, found.at_risk
    how = [
        f"{'strong' if by > 0 else 'weak'}, by {abs(by):.1f} σ" if np.isfinite(by) else "mistyped?"
        for by in unusual["deviations"]
    ]
    chances = (np.floor(100 * risky["chance_of_reaching"])).map("{:.0f}%".format)
    chances = chances.replace("0%", "under 1%")
    outlook = {
        heading("expected", schema.target, schema): risky["prediction"],
        heading("lower bound", schema.target, schema): risky["lower"],
        "chance of reaching it": chances,
    }
    doubtful, overdue = found.undecided, found.overdue
    tested = found.results.dropna(subset="strength").groupby("batch")["days"].max()
    is_curing = ~(found.pending["batch"].map(tested) > found.pending["days"])
    listed = pd.concat([doubtful, overdue, found.pending[is_curing]])
    is_listed = found.unjudged["batch"].isin(listed["batch"].dropna())
    others = found.unjudged[~is_listed & ~found.unjudged["line"].isin(listed["line"])]
    return {
        "Failures": _with_required(found, _listing(found, found.failures), found.failures),
        "Undecided": _listing(found, doubtful).assign(why=doubtful["why"]),
        "Overdue": _aged(overdue).assign(due=overdue["due"]),
        "Other batches with no result near the required age": _aged(others),
        "Unusual, given the batches before": _listing(found, unusual).assign(unusual=how),
        "At risk, given their early results": _with_required(found, _named(risky), risky).assign(
            **outlook
        ),
    }


def _with_required(found: Checked, shown: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """With each row's requirement, unless the question gave the only one."""
    if len(found.asked) == 1 and not found.own_requirements:
        return shown
    return shown.assign(
        **{heading("required", found.schema.target, found.schema): rows["required"]}
    )


def _listing(found: Checked, results: pd.DataFrame) -> pd.DataFrame:
    cells = results[["side", "strength", "written"]].itertuples(index=False)
    shown = [
        f"{_SIGNS[side]}{plain(strength)}"
        if np.isfinite(strength) and re.search("[1-9]", written)
        else written
        for side, strength, written in cells
    ]
    return _aged(results).assign(**{heading("strength", found.schema.target, found.schema): shown})


def _aged(rows: pd.DataFrame) -> pd.DataFrame:
    return _named(rows).assign(**{"age (days)": rows["days"]})


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    return (
        rows[["line", "batch", "date"]].dropna(axis=1, how="all").rename(columns={"date": "cast"})
    )
