"""The safety rules of backfill, which make an answer more cautious than its model.

Each rule is a constant or a function, with its reason. `CautiousModel` applies those that bear on
any row, and the questions apply the rest. One more is built into `model.StrengthModel`: a plant's
recent batches may lower an answer, but raise it only once the user declares the change lasting.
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
    list_values,
    metering_of,
    positions_among,
    strength_in_words,
)
from studies.findings import (
    Ambiguity,
    Finding,
    OpenPointError,
    caution,
    detail,
    name_lines,
    open_point,
)
from studies.records.records import Records
from studies.records.units import LARGEST_MEASURE, parse_quantity
from wrf.errors import InputError
from wrf.text import plain
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.domain import Domain


class Strengths(NamedTuple):
    expected: Floats
    bounds: Floats
    """Rows × confidences. NaN where a model of stored format 1 has too few mixes for one."""
    is_outside: Bools
    may_not_set: Bools


@dataclass(frozen=True)
class CautiousModel:
    """The strength model under the safety rules. Every question gets its strengths from here."""

    model: StrengthModel
    recipes: Recipes
    domain: Domain
    how_to_refit: str = ""

    def strengths(
        self, rows: pd.DataFrame, confidences: Floats, measured: Measured | None = None
    ) -> Strengths:
        expected, bounds = self.model.strengths(rows, confidences, measured)
        if (edge := _clipped_to_tested(rows, self.recipes.programme)) is not None:
            bounds = np.minimum(bounds, self.model.strengths(edge, confidences, measured)[1])
        is_unset, ceilings = may_not_set(self.recipes, rows)
        bounds[is_unset] = 0
        is_outside = _outside(rows, self.recipes, self.domain, self.model.is_smooth)
        return Strengths(np.minimum(expected, ceilings), bounds, is_outside, is_unset)

    def bounded(self, rows: pd.DataFrame, confidence: float) -> tuple[Floats, Floats, Bools]:
        """Each row's expected strength, its lower bound, and whether it must not be offered."""
        found = self.strengths(rows, np.array([confidence]))
        if np.isnan(found.bounds).any():
            raise InputError(self.why_no_bound(confidence))
        return found.expected, found.bounds[:, 0], found.is_outside | found.may_not_set

    def why_no_bound(self, confidence: float) -> str:
        return (
            f"This model has too few mixes for a lower bound at a confidence of {confidence:g}. "
            f"{self.how_to_refit}"
        )


# A number without a unit must be plausible

FAR_BELOW_THE_RESULTS = 20
"""A bare strength below every result, and this many times below their median, was probably meant
in a larger unit. Taken as kPa, 1.2 for 1.2 MPa would let any mix pass."""
FAR_BELOW_THE_SLUMPS, FAR_ABOVE_THE_YIELD_STRESSES = 5, 25
"""The same for limits on flow. A slump of 7 inches, taken as 7 mm, would limit nothing."""


def required_strength(strength: Amount, programme: Programme, safety_factor: float = 1.0) -> float:
    """The strength in the records' unit, times a safety factor that may only raise it."""
    if not 1 <= safety_factor < np.inf:
        raise InputError(f"The safety factor must be at least 1, not {safety_factor:g}.")
    if safety_factor > LARGEST_MEASURE:
        raise InputError(f"A safety factor of {safety_factor:g} is too large.")
    schema, results = programme.schema, programme.strengths
    value = read_amount(strength, schema.target, schema)
    least_plausible = min(results.min(), np.median(results) / FAR_BELOW_THE_RESULTS)
    if _is_bare(strength) and value < least_plausible:
        weakest = strength_in_words(results.min(), schema)
        fact = f"A strength of {value:g} is far below the weakest mix on record, {weakest}."
        ours = with_unit(value, schema.target, schema)
        advice = f"Give its unit, as in '{value:g} MPa' or '{ours}'."
        if schema.target not in schema.units:
            advice = (
                f"Add the unit to the heading '{schema.target}', and give the strength with one."
            )
        raise OpenPointError([open_point(f"{fact} {advice}")])
    return round(value * safety_factor, 12)


