"""The answers to a blaster's questions, in the units of the records."""

from dataclasses import dataclass
from decimal import ROUND_FLOOR, Context, Decimal

import numpy as np

from studies.answers.amounts import with_unit
from studies.blasting.law_equations import QuotedLine
from studies.blasting.model.scale import LogScale
from studies.findings import Finding, HasFindings

_DIGITS, _DIGITS_TO_LOAD = 4, 2


@dataclass(frozen=True)
class Charge(HasFindings):
    """The largest charge per delay whose bound, and that of every smaller one, meets the limit."""

    distance: float
    limit: float
    confidence: float
    max_charge: float
    site_law_charge: float
    """By the quoted `line` alone. NaN if the records give no law."""
    outside: bool
    findings: list[Finding]
    line: QuotedLine
    """The quoted 95% line."""
    factors: dict[str, float]
    """That line's reading for this shot, times all of these, is the bound."""
    on_shot: list[Finding]
    """Those of the findings that are of this charge alone, and not of the whole question."""
    unmonitored_charge: float | None = None
    """Under `osmre`, all that a blast may use if no seismograph records it."""


@dataclass(frozen=True)
class SafeDistance(HasFindings):
    """The distance beyond which the bound meets the limit everywhere."""

    charge: float
    limit: float
    confidence: float
    safe_distance: float
    site_law_distance: float
    outside: bool
    findings: list[Finding]
    line: QuotedLine
    """The quoted 95% line."""
    factors: dict[str, float]
    """That line's reading for this shot, times all of these, is the bound."""


def rounded(value: float, rounding: str) -> float:
    """To a few significant digits in one direction. NaN where the search found no answer."""
    if not 0 < value < np.inf:
        return np.nan
    return float(Context(_DIGITS, rounding).create_decimal_from_float(value))


def as_loaded(charge: float) -> float:
    """An allowed charge as people read it: rounded down to two significant digits.

    >>> as_loaded(54.99), as_loaded(1290), as_loaded(0.29)
    (54.0, 1200.0, 0.29)
    """
    return float(Context(_DIGITS_TO_LOAD, ROUND_FLOOR).create_decimal(Decimal(str(charge))))


def charge_text(charge: float, scale: LogScale) -> str:
    """The same, with its unit."""
    return with_unit(as_loaded(charge), scale.charge, scale.schema)
