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

# The keys of MLflow tags. `StudyRuns` explains slots and revisions.
STUDY_ID = "wrf.study_id"
_SLOT_TAG = "wrf.slot"
_REVISION_TAG = "wrf.revision"
_LIVE_TAG = "wrf.live"  # holds the study's id until the run is superseded
_PARENT_TAG = "mlflow.parentRunId"
_DESCRIPTION_TAG = "mlflow.note.content"
_DESCRIPTION_HASH_TAG = "wrf.wording"  # holds a hash of what `describe` last wrote
_MODEL_URI_TAG = "model_uri"  # only a run that logged a model has it

_CONTENTS_FILE = "contents.txt"
"""This artifact lists the files that were logged here, so that no file of the user's is deleted."""
_PATH_INSIDE_RUN = re.compile(r"([\w-]+/)?[\w-]+\.\w+")  # file.suffix or folder/file.suffix
_MAX_PARAM_LENGTH = 6000
"""MLflow's limit on the characters in a parameter's value."""
_RUNS_PER_PAGE = 1000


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
    """Where a study's runs go, and the tags that they all get. It can be pickled."""

    uri: str
    experiment: str
    study_id: str
    tags: Mapping[str, str] = field(default_factory=dict)


class StudyRuns:
    """The runs of one study in one experiment.

    Each run fills a named slot, such as "model/exact". A revision is a hash of what the run's
    results were made from. A run with a new revision or parent supersedes the slot's earlier run,
    which stays in MLflow with the label "superseded".

    The caller must hold the study's lock, so that one process at a time changes its runs.
    """

    def __init__(self, destination: RunDestination) -> None:
        artifact_root = prepare(destination.uri)
        self.destination = destination
        self.client = MlflowClient(destination.uri, registry_uri=destination.uri)
        self.experiment_id = _open_experiment(self.client, destination.experiment, artifact_root)
        self._shared_tags = {**destination.tags, STUDY_ID: destination.study_id}
        self._shared_tags[FORMAT_TAG] = str(FORMAT)
        self._run_by_slot: dict[str, LoggedRun] = {}
        study_filter = f"tags.`{STUDY_ID}` = '{destination.study_id}'"
        models = all_pages(self.client.search_logged_models, [self.experiment_id], study_filter)
        self._model_id_by_run = {model.source_run_id: model.model_id for model in models}
        for run in self.search(study_filter):
            check_format(run.data.tags[FORMAT_TAG], "This study's record in MLflow")
            self._index_existing_run(run)

    def search(self, condition: str) -> list[LoggedRun]:
        """The runs in this experiment, of any study, that meet `condition`."""
        experiments = [self.experiment_id]
        return all_pages(
            self.client.search_runs, experiments, condition, max_results=_RUNS_PER_PAGE
        )

    def run_ids(self) -> set[str]:
        """The ids of the runs that now fill the slots."""
        return {run.info.run_id for run in self._run_by_slot.values()}

    def model_uri(self, run_id: str) -> str:
        """The address of the model that a run logged."""
        return f"models:/{self._model_id_by_run[run_id]}"

    def ensure(self, slot: str, revision: str, parent_id: str | None, run: Run) -> str:
        """The id of the slot's run at this revision, which is logged now if it is not there."""
        earlier_run = self._run_by_slot.get(slot)
        earlier_tags = earlier_run.data.tags if earlier_run else {}
        is_same_revision = earlier_tags.get(_REVISION_TAG) == revision
        if not is_same_revision or earlier_tags.get(_PARENT_TAG) != parent_id:
            tags = {**self._shared_tags, **run.tags, _SLOT_TAG: slot, _REVISION_TAG: revision}
            tags[_LIVE_TAG] = self.destination.study_id
            if parent_id:
                tags[_PARENT_TAG] = parent_id
            if run.description:
                tags[_DESCRIPTION_TAG] = run.description
            new_run = self.client.create_run(self.experiment_id, tags=tags, run_name=run.name)
            self._log_contents(new_run.info.run_id, run, new_tags={})
            if earlier_run:
                self._supersede_slot(slot)
            self.client.set_terminated(new_run.info.run_id)
            self._run_by_slot[slot] = new_run
        return self._run_by_slot[slot].info.run_id

    def add(self, slot: str, run: Run) -> None:
        """Log the values and files of `run` into the run that already fills the slot."""
        info = self._run_by_slot[slot].info
        new_points = {}
        for key, curve in run.curves.items():
            history = self.client.get_metric_history(info.run_id, key)
            logged_points = {(metric.step, metric.value) for metric in history}
            new_points[key] = dict(point for point in curve.items() if point not in logged_points)
        without_files = replace(run, curves=new_points, write_artifacts=None)
        self._log_contents(info.run_id, without_files, dict(run.tags))
        if run.write_artifacts:
            self._replace_files(info, run.write_artifacts)

    def supersede(self, slot_prefix: str, revision: str | None = None) -> None:
        """Supersede each run whose slot starts with `slot_prefix`, unless it has `revision`."""
        for slot, run in list(self._run_by_slot.items()):
            if slot.startswith(slot_prefix) and run.data.tags[_REVISION_TAG] != revision:
                self._supersede_slot(slot)

    def relabel(self, run: LoggedRun, label: str | None, tags: Mapping[str, str]) -> None:
        """Put `label` before a run's name, in place of any earlier one, and set its `tags`.

        A label must be one of the four words below, or it cannot be removed later. It goes in the
        name because MLflow's default pages show no tags.
        """
        name = re.sub(r"^(superseded|current|earlier|best): ", "", run.info.run_name)
        self.set_tags(run, {**tags, "mlflow.runName": f"{label}: {name}" if label else name})

    def set_tags(self, run: LoggedRun, tags: Mapping[str, str]) -> None:
        changed = [entities.RunTag(k, v) for k, v in tags.items() if run.data.tags.get(k) != v]
        if changed:
            self.client.log_batch(run.info.run_id, tags=changed, synchronous=True)

    def label_model(self, run: LoggedRun, caption: str, tags: Mapping[str, str]) -> None:
        """Show `caption` beside a run's logged model, if it has one, and set the model's `tags`."""
        if _MODEL_URI_TAG not in run.data.tags:
            return
        model_id = run.data.tags[_MODEL_URI_TAG].removeprefix("models:/")
        try:
            self.client.get_logged_model(model_id)
        except MlflowException as failure:
            if failure.error_code == "RESOURCE_DOES_NOT_EXIST":  # the user deleted it
                return
            raise
        self.client.set_logged_model_tags(model_id, {**tags, **_caption_tags(caption)})

    def describe(self, run_id: str, description: str, replaces: str) -> None:
        """Set a run's description, unless the user has written their own.

        An existing description is replaced only if this method wrote it, or if it equals
        `replaces`: a standard text that was logged by other means.
        """
        run = self.client.get_run(run_id)
        existing = run.data.tags.get(_DESCRIPTION_TAG, "")
        is_unedited = _hash_of(existing) == run.data.tags.get(_DESCRIPTION_HASH_TAG)
        if is_unedited or existing in ("", replaces):
            tags = {_DESCRIPTION_TAG: description, _DESCRIPTION_HASH_TAG: _hash_of(description)}
            self.set_tags(run, tags)

    def _index_existing_run(self, run: LoggedRun) -> None:
        """Note the slot that an existing run fills, or delete the run if it is incomplete."""
        run_id, tags = run.info.run_id, run.data.tags
        if not run.info.end_time:
            # Its logging was interrupted. A run that the user reopened still has an end time.
            if run_id in self._model_id_by_run:
                self.client.delete_logged_model(self._model_id_by_run.pop(run_id))
            self.client.delete_run(run_id)
        elif "superseded" not in tags:
            self._run_by_slot[tags[_SLOT_TAG]] = run
            was_model_deleted = _MODEL_URI_TAG in tags and run_id not in self._model_id_by_run
            if was_model_deleted:
                self._supersede_slot(tags[_SLOT_TAG])

    def _supersede_slot(self, slot: str) -> None:
        """Mark the slot's run and its model as superseded, and leave the slot empty."""
        run = self.client.get_run(self._run_by_slot.pop(slot).info.run_id)
        tags = {"superseded": "true", _LIVE_TAG: "false"}
        if "chosen" in run.data.tags:
            # It is a model's run. "chosen" and "answering" say whether the study chose the model
            # and answers with it. "mark" gives its standing in words.
            tags |= {"chosen": "false", "answering": "false", "mark": "superseded"}
        self.label_model(run, f"superseded: {run.info.run_name}", tags | {"current": "false"})
        self.relabel(run, "superseded", tags)

    def _log_contents(self, run_id: str, run: Run, new_tags: dict[str, str]) -> None:
        """Log the dataset, model, files, metrics and params of `run`, and set `new_tags`."""
        model_id = None
        if run.dataset:
            self.client.log_inputs(run_id, [run.dataset])
        if run.model:
            model_id = self._log_model(run_id, run, run.model)
            new_tags = new_tags | {_MODEL_URI_TAG: self.model_uri(run_id)}
        if run.write_artifacts:
            with TemporaryDirectory() as folder:
                run.write_artifacts(Path(folder))
                self.client.log_artifacts(run_id, folder)
        now_ms = int(time.time() * 1000)
        metrics = [
            entities.Metric(key, float(value), now_ms, 0, model_id=model_id)
            for key, value in run.metrics.items()
        ]
        for key, curve in run.curves.items():
            for step, value in curve.items():
                metrics.append(entities.Metric(key, float(value), now_ms, int(step)))
        params = [entities.Param(key, value) for key, value in _as_text(run.params).items()]
        run_tags = [entities.RunTag(key, value) for key, value in new_tags.items()]
        self.client.log_batch(run_id, metrics, params, run_tags, synchronous=True)

    def _log_model(self, run_id: str, run: Run, model: Pyfunc) -> str:
        caption = f"{run.name} of {self._shared_tags.get('study', '')}"
        tags = {**self._shared_tags, **run.tags, **_caption_tags(caption)}
        tags[_DESCRIPTION_TAG] = run.description
        # Every logged model is named "model", so that `runs:/RUN_ID/model` finds it.
        model_id = self.client.create_logged_model(
            self.experiment_id, "model", run_id, tags, _as_text(run.params)
        ).model_id
        self._model_id_by_run[run_id] = model_id
        with TemporaryDirectory() as folder:
            write_pyfunc(Path(folder), model, run_id, model_id)
            self.client.log_model_artifacts(model_id, folder)
        self.client.finalize_logged_model(model_id, "READY")
        self.client.log_outputs(run_id, [entities.LoggedModelOutput(model_id, step=0)])
        return model_id

    def _replace_files(self, info: entities.RunInfo, write: Callable[[Path], None]) -> None:
        """Log the files that `write` makes, and delete those that only the previous call logged."""
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            earlier_paths = set()
            if any(file.path == _CONTENTS_FILE for file in self.client.list_artifacts(info.run_id)):
                self.client.download_artifacts(info.run_id, _CONTENTS_FILE, scratch)
                listed_paths = (folder / _CONTENTS_FILE).read_text("utf-8").splitlines()
                # Whatever the list says, nothing outside the run's folder is deleted.
                earlier_paths = set(filter(_PATH_INSIDE_RUN.fullmatch, listed_paths))
                (folder / _CONTENTS_FILE).unlink()
            write(folder)
            paths = {file.relative_to(folder).as_posix() for file in folder.rglob("*.*")}
            (folder / _CONTENTS_FILE).write_text("\n".join(sorted(paths)), encoding="utf-8")
            self._delete_files(info, sorted(earlier_paths - paths))
            # Local files are copied directly. The client caches a run's folder, so it would write
            # to the old folder if the database has been moved or copied since.
            if run_folder := local_folder(info.artifact_uri):
                shutil.copytree(
                    folder, run_folder, copy_function=shutil.copyfile, dirs_exist_ok=True
                )
            else:
                self.client.log_artifacts(info.run_id, scratch)

    def _delete_files(self, info: entities.RunInfo, paths: list[str]) -> None:
        try:
            for path in paths:
                mlflow_internals.delete_artifact(info.artifact_uri, self.destination.uri, path)
        except mlflow_internals.UnavailableError as reason:
            warnings.warn(
                f"{reason}, so these files of the study's earlier report stay in its run: "
                f"{', '.join(paths)}. {_CONTENTS_FILE} there lists the current ones.",
                stacklevel=2,
            )


