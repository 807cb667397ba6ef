"""Writing a file whole or not at all."""

import shutil
from collections.abc import Callable
from pathlib import Path
from uuid import uuid4


def replace_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Let `write` fill a draft of the same name, which takes the place of `path` once complete."""
    path = path.resolve()
    # On Windows, `tempfile` would retry for hours in a folder that is read-only.
    aside = path.with_name(f".draft-{uuid4().hex}")
    aside.mkdir()
    try:
        draft = aside / path.name
        write(draft)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        shutil.rmtree(aside, ignore_errors=True)
