"""How Excel shows a sheet, which the values of its cells do not tell."""

import re
from dataclasses import dataclass, field

Place = tuple[int, int]
"""A cell's row and column, from 0."""

_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')


@dataclass(frozen=True)
class Appearance:
    """The cells and rows that are shown otherwise than they are stored."""

    percentages: list[Place] = field(default_factory=list)
    unsaved_formulas: list[Place] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)
    errors: dict[Place, str] = field(default_factory=dict)
    """Error cells whose value does not say so."""
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    """The first and the last cell of each merged range."""


def shows_percent(number_format: str) -> bool:
    """Whether the format shows 0.05 as 5%. A quoted sign only follows the number."""
    return "%" in _LITERAL.sub("", number_format)
