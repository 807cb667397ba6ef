"""Why one specimen is weaker than another: the terms, and how large each is expected to be.

Variances are in natural logarithms, and lengths in standard units.
"""

import numpy as np

from studies.backfill import policy
from studies.backfill.strength_model.scales import AGE, BINDER, Scales
from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.gaussian.bases import Basis, Labels, Linear, Own, Product, Surface
from wrf.uncertainty.gaussian.surprises import Surprise
from wrf.uncertainty.gaussian.terms import Columns, Term

LAW, DRIFT, JUMP, UNSET = "law", "drift", "jump", "unset"
BATCH, CURING, SPECIMEN = "batch", "curing", "specimen"
USUAL_BATCH_VARIANCE = 0.004

_STEPS_AGO = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 27, 35, 45, 60, 80])
_SLIDES_AGO = np.array([12, 25, 50, 100, 200])
FALL = Term(JUMP, Linear("since"), 1e-5, doubt=0)
"""For the `falls` that need not be clear yet. It is nothing unless one of them has happened."""
STEP = Term(DRIFT, Linear("fallen"), 0.3**2, doubt=0)
"""For the batches since each change that the records clearly show, or that the user states."""
NEW_GAIN = Term(DRIFT, Product(Linear("new gain"), Linear("uncured")), 0.5, doubt=0)
"""For the batches since a clear change in how they gain strength with age."""

_MOST_PAIRED = 12


def terms_of(scales: Scales, rows: Columns, has_base: bool) -> list[Term]:
    """With a base, another model has already found the law, and only its errors are left."""
    terms = [Term(LAW, Linear("one"), 1.0, doubt=0), *_scatter(scales, rows)]
    if not has_base:
        terms += [*_law(scales, rows), *_materials(scales, rows)]
    if rows["unset"].any():
        # A mix may fail to set, however strong the law says that it should be.
        terms.append(Term(UNSET, Own("unset"), 0.1, doubt=3))
    return terms


def falls(times: Ints, has_fallen: bool) -> tuple[Floats, Surprise]:
    """Rows × the ways in which strength may lately have fallen, and how likely each is.

    It falls at one step, or slides ever further. A row has had some share of each fall, and the
    next batch has all of it. What the log shows as a step may be part of a slide.
    """
    count = times.max() + 1
    ago = count - times[:, None]
    steps = ago <= _STEPS_AGO[count > 2 * _STEPS_AGO + 1]
    slides = np.maximum(1 - ago / np.unique(np.minimum(_SLIDES_AGO, count)), 0)
    of_slide = policy.CHANCE_OF_A_FURTHER_SLIDE if has_fallen else policy.CHANCE_OF_A_FALL
    chances = np.repeat([policy.CHANCE_OF_A_FALL, of_slide], [steps.shape[1], slides.shape[1]])
    return np.hstack([steps, slides]), Surprise(chances, size=0.3, spread=0.2, only_one=True)


def _curve(rows: Columns, name: str) -> Basis:
    return Surface.over(rows, {f"number {name}": 1.5}, most=10, smooth=True)


def _surface(rows: Columns, key: str, length: float, most: int) -> Basis:
    return Surface.over(rows, {key: length * rows[key].shape[1] ** 0.5}, most, smooth=True)


def _law(scales: Scales, rows: Columns) -> list[Term]:
    """A power of binder, solids and age, which may bend wherever the results ask for that."""
    count, roles = len(scales.numbers), len(scales.roles)
    straight = [Term(LAW, Linear("law"), 0.25, doubt=0)]
    if AGE in scales.numbers:
        straight.append(Term(LAW, Linear("uncured"), 0.5, doubt=0))
    bases = [
        (_curve(rows, name), 0.005 if name in scales.roles else 0.01) for name in scales.numbers
    ]
    if roles:
        bases += [(Linear("role squares"), 0.001), (Linear("role cubes"), 0.00005)]
    if roles > 1:
        bases.append((_surface(rows, "roles", 1.2, 60), 0.001))
    if count > roles:
        bases.append((Linear("others"), 0.02))
    if count > max(roles, 1):
        bases.append((_surface(rows, "numbers", 1.2, 150), 0.02))
        bases.append((_surface(rows, "recipe", 0.6, 100), 0.005))
        if count <= _MOST_PAIRED:
            bases.append((Linear("squares"), 0.0005))
    return straight + [Term(LAW, basis, variance, doubt=2) for basis, variance in bases]


def _materials(scales: Scales, rows: Columns) -> list[Term]:
    """Each binder, and each tailings, has a law of its own, which is much like the others'."""
    bases: list[tuple[Basis, float]] = []
    for index, levels in enumerate(scales.levels):
        labels = Labels(f"material {index}", len(levels))
        bases.append((labels, 0.1))
        if scales.roles:
            bases.append((Product(labels, Linear("roles")), 0.002))
            bases.append((Product(labels, Linear("role squares")), 0.0002))
        for name, variance in ((AGE, 0.01), (BINDER, 0.002)):
            if name in scales.numbers:
                bases.append((Product(labels, _curve(rows, name)), variance))
    return [Term(LAW, basis, variance, doubt=2) for basis, variance in bases]


def _scatter(scales: Scales, rows: Columns) -> list[Term]:
    """What is new in each batch, at each of its ages, and in each specimen, for each binder."""
    terms = []
    for kind in range(scales.kinds):
        key = f"kind {kind}"
        parts: list[tuple[str, Basis, float]] = [
            (BATCH, Linear(key), USUAL_BATCH_VARIANCE),
            (SPECIMEN, Own(key), 0.005),
        ]
        if AGE in scales.numbers:
            by_age = Surface.over(rows, {f"number {AGE}": 1.5}, most=14)
            parts.append((CURING, Product(Linear(key), by_age), 0.0005))
            parts.append((f"early {CURING}", Linear(f"uncured {kind}"), 0.0005))
        terms += [
            Term(name, basis, variance, doubt=0.7, memory=0, kin=(name, key))
            for name, basis, variance in parts
        ]
        if AGE in scales.numbers:
            # Young specimens are soft, and in many laboratories scatter far more than cured ones.
            name, young = f"early {SPECIMEN}", Own(f"uncured {kind}")
            terms.append(Term(name, young, 0.001, doubt=1.5, memory=0, kin=(name, key)))
    return terms
