"""Values that lie far from all their neighbours, as mistyped ones do.

This finds them. `studies.backfill.policy` says how far is far, and what becomes of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from studies.backfill import policy
from studies.backfill.binder import Binder
from studies.backfill.model import terms as causes
from studies.backfill.model.terms import AGE, BINDER, Scales
from studies.backfill.programme import Programme, in_days
from studies.findings import Finding
from studies.records.columns import factorize_rows
from studies.records.records import Records
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian_fitting import Loadings
from wrf.uncertainty.gaussian_terms import Columns
from wrf.uncertainty.outliers import far_below

_FEWEST_ROWS, _SCATTER = 8, 0.2
_FEWEST_MIXES, _MOST_MIXES = 4, 200
_FEWEST_DOSES, _MOST_DOSES = 3, 8
_MIXES_FOR_A_SUSPECT, _MOST_SUSPECTS = 5, 6
_LEAN = 1.5
"""A dose this many times below the median is among the leanest."""
_FEW = 0.1
"""High values that no more than this share of the batches have may all be slips."""
_NONE_AS_A_SHARE = 0.25
"""Zero has no logarithm, so it is judged as this share of the nearest value."""
_BATCH_SCATTERS = np.geomspace(0.02, 0.6, 16)
_LOG_PRIOR = -0.5 * (np.log(_BATCH_SCATTERS / 0.06) / 0.7) ** 2


@dataclass(frozen=True)
class Screened:
    """For each of the records."""

    too_strong: Bools
    too_weak: Bools
    left_out: Bools
    findings: list[Finding]


def screen(records: Records, is_log: bool) -> Screened:
    """In a plant's log, a batch that differs from the others is a matter of time, not typing."""
    beyond = {role: _beyond_the_others(records, role) for role in policy.FAR_VALUES}
    is_beyond = np.any([edges.notna() for edges in beyond.values()], axis=0)
    ordinary = np.flatnonzero((records.censoring == 0) & ~is_beyond)
    strong, weak, left_out = np.zeros((3, len(records)), dtype=bool)
    if not len(ordinary):
        return Screened(strong, weak, left_out, [])
    others, findings = records.take(ordinary), []
    scales = Scales.fit(others.X, Programme.fit(others), Binder.of(others))

    is_leanest = np.zeros(len(records), dtype=bool)
    if scales.binder:
        doses = scales.binder.amounts(others.X)
        is_leanest[ordinary] = doses * _LEAN < np.median(doses)

    def note(sides: Ints, at: Ints, what: str, is_lean: Bools) -> None:
        strong[at[sides > 0]] = left_out[at[sides > 0]] = weak[at[sides < 0]] = True
        findings.extend(policy.on_far_results(records.take(at), sides, what, is_lean))

    by_law, by_twins = far_from_the_law(others, scales), _far_from_their_twins(others)
    note(np.sign(by_law + by_twins), ordinary, "result", is_leanest[ordinary] & (by_twins == 0))
    ordinary = ordinary[~(strong | weak)[ordinary]]
    if AGE in scales.numbers:
        note(_stronger_than_later(records.take(ordinary)), ordinary, "result", is_leanest[ordinary])
        ordinary = ordinary[~strong[ordinary]]
    if not is_log:
        note(far_mixes(records.take(ordinary), scales), ordinary, "mix", is_leanest[ordinary])
    sound = records.take(np.flatnonzero((records.censoring == 0) & ~(is_beyond | strong | weak)))
    for role, edges in beyond.items():
        positions = np.flatnonzero(edges.notna() & (records.censoring == 0) & ~left_out)
        if len(positions) and len(sound):
            far = records.take(positions)
            sides = _unlike_their_values(far, role, edges.iloc[positions], sound, scales)
            strong[positions[sides > 0]], weak[positions[sides < 0]] = True, True
            left_out[positions], on_values = policy.on_far_values(far, role, sides)
            findings += on_values
    return Screened(strong, weak, left_out, findings)


def far_from_the_law(
    records: Records, scales: Scales, steep: Sequence[str] = (BINDER, AGE)
) -> Ints:
    """+1 for a result that is several times too strong, and −1 for one that is as much too weak.

    The `steep` inputs may rightly change a result by as much.
    """
    if len(records) < _FEWEST_ROWS:
        return np.zeros(len(records), dtype=int)
    rows, logs = scales.columns(records.X), np.log(records.y)
    slopes = rows["numbers"]
    materials = [rows[f"material {index}"] for index in range(len(scales.levels))]
    if "uncured" in rows:
        # Each binder cures at its own pace.
        slopes = np.column_stack([slopes, *(rows[f"uncured {n}"] for n in range(scales.kinds))])
    labels = factorize_rows(materials) if materials else np.full(len(records), -1)
    doubts, odd = np.ones(slopes.shape[1]), np.zeros(len(records), dtype=bool)
    strong, weak = (
        far_below(slopes, doubts, values, records.times, labels, odd, _SCATTER)
        for values in (-logs, logs)
    )
    return (strong & _can_tell(rows, strong, steep)).astype(int) - (
        weak & _can_tell(rows, weak, steep)
    )


