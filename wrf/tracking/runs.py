"""A study's runs in MLflow. Logging the same thing twice leaves one run."""

import itertools
import json
import re
import shutil
import time
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeAlias

import pandas as pd
from mlflow import MlflowClient, entities
from mlflow.exceptions import MlflowException
from mlflow.types import ColSpec, Schema

from wrf.identity import FORMAT, check_format, fingerprint
from wrf.text import plain_name
from wrf.tracking import mlflow_internals
from wrf.tracking.database import FORMAT_TAG, URI_LINE_START, all_pages, local_folder, prepare
from wrf.tracking.models import Pyfunc, write_pyfunc

Dataset: TypeAlias = entities.DatasetInput
LoggedRun: TypeAlias = entities.Run

# The keys of MLflow tags.
_STUDY = "wrf.study_id"
_SLOT = "wrf.slot"
_REVISION = "wrf.revision"
_LIVE = "wrf.live"  # holds the study's id until the run is superseded
_PARENT = "mlflow.parentRunId"
_DESCRIPTION = "mlflow.note.content"
_DESCRIPTION_HASH = "wrf.wording"  # holds a hash of the description that we wrote
_SUPERSEDED = "superseded"
_MODEL_URI = "model_uri"
_LOGGED_FROM = "mlflow.source.name"  # the only text on MLflow's Models tab that can be changed

_LABELS = (_SUPERSEDED, "current", "earlier", "best")
"""The prefixes that `StudyRuns.relabel` may put before a run's name."""
_MODEL_NAME = "model"
"""Every logged model has this name, so that `runs:/RUN_ID/model` finds it."""
_CONTENTS = "contents.txt"
"""This artifact lists the files that we logged, so that no file of the user's is deleted."""
_LONGEST_VALUE = 6000
"""MLflow's limit on the characters in a parameter's value."""
_RUNS_A_PAGE = 1000


@dataclass(frozen=True)
class Run:
    """What a run holds. MLflow restricts keys, so a user's text goes only into values and files."""

    name: str
    description: str = ""
    params: Mapping[str, object] = field(default_factory=dict)
    metrics: Mapping[str, float] = field(default_factory=dict)
    curves: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    """Metrics with a value at each step."""
    tags: Mapping[str, str] = field(default_factory=dict)
    write_artifacts: Callable[[Path], None] | None = None
    dataset: Dataset | None = None
    model: Pyfunc | None = None
    """The model to log with the run."""


@dataclass(frozen=True)
class RunDestination:
    """Where a study's runs go, and the tags that they all get."""

    uri: str
    experiment: str
    study_id: str
    tags: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _SlotRun:
    """The run that fills a slot."""

    run_id: str
    revision: str
    parent: str | None


