"""The largest charge and the nearest distance that a bound allows. All is in logarithms.

Between its breaks a bound has no peak, so a search of the breaks misses none. The crossing between
two of them is found by false position, and the answer is always a point that was seen to pass.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from studies.blasting.upper_bound import Bound
from wrf.typing import Floats

SAFETY = 1e-9
"""Taken off a limit, so that rounding never tips an answer over it."""

_LADDER = np.array([0.5, 1.5, 3, 6, 12])
_CHORDS, _CLOSE = 20, 1e-6


@dataclass(frozen=True)
class Search:
    bound: Bound
    distances: Floats
    charges: Floats

    def largest_charges(self, distances: Floats, limit: float) -> Floats:
        """The charge that passes at each distance and every greater one, as does every smaller.

        It is −∞ if none does, and +∞ if all do.
        """
        places = np.union1d(distances, self.distances[self.distances > distances.min()])
        charges = last_passing(
            lambda at, charge: self._at(places[at], charge), len(places), self.charges, limit
        )
        at_breaks = np.where(np.isin(places, self.distances), charges, np.inf)
        farther = np.minimum.accumulate(at_breaks[::-1])[::-1]
        return np.minimum(charges, farther)[np.searchsorted(places, distances)]

    def nearest_distance(self, charge: float, limit: float) -> float:
        """Beyond which this charge, and every smaller one, passes. +∞ if there is no such place."""
        loads = np.append(self.charges[self.charges < charge], charge)
        closeness = last_passing(
            lambda at, near: self._at(-near, loads[at]), len(loads), -self.distances[::-1], limit
        )
        return -float(closeness.min())

    def _at(self, distances: Floats, charges: Floats) -> Floats:
        shots = np.stack(np.broadcast_arrays(distances, charges), axis=-1)
        return self.bound(shots.reshape(-1, 2)).reshape(shots.shape[:-1])


def last_passing(
    bound: Callable[[np.ndarray, Floats], Floats], count: int, breaks: Floats, limit: float
) -> Floats:
    """For each of `count` curves, the point up to which it stays under the limit."""
    steps = np.concatenate([breaks[0] - _LADDER[::-1], breaks, breaks[-1] + _LADDER])
    curves = np.arange(count)
    excess = bound(curves[:, None], steps) - limit
    first = (excess > 0).argmax(axis=1)
    answers = np.where(excess[:, 0] > 0, -np.inf, np.inf)
    curves, first = curves[first > 0], first[first > 0]
    low, high = steps[first - 1], steps[first]
    under, over = excess[curves, first - 1], excess[curves, first]
    for _ in range(_CHORDS if len(curves) else 0):
        # Aimed just under the limit, a guess that is close enough also passes.
        guess = low - (under + _CLOSE / 2) * (high - low) / (over - under)
        found = bound(curves, guess) - limit
        passes = found <= 0
        low, under = np.where(passes, guess, low), np.where(passes, found, under)
        high, over = np.where(passes, high, guess), np.where(passes, over, found)
        if under.min() > -_CLOSE:
            break
    answers[curves] = low
    return answers
