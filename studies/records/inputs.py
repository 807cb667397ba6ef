"""Which columns are no inputs, whatever values the target has."""

import numpy as np
import pandas as pd

from studies.records.dates import is_time
from studies.records.derived import fit_derived, is_named_as_derived
from studies.records.headings import plain_words
from studies.records.layout import Layout, Role, mentions
from studies.records.model import Derived
from studies.records.roles import (
    LIMITS,
    PREDICTED,
    REMARKS,
    Cast,
    has_fitting_unit,
    heading_of,
    is_category,
    quoted,
)
from studies.records.values import content, holds_numbers, holds_signs, quantities, unit_of
from studies.records.words import is_flag, sense_of
from wrf.tables.table import Column, Table

MEASURED = "measured with the target, so not known beforehand"
CONSTANT, MOSTLY_EMPTY, REMARK = "never varies", "mostly empty", "remarks"

_VERDICTS = r"^(pass(ed)?|fail(ed)?|(not? ?|n)?ok|(non ?)?(complian\w+|conform\w*)|exceed\w*)$"
_IDENTIFIER = (
    r"id|idx|uid|uuid|serial|seriennummer|ref|unnamed|column \d+$|file\w*|^$|s n$|序号|编号"
    r"|^(sl|sr|s|row|obs|lfd) ?n[or]$|^(row )?index$"
    r"|^(no|nr|nro|num|number|numero|sn|row|line|item|obs|case|group|code|name|fold|split|set)$"
    r"|^((no|nr|num|index) (de |of )?)?(specimen|sample|test|record|reading|report|entry"
    r"|rep|replicate|muestra|event|job|ticket)"
    r"( (no?|nr|num|number|name|code|label|index))?$"
)


def judge_columns(
    table: Table, cast: Cast, layout: Layout
) -> tuple[dict[str, str], dict[str, Derived]]:
    """Column → why it is no input, and the laws of those that follow from the required roles."""
    required = [cast.roles[role.name] for role in layout.roles if role.required]
    bases = {name: quantities(table.columns[name]) for name in required}
    rules = layout.rules()
    unused, derived = {}, {}
    for name, column in table.columns.items():
        if name == cast.target or name in cast.roles.values():
            continue
        reason = MEASURED if name in cast.components else cast.aside.get(name)
        reason = reason or _why_not(column, layout) or rules.why_not_an_input(column, table)
        if name == cast.group:
            reason = f"names the {layout.group.label}"
        elif bases and holds_numbers(column):
            if law := fit_derived(quantities(column), bases):
                derived[name] = law
            if law or is_named_as_derived(name, layout):
                reason = reason or f"follows from {quoted(bases)}"
        if reason:
            unused[name] = reason
    return unused, derived


def _why_not(column: Column, layout: Layout) -> str | None:
    heading = heading_of(column)
    numeric = holds_numbers(column)
    values = pd.Series(content(column)).dropna()

    def names(*roles: Role) -> bool:
        return any(heading.rank(role) is not None for role in roles)

    places = [role for role in layout.roles if role.text]
    rival = any(
        role.required and heading.rank(role) == 0 and has_fitting_unit(column, role)
        for role in layout.roles
    )
    is_outcome = any(_is_outcome(column, role) for role in (layout.target, *layout.outcomes))
    is_quantity = heading.unit or mentions(heading.words, layout.quantities)
    cases = (
        (
            column.empty.all() and column.failed.any(),
            "only errors, or formulas with no saved value",
        ),
        (column.empty.all(), "empty"),
        (mentions(heading.words, f"{PREDICTED}|{LIMITS}"), "a prediction or a limit"),
        *((mentions(heading.words, words), reason) for words, reason in layout.never_inputs),
        (is_outcome or (is_flag(column) and sense_of(column.name, layout.target).sides), MEASURED),
        (is_time(column), "a date or time"),
        (mentions(heading.words, _IDENTIFIER) or names(layout.group), "an identifier"),
        (names(*places) and not is_category(column), "an identifier"),
        (numeric and not is_quantity and _counts_rows(values.to_numpy()), "a row number"),
        (not numeric and (mentions(heading.words, REMARKS) or holds_signs(column)), REMARK),
        (not numeric and _holds_verdicts(values), "a verdict on the result"),
        (numeric and rival, "another column has its role"),
        (5 * len(values) < len(column.cells), MOSTLY_EMPTY),
        (values.nunique() < 2, CONSTANT),
        (not numeric and not is_category(column), "text with too many different values"),
    )
    return next((reason for applies, reason in cases if applies), None)


def _is_outcome(column: Column, role: Role) -> bool:
    if not role.names:
        return unit_of(column) in role.units
    rank = heading_of(column).rank(role)
    if rank is None:
        return False
    return not role.required or not role.is_guess(rank) or unit_of(column) in role.units


def may_be_the_target(column: Column, layout: Layout) -> bool:
    """Whether it has a target's symbol, such as FC, or its unit. Either may mean something else."""
    targets = [role for role in (layout.target, *layout.outcomes) if role.required and role.names]
    return any(
        heading_of(column).rank(role) is not None or unit_of(column) in role.units
        for role in targets
    )


def _holds_verdicts(labels: pd.Series) -> bool:
    distinct = labels.unique()
    return 1 < len(distinct) < 4 and all(
        mentions(plain_words(text), _VERDICTS) for text in distinct
    )


def _counts_rows(values: np.ndarray) -> bool:
    # A count may start again, and the sheet may have been sorted since it was made.
    steps = np.abs([np.diff(values), np.diff(np.sort(values))])
    if len(values) < 10 or np.mean(steps == 1, axis=1).max() <= 0.9:
        return False
    # A count starts near 1, or is a ticket's number. In between, it may be a percentage.
    return bool(values.min() <= 3 or values.max() > 100)
