"""What a study declares. Nothing heavy is imported here, so that --help stays quick."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from studies.records.layout import Layout

if TYPE_CHECKING:
    import click
    import pandas as pd

    from studies.spec.field import Field


@dataclass(frozen=True)
class Study:
    """One application of the shared workflow."""

    name: str
    title: str
    layout: Layout
    """How to find the columns in a user's table."""
    folds: int
    field: Callable[[], Field]
    """Returns what the field knows: its trend, its bound and its part of the report."""
    simulate: Callable[[int], pd.DataFrame] | None = None
    """Returns a simulated table for a seed, for runs without --data."""
    commands: tuple[click.Command, ...] = ()
    """The study's own questions, beside the shared commands."""
    program: str = "python YOUR_SCRIPT"
    """How its commands are started, for the messages that suggest one."""
    disclaimer: str = "It is a planning aid: the site's permit and its engineer govern."
    """Printed at the foot of the report."""
    own_model: str | None = None
    """The one of its field's `models` that always answers, and that needs no forests beside it.
    Without one, the model with the least cross-validated error answers."""
