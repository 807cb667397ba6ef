"""Random numbers that cost nothing to draw."""

import math
from collections.abc import Callable

import numpy as np

from wrf.data.arrays import Floats

_PLACES = 2**14
_OFFSETS_AT_ONCE = 256


class Noise:
    """Windows, at random places, on one long table of independent draws.

    Fresh draws for every agent and dimension would take most of a generation's time.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        shape: tuple[int, ...],
        formula: Callable[..., Floats],
        uniforms: int = 1,
    ) -> None:
        """Each draw is `formula` of that many uniform numbers in [0, 1)."""
        self._rng, self._shape, self._count = rng, shape, math.prod(shape)
        self._table = formula(*rng.random((uniforms, self._count + _PLACES), dtype=np.float32))
        self._offsets: list[int] = []

    def draw(self) -> Floats:
        """A view, which must not be written to."""
        if not self._offsets:
            self._offsets = self._rng.integers(_PLACES, size=_OFFSETS_AT_ONCE).tolist()
        start = self._offsets.pop()
        return self._table[start : start + self._count].reshape(self._shape)
