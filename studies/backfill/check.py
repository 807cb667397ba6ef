"""A plant's results against their requirements: what failed, what is undecided, and what may fail.

The model is refitted on the records and the log together, so that a recent change is seen. The
*log* is the sheet that is checked, and the *records* are those that the study was run on. An *open
point* is a question about a sheet that the user must settle.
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
from studies.backfill.model import FittedBaseline
from studies.backfill.policy import CautiousModel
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
"""The status of a whole log in which every batch passes."""

_GRACE_DAYS = 2
"""A test may be this many days off its due date, as over a weekend."""
_LOG_POSITION = "position in the checked file"
"""The key in `Records.beside` of each row's index in the checked log. NaN for earlier records."""
# What the user may decide about a result that is far too strong.
_MISTYPED, _RIGHT = "mistyped", "right"
_TOO_STRONG = Ambiguity(
    "rows", "strength far above its mix's", (_MISTYPED, _RIGHT), (_MISTYPED, _RIGHT)
)
_FORECAST_COLUMNS = ["prediction", "lower", "chance_of_reaching", "outside"]


@dataclass(frozen=True)
class Checked(HasFindings):
    """The answer of `BackfillPredictor.check`. Strengths are in the unit of the records.

    Attributes
    ----------
    results
        A row for each result: `line`, `batch`, `date`, `days` of age, `strength`, the cell as
        `written`, `side` (−1 if the true strength is lower, +1 if higher), what is `required` of
        it, `status`, `why` if that is undecided, `deviations` (by how many standard deviations it
        is stronger than expected) and `unusual`.
    unjudged
        Each requirement of a batch that no result has decided: the batch's first `line`, `batch`,
        `date`, and the strength that is `required` at so many `days`.
    pending
        The unjudged requirements whose batch has early results, with `prediction`, `lower` and
        `chance_of_reaching`.
    overdue
        The results that should be in by the log's last day: `line`, `batch`, `date`, `days` of
        age, and the day on which each was `due`.
    common_requirements
        The (strength, age in days) that the caller requires of every batch, the youngest first.
        Either is None if it is not known.
    confidence
        That of the lower bounds in `pending`.
    requirement_columns
        The log's columns that state what each batch must reach.
    source
        The file's name.
    general_open_points
        A sentence on each open point that is not tied to rows of `results`. Any such point keeps
        the log from complying.
    changes
        A sentence on any clear change of strength over time.
    findings
        What else to know. `notes` has their texts.
    """

    results: pd.DataFrame
    unjudged: pd.DataFrame
    pending: pd.DataFrame
    overdue: pd.DataFrame
    common_requirements: list[tuple[float | None, float | None]]
    confidence: float
    requirement_columns: list[str]
    source: str
    general_open_points: list[str]
    changes: list[str]
    findings: list[Finding]
    schema: Schema = field(repr=False)

    @property
    def required(self) -> float | None:
        """The strength of the last of the `common_requirements`, which has the latest age."""
        return self.common_requirements[-1][0]

    @property
    def days(self) -> float | None:
        """The age at which `required` is due."""
        return self.common_requirements[-1][1]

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
        """The results far above or below what the model expected from other batches."""
        return self.results[self.results["unusual"]]

    @property
    def at_risk(self) -> pd.DataFrame:
        """The pending batches whose lower bound is under the required strength, the worst first."""
        is_safe = self.pending["lower"] >= self.pending["required"]
        return self.pending[~is_safe].sort_values("chance_of_reaching", kind="stable")

    @property
    def status(self) -> str:
        """`fails` if any result does, `complies` if all is judged and no doubt is open, and else
        `undecided`."""
        if len(self.failures):
            return FAILS
        is_in_doubt = bool(len(self.undecided) or len(self.unjudged) or self.general_open_points)
        return UNDECIDED if is_in_doubt else COMPLIES

    @property
    def summary(self) -> list[str]:
        """The outcome, in a few sentences. The first gives the status, and what was not judged."""
        thresholds = [
            with_unit(strength, self.schema.target, self.schema)
            + ("" if days is None else f" from {days:g} days on")
            for strength, days in self.common_requirements
            if strength is not None
        ]
        if self.requirement_columns:
            thresholds.append(f"their batch's own {quoted(self.requirement_columns)}")
        judged_count = self.results["status"].isin([PASSES, FAILS]).sum()
        counts = f"{len(self.failures):,} of {judged_count:,}"
        sentences = [self._headline(), f"Results under {', or under '.join(thresholds)}: {counts}."]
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
        not_judged_note = [f"Not judged: {', and '.join(parts)}."] if parts else []
        return " ".join([outcome, *not_judged_note, *self.general_open_points])


