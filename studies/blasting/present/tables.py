"""Charges, plans and checks as tables and sentences, and how the terminal and JSON show them."""

from dataclasses import asdict

import numpy as np
import pandas as pd

from studies.answers.amounts import heading, with_unit
from studies.blasting.charge import Charge, SafeDistance, as_loaded, charge_text
from studies.blasting.check.compliance import Compliance, with_signs
from studies.blasting.check.judging import NO_LIMIT, NO_READING, NOT_TRIGGERED
from studies.blasting.limits.columns import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.model.scale import LogScale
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
from wrf.text import plain

_MAX_OTHERS_NAMED = 3
"""How many receptors a plan's short output names after the governing one."""
_BASIC_COLUMNS = ("line", "date", "blast", "receptor", "reading")


def _units(scale: LogScale, *fields: str) -> dict[str, str | None]:
    """The unit of each of these fields of an answer. The last word of its name gives its kind."""
    columns = {"distance": scale.distance, "charge": scale.charge}
    return {
        name: scale.schema.units.get(columns.get(name.split("_")[-1], scale.schema.target))
        for name in fields
    }


# Charges and safe distances

_FIELDS_WITH_UNITS = (
    *("distance", "safe_distance", "site_law_distance"),
    *("charge", "max_charge", "site_law_charge", "unmonitored_charge", "limit"),
)


def print_charges(
    printer: AnswerPrinter,
    answers: list[Charge] | list[SafeDistance],
    scale: LogScale,
    as_json: bool = False,
) -> None:
    """A row for each answer, and then the factors that lead to it from the quoted line."""
    table, printed_table = pd.DataFrame(map(vars, answers)), pd.DataFrame()
    units = _units(scale, *(name for name in _FIELDS_WITH_UNITS if name in table))
    if as_json:
        rows = list(map(_charge_as_json, answers))
        columns = {key: [row[key] for row in rows] for key in rows[0]}
        printer.print_json({**(columns if len(rows) > 1 else rows[0]), "units": units})
        return
    for name, values in table.items():
        if name not in units or values[0] is None:
            continue
        values = values.map(as_loaded) if name.endswith("_charge") else values
        # The numbers become text, so that no later rounding raises a charge or cuts a distance.
        printed_table[name.replace("_", " ") + (f" ({units[name]})" if units[name] else "")] = [
            "none" if np.isnan(value) else plain(value, 4 if name == "limit" else 10)
            for value in values
        ]
    printed_table["outside the data"] = table["outside"].map({True: "yes", False: "no"})
    title = "Largest charge per delay" if "max_charge" in table else "Nearest safe distance"
    print_table(printed_table, f"{title}, at {answers[0].confidence * 100:g}% confidence")

    factors, operation = pd.DataFrame(list(table["factors"])), "times these factors"
    factors = factors.loc[:, (factors.fillna(1) != 1).any()]
    if scale.in_decibels:
        factors = factors.apply(lambda ratios: scale.reading(np.log(ratios))).round(2)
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


def print_plan(printer: AnswerPrinter, plan: ShotPlan, scale: LogScale, as_json: bool) -> None:
    if as_json:
        answer = {k: v for k, v in asdict(plan).items() if k not in ("provenance", "findings")}
        units = _units(scale, "distance", "max_charge", "limit")
        printer.print_json({**answer, "notes": plan.notes, "units": units})
        return
    record_status(plan.verdict)
    say("\n".join(map(wrapped, plan_verdict(plan, scale))))
    if is_verbose():
        printer.print_table(receptor_table(plan, scale), "\nEach receptor")
    elif other_receptors := plan.strictest_first[1:]:
        descriptions = [
            f"{each.name} {_allowed_text(each, plan, scale)}"
            for each in other_receptors[:_MAX_OTHERS_NAMED]
        ]
        more = (
            f"; and {len(other_receptors) - len(descriptions)} more"
            if len(other_receptors) > len(descriptions)
            else ""
        )
        say(wrapped(f"Next: {'; '.join(descriptions)}{more}."))


def plan_verdict(plan: ShotPlan, scale: LogScale) -> list[str]:
    """Sentences on the most that may be loaded, and on the charge that was asked about, if any."""
    strictest = plan.strictest_first[0]
    load_sentence = f"Load at most {_allowed_text(strictest, plan, scale)} per delay."
    governing_sentence = (
        f"Governed by {plan.limited_by} at {plan.governed_by}: {strictest.limits[plan.limited_by]} "
        f"at {_distance_text(strictest, scale)}, with {plan.confidence * 100:g}% confidence."
    )
    if plan.charge is None:
        return [load_sentence, governing_sentence]
    asked_charge = with_unit(plan.charge, scale.charge, scale.schema)
    return [
        f"{asked_charge} per delay {'passes' if plan.verdict == 'pass' else 'fails'}. "
        f"{load_sentence}",
        governing_sentence,
        f"At {asked_charge}, the chance of exceeding any limit is "
        f"{_percent(plan.chance_of_exceeding)}.",
    ]


