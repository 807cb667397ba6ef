"""The steps that backfill adds to the reading of a sheet, and its choice of inputs.

A mix must be offered with everything that made it as strong as it was. So an additive that few
mixes have is still an input, types of specimen are kept apart, and an unused column that marks
stronger or weaker mixes is an *open point*: a doubt that the user must settle.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import stdtr

from studies.backfill.reading import vocabulary, wide
from studies.backfill.reading.ages import casting_dates, with_age_from_heading, with_ages
from studies.backfill.reading.flow import FLOW_TESTS, read_flows
from studies.backfill.reading.vocabulary import AGE, BINDER, SPECIMEN_TYPE, STRENGTH
from studies.findings import Ambiguity, Finding, caution, detail, name_lines
from studies.records.columns import (
    factorize_rows,
    heading_of,
    holds_numbers,
    labels,
    quantities,
    unit_of,
    with_quantities,
)
from studies.records.dates import find_dates
from studies.records.inputs import CONSTANT, MOSTLY_EMPTY, REMARK
from studies.records.roles import candidates
from studies.records.sheet import ChosenInputs, Dates, Fault, LongForm, ReadingRules, Results, Sheet
from studies.records.vocabulary import mentions, plain_words
from wrf.data.encoder import Encoder
from wrf.errors import InputError
from wrf.tables.table import Column, Table
from wrf.typing import Bools, Floats

# What the user may decide about a column that only some mixes fill in.
_NONE_WHERE_EMPTY, _NO_PART = "part of the mix, and none where empty", "no part of the mix"
_OFTEN_EMPTY_FRACTION = 0.2
"""If this fraction of an additive's cells are empty and none says 0, an empty cell means none."""
_MOULD_SIZE_RATIO = 1.3
"""Specimens whose sizes differ by this ratio came from different moulds."""
_LEAST_LOG_EFFECT = np.log(1.1)
"""An unused column matters only if it marks mixes whose log strength differs by this much."""
_P_VALUE_OF_AN_EFFECT = 0.001
"""The significance level of that difference, after Bonferroni's correction."""
_P_VALUE_OF_NO_EFFECT = 0.1
"""A treatment is ignored only if its effect is under the least effect at this significance."""
_MOST_REMARKS = 12
"""Only this many of a column's commonest texts are tested for an effect."""
_FEWEST_DEGREES_OF_FREEDOM = 4
"""With fewer, an effect is not tested."""
_FEWEST_SHORT_LIVED_NAMES = 6
"""A column of short-lived names, such as lots of cement, has at least this many."""
_FEWEST_LOG_DAYS = 40
"""Short-lived names are sought only in a log with this many days of casting."""
_SHORT_FRACTION_OF_LOG = 0.25
"""Names are short-lived if the median one is in use for under this fraction of the log's period."""


