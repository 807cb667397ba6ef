"""The study that a question goes to, and answers that say what they rest on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.cli.options import home_option, study_option
from studies.cli.output import (
    note,
    open_transcript,
    print_findings,
    print_json,
    print_table,
    say,
    wrapped,
)
from studies.current import Current, answering
from studies.findings import Finding, caution
from studies.home.folder import Home
from studies.spec.provenance import Provenance

if TYPE_CHECKING:
    import pandas as pd


_MOST_ROWS = 60


class AnswerPrinter:
    """Prints a question's answer, in whichever form. Its findings follow when the command ends."""

    def __init__(self, provenance: Provenance) -> None:
        self.provenance = provenance
        self._findings = list(provenance.findings)
        if provenance.outdated:  # the one caution that comes before its answer
            note(provenance.outdated.text)
        self._transcript = open_transcript()
        click.get_current_context().call_on_close(self._print_findings)

    def add_findings(self, findings: Iterable[Finding]) -> None:
        """Add to the answer's findings."""
        self._findings += findings

    def print_json(self, answer: Mapping[str, object]) -> None:
        findings = [each.as_json() for each in dict.fromkeys(self._findings)]
        print_json({**answer, **self.provenance.as_json(), "findings": findings})

    def _print_findings(self) -> None:
        if self._transcript:
            self._transcript.provenance = self.provenance
            self._transcript.findings = list(dict.fromkeys(self._findings))
            return
        study, *others = dict.fromkeys(self._findings)
        refusal = sys.exception()
        told = [self.provenance.outdated, *getattr(refusal, "findings", ())]
        print_findings(each for each in others if each not in told)
        note(wrapped(study.text))

    def print_table(self, table: pd.DataFrame, title: str, *footnotes: str) -> None:
        """A table that is redirected leaves the notes behind, so it takes its provenance along."""
        print_table(table, title)
        is_redirected = not (self._transcript or sys.stdout.isatty())
        footer = [*footnotes, *map(wrapped, self.provenance.sentences if is_redirected else [])]
        if footer:
            say("\n".join(["", *footer]))

    def print_check(self, summary: list[str], findings: Mapping[str, pd.DataFrame]) -> None:
        """A check's sentences, and the end of each of its tables that is not empty."""
        say("\n".join(summary))
        tables = {f"\n{title}": table for title, table in findings.items() if len(table)}
        for place, (title, table) in enumerate(tables.items(), 1):
            if len(table) > _MOST_ROWS and not self._transcript:
                title += f": the last {_MOST_ROWS} of {len(table):,}. --output and --json have all"
                table = table.tail(_MOST_ROWS)
            show = self.print_table if place == len(tables) else print_table
            show(table, title)


@dataclass(frozen=True)
class PickedStudy(Current[Any]):
    """The study that --home and --study point to, and where its answers are printed."""

    printer: AnswerPrinter = field(kw_only=True)


def pick_study(home: Path, name: str | None, *, refits: bool = True) -> PickedStudy:
    place = Home(home)
    current = answering(click.get_current_context().obj, place, name, refits=refits)
    printer = AnswerPrinter(current.provenance)
    printer.add_findings(map(caution, place.survey()[1].values()))
    return PickedStudy(**vars(current), printer=printer)


def with_finished_study(command: Callable[..., None]) -> Callable[..., None]:
    """Add --home and --study, and pass what they pick."""

    @home_option
    @study_option
    @wraps(command)
    def picking(home: Path, name: str | None, **asked: object) -> None:
        command(pick_study(home, name), **asked)

    return picking
