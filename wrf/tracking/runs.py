"""A study's runs in MLflow. Logging the same thing twice leaves one run."""

import itertools
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mlflow import MlflowClient, entities
from mlflow.exceptions import MlflowException

from wrf.identity import FORMAT, check_format
from wrf.tracking.database import FORMAT_TAG, prepare
from wrf.tracking.mlflow_internals import ArtifactRepository, artifact_folder

__all__ = ["MlflowException", "Run", "StudyRuns"]

_STUDY, _SLOT, _REVISION = "wrf.study_id", "wrf.slot", "wrf.revision"
_PARENT, _SUPERSEDED = "mlflow.parentRunId", "superseded"
_LONGEST_VALUE = 6000


@dataclass(frozen=True)
class Run:
    """What a run holds. Keys are ours; users' text goes only into values and files."""

    name: str
    description: str = ""
    params: Mapping[str, Any] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    """Stepped metrics."""
    tags: Mapping[str, str] = field(default_factory=dict)
    write_artifacts: Callable[[Path], None] | None = None


class StudyRuns:
    """Each run fills a named slot. A new revision supersedes the slot's earlier run.

    One worker at a time may use it: the caller holds the study's lock.
    """

    def __init__(self, uri: str, experiment: str, study_id: str, tags: Mapping[str, str]) -> None:
        artifacts = prepare(uri)
        self._uri, self._client = uri, MlflowClient(uri, registry_uri=uri)
        self.experiment_id = self._open_experiment(experiment, artifacts)
        self._tags = {**tags, _STUDY: study_id, FORMAT_TAG: str(FORMAT)}
        self._current: dict[str, entities.Run] = {}
        # Pages are found by their offset, so all are read before any run is deleted.
        for run in list(self._search(f"tags.`{_STUDY}` = '{study_id}'")):
            check_format(run.data.tags[FORMAT_TAG], "This study's record in MLflow")
            if not run.info.end_time:
                # Its writer was stopped part-way. One that the user reopened has ended before.
                self._client.delete_run(run.info.run_id)
            elif _SUPERSEDED not in run.data.tags:
                self._current[run.data.tags[_SLOT]] = run

    def run_ids(self) -> set[str]:
        return {run.info.run_id for run in self._current.values()}

    def ensure(self, slot: str, revision: str, parent: str | None, run: Run) -> str:
        """The id of the slot's run at this revision, which is logged now if it is not there."""
        earlier = self._current.get(slot)
        place = {_REVISION: revision, _PARENT: parent}
        if earlier and all(earlier.data.tags.get(key) == place[key] for key in place):
            return earlier.info.run_id
        tags = {**self._tags, **place, _SLOT: slot, "mlflow.note.content": run.description}
        created = self._client.create_run(
            self.experiment_id, tags={k: v for k, v in tags.items() if v}, run_name=run.name
        )
        self._fill(created.info, run)
        if earlier:
            self._retire(slot)
        self._client.set_terminated(created.info.run_id)
        self._current[slot] = created
        return created.info.run_id

    def supersede(self, slots: str, revision: str) -> None:
        """Tag the runs whose slot starts with `slots`, and that are not at `revision`."""
        for slot, run in list(self._current.items()):
            if slot.startswith(slots) and run.data.tags[_REVISION] != revision:
                self._retire(slot)

    def _retire(self, slot: str) -> None:
        self._client.set_tag(self._current.pop(slot).info.run_id, _SUPERSEDED, "true")

    def add(self, slot: str, run: Run) -> None:
        """Log the values and files of `run` into the slot's existing one."""
        info = self._current[slot].info
        unseen = {}
        for key, curve in run.curves.items():
            logged = {(m.step, m.value) for m in self._client.get_metric_history(info.run_id, key)}
            unseen[key] = dict(point for point in curve.items() if point not in logged)
        self._fill(info, replace(run, curves=unseen), again=True)

    def _fill(self, info: entities.RunInfo, run: Run, again: bool = False) -> None:
        now = int(time.time() * 1000)
        curves = {**{key: {0: value} for key, value in run.metrics.items()}, **run.curves}
        self._client.log_batch(
            info.run_id,
            metrics=[
                entities.Metric(key, float(value), now, int(step))
                for key, curve in curves.items()
                for step, value in curve.items()
            ],
            params=[entities.Param(k, str(v)[:_LONGEST_VALUE]) for k, v in run.params.items()],
            tags=[entities.RunTag(key, value) for key, value in run.tags.items()],
            synchronous=True,
        )
        if run.write_artifacts:
            with TemporaryDirectory() as folder:
                run.write_artifacts(Path(folder))
                files = artifact_folder(info.artifact_uri, self._uri)
                files.log_artifacts(folder)
                if again:
                    _drop_stale(files, Path(folder))

    def _search(self, condition: str) -> Iterator[entities.Run]:
        token = None
        while True:
            page = self._client.search_runs([self.experiment_id], condition, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _open_experiment(self, base: str, artifacts: Path | None) -> str:
        # A deleted experiment keeps its name, and stays deleted: we take the next one.
        name, numbers = base, itertools.count(2)
        while True:
            found = self._client.get_experiment_by_name(name)
            if found is None:
                tags = {
                    FORMAT_TAG: str(FORMAT),
                    "mlflow.experimentKind": "custom_model_development",
                }
                location = None if artifacts is None else (artifacts / name).as_uri()
                try:
                    return self._client.create_experiment(name, location, tags)
                except MlflowException:
                    found = self._client.get_experiment_by_name(name)  # another study was quicker
                    if found is None:
                        raise
            if found.lifecycle_stage == "active":
                return found.experiment_id
            name = f"{base}-{next(numbers)}"


def _drop_stale(files: ArtifactRepository, written: Path) -> None:
    """Delete what an earlier revision left in the folders that were just written."""
    for folder in filter(Path.is_dir, written.iterdir()):
        for file in files.list_artifacts(folder.name):
            if not (written / file.path).exists():
                files.delete_artifacts(file.path)