class LabRules(ReadingRules):
    """The steps that `ReadingRules` calls while a sheet is read, as backfill needs them."""

    def unfold(self, table: Table, target: str | None, user_columns: Mapping[str, str]) -> LongForm:
        """The table with a row for each result. `user_columns` has the roles that the user set."""
        long_form = wide.long_form(table, target, user_columns)
        if BINDER.name not in user_columns:
            long_form.not_inputs.update(_ratios_beside_an_amount(long_form.table))
        return long_form

    def complete(self, sheet: Sheet, model_units: Mapping[str, str]) -> Sheet:
        """The sheet with its ages, its absent additives and its types of specimen filled in."""
        sheet = with_ages(sheet)
        # `model_units` has the age when planned rows are read for a model that needs one.
        if AGE.name in model_units and AGE.name not in sheet.roles:
            sheet = with_age_from_heading(sheet)
        return _with_specimen_type(_with_additives_filled(sheet))

    def tells_apart(self, main: Column, other: Column) -> bool:
        """Whether `other` holds a different quantity from the column of results, `main`."""
        heading, other_heading = wide.read_result_heading(main), wide.read_result_heading(other)
        is_other_age = other_heading.days not in (None, heading.days)
        is_in_a_series = bool(heading.numbers and other_heading.numbers)  # `UCS 7` beside `UCS 28`
        is_summary = other_heading.statistic is not None
        is_required = heading_of(other).mentions(vocabulary.REQUIRED)
        return is_other_age or is_in_a_series or is_required or is_summary

    def screen(self, sheet: Sheet, results: Results) -> tuple[dict[int, Fault], list[Finding]]:
        negative_count = (results.y < 0).sum()
        if negative_count:  # A single negative result has already been left out.
            raise InputError(
                f"'{results.column.name}' is negative in {negative_count:,} of {len(results.y):,} "
                "rows, and this study predicts a strength, which cannot be. Run `python -m "
                "studies.general` with the same --data and --target instead."
            )
        return {}, []

    def dates(self, sheet: Sheet) -> Dates | None:
        return casting_dates(sheet)

    def beside(self, table: Table) -> dict[str, Floats]:
        """The measurements that are stored beside the strengths."""
        return read_flows(table)

    def why_not_an_input(self, column: Column, table: Table) -> str | None:
        if any(test.is_named_by(column) for test in FLOW_TESTS):
            return vocabulary.OTHER_RESULTS.label
        if unit_of(column) in STRENGTH.units and heading_of(column).mentions(vocabulary.REQUIRED):
            return "a requirement"
        if _holds_short_lived_names(column, table):
            return "bookkeeping: each of its names is in use only for a while"
        return None

    def review(self, chosen: ChosenInputs) -> list[Finding]:
        """Open points on the columns that are not inputs, but may bear on the strength."""
        findings = []
        for name, why in chosen.unused.items():
            column = chosen.sheet.table.columns[name]
            if holds_numbers(column) and heading_of(column).mentions(vocabulary.SPECIMEN_SIZES):
                findings += _ask_about_sizes(column, chosen)
            elif why in (MOSTLY_EMPTY, CONSTANT, REMARK) or _is_additive(column):
                findings += _ask_about_effect(column, why, chosen)
        return findings


def _ratios_beside_an_amount(table: Table) -> dict[str, str]:
    """Each ratio of binder → why it is not an input, if another column gives the binder's amount.

    Adding sand lowers such a ratio, but saves no binder.
    """
    ratios = [
        name
        for name in candidates(table, BINDER)
        if unit_of(table.columns[name]) is None
        if heading_of(table.columns[name]).words != "binder"
    ]
    amounts = candidates(table, BINDER, ratios) if ratios else []
    if len(amounts) != 1 or unit_of(table.columns[amounts[0]]) not in ("kg/m³", "t/m³", "lb/yd³"):
        return {}
    return dict.fromkeys(ratios, f"'{amounts[0]}' gives the binder as an amount")


def _holds_short_lived_names(column: Column, table: Table) -> bool:
    """Whether a log uses each of a column's many names only briefly, as with lots of cement.

    As an input, the column would absorb a drift in strength, and hide it from the model of time.
    """
    if holds_numbers(column) or heading_of(column).mentions(vocabulary.MATERIALS):
        return False
    if (dates := find_dates(table)) is None:
        return False
    rows = pd.DataFrame({"name": labels(column), "day": np.floor(dates.days)}).dropna()
    counts = rows.nunique()
    if counts["name"] < _FEWEST_SHORT_LIVED_NAMES or counts["day"] < _FEWEST_LOG_DAYS:
        return False
    days = rows.groupby("name")["day"]
    median_days_in_use = (days.max() - days.min()).median()
    return bool(0 < median_days_in_use < _SHORT_FRACTION_OF_LOG * np.ptp(rows["day"]))


def _is_additive(column: Column) -> bool:
    """Whether the heading names an additive or a part of a blended binder, such as slag."""
    heading = heading_of(column)
    names_additive = heading.mentions(vocabulary.BINDER_PARTS, vocabulary.ADDITIVES)
    return names_additive and not heading.mentions(vocabulary.PROPERTIES)


