"""Charges and safe distances in the terminal, with the factors that lead to them."""

import math
from dataclasses import asdict

import numpy as np
import pandas as pd

from studies.blasting.answers import Charge, SafeDistance, as_loaded
from studies.blasting.readings import Logs
from studies.cli.asking import Answerer
from studies.cli.output import print_table
from studies.records.model import Schema
from wrf.digits import plain


def _columns(schema: Schema) -> dict[str, str]:
    """An answer's field → the column whose unit it has."""
    distance, load = schema.roles["distance"], schema.roles["charge"]
    return {
        **dict.fromkeys(("distance", "safe_distance", "site_law_distance"), distance),
        **dict.fromkeys(("charge", "max_charge", "site_law_charge", "unmonitored_charge"), load),
        "limit": schema.target,
    }


def print_as_json(
    answerer: Answerer, answers: list[Charge] | list[SafeDistance], schema: Schema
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
        answerer.print_json({**rows[0], "units": units})
    else:
        answerer.print_json(
            {**{key: [row[key] for row in rows] for key in rows[0]}, "units": units}
        )


def print_as_table(
    answerer: Answerer, answers: list[Charge] | list[SafeDistance], logs: Logs
) -> None:
    schema, table, shown = logs.schema, pd.DataFrame(map(vars, answers)), pd.DataFrame()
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
    if logs.in_decibels:
        factors = factors.apply(lambda ratios: logs.reading(np.log(ratios))).round(2)
        reached = "plus these decibels"
    answerer.print_table(
        shown.iloc[:, :1].join(factors),
        f"\nThe 95% line is {answers[0].line.text(logs)}.\n"
        f"The bound of each answer is that line's reading {reached}:",
    )


def _is_nan(value: object) -> bool:
    return isinstance(value, float) and math.isnan(value)
