"""The strength of planned rows. A batch's early results inform its rows that are still empty."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from studies.answers.rows import Answer, as_inputs, convert_inputs
from studies.backfill import policy
from studies.backfill.lower_bound import CautiousModel, Strengths
from studies.backfill.model import Measured, StrengthModel
from studies.backfill.reading.ages import check_one_age, in_days
from studies.backfill.reading.results import (
    CENSORING,
    DAY,
    LINE,
    NAME,
    RESULT,
    STATED,
    censored_results,
    falls_short,
    number_batches,
    read_specimens,
    read_stated,
)
from studies.backfill.reading.vocabulary import STRENGTH
from studies.backfill.recipes import Programme
from studies.findings import (
    NONE_SETTLED,
    Decisions,
    Finding,
    caution,
    detail,
    name_lines,
    open_point,
)
from studies.records.columns import factorize_rows, read_heading
from studies.records.records import Schema
from studies.records.sheet import Sheet
from wrf.tables.reading import FIRST_LINE
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.conformal import check_confidence

_SCORES = np.linspace(-3.1, 3.1, 31)
"""The chance of reaching a strength is interpolated between the bounds at these standard scores."""
_LEAST_CHANCE = 0.001
"""The chance is never given as nearer than this to 0 or to 1."""
_SAME_BATCH_DAYS = 3
"""Rows whose dates are within this many days may be of one batch."""
_MOST_PAIRS = 2_000_000
"""The most pairs of an empty row and a result that are compared, to limit memory."""
_MAY_NOT_SET = "A mix that is like one too weak to test at that age has a lower bound of 0."
_OUTSIDE = "Outside what was tested, the lower bound promises nothing. Test such a mix first."


def predict_rows(
    model: CautiousModel,
    X: pd.DataFrame,
    confidence: float,
    required: float | None = None,
    decisions: Decisions = NONE_SETTLED,
) -> Answer:
    """The table of `BackfillPredictor.predict`, with only the findings on these rows."""
    check_confidence(confidence)
    recipes, schema = model.recipes, model.recipes.schema
    converted = convert_inputs(X, schema)
    stated, stated_findings = _stated_in(X, recipes.programme, decisions)
    rows = recipes.completed(as_inputs(converted.X, schema, []))
    findings = [*converted.findings, *stated_findings]
    confidence_score = ndtri(confidence)
    scores = (
        np.array([confidence_score]) if required is None else np.union1d(_SCORES, confidence_score)
    )
    early_results = None
    if stated is not None and recipes.programme.has_counts:
        early_results = _early_results(model.model, recipes.programme, rows, stated)
    if early_results:
        strengths = early_results.strengths(model, rows, ndtr(scores))
    else:
        strengths = model.strengths(rows, ndtr(scores))
    lower = strengths.bounds[:, np.searchsorted(scores, confidence_score)]
    is_outside = strengths.is_outside | strengths.may_not_set | converted.untested
    table = {"prediction": strengths.expected, "lower": lower, "outside": is_outside}
    if early_results:
        table["early_results"] = early_results.counts
        findings += early_results.findings()
    if required is not None:
        passes = lower >= required
        if stated is not None:
            passes &= ~falls_short(stated, required)
        chances = [ndtr(np.interp(-required, -each, scores)) for each in strengths.bounds]
        table["required"] = np.full(len(rows), required)
        table["verdict"] = np.where(passes, "pass", "fail")
        table["chance_of_reaching"] = np.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    cautions = {
        model.why_no_bound(confidence): np.isnan(lower),
        _MAY_NOT_SET: strengths.may_not_set,
        _OUTSIDE: strengths.is_outside,
    }
    findings += [caution(text) for text, mask in cautions.items() if mask.any()]
    return Answer(pd.DataFrame(table, index=X.index), findings)


def stated_in_sheet(sheet: Sheet, schema: Schema) -> tuple[pd.DataFrame, list[Finding]]:
    """The results, names and dates in a planned sheet. A row of an untested age is refused."""
    stated, findings = read_stated(sheet, schema)
    return stated, [*findings, *map(caution, check_one_age(sheet.table, schema))]


def _stated_in(
    X: pd.DataFrame, programme: Programme, decisions: Decisions
) -> tuple[pd.DataFrame | None, list[Finding]]:
    """The results, names and dates in a caller's table, or None if it has none that matter."""
    if RESULT in X:
        return X[STATED].reset_index(drop=True), []
    schema = programme.schema
    non_inputs = X.loc[:, ~X.columns.isin([*schema.inputs, *schema.roles])]
    is_empty = non_inputs.isna() | (non_inputs == "")
    may_hold_results = (
        schema.target in non_inputs or not programme.age or (is_empty.any() & ~is_empty.all()).any()
    )
    headings = [read_heading(str(name)) for name in non_inputs]
    may_hold_results |= any(
        h.unit in STRENGTH.units or h.rank(STRENGTH) is not None for h in headings
    )
    if non_inputs.empty or not may_hold_results:
        return None, []
    planned = read_specimens(X, schema, None, decisions).planned
    stated, findings = stated_in_sheet(planned.sheet, schema)
    if stated[LINE].duplicated().any():
        text = "Results in a wide table are not used here. Give each a row of its own."
        return None, [open_point(text)]
    stated = stated.set_axis(planned.lines - FIRST_LINE).reindex(range(len(X)))
    return stated.fillna({CENSORING: 0}), findings


