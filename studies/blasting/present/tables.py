"""Charges, plans and checks as tables and sentences, and how the terminal and JSON show them.

An answer is `outside` if its shot is unlike any on record. A quantity is vibration or airblast. The
`parts` of a check are its result for the quantity asked about, and any `companion` for the other.
In a check's tables, `group` is the index of a row's blast, and `why` is why it was not judged.
"""

from collections.abc import Iterable
from dataclasses import asdict

import numpy as np
import pandas as pd

from studies.answers.amounts import heading, with_unit
from studies.blasting.charge import Charge, SafeDistance, as_loaded, charge_text, distance_text
from studies.blasting.check.compliance import Compliance, with_signs
from studies.blasting.check.judging import NO_LIMIT, NO_READING, NOT_TRIGGERED
from studies.blasting.limits.columns import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.question import PlanQuestion
from studies.blasting.plan.shot import Allowance, ShotPlan
from studies.cli.asking import AnswerPrinter
from studies.cli.output import (
    current_transcript,
    is_verbose,
    print_table,
    record_status,
    say,
    wrapped,
)
from wrf.text import number_text

_MAX_OTHERS_NAMED = 3
"""How many receptors a plan's short output names after the governing one."""
_IDENTIFYING_COLUMNS = ["line", "date", "blast", "receptor"]


def _units(scale: LogScale, fields: Iterable[str]) -> dict[str, str | None]:
    """The unit of each field whose name ends in `distance`, `charge`, `limit` or `reading`."""
    columns = {"distance": scale.distance, "charge": scale.charge}
    columns["limit"] = columns["reading"] = scale.schema.target
    return {
        name: scale.schema.units.get(column)
        for name in fields
        for ending, column in columns.items()
        if name.endswith(ending)
    }


# Charges and safe distances


def print_charges(
    printer: AnswerPrinter,
    answers: list[Charge] | list[SafeDistance],
    scale: LogScale,
    as_json: bool = False,
) -> None:
    """Print a row for each answer, and the factors that lead from the 95% line to its bound."""
    table, printed_table = pd.DataFrame(map(vars, answers)), pd.DataFrame()
    units = _units(scale, table.columns)
    if as_json:
        rows = list(map(_charge_as_json, answers))
        columns = {key: [row[key] for row in rows] for key in rows[0]}
        printer.print_json({**(columns if len(rows) > 1 else rows[0]), "units": units})
        return
    for name, unit in units.items():
        if table.at[0, name] is None:
            continue
        values = table[name].map(as_loaded) if name.endswith("_charge") else table[name]
        # The numbers become text, so that no later rounding raises a charge or cuts a distance.
        printed_table[name.replace("_", " ") + (f" ({unit})" if unit else "")] = [
            "none" if np.isnan(value) else number_text(value, 4 if name == "limit" else 10)
            for value in values
        ]
    printed_table["outside the data"] = table["outside"].map({True: "yes", False: "no"})
    title = "Largest charge per delay" if "max_charge" in table else "Nearest safe distance"
    print_table(printed_table, f"{title}, at {answers[0].confidence * 100:g}% confidence")

    factors, operation = pd.DataFrame(list(table["factors"])), "times these factors"
    factors = factors.loc[:, (factors.fillna(1) != 1).any()]
    if scale.in_decibels:
        factors = factors.apply(lambda ratios: scale.from_log(np.log(ratios))).round(2)
        operation = "plus these decibels"
    printer.print_table(
        printed_table.iloc[:, :1].join(factors),
        f"\nThe 95% line is {answers[0].line.text(scale)}.\n"
        f"The bound of each answer is that line's reading {operation}:",
    )


def _charge_as_json(answer: Charge | SafeDistance) -> dict[str, object]:
    fields = {
        name: None if isinstance(value, float) and np.isnan(value) else value
        for name, value in asdict(answer).items()
        if not name.endswith("findings")
    }
    return {**fields, "notes": answer.notes}


# Plans


def print_plan(printer: AnswerPrinter, plan: ShotPlan, as_json: bool) -> None:
    if as_json:
        answer = dict(vars(plan))
        del answer["question"], answer["findings"]
        answer["receptors"] = list(map(vars, plan.receptors))
        units = _units(plan.scale, ["distance", "max_charge", "limit"])
        printer.print_json({**answer, "notes": plan.notes, "units": units})
        return
    record_status(plan.verdict)
    say("\n".join(map(wrapped, plan_verdict(plan))))
    others = [f"{each.name} {_allowed_text(each, plan)}" for each in plan.strictest_first[1:]]
    if len(others) > _MAX_OTHERS_NAMED:
        others[_MAX_OTHERS_NAMED:] = [f"and {len(others) - _MAX_OTHERS_NAMED} more"]
    if is_verbose():
        printer.print_table(receptor_table(plan), "\nEach receptor")
    elif others:
        say(wrapped(f"Next: {'; '.join(others)}."))


