"""Judges each reading against its limit, and against what the earlier blasts led us to expect.

`rows` here are `Measured.rows`, with a `receptor` each. A reading that seems to meet its limit is
still marked undecided if there is a reason to distrust it, and its `why` gives the reason. An open
point is a question that the user must settle before the limits can count as met.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.check.measured import Measured
from studies.blasting.fitted import FittedSite
from studies.blasting.limits.columns import (
    COMPLIES,
    EXCEEDS,
    UNDECIDED,
    compliance_status,
    group_by_row_limit,
)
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

# Values of a row's `status` or `why`.
NO_LIMIT = "no limit"
NO_READING = "no reading"
NOT_TRIGGERED = "the seismograph was not triggered"
_MAY_BE_WEIGHTED = "the reading may be weighted already"
_NO_ROW_LIMIT = "the row's limit is blank"
_NO_RECEPTOR_LIMIT = "the receptor has no limit"
_FAR_BELOW = "the reading is far below what was expected"

_UNTRIGGERED_QUESTION = Ambiguity(
    "column", "airblast where there was no trigger", ("under the limit",)
)
_SHARE_COLUMNS = ["receptor", "year", "limit", "required", "blasts", "over", "undecided", "met"]


def judge(
    rows: pd.DataFrame,
    common_limit: Limit,
    by_receptor: dict[str, Limit],
    heading: str,
    schema: Schema,
    decisions: Decisions,
) -> tuple[pd.DataFrame, dict[str, Limit]]:
    """The rows with `limit`, `limit_name`, `status`, `strict_status` and `why`; and the limits.

    A row must meet the `common_limit`, the limit in its own cell, and its receptor's. If the
    `heading` does not say whether the readings are weighted by frequency, they must comply either
    way. The limits are returned by their names.
    """
    receptors = rows["receptor"].where(rows["receptor"].isin(list(by_receptor)), "")
    groups = [
        (by_receptor[name].joined(limit) if name else limit, indices[within_group])
        for limit, indices in group_by_row_limit(common_limit, rows["row_limit"], schema)
        for name, within_group in receptors.iloc[indices]
        .groupby(receptors.to_numpy()[indices])
        .indices.items()
    ]

    def judged_as(weighted: bool) -> pd.DataFrame:
        parts = (
            _judged(rows.iloc[indices], replace(each, weighted=weighted))
            for each, indices in groups
        )
        return pd.concat(parts).sort_index()

    user_reply = _weighting_question(heading).meaning(decisions)
    weighted = is_weighted(heading) if user_reply is None else user_reply == "already weighted"
    judged_rows = judged_as(bool(weighted))
    if weighted is None and any(
        each.when_weighted for group_limit, _ in groups for each in group_limit.clauses
    ):
        depends_on_weighting = (judged_rows["status"] == COMPLIES) & (
            judged_as(True)["status"] != COMPLIES
        )
        mark_undecided(judged_rows, depends_on_weighting, _MAY_BE_WEIGHTED)
    return judged_rows, {
        _full_name(each): replace(each, weighted=bool(weighted)) for each, _ in groups
    }


def statuses(rows: pd.DataFrame, limit: Limit) -> np.ndarray:
    """Each row's status under one limit. A limit on the vector sum also tests the row's sum."""
    values = _limit_values(rows, limit)
    readings = rows["reading"]
    censoring = rows["side"].to_numpy()
    row_statuses = compliance_status(readings.to_numpy(), censoring, values)
    if (sum_limit := limit.only(lambda clause: clause.measure == "vector sum")).clauses:
        sums, sum_limit_values = rows["vector_sum"].to_numpy(), _limit_values(rows, sum_limit)
        # An unknown vector sum is at most √3 times the largest component.
        highest_sums = np.where(np.isnan(sums), np.sqrt(3) * readings, sums)
        row_statuses[
            (row_statuses == COMPLIES)
            & (compliance_status(highest_sums, censoring, sum_limit_values) != COMPLIES)
        ] = UNDECIDED
        row_statuses[compliance_status(sums, np.zeros(len(sums)), sum_limit_values) == EXCEEDS] = (
            EXCEEDS
        )
    row_statuses[np.isinf(values)] = NO_LIMIT
    row_statuses[(rows["written"] == "").to_numpy() & (censoring == 0)] = NO_READING
    return row_statuses


def mark_undecided(rows: pd.DataFrame, is_chosen: Bools | pd.Series, why: str | np.ndarray) -> None:
    """Mark the chosen rows in place. A row that is undecided already keeps its first reason."""
    rows["why"] = np.where(is_chosen & (rows["why"] == ""), why, rows["why"]).astype(object)
    rows.loc[is_chosen & (rows["status"] != NO_READING), ["status", "strict_status"]] = UNDECIDED


def mark_distrusted(
    rows: pd.DataFrame, measured: Measured, scale: LogScale, decisions: Decisions
) -> None:
    """Mark the complying readings that have an open point, are left out, or are far too low."""
    open_lines = [line for point in at_level(measured.findings, "open") for line in point.lines]
    blasts_left_out = [
        blast for each in decisions.on("rows") if each.means == LEFT_OUT for blast in each.covers
    ]
    is_confirmed = pd.notna(
        np.array(_too_low_question(scale).meanings_for(decisions, rows["blast_name"]))
    )
    reasons = {
        "the row is in doubt": rows["line"].isin(open_lines),
        "readings of the blast are left out of the records": rows["blast_name"].isin(
            blasts_left_out
        ),
        _FAR_BELOW: (rows["deviations"] < -policy.FAR_BELOW_EXPECTED) & ~is_confirmed,
    }
    for why, has_reason in reasons.items():
        mark_undecided(rows, has_reason & (rows["status"] == COMPLIES), why)

    # A seismograph whose geophone was not triggered keeps no airblast either.
    is_untriggered = (rows["why"] == NO_READING) & rows["untriggered"]
    if is_untriggered.any() and _UNTRIGGERED_QUESTION.meaning(decisions):
        rows.loc[is_untriggered, ["status", "strict_status", "why"]] = COMPLIES, COMPLIES, ""
    else:
        rows.loc[is_untriggered, "why"] = NOT_TRIGGERED


def mark_blank_limits(
    rows: pd.DataFrame, receptor_limits: dict[str, Limit], decisions: Decisions
) -> None:
    """Mark as undecided the readings that may pass only because a limit's cell was left empty.

    `receptor_limits` has each receptor's limit, or is empty if receptors need not all have one.
    """
    is_blank, names = rows["row_limit"] == "", rows["receptor"]
    passes = rows["status"].isin([COMPLIES, NO_LIMIT])
    lowest_stated_limit = rows["limit"].mask(is_blank).groupby(names).transform("min")
    mark_undecided(rows, passes & is_blank & (rows["reading"] > lowest_stated_limit), _NO_ROW_LIMIT)
    receptors_without_limit = [
        name
        for name, limit in receptor_limits.items()
        if not limit.clauses and not blank_limit("vibration", name).meaning(decisions)
    ]
    if (lacks_limit := names.isin(receptors_without_limit) & (rows["status"] == NO_LIMIT)).any():
        strictest = Limit(
            tuple(clause for limit in receptor_limits.values() for clause in limit.clauses)
        )
        would_break = np.isin(statuses(rows, strictest), [EXCEEDS, UNDECIDED])
        mark_undecided(rows, lacks_limit & would_break, _NO_RECEPTOR_LIMIT)


def shares(rows: pd.DataFrame, limits: dict[str, Limit], years: pd.Series) -> pd.DataFrame:
    """By receptor and year, the blasts over a limit that only a given share of blasts must meet."""
    table, limited_rows = [], rows.assign(year=years)[rows["limit"].notna()]
    groups = limited_rows.groupby(["receptor", "year", "limit_name"])
    for (receptor, year, name), group_rows in groups:
        for clause in dict.fromkeys(each for each in limits[name].clauses if each.share < 1):
            clause_limit = replace(limits[name], clauses=(clause,))
            is_judged = group_rows["why"] == ""
            blasts_over = set(
                group_rows["group"][is_judged & (statuses(group_rows, clause_limit) == EXCEEDS)]
            )
            blasts_not_met = blasts_over | set(group_rows["group"][~is_judged])
            blasts = group_rows["group"].nunique()
            allowed_count = (1 - clause.share) * blasts + 1e-9
            status = COMPLIES if len(blasts_not_met) <= allowed_count else UNDECIDED
            status = EXCEEDS if len(blasts_over) > allowed_count else status
            counts = (
                blasts,
                len(blasts_over),
                len(blasts_not_met - blasts_over),
                1 - len(blasts_not_met) / blasts,
            )
            table.append(
                (
                    receptor,
                    year,
                    _limit_values(group_rows, clause_limit).min(),
                    clause.share,
                    *counts,
                    status,
                )
            )
    return pd.DataFrame(table, columns=[*_SHARE_COLUMNS, "status"])


def limit_findings(
    rows: pd.DataFrame, limits: dict[str, Limit], measure: str | None
) -> list[Finding]:
    """The limits' sources and conditions, and the readings that were judged without a frequency."""
    if measure == "largest" and rows["vector_sum"].notna().any():
        measure = None  # a limit on the vector sum was judged by the sheet's own sums
    findings = [finding for each in limits.values() for finding in each.findings(measure)]
    findings += [finding for each in limits.values() for finding in each.conditions]
    frequency_dependent = [name for name, each in limits.items() if each.depends_on_frequency]
    is_assumed = rows["limit_name"].isin(frequency_dependent) & rows["frequency"].isna()
    if len(lines := rows["line"][is_assumed & (rows["side"] >= 0)]):
        text = f"Readings with no frequency, judged at {ASSUMED_FREQUENCY:g} Hz: {len(lines):,}."
        findings.append(caution(text, lines))
    return findings


