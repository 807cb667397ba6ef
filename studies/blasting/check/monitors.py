"""Which receptor each reading belongs to, and which receptors were not measured at a blast.

`rows` are the checked sheet's rows, and their `group` is the index of their blast. `study_rows` are
those of the records that a model was fitted on. A place is a receptor or a monitor's location.
Coordinates are an easting and a northing, in metres. An open point is a question that the user must
settle, by a decision in site.toml, before the limits can count as met.
"""

from collections.abc import Iterator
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
from studies.blasting.place_names import (
    may_be_same,
    name_ambiguity,
    settled_place,
    similar_names,
    with_settled_names,
)
from studies.blasting.receptors import NEARBY, Receptors, nearest_to
from studies.blasting.site_findings import listed
from studies.findings import Decisions, Finding, name_lines, open_point
from studies.records.columns import factorize_names, respell
from studies.records.records import Records
from studies.records.tidying import ANOTHER_PLACE
from wrf.typing import Floats

UNNAMED = "unnamed"
_MAX_METRES_FROM_RECEPTOR = 30.0
"""An unnamed monitor this near to a place takes its name. A named one is only likely to be it."""
_BLASTS_OF_A_PERMANENT_STATION = 3
"""A named monitor with readings of this many blasts is taken to be a permanent station."""


@dataclass(frozen=True)
class Monitoring:
    """Which of the places that have a limit were measured at the period's blasts."""

    blasts: pd.DataFrame
    """The `blast` and `date` of each blast of the period, by its `group` among the readings."""
    missed: pd.DataFrame
    """The `group` and `receptor`, wherever a usually monitored receptor has no row. If the sheet
    lacks a whole blast and no receptor is usually monitored, the receptor is `any monitor`."""
    never_measured: list[str]
    """The places that have no reading at all."""
    seldom_measured: list[str]
    """The places that are not usually measured, and were not at some blast of the period."""


def receptor_names(
    monitors: pd.Series, coordinates: Floats, receptors: Receptors | None, decisions: Decisions
) -> pd.Series:
    """Each reading's receptor. An unnamed reading takes the name of a place at its coordinates."""
    names = _settled_names(monitors, receptors.names if receptors else [], decisions)
    known_places = pd.DataFrame(coordinates, names.to_numpy())[names.notna().to_numpy()]
    if receptors:
        known_places = pd.concat([known_places, pd.DataFrame(receptors.points, receptors.names)])
    known_places, unnamed_rows = known_places.drop_duplicates(), np.flatnonzero(names.isna())
    nearest, metres = nearest_to(coordinates[unnamed_rows], known_places.to_numpy(dtype=float))
    filled_names, is_near = names.fillna(UNNAMED), metres <= _MAX_METRES_FROM_RECEPTOR
    filled_names.iloc[unnamed_rows[is_near]] = known_places.index[nearest[is_near]].to_numpy()
    return filled_names


def limits_by_receptor(receptors: Receptors | None, decisions: Decisions) -> dict[str, Limit]:
    """Each receptor's limit. One that the user says is the same place as another gets both."""
    limits = dict(zip(receptors.names, receptors.limits, strict=True)) if receptors else {}
    same_places = respell([settled_place(name, decisions) or "" for name in limits], limits)
    return {
        name: limit.joined(limits[same_place]) if same_place in limits else limit
        for (name, limit), same_place in zip(limits.items(), same_places, strict=True)
    }


