"""The safety rules of backfill: all that makes an answer more cautious than its model.

Each rule is a constant or a function, with its reason. The searches and `predict` only apply them.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, read_amount, with_unit
from studies.backfill.programme import ON_TIME, Programme, listing, positions_among
from studies.backfill.recipes import Recipes, metering_of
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

# The question

FAR_BELOW_THE_RESULTS = 20
"""A bare strength that is below every result, and this many times below their median, was probably
meant in a larger unit. Taken as it stands, 1.2 for 1.2 MPa would let any mix pass."""
FAR_SLACKER = 5
"""The same for a limit on flow, whose readings lie closer together."""


def required_strength(strength: Amount, programme: Programme, safety_factor: float = 1.0) -> float:
    """In the records' unit, which must be beyond doubt. A safety factor may only raise it."""
    if not 1 <= safety_factor < np.inf:
        raise InputError(f"The safety factor must be at least 1, not {safety_factor:g}.")
    if safety_factor > LARGEST_MEASURE:
        raise InputError(f"A safety factor of {safety_factor:g} is too large.")
    schema, results = programme.schema, programme.strengths
    value = read_amount(strength, schema.target, schema)
    if _is_bare(strength) and value < min(
        results.min(), np.median(results) / FAR_BELOW_THE_RESULTS
    ):
        weakest = with_unit(float(plain(results.min(), 3)), schema.target, schema)
        way = (
            f"Give its unit, as in '{value:g} MPa' or '{with_unit(value, schema.target, schema)}'."
        )
        if schema.target not in schema.units:
            way = f"Add the unit to the heading '{schema.target}', and give the strength with one."
        text = f"A strength of {value:g} is far below the weakest mix on record, {weakest}."
        raise OpenPointError([open_point(f"{text} {way}")])
    return round(value * safety_factor, 12)


def require_plausible_limit(
    amount: Amount, value: float, readings: Floats, stiffer: int, name: str
) -> None:
    """A bare limit on flow that lets far stiffer paste through than any on record is refused.

    A slump of 7 inches, taken as 7 mm, would limit nothing.
    """
    is_slack = value * FAR_SLACKER < np.median(readings) and value < readings.min() / 2
    if stiffer > 0:
        is_slack = value > FAR_SLACKER**2 * readings.max()
    if _is_bare(amount) and is_slack:
        span = f"{plain(readings.min())} to {plain(readings.max())}"
        text = f"A {name} of {value:g} is far from those on record, {span}. Give it with its unit."
        raise OpenPointError([open_point(text)])


def _is_bare(amount: Amount) -> bool:
    return not isinstance(amount, str) or parse_quantity(amount)[1] is None


# A value far from all its neighbours may be mistyped


class FarValue(NamedTuple):
    ratio: float
    """To the nearest value that other batches have."""
    least_power: float
    """Strength follows a true value at least as this power. Real ones are three times as large."""
    share: float
    """Low values that this share of the batches have may all be one slip, copied down a column."""


FAR_VALUES = {
    "binder": FarValue(2, 0.4, 0.34),
    "solids": FarValue(1.08, 1.5, 0.34),
    "age": FarValue(1.5, 0.15, 0.1),
}
"""An input so far beyond the others', which the strengths do not follow, is taken for a slip. It
would stretch the range in which mixes are offered, as 47 typed for 74 would."""
FAR_FROM_OTHER_MIXES, CHANCE_OF_A_FALSE_SLIP = 1.25, 0.004
"""A mix is suspect if it lies this many times from what the other mixes predict, and so few sound
laboratories would have any such mix. A dose of 7 typed as 4 looks like that."""
GAINS_UNTIL = 28
"""In days. No fill weakens so young, so an earlier age that is far stronger is a wrong age."""
FAR_FROM_TWINS, FAR_IN_USUAL_GAPS = 1.7, 4
"""A specimen is suspect if it lies this many times from the others of its batch and age, and this
many times as far as nine specimens in ten do."""
_LEFT_OUT, _AS_WRITTEN = "left out", "as written"


def on_far_results(rows: Records, sides: Ints, what: str, is_leanest: Bools) -> list[Finding]:
    """What is far too strong is left out, and what is far too weak counts. Both are cautious.

    Strength falls steeply towards the least dose that sets, so there a weak result is no surprise.
    """
    left_out = "It may be mistyped, so the model leaves it out"
    counts = "It counts, and lowers the bounds: correct it if it is mistyped"
    cases = [
        (sides > 0, caution, "stronger", left_out),
        ((sides < 0) & ~is_leanest, caution, "weaker", counts),
        ((sides < 0) & is_leanest, detail, "weaker", counts),
    ]
    findings = []
    for chosen, level, way, outcome in cases:
        if len(lines := rows.lines[chosen]):
            text = f"A {what} on {name_lines(lines)} is far {way} than those like it. {outcome}."
            findings.append(level(text, lines))
    return findings


