"""How a study's columns are recognised. Nothing heavy is imported here."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from studies.records.rules import Rules


@dataclass(frozen=True)
class RangeEnd:
    """How a sheet says that a result lay beyond what could be measured."""

    label: str
    words: str = ""
    """A regular expression for the plain words of such a cell."""
    zero: bool = False
    """A result of 0 says it too."""


@dataclass(frozen=True)
class Role:
    """A meaning that a column can have, and the names that people give it."""

    name: str
    label: str
    names: tuple[str, ...] = ()
    """Regular expressions, surest first, for whole words of a heading once its unit is gone and
    it is in lower case, without accents or punctuation: `Q/delay[kg]` is `q delay`."""
    unless: str = ""
    """Words that rule a heading out."""
    units: tuple[str, ...] = ()
    """If there are any, a column in another unit is something else, as `D (mm)` is no distance."""
    required: bool = False
    text: bool = False
    """The values are labels, even if written as numbers."""
    positive: bool = False
    """Zero is impossible, as a negative number is unless the role is `signed`."""
    signed: bool = False
    ratios: bool = False
    """A value may be written as `1:4`."""
    assumed_unit: str | None = None
    """The unit of a column that states none."""
    partner: str | None = None
    """A role without which this one means nothing, as an easting needs its northing."""
    per_group: bool = False
    """A group has one value of it, so it tells groups apart."""
    within_group: bool = False
    """It differs between the rows of one group, as the age does between specimens."""
    spread: bool = False
    """A group's rows are spread over its values, as one event is measured at several places."""
    sure: int | None = None
    """How many of `names` leave no doubt. The rest make a guess, and a note. None means all."""
    floor: RangeEnd = RangeEnd("below the range")
    ceiling: RangeEnd = RangeEnd("over the range")
    components: tuple["Role", ...] = ()
    """A target's directions. The largest stands in where the target has no column."""
    meanings: tuple["Role", ...] = ()
    """What else a target's heading may say about it, surest first. The values can prove one
    that is named `largest` or `vector sum`."""

    @property
    def option(self) -> str:
        """The command-line option that names the column."""
        if self.name in ("target", "group"):
            return f"--{self.name}"
        return f"--{self.name.replace('_', '-')}-column"

    def rank(self, words: str) -> int | None:
        """The place of the first of `names` that the words match."""
        places = (place for place, name in enumerate(self.names) if mentions(words, name))
        return next(places, None)

    def is_guess(self, rank: int) -> bool:
        """Whether a heading of this rank may well mean something else."""
        return self.sure is not None and rank % len(self.names) >= self.sure


@dataclass(frozen=True)
class Layout:
    """The columns that a study looks for."""

    target: Role
    roles: tuple[Role, ...]
    group: Role
    """The label shared by rows that must stay on one side of a split."""
    outcomes: tuple[Role, ...] = ()
    """Whatever else is measured with the target, and so would give it away."""
    design: tuple[Role, ...] = ()
    """Where no group is recorded, rows that agree in these and in the `per_group` roles are one
    event. Without any, a group is the rows that agree in every input but a `within_group` role."""
    elsewhere: tuple[tuple[Role, str], ...] = ()
    """Targets that belong to another study, each with the command that starts it."""
    quantities: str = ""
    """Words for what the field sets on purpose, which is never a row number or bookkeeping."""
    one_input_may_suffice: bool = False
    """A column that follows the target very closely is then kept, and not taken for a leak."""
    rules: Callable[[], Rules] = Rules
    """Returns the field's own steps of reading. It is called late, so that --help stays quick."""


def mentions(words: str, pattern: str) -> bool:
    """Whether the pattern matches whole words. In Chinese, every character is a word."""
    return bool(pattern and re.search(rf"(?<![a-zа-я0-9])(?:{pattern})(?![a-zа-я0-9])", words))
