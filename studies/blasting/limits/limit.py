"""A limit in a model's own units: one or more clauses, of which the strictest applies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from studies.blasting.limits.standards import Points
from studies.blasting.model.priors import ASSUMED_FREQUENCY
from studies.blasting.model.scale import LogScale
from studies.findings import Finding, caution, detail
from studies.records.records import Records
from studies.records.vocabulary import mentions, plain_words
from wrf.text import plain
from wrf.typing import Bools, Floats

# JOINED limit: A limit in a model's own units: one or more clauses, of which the strictest applies.

_MEASURES = {"largest": "the largest component", "vector sum": "the vector sum"}
_WEIGHTED = r"weighted|ponder\w*"
# The slack keeps 300 ft on the same step when it is given as 91.44 m.
_SLACK = 1e-9


@dataclass(frozen=True)
class Clause:
    name: str
    """As the user would write it."""
    by_distance: Points = ()
    """Steps of (distance beyond which it applies, limit), from distance 0."""
    by_frequency: Callable[[float], float] | None = None
    dips: tuple[float, ...] = ()
    """The frequencies at which it may be lower than on either side."""
    share: float = 1.0
    """Of the blasts that must meet it."""
    measure: str | None = None
    """`largest` or `vector sum`, if it says which it is for."""
    source: str | None = None
    when_weighted: float | None = None
    """Its flat value, for a reading that is weighted by frequency already."""
    condition: str | None = None

    def at(self, distances: Floats, low: Floats, high: Floats) -> Floats:
        """Its lowest value between each pair of frequencies. With no distance, its lowest step."""
        if self.by_frequency is None:
            starts, values = np.array(self.by_distance).T
            steps = np.searchsorted(starts * (1 + _SLACK), distances) - 1
            return np.where(distances > 0, values[steps], values.min())
        tried = np.array([low, high, *(np.clip(dip, low, high) for dip in self.dips)])
        distinct, places = np.unique(tried, return_inverse=True)
        values = np.array([self.by_frequency(hertz) for hertz in distinct.tolist()])
        return values[places].reshape(tried.shape).min(axis=0)


@dataclass(frozen=True)
class Limit:
    clauses: tuple[Clause, ...] = ()
    frequency: float | None = None
    """In Hz, if the user gave one."""
    weighted: bool = False
    """Whether the readings are weighted by frequency already."""

    @property
    def name(self) -> str:
        return " and ".join(dict.fromkeys(clause.name for clause in self.clauses))

    @property
    def depends_on_frequency(self) -> bool:
        return any(clause.by_frequency for clause in self._as_applied)

    @property
    def depends_on_weighting(self) -> bool:
        return any(clause.when_weighted for clause in self.clauses)

    @property
    def _as_applied(self) -> list[Clause]:
        return [
            Clause(each.name, ((0, each.when_weighted),))
            if self.weighted and each.when_weighted
            else each
            for each in self.clauses
        ]

    @property
    def starts(self) -> Floats:
        """The distances beyond which it takes a new value, from 0."""
        return np.unique([0.0, *(start for each in self.clauses for start, _ in each.by_distance)])

    def joined(self, other: Self) -> Self:
        return replace(self, clauses=self.clauses + other.clauses)

    def at(self, distances: Floats, low: ArrayLike = np.nan, high: ArrayLike = np.nan) -> Floats:
        """At the frequency `low`, or its lowest value from there to `high`. ∞ with no clauses.

        Where `low` is NaN, the frequency is the user's, or else the assumed one.
        """
        lows = np.full(len(distances), low, dtype=float)
        lows[np.isnan(lows)] = self.frequency or ASSUMED_FREQUENCY
        values = [clause.at(distances, lows, np.fmax(high, lows)) for clause in self._as_applied]
        return np.min([np.full(len(distances), np.inf), *values], axis=0)

    @property
    def conditions(self) -> list[Finding]:
        """For an answer that cannot apply them itself, as one that gives a charge does."""
        return [caution(clause.condition) for clause in self.clauses if clause.condition]

    def findings(self, measure: str | None) -> list[Finding]:
        """Where it comes from, and whether it is for what the records hold, which is `measure`."""
        found = []
        for clause in self.clauses:
            if clause.source:
                text = f"The limit {clause.name} is from {clause.source}. A permit governs."
                found.append(detail(text))
            if clause.share < 1:
                found.append(
                    detail(
                        f"The limit {clause.name} has a level that {clause.share * 100:g}% of "
                        f"each year's blasts must meet. Planning takes a confidence of "
                        f"{clause.share:g} for it."
                    )
                )
            if clause.when_weighted:
                found.append(_on_weighting(clause.name, self.weighted))
            if clause.measure and measure and clause.measure != measure:
                found.append(_on_measures(clause.name, clause.measure, measure))
        return list(dict.fromkeys(found))


def is_weighted(heading: str) -> bool | None:
    """Whether it says that its readings are weighted by frequency; None if it does not say."""
    words = plain_words(heading)
    if mentions(words, rf"(un|non?|not|sans) ?({_WEIGHTED})|raw|brute?s?"):
        return False
    return True if mentions(words, _WEIGHTED) else None


def _on_weighting(name: str, weighted: bool) -> Finding:
    if weighted:
        return detail(f"The readings are weighted already, so the limit {name} is flat.")
    return caution(
        f"The limit {name} takes the readings as not yet weighted by frequency. If they are, put "
        "'weighted' in their heading."
    )


def _on_measures(name: str, wanted: str, held: str) -> Finding:
    if held == "vector sum":
        effect = "The sum is never smaller, so the answer errs on the safe side."
    elif held == "largest":
        effect = "The sum can be up to 1.73 times as large, so the answer may be too generous."
    else:
        effect = "That can be larger, so the answer may be too generous."
    holding = _MEASURES.get(held, f"the {held} component")
    text = f"The limit {name} is for {_MEASURES[wanted]}, but the records hold {holding}. {effect}"
    return detail(text) if held == "vector sum" else caution(text)


# JOINED frequencies: The frequency at which a limit is read for a shot that has not been fired yet.

FEWEST_FREQUENCIES = 20
_PERCENTILES = (0.05, 0.95)
_STEPS, _PASSES = 12, 3


def recorded_bands(records: Records | None, locations: pd.Series) -> Floats:
    """Rows × the 5th and 95th percentiles of each location's frequencies; NaN with too few."""
    column = LogScale(records.schema).location if records else None
    if records is None or column is None or "frequency" not in records.beside:
        return np.full((len(locations), 2), np.nan)
    by_location = pd.Series(records.beside["frequency"]).groupby(records.X[column])
    bands = pd.concat([by_location.quantile(share) for share in _PERCENTILES], axis=1)
    return bands[by_location.count() >= FEWEST_FREQUENCIES].reindex(locations).to_numpy()


