"""Writes output files, without overwriting any file that the user made or edited.

A folder of outputs holds a *listing*: a JSON file with the digest of each file written. A file
without its listed digest is the user's, unless it is empty or already has the new content.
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
"""The name of the listing of the files that --output and --chart have written to a folder."""

_DIGESTS_KEY = "exported_files"


def write_files(
    listing: Path, files: Mapping[str, bytes], metadata: Mapping[str, object] | None = None
) -> None:
    """Write `files` by their names within the folder of `listing`, and add them to the listing.

    Nothing is written if any would replace a user's file. `metadata` is stored in the listing too.
    """
    require_replaceable(listing, files)
    for name, content in files.items():
        replace_whole(listing.parent / name, partial(Path.write_bytes, data=content))
    digests = unedited_files(listing) | {name: _digest(content) for name, content in files.items()}
    text = json.dumps({**(metadata or {}), _DIGESTS_KEY: digests}, indent=1)
    replace_whole(listing, lambda draft: draft.write_text(text))


def require_replaceable(listing: Path, files: Mapping[str, bytes]) -> None:
    """Refuse unless each of `files` is absent, empty, unedited, or already has its new content."""
    unedited = unedited_files(listing)
    for name, content in files.items():
        path = listing.parent / name
        if name in unedited or not (path.exists() or path.is_symlink()):
            continue
        if _digest_of(path) not in (_digest(b""), _digest(content)):
            raise _refusal(path)


def unedited_files(listing: Path) -> dict[str, str]:
    """The digest of each listed file that is still exactly as we wrote it, by the file's name."""
    if not (listing.exists() or listing.is_symlink()):
        return {}
    try:
        digests = dict(json.loads(listing.read_bytes())[_DIGESTS_KEY])
        names = [name for name in digests if _digest_of(listing.parent / name) == digests[name]]
        return {name: digests[name] for name in names}
    except (OSError, ValueError, LookupError, TypeError):
        raise _refusal(listing) from None


def replace_whole(path: Path, write: Callable[[Path], object]) -> None:
    """Replace `path` atomically: `write` fills a draft, which is then renamed to `path`."""
    path = path.resolve()
    # `tempfile` is avoided: on Windows, it would retry for hours in a read-only folder.
    draft_folder = path.with_name(f".draft-{uuid4().hex}")
    draft_folder.mkdir()
    try:
        draft = draft_folder / path.name
        write(draft)
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        shutil.rmtree(draft_folder, ignore_errors=True)


def _digest_of(path: Path) -> str:
    """The file's digest. It is empty for a link, a folder or a file that cannot be read."""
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
