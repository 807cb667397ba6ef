"""The safety rules of blasting: when an answer is made more cautious, questioned or refused.

Each rule is a constant or a function here, with its reason. Search for its name to find where it
is applied. A constant named `LOG_…` is the natural logarithm of a ratio. *Quiet* and *loud* mean
giving low and high readings. A *receptor* is a place that has a limit.
No slow library is imported here.
"""

from __future__ import annotations

from math import isfinite, log
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wrf.typing import Bools, Floats

# How much confidence the records support


def highest_confidence(blast_count: int) -> float:
    """The highest confidence at which the lognormal tail is trusted.

    With n blasts it is 1 − 1/(5n), but never under the 0.99 that the prior alone supports.
    """
    return max(0.99, 1 - 1 / (5 * blast_count)) if blast_count else 0.99


# Mistakes in the sheet

CRATER = 0.3
"""The scaled distance, in m/√kg, within which the rock is broken and thrown. A reading of ordinary
size from so near is a mistake, and would flatten the law."""
OUTLIER_SDS = 3.2
"""A row or a blast that lies this many standard deviations below the law is left out, since it
would allow too much charge. One correct row in 1,500 lies so low. A row equally far above the law
is reported but used, as it may be true."""
LOG_OUTLIER_RATIO = log(3)
"""An outlier must also differ from the law by this factor, however small the scatter is."""
LOG_SUSPECT_CHARGE_RATIO = log(2.5)
"""A charge that is this factor over every other blast's is a suspected typo."""
SUSPECT_GAP_FRACTION = 0.65
"""A row with a suspected typo in its charge is an outlier at this fraction of the gap below the
law that other rows need."""
MANY_OUTLIERS_SHARE = 0.1
"""If a larger share of the rows is left out, from more than one blast, the law may be an artefact
of leaving them out. The records must then support a law with the outliers included too."""
MIN_EXPONENT_FRACTION = 1 / 3
"""No charge is given if the fitted exponent of distance or of charge is clearly less than this
fraction of the prior's, and may be zero. The prior must not overrule the records. The exceptions
are a charge's exponent above zero, and a lack of fall with distance that fixed monitors explain."""
FEWEST_ROWS_TO_CONTRADICT = 5
"""With fewer rows, the fitted exponents are not tested against the prior's."""

# A quiet spell, which is a run of consecutive blasts that read low, never raises the charge
#
# The bound is the highest of several models' bounds, which `fitting` fits. The first model ignores
# the order of the blasts, so recent quiet blasts count no more than any others. Another follows the
# blasts in time, so a rise counts at once. A sudden quiet spell may be charges in pounds or a loose
# geophone, so further models leave it out. Only a lasting change that the user declares lets the
# latest blasts count as lower than the earlier ones.

MIN_SPELL_BLASTS = 2
"""The fewest blasts in a spell."""
MIN_LOCAL_SPELL_BLASTS = 3
"""Two low readings at one location are often chance. A local spell must also be ongoing."""
MIN_BLASTS_OUTSIDE_SPELL = 5
"""The fewest blasts outside a spell, with which to compare it."""
MAX_SPELL_SHARE = 0.75
"""A run of more than this fraction of all the blasts is the site's norm, and no spell."""
LOG_SPELL_DROP = log(1.5)
"""A spell reads lower than the other blasts by at least this factor."""
USUAL_DRIFT_SD = 0.1
"""The sd of a site's usual drift, in logs. It adds in quadrature to a spell's standard error."""
CURRENT_SPELL_SCORE = 3.0
"""The z-score that a spell needs if it includes the latest blast."""
PAST_SPELL_SCORE = 3.6
"""The z-score that a spell needs if it has ended. It is higher, since more such runs are tested."""
EXTRA_SCORE_AT_ONE_LOCATION = 0.3
"""Added to the z-score that a spell at a single location needs, since each location is tested."""
SCORE_PER_CHARGE_T = 0.4
"""Charges written in pounds look heavier than the rest. So the t statistic of a spell's charges
against the other blasts' is multiplied by this and added to the spell's z-score."""
MAX_CHARGE_T = 3
"""That t statistic counts only up to this value."""
PAST_SPELL_CHARGE_T = 2.0
"""Real sites have quiet spells that end by themselves, so a spell that has ended counts only if the
t statistic of its charges is above this."""

# Whatever a question leaves open is taken at its worst (`upper_bound`)
#
# A place that is not named, or was never monitored, is answered as the worst location and as new
# ground, since neighbouring buildings differ as much as distant ones. A name that may be another
# spelling of a location gets the higher of the two bounds. A blast whose kind (production,
# presplit and so on) is not given gets the worst kind.

KIND_P_VALUE = 0.02
"""A column with few distinct values counts as the kind of blast if its effect on the readings has a
p-value under this. Its value may be known only after the shot. So until the user confirms the
column, the bound is for the worst kind, and no lower than the bound without the column."""
SAME_SPOT = 3.0
"""In metres. In a plan, a receptor this near to a monitor counts as monitored if the records name
no locations. If they do, the receptor must have the location's name, or the user must say so."""
ASSUMED_FREQUENCY = 4.0
"""In Hz, for a limit that depends on a frequency that is unknown. Low frequencies are strictest."""

# The first blasts

LOG_STEP_UP = log(2)
"""At first, an allowed charge is at most this factor over the larger of a new site's answer and the
largest charge fired. One quiet blast may be luck, or a dead monitor."""
STEP_UP_BLASTS = 3
"""`LOG_STEP_UP` applies until this many blasts have an uncensored reading."""

# Beyond the records

