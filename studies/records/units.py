"""Units: their spellings, and conversion between them. No slow library is imported here."""

import math
import re
import unicodedata
from typing import Any, TypeVar

from wrf.errors import InputError

NumberOrArray = TypeVar("NumberOrArray", bound=Any)

_DAY_SPELLINGS = "d day dia dias jour jours j tag tage tagen giorni gg gun hari dni сут суток 天"
# Unit → its kind, its size in that kind's first unit, and how else it is written.
_UNITS = {
    "m": ("length", 1.0, "meter meters metre metres metros mtr mtrs mts м 米"),
    "km": ("length", 1000.0, "kms kilometers kilometres"),
    "cm": ("length", 0.01, ""),
    "mm": ("length", 0.001, "мм"),
    "µm": ("length", 1e-6, "um micron microns"),
    "ft": ("length", 0.3048, "feet foot pies '"),
    "in": ("length", 0.0254, "inch inches"),
    "yd": ("length", 0.9144, "yds yard yards"),
    "mi": ("length", 1609.344, "mile miles"),
    "kg": ("mass", 1.0, "kgs kilo kilos kilogram kilograms кг"),
    "g": ("mass", 0.001, "gm gram grams"),
    "t": ("mass", 1000.0, "tonne tonnes"),
    "lb": ("mass", 0.45359237, "lbs lbm pound pounds libras"),
    "mm/s": ("velocity", 1.0, "mms mmps mmsec мм/с"),
    "cm/s": ("velocity", 10.0, "cms cmps kine см/с"),
    "m/s": ("velocity", 1000.0, "mps"),
    "µm/s": ("velocity", 0.001, "um/s"),
    "in/s": ("velocity", 25.4, "ips inps inch/s inches/s pulg/s"),
    "MPa": ("pressure", 1.0, "megapascal megapascals n/mm2 мпа"),
    "GPa": ("pressure", 1000.0, ""),
    "kPa": ("pressure", 0.001, "kilopascal kilopascals kn/m2"),
    "Pa": ("pressure", 1e-6, "pascal pascals"),
    "psi": ("pressure", 0.006894757293168, "lb/in2"),
    "ksi": ("pressure", 6.894757293168, ""),
    "kgf/cm²": ("pressure", 0.0980665, "kg/cm2"),
    "days": ("time", 1.0, _DAY_SPELLINGS),
    "hours": ("time", 1 / 24, "h hr hrs hour horas"),
    "weeks": ("time", 7.0, "wk wks week"),
    "ms": ("time", 1 / 86_400_000, "msec"),
    "kg/m³": ("density", 1.0, "кг/м3"),
    "t/m³": ("density", 1000.0, "g/cm3 g/cc"),
    "lb/yd³": ("density", 0.593276421, "lbs/yd3 lb/cy"),
    "m³": ("volume", 1.0, "cum"),
    "yd³": ("volume", 0.764554858, "cy"),
    "Hz": ("frequency", 1.0, "hertz гц"),
    "dB": ("sound level", 1.0, "dbl db(l) dblin dbz db(z) дб 分贝 decibel decibels"),
    "dB(A)": ("A-weighted level", 1.0, "dba дба"),
    "dB(C)": ("C-weighted level", 1.0, "dbc"),
    "%": ("share", 1.0, "percent pct wt% %wt"),
    "°": ("angle", 1.0, "deg degree degrees"),
    "°C": ("temperature", 1.0, "degc oc"),
}
# Units, and divisors of units, that are recognised but cannot be converted.
_UNCONVERTIBLE_UNITS = re.compile(r"sec|seconds|kn|mj|kj|mv|ppm|m2|mm2|usd|eur|\$|€")
_UNCONVERTIBLE_DIVISORS = {"s", "l", "ml", "lm", "ton", "bcm", "bcy"}
LARGEST_MEASURE = 1e12
"""A larger number, in any unit, is taken for an error and not a measurement."""
_NUMBER_AND_UNIT = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*(.*)")


