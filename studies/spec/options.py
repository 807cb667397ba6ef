"""Everything that a user may set for a run. The command line's options have the same names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from wrf.choices import SAMPLER_NAMES, WEIGHTINGS, check_choice
from wrf.errors import InputError
from wrf.tuning.space import SearchSpace, store_plain_numbers

if TYPE_CHECKING:
    import pandas as pd

COLUMN_WIDTH = 89.0
"""Of an exported figure, in millimetres."""

_RANGES = {
    "trials": (1, 10_000),
    "folds": (2, 50),
    "seed": (0, 2**32 - 1),
    "test_size": (0.05, 0.5),
    "repeats": (1, 100),
    "sampler_seeds": (1, 100),
}


@dataclass(frozen=True)
class Options:
    data: str | Path | pd.DataFrame | None = None
    sheet: str | None = None
    target: str | None = None
    inputs: Sequence[str] | None = None
    group: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)

    trials: int = 100
    folds: int | None = None
    seed: int = 0
    test_size: float = 0.2
    sampler: str = "tpe"
    weighting: str = "exact"
    space: SearchSpace = field(default_factory=SearchSpace)

    compare: bool = False
    repeats: int = 3
    sampler_seeds: int = 3

    name: str | None = None
    jobs: int = -1
    home: str | Path = "."
    storage: str | None = None
    tracking_uri: str | None = None

    def __post_init__(self) -> None:
        store_plain_numbers(self, ("trials", "folds", "seed", "repeats", "sampler_seeds", "jobs"))
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                flag = "--" + name.replace("_", "-")
                raise InputError(f"{flag} must be from {low:,} to {high:,}, not {value}.")
        check_choice("sampler", self.sampler, SAMPLER_NAMES)
        check_choice("weighting", self.weighting, WEIGHTINGS)
        if self.jobs == 0:
            raise InputError("--jobs must be a number of cores, or -1 for all of them.")
        given = self.name
        if given is not None and not (given.strip() and len(given) <= 200 and given.isprintable()):
            raise InputError("--study must be a name of 1 to 200 printable characters.")
