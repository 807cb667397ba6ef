"""What the records cannot support, and what to know about an answer, in plain words."""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from studies.answers.amounts import missing_unit_notes, with_unit
from studies.blasting import policy
from studies.blasting.law_equations import both_lines
from studies.blasting.model.inputs import BLANK, Places
from studies.blasting.model.scale import LogScale
from studies.blasting.place_names import ANOTHER_PLACE, whose
from studies.blasting.screening import A_KIND, ambiguity
from studies.blasting.site_summary import Site
from studies.findings import Finding, caution, detail, name_lines, open_point, texts
from studies.records.records import Records
from wrf.errors import InputError
from wrf.uncertainty.conformal import check_confidence

_MOST_LISTED = 12


def highest_confidence(site: Site | None) -> float:
    return policy.highest_confidence(site.laws.blasts if site else 0, not site or site.has_prior)


def require_bound(site: Site | None, confidence: float) -> None:
    check_confidence(confidence)
    if not highest_confidence(site):
        raise InputError(
            f"A model of an earlier release needs {policy.FEWEST_WITHOUT_PRIOR} blasts for a "
            "bound, and this one has fewer. Run the study again."
        )
    if confidence > (highest := highest_confidence(site)) + 1e-12:
        raise InputError(
            f"{site.laws.blasts if site else 0} blasts are too few for a confidence of "
            f"{confidence:g}. They support at most {np.floor(highest * 1e4 + 1e-6) / 1e4:g}."
        )


def require_charge_law(site: Site) -> None:
    if site.contradiction:
        raise InputError(
            f"The records cannot support a charge or a safe distance: {site.contradiction}. Check "
            "the columns with `inspect`, or record blasts over a wider range of charges and "
            "distances. If some blasts are presplits, say which in a column 'Blast type'."
        )


def require_design(site: Site, row: pd.DataFrame, given: list[str]) -> None:
    """`row` holds the values of the `given` names."""
    scale, schema = site.scale, site.scale.schema
    fixed = {scale.distance, scale.charge, *schema.derived}
    settable = [column for column in schema.inputs if column not in fixed]
    for name in given:
        if name not in settable and schema.roles.get(name) not in settable:
            choices = ", ".join(settable) or "none, as the model has no other inputs"
            raise InputError(f"{name!r} cannot be set. Those that can: {choices}.")
    absent = [column for column in site.design if row[column].isna().all()]
    if absent and row[scale.design].notna().any(axis=None):
        raise InputError(
            "Give the whole design or none of it, since its parts move together. "
            f"Still missing: {', '.join(absent)}."
        )
    if unknown := _on_unknown_values(site, row):
        raise InputError(unknown[0])
    for place in ("shot", "monitor"):
        pair = scale.coordinates(place)
        if row[pair].notna().sum(axis=1).item() == 1:
            raise InputError(f"Give both of the {place}'s coordinates: {' and '.join(pair)}.")
    if scale.location and not row[scale.location].dropna().isin(site.locations).all():
        raise InputError(
            f"There are no readings at {row[scale.location].iloc[0]!r}. Leave the location out to "
            f"design for the worst, or name one of: {listed(site.locations)}."
        )


def on_units(scale: LogScale) -> list[str]:
    return missing_unit_notes([scale.distance, scale.charge], scale.schema)


def on_records(site: Site, records: Records | None) -> list[Finding]:
    """What the fit found, which goes with every answer."""
    laws, found = site.laws, list(map(caution, on_units(site.scale)))
    if site.contradiction:
        found.append(caution(f"There is no answer outside the data, as {site.contradiction}."))
    elif not laws.varied[1]:
        text = "The charge per delay hardly varied, so its effect is taken from scaled distance."
        found.append(detail(text))
    elif not laws.general_is_sound:
        found.append(
            detail(
                "The records do not show the effects of distance and of charge apart, so the "
                "scaled-distance law's own ratio between the two is assumed."
            )
        )
    if records is not None and laws.blasts < policy.FEWEST_TO_SHOW_A_SLIP:
        found.append(_on_first_blasts(site, records))
    return found + site.findings + on_far_rows(site)


