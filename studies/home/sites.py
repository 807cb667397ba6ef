"""Which studies are of one site: those that share over half of the smaller one's records."""

from collections import Counter
from contextlib import suppress
from itertools import pairwise

import numpy as np
import pandas as pd

from studies.findings import folded
from studies.home.folder import RECORDS, Finished, Home
from studies.legacy import summaries as format1
from studies.records.records import Records
from wrf.errors import InputError
from wrf.saving.archive import load_model
from wrf.typing import Bools, Ints

_Keys = Counter[object]


def site_of(home: Home, kind: str, records: Records, data: str) -> str:
    """The site of the most similar study among those of the same site, or else a new one.

    `data` is the fingerprint of the records. A sheet that pools two sites joins only one of them,
    so the two stay apart.
    """
    best, site = 0.0, data
    for other in home.finished(kind):
        if other.simulated != records.simulated:
            continue
        if other.identity["data"] == data:
            return other.site
        with suppress(InputError):  # its records are damaged
            ours, theirs = _keys(home, other, records)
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
    if 2 * _is_unmatched(then, now).sum() >= 2 * len(then) - min(len(then), len(now)):
        return earlier.lines
    if np.isfinite(earlier.days).any() and np.isfinite(later.days).any():
        then["day"], now["day"] = np.floor(earlier.days), np.floor(later.days)
    for corrected in ([], *([name] for name in then)):
        ours, theirs = then.drop(columns=corrected), now.drop(columns=corrected)
        then, now = then[_is_unmatched(ours, theirs)], now[_is_unmatched(theirs, ours)]
    decided = {folded(group) for each in later.decisions.entries for group in each.covers}
    lost = [row for row in then.index if folded(earlier.group_names[row]) not in decided]
    return earlier.lines[lost]


def has_outgrown(home: Home, finished: Finished, records: Records) -> bool:
    """For a study that kept no records: whether these are of its site, and at least as many."""
    is_its_site = site_of(home, finished.kind, records, records.fingerprint) == finished.site
    return is_its_site and len(records) + len(records.left_out) >= finished.result["rows"]


def _is_unmatched(rows: pd.DataFrame, others: pd.DataFrame) -> Bools:
    """Which rows find no equal among the others, each of which matches only once."""
    ours, theirs = (pd.util.hash_pandas_object(each, index=False) for each in (rows, others))
    return (ours.groupby(ours).cumcount() >= ours.map(theirs.value_counts()).fillna(0)).to_numpy()


def _keys(home: Home, other: Finished, records: Records) -> tuple[_Keys, _Keys]:
    if other.format == 1:
        # Only its readings were kept. One may recur by chance, but hardly two in a row.
        readings = (records.measured.y, format1.measured_values(home, other))
        ours, theirs = (_Keys(pairwise(_rounded(values).tolist())) for values in readings)
        return ours, theirs
    stored: Records = load_model(home.folder_of(other.name) / RECORDS)
    columns = _shared_columns(records, stored)
    return _rows(records, list(columns)), _rows(stored, list(columns.values()))


def _shared_columns(ours: Records, theirs: Records) -> dict[str, str]:
    """Our columns of numbers → theirs: those with a role in both, or failing that a name."""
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


def _rows(records: Records, columns: list[str]) -> _Keys:
    return _Keys(pd.util.hash_pandas_object(_cells(records, columns), index=False).tolist())


def _cells(records: Records, columns: list[str]) -> pd.DataFrame:
    cells = np.column_stack([records.y, records.X[columns].to_numpy(dtype=float)])
    return pd.DataFrame(_rounded(cells))


def _rounded(values: np.ndarray) -> np.ndarray:
    """To about seven digits, which survive being saved in another kind of file."""
    return values.astype(np.float32)
