"""A finding's words for a page that a manager or a regulator reads."""

import re
from collections.abc import Iterable

# A name such as O`Brien's is not one of these.
_TO_TYPE = re.compile(r"(?<![\w-])--[a-z]|(?<!\w)`\w|python -m|site\.toml|MLflow|study's command")
_PARTS = re.compile(r"(?<=[.;]) |(?<=,) (?=so )")


def for_readers(texts: Iterable[str]) -> list[str]:
    """Without the sentences, or their last clauses, that tell what to type.

    >>> for_readers(["'Q' is taken as the charge, so check it with --charge-column.", "Run `x`."])
    ["'Q' is taken as the charge."]
    >>> for_readers(["Not measured: O`Brien, Fire command."])
    ['Not measured: O`Brien, Fire command.']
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