@dataclass(frozen=True)
class _EarlyResults:
    """What batches' early results imply for their empty rows. Arrays have a value for every row."""

    lines: pd.Series
    measured: Measured
    counts: Ints
    """For an empty row, how many results of its batch inform it."""
    is_implausible: Bools
    """The results that are too strong to be used."""
    is_unset: Bools
    """The empty rows of a batch that had not set at its latest test."""
    weak_batch_ratios: Floats
    """For the empty rows of an unusually weak batch, the share of the expected strength that its
    latest results reached. NaN for every other row."""
    is_batch_uncertain: Bools
    """The empty rows that may or may not belong to the batch that informs them."""

    def strengths(self, model: CautiousModel, rows: pd.DataFrame, confidences: Floats) -> Strengths:
        strengths = model.strengths(rows, confidences, self.measured)
        expected, bounds = strengths.expected, strengths.bounds
        if (is_weak := np.isfinite(self.weak_batch_ratios)).any():
            recipe_means = model.model.strengths(
                rows[is_weak], np.array([policy.USUAL_BATCH_CONFIDENCE])
            )[0]
            factors = np.minimum(
                self.weak_batch_ratios[is_weak] * recipe_means / expected[is_weak], 1
            )
            expected[is_weak] *= factors
            bounds[is_weak] *= factors[:, None]
        if (is_uncertain := self.is_batch_uncertain).any():
            without_results = model.strengths(rows[is_uncertain], confidences)
            expected[is_uncertain] = np.minimum(expected[is_uncertain], without_results.expected)
            bounds[is_uncertain] = np.minimum(bounds[is_uncertain], without_results.bounds)
        bounds[self.is_unset] = 0
        return Strengths(
            expected, bounds, strengths.is_outside, strengths.may_not_set | self.is_unset
        )

    def findings(self) -> list[Finding]:
        findings = []
        if count := int((self.counts > 0).sum()):
            text = (
                f"Empty rows that lean on the results of their own mix or batch: {count:,}. A row "
                "that has a result is itself predicted from its recipe alone."
            )
            findings.append(detail(text))
        cases = {
            "The row on {} may be of the same batch as a result with another name or date. It gets "
            "the weaker answer, with that result or without.": self.is_batch_uncertain,
            "The batch on {} had not set at its latest test, so its lower bound "
            "is 0.": self.is_unset,
            "The batch on {} is unusually weak so far, and is not expected to catch up. To see "
            "whether the whole plant has slipped, use check.": np.isfinite(self.weak_batch_ratios),
            "The result on {} is far above what its recipe gives, so it is not used. Check it, and "
            "its unit.": self.is_implausible,
        }
        for text, rows in cases.items():
            if len(lines := self.lines[rows]):
                findings.append(caution(text.format(name_lines(lines)), lines))
        return findings


