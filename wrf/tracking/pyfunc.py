"""A saved model as a folder that MLflow can load, install and serve."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from wrf.errors import InputError
from wrf.tracking.wheel import own_wheel

# The wheel asks for the rest. These could change a number, or the way that it is served.
_PINNED = ("mlflow", "scikit-learn", "numpy", "pandas", "scipy")
_TYPES = {float: "double", int: "long", str: "string", bool: "boolean"}


@dataclass(frozen=True)
class Parameter:
    """A setting that goes with a request."""

    kind: type
    default: object = None


@dataclass(frozen=True)
class Pyfunc:
    """A model, with what MLflow must know to call it."""

    name: str
    save: Callable[[Path], object]
    """Writes the model to a file."""
    loader: str
    """The module whose `_load_pyfunc` opens that file."""
    example: pd.DataFrame
    outputs: Mapping[str, type]
    any_columns: bool = False
    """Whether the model reads a table's headings itself. MLflow drops the columns that a signature
    does not list, so such a model lists none."""
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    """For the loader."""


def write_pyfunc(folder: Path, model: Pyfunc, run_id: str, model_id: str) -> None:
    """Write `model` into `folder`, with a wheel of our code among its requirements."""
    wheel_name, wheel = own_wheel()
    pins = [f"{package}=={version(package)}" for package in _PINNED]
    with TemporaryDirectory() as aside:
        model.save(file := Path(aside, "model.zip"))
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=model.loader,
            data_path=str(file),
            mlflow_model=Model(run_id=run_id, model_id=model_id),
            signature=_signature(model),
            input_example=model.example,
            model_config=dict(model.settings) or None,
            pip_requirements=[f"wheels/{wheel_name}", *pins],
        )
    (folder / "wheels").mkdir()
    (folder / "wheels" / wheel_name).write_bytes(wheel)


def _signature(model: Pyfunc) -> ModelSignature:
    # A column of doubles would refuse whole numbers, and one of integers the others.
    inputs = Schema([ColSpec(AnyType(), name) for name in model.example])
    outputs = Schema([ColSpec(_TYPES[kind], name) for name, kind in model.outputs.items()])
    parameters = [ParamSpec(k, _TYPES[p.kind], p.default) for k, p in model.parameters.items()]
    signature = ModelSignature(None if model.any_columns else inputs, outputs)
    if parameters:
        signature.params = ParamSchema(parameters)
    return signature


class RequestError(MlflowException, InputError):
    """A mistake in a request. MLflow's server passes on the message of its own errors only."""


@contextmanager
def explaining_mistakes() -> Iterator[None]:
    """Let the message of an `InputError` reach whoever sent the request."""
    try:
        yield
    except InputError as mistake:
        raise RequestError.invalid_parameter_value(str(mistake)) from None
