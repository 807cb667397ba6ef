"""Whose each reading is, and which receptors were not measured."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.check.judging import statuses, undecide
from studies.blasting.check.measured import Period, as_dates
from studies.blasting.limits.limit import Limit
from studies.blasting.limits.stated import COMPLIES, EXCEEDS
from studies.blasting.model.scale import LogScale
from studies.blasting.place_names import (
    ANOTHER_PLACE,
    may_be_same,
    name_ambiguity,
    settled_place,
    similar_names,
)
from studies.blasting.receptors import NEARBY, SAME_SPOT, Receptors, nearest_to
from studies.blasting.site_findings import listed
from studies.findings import Decisions, Finding, name_lines, open_point
from studies.records.columns import factorize_names, respell
from studies.records.records import Records
from wrf.typing import Floats

UNNAMED, EVERY_MONITOR = "unnamed", "any monitor"
MAY_BE_A_RECEPTORS = "the monitor may be a receptor's"

_BLASTS_OF_A_FIXED_MONITOR = 3


def settled_names(names: np.ndarray, places: list[str], decisions: Decisions) -> pd.Series:
    """Each as the receptors spell it, or as the place that the user says it is."""
    spelt = pd.Series(respell(names, places), dtype=object)
    meant = {name: settled_place(name, decisions) for name in set(spelt.dropna()) - set(places)}
    renamed = {name: other for name, other in meant.items() if other not in (None, ANOTHER_PLACE)}
    known = [*spelt.dropna().unique(), *places]
    return pd.Series(respell(spelt.map(lambda name: renamed.get(name, name)), known), dtype=object)


def with_unnamed(names: pd.Series, monitors: Floats, receptors: Receptors | None) -> pd.Series:
    """A reading with no name is of the monitor or the receptor at whose spot it was taken."""
    spots = pd.DataFrame(monitors, names.to_numpy())[names.notna().to_numpy()]
    if receptors:
        spots = pd.concat([spots, pd.DataFrame(receptors.points, receptors.names)])
    spots, rows = spots.drop_duplicates(), np.flatnonzero(names.isna())
    nearest, gaps = nearest_to(monitors[rows], spots.to_numpy(dtype=float))
    found = names.fillna(UNNAMED)
    found.iloc[rows[gaps <= SAME_SPOT]] = spots.index[nearest[gaps <= SAME_SPOT]].to_numpy()
    return found


def limits_by_receptor(receptors: Receptors | None, decisions: Decisions) -> dict[str, Limit]:
    """A receptor's monitor that also stands for another receptor has both their limits."""
    own = dict(zip(receptors.names, receptors.limits, strict=True)) if receptors else {}
    others = respell([settled_place(name, decisions) or "" for name in own], own)
    return {
        name: limit.joined(own[other]) if other in own else limit
        for (name, limit), other in zip(own.items(), others, strict=True)
    }


def doubt_names(
    readings: pd.DataFrame, monitors: Floats, receptors: Receptors | None, decisions: Decisions
) -> np.ndarray:
    """Undecide the readings that may be a receptor's, and give each row's possible receptors.

    One that is named like a receptor, or was taken at its spot, is in doubt if the receptor has
    no reading of that blast. Any other is in doubt only if it would not meet that limit.
    """
    owners = np.empty(len(readings), dtype=object)
    owners.fill(())
    if receptors is None:
        return owners
    names, recorded = readings["receptor"], readings["recorded"].fillna("")
    elsewhere = [name for name in set(recorded) if settled_place(name, decisions) == ANOTHER_PLACE]
    unplaced = ~names.isin(receptors.names) & ~recorded.isin(elsewhere)
    unplaced &= readings["strict_status"] != EXCEEDS
    is_fixed = readings.groupby("receptor")["group"].transform("nunique")
    is_fixed = (is_fixed >= _BLASTS_OF_A_FIXED_MONITOR) & (names != UNNAMED)
    for name, point, limit in zip(receptors.names, receptors.points, receptors.limits, strict=True):
        gaps = np.linalg.norm(monitors - point, axis=1)
        if not limit.clauses or not (near := unplaced & ~(gaps > NEARBY)).any():
            continue
        spellings = [each for each in recorded[near].unique() if may_be_same(each, name)]
        likely = recorded.isin(spellings) | (gaps <= SAME_SPOT)
        is_read = readings["group"].isin(readings["group"][names == name])
        is_another = (is_fixed & is_read) | (readings["own limit"] != "")
        may_break = statuses(readings, limit) != COMPLIES
        doubtful = near & ((likely & ~is_read) | (may_break & (likely | ~is_another)))
        for row, is_likely in zip(np.flatnonzero(doubtful), likely[doubtful], strict=True):
            owners[row] = (name, *owners[row]) if is_likely else (*owners[row], name)
    undecide(readings, owners.astype(bool), MAY_BE_A_RECEPTORS)
    return owners


def ask_names(readings: pd.DataFrame) -> list[Finding]:
    """An open point for each recorded name that has possible `owners`."""
    points, doubtful = [], readings[readings["owners"].astype(bool)]
    for name, own in doubtful.groupby(doubtful["recorded"].fillna(""), sort=False):
        places = list(dict.fromkeys(each for owners in own["owners"] for each in owners))
        lines, may_be = name_lines(own["line"]), f"may be that of a receptor: {listed(places)}"
        if name:
            text = f"The monitor '{name}', on {lines}, {may_be}."
            points.append(name_ambiguity(str(name), places).ask(text, own["line"]))
        else:
            text = f"No monitor is named on {lines}. It {may_be}. Write its name in the sheet."
            points.append(open_point(text, own["line"]))
    return points


