"""How a model logged to MLflow answers a request, and the parameters that a request may carry."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from studies.answers.rows import predict_planned
from studies.records.layout import Layout
from studies.spec.study import Predictor, Study
from wrf.errors import InputError
from wrf.tables.reading import FIRST_LINE
from wrf.tracking.models import explaining_mistakes
from wrf.typing import Floats

Table: TypeAlias = pd.DataFrame | Mapping[str, ArrayLike] | list[object] | np.ndarray

_DEFAULT_CONFIDENCE = 0.95
_TYPE_BY_CLICK_NAME = {"float": float, "integer": int, "boolean": bool}


def request_parameters(study: Study, predictor: Predictor) -> dict[str, tuple[type, object]]:
    """The type and default of each option that the `predict` command passes to `predictor`.

    A default of None means that the option is not passed. MLflow allows a parameter only one type,
    so an option that takes a number or a word, such as `limit`, is declared as text.
    """
    parameters: dict[str, tuple[type, object]] = {"confidence": (float, _DEFAULT_CONFIDENCE)}
    accepted_names = set(inspect.signature(predictor.predict).parameters) - set(parameters)
    predict_commands = [command for command in study.commands if command.name == "predict"]
    options = [option for command in predict_commands for option in command.params]
    for option in options:
        if option.name in accepted_names:
            parameters[option.name] = (_TYPE_BY_CLICK_NAME.get(option.type.name, str), None)
    return parameters


@dataclass(frozen=True)
class ServedPredictor:
    """A study's final model, with its bound. It answers as the `predict` command does."""

    predictor: Predictor
    layout: Layout

    def get_raw_model(self) -> Predictor:
        """What MLflow's `get_raw_model` gives the user."""
        return self.predictor

    def predict(self, table: Table, params: Mapping[str, object] | None = None) -> pd.DataFrame:
        """The command's columns for each row of `table`, and two more that are alike in all rows.

        `notes` holds the command's messages. `based_on` holds the study's title and its warnings,
        if the model carries them.
        """
        with explaining_mistakes():
            rows = _as_frame(table)
            options = {name: value for name, value in (params or {}).items() if value is not None}
            confidence = options.pop("confidence", _DEFAULT_CONFIDENCE)
            assert isinstance(confidence, float)
            result = predict_planned(self.predictor, self.layout, rows, confidence, options)
        # The rows were numbered as if they were a file's lines. Restore the request's index.
        answer = result.answer.set_axis(rows.index[result.planned.lines - FIRST_LINE])
        provenance = getattr(self.predictor, "provenance", None)
        based_on = provenance.sentences if provenance else []
        notes = list(result.notes)
        # Warn a caller who sent the confidence as a column. It is one value for all rows.
        if "confidence" in rows and "confidence" not in self.predictor.schema.inputs:
            notes.insert(0, "The column 'confidence' is not used. Put it in the request's params.")
        answer["notes"] = " ".join(text for text in notes if text not in based_on)
        if based_on:
            answer["based_on"] = " ".join(based_on)
        for name in answer.columns[answer.isna().any()]:  # JSON has no NaN
            answer[name] = answer[name].astype(object).where(answer[name].notna(), None)
        return answer

    def default_columns(self, example: pd.DataFrame) -> dict[str, type]:
        """The name and type of each column that a request without parameters gets."""
        try:
            answer = self.predict(example)
        except InputError:  # too few records for a bound at the default confidence
            return {"prediction": float, "outside": bool, "notes": str}
        type_by_dtype_kind = {"f": float, "b": bool}
        return {
            name: type_by_dtype_kind.get(dtype.kind, str) for name, dtype in answer.dtypes.items()
        }


@dataclass(frozen=True)
class ServedEstimator:
    """One of the compared models, which has no bound. It ignores columns that are not inputs."""

    estimator: BaseEstimator

    def get_raw_model(self) -> BaseEstimator:
        """What MLflow's `get_raw_model` gives the user."""
        return self.estimator

    def predict(self, table: Table, params: Mapping[str, object] | None = None) -> Floats:
        """A prediction for each row of `table`. MLflow passes `params`, which are ignored."""
        with explaining_mistakes():
            rows = _as_frame(table).rename(columns=lambda name: str(name).strip())
            inputs = list(getattr(self.estimator, "feature_names_in_", rows))
            if list(rows) == [str(index) for index in range(len(inputs))]:  # an unnamed array
                rows.columns = pd.Index(inputs)
            if missing_inputs := [name for name in inputs if name not in rows]:
                raise InputError(f"The table needs the column {missing_inputs[0]!r}.")
            return self.estimator.predict(rows[inputs])


def _as_frame(table: Table) -> pd.DataFrame:
    if isinstance(table, Mapping):
        # A request for one row may give scalars in place of lists.
        return pd.DataFrame({name: np.atleast_1d(cells) for name, cells in table.items()})
    return pd.DataFrame(table)
