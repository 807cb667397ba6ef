"""The answer of a check."""

from dataclasses import dataclass, field

import pandas as pd

from studies.backfill.check.verdicts import FAILS, PASSES, UNDECIDED
from studies.findings import Finding, HasFindings
from studies.questions.amounts import with_unit
from studies.records.model import Schema
from studies.records.roles import quoted
from studies.spec.provenance import Provenance

COMPLIES = "complies"


@dataclass(frozen=True)
class Checked(HasFindings):
    """The answer of `BackfillPredictor.check`. Strengths are in the unit of the records.

    Attributes
    ----------
    results
        A row for each: `line`, `batch`, `date`, `days` of age, `strength`, the same as `written`,
        `side` (−1 if it lies below that), what is `required` of it, `status`, `why` if that is
        undecided, `deviations` and `unusual`.
    unjudged
        Each requirement of a batch that no result has decided: the batch's first `line`, `batch`,
        `date`, and the strength that is `required` at so many `days`.
    pending
        Those of them that have early results only, with `prediction`, `lower` and
        `chance_of_reaching`.
    overdue
        The results that should be in by the log's last day: `line`, `batch`, `date`, `days` of
        age, and the day on which each was `due`.
    asked, confidence
        The question: each strength with its age in days.
    own_requirements
        The log's columns that state what each batch must reach.
    source
        The file's name.
    gaps
        A sentence on each doubt about the file as a whole, which no row of `results` shows.
    changes
        A sentence on any clear change of strength over time.
    findings
        What else to know. `notes` has their texts.
    """

    results: pd.DataFrame
    unjudged: pd.DataFrame
    pending: pd.DataFrame
    overdue: pd.DataFrame
    asked: list[tuple[float | None, float | None]]
    confidence: float
    own_requirements: list[str]
    source: str
    gaps: list[str]
    changes: list[str]
    findings: list[Finding]
    schema: Schema = field(repr=False)
    provenance: Provenance = field(repr=False)

    @property
    def required(self) -> float | None:
        """The strength that was asked for at the latest age."""
        return self.asked[-1][0]

    @property
    def days(self) -> float | None:
        """The latest age that was asked for."""
        return self.asked[-1][1]

    @property
    def failures(self) -> pd.DataFrame:
        """The results at or after a required age that are under the required strength."""
        return self.results[self.results["status"] == FAILS]

    @property
    def undecided(self) -> pd.DataFrame:
        """The results that are missing or in doubt, and so may be failures."""
        return self.results[self.results["status"] == UNDECIDED]

    @property
    def unusual(self) -> pd.DataFrame:
        """The results far above or below what the earlier batches led the model to expect."""
        return self.results[self.results["unusual"]]

    @property
    def at_risk(self) -> pd.DataFrame:
        """The pending batches whose lower bound is under the required strength, the worst first."""
        risky = self.pending[~(self.pending["lower"] >= self.pending["required"])]
        return risky.sort_values("chance_of_reaching", kind="stable")

    @property
    def status(self) -> str:
        """`fails` if any result does, `complies` if every batch passes, and else `undecided`."""
        if len(self.failures):
            return FAILS
        return UNDECIDED if len(self.undecided) or len(self.unjudged) or self.gaps else COMPLIES

    @property
    def summary(self) -> list[str]:
        """The outcome, in a few sentences. The first says what was not judged."""
        failed = len(self.failures)
        judged = failed + (self.results["status"] == PASSES).sum()
        sentences = [
            self._headline,
            f"Results under {self._requirements}: {failed:,} of {judged:,}.",
        ]
        if len(self.pending):
            waiting, risky = (each["line"].nunique() for each in (self.pending, self.at_risk))
            sentences.append(f"Batches with only early results: {waiting:,}. At risk: {risky:,}.")
        if len(self.overdue):
            sentences.append(f"Results that are overdue: {len(self.overdue):,}.")
        return [*sentences, f"Unusual results: {len(self.unusual):,}.", *self.changes]

    @property
    def _headline(self) -> str:
        outcome = {
            COMPLIES: "The requirements are met by every batch.",
            FAILS: "The requirements are not met.",
            UNDECIDED: "The log does not show whether the requirements are met.",
        }[self.status]
        parts = []
        if count := self.unjudged["line"].nunique():
            batches = "1 batch" if count == 1 else f"{count:,} batches"
            parts.append(f"{batches} with no sound result at the required age")
        if count := len(self.undecided):
            results = "1 result that is" if count == 1 else f"{count:,} results that are"
            parts.append(f"{results} missing or in doubt")
        unjudged = [f"Not judged: {', and '.join(parts)}."] if parts else []
        return " ".join([outcome, *unjudged, *self.gaps])

    @property
    def _requirements(self) -> str:
        each = [
            with_unit(strength, self.schema.target, self.schema)
            + ("" if days is None else f" from {days:g} days on")
            for strength, days in self.asked
            if strength is not None
        ]
        if self.own_requirements:
            each.append(f"their batch's own {quoted(self.own_requirements)}")
        return ", or under ".join(each)
