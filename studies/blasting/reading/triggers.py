"""The level below which a seismograph records nothing."""

import re

import numpy as np
import pandas as pd

from studies.records.layout import mentions
from studies.records.roles import heading_of
from studies.records.rules import Results, Sheet
from studies.records.units import convert, find_unit, kind_of
from studies.records.values import labels, quantities, unit_of
from wrf.data.arrays import Floats

_TRIGGER = r"trig\w*|umbral|seuil|auslose\w*|触发\w*"
_STATED = re.compile(rf"(?i)(?:{_TRIGGER})\D{{0,20}}(\d+(?:[.,]\d+)?) ?([^\s,;)]+)")
_NO_LEVEL = r"time|date|source|channel|mode|type|count|no|number|id"
_MICROPHONE = r"mic|microphone|air\w*|sound|noise"


def trigger_levels(sheet: Sheet, results: Results) -> Floats:
    """Each row's trigger: its own, or else its monitor's, or else the sheet's; NaN without any.

    A trigger column states levels, and so do a cell such as `<0.5` and a title. Of several the
    highest is taken, since it claims least.
    """
    stated = np.where(results.censoring < 0, results.y, np.nan)
    levels = pd.Series(np.fmax(stated, _trigger_column(sheet, results)))
    highest = levels.max() if levels.notna().any() else _level_in_title(sheet, results)
    if "location" in sheet.roles:
        levels = levels.fillna(levels.groupby(labels(sheet.column("location"))).transform("max"))
    return levels.fillna(highest).to_numpy()


def _level_in_title(sheet: Sheet, results: Results) -> float:
    """That of a title such as `Trigger level: 0.5 mm/s`, if it has a unit of the target's kind."""
    unit = unit_of(results.column) or ""
    for number, word in _STATED.findall(" ".join(sheet.table.titles)):
        own = find_unit(word)
        if own and unit and kind_of(own) == kind_of(unit):
            return convert(float(number.replace(",", ".")), own, unit)
    return np.nan


def _trigger_column(sheet: Sheet, results: Results) -> Floats:
    """The levels of the column that gives the trigger of the target's own channel."""
    unit = unit_of(results.column)
    is_airblast = unit is not None and kind_of(unit) != "velocity"
    for column in sheet.table.columns.values():
        words, own = heading_of(column).words, unit_of(column)
        if not mentions(words, _TRIGGER) or mentions(words, _NO_LEVEL):
            continue
        levels = quantities(column)
        if own and unit:
            if kind_of(own) != kind_of(unit):
                continue
            levels = convert(levels, own, unit)
        elif mentions(words, _MICROPHONE) != is_airblast or own == "dB":
            continue
        # A column of 0 and 1 says whether it triggered, and not at what.
        is_flag = set(levels[np.isfinite(levels)]) == {0, 1}
        if (levels > 0).any() and not is_flag:
            return np.where(levels > 0, levels, np.nan)
    return np.full(len(sheet.table), np.nan)