def mark_possible_receptors(
    rows: pd.DataFrame, coordinates: Floats, receptors: Receptors, decisions: Decisions
) -> None:
    """Mark as undecided the readings that may be a receptor's, and add their `possible_receptors`.

    A reading that is named like a receptor, or was taken beside it, is marked if the receptor has
    no reading of that blast. Otherwise a reading is marked only if it would not meet the receptor's
    limit. Never marked are a reading that is a breach already, a monitor known to be over `NEARBY`
    metres from the receptor, and one that the user says is another place.
    """
    candidates: list[list[str]] = [[] for _ in range(len(rows))]
    names, monitors = rows["receptor"], rows["monitor"].fillna("")
    other_places = [
        name for name in set(monitors) if settled_place(name, decisions) == ANOTHER_PLACE
    ]
    is_unmatched = ~names.isin(receptors.names) & ~monitors.isin(other_places)
    is_unmatched &= rows["strict_status"] != EXCEEDS
    blast_counts = rows.groupby("receptor")["group"].transform("nunique")
    is_permanent = (blast_counts >= _BLASTS_OF_A_PERMANENT_STATION) & (names != UNNAMED)
    for name, where, limit in zip(receptors.names, receptors.points, receptors.limits, strict=True):
        metres_away = np.linalg.norm(coordinates - where, axis=1)
        may_be_near = is_unmatched & ~(metres_away > NEARBY)  # true if the distance is unknown
        if not limit.clauses or not may_be_near.any():
            continue
        alike_names = [each for each in monitors[may_be_near].unique() if may_be_same(each, name)]
        is_likely = monitors.isin(alike_names) | (metres_away <= _MAX_METRES_FROM_RECEPTOR)
        receptor_has_row = rows["group"].isin(rows["group"][names == name])
        # A permanent station at a blast that the receptor has too, or a row with its own limit.
        seems_separate = (is_permanent & receptor_has_row) | (rows["row_limit"] != "")
        may_exceed = (statuses(rows, limit) != COMPLIES) & (is_likely | ~seems_separate)
        for row in np.flatnonzero(may_be_near & ((is_likely & ~receptor_has_row) | may_exceed)):
            # The likeliest receptors come first.
            candidates[row].insert(0 if is_likely[row] else len(candidates[row]), name)
    rows["possible_receptors"] = pd.Series(candidates, dtype=object)
    mark_undecided(rows, rows["possible_receptors"].map(bool), "the monitor may be a receptor's")


def possible_receptor_findings(rows: pd.DataFrame) -> Iterator[Finding]:
    """An open point for each monitor that has `possible_receptors`."""
    marked_rows = rows[rows["possible_receptors"].astype(bool)]
    for name, its_rows in marked_rows.groupby(marked_rows["monitor"].fillna(""), sort=False):
        places, lines = list(its_rows["possible_receptors"].explode().unique()), its_rows["line"]
        doubt = f"may be that of a receptor: {listed(places)}."
        if name:
            text = f"The monitor '{name}', on {name_lines(lines)}, {doubt}"
            yield name_ambiguity(str(name), places).ask(text, lines)
        else:
            text = f"No monitor is named on {name_lines(lines)}. It {doubt}"
            yield open_point(f"{text} Write its name in the sheet.", lines)


def spelling_findings(
    rows: pd.DataFrame, missed: pd.DataFrame, decisions: Decisions
) -> Iterator[Finding]:
    """An open point for each name that may be a misspelling of a receptor missed at that blast."""
    for name, its_rows in rows[rows["group"].isin(missed["group"])].groupby("monitor"):
        missed_receptors = missed["receptor"][missed["group"].isin(its_rows["group"])].unique()
        places, lines = similar_names(name, missed_receptors), its_rows["line"]
        if places and not settled_place(name, decisions):
            text = f"The monitor '{name}', on {name_lines(lines)}, may be {listed(places)}."
            yield name_ambiguity(name, places).ask(text, lines)


def rows_of_study(records: Records | None, places: list[str], decisions: Decisions) -> pd.DataFrame:
    """The blast, day and receptor of each of a study's readings.

    Their groups are negative, so that none equals a group of the checked sheet.
    """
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


