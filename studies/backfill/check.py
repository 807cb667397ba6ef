"""A plant's results against their requirements: what failed, what is undecided, and what may fail.

The model is refitted on the records and the log together, so that a recent change is seen.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import pandas as pd

from studies.answers.amounts import with_unit
from studies.backfill import policy
from studies.backfill.changes import change_findings
from studies.backfill.fitting import BASELINE_PREDICTIONS, Fit, fit_strength_model
from studies.backfill.lower_bound import CautiousModel
from studies.backfill.model import FittedBaseline
from studies.backfill.predict import predict_rows
from studies.backfill.reading.ages import ON_TIME, check_one_age, in_days, only_age
from studies.backfill.reading.requirements import LogRequirements
from studies.backfill.reading.results import (
    CENSORING,
    DAY,
    LINE,
    NAME,
    RESULT,
    STATED,
    WRITTEN,
    Specimens,
    censored_results,
    falls_short,
    number_batches,
)
from studies.backfill.recipes import Recipes, positions_among
from studies.findings import (
    Ambiguity,
    Finding,
    HasFindings,
    at_level,
    caution,
    detail,
    name_lines,
    quoted,
    texts,
)
from studies.records.records import Records, Schema, merge_in_time
from studies.spec.provenance import Provenance
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.domain import Domain
from wrf.uncertainty.outliers import UNUSUAL_SCORE

PASSES, FAILS, EARLY, UNDECIDED, NO_RESULT = "passes", "fails", "early", "undecided", "no result"
"""A row's status. An empty row is `NO_RESULT` if it needs no result yet, and else `UNDECIDED`."""
COMPLIES = "complies"

_GRACE_DAYS = 2
"""A test may be this many days off its due date, as over a weekend."""
_POSITION = "position in the checked file"
"""The key in `Records.beside` of each row's index in the checked log. NaN for earlier records."""
# What the user may decide about a result that is far too strong.
_MISTYPED, _RIGHT = "mistyped", "right"
_TOO_STRONG = Ambiguity(
    "rows", "strength far above its mix's", (_MISTYPED, _RIGHT), (_MISTYPED, _RIGHT)
)
_FORECAST = ["prediction", "lower", "chance_of_reaching", "outside"]


