"""Where a command's output goes.

In the terminal, answers go to standard output, and progress and notes to standard error. When the
web page runs a command, the output is collected in a `Transcript` instead.
"""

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


# The values of these two flags are stored in the `meta` of click's context, under these keys.
VERBOSE = "--verbose"
AS_JSON = "--json"

# Widths in characters
_PIPED_TABLE_WIDTH = 200  # when standard output is not a terminal
_COLUMN_GAP = 3
_WRAPPER = textwrap.TextWrapper(
    width=100, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
)


@dataclass
class Transcript:
    """The output of one command, in parts that the web page can lay out."""

    parts: list[tuple[str, "pd.DataFrame | None"]] = field(default_factory=list)
    """The output in order. Each part is (text, None) or (title, table)."""
    findings: list[Finding] = field(default_factory=list)
    status: str | None = None
    """The verdict in one word, as in --json, if the answer has one."""
    on_step: Callable[[str], None] = lambda text: None
    """A callback that is given each progress message."""


TRANSCRIPT: ContextVar[Transcript | None] = ContextVar("transcript", default=None)


def current_transcript() -> Transcript | None:
    """The transcript that collects this thread's output, or None in the terminal."""
    return TRANSCRIPT.get()


def record_status(status: str | None) -> None:
    """Pass the verdict to the web page, where it sets the answer's colour."""
    if transcript := current_transcript():
        transcript.status = status


def is_verbose() -> bool:
    return bool(click.get_current_context().meta.get(VERBOSE))


def _printable(text: str) -> str:
    """Replace control characters, so that text from a file cannot send terminal escape codes."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)


def note(text: str) -> None:
    """Print a remark to standard error. The web page does not show remarks."""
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
    prose, separator, command = text.partition(" run: ")
    lines = _WRAPPER.fill(prose + separator)
    return f"{lines} {command}" if command else lines


def print_findings(findings: Iterable[Finding], show: Callable[[str], None] = note) -> None:
    """Print the open points, then the cautions, and with --verbose the details.

    An open point stops the answer until the user settles it, so it is printed with the entries for
    site.toml that would do so.
    """
    findings = list(findings)
    for point in at_level(findings, "open"):
        show(f"Open: {point.text_with_decisions}\n")
    for each in at_level(findings, "caution"):
        show(wrapped(f"Caution: {each.text}"))
    if is_verbose():
        for each in at_level(findings, "detail"):
            show(wrapped(each.text))


def print_json(answer: Any) -> None:
    click.echo(json.dumps(answer, indent=1, allow_nan=False))


def print_table(frame: "pd.DataFrame", title: str) -> None:
    if transcript := current_transcript():
        transcript.parts.append((title, frame))
        return
    columns = [(str(name), dtype.kind in "iuf") for name, dtype in frame.dtypes.items()]
    print_rows(columns, frame.itertuples(index=False, name=None), title)


def print_rows(
    columns: list[tuple[str, bool]], rows: Iterable[Iterable[object]], title: str
) -> None:
    """Print a table without importing pandas. A wide one is printed in blocks of columns.

    `columns` has each column's heading, and whether the column holds numbers.
    """
    from rich import box
    from rich.console import Console
    from rich.table import Table

    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _PIPED_TABLE_WIDTH
    cells = [[_printable(as_text(cell)) for cell in row] for row in rows]
    all_columns = [
        Column(_printable(name), [row[index] for row in cells], is_numeric)
        for index, (name, is_numeric) in enumerate(columns)
    ]
    available_width = console.width + _COLUMN_GAP  # the last column has no gap after it
    blocks = in_blocks(all_columns, available_width, lambda each: each.least_width() + _COLUMN_GAP)
    for index, block in enumerate(blocks):
        table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for column, width in zip(block, _wrap_widths(block, available_width), strict=True):
            justify: Any = "right" if column.is_numeric else "left"
            table.add_column(column.heading, justify=justify, overflow="fold", max_width=width)
        for row in zip(*(column.cells for column in block), strict=True):
            table.add_row(*row)
        say(title if index == 0 else "")
        console.print(table)


def _wrap_widths(block: list[Column], available_width: int) -> list[int | None]:
    """For each column, the width to wrap it at, or None if it fits.

    Left to choose the widths, the library Rich would break numbers across lines.
    """
    full_widths = [max(len(column.heading), column.longest_cell_length) for column in block]
    min_widths = [column.least_width() for column in block]
    widths = list(full_widths)
    while sum(widths) + _COLUMN_GAP * len(block) > available_width:
        slack = [width - minimum for width, minimum in zip(widths, min_widths, strict=True)]
        widths[slack.index(max(slack))] -= 1
    width_pairs = zip(widths, full_widths, strict=True)
    return [width if width < full_width else None for width, full_width in width_pairs]


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that reports the current step, such as "Tuning: 3 of 100".

    A terminal shows one live line. A file or a pipe gets a line for each step, without the count.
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
    printed_steps = set()

    def print_once(text: str) -> None:
        if (step := text.partition(":")[0]) not in printed_steps:
            printed_steps.add(step)
            note(f"{step}…")

    yield print_once