def live_runs(study_id: str) -> str:
    """The search condition for a study's runs that have not been superseded."""
    return f"tags.`{_LIVE_TAG}` = '{study_id}'"


def describe_dataset(name: str, digest: str, table: pd.DataFrame, file: Path | None) -> Dataset:
    """The name, columns and size of `table`, and its `file` if it has one. No row is stored."""
    is_float = {str(column): dtype.kind == "f" for column, dtype in table.dtypes.items()}
    schema = Schema([ColSpec("double" if is_float[key] else "string", key) for key in is_float])
    dataset = entities.Dataset(
        name,
        digest,
        source_type="local" if file else "code",
        source=json.dumps({"uri": str(file)} if file else {"tags": {}}),
        schema=json.dumps({"mlflow_colspec": schema.to_dict()}),
        profile=json.dumps({"num_rows": len(table), "num_elements": table.size}),
    )
    return Dataset(dataset, [entities.InputTag("mlflow.data.context", "training")])


def _caption_tags(caption: str) -> dict[str, str]:
    # A model's source is the only text on MLflow's Models tab that can be changed. The tab takes
    # it for a path, and would show only what follows a slash, so a look-alike replaces each slash.
    return {"mlflow.source.name": caption.replace("/", "∕"), "mlflow.source.type": "LOCAL"}