def require_plausible_limit(amount: Amount, value: float, readings: Floats, test: FlowTest) -> None:
    """Refuse a bare limit on flow that would pass far stiffer paste than any on record."""
    if test.sign > 0:
        is_slack = value > FAR_ABOVE_THE_YIELD_STRESSES * readings.max()
    else:
        is_slack = value * FAR_BELOW_THE_SLUMPS < np.median(readings) and value < readings.min() / 2
    if _is_bare(amount) and is_slack:
        span = f"{plain(readings.min())} to {plain(readings.max())}"
        fact = f"A {test.name} of {value:g} is far from those on record, {span}."
        raise OpenPointError([open_point(f"{fact} Give it with its unit.")])


def _is_bare(amount: Amount) -> bool:
    return not isinstance(amount, str) or parse_quantity(amount)[1] is None


# A value far from all its neighbours may be mistyped


class FarValue(NamedTuple):
    ratio: float
    """A value is far if it differs by this ratio from the nearest that other batches have."""
    least_power: float
    """Strength follows a true value at least as this power. Real powers are three times larger."""
    share: float
    """Low values that this share of the batches have may all be one slip, copied down a column."""


FAR_VALUES = {
    "binder": FarValue(2, 0.4, 0.34),
    "solids": FarValue(1.08, 1.5, 0.34),
    "age": FarValue(1.5, 0.15, 0.1),
}
"""A far input that the strengths do not follow is taken to be mistyped. Otherwise 47, typed for 74,
would widen the range in which mixes are offered."""
FAR_FROM_OTHER_MIXES, CHANCE_OF_A_FALSE_ALARM = 1.25, 0.004
"""A mix is suspect if it differs by this ratio from what the other mixes predict, and only this
share of sound laboratories would have any such mix. A dose of 7 typed as 4 looks like that."""
GAINS_UNTIL_DAYS = 28
"""No fill weakens this young, so an earlier age with far stronger results is a wrong age."""
FAR_FROM_REPLICATES, FAR_IN_USUAL_GAPS = 1.7, 4
"""A specimen is suspect if it differs by this ratio from the others of its batch and age, and lies
this many times as far from them as nine specimens in ten do."""
_LEFT_OUT, _AS_WRITTEN = "left out", "as written"


def far_result_findings(lines: Ints, signs: Ints, what: str, is_lean: Bools) -> list[Finding]:
    """A result that is far too strong is left out, and one that is far too weak counts.

    Strength falls steeply towards the least dose that sets, so a weak lean mix is only a detail.
    """
    left_out = "It may be mistyped, so the model leaves it out"
    counts = "It counts, and lowers the bounds: correct it if it is mistyped"
    cases = [
        (lines[signs > 0], caution, "stronger", left_out),
        (lines[(signs < 0) & ~is_lean], caution, "weaker", counts),
        (lines[(signs < 0) & is_lean], detail, "weaker", counts),
    ]
    return [
        level(f"A {what} on {name_lines(own)} is far {way} than those like it. {outcome}.", own)
        for own, level, way, outcome in cases
        if len(own)
    ]


