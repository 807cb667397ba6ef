"""How Excel shows a sheet, which the values of its cells do not tell."""

import re
from dataclasses import dataclass, field

Place = tuple[int, int]
"""A cell's row and column, from 0."""

_LITERAL = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_DIGITS = re.compile(r"[0#?][0#?,.]*|General")


@dataclass(frozen=True)
class Appearance:
    """The cells and rows that are shown otherwise than they are stored."""

    percentages: list[Place] = field(default_factory=list)
    affixes: dict[Place, tuple[str, str]] = field(default_factory=dict)
    """The sign that a cell's format shows before its number, and the text after it."""
    unsaved_formulas: list[Place] = field(default_factory=list)
    hidden_rows: list[int] = field(default_factory=list)
    errors: dict[Place, str] = field(default_factory=dict)
    """Error cells whose value does not say so."""
    merged: list[tuple[Place, Place]] = field(default_factory=list)
    """The first and the last cell of each merged range."""
    comments: dict[Place, str] = field(default_factory=dict)


def shows_percent(number_format: str) -> bool:
    """Whether the format shows 0.05 as 5%. A quoted sign only follows the number."""
    return "%" in _LITERAL.sub("", number_format)


def shown_affixes(number_format: str) -> tuple[str, str]:
    """What a format such as `">"0.0 "mm/s"` shows around a positive number, if it bears on it."""
    section = re.sub(r"\[[^\]<>=]*\]|[_*].", "", number_format).partition(";")[0]
    masked = _LITERAL.sub(lambda literal: " " * len(literal[0]), section)
    digits = _DIGITS.search(masked)
    if not digits or "[" in section or masked[digits.end() :].strip():
        return "", ""
    sides = section[: digits.start()], section[digits.end() :]
    before, after = (re.sub(r'["\\]', "", side).strip() for side in sides)
    return before if before in ("<", ">", "<=", ">=", "≤", "≥") else "", after
