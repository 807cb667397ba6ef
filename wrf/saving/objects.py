"""An object's state as plain attributes, and the object again from them."""

import dataclasses
import inspect
import pkgutil
from functools import cached_property
from typing import Any

from wrf.saving.tags import MIGRATIONS, RENAMED, class_of

State = dict[str, Any]


def state_of(instance: Any) -> State:
    """Its attributes, without those that it works out again when they are needed."""
    cls = type(instance)
    state = getattr(instance, "stored_state", instance.__getstate__)()
    return {
        name: value
        for name, value in (state or {}).items()
        if not isinstance(getattr(cls, name, None), cached_property)
    }


def restored(tag: str, state: State) -> Any:
    """The object that was stored under `tag`, in this format or an earlier one."""
    if ":" in MIGRATIONS.get(tag, ""):
        return pkgutil.resolve_name(MIGRATIONS[tag])(state)
    tag = MIGRATIONS.get(tag, tag)
    cls, renamed = class_of(tag), RENAMED.get(tag, {})
    state = {renamed.get(name, name): value for name, value in state.items()}
    state = _later_attributes(cls, state) | state
    instance: Any = object.__new__(cls)
    if hasattr(instance, "__setstate__"):
        instance.__setstate__(state)
    else:
        vars(instance).update(state)
    return instance


def _later_attributes(cls: type, state: State) -> State:
    """Defaults for the fields or parameters that a class has gained since it was stored."""
    if dataclasses.is_dataclass(cls):
        absent = [each for each in dataclasses.fields(cls) if each.init and each.name not in state]
        return {each.name: _default_of(each) for each in absent}
    parameters = inspect.signature(cls).parameters.values() if hasattr(cls, "get_params") else ()
    return {each.name: each.default for each in parameters if each.default is not each.empty}


def _default_of(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if field.default is dataclasses.MISSING:
        raise KeyError(field.name)
    return field.default
