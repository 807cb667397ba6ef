"""A part of the report."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Section:
    """Plain text, tables and figures. Captions are the keys, and name the logged files too."""

    title: str
    paragraphs: list[str] = field(default_factory=list)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Shown without their index."""
    figures: dict[str, Callable[[], Figure]] = field(default_factory=dict)
    """Each is drawn when it is needed, so that they are not all in memory at once."""
    numbers: dict[str, pd.DataFrame] = field(default_factory=dict)
    """For a table whose cells join a number to a mark or a range: the same in plain numbers."""


def by_file_name(captions: Iterable[str]) -> dict[str, str]:
    """The captions, each under a plain name of its own."""
    named: dict[str, str] = {}
    for caption in captions:
        name = re.sub(r"[^a-z0-9]+", "_", caption.lower()).strip("_")[:80] or "untitled"
        named[f"{name}__{len(named)}" if name in named else name] = caption
    return named
