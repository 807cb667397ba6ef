"""The safety rules of backfill, which make an answer more cautious than its model.

Each rule is a constant or a function, with its reason. `CautiousModel` applies the
rules that bear on every row, `screening` those on mistyped values, and each question's module the
rest. One more is built into `model.StrengthModel`: a plant's recent batches may lower an answer,
but raise it only once the user declares the change lasting.

A *recipe* is a mix that was batched, and a *family* is the recipes that share their materials. A
specimen is *unset* if it was too weak to test. The *programme* is all the tested mixes and ages.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, read_amount, with_unit
from studies.backfill.model import Measured, StrengthModel
from studies.backfill.reading.ages import ON_TIME
from studies.backfill.reading.flow import FlowTest
from studies.backfill.recipes import (
    Programme,
    Recipes,
    meter_sd_of,
    positions_among,
    strength_in_words,
)
from studies.findings import OpenPointError, open_point
from studies.records.units import LARGEST_MEASURE, parse_quantity
from wrf.errors import InputError
from wrf.text import number_text
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.domain import Domain

# The model with the rules applied


class Strengths(NamedTuple):
    """The expected strength and the lower bounds of each of some rows."""

    expected: Floats
    bounds: Floats
    """Rows × confidences. NaN where an old saved model (format 1) has too few mixes for one."""
    is_outside: Bools
    """The rows that are unlike anything tested."""
    may_not_set: Bools
    """The rows that are like a mix that was too weak to test. Their bounds are 0."""


@dataclass(frozen=True)
class CautiousModel:
    """The strength model under the safety rules. Every question gets its strengths from here."""

    model: StrengthModel
    recipes: Recipes
    """The mixes that were tested, with their results."""
    domain: Domain
    """Tells which rows are like those on record."""
    how_to_refit: str = ""
    """A sentence on how to make a new model, for a model that is too old to give a bound."""

    def strengths(
        self, rows: pd.DataFrame, confidences: Floats, measured: Measured | None = None
    ) -> Strengths:
        expected, bounds = self.model.strengths(rows, confidences, measured)
        clipped_rows = clipped_to_tested(rows, self.recipes.programme)
        if clipped_rows is not None:
            _, clipped_bounds = self.model.strengths(clipped_rows, confidences, measured)
            bounds = np.minimum(bounds, clipped_bounds)
        is_unset, ceilings = may_not_set(self.recipes, rows)
        bounds[is_unset] = 0
        is_outside = outside_tested(rows, self.recipes, self.domain, self.model.is_smooth)
        return Strengths(np.minimum(expected, ceilings), bounds, is_outside, is_unset)

    def bounded(self, rows: pd.DataFrame, confidence: float) -> tuple[Floats, Floats, Bools]:
        """Each row's expected strength, its lower bound, and whether it must not be offered."""
        expected, bounds, is_outside, is_unset = self.strengths(rows, np.array([confidence]))
        if np.isnan(bounds).any():
            raise InputError(self.why_no_bound(confidence))
        return expected, bounds[:, 0], is_outside | is_unset

    def why_no_bound(self, confidence: float) -> str:
        return (
            f"This model has too few mixes for a lower bound at a confidence of {confidence:g}. "
            f"{self.how_to_refit}"
        )


# A number without a unit must be plausible

FAR_BELOW_THE_RESULTS = 20
"""A strength with no unit that is below every mix's mean, and this many times below their median,
was probably meant in a larger unit. Taken as kPa, 1.2 for 1.2 MPa would let any mix pass."""
FAR_BELOW_THE_SLUMPS = 5
"""A limit on slump with no unit is refused if it is this many times below the median reading, and
under half the lowest. A slump of 7 inches, taken as 7 mm, would limit nothing."""
FAR_ABOVE_THE_YIELD_STRESSES = 25
"""A limit on yield stress with no unit is refused if over this many times the highest reading."""


