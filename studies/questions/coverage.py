"""How often a bound holds on rows it has not seen: overall, in bands, and on the latest."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from studies.records.model import Records
from studies.spec.field import Predictor
from wrf.data.arrays import Bools, Floats
from wrf.errors import InputError

_LATEST_SHARE = 0.2
_MOST_LEVELS = 12


def within_bound(predictor: Predictor, records: Records) -> Floats:
    """Per row, 1 if the 95% bound holds, 0 if not, and NaN if there is none."""
    try:
        answer = predictor.predict(records.X)
    except InputError:
        return np.full(len(records), np.nan)
    room = np.minimum(
        answer.get("upper", np.inf) - records.y, records.y - answer.get("lower", -np.inf)
    )
    return np.where(np.isnan(room), np.nan, room >= 0)


def by_band(values: pd.Series, label: str, held: Floats) -> dict[str, Floats]:
    """`held` for each third of the values, or for each value if they are few."""
    few = values.nunique() <= 4
    bands = values if few else pd.qcut(values, 3, duplicates="drop")
    parts = {}
    for _, band in values.groupby(bands, observed=True):
        ends = dict.fromkeys(f"{end:.5g}" for end in (band.min(), band.max()))
        parts[f"{label} {' to '.join(ends)}"] = held[band.index]
    return parts


def by_level(values: pd.Series, label: str, held: Floats) -> dict[str, Floats]:
    """`held` for each of the commonest values."""
    levels = sorted(values.value_counts().index[:_MOST_LEVELS])
    return {f"{label} {level}": held[(values == level).to_numpy()] for level in levels}


def latest_rows(records: Records) -> Bools:
    """The rows of the last fifth of the groups, in the order in which the groups began."""
    began = pd.Series(records.order).groupby(records.groups).transform("min").to_numpy()
    starts = np.unique(began)
    return began >= starts[-max(round(_LATEST_SHARE * len(starts)), 1)]


def on_latest(
    train: Records, test: Records, model: Any, bound: Callable[[Records, Any], Predictor]
) -> dict[str, Floats]:
    """Refit `model` on the earlier rows, `bound` it, and see how it holds on the latest."""
    arrays: dict[str, Any] = {
        name: np.concatenate([getattr(train, name), getattr(test, name)])
        for name in ("y", "groups", "lines", "order")
    }
    X = pd.concat([train.X, test.X], ignore_index=True)
    records = Records(train.schema, X, source=train.source, **arrays)
    latest = latest_rows(records)
    earlier, later = records.take(np.flatnonzero(~latest)), records.take(np.flatnonzero(latest))
    held = np.full(len(later), np.nan)
    if len(np.unique(earlier.groups)) >= 5:
        refitted = clone(model).fit(earlier.X, earlier.y, groups=earlier.groups)
        held = within_bound(bound(earlier, refitted), later)
    return {"latest rows, from the earlier ones": held}


def coverage_table(parts: dict[str, Floats]) -> pd.DataFrame:
    rows = [(where, len(held), pd.Series(held).mean()) for where, held in parts.items()]
    return pd.DataFrame(rows, columns=["where", "rows", "coverage"])
