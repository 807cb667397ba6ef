"""The study that a question goes to, and answers that say what they rest on."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from studies.cli.options import home_option
from studies.cli.output import note, print_json, print_table, say
from studies.spec.provenance import Provenance
from studies.spec.study import Study

if TYPE_CHECKING:
    import pandas as pd

    from studies.store.home import Home
    from studies.store.summary import Finished

_MOST_ROWS = 60


@dataclass(frozen=True)
class Answerer:
    """Prints a question's answer, in whichever form, together with its provenance."""

    provenance: Provenance
    _told: set[str] = field(default_factory=set, init=False)

    def tell(self, notes: Iterable[str]) -> None:
        """Each note once, on standard error."""
        for text in notes:
            if text not in self._told:
                self._told.add(text)
                note(text)

    def print_json(self, answer: Mapping[str, object]) -> None:
        print_json({**answer, **self.provenance.as_json()})

    def print_table(self, table: pd.DataFrame, title: str, *footnotes: str) -> None:
        """A table that is redirected leaves the notes behind, so it takes its provenance along."""
        print_table(table, title)
        footer = [*footnotes, *([] if sys.stdout.isatty() else self.provenance.sentences)]
        if footer:
            say("\n".join(["", *footer]))

    def print_findings(self, summary: list[str], findings: Mapping[str, pd.DataFrame]) -> None:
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
    answerer.tell([*answerer.provenance.sentences, *place.survey()[1].values()])
    return Picked(study, place, finished, answerer)


study_option = click.option("--study", "name", help="Its name.  [default: the one last run]")


def with_finished_study(command: Callable[..., None]) -> Callable[..., None]:
    """Add --home and --study, and pass what they pick."""

    @home_option
    @study_option
    @wraps(command)
    def picking(home: Path, name: str | None, **asked: object) -> None:
        command(pick_study(home, name), **asked)

    return picking