def receptor_table(plan: ShotPlan, scale: LogScale) -> pd.DataFrame:
    """What each receptor allows, the strictest first. Empty columns are left out."""
    has_both_quantities = len({quantity for each in plan.receptors for quantity in each.limits}) > 1
    rows = [
        {
            "receptor": each.name,
            # The answer comes first, since a narrow screen shows only the first columns.
            "max charge": _allowed_text(each, plan, scale),
            "verdict": each.verdict,
            "chance": _percent(each.chance_of_exceeding),
            "distance": _distance_text(each, scale),
            "vibration limit": each.limits.get("vibration"),
            "airblast limit": each.limits.get("airblast"),
            "frequency": each.frequency,
            "limited by": each.limited_by if has_both_quantities else None,
            "monitored": each.monitored,
            "outside the data": "yes" if each.outside else "no",
        }
        for each in plan.strictest_first
    ]
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def brief_receptor_table(
    plan: ShotPlan, scale: LogScale, row_count: int
) -> tuple[pd.DataFrame, str]:
    """The first `row_count` receptors with their governing limits, and a sentence on the rest."""
    table = receptor_table(plan, scale)
    table["limit"] = [each.limits[each.limited_by] for each in plan.strictest_first]
    table = table.filter(["receptor", "max charge", "verdict", "distance", "limit", "monitored"])
    if not (unlisted := plan.strictest_first[row_count:]):
        return table, ""
    text = (
        f"Other receptors: {len(unlisted)}. Each allows at least "
        f"{_allowed_text(unlisted[0], plan, scale)}."
    )
    if failing_count := sum(each.verdict == "fail" for each in unlisted):
        text += f" The charge fails at {failing_count} of them."
    return table.head(row_count).copy(), text


def _allowed_text(allowance: Allowance, plan: ShotPlan, scale: LogScale) -> str:
    """The allowed charge as text. It is rounded down, but never under a charge that passes."""
    if plan.charge and as_loaded(allowance.max_charge) < plan.charge <= allowance.max_charge:
        return with_unit(plan.charge, scale.charge, scale.schema)
    return charge_text(allowance.max_charge, scale)


def _distance_text(allowance: Allowance, scale: LogScale) -> str:
    return with_unit(float(plain(allowance.distance, 3)), scale.distance, scale.schema)


def _percent(chance: float | None) -> str | None:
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
    if current_transcript():  # unlike the terminal, the web page has room for every reading
        tables["Every reading"] = every_reading(compliance)
    printer.print_check([wrapped(text) for text in compliance.summary], tables)


def check_tables(compliance: Compliance) -> dict[str, pd.DataFrame]:
    """By title: the tables of readings that need attention, and then the monthly counts."""
    tables = {
        f"{title}: {part.scale.quantity}" if compliance.companion else title: table
        for part in compliance.parts
        for title, table in _attention_tables(part).items()
        if len(table)
    }
    return tables | {"By month and receptor": _by_month(compliance)}


def by_blast(compliance: Compliance) -> pd.DataFrame:
    """Each blast's result, and the receptors at which a reading is missing."""
    parts = [part.readings.assign(quantity=part.scale.quantity) for part in compliance.parts]
    rows = pd.concat(parts, ignore_index=True)
    unmeasured_rows = rows[rows["why"].isin([NO_READING, NOT_TRIGGERED])]
    unmeasured_counts = unmeasured_rows.groupby(["group", "receptor"])["line"].transform("size")
    lacks_every_quantity = unmeasured_counts >= len(parts)
    missed_labels = unmeasured_rows["receptor"].where(
        lacks_every_quantity, unmeasured_rows["receptor"] + " (" + unmeasured_rows["quantity"] + ")"
    )
    missed = [part.monitoring.missed for part in compliance.parts]
    missed.append(unmeasured_rows.assign(receptor=missed_labels))
    missed_names = pd.concat(missed).groupby("group")["receptor"].unique().map("; ".join)

    table = compliance.monitoring.blasts[["date", "blast"]].assign(result=NO_LIMIT)
    least_to_most_serious = {
        COMPLIES: rows["group"][rows["status"] == COMPLIES],
        UNDECIDED: [*missed_names.index, *rows["group"][rows["why"] != ""]],
        EXCEEDS: rows["group"][rows["status"] == EXCEEDS],
    }
    for result, blasts in least_to_most_serious.items():
        table.loc[table.index.isin(blasts), "result"] = result
    table["readings missed"] = missed_names.astype(object).reindex(table.index, fill_value="none")
    return table.dropna(axis=1, how="all")