def _as_text(values: Mapping[str, object]) -> dict[str, str]:
    return {key: str(value)[:_MAX_PARAM_LENGTH] for key, value in values.items()}


def _hash_of(description: str) -> str:
    """A hash of a description, without its tracking URI, which changes if the database moves."""
    lines = [line for line in description.splitlines() if not line.startswith(URI_LINE_START)]
    return fingerprint(lines)[:8]


def _open_experiment(client: MlflowClient, base_name: str, artifact_root: Path | None) -> str:
    """The id of the experiment of this name. A new one keeps its files under `artifact_root`."""
    # A deleted experiment keeps its name, so its successor's name gets a number.
    name = base_name
    suffixes = itertools.count(2)
    while True:
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            tags = {FORMAT_TAG: str(FORMAT), "mlflow.experimentKind": "custom_model_development"}
            folder_name = re.sub(r"[^A-Za-z0-9-]", "_", name)[:100]
            location = (artifact_root / folder_name).as_uri() if artifact_root else None
            try:
                return client.create_experiment(name, location, tags)
            except MlflowException:
                experiment = client.get_experiment_by_name(name)  # another process just made it
                if experiment is None:
                    raise
        if experiment.lifecycle_stage == "active":
            return experiment.experiment_id
        name = f"{base_name}-{next(suffixes)}"