def _spelling_key(text: str) -> str:
    """A key that is equal for the usual ways to write one unit."""
    text = unicodedata.normalize("NFKD", text).casefold().replace("−", "-")
    text = re.sub(r"\s+(per|por|pro|par|in an?|in one)\s+", "/", text)
    text = re.sub(r"[\s.^·*\u0300-\u036f]", "", text)
    text = re.sub(r"(/(sec|secs|seg|second|sn)|s-1)$", "/s", text)
    # Drop a final `/delay` or `/hole`, since a charge per delay or per hole is still a mass.
    # `/d` is taken for `/delay`, so `t/d` reads as tonnes.
    return re.sub(r"/(d|delay|del|retardo|hole|8ms)$", "", text)


_UNIT_BY_SPELLING = {
    _spelling_key(written): unit
    for unit, (_, _, spellings) in _UNITS.items()
    for written in (unit, *spellings.split())
}


def find_unit(text: str) -> str | None:
    """The standard spelling of a unit, or None if the text is not one: `mm/sec` gives `mm/s`."""
    if unit := _UNIT_BY_SPELLING.get(_spelling_key(text)):
        return unit
    # A unit with a divisor may be followed by what is measured, as in `kg per m3 of fill`.
    match = re.fullmatch(r"(.*\S)\s+[^\W\d]{3,}", re.sub(r"\sof\s", " ", text))
    spelling = _spelling_key(match[1]) if match else ""
    return _UNIT_BY_SPELLING.get(spelling) if "/" in spelling else None


def is_unconvertible_unit(text: str) -> bool:
    """Whether the text is a unit that cannot be converted, such as `kg/m` or `kN`."""
    spelling = _spelling_key(text)
    numerator, _, denominator = spelling.partition("/")
    # Keep the divisor's bare unit: drop a root or `linear` before it, and a power after it.
    denominator = re.sub(r"^(√|sqrt|lin|linear)|[\d/⁄()]+$", "", denominator).strip("()")
    is_divisor = denominator in _UNIT_BY_SPELLING or denominator in _UNCONVERTIBLE_DIVISORS
    is_quotient = numerator in _UNIT_BY_SPELLING and is_divisor
    is_unit = is_quotient or bool(_UNCONVERTIBLE_UNITS.fullmatch(spelling))
    return is_unit and spelling not in _UNIT_BY_SPELLING


def kind_of(unit: str) -> str:
    """What a unit measures, such as `length`."""
    return _UNITS[_require_unit(unit)][0]


def units_like(unit: str | None) -> list[str]:
    """The units of the same kind as `unit`, or every unit if it is None."""
    return [each for each in _UNITS if unit is None or kind_of(each) == kind_of(unit)]


def convert(value: NumberOrArray, from_unit: str, to_unit: str) -> NumberOrArray:
    """A number or an array, in another unit of the same kind."""
    kind, size, _ = _UNITS[_require_unit(from_unit)]
    new_kind, new_size, _ = _UNITS[_require_unit(to_unit)]
    if kind != new_kind:
        raise InputError(f"Cannot convert {from_unit} ({kind}) to {to_unit} ({new_kind}).")
    return value if size == new_size else value * size / new_size


def parse_quantity(text: str) -> tuple[float, str | None]:
    """`300 ft` gives `(300.0, "ft")`, and `300` gives `(300.0, None)`."""
    match = _NUMBER_AND_UNIT.fullmatch(text.strip().replace("−", "-"))
    if not match or match[2].startswith((",", ".")) or not math.isfinite(float(match[1])):
        raise InputError(
            f"'{text}' is not a number. Write one like 1250 or 12.5, with its unit if you wish."
        )
    if abs(float(match[1])) > LARGEST_MEASURE:
        raise InputError(f"'{text}' is too large to be a measurement.")
    return float(match[1]), _require_unit(match[2]) if match[2] else None


def _require_unit(text: str) -> str:
    """The standard spelling of a unit, or an InputError if the text is not one."""
    if unit := find_unit(text):
        return unit
    raise InputError(f"'{text}' is not a known unit. The units are: {', '.join(_UNITS)}.")