def leave_out_far_values(rows: Records, role: str, signs: Ints) -> tuple[Bools, list[Finding]]:
    """Which rows with a far input are left out. `signs` is +1 if too strong, and −1 if too weak.

    Leaving out a weak row could hide a failure, and keeping it would bend the law, so the user
    must decide.
    """
    column, meanings = rows.schema.roles[role], (_LEFT_OUT, _AS_WRITTEN)
    ambiguity = Ambiguity("rows", f"{column} far from the other mixes", meanings, meanings)
    settled = np.array(ambiguity.meanings_for(rows.decisions, rows.group_names), dtype=object)

    def fact(chosen: Bools) -> str:
        values, lines = list_values(rows.X[column][chosen]), name_lines(rows.lines[chosen])
        return f"{column} = {values} on {lines} is far from all the others"

    findings, left_out = [], (signs != 0) & (settled != _AS_WRITTEN)
    if (lean := (signs > 0) & pd.isna(settled)).any():
        text = f"{fact(lean)}, yet hardly weaker. It may be mistyped, so the model leaves it out."
        findings.append(caution(text, rows.lines[lean]))
    if (rich := (signs < 0) & pd.isna(settled)).any():
        text = (
            f"{fact(rich)}, yet hardly stronger. It may be mistyped, or that mix may have failed."
        )
        findings.append(ambiguity.ask(text, rows.lines[rich], rows.group_names[rich]))
    if (chosen := left_out & (settled == _LEFT_OUT)).any():
        text = f"{fact(chosen)}. It is left out, as site.toml says."
        findings.append(detail(text, rows.lines[chosen]))
    return left_out, findings


# What the laboratory measured outranks the model

UNSET_SHARE = 0.05
"""A recipe has not set at an age if more than this share of its specimens were too weak to test.
So one spoilt batch among a plant's hundreds does not rule out its recipe."""
SAME_DOSE = 0.005
"""Doses within this share of each other count as equal."""
KEPT_WITH_AGE = 0.9
"""A mix that keeps less than this share of its highest strength is said to weaken."""


def track_record(recipes: Recipes, age: float) -> pd.DataFrame:
    """What each recipe's own tests say about an age, which is 0 if the records have no ages.

    `measured` is the mean strength at exactly that age, and `next` that at the first test from that
    age on. A recipe is `unset` if it had not set at the test before or the test after. For one that
    had never yet set, `ceiling` is the strength that it must be under.
    """
    results = recipes.results.assign(unset=recipes.results["unset"] > UNSET_SHARE)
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
    """A mix is never offered for more than it measured. NaN means that it was not tested."""
    return np.fmin(lower, measured)


def weakens(
    when_due: Floats, expected: Floats, lower: Floats, measured: Floats, required: float
) -> Bools:
    """Mixes × later ages: where a mix has lost strength, as it does under sulphate attack.

    `when_due` is the expected strength at the required age. Any loss that takes a mix under the
    requirement counts, but a bound that only widens with age is no loss.
    """
    peaks = np.maximum.accumulate(np.column_stack([when_due, expected]), axis=1)[:, 1:]
    has_fallen = (expected < when_due[:, None]) | (lower == 0) | (measured < required)
    return (expected < KEPT_WITH_AGE * peaks) | (has_fallen & (assured(lower, measured) < required))


def pumps(bounds: Floats, measured: Floats, limit: float) -> Bools:
    """Both the bound on a mix's stiffness and its own reading, if any, must be within the limit."""
    return (bounds <= limit) & ~(measured > limit)


def near_failures(recipes: Recipes, rows: pd.DataFrame, failed: Bools, sound: Bools) -> Bools:
    """The rows that lie between a failed recipe and its sound neighbours, or beyond the failure.

    Nothing shows where between the two the failure begins, so none of these rows is offered.
    """
    found = np.zeros(len(rows), dtype=bool)
    if rows.empty or not failed.any():
        return found
    families, doses, tested = (
        recipes.families_of(rows),
        recipes.doses(rows),
        recipes.doses(recipes.table),
    )
    for family in np.unique(recipes.families[failed]):
        is_member, own = recipes.families == family, np.flatnonzero(families == family)
        good = tested[sound & is_member]
        good = good[np.argsort(good[:, 0])]
        for failure in tested[failed & is_member]:
            is_below = _at_least(failure, good)
            # Mixes up to a leaner recipe that did well are not affected by the failure.
            leaner = good[is_below & (good[:, 0] < failure[0]), 0].max(initial=-np.inf)
            suspect = own[~found[own] & (doses[own, 0] > leaner * (1 + SAME_DOSE))]
            found[suspect] = ~_at_least_any(doses[suspect], good[~is_below])
    return found


