"""What travels with every answer, and what the user has settled. Nothing heavy is imported here."""

import json
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, SupportsInt, TypeAlias

from wrf.errors import InputError

# JOINED decisions: What the user has said of a sheet or a question: the `[[settled]]` entries of site.toml.

TOPICS = ("word", "name", "column", "rows", "change", "shot")
"""What a decision may be about. None is a line's number, which sorting would change."""


@dataclass(frozen=True)
class Decision:
    """One entry, such as: the word "cracked" means "too weak to test"."""

    topic: str
    subject: str
    means: str
    covers: tuple[str, ...] = ()
    """The blasts or mixes that it holds for. With none, it carries over as the sheet grows."""
    reason: str = ""

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        return cls(
            entry["topic"],
            entry["subject"],
            entry["means"],
            tuple(entry["covers"]),
            entry["reason"],
        )

    def as_toml(self) -> str:
        """As the user writes it. A JSON string or list is also one in TOML."""
        keys: dict[str, object] = {self.topic: self.subject, "means": self.means}
        if self.covers:
            keys["covers"] = self.covers
        keys["reason"] = self.reason
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in keys.items())
        return "\n".join(["[[settled]]", *lines]).replace("\x7f", "\\u007f")


@dataclass(frozen=True)
class Decisions:
    """All of a home's entries for one study."""

    entries: tuple[Decision, ...] = ()

    def on(self, topic: str, subject: str | None = None) -> list[Decision]:
        """Those on a topic, or on one subject of it, whatever its case and spacing."""
        found = [each for each in self.entries if each.topic == topic]
        if subject is None:
            return found
        return [each for each in found if folded(each.subject) == folded(subject)]


NONE_SETTLED = Decisions()


def folded(text: str) -> str:
    """The same for texts that differ only in case or spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


# JOINED finding: A fact that goes with an answer. It is made once, where the fact is known.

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


# JOINED ambiguity: Something that can be taken in several ways: how the user took it, or the question to ask.


@dataclass(frozen=True)
class Ambiguity:
    """One place both reads the user's decision and words the request for it, so the two agree.

    >>> cracked = Ambiguity("word", "cracked", ("too weak", "not tested"), ("not tested",))
    >>> point = cracked.ask("'cracked' is no number, on line 7.", [7], ["M3"])
    >>> decisions = Decisions(point.ways[1:])
    >>> cracked.meanings_for(decisions, ["M3", "M4"])
    ['not tested', None]
    """

    topic: str
    """One of `studies.findings.TOPICS`."""
    subject: str
    meanings: tuple[str, ...]
    """In plain words, the cautious one first. They are stored in users' files, so never change."""
    for_named_groups: tuple[str, ...] = ()
    """Those meanings that leave results out, or vouch for particular rows. They hold only for the
    blasts or mixes that the decision names, so that it cannot hide next month's failure."""

    def meaning(self, decisions: Decisions) -> str | None:
        """What the user says it means wherever it occurs; None while that is unsettled."""
        return self.meanings_for(decisions, [None])[0]

    def meanings_for(self, decisions: Decisions, groups: Iterable[str | None]) -> list[str | None]:
        """The same for each of some rows, given the names of their blasts or mixes."""
        known = {folded(meaning): meaning for meaning in self.meanings}
        everywhere: set[str] = set()
        by_group: dict[str, set[str]] = {}
        for decision in decisions.on(self.topic, self.subject):
            if (meaning := known.get(folded(decision.means))) is None:
                continue
            for group in decision.covers:
                by_group.setdefault(folded(group), set()).add(meaning)
            if not decision.covers and meaning not in self.for_named_groups:
                everywhere.add(meaning)
        return [self._only(by_group.get(folded(group or ""), everywhere)) for group in groups]

    def ask(
        self, text: str, lines: Iterable[SupportsInt] = (), groups: Iterable[str] = ()
    ) -> Finding:
        """The open point for the unsettled `lines`, whose blasts or mixes are `groups`."""
        names = tuple(dict.fromkeys(map(str, groups)))
        ways = (
            Decision(self.topic, self.subject, each, names if each in self.for_named_groups else ())
            for each in self.meanings
        )
        return open_point(text, lines, ways)

    def offer(self, text: str, lines: Iterable[SupportsInt] = ()) -> Finding:
        """A caution with the same ways, where the answer takes the cautious side meanwhile."""
        return replace(self.ask(text, lines), level="caution")

    def _only(self, meanings: set[str]) -> str | None:
        if len(meanings) > 1:
            one, other, *_ = sorted(meanings)
            raise InputError(
                f"site.toml says that '{self.subject}' means both '{one}' and '{other}'. Keep the "
                "entry that is true."
            )
        return next(iter(meanings), None)


# JOINED findings: What travels with every answer, and what the user has settled. Nothing heavy is imported here.

__all__ = [
    "NONE_SETTLED",
    "Ambiguity",
    "Decision",
    "Decisions",
    "Finding",
    "HasFindings",
    "OpenPointError",
    "at_level",
    "caution",
    "detail",
    "name_lines",
    "open_point",
    "require_settled",
    "texts",
]


def quoted(names: Iterable[str]) -> str:
    *first, last = (f"'{name}'" for name in names)
    return f"{', '.join(first)} and {last}" if first else last
