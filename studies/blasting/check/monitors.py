"""Which receptor each reading belongs to, and which receptors were not measured at a blast."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.check.judging import mark_undecided, statuses
from studies.blasting.check.measured import as_dates
from studies.blasting.check.period import Period
from studies.blasting.limits.columns import COMPLIES, EXCEEDS
from studies.blasting.limits.limit import Limit
from studies.blasting.model.scale import LogScale
from studies.blasting.place_names import may_be_same, name_ambiguity, settled_place, similar_names
from studies.blasting.receptors import NEARBY, Receptors, nearest_to
from studies.blasting.site_findings import listed
from studies.findings import Decisions, Finding, name_lines, open_point
from studies.records.columns import factorize_names, respell
from studies.records.records import Records
from studies.records.tidying import ANOTHER_PLACE
from wrf.typing import Floats

UNNAMED = "unnamed"
_AT_A_RECEPTOR = 30.0
"""In metres. A monitor this near to a receptor is taken to stand at it."""
_BLASTS_OF_A_FIXED_MONITOR = 3


@dataclass(frozen=True)
class Monitoring:
    """Which of the places that have a limit were measured at the period's blasts."""

    blasts: pd.DataFrame
    """The `blast` and `date` of each blast of the period, by its `group` among the readings."""
    missed: pd.DataFrame
    """The `group` and `receptor`, wherever a usually monitored receptor has no row."""
    never: list[str]
    seldom: list[str]
    """The places that are not usually measured, and were not at some blast of the period."""


def receptor_names(
    monitors: pd.Series, spots: Floats, receptors: Receptors | None, decisions: Decisions
) -> pd.Series:
    """Each reading's receptor. With no name, it is the monitor or the receptor at its spot."""
    names = _settled_names(monitors, receptors.names if receptors else [], decisions)
    known = pd.DataFrame(spots, names.to_numpy())[names.notna().to_numpy()]
    if receptors:
        known = pd.concat([known, pd.DataFrame(receptors.points, receptors.names)])
    known, unnamed = known.drop_duplicates(), np.flatnonzero(names.isna())
    nearest, gaps = nearest_to(spots[unnamed], known.to_numpy(dtype=float))
    found, is_near = names.fillna(UNNAMED), gaps <= _AT_A_RECEPTOR
    found.iloc[unnamed[is_near]] = known.index[nearest[is_near]].to_numpy()
    return found


def limits_by_receptor(receptors: Receptors | None, decisions: Decisions) -> dict[str, Limit]:
    """If the user says that one receptor's monitor stands for another too, it gets both limits."""
    own = dict(zip(receptors.names, receptors.limits, strict=True)) if receptors else {}
    others = respell([settled_place(name, decisions) or "" for name in own], own)
    return {
        name: limit.joined(own[other]) if other in own else limit
        for (name, limit), other in zip(own.items(), others, strict=True)
    }


def mark_possible_receptors(
    rows: pd.DataFrame, spots: Floats, receptors: Receptors, decisions: Decisions
) -> None:
    """Mark as undecided the readings that may be a receptor's, and add their `possible_receptors`.

    A reading that is named like a receptor, or was taken at its spot, is marked if the receptor
    has no reading of that blast. Any other is marked only if it would not meet that limit.
    """
    possible = np.empty(len(rows), dtype=object)
    possible.fill(())
    names, monitors = rows["receptor"], rows["monitor"].fillna("")
    elsewhere = [name for name in set(monitors) if settled_place(name, decisions) == ANOTHER_PLACE]
    is_unmatched = ~names.isin(receptors.names) & ~monitors.isin(elsewhere)
    is_unmatched &= rows["strict_status"] != EXCEEDS
    blasts_measured = rows.groupby("receptor")["group"].transform("nunique")
    is_fixed = (blasts_measured >= _BLASTS_OF_A_FIXED_MONITOR) & (names != UNNAMED)
    for name, point, limit in zip(receptors.names, receptors.points, receptors.limits, strict=True):
        gaps = np.linalg.norm(spots - point, axis=1)
        if not limit.clauses or not (may_be_near := is_unmatched & ~(gaps > NEARBY)).any():
            continue
        spellings = [each for each in monitors[may_be_near].unique() if may_be_same(each, name)]
        is_likely = monitors.isin(spellings) | (gaps <= _AT_A_RECEPTOR)
        has_reading = rows["group"].isin(rows["group"][names == name])
        is_another = (is_fixed & has_reading) | (rows["own_limit"] != "")
        may_break = (statuses(rows, limit) != COMPLIES) & (is_likely | ~is_another)
        for row in np.flatnonzero(may_be_near & ((is_likely & ~has_reading) | may_break)):
            possible[row] = (name, *possible[row]) if is_likely[row] else (*possible[row], name)
    rows["possible_receptors"] = possible
    mark_undecided(rows, possible.astype(bool), "the monitor may be a receptor's")


def on_possible_receptors(rows: pd.DataFrame) -> list[Finding]:
    """An open point for each monitor that has `possible_receptors`."""
    points, marked = [], rows[rows["possible_receptors"].astype(bool)]
    for name, own in marked.groupby(marked["monitor"].fillna(""), sort=False):
        places = list(dict.fromkeys(each for some in own["possible_receptors"] for each in some))
        lines, may_be = name_lines(own["line"]), f"may be that of a receptor: {listed(places)}"
        if name:
            text = f"The monitor '{name}', on {lines}, {may_be}."
            points.append(name_ambiguity(str(name), places).ask(text, own["line"]))
        else:
            text = f"No monitor is named on {lines}. It {may_be}. Write its name in the sheet."
            points.append(open_point(text, own["line"]))
    return points


