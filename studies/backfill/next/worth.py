"""What testing a mix is worth: by how much it should lower the cost of the cheapest assured one.

This is the knowledge gradient (Frazier, Powell and Dayanik 2009), on the strength model's own
posterior. Mixes are chosen one at a time, each given those before it.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.linalg import solve_triangular
from scipy.spatial.distance import cdist
from scipy.special import ndtri, stdtrit

from studies.backfill.next.lines import least_cost
from studies.backfill.strength_model import causes
from studies.backfill.strength_model.model import StrengthModel
from wrf.data.arrays import Bools, Floats, Ints
from wrf.uncertainty.gaussian.filtering import Loaded
from wrf.uncertainty.gaussian.terms import Term

SPECIMENS = 3
"""Of each mix at each age."""
_OUTCOMES, _SPARE_CANDIDATES = 64, 8
_BATCHES_FOR_THE_LAW = 4
_ROUGHNESS = 0.5
"""In standard units: how far what the model's anchors leave unexplained is alike."""


@dataclass(frozen=True)
class Posterior:
    """Of the log strength of some mixes. Rows run over the mixes, and within each over the ages."""

    margins: Floats
    """Outcomes × rows: the median over the requirement, after each way that tests may come out."""
    covariance: Floats
    """Of what tests could teach."""
    scatter: Floats
    """The variance of one specimen from a new batch."""
    noise: Floats
    """Mixes × ages × ages: the covariance of a batch's mean results."""
    freedom: float
    freedom_of_a_mix: float
    stretch: float

    @classmethod
    def of(cls, model: StrengthModel, rows: pd.DataFrame, margins: Floats, batches: int) -> Self:
        """`margins` is mixes × ages, and the model has seen so many `batches`."""
        gaussian, columns = model.gaussian, model.columns(rows)
        is_fresh = np.array([term.memory == 0 for term in gaussian.terms])
        loaded = Loaded.of([_as_it_will_prove(term, batches) for term in gaussian.terms], columns)
        misfit = Loaded.of(gaussian.terms, columns).prior_variances - loaded.prior_variances
        lasting = loaded.across(np.array(1))
        covariance = lasting @ lasting.T - lasting @ gaussian.belief.learned @ lasting.T
        kinds = [values for name, values in columns.items() if name.startswith("material")]
        places = np.column_stack([columns["numbers"] / _ROUGHNESS, *(9.0 * k for k in kinds)])
        rough = np.sqrt(loaded.rest[~is_fresh].sum(axis=0) + misfit.sum(axis=0))
        covariance += np.outer(rough, rough) * np.exp(-cdist(places, places, "sqeuclidean") / 2)

        shared = np.hstack(
            [each for each, own in zip(loaded.features, is_fresh, strict=True) if own]
        )
        shared, own = shared.reshape(*margins.shape, -1), loaded.rest[is_fresh].sum(axis=0)
        of_means = (own / SPECIMENS).reshape(*margins.shape, 1) * np.eye(margins.shape[1])
        scatter = loaded.prior_variances[is_fresh].sum(axis=0)
        noise, outcomes = shared @ shared.mT + of_means, np.tile(margins.ravel(), (_OUTCOMES, 1))
        freedom = gaussian.freedom
        return cls(outcomes, covariance, scatter, noise, freedom, freedom / batches, model.stretch)

    def after(self, mix: int, draws: Floats) -> Self:
        """Once a batch of this mix has been tested. `draws` are its errors: outcomes × ages."""
        shifts, gains = self._news(mix, draws)
        return replace(
            self,
            margins=self.margins + shifts,
            covariance=self.covariance - gains.T @ gains,
            freedom=self.freedom + self.freedom_of_a_mix,
        )

    def assured(
        self, confidence: float, mix: int | None = None, draws: Floats | None = None
    ) -> Floats:
        """Outcomes × mixes: the least margin of their bounds, perhaps with one more mix tested."""
        margins, variances = self.margins, self.covariance.diagonal()
        if mix is not None and draws is not None:
            shifts, gains = self._news(mix, draws)
            margins, variances = margins + shifts, variances - np.square(gains).sum(axis=0)
        squares = self.scatter * stdtrit(self.freedom, confidence) ** 2
        squares = squares + variances.clip(0) * ndtri(confidence) ** 2
        below = self.stretch * np.sign(confidence - 0.5) * np.sqrt(squares)
        return (margins - below).reshape(len(margins), len(self.noise), -1).min(axis=2)

    def _news(self, mix: int, draws: Floats) -> tuple[Floats, Floats]:
        ages = self.noise.shape[1]
        own = slice(mix * ages, (mix + 1) * ages)
        factor = np.linalg.cholesky(self.covariance[own, own] + self.noise[mix])
        gains = solve_triangular(factor, self.covariance[own], lower=True)
        return draws @ gains, gains


