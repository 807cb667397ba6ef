"""Each result's verdict, and which batches have been shown to meet their requirements."""

from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from studies.backfill import early, policy
from studies.backfill.ages import ON_TIME
from studies.backfill.stated import DAY, LINE, RESULT, SIDE
from wrf.data.arrays import Bools, Floats, Ints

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
