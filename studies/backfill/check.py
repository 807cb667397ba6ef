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
from studies.backfill.recipes import Recipes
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
from wrf.typing import Bools, Floats
from wrf.uncertainty.domain import Domain
from wrf.uncertainty.outliers import UNUSUAL

PASSES, FAILS, EARLY, UNDECIDED, NO_RESULT = "passes", "fails", "early", "undecided", "no result"
"""A row's status. An empty row is `NO_RESULT` if it needs no result yet, and else `UNDECIDED`."""
COMPLIES = "complies"

_GRACE_DAYS = 2
_POSITION = "position in the checked file"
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
        The question: each strength with its age in days.
    own_requirements
        The log's columns that state what each batch must reach.
    source
        The file's name.
    gaps
        A sentence on each open point that no row of `results` shows.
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
        failed, judged = len(self.failures), self.results["status"].isin([PASSES, FAILS]).sum()
        counts = f"Results under {', or under '.join(required)}: {failed:,} of {judged:,}."
        sentences = [self._headline(), counts]
        if len(self.pending):
            waiting, risky = (each["line"].nunique() for each in (self.pending, self.at_risk))
            sentences.append(f"Batches with only early results: {waiting:,}. At risk: {risky:,}.")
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
        text = (
            f"{table.name} has no results to check. Put them in a column named '{schema.target}'."
        )
        ways = [each.with_ways for each in at_level(specimens.findings, "open")]
        raise InputError("\n\n".join([text, *ways]))
    on_file = [*specimens.findings, *map(detail, check_one_age(table, schema))]
    log = _Log(specimens, model.recipes)
    requirements = LogRequirements(specimens, schema, log.batches, log.ages, asked, decisions)
    on_file += requirements.findings

    fit = _refit(model.model.base, records, log)
    scores = _scores(fit, len(log.rows))
    # A row whose recipe cannot be read is compared with the strongest result on record.
    too_strong = scores.pop("too_strong").to_numpy() | (
        ~log.usable & (log.strengths > records.y.max())
    )
    meanings = np.array(_TOO_STRONG.meanings_for(decisions, log.names), dtype=object)
    rejected, on_strong = too_strong & (meanings != _RIGHT), []
    if len(lines := log.lines[unsettled := too_strong & pd.isna(meanings)]):
        text = f"The result on {name_lines(lines)} is far stronger than its mix gives."
        on_strong.append(
            _TOO_STRONG.ask(f"{text} It may be mistyped.", lines, log.names[unsettled])
        )

    points, faults = at_level(on_file, "open"), pd.Series("", log.stated.index, dtype=object)
    questioned = [line for each in points for line in each.lines]
    faults[log.lines.isin(questioned)] = "an open point names it"
    faults[rejected] = "it is far stronger than its mix gives"
    faults[log.lines.isin(table.broken)] = "its cells do not match the columns"
    verdicts, unmet = _judge(log, requirements.table, faults)
    late = _overdue(log, unmet, verdicts["required"].notna().to_numpy())

    named = pd.DataFrame(
        {"line": log.lines, "batch": log.stated[NAME], "date": _dates(log.stated[DAY])}
    )
    results = named.assign(
        days=log.in_days(log.ages),
        strength=log.strengths,
        written=log.stated[WRITTEN],
        side=log.stated[CENSORING],
    ).join([verdicts, scores])
    unjudged = named.iloc[unmet["row"]].reset_index(drop=True)
    unjudged = unjudged.assign(days=log.in_days(unmet["age"]), required=unmet["strength"])
    overdue = named.iloc[late["row"]].reset_index(drop=True)
    overdue = overdue.assign(days=log.in_days(late["age"]), due=_dates(late["due"]))
    forecasts = _forecasts(fit, log, log.usable & ~rejected, unmet, confidence)
    pending = unjudged.join(forecasts, how="inner").reset_index(drop=True)

    findings = [*provenance.findings, *on_file, *on_strong]
    for row, why in planned.problems.items():
        findings.append(detail(f"Line {planned.lines[row]}: {why}.", [planned.lines[row]]))
    if dates and not log.is_surely_dated and (len(unmet) or log.is_blank.any()):
        findings.append(dates.ask_order(table))  # What is overdue depends on the order of dates.
    if len(unlike := pending["line"][pending["outside"]]):
        text = f"The batch on {name_lines(unlike)} is unlike any tested at the required age."
        findings.append(caution(f"{text} Its bound promises nothing.", unlike))
    # An open point that names no rows of the log, as one on the records does, may bear on any row.
    gaps = [each for each in points if not each.lines or not np.isin(each.lines, log.lines).all()]
    gaps += [each for each in at_level(findings, "open") if each not in on_file + on_strong]
    only = only_age(schema)
    question = [(s, only if age is None else age * log.days_per_unit) for s, age in asked]
    return Checked(
        results,
        unjudged,
        pending,
        overdue,
        sorted(question, key=lambda each: each[1] or 0),
        confidence,
        requirements.columns,
        table.name,
        texts(gaps),
        texts(change_findings(fit.model.change, fit.model.change_of_gain)),
        findings,
        schema,
        provenance,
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
        self.usable = np.isfinite(self.strengths) & ~self.rows.index.isin(list(planned.problems))
        self.is_blank = (stated[RESULT].isna() & (censoring == 0)).to_numpy()
        # False if the day and the month of its dates could be exchanged.
        self.is_surely_dated = planned.sheet.dates is None or planned.sheet.dates.other_days is None
        self.today = (date.today() - date(1970, 1, 1)).days
        self.test_days = stated[DAY].to_numpy() + self.ages * self.days_per_unit
        # The latest day on which anything was cast or crushed, or NaN without dates.
        days = pd.Series(np.append(stated[DAY], self.test_days[~self.is_blank]))
        self.last_day = float(days[days <= self.today].max())

    def in_days(self, ages: Floats | pd.Series) -> Floats:
        if self.recipes.age:
            return np.asarray(ages * self.days_per_unit, dtype=float)
        return np.full(len(ages), only_age(self.recipes.schema), dtype=float)


def _dates(days: pd.Series) -> pd.Series:
    return pd.to_datetime(days, unit="D", errors="coerce").dt.strftime("%Y-%m-%d")


def _refit(base: FittedBaseline | None, records: Records, log: _Log) -> Fit:
    records = replace(records, beside=records.beside | {_POSITION: np.full(len(records), np.nan)})
    if not len(usable := np.flatnonzero(log.usable)):
        return fit_strength_model(records, base)
    X, stated = log.rows.iloc[usable].reset_index(drop=True), log.stated.iloc[usable]
    new = Records(
        records.schema,
        X,
        log.strengths[usable],
        log.batches[usable] + records.groups.max() + 1,
        stated[LINE].to_numpy(),
        usable,
        records.source,
        censoring=stated[CENSORING].to_numpy(dtype=int),
        days=stated[DAY].to_numpy(dtype=float),
        group_names=log.names[usable],
        beside={_POSITION: usable.astype(float)},
    )
    if base:
        # The base was trained on the rows on record, so those keep their held-out predictions.
        ours, theirs = (pd.util.hash_pandas_object(each, index=False) for each in (records.X, X))
        known = pd.Series(records.beside[BASELINE_PREDICTIONS]).groupby(ours.to_numpy()).mean()
        repeated = known.reindex(theirs).to_numpy()
        new.beside[BASELINE_PREDICTIONS] = np.where(np.isnan(repeated), base.strengths(X), repeated)
    history = merge_in_time(records, new, _identity)
    if history.timing == "none" and np.isfinite(new.days).all():
        history = replace(history, timing="dates")  # A dated log follows a laboratory's mixes.
    return fit_strength_model(history, base)


def _identity(records: Records) -> pd.DataFrame:
    """What makes a row a repeat. Results agree by chance, so without dates a whole batch must."""
    batch = pd.Series(records.y).groupby(records.groups).transform("sum")
    return records.X.assign(**{RESULT: records.y, NAME: batch.where(np.isnan(records.days), 0)})


def _scores(fit: Fit, count: int) -> pd.DataFrame:
    """For each of the log's rows: its `deviations`, and whether it is `too_strong` or `unusual`."""
    positions, ago = fit.records.beside[_POSITION], fit.records.times.max() - fit.records.times
    too_strong, level, strongest = np.zeros(len(positions), dtype=bool), 1.0, 1.0
    for change in fit.model.change.history if fit.model.change else []:
        level *= change.ratio
        too_strong[ago < change.since] = is_sudden = level > policy.SUDDEN_RISE * strongest
        strongest = strongest if is_sudden else max(strongest, level)
    too_strong |= fit.deviations > policy.IMPLAUSIBLE_SDS
    too_strong[fit.too_strong] = True
    unusual = too_strong | (np.abs(fit.deviations) > UNUSUAL)
    unusual[fit.too_weak] = True
    columns = {"deviations": fit.deviations, "too_strong": too_strong, "unusual": unusual}
    found = (
        pd.DataFrame(columns, positions)[np.isfinite(positions)]
        .rename(index=int)
        .reindex(range(count))
    )
    return found.assign(**{name: found[name].eq(True) for name in ("too_strong", "unusual")})


def _judge(
    log: _Log, requirements: pd.DataFrame, faults: pd.Series
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each row's `required`, `status` and `why`; and the requirements that no result has decided.

    `faults` says for each row why it cannot be taken as written, or is an empty string.
    """
    rows = pd.DataFrame({"batch": log.batches, "tested": log.ages}).rename_axis("row")
    pairs = rows.reset_index().merge(requirements, on="batch")
    binding = pairs[pairs["tested"] >= pairs["age"] * (1 - ON_TIME)].groupby("row")
    required, most = (binding[name].max().reindex(rows.index) for name in ("strength", "most"))
    highest = pairs.groupby("row")["strength"].max().reindex(rows.index)

    results, censoring = log.stated[RESULT].to_numpy(dtype=float), log.stated[CENSORING].to_numpy()
    is_due, is_early = required.notna().to_numpy(), required.isna() & np.isfinite(log.ages)
    reaches = (results >= most) & (censoring >= 0)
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
        (is_early & (results < highest) & _has_odd_age(log), "its age is unusual"),
        (is_due & ~reaches & (censoring != 0), "it is only a bound"),
        (is_due & ~reaches, "its requirement is missing, or cannot be read"),
    ]
    why = np.select([rows for rows, _ in reasons], [text for _, text in reasons], "")
    cases = {FAILS: fails, UNDECIDED: why != "", NO_RESULT: log.is_blank, PASSES: is_due}
    status = np.select(list(cases.values()), list(cases), EARLY)
    verdicts = pd.DataFrame(
        {"required": required, "status": status, "why": np.where(fails, "", why)}
    )
    pairs = pairs.assign(result=results[pairs["row"]], status=status[pairs["row"]])
    return verdicts.reset_index(drop=True), _undecided_requirements(pairs)


def _undecided_requirements(pairs: pd.DataFrame) -> pd.DataFrame:
    """Each with its batch's first `row`. `pairs` joins each result to its batch's requirements."""
    lateness = (pairs["tested"] / pairs["age"].where(pairs["age"] > 0)).fillna(1)
    shown = policy.shown_at_required_age(pairs["result"], lateness)
    passes = pairs["status"].isin([PASSES, EARLY]) & (shown >= pairs["most"])
    fails = (pairs["status"] == FAILS) & (lateness >= 1 - ON_TIME)
    found = (
        pairs.assign(decided=passes | fails | (pairs["most"] == 0))
        .groupby(["batch", "age", "strength"], as_index=False)
        .agg(row=("row", "min"), decided=("decided", "any"))
    )
    return found[~found.pop("decided")].sort_values("row", kind="stable", ignore_index=True)


def _lacks_specimens(log: _Log) -> Bools:
    """In a sheet with a column for each specimen: the rows of lines that have fewer than usual."""
    counts = pd.DataFrame({"line": log.lines, "age": log.ages})[~log.is_blank].value_counts()
    lacking = counts[counts < counts.groupby("age").transform("median")]
    return pd.MultiIndex.from_arrays([log.lines, log.ages]).isin(lacking.index)


def _has_odd_age(log: _Log) -> Bools:
    """The rows at whose age no other batch was tested, so that a date or age may be mistyped."""
    batches = pd.Series(log.batches).groupby(log.ages).nunique()
    usual = np.union1d(log.recipes.results["age"], batches.index[batches > 1])
    distinct, positions = np.unique(log.ages, return_inverse=True)
    slack = np.maximum(ON_TIME * usual, _GRACE_DAYS / log.days_per_unit)
    return ~(np.abs(distinct[:, None] - usual) <= slack).any(axis=1)[positions]


def _overdue(log: _Log, unmet: pd.DataFrame, is_due: Bools) -> pd.DataFrame:
    """The `row`, `age` and `due` day of each result that is empty or has no row, and is late."""
    empty = np.flatnonzero(log.is_blank & (is_due | np.isin(log.batches, unmet["batch"])))
    latest = pd.Series(log.ages).groupby(log.batches).max()
    rowless = unmet[latest[unmet["batch"]].to_numpy() < unmet["age"] * (1 - ON_TIME)]
    rows = np.append(empty, rowless["row"]).astype(int)
    ages = np.append(log.ages[empty], rowless["age"])
    due = log.stated[DAY].to_numpy()[rows] + ages * log.days_per_unit
    found = pd.DataFrame({"row": rows, "age": ages, "due": due})
    return found[due + _GRACE_DAYS < log.last_day].sort_values("row", ignore_index=True)


def _forecasts(
    fit: Fit, log: _Log, trusted: Bools, unmet: pd.DataFrame, confidence: float
) -> pd.DataFrame:
    """For each undecided requirement whose batch has earlier results, the forecast from those."""
    domain = Domain.fit(fit.records.X, fit.records.groups)
    model = CautiousModel(fit.model, Recipes.of(fit.programme, fit.binder), domain)
    rows, column, parts = log.rows.join(log.stated[STATED]), fit.programme.age, []
    for _, alike in unmet.groupby(["age", "strength"]):
        age, required = alike["age"].iloc[0], alike["strength"].iloc[0]
        known = np.flatnonzero(trusted & (log.ages < age) & np.isin(log.batches, alike["batch"]))
        alike = alike[alike["batch"].isin(log.batches[known])]
        if column and len(alike) and required:
            firsts = pd.Series(known).groupby(log.batches[known]).first()[alike["batch"]]
            empty = rows.iloc[firsts].assign(**{RESULT: np.nan, CENSORING: 0, column: age})
            answer = predict_rows(model, pd.concat([empty, rows.iloc[known]]), confidence, required)
            parts.append(answer.table[_FORECAST].iloc[: len(alike)].set_axis(alike.index))
    table = pd.concat(parts).sort_index() if parts else pd.DataFrame(columns=_FORECAST)
    return table.astype(dict.fromkeys(_FORECAST, float) | {"outside": bool})
