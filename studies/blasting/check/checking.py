"""A sheet of readings against their limits. "Met" needs every row judged, and none missing."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from studies.answers.amounts import missing_unit_notes
from studies.blasting.check import judging, monitors
from studies.blasting.check import judging as doubts
from studies.blasting.check.answer import NOT_TRIGGERED, Compliance
from studies.blasting.check.judging import deviations, undecide
from studies.blasting.check.measured import (
    SWAPPED,
    UNDATED,
    UNLIKE_ITS_BLAST,
    Day,
    Measured,
    NoReadingsError,
    Period,
    as_dates,
    days_of,
    place_rows,
    read_measured,
    read_schema,
)
from studies.blasting.fitted import Fitted
from studies.blasting.limits.limit import Limit
from studies.blasting.limits.reading import Limits, OneLimit, by_quantity, read_limit
from studies.blasting.limits.reading import listed as listed_limits
from studies.blasting.limits.stated import EXCEEDS, FREQUENCY, LIMIT, READING, SIDE, WRITTEN
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.question import find_companion, site_limit_on_other
from studies.blasting.policy import ASSUMED_FREQUENCY
from studies.blasting.receptors import Receptors, Source, read_receptors
from studies.blasting.site_findings import listed
from studies.findings import (
    Decisions,
    Finding,
    at_level,
    caution,
    open_point,
)
from studies.records.records import Schema
from studies.spec.provenance import Provenance
from wrf.errors import InputError
from wrf.typing import Floats

_WORKING_COLUMNS = [
    *("own limit", "day", "recorded", "sum", "name"),
    *("owners", "shown", "of_period", "unsure"),
]


@dataclass(frozen=True)
class _Question:
    data: Source
    sheet: str | None
    receptors: Source | None
    period: Period
    provenance: Provenance
    fitted: Fitted | None


def check_readings(
    data: Source,
    limit: Limits | None = None,
    *,
    receptors: Source | None = None,
    start: Day = None,
    end: Day = None,
    sheet: str | None = None,
    airblast: bool = False,
    fitted: Fitted | None = None,
    provenance: Provenance,
) -> Compliance:
    """Vibration or `airblast`, and the other too if it has limits. `fitted` adds what is unusual.

    `provenance` has the home and what was settled there. The other parameters are those of
    `BlastPredictor.check`.
    """
    question = _Question(data, sheet, receptors, Period.of(start, end), provenance, fitted)
    own, other = by_quantity(limit, airblast)
    other += listed_limits(site_limit_on_other(provenance.home, airblast))
    known = fitted.scale.schema if fitted else None
    schema = read_schema(data, sheet, airblast, known, provenance.decisions)
    places = None if receptors is None else read_receptors(receptors, LogScale(schema))
    found = _check(question, schema, own, places, None)
    is_limited = bool(other or (places and places.has_other_limits))
    return _with_companion(question, found, other, is_limited)


def _with_companion(
    question: _Question, first: Compliance, limits: list[OneLimit], is_limited: bool
) -> Compliance:
    """The same check of the other reading. A fault there does not hide the first one's breaches."""
    if not (is_limited or first.has_other_limits):
        return first
    airblast, other = not first.scale.is_airblast, first.other_quantity
    own, question = question.fitted, replace(question, fitted=None)
    with suppress(InputError):  # the readings are judged without it
        question = replace(question, fitted=own and find_companion(own))
    try:
        known = (question.fitted.scale if question.fitted else first.scale).schema
        decisions = question.provenance.decisions
        scale = LogScale(read_schema(question.data, question.sheet, airblast, known, decisions))
        source = question.receptors
        places = None if source is None else read_receptors(source, scale, asked_first=False)
        return replace(first, companion=_check(question, scale.schema, limits, places, first))
    except NoReadingsError:
        return replace(first, has_other_limits=True)
    except InputError as fault:
        point = open_point(f"The limits on {other} cannot be checked. {fault}")
        return replace(first, own_findings=[*first.own_findings, point])


