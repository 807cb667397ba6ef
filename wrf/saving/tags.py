"""The tags under which classes are stored, and what each name in an older file has become.

A tag is a fixed name for a class. Since format 2, a file names a class by its tag, so moving or
renaming the class changes only its entry in `TAGS`. Tags are in users' files, so a tag that goes
out of use must be added to `MIGRATIONS`.
"""

import dataclasses
import inspect
import pkgutil
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from wrf.errors import InputError

State = dict[str, Any]
"""An object's attributes by name, as they are stored."""

TAGS: dict[str, str | type] = {
    "encoder": "wrf.data.encoder:Encoder",
    "own-regressor": "wrf.data.estimators:EncodingRegressor",
    "trees": "wrf.forest.trees:Trees",
    "weighted-forest": "wrf.forest.weighted:WeightedForestRegressor",
    "mixed-trees": "wrf.forest.mixed:MixedTrees",
    "mixed-scales": "wrf.forest.mixed:Scales",
    "mixed-start": "wrf.forest.mixed:Start",
    "mixed-products": "wrf.forest.mixed:Products",
    "mixed-fourier": "wrf.forest.mixed:FourierFeatures",
    "stack": "wrf.forest.stacked:StackedForestRegressor",
    "stack-blend": "wrf.forest.stacked:Blend",
    "stack-cells": "wrf.forest.gaussian_process:Cells",
    "stack-curves": "wrf.forest.gaussian_process:Curves",
    "stack-forest": "wrf.forest.stacked:Forest",
    "stack-inputs": "wrf.data.scales:InputScale",
    "stack-kernel": "wrf.forest.gaussian_process:Kernel",
    "stack-logged": "wrf.data.scales:LoggedColumns",
    "stack-member": "wrf.forest.stacked:Member",
    "stack-out-of-bag": "wrf.uncertainty.conformal:HeldOutPredictions",
    "stack-posterior": "wrf.forest.gaussian_process:Posterior",
    "stack-process": "wrf.forest.gaussian_process:Process",
    "stack-ridge": "wrf.forest.out_of_group:Ridge",
    "stack-standardiser": "wrf.data.scales:Standardiser",
    "stack-target": "wrf.data.scales:TargetScale",
    "conformal-bound": "wrf.uncertainty.conformal:ConformalBound",
    "gaussian-model": "wrf.uncertainty.gaussian:GaussianModel",
    "gaussian-belief": "wrf.uncertainty.gaussian_fitting:Posterior",
    "gaussian-term": "wrf.uncertainty.gaussian_terms:Term",
    "basis-bend": "wrf.uncertainty.gaussian_terms:Gridded",
    "basis-beside": "wrf.uncertainty.gaussian_terms:Residualised",
    "basis-product": "wrf.uncertainty.gaussian_terms:Product",
    "basis-labels": "wrf.uncertainty.gaussian_terms:Labels",
    "basis-linear": "wrf.uncertainty.gaussian_terms:Linear",
    "basis-own": "wrf.uncertainty.gaussian_terms:Noise",
    "basis-surface": "wrf.uncertainty.gaussian_terms:Surface",
    "domain": "wrf.uncertainty.domain:Domain",
    "line": "wrf.uncertainty.least_squares:Line",
    "line-uncertainty": "wrf.uncertainty.least_squares:ErrorModel",
}
"""A tag → its class. A user's entry is the class itself. Ours are `module:class` strings, so that a
class is imported only when a file needs it."""

MIGRATIONS: dict[str, str] = {}
"""A tag or import path that only older files hold → today's tag, or the `module:function` that
builds today's object from the stored state. Other packages add their entries on import.
"""

RENAMED: dict[str, dict[str, str]] = {
    "stack-kernel": {"stretch": "inverse_lengths"},
    "stack-member": {"favour": "prior_weight"},
    "stack-posterior": {"members": "rows_by_cell"},
    "stack-standardiser": {"spread": "sd"},
    "gaussian-model": {"belief": "posterior"},
    "gaussian-belief": {"learned": "explained"},
    "gaussian-term": {"doubt": "log_variance_sd", "kin": "families"},
    "basis-beside": {"scatter": "mean_variance"},
}
"""For each tag, an attribute's name in older files → its name today."""


class UnknownTagError(InputError):
    """A file holds a tag that is not in `TAGS`, perhaps as its module is not yet imported."""


def register(tags: Mapping[str, str], renamed: Mapping[str, dict[str, str]]) -> None:
    """Add a package's entries to `TAGS` and `RENAMED`."""
    TAGS.update(tags)
    RENAMED.update(renamed)


def tag_of(cls: type) -> str | None:
    """The tag of exactly this class, if it has one."""
    entry_forms = (cls, f"{cls.__module__}:{cls.__qualname__}")
    return next((tag for tag, entry in TAGS.items() if entry in entry_forms), None)


def class_of(tag: str) -> type:
    """The class with this tag. No file can make us import anything that is not in `TAGS`."""
    if tag not in TAGS:
        raise UnknownTagError(
            f"The saved model holds a {tag!r}, which we do not load. If it is a class of your own, "
            "import the module that gives it this tag first."
        )
    entry = TAGS[tag]
    return pkgutil.resolve_name(entry) if isinstance(entry, str) else entry


def state_of(instance: Any) -> State:
    """An object's `stored_state()`, or else its `__getstate__()`, without cached properties."""
    cls = type(instance)
    state = getattr(instance, "stored_state", instance.__getstate__)()
    return {
        name: value
        for name, value in (state or {}).items()
        if not isinstance(getattr(cls, name, None), cached_property)
    }


def restored(tag: str, state: State) -> Any:
    """The object that was stored under `tag`, in this format or an earlier one."""
    if ":" in MIGRATIONS.get(tag, ""):  # it names a function that converts the state
        return pkgutil.resolve_name(MIGRATIONS[tag])(state)
    tag = MIGRATIONS.get(tag, tag)
    cls = class_of(tag)
    new_names = RENAMED.get(tag, {})
    state = {new_names.get(name, name): value for name, value in state.items()}
    state = _default_attributes(cls, state) | state
    instance: Any = object.__new__(cls)
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    return instance


def _default_attributes(cls: type, state: State) -> State:
    """The defaults of an estimator's parameters, or of the dataclass fields that `state` lacks.

    Raises KeyError if such a field has no default.
    """
    if dataclasses.is_dataclass(cls):
        fields = [each for each in dataclasses.fields(cls) if each.init]
        return {each.name: _default_of(each) for each in fields if each.name not in state}
    is_estimator = hasattr(cls, "get_params")
    parameters = inspect.signature(cls).parameters.values() if is_estimator else ()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _default_of(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if field.default is dataclasses.MISSING:
        raise KeyError(field.name)
    return field.default
