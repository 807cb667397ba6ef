"""A limit in the records' units, and how it is read from a number, a standard's name or a table.

`schema` describes the records' columns, and its `target` is the heading of the readings. A finding
is a note for the user. A measure is which peak is meant: the largest component, or the vector sum.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from studies.answers.amounts import Amount, in_unit_of, read_amount, with_unit
from studies.blasting.limits.standards import (
    REQUIRED_SHARE_OF_BLASTS,
    STANDARDS,
    LimitPoints,
    Standard,
    interpolate,
    names_of_standards,
)
from studies.blasting.model.scale import LogScale
from studies.blasting.policy import ASSUMED_FREQUENCY
from studies.blasting.reading.headings import is_of_airblast, measure_named
from studies.blasting.reading.monitors import FREQUENCY
from studies.findings import Finding, caution, detail, quoted
from studies.records.columns import heading_of, quantities, unit_of
from studies.records.records import Schema
from studies.records.units import LARGEST_MEASURE, kind_of, parse_quantity
from studies.records.vocabulary import mentions, plain_words
from wrf.errors import InputError
from wrf.tables.reading import read_matching_sheet
from wrf.tables.table import Table
from wrf.text import number_text
from wrf.typing import Bools, Floats, Ints

OneLimit: TypeAlias = Amount | Path | pd.DataFrame
"""A number, text such as "0.5 in/s", a standard's name, or a table of frequency and limit.