@dataclass(frozen=True)
class Checked(HasFindings):
    """The answer of `BackfillPredictor.check`. Strengths are in the unit of the records.

    Attributes
    ----------
    results
        A row for each result: `line`, `batch`, `date`, `days` of age, `strength`, the cell as
        `written`, `side` (−1 if the true strength is lower), what is `required` of it, `status`,
        `why` if that is undecided, `deviations` and `unusual`.
    unjudged
        Each requirement of a batch that no result has decided: the batch's first `line`, `batch`,
        `date`, and the strength that is `required` at so many `days`.
    pending
        The unjudged requirements whose batch has early results, with `prediction`, `lower` and
        `chance_of_reaching`.
    overdue
        The results that should be in by the log's last day: `line`, `batch`, `date`, `days` of
        age, and the day on which each was `due`.
    asked, confidence
        The question: each strength with its age in days, the youngest first.
    own_requirements
        The log's columns that state what each batch must reach.
    source
        The file's name.
    gaps
        A sentence on each open point (a question that the user must settle) that is not tied to
        a row of `results`. Any such point makes the check undecided.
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

    @property
    def failures(self) -> pd.DataFrame:
        """The results at or after a required age that are under the required strength."""
        return self.results[self.results["status"] == FAILS]

    @property
    def undecided(self) -> pd.DataFrame:
        """The results that are missing or unclear, and so may be failures."""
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
        required = [
            with_unit(strength, self.schema.target, self.schema)
            + ("" if days is None else f" from {days:g} days on")
            for strength, days in self.asked
            if strength is not None
        ]
        if self.own_requirements:
            required.append(f"their batch's own {quoted(self.own_requirements)}")
        judged_count = self.results["status"].isin([PASSES, FAILS]).sum()
        counts = f"{len(self.failures):,} of {judged_count:,}"
        sentences = [self._headline(), f"Results under {', or under '.join(required)}: {counts}."]
        if len(self.pending):
            sentences.append(
                f"Batches with only early results: {self.pending['line'].nunique():,}. "
                f"At risk: {self.at_risk['line'].nunique():,}."
            )
        if len(self.overdue):
            sentences.append(f"Results that are overdue: {len(self.overdue):,}.")
        return [*sentences, f"Unusual results: {len(self.unusual):,}.", *self.changes]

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


def check_results(
    model: CautiousModel,
    records: Records,
    provenance: Provenance,
    specimens: Specimens,
    asked: Sequence[tuple[float | None, float | None]],
    confidence: float,
) -> Checked:
    """`asked` holds each strength with its age, in the records' units."""
    planned, schema, decisions = specimens.planned, records.schema, provenance.decisions
    table, dates = planned.sheet.table, planned.sheet.dates
    if specimens.column is None:
        text = f"{table.name} has no results to check. Put them in a column named "
        points = [each.with_ways for each in at_level(specimens.findings, "open")]
        raise InputError("\n\n".join([f"{text}'{schema.target}'.", *points]))
    log_findings = [*specimens.findings, *map(detail, check_one_age(table, schema))]
    log = _Log(specimens, model.recipes)
    requirements = LogRequirements(specimens, schema, log.batches, log.ages, asked, decisions)
    log_findings += requirements.findings
    open_lines = [line for each in at_level(log_findings, "open") for line in each.lines]

    fit = _refit(model.model.base, records, log)
    scores = _outlier_scores(fit, len(log.rows))
    is_too_strong = scores.pop("too_strong").to_numpy(copy=True)
    # A row whose recipe cannot be read is compared with the strongest result on record.
    is_too_strong |= ~log.is_usable & (log.strengths > records.y.max())
    meanings = np.array(_TOO_STRONG.meanings_for(decisions, log.names), dtype=object)
    is_rejected = is_too_strong & (meanings != _RIGHT)
    is_unsettled = is_too_strong & pd.isna(meanings)
    if len(lines := log.lines[is_unsettled]):
        text = f"The result on {name_lines(lines)} is far stronger than its mix gives."
        text += " It may be mistyped."
        log_findings.append(_TOO_STRONG.ask(text, lines, log.names[is_unsettled]))

    faults = pd.Series("", log.stated.index, dtype=object)
    faults[log.lines.isin(open_lines)] = "an open point names it"
    faults[is_rejected] = "it is far stronger than its mix gives"
    faults[log.lines.isin(table.broken)] = "its cells do not match the columns"
    verdicts, undecided = _judge(log, requirements.table, faults)
    results = log.labels(np.arange(len(log.rows)), log.ages).assign(
        strength=log.strengths, written=log.stated[WRITTEN], side=log.stated[CENSORING]
    )
    unjudged = log.labels(undecided["row"], undecided["age"]).assign(required=undecided["strength"])
    forecasts = _forecasts(fit, log, log.is_usable & ~is_rejected, undecided, confidence)
    pending = unjudged.join(forecasts, how="inner").reset_index(drop=True)

    findings = [*provenance.findings, *log_findings]
    for row, why in planned.problems.items():
        findings.append(detail(f"Line {planned.lines[row]}: {why}.", [planned.lines[row]]))
    if dates and not log.is_surely_dated and (len(undecided) or log.is_blank.any()):
        findings.append(dates.ask_order(table))  # What is overdue depends on the order of dates.
    if len(lines := pending["line"][pending["outside"]]):
        text = f"The batch on {name_lines(lines)} is unlike any tested at the required age."
        findings.append(caution(f"{text} Its bound promises nothing.", lines))
    # An open point that names no rows of the log, as one on the records does, may bear on any row.
    gaps = [
        each
        for each in at_level(findings, "open")
        if not (each in log_findings and each.lines and np.isin(each.lines, log.lines).all())
    ]
    asked_in_days = [
        (strength, only_age(schema) if age is None else age * log.days_per_unit)
        for strength, age in asked
    ]
    return Checked(
        results.join([verdicts, scores]),
        unjudged,
        pending,
        _overdue(log, undecided, verdicts["required"].notna().to_numpy()),
        asked_in_days,
        confidence,
        requirements.columns,
        table.name,
        texts(gaps),
        texts(change_findings(fit.model.change, fit.model.change_of_gain)),
        findings,
        schema,
    )


