"""A first programme, which spreads its mixes over their ranges since no model can yet choose."""

import re
from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import qmc

from studies.answers.amounts import Amount
from studies.backfill.next.proposal import (
    AskedRanges,
    Proposal,
    Ranges,
    blank_sheet,
    check_count,
    name_mixes,
    read_ranges,
    round_doses,
    split_range,
)
from studies.backfill.question import Amounts, as_list, scaled_solids_cap
from studies.backfill.reading.ages import read_age
from studies.backfill.reading.flow import SLUMP, YIELD_STRESS
from studies.backfill.reading.vocabulary import AGE_COLUMN, BINDER, SOLIDS, STRENGTH
from studies.findings import detail
from studies.records.columns import read_heading
from studies.records.records import Schema
from studies.records.units import parse_quantity
from wrf.errors import InputError

_USUAL_HEADINGS = {"binder": "Binder (%)", "solids": "Solids (%)", "type": "Binder type"}
"""A short key of `--range` or `--set` → its heading in the sheet."""
_EARLY_DAYS = 7.0
"""An early test is added at this age, if all the required ages are later."""
_USUAL_DAYS = 28.0
"""The age of testing, if none is asked for."""
_MIN_KPA = 100
"""A required strength with no unit is taken as kPa if it is at least this, and otherwise as MPa."""
_MIN_DOSES = 2
"""The fewest doses of binder for each type of mix."""
_SOLIDS_FOR_STRENGTH = (1, 1, 0, 1, 0.5)
"""Successive mixes' solids, as fractions of the range. Thick paste needs the least binder."""
_SOLIDS_FOR_FLOW = (0.25, 0.75, 1, 0, 1, 0)
"""The same, if flow is to be tested too. These vary nearly independently of the binder's dose."""


def first_programme(
    ranges: AskedRanges,
    count: int,
    strength: Amounts = (),
    age: Amounts | None = None,
    *,
    settings: Mapping[str, float | str] | None = None,
    max_solids: float | None = None,
    max_yield_stress: Amount | None = None,
    min_slump: Amount | None = None,
) -> Proposal:
    """The mixes to cast first, spread over the doses that might be enough.

    Parameters
    ----------
    ranges
        The least and the most of each input, such as `{"binder": (3, 9), "solids": (70, 78)}`.
        For the binder's `type`, or other text, a list.
    count
        How many mixes.
    strength, age
        As for `BackfillPredictor.mixes`. They give the sheet its unit and its ages.
    settings
        Inputs that are the same in every mix.
    max_solids
        The highest solids content that will pump.
    max_yield_stress, min_slump
        With either, the solids vary more, and the sheet has a column for the readings.

    Examples
    --------
    >>> first_programme({"binder": (3, 9)}, count=3).mixes["Binder (%)"].tolist()
    [3.0, 5.2, 9.0]
    """
    check_count(count)
    unit = _unit_of_strength(as_list(strength))
    settings = dict(settings or {})
    if max_solids is not None and "solids" not in _schema_of(ranges, settings, unit).roles:
        settings["solids"] = scaled_solids_cap(max_solids, as_fraction=False)
    schema = _schema_of(ranges, settings, unit)
    allowed_ranges = read_ranges(ranges, settings, schema)
    if max_solids is not None and (solids_column := schema.roles.get("solids")):
        _, thickest = allowed_ranges.spans[solids_column]
        cap = scaled_solids_cap(max_solids, as_fraction=thickest <= 1)
        allowed_ranges = allowed_ranges.capped(solids_column, cap)
    flow_headings = [
        f"{test.name.capitalize()} ({parse_quantity(str(limit))[1] or test.usual_unit})"
        for test, limit in {YIELD_STRESS: max_yield_stress, SLUMP: min_slump}.items()
        if limit is not None
    ]
    mixes = name_mixes(spread_mixes(allowed_ranges, count, schema, bool(flow_headings)), schema)
    ages = [read_age(each, schema) or 0.0 for each in as_list(age)] or [_USUAL_DAYS]
    ages += [_EARLY_DAYS] if min(ages) > _EARLY_DAYS else []
    findings = [detail("There are no records yet, so the mixes are spread over their ranges.")]
    return Proposal(mixes, blank_sheet(mixes, schema, ages, flow_headings), None, findings, schema)


