"""Matplotlib and MLflow may rename their private parts in any release."""

import ast
import re
from pathlib import Path

import pytest
from matplotlib.axes import Axes
from matplotlib.axis import XAxis
from matplotlib.figure import Figure
from matplotlib.text import Text
from mlflow import MlflowClient
from mlflow.models import Model

ROOT = Path(__file__).parents[1]
SOURCES = [path for package in ("wrf", "studies") for path in (ROOT / package).rglob("*.py")]
DOCUMENTED_IN_MLFLOW = {"MlflowClient", "entities", "exceptions", "models", "pyfunc", "types"}
DOCUMENTED_IN_MLFLOW |= {"artifacts", "__version__"}


def private_members(*instances):
    names = {name for each in instances for name in dir(each)}
    return {name for name in names if name.startswith("_") and not name.endswith("__")}


FIGURE = Figure()
MEMBERS = {
    "matplotlib": private_members(FIGURE, FIGURE.subplots(), Axes, XAxis, Text()),
    "mlflow": private_members(MlflowClient, Model) | {"_tracking_client"},
}


def private_names(source, library):
    """The private names of `library` that `source` imports, reaches, overrides or patches."""
    paths, members = [], []
    for node in ast.walk(tree := ast.parse(source)):
        match node:
            case ast.Import(names):
                paths += [each.name for each in names]
            case ast.ImportFrom(module, names):
                paths += [f"{module}.{each.name}" for each in names]
            case ast.Attribute(_, name):
                paths.append(ast.unparse(node))
                members.append(name)
            case ast.Constant(str(name)):
                members.append(name)
            case ast.ClassDef(_, bases, _, body) if bases:
                members += [each.name for each in body if isinstance(each, ast.FunctionDef)]
    ours = [re.split(r"[.(]", path) for path in paths if path.partition(".")[0] == library]
    found = {".".join(parts) for parts in ours if is_private(library, parts[1:])}
    own = {each.name for each in tree.body if isinstance(each, ast.FunctionDef)}
    return found | (MEMBERS[library].intersection(members) - own if ours else set())


def is_private(library, parts):
    if library == "mlflow" and parts and parts[0] not in DOCUMENTED_IN_MLFLOW:
        return True
    return any(part.startswith("_") and not part.endswith("__") for part in parts)


@pytest.mark.parametrize(
    ("library", "allowed"), [("matplotlib", []), ("mlflow", ["mlflow_internals.py"])]
)
def test_no_module_uses_a_private_name_but_the_one_that_gives_its_reasons(library, allowed):
    sources = {path: path.read_text("utf-8") for path in SOURCES}
    found = {
        path: private_names(text, library) for path, text in sources.items() if library in text
    }
    assert [path.name for path, names in found.items() if names] == allowed, found


@pytest.mark.parametrize(
    ("library", "source"),
    [
        ("matplotlib", "from matplotlib import _api"),
        ("matplotlib", "import matplotlib; axis._update_ticks()"),
        ("matplotlib", "from matplotlib.text import Text; setattr(text, '_get_layout', ours)"),
        ("matplotlib", "import matplotlib\nclass A(Text):\n    def _get_layout(self): ..."),
        ("mlflow", "from mlflow.store.tracking.dbmodels import models"),
        ("mlflow", "import mlflow; mlflow.utils.time.now()"),
        ("mlflow", "from mlflow import MlflowClient; client._tracking_client.store"),
    ],
)
def test_each_way_of_reaching_one_is_noticed(library, source):
    assert private_names(source, library)
