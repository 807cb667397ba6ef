"""Choosing the mixes whose tests should most lower the cost of the cheapest assured mix.

This is the knowledge gradient (Frazier, Powell and Dayanik 2009) on the strength model's posterior.
The candidates lie on a few *lines*, along which only the binder changes, from cheap to dear. A
*margin* is the log of a strength over the required one, and costs are in logarithms too.
"""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import ndtri, stdtrit

from studies.backfill.model import BATCH, USUAL_BATCH_VARIANCE, StrengthModel
from studies.backfill.next.proposal import SPECIMENS_PER_AGE
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian_fitting import Loadings
from wrf.uncertainty.gaussian_terms import Term

_OUTCOMES, _SPARE_CANDIDATES = 64, 8
_BATCHES_FOR_THE_LAW = 4
_ROUGHNESS = 0.5
"""The length scale, in standardised inputs, of what the model's basis functions cannot express."""


@dataclass(frozen=True)
class Outlook:
    """The posterior for some mixes, after each of many simulated outcomes of the tests so far.

    Its rows run over the mixes, and within each mix over the required ages.
    """

    margins: Floats
    """Outcomes × rows, for the median strength."""
    covariance: Floats
    """The covariance of the true margins, which tests can reduce."""
    scatter: Floats
    """The variance of one specimen from a new batch."""
    noise: Floats
    """Mixes × ages × ages: the covariance of one batch's mean results."""
    freedom: float
    freedom_per_mix: float
    calibration: float

    @classmethod
    def of(cls, model: StrengthModel, rows: pd.DataFrame, margins: Floats, batches: int) -> Self:
        """`margins` is mixes × ages, and the model has seen so many `batches`."""
        gaussian, columns = model.gaussian, model.columns(rows)
        is_noise = np.array([term.memory == 0 for term in gaussian.terms])
        loadings = Loadings.of([_without_misfit(term, batches) for term in gaussian.terms], columns)
        misfit = Loadings.of(gaussian.terms, columns).prior_variances - loadings.prior_variances
        lasting = loadings.at_lag(np.array(1))
        covariance = lasting @ lasting.T - lasting @ gaussian.posterior.explained @ lasting.T
        # Different materials are set so far apart that their rough parts are independent.
        materials = [
            9.0 * labels for name, labels in columns.items() if name.startswith("material")
        ]
        places = np.column_stack([columns["numbers"] / _ROUGHNESS, *materials])
        rough = np.sqrt(loadings.own_variances[~is_noise].sum(axis=0) + misfit.sum(axis=0))
        covariance += np.outer(rough, rough) * np.exp(-cdist(places, places, "sqeuclidean") / 2)

        of_batch = np.hstack(list(compress(loadings.features, is_noise))).reshape(
            *margins.shape, -1
        )
        of_mean = loadings.own_variances[is_noise].sum(axis=0) / SPECIMENS_PER_AGE
        noise = of_batch @ of_batch.mT + of_mean.reshape(*margins.shape, 1) * np.eye(
            margins.shape[1]
        )
        scatter = loadings.prior_variances[is_noise].sum(axis=0)
        outcomes, freedom = np.tile(margins.ravel(), (_OUTCOMES, 1)), gaussian.freedom
        return cls(
            outcomes, covariance, scatter, noise, freedom, freedom / batches, model.calibration
        )

    def after(self, mix: int, errors: Floats) -> Self:
        """The outlook once this mix is tested. `errors` are standard normal, outcomes × ages."""
        gains = self._gains(mix)
        return replace(
            self,
            margins=self.margins + errors @ gains,
            covariance=self.covariance - gains.T @ gains,
            freedom=self.freedom + self.freedom_per_mix,
        )

    def assured(self, confidence: float, test: tuple[int, Floats] | None = None) -> Floats:
        """Outcomes × mixes: the least margin of the bounds. A `test` is as for `after`."""
        margins, variances = self.margins, self.covariance.diagonal()
        if test:
            gains = self._gains(test[0])
            margins, variances = margins + test[1] @ gains, variances - np.square(gains).sum(axis=0)
        squares = self.scatter * stdtrit(self.freedom, confidence) ** 2
        squares = squares + variances.clip(0) * ndtri(confidence) ** 2
        below = self.calibration * np.sign(confidence - 0.5) * np.sqrt(squares)
        return (margins - below).reshape(len(margins), len(self.noise), -1).min(axis=2)

    def _gains(self, mix: int) -> Floats:
        """Ages × rows: how far each row moves for a standard normal error in the mix's results."""
        ages = self.noise.shape[1]
        own = slice(mix * ages, (mix + 1) * ages)
        factor = np.linalg.cholesky(self.covariance[own, own] + self.noise[mix])
        return solve_triangular(factor, self.covariance[own], lower=True)


