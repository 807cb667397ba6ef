"""Picks the study that a question goes to, and prints the answer with its findings.

Findings are the remarks that go with an answer, such as cautions. A model's provenance names its
study and its records, and has the findings that all of its answers share.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING

import click

from studies.cli.options import home_option, study_option
from studies.cli.output import (
    current_transcript,
    note,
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


_MAX_CHECK_ROWS = 60
"""The terminal shows at most this many rows of each table that the `check` command prints."""


class AnswerPrinter:
    """Prints a question's answer, and prints the findings when the command ends."""

    def __init__(self, provenance: Provenance) -> None:
        self.provenance = provenance
        self._findings = list(provenance.findings)
        if provenance.outdated_caution:  # the only caution that is printed before the answer
            note(provenance.outdated_caution.text)
        self._transcript = current_transcript()  # collects the output for the web page, or is None
        click.get_current_context().call_on_close(self._print_findings)

    def add_findings(self, findings: Iterable[Finding]) -> None:
        self._findings += findings

    def print_json(self, answer: Mapping[str, object]) -> None:
        findings = [each.as_json() for each in dict.fromkeys(self._findings)]
        print_json({**answer, **self.provenance.as_json(), "findings": findings})

    def print_table(self, table: pd.DataFrame, title: str, *footnotes: str) -> None:
        """Print a table and its footnotes.

        The provenance normally goes to standard error. If standard output is redirected to a file,
        the provenance is also printed under the table, so that the file has it.
        """
        print_table(table, title)
        is_redirected = not (self._transcript or sys.stdout.isatty())
        footer = [*footnotes, *map(wrapped, self.provenance.sentences if is_redirected else [])]
        if footer:
            say("\n".join(["", *footer]))

    def print_check(self, summary: list[str], tables: Mapping[str, pd.DataFrame]) -> None:
        """Print the summary of `check` and its tables. The terminal shows a long table's end."""
        say("\n".join(summary))
        tables = {title: table for title, table in tables.items() if len(table)}
        for number, (title, table) in enumerate(tables.items(), 1):
            if len(table) > _MAX_CHECK_ROWS and not self._transcript:
                title += f": the last {_MAX_CHECK_ROWS} of {len(table):,}."
                title += " --output and --json have all"
                table = table.tail(_MAX_CHECK_ROWS)
            if number < len(tables):
                print_table(table, f"\n{title}")
            else:  # only the last table has the footer
                self.print_table(table, f"\n{title}")

    def _print_findings(self) -> None:
        if self._transcript:
            self._transcript.findings = list(dict.fromkeys(self._findings))
            return
        # The first of the provenance's findings names the study. It is printed last.
        title_finding, *findings = dict.fromkeys(self._findings)
        findings_in_error = getattr(sys.exception(), "findings", ())
        printed_elsewhere = [self.provenance.outdated_caution, *findings_in_error]
        print_findings(each for each in findings if each not in printed_elsewhere)
        note(wrapped(title_finding.text))


@dataclass(frozen=True)
class PickedStudy(Current):
    """The study that --home and --study select, with the printer for its answers."""

    printer: AnswerPrinter = field(kw_only=True)


def pick_study(home: Path, name: str | None, *, refits: bool = True) -> PickedStudy:
    """The study called `name`, or else the current one. Each unreadable study adds a caution.

    If `refits` is true and no `name` is given, a model that is out of date is fitted again.
    """
    current = answering(click.get_current_context().obj, Home(home), name, refits=refits)
    printer = AnswerPrinter(current.provenance)
    printer.add_findings(map(caution, current.home.survey().unreadable.values()))
    return PickedStudy(**vars(current), printer=printer)


def with_finished_study(command: Callable[..., None]) -> Callable[..., None]:
    """Add --home, --study and --verbose, and pass the `PickedStudy` as the first argument."""

    @home_option
    @study_option
    @wraps(command)
    def with_picked_study(home: Path, name: str | None, **options: object) -> None:
        command(pick_study(home, name), **options)

    return with_picked_study