def spread_mixes(ranges: Ranges, count: int, schema: Schema, is_flow_tested: bool) -> pd.DataFrame:
    """Mixes of each type, which is a combination of the text inputs' levels.

    The doses of binder rise in equal ratios, because strength follows a power of the dose.
    """
    binder_column, solids_column = schema.roles.get("binder", ""), schema.roles.get("solids", "")
    low, high = ranges.spans.get(binder_column, (0, 0))
    if low == high:
        raise InputError(
            "Say how much binder the mixes may hold, as in --range binder=3:9 --range solids=70:78."
        )
    types = pd.DataFrame(product(*ranges.levels.values()), columns=list(ranges.levels))
    if count < _MIN_DOSES * len(types):
        raise InputError(
            f"Each type of mix needs two doses of binder, so --count must be at least "
            f"{_MIN_DOSES * len(types)}."
        )
    type_counts = [len(part) for part in np.array_split(range(count), len(types))]
    mixes = types.loc[types.index.repeat(type_counts)].reset_index(drop=True)
    other_inputs = [name for name in ranges.spans if name not in (binder_column, solids_column)]
    # Sobol's points fill a box evenly. The first is a corner, and the opposite corner is added.
    sobol = qmc.Sobol(len(other_inputs) + 1, scramble=False)
    sobol_points = sobol.random_base2(count.bit_length())[:, 1:]
    sobol_points = np.insert(sobol_points, 1, values=1, axis=0)[:count]
    range_fractions = dict(zip(other_inputs, sobol_points.T, strict=True))
    pattern = _SOLIDS_FOR_FLOW if is_flow_tested else _SOLIDS_FOR_STRENGTH
    solids_fractions = [np.resize(pattern, each) for each in type_counts]
    if is_flow_tested:  # Every second type takes the mirror image of the pattern.
        solids_fractions[1::2] = [1 - each for each in solids_fractions[1::2]]
    # The first two fractions of each type go to its leanest mix and its richest.
    in_dose_order = [[first, *others, second] for first, second, *others in solids_fractions]
    range_fractions[solids_column] = np.concatenate(in_dose_order)
    for name, (least, most) in ranges.spans.items():
        if name == binder_column:
            doses = _binder_doses(least, most, type_counts)
        else:
            doses = least + range_fractions[name] * (most - least)
        mixes[name] = round_doses(doses).clip(least, most)
    return mixes.drop_duplicates(ignore_index=True)


def _binder_doses(least: float, most: float, counts: list[int]) -> np.ndarray:
    """The doses of binder for all the types in turn, with `counts` giving each type's number.

    Two doses cannot show a bend, so types that have only two are given different pairs.
    """
    if min(counts) > _MIN_DOSES:
        return np.concatenate([np.geomspace(least, most, each) for each in counts])
    doses = np.geomspace(least, most, sum(counts))
    return np.concatenate([doses[start :: len(counts)] for start in range(len(counts))])


def _schema_of(ranges: AskedRanges, settings: Mapping[str, object], strength_unit: str) -> Schema:
    """The columns that the user names, with the usual headings for `binder` and `solids`."""
    values_by_key = {key: split_range(value) for key, value in ranges.items()}
    values_by_key |= {key: [value] for key, value in settings.items()}
    inputs, text_inputs, roles, units = [], [], {"age": AGE_COLUMN}, {AGE_COLUMN: "days"}
    for key, values in values_by_key.items():
        name = _USUAL_HEADINGS.get(key.strip().casefold(), key.strip())
        if not all(re.match(r"[-+.]?\d", str(each).strip()) for each in values):
            name = "Binder type" if name == "Binder (%)" else name
            text_inputs.append(name)
        heading = read_heading(name)
        for role in (BINDER, SOLIDS):
            if name not in text_inputs and heading.rank(role) is not None:
                roles.setdefault(role.name, name)
        inputs.append(name)
        units |= {name: heading.unit} if heading.unit else {}
    target = f"UCS ({strength_unit})"
    units[target] = strength_unit
    return Schema(target, [*dict.fromkeys(inputs), AGE_COLUMN], text_inputs, "Mix ID", roles, units)


def _unit_of_strength(strengths: list[Amount]) -> str:
    """The unit of the strength with the largest number, or kPa if there are no strengths."""
    quantities = [parse_quantity(str(each)) for each in strengths]
    value, unit = max(quantities, default=(_MIN_KPA, None), key=lambda each: each[0])
    if unit not in (None, *STRENGTH.units) or not value > 0:
        raise InputError("A strength is a number above zero, such as '800 kPa' or '1.5 MPa'.")
    return unit or ("kPa" if value >= _MIN_KPA else "MPa")
