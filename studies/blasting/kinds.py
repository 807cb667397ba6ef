"""Which columns of a sheet tell the kind of blast, and which of those may raise an answer."""

from dataclasses import replace

import pandas as pd

from studies.blasting import policy
from studies.blasting.layout import KIND_OF_BLAST
from studies.blasting.priors import Prior
from studies.blasting.readings import Logs
from studies.blasting.site_model.contrasts import Contrasts
from studies.blasting.site_model.kinds import marked
from studies.findings import Ambiguity
from studies.records.headings import read_heading
from studies.records.model import Records
from wrf.data.arrays import Ints

A_KIND, NO_KIND = "kind of blast", "no kind of blast"

_MOST_COLUMNS, _MOST_KINDS, _MOST_UNCONFIRMED_KINDS = 3, 20, 5
_NEARLY_ALL = 0.9
_CODES = {0.0, 1.0, 2.0, 3.0}


def with_kinds(records: Records, prior: Prior, eras: Ints) -> Logs:
    """The records' columns, with those that are kinds of blast told from the design."""
    logs, X = Logs(records.schema), records.X
    cells = {name: each for name, each in marked(X[logs.design]).items() if each.nunique() > 1}
    said = {name: ambiguity(name).meaning(records.decisions) for name in cells}
    confirmed = [
        name
        for name, each in cells.items()
        if each.nunique() <= _MOST_KINDS
        and (said[name] == A_KIND or (said[name] is None and _says_so(name)))
    ]
    possible = [
        name
        for name, each in cells.items()
        if name not in confirmed and said[name] is None and _may_be_kinds(records, name, each)
    ]
    chances = {}
    if possible:
        contrasts = Contrasts.fit(records, prior, strata_of(X, confirmed, eras))
        for name in possible:
            of_blasts = cells[name].groupby(records.times).first()
            chances[name] = contrasts.chance_alike(pd.factorize(of_blasts)[0])
    parting = [n for n in sorted(chances, key=chances.__getitem__) if chances[n] < policy.PARTING]
    unconfirmed = tuple(parting[: max(_MOST_COLUMNS - len(confirmed), 0)])
    return replace(logs, kinds=(*confirmed, *unconfirmed), unconfirmed=unconfirmed)


def strata_of(X: pd.DataFrame, kinds: list[str], eras: Ints) -> Ints:
    """Numbers that are equal for rows of the same kinds, between the same lasting changes."""
    keys = [eras, *(each.astype(str) for each in marked(X[kinds]).values())]
    return pd.Series(eras).groupby(keys).ngroup().to_numpy()


def ambiguity(column: str) -> Ambiguity:
    return Ambiguity("column", column, (A_KIND, NO_KIND))


def _says_so(column: str) -> bool:
    return read_heading(column).rank(KIND_OF_BLAST) is not None


def _may_be_kinds(records: Records, name: str, cells: pd.Series) -> bool:
    """Whether a few words or codes part the blasts, and not the readings of one."""
    by_blast, schema = cells.groupby(records.groups).nunique(), records.schema
    is_coded = name not in schema.units and set(records.X[name].dropna()) <= _CODES
    return bool(
        (name in schema.text_inputs or is_coded)
        and cells.nunique() <= min(_MOST_UNCONFIRMED_KINDS, len(by_blast) / 2)
        and (by_blast == 1).mean() >= _NEARLY_ALL
    )
