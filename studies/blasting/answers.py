"""The answers to a blaster's questions, in the units of the records."""

from dataclasses import dataclass
from decimal import Context

import numpy as np

from studies.blasting.quoting import QuotedLine
from studies.findings import Finding, HasFindings

_DIGITS = 4


@dataclass(frozen=True)
class Charge(HasFindings):
    """The largest charge per delay whose bound, and that of every smaller one, meets the limit."""

    distance: float
    limit: float
    confidence: float
    max_charge: float
    site_law_charge: float
    """By the site law's bound alone. NaN if that allows none."""
    outside: bool
    findings: list[Finding]
    line: QuotedLine
    """The quoted 95% line."""
    factors: dict[str, float]
    """That line's reading for this shot, times all of these, is the bound."""
    on_shot: list[Finding]
    """Those of the findings that are of this charge alone, and not of the whole question."""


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
