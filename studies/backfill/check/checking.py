"""A plant's results against their requirements: what failed, what is in doubt, what may fail."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol, Self

import numpy as np
import pandas as pd

from studies.answers.rows import Answer
from studies.backfill import policy
from studies.backfill import stated as early
from studies.backfill.bounded import Bounded
from studies.backfill.check.answer import Checked, Log, Verdicts, judge
from studies.backfill.check.requirements import read_requirements
from studies.backfill.model.fitting import BY_THE_BASE, Fit, fit_strength_model
from studies.backfill.model.strength import StrengthModel
from studies.backfill.programme import Programme, check_one_age, in_days, only_age
from studies.backfill.recipes import Recipes
from studies.backfill.stated import DAY, LINE, NAME, RESULT, SIDE, STATED, WRITTEN, Specimens
from studies.findings import Ambiguity, Decisions, Finding, at_level, caution, detail, name_lines
from studies.records.records import Records, merge_in_time
from studies.spec.provenance import Provenance
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.outliers import UNUSUAL

# JOINED history: The model refitted on the records and a log together, and what it makes of each result.

_POSITION = "position in the checked file"


def refitted(
    model: Bounded,
    records: Records,
    rows: pd.DataFrame,
    said: pd.DataFrame,
    batches: Ints,
    names: np.ndarray,
    usable: Ints,
) -> Fit:
    """On the records and the file together, so that a change since the study was run is seen."""
    base = model.base if isinstance(model, StrengthModel) else None
    X, said = rows.iloc[usable].reset_index(drop=True), said.iloc[usable]
    records = replace(records, beside=records.beside | {_POSITION: np.full(len(records), np.nan)})
    if not len(usable):
        return fit_strength_model(records, base)
    new = Records(
        records.schema,
        X,
        said[RESULT].to_numpy(dtype=float),
        batches[usable] + records.groups.max() + 1,
        said[LINE].to_numpy(),
        usable,
        records.source,
        censoring=said[SIDE].to_numpy(dtype=int),
        days=said[DAY].to_numpy(dtype=float),
        group_names=names[usable],
        beside={_POSITION: usable.astype(float)},
    )
    if base:
        # The base has seen the rows that are on record, so it must not be asked about them again.
        known = pd.Series(records.beside[BY_THE_BASE], _hashed(records.X)).groupby(level=0).mean()
        again = known.reindex(_hashed(X)).to_numpy()
        new.beside[BY_THE_BASE] = np.where(np.isnan(again), base.strengths(X), again)
    history = merge_in_time(records, new, _result)
    if history.timing == "none" and np.isfinite(new.days).all():
        history = replace(history, timing="dates")  # A dated log follows a laboratory's mixes.
    return fit_strength_model(history, base)


def _result(records: Records) -> pd.DataFrame:
    """A plant's results often agree by chance, so without dates the whole batch must agree."""
    batch = pd.Series(records.y).groupby(records.groups).transform("sum")
    return records.X.assign(**{RESULT: records.y, NAME: batch.where(np.isnan(records.days), 0)})