def check_results(
    model: CautiousModel,
    records: Records,
    provenance: Provenance,
    specimens: Specimens,
    common_requirements: Sequence[tuple[float | None, float | None]],
    confidence: float,
) -> Checked:
    """`common_requirements` holds the (strength, age) for every batch, in the records' units."""
    planned, schema, decisions = specimens.planned, records.schema, provenance.decisions
    table, dates = planned.sheet.table, planned.sheet.dates
    if specimens.results_heading is None:
        text = f"{table.name} has no results to check. Put them in a column named "
        open_points = [each.text_with_decisions for each in at_level(specimens.findings, "open")]
        raise InputError("\n\n".join([f"{text}'{schema.target}'.", *open_points]))
    sheet_findings = [*specimens.findings, *map(detail, check_one_age(table, schema))]
    log = _Log(specimens, model.recipes)
    requirements = LogRequirements(
        specimens, schema, log.batches, log.ages, common_requirements, decisions
    )
    sheet_findings += requirements.findings
    open_lines = [line for each in at_level(sheet_findings, "open") for line in each.lines]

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
        sheet_findings.append(_TOO_STRONG.ask(text, lines, log.names[is_unsettled]))

    faults = pd.Series("", log.stated.index, dtype=object)
    faults[log.lines.isin(open_lines)] = "an open point names it"
    faults[is_rejected] = "it is far stronger than its mix gives"
    faults[log.lines.isin(table.broken)] = "its cells do not match the columns"
    verdicts, unjudged = _judge(log, requirements.table, faults)
    results = log.identify(np.arange(len(log.rows)), log.ages).assign(
        strength=log.strengths, written=log.stated[WRITTEN], side=log.stated[CENSORING]
    )
    unjudged_table = log.identify(unjudged["row"], unjudged["age"])
    unjudged_table["required"] = unjudged["strength"]
    forecasts = _forecasts(fit, log, log.is_usable & ~is_rejected, unjudged, confidence)
    pending = unjudged_table.join(forecasts, how="inner").reset_index(drop=True)

    findings = [*provenance.findings, *sheet_findings]
    for row, why in planned.problems.items():
        findings.append(detail(f"Line {planned.lines[row]}: {why}.", [planned.lines[row]]))
    if dates and not log.has_unambiguous_dates and (len(unjudged) or log.is_blank.any()):
        # What is overdue depends on whether the day or the month is written first.
        findings.append(dates.ask_order(table))
    if len(lines := pending["line"][pending["outside"]]):
        text = f"The batch on {name_lines(lines)} is unlike any tested at the required age."
        findings.append(caution(f"{text} Its bound promises nothing.", lines))
    # An open point that names no rows of the log, as one on the records does, may bear on any row.
    general_open_points = [
        each
        for each in at_level(findings, "open")
        if not (each in sheet_findings and each.lines and np.isin(each.lines, log.lines).all())
    ]
    requirements_in_days = [
        (strength, only_age(schema) if age is None else age * log.days_per_unit)
        for strength, age in common_requirements
    ]
    return Checked(
        results.join([verdicts, scores]),
        unjudged_table,
        pending,
        _overdue(log, unjudged, verdicts["required"].notna().to_numpy()),
        requirements_in_days,
        confidence,
        requirements.columns,
        table.name,
        texts(general_open_points),
        texts(change_findings(fit.model.change, fit.model.change_of_gain)),
        findings,
        schema,
    )


