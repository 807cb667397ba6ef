"""A plan as people read it: in the terminal, on the shot sheet and in the report."""

import pandas as pd

from studies.blasting.answers import as_loaded, charge_text
from studies.blasting.planning.answers import Allowance, ShotPlan
from studies.blasting.readings import Logs
from studies.questions.amounts import with_unit
from wrf.digits import plain


def verdict_of(plan: ShotPlan, logs: Logs) -> list[str]:
    """Whether the charge passes, if one was asked about; and the most that may be loaded."""
    most = f"Load at most {_allowed(plan.max_charge, plan, logs)} per delay."
    first = strictest_first(plan)[0]
    governing = (
        f"Governed by {plan.limited_by} at {plan.governed_by}: {first.limits[plan.limited_by]} at "
        f"{_distance(first, logs)}, with {plan.confidence * 100:g}% confidence."
    )
    if plan.charge is None or plan.chance_of_exceeding is None:
        return [most, governing]
    outcome = "passes" if plan.verdict == "pass" else "fails"
    asked = with_unit(plan.charge, logs.charge, logs.schema)
    chance = (
        f"At {asked}, the chance of exceeding any limit is {percent(plan.chance_of_exceeding)}."
    )
    return [f"{asked} per delay {outcome}. {most}", governing, chance]


def on_others(plan: ShotPlan, logs: Logs, most: int) -> str:
    """What the next strictest receptors allow."""
    _, *others = strictest_first(plan)
    named = [f"{each.name} {_allowed(each.max_charge, plan, logs)}" for each in others[:most]]
    more = f"; and {len(others) - most} more" if len(others) > most else ""
    return f"Next: {'; '.join(named)}{more}."


def strictest_first(plan: ShotPlan) -> list[Allowance]:
    return sorted(plan.receptors, key=lambda each: each.max_charge)


def receptor_table(plan: ShotPlan, logs: Logs) -> pd.DataFrame:
    """The strictest first, and without the columns that say nothing."""
    rows = [_row(each, plan, logs) for each in strictest_first(plan)]
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def brief_table(plan: ShotPlan, logs: Logs, most: int) -> tuple[pd.DataFrame, list[str]]:
    """The `most` strictest, each with the limit that governs there; and a sentence on the rest."""
    ordered, table = strictest_first(plan), receptor_table(plan, logs).head(most)
    table["limit"] = [each.limits[each.limited_by] for each in ordered[:most]]
    columns = ["receptor", "max charge", "verdict", "distance", "limit", "monitored"]
    table = table[[name for name in columns if name in table]]
    if not (rest := ordered[most:]):
        return table, []
    least = _allowed(rest[0].max_charge, plan, logs)
    failing = sum(each.verdict == "fail" for each in rest)
    fails = f" The charge fails at {failing} of them." if failing else ""
    return table, [f"Other receptors: {len(rest)}. Each allows at least {least}.{fails}"]


def _distance(allowance: Allowance, logs: Logs) -> str:
    return with_unit(float(plain(allowance.distance, 3)), logs.distance, logs.schema)


def _allowed(charge: float, plan: ShotPlan, logs: Logs) -> str:
    """Rounding down must not put it under a charge that passes."""
    if plan.charge is not None and as_loaded(charge) < plan.charge <= charge:
        return with_unit(plan.charge, logs.charge, logs.schema)
    return charge_text(charge, logs)


def _row(allowance: Allowance, plan: ShotPlan, logs: Logs) -> dict[str, object]:
    chance = allowance.chance_of_exceeding
    row: dict[str, object] = {
        "receptor": allowance.name,
        # The answer comes first, since a narrow screen shows only the first columns.
        "max charge": _allowed(allowance.max_charge, plan, logs),
        "verdict": allowance.verdict,
        "chance": None if chance is None else percent(chance),
        "distance": _distance(allowance, logs),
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