class StudyRuns:
    """The runs of one study in one experiment.

    Each run fills a named slot, such as "model/exact". A revision is a hash of what the run's
    results were made from. A run with a new revision supersedes the slot's earlier run.

    Only one process at a time may use this class: the caller holds the study's lock.
    """

    def __init__(self, destination: RunDestination) -> None:
        artifacts = prepare(destination.uri)
        self.destination, self.uri, self.study_id = (
            destination,
            destination.uri,
            destination.study_id,
        )
        self.client = MlflowClient(self.uri, registry_uri=self.uri)
        self.experiment_id = _open_experiment(self.client, destination.experiment, artifacts)
        self._tags = {**destination.tags, _STUDY: self.study_id, FORMAT_TAG: str(FORMAT)}
        self._run_by_slot: dict[str, _SlotRun] = {}
        study_filter = f"tags.`{_STUDY}` = '{self.study_id}'"
        models = all_pages(self.client.search_logged_models, [self.experiment_id], study_filter)
        self._model_ids = {model.source_run_id: model.model_id for model in models}
        for run in self.search(study_filter):
            check_format(run.data.tags[FORMAT_TAG], "This study's record in MLflow")
            self._index_existing_run(run)

    def search(self, condition: str) -> list[LoggedRun]:
        """The runs in this experiment, of any study, that meet `condition`."""
        experiments = [self.experiment_id]
        return all_pages(self.client.search_runs, experiments, condition, max_results=_RUNS_A_PAGE)

    def run_ids(self) -> set[str]:
        return {slot_run.run_id for slot_run in self._run_by_slot.values()}

    def model_uri(self, run_id: str) -> str:
        """The address of the model that a run logged."""
        return f"models:/{self._model_ids[run_id]}"

    def ensure(self, slot: str, revision: str, parent: str | None, run: Run) -> str:
        """The id of the slot's run at this revision, which is logged now if it is not there."""
        earlier = self._run_by_slot.get(slot)
        if earlier is None or (earlier.revision, earlier.parent) != (revision, parent):
            tags = self._tags_of(slot, revision, parent, run) | _as_text(run.tags)
            created = self.client.create_run(self.experiment_id, tags=tags, run_name=run.name)
            self._log_contents(created.info.run_id, run, tags={})
            if earlier:
                self._supersede_slot(slot)
            self.client.set_terminated(created.info.run_id)
            self._run_by_slot[slot] = _SlotRun(created.info.run_id, revision, parent)
        return self._run_by_slot[slot].run_id

    def supersede(self, slot_prefix: str, revision: str | None = None) -> None:
        """Supersede each run whose slot starts with `slot_prefix`, unless it has `revision`."""
        for slot, slot_run in list(self._run_by_slot.items()):
            if slot.startswith(slot_prefix) and slot_run.revision != revision:
                self._supersede_slot(slot)

    def relabel(self, run: LoggedRun, label: str | None, tags: Mapping[str, str]) -> None:
        """Put `label` before a run's name, in place of any earlier one, and set its `tags`.

        The label goes in the name because MLflow's default pages show no tags.
        """
        name = run.info.run_name
        head, _, rest = name.partition(": ")
        if rest and head in _LABELS:
            name = rest
        wanted = {**tags, "mlflow.runName": f"{label}: {name}" if label else name}
        if changed := {
            key: value for key, value in wanted.items() if run.data.tags.get(key) != value
        }:
            self._set_tags(run.info.run_id, changed)

    def label_model(self, run: LoggedRun, label: str, tags: Mapping[str, str]) -> None:
        """Show `label` beside a run's logged model, if it has one, and set the model's `tags`."""
        if not (model_id := run.data.tags.get(_MODEL_URI, "").removeprefix("models:/")):
            return
        try:
            self.client.get_logged_model(model_id)
        except MlflowException as failure:
            if failure.error_code == "RESOURCE_DOES_NOT_EXIST":  # the user deleted it
                return
            raise
        self.client.set_logged_model_tags(model_id, {**tags, **_label_tags(label)})

    def add(self, slot: str, run: Run) -> None:
        """Log the values and files of `run` into the run that already fills the slot."""
        info = self.client.get_run(self._run_by_slot[slot].run_id).info
        new_points = {}
        for key, curve in run.curves.items():
            logged = {(m.step, m.value) for m in self.client.get_metric_history(info.run_id, key)}
            new_points[key] = dict(point for point in curve.items() if point not in logged)
        self._log_contents(
            info.run_id, replace(run, curves=new_points, write_artifacts=None), dict(run.tags)
        )
        if run.write_artifacts:
            _replace_files(self.client, info, run.write_artifacts)

    def describe(self, run_id: str, description: str, replaces: str = "") -> None:
        """Set a run's description, unless the user has written their own.

        An existing description is replaced only if this class wrote it, or if it equals `replaces`.
        """
        tags = self.client.get_run(run_id).data.tags
        existing = tags.get(_DESCRIPTION, "")
        is_generated = existing in ("", replaces) or _hash_of_description(existing) == tags.get(
            _DESCRIPTION_HASH
        )
        if is_generated and existing != description:
            written = {
                _DESCRIPTION: description,
                _DESCRIPTION_HASH: _hash_of_description(description),
            }
            self._set_tags(run_id, written)

    def _index_existing_run(self, run: LoggedRun) -> None:
        """Note the slot that an existing run fills, or delete the run if it is incomplete."""
        run_id, tags = run.info.run_id, run.data.tags
        if not run.info.end_time:
            # Its logging was interrupted. A run that the user reopened still has an end time.
            if run_id in self._model_ids:
                self.client.delete_logged_model(self._model_ids.pop(run_id))
            self.client.delete_run(run_id)
        elif _SUPERSEDED not in tags:
            self._run_by_slot[tags[_SLOT]] = _SlotRun(run_id, tags[_REVISION], tags.get(_PARENT))
            if _MODEL_URI in tags and run_id not in self._model_ids:  # the user deleted its model
                self._supersede_slot(tags[_SLOT])

    def _tags_of(self, slot: str, revision: str, parent: str | None, run: Run) -> dict[str, str]:
        slot_tags = {_REVISION: revision, _PARENT: parent, _SLOT: slot, _LIVE: self.study_id}
        tags = {**self._tags, **slot_tags}
        if run.description:
            tags |= {
                _DESCRIPTION: run.description,
                _DESCRIPTION_HASH: _hash_of_description(run.description),
            }
        return {key: value for key, value in tags.items() if value}

    def _supersede_slot(self, slot: str) -> None:
        """Mark the slot's run and its model as superseded, and leave the slot empty."""
        run = self.client.get_run(self._run_by_slot.pop(slot).run_id)
        tags = {_SUPERSEDED: "true", _LIVE: "false"}
        tags |= {key: "false" for key in ("chosen", "answering") if key in run.data.tags}
        self.label_model(run, f"{_SUPERSEDED}: {run.info.run_name}", tags | {"current": "false"})
        if "mark" in run.data.tags:
            tags["mark"] = _SUPERSEDED
        self.relabel(run, _SUPERSEDED, tags)

    def _set_tags(self, run_id: str, tags: Mapping[str, str]) -> None:
        batch = [entities.RunTag(key, value) for key, value in tags.items()]
        self.client.log_batch(run_id, tags=batch, synchronous=True)

    def _log_contents(self, run_id: str, run: Run, tags: dict[str, str]) -> None:
        model_id = None
        if run.dataset:
            self.client.log_inputs(run_id, [run.dataset])
        if run.model:
            model_id = self._log_model(run_id, run, run.model)
            tags[_MODEL_URI] = self.model_uri(run_id)
        if run.write_artifacts:
            with TemporaryDirectory() as folder:
                run.write_artifacts(Path(folder))
                self.client.log_artifacts(run_id, folder)
        now = int(time.time() * 1000)
        scores = [
            entities.Metric(key, float(value), now, 0, model_id=model_id)
            for key, value in run.metrics.items()
        ]
        points = [
            entities.Metric(key, float(value), now, int(step))
            for key, curve in run.curves.items()
            for step, value in curve.items()
        ]
        self.client.log_batch(
            run_id,
            metrics=scores + points,
            params=[entities.Param(key, value) for key, value in _as_text(run.params).items()],
            tags=[entities.RunTag(key, value) for key, value in _as_text(tags).items()],
            synchronous=True,
        )

    def _log_model(self, run_id: str, run: Run, model: Pyfunc) -> str:
        tags = {key: value for key, value in run.tags.items() if not key.startswith("mlflow.")}
        if run.description:
            tags[_DESCRIPTION] = run.description
        logged = self.client.create_logged_model(
            self.experiment_id,
            _MODEL_NAME,
            run_id,
            self._tags | tags | _label_tags(f"{run.name} of {self._tags.get('study', '')}"),
            _as_text(run.params),
        )
        self._model_ids[run_id] = logged.model_id
        with TemporaryDirectory() as folder:
            write_pyfunc(Path(folder), model, run_id, logged.model_id)
            self.client.log_model_artifacts(logged.model_id, folder)
        self.client.finalize_logged_model(logged.model_id, "READY")
        self.client.log_outputs(run_id, [entities.LoggedModelOutput(logged.model_id, step=0)])
        return logged.model_id