def on_far_values(rows: Records, role: str, sides: Ints) -> tuple[Bools, list[Finding]]:
    """Which rows with a far input are left out. `sides` is +1 if too strong, and −1 if too weak.

    Leaving out a weak one could hide a failure, and keeping it would bend the law. So it is open.
    """
    column, both = rows.schema.roles[role], (_LEFT_OUT, _AS_WRITTEN)
    point = Ambiguity("rows", f"{column} far from the other mixes", both, both)
    settled = np.array(point.meanings_for(rows.decisions, rows.group_names), dtype=object)

    def named(chosen: Bools) -> tuple[str, Ints]:
        values, lines = listing(rows.X[column][chosen]), rows.lines[chosen]
        return f"{column} = {values} on {name_lines(lines)} is far from all the others", lines

    findings, left_out = [], (sides != 0) & (settled != _AS_WRITTEN)
    if (lean := left_out & (sides > 0) & pd.isna(settled)).any():
        fact, lines = named(lean)
        text = f"{fact}, yet hardly weaker. It may be mistyped, so the model leaves it out."
        findings.append(caution(text, lines))
    if (rich := left_out & (sides < 0) & pd.isna(settled)).any():
        fact, lines = named(rich)
        text = f"{fact}, yet hardly stronger. It may be mistyped, or that mix may have failed."
        findings.append(point.ask(text, lines, rows.group_names[rich]))
    if (chosen := left_out & (settled == _LEFT_OUT)).any():
        fact, lines = named(chosen)
        findings.append(detail(f"{fact}. It is left out, as site.toml says.", lines))
    return left_out, findings


# What the laboratory measured outranks the model

UNSET_SHARE = 0.05
"""A recipe has not set if more than this share of its specimens of an age were too weak to test.
A plant's one spoilt batch among hundreds does not condemn its recipe."""
AS_GOOD_AS = 0.005
"""Doses that are within this share of each other count as the same."""
KEPT_WITH_AGE = 0.9
"""A mix that keeps less than this share of its highest strength is said to weaken."""


def track_record(recipes: Recipes, age: float) -> pd.DataFrame:
    """What each recipe's own tests say of an age. With no ages among the inputs, ask for 0.

    `measured` is its mean strength at that very age. `next` is that at this test or the next, and
    it is never offered for more. It is `unset` unless it had set at the tests on both sides of the
    age, and one that had never yet set is known to be `under` a strength.
    """
    results = recipes.results.assign(unset=recipes.results["unset"] > UNSET_SHARE)
    before = results[results["age"] <= age].groupby("recipe").last().reindex(recipes.table.index)
    after = results[results["age"] >= age].groupby("recipe").first().reindex(recipes.table.index)
    return pd.DataFrame(
        {
            "measured": after["strength"].where(after["age"] == age),
            "next": after["strength"],
            "unset": before["unset"].eq(True) | after["unset"].eq(True),
            "under": after["strength"].where(after["unset"].eq(True) & before["unset"].ne(False)),
        }
    )


def assured(lower: Floats, measured: Floats) -> Floats:
    """A mix is never offered for more than it measured, whatever the model says. NaN is no test."""
    return np.fmin(lower, measured)


def weakens(
    then: Floats, expected: Floats, lower: Floats, measured: Floats, required: float
) -> Bools:
    """Mixes × later ages: where a mix has lost strength, as under sulphate attack. It is marked.

    `then` is what was expected at the required age. Any loss that takes it under the requirement
    counts, but a bound that only widens with age is no loss.
    """
    peaks = np.maximum.accumulate(np.column_stack([then, expected]), axis=1)[:, 1:]
    has_fallen = (expected < then[:, None]) | (lower == 0) | (measured < required)
    return (expected < KEPT_WITH_AGE * peaks) | (has_fallen & (assured(lower, measured) < required))


def pumps(bounds: Floats, measured: Floats, limit: float) -> Bools:
    """In terms of stiffness. Both the bound and a mix's own reading must be within the limit."""
    return (bounds <= limit) & ~(measured > limit)


