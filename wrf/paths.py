"""A path in full, in a form that SQLite and MLflow accept."""

import os
import re
from pathlib import Path, PurePath
from typing import TypeVar
from urllib.parse import unquote

# JOINED paths: A path in full, in a form that SQLite and MLflow accept.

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


# JOINED folder: The folder, beside MLflow's database, that holds our files.

_USUAL, _ASIDE = "mlruns", "wrf-runs"


def files_folder(home: Path) -> Path:
    """`mlruns`; or `wrf-runs` where `mlruns` is a file-based MLflow store of the user's.

    Such a store takes every folder in it for an experiment, so ours would break it.
    """
    usual, aside = home / _USUAL, home / _ASIDE
    if aside.is_dir():
        return aside
    is_a_store = any(usual.glob("*/meta.yaml"))
    holds_ours = (usual / "studies").is_dir() or any(usual.glob("wrf-*"))
    return aside if is_a_store and not holds_ours else usual


# JOINED urls: Keeping the passwords in URLs out of everything we print or store.

# A password typed without escapes may itself hold @ or /, so it runs to the last @.
_PASSWORD = re.compile(r"^(?!sqlite)[^:/]+:/+[^:/]*:(.+)@|[?&][\w-]*(?:password|token)=([^&]+)")
_MASK = "***"


def masked(url: str) -> str:
    """
    >>> masked("postgresql://ana:p@ss@db/studies")
    'postgresql://ana:***@db/studies'
    """
    for match in reversed(list(_PASSWORD.finditer(url))):
        start, end = match.span(match.lastindex or 0)
        url = url[:start] + _MASK + url[end:]
    return url


def without_credentials(url: str) -> str:
    """A URL that others may be given, and that still opens.

    >>> without_credentials("http://ana:p@ss@server:5000/mlflow?token=abc")
    'http://server:5000/mlflow'
    """
    if url.startswith("sqlite"):
        return url
    return re.sub(r"(?<=://)[^/]*@", "", masked(url)).partition("?")[0]


def without_passwords(message: str, *urls: str) -> str:
    """`message`, with the passwords of `urls` masked wherever they, or their parts, stand."""
    passwords = [m[m.lastindex or 0] for url in urls for m in _PASSWORD.finditer(url)]
    forms = {form for p in passwords for form in (p, unquote(p), *re.split(r"[@/?#]", p)) if form}
    for form in sorted(forms, key=len, reverse=True):
        message = message.replace(form, _MASK)
    return message
