"""The safety rules of backfill, which make an answer more cautious than its model.

Each rule is a constant or a function, with its reason. `lower_bound.CautiousModel` applies the
rules that bear on every row, `screening` those on mistyped values, and each question's module the
rest. One more is built into `model.StrengthModel`: a plant's recent batches may lower an answer,
but raise it only once the user declares the change lasting.

A *recipe* is a mix that was batched, and a *family* is the recipes that share their materials. A
specimen is *unset* if it was too weak to test.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, read_amount, with_unit
from studies.backfill.reading.ages import ON_TIME
from studies.backfill.reading.flow import FlowTest
from studies.backfill.recipes import (
    Programme,
    Recipes,
    metering_of,
    positions_among,
    strength_in_words,
)
from studies.findings import OpenPointError, open_point
from studies.records.units import LARGEST_MEASURE, parse_quantity
from wrf.errors import InputError
from wrf.text import plain
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.domain import Domain

# A number without a unit must be plausible

FAR_BELOW_THE_RESULTS = 20
"""A strength with no unit that is below every result, and this many times below their median,
was probably meant in a larger unit. Taken as kPa, 1.2 for 1.2 MPa would let any mix pass."""
FAR_BELOW_THE_SLUMPS = 5
"""The same for a limit on slump that is under half of every reading. A slump of 7 inches, taken as
7 mm, would limit nothing."""
FAR_ABOVE_THE_YIELD_STRESSES = 25
"""The same for a limit on yield stress that is this many times the highest reading."""


def required_strength(strength: Amount, programme: Programme, safety_factor: float = 1.0) -> float:
    """The strength in the records' unit, times a safety factor that may only raise it."""
    if not 1 <= safety_factor < np.inf:
        raise InputError(f"The safety factor must be at least 1, not {safety_factor:g}.")
    if safety_factor > LARGEST_MEASURE:
        raise InputError(f"A safety factor of {safety_factor:g} is too large.")
    schema, results = programme.schema, programme.strengths
    value = read_amount(strength, schema.target, schema)
    least_plausible = min(results.min(), np.median(results) / FAR_BELOW_THE_RESULTS)
    if _has_no_unit(strength) and value < least_plausible:
        weakest = strength_in_words(results.min(), schema)
        fact = f"A strength of {value:g} is far below the weakest mix on record, {weakest}."
        in_records_unit = with_unit(value, schema.target, schema)
        advice = f"Give its unit, as in '{value:g} MPa' or '{in_records_unit}'."
        if schema.target not in schema.units:
            advice = (
                f"Add the unit to the heading '{schema.target}', and give the strength with one."
            )
        raise OpenPointError([open_point(f"{fact} {advice}")])
    return round(value * safety_factor, 12)


def require_plausible_limit(amount: Amount, value: float, readings: Floats, test: FlowTest) -> None:
    """Refuse a limit on flow that has no unit, and would pass far stiffer paste than any tested."""
    if test.sign > 0:
        is_too_lenient = value > FAR_ABOVE_THE_YIELD_STRESSES * readings.max()
    else:
        is_too_lenient = value < min(np.median(readings) / FAR_BELOW_THE_SLUMPS, readings.min() / 2)
    if _has_no_unit(amount) and is_too_lenient:
        span = f"{plain(readings.min())} to {plain(readings.max())}"
        fact = f"A {test.name} of {value:g} is far from those on record, {span}."
        raise OpenPointError([open_point(f"{fact} Give it with its unit.")])


def _has_no_unit(amount: Amount) -> bool:
    return not isinstance(amount, str) or parse_quantity(amount)[1] is None


# A value far from all its neighbours may be mistyped


class FarValueRule(NamedTuple):
    ratio: float
    """A value is far if it differs by this ratio from the nearest that other batches have."""
    min_exponent: float
    """Strength varies at least as this power of a correct value. It is a third of the usual one."""
    max_batch_fraction: float
    """Low values in up to this fraction of the batches may be one typo, copied down a column."""


