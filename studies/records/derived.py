"""Columns that only restate the required roles, as a product of their powers."""

import numpy as np

from studies.records.headings import read_heading
from studies.records.layout import Layout, mentions
from studies.records.model import Derived
from studies.records.parts import rounding
from wrf.data.arrays import Floats

_NAMES = r"scaled?|sqrt|root|log|log10|ln"
_POWERS = np.array([0, 1 / 3, 1 / 2, 2 / 3, 3 / 4, 1, 3 / 2, 2])


def is_named_as_derived(name: str, layout: Layout) -> bool:
    words = read_heading(name).words
    return mentions(words, _NAMES) or mentions(words, layout.derived)


def fit_derived(values: Floats, bases: dict[str, Floats]) -> Derived | None:
    """The power law of the bases that gives the values, allowing for rounding and a few slips."""
    table = np.column_stack([values, *bases.values()])
    table = table[(table > 0).all(axis=1)][:2000]
    if not bases or len(table) < 5 or len(np.unique(table[:, 0])) < 4:
        return None
    values, logs = table[:, 0], np.log(table[:, 1:])
    design = np.column_stack([np.ones(len(logs)), logs])
    trusted = np.ones(len(logs), dtype=bool)
    for _ in range(4):
        fit = np.linalg.lstsq(design[trusted], np.log(values[trusted]))[0]
        misfit = np.abs(design @ fit - np.log(values))
        trusted = misfit <= np.quantile(misfit, 0.8)
    nearest = _POWERS[np.abs(np.abs(fit[1:, None]) - _POWERS).argmin(axis=1)] * np.sign(fit[1:])
    # Rounding excuses a small value only so far, or any column of small integers would fit.
    slack = np.minimum(rounding(values), 0.1 * values) + 0.005 * values
    for powers in (nearest, fit[1:]):
        shape = np.exp(logs @ powers)
        factor = float(np.median(values / shape))
        fits = np.mean(np.abs(factor * shape - values) <= slack) >= 0.9
        if fits and np.abs(powers).max() > 0.2:
            named = zip(bases, powers.tolist(), strict=True)
            return Derived(factor, {name: power for name, power in named if power})
    return None
