"""Optuna samplers over the swarms, for any single objective."""

from wrf.samplers.swarm_samplers import (
    LEG_HISTORY,
    SAMPLERS,
    FireflySampler,
    GWOSampler,
    SwarmSampler,
    TSASampler,
    WOASampler,
)

__all__ = [
    "LEG_HISTORY",
    "SAMPLERS",
    "FireflySampler",
    "GWOSampler",
    "SwarmSampler",
    "TSASampler",
    "WOASampler",
]
