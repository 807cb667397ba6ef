"""Writing a file whole or not at all."""

import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory


def replace_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Let `write` fill a draft of the same name, which takes the place of `path` once complete."""
    path = path.resolve()
    with TemporaryDirectory(prefix=".draft-", dir=path.parent) as aside:
        draft = Path(aside, path.name)
        write(draft)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
