"""A study's rows as a reader would find them in the sheet, and their residuals in time."""

from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from studies.records.records import Records
from wrf.data.arrays import Bools, Floats
from wrf.plots import fits as history

_SIDES = {-1: "an upper limit", 0: "measured", 1: "a lower limit"}


def listing(records: Records, inputs: list[str]) -> pd.DataFrame:
    """Each row's line, its date if any has one, these inputs and the target."""
    schema, table = records.schema, pd.DataFrame({"line": records.lines})
    if (dated := np.isfinite(records.days)).any():
        days = np.floor(records.days).astype("datetime64[D]")
        table["date"] = pd.Series(days.astype(str)).where(dated)
    shown = records.X[inputs].assign(**{schema.target: records.y})
    if records.censoring.any():
        shown["that value is"] = [_SIDES[side] for side in records.censoring]
    shown = shown.rename(columns=schema.label)
    return table.join(shown.rename(columns={ours: f"{ours} (in the sheet)" for ours in table}))


def history_figure(
    records: Records, residuals: Floats, unusual: Bools, label: str, guides: dict[str, float]
) -> partial[Figure]:
    """Against the date if every row has one, and otherwise against the order of the rows."""
    is_dated = bool(np.isfinite(records.days).all())
    times = records.days.astype("datetime64[D]") if is_dated else records.order + 1
    names = {int(row): f"line {records.lines[row]}" for row in np.flatnonzero(unusual)}
    return partial(history.residuals_in_time, times, residuals, names, label, guides)
