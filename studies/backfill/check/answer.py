"""The answer of a check."""

from dataclasses import dataclass, field
from datetime import date

import numpy as np
import pandas as pd

from studies.answers.amounts import with_unit
from studies.backfill import policy
from studies.backfill import stated as early
from studies.backfill.programme import ON_TIME
from studies.backfill.stated import DAY, LINE, RESULT, SIDE
from studies.findings import Finding, HasFindings, quoted
from studies.records.records import Schema
from studies.spec.provenance import Provenance
from wrf.typing import Bools, Floats, Ints

# JOINED verdicts: Each result's verdict, and which batches have been shown to meet their requirements.

PASSES, FAILS, EARLY, UNDECIDED, NO_RESULT = "passes", "fails", "early", "undecided", "no result"
"""A row with `NO_RESULT` needs none yet. One that does is `UNDECIDED`."""
_GRACE_DAYS = 2


@dataclass(frozen=True)
class Log:
    """The rows that are checked."""

    stated: pd.DataFrame
    batches: Ints
    ages: Floats
    """In the records' unit, or 0 if they have no ages."""
    days_per_unit: float
    """Of those ages."""
    is_surely_dated: bool
    """Day and month cannot be exchanged."""

    @property
    def test_days(self) -> Floats:
        return self.stated[DAY].to_numpy() + self.ages * self.days_per_unit

    @property
    def is_blank(self) -> Bools:
        """The rows without a result, whatever is written in its place."""
        return (self.stated[RESULT].isna() & (self.stated[SIDE] == 0)).to_numpy()

    @property
    def last_day(self) -> float:
        """The latest on which anything was cast or crushed, or NaN without dates."""
        days = pd.Series(np.append(self.stated[DAY], self.test_days[~self.is_blank]))
        return float(days[days <= _today()].max())


@dataclass(frozen=True)
class Verdicts:
    rows: pd.DataFrame
    """For each result: what is `required` of it, its `status`, and `why` if that is undecided."""
    unmet: pd.DataFrame
    """The requirements that no result has decided, each with its batch's first `row`."""
    overdue: pd.DataFrame
    """Each `row` whose batch lacks a result at some `age`, and the day on which that was `due`."""


def judge(log: Log, requirements: pd.DataFrame, doubts: pd.Series, usual_ages: Floats) -> Verdicts:
    """`doubts` says for each row why it cannot be taken as written, or is empty there."""
    rows = pd.DataFrame({"batch": log.batches, "tested": log.ages}).rename_axis("row")
    pairs = rows.reset_index().merge(requirements, on="batch")
    binding = pairs[pairs["tested"] >= pairs["age"] * (1 - ON_TIME)].groupby("row")
    required, most = (binding[name].max().reindex(rows.index) for name in ("strength", "most"))
    highest = pairs.groupby("row")["strength"].max().reindex(rows.index)

    strengths, sides = log.stated[RESULT].to_numpy(dtype=float), log.stated[SIDE].to_numpy()
    is_due, is_early = required.notna().to_numpy(), required.isna() & np.isfinite(log.ages)
    reaches = (strengths >= most) & (sides >= 0)
    fails = is_due & early.falls_short(log.stated, required.to_numpy())
    is_curing = log.is_surely_dated & (log.stated[DAY] <= _today()) & (log.test_days > _today())
    is_awaited = is_early | is_curing
    reasons = [
        (doubts != "", doubts),
        (log.is_blank & ~is_awaited & (log.test_days > log.last_day), "no result yet"),
        (log.is_blank & ~is_awaited, "no result"),
        (log.is_blank, ""),
        (np.isnan(log.ages), "its age is unknown"),
        (is_due & _lack_specimens(log), "another specimen of this age has no result"),
        (is_early & (strengths < highest) & _has_odd_age(log, usual_ages), "its age is unusual"),
        (is_due & ~reaches & (sides != 0), "it is only a bound"),
        (is_due & ~reaches, "its requirement is missing, or cannot be read"),
    ]
    why = np.select([rows for rows, _ in reasons], [text for _, text in reasons], "")
    cases = {FAILS: fails, UNDECIDED: why != "", NO_RESULT: log.is_blank, PASSES: is_due}
    status = np.select(list(cases.values()), list(cases), EARLY)

    unmet = _unmet(pairs.assign(result=strengths[pairs["row"]], status=status[pairs["row"]]))
    found = pd.DataFrame({"required": required, "status": status, "why": np.where(fails, "", why)})
    return Verdicts(found.reset_index(drop=True), unmet, _overdue(log, unmet, is_due))


def _unmet(pairs: pd.DataFrame) -> pd.DataFrame:
    """`pairs` has each result beside each requirement of its batch."""
    lateness = (pairs["tested"] / pairs["age"].where(pairs["age"] > 0)).fillna(1)
    shown = policy.shown_at_the_age(pairs["result"], lateness)
    vouches = pairs["status"].isin([PASSES, EARLY]) & (shown >= pairs["most"])
    fails = (pairs["status"] == FAILS) & (lateness >= 1 - ON_TIME)
    found = (
        pairs.assign(decided=vouches | fails | (pairs["most"] == 0))
        .groupby(["batch", "age", "strength"], as_index=False)
        .agg(row=("row", "min"), decided=("decided", "any"))
    )
    return found[~found.pop("decided")].sort_values("row", kind="stable", ignore_index=True)


def _lack_specimens(log: Log) -> Bools:
    """In a sheet with a column for each specimen: the lines that have fewer than most have."""
    rows = pd.DataFrame({"line": log.stated[LINE], "age": log.ages})[~log.is_blank]
    counts = rows.value_counts()
    lacking = counts[counts < counts.groupby("age").transform("median")]
    return pd.MultiIndex.from_arrays([log.stated[LINE], log.ages]).isin(lacking.index)


def _has_odd_age(log: Log, usual: Floats) -> Bools:
    """No other batch was tested at nearly that age, so a date or the age may be mistyped."""
    batches = pd.Series(log.batches).groupby(log.ages).nunique()
    known = np.unique(np.append(usual, batches.index[batches > 1]))
    distinct, positions = np.unique(log.ages, return_inverse=True)
    slack = np.maximum(ON_TIME * known, _GRACE_DAYS / log.days_per_unit)
    return ~(np.abs(distinct[:, None] - known) <= slack).any(axis=1)[positions]


def _overdue(log: Log, unmet: pd.DataFrame, is_due: Bools) -> pd.DataFrame:
    """The empty rows that matter, and the requirements for which a batch has no row at all."""
    empty = np.flatnonzero(log.is_blank & (is_due | np.isin(log.batches, unmet["batch"])))
    latest = pd.Series(log.ages).groupby(log.batches).max()
    rowless = unmet[latest[unmet["batch"]].to_numpy() < unmet["age"] * (1 - ON_TIME)]
    found = pd.DataFrame(
        {"row": np.append(empty, rowless["row"]), "age": np.append(log.ages[empty], rowless["age"])}
    ).astype({"row": int})
    found["due"] = log.stated[DAY].to_numpy()[found["row"]] + found["age"] * log.days_per_unit
    return found[found["due"] + _GRACE_DAYS < log.last_day].sort_values("row", ignore_index=True)


def _today() -> int:
    return (date.today() - date(1970, 1, 1)).days


# JOINED answer: The answer of a check.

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
