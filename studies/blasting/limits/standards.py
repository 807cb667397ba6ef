"""Published limits. docs/limits.md says how well each figure is verified.

This module imports no slow library, since `--help` lists these names.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path

from studies.blasting.reading.headings import is_of_airblast

REQUIRED_SHARE_OF_BLASTS = 0.95
"""The share of each year's blasts that must meet a standard's lower limit, where it has one."""
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xls", ".ods")

LimitPoints = tuple[tuple[float, float], ...]
"""Pairs of (frequency or distance, limit), in ascending order of the first."""


@dataclass(frozen=True)
class Standard:
    """A published limit, by frequency or by distance. It is for vibration or for airblast.

    Each limit on vibration is applied to the largest component.
    """

    source: str
    unit: str
    by_frequency: Callable[[float], float] | None = None
    """The limit at a frequency in Hz. It never falls as the frequency rises."""
    by_distance: LimitPoints = ()
    """Steps of (feet beyond which it applies, limit)."""
    for_most_blasts: float | None = None
    """A second, lower limit, which a share of each year's blasts must meet: see
    `REQUIRED_SHARE_OF_BLASTS`."""
    limit_if_weighted: float | None = None
    """The flat limit on a reading that the instrument has weighted by frequency already."""
    condition: str | None = None
    """A sentence on what must hold for the limit to apply."""


def interpolate(points: LimitPoints, hertz: float, in_logs: bool = False) -> float:
    """Interpolate between (frequency, limit) points, linearly or else on log-log axes.

    The limit is constant beyond the first and the last point. At a step, the lower limit applies.
    """
    if limits_at_hertz := [limit for frequency, limit in points if frequency == hertz]:
        return min(limits_at_hertz)
    for (left_hz, left_limit), (right_hz, right_limit) in pairwise(points):
        if left_hz < hertz < right_hz and in_logs:
            fraction = math.log(hertz / left_hz, right_hz / left_hz)
            return left_limit * (right_limit / left_limit) ** fraction
        if left_hz < hertz < right_hz:
            limit_change = right_limit - left_limit
            return left_limit + limit_change * (hertz - left_hz) / (right_hz - left_hz)
    return points[0][1] if hertz < points[0][0] else points[-1][1]


def _velocity(displacement: float, hertz: float) -> float:
    """The peak velocity of a sine wave with this peak displacement."""
    return 2 * math.pi * hertz * displacement


def _ri_8507(plateau: float, hertz: float) -> float:
    """The USBM curve, in in/s. As the frequency rises, it follows a displacement of 0.030 in, then
    the velocity `plateau`, then a displacement of 0.008 in, and then 2 in/s.
    """
    return min(2.0, _velocity(0.030, hertz), max(plateau, _velocity(0.008, hertz)))


def _din_4150(*limits: float) -> Callable[[float], float]:
    """The curve through the `limits` at 10, 50 and 100 Hz."""
    return partial(interpolate, tuple(zip((10, 50, 100), limits, strict=True)))


def _dgms(limits: tuple[float, ...], hertz: float) -> float:
    """The limit of India's Directorate General of Mines Safety, which has three bands."""
    under_8_hz, up_to_25_hz, over_25_hz = limits
    return under_8_hz if hertz < 8 else up_to_25_hz if hertz <= 25 else over_25_hz


def _capped_under_4_hz(points: LimitPoints, hertz: float, in_logs: bool = False) -> float:
    """The curve through `points`, in mm/s, capped under 4 Hz at 0.6 mm of displacement."""
    limit = interpolate(points, hertz, in_logs)
    return min(limit, _velocity(0.6, hertz)) if hertz < 4 else limit


def _france(hertz: float) -> float:
    """10 mm/s divided by the French weighting at this frequency."""
    weight_by_hertz = ((1, 5), (5, 1), (30, 1), (80, 3 / 8))
    return 10 / interpolate(weight_by_hertz, hertz, in_logs=True)


def _flat(source: str, unit: str, limit: float, for_most_blasts: float | None = None) -> Standard:
    """A standard whose limit is the same at any frequency and distance."""
    return Standard(source, unit, by_distance=((0, limit),), for_most_blasts=for_most_blasts)


