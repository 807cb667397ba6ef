"""Weights for a forest's trees: the published fitness, and the ways to minimise it."""

from wrf.weights.methods import (
    ITERATIONS,
    PATIENCE,
    RULES,
    SWARM_SIZE,
    SWARMS,
    error,
    fitness,
    generation_fitness,
    normalise,
    residual_gram,
    solve,
    solve_gram,
    spread,
)

__all__ = [
    "ITERATIONS",
    "PATIENCE",
    "RULES",
    "SWARMS",
    "SWARM_SIZE",
    "error",
    "fitness",
    "generation_fitness",
    "normalise",
    "residual_gram",
    "solve",
    "solve_gram",
    "spread",
]
