"""Finding the results and the doses that lie far from all their neighbours, as mistyped ones do.

`policy` holds the thresholds, and says what becomes of the outliers. Each test gives a sign for
every row: +1 if it is far too strong, −1 if it is far too weak, and otherwise 0.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from studies.backfill import policy
from studies.backfill.binder import Binder
from studies.backfill.model import AGE, BINDER, LAW, Scales, terms_of
from studies.backfill.reading.ages import in_days
from studies.backfill.recipes import Programme
from studies.findings import Finding
from studies.records.columns import factorize_rows
from studies.records.records import Records
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian_fitting import Loadings
from wrf.uncertainty.outliers import far_below

_FEWEST_ROWS = 8
"""With fewer results, none is tested against the power law."""
_PRIOR_SD = 0.2
"""The prior scatter of log strength about the power law."""
_FEWEST_MIXES = 4
"""With fewer batches, whole batches are not tested."""
_MOST_MIXES = 200
"""With more batches, whole batches are not tested, and far inputs are tested against a sample."""
_FEWEST_DOSES = 3
"""An input is tested dose by dose only if it has at least this many levels."""
_MOST_DOSES = 8
"""An input with more levels than this is not tested dose by dose."""
_MIXES_PER_SUSPECT = 5
"""Rosner's test sets aside one suspect for this many batches."""
_MOST_SUSPECTS = 6
"""Rosner's test sets aside at most this many batches."""
_LEAN_RATIO = 1.5
"""A dose this many times below the median counts as lean."""
_RARE_SHARE = 0.1
"""High values that no more than this share of the batches have may all be mistyped."""
_ZERO_AS_A_SHARE = 0.25
"""Zero has no logarithm, so it is judged as this share of the nearest value."""
_BATCH_SDS = np.geomspace(0.02, 0.6, 16)
_LOG_PRIOR = -0.5 * (np.log(_BATCH_SDS / 0.06) / 0.7) ** 2
"""The scatter between batches is unknown, so it is averaged over this log-normal prior."""


@dataclass(frozen=True)
class Screened:
    """Each array has a value for every record."""

    too_strong: Bools
    too_weak: Bools
    left_out: Bools
    findings: list[Finding]


def screen(records: Records, is_log: bool) -> Screened:
    """Run every test. In a plant's log whole batches are not tested, since they may have
    drifted."""
    usual_by_role = {role: _nearest_usual_values(records, role) for role in policy.FAR_VALUES}
    has_far_value = np.any(
        [nearest_usual.notna() for nearest_usual in usual_by_role.values()], axis=0
    )
    is_ordinary = (records.censoring == 0) & ~has_far_value
    too_strong, too_weak, left_out, is_lean = np.zeros((4, len(records)), dtype=bool)
    findings: list[Finding] = []
    if not len(rows := np.flatnonzero(is_ordinary)):
        return Screened(too_strong, too_weak, left_out, findings)
    ordinary = records.take(rows)
    scales = Scales.fit(ordinary.X, Programme.fit(ordinary), Binder.of(ordinary))
    if scales.binder:
        doses = scales.binder.amounts(ordinary.X)
        is_lean[rows] = doses * _LEAN_RATIO < np.median(doses)

    def mark(rows: Ints, signs: Ints, noun: str, may_be_weak: Bools) -> None:
        too_strong[rows[signs > 0]] = left_out[rows[signs > 0]] = too_weak[rows[signs < 0]] = True
        findings.extend(policy.far_result_findings(records.lines[rows], signs, noun, may_be_weak))

    by_replicates = _far_from_replicates(ordinary)
    signs = np.sign(far_from_the_law(ordinary, scales) + by_replicates)
    mark(rows, signs, "result", is_lean[rows] & (by_replicates == 0))
    rows = rows[signs == 0]
    if AGE in scales.numbers:
        mark(rows, _stronger_than_later(records.take(rows)), "result", is_lean[rows])
        rows = rows[~too_strong[rows]]
    if not is_log:
        mark(rows, far_batches(records.take(rows), scales), "mix", is_lean[rows])
    sound_records = records.take(np.flatnonzero(is_ordinary & ~too_strong & ~too_weak))
    for role, nearest_usual in usual_by_role.items():
        rows = np.flatnonzero(nearest_usual.notna() & (records.censoring == 0) & ~left_out)
        if len(rows) and len(sound_records):
            far_records = records.take(rows)
            signs = _contradicted_by_strength(
                far_records, role, nearest_usual.iloc[rows], sound_records, scales
            )
            too_strong[rows[signs > 0]] = too_weak[rows[signs < 0]] = True
            left_out[rows], value_findings = policy.leave_out_far_values(far_records, role, signs)
            findings += value_findings
    return Screened(too_strong, too_weak, left_out, findings)