def _can_tell(rows: Columns, suspects: Bools, steep: Sequence[str]) -> bool:
    """Rows of one dose, or of one age, say nothing of how strong another should be."""
    laws = [rows[key] for name in steep if (key := f"number {name}") in rows]
    return not suspects.all() and all(np.ptp(each[~suspects]) >= np.ptp(each) / 4 for each in laws)


def _far_from_their_twins(records: Records) -> Ints:
    """The same for a specimen among at least two others of its batch and age."""
    logs = pd.Series(np.log(records.y))
    twins = logs.groupby(
        factorize_rows([records.groups, *(each.to_numpy() for _, each in records.X.items())])
    )
    gaps = (logs - twins.transform("median")).where(twins.transform("size") > 2)
    least = np.fmax(
        np.log(policy.FAR_FROM_TWINS), policy.FAR_IN_USUAL_GAPS * gaps.abs().quantile(0.9)
    )
    return np.where(gaps.abs() > least, np.sign(gaps), 0).astype(int)


@dataclass(frozen=True)
class _Levels:
    """Each batch's mean log strength, under the law's prior: a small Gaussian process."""

    values: Floats
    covariance: Floats

    @classmethod
    def of(cls, X: pd.DataFrame, y: Floats, batches: Ints, scales: Scales) -> Self:
        rows = scales.columns(X) | {"unset": np.zeros(len(X))}
        terms = [t for t in causes.terms_of(scales, rows, has_base=False) if t.name == causes.LAW]
        features = (
            pd.DataFrame(np.hstack(Loadings.of(terms, rows).features)).groupby(batches).mean()
        )
        values = pd.Series(np.log(y)).groupby(batches).mean().to_numpy()
        return cls(values - np.median(values), (features @ features.T).to_numpy())

    def residuals(self, known: Bools) -> tuple[Floats, Floats]:
        """Of each batch from the other known ones; and the chance of one so large, either way."""
        sizes, axes = np.linalg.eigh(self.covariance[np.ix_(known, known)])
        inverses = 1 / (sizes + _BATCH_SCATTERS[:, None] ** 2)
        rotated = self.values[known] @ axes
        weights = softmax(_LOG_PRIOR + 0.5 * (np.log(inverses) - inverses * rotated**2).sum(axis=1))
        residuals, variances = np.empty((2, len(_BATCH_SCATTERS), len(known)))
        # Rasmussen and Williams (2006), equation 5.12, leaves each known batch out in turn.
        variances[:, known] = 1 / (inverses @ (axes**2).T)
        residuals[:, known] = (inverses * rotated) @ axes.T * variances[:, known]
        across = self.covariance[np.ix_(~known, known)] @ axes
        residuals[:, ~known] = self.values[~known] - (inverses * rotated) @ across.T
        prior = np.diag(self.covariance)[~known] + _BATCH_SCATTERS[:, None] ** 2
        variances[:, ~known] = prior - inverses @ (across**2).T
        return weights @ residuals, weights @ (2 * ndtr(-np.abs(residuals) / np.sqrt(variances)))


def far_mixes(records: Records, scales: Scales) -> Ints:
    """+1 and −1 for the rows of a whole batch. Among very many, no one batch sways the law."""
    names, batches = np.unique(records.groups, return_inverse=True)
    if not _FEWEST_MIXES <= len(names) <= _MOST_MIXES:
        return np.zeros(len(records), dtype=int)
    levels = _Levels.of(records.X, records.y, batches, scales)
    rows = scales.columns(records.X)
    doses = {role: rows[f"number {role}"][:, 0] for role in scales.roles if role != AGE}
    shared = _far_stronger_dose(
        levels, pd.DataFrame(doses, records.X.index).groupby(batches).first()
    )
    return (shared.astype(int) if shared.any() else _far_batches(levels))[batches]


def _is_far(residuals: Floats, chances: Floats, tests: int) -> Bools:
    is_large = np.abs(residuals) > np.log(policy.FAR_FROM_OTHER_MIXES)
    return is_large & (chances * tests < policy.CHANCE_OF_A_FALSE_SLIP)


