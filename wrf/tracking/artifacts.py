"""Replacing the files of a run that outlives its revisions, and no file of the user's."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from wrf.tracking.mlflow_internals import ArtifactRepository

_CONTENTS = "contents.txt"


def replace_files(files: ArtifactRepository, write: Callable[[Path], None]) -> None:
    """Log what `write` puts in a folder, and delete what it put there last time and not now."""
    with TemporaryDirectory() as aside:
        folder = Path(aside)
        earlier = _listed(files, folder)
        (folder / _CONTENTS).unlink(missing_ok=True)
        write(folder)
        written = {p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file()}
        for stale in earlier - written:
            files.delete_artifacts(stale)
        (folder / _CONTENTS).write_text("\n".join(sorted(written)), encoding="utf-8")
        files.log_artifacts(aside)


def _listed(files: ArtifactRepository, folder: Path) -> set[str]:
    if all(file.path != _CONTENTS for file in files.list_artifacts(None)):
        return set()
    contents = Path(files.download_artifacts(_CONTENTS, str(folder)))
    return set(filter(None, contents.read_text("utf-8").splitlines()))
