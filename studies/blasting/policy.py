"""The safety rules of blasting: all that makes an answer more cautious than the site model.

Each rule is a constant or a function here, with its reason. Search for its name to find where it
is applied. Readings, distances and charges are in natural logarithms unless a unit is given.
Nothing heavy is imported here.
"""

from __future__ import annotations

from math import isfinite, log
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wrf.typing import Bools, Floats

# How much confidence the records support

FEWEST_WITHOUT_PRIOR = 5
"""The blasts that a model of format 1 needs for a bound, since no published figures support it."""


def highest_confidence(blasts: int, has_prior: bool) -> float:
    """Lognormal scatter is trusted to one blast in 100, or in five times as many as recorded."""
    if not has_prior:
        return 1 - 1 / (5 * blasts) if blasts >= FEWEST_WITHOUT_PRIOR else 0.0
    return 1 - 1 / max(100, 5 * blasts)


# Mistakes in the sheet

CRATER = 0.3
"""The scaled distance, in m/√kg, within which the rock is broken and thrown. An everyday reading
from there is a mistake, and would flatten the law."""
OUTLIER_SDS, OUTLIER_GAP = 3.2, log(3)
"""A row or a blast that lies below the law by both is left out, since it would allow too much. One
sound row in 1,500 lies lower. A row as far above the law is named but used, as it may be true."""
SUSPECT_CHARGE, SUSPECT_SHARE = log(2.5), 0.65
"""A charge this far over every other blast's looks mistyped, so this share of the gap is enough."""
MANY_OUTLIERS = 0.1
"""If a larger share of the rows is left out, the law may be an artefact of leaving them out. The
records must then support it with those rows too."""
FEWEST_ROWS_TO_CONTRADICT, CONTRADICTING_SHARE = 5, 1 / 3
"""With this many rows, no charge is given if the readings fall with distance, or rise with charge,
by clearly less than this share of the prior's exponent. The prior must not overrule the records."""

# A quiet spell earns nothing
#
# The bound is the highest of several models' bounds (`fitting.Screened`). The first model ignores
# the order of the blasts, so recent quiet blasts count no more than any others. Another follows the
# blasts in time, so a rise counts at once. A sudden quiet spell may be charges in pounds or a loose
# geophone, so a third model leaves it out. Only a lasting change that the user declares gives the
# latest blasts a lower level of their own.

SHORTEST_SPELL, FEWEST_BESIDE_A_SPELL, LONGEST_SPELL = 2, 5, 0.75
"""The first two count blasts. A spell over this share of all the blasts is the site's norm."""
SPELL_DROP, USUAL_DRIFT = log(1.5), 0.1
"""A spell reads at least this much lower. The sd of ordinary drift is added to its error."""
CURRENT_SPELL_SCORE, PAST_SPELL_SCORE, EXTRA_SCORE_AT_ONE_LOCATION = 3.0, 3.6, 0.3
"""The standard score that a spell needs. It is higher where there are more spells to try."""
HEAVY_SPELL_CREDIT, CLEARLY_HEAVY_SPELL = 0.4, 2.0
"""Charges in pounds look heavier than the rest, so each unit of their Student's t, up to 3, adds
this credit to the score. Real sites have quiet spells that pass, so a spell that is over counts
only if its t is above the second number."""

# Whatever a question leaves open is taken at its worst (`upper_bound`)
#
# A place that is not named, or was never monitored, is answered as the worst location and as new
# ground, since neighbouring buildings differ as much as distant ones. A name that may be another
# place's gets the worse of the two. A blast whose kind is not given gets the worst kind.

KIND_P_VALUE = 0.02
"""A column of a few words counts as the kind of blast if it explains the readings with a smaller
p-value. It may be known only after the shot, so until the user confirms it, the bound is for its
worst kind, and no lower than without the column."""
SAME_SPOT = 3.0
"""In metres. An unnamed monitor is a building's own only if it stands this near. A monitor with
another name never is, unless the user says so."""
ASSUMED_FREQUENCY = 4.0
"""In Hz, for a limit that depends on a frequency that is unknown. Limits are strict down there."""