def required_strength(strength: Amount, programme: Programme, safety_factor: float = 1.0) -> float:
    """The strength in the records' unit, times a safety factor that may only raise it.

    An implausibly low strength with no unit is refused.
    """
    if not 1 <= safety_factor < np.inf:
        raise InputError(f"The safety factor must be at least 1, not {safety_factor:g}.")
    if safety_factor > LARGEST_MEASURE:
        raise InputError(f"A safety factor of {safety_factor:g} is too large.")
    schema, mean_strengths = programme.schema, programme.strengths
    value = read_amount(strength, schema.target, schema)
    least_plausible = min(mean_strengths.min(), np.median(mean_strengths) / FAR_BELOW_THE_RESULTS)
    if _has_no_unit(strength) and value < least_plausible:
        weakest = strength_in_words(mean_strengths.min(), schema)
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
    """Refuse a limit on flow that has no unit, and would pass far stiffer paste than any tested.

    `amount` is the limit as the user gave it, and `value` its number in the readings' unit.
    """
    if test.sign > 0:  # Yield stress, which is higher for a stiffer paste.
        is_too_lenient = value > FAR_ABOVE_THE_YIELD_STRESSES * readings.max()
    else:
        is_too_lenient = value < min(np.median(readings) / FAR_BELOW_THE_SLUMPS, readings.min() / 2)
    if _has_no_unit(amount) and is_too_lenient:
        span = f"{number_text(readings.min())} to {number_text(readings.max())}"
        fact = f"A {test.name} of {value:g} is far from those on record, {span}."
        raise OpenPointError([open_point(f"{fact} Give it with its unit.")])


def _has_no_unit(amount: Amount) -> bool:
    return not isinstance(amount, str) or parse_quantity(amount)[1] is None


# A value far from all its neighbours may be mistyped


class FarValueRule(NamedTuple):
    ratio: float
    """A value is far if it differs by this ratio from the nearest that other batches have."""
    min_exponent: float
    """If the far value is correct, strength follows it with at least this exponent, which is about
    a third of the usual exponent."""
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
the difference is significant. A dose of 7 typed as 4 looks like that. An early age is suspect if
its results are typically this many times a later age's."""
CHANCE_OF_A_FALSE_ALARM = 0.004
"""The significance level of that test, over all of a laboratory's mixes together."""
GAINS_UNTIL_DAYS = 28
"""No fill weakens before this age, so up to it, results far above later ones look mistyped."""
FAR_FROM_REPLICATES = 1.7
"""A specimen is suspect if it differs by this ratio from the median of its batch and age."""
FAR_BEYOND_THE_SCATTER = 4
"""That difference must also be this many times the 90th percentile of all such differences."""


# What the laboratory measured outranks the model

MAX_UNSET_FRACTION = 0.05
"""A recipe has not set at an age if more than this fraction of its specimens were too weak to test.
So one spoilt batch among a plant's hundreds does not rule out its recipe."""
DOSE_TOLERANCE = 0.005
"""Doses within this fraction of each other count as equal."""
MIN_RETAINED_STRENGTH = 0.9
"""A mix that keeps less than this fraction of its highest strength is said to weaken."""


