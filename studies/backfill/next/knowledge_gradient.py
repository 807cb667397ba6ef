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

_OUTCOMES = 64
"""How many outcomes of the tests are simulated."""
_SPARE_CANDIDATES = 8
"""How many candidates are compared, beyond twice the number of mixes asked for."""
_BATCHES_FOR_THE_LAW = 4
"""With this many batches or fewer, all unusual scatter between them is put down to misfit."""
_ROUGHNESS = 0.5
"""The length scale, in standardised inputs, of what the model's basis functions cannot express."""


@dataclass(frozen=True)
class SimulatedPosterior:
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
    """The degrees of freedom of the scatter's estimate."""
    freedom_per_mix: float
    """The degrees of freedom that each tested mix adds."""
    calibration: float
    """The factor by which the strength model widens its bounds."""

    @classmethod
    def of(
        cls, model: StrengthModel, rows: pd.DataFrame, margins: Floats, batch_count: int
    ) -> Self:
        """`margins` is mixes × ages. The model was fitted to `batch_count` batches."""
        gaussian, columns = model.gaussian, model.columns(rows)
        is_noise = np.array([term.memory == 0 for term in gaussian.terms])
        loadings = Loadings.of([_without_misfit(t, batch_count) for t in gaussian.terms], columns)
        misfit = Loadings.of(gaussian.terms, columns).prior_variances - loadings.prior_variances
        lasting = loadings.at_lag(np.array(1))  # Of the terms that carry over to the next batch.
        covariance = lasting @ lasting.T - lasting @ gaussian.posterior.explained @ lasting.T
        # Nine length scales apart, different materials have independent rough parts.
        materials = [9.0 * codes for name, codes in columns.items() if name.startswith("material")]
        coordinates = np.column_stack([columns["numbers"] / _ROUGHNESS, *materials])
        correlation = np.exp(-cdist(coordinates, coordinates, "sqeuclidean") / 2)
        rough_sds = np.sqrt(loadings.unshared_variances[~is_noise].sum(axis=0) + misfit.sum(axis=0))
        covariance += np.outer(rough_sds, rough_sds) * correlation

        features = np.hstack(list(compress(loadings.features, is_noise)))
        batch_loadings = features.reshape(*margins.shape, -1)
        variance_of_mean = loadings.unshared_variances[is_noise].sum(axis=0) / SPECIMENS_PER_AGE
        variance_of_mean = variance_of_mean.reshape(*margins.shape, 1) * np.eye(margins.shape[1])
        noise = batch_loadings @ batch_loadings.mT + variance_of_mean
        scatter = loadings.prior_variances[is_noise].sum(axis=0)
        outcomes, freedom = np.tile(margins.ravel(), (_OUTCOMES, 1)), gaussian.freedom
        return cls(
            outcomes, covariance, scatter, noise, freedom, freedom / batch_count, model.calibration
        )

    def after(self, mix: int, errors: Floats) -> Self:
        """The posterior once this mix is tested. `errors` are standard normal, outcomes × ages."""
        gains = self._kalman_gains(mix)
        return replace(
            self,
            margins=self.margins + errors @ gains,
            covariance=self.covariance - gains.T @ gains,
            freedom=self.freedom + self.freedom_per_mix,
        )

    def bound_margins(self, confidence: float, test: tuple[int, Floats] | None = None) -> Floats:
        """Outcomes × mixes: the margin of the lower bound, at the required age where it is least.

        `test` holds the arguments of `after`, to give the margins once that mix is tested.
        """
        margins, variances = self.margins, self.covariance.diagonal()
        if test:
            gains = self._kalman_gains(test[0])
            margins, variances = margins + test[1] @ gains, variances - np.square(gains).sum(axis=0)
        squared_widths = self.scatter * stdtrit(self.freedom, confidence) ** 2
        squared_widths = squared_widths + variances.clip(0) * ndtri(confidence) ** 2
        widths = self.calibration * np.sign(confidence - 0.5) * np.sqrt(squared_widths)
        return (margins - widths).reshape(len(margins), len(self.noise), -1).min(axis=2)

    def _kalman_gains(self, mix: int) -> Floats:
        """Ages × rows: how far each row moves for a standard normal error in the mix's results."""
        age_count = self.noise.shape[1]
        mix_rows = slice(mix * age_count, (mix + 1) * age_count)
        factor = np.linalg.cholesky(self.covariance[mix_rows, mix_rows] + self.noise[mix])
        return solve_triangular(factor, self.covariance[mix_rows], lower=True)


