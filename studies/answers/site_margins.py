"""Applying the options of site.toml to a model that is called from Python.

A *margin* is an option that makes answers more cautious, such as the confidence or a safety factor.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

PredictorClass = TypeVar("PredictorClass", bound=type)
_NUMERIC_DEFAULTS = ("confidence", "safety_factor", "max_solids")
_OTHER_DEFAULTS = ("max_yield_stress", "min_slump", "receptors")  # such as "300 Pa", or a path


def with_site_margins(cls: PredictorClass) -> PredictorClass:
    """Make a predictor's public methods apply site.toml's limit, margins and receptors.

    The site's limit on vibration or airblast applies as well as any that the caller gives. The
    site's margins and receptors apply only where the caller leaves the argument out, or passes
    None. Its other options are not passed to the methods.
    """
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(cls, name, _method_with_site_margins(method))
    return cls


def _method_with_site_margins(method: Callable[..., Any]) -> Callable[..., Any]:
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
            elif callers_value is None and name in _NUMERIC_DEFAULTS:
                call.arguments[name] = float(value)
            elif callers_value is None and name in _OTHER_DEFAULTS:
                call.arguments[name] = value
        return method(*call.args, **call.kwargs)

    return wrapper
