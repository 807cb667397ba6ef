"""Compares records: whether two sets are of one site, and which rows a sheet has lost.

Two sets of records are of one site if they share over half of the rows of the smaller set.
"""

import numpy as np
import pandas as pd

from studies.findings import folded
from studies.home.folder import RECORDS, Finished, Home
from studies.legacy.homes import consecutive_targets
from studies.records.records import Records
from wrf.errors import InputError
from wrf.saving.archive import load_model
from wrf.typing import Bools, Floats, Ints


def site_of(home: Home, kind: str, records: Records, data: str) -> str:
    """The site of the stored study whose records are most like these, or else a new site.

    `data` is the fingerprint of the records, and names a new site. A sheet that pools two sites
    joins only one of them, so the two stay apart.
    """
    best, site = 0.0, data
    for other in home.finished(kind):
        if other.simulated != records.simulated:
            continue
        if other.identity["data"] == data:
            return other.site
        try:
            ours, theirs = _comparable_rows(home, other, records)
        except InputError:  # its records are damaged
            continue
        shared = _rows_shared_by_site(ours, theirs)
        if shared and (similarity := shared / (len(ours) + len(theirs) - shared)) > best:
            best, site = similarity, other.site
    return site


def lost_lines(earlier: Records, later: Records) -> Ints:
    """The lines of `earlier` that `later` no longer has: all of them, if it is another site's.

    A row with one cell corrected is not lost, and nor is one that the user has decided on.
    """
    then, now = _shared_cells(earlier, later)
    if not _rows_shared_by_site(then, now):
        return earlier.lines
    if np.isfinite(earlier.days).any() and np.isfinite(later.days).any():
        then["day"], now["day"] = np.floor(earlier.days), np.floor(later.days)
    # Match whole rows first, and then the remaining rows with each column ignored in turn.
    for corrected in ([], *([name] for name in then)):
        ours, theirs = then.drop(columns=corrected), now.drop(columns=corrected)
        then, now = then[_is_unmatched(ours, theirs)], now[_is_unmatched(theirs, ours)]
    decided = {folded(group) for each in later.decisions.entries for group in each.covers}
    lost = [row for row in then.index if folded(earlier.group_names[row]) not in decided]
    return earlier.lines[lost]


def _rows_shared_by_site(ours: pd.DataFrame, theirs: pd.DataFrame) -> int:
    """The number of rows that both tables have, or 0 if that is too few for them to be one site."""
    shared = len(ours) - int(_is_unmatched(ours, theirs).sum())
    return shared if 2 * shared > min(len(ours), len(theirs)) else 0


def _is_unmatched(rows: pd.DataFrame, others: pd.DataFrame) -> Bools:
    """Which rows find no equal among the others, each of which matches only once."""
    ours, theirs = (pd.util.hash_pandas_object(each, index=False) for each in (rows, others))
    return (ours.groupby(ours).cumcount() >= ours.map(theirs.value_counts()).fillna(0)).to_numpy()


def _comparable_rows(
    home: Home, other: Finished, records: Records
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of `records` and those of the study `other`, in the columns that both have."""
    if other.format == 1:
        ours, theirs = consecutive_targets(home, other, records)
        return _rounded(ours), _rounded(theirs)
    return _shared_cells(records, load_model(home.folder_of(other.name) / RECORDS))


def _shared_cells(ours: Records, theirs: Records) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each one's target and numeric inputs, paired by role or, failing that, by heading."""
    roles = ours.schema.roles.keys() & theirs.schema.roles.keys()
    by_role = {ours.schema.roles[role]: theirs.schema.roles[role] for role in roles}
    by_name = {name: name for name in ours.schema.inputs if name in theirs.schema.inputs}

    def numeric(pairs: dict[str, str]) -> dict[str, str]:
        return {
            own: other
            for own, other in pairs.items()
            if own not in ours.schema.text_inputs and other not in theirs.schema.text_inputs
        }

    def cells(records: Records, columns: list[str]) -> pd.DataFrame:
        return _rounded(np.column_stack([records.y, records.X[columns].to_numpy(dtype=float)]))

    pairs = numeric(by_role) or numeric(by_name)
    return cells(ours, list(pairs)), cells(theirs, list(pairs.values()))


def _rounded(values: Floats) -> pd.DataFrame:
    """Round to about seven digits, which survive being saved in another kind of file."""
    return pd.DataFrame(values.astype(np.float32))
