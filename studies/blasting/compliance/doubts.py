"""Readings that seem to meet their limit, and are not taken at their word; and how to settle it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.compliance import judging
from studies.blasting.compliance.answers import NO_LIMIT, NO_READING, NOT_TRIGGERED
from studies.blasting.compliance.judging import undecide
from studies.blasting.compliance.measured import (
    Measured,
)
from studies.blasting.compliance.period import (
    ODD_DATE,
    OUT_OF_ORDER,
    SWAPPED,
    UNDATED,
    UNLIKE_ITS_BLAST,
)
from studies.blasting.limits.limit import Limit, is_weighted
from studies.blasting.limits.verdicts import COMPLIES, EXCEEDS, UNDECIDED
from studies.blasting.readings import Logs
from studies.blasting.receptors import unlimited
from studies.findings import (
    Ambiguity,
    Decisions,
    Finding,
    at_level,
    name_lines,
    open_point,
)
from studies.records.settling import LEFT_OUT
from wrf.data.arrays import Ints

_UNTRIGGERED = Ambiguity("column", "airblast where there was no trigger", ("under the limit",))
_MAY_BE_WEIGHTED = "the reading may be weighted already"
_NO_ROW_LIMIT, _NO_RECEPTOR_LIMIT = "the row's limit is blank", "the receptor has no limit"
_FAR_BELOW = "the reading is far below what was expected"


def _weighting(column: str) -> Ambiguity:
    return Ambiguity("column", column, ("already weighted", "not weighted"))


def judged(
    readings: pd.DataFrame, groups: list[tuple[Limit, Ints]], column: str, decisions: Decisions
) -> tuple[pd.DataFrame, dict[str, Limit]]:
    """And the limits, by name. A reading that may be weighted already must meet both."""
    said = _weighting(column).meaning(decisions)
    weighted = is_weighted(column) if said is None else said == "already weighted"

    def taken_as(weighted: bool) -> pd.DataFrame:
        parts = [
            judging.judge(readings.iloc[rows], replace(limit, weighted=weighted))
            for limit, rows in groups
        ]
        return pd.concat(parts).sort_index()

    found = taken_as(bool(weighted))
    if weighted is None and any(limit.depends_on_weighting for limit, _ in groups):
        unsure = ((found["status"] == COMPLIES) & (taken_as(True)["status"] != COMPLIES)).to_numpy()
        undecide(found, unsure, _MAY_BE_WEIGHTED)
    limits = {judging.name_of(each): replace(each, weighted=bool(weighted)) for each, _ in groups}
    return found, limits


def _low_readings(logs: Logs) -> Ambiguity:
    subject = f"{logs.quantity} far below what was expected"
    return Ambiguity("rows", subject, ("true readings",), ("true readings",))


def doubt_reading(
    readings: pd.DataFrame, measured: Measured, logs: Logs, decisions: Decisions
) -> None:
    """A reading that seems to meet its limit is not taken at its word while it is in doubt."""
    lines = [line for point in at_level(measured.findings, "open") for line in point.lines]
    is_open = readings["line"].isin(lines)
    undecide(readings, is_open & (readings["status"] == COMPLIES), "the row is in doubt")
    left_out = [
        blast for each in decisions.on("rows") if each.means == LEFT_OUT for blast in each.covers
    ]
    is_left_out = readings["name"].isin(left_out) & (readings["status"] == COMPLIES)
    undecide(readings, is_left_out, "readings of the blast are left out of the records")
    vouched = pd.notna(np.array(_low_readings(logs).meanings_for(decisions, readings["name"])))
    is_low = (readings["deviations"] < -policy.FAR_BELOW_EXPECTED) & ~vouched
    undecide(readings, is_low & (readings["status"] == COMPLIES), _FAR_BELOW)


def doubt_blank_limits(readings: pd.DataFrame, own: dict[str, Limit], decisions: Decisions) -> None:
    """An empty cell may have lost its limit. `own` are the receptors' that must not be empty."""
    is_blank, names = readings["own limit"] == "", readings["receptor"]
    passes = readings["status"].isin([COMPLIES, NO_LIMIT])
    usual = readings["limit"].mask(is_blank).groupby(names).transform("min")
    undecide(readings, passes & is_blank & (readings["reading"] > usual), _NO_ROW_LIMIT)
    blank = [
        name
        for name, limit in own.items()
        if not limit.clauses and not unlimited("vibration", name).meaning(decisions)
    ]
    if (free := names.isin(blank) & (readings["status"] == NO_LIMIT)).any():
        every = Limit(tuple(clause for limit in own.values() for clause in limit.clauses))
        breaks = np.isin(judging.statuses(readings, every), [EXCEEDS, UNDECIDED])
        undecide(readings, free & breaks, _NO_RECEPTOR_LIMIT)


