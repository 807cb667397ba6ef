"""Which columns are inputs when the user names none. The target's values play no part."""

import numpy as np
import pandas as pd

from studies.records.dates import is_time
from studies.records.layout import Layout, Role, mentions
from studies.records.roles import LIMITS, PREDICTED, heading_of, is_category
from studies.records.values import holds_numbers, labels, quantities
from wrf.tables.table import Column

MEASURED = "measured with the target, so not known beforehand"
CONSTANT = "never varies"

_IDENTIFIER = (
    r"id|uid|uuid|serial|ref|unnamed|column \d+$|file\w*|^$|^(sl|sr|s|row|obs) ?no$|^(row )?index$"
    r"|^(no|nr|nro|num|number|numero|sn|s n|row|line|item|obs|case|group|code|name|fold|split|set)$"
    r"|^(specimen|sample|test|record|reading|report|entry|cylinder|cube|rep|replicate|muestra"
    r"|probeta|event|job)( (no?|nr|num|number|name|code|label))?$"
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

    def names(*roles: Role) -> bool:
        return any(heading.rank(role) is not None for role in roles)

    places = [role for role in layout.roles if role.text]
    rival = any(role.required and heading.rank(role) == 0 for role in layout.roles)
    cases = (
        (column.empty.all(), "empty"),
        (mentions(heading.words, f"{PREDICTED}|{LIMITS}"), "a prediction or a limit"),
        (names(layout.target, *layout.outcomes), MEASURED),
        (is_time(column), "a date or time"),
        (mentions(heading.words, _IDENTIFIER) or names(layout.group), "an identifier"),
        (names(*places) and not is_category(column), "an identifier"),
        (numeric and not heading.unit and _counts_rows(values.to_numpy()), "a row number"),
        (not numeric and mentions(heading.words, _REMARK), "remarks"),
        (numeric and rival, "another column has its role"),
        (5 * len(values) < len(column.cells), "mostly empty"),
        (values.nunique() < 2, CONSTANT),
        (not numeric and not is_category(column), "text with too many different values"),
    )
    return next((reason for applies, reason in cases if applies), None)


def _counts_rows(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return len(steps) >= 9 and max(np.mean(steps == 1), np.mean(steps == -1)) > 0.9