def track_record(recipes: Recipes, age: float) -> pd.DataFrame:
    """What each recipe's tests say about an age. Give 0 for records that have no ages.

    `measured` is the mean strength at exactly that age, and `next` that at the first test from that
    age on. A recipe is `unset` if it had not set at that test, or at the last one up to that age.
    `ceiling` is `next` if the recipe had set at neither, so that it must be weaker, and else NaN.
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


def assured(lower_bounds: Floats, measured: Floats) -> Floats:
    """The strength for which a mix can be offered: its lower bound, or its measured one if less.

    `measured` is NaN for a mix that was not tested.
    """
    return np.fmin(lower_bounds, measured)


def weakens(
    expected_when_due: Floats,
    expected: Floats,
    lower_bounds: Floats,
    measured: Floats,
    required: Floats,
) -> Bools:
    """Mixes × later ages: where a mix has lost strength, as it does under sulphate attack.

    `expected_when_due` is the expected strength at the required age. A large loss from the peak
    counts, and so does any loss that leaves the mix assured of less than is required. A bound that
    only widens with age is no loss.
    """
    peaks = np.maximum.accumulate(np.column_stack([expected_when_due, expected]), axis=1)[:, 1:]
    is_below_due = expected < expected_when_due[:, None]
    has_fallen = is_below_due | (lower_bounds == 0) | (measured < required)
    is_too_weak = assured(lower_bounds, measured) < required
    return (expected < MIN_RETAINED_STRENGTH * peaks) | (has_fallen & is_too_weak)


def pumps(bounds: Floats, measured: Floats, limit: float) -> Bools:
    """Whether a mix will pump: the upper bound on its stiffness, and its measured stiffness if it
    has one, must both be within the limit."""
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
        failed_doses = tested_doses[is_failed & (recipes.families == family)]
        sound_doses = tested_doses[is_sound & (recipes.families == family)]
        row_doses = doses[families == family]
        # Doses have the columns (binder, solids). This is failed recipes × sound ones.
        is_no_richer = _at_least(failed_doses, sound_doses)
        # A failure bars only the rows with more binder than every leaner sound recipe.
        is_leaner = is_no_richer & (sound_doses[:, 0] < failed_doses[:, [0]])
        leaner_binder = np.where(is_leaner, sound_doses[:, 0], -np.inf).max(axis=1, initial=-np.inf)
        is_above_leaner = row_doses[:, [0]] > leaner_binder * (1 + DOSE_TOLERANCE)
        # A sound recipe with more binder or solids than the failure clears rows at least as rich.
        clearing_counts = _at_least(row_doses, sound_doses).astype(float) @ ~is_no_richer.T
        is_cleared = clearing_counts > 0
        is_near[families == family] = (is_above_leaner & ~is_cleared).any(axis=1)
    return is_near


def may_not_set(recipes: Recipes, rows: pd.DataFrame) -> tuple[Bools, Floats]:
    """The rows that are like a mix too weak to test at their age, and a cap on each row's strength.

    The lower bound of such a row is 0. Its cap is infinite unless a mix as rich had yet to set.
    """
    is_like_unset, ceilings = np.zeros(len(rows), dtype=bool), np.full(len(rows), np.inf)
    if not (recipes.results["unset"] > MAX_UNSET_FRACTION).any():
        return is_like_unset, ceilings
    tested_ages, ages = np.unique(recipes.results["age"]), np.nan_to_num(recipes.ages(rows))
    # Number each tested age, and each gap between two. All ages in a gap share a track record.
    intervals = np.searchsorted(tested_ages, ages) + np.searchsorted(tested_ages, ages, "right")
    for interval in np.unique(intervals):
        in_interval = intervals == interval
        history, subset = track_record(recipes, ages[in_interval][0]), rows[in_interval]
        is_unset, recipe_ceilings = history["unset"].to_numpy(), history["ceiling"].dropna()
        is_like_unset[in_interval] = near_failures(recipes, subset, is_unset, ~is_unset)
        # A recipe that never set caps the rows of its family that are no richer.
        unset_doses = recipes.doses(recipes.table)[recipe_ceilings.index]
        applies = _at_least(unset_doses, recipes.doses(subset))
        applies &= recipes.families[recipe_ceilings.index, None] == recipes.families_of(subset)
        caps = np.where(applies, recipe_ceilings.to_numpy()[:, None], np.inf)
        ceilings[in_interval] = caps.min(axis=0, initial=np.inf)
    return is_like_unset, np.where(is_like_unset, ceilings, np.inf)


def _at_least(doses: Floats, others: Floats) -> Bools:
    """Doses × others: whether the dose has as much binder and as much solids as the other."""
    binders, solids = others.T * (1 - DOSE_TOLERANCE)
    return np.asarray((doses[:, [0]] >= binders) & (doses[:, [1]] >= solids))


# A batch's early results may lower its forecast freely, but raise it only within reason

IMPLAUSIBLE_CHANCE = 1e-5
"""An early result is not used if one so strong is less likely than this. Believing 4380,
typed for 438, would promise far too much."""
IMPLAUSIBLE_RATIO = 1.5
"""To go unused, the result must also be this many times its expected strength."""
USUAL_BATCH_CONFIDENCE = 0.998
"""A batch whose latest results are under the bound at this confidence is not one of the usual
batches, so it is not expected to catch up with them."""


# Nothing is promised beyond what was tested

_WEIGHT_OF_THE_SUM = 1e5
"""In `_in_convex_hull`, the weight that makes least squares hold a blend's shares to a sum of 1."""


def capped_by_interpolation(lower_bounds: Floats, interpolated_log_bounds: Floats) -> Floats:
    """A forest is flat between tested doses, so its bound there is capped by a straight line."""
    return np.fmin(lower_bounds, np.exp(interpolated_log_bounds))


def thicker_than_measured(rows: pd.DataFrame, solids_column: str, max_solids: float) -> Bools:
    """Paste stiffens ever faster, so promise no flow above the highest solids with a reading."""
    if solids_column not in rows:
        return np.zeros(len(rows), dtype=bool)
    return rows[solids_column].to_numpy() > max_solids