def towards_failures(recipes: Recipes, rows: pd.DataFrame, failed: Bools, sound: Bools) -> Bools:
    """The rows that lie between a recipe that failed and its sound neighbours, or beyond it.

    Nothing tells where between the two the failure begins, so none of them is offered.
    """
    found = np.zeros(len(rows), dtype=bool)
    if rows.empty or not failed.any():
        return found
    families, theirs = recipes.families(rows)
    ours, doses = recipes.doses(recipes.table), recipes.doses(rows)
    for family in np.unique(families[failed]):
        others, near = ours[sound & (families == family)], np.flatnonzero(theirs == family)
        others = others[np.argsort(others[:, 0])]
        for recipe in ours[failed & (families == family)]:
            is_below = _at_least(recipe, others)
            # Where leaner mixes did well, the fault was that recipe's own.
            leaner = others[is_below & (others[:, 0] < recipe[0]), 0].max(initial=-np.inf)
            doubted = near[~found[near] & (doses[near, 0] > leaner * (1 + AS_GOOD_AS))]
            found[doubted] = ~_at_least_any(doses[doubted], others[~is_below])
    return found


def may_not_set(recipes: Recipes, rows: pd.DataFrame) -> tuple[Bools, Floats]:
    """The rows whose lower bound is 0, and the strength that each row must be under.

    They are like a mix that was too weak to test at their age: it had not set, or had fallen apart.
    """
    doubtful, under = np.zeros(len(rows), dtype=bool), np.full(len(rows), np.inf)
    if not (recipes.results["unset"] > UNSET_SHARE).any():
        return doubtful, under
    tested, age = np.unique(recipes.results["age"]), recipes.programme.age
    ages = rows[age].fillna(0).to_numpy() if age else np.zeros(len(rows))
    # All ages between two tested ones are alike.
    stages = np.searchsorted(tested, ages) + np.searchsorted(tested, ages, side="right")
    for own in pd.Series(stages).groupby(stages).indices.values():
        then, part = track_record(recipes, ages[own[0]]), rows.iloc[own]
        unset = then["unset"].to_numpy()
        doubtful[own] = towards_failures(recipes, part, unset, ~unset)
        families, theirs = recipes.families(part)
        ours, doses = recipes.doses(recipes.table), recipes.doses(part)
        for recipe, limit in then["under"].dropna().items():
            is_near = doubtful[own] & (theirs == families[recipe])
            no_richer = own[is_near & _at_least(ours[recipe], doses)]
            under[no_richer] = np.minimum(under[no_richer], limit)
    return doubtful, under


def _at_least(dose: Floats, others: Floats) -> Bools:
    """For each of the others, whether this has as much binder, and as much solids."""
    binders, solids = others.T * (1 - AS_GOOD_AS)
    return np.asarray((dose[0] >= binders) & (dose[1] >= solids))


def _at_least_any(doses: Floats, leanest_first: Floats) -> Bools:
    """For each dose, whether it is `_at_least` one of the others, without trying every pair."""
    binders, solids = leanest_first.T * (1 - AS_GOOD_AS)
    wettest_so_far = np.fmin.accumulate(np.append(np.inf, solids))
    as_lean = np.searchsorted(binders, np.nan_to_num(doses[:, 0], nan=-np.inf), side="right")
    return np.asarray(doses[:, 1] >= wettest_so_far[as_lean])


# Nothing is promised beyond what was tested

_WEIGHT_OF_THE_SUM = 1e5


def at_the_edge(rows: pd.DataFrame, programme: Programme) -> pd.DataFrame | None:
    """The rows with each number brought inside the tested range, or None if all are inside.

    A row's bound is no higher than it would be there: going beyond the range earns no strength.
    """
    values = rows[programme.numbers].to_numpy(dtype=float)
    inside = values.clip(*programme.ranges)
    if np.array_equal(values, inside, equal_nan=True):
        return None
    return rows.assign(**dict(zip(programme.numbers, inside.T, strict=True)))


def no_higher_than_the_chord(lower: Floats, chords: Floats) -> Floats:
    """A forest is level between tested doses, so its bound there is held to a straight line."""
    return np.fmin(lower, np.exp(chords))


def thicker_than_measured(rows: pd.DataFrame, recipes: Recipes, thickest: float) -> Bools:
    """Paste stiffens ever faster, so flow is not promised beyond the thickest with a reading."""
    solids = recipes.schema.roles.get("solids", "")
    return rows[solids].to_numpy() > thickest if solids in rows else np.zeros(len(rows), dtype=bool)