def undecided_findings(rows: pd.DataFrame, heading: str, scale: LogScale) -> list[Finding]:
    """The open points whose answers would decide the rows that this module marked undecided."""
    open_points, by_reason = [], dict(list(rows.groupby("why")))
    if (marked_rows := by_reason.get(_MAY_BE_WEIGHTED)) is not None:
        text = (
            f"'{heading}' does not say whether it is already weighted by frequency. If it is, the "
            f"limit is broken on {name_lines(marked_rows['line'])}."
        )
        open_points.append(_weighting_question(heading).ask(text, marked_rows["line"]))
    if (marked_rows := by_reason.get(_FAR_BELOW)) is not None:
        text = (
            f"The {scale.quantity} on {name_lines(marked_rows['line'])} is far below what the "
            "earlier blasts predict. It may be mistyped or in another unit, or the instrument may "
            "have failed."
        )
        open_points.append(
            _too_low_question(scale).ask(text, marked_rows["line"], marked_rows["blast_name"])
        )
    if (marked_rows := by_reason.get(_NO_ROW_LIMIT)) is not None:
        text = (
            f"The limit is blank on {name_lines(marked_rows['line'])}, unlike on that monitor's "
            "other rows. Write it in the sheet."
        )
        open_points.append(open_point(text, marked_rows["line"]))
    for name, marked_rows in rows[rows["why"] == _NO_RECEPTOR_LIMIT].groupby("receptor"):
        text = (
            f"The receptors give {name} no limit on vibration, and its reading on "
            f"{name_lines(marked_rows['line'])} would break another's."
        )
        open_points.append(blank_limit("vibration", str(name)).ask(text, marked_rows["line"]))
    return open_points


