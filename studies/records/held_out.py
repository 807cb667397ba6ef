"""The rows that are held out for testing, whose targets no choice may look at."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.findings import Finding, caution
from studies.records.vocabulary import mentions, plain_words
from wrf.data.splits import hold_out
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Ints

# JOINED held_out: The rows that are held out for testing, whose targets no choice may look at.

FEWEST_ROWS = 15
"""With fewer measured rows, none is held out and no forest is tuned."""
FEWEST_GROUPS = 3


@dataclass(frozen=True)
class HeldOut:
    """How a run will pick its test rows."""

    share: float
    seed: int
    marked: Bools | None = None
    """The user's own test rows, if a column marks them."""

    def training_rows(self, groups: Ints, measured: Bools) -> Ints:
        """The positions of the measured rows that the run will train on."""
        if self.marked is not None:
            return np.flatnonzero(measured & ~self.marked)
        rows = np.flatnonzero(measured)
        if len(rows) < FEWEST_ROWS or len(np.unique(groups[rows])) < FEWEST_GROUPS:
            return rows
        return rows[hold_out(groups[rows], self.share, self.seed)[0]]


# JOINED split_column: The user's own training and test rows, from a column that marks them.

MARKS_THE_SPLIT = "marks the training and test rows"

_TRAINING = r"train|training|fit|calibration"
_TEST = r"test|testing|hold ?out|held ?out"
_VALIDATION = r"val|valid|validation"
_YES, _NO = r"1|true|yes|y", r"0|false|no|n"


def refuse_other_uses(name: str, used: list[str | None]) -> None:
    """The marks must not reach a model, as its target, its groups or an input."""
    if name in used:
        raise InputError(f"'{name}' {MARKS_THE_SPLIT}, so it can have no other use.")


def marked_for_testing(table: Table, name: str) -> Bools:
    """Which rows the column marks for testing. A row that it does not mark is an InputError."""
    column = table.columns[name]
    words = pd.Series(column.labels).fillna("").map(plain_words)
    training, test = (words.str.fullmatch(each).to_numpy(bool) for each in _marks(column, words))
    if len(unmarked := np.flatnonzero(~training & ~test)):
        first = unmarked[0]
        holds = "is empty" if column.empty[first] else f"holds {column.quote(first)}"
        raise InputError(
            f"'{name}' does not say whether to train or test on {table.name_lines(unmarked)}: the "
            f"first {holds}. Write train or test in each row."
        )
    return test


def _marks(column: Column, words: pd.Series) -> tuple[str, str]:
    """Patterns for a training row's cell, and for a test row's."""
    if words.str.fullmatch(f"{_YES}|{_NO}|").all():
        # A yes or a no means something only under a heading such as "Is test".
        heading = plain_words(column.name)
        names_training, names_test = mentions(heading, _TRAINING), mentions(heading, _TEST)
        if names_training != names_test:
            return (_NO, _YES) if names_test else (_YES, _NO)
    has_test_rows = words.str.fullmatch(_TEST).any()
    return _TRAINING, _TEST if has_test_rows else _VALIDATION


def parting_note(table: Table, name: str, test: Bools, groups: Ints, label: str) -> list[Finding]:
    """A warning, if some group has rows on both sides."""
    parted = np.intersect1d(groups[test], groups[~test])
    if not len(parted):
        return []
    leaking = np.flatnonzero(test & np.isin(groups, parted))
    text = (
        f"'{name}' parts a {label} between training and test rows, in {len(parted):,} of "
        f"{len(np.unique(groups)):,} cases (test {table.name_lines(leaking)}). The split is used "
        f"as given, so the test scores may be better than a new {label} would give."
    )
    return [caution(text, table.lines[leaking])]
