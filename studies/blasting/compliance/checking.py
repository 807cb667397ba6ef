"""Each measured reading against its limit, and the sums by month and by receptor."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from studies.blasting import cautions
from studies.blasting.compliance.answers import NO_LIMIT, NO_READING, Compliance
from studies.blasting.compliance.measured import Measured
from studies.blasting.compliance.unusual import deviations
from studies.blasting.fitted import Fitted
from studies.blasting.limits.limit import Limit
from studies.blasting.limits.stated import FREQUENCY, LIMIT, READING, SIDE, WRITTEN
from studies.blasting.limits.verdicts import COMPLIES, EXCEEDS, UNDECIDED, judged, with_own_limits
from studies.blasting.priors import ASSUMED_FREQUENCY
from studies.blasting.readings import Logs
from studies.blasting.receptors import NEARBY, SAME_SPOT, Receptors, nearest_to
from studies.findings import texts
from studies.records.values import respell
from wrf.data.arrays import Bools, Floats, Ints
from wrf.errors import InputError

Day = date | str | None

_UNNAMED, _UNDATED = "unnamed", "undated"
_SHARE_COLUMNS = ["receptor", "limit", "required", "blasts", "over", "undecided", "met", "status"]


def check_readings(
    fitted: Fitted,
    measured: Measured,
    limit: Limit,
    receptors: Receptors | None,
    period: tuple[Day, Day],
) -> Compliance:
    logs, names = fitted.logs, _receptor_names(fitted.logs, measured, receptors)
    within, notes = _within(measured, *period)
    scores, on_scores = deviations(fitted, measured)
    readings = _table(logs, measured, names).assign(deviations=scores)[within]
    groups = _limits(logs, limit, receptors, readings)
    readings = pd.concat([_judge(readings.iloc[rows], each) for each, rows in groups]).sort_index()
    if readings["limit"].isna().all():
        raise InputError(_why_no_limit(logs, readings, receptors))
    limits = {_name_of(each): each for each, _ in groups if each.clauses}
    notes += cautions.on_units(logs) + _on_limits(logs, readings, limits)
    shares = _shares(readings, limits)
    if receptors:
        monitors = logs.points(measured.X, "monitor")[within]
        doubtful = _may_breach_under_another_name(readings, monitors, receptors)
        readings.loc[doubtful, "status"] = UNDECIDED
        readings.loc[doubtful, "strict_status"] = UNDECIDED
        notes += _on_receptors(logs, readings, receptors) + _on_doubtful(readings[doubtful])
    return Compliance(
        readings.drop(columns=["own limit", "group"]).reset_index(drop=True),
        _by_month(readings),
        shares,
        limits,
        measured.source,
        list(dict.fromkeys(measured.notes + notes + on_scores)),
        logs,
        fitted.provenance,
    )


def _receptor_names(logs: Logs, measured: Measured, receptors: Receptors | None) -> pd.Series:
    """A reading is a receptor's by its location's name, or else by where its monitor stood."""
    names = pd.Series(measured.locations, dtype=object)
    if receptors:
        names = pd.Series(respell(names, receptors.names), dtype=object)
        nearest, gaps = nearest_to(logs.points(measured.X, "monitor"), receptors.points)
        beside = ~names.isin(receptors.names).to_numpy() & (gaps <= SAME_SPOT)
        names[beside] = [receptors.names[place] for place in nearest[beside]]
    return names.fillna(_UNNAMED)


def _may_breach_under_another_name(
    readings: pd.DataFrame, monitors: Floats, receptors: Receptors
) -> Bools:
    """Readings at no receptor, which may be over the limit of one that they could belong to."""
    unmatched = ~readings["receptor"].isin(receptors.names) & (readings["own limit"] == "")
    rows = np.flatnonzero(unmatched & readings["status"].isin([COMPLIES, NO_LIMIT]))
    doubtful = np.zeros(len(readings), dtype=bool)
    for point, limit in zip(receptors.points, receptors.limits, strict=True):
        is_elsewhere = np.linalg.norm(monitors[rows] - point, axis=1) > NEARBY
        if len(near := rows[~is_elsewhere]):
            doubtful[near] |= np.isin(_statuses(readings.iloc[near], limit), [EXCEEDS, UNDECIDED])
    return doubtful


def _on_doubtful(readings: pd.DataFrame) -> list[str]:
    if readings.empty:
        return []
    return [
        f"Readings at {cautions.listed(list(readings['receptor'].unique()))} are undecided where "
        "they would be over a receptor's limit, since they may be that receptor's. Correct the "
        "name, or add the place to the receptors with its own limit."
    ]


def _within(measured: Measured, start: Day, end: Day) -> tuple[Bools, list[str]]:
    days = np.floor(measured.days)
    if start is None and end is None:
        return np.ones(len(days), dtype=bool), []
    if np.isnan(days).all():
        raise InputError(f"{measured.source} has no dates, so leave out --from and --to.")
    within = ~((days < _day_number(start, -np.inf)) | (days > _day_number(end, np.inf)))
    if np.isnan(days[within]).all():
        first, last = _as_dates(np.array([np.nanmin(days), np.nanmax(days)]))
        raise InputError(f"No reading is in that period. They run from {first} to {last}.")
    undated = int(np.isnan(days).sum())
    return within, [f"Readings with no date are checked too: {undated:,}."] if undated else []


def _day_number(day: Day, default: float) -> float:
    if day is None:
        return default
    try:
        given = date.fromisoformat(day) if isinstance(day, str) else day
    except ValueError:
        raise InputError(f"Write a date as 2026-03-31, and not as {day}.") from None
    return given.toordinal() - date(1970, 1, 1).toordinal()


def _as_dates(days: np.ndarray) -> pd.Series:
    return pd.Series(np.floor(days).astype("datetime64[D]").astype(str)).where(np.isfinite(days))


def _table(logs: Logs, measured: Measured, names: pd.Series) -> pd.DataFrame:
    stated = measured.stated
    return pd.DataFrame(
        {
            "line": measured.lines,
            "date": _as_dates(measured.days),
            "blast": measured.blast_names,
            "receptor": names,
            "distance": measured.X[logs.distance],
            "charge": measured.X[logs.charge],
            "reading": stated[READING],
            "written": stated[WRITTEN],
            "side": stated[SIDE],
            "frequency": stated[FREQUENCY],
            "own limit": stated[LIMIT].astype(object).fillna(""),
            "group": measured.blasts,
        }
    )


def _limits(
    logs: Logs, asked: Limit, receptors: Receptors | None, readings: pd.DataFrame
) -> list[tuple[Limit, Ints]]:
    """Each limit, with the positions of the readings that it applies to."""
    own = dict(zip(receptors.names, receptors.limits, strict=True)) if receptors else {}
    listed = readings["receptor"].where(readings["receptor"].isin(list(own)), "")
    found = []
    for limit, rows in with_own_limits(asked, readings["own limit"], logs.schema):
        for name, places in listed.iloc[rows].groupby(listed.to_numpy()[rows]).indices.items():
            found.append((own[name].joined(limit) if name else limit, rows[places]))
    return found


def _name_of(limit: Limit) -> str:
    shares = (
        clause.name
        if clause.share == 1 or clause.source
        else f"{clause.name} for {clause.share:.0%}"
        for clause in limit.clauses
    )
    return " and ".join(dict.fromkeys(shares))


def _judge(readings: pd.DataFrame, limit: Limit) -> pd.DataFrame:
    strict = replace(limit, clauses=tuple(each for each in limit.clauses if each.share == 1))
    # Where the reading gives no frequency, its receptor's stands in.
    readings = readings.assign(frequency=readings["frequency"].fillna(limit.frequency or np.nan))
    values = _values(readings, limit)
    return readings.assign(
        limit=np.where(np.isfinite(values), values, np.nan),
        limit_name=_name_of(limit),
        status=_statuses(readings, limit),
        strict_status=_statuses(readings, strict),
    )


def _values(readings: pd.DataFrame, limit: Limit) -> np.ndarray:
    return limit.at(readings["distance"].to_numpy(), readings["frequency"].to_numpy())


def _statuses(readings: pd.DataFrame, limit: Limit) -> np.ndarray:
    values, sides = _values(readings, limit), readings["side"].to_numpy()
    statuses = judged(readings["reading"].to_numpy(), sides, values)
    statuses[np.isinf(values)] = NO_LIMIT
    statuses[(readings["written"] == "").to_numpy() & (sides == 0)] = NO_READING
    return statuses


def _shares(readings: pd.DataFrame, limits: dict[str, Limit]) -> pd.DataFrame:
    rows = []
    taken = readings[~readings["status"].isin([NO_LIMIT, NO_READING])]
    for (receptor, name), own in taken.groupby(["receptor", "limit_name"]):
        for clause in dict.fromkeys(each for each in limits[name].clauses if each.share < 1):
            statuses = _statuses(own, Limit((clause,)))
            over = set(own["group"][statuses == EXCEEDS])
            undecided = set(own["group"][statuses == UNDECIDED]) - over
            blasts = own["group"].nunique()
            allowed = (1 - clause.share) * blasts + 1e-9
            status = COMPLIES if len(over) + len(undecided) <= allowed else UNDECIDED
            met = 1 - (len(over) + len(undecided)) / blasts
            counts = (clause.share, blasts, len(over), len(undecided), met)
            value = _values(own, Limit((clause,))).min()
            rows.append((receptor, value, *counts, EXCEEDS if len(over) > allowed else status))
    return pd.DataFrame(rows, columns=_SHARE_COLUMNS)


def _by_month(readings: pd.DataFrame) -> pd.DataFrame:
    taken = readings[readings["status"] != NO_READING].sort_values(
        ["reading", "side"], na_position="first"
    )
    table = taken.assign(
        month=taken["date"].astype(object).fillna(_UNDATED).map(lambda day: day[:7]),
        over=taken["status"] == EXCEEDS,
        undecided=taken["status"] == UNDECIDED,
    )
    sums = table.groupby(["month", "receptor"]).agg(
        readings=("line", "size"),
        judged=("limit", "count"),
        over=("over", "sum"),
        undecided=("undecided", "sum"),
        highest=("reading", "last"),
        side=("side", "last"),
    )
    return sums.reset_index()


def _why_no_limit(logs: Logs, readings: pd.DataFrame, receptors: Receptors | None) -> str:
    if receptors is None:
        return "Give a limit with --limit, or each receptor's with --receptors."
    return (
        f"No reading is at a receptor that has a limit on {logs.quantity}. The readings are at "
        f"{cautions.listed(list(readings['receptor'].unique()))}, and the receptors are "
        f"{cautions.listed(receptors.names)}. Give them the same names."
    )


def _on_limits(logs: Logs, readings: pd.DataFrame, limits: dict[str, Limit]) -> list[str]:
    notes = texts(one for each in limits.values() for one in each.findings(logs.schema.meaning))
    curves = [name for name, each in limits.items() if each.depends_on_frequency]
    assumed = readings["limit_name"].isin(curves) & readings["frequency"].isna()
    if count := int((assumed & (readings["side"] >= 0) & readings["reading"].notna()).sum()):
        notes.append(f"Readings with no frequency, judged at {ASSUMED_FREQUENCY:g} Hz: {count:,}.")
    if len(free := readings.loc[readings["status"] == NO_LIMIT, "receptor"].unique()):
        notes.append(f"There is no limit for the readings at {cautions.listed(list(free))}.")
    return notes


def _on_receptors(logs: Logs, readings: pd.DataFrame, receptors: Receptors) -> list[str]:
    notes, read = texts(receptors.findings), set(readings["receptor"])
    if unread := [name for name in receptors.names if name not in read]:
        notes.append(f"There are no readings at {cautions.listed(unread)}.")
    if receptors.has_other_limits:
        other, program = ("vibration", "ppv") if logs.is_airblast else ("airblast", "airblast")
        notes.append(
            f"The receptors' limits on {other} are not checked here, but by "
            f"`python -m studies.{program} check`."
        )
    return notes