def plan_verdict(plan: ShotPlan) -> list[str]:
    """Sentences on the most that may be loaded, and on the charge that was asked about, if any."""
    strictest, scale = plan.strictest_first[0], plan.scale
    load_sentence = f"Load at most {_allowed_text(strictest, plan)} per delay."
    limit_sentence = (
        f"Governed by {plan.limited_by} at {plan.governed_by}: {strictest.limits[plan.limited_by]} "
        f"at {distance_text(strictest.distance, scale, 3)}, with {plan.confidence * 100:g}% "
        "confidence."
    )
    if plan.charge is None:
        return [load_sentence, limit_sentence]
    charge = with_unit(plan.charge, scale.charge, scale.schema)
    chance = _chance_text(plan.chance_of_exceeding)
    return [
        f"{charge} per delay {'passes' if plan.verdict == 'pass' else 'fails'}. {load_sentence}",
        limit_sentence,
        f"At {charge}, the chance of exceeding any limit is {chance}.",
    ]


def shot_place(question: PlanQuestion) -> str:
    """The planned shot's coordinates in words or, with none, `the distances in the table`."""
    receptors, vertical_axis = question.primary.receptors, "level"
    if receptors.by_depth or "shot_depth" in question.primary.fitted.schema.roles:
        vertical_axis = "depth or level" if (receptors.levels > 0).any() else "depth"
    unit = receptors.coordinate_unit or ""
    coordinates = zip(
        ("easting", "northing", vertical_axis), question.shot_as_given or (), strict=False
    )
    text = ", ".join(
        f"{axis} {number_text(value, 10)} {unit}".strip() for axis, value in coordinates
    )
    return text or "the distances in the table"


def receptor_table(plan: ShotPlan) -> pd.DataFrame:
    """What each receptor allows, the strictest first. Empty columns are left out."""
    rows = [
        {
            "receptor": each.name,
            # The answer comes first, since a narrow screen shows only the first columns.
            "max charge": _allowed_text(each, plan),
            "verdict": each.verdict,
            "chance": _chance_text(each.chance_of_exceeding),
            "distance": distance_text(each.distance, plan.scale, 3),
            "vibration limit": each.limits.get("vibration"),
            "airblast limit": each.limits.get("airblast"),
            "frequency": each.frequency,
            "limited by": each.limited_by if len(plan.question.receptors_by_quantity) > 1 else None,
            "monitored": each.monitored,
            "outside the data": "yes" if each.outside else "no",
        }
        for each in plan.strictest_first
    ]
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def _allowed_text(allowance: Allowance, plan: ShotPlan) -> str:
    """The allowed charge as text. It is rounded down, but not below a passing `plan.charge`."""
    if plan.charge and as_loaded(allowance.max_charge) < plan.charge <= allowance.max_charge:
        return with_unit(plan.charge, plan.scale.charge, plan.scale.schema)
    return charge_text(allowance.max_charge, plan.scale)


def _chance_text(chance: float | None) -> str | None:
    if chance is None:
        return None
    if chance < 0.001:
        return "under 0.1%"
    return "over 99%" if chance > 0.99 else f"{chance * 100:.2g}%"


# Checks


def print_check(printer: AnswerPrinter, compliance: Compliance, as_json: bool) -> None:
    record_status(compliance.status)
    if as_json:
        answer: dict[str, object] = {"status": compliance.status, "summary": compliance.summary}
        answer |= {"checked": compliance.source, **_check_as_json(compliance)}
        if companion := compliance.companion:
            answer[companion.scale.quantity] = {
                "status": companion.quantity_status,
                **_check_as_json(companion),
            }
        printer.print_json(answer | {"notes": compliance.notes})
        return
    tables = check_tables(compliance)
    if current_transcript():  # the output is for the web page, which has room for every reading
        tables["Every reading"] = every_reading(compliance)
    printer.print_check([wrapped(text) for text in compliance.summary], tables)


def check_tables(compliance: Compliance) -> dict[str, pd.DataFrame]:
    """By title: the tables of readings that need attention, and then the monthly counts."""
    tables: dict[str, pd.DataFrame] = {}
    for part in compliance.parts:
        suffix = f": {part.scale.quantity}" if compliance.companion else ""
        tables |= {title + suffix: table for title, table in _attention_tables(part).items()}
    tables["By month and receptor"] = _by_month(compliance)
    return {title: table for title, table in tables.items() if len(table)}


def every_reading(compliance: Compliance) -> pd.DataFrame:
    """Each row of the sheet, with its vibration and airblast side by side and the worse status."""
    columns = ["distance", "charge", "reading", "frequency", "limit", "status"]
    table = _readings_table(compliance.readings, compliance.scale, columns)
    if not (companion := compliance.companion) or companion.readings.empty:
        return table
    other_columns = ["reading", "limit", "status"]
    other_table = _readings_table(companion.readings, companion.scale, other_columns)
    if table.empty:
        return other_table
    keys = [name for name in _IDENTIFYING_COLUMNS if name in table and name in other_table]
    suffix = f", {companion.scale.quantity}"
    table = table.merge(other_table, "outer", keys, suffixes=("", suffix))
    status, other_status = table.pop("status"), table.pop(f"status{suffix}")
    is_other_worse = other_status.isin([EXCEEDS, UNDECIDED]) & (status != EXCEEDS)
    table["status"] = status.mask(is_other_worse | status.isna(), other_status)
    return table


