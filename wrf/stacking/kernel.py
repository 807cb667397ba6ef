"""The covariance of the Gaussian process."""

from dataclasses import dataclass

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.matrices import distances

_JITTER = 1e-5


@dataclass(frozen=True)
class Kernel:
    """A constant, lines and curves, a surface over all inputs, a group effect and noise."""

    stretch: Floats
    """Per input: one over the surface's length scale."""
    amplitudes: Floats
    """Per feature of `Curves`: the standard deviation of its coefficient."""
    matern: Floats
    """The surface's variance at Matérn smoothness 1/2, 3/2 and 5/2."""
    group: float
    noise: float

    def surface(self, distance: Floats, decay: Floats) -> Floats:
        """`decay` is `exp(−distance)`, which the three smoothnesses share."""
        _, middling, smooth = self.matern
        covariance = distance * (smooth / 3)
        covariance += middling + smooth
        covariance *= distance
        covariance += self.matern.sum()
        covariance *= decay
        return covariance

    def between(self, X: Floats, others: Floats) -> Floats:
        """The surface's covariance between two sets of rows."""
        distance = distances(X * self.stretch, others * self.stretch)
        return self.surface(distance, np.exp(-distance))

    def of_readings(
        self, surface: Floats, features: Floats, groups: Ints, counts: Floats | float = 1.0
    ) -> Floats:
        """Add the other parts to `surface`, in place. Counting a row twice halves its noise."""
        weighted = np.column_stack([features * self.amplitudes, np.ones(len(features))])
        surface += weighted @ weighted.T
        np.add(surface, self.group, out=surface, where=groups[:, None] == groups)
        surface.flat[:: len(surface) + 1] += self.noise / counts + _JITTER
        return surface