def _on_first_blasts(site: Site, records: Records) -> Finding:
    scale, blasts = site.scale, []

    def amounts(values: pd.Series, column: str) -> list[str]:
        return [with_unit(float(f"{each:.5g}"), column, scale.schema) for each in values]

    signs = np.array(["", "over ", "under "], dtype=object)[records.censoring]
    readings = signs + amounts(pd.Series(records.y), scale.schema.target)
    readings += " at " + np.array(amounts(records.X[scale.distance], scale.distance), dtype=object)
    charges = amounts(records.X[scale.charge], scale.charge)
    for charge, rows in pd.Series(readings).groupby(np.array(charges), sort=False):
        lines = name_lines(records.lines[rows.index])
        blasts.append(f"{charge} per delay read {listed(rows.tolist())} ({lines})")
    return caution(
        f"With {count_of_blasts(site)} on record, the answer hangs on few readings and leans on "
        "published figures. A mistyped number cannot be seen, so check these: "
        f"{'; '.join(blasts)}.",
        records.lines,
    )


def on_far_rows(site: Site) -> list[Finding]:
    found = []
    for lines, level, side, treatment in (
        (site.too_low, caution, "below", "The law and the answers leave such rows out."),
        (site.too_high, detail, "above", "Such rows count in full, which errs on the safe side."),
    ):
        if lines:
            subject = "Line {} reads" if len(lines) == 1 else "Lines {} read"
            text = (
                f"{subject.format(listed(lines))} far {side} the site's law, as a mistyped charge "
                f"or distance would. {treatment} Check them in the sheet."
            )
            found.append(level(text, lines))
    return found


def on_governing(site: Site, cases: pd.DataFrame, ground_hides_distance: bool) -> list[Finding]:
    """`cases` has the worst case of each row that was asked about: see `SiteBound`."""
    # These all say that the place is poorly known, so the gravest stands for the rest.
    doubts = _on_thin_records(site, cases) + _on_ground(cases, ground_hides_distance)
    found = [*map(caution, doubts[:1]), *map(detail, doubts[1:])]
    if cases["unnamed"].any():
        worst = listed(cases["place"][cases["unnamed"]].unique().tolist())
        text = f"Where no monitored location is named, the answer is for the worst: {worst}."
        found.append(detail(text))
    if len(kinds := cases["kinds"][cases["kind not given"]].unique()):
        found.append(_on_worst_kind(site.scale, kinds.tolist()))
    for own, place in cases[["in place of", "place"]].dropna().drop_duplicates().to_numpy():
        found.append(
            whose(place, [own]).offer(
                f"'{place}' reads higher than '{own}' and may be the same place, so the answer is "
                f'for it. Say which in site.toml: under [[settled]], name = "{place}" and '
                f'means = "{own}" or "{ANOTHER_PLACE}".'
            )
        )
    return found + _on_rise(cases)


def _on_worst_kind(scale: LogScale, kinds: list[str]) -> Finding:
    text = f"The answer is for the worst kind of blast: {' or '.join(kinds)}."
    if not scale.unconfirmed:
        return caution(f"{text} Name the kind with --set.")
    column = scale.unconfirmed[0]
    return ambiguity(column).offer(
        f"{text} If '{column}' is known before the shot, say so in site.toml, and it can be set: "
        f'under [[settled]], column = "{column}" and means = "{A_KIND}".'
    )


def on_step_up() -> Finding:
    return caution(
        f"Until {policy.MEASURED_BEFORE_FREE_STEPS} blasts have a measured reading, an answer is "
        f"at most {np.exp(policy.STEP_UP):g} times the larger of a new site's and the largest "
        "charge fired. A monitor nearer the blast would measure one sooner."
    )


