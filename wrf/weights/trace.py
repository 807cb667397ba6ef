"""How a swarm of the caller's own behaves, by which an edit to it is noticed."""

import numpy as np

from wrf.choices import ITERATIONS, SWARM_SIZE
from wrf.data.arrays import Floats
from wrf.swarms import Swarm
from wrf.weights.methods import generation_fitness

_PROBE_TREES = 12


def swarm_trace(kind: type[Swarm], size: int = SWARM_SIZE, iterations: int = ITERATIONS) -> Floats:
    """A swarm's progress on a fixed problem over a whole schedule, and where its agents end."""
    errors = np.random.default_rng(0).normal(size=(2 * _PROBE_TREES, _PROBE_TREES))
    swarm = kind(_PROBE_TREES, size, iterations, 0)
    swarm.run(generation_fitness(np.cov(errors.T), 0.08), iterations)
    return np.append(swarm.history, swarm.positions).astype(np.float32)
