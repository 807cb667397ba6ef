"""What a column's heading says: its words and its unit."""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

from studies.records.layout import Role, mentions
from studies.records.units import find_unit, is_other_unit

_BRACKETS = re.compile(r"[(\[{]((?:[^()\[\]{}]|\([^()]*\))*)[)\]}]")
_GAP = re.compile(r"[\s_,/-]+(?=(.+))")
_CAMEL = re.compile(r"(?<=[a-z]{2})(?=[A-Z])")
_MASS_PER = re.compile(r"(?<![^\W_])(kgs?|lbs?|pounds)(?=[ _/]+(per[ _])?(delay|hole|8))", re.I)
# Without brackets these are more often symbols or words, as in `PPV T` and `B/D`.
_SYMBOLS = {"t", "g", "d", "day", "tag", "h", "j", "in", "mi", "cy", "oc", "um", "dia", "'", "ms"}
_DECIBELS = re.compile(r"(?<![^\W_])(V?dB|дБ|[Dd]e[cz]ibel)|分贝")
_RATE = re.compile(r"[^\W\d_]+(?: ?/ ?|[ _]per[ _])[^\s,;\]_]+", re.IGNORECASE)
_PER_LENGTH = r"(per|por|pro|par) (m|ml|meter|metre|metro|ft|foot|t|ton|tonne|m3)"
_MOLAR = r"molar\w*|naoh|koh|hcl|conc|concentration|solution|activator"
_LONGEST = 200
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
    other_unit: str | None = None
    """A unit that we know only as being none of ours, such as `kg/m`."""

    def rank(self, role: Role) -> int | None:
        """How surely the heading names the role: 0 is surest, None is not at all."""
        is_unfit = self.unit and (role.text or (role.units and self.unit not in role.units))
        return None if is_unfit else self.rank_by_words(role)

    def rank_by_words(self, role: Role) -> int | None:
        """The same, whatever the unit."""
        if mentions(self.words, role.unless):
            return None
        rank, without_brackets = role.rank(self.words), role.rank(self.stem)
        if rank is None and without_brackets is not None:
            return len(role.names) + without_brackets
        return rank


@lru_cache(maxsize=4096)
def read_heading(name: str, caption: str = "") -> Heading:
    """Understand `PPV [mm/s]`, `ppv_mm_s`, `Max lbs/delay`, or a unit in the row below."""
    name = unicodedata.normalize("NFKC", name[:_LONGEST])
    unit, rest = _bracketed_unit(name)
    if unit is None:
        unit, rest = _unbracketed_unit(name)
    if unit is None and caption:
        unit = _bracketed_unit(f"{name} ({caption})")[0] or read_heading(caption).unit
    if unit is None and _DECIBELS.search(f"{name} {caption}"):
        unit = "dB"
    if unit == "m" and "M" in re.split(r"[\W_]+", name) and mentions(plain_words(name), _MOLAR):
        return Heading(plain_words(rest), plain_words(rest), None, "", "M")
    asides = [text for text in (*_BRACKETS.findall(name), caption) if len(text) > 1 and not unit]
    stem = plain_words(_BRACKETS.sub(" ", rest))
    other = None if unit else _other_unit(name, asides)
    return Heading(plain_words(rest), stem, unit, asides[-1] if asides else "", other)


def _other_unit(name: str, asides: list[str]) -> str | None:
    # Between single letters, as in `T/m`, the stroke is a ratio's.
    rates = [rate for rate in _RATE.findall(name) if len(rate) > 3]
    if written := next(filter(is_other_unit, [*asides, *rates]), None):
        return written
    per = re.search(rf"\b{_PER_LENGTH}\b", plain_words(name))
    return per[0] if per else None


def in_unit(name: str, unit: str) -> str:
    """The heading with this unit, in place of any that it states."""
    stated, rest = _bracketed_unit(name)
    if stated is None:
        stated, rest = _unbracketed_unit(name)
    bare = re.sub(r"\s*[(\[{]\W*[)\]}]", "", rest).strip(" _-") if stated else name
    return f"{bare} ({unit})"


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
