"""Charges and safe distances in the terminal, with the factors that lead to them."""

import math
from dataclasses import asdict

import click
import numpy as np
import pandas as pd

from studies.answers.amounts import heading, with_unit
from studies.blasting.answers import Charge, SafeDistance, as_loaded, charge_text
from studies.blasting.check.answer import NO_READING, NOT_TRIGGERED, Compliance, as_written
from studies.blasting.limits.stated import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.shot import Allowance, ShotPlan
from studies.cli.asking import AnswerPrinter
from studies.cli.output import VERBOSE, open_transcript, print_table, record_status, say, wrapped
from studies.records.records import Schema
from wrf.text import plain

# JOINED printing: Charges and safe distances in the terminal, with the factors that lead to them.


def _columns(schema: Schema) -> dict[str, str]:
    """An answer's field → the column whose unit it has."""
    distance, load = schema.roles["distance"], schema.roles["charge"]
    return {
        **dict.fromkeys(("distance", "safe_distance", "site_law_distance"), distance),
        **dict.fromkeys(("charge", "max_charge", "site_law_charge", "unmonitored_charge"), load),
        "limit": schema.target,
    }


def print_as_json(
    printer: AnswerPrinter, answers: list[Charge] | list[SafeDistance], schema: Schema
) -> None:
    rows = [
        {
            **{
                key: None if _is_nan(value) else value
                for key, value in asdict(answer).items()
                if key not in ("findings", "on_shot")
            },
            "notes": answer.notes,
        }
        for answer in answers
    ]
    units = {key: schema.units.get(of) for key, of in _columns(schema).items() if key in rows[0]}
    if len(rows) == 1:
        printer.print_json({**rows[0], "units": units})
    else:
        printer.print_json({**{key: [row[key] for row in rows] for key in rows[0]}, "units": units})


def print_as_table(
    printer: AnswerPrinter, answers: list[Charge] | list[SafeDistance], scale: LogScale
) -> None:
    schema, table, shown = scale.schema, pd.DataFrame(map(vars, answers)), pd.DataFrame()
    table = table.drop(columns=[key for key in table if table[key][0] is None])
    for key in table.columns.intersection(list(_columns(schema))):
        unit = schema.units.get(_columns(schema)[key])
        if key.endswith("_charge"):
            table[key] = table[key].map(as_loaded)
        # As text, so that no later rounding can raise a charge or shorten a distance.
        shown[key.replace("_", " ") + (f" ({unit})" if unit else "")] = [
            "none" if _is_nan(value) else plain(value, 4 if key == "limit" else 10)
            for value in table[key]
        ]
    shown["outside the data"] = table["outside"].map({True: "yes", False: "no"})
    what = "Largest charge per delay" if "max_charge" in table else "Nearest safe distance"
    print_table(shown, f"{what}, at {answers[0].confidence * 100:g}% confidence")

    factors = pd.DataFrame(list(table["factors"]))
    factors = factors.loc[:, (factors.fillna(1) != 1).any()]
    reached = "times these factors"
    if scale.in_decibels:
        factors = factors.apply(lambda ratios: scale.reading(np.log(ratios))).round(2)
        reached = "plus these decibels"
    printer.print_table(
        shown.iloc[:, :1].join(factors),
        f"\nThe 95% line is {answers[0].line.text(scale)}.\n"
        f"The bound of each answer is that line's reading {reached}:",
    )


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)


# JOINED tables: A plan as people read it: in the terminal, on the shot sheet and in the report.


def verdict_of(plan: ShotPlan, scale: LogScale) -> list[str]:
    """Whether the charge passes, if one was asked about; and the most that may be loaded."""
    most = f"Load at most {_allowed(plan.max_charge, plan, scale)} per delay."
    first = strictest_first(plan)[0]
    governing = (
        f"Governed by {plan.limited_by} at {plan.governed_by}: {first.limits[plan.limited_by]} at "
        f"{_distance(first, scale)}, with {plan.confidence * 100:g}% confidence."
    )
    if plan.charge is None or plan.chance_of_exceeding is None:
        return [most, governing]
    outcome = "passes" if plan.verdict == "pass" else "fails"
    asked = with_unit(plan.charge, scale.charge, scale.schema)
    chance = (
        f"At {asked}, the chance of exceeding any limit is {percent(plan.chance_of_exceeding)}."
    )
    return [f"{asked} per delay {outcome}. {most}", governing, chance]


def on_others(plan: ShotPlan, scale: LogScale, most: int) -> str:
    """What the next strictest receptors allow."""
    _, *others = strictest_first(plan)
    named = [f"{each.name} {_allowed(each.max_charge, plan, scale)}" for each in others[:most]]
    more = f"; and {len(others) - most} more" if len(others) > most else ""
    return f"Next: {'; '.join(named)}{more}."


def strictest_first(plan: ShotPlan) -> list[Allowance]:
    return sorted(plan.receptors, key=lambda each: each.max_charge)


