"""What is known of a site before it has records. Nothing heavy is imported here."""

from dataclasses import dataclass

ASSUMED_FREQUENCY = 4.0


@dataclass(frozen=True)
class Prior:
    """A median law, `K·(D/Q^scaling)^−b` in metres and kilograms, and how far sites stray from it.

    Each doubt is a standard deviation, in natural logarithms where it is of a reading.
    """

    K: float
    b: float
    scaling: float
    unit: str
    """Of K."""
    ceiling: tuple[float, float]
    """K and b of a published line that hardly any reading exceeds."""
    typical_scaled_distance: float = 20.0
    level_doubt: float = 1.0
    """Of the median reading at that scaled distance."""
    b_doubt: float = 0.35
    charge_doubt: float = 0.1
    """Of the part of the charge's exponent that the scaling does not explain."""
    scatter: float = 0.55
    """Of one reading about a site's own law."""


VIBRATION = Prior(700, 1.55, 1 / 2, "mm/s", ceiling=(4322, 1.6))
"""Between AS 2187.2's median and Oriard's low bound. The ceiling is his, for heavy confinement."""

AIRBLAST = Prior(0.9, 0.72, 1 / 3, "kPa", (18.0, 0.966), 60.0, b_doubt=0.25, scatter=0.9)
"""After USBM RI 8485. The ceiling is its line in front of a quarry face, plus 1.645 × 8.4 dB."""
