"""What a study declares. Nothing heavy is imported here, so that --help stays quick."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic

from studies.records.layout import Layout
from studies.spec.field import Answering, Field

if TYPE_CHECKING:
    import click
    import pandas as pd

    from studies.records.model import Records


SHIPPED = ("ppv", "airblast", "backfill", "general")
"""The studies that come with the package. They may share a home, and its site.toml."""


def shipped(name: str) -> Study:
    """One of those, for code that it is itself built on."""
    return pkgutil.resolve_name(f"studies.{name}:STUDY")


@dataclass(frozen=True)
class Study(Generic[Answering]):
    """One application of the shared workflow, such as `studies.ppv.STUDY`.

    Parameters
    ----------
    name, title
        Its name in the home folder, and in the report.
    layout
        How to find the columns in a user's table.
    folds
        Of cross-validation, unless a run gives others.
    field
        Returns what the field knows: its models, its bound and its part of the report.
    simulate
        Returns a simulated table for a seed, for runs without --data.
    commands
        The study's own questions, beside the shared commands.
    program
        How its commands are started, for the messages that suggest one.
    disclaimer
        Printed in the report.
    own_model
        The one of its field's `models` that always answers, and that needs no forests beside it.
        Without one, the model with the least cross-validated error answers.
    model_names
        Each of its field's `models` by name, and what it is in a few words.
    own_model_yields
        Whether, on these training records, the best rival answers unless it is clearly worse.
    learns_from_floors
        Whether its own model can answer when every result lay below what could be measured.

    Examples
    --------
    >>> import studies.general
    >>> capacity = studies.Role("target", "capacity", ("capacity",), required=True)
    >>> layout = Layout(capacity, roles=(), group=studies.Role("group", "site", text=True))
    >>> piles = Study("piles", "Pile capacity", layout, folds=4, field=studies.general.STUDY.field)
    """

    name: str
    title: str
    layout: Layout
    folds: int
    field: Callable[[], Field[Answering]]
    simulate: Callable[[int], pd.DataFrame] | None = None
    commands: tuple[click.Command, ...] = ()
    program: str = "python YOUR_SCRIPT"
    disclaimer: str = "It is a planning aid: the site's permit and its engineer govern."
    own_model: str | None = None
    model_names: tuple[tuple[str, str], ...] = ()
    own_model_yields: Callable[[Records], bool] | None = None
    learns_from_floors: bool = False
