"""A private name may change in any minor release of its library, and so break a fresh install."""

import ast
import re
from pathlib import Path

import optuna
import pytest

ROOT = Path(__file__).parents[2]
SOURCES = sorted(path for package in ("wrf", "studies") for path in (ROOT / package).rglob("*.py"))
TREES = {path: ast.parse(path.read_text(encoding="utf-8")) for path in SOURCES}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def private_imports(tree, library):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                parts = [*(getattr(node, "module", None) or "").split("."), *alias.name.split(".")]
                parts = [part for part in parts if part]
                if parts[0] == library and any(map(is_private, parts)):
                    yield ".".join(parts)


def private_members(tree):
    """Those taken from another object, and those that a subclass of Optuna's sets or defines."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("self", "cls"):
            yield node.attr
        if isinstance(node, ast.ClassDef) and any(map(is_optunas, node.bases)):
            inside = list(ast.walk(node))
            names = {each.name for each in inside if isinstance(each, ast.FunctionDef)}
            names |= {each.attr for each in inside if isinstance(each, ast.Attribute)}
            for base in filter(None, map(is_optunas, node.bases)):
                has = dir(base) if base.__abstractmethods__ else dir(base())
                yield from names.intersection(has)


def is_optunas(base):
    return getattr(optuna.samplers, ast.unparse(base).rpartition(".")[2], None)


def uses_of_optuna(tree, names):
    members = [name for name in private_members(tree) if is_private(name) and name in names]
    return sorted([*private_imports(tree, "optuna"), *members])


@pytest.fixture(scope="module")
def optunas_names():
    files = Path(optuna.__file__).parent.rglob("*.py")
    text = "".join(path.read_text(encoding="utf-8") for path in files)
    return set(re.findall(r"(?:self\.|def |class )(_\w+)", text))


def test_nothing_imports_reads_or_overrides_a_private_name_of_optuna(optunas_names):
    using = [tree for tree in TREES.values() if "optuna" in ast.unparse(tree)]
    assert len(using) > 5
    assert [name for tree in using for name in uses_of_optuna(tree, optunas_names)] == []


def test_each_way_of_using_one_is_noticed(optunas_names):
    source = """
from optuna.storages._rdb import models
class Ours(TPESampler):
    def _get_internal_repr(self, study):
        return study._storage, self._rng, self._ours
"""
    found = uses_of_optuna(ast.parse(source), optunas_names)
    assert found == ["_get_internal_repr", "_rng", "_storage", "optuna.storages._rdb.models"]


def test_nothing_imports_a_private_name_of_scikit_learn():
    assert [name for tree in TREES.values() for name in private_imports(tree, "sklearn")] == []
