"""Choosing the mixes whose tests should most lower the cost of the cheapest assured mix.

This is the knowledge gradient (Frazier, Powell and Dayanik 2009) on the strength model's posterior.
The candidates lie on a few *lines*, along which only the dose of binder changes, in *steps* from
cheap to dear. A *margin* is the log of a strength over the required one. A mix is *assured* if its
lower confidence bound has a margin of at least 0. *Misfit* is the true strength's departure from
the model's law of strength.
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

_OUTCOME_COUNT = 64
"""How many outcomes of the tests are simulated."""
_SPARE_CANDIDATES = 8
"""How many candidates are compared, beyond twice the number of mixes asked for."""
_FEW_BATCHES = 4
"""With this many batches or fewer, all unusual scatter between them is put down to misfit."""
_MISFIT_LENGTH_SCALE = 0.5
"""The distance, in standardised inputs, over which misfit is correlated."""


@dataclass(frozen=True)
class SimulatedPosterior:
    """The posterior for some mixes, in each of many simulated outcomes of their tests.

    Its rows run over the mixes, and within each mix over the required ages.
    """

    margins: Floats
    """Outcomes × rows, for the median strength."""
    covariance: Floats
    """The covariance of the true margins, which tests can reduce."""
    specimen_variances: Floats
    """For each row, the variance of one specimen from a new batch."""
    noise_covariances: Floats
    """Mixes × ages × ages: the covariance of one batch's mean results about the true strengths."""
    degrees_of_freedom: float
    """Those of the estimate of `specimen_variances`."""
    degrees_per_mix: float
    """The degrees of freedom that each tested mix adds."""
    calibration: float
    """The factor by which the strength model widens its bounds."""

    @classmethod
    def of(
        cls, model: StrengthModel, rows: pd.DataFrame, margins: Floats, batch_count: int
    ) -> Self:
        """`margins` is mixes × ages. The model was fitted to `batch_count` batches."""
        gaussian, columns = model.gaussian, model.columns(rows)
        # A noise term is drawn afresh for each batch. The other terms carry over to the next.
        is_noise = np.array([term.memory == 0 for term in gaussian.terms])
        terms = [_without_misfit(term, batch_count) for term in gaussian.terms]
        loadings = Loadings.of(terms, columns)
        next_batch_loadings = loadings.at_lag(np.array(1))
        covariance = next_batch_loadings @ next_batch_loadings.T
        covariance -= next_batch_loadings @ gaussian.posterior.explained @ next_batch_loadings.T

        # Misfit is the excess scatter between batches, plus what the basis functions leave out.
        excess_variances = Loadings.of(gaussian.terms, columns).prior_variances
        excess_variances -= loadings.prior_variances
        # Different materials are put nine length scales apart, so their misfits are independent.
        materials = [9.0 * codes for name, codes in columns.items() if name.startswith("material")]
        coordinates = np.column_stack([columns["numbers"] / _MISFIT_LENGTH_SCALE, *materials])
        correlation = np.exp(-cdist(coordinates, coordinates, "sqeuclidean") / 2)
        left_out_variances = loadings.unshared_variances[~is_noise].sum(axis=0)
        misfit_sds = np.sqrt(left_out_variances + excess_variances.sum(axis=0))
        covariance += np.outer(misfit_sds, misfit_sds) * correlation

        features = np.hstack(list(compress(loadings.features, is_noise)))
        batch_loadings = features.reshape(*margins.shape, -1)
        variance_of_mean = loadings.unshared_variances[is_noise].sum(axis=0) / SPECIMENS_PER_AGE
        variance_of_mean = variance_of_mean.reshape(*margins.shape, 1) * np.eye(margins.shape[1])
        return cls(
            margins=np.tile(margins.ravel(), (_OUTCOME_COUNT, 1)),
            covariance=covariance,
            specimen_variances=loadings.prior_variances[is_noise].sum(axis=0),
            noise_covariances=batch_loadings @ batch_loadings.mT + variance_of_mean,
            degrees_of_freedom=gaussian.freedom,
            degrees_per_mix=gaussian.freedom / batch_count,
            calibration=model.calibration,
        )

    def after_test(self, mix_index: int, errors: Floats) -> Self:
        """The posterior once this mix is tested. `errors` are standard normal, outcomes × ages."""
        gains = self._kalman_gains(mix_index)
        return replace(
            self,
            margins=self.margins + errors @ gains,
            covariance=self.covariance - gains.T @ gains,
            degrees_of_freedom=self.degrees_of_freedom + self.degrees_per_mix,
        )

    def bound_margins(self, confidence: float, test: tuple[int, Floats] | None = None) -> Floats:
        """Outcomes × mixes: the margin of the lower bound, at the required age where it is least.

        `test` holds the arguments of `after_test`, to give the margins once that mix is tested.
        """
        margins, variances = self.margins, self.covariance.diagonal()
        if test:
            mix_index, errors = test
            gains = self._kalman_gains(mix_index)
            margins, variances = margins + errors @ gains, variances - np.square(gains).sum(axis=0)
        squared_widths = self.specimen_variances * stdtrit(self.degrees_of_freedom, confidence) ** 2
        squared_widths = squared_widths + variances.clip(0) * ndtri(confidence) ** 2
        widths = self.calibration * np.sign(confidence - 0.5) * np.sqrt(squared_widths)
        return (margins - widths).reshape(len(margins), len(self.noise_covariances), -1).min(axis=2)

    def _kalman_gains(self, mix_index: int) -> Floats:
        """Ages × rows: how far each row moves for a standard normal error in the mix's results."""
        age_count = self.noise_covariances.shape[1]
        mix_rows = slice(mix_index * age_count, (mix_index + 1) * age_count)
        result_covariance = self.covariance[mix_rows, mix_rows] + self.noise_covariances[mix_index]
        cholesky = np.linalg.cholesky(result_covariance)
        return solve_triangular(cholesky, self.covariance[mix_rows], lower=True)


