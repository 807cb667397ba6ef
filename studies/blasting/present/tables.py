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

_MOST_NAMED = 3
_WHERE_AND_WHAT = ("line", "date", "blast", "receptor", "reading")


def _units(scale: LogScale, *fields: str) -> dict[str, str | None]:
    """The unit of each of these fields of an answer. The last word of its name gives its kind."""
    columns = {"distance": scale.distance, "charge": scale.charge}
    return {
        name: scale.schema.units.get(columns.get(name.split("_")[-1], scale.schema.target))
        for name in fields
    }


# Charges and safe distances

_AMOUNTS = (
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
    table, shown = pd.DataFrame(map(vars, answers)), pd.DataFrame()
    units = _units(scale, *(name for name in _AMOUNTS if name in table))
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
        shown[name.replace("_", " ") + (f" ({units[name]})" if units[name] else "")] = [
            "none" if np.isnan(value) else plain(value, 4 if name == "limit" else 10)
            for value in values
        ]
    shown["outside the data"] = table["outside"].map({True: "yes", False: "no"})
    what = "Largest charge per delay" if "max_charge" in table else "Nearest safe distance"
    print_table(shown, f"{what}, at {answers[0].confidence * 100:g}% confidence")

    factors, operation = pd.DataFrame(list(table["factors"])), "times these factors"
    factors = factors.loc[:, (factors.fillna(1) != 1).any()]
    if scale.in_decibels:
        factors = factors.apply(lambda ratios: scale.reading(np.log(ratios))).round(2)
        operation = "plus these decibels"
    printer.print_table(
        shown.iloc[:, :1].join(factors),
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
    elif others := plan.strictest_first[1:]:
        named = [f"{each.name} {_allowed(each, plan, scale)}" for each in others[:_MOST_NAMED]]
        more = f"; and {len(others) - len(named)} more" if len(others) > len(named) else ""
        say(wrapped(f"Next: {'; '.join(named)}{more}."))


def plan_verdict(plan: ShotPlan, scale: LogScale) -> list[str]:
    """Sentences on the most that may be loaded, and on the charge that was asked about, if any."""
    first = plan.strictest_first[0]
    most = f"Load at most {_allowed(first, plan, scale)} per delay."
    governing = (
        f"Governed by {plan.limited_by} at {plan.governed_by}: {first.limits[plan.limited_by]} at "
        f"{_distance(first, scale)}, with {plan.confidence * 100:g}% confidence."
    )
    if plan.charge is None:
        return [most, governing]
    asked = with_unit(plan.charge, scale.charge, scale.schema)
    return [
        f"{asked} per delay {'passes' if plan.verdict == 'pass' else 'fails'}. {most}",
        governing,
        f"At {asked}, the chance of exceeding any limit is {_percent(plan.chance_of_exceeding)}.",
    ]


def receptor_table(plan: ShotPlan, scale: LogScale) -> pd.DataFrame:
    """What each receptor allows, the strictest first. Empty columns are left out."""
    has_both = len({quantity for each in plan.receptors for quantity in each.limits}) > 1
    rows = [
        {
            "receptor": each.name,
            # The answer comes first, since a narrow screen shows only the first columns.
            "max charge": _allowed(each, plan, scale),
            "verdict": each.verdict,
            "chance": _percent(each.chance_of_exceeding),
            "distance": _distance(each, scale),
            "vibration limit": each.limits.get("vibration"),
            "airblast limit": each.limits.get("airblast"),
            "frequency": each.frequency,
            "limited by": each.limited_by if has_both else None,
            "monitored": each.monitored,
            "outside the data": "yes" if each.outside else "no",
        }
        for each in plan.strictest_first
    ]
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def brief_receptor_table(plan: ShotPlan, scale: LogScale, rows: int) -> tuple[pd.DataFrame, str]:
    """The first `rows` receptors with the limit that governs each, and a sentence on the rest."""
    table = receptor_table(plan, scale)
    table["limit"] = [each.limits[each.limited_by] for each in plan.strictest_first]
    table = table.filter(["receptor", "max charge", "verdict", "distance", "limit", "monitored"])
    if not (rest := plan.strictest_first[rows:]):
        return table, ""
    text = f"Other receptors: {len(rest)}. Each allows at least {_allowed(rest[0], plan, scale)}."
    if failing := sum(each.verdict == "fail" for each in rest):
        text += f" The charge fails at {failing} of them."
    return table.head(rows).copy(), text


def _allowed(allowance: Allowance, plan: ShotPlan, scale: LogScale) -> str:
    """The allowed charge as text. It is rounded down, but never under a charge that passes."""
    if plan.charge and as_loaded(allowance.max_charge) < plan.charge <= allowance.max_charge:
        return with_unit(plan.charge, scale.charge, scale.schema)
    return charge_text(allowance.max_charge, scale)


def _distance(allowance: Allowance, scale: LogScale) -> str:
    return with_unit(float(plain(allowance.distance, 3)), scale.distance, scale.schema)


def _percent(chance: float | None) -> str | None:
    if chance is None:
        return None
    if chance < 0.001:
        return "under 0.1%"
    return "over 99%" if chance > 0.99 else f"{chance * 100:.2g}%"


# Checks


def print_check(printer: AnswerPrinter, found: Compliance, as_json: bool) -> None:
    record_status(found.status)
    if as_json:
        answer: dict[str, object] = {"status": found.status, "summary": found.summary}
        answer |= {"checked": found.source, **_check_as_json(found)}
        if other := found.companion:
            answer[other.scale.quantity] = {"status": other.own_status, **_check_as_json(other)}
        printer.print_json(answer | {"notes": found.notes})
        return
    tables = check_tables(found)
    if current_transcript():  # unlike the terminal, the page has room for every reading
        tables["Every reading"] = every_reading(found)
    printer.print_check([wrapped(text) for text in found.summary], tables)


def check_tables(found: Compliance) -> dict[str, pd.DataFrame]:
    """By title, each table of exceptions that has any rows, and then the monthly counts."""
    tables = {
        f"{title}: {part.scale.quantity}" if found.companion else title: table
        for part in found.parts
        for title, table in _exceptions(part).items()
        if len(table)
    }
    return tables | {"By month and receptor": _by_month(found)}


def by_blast(found: Compliance) -> pd.DataFrame:
    """Each blast's result, and the receptors at which a reading is missing."""
    parts = [part.readings.assign(quantity=part.scale.quantity) for part in found.parts]
    rows = pd.concat(parts, ignore_index=True)
    blank = rows[rows["why"].isin([NO_READING, NOT_TRIGGERED])]
    lacks_all = blank.groupby(["group", "receptor"])["line"].transform("size") >= len(parts)
    lacking = blank["receptor"].where(lacks_all, blank["receptor"] + " (" + blank["quantity"] + ")")
    missed = [part.monitoring.missed for part in found.parts] + [blank.assign(receptor=lacking)]
    names = pd.concat(missed).groupby("group")["receptor"].unique().map("; ".join)

    table = found.monitoring.blasts[["date", "blast"]].assign(result=NO_LIMIT)
    least_to_most_serious = {
        COMPLIES: rows["group"][rows["status"] == COMPLIES],
        UNDECIDED: [*names.index, *rows["group"][rows["why"] != ""]],
        EXCEEDS: rows["group"][rows["status"] == EXCEEDS],
    }
    for result, blasts in least_to_most_serious.items():
        table.loc[table.index.isin(blasts), "result"] = result
    table["readings missed"] = names.astype(object).reindex(table.index, fill_value="none")
    return table.dropna(axis=1, how="all")


def every_reading(found: Compliance) -> pd.DataFrame:
    """Each row of the sheet, with its vibration and airblast side by side and the worse status."""
    table = _listing(found.readings, found.scale).assign(status=found.readings["status"])
    if other := found.companion:
        keys = ["line", "receptor"]
        theirs = _listing(other.readings, other.scale, *keys, "reading", "limit")
        theirs = theirs.assign(other_status=other.readings["status"])
        table = table.merge(theirs, "outer", keys, suffixes=("", f", {other.scale.quantity}"))
        first, second = table.pop("status"), table.pop("other_status")
        is_worse = second.isin([EXCEEDS, UNDECIDED]) & (first != EXCEEDS)
        table["status"] = first.mask(is_worse | first.isna(), second)
    return table


def _exceptions(found: Compliance) -> dict[str, pd.DataFrame]:
    scale, unusual, shares = found.scale, found.unusual, found.shares
    undecided = found.undecided[found.undecided["why"] != NOT_TRIGGERED]
    how = [f"{'high' if by > 0 else 'low'}, by {abs(by):.1f} σ" for by in unusual["deviations"]]
    odd = _listing(unusual, scale, *_WHERE_AND_WHAT, "limit").assign(unusual=how)
    return {
        "Over the limit": _listing(
            found.exceedances, scale, *_WHERE_AND_WHAT, "frequency", "limit"
        ),
        "Undecided": _listing(undecided, scale, *_WHERE_AND_WHAT).assign(why=undecided["why"]),
        "Unusual, given the blasts before": odd,
        "Limits for a share of each year's blasts": shares.assign(
            required=shares["required"].map("{:.0%}".format),
            met=shares["met"].map(lambda met: f"{np.floor(met * 1000 + 1e-6) / 1000:.1%}"),
        ).rename(columns={"limit": heading("limit", scale.schema.target, scale.schema)}),
    }


def _by_month(found: Compliance) -> pd.DataFrame:
    """`Compliance.by_month` for both quantities together."""
    keys, highest, counts = ["month", "receptor"], [], []
    for part in found.parts:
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
    schema, unread = scale.schema, readings["written"].replace("", "–")
    shown = with_signs(readings).where(readings["reading"].notna(), unread)
    headings = {
        **{name: name for name in ("line", "date", "blast", "receptor")},
        "distance": heading("distance", scale.distance, schema),
        "charge": heading("charge", scale.charge, schema),
        "reading": heading("reading", schema.target, schema),
        "frequency": "frequency (Hz)",
        "limit": heading("limit", schema.target, schema),
    }
    table = readings.assign(reading=shown)[list(columns or headings)]
    return table.dropna(axis=1, how="all").rename(columns=headings)


def _check_as_json(found: Compliance) -> dict[str, object]:
    answer: dict[str, object] = {"readings": len(found.readings)}
    for name in ("exceedances", "undecided", "missed", "unusual", "shares", "by_month"):
        table = getattr(found, name).drop(columns="group", errors="ignore")
        answer[name] = table.astype(object).where(table.notna(), None).to_dict("records")
    units = _units(found.scale, "distance", "charge", "reading")
    return answer | {"never_monitored": found.monitoring.never, "units": units}
