"""The strength of planned rows. A batch's early results inform its rows that are still empty.

`stated` is what a sheet states beside each row's inputs: its result, batch's name, day and line.
Its censoring is −1 if the true strength is under the result, +1 if it is over, and otherwise 0.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from studies.answers.rows import Answer, as_inputs, convert_inputs
from studies.backfill import policy
from studies.backfill.model import Measured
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
from wrf.typing import Floats, Ints
from wrf.uncertainty.conformal import check_confidence

_Z_SCORES = np.linspace(-3.1, 3.1, 31)
"""The chance of reaching a strength is interpolated between the bounds at these standard scores."""
_MIN_CHANCE = 0.001
"""The chance is never given as nearer than this to 0 or to 1."""
_SAME_BATCH_DAYS = 3
"""Rows whose dates are within this many days may be of one batch."""
_MAX_PAIRS = 2_000_000
"""About this many pairs of an empty row and a result are compared at most, to limit memory.
Beyond it, the results nearest the top of the sheet are not paired, and no finding says so."""
_MAY_NOT_SET = "A mix that is like one too weak to test at that age has a lower bound of 0."
_OUTSIDE = "Outside what was tested, the lower bound promises nothing. Test such a mix first."
_INFORMED_ROWS = (
    "Empty rows that lean on the results of their own mix or batch: {:,}. A row that has a result "
    "is itself predicted from its recipe alone."
)
_UNCERTAIN_BATCH = (
    "The row on {} may be of the same batch as a result with another name or date. It gets the "
    "weaker answer, with that result or without."
)
_BATCH_HAS_NOT_SET = "The batch on {} had not set at its latest test, so its lower bound is 0."
_WEAK_BATCH = (
    "The batch on {} is unusually weak so far, and is not expected to catch up. To see whether the "
    "whole plant has slipped, use check."
)
_IMPLAUSIBLE_RESULT = (
    "The result on {} is far above what its recipe gives, so it is not used. Check it, and its "
    "unit."
)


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
    stated, stated_findings = _stated_in_frame(X, recipes.programme, decisions)
    rows = recipes.completed(as_inputs(converted.X, schema, []))
    findings = [*converted.findings, *stated_findings]
    z_scores = np.union1d([] if required is None else _Z_SCORES, ndtri(confidence))
    informed = None
    if stated is not None and recipes.programme.has_counts:  # Format 1 models have no counts.
        informed = _with_early_results(model, rows, stated, ndtr(z_scores))
    strengths = informed.strengths if informed else model.strengths(rows, ndtr(z_scores))
    lower = strengths.bounds[:, np.searchsorted(z_scores, ndtri(confidence))]
    is_flagged_outside = strengths.is_outside | strengths.may_not_set | converted.untested
    table = {"prediction": strengths.expected, "lower": lower, "outside": is_flagged_outside}
    if informed:
        table["early_results"] = informed.counts
        findings += informed.findings
    if required is not None:
        passes = lower >= required
        if stated is not None:
            passes &= ~falls_short(stated, required)
        # The bounds fall as the score rises, and `np.interp` needs them to rise.
        chances = [ndtr(np.interp(-required, -each, z_scores)) for each in strengths.bounds]
        table["required"] = np.full(len(rows), required)
        table["verdict"] = np.where(passes, "pass", "fail")
        table["chance_of_reaching"] = np.clip(chances, _MIN_CHANCE, 1 - _MIN_CHANCE)
    mask_by_caution = {
        model.why_no_bound(confidence): np.isnan(lower),
        _MAY_NOT_SET: strengths.may_not_set,
        _OUTSIDE: strengths.is_outside,
    }
    findings += [caution(text) for text, mask in mask_by_caution.items() if mask.any()]
    return Answer(pd.DataFrame(table, index=X.index), findings)


def stated_in_sheet(sheet: Sheet, schema: Schema) -> tuple[pd.DataFrame, list[Finding]]:
    """The results, names and dates in a planned sheet.

    If the records are of one age, a row that states another age is refused.
    """
    stated, findings = read_stated(sheet, schema)
    return stated, [*findings, *map(caution, check_one_age(sheet.table, schema))]


def _stated_in_frame(
    X: pd.DataFrame, programme: Programme, decisions: Decisions
) -> tuple[pd.DataFrame | None, list[Finding]]:
    """The results, names and dates in a caller's table, or None if it has none that matter."""
    if RESULT in X:  # The caller has already read them.
        return X[STATED].reset_index(drop=True), []
    schema = programme.schema
    non_inputs = X.loc[:, ~X.columns.isin([*schema.inputs, *schema.roles])]
    headings = [read_heading(str(name)) for name in non_inputs]
    has_strength_column = schema.target in non_inputs or any(
        each.unit in STRENGTH.units or each.rank(STRENGTH) is not None for each in headings
    )
    is_empty = non_inputs.isna() | (non_inputs == "")
    # A column that is only partly filled may hold early results, whatever its heading.
    has_gaps = (is_empty.any() & ~is_empty.all()).any()
    # If the records have no ages, any column may state one that has to be checked.
    if non_inputs.empty or not (has_strength_column or has_gaps or programme.age is None):
        return None, []
    planned = read_specimens(X, schema, None, decisions).planned
    stated, findings = stated_in_sheet(planned.sheet, schema)
    if stated[LINE].duplicated().any():
        text = "Results in a wide table are not used here. Give each a row of its own."
        return None, [open_point(text)]
    stated = stated.set_axis(planned.lines - FIRST_LINE).reindex(range(len(X)))
    return stated.fillna({CENSORING: 0}), findings


