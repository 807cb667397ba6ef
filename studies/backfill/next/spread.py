"""Mixes that are spread over their ranges, where no model can yet tell which are best."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import qmc

from studies.backfill.next.ranges import Ranges, weighable
from studies.records.model import Schema
from wrf.errors import InputError

_SOLIDS_FOR_STRENGTH, _SOLIDS_FOR_FLOW = (1, 1, 0, 1, 0.5), (0.25, 0.75, 1, 0, 1, 0)
"""Each mix's place in the range of solids, in turn. The thickest paste needs the least binder, so
most mixes are cast there, unless it is yet to be learned how thick a paste will pump.
Then the solids must not move with the dose, or the effect of one would be taken for the other's."""
_FEWEST_DOSES = 2


def spread_mixes(ranges: Ranges, count: int, schema: Schema, tests_flow: bool) -> pd.DataFrame:
    """For each type, doses in equal ratios from the least to the most: strength follows a power."""
    binder, solids = schema.roles.get("binder", ""), schema.roles.get("solids", "")
    low, high = ranges.spans.get(binder, (0, 0))
    if low == high:
        raise InputError(
            "Say how much binder the mixes may hold, as in --range binder=3:9 --range solids=70:78."
        )
    types = pd.DataFrame(product(*ranges.levels.values()), columns=list(ranges.levels))
    if count < _FEWEST_DOSES * len(types):
        raise InputError(
            f"Each type of mix needs two doses of binder, so --count must be at least "
            f"{_FEWEST_DOSES * len(types)}."
        )
    counts = [len(part) for part in np.array_split(range(count), len(types))]
    mixes = types.loc[types.index.repeat(counts)].reset_index(drop=True)
    others = [name for name in ranges.spans if name not in (binder, solids)]
    # Sobol's points fill a box evenly. The first is a corner, and its opposite is added.
    places = qmc.Sobol(len(others) + 1, scramble=False).random_base2(count.bit_length())[:, 1:]
    shares = dict(zip(others, np.insert(places, 1, 1, axis=0)[:count].T, strict=True))
    turns = _SOLIDS_FOR_FLOW if tests_flow else _SOLIDS_FOR_STRENGTH
    by_type = [_by_dose(np.resize(turns, each)) for each in counts]
    if tests_flow:
        by_type[1::2] = [1 - each for each in by_type[1::2]]
    shares[solids] = np.concatenate(by_type)
    for name, (least, most) in ranges.spans.items():
        if name == binder:
            doses = _doses(least, most, counts)
        else:
            doses = least + shares[name] * (most - least)
        mixes[name] = weighable(doses).clip(least, most)
    return mixes.drop_duplicates(ignore_index=True)


def _doses(least: float, most: float, counts: list[int]) -> np.ndarray:
    """Two doses cannot show a bend, so types that have only two take turns among more."""
    if min(counts) > _FEWEST_DOSES:
        return np.concatenate([np.geomspace(least, most, each) for each in counts])
    doses = np.geomspace(least, most, sum(counts))
    return np.concatenate([doses[start :: len(counts)] for start in range(len(counts))])


def _by_dose(turns: np.ndarray) -> np.ndarray:
    """The first two turns go to the leanest mix and the richest."""
    return np.concatenate([turns[:1], turns[2:], turns[1:2]])
