"""Models and records on disk: a zip file of a JSON manifest and NumPy arrays, with no pickle."""

import json
import zipfile
import zlib
from pathlib import Path
from typing import Any

from wrf.errors import InputError
from wrf.identity import FORMAT, check_format
from wrf.saving import legacy as format1
from wrf.saving import manifest

_MANIFEST = "manifest.json"
_COMPRESSION = 3  # trees shrink to a quarter; higher levels take twice as long for a tenth more
_SIGNS_OF_DAMAGE = (
    *(OSError, EOFError, zipfile.BadZipFile, zlib.error),
    *(ValueError, LookupError, TypeError, AttributeError, RuntimeError),
)


def save_model(model: object, path: Path) -> None:
    """Write `model`, or any other value made of tagged classes, to `path`."""
    with zipfile.ZipFile(path, "w") as archive:

        def store(name: str, content: bytes | str) -> None:
            undated = zipfile.ZipInfo(name)  # equal models, equal files
            archive.writestr(undated, content, zipfile.ZIP_DEFLATED, _COMPRESSION)

        def attach(content: bytes, suffix: str) -> str:
            name = f"{len(archive.filelist)}{suffix}"
            store(name, content)
            return name

        text = json.dumps(manifest.encode(model, attach), allow_nan=False)
        store(_MANIFEST, text)
        # In the archive's comment, the version can be read before anything is unpacked.
        archive.comment = str(FORMAT).encode()


def load_model(path: Path) -> Any:
    """What was saved at `path`, by this release or an earlier one."""
    try:
        with zipfile.ZipFile(path) as archive:
            version = int(archive.comment)
            check_format(version, "The saved model")
            if version == 1:
                return format1.decode(json.loads(archive.read(format1.SCHEMA)), archive.read)
            return manifest.decode(json.loads(archive.read(_MANIFEST)), archive.read)
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as damage:
        raise InputError(
            f"{path} is missing or damaged. Run the study's command again, which rebuilds it."
        ) from damage
