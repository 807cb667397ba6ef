"""Numbers as people write them."""

from decimal import Decimal

_SMALLEST, _LARGEST = 1e-9, 1e15


def plain(number: float, digits: int = 4) -> str:
    """To so many significant digits, but with all that stand before the point, and no exponent.

    Only a number with more zeros than anyone could count keeps its exponent.
    """
    rounded = f"{number:z.{digits}g}"
    if "e" not in rounded or not _SMALLEST <= abs(number) < _LARGEST:
        return rounded
    return f"{number:.0f}" if abs(number) >= 1 else f"{Decimal(rounded):f}"