def by_blast(compliance: Compliance) -> pd.DataFrame:
    """Each blast's result, and the receptors at which a reading is missing."""
    parts = compliance.parts
    rows = pd.concat(part.readings.assign(quantity=part.scale.quantity) for part in parts)
    missed = [part.monitoring.missed for part in parts]
    blank = rows[rows["why"].isin([NO_READING, NOT_TRIGGERED])].reset_index()
    # Where only one of the two quantities is blank, the receptor's name is followed by which.
    is_only_one_blank = blank.groupby(["group", "receptor"])["line"].transform("size") < len(parts)
    blank.loc[is_only_one_blank, "receptor"] += " (" + blank["quantity"] + ")"
    missed_names = pd.concat([*missed, blank]).groupby("group")["receptor"].unique().map("; ".join)

    table = compliance.monitoring.blasts[["date", "blast"]].assign(result=NO_LIMIT)
    blasts_by_result = {  # a later, more serious result replaces an earlier one
        COMPLIES: rows["group"][rows["status"] == COMPLIES],
        UNDECIDED: [*missed_names.index, *rows["group"][rows["why"] != ""]],
        EXCEEDS: rows["group"][rows["status"] == EXCEEDS],
    }
    for result, blasts in blasts_by_result.items():
        table.loc[table.index.isin(blasts), "result"] = result
    table["readings missed"] = missed_names.astype(object).reindex(table.index, fill_value="none")
    return table.dropna(axis=1, how="all")


def _by_month(compliance: Compliance) -> pd.DataFrame:
    """For each month and receptor: the counts, and each quantity's highest reading.

    `over` and `undecided` are summed over the quantities. `readings` is the larger of their counts.
    """
    keys, counts, highest_columns = ["month", "receptor"], [], {}
    for part in compliance.parts:
        months, schema = part.by_month.set_index(keys), part.scale.schema
        counts.append(months)
        name = heading("highest", schema.target, schema)
        name += f", {part.scale.quantity}" if name in highest_columns else ""
        highest_columns[name] = with_signs(months["highest"], months["censoring"])
    aggregations = {"readings": "max", "over": "sum", "undecided": "sum"}
    totals = pd.concat(counts).groupby(keys).agg(aggregations)
    return totals.assign(**highest_columns).reset_index()


def _attention_tables(compliance: Compliance) -> dict[str, pd.DataFrame]:
    """By title, one quantity's tables of what needs attention. Some may be empty."""
    scale, shares = compliance.scale, compliance.shares.copy()
    undecided = compliance.undecided[compliance.undecided["why"] != NOT_TRIGGERED]
    unusual = _readings_table(compliance.unusual, scale, ["reading", "limit"])
    unusual["unusual"] = [
        f"{'high' if deviation > 0 else 'low'}, by {abs(deviation):.1f} σ"
        for deviation in compliance.unusual["deviations"]
    ]
    shares["required"] = [f"{each * 100:g}%" for each in shares["required"]]
    # The share that met the limit is rounded down, so that a failure never reads as 95.0%.
    shares["met"] = [f"{np.floor(each * 1000 + 1e-6) / 1000:.1%}" for each in shares["met"]]
    shares = shares.rename(columns={"limit": heading("limit", scale.schema.target, scale.schema)})
    exceedances = _readings_table(compliance.exceedances, scale, ["reading", "frequency", "limit"])
    return {
        "Over the limit": exceedances,
        "Undecided": _readings_table(undecided, scale, ["reading", "why"]),
        "Unusual, given the blasts before": unusual,
        "Limits for a share of each year's blasts": shares,
    }


def _readings_table(readings: pd.DataFrame, scale: LogScale, columns: list[str]) -> pd.DataFrame:
    """The `_IDENTIFYING_COLUMNS` and then these `columns`. Empty columns are left out."""
    schema, table = scale.schema, readings[_IDENTIFYING_COLUMNS + columns].copy()
    numbers = with_signs(readings["reading"], readings["censoring"])
    cell_texts = readings["written"].replace("", "–")
    table["reading"] = numbers.where(readings["reading"].notna(), cell_texts)
    headings = {
        "distance": heading("distance", scale.distance, schema),
        "charge": heading("charge", scale.charge, schema),
        "reading": heading("reading", schema.target, schema),
        "frequency": "frequency (Hz)",
        "limit": heading("limit", schema.target, schema),
    }
    return table.dropna(axis=1, how="all").rename(columns=headings)


def _check_as_json(compliance: Compliance) -> dict[str, object]:
    answer: dict[str, object] = {"readings": len(compliance.readings)}
    for name in ("exceedances", "undecided", "missed", "unusual", "shares", "by_month"):
        table = getattr(compliance, name).drop(columns="group", errors="ignore")
        table = table.rename(columns={"censoring": "side"})  # the key that users' programs read
        answer[name] = table.astype(object).where(table.notna(), None).to_dict("records")
    units = _units(compliance.scale, ["distance", "charge", "reading"])
    return answer | {"never_monitored": compliance.monitoring.never_measured, "units": units}
