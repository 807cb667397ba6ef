"""What is known of a site before it has records. No slow library is imported here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prior:
    """A median law, `K·(D/Q^scaling)^−b` in metres and kilograms, and how sites differ from it.

    D is the distance, and Q is the charge per delay.

    Parameters
    ----------
    K, b, scaling, unit
        The constants of that law, and the unit of the reading and of K.
    ceiling
        K and b of the line along the top of published data. It is a floor on the upper bound that
        the prior gives a new site.
    typical_scaled_distance, level_sd
        A scaled distance, and the sd between sites of the log of the median reading there.
    b_sd, charge_sd
        The sd between sites of b, and the sd of the charge's exponent about `b·scaling`.
    scatter
        The sd of the log of one reading about a site's own law.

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
    level_sd: float = 1.0
    b_sd: float = 0.35
    charge_sd: float = 0.1
    scatter: float = 0.55


VIBRATION = Prior(700, 1.55, 1 / 2, "mm/s", ceiling=(4322, 1.6))
"""The law lies between AS 2187.2's median and Oriard's lower bound. The ceiling is Oriard's line
for heavily confined blasts."""

AIRBLAST = Prior(
    0.9,
    0.72,
    1 / 3,
    "kPa",
    ceiling=(18.0, 0.966),
    typical_scaled_distance=60.0,
    b_sd=0.25,
    scatter=0.9,
)
"""The law follows USBM RI 8485. The ceiling is that report's line for the front of a quarry face,
raised to its 95th percentile by adding 1.645 × 8.4 dB."""
