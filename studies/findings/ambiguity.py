"""Something that can be taken in several ways: how the user took it, or the question to ask."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import SupportsInt

from studies.findings.decisions import Decision, Decisions, folded
from studies.findings.finding import Finding, open_point
from wrf.errors import InputError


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
    """One of `studies.findings.decisions.TOPICS`."""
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