class _InformedStrengths(NamedTuple):
    """The strengths of some rows, given the early results of their batches."""

    strengths: Strengths
    counts: Ints
    """For an empty row, how many results of its batch inform it."""
    findings: list[Finding]


def _with_early_results(
    model: CautiousModel, rows: pd.DataFrame, stated: pd.DataFrame, confidences: Floats
) -> _InformedStrengths | None:
    """None unless some empty row shares, or may share, its batch with a result."""
    programme = model.recipes.programme
    results, censoring = censored_results(stated, programme.strengths)
    batches = number_batches(rows, stated, programme.schema)
    is_empty = np.isnan(results) & (censoring == 0)
    pairs = _possible_pairs(rows, stated, batches, programme)
    informed_batches = np.append(batches[is_empty], pairs["batch of result"])
    is_used = np.isfinite(results) & np.isin(batches, informed_batches)
    if not is_used.any():
        return None

    # What each row's recipe gives, without any early result.
    tail_confidences = np.array([policy.IMPLAUSIBLE_CHANCE, policy.USUAL_BATCH_CONFIDENCE])
    usual_strengths, usual_bounds = model.model.strengths(rows, tail_confidences)
    upper_tail, lower_tail = usual_bounds.T
    max_plausible = np.maximum(upper_tail, policy.IMPLAUSIBLE_RATIO * usual_strengths)
    is_implausible = is_used & (results > max_plausible) & (censoring >= 0)
    is_used &= ~is_implausible
    # An empty row that may belong to several batches is assigned to the weakest.
    weakest_first = np.argsort((results / usual_strengths)[pairs["result"]])
    pairs = pairs.iloc[weakest_first].drop_duplicates("empty")
    batches[pairs["empty"]] = pairs["batch of result"]
    measured = Measured(batches, np.where(is_used, results, np.nan), censoring)
    expected, bounds, is_outside, may_not_set = model.strengths(rows, confidences, measured)

    # If a batch's latest results are unusually weak, it is capped at the fraction of usual strength
    # that they reached.
    ages = rows[programme.age].fillna(0) if programme.age else pd.Series(0, rows.index)
    is_latest = is_used & (ages == ages.where(is_used).groupby(batches).transform("max"))
    latest_results = pd.Series(results).where(is_latest & (censoring == 0))
    is_weak = is_empty & ((latest_results / lower_tail).groupby(batches).transform("mean") < 1)
    share_of_usual = (latest_results / usual_strengths).groupby(batches).transform("mean")
    factors = np.minimum((share_of_usual * usual_strengths / expected)[is_weak].to_numpy(), 1)
    expected[is_weak] *= factors
    bounds[is_weak] *= factors[:, None]

    # If a row's batch is uncertain, take the lower of the answers with and without the result.
    is_paired = np.isin(np.arange(len(rows)), pairs["empty"])
    if is_paired.any():
        without_results = model.strengths(rows[is_paired], confidences)
        expected[is_paired] = np.minimum(expected[is_paired], without_results.expected)
        bounds[is_paired] = np.minimum(bounds[is_paired], without_results.bounds)
    has_not_set = is_empty & np.isin(batches, batches[is_latest & (censoring < 0)])
    bounds[has_not_set] = 0

    counts = np.where(is_empty, np.bincount(batches, is_used)[batches], 0).astype(int)
    findings = [detail(_INFORMED_ROWS.format(np.count_nonzero(counts)))] if counts.any() else []
    mask_by_caution = {
        _UNCERTAIN_BATCH: is_paired,
        _BATCH_HAS_NOT_SET: has_not_set,
        _WEAK_BATCH: is_weak,
        _IMPLAUSIBLE_RESULT: is_implausible,
    }
    for text, mask in mask_by_caution.items():
        if len(lines := stated[LINE][mask]):
            findings.append(caution(text.format(name_lines(lines)), lines))
    strengths = Strengths(expected, bounds, is_outside, may_not_set | has_not_set)
    return _InformedStrengths(strengths, counts, findings)


