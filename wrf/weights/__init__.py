"""Weights for a forest's trees: the published fitness, and the ways to minimise it."""

from wrf.choices import ITERATIONS, SWARM_SIZE
from wrf.weights.methods import (
    FORMULAS,
    PATIENCE,
    SWARMS,
    Method,
    error,
    fitness,
    generation_fitness,
    normalise,
    residual_gram,
    solve,
    solve_gram,
    spread,
    swarm_of,
)

__all__ = [
    "FORMULAS",
    "ITERATIONS",
    "PATIENCE",
    "SWARMS",
    "SWARM_SIZE",
    "Method",
    "error",
    "fitness",
    "generation_fitness",
    "normalise",
    "residual_gram",
    "solve",
    "solve_gram",
    "spread",
    "swarm_of",
]