def on_spellings(rows: pd.DataFrame, missed: pd.DataFrame, decisions: Decisions) -> list[Finding]:
    """An open point for each name that is like that of a monitor which was missed at its blast."""
    points = []
    for name, own in rows[rows["group"].isin(missed["group"])].groupby("monitor"):
        absent = missed["receptor"][missed["group"].isin(own["group"])].unique()
        if not settled_place(str(name), decisions) and (places := similar_names(str(name), absent)):
            text = f"The monitor '{name}', on {name_lines(own['line'])}, may be {listed(places)}."
            points.append(name_ambiguity(str(name), places).ask(text, own["line"]))
    return points


def recorded_rows(records: Records | None, places: list[str], decisions: Decisions) -> pd.DataFrame:
    """The blast, day and receptor of each of a study's readings. Their groups are below zero."""
    if records is None:
        return pd.DataFrame({"group": 0, "blast": "", "day": 0.0, "receptor": ""}, index=[])
    monitors = LogScale(records.schema).locations(records.X)
    columns = {
        "group": -1 - records.groups,
        "blast": records.group_names if records.schema.group else np.nan,
        "day": np.floor(records.days),
        "receptor": _settled_names(monitors, places, decisions),
    }
    return pd.DataFrame(columns)


def matching_groups(recorded: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """For each recorded row, the sheet's blast of the same day and name; or NaN."""
    ours, theirs = recorded[["day"]].fillna(-1), rows[["day", "group"]].fillna(-1)
    if recorded["blast"].notna().any() and rows["blast"].notna().any():
        names = factorize_names(np.concatenate([recorded["blast"], rows["blast"]]))
        ours, theirs = ours.assign(name=names[: len(ours)]), theirs.assign(name=names[len(ours) :])
    keys = list(ours.columns)
    found = ours.merge(theirs.drop_duplicates(keys), how="left", on=keys)["group"]
    return found.set_axis(recorded.index)


def monitoring(
    rows: pd.DataFrame, recorded: pd.DataFrame, places: list[str], span: Period
) -> Monitoring:
    """`rows` are the whole sheet's. `recorded` rows show habits, and blasts that it lacks."""
    columns, matching = ["group", "blast", "day", "receptor"], matching_groups(recorded, rows)
    is_in_sheet = matching.notna().groupby(recorded["group"]).transform("any").astype(bool)
    only_recorded = recorded.loc[~is_in_sheet, columns]
    every = pd.concat([rows[columns], only_recorded], ignore_index=True)
    recorded_days = only_recorded["day"].to_numpy(dtype=float)
    counted = every[np.append(rows["is_counted"], span.has(recorded_days))]
    blasts = every.groupby("group")[["blast", "day"]].first()
    blasts.update(counted.groupby("group")[["day"]].first())
    blasts = blasts.sort_values("day", kind="stable")
    in_period = blasts.index.isin(counted["group"])

    def has_row(some: pd.DataFrame) -> pd.DataFrame:
        """Blasts × places."""
        counts = some.groupby(["group", "receptor"]).size().unstack(fill_value=0)
        return counts.reindex(index=blasts.index, columns=places, fill_value=0) > 0

    measured = has_row(pd.concat([every, recorded.assign(group=matching).dropna(subset="group")]))
    is_usual = measured.mean() >= policy.USUALLY_MONITORED
    just_before = measured[blasts["day"] < span.start].tail(policy.BLASTS_OF_LATE)
    for recent in (measured[in_period], just_before):
        if len(recent) >= policy.FEWEST_TO_SHOW_A_HABIT:
            is_usual |= recent.mean() >= policy.USUALLY_OF_LATE
    lacking = ~has_row(counted[counted.index < len(rows)])[in_period]
    pairs = lacking.loc[:, is_usual].stack()
    missed = [*pairs.index[pairs.to_numpy(dtype=bool)]]
    unseen = set(counted["group"]) - set(rows["group"]) - {group for group, _ in missed}
    missed += [(group, "any monitor") for group in sorted(unseen)]
    blasts, was_measured = blasts[in_period], measured.any()
    return Monitoring(
        blasts[["blast"]].assign(date=as_dates(blasts["day"].to_numpy(dtype=float)).to_numpy()),
        pd.DataFrame(missed, columns=["group", "receptor"]),
        [name for name in places if not was_measured[name]],
        [
            name
            for name in places
            if was_measured[name] and not is_usual[name] and any(lacking[name])
        ],
    )


def _settled_names(monitors: pd.Series, places: list[str], decisions: Decisions) -> pd.Series:
    """Each name as the `places` spell it, or as the place that the user says it is."""
    spelt = pd.Series(respell(monitors.to_numpy(), places), dtype=object)
    meant = {name: settled_place(name, decisions) for name in set(spelt.dropna()) - set(places)}
    renamed = {name: other for name, other in meant.items() if other not in (None, ANOTHER_PLACE)}
    known = [*spelt.dropna().unique(), *places]
    return pd.Series(respell(spelt.map(lambda name: renamed.get(name, name)), known), dtype=object)