class _Log:
    """The rows that are checked. Ages are in the records' unit, or 0 if the records have none."""

    def __init__(self, specimens: Specimens, recipes: Recipes) -> None:
        planned, age, self.recipes = specimens.planned, recipes.age, recipes
        self.strengths, censoring = censored_results(specimens.stated, recipes.programme.strengths)
        self.stated = stated = specimens.stated.assign(**{CENSORING: censoring})
        self.rows, self.lines = recipes.completed(planned.X), stated[LINE]
        self.batches = number_batches(self.rows, stated, recipes.schema)
        self.names = np.array(planned.sheet.names_of(range(len(stated))), dtype=object)
        self.ages = self.rows[age].to_numpy(dtype=float) if age else np.zeros(len(stated))
        self.days_per_unit = in_days(np.ones(1), recipes.schema).item() if age else 1.0
        # A usable row has a result and a readable recipe, so the model can learn from it.
        self.is_usable = np.isfinite(self.strengths) & ~self.rows.index.isin(list(planned.problems))
        self.is_blank = (stated[RESULT].isna() & (censoring == 0)).to_numpy()
        # False if the day and the month of its dates could be exchanged.
        self.is_surely_dated = planned.sheet.dates is None or planned.sheet.dates.other_days is None
        # Days are counted from 1970, as those of `stated` are.
        self.today = (date.today() - date(1970, 1, 1)).days
        self.test_days = stated[DAY].to_numpy() + self.ages * self.days_per_unit
        # The latest day on which anything was cast or crushed, or NaN without dates.
        days = pd.Series(np.append(stated[DAY], self.test_days[~self.is_blank]))
        self.last_day = float(days[days <= self.today].max())

    def labels(self, rows: Ints | pd.Series, ages: Floats | pd.Series) -> pd.DataFrame:
        """The `line`, `batch` and `date` of these rows, with these ages as `days`."""
        stated = self.stated.iloc[rows].reset_index(drop=True)
        days = ages * self.days_per_unit if self.recipes.age else only_age(self.recipes.schema)
        table = {"line": stated[LINE], "batch": stated[NAME], "date": _dates(stated[DAY])}
        return pd.DataFrame(table).assign(days=np.asarray(days, dtype=float))


def _dates(days: pd.Series) -> pd.Series:
    return pd.to_datetime(days, unit="D", errors="coerce").dt.strftime("%Y-%m-%d")


def _refit(baseline: FittedBaseline | None, records: Records, log: _Log) -> Fit:
    """The strength model, fitted to the records and the log's usable rows in order of time."""
    records = replace(records, beside=records.beside | {_POSITION: np.full(len(records), np.nan)})
    if not len(usable_rows := np.flatnonzero(log.is_usable)):
        return fit_strength_model(records, baseline)
    X, stated = log.rows.iloc[usable_rows].reset_index(drop=True), log.stated.iloc[usable_rows]
    log_records = Records(
        records.schema,
        X,
        log.strengths[usable_rows],
        log.batches[usable_rows] + records.groups.max() + 1,
        stated[LINE].to_numpy(),
        usable_rows,
        records.source,
        censoring=stated[CENSORING].to_numpy(dtype=int),
        days=stated[DAY].to_numpy(dtype=float),
        group_names=log.names[usable_rows],
        beside={_POSITION: usable_rows.astype(float)},
    )
    if baseline:
        # The baseline was trained on the records, so a row that repeats the inputs of one keeps
        # that record's out-of-group prediction.
        repeats = positions_among(X, records.X, records.schema.inputs)
        log_records.beside[BASELINE_PREDICTIONS] = np.where(
            repeats < 0, baseline.strengths(X), records.beside[BASELINE_PREDICTIONS][repeats]
        )
    history = merge_in_time(records, log_records, _duplicate_key)
    if history.timing == "none" and np.isfinite(log_records.days).all():
        history = replace(history, timing="dates")  # A dated log follows a laboratory's mixes.
    return fit_strength_model(history, baseline)


def _duplicate_key(records: Records) -> pd.DataFrame:
    """The columns in which a log's row must equal a record to be a duplicate of it.

    Single results can agree by chance, so without dates the sum of the batch must agree too.
    """
    batch = pd.Series(records.y).groupby(records.groups).transform("sum")
    return records.X.assign(**{RESULT: records.y, NAME: batch.where(np.isnan(records.days), 0)})


