"""Eight mixes in two rounds from `next`, beside a grid of eight, against a known truth."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks.strength_model.laboratory import (
    AGE,
    BINDER,
    LAWS,
    SOLIDS,
    TYPE,
    UCS,
    Laboratory,
    grid,
    model_of,
)
from studies.backfill.next.first import first_programme
from wrf import InputError

_BINDERS, _SOLIDS = (3, 9), (70, 78)


def crushed(lab, sheet, rng):
    """A sheet from `next` with its results filled in."""
    mixes = pd.factorize(sheet["Mix ID"])[0]
    errors = rng.normal(0, 0.04, mixes.max() + 1)[mixes] + rng.normal(0, 0.06, len(sheet))
    return sheet.assign(**{UCS: (lab.median(sheet) * np.exp(errors)).round()})


def two_rounds(lab, types, question, rng):
    ranges = {TYPE: types, BINDER: _BINDERS, SOLIDS: _SOLIDS}
    first = crushed(lab, first_programme(ranges, 4, **question).sheet, rng)
    second = model_of(first).next_mixes(**question, count=4, ranges=ranges)
    return pd.concat([first, crushed(lab, second.sheet, rng)], ignore_index=True)


def one_grid(lab, types, question, rng):
    """The same number of mixes and of cylinders, with solids up to the same cap."""
    doses = np.linspace(*_BINDERS, 4 // len(types))
    mixes = grid(types, doses, (_SOLIDS[0], question["max_solids"]))
    mixes["Mix ID"] = [f"M{n}" for n in range(len(mixes))]
    ages = pd.DataFrame({AGE: np.repeat([7, question["age"]], 3)})
    return crushed(lab, mixes.merge(ages, how="cross"), rng)


def offered(law, types, programme, seed):
    """One question, whose true need is anywhere from 3.5% to 8% of the better binder."""
    rng, lab = np.random.default_rng(seed), Laboratory(law)
    cap, age, need = rng.choice([72, 74, 76, 78]), rng.choice([14, 28, 56]), rng.uniform(3.5, 8)
    exact = pd.DataFrame({TYPE: types, BINDER: need, SOLIDS: cap, AGE: age})
    strength = (lab.median(exact) * np.exp(-ndtri(0.95) * lab.spread(exact))).max()
    question = {"strength": f"{strength} kPa", "age": int(age), "max_solids": float(cap)}
    try:
        best = model_of(programme(lab, types, question, rng)).mixes(**question).table.head(1)
    except InputError:
        return {"refused": 1.0}
    best = best if TYPE in best else best.assign(**{TYPE: types[0]})
    reach = ndtr(np.log(lab.median(best) / strength) / lab.spread(best)).item()
    return {
        "reach the strength": reach,
        "binder ÷ true need": best.at[0, BINDER] / need,
        "refused": 0,
    }


def rounds(seeds):
    """The laws take turns, so each row is of as many laboratories as there are seeds."""
    laws = list(LAWS.values())
    programmes = {"two rounds of four from next": two_rounds, "a grid of eight": one_grid}
    binders = {"one binder": ["GU"], "two binders": ["GU", "Slag"]}
    rows = {
        f"{kinds}, {name}": pd.DataFrame(
            [offered(laws[seed % len(laws)], types, programme, seed) for seed in seeds]
        ).mean()
        for (kinds, types), (name, programme) in product(binders.items(), programmes.items())
    }
    return pd.DataFrame(rows).T
