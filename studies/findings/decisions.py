"""What the user has said of a sheet or a question: the `[[settled]]` entries of site.toml."""

import json
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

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
