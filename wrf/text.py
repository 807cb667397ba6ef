"""Numbers as text for people to read, and any text as a slug: a name that is safe in a path."""

import math
import re
from decimal import Decimal

_SMALLEST_WITHOUT_EXPONENT = 1e-9
_LARGEST_WITHOUT_EXPONENT = 1e15
_MAX_SLUG_BYTES = 120  # Well under the 255 bytes that file systems allow in a name.


def number_text(number: float, digits: int = 4) -> str:
    """The number to `digits` significant digits, written out without an exponent.

    Digits before the decimal point are never rounded away. Extreme numbers keep their exponent.
    """
    rounded = f"{number:z.{digits}g}"
    is_extreme = not _SMALLEST_WITHOUT_EXPONENT <= abs(number) < _LARGEST_WITHOUT_EXPONENT
    if is_extreme or "e" not in rounded:
        return rounded
    return f"{number:.0f}" if abs(number) >= 1 else f"{Decimal(rounded):f}"


def as_text(cell: object) -> str:
    """A table's cell as the terminal and the report show it, with a dash for None or NaN."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return "–"
    return number_text(cell) if isinstance(cell, float) else str(cell)


def as_printed(number: float) -> float:
    """The number, rounded as `as_text` shows it."""
    return number if math.isnan(number) else float(number_text(number))


def slug(text: str) -> str:
    """The letters and digits of `text` in lower case, with `_` for whatever lies between them.

    A long text is cut short.

    >>> slug("Distance: 100–200 m")
    'distance_100_200_m'
    """
    underscored = re.sub(r"[\W_]+", "_", text.lower())
    return underscored.encode()[:_MAX_SLUG_BYTES].decode(errors="ignore").strip("_")
