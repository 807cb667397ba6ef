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
from wrf.tracking import mlflow_internals
from wrf.tracking.database import FORMAT_TAG, URI_LINE_START, all_pages, local_folder, prepare
from wrf.tracking.models import Pyfunc, write_pyfunc

Dataset: TypeAlias = entities.DatasetInput
LoggedRun: TypeAlias = entities.Run

# The keys of MLflow tags.
STUDY_ID = "wrf.study_id"
_SLOT = "wrf.slot"
_REVISION = "wrf.revision"
_LIVE = "wrf.live"  # holds the study's id until the run is superseded
_PARENT = "mlflow.parentRunId"
_DESCRIPTION = "mlflow.note.content"
_DESCRIPTION_HASH = "wrf.wording"  # holds a hash of the description that we wrote
_MODEL_URI = "model_uri"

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


@dataclass(frozen=True)
class RunDestination:
    """Where a study's runs go, and the tags that they all get. It can be sent to a process."""

    uri: str
    experiment: str
    study_id: str
    tags: Mapping[str, str] = field(default_factory=dict)


class StudyRuns:
    """The runs of one study in one experiment.

    Each run fills a named slot, such as "model/exact". A revision is a hash of what the run's
    results were made from. A run with a new revision supersedes the slot's earlier run.

    Only one process at a time may use this class: the caller holds the study's lock.
    """

    def __init__(self, destination: RunDestination) -> None:
        artifacts = prepare(destination.uri)
        self.destination = destination
        self.client = MlflowClient(destination.uri, registry_uri=destination.uri)
        self.experiment_id = _open_experiment(self.client, destination.experiment, artifacts)
        self._tags = {**destination.tags, STUDY_ID: destination.study_id, FORMAT_TAG: str(FORMAT)}
        self._run_by_slot: dict[str, LoggedRun] = {}
        of_study = f"tags.`{STUDY_ID}` = '{destination.study_id}'"
        models = all_pages(self.client.search_logged_models, [self.experiment_id], of_study)
        self._model_ids = {model.source_run_id: model.model_id for model in models}
        for run in self.search(of_study):
            check_format(run.data.tags[FORMAT_TAG], "This study's record in MLflow")
            self._index_existing_run(run)

    def search(self, condition: str) -> list[LoggedRun]:
        """The runs in this experiment, of any study, that meet `condition`."""
        experiments = [self.experiment_id]
        return all_pages(self.client.search_runs, experiments, condition, max_results=_RUNS_A_PAGE)

    def run_ids(self) -> set[str]:
        return {run.info.run_id for run in self._run_by_slot.values()}

    def model_uri(self, run_id: str) -> str:
        """The address of the model that a run logged."""
        return f"models:/{self._model_ids[run_id]}"

    def ensure(self, slot: str, revision: str, parent: str | None, run: Run) -> str:
        """The id of the slot's run at this revision, which is logged now if it is not there."""
        earlier = self._run_by_slot.get(slot)
        earlier_tags = earlier.data.tags if earlier else {}
        if earlier_tags.get(_REVISION) != revision or earlier_tags.get(_PARENT) != parent:
            tags = {**self._tags, **run.tags, _SLOT: slot, _REVISION: revision}
            tags[_LIVE] = self.destination.study_id
            if parent:
                tags[_PARENT] = parent
            if run.description:
                tags[_DESCRIPTION] = run.description
            created = self.client.create_run(self.experiment_id, tags=tags, run_name=run.name)
            self._log_contents(created.info.run_id, run, tags={})
            if earlier:
                self._supersede_slot(slot)
            self.client.set_terminated(created.info.run_id)
            self._run_by_slot[slot] = created
        return self._run_by_slot[slot].info.run_id

    def add(self, slot: str, run: Run) -> None:
        """Log the values and files of `run` into the run that already fills the slot."""
        info = self._run_by_slot[slot].info
        new_points = {}
        for key, curve in run.curves.items():
            logged = {(m.step, m.value) for m in self.client.get_metric_history(info.run_id, key)}
            new_points[key] = dict(point for point in curve.items() if point not in logged)
        without_files = replace(run, curves=new_points, write_artifacts=None)
        self._log_contents(info.run_id, without_files, dict(run.tags))
        if run.write_artifacts:
            self._replace_files(info, run.write_artifacts)

    def supersede(self, slot_prefix: str, revision: str | None = None) -> None:
        """Supersede each run whose slot starts with `slot_prefix`, unless it has `revision`."""
        for slot, run in list(self._run_by_slot.items()):
            if slot.startswith(slot_prefix) and run.data.tags[_REVISION] != revision:
                self._supersede_slot(slot)

    def relabel(self, run: LoggedRun, label: str | None, tags: Mapping[str, str]) -> None:
        """Put `label` before a run's name, in place of any earlier one, and set its `tags`.

        The label goes in the name because MLflow's default pages show no tags.
        """
        name = re.sub(r"^(superseded|current|earlier|best): ", "", run.info.run_name)
        wanted = {**tags, "mlflow.runName": f"{label}: {name}" if label else name}
        self.set_tags(run, wanted)

    def set_tags(self, run: LoggedRun, tags: Mapping[str, str]) -> None:
        changed = [entities.RunTag(k, v) for k, v in tags.items() if run.data.tags.get(k) != v]
        if changed:
            self.client.log_batch(run.info.run_id, tags=changed, synchronous=True)

    def label_model(self, run: LoggedRun, label: str, tags: Mapping[str, str]) -> None:
        """Show `label` beside a run's logged model, if it has one, and set the model's `tags`."""
        if _MODEL_URI not in run.data.tags:
            return
        model_id = run.data.tags[_MODEL_URI].removeprefix("models:/")
        try:
            self.client.get_logged_model(model_id)
        except MlflowException as failure:
            if failure.error_code == "RESOURCE_DOES_NOT_EXIST":  # the user deleted it
                return
            raise
        self.client.set_logged_model_tags(model_id, {**tags, **_label_tags(label)})

    def describe(self, run_id: str, description: str, replaces: str) -> None:
        """Set a run's description, unless the user has written their own.

        An existing description is replaced only if this method wrote it, or it equals `replaces`.
        """
        run = self.client.get_run(run_id)
        existing = run.data.tags.get(_DESCRIPTION, "")
        if existing in ("", replaces) or _hash_of(existing) == run.data.tags.get(_DESCRIPTION_HASH):
            tags = {_DESCRIPTION: description, _DESCRIPTION_HASH: _hash_of(description)}
            self.set_tags(run, tags)

    def _index_existing_run(self, run: LoggedRun) -> None:
        """Note the slot that an existing run fills, or delete the run if it is incomplete."""
        run_id, tags = run.info.run_id, run.data.tags
        if not run.info.end_time:
            # Its logging was interrupted. A run that the user reopened still has an end time.
            if run_id in self._model_ids:
                self.client.delete_logged_model(self._model_ids.pop(run_id))
            self.client.delete_run(run_id)
        elif "superseded" not in tags:
            self._run_by_slot[tags[_SLOT]] = run
            if _MODEL_URI in tags and run_id not in self._model_ids:  # the user deleted its model
                self._supersede_slot(tags[_SLOT])

    def _supersede_slot(self, slot: str) -> None:
        """Mark the slot's run and its model as superseded, and leave the slot empty."""
        run = self.client.get_run(self._run_by_slot.pop(slot).info.run_id)
        tags = {"superseded": "true", _LIVE: "false"}
        if "chosen" in run.data.tags:
            tags |= {"chosen": "false", "answering": "false", "mark": "superseded"}
        self.label_model(run, f"superseded: {run.info.run_name}", tags | {"current": "false"})
        self.relabel(run, "superseded", tags)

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
        metrics = [
            entities.Metric(key, float(value), now, 0, model_id=model_id)
            for key, value in run.metrics.items()
        ]
        for key, curve in run.curves.items():
            metrics += [entities.Metric(key, float(curve[step]), now, int(step)) for step in curve]
        params = [entities.Param(key, value) for key, value in _as_text(run.params).items()]
        run_tags = [entities.RunTag(key, value) for key, value in tags.items()]
        self.client.log_batch(run_id, metrics, params, run_tags, synchronous=True)

    def _log_model(self, run_id: str, run: Run, model: Pyfunc) -> str:
        label = f"{run.name} of {self._tags.get('study', '')}"
        tags = {**self._tags, **run.tags, **_label_tags(label), _DESCRIPTION: run.description}
        # Every logged model is named "model", so that `runs:/RUN_ID/model` finds it.
        model_id = self.client.create_logged_model(
            self.experiment_id, "model", run_id, tags, _as_text(run.params)
        ).model_id
        self._model_ids[run_id] = model_id
        with TemporaryDirectory() as folder:
            write_pyfunc(Path(folder), model, run_id, model_id)
            self.client.log_model_artifacts(model_id, folder)
        self.client.finalize_logged_model(model_id, "READY")
        self.client.log_outputs(run_id, [entities.LoggedModelOutput(model_id, step=0)])
        return model_id

    def _replace_files(self, run: entities.RunInfo, write: Callable[[Path], None]) -> None:
        """Log what `write` puts in a folder, and delete what it put there last time and not now."""
        with TemporaryDirectory() as scratch:
            folder, earlier_paths = Path(scratch), set()
            if any(file.path == _CONTENTS for file in self.client.list_artifacts(run.run_id)):
                self.client.download_artifacts(run.run_id, _CONTENTS, scratch)
                listed = (folder / _CONTENTS).read_text("utf-8").splitlines()
                # Whatever the list says, nothing outside the run's folder is deleted.
                earlier_paths = {path for path in listed if re.fullmatch(r"(\w+/)?\w+\.\w+", path)}
                (folder / _CONTENTS).unlink()
            write(folder)
            paths = {file.relative_to(folder).as_posix() for file in folder.rglob("*.*")}
            (folder / _CONTENTS).write_text("\n".join(sorted(paths)), encoding="utf-8")
            self._delete_files(run, sorted(earlier_paths - paths))
            # Local files are copied directly. The client caches a run's folder, so after a home was
            # copied it would write to the original.
            if target := local_folder(run.artifact_uri):
                shutil.copytree(folder, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
            else:
                self.client.log_artifacts(run.run_id, scratch)

    def _delete_files(self, run: entities.RunInfo, paths: list[str]) -> None:
        try:
            for path in paths:
                mlflow_internals.delete_artifact(run.artifact_uri, self.destination.uri, path)
        except mlflow_internals.UnavailableError as reason:
            warnings.warn(
                f"{reason}, so these files of the study's earlier report stay in its run: "
                f"{', '.join(paths)}. {_CONTENTS} there lists the current ones.",
                stacklevel=2,
            )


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
        source_type="local" if file else "code",
        source=json.dumps({"uri": str(file)} if file else {"tags": {}}),
        schema=json.dumps({"mlflow_colspec": schema.to_dict()}),
        profile=json.dumps({"num_rows": len(table), "num_elements": table.size}),
    )
    return Dataset(dataset, [entities.InputTag("mlflow.data.context", "training")])


