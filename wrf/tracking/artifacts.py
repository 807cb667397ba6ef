"""Replacing the files of a run that outlives its revisions, and no file of the user's."""

import shutil
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow import MlflowClient
from mlflow.entities import RunInfo

from wrf.tracking import mlflow_internals

_CONTENTS = "contents.txt"


def local_folder(artifact_uri: str) -> Path | None:
    """The folder that a `file:` address names, or None for any other."""
    parts = urlsplit(artifact_uri)
    if parts.scheme != "file":
        return None
    return Path(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path))


def replace_files(client: MlflowClient, run: RunInfo, write: Callable[[Path], None]) -> None:
    """Log what `write` puts in a folder, and delete what it put there last time and not now."""
    with TemporaryDirectory() as aside:
        write(new := Path(aside))
        written = {p.relative_to(new).as_posix() for p in new.rglob("*") if p.is_file()}
        (new / _CONTENTS).write_text("\n".join(sorted(written)), encoding="utf-8")
        # The client remembers a run's folder, and would write to a copied home's original.
        if folder := local_folder(run.artifact_uri):
            for stale in _listed_in(folder / _CONTENTS) - written:
                (folder / stale).unlink(missing_ok=True)
            shutil.copytree(new, folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
        else:
            _delete_from_server(client, run, _listed_on_server(client, run) - written)
            client.log_artifacts(run.run_id, aside)


def _listed_in(contents: Path) -> set[str]:
    lines = contents.read_text("utf-8").splitlines() if contents.exists() else []
    return {line for line in lines if line and not Path(line).anchor and ".." not in line}


def _listed_on_server(client: MlflowClient, run: RunInfo) -> set[str]:
    if all(file.path != _CONTENTS for file in client.list_artifacts(run.run_id)):
        return set()
    with TemporaryDirectory() as aside:
        return _listed_in(Path(client.download_artifacts(run.run_id, _CONTENTS, aside)))


def _delete_from_server(client: MlflowClient, run: RunInfo, stale: set[str]) -> None:
    try:
        for path in stale:
            mlflow_internals.delete_artifact(run.artifact_uri, client.tracking_uri, path)
    except mlflow_internals.UnavailableError as reason:
        warnings.warn(
            f"{reason}, so these files of the study's earlier report stay in its run: "
            f"{', '.join(sorted(stale))}. {_CONTENTS} there lists the current ones.",
            stacklevel=2,
        )
