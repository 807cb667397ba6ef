"""Answers go to standard output; progress and notes to standard error."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

from studies.records.cells import as_text

if TYPE_CHECKING:
    import pandas as pd

_PIPED_WIDTH = 200


def printable(text: str) -> str:
    """Without control characters, by which a file's text could command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def say(text: str) -> None:
    click.echo(printable(text))


def print_json(answer: Any) -> None:
    click.echo(json.dumps(answer, indent=1, allow_nan=False))


def print_table(frame: pd.DataFrame, title: str) -> None:
    is_number = [(str(name), dtype.kind in "iuf") for name, dtype in frame.dtypes.items()]
    print_rows(is_number, frame.itertuples(index=False, name=None), title)


def print_rows(
    columns: list[tuple[str, bool]], rows: Iterable[Iterable[object]], title: str
) -> None:
    """`columns` has each heading, and whether it is of numbers. It needs no pandas."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, is_number in columns:
        table.add_column(printable(name), justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        table.add_row(*(printable(as_text(cell)) for cell in row))
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    say(title)
    console.print(table)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A live line in a terminal. In a log, a line for each step, whatever its count."""
    from rich.console import Console

    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("Starting") as status:
            yield status.update
        return
    told = set()

    def tell(text: str) -> None:
        if (step := text.partition(":")[0]) not in told:
            told.add(step)
            note(f"{step}…")

    yield tell
