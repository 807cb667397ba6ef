"""From a laboratory's records to its model."""

from dataclasses import dataclass, field, replace
from datetime import date

import numpy as np
import pandas as pd

from studies.backfill.binder import Binder
from studies.backfill.model import terms as causes
from studies.backfill.model.screening import screen
from studies.backfill.model.strength import (
    LASTING,
    Base,
    Change,
    StrengthModel,
    expected_of_base,
    latest_changes,
)
from studies.backfill.model.terms import Scales
from studies.backfill.programme import Programme
from studies.backfill.recipes import by_batch, is_log, since_new_recipes, with_zeros_censored
from studies.findings import Finding, caution, folded
from studies.records.records import Records
from wrf.parallel import one_blas_thread
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian import GaussianModel, calibration_factor
from wrf.uncertainty.gaussian_fitting import Observations

# JOINED over_time: A plant's strength over time: the steps that its log clearly shows, and a fall that it may.
#
# The model is fitted twice, with the order of the batches and without. The weaker of the two
# answers: see `studies.backfill.policy.no_credit_for_time`.

BY_THE_BASE = "expected by the base"
"""In `Records.beside`: each row as the base predicts it without the row's own mix."""
_ROWS_FOR_THE_CHANGE = 5000
_ALLOWANCE_FOR_FEW = 0.25


def fit_over_time(
    records: Records, scales: Scales, base: Base | None, is_log: bool
) -> tuple[StrengthModel, Floats, list[Finding]]:
    """The model, each row's standard score as predicted from other batches, and findings.

    The records have a group for each batch. In a log, a score is from the earlier batches.
    """
    times = np.unique(records.times, return_inverse=True)[1]
    fitter, (lasting, findings) = _Fitter(records, times, scales, base), _lasting(records, times)
    pooled, scores = fitter.fit(lasting)
    if not is_log or records.timing == "none":
        return pooled, scores, findings
    start = max(lasting, default=0)
    before = fitter.changes(pooled, times < start)[0]
    change, gain = fitter.changes(pooled, times >= start)
    if before:
        lasting += [start - each.since for each in before.history]
        pooled, _ = fitter.fit(lasting)
    spans = [each.since for each in change.history] if change else []
    spans += [gain.since if gain else 0, since_new_recipes(records, times, scales.binder)]
    steps = [*lasting, *(int(times.max()) + 1 - span for span in spans if span)]
    model, scores = fitter.fit(steps, _InOrder(change, gain))
    return replace(model, change=change, change_of_gain=gain, pooled=pooled), scores, findings


@dataclass(frozen=True)
class _InOrder:
    """What the batches clearly show, in the order of their casting."""

    change: Change | None
    gain: Change | None


@dataclass(frozen=True)
class _Fitter:
    records: Records
    times: Ints
    """Each row's batch, numbered in the order of casting."""
    scales: Scales
    base: Base | None

    def fit(self, steps: list[int], seen: _InOrder | None = None) -> tuple[StrengthModel, Floats]:
        """The strength changes at the times in `steps`. Otherwise, only `seen` makes time count."""
        times = self.times if seen else self._unordered
        order = np.lexsort([self.records.y, times])
        records, cast, times = self.records.take(order), self.times[order], times[order]
        rows = self.scales.columns(records.X) | {"unset": (records.censoring < 0).astype(float)}
        rows["fallen"] = (cast[:, None] >= np.unique(steps)).astype(float)
        terms = causes.terms_of(self.scales, rows, has_base=self.base is not None)
        terms += [causes.STEP] if steps else []
        rows["since"], falls = np.empty((len(cast), 0)), None
        if seen:
            has_fallen = seen.change is not None and seen.change.ratio < 1
            rows["since"], falls = causes.falls(cast, has_fallen)
            terms.append(causes.FALL)
        if seen and seen.gain:
            rows["new gain"] = (cast.max() - cast < seen.gain.since).astype(float)
            terms.append(causes.NEW_GAIN)
        evidence = Observations(rows, times, self._weakness[order], -records.censoring)
        gaussian, (scores,) = GaussianModel.fit(terms, evidence, [rows])
        usual = gaussian.forecast(rows, ahead=1).effects[causes.DRIFT].mean() if steps else 0.0
        if falls:
            gaussian, _ = gaussian.with_mixture_prior(falls, causes.JUMP)
        errors = np.where(records.censoring < 0, np.nan, scores)
        stretch = calibration_factor(errors, times, least=1.0, small_sample=_ALLOWANCE_FOR_FEW)
        in_time = (rows["since"].shape[1], float(usual), None, None, rows["fallen"].shape[1])
        model = StrengthModel(self.scales, gaussian, self._typical, self.base, stretch, *in_time)
        return model, scores[np.argsort(order)]

    def changes(self, model: StrengthModel, chosen: Bools) -> tuple[Change | None, ...]:
        """Of the strength and of its gain among these rows, in what the model's law leaves."""
        latest = np.argsort(self.times, kind="stable")
        latest = latest[chosen[latest]][-_ROWS_FOR_THE_CHANGE:]
        if not len(latest):
            return None, None
        recent = self.records.take(latest)
        rows = model.columns(recent.X)
        left = self._weakness[latest] - model.gaussian.forecast(rows, ahead=1).effects[causes.LAW]
        uncured = rows.get("uncured", np.zeros(len(left)))
        return latest_changes(left, uncured > uncured.mean(), self.times[latest], recent)

    @property
    def _typical(self) -> float:
        return float(np.exp(np.log(self.records.y).mean()))

    @property
    def _weakness(self) -> Floats:
        expected: Floats | float = self._typical
        if self.base:
            expected = expected_of_base(self.records.beside[BY_THE_BASE], self._typical)
        return np.log(expected / self.records.y)

    @property
    def _unordered(self) -> Ints:
        """The batches as if drawn at random, but in the same way however the sheet is sorted."""
        table = self.records.X.select_dtypes("number").assign(**{"": np.log(self.records.y)})
        ranked = np.lexsort(table.groupby(self.times).mean().round(9).to_numpy().T)
        return np.random.default_rng(0).permutation(len(ranked))[np.argsort(ranked)][self.times]


def _lasting(records: Records, times: Ints) -> tuple[list[int], list[Finding]]:
    """The times at which, as the user says, a lasting change began."""
    found, findings = [], []
    for decision in records.decisions.on("change"):
        if folded(decision.means) != LASTING:
            continue
        try:
            day = (date.fromisoformat(decision.subject.strip()) - date(1970, 1, 1)).days
            is_since = records.days >= day
            is_placed = records.timing == "dates"
        except ValueError:
            is_since = pd.Series(records.group_names).map(folded) == folded(decision.subject)
            is_placed = records.timing in ("dates", "numbers") and bool(is_since.any())
        if not is_placed:
            text = (
                f"The lasting change at '{decision.subject}' is not used. Give it as a date, such "
                "as 2026-04-01, or a batch's name, and give the sheet its dates of casting."
            )
            findings.append(caution(text))
        elif start := int(times[is_since].min(initial=times.max() + 1)):
            found.append(start)
    return found, findings


# JOINED fitting: From a laboratory's records to its model.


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
    """With a `base`, the records hold its predictions under `over_time.BY_THE_BASE`."""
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
    deviations = np.full(len(every), np.nan)
    with one_blas_thread():
        model, scores, on_time = fit_over_time(believed, scales, base, drifts)
    deviations[used] = -scores
    flagged = np.flatnonzero(screened.too_strong), np.flatnonzero(screened.too_weak)
    return Fit(model, programme, binder, every, deviations, *flagged, screened.findings + on_time)
