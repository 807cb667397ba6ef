"""Writing files for the user without harming any file of their own.

Each folder that we write to holds a list of the files written, with their digests. A file is
replaced only while it still has the digest in that list.
"""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

from wrf.errors import InputError

OUTPUTS_LIST = ".wrf-studies-outputs.json"
"""The list of the files that --output and --chart have written to a folder."""

_DIGESTS = "exported_files"


def write_files(
    listing: Path, files: Mapping[str, bytes], about: Mapping[str, object] | None = None
) -> None:
    """Write `files` by their names within the folder of `listing`, and add them to that list.

    Nothing is written if one of them would replace a user's file. `about` also goes in the list.
    """
    require_replaceable(listing, files)
    for name, content in files.items():
        replace_whole(listing.parent / name, partial(Path.write_bytes, data=content))
    digests = unedited_files(listing) | {name: _digest(content) for name, content in files.items()}
    text = json.dumps({**(about or {}), _DIGESTS: digests}, indent=1)
    replace_whole(listing, lambda draft: draft.write_text(text))


def require_replaceable(listing: Path, files: Mapping[str, bytes]) -> None:
    """Refuse unless each of `files` is absent, empty, unedited, or already has its new content."""
    ours = unedited_files(listing)
    for name, content in files.items():
        path = listing.parent / name
        if name in ours or not (path.exists() or path.is_symlink()):
            continue
        if _digest_of(path) not in (_digest(b""), _digest(content)):
            raise _refusal(path)


def unedited_files(listing: Path) -> dict[str, str]:
    """The digest of each listed file that is still exactly as we wrote it, by the file's name."""
    if not (listing.exists() or listing.is_symlink()):
        return {}
    try:
        digests = dict(json.loads(listing.read_bytes())[_DIGESTS])
        return {name: d for name, d in digests.items() if _digest_of(listing.parent / name) == d}
    except (OSError, ValueError, LookupError, TypeError):
        raise _refusal(listing) from None


def replace_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Let `write` fill a draft of the same name, which takes the place of `path` once complete."""
    path = path.resolve()
    # On Windows, `tempfile` would retry for hours in a folder that is read-only.
    drafts = path.with_name(f".draft-{uuid4().hex}")
    drafts.mkdir()
    try:
        draft = drafts / path.name
        write(draft)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        shutil.rmtree(drafts, ignore_errors=True)


def _digest_of(path: Path) -> str:
    """Empty for a link, a folder or a file that cannot be read, none of which counts as ours."""
    with suppress(OSError):
        if path.is_file() and not path.is_symlink():
            return _digest(path.read_bytes())
    return ""


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _refusal(path: Path) -> InputError:
    return InputError(
        f"This would overwrite {path}, which wrf-studies did not write, or which has been edited "
        "since. Nothing was written. Choose another name, or move that file."
    )