CURVATURE_FADE_SPAN = 0.5
"""Curvature that is fitted to the law may not continue beyond the records. So for a shot nearer or
larger than any on record, curvature that lowers the readings fades out over this span, in logs.
Past the recorded charges, the charge's exponent is the fitted one or the scaled-distance law's,
whichever gives the higher bound."""

# Where the shot is. All these lengths are in metres.

FAR_FROM_RECORDED_SHOTS = 200.0
"""A shot this far from every recorded one is outside the records."""
REACH_OF_A_NEW_SITE = 1500.0
"""Takes the place of the longest recorded distance, at a site that has no records."""


def is_nowhere_near(shot_gap: float, receptor_gap: float, reach: float) -> bool:
    """Whether a shot's coordinates may be mistyped, which would put it far from every receptor.

    `shot_gap` is its distance from the nearest recorded shot, or ∞ if none has coordinates. `reach`
    is the longest distance on record, and `receptor_gap` is the distance to the nearest receptor.
    """
    return shot_gap > reach if isfinite(shot_gap) else receptor_gap > 2 * reach


def may_be_swapped(shot_gap: float, swapped_gap: float, reach: float) -> bool:
    """Whether a shot's easting and northing may be swapped, which on a local grid moves it little.

    `shot_gap` is its distance from the nearest recorded shot, and `swapped_gap` the same with the
    two exchanged. A gap under a tenth of `reach`, the longest distance on record, is ordinary.
    """
    return shot_gap > reach / 10 and swapped_gap < shot_gap / 3


def are_stray(distances: Floats, swapped_distances: Floats, reach: float) -> Bools:
    """Which receptors may have a mistyped coordinate, and so would never limit the charge.

    `swapped_distances` is each receptor's distance with its easting and northing exchanged. `reach`
    is the longest distance on record. The factors are wide, so few correct receptors are flagged.
    """
    usual_distance = max(reach, distances.min())
    look_swapped = (distances > 2 * reach) & (swapped_distances < reach)
    return look_swapped | (distances > 8 * usual_distance)


def is_too_far_to_be_monitored(distance: float, shot_gap: float, reach: float) -> bool:
    """Whether a monitored receptor lies far beyond any distance at which its monitor could stand.

    `shot_gap` is the shot's distance from the nearest one that the monitor recorded, or ∞ if that
    is unknown. `reach` is the monitor's longest distance, so it is at most `reach + shot_gap` away.
    """
    return distance > 2 * reach + (shot_gap if isfinite(shot_gap) else 0)


def is_near_field(distance: float, others_distance: float, share_over_limit: float) -> bool:
    """Whether a monitor is evidently there to study the blasts, and not to protect a place.

    Its usual `distance` is under half of the other monitors', and it has often read over the
    receptors' strictest limit.
    """
    return distance < others_distance / 2 and share_over_limit > 0.25


def exceeds_coordinates(written_distances: Floats, coordinate_distances: Floats) -> Bools:
    """Which written distances exceed their coordinates' by more than a slope or rounding could."""
    return written_distances > 1.1 * coordinate_distances + 30


def is_odd_elevation(height_gap: float, max_recorded_gap: float) -> bool:
    """Whether a shot's elevation may be mistyped or on another datum, which lengthens distances.

    `height_gap` is its least difference in elevation from any receptor. `max_recorded_gap` is the
    largest such difference on record, or ∞ if the records have no elevations.
    """
    return height_gap > (1.5 * max_recorded_gap + 5 if isfinite(max_recorded_gap) else 100)


def has_stray_elevation(height_gap: float, min_height_gap: float, max_recorded_gap: float) -> bool:
    """Whether one receptor's elevation may be mistyped.

    `height_gap` is its difference in elevation from the shot. `min_height_gap` is the least such
    difference of any receptor, and `max_recorded_gap` is the largest on record.
    """
    return is_odd_elevation(height_gap, max_recorded_gap) and height_gap > 2 * min_height_gap + 30


# When an answer carries a caution

LOG_CLEAR_RISE = log(1.35)
"""The latest blasts have clearly risen if they read higher than usual by this factor. The bound
follows such a rise, but its size is poorly known."""
LOG_LOUD_GROUND_RATIO = log(1.5)
"""A location's ground is loud if it reads over the site's law by this factor. The model shrinks
that estimate, so the bound there may be too low."""
FEW_BLASTS = 10
"""With fewer blasts, the answer leans on published figures."""
FEW_READINGS = 5
"""With fewer readings at the location that governs, its ground is mostly a guess."""
FEWEST_TO_SHOW_A_MISTAKE = 3
"""With fewer blasts, a mistyped charge cannot be seen, so every answer quotes the records.
Likewise, no outliers are sought if fewer rows than this are above the monitors' trigger level."""

# When a check says that the limits are met (`check`)
#
# Every row of the period that has, or may have, a limit must be judged, and each receptor that is
# usually monitored must be measured at every blast. A row that a decision leaves out is not judged.

USUALLY_MONITORED = 0.5
"""A receptor is usually monitored if it was measured at this fraction of all the blasts."""
USUALLY_MONITORED_RECENTLY = 0.75
"""A receptor is also usually monitored if it was measured at this fraction of the period's blasts,
or of the blasts just before it. Among so few blasts, a half is often reached by chance."""
FEWEST_RECENT_BLASTS = 4
"""`USUALLY_MONITORED_RECENTLY` applies only to a set of at least this many blasts."""
RECENT_BLASTS = 10
"""How many blasts count as just before the period."""
FAR_BELOW_EXPECTED = 3.75
"""A reading this many standard deviations below its prediction is not trusted. Only one true
reading in 11,000 is so low, whereas most readings in the wrong unit are."""
