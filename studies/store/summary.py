"""A finished study's summary, which is all that is needed to list it or to pick it."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from studies.findings import Decision, Decisions, caution
from wrf.errors import InputError
from wrf.identity import FORMAT, check_format
from wrf.paths import full_path


class DamagedError(InputError):
    """A study's file that its next run will write anew."""


@dataclass(frozen=True)
class DataFile:
    """Where a study's records came from, and what the file held then."""

    path: str
    from_home: str
    """The same path as seen from the home, which may since have moved with it."""
    digest: str

    @classmethod
    def at(cls, path: Path, home: Path, digest: str) -> Self:
        path = full_path(path)
        same_drive = path.anchor == home.anchor
        return cls(str(path), os.path.relpath(path, home) if same_drive else "", digest)

    def find(self, home: Path) -> Path | None:
        places = [Path(self.path), home / self.from_home]
        if not self.from_home.startswith(os.pardir):
            places.reverse()  # a copied home has a copy of its own
        return next((place for place in places if place.is_file()), None)


@dataclass(frozen=True)
class Finished:
    kind: str
    name: str
    identity: dict[str, Any]
    site: str
    """Equal for the studies of one site, however its sheet has been edited, renamed or moved."""
    method: int
    revision: str
    """Changes when the study gains trials, or is refitted by a later method."""
    finished_at: str
    result: dict[str, Any]
    """What --json prints."""
    compared: dict[str, Any] = field(default_factory=dict)
    """What `compare --json` adds to it; empty until `compare` has run."""
    run_ids: list[str] = field(default_factory=list)
    """Its runs in MLflow; none until all of them are logged."""
    digests: dict[str, str] = field(default_factory=dict)
    """Of the other files in its folder, by name."""
    run_at: str = ""
    """When its command last ran, even if there was nothing left to do."""
    command: list[str] = field(default_factory=list)
    """The options that make this study again, but for --data and --home."""
    data_file: DataFile | None = None
    findings: list[dict[str, Any]] = field(default_factory=list)
    """What was found in reading its records and in fitting them."""
    site_options: dict[str, Any] = field(default_factory=dict)
    settled: list[dict[str, Any]] = field(default_factory=list)
    """The options and the decisions of site.toml, as they stood at its last run."""
    format: int = FORMAT

    @property
    def simulated(self) -> bool:
        return bool(self.result["simulated"])

    @property
    def was_run(self) -> bool:
        """False of what stands in for a sheet's first study, so that questions need not wait."""
        return bool(self.finished_at or self.identity)

    @property
    def decisions(self) -> Decisions:
        return Decisions(tuple(map(Decision.from_json, self.settled)))

    def as_text(self) -> str:
        return json.dumps(asdict(self), indent=1)


def read_summary(path: Path) -> Finished:
    try:
        stored = json.loads(path.read_text())
        check_format(stored["format"], f"The study in {path.parent}")
        if stored["format"] == 1:
            stored |= {"site": stored.pop("origin"), "method": 1, "run_at": stored["finished_at"]}
        if stored["format"] < 3:
            guesses = stored["result"].get("guesses", ())
            stored["findings"] = [caution(guess).as_json() for guess in guesses]
        finished = Finished(**stored)
        if not {"source", "rows", "simulated", "target"} <= finished.result.keys():
            raise KeyError("result")
        file = stored.get("data_file")
        return replace(finished, data_file=DataFile(**file) if file else None)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        state = "damaged" if path.exists() else "missing"
        raise DamagedError(
            f"{path} is {state}. Run that study's command again, which rebuilds it."
        ) from None
