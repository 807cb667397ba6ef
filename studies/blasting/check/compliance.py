"""Checks a sheet of readings against their limits, and words the outcome.

The limits count as met only if every row is judged, and no usual reading is missing.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from studies.answers.amounts import missing_unit_notes, with_unit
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
from wrf.text import plain
from wrf.uncertainty.outliers import UNUSUAL

_READINGS_COLUMNS = [
    *("line", "date", "blast", "receptor", "distance", "charge", "reading", "written", "side"),
    *("frequency", "group", "deviations", "limit", "limit_name", "status", "strict_status", "why"),
]
_MOST_IN_A_SUMMARY = 5


@dataclass(frozen=True)
class Compliance(HasFindings):
    """The result of a check, in the units of the records."""

    readings: pd.DataFrame
    """A row for each reading of the period: `line`, `date`, `blast`, `receptor`, `distance`,
    `charge`, `reading`, the same as `written`, `side` (−1 below the trigger, +1 over the range),
    `frequency`, `deviations`, `limit`, `status`, and `why` it is not judged. `strict_status` is
    under only those limits that every blast must meet."""
    shares: pd.DataFrame
    """Each limit that only a share of the blasts must meet, by receptor and year."""
    limits: dict[str, Limit]
    """Each different limit, by its `limit_name` among the readings."""
    monitoring: monitors.Monitoring
    dates: tuple[str, ...]
    """The period's first and last day, if they are known."""
    source: str
    own_findings: list[Finding]
    scale: LogScale = field(repr=False)
    provenance: Provenance = field(repr=False)
    has_study: bool
    has_other_limits: bool
    companion: "Compliance | None" = None
    """The same for airblast beside vibration, or the reverse, if that has limits and readings."""

    @property
    def parts(self) -> list["Compliance"]:
        return [self, self.companion] if self.companion else [self]

    @property
    def findings(self) -> list[Finding]:  # type: ignore[override]
        found = (each for part in self.parts for each in part.own_findings)
        # Points that the same entry of site.toml settles are asked once.
        return list({(each.level, each.ways or each): each for each in found}.values())

    @property
    def exceedances(self) -> pd.DataFrame:
        return self.readings[self.readings["status"] == EXCEEDS]

    @property
    def undecided(self) -> pd.DataFrame:
        """Rows that have, or may have, a limit and were not judged. Each says `why`."""
        return self.readings[self.readings["why"] != ""]

    @property
    def missed(self) -> pd.DataFrame:
        """The `blast`, `date` and `receptor`, wherever a usually monitored receptor has no row."""
        missed = self.monitoring.missed.join(self.monitoring.blasts, on="group")
        return missed[["blast", "date", "receptor"]]

    @property
    def unusual(self) -> pd.DataFrame:
        """Readings far above or below what the blasts before them led the model to expect."""
        return self.readings[self.readings["deviations"].abs() > UNUSUAL]

    @property
    def by_month(self) -> pd.DataFrame:
        """For each month and receptor: how many readings, how they stand, and the highest."""
        taken = self.readings[self.readings["status"] != NO_READING]
        taken = taken.sort_values(["reading", "side"], na_position="first")
        table = taken.assign(
            month=taken["date"].astype(object).fillna("undated").map(lambda day: day[:7]),
            over=taken["status"] == EXCEEDS,
            undecided=taken["status"] == UNDECIDED,
        )
        return table.groupby(["month", "receptor"], as_index=False).agg(
            readings=("line", "size"),
            judged=("limit", "count"),
            over=("over", "sum"),
            undecided=("undecided", "sum"),
            highest=("reading", "last"),
            side=("side", "last"),
        )

    @property
    def status(self) -> str:
        """`exceeds` if any limit is broken, `complies` if all was judged, and else `undecided`.

        Companion readings that the instruments never record do not make it undecided. The verdict
        then says that the limits are met for this quantity alone.
        """
        found = {self.own_status}
        if (other := self.companion) and (other.own_status == EXCEEDS or other._has_gaps):
            found.add(other.own_status)
        return next((status for status in (EXCEEDS, UNDECIDED) if status in found), COMPLIES)

    @property
    def own_status(self) -> str:
        """The `status` without the companion."""
        if EXCEEDS in {*self.readings["strict_status"], *self.shares["status"]}:
            return EXCEEDS
        is_shown = self._judged_count and self.undecided.empty and not self._has_gaps
        return COMPLIES if is_shown else UNDECIDED

    @property
    def verdict(self) -> str:
        if self.status == EXCEEDS:
            return "The limits are not met."
        if self.status == UNDECIDED:
            return "The readings do not show whether the limits are met."
        other = self.companion
        is_partial = other.own_status != COMPLIES if other else self.has_other_limits
        return f"The limits are met{f' for {self.scale.quantity}' if is_partial else ''}."

    @property
    def breaches(self) -> list[str]:
        """A sentence on each share that is not met, and each reading that is over its limit."""
        return [text for part in self.parts for text in part._own_breaches()]

    @property
    def gaps(self) -> list[str]:
        """A sentence on each kind of thing that was not judged or not measured."""
        found = [text for part in self.parts for text in part._own_gaps()]
        if self.has_other_limits and not self.companion and not at_level(self.findings, "open"):
            found.append(f"The sheet has no readings of {self.scale.other_quantity}.")
        seldom = [name for part in self.parts for name in part.monitoring.seldom]
        never = [name for part in self.parts for name in part.monitoring.never]
        for words, names in (("Only at times", seldom), ("Never", never)):
            if names:
                found.append(f"{words} monitored: {'; '.join(dict.fromkeys(names))}.")
        return list(dict.fromkeys(found))

    @property
    def counts(self) -> list[str]:
        """Sentences on how many blasts and readings the period has."""
        period = f", {' to '.join(dict.fromkeys(self.dates))}" if self.dates else ""
        found = [f"Blasts in {self.source}{period}: {len(self.monitoring.blasts):,}."]
        for part in self.parts:
            text = f"{part._judged_count:,} judged, {len(part.exceedances):,} over the limit"
            text += f", {len(part.undecided):,} undecided"
            if len(free := part.readings["receptor"][part.readings["status"] == NO_LIMIT]):
                text += f", {len(free):,} with no limit ({listed(list(free.unique()))})"
            found.append(f"Readings of {part.scale.quantity}: {text}.")
        if self.status == COMPLIES and self.breaches:
            found.append("No more blasts are over than the limit allows.")
        return found

    @property
    def summary(self) -> list[str]:
        """The headline: the verdict, the first breaches, the gaps and the counts."""
        breaches = self.breaches
        if len(breaches) > _MOST_IN_A_SUMMARY:
            more = len(breaches) - _MOST_IN_A_SUMMARY + 1
            breaches[_MOST_IN_A_SUMMARY - 1 :] = [f"{more:,} more are over their limit."]
        return [self.verdict, *breaches, *self.gaps, *self.counts]

    @property
    def _has_gaps(self) -> bool:
        """Whether something is unsettled, missed, or undecided at a receptor that has readings."""
        read_at = self.readings["receptor"][self.readings["status"] != NO_READING]
        undecided_at = self.undecided["receptor"][self.undecided["why"] != NOT_TRIGGERED]
        is_open = at_level(self.own_findings, "open")
        return bool(is_open or len(self.monitoring.missed) or undecided_at.isin(read_at).any())

    @property
    def _judged_count(self) -> int:
        return int(self.readings["status"].isin([COMPLIES, EXCEEDS]).sum())

    def _own_breaches(self) -> list[str]:
        schema, over, found = self.scale.schema, self.exceedances, []
        unit = f" {schema.units.get(schema.target, '')}".rstrip()
        for share in self.shares[self.shares["status"] == EXCEEDS].to_dict("records"):
            year = f", {share['year']}" if share["year"] else ""
            found.append(
                f"{share['receptor']}{year}: {share['over']} of {share['blasts']} blasts are over "
                f"{with_unit(share['limit'], schema.target, schema)}, and at most "
                f"{1 - share['required']:.0%} may be."
            )
        for row, shown in zip(over.to_dict("records"), with_signs(over), strict=True):
            when = [row["date"]] if pd.notna(row["date"]) else []
            when += [f"blast {row['blast']}"] if pd.notna(row["blast"]) else []
            where = ", ".join([row["receptor"], *(when or [f"line {row['line']}"])])
            by_sum = ", with its vector sum" if row["reading"] < row["limit"] else ""
            limit = plain(row["limit"], 4)
            found.append(f"{where}: {shown}{unit}{by_sum}, over the limit of {limit}{unit}.")
        return found

    def _own_gaps(self) -> list[str]:
        found, quantity, missed = [], self.scale.quantity, self.missed
        for why, own in self.undecided.groupby("why", sort=False):
            is_long = len(own) > _MOST_IN_A_SUMMARY
            lines = f"{len(own):,} rows" if is_long else name_lines(own["line"])
            where = f"{quantity} at {listed(list(own['receptor'].unique()))} ({lines})"
            outcome = "Not measured" if why in (NO_READING, NOT_TRIGGERED) else "Not judged"
            cause = "" if why == NO_READING else f", as {why}"
            found.append(f"{outcome}: {where}{cause}.")
        if len(missed):
            blasts = missed["blast"].fillna(missed["date"]).fillna("undated")
            by_receptor = blasts.groupby(missed["receptor"], sort=False)
            each = (f"{receptor} (at {listed(own.tolist())})" for receptor, own in by_receptor)
            found.append(f"Not measured: {'; '.join(each)}.")
        named_lines = set(self.undecided["line"])
        for point in at_level(self.own_findings, "open"):
            if named_lines.isdisjoint(point.lines):
                found.append(f"Not settled: {point.text}")
        if not self._judged_count and not found:
            found.append(f"No reading of {quantity} in this period has a limit.")
        return found


