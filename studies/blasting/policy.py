"""The safety rules: all that makes an answer more cautious than the site model, each with why.

A rule's constants are here and nowhere else. Its name is that of its constant or its function, so
a search for the name finds where it is applied. Readings, distances and charges are in logarithms.
"""

import numpy as np

from studies.blasting.model import terms as causes
from studies.blasting.model.site_model import LEAST_EXPONENT, Outlook, SiteModel
from wrf.typing import Bools, Floats
from wrf.uncertainty.outliers import Gap

# How much confidence the records support

FEWEST_WITHOUT_PRIOR = 5
"""Blasts, for a model of format 1. No published figures stand behind it."""


def highest_confidence(blasts: int, has_prior: bool) -> float:
    """Lognormal scatter is trusted to one blast in 100, or in five times as many as recorded."""
    if not has_prior:
        return 1 - 1 / (5 * blasts) if blasts >= FEWEST_WITHOUT_PRIOR else 0.0
    return 1 - 1 / max(100, 5 * blasts)


# Slips in the sheet

FAR_FROM_THE_LAW = Gap(sds=3.2, least=np.log(3), suspect_share=0.65)
"""A row or a blast this far below the law is left out, since believing it would allow too much.
One sound row in 1,500 lies lower. One as far above is named, but counts, since it may be true."""
ODD_CHARGE = np.log(2.5)
"""A charge this much over every other blast's already looks mistyped, so less of a gap will do."""
MANY_SLIPS = 0.1
"""A larger share of low rows is no slip of the pen. Leaving them out may have made up the law, so
the records must bear it out with them too."""
FEWEST_ROWS_TO_CONTRADICT = 5
"""With this many, readings that do not fall with distance or rise with charge get no charge. The
prior fills in what few records leave open, but must not overrule what they show."""

# Time only makes an answer more cautious
#
# The bound is the highest of several models' (`fits.Screened`). The first ignores the order of the
# rows, so a quiet spell earns only its weight among them. Another follows the blasts in time, so a
# rise at one place or all counts at once. It is not fitted if the order says nothing of time. Only
# a lasting change that the user declares gives the latest blasts a lower level of their own.

SHORTEST_SPELL, FEWEST_BESIDE_A_SPELL, LONGEST_SPELL = 2, 5, 0.75
"""In blasts, and as a share of them. A longer one is the site's norm, and the rest were loud."""
MORE_FOR_ONE_LOCATION = 0.3
"""Of `sudden_quiet`, for a monitor that may have come loose, since there are several to try."""
_QUIETER, _USUAL_DRIFT = np.log(1.5), 0.1


def sudden_quiet(shifts: Floats, errors: Floats, heavier: Floats, is_latest: Bools) -> Floats:
    """Above 0 for a run of blasts that may be a slip. The answer is no higher than without it.

    `shifts` are of their readings, with standard `errors`, and `heavier` is Student's t of their
    charges. Charges in pounds are heavier than the rest, and so need less evidence. Real sites have
    quiet spells that pass, so one that is over counts only if its charges are clearly heavier.
    """
    scores = shifts / np.hypot(errors, _USUAL_DRIFT)
    evidence = 0.4 * heavier.clip(0, 3) - scores - np.where(is_latest, 3.0, 3.6)
    return np.where((shifts < -_QUIETER) & (is_latest | (heavier > 2)), evidence, -np.inf)


# Whatever a question leaves open is taken at its worst (`site_bound`)
#
# A place that is not named, or was never monitored, gets the worst location and new ground, since
# neighbouring buildings differ as much as distant ones. A name that may be another's gets the worse
# of the two. A blast whose kind is not given gets the worst kind.

PARTING = 0.02
"""The p-value under which a column of a few words is taken to part the blasts into kinds, though
its heading does not say so. It may be known only after the shot, so it may only lower an answer:
the bound is for its worst kind, and no lower than without it, until the user confirms it."""
SAME_SPOT = 3.0
"""In metres. A monitor with no name is a building's own only this near. One with another name is
never, unless the user says so."""

# The first blasts

MEASURED_BEFORE_FREE_STEPS = 3
STEP_UP = np.log(2)
"""Until that many blasts have a measured reading, an answer is at most this much over the larger of
a new site's answer and the largest charge fired. One quiet blast may be luck, or a dead monitor."""

# Where the shot is

ASTRAY = 200.0
"""In metres. A shot that far from every recorded one is outside the records."""
REACH_OF_A_NEW_SITE = 1500.0
"""In metres: how far a site is taken to reach, before it has records."""


def is_nowhere_near(gap: float, nearest_receptor: float, reach: float) -> bool:
    """Whether a shot's place may be mistyped, which would put it far from every receptor.

    `gap` is from the nearest recorded shot, and ∞ if none has a place. `reach` is the farthest
    distance on record.
    """
    return gap > reach if np.isfinite(gap) else nearest_receptor > 2 * reach


def are_stray(distances: Floats, swapped: Floats, reach: float) -> Bools:
    """Which receptors may have a mistyped coordinate, and so would never govern.

    `swapped` is the distance of each with its easting and northing the other way round.
    """
    usual = max(reach, distances.min())
    return (distances > 8 * usual) | ((distances > 2 * reach) & (swapped < reach))


def are_past_their_monitors(distances: Floats, gap: float, reach: float) -> Bools:
    """Which monitored receptors are too far from a shot that is `gap` from a recorded one."""
    return distances > 2 * reach + gap


def is_past_its_place(written: Floats, by_coordinates: Floats) -> Bools:
    """Which planned distances, in metres, are too long to be only rounded or a slant."""
    return written > 1.1 * by_coordinates + 30


def is_odd_level(rise: float, steepest: float) -> bool:
    """Whether a shot's level may be mistyped, or on another datum, which would put it far below.

    `rise` is the least to any receptor and `steepest` the most on record, or ∞, in metres.
    """
    return rise > (1.5 * steepest + 5 if np.isfinite(steepest) else 100)


def has_stray_level(rise: float, least: float, steepest: float) -> bool:
    """Whether one receptor's level may be mistyped, since the `least` rise is so much smaller."""
    return is_odd_level(rise, steepest) and rise > 2 * least + 30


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


# When a check says that the limits are met (`compliance`)
#
# Every row of the period that has, or may have, a limit must be judged, and each receptor that is
# usually monitored must be measured at every blast. A row that a decision leaves out is not judged.

USUALLY_MONITORED, USUALLY_OF_LATE = 0.5, 0.75
"""The share of all the blasts at which it was measured; or of the period's, or of the few before.
Among a few blasts, a roving monitor would often reach half by chance."""
FEWEST_TO_SHOW_A_HABIT, BLASTS_OF_LATE = 4, 10
FAR_BELOW_EXPECTED = 3.75
"""In standard deviations. One true reading in 11,000 is so low, but most in the wrong unit are."""