def choose_mixes(
    posterior: SimulatedPosterior,
    log_costs: Floats,
    is_inside: Bools,
    cast_positions: Ints,
    count: int,
    confidence: float,
) -> tuple[Ints, float, bool]:
    """The chosen mixes' indices, the expected fall in log cost, and whether most outcomes of their
    tests leave some candidate assured.

    The posterior's first mixes are the candidates, lines × steps. `is_inside` marks those within
    the tested range, which each simulated test extends. The posterior's other mixes are already
    cast, and `cast_positions` gives each one's index among the candidates, or −1. Mixes are chosen
    greedily, each given those chosen before it.
    """
    rng = np.random.default_rng(0)
    age_count = posterior.noise_covariances.shape[1]

    def draw_errors() -> Floats:
        """Antithetic normal draws, scaled to a variance of exactly 1."""
        half = rng.standard_normal((_OUTCOME_COUNT // 2, age_count))
        return np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))

    def by_line(margins: Floats) -> Floats:
        return margins[:, : log_costs.size].reshape(-1, *log_costs.shape)

    def expected_log_cost(margins: Floats, is_tested: Bools) -> float:
        # A mix may be offered anywhere between the tested ones of its line.
        is_from_first = np.maximum.accumulate(is_tested, axis=1)
        is_up_to_last = np.maximum.accumulate(is_tested[:, ::-1], axis=1)[:, ::-1]
        is_allowed = is_from_first & is_up_to_last
        return least_log_cost(by_line(margins), log_costs, is_allowed).min(axis=1).mean()

    def marking(is_tested: Bools, index: int) -> Bools:
        """A copy of the mask in which this candidate is marked too. −1 marks none."""
        return is_tested | (np.arange(is_tested.size) == index).reshape(is_tested.shape)

    for index, position in enumerate(cast_positions, start=log_costs.size):
        posterior = posterior.after_test(index, draw_errors())
        is_inside = marking(is_inside, position)
    log_cost_before = expected_log_cost(posterior.bound_margins(confidence), is_inside)
    # The shortlist is the mixes nearest to the best one under draws of the true strengths.
    zeros = np.zeros(len(posterior.covariance))
    true_offsets = rng.multivariate_normal(
        zeros, posterior.covariance, _OUTCOME_COUNT // 2, method="eigh", check_valid="ignore"
    )
    true_margins = posterior.margins + np.vstack([true_offsets, -true_offsets])
    no_covariance = np.zeros_like(posterior.covariance)
    certain_posterior = replace(posterior, margins=true_margins, covariance=no_covariance)
    margins_if_certain = by_line(certain_posterior.bound_margins(confidence))
    least_log_costs = least_log_cost(margins_if_certain, log_costs)
    ranking = _likeliest_first(least_log_costs, log_costs)
    shortlist = [index for index in ranking if index not in cast_positions]
    shortlist = shortlist[: 2 * count + _SPARE_CANDIDATES]
    chosen_indices: list[int] = []
    while shortlist and len(chosen_indices) < count:
        errors = draw_errors()
        expected_log_costs = []
        for index in shortlist:
            margins = posterior.bound_margins(confidence, (index, errors))
            expected_log_costs.append(expected_log_cost(margins, marking(is_inside, index)))
        best_index = shortlist.pop(int(np.argmin(expected_log_costs)))
        chosen_indices.append(best_index)
        posterior = posterior.after_test(best_index, errors)
        is_inside = marking(is_inside, best_index)
    margins = posterior.bound_margins(confidence)
    log_saving = log_cost_before - expected_log_cost(margins, is_inside)
    is_in_reach = (margins[:, : log_costs.size] >= 0).any(axis=1).mean() > 0.5
    return np.sort(chosen_indices).astype(int), max(float(log_saving), 0.0), bool(is_in_reach)


