"""Judges each reading against its limit, and against what the earlier blasts led us to expect.

`rows` here are those of `Measured`, with a `receptor` each. A reading that seems to meet its limit
is still marked undecided if there is a reason to distrust it, and its `why` gives the reason.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.check.measured import Measured
from studies.blasting.fitted import FittedSite
from studies.blasting.limits.columns import COMPLIES, EXCEEDS, UNDECIDED, compare, with_own_limits
from studies.blasting.limits.limit import Limit, is_weighted
from studies.blasting.model.scale import LogScale
from studies.blasting.model.site_model import SiteModel
from studies.blasting.policy import ASSUMED_FREQUENCY
from studies.blasting.receptors import blank_limit
from studies.findings import (
    Ambiguity,
    Decisions,
    Finding,
    at_level,
    caution,
    detail,
    name_lines,
    open_point,
)
from studies.records.records import Records, Schema, merge_in_time
from studies.records.results import LEFT_OUT
from wrf.typing import Bools, Floats

NO_LIMIT, NO_READING = "no limit", "no reading"
NOT_TRIGGERED = "the seismograph was not triggered"
_MAY_BE_WEIGHTED = "the reading may be weighted already"
_NO_ROW_LIMIT, _NO_RECEPTOR_LIMIT = "the row's limit is blank", "the receptor has no limit"
_FAR_BELOW = "the reading is far below what was expected"

_UNTRIGGERED = Ambiguity("column", "airblast where there was no trigger", ("under the limit",))
_SHARE_COLUMNS = ["receptor", "year", "limit", "required", "blasts", "over", "undecided", "met"]


def judge(
    rows: pd.DataFrame,
    asked: Limit,
    by_receptor: dict[str, Limit],
    heading: str,
    schema: Schema,
    decisions: Decisions,
) -> tuple[pd.DataFrame, dict[str, Limit]]:
    """The rows with `limit`, `limit_name`, `status`, `strict_status` and `why`; and the limits.

    A row must meet the limit that was `asked`, its own and its receptor's. If the `heading` does
    not say whether the readings are weighted by frequency, they must comply either way.
    """
    receptors = rows["receptor"].where(rows["receptor"].isin(list(by_receptor)), "")
    groups = [
        (by_receptor[name].joined(limit) if name else limit, own[positions])
        for limit, own in with_own_limits(asked, rows["own_limit"], schema)
        for name, positions in receptors.iloc[own]
        .groupby(receptors.to_numpy()[own])
        .indices.items()
    ]

    def judged_as(weighted: bool) -> pd.DataFrame:
        parts = (_judged(rows.iloc[own], replace(each, weighted=weighted)) for each, own in groups)
        return pd.concat(parts).sort_index()

    said = _weighting(heading).meaning(decisions)
    weighted = is_weighted(heading) if said is None else said == "already weighted"
    judged = judged_as(bool(weighted))
    if weighted is None and any(each.when_weighted for one, _ in groups for each in one.clauses):
        differs = (judged["status"] == COMPLIES) & (judged_as(True)["status"] != COMPLIES)
        mark_undecided(judged, differs, _MAY_BE_WEIGHTED)
    return judged, {_full_name(each): replace(each, weighted=bool(weighted)) for each, _ in groups}


def statuses(rows: pd.DataFrame, limit: Limit) -> np.ndarray:
    """How each row stands to one limit. A limit on the vector sum also counts the row's sum."""
    values, readings, sides = _values(rows, limit), rows["reading"], rows["side"].to_numpy()
    found = compare(readings.to_numpy(), sides, values)
    if (on_sums := limit.only(lambda clause: clause.measure == "vector sum")).clauses:
        sums, allowed = rows["vector_sum"].to_numpy(), _values(rows, on_sums)
        highest = np.where(np.isnan(sums), np.sqrt(3) * readings, sums)  # if all three are equal
        found[(found == COMPLIES) & (compare(highest, sides, allowed) != COMPLIES)] = UNDECIDED
        found[compare(sums, np.zeros(len(sums)), allowed) == EXCEEDS] = EXCEEDS
    found[np.isinf(values)] = NO_LIMIT
    found[(rows["written"] == "").to_numpy() & (sides == 0)] = NO_READING
    return found


def mark_undecided(rows: pd.DataFrame, chosen: Bools | pd.Series, why: str | np.ndarray) -> None:
    """Mark the chosen rows in place. A row that is undecided already keeps its first reason."""
    rows["why"] = np.where(chosen & (rows["why"] == ""), why, rows["why"]).astype(object)
    rows.loc[chosen & (rows["status"] != NO_READING), ["status", "strict_status"]] = UNDECIDED