@dataclass(frozen=True)
class PlannedLimits:
    """Each row's limit for a shot inside the records, and for one outside, which is no higher."""

    inside: Floats
    outside: Floats

    @classmethod
    def of(cls, limit: Limit, distances: Floats, bands: Floats) -> Self:
        assumed = limit.at(distances)
        inside = assumed if limit.frequency else limit.at(distances, *bands.T)
        return cls(inside, np.minimum(assumed, inside))

    def where(self, outside: Bools) -> Floats:
        return np.where(outside, self.outside, self.inside)


def largest_inside(
    cautious: Floats, generous: Floats, is_outside: Callable[[np.ndarray, Floats], Bools]
) -> Floats:
    """How far each log charge may rise from `cautious` to `generous` without leaving the records.

    `is_outside` is given positions among the charges, and a log charge for each.
    """
    charges, ends = cautious.copy(), generous.copy()
    rising = np.flatnonzero(np.isfinite(cautious) & np.isfinite(generous) & (generous > cautious))
    for _ in range(_PASSES):
        if not len(rising):
            break
        steps = np.linspace(charges[rising], ends[rising], _STEPS + 1, axis=1)
        outside = is_outside(np.repeat(rising, _STEPS + 1), steps.ravel()).reshape(steps.shape)
        first = np.where(outside.any(axis=1), outside.argmax(axis=1), _STEPS + 1)
        rows = np.arange(len(rising))
        charges[rising] = steps[rows, np.maximum(first - 1, 0)]
        ends[rising] = steps[rows, np.minimum(first, _STEPS)]
        rising = rising[(first > 0) & (first <= _STEPS)]
    return charges


def frequency_used(limit: Limit, band: Floats, outside: bool) -> str | None:
    """In words, such as `4 Hz (assumed)`. None if the limit does not depend on it."""
    if not limit.depends_on_frequency:
        return None
    if limit.frequency:
        return f"{limit.frequency:g} Hz"
    if np.isnan(band).any():
        return f"{ASSUMED_FREQUENCY:g} Hz (assumed)"
    limits = PlannedLimits.of(limit, np.ones(1), band[None])
    if outside and limits.outside < limits.inside:
        return f"{ASSUMED_FREQUENCY:g} Hz (assumed outside the records)"
    return f"{plain(band[0], 3)} to {plain(band[1], 3)} Hz (recorded there)"


def on_frequencies(limit: Limit, bands: Floats, outside: Bools) -> list[Finding]:
    """Each frequency at which the limit is read for these rows."""
    cases = pd.DataFrame(bands).assign(outside=outside).drop_duplicates().to_numpy(dtype=float)
    used = dict.fromkeys(frequency_used(limit, case[:2], bool(case[2])) for case in cases)
    return [detail(f"The limit {limit.name} is taken at {words}.") for words in used if words]