def _hashed(X: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(X, index=False).to_numpy()


def oddness(fit: Fit, count: int) -> pd.DataFrame:
    """For each of the log's rows: its `deviations`, and whether it is `unusual` or `too_strong`."""
    positions = fit.records.beside[_POSITION]
    rows = np.arange(len(positions))
    found = pd.DataFrame({"deviations": fit.deviations}, index=positions)
    found["too_strong"] = np.isin(rows, fit.too_strong) | (fit.deviations > policy.UNBELIEVABLE)
    found["too_strong"] |= _in_sudden_rises(fit)
    is_far = np.isin(rows, fit.too_weak) | (np.abs(fit.deviations) > UNUSUAL)
    found["unusual"] = found["too_strong"] | is_far
    ours = found[np.isfinite(positions)].rename(index=int).reindex(range(count))
    return ours.assign(**{name: ours[name].eq(True) for name in ("too_strong", "unusual")})


def _in_sudden_rises(fit: Fit) -> Bools:
    """The rows of each spell that is far stronger than any that is believed before it."""
    ago = fit.records.times.max() - fit.records.times
    found, level, strongest = np.zeros(len(ago), dtype=bool), 1.0, 1.0
    for change in fit.model.change.history if fit.model.change else []:
        level *= change.ratio
        is_sudden = level > policy.SUDDEN_RISE * strongest
        found[ago < change.since] = is_sudden
        strongest = strongest if is_sudden else max(strongest, level)
    return found


# JOINED checking: A plant's results against their requirements: what failed, what is in doubt, what may fail.

_MISTYPED, _RIGHT = "mistyped", "right"
_TOO_STRONG = Ambiguity(
    "rows", "strength far above its mix's", (_MISTYPED, _RIGHT), (_MISTYPED, _RIGHT)
)


class Checker(Protocol):
    """See `BackfillPredictor`."""

    @property
    def model(self) -> Bounded: ...

    @property
    def programme(self) -> Programme: ...

    @property
    def recipes(self) -> Recipes: ...

    @property
    def provenance(self) -> Provenance: ...

    @classmethod
    def of(cls, fit: Fit) -> Self: ...

    def outlook(self, X: pd.DataFrame, confidence: float, required: float | None) -> Answer: ...


def check_results(
    checker: Checker,
    records: Records,
    specimens: Specimens,
    asked: Sequence[tuple[float | None, float | None]],
    confidence: float,
) -> Checked:
    """`asked` holds each strength with its age, in the records' units."""
    planned, said, schema = specimens.planned, specimens.stated, records.schema
    source, decisions = planned.sheet.table.name, checker.provenance.decisions
    if specimens.column is None:
        text = f"{source} has no results to check. Put them in a column named '{schema.target}'."
        points = [each.with_ways for each in at_level(specimens.findings, "open")]
        raise InputError("\n\n".join([text, *points]))
    on_age = map(detail, check_one_age(planned.sheet.table, schema))
    said = said.assign(**{SIDE: said[SIDE].mask(said[RESULT] == 0, -1)})
    rows, column = checker.recipes.completed(planned.X), checker.programme.age
    batches = early.number_batches(rows, said, checker.programme)
    ages = rows[column].to_numpy(dtype=float) if column else np.zeros(len(rows))
    dates, names = planned.sheet.dates, np.array(planned.sheet.names_of(range(len(rows))), object)
    days_per_unit = in_days(np.ones(1), schema).item() if column else 1.0
    log = Log(said, batches, ages, days_per_unit, dates is None or dates.other_days is None)
    requirements = read_requirements(specimens, schema, batches, ages, asked, decisions)

    strengths = early.with_words_as_bounds(said, checker.programme)
    usable = np.isfinite(strengths) & ~rows.index.isin(list(planned.problems))
    measured = said.assign(**{RESULT: strengths})
    fit = refitted(checker.model, records, rows, measured, batches, names, np.flatnonzero(usable))
    odd = oddness(fit, len(rows))
    # A row whose recipe cannot be read has only the strongest result on record to go by.
    too_strong = odd.pop("too_strong").to_numpy() | (~usable & (strengths > records.y.max()))
    disbelieved, on_strong = _disbelieved(said, names, too_strong, decisions)
    on_file = [*specimens.findings, *on_age, *requirements.findings]
    doubts, gaps = _doubts(said, on_file)
    doubts[disbelieved] = "it is far stronger than its mix gives"
    doubts[said[LINE].isin(planned.sheet.table.broken)] = "its cells do not match the columns"
    usual_ages = checker.programme.table[column].dropna().unique() if column else np.zeros(1)
    verdicts = judge(log, requirements.table, doubts, usual_ages)

    only = only_age(schema)

    def days(ages: Floats | pd.Series) -> Floats:
        return np.asarray(ages * log.days_per_unit if column else np.full(len(ages), only), float)

    named = pd.DataFrame({"line": said[LINE], "batch": said[NAME], "date": _dates(said[DAY])})
    cells = {"strength": strengths, "written": said[WRITTEN], "side": said[SIDE]}
    results = named.assign(days=days(ages), **cells).join([verdicts.rows, odd])
    unmet, late = verdicts.unmet, verdicts.overdue
    unjudged = named.iloc[unmet["row"]].reset_index(drop=True)
    unjudged = unjudged.assign(days=days(unmet["age"]), required=unmet["strength"])
    overdue = named.iloc[late["row"]].reset_index(drop=True)
    overdue = overdue.assign(days=days(late["age"]), due=_dates(late["due"]))
    outlook = _outlook(checker.of(fit), rows, log, usable & ~disbelieved, verdicts, confidence)
    pending = unjudged.join(outlook, how="inner").reset_index(drop=True)

    findings = [*checker.provenance.findings, *on_file, *on_strong]
    findings += [
        detail(f"Line {planned.lines[row]}: {why}.", [planned.lines[row]])
        for row, why in planned.problems.items()
    ]
    if dates and not log.is_surely_dated and (len(unmet) or log.is_blank.any()):
        findings.append(dates.ask_order(planned.sheet.table))  # What is overdue depends on it.
    if len(unlike := pending["line"][pending["outside"]]):
        text = f"The batch on {name_lines(unlike)} is unlike any tested at the required age."
        findings.append(caution(f"{text} Its bound promises nothing.", unlike))
    # An open point on the records, or on the dates, may bear on any row.
    gaps += [each.text for each in at_level(findings, "open") if each not in on_file + on_strong]
    question = [(s, only if age is None else age * log.days_per_unit) for s, age in asked]
    return Checked(
        results,
        unjudged,
        pending,
        overdue,
        sorted(question, key=lambda each: each[1] or 0),
        confidence,
        requirements.columns,
        source,
        gaps,
        fit.model.notes(),
        findings,
        schema,
        checker.provenance,
    )


def _dates(days: pd.Series) -> pd.Series:
    return pd.to_datetime(days, unit="D", errors="coerce").dt.strftime("%Y-%m-%d")


def _disbelieved(
    said: pd.DataFrame, names: np.ndarray, too_strong: Bools, decisions: Decisions
) -> tuple[Bools, list[Finding]]:
    """The results that are too strong, unless the user vouches for them."""
    meanings = np.array(_TOO_STRONG.meanings_for(decisions, names), dtype=object)
    points = []
    if (unsettled := too_strong & pd.isna(meanings)).any():
        lines = said[LINE][unsettled]
        text = f"The result on {name_lines(lines)} is far stronger than its mix gives."
        points.append(_TOO_STRONG.ask(f"{text} It may be mistyped.", lines, names[unsettled]))
    return too_strong & (meanings != _RIGHT), points


def _doubts(said: pd.DataFrame, findings: list[Finding]) -> tuple[pd.Series, list[str]]:
    """Why the open points leave each row in doubt, and the doubts that are no row's."""
    doubts, gaps = pd.Series("", said.index, dtype=object), []
    for point in at_level(findings, "open"):
        doubts[said[LINE].isin(point.lines)] = "an open point names it"
        if not point.lines or not np.isin(point.lines, said[LINE]).all():
            gaps.append(point.text)
    return doubts, gaps


def _outlook(
    now: Checker, rows: pd.DataFrame, log: Log, usable: Bools, found: Verdicts, confidence: float
) -> pd.DataFrame:
    """For each unmet requirement whose batch has earlier results: what those promise."""
    asked, column = rows.join(log.stated[list(STATED)]), now.programme.age
    parts = [pd.DataFrame(columns=["prediction", "lower", "chance_of_reaching", "outside"])]
    for _, unmet in found.unmet.groupby(["age", "strength"]):
        age, required = unmet["age"].iloc[0], unmet["strength"].iloc[0]
        known = np.flatnonzero(usable & (log.ages < age) & np.isin(log.batches, unmet["batch"]))
        unmet = unmet[unmet["batch"].isin(log.batches[known])]
        if not column or unmet.empty or not required:
            continue
        firsts = pd.Series(known).groupby(log.batches[known]).first()[unmet["batch"]]
        empty = asked.iloc[firsts].assign(**{RESULT: np.nan, SIDE: 0, column: age})
        answer = now.outlook(pd.concat([empty, asked.iloc[known]]), confidence, required).table
        parts.append(answer[parts[0].columns].iloc[: len(unmet)].set_axis(unmet.index))
    table = pd.concat(parts[1:] or parts).sort_index()
    return table.astype(dict.fromkeys(table, float) | {"outside": bool})