Text is never taken for a path, so that no request to a served model can name a file.
"""
Limits: TypeAlias = OneLimit | Sequence[OneLimit]

TOLERANCE = 1e-9
"""The relative error allowed for rounding, so that 91.44 m still counts as 300 ft."""
MAX_INCHES_WITHOUT_UNIT = 2.0
"""In in/s. No standard allows more, so a larger number with no unit may be meant as mm/s."""
_MEASURE_TEXTS = {"largest": "the largest component", "vector sum": "the vector sum"}
_WEIGHTED_WORDS = r"weighted|ponder\w*"
_LIMIT_PARTS = re.compile(
    r"(?is)(?P<amount>.*?)(?: (?P<measure>vector sum|pvs|(?:largest )?component))?"
    r"(?: for (?P<share>\d\d?(?:\.\d+)?) ?%(?: of blasts)?)?"
)


@dataclass(frozen=True)
class Clause:
    """One requirement. It steps with distance, or it follows a curve in frequency."""

    name: str
    """For messages: a standard's name, a table's name, or the amount with its unit."""
    by_distance: LimitPoints = ()
    """Steps of (distance beyond which the value applies, value), from distance 0."""
    by_frequency: Callable[[float], float] | None = None
    """The value at a frequency in Hz. If this is given, `by_distance` is empty."""
    corners_hz: tuple[float, ...] = ()
    """The frequencies at which the curve may have a local minimum."""
    share: float = 1.0
    """The fraction of the blasts that must meet the clause."""
    measure: str | None = None
    """`largest` or `vector sum`, if the clause says which of them is limited."""
    source: str | None = None
    """The published standard that the clause is from, if any."""
    limit_if_weighted: float | None = None
    """The flat value for a reading that is weighted by frequency already."""
    condition: str | None = None
    """A sentence on what must hold for the clause to apply."""

    def at(self, distances: Floats, low_hz: Floats, high_hz: Floats) -> Floats:
        """For each distance, the lowest value between the frequencies `low_hz` and `high_hz`.

        If the clause steps with distance and the distance is unknown, its lowest step applies.
        """
        if self.by_frequency is None:
            step_starts, values = np.array(self.by_distance).T
            step_indices = np.searchsorted(step_starts * (1 + TOLERANCE), distances) - 1
            return np.where(distances > 0, values[step_indices], values.min())
        corners_in_band = [np.clip(corner, low_hz, high_hz) for corner in self.corners_hz]
        frequencies = np.array([low_hz, high_hz, *corners_in_band])
        distinct_hz, distinct_indices = np.unique(frequencies, return_inverse=True)
        values = np.array([self.by_frequency(hertz) for hertz in distinct_hz.tolist()])
        return values[distinct_indices].reshape(frequencies.shape).min(axis=0)


class PlannedLimits(NamedTuple):
    """Each planned shot's limit if it is like the recorded shots (`inside`), and if it is not.

    Inside, the recorded frequencies apply. Outside, the assumed one does too, if it is stricter.
    """

    inside: Floats
    outside: Floats

    def take(self, indices: Ints) -> "PlannedLimits":
        return PlannedLimits(self.inside[indices], self.outside[indices])

    def where(self, is_outside: Bools) -> Floats:
        """The one limit of the two that applies to each shot."""
        return np.where(is_outside, self.outside, self.inside)


@dataclass(frozen=True)
class Limit:
    """Any number of clauses, of which the strictest applies.

    A `band` is the lowest and the highest usual frequency at a location, or NaN if not known.
    """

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
        return any(clause.by_frequency for clause in self._applied_clauses)

    @property
    def steps(self) -> Floats:
        """0, and then each distance beyond which a clause takes a new value."""
        return np.unique([0.0, *(start for each in self.clauses for start, _ in each.by_distance)])

    @property
    def conditions(self) -> list[Finding]:
        """Each clause's `condition` as a caution, for answers that do not enforce the condition."""
        return [caution(clause.condition) for clause in self.clauses if clause.condition]

    def joined(self, other: Self) -> Self:
        """The clauses of both limits, with this limit's frequency."""
        return replace(self, clauses=self.clauses + other.clauses)

    def only(self, is_kept: Callable[[Clause], bool]) -> Self:
        return replace(self, clauses=tuple(filter(is_kept, self.clauses)))

    def at(
        self, distances: Floats, low_hz: ArrayLike = np.nan, high_hz: ArrayLike = np.nan
    ) -> Floats:
        """The value at the frequency `low_hz`, or the lowest value from there up to `high_hz`.

        Where `low_hz` is NaN, the frequency is the user's, or else the assumed one. With no
        clauses, the value is ∞.
        """
        band_starts = np.full(len(distances), low_hz, dtype=float)
        band_starts[np.isnan(band_starts)] = self.frequency or ASSUMED_FREQUENCY
        band_ends = np.fmax(high_hz, band_starts)
        values = [each.at(distances, band_starts, band_ends) for each in self._applied_clauses]
        return np.min([np.full(len(distances), np.inf), *values], axis=0)

    def planned(self, distances: Floats, bands: Floats) -> PlannedLimits:
        """The values for shots not yet fired. `bands` is one band for all, or a row for each."""
        without_band = self.at(distances)
        inside = without_band if self.frequency else self.at(distances, *bands.T)
        return PlannedLimits(inside, np.minimum(without_band, inside))

    def frequency_text(self, band: Floats, is_outside: bool) -> str | None:
        """The frequency that `planned` uses, such as `4 Hz (assumed)`. None if it needs none."""
        if not self.depends_on_frequency:
            return None
        if self.frequency:
            return f"{self.frequency:g} Hz"
        if np.isnan(band).any():
            return f"{ASSUMED_FREQUENCY:g} Hz (assumed)"
        limits = self.planned(np.ones(1), band)  # a curve is the same at any distance
        if is_outside and limits.outside < limits.inside:
            return f"{ASSUMED_FREQUENCY:g} Hz (assumed outside the records)"
        return f"{number_text(band[0], 3)} to {number_text(band[1], 3)} Hz (recorded there)"

    def frequency_findings(self, bands: Floats, is_outside: Bools) -> list[Finding]:
        """A note on each distinct `frequency_text`. The arrays have a row for each shot."""
        is_first = ~pd.DataFrame(bands).assign(is_outside=is_outside).duplicated().to_numpy()
        texts = dict.fromkeys(map(self.frequency_text, bands[is_first], is_outside[is_first]))
        return [detail(f"The limit {self.name} is taken at {text}.") for text in texts if text]

    def findings(self, measure: str | None, confidence: float | None = None) -> list[Finding]:
        """Each clause's source, share and weighting, and whether it suits the records' `measure`.

        An answer's `confidence` gets a caution if it is under the share that must meet a clause.
        """
        findings = []
        for clause in self.clauses:
            subject = f"The limit {clause.name}"
            if clause.source:
                findings.append(detail(f"{subject} is from {clause.source}. A permit governs."))
            if clause.share < 1:
                text = (
                    f"{subject} has a level that {clause.share * 100:g}% of each year's blasts "
                    f"must meet. Planning needs a confidence of {clause.share:g} for it."
                )
                if confidence and confidence < clause.share - TOLERANCE:
                    findings.append(caution(f"{text} This answer has only {confidence:g}."))
                else:
                    findings.append(detail(text))
            if clause.limit_if_weighted and self.weighted:
                text = f"The readings are weighted already, so the limit {clause.name} is flat."
                findings.append(detail(text))
            elif clause.limit_if_weighted:
                text = (
                    f"{subject} takes the readings as not yet weighted by frequency. If they are, "
                    "put 'weighted' in their heading."
                )
                findings.append(caution(text))
            if clause.measure and measure and clause.measure != measure:
                findings.append(_other_measure_finding(clause.name, clause.measure, measure))
        return list(dict.fromkeys(findings))

    @property
    def _applied_clauses(self) -> list[Clause]:
        """The clauses, with a flat value in place of the curve if the readings are weighted."""
        return [
            Clause(each.name, ((0, each.limit_if_weighted),))
            if self.weighted and each.limit_if_weighted
            else each
            for each in self.clauses
        ]


