"""The model refitted on the records and a log together, and what it makes of each result."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.backfill import policy
from studies.backfill.bounded import Bounded
from studies.backfill.stated import DAY, LINE, NAME, RESULT, SIDE
from studies.backfill.strength_model.fitting import Fit, fit_strength_model
from studies.backfill.strength_model.model import StrengthModel
from studies.backfill.strength_model.over_time import BY_THE_BASE
from studies.questions.history import one_history
from studies.records.model import Records
from wrf.data.arrays import Bools, Ints
from wrf.uncertainty.outliers import UNUSUAL

_POSITION = "position in the checked file"


def refitted(
    model: Bounded,
    records: Records,
    rows: pd.DataFrame,
    said: pd.DataFrame,
    batches: Ints,
    names: np.ndarray,
    usable: Ints,
) -> Fit:
    """On the records and the file together, so that a change since the study was run is seen."""
    base = model.base if isinstance(model, StrengthModel) else None
    X, said = rows.iloc[usable].reset_index(drop=True), said.iloc[usable]
    records = replace(records, beside=records.beside | {_POSITION: np.full(len(records), np.nan)})
    if not len(usable):
        return fit_strength_model(records, base)
    new = Records(
        records.schema,
        X,
        said[RESULT].to_numpy(dtype=float),
        batches[usable] + records.groups.max() + 1,
        said[LINE].to_numpy(),
        usable,
        records.source,
        censoring=said[SIDE].to_numpy(dtype=int),
        days=said[DAY].to_numpy(dtype=float),
        group_names=names[usable],
        beside={_POSITION: usable.astype(float)},
    )
    if base:
        # The base has seen the rows that are on record, so it must not be asked about them again.
        known = pd.Series(records.beside[BY_THE_BASE], _hashed(records.X)).groupby(level=0).mean()
        again = known.reindex(_hashed(X)).to_numpy()
        new.beside[BY_THE_BASE] = np.where(np.isnan(again), base.strengths(X), again)
    history = one_history(records, new, _result)
    if history.timing == "none" and np.isfinite(new.days).all():
        history = replace(history, timing="dates")  # A dated log follows a laboratory's mixes.
    return fit_strength_model(history, base)


def _result(records: Records) -> pd.DataFrame:
    """A plant's results often agree by chance, so without dates the whole batch must agree."""
    batch = pd.Series(records.y).groupby(records.groups).transform("sum")
    return records.X.assign(**{RESULT: records.y, NAME: batch.where(np.isnan(records.days), 0)})


def _hashed(X: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(X, index=False).to_numpy()


def oddness(fit: Fit, count: int) -> pd.DataFrame:
    """For each of the log's rows: its `deviations`, and whether it is `unusual` or `too_strong`."""
    positions = fit.records.beside[_POSITION]
    rows = np.arange(len(positions))
    found = pd.DataFrame({"deviations": fit.deviations}, index=positions)
    found["too_strong"] = np.isin(rows, fit.too_strong) | (fit.deviations > policy.UNBELIEVABLE)
    found["too_strong"] |= _in_sudden_rises(fit)
    is_far = np.isin(rows, fit.too_weak) | (np.abs(fit.deviations) > UNUSUAL)
    found["unusual"] = found["too_strong"] | is_far
    ours = found[np.isfinite(positions)].rename(index=int).reindex(range(count))
    return ours.assign(**{name: ours[name].eq(True) for name in ("too_strong", "unusual")})


def _in_sudden_rises(fit: Fit) -> Bools:
    """The rows of each spell that is far stronger than any that is believed before it."""
    ago = fit.records.times.max() - fit.records.times
    found, level, strongest = np.zeros(len(ago), dtype=bool), 1.0, 1.0
    for change in fit.model.change.history if fit.model.change else []:
        level *= change.ratio
        is_sudden = level > policy.SUDDEN_RISE * strongest
        found[ago < change.since] = is_sudden
        strongest = strongest if is_sudden else max(strongest, level)
    return found
