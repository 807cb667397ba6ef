"""What an answer rests on: its study, its records and the version of the method."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from studies.findings import (
    NONE_SETTLED,
    Decisions,
    Finding,
    at_level,
    caution,
    detail,
    open_point,
    require_settled,
    texts,
)
from wrf.identity import digest_of

if TYPE_CHECKING:
    import pandas as pd


# JOINED provenance: What an answer rests on: its study, its records and the version of the method.

METHOD = 3
"""Raise it when a release reads sheets or fits models differently. Old studies are then refitted
by their next question or run."""

OLDER_METHOD = "This model was fitted by an earlier release, whose method has since been mended."
_BEHIND = "MLflow's @current is behind until the next run."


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
    on_records: tuple[Finding, ...] = ()
    """What was found in reading the records and in fitting them."""
    decisions: Decisions = NONE_SETTLED
    """What the user has settled, for the points that a question raises."""
    sheet: str | None = None
    """The data file's path, if it is at hand."""
    site_options: Mapping[str, object] = field(default_factory=dict)
    """Those of site.toml, for a model that was loaded in Python."""
    loaded_from: Mapping[str, str] = field(default_factory=dict)
    """For such a model: the path of its sheet and of site.toml → its digest, or "" if absent."""
    refitted: str = ""
    """Why a question fitted the model again, if one did."""

    @property
    def title(self) -> str:
        facts = [self.source]
        if self.rows:
            facts.append("1 row" if self.rows == 1 else f"{self.rows:,} rows")
        if self.dates:
            facts.append(" to ".join(dict.fromkeys(self.dates)))
        return f"{self.study} ({', '.join(facts)})"

    @property
    def outdated(self) -> Finding | None:
        """A caution, if this is a study that a question would have refitted."""
        reasons = [f"{self.source} has changed since this study read it."] if self.stale else []
        if self.method < METHOD:
            reasons.append(OLDER_METHOD)
        return caution(" ".join([*reasons, self.refit])) if reasons else None

    @property
    def findings(self) -> list[Finding]:
        """Those that every answer of this model starts with."""
        found = [detail(f"Study: {self.title}.")]
        if self.outdated:
            found.append(self.outdated)
        if self.refitted:
            found.append(caution(f"{self.refitted}, so the model was refitted. {_BEHIND}"))
        if self.stale is None and not self.sheet:
            found.append(caution(f"{self.source} was not found, so no change to it can be seen."))
        if self.simulated:
            found.append(caution("The records are simulated. Do not plan real work from this."))
        return [*found, *self.on_records, *map(caution, self.weak_spots)]

    @property
    def warnings(self) -> list[str]:
        """Reasons not to act on an answer as it stands."""
        return texts(at_level(self.findings, "open", "caution"))

    @property
    def sentences(self) -> list[str]:
        """For the foot of a table, a chart or a page."""
        return [f"Study: {self.title}.", *self.warnings]

    def require_settled(self) -> None:
        """Refuse a question while the records have an open point, or have since changed."""
        require_settled(self.on_records)
        require_settled(
            open_point(f"{path} has changed since this model was loaded. Call studies.load again.")
            for path, digest in self.loaded_from.items()
            if Path(path).is_file() and digest_of(Path(path)) != digest
        )

    def stamp(self, answer: pd.DataFrame, findings: Iterable[Finding] = ()) -> pd.DataFrame:
        """The table, with these facts and the answer's findings in its `attrs`."""
        every = dict.fromkeys([*self.findings, *findings])
        answer.attrs.update(self.as_json(), findings=[each.as_json() for each in every])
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
            "refitted": bool(self.refitted),
            "older_method": self.method < METHOD,
        }


UNRECORDED = Provenance(method=1)
"""That of a model which was saved without one, as in format 1."""


# JOINED edition: Which comparison this is. It is apart, so that a finished study can check it at no cost.

EDITION = 3
"""Raise it when `compare` gives other results, so that those stored before are worked out again."""