def _on_thin_records(site: Site, cases: pd.DataFrame) -> list[str]:
    sentences, blasts = [], site.laws.blasts
    if policy.FEWEST_TO_SHOW_A_SLIP <= blasts < policy.FEW_BLASTS:
        sentences.append(
            f"With {count_of_blasts(site)} on record, the answer leans on published figures from "
            "other sites, and its margin is wide."
        )
    if len(new := cases["never monitored"].dropna()):
        sentences.append(on_unmonitored(sorted(set(new))))
    thin = cases[cases["readings"].between(1, policy.FEW_READINGS - 1)]
    thin = thin[thin["never monitored"].isna()]
    if len(thin) and blasts >= policy.FEWEST_TO_SHOW_A_SLIP:  # or else all the rows are shown
        place, count = thin.loc[thin["readings"].idxmin(), ["place", "readings"]]
        readings = "1 reading" if count == 1 else f"{count:.0f} readings"
        sentences.append(
            f"The answer hangs on {place}, which has only {readings}. More monitoring there could "
            "raise the charge."
        )
    return [" ".join(sentences)] if sentences else []


def on_unmonitored(names: list[str]) -> str:
    return (
        f"There are no readings at {listed(names)}. Such a place is answered as the worst location "
        "would be, so a monitor there could raise the charge."
    )


def _on_ground(cases: pd.DataFrame, hides_distance: bool) -> list[str]:
    sentences = []
    if hides_distance:
        sentences.append(
            "Each monitor has always stood about as far from the blasts, so the records cannot "
            "tell loud ground from the effect of distance. At a new distance the answer may hold "
            "less often than asked. Monitor such a shot."
        )
    loud = cases[(cases["location"] > policy.LOUD_GROUND) | (cases["loud chance"] > 0.5)]
    if len(loud):
        place, ground = loud.loc[loud["location"].idxmax(), ["place", "location"]]
        sentences.append(
            f"The ground at {place} reads about {np.exp(ground):.1f} times the site's law. The "
            "answer allows for that, but may hold less often than asked."
        )
    return sentences


def _on_rise(cases: pd.DataFrame) -> list[Finding]:
    is_likely = cases["rise chance"] + cases["local rise chance"] > 0.5
    risen = cases[(cases["recent blasts"] > policy.CLEAR_RISE) | is_likely]
    if risen.empty:
        return []
    worst = risen.sort_values("recent blasts").iloc[-1]
    where = f"at {worst['place']}" if worst["local rise chance"] > worst["rise chance"] else "here"
    return [
        caution(
            f"The latest blasts read about {np.exp(worst['recent blasts']):.1f} times as high as "
            f"is usual {where}. The answer allows for that, but may hold less often than asked. "
            "Look for a change in the ground, the design or the monitoring."
        )
    ]


def name_of_place(places: Places, label: int) -> str:
    if label < 0:
        return "a place that was never monitored"
    if places.scale.location:
        return places.names[label]
    east, north = places.spots[label] + places.origin
    return f"the monitor at {east:.0f} m east, {north:.0f} m north"


def on_rows(site: Site, rows: pd.DataFrame) -> list[Finding]:
    found = []
    if rows[site.design].isna().any(axis=None):
        # Someone who gave a part of it expects it to count.
        given = rows[site.design].notna()
        level = caution if (given.any(axis=1) & ~given.all(axis=1)).any() else detail
        found.append(
            level(
                f"The answer does not use the blast's design ({', '.join(site.design)}), since "
                "that was not given in full."
            )
        )
    if impossible := int((rows[site.scale.charge] > site.largest_possible(rows)).sum()):
        found.append(
            caution(
                f"Rows with more charge per delay than {' or '.join(site.totals)}: {impossible}. "
                "Such a design is impossible, so they are answered without it."
            )
        )
    worst = ", and for the worst kind of blast" if site.scale.kinds else ""
    ending = f" Such rows are answered without their design{worst}."
    return found + [caution(sentence + ending) for sentence in _on_unknown_values(site, rows)]


