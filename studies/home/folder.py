"""The home folder, and the studies in it.

The home holds a user's site.toml, databases and studies. Each study has a folder with its model,
its records, its report and a summary. Questions, such as `predict`, read these files and the user's
own, and need neither database nor server.
"""

import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from studies.findings import Decision, Decisions
from studies.home.user_files import replace_whole
from wrf.errors import InputError
from wrf.identity import FORMAT, check_format, file_digest, fingerprint
from wrf.paths import files_folder, full_path

# The files in a study's folder.
MODEL = "model.zip"
RECORDS = "records.zip"
REPORT = "report.html"
_SUMMARY = "summary.json"
SECTIONS = "exhibits.zip"
"""The report's sections, with their tables and the data of their figures, for `export`."""
MODEL_OF_FORMAT_1 = "model.skops"
"""The model's file in release 0.1.0, which wrote format 1."""


class DamagedError(InputError):
    """A study's summary cannot be read. The study's next run will write it again."""


@dataclass(frozen=True)
class DataFile:
    """The file that a study's records came from, and the digest that it had then."""

    path: str
    from_home: str
    """The path relative to the home, which finds the file after both have been moved. It is empty
    if the file is on another drive."""
    digest: str

    @classmethod
    def at(cls, path: Path, home: Path, digest: str) -> Self:
        path = full_path(path)
        same_drive = path.anchor == home.anchor
        return cls(str(path), os.path.relpath(path, home) if same_drive else "", digest)

    def find(self, home: Path) -> Path | None:
        """The file, by its absolute or its relative path. None if it is at neither."""
        paths = [Path(self.path), home / self.from_home]
        if not self.from_home.startswith(os.pardir):
            paths.reverse()  # a copied home has its own copy of a file that was inside it
        return next((path for path in paths if path.is_file()), None)


@dataclass(frozen=True)
class StudySummary:
    """What summary.json holds, which is enough to list a study or to pick it."""

    kind: str
    """The name of its `Study`, such as "ppv"."""
    name: str
    identity: dict[str, Any]
    """The fingerprint of its records, and the options that change its results."""
    site: str
    """An id that one site's studies share, even if the sheet was edited, renamed or moved."""
    method: int
    """The version of the package's way of reading sheets and fitting models, when it was fitted."""
    revision: str
    """A digest of all that its files are made from."""
    finished_at: str
    result: dict[str, Any]
    """What --json prints."""
    compared: dict[str, Any] = field(default_factory=dict)
    """What `compare --json` adds to the result. It is empty until `compare` has run."""
    run_ids: list[str] = field(default_factory=list)
    """Its runs in MLflow. It is empty until all of them are logged."""
    digests: dict[str, str] = field(default_factory=dict)
    """The digests of the files that its run wrote beside the summary, by name."""
    run_at: str = ""
    """When its command last ran, even if there was nothing left to do."""
    command: list[str] = field(default_factory=list)
    """The command-line options that make this study again, except --data and --home."""
    data_file: DataFile | None = None
    findings: list[dict[str, Any]] = field(default_factory=list)
    """The findings from reading its records and from fitting them."""
    site_options: dict[str, Any] = field(default_factory=dict)
    """The options in site.toml at its last run."""
    settled: list[dict[str, Any]] = field(default_factory=list)
    """The decisions in site.toml at its last run, as JSON. `decisions` gives them as objects."""
    format: int = FORMAT
    """The version of the layout in which its files are stored."""

    model_file: ClassVar[str] = MODEL
    """The name of its model's file. The subclass for format 1 has another."""

    @property
    def simulated(self) -> bool:
        return bool(self.result["simulated"])

    @property
    def was_run(self) -> bool:
        """False for the placeholder that lets a sheet answer questions before its first run."""
        return bool(self.finished_at or self.identity)

    @property
    def decisions(self) -> Decisions:
        return Decisions(tuple(map(Decision.from_json, self.settled)))

    def damaged_files(self, folder: Path) -> list[str]:
        return [
            file
            for file, digest in self.digests.items()
            if not (folder / file).is_file() or file_digest(folder / file) != digest
        ]


class Survey(NamedTuple):
    """All the studies in a home."""

    studies: list[StudySummary]
    """The studies of every kind that can be read, the latest run first."""
    unreadable: dict[Path, str]
    """The folder of each study whose summary cannot be read → the reason."""


