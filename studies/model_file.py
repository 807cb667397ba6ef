"""Models on disk, without pickle. Only our own classes, arrays and plain values are loaded."""

import pkgutil
import zipfile
from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import skops.io
from sklearn.base import BaseEstimator

from wrf.errors import InputError
from wrf.identity import FORMAT, check_format
from wrf.trees import Trees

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


class _Served:
    """What `mlflow.pyfunc.load_model` wraps. It picks its inputs from a wider table."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def get_raw_model(self) -> Any:
        return self._model

    def predict(self, table: Any, params: dict[str, Any] | None = None) -> Any:
        if not hasattr(self._model, "feature_names_in_"):
            return self._model.predict(pd.DataFrame(table))
        inputs = list(self._model.feature_names_in_)
        if not isinstance(table, pd.DataFrame):
            table = pd.DataFrame(table, columns=None if _names_columns(table) else inputs)
        table = table.rename(columns=lambda name: str(name).strip())
        if absent := [name for name in inputs if name not in table]:
            raise InputError(f"The table needs the column {absent[0]!r}.")
        return self._model.predict(table[inputs])


def _names_columns(table: Any) -> bool:
    """Picking columns by name would fill a misspelt one with empty cells, in silence."""
    return isinstance(table, Mapping) or any(isinstance(row, Mapping) for row in table[:1])


def _load_pyfunc(path: str) -> _Served:
    """MLflow calls this by name."""
    return _Served(load_model(Path(path)))
