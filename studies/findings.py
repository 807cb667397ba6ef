"""Findings, which go with every answer, and the user's decisions, which settle open points.

An *open point* is a doubt about a sheet or a question, which stops the answer. A *decision* is the
entry in site.toml by which the user settles it. A *group* is the rows of one blast or mix. This
module imports no slow library.
"""

import json
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self, SupportsInt, TypeAlias

from wrf.errors import InputError

Level: TypeAlias = Literal["open", "caution", "detail"]
TOPICS = ("word", "name", "column", "rows", "change", "shot")
"""What a decision may be about: a word in a cell, a place's name, a column, some groups' rows,
a change at the site, or a planned shot. Line numbers are not, since sorting changes them."""
_MAX_LINES_LISTED = 20


@dataclass(frozen=True)
class Decision:
    """One `[[settled]]` entry of site.toml: the word "cracked" means "too weak to test"."""

    topic: str
    """One of `TOPICS`, such as "word"."""
    subject: str
    """The word, column or other thing in doubt, such as "cracked"."""
    means: str
    """The meaning that the user chose."""
    covers: tuple[str, ...] = ()
    """The blasts or mixes to which the decision applies. If empty, it applies to all, unless its
    meaning is one of an `Ambiguity`'s `meanings_needing_groups`."""
    reason: str = ""
    """The user's note on why."""

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        covers = tuple(entry["covers"])
        return cls(entry["topic"], entry["subject"], entry["means"], covers, entry["reason"])

    def as_toml(self) -> str:
        """The entry as text for site.toml. JSON's strings and lists are valid TOML."""
        fields: dict[str, object] = {self.topic: self.subject, "means": self.means}
        if self.covers:
            fields["covers"] = self.covers
        fields["reason"] = self.reason
        to_json = partial(json.dumps, ensure_ascii=False)
        lines = (f"{key} = {to_json(value)}" for key, value in fields.items())
        # TOML forbids the DEL character, which JSON leaves unescaped.
        return "\n".join(["[[settled]]", *lines]).replace("\x7f", "\\u007f")


@dataclass(frozen=True)
class Decisions:
    """All the decisions in site.toml that apply to one study."""

    entries: tuple[Decision, ...] = ()

    def on(self, topic: str, subject: str | None = None) -> list[Decision]:
        """The decisions on a topic, or on one subject of it, ignoring case and spacing."""
        on_topic = [each for each in self.entries if each.topic == topic]
        if subject is None:
            return on_topic
        return [each for each in on_topic if folded(each.subject) == folded(subject)]


NONE_SETTLED = Decisions()
"""No decisions."""


@dataclass(frozen=True)
class Finding:
    """A fact that goes with an answer.

    An open point stops the answer, a caution is printed after it, and a detail is shown on request.
    """

    level: Level
    text: str
    """Whole sentences: what was found, with its lines, and then what to do about it."""
    lines: tuple[int, ...] = ()
    """All the lines of the file that the finding concerns."""
    ways: tuple[Decision, ...] = ()
    """The alternative entries for site.toml that would settle an open point, or a caution."""

    @property
    def text_with_decisions(self) -> str:
        """The text, followed by the entries for site.toml that would settle the point."""
        if not self.ways:
            return self.text
        which = "this" if len(self.ways) == 1 else "the one of these that is true"
        entries = "\n\n".join(way.as_toml() for way in self.ways)
        return f"{self.text}\nCorrect the sheet, or add {which} to site.toml:\n\n{entries}"

    def as_json(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"level": self.level, "text": self.text, "lines": list(self.lines)}
        if self.ways:
            entry["ways"] = [{**vars(way), "toml": way.as_toml()} for way in self.ways]
        return entry

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> Self:
        ways = tuple(map(Decision.from_json, entry.get("ways", ())))
        return cls(entry["level"], entry["text"], tuple(entry["lines"]), ways)


def open_point(
    text: str, lines: Iterable[SupportsInt] = (), ways: Iterable[Decision] = ()
) -> Finding:
    """A finding that stops the answer. With no `ways`, its text must say how to settle it."""
    return Finding("open", text, _sorted_lines(lines), tuple(ways))


def caution(text: str, lines: Iterable[SupportsInt] = ()) -> Finding:
    """A finding that should change what the reader does. It is printed after the answer."""
    return Finding("caution", text, _sorted_lines(lines))


def detail(text: str, lines: Iterable[SupportsInt] = ()) -> Finding:
    """A finding that only informs. The terminal shows it with --verbose."""
    return Finding("detail", text, _sorted_lines(lines))


def at_level(findings: Iterable[Finding], *levels: Level) -> list[Finding]:
    """The findings that have one of the levels, without repeats."""
    return [each for each in dict.fromkeys(findings) if each.level in levels]


def texts(findings: Iterable[Finding]) -> list[str]:
    """The findings' texts, without repeats."""
    return list(dict.fromkeys(each.text for each in findings))


