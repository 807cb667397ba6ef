"""A fact that goes with an answer. It is made once, where the fact is known."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self, SupportsInt, TypeAlias

from studies.findings.decisions import Decision
from wrf.errors import InputError

Level: TypeAlias = Literal["open", "caution", "detail"]
_MOST_LINES = 20


@dataclass(frozen=True)
class Finding:
    """An open point stops the answer, a caution follows it, and a detail is shown on request."""

    level: Level
    text: str
    """Whole sentences: what was found, with its lines, and then what to do about it."""
    lines: tuple[int, ...] = ()
    """All the lines of the file that it concerns."""
    ways: tuple[Decision, ...] = ()
    """Entries for site.toml, of which any one settles an open point. The cautious one is first."""

    @property
    def with_ways(self) -> str:
        """Its text, and what to write to settle it."""
        if not self.ways:
            return self.text
        which = "this" if len(self.ways) == 1 else "the one of these that is true"
        entries = "\n\n".join(way.as_toml() for way in self.ways)
        return f"{self.text}\nCorrect the sheet, or add {which} to site.toml:\n\n{entries}"

    def as_json(self) -> dict[str, Any]:
        found: dict[str, Any] = {"level": self.level, "text": self.text, "lines": list(self.lines)}
        if self.ways:
            found["ways"] = [{**vars(way), "toml": way.as_toml()} for way in self.ways]
        return found

    @classmethod
    def from_json(cls, found: Mapping[str, Any]) -> Self:
        ways = tuple(map(Decision.from_json, found.get("ways", ())))
        return cls(found["level"], found["text"], tuple(found["lines"]), ways)


def open_point(
    text: str, lines: Iterable[SupportsInt] = (), ways: Iterable[Decision] = ()
) -> Finding:
    """With no `ways`, the text itself must say how to settle it."""
    return Finding("open", text, _sorted(lines), tuple(ways))


def caution(text: str, lines: Iterable[SupportsInt] = ()) -> Finding:
    """Something that should change what the reader does. A clean answer has three at most."""
    return Finding("caution", text, _sorted(lines))


def detail(text: str, lines: Iterable[SupportsInt] = ()) -> Finding:
    """Evidence, for --verbose, JSON and the report."""
    return Finding("detail", text, _sorted(lines))


def _sorted(lines: Iterable[SupportsInt]) -> tuple[int, ...]:
    return tuple(sorted(set(map(int, lines))))


def name_lines(lines: Iterable[SupportsInt]) -> str:
    """For a finding's text, such as `lines 4, 9 and 12 more`."""
    numbers = _sorted(lines)
    more = f" and {len(numbers) - _MOST_LINES:,} more" if len(numbers) > _MOST_LINES else ""
    shown = ", ".join(map(str, numbers[:_MOST_LINES]))
    return f"line {shown}" if len(numbers) == 1 else f"lines {shown}{more}"


def at_level(findings: Iterable[Finding], *levels: Level) -> list[Finding]:
    """Those of these levels, each once."""
    return [each for each in dict.fromkeys(findings) if each.level in levels]


def texts(findings: Iterable[Finding]) -> list[str]:
    """Each one's sentences, once."""
    return list(dict.fromkeys(each.text for each in findings))


class HasFindings:
    """Gives an answer, which has `findings`, the `notes` that programs read."""

    findings: Sequence[Finding]

    @property
    def notes(self) -> list[str]:
        """The text of each finding."""
        return texts(self.findings)


class OpenPointError(InputError):
    """A question that is refused until the user has settled its open points.

    Parameters
    ----------
    findings
        The open points, which stay in `findings`. The message has each, with how to settle it.

    Examples
    --------
    >>> OpenPointError([open_point("Line 4 has no unit. Add one.", [4])]).findings[0].lines
    (4,)
    """

    def __init__(self, findings: Sequence[Finding]) -> None:
        super().__init__(findings)
        self.findings = list(findings)

    def __str__(self) -> str:
        return "\n\n".join([no_answer(self.findings), *(each.with_ways for each in self.findings)])


def no_answer(points: Sequence[Finding]) -> str:
    """The sentence that stands in place of an answer."""
    if len(points) == 1:
        return "There is no answer until this open point is settled."
    return f"There is no answer until these {len(points)} open points are settled."


def require_settled(findings: Iterable[Finding]) -> None:
    """Refuse the answer if any of its findings is open."""
    if points := at_level(findings, "open"):
        raise OpenPointError(points)