def may_not_set(recipes: Recipes, rows: pd.DataFrame) -> tuple[Bools, Floats]:
    """The rows that are like a mix too weak to test at their age, and each row's ceiling.

    The lower bound of such a row is 0. The ceiling is infinite unless a richer mix never set.
    """
    found, ceilings = np.zeros(len(rows), dtype=bool), np.full(len(rows), np.inf)
    if not (recipes.results["unset"] > UNSET_SHARE).any():
        return found, ceilings
    tested = np.unique(recipes.results["age"])
    ages = rows[recipes.age].fillna(0).to_numpy() if recipes.age else np.zeros(len(rows))
    # All ages between two tested ones have the same track record.
    stages = np.searchsorted(tested, ages) + np.searchsorted(tested, ages, side="right")
    for own in pd.Series(stages).groupby(stages).indices.values():
        record, part = track_record(recipes, ages[own[0]]), rows.iloc[own]
        unset = record["unset"].to_numpy()
        found[own] = near_failures(recipes, part, unset, ~unset)
        families, doses, batched = (
            recipes.families_of(part),
            recipes.doses(part),
            recipes.doses(recipes.table),
        )
        for recipe, ceiling in record["ceiling"].dropna().items():
            is_near = found[own] & (families == recipes.families[recipe])
            no_richer = own[is_near & _at_least(batched[recipe], doses)]
            ceilings[no_richer] = np.minimum(ceilings[no_richer], ceiling)
    return found, ceilings


def _at_least(dose: Floats, others: Floats) -> Bools:
    """For each of the others, whether `dose` has as much binder and as much solids."""
    binders, solids = others.T * (1 - SAME_DOSE)
    return np.asarray((dose[0] >= binders) & (dose[1] >= solids))


def _at_least_any(doses: Floats, leanest_first: Floats) -> Bools:
    """For each dose, whether it is `_at_least` one of the others, without trying every pair."""
    binders, solids = leanest_first.T * (1 - SAME_DOSE)
    wettest_so_far = np.fmin.accumulate(np.append(np.inf, solids))
    as_lean = np.searchsorted(binders, np.nan_to_num(doses[:, 0], nan=-np.inf), side="right")
    return np.asarray(doses[:, 1] >= wettest_so_far[as_lean])


# A batch's early results may lower its forecast freely, but raise it only within reason

IMPLAUSIBLE_CHANCE, IMPLAUSIBLE_RATIO = 1e-5, 1.5
"""An early result is not used if it is this unlikely, and this many times its expected strength.
Believing 4380, typed for 438, would promise far too much."""
USUAL_SHARE = 0.998
"""A batch whose latest results are under the bound at this confidence is not one of the usual
batches, so it is not expected to catch up with them."""


# Nothing is promised beyond what was tested

_WEIGHT_OF_THE_SUM = 1e5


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
    found = np.zeros(len(rows), dtype=bool)
    if recipes.age is None or recipes.binder is None:
        return found
    families, ages = recipes.families_of(rows), rows[recipes.age].to_numpy()
    binders = recipes.binder.amounts(rows) * (1 + SAME_DOSE)
    for family in recipes.age_spans.keys() & set(families):
        (tested, first, last), own = recipes.age_spans[family].T, families == family
        as_lean = (np.searchsorted(tested, binders[own], side="right") - 1).clip(0)
        youngest = np.minimum.accumulate(first)[as_lean] * (1 - ON_TIME)
        oldest = np.maximum.accumulate(last)[as_lean] * (1 + ON_TIME)
        found[own] = (ages[own] < youngest) | (ages[own] > oldest)
    return found


