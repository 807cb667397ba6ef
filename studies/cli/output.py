"""Where a command's output goes.

In the terminal, answers go to standard output, and progress and notes to standard error. When the
page runs a command, the output is collected in a `Transcript` instead.
"""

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


VERBOSE, AS_JSON = "--verbose", "--json"
"""Two flags whose values are kept in the `meta` of click's context, under these keys."""
_TEXT_WIDTH, _PIPED_TABLE_WIDTH, _COLUMN_GAP = 100, 200, 3


@dataclass
class Transcript:
    """The output of one command, in parts that the page can lay out."""

    parts: list[tuple[str, pd.DataFrame | None]] = field(default_factory=list)
    """In order: a text alone, or a table after its title."""
    findings: list[Finding] = field(default_factory=list)
    status: str | None = None
    """The verdict in one word, as in --json, if the answer has one."""
    on_step: Callable[[str], None] = lambda text: None


_OPEN: ContextVar[Transcript | None] = ContextVar("transcript", default=None)


def current_transcript() -> Transcript | None:
    """The transcript that collects this thread's output, or None in the terminal."""
    return _OPEN.get()


@contextmanager
def transcribed(transcript: Transcript) -> Iterator[None]:
    """Inside this block, commands write to the transcript, and raise their errors."""
    token = _OPEN.set(transcript)
    try:
        yield
    finally:
        _OPEN.reset(token)


def record_status(status: str | None) -> None:
    """Pass the verdict to the page, which colours the answer by it."""
    if transcript := current_transcript():
        transcript.status = status


def is_verbose() -> bool:
    return bool(click.get_current_context().meta.get(VERBOSE))


def _printable(text: str) -> str:
    """Replace control characters, by which the text of a file could command the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)


def note(text: str) -> None:
    """Print a remark to standard error. The page does not show remarks."""
    if not current_transcript():
        click.echo(_printable(text), err=True)


def say(text: str) -> None:
    """Print a part of the answer to standard output."""
    if transcript := current_transcript():
        transcript.parts.append((text, None))
    else:
        click.echo(_printable(text))


def wrapped(text: str) -> str:
    """Wrap prose for the terminal. A command after "run:" stays on one line, to be copied."""
    if current_transcript():
        return text
    prose, run, command = text.partition(" run: ")
    lines = textwrap.fill(
        prose + run,
        _TEXT_WIDTH,
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    return f"{lines} {command}" if command else lines


def print_findings(findings: Iterable[Finding], show: Callable[[str], None] = note) -> None:
    """Print open points with how to settle them, then cautions, and with --verbose details."""
    findings = list(findings)
    for point in at_level(findings, "open"):
        show(f"Open: {point.with_ways}\n")
    for each in at_level(findings, "caution"):
        show(wrapped(f"Caution: {each.text}"))
    if is_verbose():
        for each in at_level(findings, "detail"):
            show(wrapped(each.text))


def print_json(answer: Any) -> None:
    click.echo(json.dumps(answer, indent=1, allow_nan=False))


def print_table(frame: pd.DataFrame, title: str) -> None:
    if transcript := current_transcript():
        transcript.parts.append((title, frame))
        return
    is_number = [(str(name), dtype.kind in "iuf") for name, dtype in frame.dtypes.items()]
    print_rows(is_number, frame.itertuples(index=False, name=None), title)


def print_rows(
    columns: list[tuple[str, bool]], rows: Iterable[Iterable[object]], title: str
) -> None:
    """Print a table without importing pandas. One that is too wide is printed in blocks.

    `columns` has each column's heading, and whether the column holds numbers.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_TABLE_WIDTH
    cells = [[_printable(as_text(cell)) for cell in row] for row in rows]
    whole = [
        Column(_printable(name), [row[place] for row in cells], is_number)
        for place, (name, is_number) in enumerate(columns)
    ]
    room = console.width + _COLUMN_GAP  # the last column has no gap after it
    for place, block in enumerate(
        in_blocks(whole, room, lambda each: each.least_width() + _COLUMN_GAP)
    ):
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
    """The width of each column that must wrap to fit in `room`, and None for the others.

    Left to itself, Rich would break numbers across lines.
    """
    whole = [max(len(column.heading), column.longest_cell) for column in block]
    least, widths = [column.least_width() for column in block], list(whole)
    for _ in range(sum(whole) + _COLUMN_GAP * len(block) - room):
        loosest = max(range(len(block)), key=lambda place: widths[place] - least[place])
        widths[loosest] -= 1
    return [width if width < full else None for width, full in zip(widths, whole, strict=True)]


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that reports the current step, such as "Tuning: 3 of 100".

    A terminal shows one live line. A log gets one line for each step, without the count.
    """
    from rich.console import Console

    if transcript := current_transcript():
        yield transcript.on_step
        return
    console = Console(stderr=True)
    if console.is_terminal:
        with console.status("Starting") as status:
            yield status.update
        return
    printed = set()

    def print_once(text: str) -> None:
        if (step := text.partition(":")[0]) not in printed:
            printed.add(step)
            note(f"{step}…")

    yield print_once
