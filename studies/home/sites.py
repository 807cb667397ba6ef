"""Compares records: whether two sets are of one site, and which rows a sheet has lost.

Two sets of records are of one site if they share over half of the rows of the smaller set. The
home is the folder of the stored studies, and a study's kind is a name such as "ppv".
"""

import numpy as np
import pandas as pd

from studies.findings import folded
from studies.home.folder import RECORDS, Home, StudySummary
from studies.legacy.homes import consecutive_targets
from studies.records.records import Records
from wrf.errors import InputError
from wrf.saving.archive import load_model
from wrf.typing import Bools, Floats, Ints


def site_of(home: Home, kind: str, records: Records, fingerprint: str) -> str:
    """The site id of the stored study whose records are most like these, or else a new id.

    Similarity is the Jaccard index of the rows. A new site's id is the records' `fingerprint`.
    A sheet that pools two sites joins only one of them, so the two stay apart.
    """
    best_similarity, site_id = 0.0, fingerprint
    for stored in home.studies_of_kind(kind):
        if stored.simulated != records.simulated:
            continue
        if stored.identity["data"] == fingerprint:
            return stored.site
        try:
            rows, stored_rows = _comparable_rows(home, stored, records)
        except InputError:  # its records are damaged
            continue
        n_shared = _shared_count_if_one_site(rows, stored_rows)
        similarity = n_shared / (len(rows) + len(stored_rows) - n_shared) if n_shared else 0.0
        if similarity > best_similarity:
            best_similarity, site_id = similarity, stored.site
    return site_id


def lost_lines(earlier: Records, later: Records) -> Ints:
    """The line numbers of the rows of `earlier` that `later` lacks; all, if the sites differ.

    Rows are compared by their numbers and dates. A row with one cell corrected is not lost,
    and nor is a row of a blast or mix that one of the user's decisions in site.toml names.
    """
    old, new = _common_columns(earlier, later)
    if not _shared_count_if_one_site(old, new):
        return earlier.lines
    if np.isfinite(earlier.days).any() and np.isfinite(later.days).any():
        old["day"], new["day"] = np.floor(earlier.days), np.floor(later.days)
    # Match whole rows first, and then the remaining rows with each column ignored in turn.
    for ignored in [[], *([column] for column in old.columns)]:
        old_cells, new_cells = old.drop(columns=ignored), new.drop(columns=ignored)
        old = old[_is_unmatched(old_cells, new_cells)]
        new = new[_is_unmatched(new_cells, old_cells)]
    decided_groups = {folded(group) for each in later.decisions.entries for group in each.covers}
    lost_rows = [row for row in old.index if folded(earlier.group_names[row]) not in decided_groups]
    return earlier.lines[lost_rows]


def _shared_count_if_one_site(rows: pd.DataFrame, other_rows: pd.DataFrame) -> int:
    """The number of rows that both tables have, or 0 if that is too few for them to be one site."""
    n_shared = len(rows) - int(_is_unmatched(rows, other_rows).sum())
    return n_shared if 2 * n_shared > min(len(rows), len(other_rows)) else 0


def _is_unmatched(rows: pd.DataFrame, others: pd.DataFrame) -> Bools:
    """Which `rows` have no equal in `others`. Each row of `others` can be matched only once."""
    hashes = pd.util.hash_pandas_object(rows, index=False)
    other_hashes = pd.util.hash_pandas_object(others, index=False)
    earlier_copies = hashes.groupby(hashes).cumcount()
    copies_in_others = hashes.map(other_hashes.value_counts()).fillna(0)
    return (earlier_copies >= copies_in_others).to_numpy()


def _comparable_rows(
    home: Home, stored: StudySummary, records: Records
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of `records` and those of the `stored` study, in the columns that both have."""
    if stored.format == 1:  # it kept no records, so pairs of consecutive targets stand in for rows
        pairs, stored_pairs = consecutive_targets(home, stored, records)
        return _rounded(pairs), _rounded(stored_pairs)
    return _common_columns(records, load_model(home.folder_of(stored.name) / RECORDS))


def _common_columns(first: Records, second: Records) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The target and numeric inputs of both records, paired by role or, if none is, by heading.

    A role is what a column means, such as distance or charge.
    """
    roles = first.schema.roles.keys() & second.schema.roles.keys()
    by_role = {first.schema.roles[role]: second.schema.roles[role] for role in roles}
    by_name = {name: name for name in first.schema.inputs if name in second.schema.inputs}

    def numeric_only(pairs: dict[str, str]) -> dict[str, str]:
        return {
            in_first: in_second
            for in_first, in_second in pairs.items()
            if in_first not in first.schema.text_inputs
            and in_second not in second.schema.text_inputs
        }

    def cells(records: Records, columns: list[str]) -> pd.DataFrame:
        return _rounded(np.column_stack([records.y, records.X[columns].to_numpy(dtype=float)]))

    pairs = numeric_only(by_role) or numeric_only(by_name)
    return cells(first, list(pairs)), cells(second, list(pairs.values()))


def _rounded(values: Floats) -> pd.DataFrame:
    """Round to about seven digits, which survive being saved in another kind of file."""
    return pd.DataFrame(values.astype(np.float32))