class _Log:
    """The checked sheet, with a row for each result.

    Ages are in the records' unit, or 0 if the records have none.
    """

    def __init__(self, specimens: Specimens, recipes: Recipes) -> None:
        self.recipes, planned = recipes, specimens.planned
        self.strengths, censoring = censored_results(specimens.stated, recipes.programme.strengths)
        # Each row's result, name, day of casting and line. `CENSORING` is −1 if the true strength
        # is under the result, +1 if it is over, and otherwise 0.
        self.stated = stated = specimens.stated.assign(**{CENSORING: censoring})
        self.rows, self.lines = recipes.completed(planned.X), stated[LINE]
        self.batches = number_batches(self.rows, stated, recipes.schema)
        # The names by which the user's decisions refer to the rows.
        self.names = np.array(planned.sheet.names_of(range(len(stated))), dtype=object)
        self.ages = recipes.ages(self.rows)
        self.days_per_unit = in_days(np.ones(1), recipes.schema).item() if recipes.age else 1.0
        # A usable row has a result and a readable recipe, so the model can learn from it.
        self.is_usable = np.isfinite(self.strengths) & ~self.rows.index.isin(list(planned.problems))
        self.is_blank = (stated[RESULT].isna() & (censoring == 0)).to_numpy()
        # False only if the day and the month of its dates could be exchanged.
        dates = planned.sheet.dates
        self.has_unambiguous_dates = dates is None or dates.other_days is None
        # Days are counted from 1970, as those of `stated` are.
        self.today = (date.today() - date(1970, 1, 1)).days
        self.test_days = stated[DAY].to_numpy() + self.ages * self.days_per_unit
        # The latest day on which anything was cast or crushed, or NaN without dates.
        days = pd.Series(np.append(stated[DAY], self.test_days[~self.is_blank]))
        self.last_day = float(days[days <= self.today].max())

    def identify(self, row_indices: Ints | pd.Series, ages: Floats | pd.Series) -> pd.DataFrame:
        """The `line`, `batch` and `date` of these rows, with these ages as `days`."""
        stated = self.stated.iloc[row_indices].reset_index(drop=True)
        days = ages * self.days_per_unit if self.recipes.age else only_age(self.recipes.schema)
        table = {"line": stated[LINE], "batch": stated[NAME], "date": _dates(stated[DAY])}
        return pd.DataFrame(table).assign(days=np.asarray(days, dtype=float))


def _dates(days: pd.Series) -> pd.Series:
    return pd.to_datetime(days, unit="D", errors="coerce").dt.strftime("%Y-%m-%d")


def _refit(baseline: FittedBaseline | None, records: Records, log: _Log) -> Fit:
    """The strength model, fitted to the records and the log's usable rows in order of time."""
    no_positions = {_LOG_POSITION: np.full(len(records), np.nan)}
    records = replace(records, beside=records.beside | no_positions)
    if not len(usable_indices := np.flatnonzero(log.is_usable)):
        return fit_strength_model(records, baseline)
    X = log.rows.iloc[usable_indices].reset_index(drop=True)
    stated = log.stated.iloc[usable_indices]
    new_records = Records(
        records.schema,
        X,
        log.strengths[usable_indices],
        log.batches[usable_indices] + records.groups.max() + 1,
        stated[LINE].to_numpy(),
        usable_indices,
        records.source,
        censoring=stated[CENSORING].to_numpy(dtype=int),
        days=stated[DAY].to_numpy(dtype=float),
        group_names=log.names[usable_indices],
        beside={_LOG_POSITION: usable_indices.astype(float)},
    )
    if baseline:
        new_records.beside[BASELINE_PREDICTIONS] = _baseline_predictions(baseline, records, X)
    history = merge_in_time(records, new_records, _duplicate_key)
    if history.timing == "none" and np.isfinite(new_records.days).all():
        history = replace(history, timing="dates")  # A dated log follows a laboratory's mixes.
    return fit_strength_model(history, baseline)


def _baseline_predictions(baseline: FittedBaseline, records: Records, X: pd.DataFrame) -> Floats:
    """What the baseline, such as a forest, predicts for rows that it must not have seen.

    It was trained on the records, so a row that has the inputs of some records takes the mean of
    their cross-validated predictions.
    """
    inputs = records.schema.inputs
    record_keys = positions_among(records.X, records.X, inputs)
    means = pd.Series(records.beside[BASELINE_PREDICTIONS]).groupby(record_keys).mean()
    row_means = means.reindex(positions_among(X, records.X, inputs)).to_numpy()
    return np.where(np.isnan(row_means), baseline.strengths(X), row_means)


def _duplicate_key(records: Records) -> pd.DataFrame:
    """The columns in which a log's row must equal a record to be a duplicate of it.

    Single results can agree by chance, so without dates the sum of the batch must agree too.
    """
    batch_sums = pd.Series(records.y).groupby(records.groups).transform("sum")
    undated_sums = batch_sums.where(np.isnan(records.days), 0)
    return records.X.assign(**{RESULT: records.y, "sum of the batch": undated_sums})


