"""Whether two names may be one place's, and what the user has said of that.

Likeness only ever raises the question. Two names are joined when the user says so.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import permutations

import pandas as pd

from studies.findings import Ambiguity, Decisions, folded
from studies.records.columns import ANOTHER_PLACE, respell

_FILLERS = frozenset({"the", "at", "of", "no", "nr", "mr", "mrs", "de", "la", "el", "le", "du"})
_OF_ANY_PLACE = frozenset(
    {"house", "home", "residence", "dwelling", "property", "building", "cottage", "farm"}
    | {"monitor", "seismograph", "geophone", "station", "point", "location", "receptor"}
)
_LETTERS_FOR_A_TYPO = 4
_MOST_WORDS = 6


def whose(name: str, places: Iterable[str]) -> Ambiguity:
    """Whether the readings under a recorded name are those of one of `places`.

    It serves both for a second spelling, and for a monitor that stands at a building.

    >>> point = whose("Hill Fm", ["Hill Farm"]).ask("Is 'Hill Fm' Hill Farm?")
    >>> [way.means for way in point.ways]
    ['Hill Farm', 'another place']
    """
    return Ambiguity("name", name, (*dict.fromkeys(places), ANOTHER_PLACE))


def meaning_of(name: str, decisions: Decisions) -> str | None:
    """The place that the user says a recorded name is, or `ANOTHER_PLACE`; None if unsettled."""
    said = [each.means for each in decisions.on("name", name)]
    others = (each for each in said if folded(each) != ANOTHER_PLACE)
    return whose(name, others).meaning(decisions)


def joined(names: pd.Series, known: Iterable[str], decisions: Decisions) -> pd.Series:
    """Each name as that of the place that the user says it is, in the spelling that is `known`."""
    meanings = {name: meaning_of(name, decisions) for name in names.dropna().unique()}
    said = {name: place for name, place in meanings.items() if place and place != ANOTHER_PLACE}
    return names.replace(dict(zip(said, respell(said.values(), known), strict=True)))


def unsettled(name: str, others: Iterable[str], decisions: Decisions) -> list[str]:
    """Those of `others` that are `alike`, unless the user says that either is another place."""
    if meaning_of(name, decisions) == ANOTHER_PLACE:
        return []
    return [each for each in alike(name, others) if meaning_of(each, decisions) != ANOTHER_PLACE]


def alike(name: str, others: Iterable[str]) -> list[str]:
    """Those of `others` that may be the same place, apart from the name itself.

    >>> alike("Hill Fm", ["Hill Farm", "Hill Fm", "School"]), alike("House 1", ["House 2"])
    (['Hill Farm'], [])
    """
    return [other for other in others if other != name and may_be_same(name, other)]


def may_be_same(one: str, other: str) -> bool:
    """Whether they differ only by abbreviations, typos, or words that are added or dropped."""
    ours, theirs = _words(one), _words(other)
    numbers = [{word for word in words if word.isdecimal()} for words in (ours, theirs)]
    if not ours or not theirs or not (numbers[0] <= numbers[1] or numbers[1] <= numbers[0]):
        return False
    short, long = sorted((ours, theirs), key=len)
    if len(short) < len(long) and _run_together(short, long):
        return True
    telling = [[word for word in words if word not in _OF_ANY_PLACE] for words in (ours, theirs)]
    return _has_each(short, long) or _has_each(*sorted(telling, key=len))


@lru_cache(4096)
def _words(name: str) -> list[str]:
    letters = unicodedata.normalize("NFKD", re.sub("['\N{RIGHT SINGLE QUOTATION MARK}]", "", name))
    plain = "".join(each for each in letters if not unicodedata.combining(each)).casefold()
    found = re.findall(r"\d+|[^\W\d_]+", plain)
    words = [(word.lstrip("0") or "0") if word.isdecimal() else word for word in found]
    return [word for word in words if word not in _FILLERS] or words


def _run_together(short: list[str], long: list[str]) -> bool:
    """As `Hillfarm` or `HF` is of `Hill Farm`."""
    initials = "".join(word if word.isdecimal() else word[0] for word in long)
    joined = "".join(short)
    return joined == initials or _is_typo(joined, "".join(long))


def _has_each(short: list[str], long: list[str]) -> bool:
    """Whether each word of the shorter name has one of its own in the longer."""
    if not short:
        return False
    if len(long) > _MOST_WORDS:
        return all(any(_is_same_word(word, each) for each in long) for word in short)
    return any(all(map(_is_same_word, short, chosen)) for chosen in permutations(long, len(short)))


def _is_same_word(one: str, other: str) -> bool:
    if one.isdecimal() or other.isdecimal():
        return one == other
    short, long = sorted((one, other), key=len)
    if unicodedata.east_asian_width(short[0]) == "W":  # no spaces part the words of such a name
        return short in long
    remaining = iter(long)
    is_abbreviation = short[0] == long[0] and all(letter in remaining for letter in short)
    return is_abbreviation or _is_typo(short, long)


def _is_typo(one: str, other: str) -> bool:
    if one[0] != other[0] and max(len(one), len(other)) <= _LETTERS_FOR_A_TYPO:
        return False  # as Mill is not Hill
    allowed = min(max(len(one), len(other)) // _LETTERS_FOR_A_TYPO, 2)
    return abs(len(one) - len(other)) <= allowed and _edits(one, other) <= allowed


def _edits(one: Sequence[str], other: Sequence[str]) -> int:
    """The optimal string alignment distance: letters added, dropped, changed or swapped."""
    rows = [list(range(len(other) + 1))]
    for i, ours in enumerate(one, 1):
        row = [i]
        for j, theirs in enumerate(other, 1):
            edits = min(rows[-1][j] + 1, row[-1] + 1, rows[-1][j - 1] + (ours != theirs))
            if i > 1 and j > 1 and (ours, one[i - 2]) == (other[j - 2], theirs):
                edits = min(edits, rows[-2][j - 2] + 1)
            row.append(edits)
        rows.append(row)
    return rows[-1][-1]
