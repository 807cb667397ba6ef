"""A path in full, in a form that SQLite and MLflow accept."""

import os
from pathlib import Path, PurePath
from typing import TypeVar

AnyPath = TypeVar("AnyPath", bound=PurePath)


def full_path(path: str | Path) -> Path:
    """Absolute and with its links followed, except that a mapped drive keeps its letter."""
    given = Path(path).expanduser()
    return unless_a_share(given.resolve(), Path(os.path.normpath(given.absolute())))


def unless_a_share(resolved: AnyPath, as_given: AnyPath) -> AnyPath:
    r"""Windows resolves a mapped drive to its network share, which MLflow refuses.

    >>> from pathlib import PureWindowsPath as Windows
    >>> print(unless_a_share(Windows(r"\\server\blasts\pit"), Windows(r"Z:\pit")))
    Z:\pit
    >>> print(unless_a_share(Windows(r"D:\blasts\pit"), Windows(r"C:\link")))
    D:\blasts\pit
    """
    return as_given if resolved.drive.startswith("\\\\") else resolved
