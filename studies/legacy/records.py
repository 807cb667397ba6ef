"""The shared classes of format 2, which held sentences where there are now findings."""

import numpy as np

from studies.findings import caution, detail
from studies.records.records import Records, Timing
from studies.spec.provenance import Provenance
from wrf.saving.tags import State


def records(state: State) -> Records:
    findings = list(map(detail, state.pop("notes")))
    timing: Timing = "dates" if np.isfinite(state["days"]).any() else "file"
    return Records(**state, findings=findings, timing=timing)


def provenance(state: State) -> Provenance:
    return Provenance(**state, on_records=tuple(map(caution, state.get("guesses", ()))))
