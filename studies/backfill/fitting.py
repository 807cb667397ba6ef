"""Fitting the strength model: screen the records, fit the law, and then follow it over time."""

from dataclasses import dataclass, field, replace

import numpy as np

from studies.backfill.binder import Binder
from studies.backfill.changes import (
    Change,
    by_batch,
    declared_changes,
    detect_changes,
    is_log,
    since_new_recipes,
)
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
    """The positions of the results that are so strong as to look mistyped."""
    too_weak: Ints
    """The positions of the results that are so weak as to look mistyped."""
    slips: list[Finding] = field(default_factory=list)
    """The findings on suspected typos, and on declared changes that could not be used."""


def fit_strength_model(records: Records, baseline: FittedBaseline | None = None) -> Fit:
    """With a `baseline`, the records must hold its predictions under `BASELINE_PREDICTIONS`."""
    all_records = by_batch(_with_zeros_censored(records))
    binder = Binder.of(all_records)
    may_drift = is_log(all_records, binder)
    with one_blas_thread():
        screened = screen(all_records, may_drift)
    used_rows = np.flatnonzero(~screened.left_out)
    used_records = all_records.take(used_rows)
    programme = Programme.fit(used_records)
    if screened.left_out.any():
        binder = Binder.of(used_records)
    scales = Scales.fit(used_records.X, programme, binder)
    with one_blas_thread():
        model, scores, findings = fit_over_time(used_records, scales, baseline, may_drift)
    deviations = np.full(len(all_records), np.nan)
    deviations[used_rows] = -scores
    too_strong, too_weak = np.flatnonzero(screened.too_strong), np.flatnonzero(screened.too_weak)
    all_findings = screened.findings + findings
    return Fit(
        model, programme, binder, all_records, deviations, too_strong, too_weak, all_findings
    )


def fit_over_time(
    records: Records, scales: Scales, baseline: FittedBaseline | None, may_drift: bool
) -> tuple[StrengthModel, Floats, list[Finding]]:
    """The model, each row's standard score as predicted from other batches, and findings.

    The first fit ignores the order of the batches. For a plant's log, changes are then sought in
    its residuals, and the model is fitted again in order, with a step at each change.
    """
    times = np.unique(records.times, return_inverse=True)[1]
    fitter = _Fitter(records, times, scales, baseline)
    step_times, findings = declared_changes(records, times)
    pooled, scores = fitter.fit(step_times)
    if not may_drift or records.timing == "none":
        return pooled, scores, findings
    last_declared_step = max(step_times, default=0)
    earlier_change = fitter.changes(pooled, times < last_declared_step)[0]
    change, gain = fitter.changes(pooled, times >= last_declared_step)
    if earlier_change:
        step_times += [last_declared_step - each.since for each in earlier_change.history]
        pooled, _ = fitter.fit(step_times)
    batches_ago = [each.since for each in change.history] if change else []
    batches_ago += [gain.since if gain else 0, since_new_recipes(records, times, scales.binder)]
    step_times += [int(times.max()) + 1 - each for each in batches_ago if each]
    model, scores = fitter.fit(step_times, in_order=True, change=change, gain=gain)
    return replace(model, change=change, change_of_gain=gain, pooled=pooled), scores, findings


class _Fitter:
    """Fits one set of records with different steps in time. `times` ranks each row's batch by
    date."""

    def __init__(
        self, records: Records, times: Ints, scales: Scales, base: FittedBaseline | None
    ) -> None:
        self.records, self.times, self.scales, self.base = records, times, scales, base
        self.typical = float(np.exp(np.log(records.y).mean()))
        prior = (
            clip_baseline(records.beside[BASELINE_PREDICTIONS], self.typical)
            if base
            else self.typical
        )
        self.weakness = np.log(prior / records.y)

    def fit(
        self,
        step_times: list[int],
        in_order: bool = False,
        change: Change | None = None,
        gain: Change | None = None,
    ) -> tuple[StrengthModel, Floats]:
        """The model and its standard scores. Strength may shift at each time in `step_times`."""
        times = self.times if in_order else self._shuffled_times()
        order = np.lexsort([self.records.y, times])
        records, casting_times, times = self.records.take(order), self.times[order], times[order]
        columns = self.scales.columns(records.X) | {"unset": (records.censoring < 0).astype(float)}
        columns["fallen"] = (casting_times[:, None] >= np.unique(step_times)).astype(float)
        terms = terms_of(self.scales, columns, has_baseline=self.base is not None)
        terms += [STEP] if step_times else []
        columns["since"], prior = np.empty((len(casting_times), 0)), None
        if in_order:
            columns["since"], prior = fall_prior(
                casting_times, change is not None and change.ratio < 1
            )
            terms.append(FALL)
        if gain:
            columns["new gain"] = (casting_times.max() - casting_times < gain.since).astype(float)
            terms.append(NEW_GAIN)
        observed = Observations(columns, times, self.weakness[order], -records.censoring)
        gaussian, (scores,) = GaussianModel.fit(terms, observed, [columns])
        drift = gaussian.forecast(columns, ahead=1).effects[DRIFT].mean() if step_times else 0.0
        if prior:
            gaussian, _ = gaussian.with_mixture_prior(prior, JUMP)
        errors = np.where(records.censoring < 0, np.nan, scores)
        model = StrengthModel(
            self.scales,
            gaussian,
            self.typical,
            self.base,
            calibration_factor(errors, times, least=1.0, small_sample=_SMALL_SAMPLE_ALLOWANCE),
            fall_count=columns["since"].shape[1],
            mean_drift=float(drift),
            step_count=columns["fallen"].shape[1],
        )
        return model, scores[np.argsort(order)]

    def changes(
        self, model: StrengthModel, is_included: Bools
    ) -> tuple[Change | None, Change | None]:
        """The changes of strength and of gain in the included rows' residuals from the law."""
        order = np.argsort(self.times, kind="stable")
        if not len(latest_rows := order[is_included[order]][-_MOST_ROWS_FOR_CHANGES:]):
            return None, None
        recent = self.records.take(latest_rows)
        columns = model.columns(recent.X)
        residuals = (
            self.weakness[latest_rows] - model.gaussian.forecast(columns, ahead=1).effects[LAW]
        )
        uncured = columns.get("uncured", np.zeros(len(latest_rows)))
        return detect_changes(residuals, uncured > uncured.mean(), self.times[latest_rows], recent)

    def _shuffled_times(self) -> Ints:
        """A random order of the batches, which is the same however the sheet is sorted."""
        table = self.records.X.select_dtypes("number").assign(**{"": np.log(self.records.y)})
        ranked = np.lexsort(table.groupby(self.times).mean().round(9).to_numpy().T)
        return np.random.default_rng(0).permutation(len(ranked))[np.argsort(ranked)][self.times]


def _with_zeros_censored(records: Records) -> Records:
    """A strength of zero says only that the specimen was weaker than any that was measured."""
    is_zero = records.y <= 0
    if not is_zero.any():
        return records
    weakest = records.y[~is_zero].min() if not is_zero.all() else 1.0
    censoring = np.where(is_zero, -1, records.censoring)
    return replace(records, y=np.where(is_zero, weakest, records.y), censoring=censoring)
