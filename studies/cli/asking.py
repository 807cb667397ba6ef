"""The study that a question goes to, and answers that say what they rest on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.cli.options import home_option, verbose_option, with_options
from studies.cli.output import note, print_findings, print_json, print_table, say
from studies.findings import Finding, caution, texts
from studies.spec.provenance import Provenance
from studies.spec.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from studies.store.home import Home
    from studies.store.summary import Finished

_MOST_ROWS = 60


class Answerer:
    """Prints a question's answer, in whichever form. Its findings follow when the command ends."""

    def __init__(self, provenance: Provenance) -> None:
        self.provenance = provenance
        self._findings = list(provenance.findings)
        click.get_current_context().call_on_close(self._print_findings)

    def tell(self, findings: Iterable[Finding | str]) -> None:
        """Add to the answer's findings."""
        known = texts(self._findings)
        self._findings += [
            caution(e) if isinstance(e, str) else e for e in findings if e not in known
        ]

    def print_json(self, answer: Mapping[str, object]) -> None:
        findings = [each.as_json() for each in dict.fromkeys(self._findings)]
        print_json({**answer, **self.provenance.as_json(), "findings": findings})

    def _print_findings(self) -> None:
        study, *others = dict.fromkeys(self._findings)
        print_findings(others)
        note(study.text)

    def print_table(self, table: pd.DataFrame, title: str, *footnotes: str) -> None:
        """A table that is redirected leaves the notes behind, so it takes its provenance along."""
        print_table(table, title)
        footer = [*footnotes, *([] if sys.stdout.isatty() else self.provenance.sentences)]
        if footer:
            say("\n".join(["", *footer]))

    def print_check(self, summary: list[str], findings: Mapping[str, pd.DataFrame]) -> None:
        """A check's sentences, and the end of each of its tables that is not empty."""
        say("\n".join(summary))
        tables = {f"\n{title}": table for title, table in findings.items() if len(table)}
        for place, (title, table) in enumerate(tables.items(), 1):
            if len(table) > _MOST_ROWS:
                title += f": the last {_MOST_ROWS} of {len(table):,}. --output and --json have all"
            show = self.print_table if place == len(tables) else print_table
            show(table.tail(_MOST_ROWS), title)


@dataclass(frozen=True)
class Picked:
    """The finished study that --home and --study point to."""

    study: Study
    home: Home
    finished: Finished
    answerer: Answerer

    @cached_property
    def predictor(self) -> Any:
        from studies.store.answering import load_predictor

        return load_predictor(self.study, self.home, self.finished, self.answerer.provenance)


def pick_study(home: Path, name: str | None) -> Picked:
    from studies.store.answering import pick, provenance_of
    from studies.store.home import Home

    study, place = click.get_current_context().obj, Home(home)
    finished = pick(place, study.name, name)
    answerer = Answerer(provenance_of(study, place, finished))
    answerer.tell(map(caution, place.survey()[1].values()))
    return Picked(study, place, finished, answerer)


study_option = with_options(
    click.option("--study", "name", help="Ask this one, as it was.  [default: the current one]"),
    verbose_option,
)


def with_finished_study(command: Callable[..., None]) -> Callable[..., None]:
    """Add --home and --study, and pass what they pick."""

    @home_option
    @study_option
    @wraps(command)
    def picking(home: Path, name: str | None, **asked: object) -> None:
        command(pick_study(home, name), **asked)

    return picking