_USBM = "USBM RI 8507"
_DIN = "DIN 4150-3, at the foundation"
_DGMS = "DGMS Circular 7 of 1997"
_AS = "AS 2187.2"
_BS = "BS 7385-2"
_CFR = "30 CFR 816.67"
_ARRETE = "the French arrêté of 22 September 1994"
_ANZEC_NOTE = " (ANZEC has the same numbers, but may mean the vector sum)"
_OSMRE_CONDITION = (
    "The limit osmre holds only for a blast that a seismograph records. For any other, the "
    "scaled-distance rule caps the charge."
)
_HOUSE_CURVE = ((4, 15), (15, 20), (40, 50))
"""The (Hz, mm/s) points for houses, which BS 7385-2 and NBR 9653 share."""

STANDARDS = {
    "osmre": Standard(
        _CFR, "in/s", by_distance=((0, 1.25), (300, 1.0), (5000, 0.75)), condition=_OSMRE_CONDITION
    ),
    "usbm-plaster": Standard(f"{_USBM}, plaster", "in/s", partial(_ri_8507, 0.5)),
    "usbm-drywall": Standard(f"{_USBM}, drywall", "in/s", partial(_ri_8507, 0.75)),
    "din-commercial": Standard(f"{_DIN}, commercial", "mm/s", _din_4150(20, 40, 50)),
    "din-dwelling": Standard(f"{_DIN}, dwellings", "mm/s", _din_4150(5, 15, 20)),
    "din-sensitive": Standard(f"{_DIN}, sensitive", "mm/s", _din_4150(3, 8, 10)),
    "dgms-industrial": Standard(f"{_DGMS}, industrial", "mm/s", partial(_dgms, (10, 20, 25))),
    "dgms-house": Standard(f"{_DGMS}, houses", "mm/s", partial(_dgms, (5, 10, 15))),
    "dgms-sensitive": Standard(f"{_DGMS}, sensitive", "mm/s", partial(_dgms, (2, 5, 10))),
    "as2187-sensitive": _flat(
        f"{_AS}, sensitive sites{_ANZEC_NOTE}", "mm/s", 10, for_most_blasts=5
    ),
    "as2187-short": _flat(f"{_AS}, short work at sensitive sites", "mm/s", 10),
    "as2187-occupied": _flat(f"{_AS}, occupied sites that are not sensitive", "mm/s", 25),
    "bs7385-framed": Standard(
        f"{_BS}, framed buildings", "mm/s", partial(_capped_under_4_hz, ((4, 50),))
    ),
    "bs7385-house": Standard(
        f"{_BS}, houses", "mm/s", partial(_capped_under_4_hz, _HOUSE_CURVE, in_logs=True)
    ),
    "nbr9653": Standard("NBR 9653:2018", "mm/s", partial(_capped_under_4_hz, _HOUSE_CURVE)),
    "france-1994": Standard(_ARRETE, "mm/s", _france, limit_if_weighted=10),
    "osmre-0.1hz": _flat(f"{_CFR}(b), a microphone flat to 0.1 Hz", "dB", 134),
    "osmre-2hz": _flat(f"{_CFR}(b), a microphone flat to 2 Hz", "dB", 133),
    "osmre-6hz": _flat(f"{_CFR}(b), a microphone flat to 6 Hz", "dB", 129),
    "as2187-air-sensitive": _flat(f"{_AS}, sensitive sites", "dB", 120, for_most_blasts=115),
    "as2187-air-short": _flat(
        f"{_AS}, short work at sensitive sites", "dB", 125, for_most_blasts=120
    ),
    "as2187-air-occupied": _flat(f"{_AS}, occupied sites that are not sensitive", "dB", 125),
}


def names_of_standards(airblast: bool) -> list[str]:
    return [name for name, each in STANDARDS.items() if is_of_airblast(each.unit) == airblast]


def path_or_text(text: str, folder: Path = Path()) -> str | Path:
    """A path in `folder` if the text names a table's file, and otherwise the text itself."""
    return folder / text if text.lower().endswith(_TABLE_SUFFIXES) else text