class Home:
    """The paths within a home, and the reading and writing of its studies."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = full_path(folder)
        self.mlflow_db = self.folder / "mlflow.db"
        self.optuna_db = files_folder(self.folder) / "optuna.db"
        self._studies = files_folder(self.folder) / "studies"

    def folder_of(self, name: str) -> Path:
        """The study's folder. A name that is not safe for a folder is simplified and hashed."""
        safe_name = re.sub(r"[^a-z0-9-]+", "-", name.lower())[:60]
        suffix = "" if name == safe_name else f"_{fingerprint(name)[:8]}"
        return self._studies / f"{safe_name}{suffix}"

    def model_of(self, summary: StudySummary) -> Path:
        return self.folder_of(summary.name) / summary.model_file

    def refit_of(self, name: str, kind: str) -> Path:
        """The file of the `kind` of model that a command such as `predict` last refitted."""
        return self.folder_of(name) / f"refit-{kind}.zip"

    def find(self, name: str) -> StudySummary | None:
        """The study of this name. It raises `DamagedError` if the summary cannot be read."""
        folder = self.folder_of(name)
        return _read_summary(folder / _SUMMARY) if _was_fitted(folder) else None

    def find_undamaged(self, name: str) -> StudySummary | None:
        """As `find`, but a damaged study counts as absent."""
        with suppress(DamagedError):
            return self.find(name)
        return None

    def survey(self) -> Survey:
        studies, unreadable = [], {}
        for folder in filter(_was_fitted, sorted(self._studies.glob("*/"))):
            try:
                studies.append(_read_summary(folder / _SUMMARY))
            except InputError as refusal:
                unreadable[folder] = str(refusal)
        return Survey(sorted(studies, key=lambda each: each.run_at, reverse=True), unreadable)

    def studies_of_kind(self, kind: str) -> list[StudySummary]:
        """The studies of this kind, latest run first."""
        return [each for each in self.survey().studies if each.kind == kind]

    def latest_per_site(self, kind: str) -> list[StudySummary]:
        """For each site, its study that was run last."""
        latest_by_site: dict[str, StudySummary] = {}
        seen_fingerprints: set[str] = set()
        for each in self.studies_of_kind(kind):
            # Equal records mean one site, although format 1 gave a renamed file a new site id.
            if each.identity["data"] not in seen_fingerprints:
                latest_by_site.setdefault(each.site, each)
            seen_fingerprints.add(each.identity["data"])
        return list(latest_by_site.values())

    def damaged_files(self, summary: StudySummary) -> list[str]:
        """The study's files that are missing, or not as they were written."""
        return summary.damaged_files(self.folder_of(summary.name))

    def write(self, name: str, file: str, write_to: Callable[[Path], object]) -> str:
        """Replace a study's file atomically with what `write_to` writes. Returns its digest."""
        path = self.folder_of(name) / file
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_whole(path, write_to)
        return file_digest(path)

    def write_summary(self, summary: StudySummary) -> None:
        """Write a study's summary, and delete any model of format 1 that the study replaces."""
        text = json.dumps(asdict(summary), indent=1)
        self.write(summary.name, _SUMMARY, lambda path: path.write_text(text))
        (self.folder_of(summary.name) / MODEL_OF_FORMAT_1).unlink(missing_ok=True)


def _was_fitted(folder: Path) -> bool:
    return any((folder / file).exists() for file in (_SUMMARY, MODEL, MODEL_OF_FORMAT_1))


def _read_summary(path: Path) -> StudySummary:
    try:
        stored = json.loads(path.read_text())
        check_format(stored["format"], f"The study in {path.parent}")
        if stored["format"] < FORMAT:
            from studies.legacy.homes import older_summary

            summary = older_summary(stored, path.parent)
        else:
            summary = StudySummary(**stored)
        if not {"source", "rows", "simulated", "target"} <= summary.result.keys():
            raise KeyError("result")
        file = stored.get("data_file")
        return replace(summary, data_file=DataFile(**file) if file else None)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        state = "damaged" if path.exists() else "missing"
        raise DamagedError(
            f"{path} is {state}. Run that study's command again, which rebuilds it."
        ) from None
