"""How a table's cell is written, in the terminal and in the report."""

import math
from typing import Any

from wrf.text import plain


def as_printed(number: float) -> float:
    return number if math.isnan(number) else float(as_text(number))


def as_text(cell: Any) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return "–"
    if isinstance(cell, float):
        return plain(cell)
    return str(cell)
