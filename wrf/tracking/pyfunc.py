"""A saved model as a folder that `mlflow.pyfunc.load_model` opens."""

from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc

_PACKAGES = ("wrf-studies", "mlflow", "scikit-learn", "numpy", "pandas", "scipy", "skops")


def write_pyfunc(folder: Path, model_file: Path, loader_module: str) -> None:
    # Inferring the requirements would take seconds a model.
    mlflow.pyfunc.save_model(
        str(folder),
        loader_module=loader_module,
        data_path=str(model_file),
        pip_requirements=[f"{package}=={version(package)}" for package in _PACKAGES],
    )