def on_stale_distances(
    scale: LogScale, records: Records | None, rows: pd.DataFrame
) -> list[Finding]:
    """A planned shot that was moved may have kept its old distance to a recorded location."""
    if records is None or not scale.location or not scale.coordinates("monitor"):
        return []
    shots, farthest = scale.points(rows, "shot"), np.full(len(rows), np.nan)
    shots[np.isfinite(scale.points(rows, "monitor")[:, 0])] = np.nan  # those are compared as read
    spots = pd.DataFrame(scale.points(records.X, "monitor"), records.X[scale.location]).dropna()
    for name, own in spots.groupby(level=0):
        at = (rows[scale.location] == name).to_numpy()
        farthest[at] = cdist(shots[at], own.drop_duplicates()).max(axis=1)
    rises = scale.heights(records.X, "monitor_level") - scale.heights(records.X, "shot_level")
    rise = np.nanmax(np.abs([*rises, *scale.heights(records.X, "shot_depth"), 0]))
    written = rows[scale.distance].to_numpy() * scale.metres_per_distance
    stale = np.flatnonzero(policy.is_past_its_place(written, np.hypot(farthest, rise)))
    if not len(stale):
        return []
    text = (
        f"Row {listed((stale + 1).tolist())}: the shot's coordinates put it nearer to its monitor "
        f"than '{scale.distance}' says. Correct whichever is wrong."
    )
    return [open_point(text)]


def _on_unknown_values(site: Site, rows: pd.DataFrame) -> list[str]:
    sentences = []
    for name, unknown in site.unknown_values(rows).items():
        if unknown.any():
            value = rows[name][unknown].iloc[0]
            if name in site.levels:
                known = listed(site.levels[str(name)])
                if name in site.scale.kinds and BLANK not in known:
                    known += f", or '{BLANK}' for any rows that name none"
                sentences.append(f"{name} has never been {value!r} in the records, only: {known}.")
            else:
                sentences.append(f"{name} is {value:g}, but has always been above zero.")
    return sentences


def on_answer(site: Site, charge: float, outside: bool) -> list[Finding]:
    least, most = np.exp([site.laws.least[1], site.laws.most[1]])
    smallest, largest = (
        f"{edge:g} {site.scale.schema.units.get(site.scale.charge, '')}".strip()
        for edge in (least, most)
    )
    trial = "Confirm it with a monitored trial."
    if charge < least:
        text = f"A charge under {smallest} is less than any that the site has fired. {trial}"
        return [caution(text)]
    found = []
    if outside:
        text = f"A shot outside the recorded distances and charges rests on the site law. {trial}"
        found.append(caution(text))
    if charge > most:
        found.append(detail(f"A charge over {largest} is more than any that the site has fired."))
    return found


def on_law(site: Site) -> list[str]:
    """The median is never quoted without its 95% line, since it would allow far too much."""
    if not site.laws.attenuates:
        return []
    return [
        f"{both_lines(site.scale, site.laws.chosen)} Half of all readings exceed the median, so "
        "never load to it."
    ]


def summary(site: Site) -> list[str]:
    sentences = on_law(site)
    try:
        require_charge_law(site)
    except InputError as refusal:
        sentences.append(str(refusal))
    return sentences + texts(site.findings + on_far_rows(site))


def count_of_blasts(site: Site) -> str:
    return "1 blast" if site.laws.blasts == 1 else f"{site.laws.blasts:,} blasts"


def listed(values: list[int] | list[str]) -> str:
    shown = ", ".join(map(str, values[:_MOST_LISTED]))
    return (
        shown if len(values) <= _MOST_LISTED else f"{shown} and {len(values) - _MOST_LISTED} more"
    )
