"""The home folder, and the finished studies in it.

Each has a folder with its model, its records, its report and a summary. Questions are answered from
these alone, so they need neither database nor server.
"""

import re
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from studies.store.files import replace_whole
from studies.store.summary import DamagedError, Finished, read_summary
from wrf.databases.folder import files_folder
from wrf.errors import InputError
from wrf.identity import digest_of, fingerprint
from wrf.paths import full_path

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