def far_from_the_law(
    records: Records, scales: Scales, steep_roles: Sequence[str] = (BINDER, AGE)
) -> Ints:
    """The signs of the results that are several times off a straight power law.

    An input in `steep_roles` can truly change strength several times over. So outliers count only
    if the other rows still span a quarter of each such input's range.
    """
    if len(records) < _FEWEST_ROWS:
        return np.zeros(len(records), dtype=int)
    columns, logs = scales.columns(records.X), np.log(records.y)
    inputs = columns["numbers"]
    if "uncured" in columns:
        inputs = np.column_stack(
            [inputs, *(columns[f"uncured {n}"] for n in range(scales.scatter_group_count))]
        )
    materials = [columns[f"material {index}"] for index in range(len(scales.levels))]
    labels = factorize_rows(materials) if materials else np.full(len(records), -1)
    sds, censored = np.ones(inputs.shape[1]), np.zeros(len(records), dtype=bool)
    steep_inputs = [columns[f"number {name}"] for name in steep_roles if name in scales.numbers]
    signs = np.zeros(len(records), dtype=int)
    for sign in (1, -1):
        is_far = far_below(inputs, sds, -sign * logs, records.times, labels, censored, _PRIOR_SD)
        if not is_far.all() and all(
            np.ptp(each[~is_far]) >= np.ptp(each) / 4 for each in steep_inputs
        ):
            signs += sign * is_far
    return signs


def far_batches(records: Records, scales: Scales) -> Ints:
    """For each row, the sign of its whole batch. Among very many batches, none can sway the law."""
    names, batches = np.unique(records.groups, return_inverse=True)
    if not _FEWEST_MIXES <= len(names) <= _MOST_MIXES:
        return np.zeros(len(records), dtype=int)
    means, columns = _BatchMeans(records.X, records.y, batches, scales), scales.columns(records.X)
    doses = {role: columns[f"number {role}"][:, 0] for role in scales.roles if role != AGE}
    is_of_suspect_dose = _far_stronger_dose(
        means, pd.DataFrame(doses, records.X.index).groupby(batches).first()
    )
    return (
        is_of_suspect_dose.astype(int) if is_of_suspect_dose.any() else _outlying_batches(means)
    )[batches]