def _clipped_to_tested(rows: pd.DataFrame, programme: Programme) -> pd.DataFrame | None:
    """The rows with each number brought inside its tested range, or None if all are inside.

    A row's bound is capped by the clipped row's, so going beyond the range earns no strength.
    """
    values = rows[programme.numeric].to_numpy(dtype=float)
    inside = values.clip(*programme.ranges)
    if np.array_equal(values, inside, equal_nan=True):
        return None
    return rows.assign(**dict(zip(programme.numeric, inside.T, strict=True)))


def _outside(rows: pd.DataFrame, recipes: Recipes, domain: Domain, is_smooth: bool) -> Bools:
    """The rows that are unlike anything tested. They are marked, and never offered.

    A smooth model may span any gap between recipes, because its bound allows for the gap's width.
    """
    if rows.empty:
        return np.zeros(0, dtype=bool)
    programme, judged = recipes.programme, rows
    low, high = programme.ranges
    values, slack = rows[programme.numeric].to_numpy(dtype=float), 1e-6 * np.fmax(-low, high)
    found = ((values < low - slack) | (values > high + slack)).any(axis=1)
    found |= rows[programme.always_given].isna().to_numpy().any(axis=1)
    found |= too_lean_for_its_age(recipes, rows)
    if programme.tailings:
        found |= positions_among(rows, programme.table, programme.tailings) < 0
    if age := programme.age:
        # An age between tested ones is interpolated, so the row is judged at the one before.
        ages = np.unique(programme.table[age].dropna())
        before: Ints = np.maximum(np.searchsorted(ages, rows[age], side="right") - 1, 0)
        judged = rows.assign(**{age: ages[before]})
    is_far = ~found & (domain.novelty(judged) > 1)
    if is_smooth and is_far.any():
        is_far[is_far] = ~_in_convex_hull(rows[is_far], recipes)
    return found | is_far


def _in_convex_hull(rows: pd.DataFrame, recipes: Recipes) -> Bools:
    """Whether each row is, to within metering, a blend of its family's recipes of that age."""
    from scipy.optimize import nnls

    names = recipes.continuous
    largest = recipes.table[names].abs().max()
    steps = largest.where(largest > 0, 1) * [metering_of(name, recipes.schema) for name in names]
    # A last, heavily weighted column holds the sum of the blend's shares at 1.
    corners, points = (
        np.column_stack([(each[names] / steps).fillna(0), np.full(len(each), _WEIGHT_OF_THE_SUM)])
        for each in (recipes.table, rows)
    )
    first, last = recipes.results.groupby("recipe")["age"].agg(["min", "max"]).to_numpy().T
    ages = rows[recipes.age].to_numpy() if recipes.age else np.zeros(len(rows))
    found = []
    for point, family, age in zip(points, recipes.families_of(rows), ages, strict=True):
        own = (recipes.families == family) & (first <= age) & (age <= last)
        found.append(own.any() and nnls(corners[own].T, point)[1] <= 1)
    return np.array(found, dtype=bool)


# A check says that the requirements are met only where the results show it

IMPLAUSIBLE_SDS = 4.5
"""A result this many standard deviations too strong may be a mistyped failure, so it is not judged.
About one sound result in 300,000 is that strong by chance."""
SUDDEN_RISE = 1.5
"""The batches of a spell this many times as strong as the plant ever was are not judged either."""
EARLIEST_TEST, LATEST_TEST = 0.85, 2.0
"""Only a test between these multiples of the required age shows what its batch had at that age."""


def shown_at_required_age(strengths: pd.Series, lateness: pd.Series) -> pd.Series:
    """The least strength that each batch had when due. `lateness` is test age ÷ required age.

    Strength grows no faster than age, so a late result shows its strength divided by its lateness.
    """
    shown = strengths / lateness.where(lateness > 1 + ON_TIME, 1)
    return shown.where(lateness.between(EARLIEST_TEST, LATEST_TEST))
