"""Names that pass through a plant's log, as those of its stopes or its lots of cement do.

As an input, such a column would take the blame for a drift, and an answer could then be for the
plant as it once was.
"""

import numpy as np
import pandas as pd

from studies.records.columns import holds_numbers, labels
from studies.records.dates import find_dates
from studies.records.layout import mentions
from studies.records.roles import heading_of
from wrf.tables.table import Column, Table

_FEWEST_NAMES, _FEWEST_DAYS = 6, 40
_SHORT_STAY = 0.25  # of the log's period
_MATERIALS = r"tailings?|relaves?|mine|site|source|material|ore|type|tipo|blend|binder"


def is_passing_name(column: Column, table: Table) -> bool:
    """Whether it has many names, each of which is in use for some days and then never again."""
    if holds_numbers(column) or mentions(heading_of(column).words, _MATERIALS):
        return False
    if (dates := find_dates(table)) is None:
        return False
    rows = pd.DataFrame({"name": labels(column), "day": np.floor(dates.days)}).dropna()
    if rows["name"].nunique() < _FEWEST_NAMES or rows["day"].nunique() < _FEWEST_DAYS:
        return False
    days = rows.groupby("name")["day"]
    stay = (days.max() - days.min()).median()
    return bool(0 < stay < _SHORT_STAY * np.ptp(rows["day"]))