def read_limit(limit: Limits | None, schema: Schema, frequency: float | None = None) -> Limit:
    """Several limits may be listed, or separated by semicolons. They all apply."""
    if frequency is not None and not 0 < frequency < LARGEST_MEASURE:
        raise InputError(f"The frequency must be above zero and measurable, not {frequency:g}.")
    clauses = [clause for each in split_limits(limit) for clause in _clauses(each, schema)]
    return Limit(tuple(clauses), frequency, bool(is_weighted(schema.target)))


def split_limits(limit: Limits | None) -> list[OneLimit]:
    if limit is None:
        return []
    if isinstance(limit, str):
        return [part.strip() for part in limit.split(";")]
    if isinstance(limit, Sequence):
        return [part for each in limit for part in split_limits(each)]
    return [limit]


def written_unit(limit: OneLimit) -> str | None:
    """The unit that follows the number, if the limit is a number."""
    if isinstance(limit, str) and _starts_as_number(limit):
        return parse_quantity(_limit_parts(limit)["amount"])[1]
    return None


def is_bare_number(limit: OneLimit) -> bool:
    if isinstance(limit, str):
        return _starts_as_number(limit) and written_unit(limit) is None
    return not isinstance(limit, Path | pd.DataFrame)


def quantity_of_unit(unit: str | None) -> str | None:
    """`airblast` or `vibration`, whichever is measured in this unit; otherwise None."""
    if unit and is_of_airblast(unit):
        return "airblast"
    return "vibration" if unit and kind_of(unit) == "velocity" else None


def quantity_of_limit(limit: OneLimit) -> str | None:
    """`airblast` or `vibration`, if the limit's unit or its standard shows which it is for."""
    standard = STANDARDS.get(limit.lower()) if isinstance(limit, str) else None
    return quantity_of_unit(standard.unit if standard else written_unit(limit))


def is_weighted(heading: str) -> bool | None:
    """Whether a heading says that its readings are weighted by frequency; None if it is silent."""
    words = plain_words(heading)
    if mentions(words, rf"(un|non?|not|sans) ?({_WEIGHTED_WORDS})|raw|brute?s?"):
        return False
    return True if mentions(words, _WEIGHTED_WORDS) else None


def require_use_of_frequency(limits: Sequence[Limit], frequency: float | None) -> None:
    """Refuse a given frequency if none of the limits depends on frequency. None is accepted."""
    if frequency is None or any(limit.depends_on_frequency for limit in limits):
        return
    if name := next((limit.name for limit in limits if limit.clauses), None):
        raise InputError(f"The limit {name} does not depend on frequency, so leave that out.")
    raise InputError("A frequency needs a named limit to apply to.")


def _other_measure_finding(name: str, limited_measure: str, recorded_measure: str) -> Finding:
    recorded_words = _MEASURE_TEXTS.get(recorded_measure, f"the {recorded_measure} component")
    text = (
        f"The limit {name} is for {_MEASURE_TEXTS[limited_measure]}, but the records hold "
        f"{recorded_words}."
    )
    if recorded_measure == "vector sum":
        return detail(f"{text} The sum is never smaller, so the answer errs on the safe side.")
    risk = "That can be larger"
    if recorded_measure == "largest":
        risk = "The sum can be up to 1.73 times as large"
    return caution(f"{text} {risk}, so the answer may be too generous.")


def _starts_as_number(text: str) -> bool:
    return text[:1] in "0123456789+-."


def _limit_parts(text: str) -> re.Match[str]:
    """Split text such as `5 mm/s vector sum for 95%` into `amount`, `measure` and `share`."""
    match = _LIMIT_PARTS.fullmatch(text)
    assert match is not None  # every part of the pattern is optional
    return match


def _clauses(limit: OneLimit, schema: Schema) -> list[Clause]:
    if isinstance(limit, Path | pd.DataFrame):
        return [read_matching_sheet(limit, None, lambda table: _from_table(table, schema))]
    if not isinstance(limit, str):
        return [_from_number(limit, None, schema)]
    if standard := STANDARDS.get(limit.lower()):
        return _from_standard(limit.lower(), standard, schema)
    if not _starts_as_number(limit):
        names = ", ".join(names_of_standards(LogScale(schema).is_airblast))
        raise InputError(f"There is no limit named {limit!r}. Give a number, or one of: {names}.")
    parts = _limit_parts(limit)
    clause = _from_number(*parse_quantity(parts["amount"]), schema)
    if parts["measure"]:
        is_component = "component" in parts["measure"].lower()
        clause = replace(clause, measure="largest" if is_component else "vector sum")
    return [replace(clause, share=float(parts["share"] or 100) / 100)]


