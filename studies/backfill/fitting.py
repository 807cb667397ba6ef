"""Fitting the strength model: screen the records, fit the law, and then follow it over time.

The model is of *weakness*, the negative of the log of strength. The *law* is its dependence on the
mix and the age. *Gain* is the strength that a batch adds between its early and later tests. A
*baseline* is another model, such as a forest, whose predictions replace the law.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from studies.backfill import changes
from studies.backfill.binder import Binder
from studies.backfill.changes import Change
from studies.backfill.model import (
    DRIFT,
    JUMP,
    LAW,
    FittedBaseline,
    Scales,
    StrengthModel,
    clip_baseline,
    terms_of,
)
from studies.backfill.recipes import Programme
from studies.backfill.screening import screen
from studies.findings import Finding
from studies.records.records import Records
from wrf.parallel import one_blas_thread
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian import GaussianModel, MixturePrior, calibration_factor
from wrf.uncertainty.gaussian_fitting import Observations
from wrf.uncertainty.gaussian_terms import Linear, Product, Term

BASELINE_PREDICTIONS = "expected by the base"
"""The key in `Records.beside` of a baseline's cross-validated prediction for each row."""
_MOST_ROWS_FOR_CHANGES = 5000
"""Changes over time are sought only among this many of the latest rows."""
_SMALL_SAMPLE_ALLOWANCE = 0.25
"""How much `calibration_factor` widens the margins for having few batches."""

_STEP = Term(DRIFT, Linear("fallen"), 0.3**2, log_variance_sd=0)
"""The shift, up or down, of the batches since each step in time: a change that the records show
clearly or the user declares, or the replacement of all recipes."""
_NEW_GAIN = Term(DRIFT, Product(Linear("new gain"), Linear("uncured")), 0.5, log_variance_sd=0)
"""The shift of young specimens since a clear change in how batches gain strength with age."""
_FALL = Term(JUMP, Linear("since"), 1e-5, log_variance_sd=0)
"""A recent fall that is not yet clear. It stays near zero until `_fall_prior` is applied."""
_SUDDEN_FALL_STARTS = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 35, 45, 60, 80])
"""How many batches ago a sudden fall in strength may have begun."""
_RAMP_STARTS = np.array([12, 25, 50, 100, 200])
"""How many batches ago a gradual fall, or ramp, may have begun."""
_CHANCE_OF_A_FALL = 0.004
"""The prior probability that a fall began at any one of these starts."""
_CHANCE_OF_A_FURTHER_RAMP = 0.1
"""The prior probability of each ramp, if the latest clear change is a fall."""


@dataclass(frozen=True)
class Fit:
    """A fitted strength model, with the records behind it and what the fit found in them."""

    model: StrengthModel
    programme: Programme
    binder: Binder | None
    records: Records
    """With a group for each batch, in the order of casting."""
    deviations: Floats
    """By how many standard deviations each record was stronger than other batches predicted.
    NaN for a record that is left out, and in a long log for all but some thousands."""
    too_strong: Ints
    too_weak: Ints
    """`too_strong` and `too_weak` are the positions in `records` of results that look mistyped."""
    slips: list[Finding] = field(default_factory=list)
    """The findings on suspected typos, and on declared changes that could not be used."""


def fit_strength_model(records: Records, baseline: FittedBaseline | None = None) -> Fit:
    """With a `baseline`, the records must hold its predictions under `BASELINE_PREDICTIONS`."""
    records = changes.in_casting_order(_with_zeros_censored(records))
    binder = Binder.of(records)
    may_drift = changes.is_plant_log(records, binder)
    with one_blas_thread():
        # A sign is +1 for a result that is far too strong, and −1 for one that is far too weak.
        signs, is_left_out, findings = screen(records, may_drift)
        used_records = records.take(np.flatnonzero(~is_left_out))
        programme = Programme.fit(used_records)
        if is_left_out.any():
            binder = Binder.of(used_records)
        scales = Scales.fit(used_records.X, programme, binder)
        model, scores, time_findings = fit_over_time(used_records, scales, baseline, may_drift)
    deviations = np.full(len(records), np.nan)
    deviations[~is_left_out] = -scores
    too_strong, too_weak = np.flatnonzero(signs > 0), np.flatnonzero(signs < 0)
    findings += time_findings
    return Fit(model, programme, binder, records, deviations, too_strong, too_weak, findings)


def fit_over_time(
    records: Records, scales: Scales, baseline: FittedBaseline | None, may_drift: bool
) -> tuple[StrengthModel, Floats, list[Finding]]:
    """The model, each row's standard score of weakness as other batches predict it, and findings.

    The first fit ignores the order of the batches. For a plant's log, changes are then sought in
    its residuals, and the model is fitted again in order, with a step at each change.
    """
    fitter = _Fitter(records, scales, baseline)
    times = fitter.times
    step_times, findings = changes.declared_changes(records, times)
    pooled, scores = fitter.fit(step_times)
    if not may_drift or records.timing == "none":
        return pooled, scores, findings
    last_declared_step = max(step_times, default=0)
    earlier_change, _ = fitter.find_changes(pooled, times < last_declared_step)
    change, gain_change = fitter.find_changes(pooled, times >= last_declared_step)
    if earlier_change:
        step_times += [last_declared_step - each.since for each in earlier_change.history]
        pooled, _ = fitter.fit(step_times)
    batches_ago = [each.since for each in change.history] if change else []
    batches_ago.append(gain_change.since if gain_change else 0)
    batches_ago.append(changes.batches_since_new_recipes(records, times, scales.binder))
    step_times += [int(times.max()) + 1 - each for each in batches_ago if each]
    model, scores = fitter.fit(step_times, in_order=True, change=change, gain_change=gain_change)
    model = replace(model, change=change, change_of_gain=gain_change, pooled=pooled)
    return model, scores, findings