def _outlier_scores(fit: Fit, count: int) -> pd.DataFrame:
    """For each of the log's rows: its `deviations`, and whether it is `too_strong` or `unusual`."""
    positions = fit.records.beside[_POSITION]
    batches_ago = fit.records.times.max() - fit.records.times
    too_strong = np.zeros(len(positions), dtype=bool)
    level = highest_level = 1.0  # The plant's strength, as a ratio to what it was at first.
    for change in fit.model.change.history if fit.model.change else []:
        level *= change.ratio
        is_sudden_rise = level > policy.SUDDEN_RISE * highest_level
        too_strong[batches_ago < change.since] = is_sudden_rise
        if not is_sudden_rise:
            highest_level = max(highest_level, level)
    too_strong |= fit.deviations > policy.IMPLAUSIBLE_SDS
    too_strong[fit.too_strong] = True
    unusual = too_strong | (np.abs(fit.deviations) > UNUSUAL_SCORE)
    unusual[fit.too_weak] = True
    scores = pd.DataFrame({"deviations": fit.deviations}, positions).loc[np.isfinite(positions)]
    scores = scores.reindex(np.arange(count))
    scores["too_strong"] = scores.index.isin(positions[too_strong])
    scores["unusual"] = scores.index.isin(positions[unusual])
    return scores


