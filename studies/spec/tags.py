"""The tags of the classes that every field saves with a study, and of a user's classes.

A tag is the name under which a class is stored in a file, in place of its import path.
"""

from collections.abc import Callable
from typing import TypeVar

from wrf.errors import InputError
from wrf.saving.tags import MIGRATIONS, TAGS

ClassT = TypeVar("ClassT", bound=type)

SHARED_TAGS = {
    "schema": "studies.records.records:Schema",
    "derived": "studies.records.records:Derived",
    "records-3": "studies.records.records:Records",
    "left-out": "studies.records.records:LeftOut",
    "provenance-3": "studies.spec.provenance:Provenance",
    "finding": "studies.findings:Finding",
    "decision": "studies.findings:Decision",
    "decisions": "studies.findings:Decisions",
}
"""Tag → "module:class". A number in a tag is the version of the class's stored attributes."""

SHARED_RENAMED: dict[str, dict[str, str]] = {}
"""For each tag, an attribute's name in older files → its name today."""


def stored(tag: str) -> Callable[[ClassT], ClassT]:
    """A decorator that lets a class of your own be saved with a study, and loaded again.

    Its attributes may be plain values, arrays, DataFrames, scikit-learn estimators, and other
    classes with a tag.

    Parameters
    ----------
    tag
        The name under which it is stored. Keep it when you rename or move the class.

    Returns
    -------
    The decorator, which leaves the class as it is.

    Examples
    --------
    >>> @stored("example-pile")
    ... class Pile:
    ...     depth = 12.0
    """
    # A tag is this package's if it maps to an import path, or is a retired one in `MIGRATIONS`.
    if isinstance(TAGS.get(tag), str) or tag in MIGRATIONS:
        raise InputError(f"The tag {tag!r} is one of wrf-studies' own. Choose another.")

    def decorate(cls: ClassT) -> ClassT:
        TAGS[tag] = cls
        return cls

    return decorate
