"""Columns that are no inputs, and yet may tell why some mixes are stronger than others."""

import numpy as np
import pandas as pd
from scipy.special import stdtr

from studies.backfill.reading.columns import NO_PART, SPECIMEN_TYPE, is_additive, part_of_the_mix
from studies.findings import Ambiguity, Finding, name_lines
from studies.records.columns import factorize_rows, holds_numbers, labels, plain_words, quantities
from studies.records.inputs import CONSTANT, MOSTLY_EMPTY, REMARK
from studies.records.layout import mentions
from studies.records.roles import heading_of
from studies.records.sheet import ChosenInputs
from wrf.data.encoder import Encoder
from wrf.tables.table import Column
from wrf.typing import Bools, Floats

_SIZES = r"diameter|dia|diametro|diametre|durchmesser|height|ht|altura|hauteur|hohe|[hl] d"
_TREATMENTS = (
    r"accelerat\w*|steam\w*|autoclav\w*|oven|heat(ed)?|(hot|warm) (cur\w*|bath|room|box)|dried"
    r"|[3-9]\d ?(deg )?c|under (load|pressure|stress)|consolidated|admixtures?|additives?|activator"
    r"|fib(er|re)s|\w*plastici[sz]er|(added|extra|with) (slag|cement|binder|lime|fly ?ash)"
)
_MOST_REMARKS, _FEWEST_SPARE = 12, 4
_A_REAL_EFFECT, _CHANCE_OF_NO_EFFECT = 1.1, 0.001
"""A column matters if it marks mixes that are this many times stronger than their inputs explain,
and so few columns that do nothing would seem to."""
_CHANCE_OF_A_HIDDEN_EFFECT = 0.1
_ANOTHER_SIZE = 1.3
"""Specimens whose sizes differ this many times came from other moulds."""


def on_unused_columns(chosen: ChosenInputs) -> list[Finding]:
    """An open point for each that a mix would be offered without."""
    findings = []
    for name, why in chosen.unused.items():
        column = chosen.sheet.table.columns[name]
        if holds_numbers(column) and mentions(heading_of(column).words, _SIZES):
            findings += _on_sizes(column, chosen)
        elif why in (MOSTLY_EMPTY, CONSTANT, REMARK) or is_additive(column):
            findings += _on_effect(column, why, chosen)
    return findings


def _on_sizes(column: Column, chosen: ChosenInputs) -> list[Finding]:
    sizes, point = quantities(column), Ambiguity("column", column.name, ("no matter",))
    usual = pd.Series(sizes).quantile(0.5, interpolation="nearest")
    is_other = (sizes > usual * _ANOTHER_SIZE) | (sizes < usual / _ANOTHER_SIZE)
    is_apart = SPECIMEN_TYPE in chosen.X
    if is_other.sum() < 2 or is_apart or point.meaning(chosen.sheet.decisions):
        return []
    lines = chosen.sheet.table.lines[is_other]
    text = (
        f"'{column.name}' is far from the usual {usual:g} on {name_lines(lines)}, and specimens of "
        f"another size differ in strength. A column '{SPECIMEN_TYPE}' would keep them apart."
    )
    return [point.ask(text, lines)]


def _on_effect(column: Column, why: str, chosen: ChosenInputs) -> list[Finding]:
    can_be_filled = why in (MOSTLY_EMPTY, CONSTANT)
    point = (
        part_of_the_mix(column.name) if can_be_filled else part_of_the_mix(column.name, (NO_PART,))
    )
    if part_of_the_mix(column.name).meaning(chosen.sheet.decisions) == NO_PART:
        return []
    ways = _ways_to_part(column)
    for marked in ways:
        effect, chance = _effect(chosen, marked)
        # A remark on a weak result is more likely about it than a cause of it.
        size = effect if why == REMARK else abs(effect)
        if size > np.log(_A_REAL_EFFECT) and chance * len(ways) < _CHANCE_OF_NO_EFFECT:
            lines, way = chosen.sheet.table.lines[marked], "stronger" if effect > 0 else "weaker"
            text = (
                f"'{column.name}' is no input ({why}), yet where it has a value such as "
                f"{column.quote(int(marked.argmax()))}, on {name_lines(lines)}, mixes are "
                f"{abs(np.expm1(effect)):.0%} {way} than the inputs explain."
            )
            if not can_be_filled:
                text += " If it is part of the mix, name it with the others in --inputs."
            return [point.ask(text, lines)]
    return _on_treatment(column, point, chosen) if why == REMARK else []


def _on_treatment(column: Column, point: Ambiguity, chosen: ChosenInputs) -> list[Finding]:
    """One that goes with the dose or the age hides its effect, so its words are enough to ask."""
    said = [each for each in set(column.text) if mentions(plain_words(each), _TREATMENTS)]
    treated = np.isin(column.text, said)
    if not treated.any() or treated.all():
        return []
    excess, chance = _effect(chosen, treated, beyond=np.log(_A_REAL_EFFECT))
    if excess < 0 and chance < _CHANCE_OF_A_HIDDEN_EFFECT:
        return []
    lines = chosen.sheet.table.lines[treated]
    text = (
        f"'{column.name}' says {column.quote(int(treated.argmax()))} on {name_lines(lines)}, so "
        "those specimens may be stronger than their mix would be. If they were made or cured "
        "another way, say so for every row in a column of its own, such as 'Curing'."
    )
    return [point.ask(text, lines)]


def _ways_to_part(column: Column) -> list[Bools]:
    """The rows that have a value at all; and those with much of it, or with each common text."""
    ways = [column.given]
    if holds_numbers(column):
        values = np.nan_to_num(quantities(column))
        ways += [values > 0, values > np.median(values)]
    else:
        texts = pd.Series(labels(column))
        ways += [(texts == text).to_numpy() for text in texts.value_counts().index[:_MOST_REMARKS]]
    return list({way.tobytes(): way for way in ways if way.any() and not way.all()}.values())


def _effect(chosen: ChosenInputs, marked: Bools, beyond: float = 0.0) -> tuple[float, float]:
    """On log strength, of the marked mixes beside the inputs; and the chance of one so large."""
    rows = np.flatnonzero((chosen.results.censoring == 0) & (chosen.results.y > 0))
    X, batches = chosen.X.iloc[rows], factorize_rows([chosen.groups[rows], marked[rows]])
    if len(np.unique(batches[marked[rows]])) < 2:
        return 0.0, 1.0
    inputs = Encoder.fit(X).encode(X)
    is_positive = inputs.min(axis=0) > 0
    inputs[:, is_positive] = np.log(inputs[:, is_positive])
    logs = np.log(chosen.results.y[rows]) - beyond * marked[rows]
    columns = [logs, marked[rows], np.ones(len(rows)), inputs]
    means = pd.DataFrame(np.column_stack(columns)).groupby(batches).mean().to_numpy()
    return _partial_slope(means[:, :2], means[:, 2:])


def _partial_slope(pair: Floats, others: Floats) -> tuple[float, float]:
    """Of the pair's first on its second with the others held equal, and its two-sided p-value."""
    weights, _, rank, _ = np.linalg.lstsq(others, pair)
    (y, x), spare = (pair - others @ weights).T, len(pair) - rank - 1
    if spare < _FEWEST_SPARE or x @ x < 1e-6:
        return 0.0, 1.0
    slope = x @ y / (x @ x)
    error = np.sqrt(np.square(y - slope * x).sum() / spare / (x @ x))
    return float(slope), float(2 * stdtr(spare, -abs(slope) / max(error, 1e-12)))
