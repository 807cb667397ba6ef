"""The loader that MLflow's models name. It stays at this path for those already logged."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from studies import backfill, ppv  # noqa: F401  (they register the tags of their models)
from wrf.errors import InputError
from wrf.saving.archive import load_model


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