def _as_it_will_prove(term: Term, batches: int) -> Term:
    """Among a few mixes, a bend in the law passes for scatter between batches.

    Mixes that lie close together will tell the two apart, so that part is planned for as learnable.
    """
    if term.name != causes.BATCH or term.variance <= causes.USUAL_BATCH_VARIANCE:
        return term
    learnable = min(_BATCHES_FOR_THE_LAW / batches, 1)
    return replace(
        term, variance=term.variance * (causes.USUAL_BATCH_VARIANCE / term.variance) ** learnable
    )


@dataclass(frozen=True)
class Choice:
    mixes: Ints
    saving: float
    """The share of the cost that they should save."""
    is_in_reach: bool
    """Whether some mix is more likely than not to be assured afterwards."""


def choose_mixes(
    posterior: Posterior, costs: Floats, inside: Bools, cast: Ints, count: int, confidence: float
) -> Choice:
    """The first of the posterior's mixes are lines × steps, with these `costs`.

    A mix is offered only `inside` the tested ones. The rest of the posterior's mixes have been
    cast, and `cast` says on which step of a line each lies, or −1.
    """
    rng, ages, on_lines = np.random.default_rng(0), posterior.noise.shape[1], costs.size

    def draws() -> Floats:
        half = rng.standard_normal((_OUTCOMES // 2, ages))
        return np.vstack([half, -half]) / np.sqrt(np.mean(half**2, axis=0))

    def by_line(margins: Floats, tested: Bools | None) -> Floats:
        return least_cost(margins[:, :on_lines].reshape(-1, *costs.shape), costs, _between(tested))

    for place, step in enumerate(cast):
        posterior = posterior.after(on_lines + place, draws())
        inside = _with(inside, step) if step >= 0 else inside
    # Results that are awaited are not known yet, but the new mixes must suit any of them.
    before = by_line(posterior.assured(confidence), inside).min(axis=1).mean()
    truths = rng.multivariate_normal(
        np.zeros(len(posterior.covariance)),
        posterior.covariance,
        _OUTCOMES // 2,
        method="eigh",
        check_valid="ignore",
    )
    known = replace(
        posterior,
        margins=posterior.margins + np.vstack([truths, -truths]),
        covariance=0 * posterior.covariance,
    )
    candidates = _near(by_line(known.assured(confidence), None), costs)
    candidates = [mix for mix in candidates if mix not in cast][: 2 * count + _SPARE_CANDIDATES]
    chosen: list[int] = []
    while candidates and len(chosen) < count:
        errors = draws()
        expected = [
            by_line(posterior.assured(confidence, mix, errors), _with(inside, mix))
            .min(axis=1)
            .mean()
            for mix in candidates
        ]
        chosen.append(candidates.pop(int(np.argmin(expected))))
        posterior, inside = posterior.after(chosen[-1], errors), _with(inside, chosen[-1])
    margins = posterior.assured(confidence)
    saving = -np.expm1(by_line(margins, inside).min(axis=1).mean() - before)
    is_in_reach = (margins[:, :on_lines] >= 0).any(axis=1).mean() > 0.5
    return Choice(np.sort(chosen).astype(int), max(float(saving), 0.0), bool(is_in_reach))


def _near(needs: Floats, costs: Floats) -> list[int]:
    """The mixes, by how near they lie to the cheapest that is enough in each of many worlds."""
    line, need = needs.argmin(axis=1), needs.min(axis=1)
    width = max(need.std(), np.diff(costs).mean())
    nearness = 1 / (1 + ((costs[line] - need[:, None]) / width) ** 2)
    density = np.zeros(costs.shape)
    np.add.at(density, line, nearness)
    return np.argsort(-density, axis=None, kind="stable").tolist()


def _with(inside: Bools, mix: int) -> Bools:
    return inside | (np.arange(inside.size) == mix).reshape(inside.shape)


def _between(tested: Bools | None) -> Bools | None:
    """On each line, all from the first of these to the last."""
    if tested is None:
        return None
    return np.maximum.accumulate(tested, 1) & np.maximum.accumulate(tested[:, ::-1], 1)[:, ::-1]