def _check(
    question: _Question,
    schema: Schema,
    limits: list[OneLimit],
    receptors: Receptors | None,
    first: Compliance | None,
) -> Compliance:
    """Of one reading. `first` is the check of the other, if that was asked for first."""
    scale, decisions, period = LogScale(schema), question.provenance.decisions, question.period
    asked, fitted = read_limit(limits, schema), question.fitted
    measured = read_measured(question.data, scale, question.sheet, receptors, decisions, not first)
    if not first:
        measured = replace(measured, findings=measured.findings + _on_same_rows(question))
    scores, on_scores = deviations(fitted, measured)
    sheet, by_name = _judge_sheet(scale, measured, scores, asked, receptors, decisions)
    _place_in_period(sheet, measured, period, decisions)

    span = period.within(sheet["day"].to_numpy())
    places = _limited_places(sheet, asked, receptors)
    recorded = monitors.recorded_rows(fitted.records if fitted else None, places, decisions)
    if not receptors and not monitors.repeats_any(recorded, sheet):
        recorded = recorded.iloc[:0]  # nothing says that this sheet should have those monitors
    measuring = monitors.monitoring(sheet, recorded, places, span)
    readings = sheet[sheet["shown"]]
    is_empty = readings["day"].isna().all() and (readings["unsure"] == "").all()
    if period.is_chosen and is_empty and measuring.missed.empty:
        start, end = as_dates(sheet["day"].agg(["min", "max"]).to_numpy())
        raise InputError(f"No reading is in that period. They run from {start} to {end}.")
    if not first:
        _require_a_limit(scale, sheet, receptors, decisions)

    by_name = {name: by_name[name] for name in readings["limit_name"].unique() if name}
    outside = set(sheet["line"][~sheet["shown"]])
    findings = [
        *(each for each in measured.findings if _concerns(each, outside)),
        *(receptors.findings if receptors else ()),
        *map(caution, missing_unit_notes([], schema)),
        *_on_limits(readings, by_name, measured),
        *monitors.ask_names(readings),
        *([] if receptors else monitors.ask_spellings(readings, measuring.missed, decisions)),
        *doubts.open_points(readings, measured, scale),
        *([] if first else doubts.on_untriggered(readings)),
        *on_scores,
    ]
    return Compliance(
        readings.drop(columns=_WORKING_COLUMNS).reset_index(drop=True),
        judging.shares(readings, by_name, _years(readings, period)),
        by_name,
        measuring.blasts,
        measuring.missed,
        measuring.never,
        measuring.at_times,
        tuple(as_dates(np.array([span.start, span.end])).dropna()),
        measured.source,
        findings,
        scale,
        question.provenance,
        has_study=fitted is not None,
        has_other_limits=measured.has_other_limits,
    )


def _judge_sheet(
    scale: LogScale,
    measured: Measured,
    scores: Floats,
    asked: Limit,
    receptors: Receptors | None,
    decisions: Decisions,
) -> tuple[pd.DataFrame, dict[str, Limit]]:
    """Every row with its status, whatever its date; and the limits, by name."""
    spots = scale.points(measured.X, "monitor")
    sheet = _table(scale, measured, spots, receptors, decisions).assign(deviations=scores)
    own = monitors.limits_by_receptor(receptors, decisions)
    groups = judging.limits_of(sheet, asked, own, scale.schema)
    sheet, by_name = doubts.judged__doubts(sheet, groups, measured.column, decisions)
    sheet["owners"] = monitors.doubt_names(sheet, spots, receptors, decisions)
    doubts.doubt_reading(sheet, measured, scale, decisions)
    if scale.is_airblast:
        doubts.mark_untriggered(sheet, measured, decisions)
    doubts.doubt_blank_limits(sheet, own if not scale.is_airblast else {}, decisions)
    return sheet, by_name


def _place_in_period(
    sheet: pd.DataFrame, measured: Measured, period: Period, decisions: Decisions
) -> None:
    """Add whether each row is `shown` and is `of_period`, and why its date is `unsure`.

    A row that only may be of the period is shown as undecided, if it could change the outcome.
    """
    sure, unsure = place_rows(measured, period, decisions)
    is_in_doubt = (sheet["why"] != "") & (sheet["why"] != NOT_TRIGGERED)
    # These two also leave it open whether the period's blasts were measured everywhere.
    shifts_a_blast = np.isin(unsure, [UNLIKE_ITS_BLAST, SWAPPED]) & sheet["limit"].notna()
    misdated = (unsure != "") & (is_in_doubt | shifts_a_blast | (sheet["status"] == EXCEEDS))
    undecide(sheet, misdated, unsure)
    counted = sure | (unsure == UNDATED)
    sheet["shown"], sheet["unsure"] = counted | misdated, np.where(misdated, unsure, "")
    sheet["of_period"] = counted | (misdated & sheet["group"].isin(sheet["group"][counted]))


