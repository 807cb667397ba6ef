"""Converters for the `Records` and `Provenance` of format 2, which release 0.2.0 wrote.

Format 2 stored sentences where there are now findings: messages of a kind such as `detail` or
`caution`. A state is an object's stored attributes.
"""

import numpy as np

from studies.findings import caution, detail
from studies.records.records import Records, Timing
from studies.spec.provenance import Provenance
from wrf.saving.tags import State


def records(state: State) -> Records:
    """Each note from reading the sheet becomes a finding."""
    findings = list(map(detail, state.pop("notes")))
    # With no dates, the order of the rows in the file stands for time.
    timing: Timing = "dates" if np.isfinite(state["days"]).any() else "file"
    return Records(**state, findings=findings, timing=timing)


def provenance(state: State) -> Provenance:
    """Each sentence on a column whose role was guessed becomes a finding on the records."""
    record_findings = tuple(map(caution, state.get("guesses", ())))
    return Provenance(**state, on_records=record_findings)
