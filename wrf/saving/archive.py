"""Models on disk, without pickle. Only our own classes, arrays and plain values are loaded."""

import pkgutil
import zipfile
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import skops.io
from sklearn.base import BaseEstimator

from wrf.errors import InputError
from wrf.forest.trees import Trees
from wrf.identity import FORMAT, check_format

_OUR_PACKAGES = ("wrf.", "studies.")


def save_model(model: Any, path: Path) -> None:
    skops.io.dump(model, path)
    # In the archive's comment, the version can be read before anything is unpacked.
    with zipfile.ZipFile(path, "a") as archive:
        archive.comment = str(FORMAT).encode()


def load_model(path: Path) -> Any:
    try:
        with zipfile.ZipFile(path) as archive:
            version = int(archive.comment)
        check_format(version, "The saved model")
        unknown = skops.io.get_untrusted_types(file=path)
        if foreign := [name for name in unknown if not _is_ours(name)]:
            raise InputError(f"The model in {path} holds {foreign[0]}, which we do not load.")
        return skops.io.load(path, trusted=unknown)
    except InputError:
        raise
    except (OSError, ValueError, KeyError, AttributeError, ImportError, zipfile.BadZipFile):
        raise InputError(
            f"The model in {path} is missing or damaged. Delete its folder and run the study's "
            "command again, which rebuilds it."
        ) from None


def _is_ours(name: str) -> bool:
    if not name.startswith(_OUR_PACKAGES):
        return False
    found = pkgutil.resolve_name(name)
    holds_state = isinstance(found, type) and (
        is_dataclass(found) or issubclass(found, BaseEstimator | Trees)
    )
    return holds_state and found.__module__.startswith(_OUR_PACKAGES)