def _far_stronger_dose(levels: _Levels, doses: pd.DataFrame) -> Bools:
    """The batches of one dose, if all are far too strong: a slip may be copied down a column.

    A dose that is typed too low makes richer ones look strong too, so the leanest is taken.
    """
    sets = [
        (column == dose).to_numpy()
        for _, column in doses.items()
        if _FEWEST_DOSES <= column.nunique() <= _MOST_DOSES
        for dose in np.unique(column)
    ]
    for own in sets:
        residuals, chances = (each[own] for each in levels.residuals(~own))
        is_strong = _is_far(residuals, chances, len(sets)) & (residuals > 0)
        if is_strong.mean() > 0.5 and own.mean() < 0.5:
            return own
    return np.zeros(len(doses), dtype=bool)


def _far_batches(levels: _Levels) -> Ints:
    """As in Rosner's (1983) test, the suspects are set aside together, lest one mask another."""
    count = len(levels.values)
    sound = np.ones(count, dtype=bool)
    for _ in range(min(count // _MIXES_FOR_A_SUSPECT, _MOST_SUSPECTS)):
        sound[np.where(sound, levels.residuals(sound)[1], 1).argmin()] = False
    while True:
        residuals, chances = levels.residuals(sound)
        cleared = ~sound & ~_is_far(residuals, chances, count)
        if not cleared.any():
            return np.where(sound, 0, np.sign(residuals)).astype(int)
        sound |= cleared


def _stronger_than_later(records: Records) -> Ints:
    """+1 for the results of an early age that are, in most batches, far above a later age's."""
    days = in_days(records.X[records.schema.roles[AGE]].to_numpy(), records.schema)
    early = days <= policy.GAINS_UNTIL
    logs = pd.Series(np.log(records.y[early])).groupby([records.groups[early], days[early]]).mean()
    weakest_later = logs[::-1].groupby(level=0).cummin()[::-1].groupby(level=0).shift(-1)
    losses = (logs - weakest_later).dropna().groupby(level=1)
    is_far = (losses.median() > np.log(policy.FAR_FROM_OTHER_MIXES)) & (losses.size() > 2)
    return np.isin(days, is_far.index[is_far]).astype(int)


def _beyond_the_others(records: Records, role: str) -> pd.Series:
    """For the rows whose value of a role is far beyond nearly all others, the nearest of those."""
    column, edges = records.schema.roles.get(role, ""), pd.Series(np.nan, records.X.index)
    if column not in records.X or column in records.schema.text_inputs:
        return edges
    values = records.X[column]
    ordered = np.sort(pd.DataFrame({0: values, 1: records.groups}).dropna().drop_duplicates()[0])
    few = max(int(_FEW * len(np.unique(records.groups))), 1)
    if len(ordered) <= 2 * few:
        return edges
    low, high, gap = ordered[few], ordered[-few - 1], policy.FAR_VALUES[role].ratio
    most = max(int(policy.FAR_VALUES[role].share * len(np.unique(records.groups))), few)
    if len(leaps := np.flatnonzero(ordered[1:][:most] > gap * ordered[:-1][:most])):
        low = ordered[leaps[-1] + 1]
        edges[values < low] = low
    if role != AGE and high > 0:  # An old specimen may rightly be no stronger than a younger one.
        edges[(values > high * gap) & (values * low > high**2)] = high
    return edges


def _unlike_their_values(
    far: Records, role: str, edges: pd.Series, sound: Records, scales: Scales
) -> Ints:
    """+1 where a far value should have made a batch much weaker and has not; −1 for the reverse."""
    column, names = far.schema.roles[role], np.unique(sound.groups)
    some = names[:: 1 + len(names) // _MOST_MIXES]
    sound, at_edge = sound.take(np.flatnonzero(np.isin(sound.groups, some))), far.X.copy()
    at_edge[column] = edges.to_numpy()
    own = factorize_rows([far.groups, far.X[column].to_numpy()])
    batches = np.append(own, own.max() + 1 + factorize_rows([sound.groups]))
    levels = _Levels.of(pd.concat([at_edge, sound.X]), np.append(far.y, sound.y), batches, scales)
    gains = levels.residuals(np.arange(batches.max() + 1) > own.max())[0][own]
    amounts = far.X[column].to_numpy() / edges.to_numpy()
    if role == BINDER and scales.binder:
        amounts = scales.binder.amounts(far.X) / scales.binder.amounts(at_edge)
    richer = np.log(np.where(amounts > 0, amounts, _NONE_AS_A_SHARE))
    powers = pd.Series(gains / richer).groupby(far.X[column]).transform("median")
    return np.where(powers < policy.FAR_VALUES[role].least_power, -np.sign(richer), 0).astype(int)
