"""The one error that users are meant to read."""


class InputError(ValueError):
    """A mistake that the user can put right. The message names the cause and, if known, the fix."""
