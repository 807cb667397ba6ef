"""Everything that a user may set for a run, mostly under the command line's names."""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from studies.findings import NONE_SETTLED, Decisions
from studies.records.layout import Layout
from wrf.choices import (
    FORESTS,
    ITERATIONS,
    SAMPLER_NAMES,
    SWARM_RULES,
    SWARM_SIZE,
    TEST_SIZE,
    WEIGHTINGS,
    check_choice,
)
from wrf.errors import InputError
from wrf.tuning.space import SearchSpace, convert_to_plain_numbers

if TYPE_CHECKING:
    import pandas as pd
    from optuna.samplers import BaseSampler
    from sklearn.base import BaseEstimator

    from wrf.swarms import Swarm
    from wrf.typing import Floats

Metric: TypeAlias = Callable[["Floats", "Floats"], float]
"""A score of measured values and their predictions, in that order."""

FIGURE_WIDTH_MM = 89.0
"""The default width of an exported figure, in millimetres: one column of a journal's page."""

_RANGES = {
    "trials": (1, 10_000),
    "folds": (2, 50),
    "seed": (0, 2**32 - 1),
    "test_size": (0.05, 0.5),
    "swarm_size": (3, 10_000),
    "iterations": (1, 100_000),
    "repeats": (1, 100),
    "sampler_seeds": (1, 100),
}
"""The lowest and the highest value that each of these options may have."""


@dataclass(frozen=True)
class Options:
    """The options of one run. Creating them checks them. See also docs/commands.md."""

    data: str | Path | pd.DataFrame | None = None
    sheet: str | None = None
    """The worksheet to read, if `data` is a workbook."""
    target: str | None = None
    inputs: Sequence[str] | None = None
    group: str | None = None
    """The heading of a column whose equal values mark rows that no fold may split."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """A role, such as "distance" → the heading of the column that holds it."""
    split_column: str | None = None
    """The heading of a column that marks each row for training or for testing."""

    # From the user's site.toml: the replies to open points, and the options as written there.
    decisions: Decisions = NONE_SETTLED
    site_options: Mapping[str, object] = field(default_factory=dict)

    trials: int = 100
    folds: int | None = None
    seed: int = 0
    test_size: float = TEST_SIZE
    sampler: str | BaseSampler = "tpe"
    forest: str = "published"
    """The kind of forest: "published" (bootstrapped trees) or "mixed" (several kinds of tree)."""
    weighting: str = "exact"
    """How the trees are weighted while the forest is tuned."""
    space: SearchSpace = field(default_factory=SearchSpace)
    """The ranges within which the forest's hyperparameters are tuned."""
    swarm_size: int = SWARM_SIZE
    iterations: int = ITERATIONS
    swarm_rules: str | None = None
    """The swarm optimisers' update equations: "published" by their authors, or "improved".

    By default, tree weights use the published equations, and a tuning sampler the improved ones.
    """

    # What the user adds from Python, each under the name that its results get. A rival is a
    # regressor to compare with the forest, and a weighting is an optimiser of tree weights.
    rivals: Mapping[str, BaseEstimator] = field(default_factory=dict)
    weightings: Mapping[str, type[Swarm]] = field(default_factory=dict)
    metrics: Mapping[str, Metric] = field(default_factory=dict)

    compare: bool = False
    repeats: int = 3
    """How often `compare` repeats its cross-validation."""
    sampler_seeds: int = 3
    """The number of seeds with which `compare` tries each sampler."""

    name: str | None = None
    """The study's name: --study on the command line."""
    jobs: int = -1
    home: str | Path = "."
    """The folder that holds site.toml, and the studies and their databases."""
    storage: str | None = None
    """The URL of Optuna's database."""
    tracking_uri: str | None = None

    def __post_init__(self) -> None:
        integer_options = ("jobs", *(option for option in _RANGES if option != "test_size"))
        convert_to_plain_numbers(self, integer_options)
        for option, (low, high) in _RANGES.items():
            value = getattr(self, option)
            if option == "folds" and value is None:  # the study's own number is then used
                continue
            if not (isinstance(value, int | float) and low <= value <= high):
                flag = "--" + option.replace("_", "-")
                raise InputError(f"{flag} must be from {low:,} to {high:,}, not {value!r}.")
        self._check_sampler()
        self._check_additions()
        check_choice("forest", self.forest, FORESTS)
        check_choice("weighting", self.weighting, self.weighting_names)
        if self.swarm_rules is not None:
            check_choice("swarm rules", self.swarm_rules, SWARM_RULES)
        if self.split_column and self.test_size != Options.test_size:
            raise InputError("--split-column and --test-size both pick the test rows. Give one.")
        if self.jobs == 0:
            raise InputError("--jobs must be a number of cores, or -1 for all of them.")
        name = self.name
        if name is not None and not (name.strip() and len(name) <= 200 and name.isprintable()):
            raise InputError("--study must be a name of 1 to 200 printable characters.")

    @property
    def weighting_names(self) -> tuple[str, ...]:
        """The built-in weightings, and then those that the user added."""
        return (*WEIGHTINGS, *self.weightings)

    @property
    def added(self) -> list[str]:
        """The names of the rivals, weightings and metrics that the user added."""
        return [*self.rivals, *self.weightings, *self.metrics]

    def method_of(self, weighting: str) -> str | type[Swarm]:
        """What `wrf.weights` takes for a weighting: a built-in name, or the user's swarm class."""
        return self.weightings.get(weighting, weighting)

    def _check_sampler(self) -> None:
        """Accept an instance of an Optuna sampler, or the name of a built-in one."""
        is_optuna_sampler = hasattr(self.sampler, "sample_independent")
        if not is_optuna_sampler or isinstance(self.sampler, type):
            check_choice("sampler", self.sampler, SAMPLER_NAMES)

    def _check_additions(self) -> None:
        """Check the names of the user's rivals, weightings and metrics."""
        for kind in ("rivals", "weightings", "metrics"):
            if not isinstance(getattr(self, kind), Mapping):
                raise InputError(f'{kind} must be a dictionary by name, such as {{"mine": ...}}.')
        for name in self.added:
            if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][\w-]{0,39}", name, re.ASCII)):
                raise InputError(
                    f"{name!r} cannot name a run or a metric in MLflow. Use up to 40 letters, "
                    "digits, _ and -, starting with a letter."
                )


