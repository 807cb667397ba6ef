"""Whether two names may be of one place, and what the user has settled about them.

Similar names lead to a question or to a more cautious answer. They are merged only once the user
has said in site.toml that they are one place. `decisions` holds the user's answers from that file.
"""

import re
import unicodedata
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import permutations

import pandas as pd

from studies.findings import Ambiguity, Decisions, folded
from studies.records.columns import respell
from studies.records.tidying import ANOTHER_PLACE

_STOP_WORDS = {"the", "at", "of", "no", "nr", "mr", "mrs", "de", "la", "el", "le", "du"}
_GENERIC_WORDS = {
    "house", "home", "residence", "dwelling", "property", "building", "cottage", "farm",
    "monitor", "seismograph", "geophone", "station", "point", "location", "receptor",
}  # fmt: skip
"""Names are also compared without these, so that Hill House may be Hill Farm."""
_MIN_SIMILARITY = 0.75
"""Words that share this fraction of their letters, in order, may differ by a typo."""
_SHORT_WORD_LETTERS = 4
"""Words of up to this length are not typos if their first letters differ: Mill is not Hill."""
_MAX_WORDS_PERMUTED = 6
"""For a longer name, trying every order of its words would be too slow."""


def name_ambiguity(name: str, places: Iterable[str]) -> Ambiguity:
    """The question of whether a recorded name stands for one of `places`, or for another place.

    The name may be a second spelling of a place, or the name of a monitor at a building.
    """
    return Ambiguity("name", name, (*dict.fromkeys(places), ANOTHER_PLACE))


def settled_place(name: str, decisions: Decisions) -> str | None:
    """The place that the user says a recorded name is, or `ANOTHER_PLACE`; None if unsettled."""
    meanings = [each.means for each in decisions.on("name", name)]
    places = (each for each in meanings if folded(each) != ANOTHER_PLACE)
    return name_ambiguity(name, places).meaning(decisions)


def with_settled_names(
    names: pd.Series, standard_spellings: Iterable[str], decisions: Decisions
) -> pd.Series:
    """Each name replaced by the place that the user says it is, in its standard spelling."""
    settled_by_name = {name: settled_place(name, decisions) for name in names.dropna().unique()}
    place_by_name = {
        name: place for name, place in settled_by_name.items() if place and place != ANOTHER_PLACE
    }
    respelt_places = respell(place_by_name.values(), standard_spellings)
    return names.replace(dict(zip(place_by_name, respelt_places, strict=True)))


def possible_aliases(name: str, others: Iterable[str], decisions: Decisions) -> list[str]:
    """The `similar_names`. A name that the user has marked as a separate place matches none."""
    if settled_place(name, decisions) == ANOTHER_PLACE:
        return []
    similar = similar_names(name, others)
    return [each for each in similar if settled_place(each, decisions) != ANOTHER_PLACE]


def similar_names(name: str, others: Iterable[str]) -> list[str]:
    """The `others` that may be the same place, apart from the name itself.

    >>> similar_names("Hill Fm", ["Hill Farm", "Hill Fm", "School"])
    ['Hill Farm']
    """
    return [other for other in others if other != name and may_be_same(name, other)]


def may_be_same(one: str, other: str) -> bool:
    """Whether two names differ only by abbreviations, typos, order, or words added or dropped."""
    short, long = sorted((_words(one), _words(other)), key=len)
    numbers_in_short = set(filter(str.isdecimal, short))
    numbers_in_long = set(filter(str.isdecimal, long))
    # If each name has a number that the other lacks, they differ, as House 1 and House 2 do.
    if not short or (numbers_in_short - numbers_in_long and numbers_in_long - numbers_in_short):
        return False
    if len(short) < len(long) and _is_contraction(short, long):
        return True
    specific_words = [
        [word for word in words if word not in _GENERIC_WORDS] for words in (short, long)
    ]
    return _words_match(short, long) or _words_match(*sorted(specific_words, key=len))


@lru_cache(4096)
def _words(name: str) -> list[str]:
    """The name's words and numbers, without case, accents or leading zeros.

    Stop words are dropped, unless the name has no others.
    """
    without_apostrophes = re.sub("['\N{RIGHT SINGLE QUOTATION MARK}]", "", name)
    decomposed = unicodedata.normalize("NFKD", without_apostrophes)
    unaccented = "".join(each for each in decomposed if not unicodedata.combining(each)).casefold()
    tokens = re.findall(r"\d+|[^\W\d_]+", unaccented)
    words = [(word.lstrip("0") or "0") if word.isdecimal() else word for word in tokens]
    return [word for word in words if word not in _STOP_WORDS] or words


def _is_contraction(short: list[str], long: list[str]) -> bool:
    """Whether `short` is the initials of `long`, or its words run together, perhaps with a typo.

    `HF`, `Hillfarm` and `Hilfarm` are contractions of `Hill Farm`.
    """
    initials = "".join(word if word.isdecimal() else word[0] for word in long)
    return "".join(short) == initials or _may_be_typo("".join(short), "".join(long))


def _words_match(short: list[str], long: list[str]) -> bool:
    """Whether each word of `short` matches a different word of `long`, which has no fewer.

    Above `_MAX_WORDS_PERMUTED` words, several may match the same one.
    """
    if not short:
        return False
    if len(long) > _MAX_WORDS_PERMUTED:
        return all(any(_may_be_same_word(word, each) for each in long) for word in short)
    orderings = permutations(long, len(short))
    return any(all(map(_may_be_same_word, short, ordering)) for ordering in orderings)


def _may_be_same_word(one: str, other: str) -> bool:
    if one.isdecimal() or other.isdecimal():
        return one == other
    short, long = sorted((one, other), key=len)
    # Chinese and Japanese have no spaces, so a "word" may be a whole name that contains the other.
    if unicodedata.east_asian_width(short[0]) == "W":
        return short in long
    letters_left = iter(long)  # `in` consumes these, so the letters must come in the same order
    is_abbreviation = short[0] == long[0] and all(letter in letters_left for letter in short)
    return is_abbreviation or _may_be_typo(short, long)


@lru_cache(4096)
def _may_be_typo(one: str, other: str) -> bool:
    if one[0] != other[0] and max(len(one), len(other)) <= _SHORT_WORD_LETTERS:
        return False
    first, second = sorted([one, other])  # the ratio can depend on the order
    return SequenceMatcher(None, first, second).ratio() >= _MIN_SIMILARITY
