"""The result of a check, in the units of the records, and its headline."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from studies.answers.amounts import with_unit
from studies.blasting.limits.limit import Limit
from studies.blasting.limits.stated import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.model.scale import LogScale
from studies.blasting.site_findings import listed
from studies.findings import Finding, HasFindings, at_level, name_lines
from studies.spec.provenance import Provenance
from wrf.text import plain
from wrf.uncertainty.outliers import UNUSUAL

NO_LIMIT, NO_READING = "no limit", "no reading"
NOT_TRIGGERED = "the seismograph was not triggered"
_MOST_IN_A_SUMMARY = 5
_SIGNS = {-1: "<", 0: "", 1: ">"}


@dataclass(frozen=True)
class Compliance(HasFindings):
    readings: pd.DataFrame
    """One row for each of the period: `line`, `date`, `blast`, `receptor`, `distance`, `charge`,
    `reading`, the same as `written`, `side` (−1 below the trigger, +1 over the range),
    `frequency`, `limit`, `status`, `why` it is not judged, and `deviations`. `strict_status` is
    under the limits that every blast must meet."""
    shares: pd.DataFrame
    """Each limit that only a share of the blasts must meet, by receptor and year."""
    limits: dict[str, Limit]
    """Each different limit, by its `limit_name` among the readings."""
    blasts: pd.DataFrame
    """The `blast` and `date` of each, by its `group` among the readings."""
    absent: pd.DataFrame
    """The `group` and `receptor` of each row that the sheet should have, and lacks."""
    never_monitored: list[str]
    seldom_monitored: list[str]
    dates: tuple[str, ...]
    """The period's first and last day, if they are known."""
    source: str
    own_findings: list[Finding]
    scale: LogScale = field(repr=False)
    provenance: Provenance = field(repr=False)
    has_study: bool = False
    has_other_limits: bool = False
    companion: "Compliance | None" = None
    """The same for airblast beside vibration, or the reverse, if that has limits and readings."""

    @property
    def parts(self) -> list["Compliance"]:
        return [self, self.companion] if self.companion else [self]

    @property
    def other_quantity(self) -> str:
        return "vibration" if self.scale.is_airblast else "airblast"

    @property
    def findings(self) -> list[Finding]:  # type: ignore[override]
        found = (each for part in self.parts for each in part.own_findings)
        # Points that the same entry settles are asked once.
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
        """The `blast`, `date` and `receptor`, where a usually monitored one has no row."""
        return self.absent.join(self.blasts, on="group")[["blast", "date", "receptor"]]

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
        sums = table.groupby(["month", "receptor"]).agg(
            readings=("line", "size"),
            judged=("limit", "count"),
            over=("over", "sum"),
            undecided=("undecided", "sum"),
            highest=("reading", "last"),
            side=("side", "last"),
        )
        return sums.reset_index()

    @property
    def status(self) -> str:
        """`exceeds` if any limit is broken. Else `complies` only if all was measured and judged.

        What the instruments never record of the companion's reading does not count against this
        one's. The headline then says that the limits are met for this one alone.
        """
        found = {self.own_status}
        if (other := self.companion) and (other.own_status == EXCEEDS or other._has_own_gaps):
            found.add(other.own_status)
        return next((status for status in (EXCEEDS, UNDECIDED) if status in found), COMPLIES)

    @property
    def own_status(self) -> str:
        """The same without the companion."""
        if EXCEEDS in {*self.readings["strict_status"], *self.shares["status"]}:
            return EXCEEDS
        is_shown = self._judged and self.undecided.empty and not self._has_own_gaps
        return COMPLIES if is_shown else UNDECIDED

    @property
    def _has_own_gaps(self) -> bool:
        read = self.readings["receptor"][self.readings["status"] != NO_READING]
        gaps = self.undecided[self.undecided["why"] != NOT_TRIGGERED]
        is_open = at_level(self.own_findings, "open")
        return bool(is_open or len(self.absent) or gaps["receptor"].isin(read).any())

    @property
    def _judged(self) -> int:
        return int(self.readings["status"].isin([COMPLIES, EXCEEDS]).sum())

    @property
    def verdict(self) -> str:
        if self.status == EXCEEDS:
            return "The limits are not met."
        if self.status == UNDECIDED:
            return "The readings do not show whether the limits are met."
        is_whole = self.companion.own_status == COMPLIES if self.companion else None
        if is_whole or (is_whole is None and not self.has_other_limits):
            return "The limits are met."
        return f"The limits are met for {self.scale.quantity}."

    @property
    def breaches(self) -> list[str]:
        """A sentence on each reading that is over its limit, and each share that is not met."""
        return [text for part in self.parts for text in part._breaches()]

    @property
    def gaps(self) -> list[str]:
        """A sentence on each kind of thing that was not judged or not measured."""
        found = [text for part in self.parts for text in part._gaps()]
        if self.has_other_limits and not self.companion and not at_level(self.findings, "open"):
            found.append(f"The sheet has no readings of {self.other_quantity}.")
        for words, name in (("Only at times", "seldom_monitored"), ("Never", "never_monitored")):
            if places := [*dict.fromkeys(p for part in self.parts for p in getattr(part, name))]:
                found.append(f"{words} monitored: {'; '.join(places)}.")
        return list(dict.fromkeys(found))

    @property
    def counts(self) -> list[str]:
        """What was checked, in the period alone."""
        period = f", {' to '.join(dict.fromkeys(self.dates))}" if self.dates else ""
        found = [f"Blasts in {self.source}{period}: {len(self.blasts):,}."]
        for part in self.parts:
            text = f"{part._judged:,} judged, {len(part.exceedances):,} over the limit"
            text += f", {len(part.undecided):,} undecided"
            if len(free := part.readings["receptor"][part.readings["status"] == NO_LIMIT]):
                text += f", {len(free):,} with no limit ({listed(list(free.unique()))})"
            found.append(f"Readings of {part.scale.quantity}: {text}.")
        if self.status == COMPLIES and self.breaches:
            found.append("No more blasts are over than the limit allows.")
        return found

    @property
    def summary(self) -> list[str]:
        """The headline: the verdict, the first breaches, what was not shown, and the counts."""
        breaches = self.breaches
        if len(breaches) > _MOST_IN_A_SUMMARY:
            more = len(breaches) - _MOST_IN_A_SUMMARY + 1
            breaches[_MOST_IN_A_SUMMARY - 1 :] = [f"{more:,} more are over their limit."]
        return [self.verdict, *breaches, *self.gaps, *self.counts]

    def _breaches(self) -> list[str]:
        schema, found = self.scale.schema, []
        for share in self.shares[self.shares["status"] == EXCEEDS].to_dict("records"):
            year = f", {share['year']}" if share["year"] else ""
            found.append(
                f"{share['receptor']}{year}: {share['over']} of {share['blasts']} blasts are over "
                f"{with_unit(share['limit'], schema.target, schema)}, and at most "
                f"{1 - share['required']:.0%} may be."
            )
        over = self.exceedances
        for row, shown in zip(over.to_dict("records"), as_written(over), strict=True):
            when = [row["date"]] if pd.notna(row["date"]) else []
            when += [f"blast {row['blast']}"] if pd.notna(row["blast"]) else []
            where = ", ".join([row["receptor"], *(when or [f"line {row['line']}"])])
            reading = f"{shown} {schema.units.get(schema.target, '')}".strip()
            if row["reading"] < row["limit"]:
                reading += ", with its vector sum"
            limit = f"{plain(row['limit'], 4)} {schema.units.get(schema.target, '')}".strip()
            found.append(f"{where}: {reading}, over the limit of {limit}.")
        return found

    def _gaps(self) -> list[str]:
        found, quantity = [], self.scale.quantity
        for why, own in self.undecided.groupby("why", sort=False):
            lines = (
                f"{len(own):,} rows" if len(own) > _MOST_IN_A_SUMMARY else name_lines(own["line"])
            )
            where = f"{quantity} at {listed(list(own['receptor'].unique()))} ({lines})"
            outcome = "Not measured" if why in (NO_READING, NOT_TRIGGERED) else "Not judged"
            cause = "" if why == NO_READING else f", as {why}"
            found.append(f"{outcome}: {where}{cause}.")
        missed = self.missed.assign(name=lambda each: each["blast"].fillna(each["date"]))
        names = missed["name"].fillna("undated").groupby(missed["receptor"], sort=False)
        if len(missed):
            each = (f"{receptor} (at {listed(own.tolist())})" for receptor, own in names)
            found.append(f"Not measured: {'; '.join(each)}.")
        shown = set(self.undecided["line"])
        for point in at_level(self.own_findings, "open"):
            if not shown.intersection(point.lines):
                found.append(f"Not settled: {point.text}")
        if not self._judged and not found:
            found.append(f"No reading of {quantity} in this period has a limit.")
        return found


def as_written(table: pd.DataFrame, column: str = "reading") -> pd.Series:
    """Each reading, with the sign of a bound."""
    pairs = zip(table["side"], table[column], strict=True)
    texts = [
        f"{_SIGNS[side]}{plain(value, 5)}" if np.isfinite(value) else "–" for side, value in pairs
    ]
    return pd.Series(texts, table.index, dtype=object)
