"""Applying the options of site.toml to a model that is called from Python.

A *margin* is an option that makes answers more cautious, such as the confidence or a safety factor.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

PredictorClass = TypeVar("PredictorClass", bound=type)
_MARGINS_WITH_UNITS = ("max_yield_stress", "min_slump")
_MARGINS = ("confidence", "safety_factor", "max_solids", *_MARGINS_WITH_UNITS)


def with_site_margins(cls: PredictorClass) -> PredictorClass:
    """Make each public method of a predictor follow `provenance.site_options`, as commands do.

    The site's limit on vibration or airblast applies as well as any that the caller gives. The
    site's margins apply only where the caller leaves the argument out, or passes None.
    """
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(cls, name, _with_site_options(method))
    return cls


def _with_site_options(method: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(method)

    @wraps(method)
    def wrapper(self: Any, *arguments: Any, **keywords: Any) -> Any:
        call = signature.bind_partial(self, *arguments, **keywords)
        for key, value in self.provenance.site_options.items():
            name = key.replace("-", "_")
            if name not in signature.parameters:
                continue
            callers_value = call.arguments.get(name)
            if name == "limit":
                call.arguments[name] = value if callers_value is None else [callers_value, value]
            elif name in _MARGINS and callers_value is None:
                call.arguments[name] = value if name in _MARGINS_WITH_UNITS else float(value)
        return method(*call.args, **call.kwargs)

    return wrapper
