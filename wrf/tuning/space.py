"""The ranges that tuning searches. The commands' --help reads them, so imports stay light."""

import math
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING

from wrf.errors import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

MOST_TREES = 500
DEEPEST = 40
FIXABLE = ("trees", "depth", "gamma")


@dataclass(frozen=True)
class SearchSpace:
    """The settings of a forest that tuning searches, and those that it leaves fixed.

    Parameters
    ----------
    max_trees, max_depth
        Trees and depth are searched from 1 to these. The depth's default is 10, or more on a
        table large enough to use it. A mixed forest is searched from a quarter of `max_trees`.
    min_gamma, max_gamma
        γ is searched between these, on a log scale. The lower end's default is 0.001, and 0.08
        for the mixed forest.
    trees, depth, gamma
        Each fixes that setting, in place of its range.

    Examples
    --------
    >>> space = SearchSpace(trees=51, gamma=0.08)  # only the depth is tuned
    >>> space.depth_for(rows=100), space.trials_worth_running(30)
    (10, 30)
    >>> SearchSpace().fewest_trees("mixed"), SearchSpace().least_gamma("mixed")
    (50, 0.08)
    """

    max_trees: int = 200
    max_depth: int | None = None
    min_gamma: float | None = None
    max_gamma: float = 10.0
    trees: int | None = None
    depth: int | None = None
    gamma: float | None = None

    def __post_init__(self) -> None:
        store_plain_numbers(self, whole=("max_trees", "max_depth", "trees", "depth"))
        if not 1 <= self.max_trees <= MOST_TREES:
            raise InputError(f"The most trees to search must be from 1 to {MOST_TREES}.")
        if self.max_depth is not None and not 1 <= self.max_depth <= DEEPEST:
            raise InputError(f"The greatest depth to search must be from 1 to {DEEPEST}.")
        if not 0 < self.least_gamma("published") <= self.max_gamma < math.inf:
            raise InputError("The range of gamma must be above zero, with the lower end first.")
        if self.trees is not None and not 1 <= self.trees <= MOST_TREES:
            raise InputError(f"The trees must number from 1 to {MOST_TREES}, not {self.trees}.")
        if self.depth is not None and not 1 <= self.depth <= DEEPEST:
            raise InputError(f"The depth must be from 1 to {DEEPEST}, not {self.depth}.")
        if self.gamma is not None and not 0 <= self.gamma < math.inf:
            raise InputError(f"gamma must be zero or more, not {self.gamma}.")

    @property
    def most_trees(self) -> int:
        """The most trees that a trial may have."""
        return self.trees or self.max_trees

    def fewest_trees(self, forest: str) -> int:
        """The fewest trees of a trial. Too few members of a mixed `forest` often win by luck."""
        return self.trees or (math.ceil(self.max_trees / 4) if forest == "mixed" else 1)

    def least_gamma(self, forest: str) -> float:
        """The least γ of a trial. With too little, a mixed `forest` is weighted on a few rows."""
        if self.min_gamma is not None:
            return self.min_gamma
        return min(0.08, self.max_gamma / 10) if forest == "mixed" else 0.001

    def depth_for(self, rows: int) -> int:
        """The greatest depth of a trial, for a table with this many training `rows`."""
        return self.depth or self.max_depth or min(max(10, round(1.5 * math.log2(rows))), 20)

    def trials_worth_running(self, asked: int) -> int:
        """The number of trials `asked` for, or 1 if every setting is fixed."""
        return asked if None in (self.trees, self.depth, self.gamma) else 1


def identity_of(space: SearchSpace, forest: str) -> dict[str, object]:
    """The space's part of a study's identity. Later options at their defaults add no key."""
    unset = [name for name in FIXABLE if getattr(space, name) is None]
    ranges = {name: value for name, value in asdict(space).items() if name not in unset}
    ranges["min_gamma"] = space.least_gamma(forest)
    return ranges if forest == "published" else ranges | {"forest": forest}


def store_plain_numbers(settings: "DataclassInstance", whole: tuple[str, ...]) -> None:
    """Give a frozen dataclass Python's own numbers, so that equal settings name one study."""
    for field in fields(settings):
        value = getattr(settings, field.name)
        if field.name in whole and value is not None:
            if not isinstance(value, Integral):
                raise InputError(f"{field.name} must be a whole number, not {value!r}.")
            object.__setattr__(settings, field.name, int(value))
        elif isinstance(value, Real) and not isinstance(value, bool):
            object.__setattr__(settings, field.name, float(value))