def matching_groups(study_rows: pd.DataFrame, rows: pd.DataFrame) -> pd.Series:
    """For each row of the study, the group of the sheet's blast of that day and name; or NaN."""
    study_keys, sheet_keys = study_rows[["day"]].fillna(-1), rows[["day", "group"]].fillna(-1)
    if study_rows["blast"].notna().any() and rows["blast"].notna().any():
        name_codes = factorize_names(np.concatenate([study_rows["blast"], rows["blast"]]))
        study_keys["name"], sheet_keys["name"] = np.split(name_codes, [len(study_keys)])
    key_columns = list(study_keys.columns)
    merged = study_keys.merge(sheet_keys.drop_duplicates(key_columns), how="left", on=key_columns)
    return merged["group"].set_axis(study_rows.index)


def find_missing_readings(
    rows: pd.DataFrame, study_rows: pd.DataFrame, places: list[str], period: Period
) -> Monitoring:
    """Find the period's blasts, and the readings that are missing from them.

    `rows` are the whole sheet's. Together with `study_rows`, they show which of the `places` are
    usually monitored. `study_rows` also show any blasts that the sheet lacks.
    """
    columns, sheet_groups = ["group", "blast", "day", "receptor"], matching_groups(study_rows, rows)
    is_in_sheet = sheet_groups.notna().groupby(study_rows["group"]).transform("any").astype(bool)
    study_only_rows = study_rows.loc[~is_in_sheet, columns]
    all_rows = pd.concat([rows[columns], study_only_rows], ignore_index=True)
    study_only_days = study_only_rows["day"].to_numpy(dtype=float)
    period_rows = all_rows[np.append(rows["is_counted"], period.contains(study_only_days))]
    blasts = all_rows.groupby("group")[["blast", "day"]].first()
    blasts.update(period_rows.groupby("group")[["day"]].first())
    blasts = blasts.sort_values("day", kind="stable")
    in_period = blasts.index.isin(period_rows["group"])

    def has_row(readings: pd.DataFrame) -> pd.DataFrame:
        """Blasts × places: whether there is a row for that blast at that place."""
        counts = readings.groupby(["group", "receptor"]).size().unstack(fill_value=0)
        return counts.reindex(index=blasts.index, columns=places, fill_value=0) > 0

    rows_in_both = study_rows.assign(group=sheet_groups).dropna(subset="group")
    is_measured = has_row(pd.concat([all_rows, rows_in_both]))
    is_usual = is_measured.mean() >= policy.USUALLY_MONITORED
    just_before = is_measured[blasts["day"] < period.start].tail(policy.RECENT_BLASTS)
    for recent in (is_measured[in_period], just_before):
        if len(recent) >= policy.FEWEST_RECENT_BLASTS:
            is_usual |= recent.mean() >= policy.USUALLY_MONITORED_RECENTLY
    sheet_rows_in_period = period_rows[period_rows.index < len(rows)]
    is_missing = ~has_row(sheet_rows_in_period)[in_period]
    is_missed_by_pair = is_missing.loc[:, is_usual].stack()  # indexed by (group, receptor)
    missed = list(is_missed_by_pair.index[is_missed_by_pair.to_numpy(dtype=bool)])
    # A blast that the sheet lacks altogether is reported even if no place is usually monitored.
    absent_groups = set(period_rows["group"]) - set(rows["group"]) - {group for group, _ in missed}
    missed += [(group, "any monitor") for group in sorted(absent_groups)]
    blasts, was_measured = blasts[in_period], is_measured.any()
    is_seldom = was_measured & ~is_usual & is_missing.any()
    return Monitoring(
        blasts[["blast"]].assign(date=as_dates(blasts["day"].to_numpy(dtype=float)).to_numpy()),
        pd.DataFrame(missed, columns=["group", "receptor"]),
        never_measured=[name for name in places if not was_measured[name]],
        seldom_measured=[name for name in places if is_seldom[name]],
    )


def _settled_names(monitors: pd.Series, places: list[str], decisions: Decisions) -> pd.Series:
    """Each name as the `places` spell it, or as the place that the user says it is."""
    names = pd.Series(respell(monitors.to_numpy(), places), dtype=object)
    known_names = [*names.dropna().unique(), *places]
    return names.where(names.isin(places), with_settled_names(names, known_names, decisions))
