"""A plan as people read it, in the terminal and in the report."""

import pandas as pd

from studies.blasting.planning.answers import Allowance, ShotPlan
from studies.blasting.readings import Logs
from studies.questions.amounts import with_unit


def receptor_table(plan: ShotPlan, logs: Logs) -> pd.DataFrame:
    """The strictest first, and without the columns that say nothing."""
    ordered = sorted(plan.receptors, key=lambda each: each.max_charge)
    return pd.DataFrame([_row(each, logs) for each in ordered]).dropna(axis=1, how="all")


def _row(allowance: Allowance, logs: Logs) -> dict[str, object]:
    schema, chance = logs.schema, allowance.chance_of_exceeding
    row: dict[str, object] = {
        "receptor": allowance.name,
        # The answer comes first, since a narrow screen shows only the first columns.
        "max charge": with_unit(allowance.max_charge, logs.charge, schema),
        "verdict": allowance.verdict,
        "chance": None if chance is None else percent(chance),
        "distance": with_unit(float(f"{allowance.distance:.4g}"), logs.distance, schema),
    }
    for quantity in ("vibration", "airblast"):
        row[f"{quantity} limit"] = allowance.limits.get(quantity)
    return row | {
        "frequency": allowance.frequency,
        "limited by": allowance.limited_by if len(allowance.limits) > 1 else None,
        "monitored": allowance.monitored,
        "outside the data": "yes" if allowance.outside else "no",
    }


def percent(chance: float) -> str:
    if chance < 0.001:
        return "under 0.1%"
    return "over 99%" if chance > 0.99 else f"{chance * 100:.2g}%"
