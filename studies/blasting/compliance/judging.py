"""Each reading against its limit, and each receptor's blasts against a limit on their share."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting.compliance.answers import NO_LIMIT, NO_READING
from studies.blasting.limits.limit import Limit
from studies.blasting.limits.verdicts import COMPLIES, EXCEEDS, UNDECIDED, judged, with_own_limits
from studies.records.model import Schema
from wrf.data.arrays import Bools, Floats, Ints

UNREAD, ONLY_A_BOUND = "the reading is no number", "the reading is only a bound"
NO_SUM = "the limit is for the vector sum, which may be over it"

_SUM_OVER_LARGEST = np.sqrt(3)
_SHARE_COLUMNS = ["receptor", "year", "limit", "required", "blasts", "over", "undecided", "met"]


def limits_of(
    readings: pd.DataFrame, asked: Limit, own: dict[str, Limit], schema: Schema
) -> list[tuple[Limit, Ints]]:
    """Each limit, with the positions of the readings that it applies to. `own` is by receptor."""
    listed = readings["receptor"].where(readings["receptor"].isin(list(own)), "")
    found = []
    for limit, rows in with_own_limits(asked, readings["own limit"], schema):
        for name, places in listed.iloc[rows].groupby(listed.to_numpy()[rows]).indices.items():
            found.append((own[name].joined(limit) if name else limit, rows[places]))
    return found


def name_of(limit: Limit) -> str:
    names = (
        clause.name
        if clause.share == 1 or clause.source
        else f"{clause.name} for {clause.share:.0%}"
        for clause in limit.clauses
    )
    return " and ".join(dict.fromkeys(names))


def judge(readings: pd.DataFrame, limit: Limit) -> pd.DataFrame:
    """With each one's `limit`, `status` and `strict_status`, and `why` it is not judged."""
    strict = replace(limit, clauses=tuple(each for each in limit.clauses if each.share == 1))
    # Where the reading gives no frequency, its receptor's stands in.
    readings = readings.assign(frequency=readings["frequency"].fillna(limit.frequency or np.nan))
    values, found = _values(readings, limit), statuses(readings, limit)
    causes = {
        NO_READING: (found == NO_READING) & np.isfinite(values),
        "": found != UNDECIDED,
        ONLY_A_BOUND: readings["side"] != 0,
        UNREAD: readings["reading"].isna(),
    }
    return readings.assign(
        limit=np.where(np.isfinite(values), values, np.nan),
        limit_name=name_of(limit),
        status=found,
        strict_status=statuses(readings, strict),
        why=np.select(list(causes.values()), list(causes), NO_SUM).astype(object),
    )


def statuses(readings: pd.DataFrame, limit: Limit) -> np.ndarray:
    values, sides = _values(readings, limit), readings["side"].to_numpy()
    found = judged(readings["reading"].to_numpy(), sides, values)
    on_sums = replace(limit, clauses=tuple(c for c in limit.clauses if c.measure == "vector sum"))
    if on_sums.clauses:
        sums, allowed = readings["sum"].to_numpy(), _values(readings, on_sums)
        most = np.where(np.isnan(sums), _SUM_OVER_LARGEST * readings["reading"], sums)
        found[(found == COMPLIES) & (judged(most, sides, allowed) != COMPLIES)] = UNDECIDED
        found[judged(sums, np.zeros(len(sums)), allowed) == EXCEEDS] = EXCEEDS
    found[np.isinf(values)] = NO_LIMIT
    found[(readings["written"] == "").to_numpy() & (sides == 0)] = NO_READING
    return found


def undecide(readings: pd.DataFrame, rows: Bools | pd.Series, why: str | np.ndarray) -> None:
    """Mark those rows, in place. One that is undecided already keeps its first reason."""
    fresh = rows & (readings["why"] == "")
    readings["why"] = np.where(fresh, why, readings["why"]).astype(object)
    readings.loc[rows & (readings["status"] != NO_READING), ["status", "strict_status"]] = UNDECIDED


def _values(readings: pd.DataFrame, limit: Limit) -> Floats:
    return limit.at(readings["distance"].to_numpy(), readings["frequency"].to_numpy())


def shares(readings: pd.DataFrame, limits: dict[str, Limit], years: pd.Series) -> pd.DataFrame:
    """For each receptor and year, how many blasts are over a limit that only most must meet."""
    rows = []
    taken = readings.assign(year=years)[readings["limit"].notna()]
    for (receptor, year, name), own in taken.groupby(["receptor", "year", "limit_name"]):
        for clause in dict.fromkeys(each for each in limits[name].clauses if each.share < 1):
            alone = replace(limits[name], clauses=(clause,))
            is_judged = own["why"] == ""
            over = set(own["group"][is_judged & (statuses(own, alone) == EXCEEDS)])
            undecided = set(own["group"][~is_judged]) - over
            blasts = own["group"].nunique()
            allowed = (1 - clause.share) * blasts + 1e-9
            status = COMPLIES if len(over) + len(undecided) <= allowed else UNDECIDED
            met = 1 - (len(over) + len(undecided)) / blasts
            counts = (clause.share, blasts, len(over), len(undecided), met)
            value = _values(own, alone).min()
            rows.append(
                (receptor, year, value, *counts, EXCEEDS if len(over) > allowed else status)
            )
    return pd.DataFrame(rows, columns=[*_SHARE_COLUMNS, "status"])
