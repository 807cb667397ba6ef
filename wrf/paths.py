"""Where a study is stored: full paths, the folder for its files, and URLs without passwords.

A home is the folder that holds a user's stored studies.
"""

import os
import re
from pathlib import Path, PurePath
from typing import TypeVar
from urllib.parse import unquote

AnyPath = TypeVar("AnyPath", bound=PurePath)

_SECRET_KEY = r"[?&][\w-]*(?:password|token)="  # In a URL's query.
# Group 1 is the password in `scheme://user:password@host`. It may itself hold @ or /, so it runs to
# the last @ before any `_SECRET_KEY`. Group 2 is the value of such a key.
_PASSWORD = re.compile(
    rf"^(?!sqlite)[^:/]+:/+[^:/]*:((?:(?!{_SECRET_KEY}).)+)@|{_SECRET_KEY}([^&]+)"
)
_MASK = "***"


def expand_tilde(path: str | Path) -> Path:
    """The path with `~` expanded. A name such as `~draft.csv`, which is no user's, is kept."""
    try:
        return Path(path).expanduser()
    except RuntimeError:
        return Path(path)


def full_path(path: str | Path) -> Path:
    """The absolute path with its links followed, except that a mapped drive keeps its letter."""
    expanded = expand_tilde(path)
    unresolved = Path(os.path.normpath(expanded.absolute()))
    return _unless_network_share(expanded.resolve(), unresolved)


def files_folder(home: Path) -> Path:
    """The folder for studies' files: `mlruns`, or `wrf-runs` if `mlruns` is an MLflow file store.

    Such a store takes every folder inside it for an experiment, so a study's folder would break it.
    A home that has already used either folder for studies keeps it.
    """
    mlruns, fallback = home / "mlruns", home / "wrf-runs"
    if fallback.is_dir():
        return fallback
    is_file_store = any(mlruns.glob("*/meta.yaml"))
    holds_study_files = (mlruns / "studies").is_dir() or any(mlruns.glob("wrf-*"))
    return fallback if is_file_store and not holds_study_files else mlruns


def masked(url: str) -> str:
    """The URL with stars in place of its password or token.

    >>> masked("postgresql://ana:p@ss@db/studies")
    'postgresql://ana:***@db/studies'
    >>> masked("postgresql://db:5432/studies?password=p@ss")
    'postgresql://db:5432/studies?password=***'
    """
    for match in reversed(list(_PASSWORD.finditer(url))):
        start, end = match.span(match.lastindex or 0)
        url = url[:start] + _MASK + url[end:]
    return url


def without_credentials(url: str) -> str:
    """The URL without its user, password and query. An SQLite URL is left as it is.

    >>> without_credentials("http://ana:p@ss@server:5000/mlflow?token=abc")
    'http://server:5000/mlflow'
    """
    if url.startswith("sqlite"):
        return url
    return re.sub(r"(?<=://)[^/]*@", "", masked(url)).partition("?")[0]


def without_passwords(message: str, *urls: str) -> str:
    """The message with stars in place of the passwords of `urls`, and of any part of one."""
    secrets: set[str] = set()
    for url in urls:
        for match in _PASSWORD.finditer(url):
            password = match[1] or match[2]
            # A URL parser may split the password at these characters, and quote one piece.
            pieces = re.findall(r"[^@/?#]+", password)
            secrets.update([password, unquote(password), *pieces])
    for secret in sorted(secrets, key=len, reverse=True):
        message = message.replace(secret, _MASK)
    return message


def _unless_network_share(resolved: AnyPath, unresolved: AnyPath) -> AnyPath:
    r"""`resolved`, or `unresolved` if `resolved` is on a network share, which MLflow refuses.

    >>> from pathlib import PureWindowsPath as Windows
    >>> print(_unless_network_share(Windows(r"\\server\blasts\pit"), Windows(r"Z:\pit")))
    Z:\pit
    >>> print(_unless_network_share(Windows(r"D:\blasts\pit"), Windows(r"C:\link")))
    D:\blasts\pit
    """
    return unresolved if resolved.drive.startswith("\\\\") else resolved
