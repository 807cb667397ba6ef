"""The one error that users are meant to read."""


class InputError(ValueError):
    """A mistake that the user can put right. The message names the cause and, if known, the fix."""


def describe_os_error(error: OSError) -> str:
    """The system's reason, with the file if there is one.

    >>> describe_os_error(OSError(28, "No space left on device"))
    'No space left on device.'
    """
    reason = error.strerror or str(error)
    return f"{reason}: {error.filename}." if error.filename else f"{reason}."
