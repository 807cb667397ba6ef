"""Finding the results and the doses that lie far from all their neighbours, as mistyped ones do.

`policy` says how far is far, and what becomes of them. Each test gives a sign for every row: +1 if
it is far too strong, −1 if it is far too weak, and otherwise 0.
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

_FEWEST_ROWS, _PRIOR_SD = 8, 0.2
_FEWEST_MIXES, _MOST_MIXES = 4, 200
_FEWEST_DOSES, _MOST_DOSES = 3, 8
_MIXES_PER_SUSPECT, _MOST_SUSPECTS = 5, 6
_LEAN = 1.5
"""A dose this many times below the median counts as lean."""
_RARE = 0.1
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
    """In a plant's log whole batches are not tested, since they may have changed with time."""
    edges_by_role = {role: _edges_of_far_values(records, role) for role in policy.FAR_VALUES}
    has_far_value = np.any([edges.notna() for edges in edges_by_role.values()], axis=0)
    is_ordinary = (records.censoring == 0) & ~has_far_value
    strong, weak, left_out, is_lean = np.zeros((4, len(records)), dtype=bool)
    findings: list[Finding] = []
    if not len(rows := np.flatnonzero(is_ordinary)):
        return Screened(strong, weak, left_out, findings)
    ordinary = records.take(rows)
    scales = Scales.fit(ordinary.X, Programme.fit(ordinary), Binder.of(ordinary))
    if scales.binder:
        doses = scales.binder.amounts(ordinary.X)
        is_lean[rows] = doses * _LEAN < np.median(doses)

    def mark(rows: Ints, signs: Ints, what: str, is_excused: Bools) -> None:
        strong[rows[signs > 0]] = left_out[rows[signs > 0]] = weak[rows[signs < 0]] = True
        findings.extend(policy.far_result_findings(records.lines[rows], signs, what, is_excused))

    by_replicates = _far_from_replicates(ordinary)
    signs = np.sign(far_from_the_law(ordinary, scales) + by_replicates)
    mark(rows, signs, "result", is_lean[rows] & (by_replicates == 0))
    rows = rows[signs == 0]
    if AGE in scales.numbers:
        mark(rows, _stronger_than_later(records.take(rows)), "result", is_lean[rows])
        rows = rows[~strong[rows]]
    if not is_log:
        mark(rows, far_batches(records.take(rows), scales), "mix", is_lean[rows])
    sound = records.take(np.flatnonzero(is_ordinary & ~strong & ~weak))
    for role, edges in edges_by_role.items():
        rows = np.flatnonzero(edges.notna() & (records.censoring == 0) & ~left_out)
        if len(rows) and len(sound):
            far = records.take(rows)
            signs = _unlike_their_values(far, role, edges.iloc[rows], sound, scales)
            strong[rows[signs > 0]] = weak[rows[signs < 0]] = True
            left_out[rows], on_values = policy.leave_out_far_values(far, role, signs)
            findings += on_values
    return Screened(strong, weak, left_out, findings)


def far_from_the_law(
    records: Records, scales: Scales, steep: Sequence[str] = (BINDER, AGE)
) -> Ints:
    """The signs of the results that are several times off a straight power law.

    The `steep` inputs may rightly change a result by as much, so the other rows must vary in them.
    """
    if len(records) < _FEWEST_ROWS:
        return np.zeros(len(records), dtype=int)
    rows, logs = scales.columns(records.X), np.log(records.y)
    inputs = rows["numbers"]
    if "uncured" in rows:
        inputs = np.column_stack(
            [inputs, *(rows[f"uncured {n}"] for n in range(scales.scatter_group_count))]
        )
    materials = [rows[f"material {index}"] for index in range(len(scales.levels))]
    labels = factorize_rows(materials) if materials else np.full(len(records), -1)
    sds, censored = np.ones(inputs.shape[1]), np.zeros(len(records), dtype=bool)
    steep_inputs = [rows[f"number {name}"] for name in steep if name in scales.numbers]
    signs = np.zeros(len(records), dtype=int)
    for sign in (1, -1):
        far = far_below(inputs, sds, -sign * logs, records.times, labels, censored, _PRIOR_SD)
        if not far.all() and all(np.ptp(each[~far]) >= np.ptp(each) / 4 for each in steep_inputs):
            signs += sign * far
    return signs