def _from_number(number: float, unit: str | None, schema: Schema) -> Clause:
    value = read_amount(number, schema.target, schema)
    if unit:
        return Clause(f"{value:g} {unit}", ((0, _converter(unit, schema)(value)),))
    _require_plausible_without_unit(value, schema, "after it")
    return Clause(with_unit(value, schema.target, schema), ((0, value),))


def _require_plausible_without_unit(value: float, schema: Schema, where_to_write: str) -> None:
    if schema.units.get(schema.target) == "in/s" and value > MAX_INCHES_WITHOUT_UNIT:
        raise InputError(
            f"A limit of {value:g} in/s is over any standard's, so it may be in mm/s. Write its "
            f"unit {where_to_write}."
        )


def _from_standard(name: str, standard: Standard, schema: Schema) -> list[Clause]:
    to_records_unit, curve = _converter(standard.unit, schema), standard.by_frequency
    distance_heading = schema.roles.get("distance", "")
    # A step at 0 ft is not converted, so a flat limit needs no unit of distance.
    steps = tuple(
        (in_unit_of(distance_heading, schema, feet, "ft") if feet else 0, to_records_unit(value))
        for feet, value in standard.by_distance
    )
    clause = Clause(
        name,
        steps,
        (lambda hertz: to_records_unit(curve(hertz))) if curve else None,
        measure=None if is_of_airblast(standard.unit) else "largest",
        source=standard.source,
        limit_if_weighted=to_records_unit(standard.limit_if_weighted)
        if standard.limit_if_weighted
        else None,
        condition=standard.condition,
    )
    if standard.for_most_blasts is None:
        return [clause]
    lower_flat_limit = ((0, to_records_unit(standard.for_most_blasts)),)
    return [replace(clause, by_distance=lower_flat_limit, share=REQUIRED_SHARE_OF_BLASTS), clause]


def _from_table(table: Table, schema: Schema) -> Clause:
    """The curve in a user's table. A frequency that is given twice makes a step."""
    columns = [column for column in table.columns.values() if not column.is_empty.all()]
    is_hertz = [unit_of(each) == "Hz" or heading_of(each).rank(FREQUENCY) == 0 for each in columns]
    if is_hertz not in ([True, False], [False, True]):
        raise InputError(
            "A table of limits needs two columns, such as 'Frequency (Hz)' and 'Limit (mm/s)'. "
            f"{table.name} has {quoted(table.columns)}."
        )
    for column in columns:
        column.check()
    frequency_column, limit_column = columns if is_hertz[0] else columns[::-1]
    heading, unit = heading_of(limit_column), unit_of(limit_column)
    if heading.unconvertible_unit or (heading.bracketed_text and not unit):
        raise InputError(
            f"'{limit_column.name}' of {table.name} is in no known unit. Use mm/s or in/s."
        )
    hertz, values = quantities(frequency_column), quantities(limit_column)
    if not (is_valid := (hertz >= 0) & (values > 0)).all():
        lines = table.name_lines(np.flatnonzero(~is_valid))
        raise InputError(f"{table.name} needs a frequency and a limit above zero on {lines}.")
    if len(falling_rows := np.flatnonzero(np.diff(hertz) < 0)):
        raise InputError(
            f"The frequencies of {table.name} fall on {table.name_lines(falling_rows + 1)}. List "
            "them from the lowest to the highest."
        )
    if not unit:
        _require_plausible_without_unit(values.max(), schema, f"in its heading in {table.name}")
    to_records_unit = _converter(unit, schema) if unit else float
    points = tuple(zip(hertz.tolist(), map(to_records_unit, values.tolist()), strict=True))
    curve, measure = partial(interpolate, points), measure_named(heading.words)
    corners_hz = tuple(hertz.tolist())
    return Clause(table.name, by_frequency=curve, corners_hz=corners_hz, measure=measure)


def _converter(unit: str, schema: Schema) -> Callable[[float], float]:
    """A function from `unit` to the unit of the records' readings."""
    if schema.target not in schema.units:
        raise InputError(
            f"The readings state no unit for '{schema.target}', so a limit in {unit} cannot be "
            f"applied. Add their unit to the heading, as in '{schema.target} ({unit})'."
        )
    scale = LogScale(schema)
    scale.converted(np.ones(1), unit)  # refuses a unit of another kind now, and not at first use
    return lambda value: scale.converted(np.array([value]), unit).item()
