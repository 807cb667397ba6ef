"""The names that a user may choose from, and the defaults.

This module is quick to import, so that a command's --help can show them.
"""

from wrf.errors import InputError

SAMPLER_NAMES = ("tpe", "random", "firefly", "gwo", "woa", "tsa")
"""What proposes tuning trials: Optuna's TPE, random search, or a swarm (`firefly` is the firefly
algorithm, `gwo` the grey wolf optimiser, `woa` the whale optimisation algorithm, and `tsa`
the tunicate swarm algorithm)."""
WEIGHTINGS = ("uniform", "r2", "rmse", "gwo", "woa", "tsa", "exact")
"""How trees are weighted: equally, by each tree's R² or RMSE, by a swarm, or by an exact solver."""
FORESTS = ("published", "mixed")
"""The kinds of weighted forest: trees on bootstrap samples, or a mix of several kinds of tree."""
UNTUNED = "rf"
"""The name of the baseline model: a random forest that is neither tuned nor weighted."""
SWARM_RULES = ("published", "improved")
"""A swarm's update equations: as its authors published them, or with this project's changes."""
SWARM_SIZE = 100
"""The default number of agents in a swarm that searches for tree weights."""
ITERATIONS = 1000
"""The default number of generations of that search."""
TEST_SIZE = 0.2
"""The default fraction of rows that a study holds out for testing."""


def check_choice(option_name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"Unknown {option_name} {value!r}. Choose from {', '.join(choices)}.")


def name_of(choice: object) -> str:
    """The name of a choice: the text itself, or the class name of a user's class or object."""
    if isinstance(choice, str):
        return choice
    return choice.__name__ if isinstance(choice, type) else type(choice).__name__
