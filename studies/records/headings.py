"""What a column's heading says: its words and its unit."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from studies.records.layout import Role, mentions
from studies.records.units import find_unit

_BRACKETS = re.compile(r"[(\[{]((?:[^()\[\]{}]|\([^()]*\))*)[)\]}]")
_GAP = re.compile(r"[\s_,/-]+(?=(.+))")
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_MASS_PER = re.compile(r"(?<![^\W_])(kgs?|lbs?|pounds)(?=[ _/]+(per[ _])?(delay|hole|8))", re.I)
# Without brackets these are more often symbols or words, as in `PPV T` and `B/D`.
_SYMBOLS = {"t", "g", "d", "day", "tag", "h", "j", "in", "mi", "cy", "oc", "um", "dia", "'", "ms"}
_PERIOD = r"age|time|period|curing|cure|edad|idade|^t$|龄期"


@dataclass(frozen=True)
class Heading:
    words: str
    """Everything but the unit, in plain words."""
    stem: str
    """The same, without what is in brackets."""
    unit: str | None
    aside: str
    """The last thing in brackets, if no unit is known: it may be a unit that we do not know."""

    def rank(self, role: Role) -> int | None:
        """How surely the heading names the role: 0 is surest, None is not at all."""
        other_unit = self.unit and (role.text or (role.units and self.unit not in role.units))
        if other_unit or mentions(self.words, role.unless):
            return None
        if not role.names:
            return 0 if self.unit else None
        rank, without_brackets = role.rank(self.words), role.rank(self.stem)
        if rank is None and without_brackets is not None:
            return len(role.names) + without_brackets
        return rank


@lru_cache(maxsize=4096)
def read_heading(name: str, caption: str = "") -> Heading:
    """Understand `PPV [mm/s]`, `ppv_mm_s`, `Max lbs/delay`, or a unit in the row below."""
    name = unicodedata.normalize("NFKC", name)
    unit, rest = _bracketed_unit(name)
    if unit is None:
        unit, rest = _unbracketed_unit(name)
    if unit is None and caption:
        unit = _bracketed_unit(f"{name} ({caption})")[0] or read_heading(caption).unit
    asides = [text for text in (*_BRACKETS.findall(name), caption) if len(text) > 1 and not unit]
    stem = plain_words(_BRACKETS.sub(" ", rest))
    return Heading(plain_words(rest), stem, unit, asides[-1] if asides else "")


def plain_words(text: str) -> str:
    """Lower-case words without accents or punctuation: `MaxCharge_Año` is `max charge ano`."""
    text = _CAMEL.sub(" ", re.sub(r"[º°#№]", " ", text))
    text = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i").replace("ł", "l"))
    return " ".join(re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", text)))


def _bracketed_unit(name: str) -> tuple[str | None, str]:
    """The unit, and the name without it."""
    is_period = mentions(plain_words(_BRACKETS.sub(" ", name)), _PERIOD)
    for bracket in reversed(list(_BRACKETS.finditer(name))):
        for part in (bracket[1], *re.split(r"[,;]|^(?:in|en) ", bracket[1])):
            # `Distance (D)` and `PPV (T)` give a symbol, where `Age (d)` gives a unit.
            is_symbol = part.strip() in set("TGDHJdhj") and not is_period
            if (unit := find_unit(part)) and not is_symbol:
                return unit, name.replace(bracket[0], bracket[0].replace(part, ""))
    return None, name


def _unbracketed_unit(name: str) -> tuple[str | None, str]:
    if "%" in name:
        return "%", name
    if len(name) > 1 and name.casefold() not in _SYMBOLS and find_unit(name):
        return find_unit(name), name
    # Here the unit is also what tells the column's meaning, so it stays among the words.
    if mass := _MASS_PER.search(name):
        return find_unit(mass[1]), name
    name = _CAMEL.sub(" ", name)
    for gap in _GAP.finditer(name):
        head, tail = name[: gap.start()], gap[1]
        unit = find_unit(tail) or find_unit(re.sub(r"[_ -](per[_ ])?", "/", tail))
        is_symbol = tail.casefold() in _SYMBOLS and not mentions(plain_words(head), _PERIOD)
        is_divisor = head.lower().endswith("per") or (gap[0] == "/" and read_heading(head).unit)
        is_age = unit in ("days", "hours", "weeks") and head[-1:].isdigit()  # as in `UCS 28 days`
        if unit and not (is_symbol or is_divisor or is_age):
            return unit, re.sub(r"[\s_](in|en)$", "", head)
    return None, name
