"""Logged models, which MLflow can load, install and serve, and each site's registered model.

A site is one mine, quarry or plant. No package index has wrf-studies, so a study's final model
carries this package as a wheel.
"""

import base64
import hashlib
import io
import json
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib.metadata import distribution, version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.pyfunc
import pandas as pd
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from wrf.errors import InputError
from wrf.tracking.database import all_pages

_SITE_TAG = "wrf.site"  # A registered model's tag, which holds its site's id.

_DISTRIBUTION = "wrf-studies"
_PACKAGES = ("wrf", "studies")
_SOURCE_SUFFIXES = (".py", ".pyi", ".typed", ".jinja", ".css", ".csv")
_WEB_APP_FOLDER = "studies/app/"  # left out of the wheel, since no model needs it
_WHEEL_METADATA = (
    f"Wheel-Version: 1.0\nGenerator: {_DISTRIBUTION}\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
)
# Other versions of these packages could change a number, or the way that it is served.
_PINNED_PACKAGES = ("mlflow", "scikit-learn", "numpy", "pandas", "scipy")
# We put this path in the metadata ourselves. On Windows, MLflow's backslash would fail on Linux.
_MODEL_FILE = "data/model.zip"
_MLFLOW_TYPES = {float: "double", int: "long", str: "string", bool: "boolean"}


@dataclass(frozen=True, eq=False)
class Interface:
    """What MLflow must know to call a model. Many models may share one."""

    loader: str
    """The module whose `_load_pyfunc` opens the model's file."""
    example: pd.DataFrame
    """An example of the model's input."""
    outputs: Mapping[str, type]
    """The type of each column that the model returns."""
    accepts_any_columns: bool = False
    """Whether the model reads a table's headings itself. MLflow drops the columns that a signature
    does not list, so such a model lists none."""
    parameters: Mapping[str, tuple[type, object]] = field(default_factory=dict)
    """The type and the default of each option that a request may carry."""
    loader_config: Mapping[str, str] = field(default_factory=dict)
    """Settings that MLflow passes to `_load_pyfunc` as `model_config`."""
    with_wheel: bool = False
    """Whether the model carries this package, so that it runs where the package is missing."""


@dataclass(frozen=True)
class Pyfunc:
    """A model to log in MLflow's generic format for Python, which MLflow calls pyfunc."""

    save: Callable[[Path], object]
    """Writes the model to a file."""
    interface: Interface


def write_pyfunc(folder: Path, model: Pyfunc, run_id: str, model_id: str) -> None:
    """Write `model` into `folder`, in the layout of MLflow's pyfunc flavour."""
    shared_metadata, files = _shared_files(model.interface)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / _MODEL_FILE).parent.mkdir(exist_ok=True)
    model.save(folder / _MODEL_FILE)
    metadata = deepcopy(shared_metadata)
    metadata.run_id, metadata.model_id, metadata.model_uuid = run_id, model_id, uuid.uuid4().hex
    metadata.model_size_bytes = (folder / _MODEL_FILE).stat().st_size
    metadata.flavors[mlflow.pyfunc.FLAVOR_NAME][mlflow.pyfunc.DATA] = _MODEL_FILE
    metadata.save(folder / "MLmodel")


def registered_name(client: MlflowClient, site_id: str) -> str | None:
    """The name of the site's registered model, which the user may have changed."""
    models = client.search_registered_models(f"tags.`{_SITE_TAG}` = '{site_id}'", max_results=1)
    return models[0].name if models else None


def register_site(client: MlflowClient, site_id: str, name: str, description: str) -> None:
    """Make the site's registered model, unless another study has just done so."""
    try:
        client.create_registered_model(name, {_SITE_TAG: site_id}, description)
    except MlflowException:
        if registered_name(client, site_id) is None:
            raise


