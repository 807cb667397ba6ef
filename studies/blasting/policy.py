"""The safety rules: all that makes an answer more cautious than the site model, each with why.

A rule's constants are here and nowhere else. Its name is that of its constant or its function, so
a search for the name finds where it is applied. Readings, distances and charges are in logarithms.
"""

import numpy as np

from studies.blasting.site_model import causes
from studies.blasting.site_model.model import LEAST_EXPONENT, Outlook, SiteModel
from wrf.data.arrays import Floats

# How much confidence the records support

FEWEST_WITHOUT_PRIOR = 5
"""Blasts, for a model of format 1. No published figures stand behind it."""


def highest_confidence(blasts: int, has_prior: bool) -> float:
    """Lognormal scatter is trusted to one blast in 100, or in five times as many as recorded."""
    if not has_prior:
        return 1 - 1 / (5 * blasts) if blasts >= FEWEST_WITHOUT_PRIOR else 0.0
    return 1 - 1 / max(100, 5 * blasts)


# Beyond the records

_BEND_REACH = 0.5


def beyond_the_records(model: SiteModel, shots: Floats, outlook: Outlook) -> Floats:
    """What is added to a bound, since a shape that was fitted to the records may end with them.

    Past the recorded charges, the more cautious of the site's exponent and the scaling's holds.
    Nearer or larger than any recorded shot, a bend that lowers the readings gives way to the law.
    """
    b, of_charge = model.exponents
    scaled = max(b * model.shots.prior.scaling, LEAST_EXPONENT)
    past = shots[:, 1] - shots[:, 1].clip(model.shots.least[1], model.shots.most[1])
    straight = np.minimum(model.shots.overshoot(shots) / _BEND_REACH, 1)
    unbent = straight * np.maximum(-outlook.forecast.effects[causes.BEND], 0)
    return np.maximum((scaled - max(of_charge, LEAST_EXPONENT)) * past, 0) + unbent


# When an answer carries a caution

CLEAR_RISE = np.log(1.35)
"""Of the latest blasts. A rise is followed at once, but its size is still poorly known."""
LOUD_GROUND = np.log(1.5)
"""Of a location. The model draws it towards the rest, so it may be louder than it is taken for."""
FEW_BLASTS = 10
"""With fewer, the answer leans on published figures."""
FEW_READINGS = 5
"""At the location that governs. With fewer, its ground is mostly a guess."""
FEWEST_TO_SHOW_A_SLIP = 3
"""Blasts. With fewer, a mistyped charge cannot be seen, so every answer shows its rows."""
