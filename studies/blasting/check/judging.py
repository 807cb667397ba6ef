"""Judges each reading against its limit, and against what the earlier blasts led us to expect.

`rows` has a row for each reading. Its `group` is the index of its blast, `written` is its cell's
text, `row_limit` is the limit in its row of the sheet, and `censoring` is −1 below the trigger, +1
if the true value may be higher, and else 0. A reading that seems to meet its limit is still marked
undecided if there is a reason to distrust it, and its `why` gives the reason. An open point is a
question that the user must settle, by a decision in site.toml, before the limits can count as met.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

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
    group_by_limit,
)
from studies.blasting.limits.limit import TOLERANCE, Limit, is_weighted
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
    folded,
    name_lines,
)
from studies.records.records import Records, Schema, merge_in_time
from studies.records.results import LEFT_OUT
from wrf.typing import Bools, Floats

# Values of a row's `status` or `why`.
NO_LIMIT = "no limit"
NO_READING = "no reading"
NOT_TRIGGERED = "the seismograph was not triggered"
_MAY_BE_WEIGHTED = "the reading may be weighted already"
_NO_RECEPTOR_LIMIT = "the receptor has no limit"
_FAR_BELOW = "the reading is far below what was expected"

_UNTRIGGERED_QUESTION = Ambiguity(
    "column", "airblast where there was no trigger", ("under the limit",)
)
_SHARE_COLUMNS = ["receptor", "year", "limit", "required", "blasts", "over", "undecided", "met"]
"""`required` and `met` are fractions of the blasts. `blasts`, `over` and `undecided` are counts."""


def judge(
    rows: pd.DataFrame,
    common_limit: Limit,
    receptor_limits: dict[str, Limit],
    heading: str,
    schema: Schema,
    decisions: Decisions,
) -> tuple[pd.DataFrame, dict[str, Limit]]:
    """The rows with `limit`, `limit_name`, `status`, `strict_status` and `why`; and the limits.

    The limits are keyed by `limit_name`. `strict_status` ignores those that only a share of the
    blasts must meet. If the readings' `heading` does not say whether they are weighted by
    frequency, they must comply either way.
    """
    row_limits, receptors = rows["row_limit"], rows["receptor"]
    by_limit = list(group_by_limit(common_limit, row_limits, receptors, receptor_limits, schema))

    def judged_as(weighted: bool) -> pd.DataFrame:
        return pd.concat(
            _judged(rows.iloc[indices], replace(limit, weighted=weighted))
            for limit, indices in by_limit
        ).sort_index()

    decision = _weighting_question(heading).meaning(decisions)
    # This is None if neither the heading nor the user says.
    weighted = is_weighted(heading) if decision is None else decision == "already weighted"
    judged = judged_as(bool(weighted))
    limits = [replace(limit, weighted=bool(weighted)) for limit, _ in by_limit]
    depends_on_weighting = any(each.limit_if_weighted for limit in limits for each in limit.clauses)
    if weighted is None and depends_on_weighting:
        may_exceed = (judged["status"] == COMPLIES) & (judged_as(True)["status"] != COMPLIES)
        mark_undecided(judged, may_exceed, _MAY_BE_WEIGHTED)
    return judged, {_full_name(limit): limit for limit in limits}


def statuses(rows: pd.DataFrame, limit: Limit) -> np.ndarray:
    """Each row's status under one limit. A limit on the vector sum also tests the row's sum."""
    readings, censoring = rows["reading"].to_numpy(), rows["censoring"].to_numpy()
    limit_values = _limit_values(rows, limit)
    row_statuses = compliance_status(readings, censoring, limit_values)
    if (sum_limit := limit.only(lambda clause: clause.measure == "vector sum")).clauses:
        sums, sum_limits = rows["vector_sum"].to_numpy(), _limit_values(rows, sum_limit)
        # An unknown vector sum is at most √3 times the largest component.
        highest_sums = np.where(np.isnan(sums), np.sqrt(3) * readings, sums)
        may_be_over = compliance_status(highest_sums, censoring, sum_limits) != COMPLIES
        row_statuses[may_be_over & (row_statuses == COMPLIES)] = UNDECIDED
        is_sum_over = compliance_status(sums, np.zeros(len(sums)), sum_limits) == EXCEEDS
        row_statuses[is_sum_over] = EXCEEDS
    row_statuses[np.isinf(limit_values)] = NO_LIMIT
    row_statuses[(rows["written"] == "").to_numpy() & (censoring == 0)] = NO_READING
    return row_statuses


def mark_undecided(rows: pd.DataFrame, mask: Bools | pd.Series, why: str | np.ndarray) -> None:
    """Mark the rows of `mask` in place. A row that is undecided already keeps its first reason."""
    rows["why"] = np.where(mask & (rows["why"] == ""), why, rows["why"]).astype(object)
    rows.loc[mask & (rows["status"] != NO_READING), ["status", "strict_status"]] = UNDECIDED


def mark_distrusted(
    rows: pd.DataFrame, measured: Measured, scale: LogScale, decisions: Decisions
) -> None:
    """Mark as undecided the complying readings that have an open point, are of a blast that the
    user left out, or are far too low. A row with no airblast because its seismograph was not
    triggered gets that as its `why`, or complies if the user has so decided.
    """
    open_lines = [line for point in at_level(measured.findings, "open") for line in point.lines]
    left_out = [each for each in decisions.on("rows") if folded(each.means) == LEFT_OUT]
    blasts_left_out = [folded(blast) for decision in left_out for blast in decision.covers]
    blasts = rows["blast_name"]
    is_left_out = blasts.map(folded).isin(blasts_left_out)
    is_confirmed = pd.notna(_too_low_question(scale).meanings_for(decisions, blasts))
    is_far_below = (rows["deviations"] < -policy.FAR_BELOW_EXPECTED) | rows["is_low_outlier"]
    reasons = {
        "the row is in doubt": rows["line"].isin(open_lines),
        "readings of the blast are left out of the records": is_left_out,
        _FAR_BELOW: is_far_below & ~is_confirmed,
    }
    for why, has_reason in reasons.items():
        mark_undecided(rows, has_reason & (rows["status"] == COMPLIES), why)

    # A seismograph whose geophone was not triggered records no airblast either.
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
    lowest_limits = rows["limit"].mask(is_blank).groupby(names).transform("min").to_numpy()
    readings, censoring = rows["reading"].to_numpy(), rows["censoring"].to_numpy()
    would_comply = compliance_status(readings, censoring, lowest_limits) == COMPLIES
    may_exceed = is_blank & np.isfinite(lowest_limits) & ~would_comply & (rows["status"] != EXCEEDS)
    mark_undecided(rows, may_exceed, "the row's limit is blank, unlike the monitor's others")
    receptors_without_limit = [
        name
        for name, limit in receptor_limits.items()
        if not limit.clauses and not blank_limit("vibration", name).meaning(decisions)
    ]
    lacks_limit = names.isin(receptors_without_limit) & (rows["status"] == NO_LIMIT)
    if lacks_limit.any():
        strictest = reduce(Limit.joined, receptor_limits.values())
        would_exceed = np.isin(statuses(rows, strictest), [EXCEEDS, UNDECIDED])
        mark_undecided(rows, lacks_limit & would_exceed, _NO_RECEPTOR_LIMIT)


def shares(rows: pd.DataFrame, limits: dict[str, Limit], years: pd.Series) -> pd.DataFrame:
    """By receptor and year, the blasts over a limit that only a given share of blasts must meet."""
    table, limited_rows = [], rows.assign(year=years)[rows["limit"].notna()]
    for (receptor, year, name), subset in limited_rows.groupby(["receptor", "year", "limit_name"]):
        blasts, is_unjudged = subset["group"], subset["why"] != ""
        for clause in dict.fromkeys(each for each in limits[name].clauses if each.share < 1):
            limit = replace(limits[name], clauses=(clause,))
            is_over = ~is_unjudged & (statuses(subset, limit) == EXCEEDS)
            n_blasts, n_over = blasts.nunique(), blasts[is_over].nunique()
            n_not_met = blasts[is_over | is_unjudged].nunique()
            n_allowed = (1 - clause.share) * n_blasts + TOLERANCE
            status = UNDECIDED if n_not_met > n_allowed else COMPLIES
            status = EXCEEDS if n_over > n_allowed else status
            requirement = (receptor, year, _limit_values(subset, limit).min(), clause.share)
            counts = (n_blasts, n_over, n_not_met - n_over)
            table.append((*requirement, *counts, 1 - n_not_met / n_blasts, status))
    return pd.DataFrame(table, columns=[*_SHARE_COLUMNS, "status"])


def limit_findings(
    rows: pd.DataFrame, limits: dict[str, Limit], measure: str | None
) -> list[Finding]:
    """The limits' sources and conditions, and the readings that were judged without a frequency.

    `measure` is what the readings are, such as the `largest` component or the `vector sum`.
    """
    if measure == "largest" and rows["vector_sum"].notna().any():
        measure = None  # a limit on the vector sum was judged by the sheet's own sums
    findings = [finding for each in limits.values() for finding in each.findings(measure)]
    findings += [finding for each in limits.values() for finding in each.conditions]
    frequency_dependent = [name for name, each in limits.items() if each.depends_on_frequency]
    lacks_frequency = rows["limit_name"].isin(frequency_dependent) & rows["frequency"].isna()
    if len(lines := rows["line"][lacks_frequency & (rows["censoring"] >= 0)]):
        text = f"Readings with no frequency, judged at {ASSUMED_FREQUENCY:g} Hz: {len(lines):,}."
        findings.append(caution(text, lines))
    return findings


def undecided_findings(
    rows: pd.DataFrame, heading: str, scale: LogScale, is_primary_quantity: bool
) -> Iterator[Finding]:
    """An open point for each `why` of this module that a decision of the user can remove."""
    if len(lines := rows["line"][rows["why"] == _MAY_BE_WEIGHTED]):
        text = (
            f"'{heading}' does not say whether it is already weighted by frequency. If it is, the "
            f"limit is broken on {name_lines(lines)}."
        )
        yield _weighting_question(heading).ask(text, lines)
    if len(lines := rows["line"][rows["why"] == _FAR_BELOW]):
        text = (
            f"The {scale.quantity} on {name_lines(lines)} is far below what the site's records "
            "predict. It may be mistyped or in another unit, or the instrument may have failed."
        )
        yield _too_low_question(scale).ask(text, lines, rows["blast_name"][lines.index])
    for name, lines in rows[rows["why"] == _NO_RECEPTOR_LIMIT].groupby("receptor")["line"]:
        text = (
            f"The receptors give {name} no limit on vibration, and its reading on "
            f"{name_lines(lines)} would break another's."
        )
        yield blank_limit("vibration", str(name)).ask(text, lines)
    if is_primary_quantity and len(lines := rows["line"][rows["why"] == NOT_TRIGGERED]):
        text = (
            f"On {name_lines(lines)} the seismograph was not triggered, and has no airblast. That "
            "shows it to be under the limit only if the microphone is a trigger too."
        )
        yield _UNTRIGGERED_QUESTION.ask(text, lines)


def deviations(fitted: FittedSite | None, measured: Measured) -> tuple[Floats, list[Finding]]:
    """Each reading's z-score against its prediction from the earlier blasts, or NaN; and findings.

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
        lines=usable_rows,  # these map the merged rows back to `rows`
        order=usable_rows,
        source=measured.source,
        censoring=rows["censoring"].to_numpy(dtype=int)[usable_rows],
        days=measured.times[usable_rows],
    )
    trusted_rows = np.flatnonzero(~np.isin(records.lines, fitted.require_site().too_low))
    history = merge_in_time(records.take(trusted_rows), sheet_records, _identifying_values)
    is_new = history.groups > records.groups.max()
    z_scores[history.lines[is_new]] = sequential_z_scores(fitted, history)[is_new]
    unscored_count = np.isnan(z_scores[usable_rows]).sum()
    text = f"The earliest {unscored_count:,} readings are not searched for unusual ones."
    return z_scores, [detail(text)] if unscored_count else []