def mark_distrusted(
    rows: pd.DataFrame, measured: Measured, scale: LogScale, decisions: Decisions
) -> None:
    """Mark the complying readings that have an open point, are left out, or are far too low."""
    lines = [line for point in at_level(measured.findings, "open") for line in point.lines]
    left_out = [
        blast for each in decisions.on("rows") if each.means == LEFT_OUT for blast in each.covers
    ]
    is_vouched = pd.notna(np.array(_too_low(scale).meanings_for(decisions, rows["blast_name"])))
    reasons = {
        "the row is in doubt": rows["line"].isin(lines),
        "readings of the blast are left out of the records": rows["blast_name"].isin(left_out),
        _FAR_BELOW: (rows["deviations"] < -policy.FAR_BELOW_EXPECTED) & ~is_vouched,
    }
    for why, chosen in reasons.items():
        mark_undecided(rows, chosen & (rows["status"] == COMPLIES), why)

    # A seismograph whose geophone was not triggered keeps no airblast either.
    is_quiet = (rows["why"] == NO_READING) & rows["untriggered"]
    if is_quiet.any() and _UNTRIGGERED.meaning(decisions):
        rows.loc[is_quiet, ["status", "strict_status", "why"]] = COMPLIES, COMPLIES, ""
    else:
        rows.loc[is_quiet, "why"] = NOT_TRIGGERED


def mark_blank_limits(rows: pd.DataFrame, required: dict[str, Limit], decisions: Decisions) -> None:
    """Mark the readings that an empty cell may have saved from a breach.

    `required` has the limits of the receptors that are all expected to have one.
    """
    is_blank, names = rows["own_limit"] == "", rows["receptor"]
    passes = rows["status"].isin([COMPLIES, NO_LIMIT])
    usual = rows["limit"].mask(is_blank).groupby(names).transform("min")
    mark_undecided(rows, passes & is_blank & (rows["reading"] > usual), _NO_ROW_LIMIT)
    unlimited = [
        name
        for name, limit in required.items()
        if not limit.clauses and not blank_limit("vibration", name).meaning(decisions)
    ]
    if (is_free := names.isin(unlimited) & (rows["status"] == NO_LIMIT)).any():
        strictest = Limit(tuple(clause for limit in required.values() for clause in limit.clauses))
        would_break = np.isin(statuses(rows, strictest), [EXCEEDS, UNDECIDED])
        mark_undecided(rows, is_free & would_break, _NO_RECEPTOR_LIMIT)


def shares(rows: pd.DataFrame, limits: dict[str, Limit], years: pd.Series) -> pd.DataFrame:
    """For each receptor and year, how many blasts are over a limit that only most must meet."""
    table, limited = [], rows.assign(year=years)[rows["limit"].notna()]
    for (receptor, year, name), own in limited.groupby(["receptor", "year", "limit_name"]):
        for clause in dict.fromkeys(each for each in limits[name].clauses if each.share < 1):
            alone, is_judged = replace(limits[name], clauses=(clause,)), own["why"] == ""
            over = set(own["group"][is_judged & (statuses(own, alone) == EXCEEDS)])
            unmet, blasts = over | set(own["group"][~is_judged]), own["group"].nunique()
            allowed = (1 - clause.share) * blasts + 1e-9
            status = COMPLIES if len(unmet) <= allowed else UNDECIDED
            status = EXCEEDS if len(over) > allowed else status
            counts = (blasts, len(over), len(unmet - over), 1 - len(unmet) / blasts)
            table.append((receptor, year, _values(own, alone).min(), clause.share, *counts, status))
    return pd.DataFrame(table, columns=[*_SHARE_COLUMNS, "status"])


def on_limits(rows: pd.DataFrame, limits: dict[str, Limit], meaning: str | None) -> list[Finding]:
    """The limits' sources and conditions, and the readings that were judged without a frequency."""
    if meaning == "largest" and rows["vector_sum"].notna().any():
        meaning = None  # a limit on the vector sum was judged by the sheet's own sums
    found = [finding for each in limits.values() for finding in each.findings(meaning)]
    found += [finding for each in limits.values() for finding in each.conditions]
    curves = [name for name, each in limits.items() if each.depends_on_frequency]
    is_assumed = rows["limit_name"].isin(curves) & rows["frequency"].isna()
    if len(lines := rows["line"][is_assumed & (rows["side"] >= 0)]):
        text = f"Readings with no frequency, judged at {ASSUMED_FREQUENCY:g} Hz: {len(lines):,}."
        found.append(caution(text, lines))
    return found


