"""What the heading of a wide sheet's column says: which age, which specimen, or which summary."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

from studies.records.headings import read_heading
from studies.records.layout import Role, mentions
from studies.records.units import convert, find_unit, kind_of
from wrf.tables.table import Column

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
    r"sd|std\w*|st ?dev\w*|standard\w*|dev|deviation|desv\w*|ecart( type)?|cv|cov|variance|range"
    r"|median|min|minimum|count|nb|anzahl|标准差|^(n|max|maximum)$|(no|number) of"
)
_FILLER = r"at|after|a|los|aux?|aos|nach|de|no|nr|of|curing|cured?|age|time|period|days?|column"


@dataclass(frozen=True)
class ResultHeading:
    """A heading that may be a strength's, with its age and numbers set apart."""

    days: float | None
    numbers: tuple[int, ...]
    """Those without a unit, which count either specimens or days."""
    subject: Literal["strength", "specimen", "nothing", "other"]
    summary: Literal["mean", "spread"] | None
    lettered: bool
    """It ends in a letter that tells specimens apart, as `UCS B` does."""
    unit: str | None


def read_result_heading(column: Column, strength: Role) -> ResultHeading:
    """Understand `UCS 7d (kPa)`, `Cyl 2`, `28-day mean` and the like."""
    name = unicodedata.normalize("NFKC", _REPEATED.sub("", column.name))
    if column.caption not in name and not find_unit(column.caption.strip("()[]")):
        name += f" {column.caption}"
    days, rest = _without_age(name)
    heading = read_heading(rest.strip(" _-"), column.caption)
    unit = heading.unit if heading.unit and kind_of(heading.unit) != "time" else None
    numbers = tuple(map(int, re.findall(r"\d+", heading.words)))
    words = " ".join(re.sub(r"\d+", " ", heading.words).split())
    summary: Literal["mean", "spread"] | None = None
    if mentions(words, _SPREAD):
        summary = "spread"
    elif mentions(words, _MEAN):
        summary = "mean"
    words = _without(words, f"{_SPREAD}|{_MEAN}")
    lettered = bool(re.search(r"(?<!\bf)(^| )([a-f]|i{1,3})$", words))
    bare = _without(re.sub(r"(^| )\w+$", "", words) if lettered else words, _FILLER)
    subject: Literal["strength", "specimen", "nothing", "other"] = "other"
    if summary == "spread" or unit is None or unit in strength.units:
        if strength.rank(_without(bare, _SPECIMEN)) is not None:
            subject = "other" if mentions(bare, strength.unless) else "strength"
        elif bare in ("", "r", "rc", "f", find_unit(bare) and bare):
            subject = "nothing"
        elif not _without(bare, _SPECIMEN):
            subject = "specimen"
    return ResultHeading(days, numbers, subject, summary, lettered, unit)


def _without_age(name: str) -> tuple[float | None, str]:
    for match in _NUMBER_THEN_WORD.finditer(name):
        unit = find_unit(match[2])
        if unit in ("days", "hours", "weeks") and unit is not None:
            age = convert(float(match[1].replace(",", ".")), unit, "days")
            return age, name.replace(match[0], " ", 1)
    if day := _DAY_THEN_NUMBER.search(name):
        return float(day[1]), name.replace(day[0], " ", 1)
    return None, name


def _without(words: str, pattern: str) -> str:
    return " ".join(re.sub(rf"(?<![a-zа-я])(?:{pattern})(?![a-zа-я])", " ", words).split())