def set_alias(
    client: MlflowClient, name: str, alias: str, model_uri: str, description: str
) -> None:
    """Point an alias of the registered model `name` at a logged model.

    The logged model becomes a version, with this `description`, unless one from its run exists.
    """
    model = client.get_logged_model(model_uri.removeprefix("models:/"))
    run_id, model_id = model.source_run_id, model.model_id
    versions = all_pages(client.search_model_versions, f"run_id = '{run_id}'")
    version_number = next((each.version for each in versions if each.name == name), None)
    if version_number is None:
        # The source is a path, since MLflow would look `models:/ID` up in its default store.
        source, tags = model.artifact_location, {"study": model.tags["study"]}
        version_number = client.create_model_version(
            name, source, run_id, tags, description=description, model_id=model_id
        ).version
        # The logged model's page reads this tag, which MLflow sets only when it runs as a server.
        registration = json.dumps([{"name": name, "version": version_number}])
        client.set_logged_model_tags(model_id, {"mlflow.modelVersions": registration})
    client.set_registered_model_alias(name, alias, version_number)


class RequestError(MlflowException, InputError):
    """A mistake in a request. MLflow's server shows a message only for an `MlflowException`."""


@contextmanager
def explaining_mistakes() -> Iterator[None]:
    """Let the message of an `InputError` reach whoever sent the request."""
    try:
        yield
    except InputError as mistake:
        raise RequestError.invalid_parameter_value(str(mistake)) from None


@lru_cache(maxsize=1)
def _shared_files(interface: Interface) -> tuple[Model, dict[str, bytes]]:
    """The metadata and files that an interface's models share. MLflow is slow to write them."""
    wheels = {}
    if interface.with_wheel:
        name, wheel = _package_wheel()
        wheels[f"wheels/{name}"] = wheel
    pins = [f"{package}=={version(package)}" for package in _PINNED_PACKAGES]
    metadata = Model()
    with TemporaryDirectory() as folder:
        mlflow.pyfunc.save_model(
            folder,
            loader_module=interface.loader,
            mlflow_model=metadata,
            signature=_signature(interface),
            input_example=interface.example,
            model_config=dict(interface.loader_config) or None,
            pip_requirements=[*wheels, *pins],
        )
        files = {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}
    return metadata, files | wheels


def _signature(interface: Interface) -> ModelSignature:
    # Inputs may be of any type, or MLflow would refuse integers for a double, and the reverse.
    inputs = Schema([ColSpec(AnyType(), name) for name in interface.example])
    output_types = {name: _MLFLOW_TYPES[kind] for name, kind in interface.outputs.items()}
    outputs = Schema([ColSpec(kind, name) for name, kind in output_types.items()])
    signature = ModelSignature(None if interface.accepts_any_columns else inputs, outputs)
    parameters = [
        ParamSpec(name, _MLFLOW_TYPES[kind], default)
        for name, (kind, default) in interface.parameters.items()
    ]
    if parameters:
        signature.params = ParamSchema(parameters)
    return signature


@cache
def _package_wheel() -> tuple[str, bytes]:
    """The file name and the content of a wheel of the code that is running."""
    installed = distribution(_DISTRIBUTION)
    stem = f"{_DISTRIBUTION.replace('-', '_')}-{installed.version}"
    root = Path(__file__).parents[2]
    files = {
        path.relative_to(root).as_posix(): path.read_bytes()
        for package in _PACKAGES
        for path in sorted((root / package).rglob("*"))
        if path.suffix in _SOURCE_SUFFIXES and not path.is_relative_to(root / _WEB_APP_FOLDER)
    }
    files[f"{stem}.dist-info/METADATA"] = (installed.read_text("METADATA") or "").encode()
    files[f"{stem}.dist-info/WHEEL"] = _WHEEL_METADATA.encode()
    record_path = f"{stem}.dist-info/RECORD"
    lines = [_record_line(name, content) for name, content in files.items()]
    files[record_path] = "\n".join([*lines, f"{record_path},,", ""]).encode()
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    # MLflow reuses an environment if the requirements match, so the name must change with the code.
    build_tag = f"0{hashlib.sha256(files[record_path]).hexdigest()[:8]}"
    return f"{stem}-{build_tag}-py3-none-any.whl", wheel.getvalue()


def _record_line(name: str, content: bytes) -> str:
    """A file's line in RECORD, the list of a wheel's files."""
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}"
