"""Numbers as people write them."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal

from wrf.identity import fingerprint

# JOINED digits: Numbers as people write them.

_SMALLEST, _LARGEST = 1e-9, 1e15


def plain(number: float, digits: int = 4) -> str:
    """To so many significant digits, but with all that stand before the point, and no exponent.

    Only a number with more zeros than anyone could count keeps its exponent.
    """
    rounded = f"{number:z.{digits}g}"
    if "e" not in rounded or not _SMALLEST <= abs(number) < _LARGEST:
        return rounded
    return f"{number:.0f}" if abs(number) >= 1 else f"{Decimal(rounded):f}"


# JOINED names: Users' text as names that files, metrics and addresses accept, without two becoming one.

_MOST_BYTES = 120


def plain_name(text: str) -> str:
    """The letters and digits of `text`, of any script, with `_` for whatever lies between them.

    >>> plain_name("Distance: 100–200 m")
    'distance_100_200_m'
    """
    words = re.sub(r"[\W_]+", "_", text.lower())
    return words.encode()[:_MOST_BYTES].decode(errors="ignore").strip("_")


def distinct_names(texts: Iterable[str]) -> dict[str, str]:
    """Each text's `plain_name`. One that is empty or shared gains a fingerprint of its text.

    >>> list(distinct_names(["Pit A", "pit-a", "School"]).values())  # doctest: +ELLIPSIS
    ['pit_a-...', 'pit_a-...', 'school']
    """
    names = {text: plain_name(text) for text in texts}
    uses = Counter(names.values())
    for text, name in names.items():
        if not name or uses[name] > 1:
            names[text] = f"{name}-{fingerprint(text)[:8]}".lstrip("-")
    return names


def as_text(cell: object) -> str:
    """A table's cell as the terminal and the report show it, with a dash for an empty one."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return "–"
    return plain(cell) if isinstance(cell, float) else str(cell)


def as_printed(number: float) -> float:
    """The number, rounded as `as_text` shows it."""
    return number if math.isnan(number) else float(plain(number))
