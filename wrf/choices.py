"""The names that a user may choose from, and the defaults. --help needs no heavier import."""

from wrf.errors import InputError

SAMPLER_NAMES = ("tpe", "random", "firefly", "gwo", "woa", "tsa")
WEIGHTINGS = ("uniform", "r2", "rmse", "gwo", "woa", "tsa", "exact")
FORESTS = ("published", "mixed")
UNTUNED = "rf"
"""The name of the forest that tuning and weighting have to beat."""
SWARM_RULES = ("published", "improved")
SWARM_SIZE = 100
ITERATIONS = 1000
TEST_SIZE = 0.2
"""The share of rows that a study holds out."""


def check_choice(what: str, given: object, choices: tuple[str, ...]) -> None:
    if given not in choices:
        raise InputError(f"Unknown {what} {given!r}. Choose from {', '.join(choices)}.")


def name_of(choice: object) -> str:
    """The name of a choice: the text itself, or the class name of a user's class or object."""
    if isinstance(choice, str):
        return choice
    return choice.__name__ if isinstance(choice, type) else type(choice).__name__
