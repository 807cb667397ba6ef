"""A command's output, kept in its parts for a page to show, in place of being printed."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from studies.findings import Finding

if TYPE_CHECKING:
    import pandas as pd

    from studies.spec.provenance import Provenance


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


def tell_status(status: str | None) -> None:
    if transcript := open_transcript():
        transcript.status = status
