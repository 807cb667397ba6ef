"""The rows that are held out for testing, whose results must not influence any choice."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.findings import Finding, caution
from studies.records.sheet import Sheet
from studies.records.vocabulary import NO, TESTING, TRAINING, VALIDATION, YES, mentions, plain_words
from wrf.data.splits import hold_out
from wrf.errors import InputError
from wrf.tables.table import Table
from wrf.typing import Bools, Ints

MARKS_THE_SPLIT = "marks the training and test rows"
"""Why the user's column of train and test marks is not an input."""
FEWEST_ROWS = 15
"""With fewer uncensored rows, none is drawn for testing, and no model is tuned."""
FEWEST_GROUPS = 3
"""With fewer blasts or mixes, likewise, no row is drawn for testing."""


@dataclass(frozen=True)
class HeldOut:
    """How a run will pick its test rows."""

    share: float
    """The fraction to hold out."""
    seed: int
    marked: Bools | None = None
    """Whether each row is a test row, if a column of the user's marks them."""

    def training_rows(self, groups: Ints, is_measured: Bools) -> Ints:
        """The positions of the measured (uncensored) rows that the run will train on."""
        if self.marked is not None:
            return np.flatnonzero(is_measured & ~self.marked)
        rows = np.flatnonzero(is_measured)
        if len(rows) < FEWEST_ROWS or len(np.unique(groups[rows])) < FEWEST_GROUPS:
            return rows
        training_positions, _ = hold_out(groups[rows], self.share, self.seed)
        return rows[training_positions]


def marked_for_testing(sheet: Sheet, name: str, inputs: Sequence[str]) -> Bools:
    """Whether the user's column `name` marks each row for testing. Every row must have a mark."""
    if name in (sheet.target, sheet.group, *sheet.roles.values(), *inputs):
        raise InputError(f"'{name}' {MARKS_THE_SPLIT}, so it can have no other use.")
    table, column = sheet.table, sheet.table.columns[name]
    words = pd.Series(column.labels).fillna("").map(plain_words)
    is_training = words.str.fullmatch(TRAINING).to_numpy(bool)
    is_test = words.str.fullmatch(TESTING).to_numpy(bool)
    if not is_test.any():
        is_test = words.str.fullmatch(VALIDATION).to_numpy(bool)
    # A yes or a no means something only under a heading such as "Is test".
    heading_says_train = mentions(plain_words(name), TRAINING)
    heading_says_test = mentions(plain_words(name), TESTING)
    if heading_says_train != heading_says_test and words.isin([*YES, *NO, ""]).all():
        is_yes, is_no = words.isin(YES).to_numpy(), words.isin(NO).to_numpy()
        is_training, is_test = (is_no, is_yes) if heading_says_test else (is_yes, is_no)
    if len(unmarked_rows := np.flatnonzero(~is_training & ~is_test)):
        first_row = unmarked_rows[0]
        description = (
            "is empty" if column.is_empty[first_row] else f"holds {column.quote(first_row)}"
        )
        raise InputError(
            f"'{name}' does not say whether to train or test on "
            f"{table.name_lines(unmarked_rows)}: the first {description}. Write train or test in "
            "each row."
        )
    return is_test


def divided_group_findings(
    table: Table, name: str, is_test: Bools, groups: Ints, noun: str
) -> list[Finding]:
    """A caution, if the user's column `name` puts some group on both sides of the split.

    `noun` is the field's word for a group, such as "blast".
    """
    divided_groups = np.intersect1d(groups[is_test], groups[~is_test])
    if not len(divided_groups):
        return []
    leaking_rows = np.flatnonzero(is_test & np.isin(groups, divided_groups))
    text = (
        f"'{name}' parts a {noun} between training and test rows, in {len(divided_groups):,} of "
        f"{len(np.unique(groups)):,} cases (test {table.name_lines(leaking_rows)}). The split "
        f"is used as given, so the test scores may be better than a new {noun} would give."
    )
    return [caution(text, table.lines[leaking_rows])]