def too_lean_for_its_age(recipes: Recipes, rows: pd.DataFrame) -> Bools:
    """The rows whose age is outside those tested for their family's mixes with no more binder.

    A lean mix sets later than a rich one, and is the first to suffer from sulphate. A row that is
    leaner than every mix is judged by the leanest.
    """
    is_too_lean = np.zeros(len(rows), dtype=bool)
    if recipes.age is None or recipes.binder is None:
        return is_too_lean
    families, ages = recipes.families_of(rows), recipes.ages(rows)
    binders = recipes.binder.amounts(rows) * (1 + DOSE_TOLERANCE)
    # Recipes × (binder, first tested age, last tested age).
    spans = np.column_stack([recipes.binder.amounts(recipes.table), recipes.age_ranges])
    is_complete = np.isfinite(spans).all(axis=1)
    for family in np.intersect1d(families, recipes.families[is_complete]):
        tested, in_family = spans[is_complete & (recipes.families == family)], families == family
        tested_binders, first_ages, last_ages = tested[tested[:, 0].argsort(kind="stable")].T
        # For each row: the range of ages at which recipes with no more binder were tested.
        no_richer_count = np.searchsorted(tested_binders, binders[in_family], side="right")
        richest_index = np.maximum(no_richer_count - 1, 0)
        youngest = np.minimum.accumulate(first_ages)[richest_index] * (1 - ON_TIME)
        oldest = np.maximum.accumulate(last_ages)[richest_index] * (1 + ON_TIME)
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

    A smooth model may answer anywhere within the convex hull of a family's recipes, because its
    bound widens in the gaps between them.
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
    if age_column := programme.age:
        # An age between tested ones is interpolated, so the row is judged at the one before.
        ages = np.unique(programme.table[age_column].dropna())
        no_older_count = np.searchsorted(ages, rows[age_column], side="right")
        earlier_index: Ints = np.maximum(no_older_count - 1, 0)
        rows_at_tested_ages = rows.assign(**{age_column: ages[earlier_index]})
    # A novelty over 1 means that a row is far from every tested one.
    is_far = ~is_outside & (domain.novelty(rows_at_tested_ages) > 1)
    if is_smooth and is_far.any():
        is_far[is_far] = ~_in_convex_hull(rows[is_far], recipes)
    return is_outside | is_far


def _in_convex_hull(rows: pd.DataFrame, recipes: Recipes) -> Bools:
    """Whether each row is within a meter's sd of a blend of its family's recipes of that age."""
    from scipy.optimize import nnls

    names = recipes.continuous
    largest = recipes.table[names].abs().max()
    relative_sds = [meter_sd_of(name, recipes.schema) for name in names]
    sds = largest.where(largest > 0, 1) * relative_sds
    # A last, heavily weighted column holds the sum of the blend's shares at 1.
    corners, points = (
        np.column_stack([(each[names] / sds).fillna(0), np.full(len(each), _WEIGHT_OF_THE_SUM)])
        for each in (recipes.table, rows)
    )
    first_ages, last_ages = recipes.age_ranges.T
    families, ages = recipes.families_of(rows), recipes.ages(rows)
    is_inside = []
    for point, family, age in zip(points, families, ages, strict=True):
        is_comparable = (recipes.families == family) & (first_ages <= age) & (age <= last_ages)
        distance = nnls(corners[is_comparable].T, point)[1] if is_comparable.any() else np.inf
        is_inside.append(distance <= 1)
    return np.array(is_inside, dtype=bool)


# A check says that the requirements are met only where the results show it

IMPLAUSIBLE_SDS = 4.5
"""A result this many standard deviations too strong may be a mistyped failure, so it passes only if
the user confirms it. About one sound result in 300,000 is that strong by chance."""
SUDDEN_RISE = 1.5
"""The same holds for batches since strength jumped to this multiple of its highest past level."""
EARLIEST_TEST = 0.85
"""A test before this multiple of the required age does not show the strength at that age."""
LATEST_TEST = 2.0
"""A test after this multiple of the required age does not show the strength at that age."""


def shown_at_required_age(strengths: pd.Series, lateness: pd.Series) -> pd.Series:
    """The least strength that each batch had when due. `lateness` is test age ÷ required age.

    Strength grows no faster than age, so a late result shows its strength divided by its lateness.
    A test that is too early or too late shows nothing, and gives NaN.
    """
    shown = strengths / lateness.where(lateness > 1 + ON_TIME, 1)
    return shown.where(lateness.between(EARLIEST_TEST, LATEST_TEST))
