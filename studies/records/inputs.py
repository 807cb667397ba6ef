"""Which columns are inputs when the user names none. The target's values play no part."""

import numpy as np
import pandas as pd

from studies.layout import Layout, mentions
from studies.records.dates import is_time
from studies.records.roles import NOT_MEASURED, heading_of
from studies.records.values import holds_numbers, labels, quantities
from wrf.tables.table import Column

MAX_LEVELS = 50

_IDENTIFIER = (
    r"id|uid|uuid|serial|index|idx|ref|unnamed|column \d+$|file\w*|^$|^(sl|sr|s|row|test|obs) ?no?$"
    r"|^(no?|nr|nro|num|number|numero|sn|row|line|item|obs|case|group|code|name|fold|split|set)$"
    r"|^(specimen|sample|test|record|reading|report|entry|cylinder|muestra|probeta|permit|job)"
    r"( (no?|nr|num|number|name|code|label))?$"
)
_REMARK = (
    r"remarks?|comments?|notes?|observations?|observaciones|observacoes|comentarios?|remarques?"
    r"|bemerkung\w*|description|status|result|operator|blaster|engineer|technician|by|备注"
)


def why_not_an_input(column: Column, layout: Layout) -> str | None:
    """The reason to leave out a column that has no role, if there is one."""
    heading = heading_of(column)
    numeric = holds_numbers(column)
    values = pd.Series(quantities(column) if numeric else labels(column)).dropna()
    levels = values.nunique()

    def names_role(required: bool) -> bool:
        roles = (r for r in layout.roles if (r.required if required else r.text))
        return any(heading.rank(role) in ((0,) if required else range(9)) for role in roles)

    outcome = any(heading.rank(role) is not None for role in (layout.target, *layout.outcomes))
    identifier = mentions(heading.words, _IDENTIFIER) or heading.rank(layout.group) is not None
    cases = (
        (column.empty.all(), "empty"),
        (mentions(heading.words, NOT_MEASURED), "a prediction or a limit, not a measurement"),
        (outcome, "measured with the target, so not known beforehand"),
        (is_time(column), "a date or time"),
        (identifier or (numeric and names_role(required=False)), "an identifier"),
        (numeric and not heading.unit and _counts_rows(values.to_numpy()), "a row number"),
        (mentions(heading.words, _REMARK), "remarks"),
        (numeric and names_role(required=True), "another column has its role"),
        (levels < 2 and len(values) == len(column.cells), "the same in every row"),
        (levels < 2 or 5 * len(values) < len(column.cells), "mostly empty, or never varies"),
        (not numeric and levels > min(MAX_LEVELS, len(values) / 2), "text that seldom repeats"),
    )
    return next((reason for applies, reason in cases if applies), None)


def _counts_rows(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(steps) >= 9 and max(np.mean(steps == 1), np.mean(steps == -1)) > 0.9