def _with_additives_filled(sheet: Sheet) -> Sheet:
    """Write 0 or `none` in the empty cells of an additive that only some mixes have.

    The user may settle any column as one. A few empty amounts of a binder's part are an open point.
    """
    for name, column in sheet.table.columns.items():
        is_empty = ~column.has_entry
        if name in sheet.roles.values() or is_empty.all() or not is_empty.any():
            continue
        lines, is_numeric = sheet.table.lines[is_empty], holds_numbers(column)
        meaning = Ambiguity("column", name, (_NONE_WHERE_EMPTY, _NO_PART)).meaning(sheet.decisions)
        if meaning is None and _is_additive(column):
            is_often_empty = is_empty.mean() >= _OFTEN_EMPTY_FRACTION
            empty_means_none = is_often_empty and 0 not in quantities(column)
            if empty_means_none or np.isin(column.text[is_empty], ["-", "–", "—"]).all():
                meaning = _NONE_WHERE_EMPTY
                make_finding = detail if is_empty.mean() > 0.5 else caution
                text = f"Where '{name}' is empty, a mix is taken to have none."
                sheet = sheet.noting(make_finding(text, lines))
            elif is_numeric and heading_of(column).mentions(vocabulary.BINDER_PARTS):
                text = (
                    f"'{name}' is empty on {name_lines(lines)}. If those mixes had some, they "
                    "would be offered without it."
                )
                open_point = Ambiguity("column", name, (_NONE_WHERE_EMPTY,)).ask(text, lines)
                sheet = sheet.noting(open_point)
        if meaning == _NONE_WHERE_EMPTY:
            filled = replace(column, cells=np.where(is_empty, "none", column.cells))
            if is_numeric:
                filled = with_quantities(column, is_empty, np.zeros(len(is_empty)))
            sheet = replace(sheet, table=sheet.table.with_column(filled))
    return sheet


def _with_specimen_type(sheet: Sheet) -> Sheet:
    """Replace a column of shapes or sizes by `SPECIMEN_TYPE`, with each in a standard wording.

    Under its own heading, such as `Specimen`, it would be taken for an ID.
    """
    table = sheet.table
    if SPECIMEN_TYPE in table.columns:
        return sheet
    for name, column in table.columns.items():
        if name in sheet.roles.values() or column.is_empty.all() or holds_numbers(column):
            continue
        codes, distinct_labels = pd.factorize(labels(column))
        if not all(map(wide.specimen_shape, distinct_labels)):
            continue
        types = np.array([*map(wide.specimen_shape, distinct_labels), ""], dtype=object)[codes]
        # Several labels of one shape, as `Cube 1` and `Cube 2`, only count the specimens.
        if len(set(types) - {""}) > 1 or len(distinct_labels) == 1:
            columns = table.with_column(wide.specimen_type_column(types), after=name).columns
            del columns[name]
            return replace(sheet, table=replace(table, columns=columns))
    return sheet


def _ask_about_sizes(column: Column, chosen: ChosenInputs) -> list[Finding]:
    """An open point if several specimens seem to come from another size of mould."""
    sizes, ambiguity = quantities(column), Ambiguity("column", column.name, ("no matter",))
    usual_size = pd.Series(sizes).quantile(0.5, interpolation="nearest")
    is_unusual = (sizes > usual_size * _MOULD_SIZE_RATIO) | (sizes < usual_size / _MOULD_SIZE_RATIO)
    is_settled = ambiguity.meaning(chosen.sheet.decisions) is not None
    if is_unusual.sum() < 2 or SPECIMEN_TYPE in chosen.X or is_settled:
        return []
    lines = chosen.sheet.table.lines[is_unusual]
    text = (
        f"'{column.name}' is far from the usual {usual_size:g} on {name_lines(lines)}, and "
        f"specimens of another size differ in strength. A column '{SPECIMEN_TYPE}' would keep "
        "them apart."
    )
    return [ambiguity.ask(text, lines)]


def _ask_about_effect(column: Column, why_unused: str, chosen: ChosenInputs) -> list[Finding]:
    """An open point if an unused column marks mixes whose strength the inputs do not explain.

    Failing that, a column of remarks is searched for treatments.
    """
    ambiguity = Ambiguity("column", column.name, (_NONE_WHERE_EMPTY, _NO_PART))
    if ambiguity.meaning(chosen.sheet.decisions) == _NO_PART:
        return []
    advice = ""
    if why_unused not in (MOSTLY_EMPTY, CONSTANT):
        ambiguity = replace(ambiguity, meanings=(_NO_PART,))
        advice = " If it is part of the mix, name it with the others in --inputs."
    splits = _splits_of(column)
    for is_marked in splits:
        effect, p_value = _effect_of(is_marked, chosen)
        # A remark on a weak result more likely describes the weakness than causes it.
        size = effect if why_unused == REMARK else abs(effect)
        if size > _LEAST_LOG_EFFECT and p_value * len(splits) < _P_VALUE_OF_AN_EFFECT:
            lines = chosen.sheet.table.lines[is_marked]
            comparison = "stronger" if effect > 0 else "weaker"
            text = (
                f"'{column.name}' is no input ({why_unused}), yet where it has a value such as "
                f"{column.quote(int(is_marked.argmax()))}, on {name_lines(lines)}, mixes are "
                f"{abs(np.expm1(effect)):.0%} {comparison} than the inputs explain.{advice}"
            )
            return [ambiguity.ask(text, lines)]
    return _ask_about_treatment(column, ambiguity, chosen) if why_unused == REMARK else []