def _early_results(
    model: StrengthModel, programme: Programme, rows: pd.DataFrame, stated: pd.DataFrame
) -> _EarlyResults | None:
    """None unless some empty row shares its batch with a result."""
    strengths, censoring = censored_results(stated, programme.strengths)
    has_result, batches = np.isfinite(strengths), number_batches(rows, stated, programme.schema)
    is_empty = ~has_result & (censoring == 0)
    pairs = _possible_pairs(rows, stated, batches, programme)
    is_used = has_result & np.isin(batches, np.append(batches[is_empty], pairs["batch of result"]))
    if not is_used.any():
        return None
    expected, highest, lowest = np.full((3, len(rows)), np.nan)
    confidences = np.array([policy.IMPLAUSIBLE_CHANCE, policy.USUAL_BATCH_CONFIDENCE])
    expected[is_used], bounds = model.strengths(rows[is_used], confidences)
    highest[is_used], lowest[is_used] = bounds.T
    most_plausible = np.maximum(highest, policy.IMPLAUSIBLE_RATIO * expected)
    is_implausible = (strengths > most_plausible) & (censoring >= 0)
    is_used &= ~is_implausible
    # An empty row that may belong to several batches is given to the weakest.
    pairs = pairs.iloc[np.argsort((strengths / expected)[pairs["result"]])].drop_duplicates("empty")
    batches[pairs["empty"]] = pairs["batch of result"]
    ages = rows[programme.age].fillna(0) if programme.age else pd.Series(0, rows.index)
    is_latest = is_used & (ages == ages.where(is_used).groupby(batches).transform("max"))
    ratios = pd.DataFrame({"to expected": strengths / expected, "to lowest": strengths / lowest})
    latest_ratios = (
        ratios.where(is_latest & (censoring == 0), axis=0).groupby(batches).transform("mean")
    )
    return _EarlyResults(
        stated[LINE],
        Measured(batches, np.where(is_used, strengths, np.nan), censoring),
        counts=np.bincount(batches, is_used)[batches].astype(int) * is_empty,
        is_implausible=is_implausible,
        is_unset=is_empty & np.isin(batches, batches[is_latest & (censoring < 0)]),
        weak_batch_ratios=latest_ratios["to expected"]
        .where(is_empty & (latest_ratios["to lowest"] < 1))
        .to_numpy(),
        is_batch_uncertain=np.isin(np.arange(len(rows)), pairs["empty"]),
    )


def _possible_pairs(
    rows: pd.DataFrame, stated: pd.DataFrame, batches: Ints, programme: Programme
) -> pd.DataFrame:
    """Pairs of an `empty` row whose batch has no result, and a `result` that may be of that batch.

    The result's batch has only younger rows, and has a similar name or the same recipe and day.
    """
    age, has_result = programme.age, stated[RESULT].notna() | (stated[CENSORING] != 0)
    table = pd.DataFrame({"batch": batches, "name": stated[NAME], "day": np.floor(stated[DAY])})
    table["age"] = in_days(rows[age].to_numpy(dtype=float), programme.schema) if age else 0.0
    table["recipe"] = factorize_rows([0 * batches, *(rows[n].to_numpy() for n in rows if n != age)])
    table["stem"] = table["name"].astype(object).map(_without_suffix)
    table["namesakes"] = table.groupby("stem")["batch"].transform("nunique")
    table["oldest"] = table.groupby("batch")["age"].transform("max")
    empty = table[~has_result.groupby(batches).transform("any")].rename_axis("empty").reset_index()
    results = table[has_result & (table["oldest"] < empty["age"].max())]
    results = results.rename_axis("result").reset_index()
    if len(empty) * len(results) > _MOST_PAIRS:
        results = results.tail(_MOST_PAIRS // len(empty) + 1)
    pairs = empty.merge(results, how="cross", suffixes=("", " of result"))
    # The dates may be those of casting, or those of the tests.
    gap = pairs["day"] - pairs["day of result"]
    least_gap = np.fmin(gap.abs(), (gap - pairs["age"] + pairs["age of result"]).abs())
    is_near = ~(least_gap > _SAME_BATCH_DAYS)
    is_nameless = pairs["name"].isna() | pairs["name of result"].isna()
    matches_by_name = (pairs["stem"] == pairs["stem of result"]) & (
        is_near | (pairs["namesakes"] <= 2)
    )
    is_same_day = (gap == 0) | (is_nameless & is_near)
    matches_by_recipe = (pairs["recipe"] == pairs["recipe of result"]) & is_same_day
    return pairs[(matches_by_name | matches_by_recipe) & (pairs["oldest of result"] < pairs["age"])]


def _without_suffix(name: object) -> object:
    """`b101` for `B101-2` and `B101a`."""
    if not isinstance(name, str):
        return name
    return re.sub(r"(?<=\d)([-_/ .]+\w{1,3}|[a-z])$", "", name.casefold())
