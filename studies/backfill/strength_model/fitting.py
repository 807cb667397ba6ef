"""From a laboratory's records to its model."""

from dataclasses import dataclass, field
from itertools import dropwhile

import numpy as np

from studies.backfill.batches import by_batch, is_log, since_new_recipes, with_zeros_censored
from studies.backfill.binder import Binder
from studies.backfill.programme import Programme
from studies.backfill.strength_model import causes
from studies.backfill.strength_model.base import Base
from studies.backfill.strength_model.change import Change, latest_changes
from studies.backfill.strength_model.model import StrengthModel, expected_of_base
from studies.backfill.strength_model.scales import Scales
from studies.backfill.strength_model.screening import screen
from studies.findings import Finding
from studies.records.model import Records
from wrf.data.arrays import Floats, Ints
from wrf.threads import one_blas_thread
from wrf.uncertainty.gaussian.evidence import Evidence
from wrf.uncertainty.gaussian.margins import stretch_of
from wrf.uncertainty.gaussian.model import GaussianModel

BY_THE_BASE = "expected by the base"
"""In `Records.beside`: each row as the base predicts it without the row's own mix."""
_ROWS_FOR_THE_CHANGE = 5000
_ALLOWANCE_FOR_FEW = 0.25
_LARGE_STEP = np.log(1.25)


@dataclass(frozen=True)
class Fit:
    model: StrengthModel
    programme: Programme
    binder: Binder | None
    records: Records
    """A group for each batch, in the order of casting."""
    deviations: Floats
    """How much stronger each of them was than the earlier batches led one to expect, in standard
    deviations. NaN for one that is left out, or is too old to be scored."""
    too_strong: Ints
    too_weak: Ints
    """Positions of results that look mistyped. The strong ones are left out."""
    slips: list[Finding] = field(default_factory=list)


def fit_strength_model(records: Records, base: Base | None = None) -> Fit:
    """With a `base`, the records hold its predictions under `BY_THE_BASE`."""
    every = by_batch(with_zeros_censored(records))
    binder = Binder.of(every)
    drifts = is_log(every, binder)
    with one_blas_thread():
        screened = screen(every, drifts)
    used = np.flatnonzero(~screened.left_out)
    believed = every.take(used)
    programme = Programme.fit(believed)
    if screened.left_out.any():
        binder = Binder.of(believed)
    scales = Scales.fit(believed.X, programme, binder)
    times = every.times[used] if drifts else _shuffled(every.times[used])
    used, times = (
        used[np.argsort(times, kind="stable")],
        np.unique(np.sort(times), return_inverse=True)[1],
    )
    deviations = np.full(len(every), np.nan)
    with one_blas_thread():
        model, scores = _fitted(every.take(used), times, scales, base, drifts)
    deviations[used] = -scores
    flagged = np.flatnonzero(screened.too_strong), np.flatnonzero(screened.too_weak)
    return Fit(model, programme, binder, every, deviations, *flagged, screened.findings)


def _shuffled(batches: Ints) -> Ints:
    """A laboratory lists its mixes by recipe, so each would lie beyond all those before it."""
    return np.random.default_rng(0).permutation(batches.max() + 1)[batches]


def _fitted(
    records: Records, times: Ints, scales: Scales, base: Base | None, drifts: bool
) -> tuple[StrengthModel, Floats]:
    """The model, and each row's standard score as predicted from the earlier batches."""
    typical = float(np.exp(np.log(records.y).mean()))
    expected = expected_of_base(records.beside[BY_THE_BASE], typical) if base else np.array(typical)
    ages = causes.JUMP_AGES[drifts & (times[-1] > 2 * causes.JUMP_AGES)]
    rows = scales.columns(records.X)
    rows["since"] = (times[-1] - times[:, None] < ages).astype(float)
    rows["unset"] = (records.censoring < 0).astype(float)
    evidence = Evidence(rows, times, np.log(expected / records.y), -records.censoring)
    terms = causes.terms_of(scales, rows, drifts, has_base=base is not None)
    gaussian, (scores,) = GaussianModel.fit(terms, evidence, [rows])

    usual, change, gain, errors = 0.0, None, None, scores
    steps: list[int] = []
    if drifts:
        usual, change, gain = _over_time(gaussian, evidence, records)
        if steps := _steps(change, gain, since_new_recipes(records, times, scales.binder)):
            # Left to the drift, one step would pass for a plant that wanders all the time.
            rows["fallen"] = (times[-1] - times[:, None] < steps).astype(float)
            terms.append(causes.FALL)
            if gain:
                rows["new gain"] = (times[-1] - times < gain.since).astype(float)
                terms.append(causes.NEW_GAIN)
            gaussian, (errors,) = GaussianModel.fit(terms, evidence, [rows])
            usual = _over_time(gaussian, evidence, records)[0]
        gaussian, _ = gaussian.allowing_for(causes.SUDDEN_FALL, causes.JUMP)
    errors = np.where(records.censoring < 0, np.nan, errors)
    stretch = stretch_of(errors, times, narrowest=1.0, for_few=_ALLOWANCE_FOR_FEW)
    in_time = (len(ages), usual, change, gain, len(steps))
    return StrengthModel(scales, gaussian, typical, base, stretch, *in_time), scores


def _steps(change: Change | None, gain: Change | None, since_recipes: int) -> list[int]:
    """How many batches ago the strength may have stepped.

    Nothing counts before the first fall, and small changes after it are left to the drift.
    """
    history = list(dropwhile(lambda each: each.ratio > 1, change.history if change else []))
    large = [each for each in history if abs(np.log(each.ratio)) > _LARGE_STEP]
    counts = {each.since for each in history[:1] + large}
    counts |= {gain.since if gain else 0, since_recipes}
    return sorted(counts - {0})


def _over_time(
    gaussian: GaussianModel, evidence: Evidence, records: Records
) -> tuple[float, Change | None, Change | None]:
    """What the law leaves of the weakness: its mean, and its `latest_changes`."""
    latest = np.arange(len(records))[-_ROWS_FOR_THE_CHANGE:]
    recent = evidence.take(latest)
    left = recent.values - gaussian.forecast(recent.rows, ahead=1).effects[causes.LAW]
    uncured = recent.rows.get("uncured", np.zeros(len(left)))
    is_early = uncured > uncured.mean()
    return float(left.mean()), *latest_changes(left, is_early, recent.times, records.take(latest))
