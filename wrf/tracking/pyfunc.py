"""A saved model as a folder that MLflow can load, install and serve."""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, lru_cache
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
_DATA = "data/model.zip"  # on Windows, MLflow would write a backslash, which Linux cannot follow
_TYPES = {float: "double", int: "long", str: "string", bool: "boolean"}


@dataclass(frozen=True)
class Parameter:
    """A setting that goes with a request."""

    kind: type
    default: object = None


@dataclass(frozen=True, eq=False)
class Interface:
    """What MLflow must know to call a model. Many models may share one."""

    loader: str
    """The module whose `_load_pyfunc` opens the model's file."""
    example: pd.DataFrame
    outputs: Mapping[str, type]
    any_columns: bool = False
    """Whether the model reads a table's headings itself. MLflow drops the columns that a signature
    does not list, so such a model lists none."""
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)
    """For the loader."""
    with_wheel: bool = False
    """Whether it carries our code, and so can be installed where this package is not."""


@dataclass(frozen=True)
class Pyfunc:
    """A model, as MLflow logs it."""

    save: Callable[[Path], object]
    """Writes the model to a file."""
    interface: Interface


def write_pyfunc(folder: Path, model: Pyfunc, run_id: str, model_id: str) -> None:
    """Write `model` into `folder`."""
    shared, files = _without_a_model(model.interface)
    for name, content in {**files, _DATA: b""}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    model.save(folder / _DATA)
    own = deepcopy(shared)
    own.run_id, own.model_id, own.model_uuid = run_id, model_id, uuid.uuid4().hex
    own.model_size_bytes = (folder / _DATA).stat().st_size
    own.flavors[mlflow.pyfunc.FLAVOR_NAME][mlflow.pyfunc.DATA] = _DATA
    own.save(folder / "MLmodel")


@lru_cache(maxsize=1)
def _without_a_model(interface: Interface) -> tuple[Model, dict[str, bytes]]:
    """The description and the files that models share. MLflow is slow to check them."""
    wheels = {}
    if interface.with_wheel:
        name, wheel = own_wheel()
        wheels[f"wheels/{name}"] = wheel
    with TemporaryDirectory() as aside:
        mlflow.pyfunc.save_model(
            aside,
            loader_module=interface.loader,
            mlflow_model=(described := Model()),
            signature=_signature(interface),
            input_example=interface.example,
            model_config=dict(interface.settings) or None,
            pip_requirements=[*wheels, *_pins()],
        )
        files = {path.name: path.read_bytes() for path in Path(aside).iterdir() if path.is_file()}
    return described, files | wheels


@cache
def _pins() -> list[str]:
    return [f"{package}=={version(package)}" for package in _PINNED]


def _signature(model: Interface) -> ModelSignature:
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
