"""The ranges that tuning searches. It imports little, since the commands' --help reads it."""

import math
from dataclasses import asdict, dataclass, fields
from numbers import Integral, Real
from typing import TYPE_CHECKING

from wrf.errors import InputError

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

MAX_TREES = 500
MAX_DEPTH = 40
"""The most trees, and the greatest depth, that a user may ask for."""
FIXABLE = ("trees", "depth", "gamma")
"""The settings that a user may fix at one value, so that they are not tuned."""


@dataclass(frozen=True)
class SearchSpace:
    """The settings of a forest that tuning searches, and those that it leaves fixed.

    γ is the strength of the penalty on unequal tree weights. The kinds of forest are `published`
    (trees on bootstrap samples) and `mixed` (trees of several kinds).

    Parameters
    ----------
    max_trees, max_depth
        Trees and depth are searched from 1 to these. The depth's default is from 10 to 20, by the
        number of rows. A mixed forest is searched from a quarter of `max_trees`.
    min_gamma, max_gamma
        γ is searched between these, on a log scale. The lower end's default is 0.001. For the mixed
        forest it is 0.08, or a tenth of `max_gamma` if that is less.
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
        convert_to_plain_numbers(self, ("max_trees", "max_depth", "trees", "depth"))
        for label, value, limit in [
            ("most trees to search", self.max_trees, MAX_TREES),
            ("greatest depth to search", self.max_depth, MAX_DEPTH),
            ("number of trees", self.trees, MAX_TREES),
            ("depth", self.depth, MAX_DEPTH),
        ]:
            if value is not None and not 1 <= value <= limit:
                raise InputError(f"The {label} must be from 1 to {limit}, not {value}.")
        if not 0 < self.least_gamma("published") <= self.max_gamma < math.inf:
            raise InputError("The range of gamma must be above zero, with the lower end first.")
        if self.gamma is not None and not 0 <= self.gamma < math.inf:
            raise InputError(f"gamma must be zero or more, not {self.gamma}.")

    @property
    def most_trees(self) -> int:
        """The most trees that a trial may have."""
        return self.trees or self.max_trees

    def fewest_trees(self, forest: str) -> int:
        """The fewest trees of a trial. A very small mixed `forest` often scores best by luck."""
        return self.trees or (math.ceil(self.max_trees / 4) if forest == "mixed" else 1)

    def least_gamma(self, forest: str) -> float:
        """The least γ of a trial. With less, the weights of a mixed `forest` overfit."""
        if self.min_gamma is not None:
            return self.min_gamma
        return min(0.08, self.max_gamma / 10) if forest == "mixed" else 0.001

    def depth_for(self, rows: int) -> int:
        """The greatest depth of a trial, for a table with this many training `rows`."""
        balanced_depth = math.log2(rows)  # A balanced tree this deep has a leaf for each row.
        default_depth = min(max(10, round(1.5 * balanced_depth)), 20)
        return self.depth or self.max_depth or default_depth

    def trials_worth_running(self, requested: int) -> int:
        """The `requested` number of trials, or 1 if every setting is fixed."""
        return requested if None in (self.trees, self.depth, self.gamma) else 1


def identity_of(space: SearchSpace, forest: str) -> dict[str, object]:
    """The space's part of a study's identity, the record of data and settings that tells it apart.

    An unfixed setting and the `published` forest give no entry, so that studies made before those
    options existed still match.
    """
    unfixed_settings = [name for name in FIXABLE if getattr(space, name) is None]
    entries = {name: value for name, value in asdict(space).items() if name not in unfixed_settings}
    entries["min_gamma"] = space.least_gamma(forest)
    return entries if forest == "published" else entries | {"forest": forest}


def convert_to_plain_numbers(
    settings: "DataclassInstance", integer_fields: tuple[str, ...]
) -> None:
    """Convert a frozen dataclass's numbers to `int` (those in `integer_fields`) or `float`.

    A study is named by a hash of its settings, which must be the same for 1, 1.0 and NumPy's 1.
    """
    for field in fields(settings):
        value = getattr(settings, field.name)
        if field.name in integer_fields and value is not None:
            if not isinstance(value, Integral):
                raise InputError(f"{field.name} must be a whole number, not {value!r}.")
            object.__setattr__(settings, field.name, int(value))
        elif isinstance(value, Real) and not isinstance(value, bool):
            object.__setattr__(settings, field.name, float(value))
