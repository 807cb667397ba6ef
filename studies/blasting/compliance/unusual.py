"""How far each measured reading lies from what the blasts before it led the model to expect."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting.compliance.measured import Measured
from studies.blasting.fitted import Fitted, site_of
from studies.blasting.limits.stated import READING, SIDE
from studies.blasting.readings import Logs
from studies.blasting.site_model.model import SiteModel
from studies.findings import Finding, detail
from studies.questions.history import one_history
from studies.records.model import Records
from wrf.data.arrays import Floats


def deviations(fitted: Fitted | None, measured: Measured) -> tuple[Floats, list[Finding]]:
    """Each row's, in standard deviations, or NaN; and findings.

    The file may repeat the study's records, carry on from them, or both. A blast that is in both
    counts once, as the file has it.
    """
    found = np.full(len(measured.lines), np.nan)
    if fitted is None:
        return found, []
    if (records := fitted.records) is None or not isinstance(fitted.model, SiteModel):
        return found, [detail("This model cannot tell which readings are unusual.")]
    rows = np.flatnonzero(measured.complete & measured.stated[READING].notna())
    if not len(rows):
        return found, []
    new = Records(
        records.schema,
        measured.X[records.schema.inputs].iloc[rows].reset_index(drop=True),
        measured.stated[READING].to_numpy()[rows],
        measured.blasts[rows] + records.groups.max() + 1,
        rows,
        rows,
        measured.source,
        censoring=measured.stated[SIDE].to_numpy(dtype=int)[rows],
        days=measured.days[rows],
    )
    history = one_history(records, new, _reading)
    scores, is_new = _scores(fitted, history), history.groups > records.groups.max()
    found[history.lines[is_new]] = scores[is_new]
    if unscored := int(np.isnan(found[rows]).sum()):
        text = f"The earliest {unscored:,} readings are not searched for unusual ones."
        return found, [detail(text)]
    return found, []


def own_deviations(fitted: Fitted, records: Records) -> Floats:
    """Those of the study's own records, in their order."""
    as_fired = np.argsort(records.order, kind="stable")
    return _scores(fitted, records.take(as_fired))[np.argsort(as_fired)]


def _scores(fitted: Fitted, history: Records) -> Floats:
    assert isinstance(fitted.model, SiteModel)
    return fitted.model.scores(replace(history, X=site_of(fitted).with_usable_designs(history.X)))


def _reading(records: Records) -> pd.DataFrame:
    logs = Logs(records.schema)
    return pd.DataFrame(np.column_stack([logs.shots(records.X), logs.level(records.y)]))