def are_low_outliers(fitted: FittedSite | None, measured: Measured) -> Bools:
    """Which rows the study leaves out, as far below the law, at monitors that have several.

    Their `deviations` may be small, since a monitor that has read low before is expected to again.
    """
    if fitted is None or fitted.site is None or (records := fitted.records) is None:
        return np.zeros(len(measured.rows), dtype=bool)
    recorded = np.column_stack([records.X[fitted.scale.distance], records.y])
    is_outlier = pd.Series(np.isin(records.lines, fitted.site.too_low))
    locations = fitted.scale.locations(records.X).fillna("").to_numpy()
    outliers = recorded[is_outlier & (is_outlier.groupby(locations).transform("sum") > 1)]
    checked = measured.rows[["distance", "reading"]].to_numpy(dtype=float)
    return pd.MultiIndex.from_arrays(checked.T.round(6)).isin(list(map(tuple, outliers.round(6))))


def sequential_z_scores(fitted: FittedSite, history: Records) -> Floats:
    """Each z-score against the earlier blasts' prediction, for records in the order of firing."""
    assert isinstance(fitted.model, SiteModel)  # every study that keeps records has one
    return fitted.model.scores(replace(history, X=fitted.with_usable_designs(history.X)))


def _judged(rows: pd.DataFrame, limit: Limit) -> pd.DataFrame:
    """The rows with the columns of `judge`, under a single limit."""
    rows = rows.assign(frequency=rows["frequency"].fillna(limit.frequency or np.nan))
    limit_values, row_statuses = _limit_values(rows, limit), statuses(rows, limit)
    reasons = {  # the first that applies is the row's `why`
        NO_READING: (row_statuses == NO_READING) & np.isfinite(limit_values),
        "": row_statuses != UNDECIDED,
        "the reading is only a bound": rows["censoring"] != 0,
        "the reading is no number": rows["reading"].isna(),
    }
    default_reason = "the limit is for the vector sum, which may be over it"
    return rows.assign(
        limit=np.where(np.isfinite(limit_values), limit_values, np.nan),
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
        each.name if each.share == 1 or each.source else f"{each.name} for {each.share * 100:g}%"
        for each in limit.clauses
    )
    return " and ".join(dict.fromkeys(names))


def _weighting_question(heading: str) -> Ambiguity:
    return Ambiguity("column", heading, ("already weighted", "not weighted"))


def _too_low_question(scale: LogScale) -> Ambiguity:
    subject = f"{scale.quantity} far below what was expected"
    return Ambiguity("rows", subject, ("true readings",), ("true readings",))


def _identifying_values(records: Records) -> pd.DataFrame:
    """The log distance, charge and reading. Rows that agree in these are the same reading."""
    scale = LogScale(records.schema)
    return pd.DataFrame(
        np.column_stack([scale.log_distance_and_charge(records.X), scale.to_log(records.y)])
    )
