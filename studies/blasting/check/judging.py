"""Each reading against its limit, and each receptor's blasts against a limit on their share."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.check.answer import NO_LIMIT, NO_READING, NOT_TRIGGERED
from studies.blasting.check.measured import (
    ODD_DATE,
    OUT_OF_ORDER,
    SWAPPED,
    UNDATED,
    UNLIKE_ITS_BLAST,
    Measured,
)
from studies.blasting.fitted import Fitted, site_of
from studies.blasting.limits.limit import Limit, is_weighted
from studies.blasting.limits.stated import (
    COMPLIES,
    EXCEEDS,
    READING,
    SIDE,
    UNDECIDED,
    judged,
    with_own_limits,
)
from studies.blasting.model.scale import LogScale
from studies.blasting.model.site_model import SiteModel
from studies.blasting.receptors import unlimited
from studies.findings import Ambiguity, Decisions, Finding, at_level, detail, name_lines, open_point
from studies.records.records import Records, Schema, merge_in_time
from studies.records.results import LEFT_OUT
from wrf.typing import Bools, Floats, Ints

# JOINED judging: Each reading against its limit, and each receptor's blasts against a limit on their share.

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


# JOINED doubts: Readings that seem to meet their limit, and are not taken at their word; and how to settle it.

_UNTRIGGERED = Ambiguity("column", "airblast where there was no trigger", ("under the limit",))
_MAY_BE_WEIGHTED = "the reading may be weighted already"
_NO_ROW_LIMIT, _NO_RECEPTOR_LIMIT = "the row's limit is blank", "the receptor has no limit"
_FAR_BELOW = "the reading is far below what was expected"


def _weighting(column: str) -> Ambiguity:
    return Ambiguity("column", column, ("already weighted", "not weighted"))


def judged__doubts(
    readings: pd.DataFrame, groups: list[tuple[Limit, Ints]], column: str, decisions: Decisions
) -> tuple[pd.DataFrame, dict[str, Limit]]:
    """And the limits, by name. A reading that may be weighted already must meet both."""
    said = _weighting(column).meaning(decisions)
    weighted = is_weighted(column) if said is None else said == "already weighted"

    def taken_as(weighted: bool) -> pd.DataFrame:
        parts = [
            judge(readings.iloc[rows], replace(limit, weighted=weighted)) for limit, rows in groups
        ]
        return pd.concat(parts).sort_index()

    found = taken_as(bool(weighted))
    if weighted is None and any(limit.depends_on_weighting for limit, _ in groups):
        unsure = ((found["status"] == COMPLIES) & (taken_as(True)["status"] != COMPLIES)).to_numpy()
        undecide(found, unsure, _MAY_BE_WEIGHTED)
    limits = {name_of(each): replace(each, weighted=bool(weighted)) for each, _ in groups}
    return found, limits


def _low_readings(scale: LogScale) -> Ambiguity:
    subject = f"{scale.quantity} far below what was expected"
    return Ambiguity("rows", subject, ("true readings",), ("true readings",))


def doubt_reading(
    readings: pd.DataFrame, measured: Measured, scale: LogScale, decisions: Decisions
) -> None:
    """A reading that seems to meet its limit is not taken at its word while it is in doubt."""
    lines = [line for point in at_level(measured.findings, "open") for line in point.lines]
    is_open = readings["line"].isin(lines)
    undecide(readings, is_open & (readings["status"] == COMPLIES), "the row is in doubt")
    left_out = [
        blast for each in decisions.on("rows") if each.means == LEFT_OUT for blast in each.covers
    ]
    is_left_out = readings["name"].isin(left_out) & (readings["status"] == COMPLIES)
    undecide(readings, is_left_out, "readings of the blast are left out of the records")
    vouched = pd.notna(np.array(_low_readings(scale).meanings_for(decisions, readings["name"])))
    is_low = (readings["deviations"] < -policy.FAR_BELOW_EXPECTED) & ~vouched
    undecide(readings, is_low & (readings["status"] == COMPLIES), _FAR_BELOW)


def doubt_blank_limits(readings: pd.DataFrame, own: dict[str, Limit], decisions: Decisions) -> None:
    """An empty cell may have lost its limit. `own` are the receptors' that must not be empty."""
    is_blank, names = readings["own limit"] == "", readings["receptor"]
    passes = readings["status"].isin([COMPLIES, NO_LIMIT])
    usual = readings["limit"].mask(is_blank).groupby(names).transform("min")
    undecide(readings, passes & is_blank & (readings["reading"] > usual), _NO_ROW_LIMIT)
    blank = [
        name
        for name, limit in own.items()
        if not limit.clauses and not unlimited("vibration", name).meaning(decisions)
    ]
    if (free := names.isin(blank) & (readings["status"] == NO_LIMIT)).any():
        every = Limit(tuple(clause for limit in own.values() for clause in limit.clauses))
        breaks = np.isin(statuses(readings, every), [EXCEEDS, UNDECIDED])
        undecide(readings, free & breaks, _NO_RECEPTOR_LIMIT)


def mark_untriggered(readings: pd.DataFrame, measured: Measured, decisions: Decisions) -> None:
    """A seismograph whose geophone was not triggered keeps no airblast either."""
    quiet = (readings["why"] == NO_READING) & measured.untriggered
    if _UNTRIGGERED.meaning(decisions):
        readings.loc[quiet, ["status", "strict_status", "why"]] = COMPLIES, COMPLIES, ""
    else:
        readings.loc[quiet, "why"] = NOT_TRIGGERED


