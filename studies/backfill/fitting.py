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
    Base,
    Scales,
    StrengthModel,
    above_zero,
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

BY_THE_BASE = "expected by the base"
"""The key in `Records.beside` of the base's prediction for each row, made without its own mix."""
_MOST_ROWS_FOR_CHANGES = 5000
_SMALL_SAMPLE_ALLOWANCE = 0.25


@dataclass(frozen=True)
class Fit:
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
    """The positions of the results that look mistyped. The strong ones are left out."""
    slips: list[Finding] = field(default_factory=list)


def fit_strength_model(records: Records, base: Base | None = None) -> Fit:
    """With a `base`, the records must hold its predictions under `BY_THE_BASE`."""
    every = by_batch(_with_zeros_censored(records))
    binder = Binder.of(every)
    may_drift = is_log(every, binder)
    with one_blas_thread():
        screened = screen(every, may_drift)
    used = np.flatnonzero(~screened.left_out)
    kept = every.take(used)
    programme = Programme.fit(kept)
    if screened.left_out.any():
        binder = Binder.of(kept)
    scales = Scales.fit(kept.X, programme, binder)
    with one_blas_thread():
        model, scores, findings = fit_over_time(kept, scales, base, may_drift)
    deviations = np.full(len(every), np.nan)
    deviations[used] = -scores
    strong, weak = np.flatnonzero(screened.too_strong), np.flatnonzero(screened.too_weak)
    slips = screened.findings + findings
    return Fit(model, programme, binder, every, deviations, strong, weak, slips)


def fit_over_time(
    records: Records, scales: Scales, base: Base | None, may_drift: bool
) -> tuple[StrengthModel, Floats, list[Finding]]:
    """The model, each row's standard score as predicted from other batches, and findings.

    The first fit ignores the order of the batches. For a plant's log, changes are then sought in
    its residuals, and the model is fitted again in order, with a step at each change.
    """
    times = np.unique(records.times, return_inverse=True)[1]
    fitter = _Fitter(records, times, scales, base)
    steps, findings = declared_changes(records, times)
    pooled, scores = fitter.fit(steps)
    if not may_drift or records.timing == "none":
        return pooled, scores, findings
    start = max(steps, default=0)
    earlier = fitter.changes(pooled, times < start)[0]
    change, gain = fitter.changes(pooled, times >= start)
    if earlier:
        steps += [start - each.since for each in earlier.history]
        pooled, _ = fitter.fit(steps)
    ago = [each.since for each in change.history] if change else []
    ago += [gain.since if gain else 0, since_new_recipes(records, times, scales.binder)]
    steps += [int(times.max()) + 1 - each for each in ago if each]
    model, scores = fitter.fit(steps, in_order=True, change=change, gain=gain)
    return replace(model, change=change, change_of_gain=gain, pooled=pooled), scores, findings


class _Fitter:
    """`times` numbers each row's batch in the order of casting."""

    def __init__(self, records: Records, times: Ints, scales: Scales, base: Base | None) -> None:
        self.records, self.times, self.scales, self.base = records, times, scales, base
        self.typical = float(np.exp(np.log(records.y).mean()))
        prior = above_zero(records.beside[BY_THE_BASE], self.typical) if base else self.typical
        self.weakness = np.log(prior / records.y)

    def fit(
        self,
        steps: list[int],
        in_order: bool = False,
        change: Change | None = None,
        gain: Change | None = None,
    ) -> tuple[StrengthModel, Floats]:
        """The model and its standard scores. Strength may shift at each time in `steps`."""
        times = self.times if in_order else self._shuffled_times()
        order = np.lexsort([self.records.y, times])
        records, cast, times = self.records.take(order), self.times[order], times[order]
        rows = self.scales.columns(records.X) | {"unset": (records.censoring < 0).astype(float)}
        rows["fallen"] = (cast[:, None] >= np.unique(steps)).astype(float)
        terms = terms_of(self.scales, rows, has_base=self.base is not None)
        terms += [STEP] if steps else []
        rows["since"], prior = np.empty((len(cast), 0)), None
        if in_order:
            rows["since"], prior = fall_prior(cast, change is not None and change.ratio < 1)
            terms.append(FALL)
        if gain:
            rows["new gain"] = (cast.max() - cast < gain.since).astype(float)
            terms.append(NEW_GAIN)
        observed = Observations(rows, times, self.weakness[order], -records.censoring)
        gaussian, (scores,) = GaussianModel.fit(terms, observed, [rows])
        drift = gaussian.forecast(rows, ahead=1).effects[DRIFT].mean() if steps else 0.0
        if prior:
            gaussian, _ = gaussian.with_mixture_prior(prior, JUMP)
        errors = np.where(records.censoring < 0, np.nan, scores)
        model = StrengthModel(
            self.scales,
            gaussian,
            self.typical,
            self.base,
            calibration_factor(errors, times, least=1.0, small_sample=_SMALL_SAMPLE_ALLOWANCE),
            fall_count=rows["since"].shape[1],
            mean_drift=float(drift),
            step_count=rows["fallen"].shape[1],
        )
        return model, scores[np.argsort(order)]

    def changes(self, model: StrengthModel, chosen: Bools) -> tuple[Change | None, Change | None]:
        """The changes of strength and of gain among the chosen rows' residuals from the law."""
        order = np.argsort(self.times, kind="stable")
        if not len(latest := order[chosen[order]][-_MOST_ROWS_FOR_CHANGES:]):
            return None, None
        recent = self.records.take(latest)
        rows = model.columns(recent.X)
        residuals = self.weakness[latest] - model.gaussian.forecast(rows, ahead=1).effects[LAW]
        youth = rows.get("uncured", np.zeros(len(latest)))
        return detect_changes(residuals, youth > youth.mean(), self.times[latest], recent)

    def _shuffled_times(self) -> Ints:
        """A random order of the batches, which is the same however the sheet is sorted."""
        table = self.records.X.select_dtypes("number").assign(**{"": np.log(self.records.y)})
        ranked = np.lexsort(table.groupby(self.times).mean().round(9).to_numpy().T)
        return np.random.default_rng(0).permutation(len(ranked))[np.argsort(ranked)][self.times]


def _with_zeros_censored(records: Records) -> Records:
    """A strength of zero says only that the specimen was weaker than any that was measured."""
    zero = records.y <= 0
    if not zero.any():
        return records
    weakest = records.y[~zero].min() if not zero.all() else 1.0
    censoring = np.where(zero, -1, records.censoring)
    return replace(records, y=np.where(zero, weakest, records.y), censoring=censoring)