def _outlier_scores(fit: Fit, row_count: int) -> pd.DataFrame:
    """For each of the log's rows: its `deviations`, and whether it is `too_strong` or `unusual`."""
    positions = fit.records.beside[_LOG_POSITION]
    batches_ago = fit.records.times.max() - fit.records.times
    is_too_strong = np.zeros(len(positions), dtype=bool)
    # Batches that follow a sudden large rise in the plant's strength may all be mistyped.
    level = highest_level = 1.0  # The plant's strength, as a ratio to what it was at first.
    for change in fit.model.change.history if fit.model.change else []:
        level *= change.ratio
        is_sudden_rise = level > policy.SUDDEN_RISE * highest_level
        is_too_strong[batches_ago < change.since] = is_sudden_rise
        if not is_sudden_rise:
            highest_level = max(highest_level, level)
    is_too_strong |= fit.deviations > policy.IMPLAUSIBLE_SDS
    is_too_strong[fit.too_strong] = True
    is_unusual = is_too_strong | (np.abs(fit.deviations) > UNUSUAL_SCORE)
    is_unusual[fit.too_weak] = True
    scores = pd.DataFrame({"deviations": fit.deviations}, positions).loc[np.isfinite(positions)]
    scores = scores.reindex(np.arange(row_count))
    scores["too_strong"] = scores.index.isin(positions[is_too_strong])
    scores["unusual"] = scores.index.isin(positions[is_unusual])
    return scores