def untriggered_findings(rows: pd.DataFrame) -> list[Finding]:
    lines = rows["line"][rows["why"] == NOT_TRIGGERED]
    text = (
        f"On {name_lines(lines)} the seismograph was not triggered, and has no airblast. That "
        "shows it to be under the limit only if the microphone is a trigger too."
    )
    return [_UNTRIGGERED_QUESTION.ask(text, lines)] if len(lines) else []


def deviations(fitted: FittedSite | None, measured: Measured) -> tuple[Floats, list[Finding]]:
    """Each reading's error in standard deviations, as predicted from the earlier blasts; or NaN.

    The sheet may repeat the study's records, carry on from them, or both. A blast that is in both
    counts once, as the sheet has it.
    """
    rows, z_scores = measured.rows, np.full(len(measured.rows), np.nan)
    if fitted is None:
        return z_scores, []
    if (records := fitted.records) is None:
        return z_scores, [detail("This model cannot tell which readings are unusual.")]
    if not len(usable_rows := np.flatnonzero(rows["has_shot"] & rows["reading"].notna())):
        return z_scores, []
    sheet_records = Records(
        records.schema,
        measured.X[records.schema.inputs].iloc[usable_rows].reset_index(drop=True),
        rows["reading"].to_numpy()[usable_rows],
        rows["group"].to_numpy()[usable_rows] + records.groups.max() + 1,
        usable_rows,
        usable_rows,
        measured.source,
        censoring=rows["side"].to_numpy(dtype=int)[usable_rows],
        days=measured.times[usable_rows],
    )
    history = merge_in_time(records, sheet_records, _shots_and_readings)
    is_new = history.groups > records.groups.max()
    z_scores[history.lines[is_new]] = sequential_errors(fitted, history)[is_new]
    unscored_count = np.isnan(z_scores[usable_rows]).sum()
    text = f"The earliest {unscored_count:,} readings are not searched for unusual ones."
    return z_scores, [detail(text)] if unscored_count else []


