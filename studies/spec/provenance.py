"""What an answer rests on: its study, its records and the version of the method.

A question is a command that uses the model, such as `predict`. A finding is a message that goes
with its answer. An open point is a finding that stops every answer until the user records a
decision on it; a caution is one to heed; a detail only informs.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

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
from wrf.identity import file_digest

if TYPE_CHECKING:
    import pandas as pd


METHOD = 4
"""The version of the method. Increase it when a release reads sheets or fits models differently.
Older studies are then refitted by their next question or run."""

STUDY_PREFIX = "Study: "
"""The start of the finding that names the study. The web page shows that finding separately."""

Model = TypeVar("Model")


@dataclass(frozen=True)
class Provenance:
    """The study, records and findings behind a model. Every answer of the model carries them."""

    study: str = "an unnamed study"
    """The study's name."""
    source: str = "records of unknown origin"
    rows: int | None = None
    dates: tuple[str, str] | None = None
    """The first and the last day in the records, as 2026-01-31."""
    simulated: bool = False
    stale: bool | None = False
    """Whether the data file has changed since the fit. None if that cannot be told."""
    method: int = METHOD
    """What `METHOD` was at the fit."""
    refit: str = "Run the study's command again to refit it."
    """A sentence on how to refit the model on the current file, by the current method."""
    home: str | None = None
    """The folder that the model was loaded from, where its site's other studies are."""
    guesses: tuple[str, ...] = ()
    """A sentence on each column whose role, such as distance or charge, was only guessed."""
    weak_spots: tuple[str, ...] = ()
    """Sentences on where the 95% bound held too seldom when the run checked it."""
    on_records: tuple[Finding, ...] = ()
    """The findings on the records: those from reading the sheet, and those from the fit."""
    decisions: Decisions = NONE_SETTLED
    """The user's decisions in site.toml. A question consults them for its own open points."""
    sheet: str | None = None
    """The data file's path (not a worksheet's name), if the file was found."""
    site_options: Mapping[str, object] = field(default_factory=dict)
    """The options in site.toml, if the model was loaded with `studies.load`."""
    loaded_from: Mapping[str, str] = field(default_factory=dict)
    """The digests of the sheet and site.toml at `studies.load`, by path; "" if one was absent."""
    refitted: str = ""
    """The reason for which a question refitted the model. It is empty if none did."""

    @property
    def title(self) -> str:
        """The study's name, with its source, its number of rows and its dates."""
        facts = [self.source]
        if self.rows:
            facts.append("1 row" if self.rows == 1 else f"{self.rows:,} rows")
        if self.dates:
            first, last = self.dates
            facts.append(first if first == last else f"{first} to {last}")
        return f"{self.study} ({', '.join(facts)})"

    @property
    def outdated_caution(self) -> Finding | None:
        """A caution, if the sheet has changed since the fit or the method is an older one."""
        reasons = [f"{self.source} has changed since this study read it."] if self.stale else []
        if self.method < METHOD:
            reasons.append(
                "This model was fitted by an earlier release, whose method has since been mended."
            )
        return caution(" ".join([*reasons, self.refit])) if reasons else None

    @property
    def findings(self) -> list[Finding]:
        """The findings that every answer of this model starts with."""
        findings = [detail(f"{STUDY_PREFIX}{self.title}.")]
        if self.outdated_caution:
            findings.append(self.outdated_caution)
        if self.refitted:
            reason = f"{self.refitted}, so the model was refitted."
            findings.append(caution(f"{reason} MLflow's @current is behind until the next run."))
        if self.stale is None and not self.sheet:
            not_found = f"{self.source} was not found, so no change to it can be seen."
            findings.append(caution(not_found))
        if self.simulated:
            findings.append(caution("The records are simulated. Do not plan real work from this."))
        return [*findings, *self.on_records, *map(caution, self.weak_spots)]

    @property
    def warnings(self) -> list[str]:
        """The texts of the open points and cautions among `findings`."""
        return texts(at_level(self.findings, "open", "caution"))

    @property
    def sentences(self) -> list[str]:
        """The study's title and warnings, for the foot of a table, a chart or a page."""
        return [f"{STUDY_PREFIX}{self.title}.", *self.warnings]

    def require_settled(self) -> None:
        """Refuse a question if the records have an open point, or a `loaded_from` file changed.

        A file that was deleted does not count as changed.
        """
        require_settled(self.on_records)
        require_settled(
            open_point(f"{path} has changed since this model was loaded. Call studies.load again.")
            for path, digest in self.loaded_from.items()
            if Path(path).is_file() and file_digest(Path(path)) != digest
        )

    def stamp(self, answer: pd.DataFrame, findings: Iterable[Finding] = ()) -> pd.DataFrame:
        """Put `as_json()`, `self.findings` and `findings` in `answer.attrs`. Returns `answer`."""
        all_findings = dict.fromkeys([*self.findings, *findings])
        answer.attrs.update(self.as_json(), findings=[each.as_json() for each in all_findings])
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
"""The provenance of a model that has been given none. It counts as of the oldest method."""


def set_provenance(predictor: Model, provenance: Provenance) -> Model:
    """Set the predictor's `provenance` in place, if it has that attribute. Returns `predictor`."""
    if hasattr(predictor, "provenance"):
        object.__setattr__(predictor, "provenance", provenance)
    return predictor
