"""Checks a sheet of readings against their limits, and words the outcome.

The limits count as met only if every row is judged, and each receptor that is usually monitored has
a reading of every blast. An open point is a finding that the user must settle first, by a decision
in site.toml or in the sheet. A quantity is vibration or airblast. The primary quantity is the one
that the user asked about, and its companion is the other, which is checked too if it has limits.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from studies.answers.amounts import missing_unit_notes
from studies.blasting.charge import reading_text
from studies.blasting.check import judging, monitors
from studies.blasting.check.judging import NO_LIMIT, NO_READING, NOT_TRIGGERED
from studies.blasting.check.measured import NoReadingsError, as_dates, read_measured, read_schema
from studies.blasting.check.period import Day, Period, mark_period
from studies.blasting.companion import companion_option, find_companion
from studies.blasting.fitted import FittedSite
from studies.blasting.limits.columns import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.limits.limit import (
    Limit,
    Limits,
    OneLimit,
    quantity_of_limit,
    read_limit,
    split_limits,
)
from studies.blasting.model.scale import LogScale
from studies.blasting.receptors import Receptors, Source, read_receptors
from studies.blasting.site_findings import listed
from studies.findings import (
    Decisions,
    Finding,
    HasFindings,
    at_level,
    caution,
    name_lines,
    open_point,
)
from studies.records.records import Schema
from studies.spec.provenance import Provenance
from wrf.errors import InputError
from wrf.text import number_text
from wrf.uncertainty.outliers import UNUSUAL_SCORE

_READINGS_COLUMNS = """
    line date blast receptor distance charge reading written censoring frequency group deviations
    limit limit_name status strict_status why