class HasFindings:
    """A mixin that adds `notes` to a class that has `findings`."""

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
        return "\n\n".join(
            [
                no_answer_sentence(self.findings),
                *(each.text_with_decisions for each in self.findings),
            ]
        )


def no_answer_sentence(points: Sequence[Finding]) -> str:
    """The sentence that stands in place of an answer."""
    if len(points) == 1:
        return "There is no answer until this open point is settled."
    return f"There is no answer until these {len(points)} open points are settled."


def require_settled(findings: Iterable[Finding]) -> None:
    """Refuse the answer if any of its findings is open."""
    if points := at_level(findings, "open"):
        raise OpenPointError(points)


@dataclass(frozen=True)
class Ambiguity:
    """Something in a sheet or a question that has several possible meanings.

    The same object asks the user and reads the user's decision, so that the two always agree.

    >>> cracked = Ambiguity("word", "cracked", ("too weak", "not tested"), ("not tested",))
    >>> point = cracked.ask("'cracked' is no number, on line 7.", [7], ["M3"])
    >>> decisions = Decisions(point.ways[1:])
    >>> cracked.meanings_for(decisions, ["M3", "M4"])
    ['not tested', None]
    """

    topic: str
    """One of `TOPICS`."""
    subject: str
    meanings: tuple[str, ...]
    """The possible meanings, with any cautious one first. Users' files hold these words, so
    never edit them."""
    meanings_needing_groups: tuple[str, ...] = ()
    """The meanings that leave results out, or that vouch for particular rows. They apply only to
    the blasts or mixes that a decision names, so that no decision can hide a later failure."""

    def meaning(self, decisions: Decisions) -> str | None:
        """The meaning that the user has chosen for every occurrence, or None."""
        return self.meanings_for(decisions, [None])[0]

    def meanings_for(self, decisions: Decisions, groups: Iterable[str | None]) -> list[str | None]:
        """The chosen meaning, or None, for each row, given the name of its blast or mix.

        A decision that names the group overrides one that names none.
        """
        by_folded_text = {folded(meaning): meaning for meaning in self.meanings}
        for_all_groups: set[str] = set()
        by_group: dict[str, set[str]] = {}
        for decision in decisions.on(self.topic, self.subject):
            if (meaning := by_folded_text.get(folded(decision.means))) is None:
                continue
            for group in decision.covers:
                by_group.setdefault(folded(group), set()).add(meaning)
            if not decision.covers and meaning not in self.meanings_needing_groups:
                for_all_groups.add(meaning)
        return [
            self._single_meaning(by_group.get(folded(group or ""), for_all_groups))
            for group in groups
        ]

    def ask(
        self, text: str, lines: Iterable[SupportsInt] = (), groups: Iterable[str] = ()
    ) -> Finding:
        """The open point for the unsettled `lines`, whose blasts or mixes are `groups`."""
        names = tuple(dict.fromkeys(map(str, groups)))
        ways = (
            Decision(
                self.topic,
                self.subject,
                each,
                names if each in self.meanings_needing_groups else (),
            )
            for each in self.meanings
        )
        return open_point(text, lines, ways)

    def offer(self, text: str, lines: Iterable[SupportsInt] = ()) -> Finding:
        """Like `ask`, but only a caution, for an answer that assumes the cautious meaning."""
        return replace(self.ask(text, lines), level="caution")

    def _single_meaning(self, meanings: set[str]) -> str | None:
        """The one chosen meaning, or None. Decisions that contradict each other are refused."""
        if len(meanings) > 1:
            first, second, *_ = sorted(meanings)
            raise InputError(
                f"site.toml says that '{self.subject}' means both '{first}' and '{second}'. Keep "
                "the entry that is true."
            )
        return next(iter(meanings), None)


def name_lines(lines: Iterable[SupportsInt]) -> str:
    """Line numbers for a finding's text, such as `lines 4, 9`. A long list is cut short."""
    numbers = _sorted_lines(lines)
    listed = ", ".join(map(str, numbers[:_MAX_LINES_LISTED]))
    if len(numbers) > _MAX_LINES_LISTED:
        listed += f" and {len(numbers) - _MAX_LINES_LISTED:,} more"
    return f"line {listed}" if len(numbers) == 1 else f"lines {listed}"


def quoted(names: Iterable[str]) -> str:
    """Names for a finding's text, such as `'A', 'B' and 'C'`."""
    *all_but_last, last = (f"'{name}'" for name in names)
    return f"{', '.join(all_but_last)} and {last}" if all_but_last else last


def folded(text: str) -> str:
    """A key that is equal for texts that differ only in case or in runs of spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def _sorted_lines(lines: Iterable[SupportsInt]) -> tuple[int, ...]:
    return tuple(sorted(set(map(int, lines))))