class _Fitter:
    """Fits one set of records with different steps in time."""

    def __init__(self, records: Records, scales: Scales, baseline: FittedBaseline | None) -> None:
        self.records, self.scales, self.baseline = records, scales, baseline
        self.times = records.times  # Each row's batch, numbered in the order of casting.
        self.typical = float(np.exp(np.log(records.y).mean()))
        prior_strengths = np.full(len(records), self.typical)
        if baseline:
            prior_strengths = clip_baseline(records.beside[BASELINE_PREDICTIONS], self.typical)
        self.weakness = np.log(prior_strengths / records.y)

    def fit(
        self,
        step_times: list[int],
        in_order: bool = False,
        change: Change | None = None,
        gain_change: Change | None = None,
    ) -> tuple[StrengthModel, Floats]:
        """The model and its standard scores. Strength may shift at each time in `step_times`.

        The batches are taken in the order of casting if `in_order`, and otherwise shuffled.
        """
        # Each row's batch, numbered in the order in which the model is to see the batches.
        ranks = self.times if in_order else self._shuffled_times()
        order = np.lexsort([self.records.y, ranks])
        records, times, ranks = self.records.take(order), self.times[order], ranks[order]
        is_unset = records.censoring < 0
        # `StrengthModel.columns` explains these keys.
        columns = self.scales.columns(records.X) | {
            "unset": is_unset.astype(float),
            "fallen": (times[:, None] >= np.unique(step_times)).astype(float),
            "since": np.empty((len(times), 0)),
        }
        terms = terms_of(self.scales, columns, has_baseline=self.baseline is not None)
        if step_times:
            terms.append(_STEP)
        if in_order:
            has_fallen = change is not None and change.ratio < 1
            columns["since"], fall_prior = _fall_prior(times, has_fallen)
            terms.append(_FALL)
        if gain_change:
            columns["new gain"] = (times.max() - times < gain_change.since).astype(float)
            terms.append(_NEW_GAIN)
        observations = Observations(columns, ranks, self.weakness[order], -records.censoring)
        gaussian, (scores,) = GaussianModel.fit(terms, observations, [columns])
        mean_drift = 0.0
        if step_times:
            mean_drift = float(gaussian.forecast(columns, ahead=1).effects[DRIFT].mean())
        if in_order:
            gaussian, _ = gaussian.with_mixture_prior(fall_prior, JUMP)
        # Only the specimens that set have a measured strength, by which to calibrate.
        valid_scores = np.where(is_unset, np.nan, scores)
        model = StrengthModel(
            self.scales,
            gaussian,
            self.typical,
            self.baseline,
            calibration_factor(valid_scores, ranks, floor=1.0, widening=_SMALL_SAMPLE_ALLOWANCE),
            fall_count=columns["since"].shape[1],
            mean_drift=mean_drift,
            step_count=columns["fallen"].shape[1],
        )
        return model, scores[np.argsort(order)]

    def find_changes(
        self, model: StrengthModel, is_included: Bools
    ) -> tuple[Change | None, Change | None]:
        """The changes of strength and of gain in the included rows' residuals from the law."""
        order = np.argsort(self.times, kind="stable")
        rows = order[is_included[order]][-_MOST_ROWS_FOR_CHANGES:]
        if not len(rows):
            return None, None
        recent = self.records.take(rows)
        columns = model.columns(recent.X)
        residuals = self.weakness[rows] - model.gaussian.forecast(columns, ahead=1).effects[LAW]
        uncured = columns.get("uncured", np.zeros(len(rows)))
        is_early = uncured > uncured.mean()
        return changes.detect_changes(residuals, is_early, self.times[rows], recent)

    def _shuffled_times(self) -> Ints:
        """Each row's batch's rank in a random order, the same however the sheet is sorted."""
        values = self.records.X.select_dtypes("number").assign(log_y=np.log(self.records.y))
        sorted_batches = np.lexsort(values.groupby(self.times).mean().round(9).to_numpy().T)
        shuffled = np.random.default_rng(0).permutation(len(sorted_batches))
        return shuffled[np.argsort(sorted_batches)][self.times]


def _fall_prior(times: Ints, has_fallen: bool) -> tuple[Floats, MixturePrior]:
    """The column and the prior of `_FALL`, which has a weight for each possible recent fall.

    The column gives the fraction of each fall that had happened when each row was cast.
    """
    batch_count = times.max() + 1
    batches_ago = batch_count - times[:, None]
    # A sudden fall is sought only in the later half of the log.
    sudden = batches_ago <= _SUDDEN_FALL_STARTS[batch_count > 2 * _SUDDEN_FALL_STARTS + 1]
    ramps = np.maximum(1 - batches_ago / np.unique(np.minimum(_RAMP_STARTS, batch_count)), 0)
    ramp_chance = _CHANCE_OF_A_FURTHER_RAMP if has_fallen else _CHANCE_OF_A_FALL
    chances = np.repeat([_CHANCE_OF_A_FALL, ramp_chance], [sudden.shape[1], ramps.shape[1]])
    # If a fall happened, its size in log strength is about 0.3.
    return np.hstack([sudden, ramps]), MixturePrior(chances, mean=0.3, sd=0.2, is_exclusive=True)


def _with_zeros_censored(records: Records) -> Records:
    """A strength of zero says only that the specimen was weaker than any that was measured."""
    is_zero = records.y <= 0
    if not is_zero.any():
        return records
    weakest = records.y[~is_zero].min() if not is_zero.all() else 1.0
    censoring = np.where(is_zero, -1, records.censoring)
    return replace(records, y=np.where(is_zero, weakest, records.y), censoring=censoring)