def with_signs(table: pd.DataFrame, column: str = "reading") -> pd.Series:
    """Each reading as text, after `<` or `>` if it is censored."""
    signs = {-1: "<", 0: "", 1: ">"}
    texts = [
        f"{signs[side]}{plain(value, 5)}" if np.isfinite(value) else "–"
        for side, value in zip(table["side"], table[column], strict=True)
    ]
    return pd.Series(texts, table.index, dtype=object)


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

    With a `fitted` model, unusual readings are found as well. `provenance` has the home and the
    user's decisions. For the other parameters, see `BlastPredictor.check`.
    """
    check = _Check(data, sheet, receptors, Period.of(start, end), provenance)
    other = "vibration" if airblast else "airblast"
    own_limits = [each for each in split_limits(limit) if quantity_of_limit(each) != other]
    other_limits = [each for each in split_limits(limit) if quantity_of_limit(each) == other]
    other_limits += split_limits(companion_option(provenance.home, airblast, "limit"))
    known = fitted.schema if fitted else None
    found = check.of_quantity(airblast, own_limits, fitted, known, asked_first=True)
    if not (other_limits or found.has_other_limits):
        return found

    # A fault in the other quantity must not hide the first one's breaches.
    companion = None
    with suppress(InputError):
        companion = fitted and find_companion(fitted)
    known = companion.schema if companion else found.scale.schema
    try:
        theirs = check.of_quantity(not airblast, other_limits, companion, known, asked_first=False)
    except NoReadingsError:
        return replace(found, has_other_limits=True)
    except InputError as fault:
        point = open_point(f"The limits on {other} cannot be checked. {fault}")
        return replace(found, own_findings=[*found.own_findings, point])
    return replace(found, companion=theirs)


@dataclass(frozen=True)
class _Check:
    """What the checks of both quantities share."""

    data: Source
    sheet: str | None
    receptors: Source | None
    period: Period
    provenance: Provenance

    def of_quantity(
        self,
        airblast: bool,
        limits: list[OneLimit],
        fitted: FittedSite | None,
        known: Schema | None,
        asked_first: bool,
    ) -> Compliance:
        decisions, receptors = self.provenance.decisions, None
        scale = LogScale(read_schema(self.data, self.sheet, airblast, known, decisions))
        if self.receptors is not None:
            receptors = read_receptors(self.receptors, scale, asked_first)
        asked = read_limit(limits, scale.schema)
        measured = read_measured(self.data, scale, self.sheet, receptors, decisions, asked_first)
        if asked_first:
            measured = replace(measured, findings=measured.findings + self._studys_open_points())

        # Every row is judged, whatever its date, since a date may be wrong.
        spots, rows = scale.points(measured.X, "monitor"), measured.rows.copy()
        rows["deviations"], on_deviations = judging.deviations(fitted, measured)
        rows["receptor"] = monitors.receptor_names(rows["monitor"], spots, receptors, decisions)
        own = monitors.limits_by_receptor(receptors, decisions)
        rows, by_name = judging.judge(rows, asked, own, measured.heading, scale.schema, decisions)
        if receptors:
            monitors.mark_possible_receptors(rows, spots, receptors, decisions)
        judging.mark_distrusted(rows, measured, scale, decisions)
        judging.mark_blank_limits(rows, {} if airblast else own, decisions)
        on_dates = mark_period(rows, measured, self.period, decisions)

        span = self.period.narrowed_to(rows["day"].to_numpy())
        places = _limited_places(rows, asked, receptors)
        recorded = monitors.recorded_rows(fitted.records if fitted else None, places, decisions)
        if not receptors and monitors.matching_groups(recorded, rows).isna().all():
            recorded = recorded.iloc[:0]  # nothing says that this sheet should have those monitors
        monitoring, shown = (
            monitors.monitoring(rows, recorded, places, span),
            rows[rows["is_shown"]],
        )
        is_empty = shown["day"].isna().all() and not shown["is_misdated"].any()
        if self.period.is_chosen and is_empty and monitoring.missed.empty:
            first, last = as_dates(rows["day"].agg(["min", "max"]).to_numpy())
            raise InputError(f"No reading is in that period. They run from {first} to {last}.")
        if asked_first:
            _require_a_limit(rows, scale, receptors, decisions)

        by_name = {name: by_name[name] for name in shown["limit_name"].unique() if name}
        hidden_lines = set(rows["line"][~rows["is_shown"]])
        findings = [each for each in measured.findings if _concerns_period(each, hidden_lines)]
        findings += receptors.findings if receptors else []
        findings += map(caution, missing_unit_notes([], scale.schema))
        findings += judging.on_limits(shown, by_name, measured.meaning)
        if receptors:
            findings += monitors.on_possible_receptors(shown)
        else:
            findings += monitors.on_spellings(shown, monitoring.missed, decisions)
        findings += on_dates + judging.on_undecided(shown, measured.heading, scale)
        findings += judging.on_untriggered(shown) if asked_first else []
        return Compliance(
            shown[_READINGS_COLUMNS].reset_index(drop=True),
            judging.shares(shown, by_name, _years(shown, self.period)),
            by_name,
            monitoring,
            tuple(as_dates(np.array([span.start, span.end])).dropna()),
            measured.source,
            findings + on_deviations,
            scale,
            self.provenance,
            has_study=fitted is not None,
            has_other_limits=measured.has_other_limits
            or bool(receptors and receptors.has_other_limits),
        )

    def _studys_open_points(self) -> list[Finding]:
        """The study's open points on particular rows, if the study rests on this very sheet."""
        study = self.provenance
        if isinstance(self.data, pd.DataFrame) or self.sheet or not study.sheet or study.stale:
            return []
        if Path(study.sheet).resolve() != Path(self.data).resolve():
            return []
        points = at_level(study.on_records, "open")
        return [each for each in points if {way.topic for way in each.ways} & {"rows", "change"}]


def _limited_places(rows: pd.DataFrame, asked: Limit, receptors: Receptors | None) -> list[str]:
    names = receptors.names_where(receptors.is_limited | bool(asked.clauses)) if receptors else []
    names += [*rows["receptor"][rows["limit"].notna()]]
    return [name for name in dict.fromkeys(names) if name != monitors.UNNAMED]


def _concerns_period(finding: Finding, hidden_lines: set[int]) -> bool:
    """A finding about a whole column concerns the period, whichever lines showed the fault."""
    if finding.level == "detail":  # a detail's counts must be of the period alone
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
    """Refuse a check of nothing, unless the user's own decision on a name made it so."""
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
