"""The one error that users are meant to read."""


class InputError(ValueError):
    """Something the user can put right. The message names the cause and, if it can, the fix.

    Examples
    --------
    >>> import wrf
    >>> try:
    ...     wrf.SearchSpace(trees=0)
    ... except wrf.InputError as mistake:
    ...     print(mistake)
    The trees must number from 1 to 500, not 0.
    """
