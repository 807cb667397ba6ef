"""Rows that cannot be used as they stand: what the user has said of them, or the question."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.findings import Ambiguity, Finding, caution, detail, name_lines
from studies.records.layout import Role
from studies.records.rules import Fault, Sheet

LEFT_OUT, AS_WRITTEN = "left out", "right as written"


@dataclass(frozen=True)
class Settled:
    """What becomes of rows with a fault."""

    left_out: dict[int, str]
    """Row → why it is not used, be that settled or not."""
    findings: list[Finding]


def settle_faults(faults: Mapping[int, Fault], sheet: Sheet, target: Role) -> Settled:
    """One open point for each kind of fault, until the user has spoken for each of its groups."""
    left_out: dict[int, str] = {}
    findings = []
    for kind in dict.fromkeys(fault.kind for fault in faults.values()):
        rows = np.array([row for row in sorted(faults) if faults[row].kind == kind])
        ways = (LEFT_OUT, AS_WRITTEN) if faults[rows[0]].may_be_true else (LEFT_OUT,)
        doubt = Ambiguity("rows", f"{target.label} {kind}", ways, ways)
        said = np.array(doubt.meanings_for(sheet.decisions, sheet.covers_of(rows)), dtype=object)
        left_out |= {row: faults[row].reason for row in rows[said != AS_WRITTEN].tolist()}
        if len(unsettled := rows[pd.isna(said)]):
            lines = sheet.table.lines[unsettled]
            first = faults[unsettled[0]]
            text = f"There is a result {kind} on {name_lines(lines)} ({first.reason})."
            if target.adverse:
                either = "Using it, or leaving it out," if first.may_be_true else "Leaving it out"
                text += f" {either} could make the answer unsafe."
                findings.append(doubt.ask(text, lines, sheet.covers_of(unsettled)))
            else:
                findings.append(caution(f"{text} Such rows are left out.", lines))
        if len(lines := sheet.table.lines[rows[said == LEFT_OUT]]):
            text = f"As settled, a result {kind} is left out on {name_lines(lines)}."
            findings.append(detail(text, lines))
    return Settled(left_out, findings)
