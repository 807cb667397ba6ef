"""What is known of a site before it has records. Nothing heavy is imported here."""

from dataclasses import dataclass

ASSUMED_FREQUENCY = 4.0


@dataclass(frozen=True)
class Prior:
    """A median law, `K·(D/Q^scaling)^−b` in metres and kilograms, and how far sites stray from it.

    Each doubt is a standard deviation, in natural logarithms where it is of a reading.

    Parameters
    ----------
    K, b, scaling, unit
        The law, and the unit of K.
    ceiling
        K and b of a published line that hardly any reading exceeds.
    typical_scaled_distance, level_doubt
        A scaled distance, and the doubt about the median reading there.
    b_doubt, charge_doubt
        The doubts about b, and about the part of the charge's exponent that the scaling does not
        explain.
    scatter
        Of one reading about a site's own law.

    Examples
    --------
    >>> from studies.blasting import new_site
    >>> soft_rock = Prior(500, 1.5, 1 / 2, "mm/s", ceiling=(4322, 1.6))
    >>> new_site(prior=soft_rock).line.b
    1.5
    """

    K: float
    b: float
    scaling: float
    unit: str
    ceiling: tuple[float, float]
    typical_scaled_distance: float = 20.0
    level_doubt: float = 1.0
    b_doubt: float = 0.35
    charge_doubt: float = 0.1
    scatter: float = 0.55


VIBRATION = Prior(700, 1.55, 1 / 2, "mm/s", ceiling=(4322, 1.6))
"""Between AS 2187.2's median and Oriard's low bound. The ceiling is his, for heavy confinement."""

AIRBLAST = Prior(0.9, 0.72, 1 / 3, "kPa", (18.0, 0.966), 60.0, b_doubt=0.25, scatter=0.9)
"""After USBM RI 8485. The ceiling is its line in front of a quarry face, plus 1.645 × 8.4 dB."""