def mark_untriggered(readings: pd.DataFrame, measured: Measured, decisions: Decisions) -> None:
    """A seismograph whose geophone was not triggered keeps no airblast either."""
    quiet = (readings["why"] == NO_READING) & measured.untriggered
    if _UNTRIGGERED.meaning(decisions):
        readings.loc[quiet, ["status", "strict_status", "why"]] = COMPLIES, COMPLIES, ""
    else:
        readings.loc[quiet, "why"] = NOT_TRIGGERED


def on_untriggered(readings: pd.DataFrame) -> list[Finding]:
    lines = readings["line"][readings["why"] == NOT_TRIGGERED]
    if lines.empty:
        return []
    text = (
        f"On {name_lines(lines)} the seismograph was not triggered, and has no airblast. That "
        "shows it to be under the limit only if the microphone is a trigger too."
    )
    return [_UNTRIGGERED.ask(text, lines)]


def open_points(readings: pd.DataFrame, measured: Measured, logs: Logs) -> list[Finding]:
    """How to settle the doubts that this module and `period` raised over these rows."""
    return [
        *_on_weighting(readings[readings["why"] == _MAY_BE_WEIGHTED], measured.column),
        *_on_dates(readings, measured),
        *_on_low_readings(readings, logs),
        *_on_blank_limits(readings),
    ]


def _on_blank_limits(readings: pd.DataFrame) -> list[Finding]:
    found = []
    if len(lines := readings["line"][readings["why"] == _NO_ROW_LIMIT]):
        text = f"The limit is blank on {name_lines(lines)}, unlike on that monitor's other rows."
        found.append(open_point(f"{text} Write it in the sheet.", lines))
    for name, own in readings[readings["why"] == _NO_RECEPTOR_LIMIT].groupby("receptor"):
        text = (
            f"The receptors give {name} no limit on vibration, and its reading on "
            f"{name_lines(own['line'])} would break another's."
        )
        found.append(unlimited("vibration", str(name)).ask(text, own["line"]))
    return found


def _on_weighting(readings: pd.DataFrame, column: str) -> list[Finding]:
    if readings.empty:
        return []
    text = (
        f"'{column}' does not say whether it is already weighted by frequency. If it is, the limit "
        f"is broken on {name_lines(readings['line'])}."
    )
    return [_weighting(column).ask(text, readings["line"])]


def _on_dates(readings: pd.DataFrame, measured: Measured) -> list[Finding]:
    found = []
    if measured.on_order and (readings["unsure"] == SWAPPED).any():
        found.append(measured.on_order)
    if len(odd := readings[readings["unsure"].isin([OUT_OF_ORDER, UNLIKE_ITS_BLAST])]):
        text = (
            f"The date on {name_lines(odd['line'])} does not fit the rows around it, so it is "
            "unclear whether such a reading is of this period."
        )
        found.append(ODD_DATE.ask(text, odd["line"], odd["name"]))
    if len(lines := readings["line"][readings["unsure"] == UNDATED]):
        text = f"There is no date that can be read on {name_lines(lines)}. Write it in the sheet."
        found.append(open_point(text, lines))
    return found


def _on_low_readings(readings: pd.DataFrame, logs: Logs) -> list[Finding]:
    low = readings[readings["why"] == _FAR_BELOW]
    if low.empty:
        return []
    text = (
        f"The {logs.quantity} on {name_lines(low['line'])} is far below what the earlier blasts "
        "predict. It may be mistyped or in another unit, or the instrument may have failed."
    )
    return [_low_readings(logs).ask(text, low["line"], low["name"])]
