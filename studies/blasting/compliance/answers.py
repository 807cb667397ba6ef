"""The result of a check, in the units of the records."""

from dataclasses import dataclass, field

import pandas as pd

from studies.blasting.limits.limit import Limit
from studies.blasting.limits.verdicts import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.readings import Logs
from studies.spec.provenance import Provenance
from wrf.uncertainty.outliers import UNUSUAL

NO_LIMIT, NO_READING = "no limit", "no reading"


@dataclass(frozen=True)
class Compliance:
    readings: pd.DataFrame
    """One row for each: `line`, `date`, `blast`, `receptor`, `distance`, `charge`, `reading`, the
    same as `written`, `side` (−1 below the trigger, +1 over the range), `frequency`, `limit`,
    `status` and `deviations`. `strict_status` is under the limits that every blast must meet."""
    by_month: pd.DataFrame
    """For each month and receptor: how many readings, how they stand, and the highest."""
    shares: pd.DataFrame
    """Each limit that only a share of the blasts must meet, at each receptor, with its `status`."""
    limits: dict[str, Limit]
    """Each different limit, by its `limit_name` among the readings."""
    source: str
    notes: list[str]
    logs: Logs = field(repr=False)
    provenance: Provenance = field(repr=False)

    @property
    def exceedances(self) -> pd.DataFrame:
        return self.readings[self.readings["status"] == EXCEEDS]

    @property
    def undecided(self) -> pd.DataFrame:
        """Readings that are only bounds, or cannot be read, and may be over their limit."""
        return self.readings[self.readings["status"] == UNDECIDED]

    @property
    def unusual(self) -> pd.DataFrame:
        """Readings far above or below what the blasts before them led the model to expect."""
        return self.readings[self.readings["deviations"].abs() > UNUSUAL]

    @property
    def status(self) -> str:
        """`complies`, `exceeds` or `undecided`, for all that has a limit."""
        found = {*self.readings["strict_status"], *self.shares["status"]}
        return next((status for status in (EXCEEDS, UNDECIDED) if status in found), COMPLIES)

    @property
    def summary(self) -> list[str]:
        counts, dates = self.readings["status"].value_counts(), self.readings["date"].dropna()
        judged = self.readings["limit"][self.readings["status"] != NO_READING].count()
        period = f", {dates.min()} to {dates.max()}" if len(dates) else ""
        outcome = {
            COMPLIES: "The limits are met.",
            EXCEEDS: "The limits are not met.",
            UNDECIDED: "The readings do not show whether the limits are met.",
        }
        sentences = [
            outcome[self.status],
            f"Readings with a limit in {self.source}{period}: {judged:,}. Over it: "
            f"{len(self.exceedances):,}. Undecided: {len(self.undecided):,}.",
        ]
        if self.status == COMPLIES and len(self.exceedances):
            sentences.append("No more blasts are over than the limit allows.")
        if unlimited := counts.get(NO_LIMIT, 0):
            sentences.append(f"Readings with no limit, which are not judged: {unlimited:,}.")
        if blank := counts.get(NO_READING, 0):
            sentences.append(f"Rows with no reading: {blank:,}.")
        return sentences
