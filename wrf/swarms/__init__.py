"""Swarm searches of the unit box: ask for a generation, tell its values, lowest is best."""

from wrf.swarms.firefly import Firefly, ImprovedFirefly
from wrf.swarms.gwo import GWO, ImprovedGWO
from wrf.swarms.swarm import Fitness, Swarm
from wrf.swarms.tsa import TSA, ImprovedTSA
from wrf.swarms.woa import WOA, ImprovedWOA

BY_RULES: dict[str, dict[str, type[Swarm]]] = {
    "published": {"gwo": GWO, "woa": WOA, "tsa": TSA, "firefly": Firefly},
    "improved": {
        "gwo": ImprovedGWO,
        "woa": ImprovedWOA,
        "tsa": ImprovedTSA,
        "firefly": ImprovedFirefly,
    },
}
"""Rules → name → swarm."""

__all__ = [
    "BY_RULES",
    "GWO",
    "TSA",
    "WOA",
    "Firefly",
    "Fitness",
    "ImprovedFirefly",
    "ImprovedGWO",
    "ImprovedTSA",
    "ImprovedWOA",
    "Swarm",
]
