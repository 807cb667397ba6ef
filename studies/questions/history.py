"""A study's records and a file of results, which may repeat them, carry on from them, or both."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from studies.records.model import Records

Identity = Callable[[Records], pd.DataFrame]
"""The columns in which two rows agree if they are the same result."""


def one_history(records: Records, new: Records, identity: Identity) -> Records:
    """Both, in the order of time. A group that is in both counts once, as `new` has it."""
    dated = bool(np.isfinite(records.days).any() and np.isfinite(new.days).any())
    ours, theirs = _keys(records, identity, dated), _keys(new, identity, dated)
    times = pd.Series(records.times, ours).groupby(level=0).first()
    repeated = pd.Series(times.reindex(theirs).to_numpy()).groupby(new.groups).transform("min")
    kept = np.flatnonzero(~np.isin(records.times, repeated))

    # A new group follows the recorded ones of its day and before; with no date, all of them.
    days = pd.Series(new.days).groupby(new.groups).transform("min").fillna(np.inf).to_numpy()
    recorded_days = np.sort(pd.Series(records.days).groupby(records.times).min().fillna(-np.inf))
    after = np.searchsorted(recorded_days, days, side="right") - 0.5
    places = np.concatenate([records.times[kept], repeated.fillna(pd.Series(after))])
    ties = np.concatenate([np.zeros(len(kept)), days])
    groups = np.concatenate([records.groups[kept], new.groups])
    order = np.argsort(np.lexsort((groups, ties, places)))
    earlier = replace(records.take(kept), order=order[: len(kept)])
    return earlier.joined(replace(new, order=order[len(kept) :]))


def _keys(records: Records, identity: Identity, dated: bool) -> np.ndarray:
    """Equal for one row in two files. Without dates, a bound could be any group's."""
    table = identity(records).round(4)
    if dated:
        table["day"] = np.floor(records.days)
    keys = pd.util.hash_pandas_object(table, index=False).to_numpy(dtype=float)
    return np.where((records.censoring == 0) | dated, keys, np.nan)
