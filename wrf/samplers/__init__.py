"""Optuna samplers over the swarms, for any single objective."""

from wrf.samplers.swarm_samplers import (
    SAMPLERS,
    FireflySampler,
    GWOSampler,
    SwarmSampler,
    TSASampler,
    WOASampler,
)

__all__ = [
    "SAMPLERS",
    "FireflySampler",
    "GWOSampler",
    "SwarmSampler",
    "TSASampler",
    "WOASampler",
]
