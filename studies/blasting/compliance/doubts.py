"""Readings that seem to meet their limit, and are not taken at their word; and how to settle it."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting.compliance import judging
from studies.blasting.compliance.answers import NO_READING, NOT_TRIGGERED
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
from studies.blasting.limits.verdicts import COMPLIES
from studies.blasting.readings import Logs
from studies.findings import (
    Ambiguity,
    Decisions,
    Finding,
    at_level,
    name_lines,
    open_point,
)
from wrf.data.arrays import Ints

FAR_BELOW = 3.5
"""In standard deviations. One true reading in 4,000 is so low, but most in the wrong unit are."""
_LEFT_OUT = "left out"
_UNTRIGGERED = Ambiguity("column", "airblast where there was no trigger", ("under the limit",))
_FAR_BELOW = "the reading is far below what was expected"


def _weighting(column: str) -> Ambiguity:
    return Ambiguity("column", column, ("already weighted", "not weighted"))


def judged(
    readings: pd.DataFrame, groups: list[tuple[Limit, Ints]], column: str, decisions: Decisions
) -> tuple[pd.DataFrame, dict[str, Limit], np.ndarray]:
    """With the limits by name, and the rows that meet theirs only if they are not weighted yet."""
    said = _weighting(column).meaning(decisions)
    weighted = is_weighted(column) if said is None else said == "already weighted"

    def taken_as(weighted: bool) -> pd.DataFrame:
        parts = [
            judging.judge(readings.iloc[rows], replace(limit, weighted=weighted))
            for limit, rows in groups
        ]
        return pd.concat(parts).sort_index()

    found, unsure = taken_as(bool(weighted)), np.zeros(len(readings), dtype=bool)
    if weighted is None and any(limit.depends_on_weighting for limit, _ in groups):
        unsure = ((found["status"] == COMPLIES) & (taken_as(True)["status"] != COMPLIES)).to_numpy()
        undecide(found, unsure, "the reading may be weighted already")
    limits = {judging.name_of(each): replace(each, weighted=bool(weighted)) for each, _ in groups}
    return found, limits, unsure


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
        blast for each in decisions.on("rows") if each.means == _LEFT_OUT for blast in each.covers
    ]
    is_left_out = readings["name"].isin(left_out) & (readings["status"] == COMPLIES)
    undecide(readings, is_left_out, "readings of the blast are left out of the records")
    vouched = pd.notna(np.array(_low_readings(logs).meanings_for(decisions, readings["name"])))
    is_low = (readings["deviations"] < -FAR_BELOW) & ~vouched
    undecide(readings, is_low & (readings["status"] == COMPLIES), _FAR_BELOW)


def mark_untriggered(readings: pd.DataFrame, measured: Measured, decisions: Decisions) -> None:
    """A seismograph whose geophone was not triggered keeps no airblast either."""
    quiet = (readings["why"] == NO_READING) & measured.untriggered
    if _UNTRIGGERED.meaning(decisions):
        readings.loc[quiet, ["status", "strict_status", "why"]] = COMPLIES, COMPLIES, ""
    else:
        readings.loc[quiet, "why"] = NOT_TRIGGERED


def on_untriggered(readings: pd.DataFrame, is_second: bool) -> list[Finding]:
    lines = readings["line"][readings["why"] == NOT_TRIGGERED]
    if is_second or lines.empty:
        return []
    text = (
        f"On {name_lines(lines)} the seismograph was not triggered, and has no airblast. That "
        "shows it to be under the limit only if the microphone is a trigger too."
    )
    return [_UNTRIGGERED.ask(text, lines)]


def on_weighting(readings: pd.DataFrame, column: str) -> list[Finding]:
    if readings.empty:
        return []
    text = (
        f"'{column}' does not say whether it is already weighted by frequency. If it is, the limit "
        f"is broken on {name_lines(readings['line'])}."
    )
    return [_weighting(column).ask(text, readings["line"])]


def on_dates(readings: pd.DataFrame, measured: Measured) -> list[Finding]:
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


def on_low_readings(readings: pd.DataFrame, logs: Logs) -> list[Finding]:
    low = readings[readings["why"] == _FAR_BELOW]
    if low.empty:
        return []
    text = (
        f"The {logs.quantity} on {name_lines(low['line'])} is far below what the earlier blasts "
        "predict. It may be mistyped or in another unit, or the instrument may have failed."
    )
    return [_low_readings(logs).ask(text, low["line"], low["name"])]