def live_runs(study_id: str) -> str:
    """The search condition for a study's runs that have not been superseded."""
    return f"tags.`{_LIVE}` = '{study_id}'"


def describe_dataset(name: str, digest: str, table: pd.DataFrame, file: Path | None) -> Dataset:
    """The name, columns and size of `table`, and its `file` if it has one. No row is stored."""
    types = {str(k): "double" if v.kind == "f" else "string" for k, v in table.dtypes.items()}
    schema = Schema([ColSpec(kind, column) for column, kind in types.items()])
    dataset = entities.Dataset(
        name,
        digest,
        "local" if file else "code",
        json.dumps({"uri": str(file)} if file else {"tags": {}}),
        json.dumps({"mlflow_colspec": schema.to_dict()}),
        json.dumps({"num_rows": len(table), "num_elements": table.size}),
    )
    return Dataset(dataset, [entities.InputTag("mlflow.data.context", "training")])


def study_id_of(run: LoggedRun) -> str:
    return run.data.tags[_STUDY]


def _label_tags(label: str) -> dict[str, str]:
    # MLflow's page takes the label for a path, and would show only what follows a slash.
    return {_LOGGED_FROM: label.replace("/", "∕"), "mlflow.source.type": "LOCAL"}


def _as_text(values: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value)[:_LONGEST_VALUE] for key, value in values.items()}