class _BatchMeans:
    """A Gaussian process for each batch's mean log strength, with the law's prior as its kernel."""

    def __init__(self, X: pd.DataFrame, y: Floats, batches: Ints, scales: Scales) -> None:
        rows = scales.columns(X) | {"unset": np.zeros(len(X))}
        terms = [term for term in terms_of(scales, rows, has_baseline=False) if term.name == LAW]
        by_row = np.hstack(Loadings.of(terms, rows).features)
        features = pd.DataFrame(by_row).groupby(batches).mean()
        values = pd.Series(np.log(y)).groupby(batches).mean().to_numpy()
        self.values = values - np.median(values)
        self.covariance = (features @ features.T).to_numpy()

    def residuals(self, is_known: Bools) -> tuple[Floats, Floats]:
        """Each batch's residual as predicted from the other known ones, and its p-value."""
        eigenvalues, eigenvectors = np.linalg.eigh(self.covariance[np.ix_(is_known, is_known)])
        inverses = 1 / (eigenvalues + _BATCH_SDS[:, None] ** 2)
        rotated = self.values[is_known] @ eigenvectors
        weights = softmax(_LOG_PRIOR + 0.5 * (np.log(inverses) - inverses * rotated**2).sum(axis=1))
        residuals, variances = np.empty((2, len(_BATCH_SDS), len(is_known)))
        # Rasmussen and Williams (2006), equation 5.12, leaves each known batch out in turn.
        variances[:, is_known] = 1 / (inverses @ (eigenvectors**2).T)
        residuals[:, is_known] = (inverses * rotated) @ eigenvectors.T * variances[:, is_known]
        cross_covariance = self.covariance[np.ix_(~is_known, is_known)] @ eigenvectors
        residuals[:, ~is_known] = self.values[~is_known] - (inverses * rotated) @ cross_covariance.T
        prior = np.diag(self.covariance)[~is_known] + _BATCH_SDS[:, None] ** 2
        variances[:, ~is_known] = prior - inverses @ (cross_covariance**2).T
        return weights @ residuals, weights @ (2 * ndtr(-np.abs(residuals) / np.sqrt(variances)))


def _is_far(residuals: Floats, p_values: Floats, test_count: int) -> Bools:
    """Whether each residual is large, and significant after Bonferroni's correction."""
    is_large = np.abs(residuals) > np.log(policy.FAR_FROM_OTHER_MIXES)
    return is_large & (p_values * test_count < policy.CHANCE_OF_A_FALSE_ALARM)


def _far_stronger_dose(means: _BatchMeans, doses: pd.DataFrame) -> Bools:
    """The batches of one dose, if most are far too strong, as when a typo is copied down a column.

    A dose that is typed too low makes richer ones look strong too, so the leanest is tried first.
    """
    masks_by_dose = [
        (column == dose).to_numpy()
        for _, column in doses.items()
        if _FEWEST_DOSES <= column.nunique() <= _MOST_DOSES
        for dose in np.unique(column)
    ]
    for has_dose in masks_by_dose:
        residuals, p_values = (each[has_dose] for each in means.residuals(~has_dose))
        is_strong = _is_far(residuals, p_values, len(masks_by_dose)) & (residuals > 0)
        if is_strong.mean() > 0.5 and has_dose.mean() < 0.5:
            return has_dose
    return np.zeros(len(doses), dtype=bool)


