"""The home folder, and the finished studies in it.

Each has a folder with its model, its records, its report and a summary. Questions are answered from
these alone, so they need neither database nor server.
"""

import json
import os
import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from studies.findings import Decision, Decisions, caution
from studies.home.user_files import replace_whole
from wrf.errors import InputError
from wrf.identity import FORMAT, check_format, digest_of, fingerprint
from wrf.paths import files_folder, full_path

# JOINED summary: A finished study's summary, which is all that is needed to list it or to pick it.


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


# JOINED home: The home folder, and the finished studies in it.
#
# Each has a folder with its model, its records, its report and a summary. Questions are answered from
# these alone, so they need neither database nor server.

MODEL, RECORDS, REPORT, _SUMMARY = "model.zip", "records.zip", "report.html", "summary.json"
EXHIBITS = "exhibits.zip"
_MODEL_OF_FORMAT_1 = "model.skops"


def refit_file(kind: str) -> str:
    """In a study's folder: the latest refit of that kind of study on its sheet."""
    return f"refit-{kind}.zip"


class Home:
    def __init__(self, folder: str | Path) -> None:
        self.folder = full_path(folder)
        self.mlflow_db = self.folder / "mlflow.db"
        self.optuna_db = files_folder(self.folder) / "optuna.db"
        self._studies = files_folder(self.folder) / "studies"

    def folder_of(self, name: str) -> Path:
        plain = re.sub(r"[^a-z0-9-]+", "-", name.lower())[:60]
        return self._studies / (name if name == plain else f"{plain}_{fingerprint(name)[:8]}")

    def model_of(self, finished: Finished) -> Path:
        file = _MODEL_OF_FORMAT_1 if finished.format == 1 else MODEL
        return self.folder_of(finished.name) / file

    def find(self, name: str) -> Finished | None:
        """The study of this name. It raises `DamagedError` if its summary cannot be read."""
        folder = self.folder_of(name)
        return read_summary(folder / _SUMMARY) if _was_fitted(folder) else None

    def find_sound(self, name: str) -> Finished | None:
        """As `find`, but a damaged study counts as one that is still to be finished."""
        with suppress(DamagedError):
            return self.find(name)
        return None

    def survey(self) -> tuple[list[Finished], dict[Path, str]]:
        """The studies that can be read, the last run first; and each other's folder, with why."""
        found, unread = [], {}
        for folder in filter(_was_fitted, sorted(self._studies.glob("*/"))):
            try:
                found.append(read_summary(folder / _SUMMARY))
            except InputError as refusal:
                unread[folder] = str(refusal)
        return sorted(found, key=lambda each: each.run_at, reverse=True), unread

    def finished(self, kind: str) -> list[Finished]:
        """The last run first."""
        return [each for each in self.survey()[0] if each.kind == kind]

    def current(self, kind: str) -> list[Finished]:
        """For each site, its study that was run last."""
        sites: dict[str, Finished] = {}
        seen_data: set[str] = set()
        for each in self.finished(kind):
            # Format 1 took a renamed file for another site.
            if each.identity["data"] not in seen_data:
                sites.setdefault(each.site, each)
            seen_data.add(each.identity["data"])
        return list(sites.values())

    def is_whole(self, finished: Finished) -> bool:
        """Whether its files are all there, as they were written."""
        return bool(finished.digests) and not self.damaged_files(finished)

    def damaged_files(self, finished: Finished) -> list[str]:
        """Those that are missing, or not as they were written."""
        folder = self.folder_of(finished.name)
        if finished.format == 1:  # it kept no digests, but a file that is cut short shows
            page = (folder / REPORT).read_bytes() if (folder / REPORT).is_file() else b""
            sound = {
                _MODEL_OF_FORMAT_1: zipfile.is_zipfile(folder / _MODEL_OF_FORMAT_1),
                REPORT: page.rstrip().endswith(b"</html>"),
            }
            return [file for file in sound if not sound[file]]
        return [
            file
            for file, digest in finished.digests.items()
            if not (folder / file).is_file() or digest_of(folder / file) != digest
        ]

    def write(self, name: str, file: str, write: Callable[[Path], object]) -> str:
        """Replace a study's file whole, or not at all. Returns its digest."""
        path = self.folder_of(name) / file
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_whole(path, write)
        return digest_of(path)

    def record(self, finished: Finished) -> None:
        self.write(finished.name, _SUMMARY, lambda path: path.write_text(finished.as_text()))
        (self.folder_of(finished.name) / _MODEL_OF_FORMAT_1).unlink(missing_ok=True)


def _was_fitted(folder: Path) -> bool:
    return any((folder / file).exists() for file in (_SUMMARY, MODEL, _MODEL_OF_FORMAT_1))
