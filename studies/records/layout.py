"""How a study's columns are recognised.

A *group* is the rows of one blast or mix. *Plain words* are a text in lower case, without accents
or punctuation. A heading's *rank* says how surely it names a role, and 0 is surest. This module
imports no slow library, so that --help stays quick.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from studies.records.sheet import ReadingRules
from studies.records.vocabulary import mentions


@dataclass(frozen=True)
class RangeEnd:
    """How a sheet says that a result lay beyond what could be measured."""

    label: str
    """This end's name in messages, such as `below the trigger`."""
    words: str = ""
    """A regular expression for the plain words of such a cell."""
    zero: bool = False
    """Whether a result of 0 also means this end. Only a role's `floor` may set it."""
    adverse: bool = False
    """Whether results at this end are the dangerous ones, so that losing one is unsafe."""


@dataclass(frozen=True)
class Role:
    """A meaning that a column can have, and the names that people give it.

    Parameters
    ----------
    name, label
        The role's name in code, and its name in messages.
    names
        Regular expressions, surest first, for whole words of a heading once its unit is gone and
        it is in lower case, without accents or punctuation: `Q/delay[kg]` is `q delay`.
    unless
        A regular expression for the words that rule a heading out.
    units
        If any are given, a column in another unit cannot have the role: `D (mm)` is no distance.
    required
        A table is refused if this role has no column and cannot be worked out from others.
    text
        The values are labels, even if written as numbers.
    positive, signed
        Unless `signed`, negative numbers are impossible, and so is zero if `positive`.
    ratios
        A value may be written as `1:4`.
    assumed_unit
        The unit that a model's input is taken to have if its records state none.
    partner
        The name of a role without which this one means nothing, as an easting needs its northing.
    per_group
        Each group has one value, as a blast has one charge, so the value tells groups apart.
    has_replicates
        It is usually measured on several specimens, so an unexplained column may hold more.
    is_stage
        A group's rows differ in it by design, as a mix's specimens do in age.
    is_place
        Its values name the places where a group's rows were measured, such as monitors.
    sure
        How many of the first `names` are certain; None means all. A later one gives only a guess.
    floor, ceiling
        How a sheet says that a result is left-censored (`floor`) or right-censored (`ceiling`).
    components
        A target's directions, such as a seismograph's three axes. If the target has no column,
        the largest of these is used.
    meanings
        The measures that a target may be, such as one direction, surest first. Those named
        `largest` and `vector sum` are also recognised from the components' values.
    usual
        The range, in the first of `units`, of a column's median. Where no heading names a required
        role, the one column with such a unit and such values takes it, as a guess.
    levels
        The role's customary values, commonest first. Where no heading names the role, the one
        column that has only these values takes it, as a guess.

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
    has_replicates: bool = False
    is_stage: bool = False
    is_place: bool = False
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
        """The `floor` under the key −1 (left-censored), and the `ceiling` under +1."""
        return {-1: self.floor, 1: self.ceiling}

    @property
    def adverse(self) -> int:
        """+1 if high results are the dangerous ones, −1 if low ones are, and 0 if neither."""
        return int(self.ceiling.adverse) - int(self.floor.adverse)

    def rank(self, words: str) -> int | None:
        """The index of the first of `names` that a heading's plain `words` match, or None."""
        indices = (index for index, name in enumerate(self.names) if mentions(words, name))
        return next(indices, None)

    def is_guess(self, rank: int) -> bool:
        """Whether a heading of this `rank` matched none of the names that are `sure`.

        A poor match has a multiple of `len(names)` added to its rank, which is ignored here.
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
        Roles of a blast's design, such as its number of holes. Where no group is recorded,
        groups are inferred from these, the `per_group` roles and the date. If `design` is empty,
        they are inferred from the inputs, leaving aside stages such as the age.
    elsewhere
        Targets that belong to another study, each with the command that starts it.
    setting_words
        A regular expression for what engineers set on purpose, such as the water content. Such a
        heading tells against a column's being a result, an ID or remarks. If this is given, the
        user is told of the inputs that have neither such a heading nor a role.
    never_inputs
        Pairs of a regular expression for headings, and the reason why such a column is not an
        input. The user can still ask for it with --inputs.
    derived_words
        A regular expression for the headings of columns that follow from the required roles, such
        as scaled distance. By default they are not inputs.
    one_input_may_suffice
        If true, a column that follows the target very closely is kept, and not taken for a leak.
    rules
        Returns the steps that this study adds to reading a sheet. It is a function so that their
        slow imports can wait until a sheet is read.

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
    setting_words: str = ""
    never_inputs: tuple[tuple[str, str], ...] = ()
    derived_words: str = ""
    one_input_may_suffice: bool = False
    rules: Callable[[], ReadingRules] = ReadingRules

    @property
    def required(self) -> list[str]:
        """The names of the required `roles`."""
        return [role.name for role in self.roles if role.required]

    @property
    def per_group(self) -> list[str]:
        """The names of the `roles` that have one value in each group, such as the charge."""
        return [role.name for role in self.roles if role.per_group]

    @property
    def stages(self) -> list[str]:
        """The names of the `roles` that are stages, such as the age."""
        return [role.name for role in self.roles if role.is_stage]

    @property
    def places(self) -> list[str]:
        """The names of the `roles` that are places, such as the monitor."""
        return [role.name for role in self.roles if role.is_place]

    def by_column(self, headings: Mapping[str, str]) -> dict[str, Role]:
        """Heading → role, given `headings`, which maps a role's name to its heading."""
        return {headings[role.name]: role for role in self.roles if role.name in headings}
