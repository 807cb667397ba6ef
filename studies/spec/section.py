"""A part of the report."""

from collections.abc import Callable
from dataclasses import dataclass, field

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
