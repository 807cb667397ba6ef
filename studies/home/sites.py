"""Compares records: whether two sets are of one site, and which rows a sheet has lost.

Two sets of records are of one site if they share over half of the rows of the smaller set.
"""

from collections import Counter
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd

from studies.findings import folded
from studies.home.folder import RECORDS, Finished, Home
from studies.legacy.homes import measured_values
from studies.records.records import Records
from wrf.errors import InputError
from wrf.saving.archive import load_model
from wrf.typing import Bools, Ints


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
        with suppress(InputError):  # its records are damaged
            ours, theirs = _row_counts(home, other, records)
            shared = (ours & theirs).total()
            if 2 * shared > min(ours.total(), theirs.total()):
                similarity = shared / (ours | theirs).total()
                if similarity > best:
                    best, site = similarity, other.site
    return site


def lost_lines(earlier: Records, later: Records) -> Ints:
    """The lines of `earlier` that `later` no longer has: all of them, if it is another site's.

    A row with one cell corrected is not lost, and nor is one that the user has decided on.
    """
    columns = _shared_columns(earlier, later)
    then, now = _cells(earlier, list(columns)), _cells(later, list(columns.values()))
    shared = len(then) - _is_unmatched(then, now).sum()
    if 2 * shared <= min(len(then), len(now)):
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


def _is_unmatched(rows: pd.DataFrame, others: pd.DataFrame) -> Bools:
    """Which rows find no equal among the others, each of which matches only once."""
    ours, theirs = (pd.util.hash_pandas_object(each, index=False) for each in (rows, others))
    return (ours.groupby(ours).cumcount() >= ours.map(theirs.value_counts()).fillna(0)).to_numpy()


def _row_counts(home: Home, other: Finished, records: Records) -> tuple[Counter, Counter]:
    """How often each distinct row occurs in `records`, and in the records of `other`."""
    if other.format == 1:
        # Only its targets were kept. Single values recur by chance, so pairs are compared.
        readings = (records.measured.y, measured_values(home, other))
        ours, theirs = (Counter(pairwise(_rounded(values).tolist())) for values in readings)
        return ours, theirs
    stored: Records = load_model(home.folder_of(other.name) / RECORDS)
    columns = _shared_columns(records, stored)
    return _counted(records, list(columns)), _counted(stored, list(columns.values()))


def _shared_columns(ours: Records, theirs: Records) -> dict[str, str]:
    """Pairs the numeric inputs of two sets of records by role or, failing that, by heading."""
    roles = ours.schema.roles.keys() & theirs.schema.roles.keys()
    by_role = {ours.schema.roles[role]: theirs.schema.roles[role] for role in roles}
    by_name = {name: name for name in ours.schema.inputs if name in theirs.schema.inputs}

    def numbers(pairs: dict[str, str]) -> dict[str, str]:
        return {
            own: other
            for own, other in pairs.items()
            if own not in ours.schema.text_inputs and other not in theirs.schema.text_inputs
        }

    return numbers(by_role) or numbers(by_name)


def _counted(records: Records, columns: list[str]) -> Counter:
    return Counter(pd.util.hash_pandas_object(_cells(records, columns), index=False).tolist())


def _cells(records: Records, columns: list[str]) -> pd.DataFrame:
    cells = np.column_stack([records.y, records.X[columns].to_numpy(dtype=float)])
    return pd.DataFrame(_rounded(cells))


def _rounded(values: np.ndarray) -> np.ndarray:
    """Round to about seven digits, which survive being saved in another kind of file."""
    return values.astype(np.float32)