def choose_mixes(
    outlook: Outlook, costs: Floats, inside: Bools, cast: Ints, count: int, confidence: float
) -> tuple[Ints, float, bool]:
    """The mixes, the share of cost that they should save, and whether an assured mix is likely.

    The outlook's first mixes are lines × steps, with these `costs`, and can be offered only if they
    are `inside` the tested ones. Its other mixes are already cast, and `cast` gives each one's
    position on the lines, or −1. Mixes are chosen greedily, each given those before it.
    """
    rng, ages = np.random.default_rng(0), outlook.noise.shape[1]

    def draw_errors() -> Floats:
        half = rng.standard_normal((_OUTCOMES // 2, ages))
        return np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))

    def on_lines(margins: Floats) -> Floats:
        return margins[:, : costs.size].reshape(-1, *costs.shape)

    def expected_cost(margins: Floats, tested: Bools) -> float:
        # A mix may be offered anywhere between the tested ones of its line.
        allowed = (
            np.maximum.accumulate(tested, 1) & np.maximum.accumulate(tested[:, ::-1], 1)[:, ::-1]
        )
        return least_cost(on_lines(margins), costs, allowed).min(axis=1).mean()

    def with_mix(tested: Bools, mix: int) -> Bools:
        return tested | (np.arange(tested.size) == mix).reshape(tested.shape)

    for place, step in enumerate(cast):
        outlook, inside = outlook.after(costs.size + place, draw_errors()), with_mix(inside, step)
    before = expected_cost(outlook.assured(confidence), inside)
    # The candidates are the mixes nearest to the best one under draws of the true strengths.
    zeros = np.zeros(len(outlook.covariance))
    truths = rng.multivariate_normal(
        zeros, outlook.covariance, _OUTCOMES // 2, method="eigh", check_valid="ignore"
    )
    margins = outlook.margins + np.vstack([truths, -truths])
    certain = replace(outlook, margins=margins, covariance=0 * outlook.covariance)
    ranked = _nearest_first(least_cost(on_lines(certain.assured(confidence)), costs), costs)
    candidates = [mix for mix in ranked if mix not in cast][: 2 * count + _SPARE_CANDIDATES]
    chosen: list[int] = []
    while candidates and len(chosen) < count:
        errors = draw_errors()
        expected = [
            expected_cost(outlook.assured(confidence, (mix, errors)), with_mix(inside, mix))
            for mix in candidates
        ]
        chosen.append(best := candidates.pop(int(np.argmin(expected))))
        outlook, inside = outlook.after(best, errors), with_mix(inside, best)
    margins = outlook.assured(confidence)
    saving = -np.expm1(expected_cost(margins, inside) - before)
    is_in_reach = (margins[:, : costs.size] >= 0).any(axis=1).mean() > 0.5
    return np.sort(chosen).astype(int), max(float(saving), 0.0), bool(is_in_reach)


def least_cost(margins: Floats, costs: Floats, allowed: Bools | bool = True) -> Floats:
    """For each line, on the last axis: the cost at which its margin first reaches 0.

    Where the margin never does, this is the richest mix's cost plus the margin that it lacks.
    """
    costs, allowed = np.broadcast_to(costs, margins.shape), np.broadcast_to(allowed, margins.shape)
    enough = (margins >= 0) & allowed
    first = enough.argmax(axis=-1)[..., None]

    def at(values: np.ndarray, back: int) -> np.ndarray:
        return np.take_along_axis(values, (first - back).clip(0), axis=-1)[..., 0]

    is_crossing = at(allowed, 1) & (at(margins, 1) < 0)
    share = is_crossing * at(margins, 0) / np.maximum(at(margins, 0) - at(margins, 1), 1e-12)
    crossing = at(costs, 0) - share * (at(costs, 0) - at(costs, 1))
    lack = -np.where(allowed, margins, margins.min(axis=-1, keepdims=True)).max(axis=-1)
    return np.where(enough.any(axis=-1), crossing, costs[..., -1] + np.maximum(lack, 0))


def _without_misfit(term: Term, batches: int) -> Term:
    """Shrink a large scatter between batches towards the usual one.

    Among few mixes, a bend in the law passes for such scatter, and further mixes can learn it.
    """
    if term.name != BATCH or term.variance <= USUAL_BATCH_VARIANCE:
        return term
    learnable = min(_BATCHES_FOR_THE_LAW / batches, 1)
    return replace(
        term, variance=term.variance * (USUAL_BATCH_VARIANCE / term.variance) ** learnable
    )


def _nearest_first(least_costs: Floats, costs: Floats) -> list[int]:
    """The mixes in order of a kernel density of the best mix. `least_costs` is outcomes × lines."""
    line, best = least_costs.argmin(axis=1), least_costs.min(axis=1)
    width = max(best.std(), np.diff(costs).mean())
    density = np.zeros(costs.shape)
    np.add.at(density, line, 1 / (1 + ((costs[line] - best[:, None]) / width) ** 2))
    return np.argsort(-density, axis=None, kind="stable").tolist()