# The first blasts

MEASURED_BEFORE_FREE_STEPS, STEP_UP = 3, log(2)
"""Until this many blasts have a measured reading, an answer is at most one step over the larger of
a new site's answer and the largest charge fired. One quiet blast may be luck, or a dead monitor."""

# Beyond the records

STRAIGHTENING_REACH = 0.5
"""A bend in the law may end where the records end. So for a shot nearer or larger than any on
record, a bend that lowers the readings fades out over this distance. Past the recorded charges,
the more cautious of the site's charge exponent and that of scaled distance is used."""

# Where the shot is. All these lengths are in metres.

FAR_FROM_RECORDED_SHOTS = 200.0
"""A shot this far from every recorded one is outside the records."""
REACH_OF_A_NEW_SITE = 1500.0
"""How far a site is taken to reach, before it has records."""


def is_nowhere_near(gap: float, nearest_receptor: float, reach: float) -> bool:
    """Whether a shot's place may be mistyped, which would put it far from every receptor.

    `gap` is its distance from the nearest recorded shot, or ∞ if none has coordinates. `reach` is
    the longest distance on record.
    """
    return gap > reach if isfinite(gap) else nearest_receptor > 2 * reach


def are_stray(distances: Floats, swapped: Floats, reach: float) -> Bools:
    """Which receptors may have a mistyped coordinate, and so would never govern.

    `swapped` is each receptor's distance with its easting and northing exchanged.
    """
    usual = max(reach, distances.min())
    return (distances > 8 * usual) | ((distances > 2 * reach) & (swapped < reach))


def are_past_their_monitors(distances: Floats, gap: float, reach: float) -> Bools:
    """Which monitored receptors are too far from a shot that is `gap` from a recorded one."""
    return distances > 2 * reach + gap


def exceeds_coordinates(written: Floats, by_coordinates: Floats) -> Bools:
    """Which planned distances exceed their coordinates' by more than rounding or a slope would."""
    return written > 1.1 * by_coordinates + 30


def is_odd_level(rise: float, steepest: float) -> bool:
    """Whether a shot's level may be mistyped, or on another datum, which would put it far below.

    `rise` is its least difference in level to any receptor. `steepest` is the largest on record,
    or ∞ if the records have no levels.
    """
    return rise > (1.5 * steepest + 5 if isfinite(steepest) else 100)


def has_stray_level(rise: float, least: float, steepest: float) -> bool:
    """Whether one receptor's level may be mistyped, since the `least` rise is so much smaller."""
    return is_odd_level(rise, steepest) and rise > 2 * least + 30


# When an answer carries a caution

CLEAR_RISE = log(1.35)
"""The latest blasts read this much higher. The bound follows, but the size is poorly known."""
LOUD_GROUND = log(1.5)
"""A location reads this much higher. The model shrinks it to the rest, so it may be louder yet."""
FEW_BLASTS = 10
"""With fewer blasts, the answer leans on published figures."""
FEW_READINGS = 5
"""With fewer readings at the location that governs, its ground is mostly a guess."""
FEWEST_TO_SHOW_A_MISTAKE = 3
"""With fewer blasts, a mistyped charge cannot be seen, so every answer shows its rows."""

# When a check says that the limits are met (`check`)
#
# Every row of the period that has, or may have, a limit must be judged, and each receptor that is
# usually monitored must be measured at every blast. A row that a decision leaves out is not judged.

USUALLY_MONITORED, USUALLY_OF_LATE = 0.5, 0.75
"""A receptor is usually monitored if it was measured at the first share of all blasts, or at the
second share of the period's or the latest blasts. Among few, half is often reached by chance."""
FEWEST_TO_SHOW_A_HABIT, BLASTS_OF_LATE = 4, 10
"""The second share needs this many blasts, and looks back over this many."""
FAR_BELOW_EXPECTED = 3.75
"""In sds. One true reading in 11,000 is so low, but most readings in the wrong unit are."""
