"""The error whose message is for users, and the wording of a system error."""


class InputError(ValueError):
    """A mistake that the user can put right. The message names the cause and, if known, the fix."""


def describe_os_error(error: OSError) -> str:
    """The operating system's message, with the file's name if there is one.

    >>> describe_os_error(OSError(28, "No space left on device"))
    'No space left on device.'
    """
    reason = error.strerror or str(error)
    return f"{reason}: {error.filename}." if error.filename else f"{reason}."