def ask_spellings(
    readings: pd.DataFrame, missed: pd.DataFrame, decisions: Decisions
) -> list[Finding]:
    """With no receptors: an open point for each name that is like a monitor missed at its blast."""
    points = []
    for name, own in readings[readings["group"].isin(missed["group"])].groupby("recorded"):
        absent = missed["receptor"][missed["group"].isin(own["group"])].unique()
        if not settled_place(str(name), decisions) and (places := similar_names(str(name), absent)):
            text = f"The monitor '{name}', on {name_lines(own['line'])}, may be {listed(places)}."
            points.append(name_ambiguity(str(name), places).ask(text, own["line"]))
    return points


@dataclass(frozen=True)
class Monitoring:
    """Which of the places that have a limit were measured at the period's blasts."""

    blasts: pd.DataFrame
    """The period's: each one's `blast` and `date`, by its `group`."""
    missed: pd.DataFrame
    """The `group` and the `receptor`, for each usual receptor that has no row at a blast."""
    never: list[str]
    at_times: list[str]
    """Those that are seldom measured, and were not at some blast of the period."""


def monitoring(
    readings: pd.DataFrame, recorded: pd.DataFrame, places: list[str], span: Period
) -> Monitoring:
    """`readings` are the whole sheet's, of which some are `of_period`.

    `recorded` are the study's, from `recorded_rows`.
    """
    columns = ["group", "blast", "day", "receptor"]
    absent = _of_other_blasts(recorded, readings)
    rows = pd.concat([readings[columns], absent[columns]], ignore_index=True)
    counted = np.append(readings["of_period"], span.has(absent["day"].to_numpy(dtype=float)))
    blasts = rows.groupby("group")[["blast", "day"]].first()
    blasts.update(rows[counted].groupby("group")[["day"]].first())
    blasts = blasts.sort_values("day", kind="stable")

    def has_row(some: pd.DataFrame) -> pd.DataFrame:
        counts = some.groupby(["group", "receptor"]).size().unstack(fill_value=0)
        return counts.reindex(index=blasts.index, columns=places, fill_value=0) > 0

    known, ours = has_row(pd.concat([rows, _as_the_sheet_has(recorded, readings)])), rows[counted]
    in_period, before = blasts.index.isin(ours["group"]), known[blasts["day"] < span.start]
    usual = known.mean() >= policy.USUALLY_MONITORED
    for few in (known[in_period], before.tail(policy.BLASTS_OF_LATE)):
        usual |= (few.mean() >= policy.USUALLY_OF_LATE) & (
            len(few) >= policy.FEWEST_TO_SHOW_A_HABIT
        )
    lacking = ~has_row(ours[ours.index < len(readings)])[in_period]
    pairs = lacking.loc[:, usual].stack()
    missed = [*pairs.index[pairs.to_numpy(dtype=bool)]]
    unseen = set(ours["group"]) - set(readings["group"]) - {group for group, _ in missed}
    missed += [(group, EVERY_MONITOR) for group in sorted(unseen)]
    blasts = blasts[in_period]
    return Monitoring(
        blasts[["blast"]].assign(date=as_dates(blasts["day"].to_numpy(dtype=float)).to_numpy()),
        pd.DataFrame(missed, columns=["group", "receptor"]),
        [name for name in places if not known[name].any()],
        [name for name in places if known[name].any() and not usual[name] and lacking[name].any()],
    )


def recorded_rows(records: Records | None, places: list[str], decisions: Decisions) -> pd.DataFrame:
    """The blast, day and place of each of a study's readings. Their groups are below zero."""
    if records is None:
        return pd.DataFrame({"group": 0, "blast": "", "day": 0.0, "receptor": ""}, index=[])
    names = settled_names(
        LogScale(records.schema).locations(records.X).to_numpy(), places, decisions
    )
    return pd.DataFrame(
        {
            "group": -1 - records.groups,
            "blast": records.group_names if records.schema.group else np.nan,
            "day": np.floor(records.days),
            "receptor": names,
        }
    )


def repeats_any(recorded: pd.DataFrame, readings: pd.DataFrame) -> bool:
    """Whether the sheet has some of the study's blasts, and so is of the same log."""
    return bool(_groups_in_sheet(recorded, readings).notna().any())


def _groups_in_sheet(recorded: pd.DataFrame, readings: pd.DataFrame) -> pd.Series:
    """For each recorded row, its blast among the sheet's: of the same day, and name if any."""
    ours, theirs = recorded[["day"]].fillna(-1), readings[["day", "group"]].fillna(-1)
    if recorded["blast"].notna().any() and readings["blast"].notna().any():
        names = factorize_names(np.concatenate([recorded["blast"], readings["blast"]]))
        ours, theirs = ours.assign(name=names[: len(ours)]), theirs.assign(name=names[len(ours) :])
    keys = list(ours.columns)
    found = ours.merge(theirs.drop_duplicates(keys), how="left", on=keys)["group"]
    return found.set_axis(recorded.index)


def _of_other_blasts(recorded: pd.DataFrame, readings: pd.DataFrame) -> pd.DataFrame:
    in_sheet = _groups_in_sheet(recorded, readings).notna()
    return recorded[~in_sheet.groupby(recorded["group"]).transform("any").astype(bool)]


def _as_the_sheet_has(recorded: pd.DataFrame, readings: pd.DataFrame) -> pd.DataFrame:
    """The recorded rows of the sheet's own blasts, which show who was measured at them."""
    return recorded.assign(group=_groups_in_sheet(recorded, readings)).dropna(subset="group")
