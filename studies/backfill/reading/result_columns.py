"""What the heading of a wide sheet's column says: which age, which specimen, or which summary."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

from studies.records.columns import plain_words, read_heading
from studies.records.layout import Role, mentions
from studies.records.units import convert, find_unit
from wrf.tables.table import Column

Subject = Literal["strength", "specimen", "nothing", "other"]
Summary = Literal["mean", "spread"]

_AGE_UNITS = ("days", "hours", "weeks")
_PERIODS = {
    r"semanas?|semaines?|wochen?": 7.0,
    r"mo|mos|months?|mes|meses|mois|monat\w*": 30.0,
    r"y|yrs?|years?|anos?|ans?|jahr\w*": 365.0,
}
_SYMBOLS = ("", "r", "rc", "f")
_LETTER = re.compile(r"(?<!\bf)(^| )([a-f]|i{1,3})$")
_NUMBER_THEN_WORD = re.compile(r"(?<![\d.,])(\d+(?:[.,]\d+)?)[ _-]?(天|[^\W\d_\u4e00-\u9fff]+)")
_DAY_THEN_NUMBER = re.compile(r"(?i)(?<![^\W_])(?:day|d[ií]a|jour|tag|age|edad|j)[ _-]?(\d+)(?!\d)")
_REPEATED = re.compile(r" \(column \d+\)")
_SPECIMEN = (
    r"cyl|cylinders?|specimens?|spec|samples?|cubes?|cores?|tests?|breaks?|rep|replicates?|results?"
    r"|probetas?|cilindros?|muestras?|cp|corpo de prova|eprouvettes?|provino|probe|prufkorper"
    r"|wurfel|numune|образец|试[件样块]"
)
_MEAN = r"avg?|ave|average|mean|promedio|medi[ao]|moy|moyenne|mittel\w*|ortalama|средн\w+|平均值?"
_SPREAD = (
    r"sd|std\w*|st ?dev\w*|standard ?(dev\w*|error|abweichung)|dev|deviation"
    r"|desv\w*|ecart( type)?|cv|cov|variance|range"
    r"|median|min|minimum|count|nb|anzahl|标准差|^(n|max|maximum)$|(no|number) of"
)
_PLAIN = r"unconfined|uniaxial|simple|uniaxiale|la|[a-zа-я]"
_FILLER = r"at|after|a|los|aux?|aos|nach|de|no|nr|of|curing|cured?|age|time|period|days?"


@dataclass(frozen=True)
class ResultHeading:
    """A heading that may be a strength's, with its age and numbers set apart."""

    words: str
    """What is left without the age, the numbers, the unit and any summary."""
    days: float | None
    numbers: tuple[int, ...]
    """Those without a unit, which count either specimens or days."""
    subject: Subject
    summary: Summary | None
    lettered: bool
    """It ends in a letter that tells specimens apart, as `UCS B` does."""
    condition: str = ""
    """Its words beside those for strength and specimens, such as `soaked`."""


def read_result_heading(column: Column, strength: Role) -> ResultHeading:
    """Understand `UCS 7d (kPa)`, `Cyl 2`, `28-day mean` and the like."""
    name = unicodedata.normalize("NFKC", _REPEATED.sub("", column.name))
    if column.caption not in name and not find_unit(column.caption.strip("()[]")):
        name += f" {column.caption}"
    days, rest = split_age(name)
    heading = read_heading(rest.strip(" _-"), column.caption)
    numbers = tuple(map(int, re.findall(r"\d+", heading.words)))
    unit = heading.unit
    if unit in _AGE_UNITS and unit is not None:  # as in `Curing time (days)` above 7, 14 and 28
        days = convert(float(numbers[0]), unit, "days") if numbers and days is None else days
        unit = None
    words = " ".join(re.sub(r"\d+", " ", heading.words).split())
    summary = _summary(words)
    words = _without(words, f"{_SPREAD}|{_MEAN}")
    # In `7 day E` the letter is a specimen's, and in `E 7 day` a modulus.
    lettered = bool(_LETTER.search(words) and _LETTER.search(read_heading(name).words))
    words = _without(_LETTER.sub("", words) if lettered else words, _FILLER)
    fits = summary == "spread" or unit is None or unit in strength.units
    subject = _subject(words, strength) if fits else "other"
    if subject == "nothing" and summary == "mean" and unit:
        subject = "strength"
    condition = _without(words, "|".join([*strength.names, _SPECIMEN, _PLAIN]))
    return ResultHeading(words, days, numbers, subject, summary, lettered, condition)


def _summary(words: str) -> Summary | None:
    if mentions(words, _SPREAD):
        return "spread"
    return "mean" if mentions(words, _MEAN) else None


def _subject(words: str, strength: Role) -> Subject:
    measure = _without(words, _SPECIMEN)
    if strength.rank(measure) is not None:
        return "other" if mentions(words, strength.unless) else "strength"
    if words in _SYMBOLS or find_unit(words) in (*strength.units, *_AGE_UNITS):
        return "nothing"
    return "other" if measure else "specimen"


def split_age(name: str) -> tuple[float | None, str]:
    """The age in days that a heading names, if any, and the heading without it."""
    for match in _NUMBER_THEN_WORD.finditer(name):
        if days := _days_in(match[2]):
            return float(match[1].replace(",", ".")) * days, name.replace(match[0], " ", 1)
    if day := _DAY_THEN_NUMBER.search(name):
        return float(day[1]), name.replace(day[0], " ", 1)
    return None, name


def _days_in(word: str) -> float | None:
    unit = find_unit(word)
    if unit in _AGE_UNITS and unit is not None:
        return convert(1.0, unit, "days")
    periods = (days for names, days in _PERIODS.items() if re.fullmatch(names, plain_words(word)))
    return next(periods, None)


def _without(words: str, pattern: str) -> str:
    return " ".join(re.sub(rf"(?<![a-zа-я])(?:{pattern})(?![a-zа-я])", " ", words).split())
