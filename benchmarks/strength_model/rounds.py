"""Eight mixes in two rounds from `next`, beside a grid of eight, against a known truth."""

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
from benchmarks.strength_model.requirements import (
    SLUMP,
    YIELD,
    YIELD_SCATTER,
    exponential,
    jamming,
    with_flow,
)
from benchmarks.strength_model.simulated import chance_of_reaching
from studies.backfill.next.first import first_programme
from wrf import InputError

_BINDERS, _SOLIDS = (3, 9), (70, 78)


def crushed(lab, sheet, rng):
    """A sheet from `next` with its results filled in."""
    mixes = pd.factorize(sheet["Mix ID"])[0]
    errors = rng.normal(0, 0.04, mixes.max() + 1)[mixes] + rng.normal(0, 0.06, len(sheet))
    return sheet.assign(**{UCS: (lab.median(sheet) * np.exp(errors)).round()})


def two_rounds(types, question, test):
    """`test` fills in a sheet's results."""
    ranges = {TYPE: types, BINDER: _BINDERS, SOLIDS: _SOLIDS}
    first = test(first_programme(ranges, 4, **question).sheet)
    second = model_of(first).next_mixes(**question, count=4, ranges=ranges)
    return pd.concat([first, test(second.sheet)], ignore_index=True)


def one_grid(types, question, test):
    """The same number of mixes and of cylinders, with solids up to the same cap."""
    doses = np.linspace(*_BINDERS, 4 // len(types))
    mixes = grid(types, doses, (_SOLIDS[0], question.get("max_solids", _SOLIDS[1])))
    mixes["Mix ID"] = [f"M{n}" for n in range(len(mixes))]
    ages = pd.DataFrame({AGE: np.repeat([7, question["age"]], 3)})
    return test(mixes.merge(ages, how="cross"))


def offered(law, types, programme, seed, must_pump=False):
    """One question, whose true need is anywhere from 3.5% to 8% of the better binder.

    The solids are capped, or else held down by a limit on the yield stress.
    """
    rng, lab, flow = np.random.default_rng(seed), Laboratory(law), (exponential, jamming)[seed % 2]
    cap, age, need = rng.choice([72, 74, 76, 78]), rng.choice([14, 28, 56]), rng.uniform(3.5, 8)
    cap = rng.uniform(71.5, 77.5) if must_pump else cap
    exact = pd.DataFrame({TYPE: types, BINDER: need, SOLIDS: cap, AGE: age})
    strength = (lab.median(exact) * np.exp(-ndtri(0.95) * lab.spread(exact))).max()
    most = flow(exact).max() * np.exp(ndtri(0.95) * YIELD_SCATTER)
    limit = {"max_yield_stress": most} if must_pump else {"max_solids": float(cap)}
    question = {"strength": f"{strength} kPa", "age": int(age), **limit}

    def test(sheet):
        sheet = crushed(lab, sheet.drop(columns=[YIELD, SLUMP], errors="ignore"), rng)
        return with_flow(sheet, flow, rng) if must_pump else sheet

    try:
        best = model_of(programme(types, question, test)).mixes(**question).table.head(1)
    except InputError:
        return {"refused": 1.0}
    best = best if TYPE in best else best.assign(**{TYPE: types[0]})
    found = {
        "reach the strength": chance_of_reaching(lab, best, strength).item(),
        "binder ÷ true need": best.at[0, BINDER] / need,
        "refused": 0,
    }
    pumps = ndtr(np.log(most / flow(best).item()) / YIELD_SCATTER)
    return found | ({"batches that pump": pumps} if must_pump else {})


PROGRAMMES = {"two rounds of four from next": two_rounds, "a grid of eight": one_grid}
QUESTIONS = {
    "one binder": (["GU"], False),
    "two binders": (["GU", "Slag"], False),
    "one binder, and a limit on yield stress": (["GU"], True),
}


def rounds(seeds):
    """The laws take turns, so each row is of as many laboratories as there are seeds."""
    laws = list(LAWS.values())
    rows = {
        f"{kind}, {name}": pd.DataFrame(
            [offered(laws[seed % len(laws)], types, programme, seed, must_pump) for seed in seeds]
        ).mean()
        for kind, (types, must_pump) in QUESTIONS.items()
        for name, programme in PROGRAMMES.items()
    }
    return pd.DataFrame(rows).T
