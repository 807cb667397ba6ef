"""The first day from which a mix is strong enough, and stays so."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.answers.amounts import with_unit
from studies.backfill import policy
from studies.backfill.programme import in_days, listing
from studies.backfill.recipes import Recipes, Settings, metering_of
from studies.findings import Finding, HasFindings, caution, detail
from wrf.errors import InputError
from wrf.typing import Bools, Floats

_DAYS_COUNTED_WHOLE = 5


@dataclass(frozen=True)
class Curing(HasFindings):
    """The answer of `BackfillPredictor.days`.

    Attributes
    ----------
    days
        The first age, in days, from which the lower bound stays at or above `required`.
    required
        The strength asked for, times the safety factor.
    mix
        Every input but the age.
    curve
        `days`, `prediction` and `lower`, for each day from the first tested age to the last.
    findings
        What to know before acting on it. `notes` has their texts.
    """

    days: float
    required: float
    mix: dict[str, float | str]
    curve: pd.DataFrame
    findings: list[Finding]


def first_day(
    predict: Callable[[pd.DataFrame], pd.DataFrame],
    recipes: Recipes,
    settings: Settings,
    required: float,
) -> Curing:
    schema, age = recipes.schema, recipes.programme.age
    if age is None or recipes.results["age"].nunique() < 2:
        raise InputError("These records are of one age, so they cannot tell when a mix is ready.")
    mix, family, same = _whole_mix(recipes, recipes.by_column(settings))
    tested = np.unique(recipes.ages_of(family))
    tested = tested[~policy.too_lean_for_its_age(recipes, pd.DataFrame({**mix, age: tested}))]
    unit = in_days(np.ones(1), schema).item()
    days = _every_day(tested * unit)
    ages = (days / unit).round(9)
    curve = predict(pd.DataFrame({**mix, age: ages})[schema.inputs])
    # A mix is not ready at an age at which it measured too low, nor before a test that it failed.
    own = recipes.results[same[recipes.results["recipe"]]]
    nexts = np.append(own["strength"], np.inf)[np.searchsorted(own["age"], ages)]
    assured = policy.assured(curve["lower"].to_numpy(), nexts)
    if (curve["outside"] & (curve["lower"] > 0)).all():
        raise InputError("Nothing like this mix was tested, so the bound says nothing about it.")
    short = np.flatnonzero(~(assured >= required))
    if len(short) and short[-1] == len(days) - 1:
        raise InputError(_never(recipes, days, assured, required))
    first = short[-1] + 1 if len(short) else 0
    findings = [detail(f"Nothing is known of it after {days[-1]:g} days, the oldest age tested.")]
    if not first:
        sooner = f"It may be ready sooner, but nothing under {days[0]:g} days was tested."
        findings.append(caution(sooner))
    elif curve["lower"].iloc[first - 1] == 0:
        sooner = (
            f"It may be ready sooner, but it is like a mix that is not known to have set before "
            f"{days[first]:g} days. Test this one to find out."
        )
        findings.append(caution(sooner))
    if curve["prediction"].iloc[-1] < 0.97 * curve["prediction"].max():
        peak = days[curve["prediction"].argmax()]
        findings.append(caution(f"It weakens after about {peak:g} days, and may go on weakening."))
    curve = curve[["prediction", "lower"]].assign(days=days)[["days", "prediction", "lower"]]
    return Curing(float(days[first]), required, mix, curve, findings)


def _whole_mix(recipes: Recipes, settings: Settings) -> tuple[dict[str, float | str], Bools, Bools]:
    """With what the settings leave no choice about; its family; and the recipes that are it."""
    family, table = recipes.matching(settings), recipes.table
    same = family.copy()
    for name in set(settings) & set(recipes.moving):
        same &= np.isclose(table[name], settings[name], rtol=recipes.nearness(name), atol=0)
    known = table[same if same.any() else family]
    unset = [name for name in table if name not in settings]
    if open_ := [name for name in unset if _differs(known[name], recipes)]:
        choices = "; ".join(f"{name}: {listing(known[name])}" for name in open_)
        raise InputError(
            f"Say which mix you mean, with --set '{open_[0]}=VALUE'. Tested were {choices}."
        )
    mix = known.iloc[0].to_dict() | {k: v for k, v in settings.items() if k in recipes.moving}
    families, (own,) = recipes.families(pd.DataFrame([mix]))
    family = families == own
    for name in recipes.moving:
        values, slack = table[name][family], 1 + metering_of(name, recipes.schema)
        if mix[name] > values.max() * slack or mix[name] * slack < values.min():
            raise InputError(
                f"{name} = {mix[name]:g} is beyond what was tested, so the bound says nothing "
                f"about it. Tested: {listing(values)}."
            )
    return mix, family, same


def _differs(values: pd.Series, recipes: Recipes) -> bool:
    """By more than metering does."""
    name = str(values.name)
    if name not in recipes.moving:
        return values.nunique() > 1
    return bool(values.max() > values.min() * (1 + recipes.nearness(name)))


def _every_day(tested: Floats) -> Floats:
    step = 1.0 if tested[-1] > _DAYS_COUNTED_WHOLE else 0.1
    steps = np.arange(np.ceil(tested[0] / step), tested[-1] / step) * step
    return np.union1d(steps.round(9), tested.round(9))


def _never(recipes: Recipes, days: Floats, assured: Floats, required: float) -> str:
    def strength(value: float) -> str:
        return with_unit(float(f"{value:.3g}"), recipes.schema.target, recipes.schema)

    needed = with_unit(required, recipes.schema.target, recipes.schema)
    last = f"At {days[-1]:g} days, the oldest age tested, it is assured of {strength(assured[-1])}."
    if len(enough := days[assured >= required]):
        return (
            f"This mix is assured of {needed} from {enough[0]:g} days, but weakens, and is not "
            f"after {enough[-1]:g} days. {last} Choose another mix."
        )
    return f"This mix does not reach {needed} at any age tested. {last} Choose a richer mix."
