"""How often a sound laboratory is troubled, and what a mistyped value does to the offered mix."""

import numpy as np
import pandas as pd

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
from benchmarks.strength_model.simulated import DESIGNS, chance_of_reaching, strength_needing
from studies.findings import at_level
from wrf import InputError

_DESIGNS = [
    grid(["GU"], (3, 6, 9), (72, 78)),
    grid(["GU"], (1.5, 3, 5, 7, 12), (70, 74, 78)),
    *DESIGNS.values(),
]
_SCATTERS = [{"GU": 1.0, "Slag": 1.0}, {"GU": 2.0, "Slag": 2.0}, {"GU": 1.0, "Slag": 4.0}]
SLIPS = {
    "a dose 3 too low": (BINDER, lambda dose: np.where(dose > 3, dose - 3, 1)),
    "a dose 2 too high": (BINDER, lambda dose: dose + 2),
    "a dose with a 1 before it": (BINDER, lambda dose: dose + 10),
    "a dose 10 times too high": (BINDER, lambda dose: dose * 10),
    "a dose 10 times too low": (BINDER, lambda dose: dose / 10),
    "a dose typed as 0": (BINDER, lambda dose: dose * 0),
    "solids with the digits swapped": (SOLIDS, lambda solids: solids % 10 * 10 + solids // 10),
    "solids 10 too low": (SOLIDS, lambda solids: solids - 10),
    "solids 10 too high": (SOLIDS, lambda solids: solids + 10),
    "a mix's strengths doubled": (UCS, lambda strength: strength * 2),
}


def _clean(seed):
    laws, design = list(LAWS.values()), _DESIGNS[seed % len(_DESIGNS)]
    lab = Laboratory(laws[seed % len(laws)], _SCATTERS[seed % len(_SCATTERS)])
    sheet = lab.sheet(design, np.random.default_rng(seed))
    model = model_of(sheet)
    answer = model.mixes(sheet.loc[sheet[AGE] == 28, UCS].quantile(0.3), 28)
    return {
        "an open point": bool(at_level([*model.records.findings, *model.findings], "open")),
        "a value called suspect": bool(at_level(model.slips, "caution")),
        "over two cautions": len(at_level(answer.findings, "caution")) > 2,
    }


def clean(seeds):
    """Of 6 to 24 mixes, under each law, with usual, doubled or uneven scatter."""
    return pd.DataFrame(map(_clean, seeds)).mean().to_frame("share of sound laboratories")


def mistyped(column, slip, seed):
    """One of 12 mixes has the slip, and the question needs nearly that mix."""
    rng, laws = np.random.default_rng(seed), list(LAWS.values())
    lab = Laboratory(laws[seed % len(laws)])
    sheet = lab.sheet(DESIGNS["12 mixes"], rng).astype({column: float})
    true = sheet.iloc[rng.integers(len(sheet))]
    own = sheet["Mix ID"] == true["Mix ID"]
    sheet.loc[own, column] = slip(sheet.loc[own, column])
    model = model_of(sheet)
    lines = {line for each in model.findings for line in each.lines}
    found = {"named": bool(lines & set(sheet.index[own] + 2)), "refused": True}
    if at_level(model.findings, "open"):
        return found
    asked = pd.DataFrame([{TYPE: "GU", SOLIDS: true[SOLIDS], AGE: 28}])
    strength = strength_needing(lab, asked, np.clip(true[BINDER], 3.5, 8))
    try:
        mix = model.mixes(strength, 28, max_solids=true[SOLIDS]).table.head(1)
    except InputError:
        return found
    reach = chance_of_reaching(lab, mix.assign(**{TYPE: "GU"}), strength).item()
    return found | {"refused": False, "reach the strength": reach, "under 80% do": reach < 0.8}


def slips(seeds):
    rows = {
        name: pd.DataFrame([mistyped(*slip, seed) for seed in seeds], dtype=float).mean()
        for name, slip in SLIPS.items()
    }
    return pd.DataFrame(rows).T
