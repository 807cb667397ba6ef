"""The first day from which a mix is strong enough, and stays so."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.answers.amounts import with_unit
from studies.backfill import policy
from studies.backfill.policy import CautiousModel
from studies.backfill.reading.ages import in_days
from studies.backfill.recipes import Recipes, Settings, list_values, meter_sd_of, strength_in_words
from studies.findings import Finding, HasFindings, caution, detail
from studies.records.records import Schema
from wrf.errors import InputError
from wrf.typing import Bools, Floats

_SHORT_CURE_DAYS = 5
"""Records that end by this many days are answered to a tenth of a day."""
_MIN_RETAINED_SHARE = 0.97
"""A mix is said to weaken if its strength at the oldest age is under this share of its peak."""
_UNTESTED = "Nothing like this mix was tested, so the bound says nothing about it."


@dataclass(frozen=True)
class Curing(HasFindings):
    """The answer of `BackfillPredictor.days`.

    Attributes
    ----------
    days
        The first age, in days, from which the lower bound and the mix's own results stay at or
        above `required`. It is never an age at which the mix is unlike anything tested.
    required
        The strength asked for, times the safety factor.
    mix
        Every input but the age.
    curve
        `days`, `prediction` and `lower`, for each day, or tenth of one, over the tested ages.
    findings
        What to know before acting on the answer. `notes` has their texts.
    """

    days: float
    required: float
    mix: dict[str, float | str]
    curve: pd.DataFrame
    findings: list[Finding]


def first_day(
    model: CautiousModel, settings: Settings, required: float, confidence: float
) -> Curing:
    recipes, results = model.recipes, model.recipes.results
    schema, age_column = recipes.schema, recipes.age
    if age_column is None or results["age"].nunique() < 2:
        raise InputError("These records are of one age, so they cannot tell when a mix is ready.")
    mix, in_family, is_same_mix = _complete_mix(recipes, recipes.by_column(settings))
    tested_ages = np.unique(results["age"][in_family[results["recipe"]]])
    tested_rows = pd.DataFrame({**mix, age_column: tested_ages})
    is_too_lean = policy.too_lean_for_its_age(recipes, tested_rows)
    days = _day_grid(in_days(tested_ages[~is_too_lean], schema))
    ages = (days / in_days(np.ones(1), schema)).round(9)
    rows = pd.DataFrame({**mix, age_column: ages})[schema.inputs]
    expected, lower, is_barred = model.bounded(rows, confidence)
    if (is_barred & (lower > 0)).all():  # A bound of 0 means that the mix may not have set.
        raise InputError(_UNTESTED)
    # A result that is too low rules out its age, and all the ages since the test before.
    mix_results = results[is_same_mix[results["recipe"]]]
    next_test_indices = np.searchsorted(mix_results["age"], ages)
    assured = policy.assured(lower, np.append(mix_results["strength"], np.inf)[next_test_indices])
    too_weak_indices = np.flatnonzero(~(assured >= required))
    strong_index = too_weak_indices.max(initial=-1) + 1
    if strong_index == len(days):
        raise InputError(_why_never(schema, days, assured, required))
    if is_barred[strong_index:].all():
        raise InputError(_UNTESTED)
    ready_index = strong_index + is_barred[strong_index:].argmin()
    findings = [detail(f"Nothing is known of it after {days[-1]:g} days, the oldest age tested.")]
    if ready_index > strong_index:
        sooner = days[strong_index]
        text = f"It may be ready sooner, but nothing like it was tested at {sooner:g} days."
        findings.append(caution(text))
    elif ready_index == 0:
        text = f"It may be ready sooner, but nothing under {days[0]:g} days was tested."
        findings.append(caution(text))
    elif lower[ready_index - 1] == 0:
        text = (
            f"It may be ready sooner, but it is like a mix that is not known to have set before "
            f"{days[ready_index]:g} days. Test this one to find out."
        )
        findings.append(caution(text))
    if expected[-1] < _MIN_RETAINED_SHARE * expected.max():
        text = f"It weakens after about {days[expected.argmax()]:g} days, and may go on weakening."
        findings.append(caution(text))
    curve = pd.DataFrame({"days": days, "prediction": expected, "lower": lower})
    return Curing(float(days[ready_index]), required, mix, curve, findings)


def _complete_mix(
    recipes: Recipes, settings: Settings
) -> tuple[dict[str, float | str], Bools, Bools]:
    """The whole mix that the settings imply, and two masks of the batched recipes.

    The first marks the recipes that have the mix's materials, and the second those that equal it.
    """
    is_matching, table = recipes.matching(settings), recipes.table
    doses = {name: value for name, value in settings.items() if name in recipes.continuous}
    is_same = is_matching.copy()
    for name, value in doses.items():
        is_same &= np.isclose(table[name], value, rtol=recipes.tolerance(name), atol=0)
    candidates = table[is_same if is_same.any() else is_matching]

    def varies(name: str) -> bool:
        if name not in recipes.continuous:
            return candidates[name].nunique() > 1
        return bool(candidates[name].max() > candidates[name].min() * (1 + recipes.tolerance(name)))

    if missing_inputs := [name for name in table.columns if name not in settings and varies(name)]:
        choices = "; ".join(f"{name}: {list_values(candidates[name])}" for name in missing_inputs)
        raise InputError(
            f"Say which mix you mean, with --set '{missing_inputs[0]}=VALUE'. "
            f"Tested were {choices}."
        )
    mix = candidates.iloc[0].to_dict() | doses
    in_family = recipes.families == recipes.families_of(pd.DataFrame([mix]))
    for name in recipes.continuous:
        values, tolerance_ratio = table[name][in_family], 1 + meter_sd_of(name, recipes.schema)
        if mix[name] > values.max() * tolerance_ratio or mix[name] * tolerance_ratio < values.min():
            raise InputError(
                f"{name} = {mix[name]:g} is beyond what was tested, so the bound says nothing "
                f"about it. Tested: {list_values(values)}."
            )
    return mix, in_family, is_same


def _day_grid(tested_days: Floats) -> Floats:
    step = 1.0 if tested_days[-1] > _SHORT_CURE_DAYS else 0.1
    grid = np.arange(np.ceil(tested_days[0] / step), tested_days[-1] / step) * step
    return np.union1d(grid.round(9), tested_days.round(9))


def _why_never(schema: Schema, days: Floats, assured: Floats, required: float) -> str:
    requirement = with_unit(required, schema.target, schema)
    final_strength = strength_in_words(float(f"{assured[-1]:.3g}"), schema)
    last_sentence = (
        f"At {days[-1]:g} days, the oldest age tested, it is assured of {final_strength}."
    )
    if len(days_strong_enough := days[assured >= required]):
        return (
            f"This mix is assured of {requirement} from {days_strong_enough[0]:g} days, but "
            f"weakens, and is not after {days_strong_enough[-1]:g} days. {last_sentence} Choose "
            "another mix."
        )
    return (
        f"This mix does not reach {requirement} at any age tested. {last_sentence} Choose a richer "
        "mix."
    )
