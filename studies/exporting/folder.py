"""Filling a folder without harm to anything in it that an earlier export did not write."""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from studies.store.files import replace_whole
from wrf.errors import InputError

CONTENTS = "export.json"
"""Says what was exported, with a digest of each file, by which a later export knows its own."""

_DIGESTS = "exported_files"
_OUR_NAMES = re.compile(r"((tables|figures)/)?\w+\.(csv|tex|pdf|svg)")


def fill(folder: Path, files: Mapping[str, bytes], about: Mapping[str, object]) -> None:
    """Write `files`, by their names within `folder`, and remove what only an earlier export had."""
    untouched = _untouched(folder)
    digests = {name: _digest(content) for name, content in files.items()}
    # A file that already holds the new content is what an export that was cut short left behind.
    theirs = [
        name
        for name in files
        if _exists(folder / name)
        and name not in untouched
        and not _holds(folder / name, digests[name])
    ]
    if theirs:
        raise _refusal(folder / theirs[0], len(theirs) - 1)
    for name in untouched - set(files):
        (folder / name).unlink()
    contents = json.dumps({**about, _DIGESTS: digests}, indent=1).encode()
    for name, content in {**files, CONTENTS: contents}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        replace_whole(folder / name, partial(Path.write_bytes, data=content))


def _untouched(folder: Path) -> set[str]:
    """The files that are still as an earlier export wrote them."""
    if not _exists(folder / CONTENTS):
        return set()
    try:
        digests = dict(json.loads((folder / CONTENTS).read_bytes())[_DIGESTS])
    except (OSError, ValueError, LookupError, TypeError):
        raise _refusal(folder / CONTENTS, 0) from None
    return {
        name
        for name, digest in digests.items()
        if _OUR_NAMES.fullmatch(str(name)) and _holds(folder / name, digest)
    }


def _exists(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def _holds(path: Path, digest: str) -> bool:
    return path.is_file() and not path.is_symlink() and _digest(path.read_bytes()) == digest


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _refusal(path: Path, others: int) -> InputError:
    more = f" (and {others} more)" if others else ""
    return InputError(
        f"The export would overwrite {path}{more}, which no export wrote, or which has been edited "
        "since. Nothing was written. Choose another folder, or move that file."
    )
