"""Answers go to standard output; progress and notes to standard error."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import click

from studies.findings import Finding, at_level
from studies.report.columns import Column, in_blocks
from wrf.text import as_text

if TYPE_CHECKING:
    import pandas as pd

    from studies.spec.provenance import Provenance


# JOINED transcript: A command's output, kept in its parts for a page to show, in place of being printed.


@dataclass
class Transcript:
    parts: list[tuple[str, pd.DataFrame | None]] = field(default_factory=list)
    """In order: a text alone, or a table after its title."""
    findings: list[Finding] = field(default_factory=list)
    provenance: Provenance | None = None
    status: str | None = None
    """The verdict in one word, as in --json, if the answer has one."""
    on_step: Callable[[str], None] = lambda text: None


_OPEN: ContextVar[Transcript | None] = ContextVar("transcript", default=None)


def open_transcript() -> Transcript | None:
    """None in the terminal."""
    return _OPEN.get()


@contextmanager
def transcribed(transcript: Transcript) -> Iterator[Transcript]:
    """Commands that this thread calls meanwhile print nothing, and let their errors through."""
    token = _OPEN.set(transcript)
    try:
        yield transcript
    finally:
        _OPEN.reset(token)


def record_status(status: str | None) -> None:
    if transcript := open_transcript():
        transcript.status = status


# JOINED output: Answers go to standard output; progress and notes to standard error.

VERBOSE, AS_JSON = "studies.verbose", "studies.json"
"""The keys of --verbose and --json in click's `meta`."""
_WIDEST_TEXT = 100
_PIPED_WIDTH, _GAP = 200, 3


def is_verbose() -> bool:
    return bool(click.get_current_context().meta.get(VERBOSE))


def printable(text: str) -> str:
    """Without control characters, by which a file's text could command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)


def note(text: str) -> None:
    if not open_transcript():
        click.echo(printable(text), err=True)


def say(text: str) -> None:
    if transcript := open_transcript():
        transcript.parts.append((text, None))
    else:
        click.echo(printable(text))


def wrapped(text: str) -> str:
    """A command in the text stays on one line, so that it can be copied."""
    if open_transcript():
        return text
    prose, run, command = text.partition(" run: ")
    lines = textwrap.fill(
        prose + run,
        _WIDEST_TEXT,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return f"{lines} {command}" if command else lines


def print_findings(findings: Iterable[Finding], show: Callable[[str], None] = note) -> None:
    """The open points with how to settle them, the cautions, and with --verbose the details."""
    findings = list(findings)
    for point in at_level(findings, "open"):
        show(f"Open: {point.with_ways}\n")
    for each in at_level(findings, "caution"):
        show(wrapped(f"Caution: {each.text}"))
    if click.get_current_context().meta.get(VERBOSE):
        for each in at_level(findings, "detail"):
            show(wrapped(each.text))


def print_json(answer: Any) -> None:
    click.echo(json.dumps(answer, indent=1, allow_nan=False))


def print_table(frame: pd.DataFrame, title: str) -> None:
    if transcript := open_transcript():
        transcript.parts.append((title, frame))
        return
    is_number = [(str(name), dtype.kind in "iuf") for name, dtype in frame.dtypes.items()]
    print_rows(is_number, frame.itertuples(index=False, name=None), title)


def print_rows(
    columns: list[tuple[str, bool]], rows: Iterable[Iterable[object]], title: str
) -> None:
    """`columns` has each heading, and whether it is of numbers. It needs no pandas."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    cells = [[printable(as_text(cell)) for cell in row] for row in rows]
    whole = [
        Column(printable(name), [row[place] for row in cells], is_number)
        for place, (name, is_number) in enumerate(columns)
    ]
    room = console.width + _GAP  # the last column has no gap after it
    for place, block in enumerate(in_blocks(whole, room, lambda each: each.least_width() + _GAP)):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for column, width in zip(block, _narrowed(block, room), strict=True):
            table.add_column(
                column.heading,
                justify="right" if column.is_numeric else "left",
                overflow="fold",
                max_width=width,
            )
        for row in zip(*(column.cells for column in block), strict=True):
            table.add_row(*row)
        say("" if place else title)
        console.print(table)


def _narrowed(block: list[Column], room: int) -> list[int | None]:
    """The width of each column that must wrap for the block to fit. Rich alone breaks numbers."""
    whole = [max(len(column.heading), column.longest_cell) for column in block]
    least, widths = [column.least_width() for column in block], list(whole)
    for _ in range(sum(whole) + _GAP * len(block) - room):
        loosest = max(range(len(block)), key=lambda place: widths[place] - least[place])
        widths[loosest] -= 1
    return [width if width < full else None for width, full in zip(widths, whole, strict=True)]


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A live line in a terminal. In a log, a line for each step, whatever its count."""
    from rich.console import Console

    if transcript := open_transcript():
        yield transcript.on_step
        return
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