def receptor_table(plan: ShotPlan, scale: LogScale) -> pd.DataFrame:
    """The strictest first, and without the columns that say nothing."""
    rows = [_row(each, plan, scale) for each in strictest_first(plan)]
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def brief_table(plan: ShotPlan, scale: LogScale, most: int) -> tuple[pd.DataFrame, list[str]]:
    """The `most` strictest, each with the limit that governs there; and a sentence on the rest."""
    ordered, table = strictest_first(plan), receptor_table(plan, scale).head(most)
    table["limit"] = [each.limits[each.limited_by] for each in ordered[:most]]
    columns = ["receptor", "max charge", "verdict", "distance", "limit", "monitored"]
    table = table[[name for name in columns if name in table]]
    if not (rest := ordered[most:]):
        return table, []
    least = _allowed(rest[0].max_charge, plan, scale)
    failing = sum(each.verdict == "fail" for each in rest)
    fails = f" The charge fails at {failing} of them." if failing else ""
    return table, [f"Other receptors: {len(rest)}. Each allows at least {least}.{fails}"]


def _distance(allowance: Allowance, scale: LogScale) -> str:
    return with_unit(float(plain(allowance.distance, 3)), scale.distance, scale.schema)


def _allowed(charge: float, plan: ShotPlan, scale: LogScale) -> str:
    """Rounding down must not put it under a charge that passes."""
    if plan.charge is not None and as_loaded(charge) < plan.charge <= charge:
        return with_unit(plan.charge, scale.charge, scale.schema)
    return charge_text(charge, scale)


def _row(allowance: Allowance, plan: ShotPlan, scale: LogScale) -> dict[str, object]:
    chance = allowance.chance_of_exceeding
    row: dict[str, object] = {
        "receptor": allowance.name,
        # The answer comes first, since a narrow screen shows only the first columns.
        "max charge": _allowed(allowance.max_charge, plan, scale),
        "verdict": allowance.verdict,
        "chance": None if chance is None else percent(chance),
        "distance": _distance(allowance, scale),
    }
    for quantity in ("vibration", "airblast"):
        row[f"{quantity} limit"] = allowance.limits.get(quantity)
    limited = {quantity for each in plan.receptors for quantity in each.limits}
    return row | {
        "frequency": allowance.frequency,
        "limited by": allowance.limited_by if len(limited) > 1 else None,
        "monitored": allowance.monitored,
        "outside the data": "yes" if allowance.outside else "no",
    }


def percent(chance: float) -> str:
    if chance < 0.001:
        return "under 0.1%"
    return "over 99%" if chance > 0.99 else f"{chance * 100:.2g}%"


# JOINED printing: A plan in the terminal.

_MOST_NAMED = 3


def print_plan(printer: AnswerPrinter, plan: ShotPlan, scale: LogScale, as_json: bool) -> None:
    schema = scale.schema
    if as_json:
        columns = {"distance": scale.distance, "max_charge": scale.charge, "limit": schema.target}
        answer = {k: v for k, v in asdict(plan).items() if k not in ("provenance", "findings")}
        units = {key: schema.units.get(column) for key, column in columns.items()}
        printer.print_json({**answer, "notes": plan.notes, "units": units})
        return
    record_status(plan.verdict)
    say("\n".join(map(wrapped, verdict_of(plan, scale))))
    if click.get_current_context().meta.get(VERBOSE):
        printer.print_table(receptor_table(plan, scale), "\nEach receptor")
    elif len(plan.receptors) > 1:
        say(wrapped(on_others(plan, scale, _MOST_NAMED)))


# JOINED tables: A check's tables as people read them, in the terminal and on the page.

_AT_A_GLANCE = ("line", "date", "blast", "receptor", "reading", "frequency", "limit")


def tables_of(found: Compliance) -> dict[str, pd.DataFrame]:
    """Title → table, for those that are not empty. The companion's titles name its reading."""
    tables: dict[str, pd.DataFrame] = {}
    for part in found.parts:
        about = f": {part.scale.quantity}" if found.companion else ""
        tables |= {title + about: table for title, table in _exceptions(part).items()}
    return {title: table for title, table in tables.items() if len(table)}


def _exceptions(found: Compliance) -> dict[str, pd.DataFrame]:
    scale, unusual, shares = found.scale, found.unusual, found.shares
    undecided = found.undecided[found.undecided["why"] != NOT_TRIGGERED]
    how = [f"{'high' if by > 0 else 'low'}, by {abs(by):.1f} σ" for by in unusual["deviations"]]
    briefly = tuple(name for name in _AT_A_GLANCE if name != "frequency")
    return {
        "Over the limit": listing(found.exceedances, scale, _AT_A_GLANCE),
        "Undecided": listing(undecided, scale, briefly[:-1]).assign(why=undecided["why"]),
        "Unusual, given the blasts before": listing(unusual, scale, briefly).assign(unusual=how),
        "Limits for a share of each year's blasts": shares.assign(
            required=shares["required"].map("{:.0%}".format),
            met=shares["met"].map(lambda met: f"{np.floor(met * 1000 + 1e-6) / 1000:.1%}"),
        ).rename(columns={"limit": heading("limit", scale.schema.target, scale.schema)}),
    }