def choose_mixes(
    posterior: SimulatedPosterior,
    costs: Floats,
    is_inside: Bools,
    cast_positions: Ints,
    count: int,
    confidence: float,
) -> tuple[Ints, float, bool]:
    """The mixes, the log cost that they should save, and whether an assured mix is likely.

    The posterior's first mixes are the candidates, lines × steps, with these `costs`. `is_inside`
    marks the candidates within the tested range, which alone can be offered. The posterior's other
    mixes are already cast, and `cast_positions` gives each one's position on the lines, or −1.
    Mixes are chosen greedily, each given the mixes chosen before it.
    """
    rng, age_count = np.random.default_rng(0), posterior.noise.shape[1]

    def draw_errors() -> Floats:
        half = rng.standard_normal((_OUTCOMES // 2, age_count))
        return np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))

    def by_line(margins: Floats) -> Floats:
        return margins[:, : costs.size].reshape(-1, *costs.shape)

    def expected_cost(margins: Floats, tested: Bools) -> float:
        # A mix may be offered anywhere between the tested ones of its line.
        from_first = np.maximum.accumulate(tested, axis=1)
        allowed = from_first & np.maximum.accumulate(tested[:, ::-1], axis=1)[:, ::-1]
        return least_cost(by_line(margins), costs, allowed).min(axis=1).mean()

    def with_mix(tested: Bools, mix: int) -> Bools:
        return tested | (np.arange(tested.size) == mix).reshape(tested.shape)

    for index, step in enumerate(cast_positions):
        posterior = posterior.after(costs.size + index, draw_errors())
        is_inside = with_mix(is_inside, step)
    cost_before = expected_cost(posterior.bound_margins(confidence), is_inside)
    # The candidates are the mixes nearest to the best one under draws of the true strengths.
    zeros = np.zeros(len(posterior.covariance))
    truths = rng.multivariate_normal(
        zeros, posterior.covariance, _OUTCOMES // 2, method="eigh", check_valid="ignore"
    )
    margins = posterior.margins + np.vstack([truths, -truths])
    with_known_truth = replace(posterior, margins=margins, covariance=0 * posterior.covariance)
    least_costs = least_cost(by_line(with_known_truth.bound_margins(confidence)), costs)
    not_yet_cast = [mix for mix in _nearest_first(least_costs, costs) if mix not in cast_positions]
    candidates = not_yet_cast[: 2 * count + _SPARE_CANDIDATES]
    chosen: list[int] = []
    while candidates and len(chosen) < count:
        errors = draw_errors()
        expected = []
        for mix in candidates:
            margins = posterior.bound_margins(confidence, (mix, errors))
            expected.append(expected_cost(margins, with_mix(is_inside, mix)))
        best = candidates.pop(int(np.argmin(expected)))
        chosen.append(best)
        posterior, is_inside = posterior.after(best, errors), with_mix(is_inside, best)
    margins = posterior.bound_margins(confidence)
    saving = cost_before - expected_cost(margins, is_inside)
    is_in_reach = (margins[:, : costs.size] >= 0).any(axis=1).mean() > 0.5
    return np.sort(chosen).astype(int), max(float(saving), 0.0), bool(is_in_reach)


def least_cost(margins: Floats, costs: Floats, allowed: Bools | bool = True) -> Floats:
    """For each line, on the last axis: the cost at which its margin first reaches 0.

    Where the margin never does, this is the richest mix's cost plus the margin that it lacks.
    """
    costs, allowed = np.broadcast_to(costs, margins.shape), np.broadcast_to(allowed, margins.shape)
    is_enough = (margins >= 0) & allowed
    first = is_enough.argmax(axis=-1)[..., None]
    before = (first - 1).clip(0)

    def at(steps: Ints, values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, steps, axis=-1)[..., 0]

    # The cost is interpolated towards the step before, if that may be offered.
    is_crossing = at(before, allowed) & (at(before, margins) < 0)
    rise = np.maximum(at(first, margins) - at(before, margins), 1e-12)
    share = np.where(is_crossing, at(first, margins) / rise, 0)
    crossing = at(first, costs) - share * (at(first, costs) - at(before, costs))
    shortfall = -np.where(allowed, margins, margins.min(axis=-1, keepdims=True)).max(axis=-1)
    return np.where(is_enough.any(axis=-1), crossing, costs[..., -1] + np.maximum(shortfall, 0))


def _without_misfit(term: Term, batch_count: int) -> Term:
    """Shrink a large scatter between batches towards the usual one.

    Among few mixes, a bend in the law passes for such scatter, and further mixes can learn it.
    """
    if term.name != BATCH or term.variance <= USUAL_BATCH_VARIANCE:
        return term
    misfit_share = min(_BATCHES_FOR_THE_LAW / batch_count, 1)
    shrinkage = (USUAL_BATCH_VARIANCE / term.variance) ** misfit_share
    return replace(term, variance=term.variance * shrinkage)


def _nearest_first(least_costs: Floats, costs: Floats) -> list[int]:
    """The mixes in order of a kernel density of the best mix. `least_costs` is outcomes × lines."""
    line, best = least_costs.argmin(axis=1), least_costs.min(axis=1)
    width = max(best.std(), np.diff(costs).mean())
    density = np.zeros(costs.shape)
    np.add.at(density, line, 1 / (1 + ((costs[line] - best[:, None]) / width) ** 2))
    return np.argsort(-density, axis=None, kind="stable").tolist()
