"""What a column's heading says: its words and its unit."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from studies.layout import Role, mentions
from studies.units import find_unit

_BRACKETS = re.compile(r"[(\[{]((?:[^()\[\]{}]|\([^()]*\))*)[)\]}]")
_UNBRACKETED = re.compile(r"(?:[\s_,/-]+(?:in|en))?[\s_,/-]+(?=(.+))")
# Without brackets, these are more often symbols, as in `PPV T` and `B/D`.
_SYMBOLS = {"t", "g", "d", "h", "j", "in", "mi", "pa", "cy", "oc", "um", "dia", "'", "ms"}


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
        ranks = [role.rank(self.words), role.rank(self.stem)]
        return min((rank for rank in ranks if rank is not None), default=None)


@lru_cache(maxsize=4096)
def read_heading(name: str, caption: str = "") -> Heading:
    """Understand `PPV [mm/s]`, `ppv_mm_s`, `Max lbs/delay`, or a unit in the row below."""
    name = unicodedata.normalize("NFKC", name)
    unit, rest, aside = None, name, ""
    for bracket in _BRACKETS.finditer(name):
        aside = bracket[1]
        parts = (aside, *re.split(r"[,;]|^(?:in|en) ", aside))
        for part in parts:
            if found := find_unit(part):
                unit = found
                rest = rest.replace(bracket[0], bracket[0].replace(part, ""))
                break
    if unit is None:
        unit, rest = _unbracketed_unit(name)
    if unit is None and caption:
        unit = find_unit(caption) or read_heading(caption).unit
    stem = plain_words(_BRACKETS.sub(" ", rest))
    return Heading(plain_words(rest), stem, unit, "" if unit else aside or caption)


def plain_words(text: str) -> str:
    """Lower-case words without accents or punctuation: `MaxCharge_Año` is `max charge ano`."""
    text = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", re.sub(r"[º°#№]", " ", text))
    text = unicodedata.normalize("NFKD", text.casefold().replace("ı", "i").replace("ł", "l"))
    return " ".join(re.findall(r"[^\W_]+", re.sub("[\u0300-\u036f]", "", text)))


def _unbracketed_unit(name: str) -> tuple[str | None, str]:
    if "%" in name and not name.startswith("%N"):
        return "%", name
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    for gap in _UNBRACKETED.finditer(spaced):
        tail = gap[1]
        unit = find_unit(tail) or find_unit(re.sub(r"[_ -](per[_ ])?", "/", tail))
        quotient = gap[0] == "/" and read_heading(spaced[: gap.start()]).unit
        if unit and tail.casefold() not in _SYMBOLS and not quotient:
            # The words keep a unit that also says what the column is: `kg/delay`, `curing days`.
            telling = re.search("delay|retardo|hole|day", tail, re.IGNORECASE)
            return unit, name if telling and not mentions(plain_words(name), "age") else spaced[
                : gap.start()
            ]
    weight = re.search(
        r"(?<![^\W_])(kgs?|lbs?|pounds)(?=[ _/]+(per[ _])?(delay|hole))", name.lower()
    )
    return (find_unit(weight[1]) if weight else None), name
