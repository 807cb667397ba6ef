"""Weights that may be far larger than their kind, such as that of the one loud house among sixty.

A normal prior would pull such a weight towards the rest. So each also has a small chance of coming
from a wide distribution on the dangerous side, and the belief is matched to that mixture.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, softmax

from wrf.data.arrays import Floats
from wrf.uncertainty.gaussian.filtering import Belief


@dataclass(frozen=True)
class Surprise:
    chance: float | Floats
    """For each weight, before any rows."""
    size: float
    spread: float
    only_one: bool = False
    """Whether the weights are rival accounts of one event, such as its possible dates."""


def allow_for(
    surprise: Surprise, belief: Belief, weights: slice, deviation: float
) -> tuple[Belief, Floats]:
    """The new belief, and the chance that each of `weights` is a surprise.

    `deviation` is their term's standard deviation, the unit in which the belief holds them.
    """
    size, spread = surprise.size / deviation, 1 + (surprise.spread / deviation) ** 2
    covariances = np.eye(len(belief.mean))[weights] - belief.learned[weights]
    mean, variance = belief.mean[weights], covariances[:, weights].diagonal()
    variance = np.minimum(variance, 1)  # an earlier surprise may have widened it past its prior
    # What the rows alone say of each weight, as a precision and a precision times a mean.
    precision, pull = 1 / variance - 1, mean / variance
    wide_variance = 1 / (precision + 1 / spread)
    wide_mean = (pull + size / spread) * wide_variance
    evidence = wide_mean**2 / wide_variance - size**2 / spread - mean * pull
    evidence += np.log(wide_variance / spread / variance)
    log_odds = evidence / 2 + logit(surprise.chance)
    chances = softmax(np.append(log_odds, 0))[:-1] if surprise.only_one else expit(log_odds)

    # Every other weight follows each of these in proportion to its covariance with it.
    links, shifts = covariances / variance[:, None], wide_mean - mean
    moves = links * (chances * shifts)[:, None]
    total = moves.sum(axis=0)
    growth = links.T * (chances * (wide_variance - variance + shifts**2)) @ links
    growth -= np.outer(total, total) if surprise.only_one else moves.T @ moves
    growth = (growth + growth.T) / 2  # to the last digit, so that half of it need not be stored
    return replace(belief, mean=belief.mean + total, learned=belief.learned - growth), chances