def _outlying_batches(means: _BatchMeans) -> Ints:
    """As in Rosner's (1983) test, the suspects are set aside together, so none masks another."""
    count = len(means.values)
    is_sound = np.ones(count, dtype=bool)
    for _ in range(min(count // _MIXES_PER_SUSPECT, _MOST_SUSPECTS)):
        is_sound[np.where(is_sound, means.residuals(is_sound)[1], 1).argmin()] = False
    while True:
        residuals, p_values = means.residuals(is_sound)
        is_cleared = ~is_sound & ~_is_far(residuals, p_values, count)
        if not is_cleared.any():
            return np.where(is_sound, 0, np.sign(residuals)).astype(int)
        is_sound |= is_cleared


def _far_from_replicates(records: Records) -> Ints:
    """The signs of the specimens that are far from at least two others of their batch and age."""
    logs = pd.Series(np.log(records.y))
    inputs = [each.to_numpy() for _, each in records.X.items()]
    replicates = logs.groupby(factorize_rows([records.groups, *inputs]))
    gaps = (logs - replicates.transform("median")).where(replicates.transform("size") > 2)
    usual_gap = gaps.abs().quantile(0.9)
    threshold = np.fmax(np.log(policy.FAR_FROM_REPLICATES), policy.FAR_IN_USUAL_GAPS * usual_gap)
    return np.where(gaps.abs() > threshold, np.sign(gaps), 0).astype(int)


def _stronger_than_later(records: Records) -> Ints:
    """+1 for the results of an early age that, in most batches, are far above a later age's."""
    days = in_days(records.X[records.schema.roles[AGE]].to_numpy(), records.schema)
    is_early = days <= policy.GAINS_UNTIL_DAYS
    logs = (
        pd.Series(np.log(records.y[is_early]))
        .groupby([records.groups[is_early], days[is_early]])
        .mean()
    )
    weakest_later = logs[::-1].groupby(level=0).cummin()[::-1].groupby(level=0).shift(-1)
    losses = (logs - weakest_later).dropna().groupby(level=1)
    is_far = (losses.median() > np.log(policy.FAR_FROM_OTHER_MIXES)) & (losses.size() > 2)
    return np.isin(days, is_far.index[is_far]).astype(int)


def _nearest_usual_values(records: Records, role: str) -> pd.Series:
    """For each row whose input is far beyond nearly all others, the nearest usual value, else
    NaN."""
    column, nearest_usual = records.schema.roles.get(role, ""), pd.Series(np.nan, records.X.index)
    if column not in records.X or column in records.schema.text_inputs:
        return nearest_usual
    values, rule, batch_count = records.X[column], policy.FAR_VALUES[role], len(set(records.groups))
    ordered = np.sort(pd.DataFrame({0: values, 1: records.groups}).dropna().drop_duplicates()[0])
    rare_count = max(int(_RARE_SHARE * batch_count), 1)
    if len(ordered) <= 2 * rare_count:
        return nearest_usual
    low = ordered[rare_count]
    high = ordered[-rare_count - 1]
    max_low_count = max(int(rule.max_batch_fraction * batch_count), rare_count)
    if len(
        gaps := np.flatnonzero(
            ordered[1:][:max_low_count] > rule.ratio * ordered[:-1][:max_low_count]
        )
    ):
        low = ordered[gaps[-1] + 1]
        nearest_usual[values < low] = low
    if role != AGE and high > 0:  # An old specimen may rightly be no stronger than a younger one.
        nearest_usual[(values > high * rule.ratio) & (values * low > high**2)] = high
    return nearest_usual


def _contradicted_by_strength(
    far_records: Records,
    role: str,
    nearest_usual: pd.Series,
    sound_records: Records,
    scales: Scales,
) -> Ints:
    """+1 where a far value should have made a batch much weaker and has not; −1 for the reverse."""
    column, names = far_records.schema.roles[role], np.unique(sound_records.groups)
    sampled = names[:: 1 + len(names) // _MOST_MIXES]
    sound_records = sound_records.take(np.flatnonzero(np.isin(sound_records.groups, sampled)))
    at_usual_value = far_records.X.assign(**{column: nearest_usual.to_numpy()})
    far_batch_codes = factorize_rows([far_records.groups, far_records.X[column].to_numpy()])
    batches = np.append(
        far_batch_codes, far_batch_codes.max() + 1 + factorize_rows([sound_records.groups])
    )
    means = _BatchMeans(
        pd.concat([at_usual_value, sound_records.X]),
        np.append(far_records.y, sound_records.y),
        batches,
        scales,
    )
    log_strength_changes = means.residuals(np.arange(batches.max() + 1) > far_batch_codes.max())[0][
        far_batch_codes
    ]
    ratios = far_records.X[column].to_numpy() / nearest_usual.to_numpy()
    if role == BINDER and scales.binder:
        ratios = scales.binder.amounts(far_records.X) / scales.binder.amounts(at_usual_value)
    log_dose_changes = np.log(np.where(ratios > 0, ratios, _ZERO_AS_A_SHARE))
    powers = (
        pd.Series(log_strength_changes / log_dose_changes)
        .groupby(far_records.X[column])
        .transform("median")
    )
    return np.where(
        powers < policy.FAR_VALUES[role].least_power, -np.sign(log_dose_changes), 0
    ).astype(int)
