"""The home folder, and the finished studies in it.

Each has a folder with its model, its report and a summary. Questions are answered from these alone,
so they need neither database nor server.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wrf.databases.folder import files_folder
from wrf.errors import InputError
from wrf.identity import FORMAT, check_format, fingerprint

if TYPE_CHECKING:
    from studies.spec.field import Predictor
    from studies.spec.study import Study

MODEL, REPORT, _SUMMARY = "model.skops", "report.html", "summary.json"


@dataclass(frozen=True)
class Finished:
    """A finished study, as its summary has it."""

    kind: str
    name: str
    identity: dict[str, Any]
    origin: str
    """Equal for studies of one file, sheet and target, however the file has been edited."""
    finished_at: str
    revision: str
    """Changes when the study gains trials."""
    result: dict[str, Any]
    """What --json prints."""
    compared: dict[str, Any]
    """What `compare --json` adds to it; empty until `compare` has run."""
    run_ids: list[str]
    """Its runs in MLflow; none until all of them are logged."""
    format: int = FORMAT

    @property
    def title(self) -> str:
        return f"{self.name} ({self.result['source']}, {self.result['rows']} rows)"


class Home:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self.mlflow_db = self.folder / "mlflow.db"
        self.optuna_db = files_folder(self.folder) / "optuna.db"
        self._studies = files_folder(self.folder) / "studies"

    def folder_of(self, name: str) -> Path:
        plain = re.sub(r"[^a-z0-9-]+", "-", name.lower())[:60]
        return self._studies / (name if name == plain else f"{plain}_{fingerprint(name)[:8]}")

    def find(self, name: str) -> Finished | None:
        path = self.folder_of(name) / _SUMMARY
        return _read_summary(path) if path.exists() else None

    def finished(self, kind: str) -> list[Finished]:
        """The latest first."""
        found = [_read_summary(path) for path in self._studies.glob(f"*/{_SUMMARY}")]
        ours = [each for each in found if each.kind == kind]
        return sorted(ours, key=lambda each: each.finished_at, reverse=True)

    def pick(self, kind: str, name: str | None) -> Finished:
        """The named study; or the latest, if it is the only site that could be meant."""
        if name is not None and (named := self.find(name)) and named.kind == kind:
            return named
        studies = self.finished(kind)
        if not studies:
            raise InputError(
                f"There is no finished {kind} study in {self.folder}. Run one first, with --data "
                "FILE, or give its folder with --home."
            )
        real = [each for each in studies if not each.result["simulated"]] or studies
        latest = real[0]
        one_site = all(
            each.origin == latest.origin or each.identity["data"] == latest.identity["data"]
            for each in real
        )
        if name is None and one_site:
            return latest
        cause = "several data files" if name is None else f"no study named {name!r}"
        listed = "".join(f"\n  {each.title}" for each in studies)
        raise InputError(f"{self.folder} holds {cause}. Choose one with --study:{listed}")

    def load(self, finished: Finished) -> Predictor:
        from wrf.saving.archive import load_model

        return load_model(self.folder_of(finished.name) / MODEL)

    def write(self, name: str, file: str, write: Callable[[Path], object]) -> None:
        """Replace a study's file whole, or not at all."""
        path = self.folder_of(name) / file
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".draft")
        write(draft)
        draft.replace(path)

    def record(self, finished: Finished) -> None:
        text = json.dumps(asdict(finished), indent=1)
        self.write(finished.name, _SUMMARY, lambda path: path.write_text(text))


def _read_summary(path: Path) -> Finished:
    try:
        stored = json.loads(path.read_text())
        check_format(stored["format"], f"The study in {path.parent}")
        return Finished(**stored)
    except (json.JSONDecodeError, UnicodeError, KeyError, TypeError):
        raise InputError(
            f"{path} is damaged. Delete it and run the study's command again, which rebuilds it."
        ) from None


def load(study: Study, home: str | Path = ".", name: str | None = None) -> Predictor:
    """The model for use of the latest finished study in `home`, or of the one named."""
    place = Home(home)
    return place.load(place.pick(study.name, name))
