"""Keeping the passwords in URLs out of everything we print or store."""

import re
from urllib.parse import unquote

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