def _judge(
    log: _Log, requirements: pd.DataFrame, faults: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each row's `required`, `status` and `why`; and the requirements that no result has decided.

    `requirements` has a row for each `batch` and `age`. Its `strength` is surely required, and
    `most` is the highest that may be, where the log is unclear. `faults` says for each row of the
    log why it cannot be taken as written, or is an empty string.
    """
    rows = pd.DataFrame({"batch": log.batches, "tested": log.ages}).rename_axis("row")
    pairs = rows.reset_index().merge(requirements, on="batch")
    due_requirements = pairs[pairs["tested"] >= pairs["age"] * (1 - ON_TIME)].groupby("row")
    required = due_requirements["strength"].max().reindex(rows.index)
    highest_possible = due_requirements["most"].max().reindex(rows.index)
    highest_at_any_age = pairs.groupby("row")["strength"].max().reindex(rows.index)

    results, censoring = log.stated[RESULT].to_numpy(dtype=float), log.stated[CENSORING].to_numpy()
    is_due = required.notna().to_numpy()
    is_early = required.isna() & np.isfinite(log.ages)
    reaches = (results >= highest_possible) & (censoring >= 0)
    fails = is_due & falls_short(log.stated, required.to_numpy())
    is_cast = log.has_unambiguous_dates & (log.stated[DAY] <= log.today)
    is_curing = is_cast & (log.test_days > log.today)
    is_missing = log.is_blank & ~(is_early | is_curing)
    # The first reason that applies to a row is given, and likewise the first status.
    reasons = [
        (faults != "", faults),
        (is_missing & (log.test_days > log.last_day), "no result yet"),
        (is_missing, "no result"),
        (log.is_blank, ""),
        (np.isnan(log.ages), "its age is unknown"),
        (is_due & _lacks_specimens(log), "another specimen of this age has no result"),
        (is_early & (results < highest_at_any_age) & _has_unusual_age(log), "its age is unusual"),
        (is_due & ~reaches & (censoring != 0), "it is only a bound"),
        (is_due & ~reaches, "its requirement is missing, or cannot be read"),
    ]
    why = np.select([mask for mask, _ in reasons], [text for _, text in reasons], "")
    mask_by_status = {FAILS: fails, UNDECIDED: why != "", NO_RESULT: log.is_blank, PASSES: is_due}
    statuses = np.select(list(mask_by_status.values()), list(mask_by_status), EARLY)
    why = np.where(fails, "", why)
    verdicts = pd.DataFrame({"required": required.to_numpy(), "status": statuses, "why": why})
    pairs = pairs.assign(result=results[pairs["row"]], status=statuses[pairs["row"]])
    return verdicts, _unjudged_requirements(pairs)


def _unjudged_requirements(pairs: pd.DataFrame) -> pd.DataFrame:
    """The requirements that no result passes or fails, each with its batch's first `row`.

    `pairs` has a row for each result and each requirement of the result's batch. `tested` is the
    result's age, and `age` the required one. A requirement that is surely 0 needs no result.
    """
    # The age at testing, as a multiple of the required age.
    lateness = (pairs["tested"] / pairs["age"].where(pairs["age"] > 0)).fillna(1)
    strength_when_due = policy.shown_at_required_age(pairs["result"], lateness)
    passes = pairs["status"].isin([PASSES, EARLY]) & (strength_when_due >= pairs["most"])
    fails = (pairs["status"] == FAILS) & (lateness >= 1 - ON_TIME)
    requirements = (
        pairs.assign(decided=passes | fails | (pairs["most"] == 0))
        .groupby(["batch", "age", "strength"], as_index=False)
        .agg(row=("row", "min"), decided=("decided", "any"))
    )
    unjudged = requirements[~requirements["decided"]]
    return unjudged.sort_values("row", kind="stable", ignore_index=True)


def _lacks_specimens(log: _Log) -> Bools:
    """In a sheet with a column for each specimen: the rows whose line has fewer results at their
    age than most lines do."""
    counts = pd.DataFrame({"line": log.lines, "age": log.ages})[~log.is_blank].value_counts()
    short_counts = counts[counts < counts.groupby("age").transform("median")]
    return pd.MultiIndex.from_arrays([log.lines, log.ages]).isin(short_counts.index)


def _has_unusual_age(log: _Log) -> Bools:
    """The rows whose age may be mistyped, as it is far from the records' ages and from any age
    that two of the log's batches share."""
    batches_per_age = pd.Series(log.batches).groupby(log.ages).nunique()
    usual_ages = np.union1d(log.recipes.results["age"], batches_per_age.index[batches_per_age > 1])
    ages, positions = np.unique(log.ages, return_inverse=True)
    tolerances = np.maximum(ON_TIME * usual_ages, _GRACE_DAYS / log.days_per_unit)
    return ~(np.abs(ages[:, None] - usual_ages) <= tolerances).any(axis=1)[positions]


def _overdue(log: _Log, unjudged: pd.DataFrame, is_due: Bools) -> pd.DataFrame:
    """`Checked.overdue`: the needed results that are empty or have no row, and are late."""
    is_needed = is_due | np.isin(log.batches, unjudged["batch"])
    empty_indices = np.flatnonzero(log.is_blank & is_needed)
    oldest_ages = pd.Series(log.ages).groupby(log.batches).max()
    oldest_of_batch = oldest_ages[unjudged["batch"]].to_numpy()
    without_row = unjudged[oldest_of_batch < unjudged["age"] * (1 - ON_TIME)]
    row_indices = np.append(empty_indices, without_row["row"]).astype(int)
    ages = np.append(log.ages[empty_indices], without_row["age"])
    due_days = log.stated[DAY].to_numpy()[row_indices] + ages * log.days_per_unit
    awaited = log.identify(row_indices, ages).assign(due=_dates(pd.Series(due_days)))
    awaited = awaited.set_axis(row_indices)
    return awaited[due_days + _GRACE_DAYS < log.last_day].sort_index(ignore_index=True)


def _forecasts(
    fit: Fit, log: _Log, is_trusted: Bools, unjudged: pd.DataFrame, confidence: float
) -> pd.DataFrame:
    """A forecast for each unjudged requirement whose batch has younger results."""
    domain = Domain.fit(fit.records.X, fit.records.groups)
    model = CautiousModel(fit.model, Recipes.of(fit.programme, fit.binder), domain)
    rows, age_column, parts = log.rows.join(log.stated[STATED]), fit.programme.age, []
    for _, group in unjudged.groupby(["age", "strength"]):
        age, required = group["age"].iloc[0], group["strength"].iloc[0]
        is_early = is_trusted & (log.ages < age) & np.isin(log.batches, group["batch"])
        if age_column and required and is_early.any():
            # Each batch gets an empty row at the required age, which its early rows inform.
            batches = group["batch"][group["batch"].isin(log.batches[is_early])]
            early_indices = pd.Series(np.flatnonzero(is_early))
            first_indices = early_indices.groupby(log.batches[is_early]).first()
            empty_rows = rows.iloc[first_indices[batches]]
            empty_rows = empty_rows.assign(**{RESULT: np.nan, CENSORING: 0, age_column: age})
            planned_rows = pd.concat([empty_rows, rows[is_early]])
            table = predict_rows(model, planned_rows, confidence, required).table
            parts.append(table[_FORECAST_COLUMNS].head(len(empty_rows)).set_axis(batches.index))
    if not parts:
        return pd.DataFrame(columns=_FORECAST_COLUMNS, dtype=float).astype({"outside": bool})
    return pd.concat(parts).sort_index()