def on_untriggered(readings: pd.DataFrame) -> list[Finding]:
    lines = readings["line"][readings["why"] == NOT_TRIGGERED]
    if lines.empty:
        return []
    text = (
        f"On {name_lines(lines)} the seismograph was not triggered, and has no airblast. That "
        "shows it to be under the limit only if the microphone is a trigger too."
    )
    return [_UNTRIGGERED.ask(text, lines)]


def open_points(readings: pd.DataFrame, measured: Measured, scale: LogScale) -> list[Finding]:
    """How to settle the doubts that this module and `period` raised over these rows."""
    return [
        *_on_weighting(readings[readings["why"] == _MAY_BE_WEIGHTED], measured.column),
        *_on_dates(readings, measured),
        *_on_low_readings(readings, scale),
        *_on_blank_limits(readings),
    ]


def _on_blank_limits(readings: pd.DataFrame) -> list[Finding]:
    found = []
    if len(lines := readings["line"][readings["why"] == _NO_ROW_LIMIT]):
        text = f"The limit is blank on {name_lines(lines)}, unlike on that monitor's other rows."
        found.append(open_point(f"{text} Write it in the sheet.", lines))
    for name, own in readings[readings["why"] == _NO_RECEPTOR_LIMIT].groupby("receptor"):
        text = (
            f"The receptors give {name} no limit on vibration, and its reading on "
            f"{name_lines(own['line'])} would break another's."
        )
        found.append(unlimited("vibration", str(name)).ask(text, own["line"]))
    return found


def _on_weighting(readings: pd.DataFrame, column: str) -> list[Finding]:
    if readings.empty:
        return []
    text = (
        f"'{column}' does not say whether it is already weighted by frequency. If it is, the limit "
        f"is broken on {name_lines(readings['line'])}."
    )
    return [_weighting(column).ask(text, readings["line"])]


def _on_dates(readings: pd.DataFrame, measured: Measured) -> list[Finding]:
    found = []
    if measured.on_order and (readings["unsure"] == SWAPPED).any():
        found.append(measured.on_order)
    if len(odd := readings[readings["unsure"].isin([OUT_OF_ORDER, UNLIKE_ITS_BLAST])]):
        text = (
            f"The date on {name_lines(odd['line'])} does not fit the rows around it, so it is "
            "unclear whether such a reading is of this period."
        )
        found.append(ODD_DATE.ask(text, odd["line"], odd["name"]))
    if len(lines := readings["line"][readings["unsure"] == UNDATED]):
        text = f"There is no date that can be read on {name_lines(lines)}. Write it in the sheet."
        found.append(open_point(text, lines))
    return found


def _on_low_readings(readings: pd.DataFrame, scale: LogScale) -> list[Finding]:
    low = readings[readings["why"] == _FAR_BELOW]
    if low.empty:
        return []
    text = (
        f"The {scale.quantity} on {name_lines(low['line'])} is far below what the earlier blasts "
        "predict. It may be mistyped or in another unit, or the instrument may have failed."
    )
    return [_low_readings(scale).ask(text, low["line"], low["name"])]


# JOINED unusual: How far each measured reading lies from what the blasts before it led the model to expect.


def deviations(fitted: Fitted | None, measured: Measured) -> tuple[Floats, list[Finding]]:
    """Each row's, in standard deviations, or NaN; and findings.

    The file may repeat the study's records, carry on from them, or both. A blast that is in both
    counts once, as the file has it.
    """
    found = np.full(len(measured.lines), np.nan)
    if fitted is None:
        return found, []
    if (records := fitted.records) is None or not isinstance(fitted.model, SiteModel):
        return found, [detail("This model cannot tell which readings are unusual.")]
    rows = np.flatnonzero(measured.complete & measured.stated[READING].notna())
    if not len(rows):
        return found, []
    new = Records(
        records.schema,
        measured.X[records.schema.inputs].iloc[rows].reset_index(drop=True),
        measured.stated[READING].to_numpy()[rows],
        measured.blasts[rows] + records.groups.max() + 1,
        rows,
        rows,
        measured.source,
        censoring=measured.stated[SIDE].to_numpy(dtype=int)[rows],
        days=measured.days[rows],
    )
    history = merge_in_time(records, new, _reading)
    scores, is_new = _scores(fitted, history), history.groups > records.groups.max()
    found[history.lines[is_new]] = scores[is_new]
    if unscored := int(np.isnan(found[rows]).sum()):
        text = f"The earliest {unscored:,} readings are not searched for unusual ones."
        return found, [detail(text)]
    return found, []


def own_deviations(fitted: Fitted, records: Records) -> Floats:
    """Those of the study's own records, in their order."""
    as_fired = np.argsort(records.order, kind="stable")
    return _scores(fitted, records.take(as_fired))[np.argsort(as_fired)]


def _scores(fitted: Fitted, history: Records) -> Floats:
    assert isinstance(fitted.model, SiteModel)
    return fitted.model.scores(replace(history, X=site_of(fitted).with_usable_designs(history.X)))


def _reading(records: Records) -> pd.DataFrame:
    scale = LogScale(records.schema)
    return pd.DataFrame(np.column_stack([scale.shots(records.X), scale.level(records.y)]))