def every_reading(compliance: Compliance) -> pd.DataFrame:
    """Each row of the sheet, with its vibration and airblast side by side and the worse status."""
    table = _listing(compliance.readings, compliance.scale).assign(
        status=compliance.readings["status"]
    )
    if companion := compliance.companion:
        keys = ["line", "receptor"]
        companion_table = _listing(companion.readings, companion.scale, *keys, "reading", "limit")
        companion_table = companion_table.assign(other_status=companion.readings["status"])
        table = table.merge(
            companion_table, "outer", keys, suffixes=("", f", {companion.scale.quantity}")
        )
        primary_status, companion_status = table.pop("status"), table.pop("other_status")
        is_worse = companion_status.isin([EXCEEDS, UNDECIDED]) & (primary_status != EXCEEDS)
        table["status"] = primary_status.mask(is_worse | primary_status.isna(), companion_status)
    return table


def _attention_tables(compliance: Compliance) -> dict[str, pd.DataFrame]:
    scale, unusual, shares = compliance.scale, compliance.unusual, compliance.shares
    undecided = compliance.undecided[compliance.undecided["why"] != NOT_TRIGGERED]
    descriptions = [
        f"{'high' if deviation > 0 else 'low'}, by {abs(deviation):.1f} σ"
        for deviation in unusual["deviations"]
    ]
    unusual_table = _listing(unusual, scale, *_BASIC_COLUMNS, "limit").assign(unusual=descriptions)
    return {
        "Over the limit": _listing(
            compliance.exceedances, scale, *_BASIC_COLUMNS, "frequency", "limit"
        ),
        "Undecided": _listing(undecided, scale, *_BASIC_COLUMNS).assign(why=undecided["why"]),
        "Unusual, given the blasts before": unusual_table,
        "Limits for a share of each year's blasts": shares.assign(
            required=shares["required"].map("{:.0%}".format),
            met=shares["met"].map(lambda met: f"{np.floor(met * 1000 + 1e-6) / 1000:.1%}"),
        ).rename(columns={"limit": heading("limit", scale.schema.target, scale.schema)}),
    }


def _by_month(compliance: Compliance) -> pd.DataFrame:
    """`Compliance.by_month` for both quantities together."""
    keys, highest, counts = ["month", "receptor"], [], []
    for part in compliance.parts:
        months, schema = part.by_month.set_index(keys), part.scale.schema
        name = heading("highest", schema.target, schema)
        highest.append(with_signs(months, "highest").rename(name))
        counts.append(months)
    totals = {"readings": "max", "over": "sum", "undecided": "sum"}
    return (
        pd.concat(counts).groupby(keys).agg(totals).join(pd.concat(highest, axis=1)).reset_index()
    )


def _listing(readings: pd.DataFrame, scale: LogScale, *columns: str) -> pd.DataFrame:
    """These `columns` of the readings, or else all, with units. Empty columns are left out."""
    schema, cell_texts = scale.schema, readings["written"].replace("", "–")
    reading_texts = with_signs(readings).where(readings["reading"].notna(), cell_texts)
    headings = {
        **{name: name for name in ("line", "date", "blast", "receptor")},
        "distance": heading("distance", scale.distance, schema),
        "charge": heading("charge", scale.charge, schema),
        "reading": heading("reading", schema.target, schema),
        "frequency": "frequency (Hz)",
        "limit": heading("limit", schema.target, schema),
    }
    table = readings.assign(reading=reading_texts)[list(columns or headings)]
    return table.dropna(axis=1, how="all").rename(columns=headings)


def _check_as_json(compliance: Compliance) -> dict[str, object]:
    answer: dict[str, object] = {"readings": len(compliance.readings)}
    for name in ("exceedances", "undecided", "missed", "unusual", "shares", "by_month"):
        table = getattr(compliance, name).drop(columns="group", errors="ignore")
        answer[name] = table.astype(object).where(table.notna(), None).to_dict("records")
    units = _units(compliance.scale, "distance", "charge", "reading")
    return answer | {"never_monitored": compliance.monitoring.never, "units": units}