def on_undecided(rows: pd.DataFrame, heading: str, scale: LogScale) -> list[Finding]:
    """The open points that settle what this module marked undecided."""
    found, by_reason = [], dict(list(rows.groupby("why")))
    if (own := by_reason.get(_MAY_BE_WEIGHTED)) is not None:
        text = (
            f"'{heading}' does not say whether it is already weighted by frequency. If it is, the "
            f"limit is broken on {name_lines(own['line'])}."
        )
        found.append(_weighting(heading).ask(text, own["line"]))
    if (own := by_reason.get(_FAR_BELOW)) is not None:
        text = (
            f"The {scale.quantity} on {name_lines(own['line'])} is far below what the earlier "
            "blasts predict. It may be mistyped or in another unit, or the instrument may have "
            "failed."
        )
        found.append(_too_low(scale).ask(text, own["line"], own["blast_name"]))
    if (own := by_reason.get(_NO_ROW_LIMIT)) is not None:
        text = (
            f"The limit is blank on {name_lines(own['line'])}, unlike on that monitor's other "
            "rows. Write it in the sheet."
        )
        found.append(open_point(text, own["line"]))
    for name, own in rows[rows["why"] == _NO_RECEPTOR_LIMIT].groupby("receptor"):
        text = (
            f"The receptors give {name} no limit on vibration, and its reading on "
            f"{name_lines(own['line'])} would break another's."
        )
        found.append(blank_limit("vibration", str(name)).ask(text, own["line"]))
    return found


def on_untriggered(rows: pd.DataFrame) -> list[Finding]:
    lines = rows["line"][rows["why"] == NOT_TRIGGERED]
    text = (
        f"On {name_lines(lines)} the seismograph was not triggered, and has no airblast. That "
        "shows it to be under the limit only if the microphone is a trigger too."
    )
    return [_UNTRIGGERED.ask(text, lines)] if len(lines) else []


def deviations(fitted: FittedSite | None, measured: Measured) -> tuple[Floats, list[Finding]]:
    """Each reading's error in standard deviations, as predicted from the earlier blasts; or NaN.

    The sheet may repeat the study's records, carry on from them, or both. A blast that is in both
    counts once, as the sheet has it.
    """
    rows, found = measured.rows, np.full(len(measured.rows), np.nan)
    if fitted is None:
        return found, []
    if (records := fitted.records) is None:
        return found, [detail("This model cannot tell which readings are unusual.")]
    if not len(usable := np.flatnonzero(rows["has_shot"] & rows["reading"].notna())):
        return found, []
    new = Records(
        records.schema,
        measured.X[records.schema.inputs].iloc[usable].reset_index(drop=True),
        rows["reading"].to_numpy()[usable],
        rows["group"].to_numpy()[usable] + records.groups.max() + 1,
        usable,
        usable,
        measured.source,
        censoring=rows["side"].to_numpy(dtype=int)[usable],
        days=measured.times[usable],
    )
    history = merge_in_time(records, new, _shots_and_readings)
    is_new = history.groups > records.groups.max()
    found[history.lines[is_new]] = sequential_errors(fitted, history)[is_new]
    unscored = np.isnan(found[usable]).sum()
    text = f"The earliest {unscored:,} readings are not searched for unusual ones."
    return found, [detail(text)] if unscored else []


def sequential_errors(fitted: FittedSite, history: Records) -> Floats:
    """The `deviations` of records that are in the order of firing."""
    assert isinstance(fitted.model, SiteModel)  # every study that keeps records has one
    return fitted.model.scores(replace(history, X=fitted.with_usable_designs(history.X)))


def _judged(rows: pd.DataFrame, limit: Limit) -> pd.DataFrame:
    rows = rows.assign(frequency=rows["frequency"].fillna(limit.frequency or np.nan))
    values, found = _values(rows, limit), statuses(rows, limit)
    reasons = {
        NO_READING: (found == NO_READING) & np.isfinite(values),
        "": found != UNDECIDED,
        "the reading is only a bound": rows["side"] != 0,
        "the reading is no number": rows["reading"].isna(),
    }
    otherwise = "the limit is for the vector sum, which may be over it"
    return rows.assign(
        limit=np.where(np.isfinite(values), values, np.nan),
        limit_name=_full_name(limit),
        status=found,
        strict_status=statuses(rows, limit.only(lambda clause: clause.share == 1)),
        why=np.select(list(reasons.values()), list(reasons), otherwise).astype(object),
    )


def _values(rows: pd.DataFrame, limit: Limit) -> Floats:
    return limit.at(rows["distance"].to_numpy(), rows["frequency"].to_numpy())


def _full_name(limit: Limit) -> str:
    """The limit's name, with the share of blasts after each number that has one."""
    names = (
        each.name if each.share == 1 or each.source else f"{each.name} for {each.share:.0%}"
        for each in limit.clauses
    )
    return " and ".join(dict.fromkeys(names))


def _weighting(heading: str) -> Ambiguity:
    return Ambiguity("column", heading, ("already weighted", "not weighted"))


def _too_low(scale: LogScale) -> Ambiguity:
    subject = f"{scale.quantity} far below what was expected"
    return Ambiguity("rows", subject, ("true readings",), ("true readings",))


def _shots_and_readings(records: Records) -> pd.DataFrame:
    scale = LogScale(records.schema)
    return pd.DataFrame(np.column_stack([scale.shots(records.X), scale.level(records.y)]))
