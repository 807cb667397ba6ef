"""How a study's columns are recognised. Nothing heavy is imported here."""

from collections.abc import Callable
from dataclasses import dataclass

from studies.records.sheet import ReadingRules
from studies.records.vocabulary import mentions


@dataclass(frozen=True)
class RangeEnd:
    """How a sheet says that a result lay beyond what could be measured."""

    label: str
    words: str = ""
    """A regular expression for the plain words of such a cell."""
    zero: bool = False
    """A result of 0 says it too."""
    adverse: bool = False
    """Results at this end are the dangerous ones, so losing one could make an answer unsafe."""


@dataclass(frozen=True)
class Role:
    """A meaning that a column can have, and the names that people give it.

    Parameters
    ----------
    name, label
        What the code calls it, and what messages call it.
    names
        Regular expressions, surest first, for whole words of a heading once its unit is gone and
        it is in lower case, without accents or punctuation: `Q/delay[kg]` is `q delay`.
    unless
        Words that rule a heading out.
    units
        If there are any, a column in another unit is something else, as `D (mm)` is no distance.
    required
        A table without it is refused.
    text
        The values are labels, even if written as numbers.
    positive, signed
        Zero is impossible if it is `positive`, and a negative number is unless it is `signed`.
    ratios
        A value may be written as `1:4`.
    assumed_unit
        The unit of a column that states none.
    partner
        A role without which this one means nothing, as an easting needs its northing.
    per_group
        A group has one value of it, so it tells groups apart.
    within_group
        It differs between the rows of one group, as the age does between specimens.
    spread
        A group's rows are spread over its values, as one event is measured at several places.
    sure
        How many of `names` leave no doubt. The rest make a guess, and a note. None means all.
    floor, ceiling
        How a sheet says that a result lay below, or above, what could be measured.
    components
        A target's directions. The largest stands in where the target has no column.
    meanings
        What else a target's heading may say about it, surest first. The values can prove one
        that is named `largest` or `vector sum`.
    usual
        The range, in the first of `units`, of a column's median. Where no heading names a required
        role, the one column with such a unit and such values takes it, as a guess.
    levels
        The values at which it is customarily set, commonest first. Where no heading names it,
        the one column that holds only these takes it, as a guess.

    Examples
    --------
    >>> depth = Role("depth", "pile depth", ("depth", "length"), units=("m", "ft"), sure=1)
    >>> depth.option, depth.rank("pile length"), depth.is_guess(1)
    ('--depth-column', 1, True)
    """

    name: str
    label: str
    names: tuple[str, ...] = ()
    unless: str = ""
    units: tuple[str, ...] = ()
    required: bool = False
    text: bool = False
    positive: bool = False
    signed: bool = False
    ratios: bool = False
    assumed_unit: str | None = None
    partner: str | None = None
    per_group: bool = False
    within_group: bool = False
    spread: bool = False
    sure: int | None = None
    floor: RangeEnd = RangeEnd("below the range")
    ceiling: RangeEnd = RangeEnd("over the range")
    components: tuple["Role", ...] = ()
    meanings: tuple["Role", ...] = ()
    usual: tuple[float, float] | None = None
    levels: tuple[float, ...] = ()

    @property
    def option(self) -> str:
        """The command-line option that names the column."""
        if self.name in ("target", "group"):
            return f"--{self.name}"
        return f"--{self.name.replace('_', '-')}-column"

    @property
    def ends(self) -> dict[int, RangeEnd]:
        """The floor under −1, and the ceiling under +1."""
        return {-1: self.floor, 1: self.ceiling}

    @property
    def adverse(self) -> int:
        """+1 if high results are the dangerous ones, −1 if low ones are, and 0 if neither."""
        return int(self.ceiling.adverse) - int(self.floor.adverse)

    def rank(self, words: str) -> int | None:
        """How well a heading suits the role.

        Parameters
        ----------
        words
            The heading, in the plain form that `names` are written for.

        Returns
        -------
        The place of the first of `names` that the words match, or None.
        """
        places = (place for place, name in enumerate(self.names) if mentions(words, name))
        return next(places, None)

    def is_guess(self, rank: int) -> bool:
        """Whether a heading may well mean something else.

        Parameters
        ----------
        rank
            The heading's `rank`.

        Returns
        -------
        True if it matched none of the names that are `sure`.
        """
        return self.sure is not None and rank % len(self.names) >= self.sure


@dataclass(frozen=True)
class Layout:
    """The columns that a study looks for.

    Parameters
    ----------
    target, roles
        The column to predict, and the inputs that have a meaning. Other inputs need no role.
    group
        The label shared by rows that must stay on one side of a split.
    outcomes
        Whatever else is measured with the target, and so would give it away.
    design
        Where no group is recorded, rows that agree in these and in the `per_group` roles are one
        event. Without any, a group is the rows that agree in every input but a `within_group` role.
    elsewhere
        Targets that belong to another study, each with the command that starts it.
    quantities
        Words for what the field sets on purpose, which is never a row number or bookkeeping.
        If there are any, a note names the inputs that have neither such a name nor a role.
    never_inputs
        Words for the field's columns that are no inputs, each with the reason.
    derived
        Words for the field's own functions of its required roles.
    one_input_may_suffice
        A column that follows the target very closely is then kept, and not taken for a leak.
    rules
        Returns the field's own steps of reading. It is called late, so that --help stays quick.

    Examples
    --------
    >>> piles = Layout(
    ...     target=Role("target", "capacity", ("capacity",), required=True),
    ...     roles=(Role("depth", "pile depth", ("depth",)),),
    ...     group=Role("group", "site", ("site",), text=True),
    ... )
    """

    target: Role
    roles: tuple[Role, ...]
    group: Role
    outcomes: tuple[Role, ...] = ()
    design: tuple[Role, ...] = ()
    elsewhere: tuple[tuple[Role, str], ...] = ()
    quantities: str = ""
    never_inputs: tuple[tuple[str, str], ...] = ()
    derived: str = ""
    one_input_may_suffice: bool = False
    rules: Callable[[], ReadingRules] = ReadingRules
