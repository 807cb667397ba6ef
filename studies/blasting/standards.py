"""Published limits on ground vibration. docs/charge.md says where each was read."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

ASSUMED_FREQUENCY = 4.0


@dataclass(frozen=True)
class Standard:
    source: str
    unit: str
    by_frequency: Callable[[float], float] | None = None
    by_distance: tuple[tuple[float, float], ...] = ()
    """Steps of (feet beyond which it applies, limit)."""


def _ri_8507(plateau: float, hertz: float) -> float:
    return min(2.0, 2 * math.pi * hertz * 0.030, max(plateau, 2 * math.pi * hertz * 0.008))


def _din_4150(limits: tuple[float, ...], hertz: float) -> float:
    at_10, at_50, at_100 = limits
    to_50, to_100 = min(max(hertz - 10, 0) / 40, 1), min(max(hertz - 50, 0) / 50, 1)
    return at_10 + to_50 * (at_50 - at_10) + to_100 * (at_100 - at_50)


def _dgms(limits: tuple[float, ...], hertz: float) -> float:
    return limits[(hertz >= 8) + (hertz > 25)]


_RI, _DIN, _DGMS = "USBM RI 8507", "DIN 4150-3, at the foundation", "DGMS Circular 7 of 1997"

STANDARDS = {
    "osmre": Standard("30 CFR 816.67", "in/s", by_distance=((0, 1.25), (300, 1.0), (5000, 0.75))),
    "usbm-plaster": Standard(f"{_RI}, plaster", "in/s", partial(_ri_8507, 0.5)),
    "usbm-drywall": Standard(f"{_RI}, drywall", "in/s", partial(_ri_8507, 0.75)),
    "din-commercial": Standard(f"{_DIN}, commercial", "mm/s", partial(_din_4150, (20, 40, 50))),
    "din-dwelling": Standard(f"{_DIN}, dwellings", "mm/s", partial(_din_4150, (5, 15, 20))),
    "din-sensitive": Standard(f"{_DIN}, sensitive", "mm/s", partial(_din_4150, (3, 8, 10))),
    "dgms-industrial": Standard(f"{_DGMS}, industrial", "mm/s", partial(_dgms, (10, 20, 25))),
    "dgms-house": Standard(f"{_DGMS}, houses", "mm/s", partial(_dgms, (5, 10, 15))),
    "dgms-sensitive": Standard(f"{_DGMS}, sensitive", "mm/s", partial(_dgms, (2, 5, 10))),
    "as2187-sensitive": Standard(
        "AS 2187.2, sensitive sites: the vector sum, for 95% of blasts, and never over 10 mm/s",
        "mm/s",
        by_distance=((0, 5.0),),
    ),
}
