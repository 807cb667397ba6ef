"""What tuning can search, and with what. It is light enough for a command's --help."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from wrf.errors import InputError

MOST_TREES = 500
DEEPEST = 40


@dataclass(frozen=True)
class SearchSpace:
    """From 1 tree and depth 1 up to these, and γ on a log scale."""

    max_trees: int = 200
    max_depth: int | None = None
    """None: 10, or deeper on tables large enough to use it."""
    min_gamma: float = 0.001
    max_gamma: float = 10.0

    def __post_init__(self) -> None:
        store_plain_numbers(self, whole=("max_trees", "max_depth"))
        if not 1 <= self.max_trees <= MOST_TREES:
            raise InputError(f"The most trees to search must be from 1 to {MOST_TREES}.")
        if self.max_depth is not None and not 1 <= self.max_depth <= DEEPEST:
            raise InputError(f"The greatest depth to search must be from 1 to {DEEPEST}.")
        if not 0 < self.min_gamma <= self.max_gamma < math.inf:
            raise InputError("The range of gamma must be above zero, with the lower end first.")

    def depth_for(self, rows: int) -> int:
        return self.max_depth or min(max(10, round(1.5 * math.log2(rows))), 20)


def store_plain_numbers(settings: Any, whole: tuple[str, ...]) -> None:
    """Give a frozen dataclass Python's own numbers, so that equal settings name one study."""
    for field in fields(settings):
        value = getattr(settings, field.name)
        if field.name in whole and value is not None:
            if not isinstance(value, Integral):
                raise InputError(f"{field.name} must be a whole number, not {value!r}.")
            object.__setattr__(settings, field.name, int(value))
        elif isinstance(value, Real) and not isinstance(value, bool):
            object.__setattr__(settings, field.name, float(value))
