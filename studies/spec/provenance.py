"""What an answer rests on: its study, its records and the version of the method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

METHOD = 2
"""Raise it when a release reads sheets or fits models differently. Old studies are then refitted
by their next run, and their answers say so until then."""

OLDER_METHOD = "This model was fitted by an earlier release, whose method has since been mended."
_SETTLE_A_GUESS = "To confirm or correct a guess, run the study again with that option."


@dataclass(frozen=True)
class Provenance:
    """It goes with every answer, so that a number cannot be parted from its evidence."""

    study: str = "an unnamed study"
    source: str = "records of unknown origin"
    rows: int | None = None
    dates: tuple[str, str] | None = None
    """The first and the last day in the records, as 2026-01-31."""
    simulated: bool = False
    stale: bool | None = False
    """Whether the data file has changed since the fit. None if it cannot be found."""
    method: int = METHOD
    refit: str = "Run the study's command again to refit it."
    """How to get a model of today's file and method, as a sentence."""
    home: str | None = None
    """The folder that the model was loaded from, where its site's other studies are."""
    guesses: tuple[str, ...] = ()
    """A sentence on each column that has its role only by a guess."""
    weak_spots: tuple[str, ...] = ()
    """Sentences on where the 95% bound held too seldom when the run checked it."""

    @property
    def title(self) -> str:
        facts = [self.source]
        if self.rows:
            facts.append(f"{self.rows:,} rows")
        if self.dates:
            facts.append(" to ".join(dict.fromkeys(self.dates)))
        return f"{self.study} ({', '.join(facts)})"

    @property
    def warnings(self) -> list[str]:
        """Reasons not to act on an answer as it stands."""
        sentences = []
        if self.simulated:
            sentences.append("Its records are simulated. Do not plan real work from this.")
        if self.guesses:
            sentences += [*self.guesses, _SETTLE_A_GUESS]
        sentences += self.weak_spots
        if self.stale:
            sentences.append(f"{self.source} has changed since this study read it.")
        if self.method < METHOD:
            sentences.append(OLDER_METHOD)
        if self.stale or self.method < METHOD:
            sentences.append(self.refit)
        return sentences

    @property
    def sentences(self) -> list[str]:
        return [f"Study: {self.title}.", *self.warnings]

    def stamp(self, answer: pd.DataFrame) -> pd.DataFrame:
        """The table, with these facts in its `attrs`."""
        answer.attrs.update(self.as_json())
        return answer

    def as_json(self) -> dict[str, object]:
        return {
            "study": self.study,
            "source": self.source,
            "rows": self.rows,
            "dates": self.dates,
            "simulated": self.simulated,
            "guesses": list(self.guesses),
            "weak_spots": list(self.weak_spots),
            "stale": self.stale,
            "older_method": self.method < METHOD,
        }


UNRECORDED = Provenance(method=1)
"""That of a model which was saved without one, as in format 1."""
