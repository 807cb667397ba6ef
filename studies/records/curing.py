"""The curing age, for a sheet that gives only the dates of casting and of testing."""

from dataclasses import replace

import numpy as np

from studies.records.dates import days_between, is_date
from studies.records.layout import Layout, mentions
from studies.records.roles import candidates, heading_of
from wrf.tables.table import Column, Table

_AGE = "Age (days)"
_CAST_AND_TESTED = (
    r"cast\w*|pour\w*|batch\w*|made|mix\w*|mou?ld\w*|prep\w*|sampled|sampling",
    r"test\w*|break\w*|broken|crush\w*",
)


def with_age(table: Table, layout: Layout) -> tuple[Table, list[str]]:
    """The table with a column of ages, and a note, if the study wants one and only dates tell."""
    role = next((role for role in layout.roles if role.name == "age"), None)
    if role is None or candidates(table, role):
        return table, []
    dates = [column for column in table.columns.values() if is_date(column)]
    cast, tested = (
        [column for column in dates if mentions(heading_of(column).words, words)]
        for words in _CAST_AND_TESTED
    )
    if len(cast) != 1 or len(tested) != 1 or cast[0] is tested[0]:
        return table, []
    span = f"from '{cast[0].name}' to '{tested[0].name}'"
    if (days := days_between(cast[0], tested[0])) is None:
        return table, [f"The days {span} are unclear. Add a column of ages."]
    cells = np.array(["" if np.isnan(day) else day for day in days.tolist()], dtype=object)
    ages = Column(_AGE, "", cells, days, np.full(len(days), "", dtype=object))
    return replace(table, columns=table.columns | {_AGE: ages}), [f"'{_AGE}' is counted {span}."]
