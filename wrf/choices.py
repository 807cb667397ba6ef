"""The names that a user may choose from. It is light enough for a command's --help."""

from wrf.errors import InputError

SAMPLER_NAMES = ("tpe", "random", "firefly", "gwo", "woa", "tsa")
WEIGHTINGS = ("uniform", "r2", "rmse", "gwo", "woa", "tsa", "exact")


def check_choice(what: str, given: object, choices: tuple[str, ...]) -> None:
    if given not in choices:
        raise InputError(f"Unknown {what} {given!r}. Choose from {', '.join(choices)}.")
