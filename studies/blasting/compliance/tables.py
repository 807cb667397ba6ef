"""A check's tables as people read them, in the terminal and on the page."""

import numpy as np
import pandas as pd

from studies.blasting.compliance.answers import Compliance
from studies.blasting.readings import Logs
from studies.questions.amounts import heading
from wrf.digits import plain

_SIGNS = {-1: "<", 0: "", 1: ">"}


def findings(found: Compliance) -> dict[str, pd.DataFrame]:
    """Title → table. One may be empty."""
    logs, unusual = found.logs, found.unusual
    directions = np.where(unusual["deviations"] > 0, "high", "low")
    how = [
        f"{way}, by {abs(by):.1f} σ"
        for way, by in zip(directions, unusual["deviations"], strict=True)
    ]
    tables = {
        "Over the limit": listing(found.exceedances, logs),
        "Undecided": listing(found.undecided, logs),
        "Unusual, given the blasts before": listing(unusual, logs).assign(unusual=how),
    }
    if len(found.shares):
        tables["Limits for a share of the blasts"] = found.shares.assign(
            required=found.shares["required"].map("{:.0%}".format),
            met=(np.floor(found.shares["met"] * 1000 + 1e-6) / 1000).map("{:.1%}".format),
        ).rename(columns={"limit": heading("limit", logs.schema.target, logs.schema)})
    months = found.by_month.assign(highest=_readings(found.by_month, "highest"))
    tables["By month and receptor"] = months.drop(columns="side").rename(
        columns={
            "highest": heading("highest", logs.schema.target, logs.schema),
            "judged": "with a limit",
        }
    )
    return tables


def listing(readings: pd.DataFrame, logs: Logs) -> pd.DataFrame:
    """The readings, without the columns that say nothing."""
    target = logs.schema.target
    shown = _readings(readings, "reading").where(readings["reading"].notna(), readings["written"])
    headings = {
        **{name: name for name in ("line", "date", "blast", "receptor")},
        "distance": heading("distance", logs.distance, logs.schema),
        "charge": heading("charge", logs.charge, logs.schema),
        "reading": heading("reading", target, logs.schema),
        "frequency": "frequency (Hz)",
        "limit": heading("limit", target, logs.schema),
    }
    table = readings.assign(reading=shown)[list(headings)]
    return table.dropna(axis=1, how="all").rename(columns=headings)


def _readings(table: pd.DataFrame, column: str) -> pd.Series:
    pairs = zip(table["side"], table[column], strict=True)
    texts = [
        f"{_SIGNS[side]}{plain(value, 5)}" if np.isfinite(value) else "–" for side, value in pairs
    ]
    return pd.Series(texts, table.index, dtype=object)