def least_log_cost(margins: Floats, log_costs: Floats, is_allowed: Bools | bool = True) -> Floats:
    """For each line, on the last axis: the log cost at which its margin first reaches 0.

    Where no allowed step's margin does, this is the last step's log cost plus the least shortfall.
    """
    log_costs = np.broadcast_to(log_costs, margins.shape)
    is_allowed = np.broadcast_to(is_allowed, margins.shape)
    is_enough = (margins >= 0) & is_allowed
    first_step = is_enough.argmax(axis=-1)[..., None]
    step_before = (first_step - 1).clip(0)

    def at(steps: Ints, values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, steps, axis=-1)[..., 0]

    # The cost is interpolated towards the step before, if that may be offered.
    is_crossing = at(step_before, is_allowed) & (at(step_before, margins) < 0)
    rise = np.maximum(at(first_step, margins) - at(step_before, margins), 1e-12)
    fraction = np.where(is_crossing, at(first_step, margins) / rise, 0)
    log_cost_step = at(first_step, log_costs) - at(step_before, log_costs)
    log_cost_at_zero = at(first_step, log_costs) - fraction * log_cost_step
    shortfall = -np.where(is_allowed, margins, margins.min(axis=-1, keepdims=True)).max(axis=-1)
    log_cost_if_short = log_costs[..., -1] + np.maximum(shortfall, 0)
    return np.where(is_enough.any(axis=-1), log_cost_at_zero, log_cost_if_short)


def _without_misfit(term: Term, batch_count: int) -> Term:
    """Shrink a large scatter between batches towards the usual one.

    Among few mixes, misfit is mistaken for such scatter. Unlike scatter, more tests can reduce it.
    """
    if term.name != BATCH or term.variance <= USUAL_BATCH_VARIANCE:
        return term
    misfit_share = min(_FEW_BATCHES / batch_count, 1)
    shrinkage = (USUAL_BATCH_VARIANCE / term.variance) ** misfit_share
    return replace(term, variance=term.variance * shrinkage)


def _likeliest_first(least_log_costs: Floats, log_costs: Floats) -> list[int]:
    """The mixes' indices, by falling kernel density of where the cheapest assured mix lies.

    `least_log_costs` is outcomes × lines.
    """
    best_lines, best_log_costs = least_log_costs.argmin(axis=1), least_log_costs.min(axis=1)
    bandwidth = max(best_log_costs.std(), np.diff(log_costs).mean())
    distances = (log_costs[best_lines] - best_log_costs[:, None]) / bandwidth
    density = np.zeros(log_costs.shape)
    np.add.at(density, best_lines, 1 / (1 + distances**2))
    return np.argsort(-density, axis=None, kind="stable").tolist()