FAR_VALUES = {
    "binder": FarValueRule(2, 0.4, 0.34),
    "solids": FarValueRule(1.08, 1.5, 0.34),
    "age": FarValueRule(1.5, 0.15, 0.1),
}
"""A far input that the strengths do not follow is taken to be mistyped. Otherwise 47, typed for 74,
would widen the range in which mixes are offered."""
FAR_FROM_OTHER_MIXES = 1.25
"""A mix is suspect if its strength differs by this ratio from what the other mixes predict, and
the difference is significant. A dose of 7 typed as 4 looks like that."""
CHANCE_OF_A_FALSE_ALARM = 0.004
"""The significance level of that test, over all of a laboratory's mixes together."""
GAINS_UNTIL_DAYS = 28
"""No fill weakens before this age, so an earlier age with far stronger results is mistyped."""
FAR_FROM_REPLICATES = 1.7
"""A specimen is suspect if it differs by this ratio from the median of its batch and age."""
FAR_BEYOND_THE_SCATTER = 4
"""That difference must also be this many times the 90th percentile of all such differences."""


# What the laboratory measured outranks the model

MAX_UNSET_FRACTION = 0.05
"""A recipe has not set at an age if more than this share of its specimens were too weak to test.
So one spoilt batch among a plant's hundreds does not rule out its recipe."""
DOSE_TOLERANCE = 0.005
"""Doses within this share of each other count as equal."""
MIN_RETAINED_STRENGTH = 0.9
"""A mix that keeps less than this share of its highest strength is said to weaken."""


def track_record(recipes: Recipes, age: float) -> pd.DataFrame:
    """What each recipe's own tests say about an age, which is 0 if the records have no ages.

    `measured` is the mean strength at exactly that age, and `next` that at the first test from that
    age on. A recipe is `unset` if it had not set at the test before or the test after. For one that
    had never yet set, `ceiling` is the strength that it must be under.
    """
    results = recipes.results.assign(unset=recipes.results["unset"] > MAX_UNSET_FRACTION)
    before = results[results["age"] <= age].groupby("recipe").last().reindex(recipes.table.index)
    after = results[results["age"] >= age].groupby("recipe").first().reindex(recipes.table.index)
    columns = {
        "measured": after["strength"].where(after["age"] == age),
        "next": after["strength"],
        "unset": before["unset"].eq(True) | after["unset"].eq(True),
        "ceiling": after["strength"].where(after["unset"].eq(True) & before["unset"].ne(False)),
    }
    return pd.DataFrame(columns)


def assured(lower: Floats, measured: Floats) -> Floats:
    """The strength for which a mix can be offered: its lower bound, or its measured one if less.

    `measured` is NaN for a mix that was not tested.
    """
    return np.fmin(lower, measured)


def weakens(
    when_due: Floats, expected: Floats, lower: Floats, measured: Floats, required: Floats
) -> Bools:
    """Mixes × later ages: where a mix has lost strength, as it does under sulphate attack.

    `when_due` is the expected strength at the required age. Any loss that takes a mix under the
    requirement counts, but a bound that only widens with age is no loss.
    """
    peaks = np.maximum.accumulate(np.column_stack([when_due, expected]), axis=1)[:, 1:]
    has_fallen = (expected < when_due[:, None]) | (lower == 0) | (measured < required)
    is_too_weak = assured(lower, measured) < required
    return (expected < MIN_RETAINED_STRENGTH * peaks) | (has_fallen & is_too_weak)


def pumps(bounds: Floats, measured: Floats, limit: float) -> Bools:
    """Both the bound on a mix's stiffness and its own reading, if any, must be within the limit."""
    return (bounds <= limit) & ~(measured > limit)


def near_failures(recipes: Recipes, rows: pd.DataFrame, is_failed: Bools, is_sound: Bools) -> Bools:
    """The rows that lie between a failed recipe and its sound neighbours, or beyond the failure.

    Nothing shows where between the two the failure begins, so none of these rows is offered.
    """
    is_near = np.zeros(len(rows), dtype=bool)
    if rows.empty or not is_failed.any():
        return is_near
    families, doses = recipes.families_of(rows), recipes.doses(rows)
    tested_doses = recipes.doses(recipes.table)
    for family in np.unique(recipes.families[is_failed]):
        failed = tested_doses[is_failed & (recipes.families == family)]
        sound = tested_doses[is_sound & (recipes.families == family)]
        asked = doses[families == family]
        # A failure does not reach down to a sound recipe with less binder and no more solids.
        is_below = _at_least(failed, sound)
        is_leaner = is_below & (sound[:, 0] < failed[:, [0]])
        leaner_binder = np.where(is_leaner, sound[:, 0], -np.inf).max(axis=1, initial=-np.inf)
        is_in_reach = asked[:, [0]] > leaner_binder * (1 + DOSE_TOLERANCE)
        # Nor does it reach a row that is at least a sound recipe with more of something.
        is_cleared = _at_least(asked, sound) @ ~is_below.T
        is_near[families == family] = (is_in_reach & ~is_cleared).any(axis=1)
    return is_near


