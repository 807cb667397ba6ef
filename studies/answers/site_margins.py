"""The limits and margins of site.toml, for a model that is asked from Python."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

Predicting = TypeVar("Predicting", bound=type)
_WITH_UNITS = ("max_yield_stress", "min_slump")
_MARGINS = ("confidence", "safety_factor", "max_solids", *_WITH_UNITS)


def with_site_margins(cls: Predicting) -> Predicting:
    """Let each public method of a predictor follow `provenance.site_options`, as commands do."""
    for name, method in list(vars(cls).items()):
        if inspect.isfunction(method) and not name.startswith("_"):
            setattr(cls, name, _following(method))
    return cls


def _following(method: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(method)

    @wraps(method)
    def asked(self: Any, *arguments: Any, **keywords: Any) -> Any:
        call = signature.bind_partial(self, *arguments, **keywords)
        for key, value in self.provenance.site_options.items():
            name = key.replace("-", "_")
            if name == "limit" and name in signature.parameters:
                own = call.arguments.get(name)
                call.arguments[name] = value if own is None else [own, value]
            elif name in _MARGINS and name in signature.parameters:
                call.arguments.setdefault(name, value if name in _WITH_UNITS else float(value))
        return method(*call.args, **call.kwargs)

    return asked
