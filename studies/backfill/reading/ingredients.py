"""A mix is read whole: with what only some mixes hold, and with its binder as an amount."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from studies.findings import Ambiguity, caution, detail, name_lines
from studies.records.layout import Role, mentions
from studies.records.roles import candidates, heading_of
from studies.records.rules import Sheet
from studies.records.values import holds_numbers, quantities, unit_of
from wrf.tables.table import Column, Table

BINDER_PARTS = (
    r"cement|opc|slag|ggbf?s|bfs|(fly ?)?ash|pfa|lime|gypsum|silica fume|metakaolin|pozzolan\w*"
    r"|escoria|laitier|huttensand|cenizas?|cinzas?|cendres?|flugasche|矿渣|矿粉|粉煤灰"
)
_ADDITIVES = (
    r"admixtures?|additives?|fib(er|re)s?|\w*plastici[sz]ers?|retarders?|accelerators?|activators?"
    r"|reducers?|polymers?|flocculants?|sand|aggregate|treatment|aditivos?|adjuvants?|fibras?"
    r"|zusatz\w*|外加剂|纤维"
)
NONE_WHERE_EMPTY, NO_PART = "part of the mix, and none where empty", "no part of the mix"
_PROPERTY = r"grade|class|strength|fineness|blaine|price|cost|density|gravity|moisture|lot|date|ucs"
_PER_VOLUME = ("kg/m³", "t/m³", "lb/yd³")
_HABIT = 0.2
"""If this share of a column is empty, and it never says 0, then empty is how the sheet says so."""


def part_of_the_mix(
    column: str, meanings: tuple[str, ...] = (NONE_WHERE_EMPTY, NO_PART)
) -> Ambiguity:
    return Ambiguity("column", column, meanings)


def is_additive(column: Column) -> bool:
    """Whether it says what a mix may or may not hold, or how some were treated."""
    words = heading_of(column).words
    return mentions(words, f"{BINDER_PARTS}|{_ADDITIVES}") and not mentions(words, _PROPERTY)


def with_none_for_empty(sheet: Sheet) -> Sheet:
    """Slag that only five mixes have is still an input, which the others have none of."""
    table, findings = sheet.table, []
    for name, column in sheet.table.columns.items():
        empty = ~column.given
        if name in sheet.roles.values() or empty.all() or not empty.any():
            continue
        meaning, lines = part_of_the_mix(name).meaning(sheet.decisions), table.lines[empty]
        if meaning is None and is_additive(column):
            is_habit = empty.mean() >= _HABIT and not (quantities(column) == 0).any()
            if is_habit or np.isin(column.text[empty], ["-", "–", "—"]).all():
                meaning, level = NONE_WHERE_EMPTY, detail if empty.mean() > 0.5 else caution
                findings.append(
                    level(f"Where '{name}' is empty, a mix is taken to have none.", lines)
                )
            elif _is_binder(column):
                text = (
                    f"'{name}' is empty on {name_lines(lines)}. If those mixes had some, they "
                    "would be offered without it."
                )
                findings.append(part_of_the_mix(name, (NONE_WHERE_EMPTY,)).ask(text, lines))
        if meaning == NONE_WHERE_EMPTY:
            table = table.with_column(_filled(column))
    return replace(sheet, table=table).noting(*findings)


def _is_binder(column: Column) -> bool:
    return holds_numbers(column) and mentions(heading_of(column).words, BINDER_PARTS)


def _filled(column: Column) -> Column:
    empty, is_amount = ~column.given, holds_numbers(column)
    # The unit that the cells carry is the one that most of them do, so a 0 has it too.
    unit = "" if heading_of(column).unit or not is_amount else unit_of(column) or ""
    return replace(
        column,
        cells=np.where(empty, "0" if is_amount else "none", column.cells),
        amounts=np.where(empty & is_amount, 0.0, column.amounts),
        affixes=np.where(empty, unit, column.affixes),
    )


def ratios_beside_a_content(table: Table, binder: Role, named: Mapping[str, str]) -> dict[str, str]:
    """Column → why it is no input. A ratio falls as sand is added, though no cement is saved."""
    ratios = [name for name in candidates(table, binder) if unit_of(table.columns[name]) is None]
    ratios = [name for name in ratios if heading_of(table.columns[name]).words != "binder"]
    others = candidates(table, binder, ratios) if ratios and binder.name not in named else []
    if len(others) != 1 or unit_of(table.columns[others[0]]) not in _PER_VOLUME:
        return {}
    return dict.fromkeys(ratios, f"'{others[0]}' gives the binder as an amount")