def _ask_about_treatment(
    column: Column, ambiguity: Ambiguity, chosen: ChosenInputs
) -> list[Finding]:
    """Ask about remarks such as `steam cured`, unless the results show that they had no effect.

    A treatment may be confounded with the dose or the age, so no significant effect is needed.
    """
    remarks = set(column.text)
    treatments = [each for each in remarks if mentions(plain_words(each), vocabulary.TREATMENTS)]
    is_treated = np.isin(column.text, treatments)
    if not is_treated.any() or is_treated.all():
        return []
    excess, p_value = _effect_of(is_treated, chosen, null_effect=_LEAST_LOG_EFFECT)
    if excess < 0 and p_value < _P_VALUE_OF_NO_EFFECT:
        return []
    lines = chosen.sheet.table.lines[is_treated]
    text = (
        f"'{column.name}' says {column.quote(int(is_treated.argmax()))} on {name_lines(lines)}, so "
        "those specimens may be stronger than their mix would be. If they were made or cured "
        "another way, say so for every row in a column of its own, such as 'Curing'."
    )
    return [ambiguity.ask(text, lines)]


def _splits_of(column: Column) -> list[Bools]:
    """Masks of rows to compare with the rest: those with a value, a high one, or a common text."""
    splits = [column.has_entry]
    if holds_numbers(column):
        values = np.nan_to_num(quantities(column))
        splits += [values > 0, values > np.median(values)]
    else:
        texts = pd.Series(labels(column))
        commonest = texts.value_counts().index[:_MOST_REMARKS]
        splits += [(texts == each).to_numpy() for each in commonest]
    distinct = {each.tobytes(): each for each in splits}.values()
    return [each for each in distinct if each.any() and not each.all()]


def _effect_of(
    is_marked: Bools, chosen: ChosenInputs, null_effect: float = 0.0
) -> tuple[float, float]:
    """The marked rows' gain in log strength, less `null_effect`, and its two-sided p-value.

    This is a t-test in a regression of the batches' means on the mark and the inputs. The answer
    is (0, 1) if the batches are too few, or the inputs explain the mark.
    """
    rows = np.flatnonzero((chosen.results.censoring == 0) & (chosen.results.y > 0))
    X, is_marked = chosen.X.iloc[rows], is_marked[rows]
    batches = factorize_rows([chosen.groups[rows], is_marked])
    if len(np.unique(batches[is_marked])) < 2:
        return 0.0, 1.0
    inputs = Encoder.fit(X).encode(X)
    is_positive = inputs.min(axis=0) > 0
    inputs[:, is_positive] = np.log(inputs[:, is_positive])
    log_y = np.log(chosen.results.y[rows]) - null_effect * is_marked
    columns = np.column_stack([log_y, is_marked, np.ones(len(rows)), inputs])
    means = pd.DataFrame(columns).groupby(batches).mean().to_numpy()
    # Regress the inputs out of the strength and the mark, and then one residual on the other.
    strength_and_mark, covariates = means[:, :2], means[:, 2:]
    coefficients, _, rank, _ = np.linalg.lstsq(covariates, strength_and_mark)
    y, x = (strength_and_mark - covariates @ coefficients).T
    dof = len(means) - rank - 1  # The degrees of freedom.
    if dof < _FEWEST_DEGREES_OF_FREEDOM or x @ x < 1e-6:
        return 0.0, 1.0
    slope = x @ y / (x @ x)
    standard_error = np.sqrt(np.square(y - slope * x).sum() / dof / (x @ x))
    t = slope / max(standard_error, 1e-12)
    return float(slope), float(2 * stdtr(dof, -abs(t)))
