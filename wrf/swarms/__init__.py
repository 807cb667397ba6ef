"""Swarm searches of the unit box: ask for a generation, tell its values, lowest is best."""

from wrf.swarms.firefly import Firefly
from wrf.swarms.gwo import GWO
from wrf.swarms.swarm import Fitness, Swarm
from wrf.swarms.tsa import TSA
from wrf.swarms.woa import WOA

__all__ = ["GWO", "TSA", "WOA", "Firefly", "Fitness", "Swarm"]