def far_batches(records: Records, scales: Scales) -> Ints:
    """The signs of the rows of whole batches. Among very many, no one batch sways the law."""
    names, batches = np.unique(records.groups, return_inverse=True)
    if not _FEWEST_MIXES <= len(names) <= _MOST_MIXES:
        return np.zeros(len(records), dtype=int)
    means, rows = _BatchMeans(records.X, records.y, batches, scales), scales.columns(records.X)
    doses = {role: rows[f"number {role}"][:, 0] for role in scales.roles if role != AGE}
    of_a_dose = _far_stronger_dose(
        means, pd.DataFrame(doses, records.X.index).groupby(batches).first()
    )
    return (of_a_dose.astype(int) if of_a_dose.any() else _outlying_batches(means))[batches]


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

    def residuals(self, known: Bools) -> tuple[Floats, Floats]:
        """Each batch's residual as predicted from the other known ones, and its p-value."""
        eigenvalues, axes = np.linalg.eigh(self.covariance[np.ix_(known, known)])
        inverses = 1 / (eigenvalues + _BATCH_SDS[:, None] ** 2)
        rotated = self.values[known] @ axes
        weights = softmax(_LOG_PRIOR + 0.5 * (np.log(inverses) - inverses * rotated**2).sum(axis=1))
        residuals, variances = np.empty((2, len(_BATCH_SDS), len(known)))
        # Rasmussen and Williams (2006), equation 5.12, leaves each known batch out in turn.
        variances[:, known] = 1 / (inverses @ (axes**2).T)
        residuals[:, known] = (inverses * rotated) @ axes.T * variances[:, known]
        across = self.covariance[np.ix_(~known, known)] @ axes
        residuals[:, ~known] = self.values[~known] - (inverses * rotated) @ across.T
        prior = np.diag(self.covariance)[~known] + _BATCH_SDS[:, None] ** 2
        variances[:, ~known] = prior - inverses @ (across**2).T
        return weights @ residuals, weights @ (2 * ndtr(-np.abs(residuals) / np.sqrt(variances)))


def _is_far(residuals: Floats, p_values: Floats, tests: int) -> Bools:
    """Whether each residual is large, and significant after Bonferroni's correction."""
    is_large = np.abs(residuals) > np.log(policy.FAR_FROM_OTHER_MIXES)
    return is_large & (p_values * tests < policy.CHANCE_OF_A_FALSE_ALARM)


def _far_stronger_dose(means: _BatchMeans, doses: pd.DataFrame) -> Bools:
    """The batches of one dose, if most are far too strong, as when a slip is copied down a column.

    A dose that is typed too low makes richer ones look strong too, so the leanest is tried first.
    """
    sets = [
        (column == dose).to_numpy()
        for _, column in doses.items()
        if _FEWEST_DOSES <= column.nunique() <= _MOST_DOSES
        for dose in np.unique(column)
    ]
    for own in sets:
        residuals, p_values = (each[own] for each in means.residuals(~own))
        is_strong = _is_far(residuals, p_values, len(sets)) & (residuals > 0)
        if is_strong.mean() > 0.5 and own.mean() < 0.5:
            return own
    return np.zeros(len(doses), dtype=bool)


