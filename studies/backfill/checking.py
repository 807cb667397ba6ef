"""A plant's results against a required strength: what failed, what is odd, and what may fail."""

from dataclasses import dataclass, field, replace
from typing import Protocol, Self

import numpy as np
import pandas as pd

from studies.backfill import early
from studies.backfill.ages import ON_TIME, in_days, only_age
from studies.backfill.bounded import Bounded
from studies.backfill.programme import Programme
from studies.backfill.recipes import Recipes
from studies.backfill.stated import DAY, LINE, NAME, RESULT, SIDE, STATED, WRITTEN, Specimens
from studies.backfill.strength_model.fitting import BY_THE_BASE, Fit, fit_strength_model
from studies.backfill.strength_model.model import StrengthModel
from studies.questions.amounts import Amount, with_unit
from studies.questions.history import one_history
from studies.records.model import Records, Schema
from studies.spec.provenance import Provenance
from wrf.data.arrays import Floats, Ints
from wrf.errors import InputError
from wrf.uncertainty.outliers import UNUSUAL

PASSES, FAILS, EARLY, UNDECIDED, NO_RESULT = "passes", "fails", "early", "undecided", "no result"
_POSITION = "position in the checked file"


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

    def predict(
        self, X: pd.DataFrame, confidence: float = 0.95, strength: Amount | None = None
    ) -> pd.DataFrame: ...


@dataclass(frozen=True)
class Checked:
    """The answer of `BackfillPredictor.check`. Strengths are in the unit of the records.

    Attributes
    ----------
    results
        A row for each: `line`, `batch`, `date`, `days` of age, `strength`, the same as `written`,
        `side` (−1 if it lies below that), `status`, `deviations` and `unusual`.
    pending
        Each batch that has early results only: its first `line`, `batch`, `date`, and at the
        required age its `prediction`, `lower` and `chance_of_reaching`.
    required, days, confidence
        The question.
    source
        The file's name.
    changes
        A sentence on any clear change of strength over time.
    notes
        What else to know.
    """

    results: pd.DataFrame
    pending: pd.DataFrame
    required: float
    days: float | None
    confidence: float
    source: str
    changes: list[str]
    notes: list[str]
    schema: Schema = field(repr=False)
    provenance: Provenance = field(repr=False)

    @property
    def failures(self) -> pd.DataFrame:
        """The results at or after the required age that are under the required strength."""
        return self.results[self.results["status"] == FAILS]

    @property
    def unusual(self) -> pd.DataFrame:
        """The results far above or below what the earlier batches led the model to expect."""
        return self.results[self.results["unusual"]]

    @property
    def at_risk(self) -> pd.DataFrame:
        """The pending batches whose lower bound is under the required strength, the worst first."""
        risky = self.pending[~(self.pending["lower"] >= self.required)]
        return risky.sort_values("chance_of_reaching", kind="stable")

    @property
    def summary(self) -> list[str]:
        """The outcome, in a few sentences."""
        counts, risky = self.results["status"].value_counts(), len(self.at_risk)
        failed, judged = counts.get(FAILS, 0), counts.get(FAILS, 0) + counts.get(PASSES, 0)
        required = with_unit(self.required, self.schema.target, self.schema)
        when = "" if self.days is None else f" at {self.days:g} days or later"
        sentences = [
            f"Results{when} that are under {required}: {failed:,} of {judged:,}.",
            f"Batches with only early results: {len(self.pending):,}. At risk: {risky:,}.",
            f"Unusual results: {len(self.unusual):,}.",
        ]
        if undecided := counts.get(UNDECIDED, 0):
            sentences.append(f"Results that cannot be judged: {undecided:,}.")
        return sentences + self.changes


