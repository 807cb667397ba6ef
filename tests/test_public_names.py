"""Every public name says what it takes, or points to one that does, and has real types."""

import inspect
import re
from importlib import import_module

import pytest

from studies.runs.summary import RunResult

PACKAGES = [
    "wrf",
    "wrf.learners",
    "wrf.samplers",
    "wrf.swarms",
    "wrf.tables",
    "wrf.weights",
    "studies",
    "studies.blasting",
    "studies.samples",
]
FIGURES = ["comparisons", "fits", "inputs", "tuning"]
MODULES = [
    "wrf.explain",
    "wrf.metrics",
    "wrf.screening",
    "wrf.verdict",
    *(f"wrf.plots.{name}" for name in FIGURES),
]
OTHERS = [
    "wrf.plots.style:png",
    "studies.blasting.predictor:BlastPredictor",
    "studies.backfill.predictor:BackfillPredictor",
    "studies.general.predictor:GeneralPredictor",
]
CALLED_BY_A_RUN = {"read_stated", "calibrate"}
"""Methods of a loaded model that are for the workflow, and not for its user."""


def public_names():
    found = []
    for package in map(import_module, PACKAGES):
        found += [getattr(package, name) for name in package.__all__]
    for module in map(import_module, MODULES):
        names = getattr(module, "__all__", vars(module))
        members = [getattr(module, name) for name in names if not name.startswith("_")]
        found += [each for each in members if inspect.getmodule(each) is module]
    for module, name in (each.split(":") for each in OTHERS):
        found.append(getattr(import_module(module), name))
    return [each for each in found if inspect.isfunction(each) or inspect.isclass(each)]


def own_methods(cls):
    """Not those that it overrides, which are described where they are declared."""
    for name, member in vars(cls).items():
        overrides = any(hasattr(base, name) for base in cls.__bases__)
        if name.startswith(("_", "set_")) or overrides or name in CALLED_BY_A_RUN:
            continue
        if inspect.isfunction(member) or isinstance(member, property):
            yield name, member


def faults_of(subject, shared=""):
    """`shared` is the class's docstring, which may describe what all its methods take."""
    doc = inspect.cleandoc(subject.__doc__ or "")
    faults = [] if doc else ["no docstring"]
    if inspect.isclass(subject) and not inspect.isfunction(subject.__init__):
        return faults
    points_elsewhere = re.search(r"\b(as (for|in)|see) `", doc, re.IGNORECASE)
    if not (points_elsewhere or getattr(subject, "_is_protocol", False)):
        names = [name for name in inspect.signature(subject).parameters if name != "self"]
        missing = [name for name in names if not re.search(rf"\b{name}\b", doc + shared)]
        faults += [f"{name} is not described" for name in missing]
    return faults + (["Any"] if names_any(subject) else [])


def names_any(subject):
    """As it is written, since NumPy's own aliases have `Any` inside them."""
    function = subject.__init__ if inspect.isclass(subject) else subject
    if function.__code__.co_filename == "<string>":  # a dataclass wrote it
        return bool(re.search(r"^    \w+: .*\bAny\b", inspect.getsource(subject), re.M))
    return bool(re.search(r"\bAny\b", inspect.getsource(function).split(":\n")[0]))


@pytest.mark.parametrize("subject", public_names(), ids=lambda each: each.__name__)
def test_a_public_name_is_documented_and_typed(subject):
    faults = faults_of(subject)
    for name, member in own_methods(subject) if inspect.isclass(subject) else ():
        if isinstance(member, property):
            own = [] if member.__doc__ else ["no docstring"]
        else:
            own = faults_of(member, subject.__doc__.partition("Examples")[0])
        faults += [f"{name}: {fault}" for fault in own]
    assert faults == []


def test_a_bare_function_has_every_fault():
    from typing import Any

    def bare(rows: Any) -> int:
        """It says too little."""

    assert faults_of(bare) == ["rows is not described", "Any"]


def test_a_run_returns_the_keys_that_its_type_declares(finished):
    assert set(finished[1]) == RunResult.__required_keys__
