"""A charge that may be one hole's, where the sheet says that several holes share a delay."""

from dataclasses import replace

import numpy as np

from studies.findings import Ambiguity, detail
from studies.records.layout import Role
from studies.records.roles import candidates, heading_of
from studies.records.rules import Sheet
from studies.records.values import quantities

_PER_HOLE, _PER_DELAY = "charge per hole", "charge per delay"
_SAYS_PER_DELAY = (0, 1)  # the ranks of those among the role's names


def with_charge_per_delay(sheet: Sheet, charge: Role, holes_per_delay: Role) -> Sheet:
    """With an open point, unless the heading or the user says which the charge is."""
    counts = candidates(sheet.table, holes_per_delay, list(sheet.roles.values()))
    if not counts or "charge" not in sheet.roles:
        return sheet
    column, holes = sheet.column("charge"), quantities(sheet.table.columns[counts[0]])
    which = Ambiguity("column", column.name, (_PER_HOLE, _PER_DELAY))
    meaning, rows = which.meaning(sheet.decisions), np.flatnonzero(holes > 1)
    if meaning == _PER_HOLE:
        # A row that does not say may have had the most.
        charges = column.amounts * np.where(holes > 0, holes, np.nanmax([1, *holes]))
        table = sheet.table.with_column(column.with_amounts(np.isfinite(charges), charges))
        text = f"The charge per delay is '{column.name}' times '{counts[0]}'."
        return replace(sheet, table=table).noting(detail(text))
    if meaning or not len(rows) or heading_of(column).rank(charge) in _SAYS_PER_DELAY:
        return sheet
    text = (
        f"'{column.name}' may be the charge of one hole, and '{counts[0]}' says that several share "
        f"a delay on {sheet.table.name_lines(rows)}."
    )
    return sheet.noting(which.ask(text, sheet.table.lines[rows]))
