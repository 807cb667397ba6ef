"""The strength of planned rows. A batch's early results inform its rows that are still empty."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from studies.answers.rows import Answer, as_inputs, convert_inputs
from studies.backfill import policy
from studies.backfill.model import Measured, StrengthModel
from studies.backfill.policy import CautiousModel, Strengths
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

_SCORES, _LEAST_CHANCE = np.linspace(-3.1, 3.1, 31), 0.001
"""A chance is interpolated between the bounds at these standard scores, from 0.1% to 99.9%."""
_SAME_BATCH_DAYS, _MOST_PAIRS = 3, 2_000_000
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
    given = convert_inputs(X, schema)
    stated, on_stated = _stated_in(X, recipes.programme, decisions)
    rows = recipes.completed(as_inputs(given.X, schema, []))
    findings = [*given.findings, *on_stated]
    asked = ndtri(confidence)
    scores = np.array([asked]) if required is None else np.union1d(_SCORES, asked)
    early = None
    if stated is not None and recipes.programme.has_counts:
        early = _early_results(model.model, recipes.programme, rows, stated)
    found = (
        early.strengths(model, rows, ndtr(scores)) if early else model.strengths(rows, ndtr(scores))
    )
    lower = found.bounds[:, np.searchsorted(scores, asked)]
    is_outside = found.is_outside | found.may_not_set | given.untested
    table = {"prediction": found.expected, "lower": lower, "outside": is_outside}
    if early:
        table["early_results"] = early.counts
        findings += early.findings()
    if required is not None:
        passes = lower >= required
        if stated is not None:
            passes &= ~falls_short(stated, required)
        chances = [ndtr(np.interp(-required, -each, scores)) for each in found.bounds]
        table["required"] = np.full(len(rows), required)
        table["verdict"] = np.where(passes, "pass", "fail")
        table["chance_of_reaching"] = np.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
    cautions = {
        model.why_no_bound(confidence): np.isnan(lower),
        _MAY_NOT_SET: found.may_not_set,
        _OUTSIDE: found.is_outside,
    }
    findings += [caution(text) for text, marked in cautions.items() if marked.any()]
    return Answer(pd.DataFrame(table, index=X.index), findings)


def stated_in_sheet(sheet: Sheet, schema: Schema) -> tuple[pd.DataFrame, list[Finding]]:
    """The `STATED` columns of a planned sheet, which is refused if it asks for an untested age."""
    stated, findings = read_stated(sheet, schema)
    return stated, [*findings, *map(caution, check_one_age(sheet.table, schema))]


def _stated_in(
    X: pd.DataFrame, programme: Programme, decisions: Decisions
) -> tuple[pd.DataFrame | None, list[Finding]]:
    """The `STATED` columns of a caller's table, or None if it states nothing that matters."""
    if RESULT in X:
        return X[STATED].reset_index(drop=True), []
    schema = programme.schema
    others = X.loc[:, ~X.columns.isin([*schema.inputs, *schema.roles])]
    gaps = others.isna() | (others == "")
    may_state = schema.target in others or not programme.age or (gaps.any() & ~gaps.all()).any()
    headings = [read_heading(str(name)) for name in others]
    may_state |= any(h.unit in STRENGTH.units or h.rank(STRENGTH) is not None for h in headings)
    if others.empty or not may_state:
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
    """Each array has a value for every planned row."""

    lines: pd.Series
    measured: Measured
    counts: Ints
    """For an empty row, how many results of its batch inform it."""
    is_implausible: Bools
    """The results that are too strong to be used."""
    is_unset: Bools
    """The empty rows of a batch that had not set at its latest test."""
    shares: Floats
    """For the empty rows of an unusually weak batch, the share of the expected strength that its
    latest results reached. NaN for every other row."""
    is_unsure: Bools
    """The empty rows that may or may not belong to the batch that informs them."""

    def strengths(self, model: CautiousModel, rows: pd.DataFrame, confidences: Floats) -> Strengths:
        found = model.strengths(rows, confidences, self.measured)
        expected, bounds = found.expected, found.bounds
        if (weak := np.isfinite(self.shares)).any():
            of_recipe = model.model.strengths(rows[weak], np.array([policy.USUAL_SHARE]))[0]
            kept = np.minimum(self.shares[weak] * of_recipe / expected[weak], 1)
            expected[weak] *= kept
            bounds[weak] *= kept[:, None]
        if (unsure := self.is_unsure).any():
            alone = model.strengths(rows[unsure], confidences)
            expected[unsure] = np.minimum(expected[unsure], alone.expected)
            bounds[unsure] = np.minimum(bounds[unsure], alone.bounds)
        bounds[self.is_unset] = 0
        return Strengths(expected, bounds, found.is_outside, found.may_not_set | self.is_unset)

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
            "the weaker answer, with that result or without.": self.is_unsure,
            "The batch on {} had not set at its latest test, so its lower bound "
            "is 0.": self.is_unset,
            "The batch on {} is unusually weak so far, and is not expected to catch up. To see "
            "whether the whole plant has slipped, use check.": np.isfinite(self.shares),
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
    used = has_result & np.isin(batches, np.append(batches[is_empty], pairs["batch of result"]))
    if not used.any():
        return None
    expected, highest, lowest = np.full((3, len(rows)), np.nan)
    confidences = np.array([policy.IMPLAUSIBLE_CHANCE, policy.USUAL_SHARE])
    expected[used], bounds = model.strengths(rows[used], confidences)
    highest[used], lowest[used] = bounds.T
    most_plausible = np.maximum(highest, policy.IMPLAUSIBLE_RATIO * expected)
    is_implausible = (strengths > most_plausible) & (censoring >= 0)
    used &= ~is_implausible
    # An empty row that may belong to several batches is given to the weakest.
    pairs = pairs.iloc[np.argsort((strengths / expected)[pairs["result"]])].drop_duplicates("empty")
    batches[pairs["empty"]] = pairs["batch of result"]
    ages = rows[programme.age].fillna(0) if programme.age else pd.Series(0, rows.index)
    is_latest = used & (ages == ages.where(used).groupby(batches).transform("max"))
    ratios = pd.DataFrame({"to expected": strengths / expected, "to lowest": strengths / lowest})
    latest = ratios.where(is_latest & (censoring == 0), axis=0).groupby(batches).transform("mean")
    return _EarlyResults(
        stated[LINE],
        Measured(batches, np.where(used, strengths, np.nan), censoring),
        counts=np.bincount(batches, used)[batches].astype(int) * is_empty,
        is_implausible=is_implausible,
        is_unset=is_empty & np.isin(batches, batches[is_latest & (censoring < 0)]),
        shares=latest["to expected"].where(is_empty & (latest["to lowest"] < 1)).to_numpy(),
        is_unsure=np.isin(np.arange(len(rows)), pairs["empty"]),
    )


def _possible_pairs(
    rows: pd.DataFrame, stated: pd.DataFrame, batches: Ints, programme: Programme
) -> pd.DataFrame:
    """Pairs of an `empty` row whose batch has no result, and a `result` that may yet be its own.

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
    by_name = (pairs["stem"] == pairs["stem of result"]) & (is_near | (pairs["namesakes"] <= 2))
    is_same_day = (gap == 0) | (is_nameless & is_near)
    by_recipe = (pairs["recipe"] == pairs["recipe of result"]) & is_same_day
    return pairs[(by_name | by_recipe) & (pairs["oldest of result"] < pairs["age"])]


def _without_suffix(name: object) -> object:
    """`b101` for `B101-2` and `B101a`."""
    if not isinstance(name, str):
        return name
    return re.sub(r"(?<=\d)([-_/ .]+\w{1,3}|[a-z])$", "", name.casefold())
