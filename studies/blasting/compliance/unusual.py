"""How far each measured reading lies from what the blasts before it led the model to expect."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting.compliance.measured import Measured
from studies.blasting.fitted import Fitted, site_of
from studies.blasting.limits.stated import READING, SIDE
from studies.blasting.readings import Logs
from studies.blasting.site_model.model import SiteModel
from studies.records.model import Records
from wrf.data.arrays import Floats


def deviations(fitted: Fitted, measured: Measured) -> tuple[Floats, list[str]]:
    """Each row's, in standard deviations, or NaN; and notes.

    The file may repeat the study's records, carry on from them, or both. A blast that is in both
    counts once, as the file has it.
    """
    found, records = np.full(len(measured.lines), np.nan), fitted.records
    if records is None or not isinstance(fitted.model, SiteModel):
        return found, ["This model cannot tell which readings are unusual. Run its study again."]
    rows = np.flatnonzero(measured.complete & measured.stated[READING].notna())
    if not len(rows):
        return found, []
    new = Records(
        records.schema,
        measured.X.iloc[rows].reset_index(drop=True),
        measured.stated[READING].to_numpy()[rows],
        measured.blasts[rows] + records.groups.max() + 1,
        rows,
        rows,
        measured.source,
        censoring=measured.stated[SIDE].to_numpy(dtype=int)[rows],
        days=measured.days[rows],
    )
    history = _one_history(records, new)
    scores, is_new = _scores(fitted, history), history.groups > records.groups.max()
    found[history.lines[is_new]] = scores[is_new]
    if unscored := int(np.isnan(found[rows]).sum()):
        return found, [f"The earliest {unscored:,} readings are not searched for unusual ones."]
    return found, []


def own_deviations(fitted: Fitted, records: Records) -> Floats:
    """Those of the study's own records, in their order."""
    as_fired = np.argsort(records.order, kind="stable")
    return _scores(fitted, records.take(as_fired))[np.argsort(as_fired)]


def _scores(fitted: Fitted, history: Records) -> Floats:
    assert isinstance(fitted.model, SiteModel)
    return fitted.model.scores(replace(history, X=site_of(fitted).with_usable_designs(history.X)))


def _one_history(records: Records, new: Records) -> Records:
    """Both, in the order of firing."""
    dated = bool(np.isfinite(records.days).any() and np.isfinite(new.days).any())
    ours, theirs = _keys(records, dated), _keys(new, dated)
    times = pd.Series(records.times, ours).groupby(level=0).first()
    repeated = pd.Series(times.reindex(theirs).to_numpy()).groupby(new.groups).transform("min")
    kept = np.flatnonzero(~np.isin(records.times, repeated))

    # A new blast follows the recorded ones of its day and before; with no date, all of them.
    days = pd.Series(new.days).groupby(new.groups).transform("min").fillna(np.inf).to_numpy()
    recorded_days = np.sort(pd.Series(records.days).groupby(records.times).min().fillna(-np.inf))
    after = np.searchsorted(recorded_days, days, side="right") - 0.5
    places = np.concatenate([records.times[kept], repeated.fillna(pd.Series(after))])
    ties = np.concatenate([np.zeros(len(kept)), days])
    groups = np.concatenate([records.groups[kept], new.groups])
    order = np.argsort(np.lexsort((groups, ties, places)))
    earlier = replace(records.take(kept), order=order[: len(kept)])
    return earlier.joined(replace(new, order=order[len(kept) :]))


def _keys(records: Records, dated: bool) -> np.ndarray:
    """Equal for one reading in two files. Without dates, a bound could be any blast's."""
    logs = Logs(records.schema)
    table = pd.DataFrame(np.column_stack([logs.shots(records.X), logs.level(records.y)]).round(4))
    if dated:
        table["day"] = np.floor(records.days)
    keys = pd.util.hash_pandas_object(table, index=False).to_numpy(dtype=float)
    return np.where((records.censoring == 0) | dated, keys, np.nan)
