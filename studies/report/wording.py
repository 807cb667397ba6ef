"""A finding's words for a page that a manager or a regulator reads."""

import re
from collections.abc import Iterable

_TO_TYPE = re.compile(r"(?<![\w-])--[a-z]|`|python -m|site\.toml|MLflow|\bcommand\b")
_PARTS = re.compile(r"(?<=[.;]) |(?<=,) (?=so )")


def for_readers(texts: Iterable[str]) -> list[str]:
    """Without the sentences, or their last clauses, that tell what to type.

    >>> for_readers(["'Q' is taken as the charge, so check it with --charge-column.", "Run `x`."])
    ["'Q' is taken as the charge."]
    """
    return list(dict.fromkeys(filter(None, map(_without_options, texts))))


def _without_options(text: str) -> str:
    kept: list[str] = []
    for part in _PARTS.split(text):
        if not _TO_TYPE.search(part):
            kept.append(part)
        elif kept:
            kept[-1] = kept[-1].rstrip(".,;") + "."
    return " ".join(kept)
