"""What a field tells whoever acts on a study: on the report's first page, and in the terminal."""

from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import pandas as pd

from studies.findings import Finding, at_level, texts
from studies.spec.study import Section

ANSWER_IN_DETAIL = "The answer in detail"


@dataclass(frozen=True)
class Advice:
    """All text is in whole sentences, for a reader who knows no statistics."""

    title: str
    answer: list[str]
    """The first sentence is the one to remember."""
    caption: str = ""
    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    """The rows that matter most come first, since a long one is continued overleaf."""
    numbers: pd.DataFrame | None = None
    """The same in plain numbers, if its cells join a number to a mark."""
    key: list[str] = field(default_factory=list)
    """How to read the table."""
    basis: list[str] = field(default_factory=list)
    """What the answer rests on."""
    findings: list[Finding] = field(default_factory=list)
    """Those of these records and this question, the gravest first."""
    not_for: list[str] = field(default_factory=list)
    """What the answer may not be used for, each to follow the words "Not for"."""
    amounts: list[str] = field(default_factory=list)
    """The columns, beside the target, whose units a reader needs."""
    terms: dict[str, str] = field(default_factory=dict)
    """The field's own words, spelled out."""
    detail: Section = field(default_factory=lambda: Section(ANSWER_IN_DETAIL))
    next_steps: dict[str, list[str]] = field(default_factory=dict)
    """What to do next → the words of that command, after the program's name."""

    @property
    def cautions(self) -> list[str]:
        return texts(at_level(self.findings, "caution"))


@runtime_checkable
class Advises(Protocol):
    """A field that answers a question of its own, and not only with predictions."""

    def advice(self, predictor: object, **asked: object) -> Advice:
        """`asked` holds the options of the field's `report` command. With none, give examples."""