def _hash_of_description(description: str) -> str:
    """A hash of a description, without the line that names the store, which a move rewrites."""
    lines = [line for line in description.splitlines() if not line.startswith(URI_LINE_START)]
    return fingerprint(lines)[:8]


def _open_experiment(client: MlflowClient, base: str, artifacts: Path | None) -> str:
    """The id of the experiment named `base`, whose files go under `artifacts` if it is new."""
    # A deleted experiment keeps its name, so we add a number to the name.
    name, numbers = base, itertools.count(2)
    while True:
        found = client.get_experiment_by_name(name)
        if found is None:
            tags = {FORMAT_TAG: str(FORMAT), "mlflow.experimentKind": "custom_model_development"}
            location = None if artifacts is None else (artifacts / _folder_name(name)).as_uri()
            try:
                return client.create_experiment(name, location, tags)
            except MlflowException:
                found = client.get_experiment_by_name(name)  # another study was quicker
                if found is None:
                    raise
        if found.lifecycle_stage == "active":
            return found.experiment_id
        name = f"{base}-{next(numbers)}"


def _folder_name(name: str) -> str:
    if re.fullmatch(r"[a-z0-9_-]{1,100}", name):
        return name
    return f"{plain_name(name)}-{fingerprint(name)[:8]}"


def _replace_files(
    client: MlflowClient, run: entities.RunInfo, write: Callable[[Path], None]
) -> None:
    """Log what `write` puts in a folder, and delete what it put there last time and not now."""
    with TemporaryDirectory() as scratch:
        write(new_folder := Path(scratch))
        written = {
            p.relative_to(new_folder).as_posix() for p in new_folder.rglob("*") if p.is_file()
        }
        (new_folder / _CONTENTS).write_text("\n".join(sorted(written)), encoding="utf-8")
        # Local files are copied directly. The client caches a run's folder, so after a home was
        # copied it would write to the original.
        if folder := local_folder(run.artifact_uri):
            for stale in _listed_in(folder / _CONTENTS) - written:
                (folder / stale).unlink(missing_ok=True)
            shutil.copytree(new_folder, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        else:
            _delete_from_server(client, run, _listed_on_server(client, run) - written)
            client.log_artifacts(run.run_id, scratch)


def _listed_in(contents: Path) -> set[str]:
    """The paths in a list of logged files, except any that lead out of the run's folder."""
    lines = contents.read_text("utf-8").splitlines() if contents.exists() else []
    return {line for line in lines if line and not Path(line).anchor and ".." not in line}


def _listed_on_server(client: MlflowClient, run: entities.RunInfo) -> set[str]:
    if all(file.path != _CONTENTS for file in client.list_artifacts(run.run_id)):
        return set()
    with TemporaryDirectory() as scratch:
        return _listed_in(Path(client.download_artifacts(run.run_id, _CONTENTS, scratch)))


def _delete_from_server(client: MlflowClient, run: entities.RunInfo, stale: set[str]) -> None:
    try:
        for path in stale:
            mlflow_internals.delete_artifact(run.artifact_uri, client.tracking_uri, path)
    except mlflow_internals.UnavailableError as reason:
        warnings.warn(
            f"{reason}, so these files of the study's earlier report stay in its run: "
            f"{', '.join(sorted(stale))}. {_CONTENTS} there lists the current ones.",
            stacklevel=2,
        )