def _limited_places(sheet: pd.DataFrame, asked: Limit, receptors: Receptors | None) -> list[str]:
    pairs = zip(receptors.names, receptors.limits, strict=True) if receptors else ()
    names = [name for name, limit in pairs if limit.clauses or asked.clauses]
    names += [*sheet["receptor"][sheet["limit"].notna()]]
    return [name for name in dict.fromkeys(names) if name != monitors.UNNAMED]


def _table(
    scale: LogScale,
    measured: Measured,
    spots: Floats,
    receptors: Receptors | None,
    decisions: Decisions,
) -> pd.DataFrame:
    stated, days = measured.stated, days_of(measured)
    names = monitors.settled_names(
        measured.locations, receptors.names if receptors else [], decisions
    )
    return pd.DataFrame(
        {
            "line": measured.lines,
            "date": as_dates(days),
            "blast": measured.blast_labels,
            "receptor": monitors.with_unnamed(names, spots, receptors),
            "distance": measured.X[scale.distance],
            "charge": measured.X[scale.charge],
            "reading": stated[READING],
            "written": stated[WRITTEN],
            "side": stated[SIDE],
            "frequency": stated[FREQUENCY],
            "group": measured.blasts,
            "own limit": stated[LIMIT].astype(object).fillna(""),
            "day": days,
            "recorded": pd.Series(measured.locations, dtype=object),
            "sum": stated[READING] if measured.meaning == "vector sum" else measured.sums,
            "name": measured.blast_names,
        }
    )


def _on_same_rows(question: _Question) -> list[Finding]:
    """The study's open points on particular rows, if it rests on this very file."""
    provenance = question.provenance
    if isinstance(question.data, pd.DataFrame) or not provenance.sheet or provenance.stale:
        return []
    if question.sheet or Path(provenance.sheet).resolve() != Path(question.data).resolve():
        return []
    points = at_level(provenance.on_records, "open")
    return [each for each in points if {way.topic for way in each.ways} & {"rows", "change"}]


def _concerns(finding: Finding, outside: set[int]) -> bool:
    """Whether it bears on the period. One about a whole column does, whichever lines showed it."""
    if finding.level == "detail":  # its counts must be of the period alone
        return outside.isdisjoint(finding.lines)
    about_a_column = any(way.topic == "column" for way in finding.ways)
    return about_a_column or not finding.lines or not outside.issuperset(finding.lines)


def _years(readings: pd.DataFrame, period: Period) -> pd.Series:
    """Calendar years, unless the period that was asked for is no longer than one."""
    years = readings["date"].str[:4].ffill().bfill().fillna("")
    if period.end - period.start <= 365 and years.nunique() > 1:
        return pd.Series(f"{years.min()} to {years.max()}", readings.index)
    return years


def _require_a_limit(
    scale: LogScale, sheet: pd.DataFrame, receptors: Receptors | None, decisions: Decisions
) -> None:
    """Refuse a check of nothing, unless the user's own word on a name made it so."""
    is_settled = any(decisions.on("name", name) for name in sheet["recorded"].dropna().unique())
    if sheet["limit"].notna().any() or (sheet["why"] != "").any() or (receptors and is_settled):
        return
    if receptors is None:
        raise InputError("Give a limit with --limit, or each receptor's with --receptors.")
    raise InputError(
        f"No reading is at a receptor that has a limit on {scale.quantity}. The readings are at "
        f"{listed(list(sheet['receptor'].unique()))}, and the receptors are "
        f"{listed(receptors.names)}. Give them the same names."
    )


def _on_limits(
    readings: pd.DataFrame, limits: dict[str, Limit], measured: Measured
) -> list[Finding]:
    # Where the file has vector sums, a limit on them is judged by those.
    has_sums = readings["sum"].notna().any() and measured.meaning == "largest"
    meaning = None if has_sums else measured.meaning
    found = [finding for each in limits.values() for finding in each.findings(meaning)]
    found += [finding for each in limits.values() for finding in each.conditions]
    curves = [name for name, each in limits.items() if each.depends_on_frequency]
    assumed = readings["limit_name"].isin(curves) & readings["frequency"].isna()
    if len(lines := readings["line"][assumed & (readings["side"] >= 0)]):
        text = f"Readings with no frequency, judged at {ASSUMED_FREQUENCY:g} Hz: {len(lines):,}."
        found.append(caution(text, lines))
    return found