def _judge(
    log: _Log, requirements: pd.DataFrame, faults: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each row's `required`, `status` and `why`; and the requirements that no result has decided.

    `requirements` is `LogRequirements.table`: `strength` is surely required, and `most` is the
    highest that may be. `faults` says for each row why it cannot be taken as written, or is an
    empty string.
    """
    rows = pd.DataFrame({"batch": log.batches, "tested": log.ages}).rename_axis("row")
    pairs = rows.reset_index().merge(requirements, on="batch")
    due_requirements = pairs[pairs["tested"] >= pairs["age"] * (1 - ON_TIME)].groupby("row")
    required = due_requirements["strength"].max().reindex(rows.index)
    highest_possible = due_requirements["most"].max().reindex(rows.index)
    highest_at_any_age = pairs.groupby("row")["strength"].max().reindex(rows.index)

    results, censoring = log.stated[RESULT].to_numpy(dtype=float), log.stated[CENSORING].to_numpy()
    is_due, is_early = required.notna().to_numpy(), required.isna() & np.isfinite(log.ages)
    reaches = (results >= highest_possible) & (censoring >= 0)
    fails = is_due & falls_short(log.stated, required.to_numpy())
    is_curing = log.is_surely_dated & (log.stated[DAY] <= log.today) & (log.test_days > log.today)
    is_missing = log.is_blank & ~(is_early | is_curing)
    reasons = [
        (faults != "", faults),
        (is_missing & (log.test_days > log.last_day), "no result yet"),
        (is_missing, "no result"),
        (log.is_blank, ""),
        (np.isnan(log.ages), "its age is unknown"),
        (is_due & _lacks_specimens(log), "another specimen of this age has no result"),
        (is_early & (results < highest_at_any_age) & _has_odd_age(log), "its age is unusual"),
        (is_due & ~reaches & (censoring != 0), "it is only a bound"),
        (is_due & ~reaches, "its requirement is missing, or cannot be read"),
    ]
    why = np.select([rows for rows, _ in reasons], [text for _, text in reasons], "")
    cases = {FAILS: fails, UNDECIDED: why != "", NO_RESULT: log.is_blank, PASSES: is_due}
    status = np.select(list(cases.values()), list(cases), EARLY)
    why = np.where(fails, "", why)
    verdicts = pd.DataFrame({"required": required.to_numpy(), "status": status, "why": why})
    pairs = pairs.assign(result=results[pairs["row"]], status=status[pairs["row"]])
    return verdicts, _undecided_requirements(pairs)


def _undecided_requirements(pairs: pd.DataFrame) -> pd.DataFrame:
    """The requirements that no result passes or fails, each with its batch's first `row`.

    `pairs` has a row for each result and each requirement of the result's batch.
    """
    lateness = (pairs["tested"] / pairs["age"].where(pairs["age"] > 0)).fillna(1)
    strength_when_due = policy.shown_at_required_age(pairs["result"], lateness)
    passes = pairs["status"].isin([PASSES, EARLY]) & (strength_when_due >= pairs["most"])
    fails = (pairs["status"] == FAILS) & (lateness >= 1 - ON_TIME)
    requirements = (
        pairs.assign(decided=passes | fails | (pairs["most"] == 0))
        .groupby(["batch", "age", "strength"], as_index=False)
        .agg(row=("row", "min"), decided=("decided", "any"))
    )
    undecided = requirements[~requirements["decided"]]
    return undecided.sort_values("row", kind="stable", ignore_index=True)


def _lacks_specimens(log: _Log) -> Bools:
    """In a sheet with a column for each specimen: the rows of lines that have fewer than usual."""
    counts = pd.DataFrame({"line": log.lines, "age": log.ages})[~log.is_blank].value_counts()
    short_counts = counts[counts < counts.groupby("age").transform("median")]
    return pd.MultiIndex.from_arrays([log.lines, log.ages]).isin(short_counts.index)


def _has_odd_age(log: _Log) -> Bools:
    """The rows at whose age no other batch was tested, so that a date or age may be mistyped."""
    batches_per_age = pd.Series(log.batches).groupby(log.ages).nunique()
    usual_ages = np.union1d(log.recipes.results["age"], batches_per_age.index[batches_per_age > 1])
    distinct, positions = np.unique(log.ages, return_inverse=True)
    tolerance = np.maximum(ON_TIME * usual_ages, _GRACE_DAYS / log.days_per_unit)
    return ~(np.abs(distinct[:, None] - usual_ages) <= tolerance).any(axis=1)[positions]


def _overdue(log: _Log, undecided: pd.DataFrame, is_due: Bools) -> pd.DataFrame:
    """`Checked.overdue`: the results that are empty or have no row, and are late."""
    empty_rows = np.flatnonzero(log.is_blank & (is_due | np.isin(log.batches, undecided["batch"])))
    oldest_ages = pd.Series(log.ages).groupby(log.batches).max()
    oldest_tested = oldest_ages[undecided["batch"]].to_numpy()
    without_row = undecided[oldest_tested < undecided["age"] * (1 - ON_TIME)]
    rows = np.append(empty_rows, without_row["row"]).astype(int)
    ages = np.append(log.ages[empty_rows], without_row["age"])
    due = log.stated[DAY].to_numpy()[rows] + ages * log.days_per_unit
    awaited = log.labels(rows, ages).assign(due=_dates(pd.Series(due))).set_axis(rows)
    return awaited[due + _GRACE_DAYS < log.last_day].sort_index(ignore_index=True)


def _forecasts(
    fit: Fit, log: _Log, is_trusted: Bools, undecided: pd.DataFrame, confidence: float
) -> pd.DataFrame:
    """A forecast for each undecided requirement whose batch has earlier results."""
    domain = Domain.fit(fit.records.X, fit.records.groups)
    model = CautiousModel(fit.model, Recipes.of(fit.programme, fit.binder), domain)
    rows, age_column, parts = log.rows.join(log.stated[STATED]), fit.programme.age, []
    for _, alike in undecided.groupby(["age", "strength"]):
        age, required = alike["age"].iloc[0], alike["strength"].iloc[0]
        is_early = is_trusted & (log.ages < age) & np.isin(log.batches, alike["batch"])
        if age_column and required and is_early.any():
            # Each batch gets an empty row at the required age, which its early rows inform.
            batches = alike["batch"][alike["batch"].isin(log.batches[is_early])]
            first_rows = pd.Series(np.flatnonzero(is_early)).groupby(log.batches[is_early]).first()
            empty = rows.iloc[first_rows[batches]]
            empty = empty.assign(**{RESULT: np.nan, CENSORING: 0, age_column: age})
            answer = predict_rows(model, pd.concat([empty, rows[is_early]]), confidence, required)
            parts.append(answer.table[_FORECAST].head(len(empty)).set_axis(batches.index))
    table = pd.concat(parts).sort_index() if parts else pd.DataFrame(columns=_FORECAST, dtype=float)
    return table.astype({"outside": bool})
