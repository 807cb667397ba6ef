"""Fitting the strength model: screen the records, fit the law, and then follow it over time."""

from dataclasses import dataclass, field, replace

import numpy as np

from studies.backfill import changes
from studies.backfill.binder import Binder
from studies.backfill.changes import Change
from studies.backfill.model import (
    DRIFT,
    FALL,
    JUMP,
    LAW,
    NEW_GAIN,
    STEP,
    FittedBaseline,
    Scales,
    StrengthModel,
    clip_baseline,
    fall_prior,
    terms_of,
)
from studies.backfill.recipes import Programme
from studies.backfill.screening import screen
from studies.findings import Finding
from studies.records.records import Records
from wrf.parallel import one_blas_thread
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian import GaussianModel, calibration_factor
from wrf.uncertainty.gaussian_fitting import Observations

BASELINE_PREDICTIONS = "expected by the base"
"""The key in `Records.beside` of a baseline's out-of-group prediction for each row."""
_MOST_ROWS_FOR_CHANGES = 5000
"""Changes over time are sought only among this many of the latest rows."""
_SMALL_SAMPLE_ALLOWANCE = 0.25
"""How much `calibration_factor` widens the margins for having few batches."""


@dataclass(frozen=True)
class Fit:
    """A fitted strength model, with the records behind it and what the fit found in them."""

    model: StrengthModel
    programme: Programme
    binder: Binder | None
    records: Records
    """With a group for each batch, in the order of casting."""
    deviations: Floats
    """By how many standard deviations each record was stronger than earlier batches predicted.
    NaN for a record that is left out, or is too old to be scored."""
    too_strong: Ints
    too_weak: Ints
    """With `too_strong`, the positions of the results that look mistyped."""
    slips: list[Finding] = field(default_factory=list)
    """The findings on suspected typos, and on declared changes that could not be used."""


def fit_strength_model(records: Records, baseline: FittedBaseline | None = None) -> Fit:
    """With a `baseline`, the records must hold its predictions under `BASELINE_PREDICTIONS`."""
    records = changes.in_casting_order(_with_zeros_censored(records))
    binder = Binder.of(records)
    may_drift = changes.is_plant_log(records, binder)
    with one_blas_thread():
        screened = screen(records, may_drift)
        used = records.take(np.flatnonzero(~screened.left_out))
        programme = Programme.fit(used)
        if screened.left_out.any():
            binder = Binder.of(used)
        scales = Scales.fit(used.X, programme, binder)
        model, scores, findings = fit_over_time(used, scales, baseline, may_drift)
    deviations = np.full(len(records), np.nan)
    deviations[~screened.left_out] = -scores
    too_strong, too_weak = np.flatnonzero(screened.too_strong), np.flatnonzero(screened.too_weak)
    findings = screened.findings + findings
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
    change, gain = fitter.find_changes(pooled, times >= last_declared_step)
    if earlier_change:
        step_times += [last_declared_step - each.since for each in earlier_change.history]
        pooled, _ = fitter.fit(step_times)
    batches_ago = [each.since for each in change.history] if change else []
    batches_ago.append(gain.since if gain else 0)
    batches_ago.append(changes.since_new_recipes(records, times, scales.binder))
    step_times += [int(times.max()) + 1 - each for each in batches_ago if each]
    model, scores = fitter.fit(step_times, in_order=True, change=change, gain=gain)
    return replace(model, change=change, change_of_gain=gain, pooled=pooled), scores, findings


class _Fitter:
    """Fits one set of records with different steps in time."""

    def __init__(self, records: Records, scales: Scales, baseline: FittedBaseline | None) -> None:
        self.records, self.scales, self.baseline = records, scales, baseline
        self.times = records.times  # Each row's batch, numbered in the order of casting.
        self.typical = float(np.exp(np.log(records.y).mean()))
        prior = np.full(len(records), self.typical)
        if baseline:
            prior = clip_baseline(records.beside[BASELINE_PREDICTIONS], self.typical)
        self.weakness = np.log(prior / records.y)

    def fit(
        self,
        step_times: list[int],
        in_order: bool = False,
        change: Change | None = None,
        gain: Change | None = None,
    ) -> tuple[StrengthModel, Floats]:
        """The model and its standard scores. Strength may shift at each time in `step_times`."""
        ranks = self.times if in_order else self._shuffled_times()
        order = np.lexsort([self.records.y, ranks])
        records, times, ranks = self.records.take(order), self.times[order], ranks[order]
        is_unset = records.censoring < 0
        columns = self.scales.columns(records.X) | {
            "unset": is_unset.astype(float),
            "fallen": (times[:, None] >= np.unique(step_times)).astype(float),
            "since": np.empty((len(times), 0)),
        }
        terms = terms_of(self.scales, columns, has_baseline=self.baseline is not None)
        if step_times:
            terms.append(STEP)
        if in_order:
            has_fallen = change is not None and change.ratio < 1
            columns["since"], prior = fall_prior(times, has_fallen)
            terms.append(FALL)
        if gain:
            columns["new gain"] = (times.max() - times < gain.since).astype(float)
            terms.append(NEW_GAIN)
        observed = Observations(columns, ranks, self.weakness[order], -records.censoring)
        gaussian, (scores,) = GaussianModel.fit(terms, observed, [columns])
        drift = gaussian.forecast(columns, ahead=1).effects[DRIFT].mean() if step_times else 0.0
        if in_order:
            gaussian, _ = gaussian.with_mixture_prior(prior, JUMP)
        errors = np.where(is_unset, np.nan, scores)
        model = StrengthModel(
            self.scales,
            gaussian,
            self.typical,
            self.baseline,
            calibration_factor(errors, ranks, least=1.0, small_sample=_SMALL_SAMPLE_ALLOWANCE),
            fall_count=columns["since"].shape[1],
            mean_drift=float(drift),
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
        return changes.detect_changes(residuals, uncured > uncured.mean(), self.times[rows], recent)

    def _shuffled_times(self) -> Ints:
        """A random order of the batches, which is the same however the sheet is sorted."""
        values = self.records.X.select_dtypes("number").assign(log_y=np.log(self.records.y))
        by_value = np.lexsort(values.groupby(self.times).mean().round(9).to_numpy().T)
        shuffled = np.random.default_rng(0).permutation(len(by_value))
        return shuffled[np.argsort(by_value)][self.times]


def _with_zeros_censored(records: Records) -> Records:
    """A strength of zero says only that the specimen was weaker than any that was measured."""
    is_zero = records.y <= 0
    if not is_zero.any():
        return records
    weakest = records.y[~is_zero].min() if not is_zero.all() else 1.0
    censoring = np.where(is_zero, -1, records.censoring)
    return replace(records, y=np.where(is_zero, weakest, records.y), censoring=censoring)
