"""The offered mix, the bound and the following of a plant, against a known truth."""

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks.strength_model.laboratory import (
    AGE,
    AGES,
    BINDER,
    LAWS,
    SOLIDS,
    TYPE,
    Laboratory,
    grid,
    model_of,
)
from wrf import InputError

_BOTH, _LEVELS = ("GU", "Slag"), (3, 5, 7, 9)
DESIGNS = {
    "12 mixes": grid(["GU"], _LEVELS, (70, 74, 78)),
    "24 mixes": grid(_BOTH, _LEVELS, (70, 74, 78)),
}
UNEVEN_DESIGNS = {
    12: grid(_BOTH, (3, 5, 7), (72, 76)),
    24: DESIGNS["24 mixes"],
    100: grid(_BOTH, np.linspace(3, 9, 10).round(1), (70, 72, 74, 76, 78)),
}


def chance_of_reaching(lab, rows, strengths):
    """That a cylinder of a new batch reaches its strength."""
    return ndtr(np.log(lab.median(rows) / np.maximum(strengths, 1e-9)) / lab.spread(rows))


def strength_needing(lab, asked, binder):
    """That which 95% of cylinders reach with just this much binder."""
    exact = asked.assign(**{BINDER: binder})
    return (lab.median(exact) * np.exp(-ndtri(0.95) * lab.spread(exact))).item()


def offered(law, design, seed):
    """One question, for a strength whose true need is anywhere from 3.5% to 8% of binder."""
    rng, lab = np.random.default_rng(seed), Laboratory(law)
    model = model_of(lab.sheet(design, rng))
    settings = {TYPE: rng.choice(design[TYPE].unique()), SOLIDS: rng.choice([72, 74, 76, 78])}
    asked, need = pd.DataFrame([settings | {AGE: rng.choice([14, 28, 56])}]), rng.uniform(3.5, 8)
    strength = strength_needing(lab, asked, need)
    settings = {name: value for name, value in settings.items() if name in model.schema.inputs}
    try:
        binder = model.mixes(strength, asked.at[0, AGE], settings=settings).table.at[0, BINDER]
    except InputError:
        return {"refused": 1.0}
    reach = chance_of_reaching(lab, asked.assign(**{BINDER: binder}), strength).item()
    return {"reach the strength": reach, "binder ÷ true need": binder / need, "refused": 0.0}


def mixes(seeds):
    rows = {
        (size, name): pd.DataFrame([offered(law, design, seed) for seed in seeds]).mean()
        for size, design in DESIGNS.items()
        for name, law in LAWS.items()
    }
    table = pd.DataFrame(rows).T
    for size in DESIGNS:
        table.loc[(size, "all laws"), :] = table.loc[size].mean()
    return table.set_axis([", ".join(key) for key in table.index])


def covered(law, design, seed):
    """New batches anywhere among the tested ones. Slag scatters four times as much as GU."""
    rng, lab = np.random.default_rng(seed), Laboratory(law, {"GU": 1.0, "Slag": 4.0})
    model = model_of(lab.sheet(design, rng))
    new = {
        name: rng.uniform(design[name].min(), design[name].max(), 200) for name in (BINDER, SOLIDS)
    }
    new = pd.DataFrame(new | {TYPE: np.repeat(_BOTH, 100), AGE: rng.choice(AGES, 200)})
    return chance_of_reaching(lab, new, model.predict(new)["lower"]).groupby(new[TYPE]).mean()


def coverage(seeds):
    laws = list(LAWS.values())
    rows = {
        f"{size} mixes": pd.DataFrame(
            [covered(laws[s % len(laws)], design, s) for s in seeds]
        ).mean()
        for size, design in UNEVEN_DESIGNS.items()
    }
    return pd.DataFrame(rows).T
