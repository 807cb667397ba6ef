"""How a table's cell is written, in the terminal and in the report."""

import math
from typing import Any

SIGNIFICANT = 4


def as_text(cell: Any) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return "–"
    if isinstance(cell, float):
        # Large numbers keep their whole digits: a charge that was rounded down must not round up.
        return f"{cell:.0f}" if 1e3 <= abs(cell) < 1e12 else f"{cell:.{SIGNIFICANT}g}"
    return str(cell)