def reading_keys(layout: Layout) -> list[str]:
    """The names of the options that say how a sheet is read, without the leading dashes."""
    column_options = (role.option.removeprefix("--") for role in layout.roles)
    return ["sheet", "target", "inputs", "group", *column_options]


def options_from(layout: Layout, values: Mapping[str, Any]) -> Options:
    """A run's options from values such as `trials` or `distance-column`, which may be text.

    A key is a field of `Options` or `SearchSpace`, or a role's option. Other keys are ignored.
    """
    by_name = {key.replace("-", "_"): value for key, value in values.items() if value is not None}
    numeric_names = {*_RANGES, *(each.name for each in fields(SearchSpace))}
    for name in by_name.keys() & numeric_names:
        by_name[name] = _as_number(name, by_name[name])
    if isinstance(by_name.get("inputs"), str):
        by_name["inputs"] = next(csv.reader([by_name["inputs"]], skipinitialspace=True))
    option_by_role = {role.name: f"{role.name}_column" for role in layout.roles}

    def arguments_for(cls: type) -> dict[str, Any]:
        return {each.name: by_name[each.name] for each in fields(cls) if each.name in by_name}

    return Options(
        roles={role: by_name[name] for role, name in option_by_role.items() if name in by_name},
        space=SearchSpace(**arguments_for(SearchSpace)),
        **arguments_for(Options),
    )


def values_in_command(command: list[str]) -> dict[str, Any]:
    """The values in a stored command, whose arguments are like `--trials=5`, by name."""
    parts = (word.removeprefix("--").partition("=") for word in command)
    return {name: value for name, _, value in parts}


def _as_number(key: str, value: object) -> object:
    if not isinstance(value, str):
        return value
    try:
        return int(value) if value.removeprefix("-").isdigit() else float(value)
    except ValueError:
        raise InputError(f"{key} must be a number, not {value!r}.") from None