def may_not_set(recipes: Recipes, rows: pd.DataFrame) -> tuple[Bools, Floats]:
    """The rows that are like a mix too weak to test at their age, and a cap on each row's strength.

    The lower bound of such a row is 0. The cap is infinite unless a richer mix never set.
    """
    is_like_unset, ceilings = np.zeros(len(rows), dtype=bool), np.full(len(rows), np.inf)
    if not (recipes.results["unset"] > MAX_UNSET_FRACTION).any():
        return is_like_unset, ceilings
    tested_ages, ages = np.unique(recipes.results["age"]), np.nan_to_num(recipes.ages(rows))
    # Each tested age is a period, and so is each gap between two: its ages share a track record.
    periods = np.searchsorted(tested_ages, ages) + np.searchsorted(tested_ages, ages, side="right")
    for period in np.unique(periods):
        in_period = periods == period
        record, subset = track_record(recipes, ages[in_period][0]), rows[in_period]
        is_unset, never_set = record["unset"].to_numpy(), record["ceiling"].dropna()
        is_like_unset[in_period] = near_failures(recipes, subset, is_unset, ~is_unset)
        applies = _at_least(recipes.doses(recipes.table)[never_set.index], recipes.doses(subset))
        applies &= recipes.families[never_set.index, None] == recipes.families_of(subset)
        caps = np.where(applies, never_set.to_numpy()[:, None], np.inf)
        ceilings[in_period] = caps.min(axis=0, initial=np.inf)
    return is_like_unset, np.where(is_like_unset, ceilings, np.inf)


def _at_least(doses: Floats, others: Floats) -> Bools:
    """Doses × others: whether the dose has as much binder and as much solids as the other."""
    binders, solids = others.T * (1 - DOSE_TOLERANCE)
    return np.asarray((doses[:, [0]] >= binders) & (doses[:, [1]] >= solids))


# A batch's early results may lower its forecast freely, but raise it only within reason

IMPLAUSIBLE_CHANCE = 1e-5
"""An early result is not used if it is less likely than this. Believing 4380, typed for 438,
would promise far too much."""
IMPLAUSIBLE_RATIO = 1.5
"""To go unused, the result must also be this many times its expected strength."""
USUAL_BATCH_CONFIDENCE = 0.998
"""A batch whose latest results are under the bound at this confidence is not one of the usual
batches, so it is not expected to catch up with them."""


# Nothing is promised beyond what was tested

_WEIGHT_OF_THE_SUM = 1e5
"""In `_in_convex_hull`, the weight that makes least squares hold a blend's shares to a sum of 1."""


def capped_by_interpolation(lower: Floats, interpolated_logs: Floats) -> Floats:
    """A forest is flat between tested doses, so its bound there is capped by a straight line."""
    return np.fmin(lower, np.exp(interpolated_logs))


def thicker_than_measured(rows: pd.DataFrame, solids: str, thickest: float) -> Bools:
    """Paste stiffens ever faster, so no flow is promised beyond the thickest with a reading."""
    return rows[solids].to_numpy() > thickest if solids in rows else np.zeros(len(rows), dtype=bool)


def too_lean_for_its_age(recipes: Recipes, rows: pd.DataFrame) -> Bools:
    """The rows at whose age only richer mixes of their family were tested.

    A lean mix sets later than a rich one, and is the first to suffer from sulphate.
    """
    is_too_lean = np.zeros(len(rows), dtype=bool)
    if recipes.age is None or recipes.binder is None:
        return is_too_lean
    families, ages = recipes.families_of(rows), recipes.ages(rows)
    binders = recipes.binder.amounts(rows) * (1 + DOSE_TOLERANCE)
    spans = np.column_stack([recipes.binder.amounts(recipes.table), recipes.age_ranges])
    is_known = np.isfinite(spans).all(axis=1)
    for family in np.intersect1d(families, recipes.families[is_known]):
        tested, in_family = spans[is_known & (recipes.families == family)], families == family
        tested_binders, first_ages, last_ages = tested[tested[:, 0].argsort(kind="stable")].T
        no_richer_count = np.searchsorted(tested_binders, binders[in_family], side="right")
        richest = np.maximum(no_richer_count - 1, 0)
        youngest = np.minimum.accumulate(first_ages)[richest] * (1 - ON_TIME)
        oldest = np.maximum.accumulate(last_ages)[richest] * (1 + ON_TIME)
        is_too_lean[in_family] = (ages[in_family] < youngest) | (ages[in_family] > oldest)
    return is_too_lean