def sequential_errors(fitted: FittedSite, history: Records) -> Floats:
    """The `deviations` of records that are in the order of firing."""
    assert isinstance(fitted.model, SiteModel)  # every study that keeps records has one
    return fitted.model.scores(replace(history, X=fitted.with_usable_designs(history.X)))


def _judged(rows: pd.DataFrame, limit: Limit) -> pd.DataFrame:
    """The rows with the columns of `judge`, under a single limit."""
    rows = rows.assign(frequency=rows["frequency"].fillna(limit.frequency or np.nan))
    values, row_statuses = _limit_values(rows, limit), statuses(rows, limit)
    reasons = {
        NO_READING: (row_statuses == NO_READING) & np.isfinite(values),
        "": row_statuses != UNDECIDED,
        "the reading is only a bound": rows["side"] != 0,
        "the reading is no number": rows["reading"].isna(),
    }
    default_reason = "the limit is for the vector sum, which may be over it"
    return rows.assign(
        limit=np.where(np.isfinite(values), values, np.nan),
        limit_name=_full_name(limit),
        status=row_statuses,
        strict_status=statuses(rows, limit.only(lambda clause: clause.share == 1)),
        why=np.select(list(reasons.values()), list(reasons), default_reason).astype(object),
    )


def _limit_values(rows: pd.DataFrame, limit: Limit) -> Floats:
    return limit.at(rows["distance"].to_numpy(), rows["frequency"].to_numpy())


def _full_name(limit: Limit) -> str:
    """The limit's name, with the share of blasts after each number that has one."""
    names = (
        each.name if each.share == 1 or each.source else f"{each.name} for {each.share:.0%}"
        for each in limit.clauses
    )
    return " and ".join(dict.fromkeys(names))


def _weighting_question(heading: str) -> Ambiguity:
    return Ambiguity("column", heading, ("already weighted", "not weighted"))


def _too_low_question(scale: LogScale) -> Ambiguity:
    subject = f"{scale.quantity} far below what was expected"
    return Ambiguity("rows", subject, ("true readings",), ("true readings",))


def _shots_and_readings(records: Records) -> pd.DataFrame:
    scale = LogScale(records.schema)
    return pd.DataFrame(np.column_stack([scale.shots(records.X), scale.level(records.y)]))