def too_lean_for_its_age(recipes: Recipes, rows: pd.DataFrame) -> Bools:
    """The rows for whose age only richer mixes of their family were tested.

    A lean mix sets later than a rich one, and is the first to suffer from sulphate.
    """
    found, age = np.zeros(len(rows), dtype=bool), recipes.programme.age
    if age is None or recipes.binder is None:
        return found
    theirs, ages = recipes.families(rows)[1], rows[age].to_numpy()
    binders = recipes.binder.amounts(rows) * (1 + AS_GOOD_AS)
    for family in recipes.spans.keys() & set(theirs):
        (tested, first, last), own = recipes.spans[family].T, theirs == family
        as_lean = (np.searchsorted(tested, binders[own], side="right") - 1).clip(0)
        youngest = np.minimum.accumulate(first)[as_lean] * (1 - ON_TIME)
        oldest = np.maximum.accumulate(last)[as_lean] * (1 + ON_TIME)
        found[own] = (ages[own] < youngest) | (ages[own] > oldest)
    return found


def outside(rows: pd.DataFrame, recipes: Recipes, domain: Domain, is_smooth: bool) -> Bools:
    """The rows that are unlike anything tested. They are marked, and never offered.

    A smooth model spans any gap between recipes, and its bound allows for the gap's width.
    """
    if rows.empty:
        return np.zeros(0, dtype=bool)
    programme, judged = recipes.programme, rows
    tested, tailings, (low, high) = programme.table, programme.tailings, programme.ranges
    values, slack = rows[programme.numbers].to_numpy(dtype=float), 1e-6 * np.fmax(-low, high)
    found = ((values < low - slack) | (values > high + slack)).any(axis=1)
    found |= rows[programme.always_given].isna().to_numpy().any(axis=1)
    found |= too_lean_for_its_age(recipes, rows)
    if tailings:
        found |= positions_among(rows, tested, tailings) < 0
    if age := programme.age:
        # An age between tested ones is interpolated, so judge the row at its neighbour.
        ages = np.unique(tested[age].dropna())
        before: Ints = np.maximum(np.searchsorted(ages, rows[age], side="right") - 1, 0)
        judged = rows.assign(**{age: ages[before]})
    is_far = ~found & (domain.novelty(judged) > 1)
    if is_smooth and is_far.any():
        is_far[is_far] = ~_between_recipes(rows[is_far], recipes)
    return found | is_far


def _between_recipes(rows: pd.DataFrame, recipes: Recipes) -> Bools:
    """Whether each is, to within metering, a blend of its family's recipes that span its age."""
    from scipy.optimize import nnls

    moving, age = recipes.moving, recipes.programme.age
    largest = recipes.table[moving].abs().max()
    steps = largest.where(largest > 0, 1) * [metering_of(name, recipes.schema) for name in moving]
    # A last column holds the sum of the blend's shares at 1.
    corners, points = (
        np.column_stack([(each[moving] / steps).fillna(0), np.full(len(each), _WEIGHT_OF_THE_SUM)])
        for each in (recipes.table, rows)
    )
    first, last = recipes.results.groupby("recipe")["age"].agg(["min", "max"]).to_numpy().T
    ages = rows[age].to_numpy() if age else np.zeros(len(rows))
    families, theirs = recipes.families(rows)
    found = np.zeros(len(rows), dtype=bool)
    for row, point in enumerate(points):
        own = (families == theirs[row]) & (first <= ages[row]) & (ages[row] <= last)
        found[row] = own.any() and nnls(corners[own].T, point)[1] <= 1
    return found


# Time only makes an answer more cautious

CHANCE_OF_A_FALL, CHANCE_OF_A_FURTHER_SLIDE = 0.004, 0.1
"""A fall counts before it is clear. Each way in which one may have begun has the first chance.
After a clear fall, each way in which it may still be going on has the second."""


def no_credit_for_time(now: Floats, pooled: Floats) -> Floats:
    """The weaker of a strength as things are now, and as it is with the order of time ignored.

    A strong spell may end, or be a slip, and the order of undated rows may be no order of time. So
    it earns only its weight among all the batches, until the user says that the change is lasting.
    """
    return np.minimum(now, pooled)


# A check says that the requirements are met only where that has been shown

UNBELIEVABLE = 4.5
"""A result that is this many standard deviations too strong may be a mistyped failure, so it is not
judged. By chance, about one sound result in 300,000 is."""
SUDDEN_RISE = 1.5
"""Nor are the batches of a spell that is this many times as strong as the plant ever was."""
NEARLY_DUE, LATEST = 0.85, 2.0
"""Only between these shares of the required age does a result show what its batch had then."""


def shown_at_the_age(strengths: pd.Series, lateness: pd.Series) -> pd.Series:
    """The least that each batch had at its required age, of which its test's age is `lateness`.

    Strength grows no faster than age does, so a late result still shows that much.
    """
    shown = strengths / lateness.where(lateness > 1 + ON_TIME, 1)
    return shown.where(lateness.between(NEARLY_DUE, LATEST))