def _label_tags(label: str) -> dict[str, str]:
    # A model's source is the only text on MLflow's Models tab that can be changed. The tab takes
    # it for a path, and would show only what follows a slash.
    return {"mlflow.source.name": label.replace("/", "∕"), "mlflow.source.type": "LOCAL"}


def _as_text(values: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value)[:_LONGEST_VALUE] for key, value in values.items()}


def _hash_of(description: str) -> str:
    """A hash of a description, without the line that names the store, which a move rewrites."""
    lines = [line for line in description.splitlines() if not line.startswith(URI_LINE_START)]
    return fingerprint(lines)[:8]


def _open_experiment(client: MlflowClient, base_name: str, artifacts: Path | None) -> str:
    """The id of the experiment of this name, whose files go under `artifacts` if it is new."""
    # A deleted experiment keeps its name, so its successor's name gets a number.
    name, numbers = base_name, itertools.count(2)
    while True:
        found = client.get_experiment_by_name(name)
        if found is None:
            tags = {FORMAT_TAG: str(FORMAT), "mlflow.experimentKind": "custom_model_development"}
            folder_name = re.sub(r"[^A-Za-z0-9-]", "_", name)[:100]
            location = (artifacts / folder_name).as_uri() if artifacts else None
            try:
                return client.create_experiment(name, location, tags)
            except MlflowException:
                found = client.get_experiment_by_name(name)  # another study was quicker
                if found is None:
                    raise
        if found.lifecycle_stage == "active":
            return found.experiment_id
        name = f"{base_name}-{next(numbers)}"