def clipped_to_tested(rows: pd.DataFrame, programme: Programme) -> pd.DataFrame | None:
    """The rows with each number brought inside its tested range, or None if all are inside.

    A row's bound is capped by the clipped row's, so going beyond the range earns no strength.
    """
    values = rows[programme.numeric].to_numpy(dtype=float)
    inside = values.clip(*programme.ranges)
    if np.array_equal(values, inside, equal_nan=True):
        return None
    return rows.assign(**dict(zip(programme.numeric, inside.T, strict=True)))


def outside_tested(rows: pd.DataFrame, recipes: Recipes, domain: Domain, is_smooth: bool) -> Bools:
    """The rows that are unlike anything tested. They are marked, and never offered.

    A smooth model may span any gap between recipes, because its bound allows for the gap's width.
    """
    if rows.empty:
        return np.zeros(0, dtype=bool)
    programme, rows_at_tested_ages = recipes.programme, rows
    low, high = programme.ranges
    values = rows[programme.numeric].to_numpy(dtype=float)
    rounding = 1e-6 * np.fmax(-low, high)
    is_outside = ((values < low - rounding) | (values > high + rounding)).any(axis=1)
    is_outside |= rows[programme.always_given].isna().to_numpy().any(axis=1)
    is_outside |= too_lean_for_its_age(recipes, rows)
    if programme.tailings:
        is_outside |= positions_among(rows, programme.table, programme.tailings) < 0
    if age := programme.age:
        # An age between tested ones is interpolated, so the row is judged at the one before.
        ages = np.unique(programme.table[age].dropna())
        before: Ints = np.maximum(np.searchsorted(ages, rows[age], side="right") - 1, 0)
        rows_at_tested_ages = rows.assign(**{age: ages[before]})
    is_far = ~is_outside & (domain.novelty(rows_at_tested_ages) > 1)
    if is_smooth and is_far.any():
        is_far[is_far] = ~_in_convex_hull(rows[is_far], recipes)
    return is_outside | is_far


def _in_convex_hull(rows: pd.DataFrame, recipes: Recipes) -> Bools:
    """Whether each row is, to within metering, a blend of its family's recipes of that age."""
    from scipy.optimize import nnls

    names = recipes.continuous
    largest = recipes.table[names].abs().max()
    meterings = [metering_of(name, recipes.schema) for name in names]
    sds = largest.where(largest > 0, 1) * meterings
    # A last, heavily weighted column holds the sum of the blend's shares at 1.
    corners, points = (
        np.column_stack([(each[names] / sds).fillna(0), np.full(len(each), _WEIGHT_OF_THE_SUM)])
        for each in (recipes.table, rows)
    )
    first_ages, last_ages = recipes.age_ranges.T
    families, ages, is_inside = recipes.families_of(rows), recipes.ages(rows), []
    for point, family, age in zip(points, families, ages, strict=True):
        is_comparable = (recipes.families == family) & (first_ages <= age) & (age <= last_ages)
        is_inside.append(is_comparable.any() and nnls(corners[is_comparable].T, point)[1] <= 1)
    return np.array(is_inside, dtype=bool)


# A check says that the requirements are met only where the results show it

IMPLAUSIBLE_SDS = 4.5
"""A result this many standard deviations too strong may be a mistyped failure, so it is not judged.
About one sound result in 300,000 is that strong by chance."""
SUDDEN_RISE = 1.5
"""Batches are not judged either if strength has jumped to this multiple of its highest past
level."""
EARLIEST_TEST = 0.85
"""A test before this multiple of the required age does not show the strength at that age."""
LATEST_TEST = 2.0
"""Nor does a test after this multiple of the required age."""


def shown_at_required_age(strengths: pd.Series, lateness: pd.Series) -> pd.Series:
    """The least strength that each batch had when due. `lateness` is test age ÷ required age.

    Strength grows no faster than age, so a late result shows its strength divided by its lateness.
    """
    shown = strengths / lateness.where(lateness > 1 + ON_TIME, 1)
    return shown.where(lateness.between(EARLIEST_TEST, LATEST_TEST))