"""
_MAX_LISTED_IN_SUMMARY = 5


@dataclass(frozen=True)
class Compliance(HasFindings):
    """The result of a check, in the units of the records."""

    readings: pd.DataFrame
    """A row for each reading of the period. Among its columns are `written` (the cell's text),
    `censoring` (−1 below the trigger, +1 if the true value may be higher), `group` (the blast's
    index), `deviations` (standard deviations from the prediction), `status`, `why` (the reason if
    it is not judged), and `strict_status` (the status under only the limits that every blast must
    meet)."""
    shares: pd.DataFrame
    """Each limit that only a share of the blasts must meet, by receptor and year."""
    limits: dict[str, Limit]
    """Each different limit, by its `limit_name` among the readings."""
    monitoring: monitors.Monitoring
    dates: tuple[str, ...]
    """The period's first and last day, if they are known."""
    source: str
    """The name of the sheet's file."""
    quantity_findings: list[Finding]
    """The findings without the companion's."""
    scale: LogScale = field(repr=False)
    """Which quantity is checked, and the columns' meanings and units."""
    provenance: Provenance = field(repr=False)
    has_study: bool
    """Whether a fitted model was used to look for unusual readings."""
    has_other_limits: bool
    """Whether the other quantity has limits too: airblast in a vibration check, or the reverse."""
    companion: "Compliance | None" = None
    """The check of the other quantity, if that has limits and readings."""

    @property
    def parts(self) -> list["Compliance"]:
        """This check, and its companion if there is one."""
        return [self, self.companion] if self.companion else [self]

    @property
    def findings(self) -> list[Finding]:  # type: ignore[override]
        all_findings = (each for part in self.parts for each in part.quantity_findings)
        # Findings with equal `ways`, the entries of site.toml that settle them, are listed once.
        return list({(each.level, each.ways or each): each for each in all_findings}.values())

    @property
    def exceedances(self) -> pd.DataFrame:
        return self.readings[self.readings["status"] == EXCEEDS]

    @property
    def undecided(self) -> pd.DataFrame:
        """Rows that have, or may have, a limit and were not judged. Each says `why`."""
        return self.readings[self.readings["why"] != ""]

    @property
    def missed(self) -> pd.DataFrame:
        """The `blast`, `date` and `receptor` of each missing reading. See `Monitoring.missed`."""
        missed = self.monitoring.missed.join(self.monitoring.blasts, on="group")
        return missed[["blast", "date", "receptor"]]

    @property
    def unusual(self) -> pd.DataFrame:
        """Readings far above or below what the blasts before them led the model to expect."""
        return self.readings[self.readings["deviations"].abs() > UNUSUAL_SCORE]

    @property
    def by_month(self) -> pd.DataFrame:
        """For each month and receptor: the counts of readings by status, and the highest one.

        `judged` counts the readings that have a limit, including the undecided ones.
        """
        with_reading = self.readings[self.readings["status"] != NO_READING]
        with_reading = with_reading.sort_values(["reading", "censoring"], na_position="first")
        table = with_reading.assign(
            month=with_reading["date"].astype(object).fillna("undated").map(lambda day: day[:7]),
            over=with_reading["status"] == EXCEEDS,
            undecided=with_reading["status"] == UNDECIDED,
        )
        return table.groupby(["month", "receptor"], as_index=False).agg(
            readings=("line", "size"),
            judged=("limit", "count"),
            over=("over", "sum"),
            undecided=("undecided", "sum"),
            highest=("reading", "last"),
            censoring=("censoring", "last"),
        )

    @property
    def status(self) -> str:
        """`exceeds` if any limit is broken, `complies` if all was judged, and else `undecided`.

        A receptor at which the companion quantity is never recorded does not make it undecided.
        The verdict then says that the limits are met for the primary quantity alone.
        """
        statuses = [part.quantity_status for part in self.parts]
        if EXCEEDS in statuses:
            return EXCEEDS
        return UNDECIDED if self.companion and self.companion._has_gaps else statuses[0]

    @property
    def quantity_status(self) -> str:
        """The `status` without the companion."""
        if EXCEEDS in {*self.readings["strict_status"], *self.shares["status"]}:
            return EXCEEDS
        is_complete = self._judged_count and self.undecided.empty and not self._has_gaps
        return COMPLIES if is_complete else UNDECIDED

    @property
    def verdict(self) -> str:
        if self.status == EXCEEDS:
            return "The limits are not met."
        if self.status == UNDECIDED:
            return "The readings do not show whether the limits are met."
        companion = self.companion
        is_partial = companion.quantity_status != COMPLIES if companion else self.has_other_limits
        return f"The limits are met{f' for {self.scale.quantity}' if is_partial else ''}."

    @property
    def breaches(self) -> list[str]:
        """A sentence on each limit that too many blasts exceed, and each reading over its limit."""
        return [text for part in self.parts for text in part._quantity_breaches()]

    @property
    def gaps(self) -> list[str]:
        """A sentence on each kind of thing that was not judged or not measured."""
        sentences = [text for part in self.parts for text in part._quantity_gaps()]
        if self.has_other_limits and not self.companion and not at_level(self.findings, "open"):
            sentences.append(f"The sheet has no readings of {self.scale.other_quantity}.")
        seldom = [name for part in self.parts for name in part.monitoring.seldom_measured]
        never = [name for part in self.parts for name in part.monitoring.never_measured]
        for how_often, names in (("Only at times", seldom), ("Never", never)):
            if names:
                sentences.append(f"{how_often} monitored: {'; '.join(dict.fromkeys(names))}.")
        return list(dict.fromkeys(sentences))

    @property
    def counts(self) -> list[str]:
        """Sentences on how many blasts and readings the period has."""
        period = f", {' to '.join(dict.fromkeys(self.dates))}" if self.dates else ""
        sentences = [f"Blasts in {self.source}{period}: {len(self.monitoring.blasts):,}."]
        for part in self.parts:
            text = f"{part._judged_count:,} judged, {len(part.exceedances):,} over the limit"
            text += f", {len(part.undecided):,} undecided"
            rows_without_limit = part.readings[part.readings["status"] == NO_LIMIT]
            if receptors := list(rows_without_limit["receptor"].unique()):
                text += f", {len(rows_without_limit):,} with no limit ({listed(receptors)})"
            sentences.append(f"Readings of {part.scale.quantity}: {text}.")
        if self.status == COMPLIES and self.breaches:
            sentences.append("No more blasts are over than the limit allows.")
        return sentences

    @property
    def summary(self) -> list[str]:
        """The headline: the verdict, the first breaches, the gaps and the counts."""
        breaches = self.breaches
        if len(breaches) > _MAX_LISTED_IN_SUMMARY:
            unlisted = breaches[_MAX_LISTED_IN_SUMMARY - 1 :]
            breaches[-len(unlisted) :] = [f"{len(unlisted):,} more are over their limit."]
        return [self.verdict, *breaches, *self.gaps, *self.counts]

    @property
    def _has_gaps(self) -> bool:
        """Whether there is an open point, a missed reading, or an undecided row at a receptor that
        has readings. A row whose seismograph was not triggered does not count."""
        receptors_read = self.readings["receptor"][self.readings["status"] != NO_READING]
        receptors_undecided = self.undecided["receptor"][self.undecided["why"] != NOT_TRIGGERED]
        if at_level(self.quantity_findings, "open") or len(self.monitoring.missed):
            return True
        return bool(receptors_undecided.isin(receptors_read).any())

    @property
    def _judged_count(self) -> int:
        return int(self.readings["status"].isin([COMPLIES, EXCEEDS]).sum())

    def _quantity_breaches(self) -> Iterator[str]:
        schema, exceedances = self.scale.schema, self.exceedances
        for row in self.shares[self.shares["status"] == EXCEEDS].itertuples():
            where = ", ".join(filter(None, [row.receptor, row.year]))
            how_many = f"{row.over} of {row.blasts} blasts"
            limit, percent_allowed = reading_text(row.limit, self.scale), f"{1 - row.required:.0%}"
            yield f"{where}: {how_many} are over {limit}, and at most {percent_allowed} may be."
        reading_texts = with_signs(exceedances["reading"], exceedances["censoring"])
        for row, value_text in zip(exceedances.itertuples(), reading_texts, strict=True):
            when = [row.date] if pd.notna(row.date) else []
            when += [f"blast {row.blast}"] if pd.notna(row.blast) else []
            where = ", ".join([row.receptor, *(when or [f"line {row.line}"])])
            reading = f"{value_text} {schema.units.get(schema.target, '')}".strip()
            if row.reading < row.limit:  # only its vector sum is over the limit
                reading += ", with its vector sum"
            yield f"{where}: {reading}, over the limit of {reading_text(row.limit, self.scale)}."

    def _quantity_gaps(self) -> list[str]:
        sentences, quantity, missed = [], self.scale.quantity, self.missed
        for why, rows in self.undecided.groupby("why", sort=False):
            has_many_rows = len(rows) > _MAX_LISTED_IN_SUMMARY
            lines = f"{len(rows):,} rows" if has_many_rows else name_lines(rows["line"])
            where = f"{quantity} at {listed(list(rows['receptor'].unique()))} ({lines})"
            outcome = "Not measured" if why in (NO_READING, NOT_TRIGGERED) else "Not judged"
            cause = "" if why == NO_READING else f", as {why}"
            sentences.append(f"{outcome}: {where}{cause}.")
        if len(missed):
            blasts = missed["blast"].fillna(missed["date"]).fillna("undated")
            by_receptor = blasts.groupby(missed["receptor"], sort=False)
            items = (f"{name} (at {listed(list(its_blasts))})" for name, its_blasts in by_receptor)
            sentences.append(f"Not measured: {'; '.join(items)}.")
        undecided_lines = set(self.undecided["line"])
        for point in at_level(self.quantity_findings, "open"):
            if undecided_lines.isdisjoint(point.lines):
                sentences.append(f"Not settled: {point.text}")
        if not self._judged_count and not sentences:
            sentences.append(f"No reading of {quantity} in this period has a limit.")
        return sentences


def with_signs(readings: pd.Series, censoring: pd.Series) -> pd.Series:
    """Each reading as text, after `<` or `>` if it is censored."""
    signs = {-1: "<", 0: "", 1: ">"}
    texts = [
        f"{signs[direction]}{number_text(value, 5)}" if np.isfinite(value) else "–"
        for value, direction in zip(readings, censoring, strict=True)
    ]
    return pd.Series(texts, readings.index, dtype=object)


def check_readings(
    data: Source,
    limit: Limits | None = None,
    *,
    receptors: Source | None = None,
    start: Day = None,
    end: Day = None,
    sheet: str | None = None,
    airblast: bool = False,
    fitted: FittedSite | None = None,
    provenance: Provenance,
) -> Compliance:
    """Check vibration or `airblast`, and the other quantity too if that has limits.

    With a `fitted` model, unusual readings are found as well. `provenance` has the user's
    decisions, and the home: the folder of site.toml, which may give the other quantity's limit.
    `data` is the file or table of readings, and `sheet` its tab if it is a workbook. `start` and
    `end` are the first and the last day to check.
    """
    check = _Check(data, sheet, receptors, Period.of(start, end), provenance)
    other_quantity = "vibration" if airblast else "airblast"
    limits = split_limits(limit)
    primary_limits = [each for each in limits if quantity_of_limit(each) != other_quantity]
    other_limits = [each for each in limits if quantity_of_limit(each) == other_quantity]
    other_limits += split_limits(companion_option(provenance.home, airblast, "limit"))
    result = check.of_quantity(airblast, primary_limits, fitted)
    if not (other_limits or result.has_other_limits):
        return result
    result = replace(result, has_other_limits=True)

    # A fault in the other quantity must not hide the primary quantity's breaches.
    other_model = None
    with suppress(InputError):
        other_model = find_companion(fitted) if fitted else None
    try:
        companion = check.of_quantity(not airblast, other_limits, other_model, result.scale.schema)
    except NoReadingsError:
        return result
    except InputError as fault:
        point = open_point(f"The limits on {other_quantity} cannot be checked. {fault}")
        return replace(result, quantity_findings=[*result.quantity_findings, point])
    return replace(result, companion=companion)


@dataclass(frozen=True)
class _Check:
    """The inputs that the checks of vibration and of airblast have in common."""

    data: Source
    sheet: str | None
    receptors: Source | None
    period: Period
    provenance: Provenance

    def of_quantity(
        self,
        is_airblast: bool,
        limits: list[OneLimit],
        fitted: FittedSite | None,
        primary_schema: Schema | None = None,
    ) -> Compliance:
        """Check one quantity. Only for the companion, `primary_schema` is given."""
        decisions, is_primary = self.provenance.decisions, primary_schema is None
        known_schema = fitted.schema if fitted else primary_schema
        scale = LogScale(read_schema(self.data, self.sheet, is_airblast, known_schema, decisions))
        receptors = None
        if self.receptors is not None:
            receptors = read_receptors(self.receptors, scale, is_primary)
        common_limit = read_limit(limits, scale.schema)
        measured = read_measured(self.data, scale, self.sheet, receptors, decisions, is_primary)
        if is_primary:
            measured.findings.extend(self._open_points_of_study())

        # Every row is judged, whatever its date, since a date may be wrong.
        rows = measured.rows.copy()
        coordinates = scale.points(measured.X, "monitor")
        rows["deviations"], deviation_findings = judging.deviations(fitted, measured)
        rows["is_low_outlier"] = judging.are_low_outliers(fitted, measured)
        rows["receptor"] = monitors.receptor_names(
            rows["monitor"], coordinates, receptors, decisions
        )
        receptor_limits = monitors.limits_by_receptor(receptors, decisions)
        rows, limits_by_name = judging.judge(
            rows, common_limit, receptor_limits, measured.heading, scale.schema, decisions
        )
        if receptors:
            monitors.mark_possible_receptors(rows, coordinates, receptors, decisions)
        judging.mark_distrusted(rows, measured, scale, decisions)
        judging.mark_blank_limits(rows, {} if is_airblast else receptor_limits, decisions)
        date_findings = mark_period(rows, measured, self.period, decisions)

        closed_period = self.period.with_ends_from(rows["day"].to_numpy())
        places = _limited_places(rows, common_limit, receptors)
        records = fitted.records if fitted else None
        study_rows = monitors.rows_of_study(records, places, decisions)
        if not receptors and monitors.matching_groups(study_rows, rows).isna().all():
            study_rows = study_rows.iloc[:0]  # the study's monitors may be another site's
        monitoring = monitors.find_missing_readings(rows, study_rows, places, closed_period)
        shown_rows = rows[rows["is_shown"]]
        may_have_rows = shown_rows["day"].notna().any() or shown_rows["is_date_in_doubt"].any()
        if self.period.is_chosen and not may_have_rows and monitoring.missed.empty:
            first, last = as_dates(rows["day"].agg(["min", "max"]).to_numpy())
            raise InputError(f"No reading is in that period. They run from {first} to {last}.")
        if is_primary:
            _require_a_limit(rows, scale, receptors, decisions)

        limit_names = filter(None, shown_rows["limit_name"].unique())
        limits_by_name = {name: limits_by_name[name] for name in limit_names}
        hidden_lines = set(rows["line"][~rows["is_shown"]])
        findings = [each for each in measured.findings if _concerns_period(each, hidden_lines)]
        findings += receptors.findings if receptors else []
        findings += map(caution, missing_unit_notes([], scale.schema))
        findings += judging.limit_findings(shown_rows, limits_by_name, measured.measure)
        if receptors:
            findings += monitors.possible_receptor_findings(shown_rows)
        else:
            findings += monitors.spelling_findings(shown_rows, monitoring.missed, decisions)
        findings += date_findings
        findings += judging.undecided_findings(shown_rows, measured.heading, scale, is_primary)
        has_other_limits = any(each and each.has_other_limits for each in (measured, receptors))
        return Compliance(
            shown_rows[_READINGS_COLUMNS.split()].reset_index(drop=True),
            judging.shares(shown_rows, limits_by_name, _years(shown_rows, self.period)),
            limits_by_name,
            monitoring,
            tuple(as_dates(np.array([closed_period.start, closed_period.end])).dropna()),
            measured.source,
            findings + deviation_findings,
            scale,
            self.provenance,
            has_study=fitted is not None,
            has_other_limits=has_other_limits,
        )

    def _open_points_of_study(self) -> list[Finding]:
        """The study's open points on particular rows, if it was fitted to the checked sheet."""
        study_file, is_stale = self.provenance.sheet, self.provenance.stale
        if isinstance(self.data, pd.DataFrame) or self.sheet or not study_file or is_stale:
            return []
        if Path(study_file).resolve() != Path(self.data).resolve():
            return []
        points = at_level(self.provenance.on_records, "open")
        return [each for each in points if {way.topic for way in each.ways} & {"rows", "change"}]


def _limited_places(
    rows: pd.DataFrame, common_limit: Limit, receptors: Receptors | None
) -> list[str]:
    """The names of the receptors and the monitors that have a limit."""
    names = [*rows["receptor"][rows["limit"].notna()]]
    if receptors:
        names = receptors.names_where(receptors.is_limited | bool(common_limit.clauses)) + names
    return [name for name in dict.fromkeys(names) if name != monitors.UNNAMED]


def _concerns_period(finding: Finding, hidden_lines: set[int]) -> bool:
    """Whether to show a finding, given the sheet's lines that are outside the period."""
    if finding.level == "detail":  # it only informs, and any count in it must be the period's
        return hidden_lines.isdisjoint(finding.lines)
    is_of_a_column = any(way.topic == "column" for way in finding.ways)
    return is_of_a_column or not finding.lines or not hidden_lines.issuperset(finding.lines)


def _years(rows: pd.DataFrame, period: Period) -> pd.Series:
    """Each row's calendar year. A chosen period of up to a year counts as one year."""
    years = rows["date"].str[:4].ffill().bfill().fillna("")
    if period.end - period.start <= 365 and years.nunique() > 1:
        return pd.Series(f"{years.min()} to {years.max()}", rows.index)
    return years


def _require_a_limit(
    rows: pd.DataFrame, scale: LogScale, receptors: Receptors | None, decisions: Decisions
) -> None:
    """Refuse if no reading has or may have a limit.

    With receptors, that is accepted once a decision says which place one of the monitors is at.
    """
    is_settled = any(decisions.on("name", name) for name in rows["monitor"].dropna().unique())
    if rows["limit"].notna().any() or (rows["why"] != "").any() or (receptors and is_settled):
        return
    if receptors is None:
        raise InputError("Give a limit with --limit, or each receptor's with --receptors.")
    raise InputError(
        f"No reading is at a receptor that has a limit on {scale.quantity}. The readings are at "
        f"{listed(list(rows['receptor'].unique()))}, and the receptors are "
        f"{listed(receptors.names)}. Give them the same names."
    )