def by_receptor(found: Compliance) -> pd.DataFrame:
    """For each month and receptor: the highest readings, and how many rows stand how."""
    keys, highest, counts = ["month", "receptor"], [], []
    for part in found.parts:
        months, schema = part.by_month.set_index(keys), part.scale.schema
        name = heading("highest", schema.target, schema)
        highest.append(as_written(months, "highest").rename(name))
        counts.append(months[["readings", "over", "undecided"]])
    sums = (
        pd.concat(counts).groupby(keys).agg({"readings": "max", "over": "sum", "undecided": "sum"})
    )
    return sums.join(pd.concat(highest, axis=1)).reset_index()


def by_blast(found: Compliance) -> pd.DataFrame:
    """Each blast's result, and the receptors at which a reading is missing."""
    rows = pd.concat(
        part.readings.assign(quantity=part.scale.quantity) for part in found.parts
    ).reset_index(drop=True)
    blank = rows[rows["why"].isin([NO_READING, NOT_TRIGGERED])]
    is_whole = blank.groupby(["group", "receptor"])["line"].transform("size") >= len(found.parts)
    lacking = blank["receptor"].where(is_whole, blank["receptor"] + " (" + blank["quantity"] + ")")
    missed = pd.concat([*(part.absent for part in found.parts), blank.assign(receptor=lacking)])
    names = missed.groupby("group")["receptor"].agg(lambda each: "; ".join(dict.fromkeys(each)))
    table = found.blasts[["date", "blast"]].assign(result=COMPLIES, missed=names)
    unsure = [*missed["group"], *rows["group"][rows["why"] != ""]]
    table.loc[~table.index.isin(rows["group"][rows["status"] == COMPLIES]), "result"] = "no limit"
    table.loc[table.index.isin(unsure), "result"] = UNDECIDED
    table.loc[table.index.isin(rows["group"][rows["status"] == EXCEEDS]), "result"] = EXCEEDS
    table["missed"] = table["missed"].astype(object).fillna("none")
    return table.dropna(axis=1, how="all").rename(columns={"missed": "readings missed"})


def every_reading(found: Compliance) -> pd.DataFrame:
    """A row of the sheet has its vibration and its airblast side by side, and the worse status."""
    table = listing(found.readings, found.scale).assign(status=found.readings["status"])
    if other := found.companion:
        keys = ["line", "receptor"]
        theirs = listing(other.readings, other.scale, (*keys, "reading", "limit"))
        theirs = theirs.assign(other=other.readings["status"])
        table = table.merge(theirs, "outer", keys, suffixes=("", f", {other.scale.quantity}"))
        statuses = table.pop("status"), table.pop("other")
        is_worse = statuses[1].isin([EXCEEDS, UNDECIDED]) & (statuses[0] != EXCEEDS)
        table["status"] = statuses[0].mask(is_worse | statuses[0].isna(), statuses[1])
    return table


def listing(
    readings: pd.DataFrame, scale: LogScale, columns: tuple[str, ...] | None = None
) -> pd.DataFrame:
    """The readings, without the columns that say nothing."""
    target = scale.schema.target
    unread = readings["written"].replace("", "–")
    shown = as_written(readings).where(readings["reading"].notna(), unread)
    headings = {
        **{name: name for name in ("line", "date", "blast", "receptor")},
        "distance": heading("distance", scale.distance, scale.schema),
        "charge": heading("charge", scale.charge, scale.schema),
        "reading": heading("reading", target, scale.schema),
        "frequency": "frequency (Hz)",
        "limit": heading("limit", target, scale.schema),
    }
    table = readings.assign(reading=shown)[list(columns or headings)]
    return table.dropna(axis=1, how="all").rename(columns=headings)


# JOINED printing: A check in the terminal.


def print_check(printer: AnswerPrinter, found: Compliance, as_json: bool) -> None:
    record_status(found.status)
    if not as_json:
        tables = tables_of(found) | {"By month and receptor": by_receptor(found)}
        if open_transcript():  # a page has room for it
            tables["Every reading"] = every_reading(found)
        printer.print_check([wrapped(text) for text in found.summary], tables)
        return
    answer: dict[str, object] = {"status": found.status, "summary": found.summary}
    answer |= {"checked": found.source, **_as_json(found)}
    if other := found.companion:
        answer[other.scale.quantity] = {"status": other.own_status, **_as_json(other)}
    printer.print_json(answer | {"notes": found.notes})


def _as_json(found: Compliance) -> dict[str, object]:
    scale = found.scale
    columns = {"distance": scale.distance, "charge": scale.charge, "reading": scale.schema.target}
    tables = {
        "exceedances": found.exceedances,
        "undecided": found.undecided,
        "missed": found.missed,
        "unusual": found.unusual,
        "shares": found.shares,
        "by_month": found.by_month,
    }
    return {
        "readings": len(found.readings),
        **{key: _objects(table) for key, table in tables.items()},
        "never_monitored": found.never_monitored,
        "units": {key: scale.schema.units.get(column) for key, column in columns.items()},
    }


def _objects(table: pd.DataFrame) -> list[dict[str, object]]:
    table = table.drop(columns="group", errors="ignore")
    return table.astype(object).where(table.notna(), None).to_dict("records")