def _outlying_batches(means: _BatchMeans) -> Ints:
    """As in Rosner's (1983) test, the suspects are set aside together, so none masks another."""
    count = len(means.values)
    sound = np.ones(count, dtype=bool)
    for _ in range(min(count // _MIXES_PER_SUSPECT, _MOST_SUSPECTS)):
        sound[np.where(sound, means.residuals(sound)[1], 1).argmin()] = False
    while True:
        residuals, p_values = means.residuals(sound)
        cleared = ~sound & ~_is_far(residuals, p_values, count)
        if not cleared.any():
            return np.where(sound, 0, np.sign(residuals)).astype(int)
        sound |= cleared


def _far_from_replicates(records: Records) -> Ints:
    """The signs of the specimens that are far from at least two others of their batch and age."""
    logs = pd.Series(np.log(records.y))
    inputs = [each.to_numpy() for _, each in records.X.items()]
    replicates = logs.groupby(factorize_rows([records.groups, *inputs]))
    gaps = (logs - replicates.transform("median")).where(replicates.transform("size") > 2)
    usual = gaps.abs().quantile(0.9)
    least = np.fmax(np.log(policy.FAR_FROM_REPLICATES), policy.FAR_IN_USUAL_GAPS * usual)
    return np.where(gaps.abs() > least, np.sign(gaps), 0).astype(int)


def _stronger_than_later(records: Records) -> Ints:
    """+1 for the results of an early age that, in most batches, are far above a later age's."""
    days = in_days(records.X[records.schema.roles[AGE]].to_numpy(), records.schema)
    early = days <= policy.GAINS_UNTIL_DAYS
    logs = pd.Series(np.log(records.y[early])).groupby([records.groups[early], days[early]]).mean()
    weakest_later = logs[::-1].groupby(level=0).cummin()[::-1].groupby(level=0).shift(-1)
    losses = (logs - weakest_later).dropna().groupby(level=1)
    is_far = (losses.median() > np.log(policy.FAR_FROM_OTHER_MIXES)) & (losses.size() > 2)
    return np.isin(days, is_far.index[is_far]).astype(int)


def _edges_of_far_values(records: Records, role: str) -> pd.Series:
    """For each row whose input lies far beyond nearly all others, the nearest of those, or NaN."""
    column, edges = records.schema.roles.get(role, ""), pd.Series(np.nan, records.X.index)
    if column not in records.X or column in records.schema.text_inputs:
        return edges
    values, rule, batches = records.X[column], policy.FAR_VALUES[role], len(set(records.groups))
    ordered = np.sort(pd.DataFrame({0: values, 1: records.groups}).dropna().drop_duplicates()[0])
    few = max(int(_RARE * batches), 1)
    if len(ordered) <= 2 * few:
        return edges
    low, high, most = (
        ordered[few],
        ordered[-few - 1],
        max(int(rule.max_batch_fraction * batches), few),
    )
    if len(gaps := np.flatnonzero(ordered[1:][:most] > rule.ratio * ordered[:-1][:most])):
        low = ordered[gaps[-1] + 1]
        edges[values < low] = low
    if role != AGE and high > 0:  # An old specimen may rightly be no stronger than a younger one.
        edges[(values > high * rule.ratio) & (values * low > high**2)] = high
    return edges


def _unlike_their_values(
    far: Records, role: str, edges: pd.Series, sound: Records, scales: Scales
) -> Ints:
    """+1 where a far value should have made a batch much weaker and has not; −1 for the reverse."""
    column, names = far.schema.roles[role], np.unique(sound.groups)
    sampled = names[:: 1 + len(names) // _MOST_MIXES]
    sound = sound.take(np.flatnonzero(np.isin(sound.groups, sampled)))
    at_edge = far.X.assign(**{column: edges.to_numpy()})
    own = factorize_rows([far.groups, far.X[column].to_numpy()])
    batches = np.append(own, own.max() + 1 + factorize_rows([sound.groups]))
    means = _BatchMeans(pd.concat([at_edge, sound.X]), np.append(far.y, sound.y), batches, scales)
    gains = means.residuals(np.arange(batches.max() + 1) > own.max())[0][own]
    ratios = far.X[column].to_numpy() / edges.to_numpy()
    if role == BINDER and scales.binder:
        ratios = scales.binder.amounts(far.X) / scales.binder.amounts(at_edge)
    richer = np.log(np.where(ratios > 0, ratios, _ZERO_AS_A_SHARE))
    powers = pd.Series(gains / richer).groupby(far.X[column]).transform("median")
    return np.where(powers < policy.FAR_VALUES[role].least_power, -np.sign(richer), 0).astype(int)