def _possible_pairs(
    rows: pd.DataFrame, stated: pd.DataFrame, batches: Ints, programme: Programme
) -> pd.DataFrame:
    """Pairs of an `empty` row whose batch has no result, and a `result` that may be of that batch.

    The result's batch has only younger rows. It has the same `stem`, a name without its suffix, or
    else the same recipe and the same day (or a near or missing date, if either has no name).
    `empty` and `result` are the rows' positions.
    """
    age_column = programme.age
    has_result = stated[RESULT].notna() | (stated[CENSORING] != 0)
    table = pd.DataFrame({"batch": batches, "name": stated[NAME], "day": np.floor(stated[DAY])})
    table["age"] = 0.0
    if age_column:
        table["age"] = in_days(rows[age_column].to_numpy(dtype=float), programme.schema)
    recipe_columns = [rows[name].to_numpy() for name in rows if name != age_column]
    table["recipe"] = factorize_rows([np.zeros(len(rows)), *recipe_columns])
    table["stem"] = table["name"].astype(object).map(_without_suffix)
    table["batches with stem"] = table.groupby("stem")["batch"].transform("nunique")
    table["oldest"] = table.groupby("batch")["age"].transform("max")
    batch_has_result = has_result.groupby(batches).transform("any")
    empty_rows = table[~batch_has_result].rename_axis("empty").reset_index()
    result_rows = table[has_result & (table["oldest"] < empty_rows["age"].max())]
    result_rows = result_rows.rename_axis("result").reset_index()
    if len(empty_rows) * len(result_rows) > _MAX_PAIRS:
        result_rows = result_rows.tail(_MAX_PAIRS // len(empty_rows) + 1)
    pairs = empty_rows.merge(result_rows, how="cross", suffixes=("", " of result"))
    # The dates may be those of casting, or those of the tests.
    day_gaps = pairs["day"] - pairs["day of result"]
    least_gaps = np.fmin(day_gaps.abs(), (day_gaps - pairs["age"] + pairs["age of result"]).abs())
    is_near = ~(least_gaps > _SAME_BATCH_DAYS)  # Also true if a date is missing.
    is_nameless = pairs["name"].isna() | pairs["name of result"].isna()
    is_rare_stem = pairs["batches with stem"] <= 2  # No third batch has it, so dates may differ.
    matches_by_name = (pairs["stem"] == pairs["stem of result"]) & (is_near | is_rare_stem)
    may_be_same_day = (day_gaps == 0) | (is_nameless & is_near)
    matches_by_recipe = (pairs["recipe"] == pairs["recipe of result"]) & may_be_same_day
    is_younger = pairs["oldest of result"] < pairs["age"]
    return pairs[(matches_by_name | matches_by_recipe) & is_younger]


def _without_suffix(name: object) -> object:
    """`b101` for `B101-2` and `B101a`."""
    if not isinstance(name, str):
        return name
    return re.sub(r"(?<=\d)([-_/ .]+\w{1,3}|[a-z])$", "", name.casefold())
