"""A check's tables as people read them, in the terminal and on the page."""

import numpy as np
import pandas as pd

from studies.blasting.compliance.answers import NO_READING, NOT_TRIGGERED, Compliance, as_written
from studies.blasting.limits.verdicts import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.readings import Logs
from studies.questions.amounts import heading

_AT_A_GLANCE = ("line", "date", "blast", "receptor", "reading", "frequency", "limit")


def tables_of(found: Compliance) -> dict[str, pd.DataFrame]:
    """Title → table, for those that are not empty. The companion's titles name its reading."""
    tables: dict[str, pd.DataFrame] = {}
    for part in found.parts:
        about = f": {part.logs.quantity}" if found.companion else ""
        tables |= {title + about: table for title, table in _exceptions(part).items()}
    return {title: table for title, table in tables.items() if len(table)}


def _exceptions(found: Compliance) -> dict[str, pd.DataFrame]:
    logs, unusual, shares = found.logs, found.unusual, found.shares
    undecided = found.undecided[found.undecided["why"] != NOT_TRIGGERED]
    how = [f"{'high' if by > 0 else 'low'}, by {abs(by):.1f} σ" for by in unusual["deviations"]]
    briefly = tuple(name for name in _AT_A_GLANCE if name != "frequency")
    return {
        "Over the limit": listing(found.exceedances, logs, _AT_A_GLANCE),
        "Undecided": listing(undecided, logs, briefly[:-1]).assign(why=undecided["why"]),
        "Unusual, given the blasts before": listing(unusual, logs, briefly).assign(unusual=how),
        "Limits for a share of each year's blasts": shares.assign(
            required=shares["required"].map("{:.0%}".format),
            met=shares["met"].map(lambda met: f"{np.floor(met * 1000 + 1e-6) / 1000:.1%}"),
        ).rename(columns={"limit": heading("limit", logs.schema.target, logs.schema)}),
    }


def by_receptor(found: Compliance) -> pd.DataFrame:
    """For each month and receptor: the highest readings, and how many rows stand how."""
    keys, highest, counts = ["month", "receptor"], [], []
    for part in found.parts:
        months, schema = part.by_month.set_index(keys), part.logs.schema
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
        part.readings.assign(quantity=part.logs.quantity) for part in found.parts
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
    table = listing(found.readings, found.logs).assign(status=found.readings["status"])
    if other := found.companion:
        keys = ["line", "receptor"]
        theirs = listing(other.readings, other.logs, (*keys, "reading", "limit"))
        theirs = theirs.assign(other=other.readings["status"])
        table = table.merge(theirs, "outer", keys, suffixes=("", f", {other.logs.quantity}"))
        statuses = table.pop("status"), table.pop("other")
        is_worse = statuses[1].isin([EXCEEDS, UNDECIDED]) & (statuses[0] != EXCEEDS)
        table["status"] = statuses[0].mask(is_worse | statuses[0].isna(), statuses[1])
    return table


def listing(
    readings: pd.DataFrame, logs: Logs, columns: tuple[str, ...] | None = None
) -> pd.DataFrame:
    """The readings, without the columns that say nothing."""
    target = logs.schema.target
    unread = readings["written"].replace("", "–")
    shown = as_written(readings).where(readings["reading"].notna(), unread)
    headings = {
        **{name: name for name in ("line", "date", "blast", "receptor")},
        "distance": heading("distance", logs.distance, logs.schema),
        "charge": heading("charge", logs.charge, logs.schema),
        "reading": heading("reading", target, logs.schema),
        "frequency": "frequency (Hz)",
        "limit": heading("limit", target, logs.schema),
    }
    table = readings.assign(reading=shown)[list(columns or headings)]
    return table.dropna(axis=1, how="all").rename(columns=headings)