def check_results(
    checker: Checker,
    records: Records,
    specimens: Specimens,
    required: float,
    age: float | None,
    confidence: float,
) -> Checked:
    planned, said, schema = specimens.planned, specimens.stated, records.schema
    said = said.assign(**{SIDE: said[SIDE].mask(said[RESULT] == 0, -1)})
    if not (said[WRITTEN] != "").any():
        raise InputError(
            f"{planned.sheet.table.name} has no results to check. Put them in a column named "
            f"'{schema.target}'. {' '.join(specimens.notes)}".strip()
        )
    rows, column = checker.recipes.completed(planned.X), checker.programme.age
    batches = early.number_batches(rows, said, checker.programme)
    ages = rows[column].to_numpy() if column else np.zeros(len(rows))
    strengths = early.with_words_as_bounds(said, checker.programme)
    results = pd.DataFrame(
        {
            "line": said[LINE],
            "batch": said[NAME],
            "date": pd.to_datetime(said[DAY], unit="D").dt.strftime("%Y-%m-%d"),
            "days": in_days(ages, schema) if column else only_age(schema) or np.nan,
            "strength": strengths,
            "written": said[WRITTEN],
            "side": said[SIDE],
            "status": _statuses(said, ages, required, age or 0.0),
        }
    )
    usable = np.isfinite(strengths) & ~rows.index.isin(list(planned.problems))
    fit = _refitted(
        checker, records, rows, said.assign(**{RESULT: strengths}), batches, np.flatnonzero(usable)
    )
    results = results.assign(**_oddness(fit, len(results)))
    due = results["status"].isin([PASSES, FAILS]).to_numpy()
    waiting = np.flatnonzero(
        usable & (results["status"] == EARLY) & ~np.isin(batches, batches[due])
    )
    firsts = waiting[np.sort(np.unique(batches[waiting], return_index=True)[1])]
    asked = rows.join(said[list(STATED)])
    empty = asked.iloc[firsts].assign(
        **{RESULT: np.nan, SIDE: 0}, **({column: age} if column else {})
    )
    answer = checker.of(fit).predict(pd.concat([empty, asked.iloc[waiting]]), confidence, required)
    outlook = answer[["prediction", "lower", "chance_of_reaching", "outside"]].iloc[: len(firsts)]
    pending = results.iloc[firsts][["line", "batch", "date"]].join(outlook).reset_index(drop=True)

    notes = [
        *specimens.notes,
        *(f"Line {planned.lines[r]}: {why}." for r, why in [*planned.problems.items()][:10]),
    ]
    if pending["outside"].any():
        notes.append(
            f"Batches with only early results that are unlike any tested at that age: "
            f"{pending['outside'].sum():,}. Their bound promises nothing."
        )
    days = only_age(schema) if age is None else in_days(np.array(age), schema).item()
    source, changes = planned.sheet.table.name, fit.model.notes()
    return Checked(
        results,
        pending,
        required,
        days,
        confidence,
        source,
        changes,
        notes,
        schema,
        checker.provenance,
    )


def _statuses(said: pd.DataFrame, ages: Floats, required: float, age: float) -> np.ndarray:
    strengths, sides = said[RESULT].to_numpy(dtype=float), said[SIDE].to_numpy()
    due = age * (1 - ON_TIME)
    cases = {
        NO_RESULT: (said[WRITTEN] == "").to_numpy(),
        EARLY: (ages < due) & (np.isfinite(strengths) | (sides < 0)),
        FAILS: (ages >= due) & early.falls_short(said, required),
        PASSES: (ages >= due) & (strengths >= required) & (sides >= 0),
    }
    return np.select(list(cases.values()), list(cases), UNDECIDED)


def _refitted(
    checker: Checker,
    records: Records,
    rows: pd.DataFrame,
    said: pd.DataFrame,
    batches: Ints,
    usable: Ints,
) -> Fit:
    """On the records and the file together, so that a change since the study was run is seen."""
    base = checker.model.base if isinstance(checker.model, StrengthModel) else None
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
        beside={_POSITION: usable.astype(float)},
    )
    if base:
        # The base has seen the rows that are on record, so it must not be asked about them again.
        known = pd.Series(records.beside[BY_THE_BASE], _hashed(records.X)).groupby(level=0).mean()
        again = known.reindex(_hashed(X)).to_numpy()
        new.beside[BY_THE_BASE] = np.where(np.isnan(again), base.strengths(X), again)
    history = one_history(records, new, _result)
    return fit_strength_model(history, base)


def _result(records: Records) -> pd.DataFrame:
    """A plant's results often agree by chance, so without dates the whole batch must agree."""
    batch = pd.Series(records.y).groupby(records.groups).transform("sum")
    return records.X.assign(**{RESULT: records.y, NAME: batch.where(np.isnan(records.days), 0)})


def _hashed(X: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(X, index=False).to_numpy()


def _oddness(fit: Fit, count: int) -> dict[str, np.ndarray]:
    positions = fit.records.beside[_POSITION]
    ours = np.flatnonzero(np.isfinite(positions))
    slipped = np.isin(ours, [*fit.too_strong, *fit.too_weak])
    deviations, unusual = np.full(count, np.nan), np.zeros(count, dtype=bool)
    deviations[positions[ours].astype(int)] = fit.deviations[ours]
    unusual[positions[ours].astype(int)] = slipped | (np.abs(fit.deviations[ours]) > UNUSUAL)
    return {"deviations": deviations, "unusual": unusual}
