"""The wording of a site's refusals and findings. Their safety thresholds are in `policy`.

A finding is a `detail`, a `caution`, or an `open_point`, which stops the answer until the user has
settled it. A design is a blast's other inputs, such as burden and spacing. A kind of blast is a
category such as production or presplit. Loud ground gives high readings.
"""

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from studies.answers.amounts import missing_unit_notes, with_unit
from studies.blasting import policy
from studies.blasting.fitting import IS_KIND_COLUMN, kind_ambiguity
from studies.blasting.law_equations import median_and_95_sentence
from studies.blasting.model.inputs import BLANK, Places
from studies.blasting.model.scale import LogScale
from studies.blasting.place_names import name_ambiguity
from studies.blasting.site import Site
from studies.findings import Finding, caution, detail, name_lines, open_point, texts
from studies.records.records import Records
from studies.records.tidying import ANOTHER_PLACE
from wrf.errors import InputError

STEP_UP_CAUTION = caution(
    f"Until {policy.STEP_UP_BLASTS} blasts have a measured reading, an answer is at "
    f"most {np.exp(policy.LOG_STEP_UP):g} times the larger of a new site's and the largest charge "
    "fired. A monitor nearer the blast would measure one sooner."
)
_MAX_LISTED = 12
_TOLERANCE = 1e-9  # allows for the floating-point error of a logarithm and its inverse
_CENSORING_WORDS = {-1: "under ", 0: "", 1: "over "}  # by the value of `Records.censoring`
NO_CHARGE = (
    "The records cannot support a charge or a safe distance: {}. Check the columns with `inspect`, "
    "or record blasts over a wider range of charges and distances. If some blasts are presplits, "
    "say which in a column 'Blast type'."
)
"""A refusal, to be formatted with `Site.contradiction`."""


def require_valid_design(site: Site, row: pd.DataFrame, given_names: list[str]) -> None:
    """Refuse settings that are unknown or incomplete. `row` has the values of the `given_names`."""
    scale, schema = site.scale, site.scale.schema
    unsettable_inputs = {scale.distance, scale.charge, *schema.derived}
    settable_inputs = [column for column in schema.inputs if column not in unsettable_inputs]
    for name in given_names:
        if name not in settable_inputs and schema.roles.get(name) not in settable_inputs:
            choices = ", ".join(settable_inputs) or "none, as the model has no other inputs"
            raise InputError(f"{name!r} cannot be set. Those that can: {choices}.")
    missing_inputs = [column for column in site.design if row[column].isna().all()]
    if missing_inputs and row[scale.design].notna().any(axis=None):
        raise InputError(
            "Give the whole design or none of it, since its parts move together. "
            f"Still missing: {', '.join(missing_inputs)}."
        )
    if sentences := _invalid_value_sentences(site, row):
        raise InputError(sentences[0])
    for place in ("shot", "monitor"):
        coordinate_columns = scale.coordinates(place)
        if row[coordinate_columns].notna().sum(axis=1).item() == 1:
            both_names = " and ".join(coordinate_columns)
            raise InputError(f"Give both of the {place}'s coordinates: {both_names}.")
    if scale.location and not row[scale.location].dropna().isin(site.locations).all():
        raise InputError(
            f"There are no readings at {row[scale.location].iloc[0]!r}. Leave the location out to "
            f"design for the worst, or name one of: {listed(site.locations)}."
        )


# Findings on the records


def records_findings(site: Site, records: Records | None) -> list[Finding]:
    """What the fit found, which goes with every answer."""
    laws, findings = site.laws, list(map(caution, missing_unit_sentences(site.scale)))
    _, charge_varied = laws.varied
    if site.contradiction:
        findings.append(caution(f"There is no answer outside the data, as {site.contradiction}."))
    elif not charge_varied:
        text = "The charge per delay hardly varied, so its effect is taken from scaled distance."
        findings.append(detail(text))
    elif not laws.general_is_sound:
        text = (
            "The records do not show the effects of distance and of charge apart, so the "
            "scaled-distance law's own ratio between the two is assumed."
        )
        findings.append(detail(text))
    if records is not None and laws.blasts < policy.FEWEST_TO_SHOW_A_MISTAKE:
        findings.append(_first_blasts_caution(site, records))
    return findings + site.findings + _outlier_findings(site)


def missing_unit_sentences(scale: LogScale) -> list[str]:
    return missing_unit_notes([scale.distance, scale.charge], scale.schema)


def law_sentences(site: Site) -> list[str]:
    """The site law, if the records give one, with a warning against loading to its median."""
    warning = "Half of all readings exceed the median, so never load to it."
    return (
        [f"{median_and_95_sentence(site.scale, site.laws.chosen)} {warning}"]
        if site.laws.attenuates
        else []
    )


def summary(site: Site) -> list[str]:
    """The site law, and whatever in the records prevents or weakens an answer."""
    refusal = [NO_CHARGE.format(site.contradiction)] if site.contradiction else []
    return law_sentences(site) + refusal + texts(site.findings + _outlier_findings(site))


def _first_blasts_caution(site: Site, records: Records) -> Finding:
    """A caution that quotes every row, with the readings gathered by their charge."""
    scale = site.scale

    def amount(value: float, column: str) -> str:
        return with_unit(float(f"{value:.5g}"), column, scale.schema)

    quoted_charges = []
    for charge, rows in records.X.groupby(scale.charge, sort=False):
        readings = [
            f"{_CENSORING_WORDS[records.censoring[row]]}"
            f"{amount(records.y[row], scale.schema.target)} at {amount(distance, scale.distance)}"
            for row, distance in rows[scale.distance].items()
        ]
        charge_text, lines = amount(charge, scale.charge), name_lines(records.lines[rows.index])
        quoted_charges.append(f"{charge_text} per delay read {listed(readings)} ({lines})")
    text = (
        f"With {count_of_blasts(site)} on record, the answer hangs on few readings and leans on "
        "published figures. A mistyped number cannot be seen, so check these: "
    )
    return caution(f"{text}{'; '.join(quoted_charges)}.", records.lines)


def _outlier_findings(site: Site) -> list[Finding]:
    findings = []
    for lines, make_finding, direction, treatment in (
        (site.too_low, caution, "below", "The law and the answers leave such rows out."),
        (site.too_high, detail, "above", "Such rows count in full, which errs on the safe side."),
    ):
        if lines:
            subject = "Line {} reads" if len(lines) == 1 else "Lines {} read"
            text = (
                f"{subject.format(listed(lines))} far {direction} the site's law, as a mistyped "
                f"charge or distance would. {treatment} Check them in the sheet."
            )
            findings.append(make_finding(text, lines))
    return findings


# Findings on the place and the kind of blast that govern an answer


def worst_case_findings(
    site: Site, cases: pd.DataFrame, ground_hides_distance: bool
) -> list[Finding]:
    """`cases` has the location and the kind of blast with the highest bound, for each planned row.

    - `place`, `kinds`: that location and that kind, in words.
    - `reading count`: how many readings the place has.
    - `place not given`, `kind not given`: whether the row left it open, so that the worst is taken.
    - `unmonitored name`: the location that the row named, if it has no readings.
    - `overruled name`: the location that the row named, if one with a similar name reads higher.
    - `location`, `recent blasts`: the effects of the ground and the latest blasts, in logs.
    - `loud chance`: the chance that the place has loud ground.
    - `jump chance`, `local jump chance`: of a sudden rise over the whole site, and at the place.
    """
    # These sentences all say that the place is poorly known, so only the first is a caution.
    sentences = _few_records_sentences(site, cases)
    sentences += _ground_sentences(cases, ground_hides_distance)
    findings = [*map(caution, sentences[:1]), *map(detail, sentences[1:])]
    if cases["place not given"].any():
        worst_places = listed(cases["place"][cases["place not given"]].unique().tolist())
        text = f"Where no monitored location is named, the answer is for the worst: {worst_places}."
        findings.append(detail(text))
    if worst_kinds := cases["kinds"][cases["kind not given"]].unique().tolist():
        findings.append(_worst_kind_finding(site.scale, worst_kinds))
    for row_name, place in cases[["overruled name", "place"]].dropna().drop_duplicates().to_numpy():
        text = (
            f"'{place}' reads higher than '{row_name}' and may be the same place, so the answer "
            f'is for it. Say which in site.toml: under [[settled]], name = "{place}" and means = '
            f'"{row_name}" or "{ANOTHER_PLACE}".'
        )
        findings.append(name_ambiguity(place, [row_name]).offer(text))
    return findings + _rise_findings(cases)


def unmonitored_sentence(names: list[str]) -> str:
    return (
        f"There are no readings at {listed(names)}. Such a place is answered as the worst location "
        "would be, so a monitor there could raise the charge."
    )


def _few_records_sentences(site: Site, cases: pd.DataFrame) -> list[str]:
    sentences = []
    is_every_row_quoted = site.laws.blasts < policy.FEWEST_TO_SHOW_A_MISTAKE
    if site.laws.blasts < policy.FEW_BLASTS and not is_every_row_quoted:
        sentences.append(
            f"With {count_of_blasts(site)} on record, the answer leans on published figures from "
            "other sites, and its margin is wide."
        )
    if len(unmonitored_names := cases["unmonitored name"].dropna()):
        sentences.append(unmonitored_sentence(sorted(set(unmonitored_names))))
    has_few_readings = cases["reading count"].between(1, policy.FEW_READINGS - 1)
    sparse_cases = cases[has_few_readings & cases["unmonitored name"].isna()]
    if len(sparse_cases) and not is_every_row_quoted:
        sparsest = sparse_cases.loc[sparse_cases["reading count"].idxmin()]
        place, count = sparsest["place"], sparsest["reading count"]
        readings = "1 reading" if count == 1 else f"{count:.0f} readings"
        sentences.append(
            f"The answer hangs on {place}, which has only {readings}. More monitoring there could "
            "raise the charge."
        )
    return [" ".join(sentences)] if sentences else []


def _ground_sentences(cases: pd.DataFrame, ground_hides_distance: bool) -> list[str]:
    sentences = []
    if ground_hides_distance:
        sentences.append(
            "Each monitor has always stood about as far from the blasts, so the records cannot "
            "tell loud ground from the effect of distance. At a new distance the answer may hold "
            "less often than asked. Monitor such a shot."
        )
    reads_high = cases["location"] > policy.LOG_LOUD_GROUND_RATIO
    loud_cases = cases[reads_high | (cases["loud chance"] > 0.5)]
    if len(loud_cases):
        loudest = loud_cases.loc[loud_cases["location"].idxmax()]
        place, factor = loudest["place"], np.exp(loudest["location"])
        sentences.append(
            f"The ground at {place} reads about {factor:.1f} times the site's "
            "law. The answer allows for that, but may hold less often than asked."
        )
    return sentences


def _worst_kind_finding(scale: LogScale, kinds: list[str]) -> Finding:
    text = f"The answer is for the worst kind of blast: {' or '.join(kinds)}."
    if not scale.unconfirmed:
        return caution(f"{text} Name the kind with --set.")
    column = scale.unconfirmed[0]
    return kind_ambiguity(column).offer(
        f"{text} If '{column}' is known before the shot, say so in site.toml, and it can be set: "
        f'under [[settled]], column = "{column}" and means = "{IS_KIND_COLUMN}".'
    )


def _rise_findings(cases: pd.DataFrame) -> list[Finding]:
    is_jump_likely = cases["jump chance"] + cases["local jump chance"] > 0.5
    risen_cases = cases[(cases["recent blasts"] > policy.LOG_CLEAR_RISE) | is_jump_likely]
    if risen_cases.empty:
        return []
    worst_case = risen_cases.sort_values("recent blasts").iloc[-1]
    is_local = worst_case["local jump chance"] > worst_case["jump chance"]
    where = f"at {worst_case['place']}" if is_local else "here"
    factor = np.exp(worst_case["recent blasts"])
    text = (
        f"The latest blasts read about {factor:.1f} times as high as is usual {where}. The answer "
        "allows for that, but may hold less often than asked. Look for a change in the ground, the "
        "design or the monitoring."
    )
    return [caution(text)]


# Findings on a question and on its answer


def unused_design_findings(site: Site, rows: pd.DataFrame) -> list[Finding]:
    """Why the designs of some planned rows are not used."""
    findings, is_given = [], rows[site.design].notna()
    if not is_given.all(axis=None):
        # Someone who gave a part of a design expects that part to count.
        make_finding = caution if (is_given.any(axis=1) & ~is_given.all(axis=1)).any() else detail
        text = (
            f"The answer does not use the blast's design ({', '.join(site.design)}), since that "
            "was not given in full."
        )
        findings.append(make_finding(text))
    is_impossible = rows[site.scale.charge] > site.total_explosive(rows)
    if impossible_count := int(is_impossible.sum()):
        text = (
            f"Rows with more charge per delay than {' or '.join(site.totals)}: {impossible_count}. "
            "Such a design is impossible, so they are answered without it."
        )
        findings.append(caution(text))
    kind_clause = ", and for the worst kind of blast" if site.scale.kinds else ""
    for text in _invalid_value_sentences(site, rows):
        text += f" Such rows are answered without their design{kind_clause}."
        findings.append(caution(text))
    return findings


def stale_distance_findings(
    scale: LogScale, records: Records | None, rows: pd.DataFrame
) -> list[Finding]:
    """Find planned rows whose distance is too long for their coordinates, as for a moved shot."""
    if records is None or not scale.location or not scale.coordinates("monitor"):
        return []
    shot_points = scale.points(rows, "shot")
    max_plan_distances = np.full(len(rows), np.nan)  # to any recorded position of the row's monitor
    # A row that gives its monitor's coordinates was checked when it was read.
    shot_points[np.isfinite(scale.points(rows, "monitor")[:, 0])] = np.nan
    monitors = pd.DataFrame(scale.points(records.X, "monitor"), records.X[scale.location]).dropna()
    for name, monitor_points in monitors.groupby(level=0):
        is_at_location = (rows[scale.location] == name).to_numpy()
        distances = cdist(shot_points[is_at_location], monitor_points.drop_duplicates())
        max_plan_distances[is_at_location] = distances.max(axis=1)
    height_gaps = scale.heights(records.X, "monitor_level") - scale.heights(records.X, "shot_level")
    max_height_gap = np.nanmax(np.abs([*height_gaps, *scale.heights(records.X, "shot_depth"), 0]))
    written_distances = rows[scale.distance].to_numpy() * scale.metres_per_distance
    max_distances = np.hypot(max_plan_distances, max_height_gap)
    stale_rows = np.flatnonzero(policy.exceeds_coordinates(written_distances, max_distances))
    text = (
        f"Row {listed((stale_rows + 1).tolist())}: the shot's coordinates put it nearer to its "
        f"monitor than '{scale.distance}' says. Correct whichever is wrong."
    )
    return [open_point(text)] if len(stale_rows) else []


def charge_range_findings(site: Site, charge: float, is_outside: bool) -> list[Finding]:
    """Findings on a charge that is smaller or larger than any fired, or outside the records."""
    min_charge, max_charge = np.exp([site.laws.least[1], site.laws.most[1]])
    unit = site.scale.schema.units.get(site.scale.charge, "")
    min_text, max_text = (f"{each:g} {unit}".strip() for each in (min_charge, max_charge))
    advice = "Confirm it with a monitored trial."
    findings = []
    if charge < min_charge * (1 - _TOLERANCE):
        text = f"A charge under {min_text} is less than any that the site has fired. {advice}"
        findings.append(caution(text))
    elif is_outside:
        text = f"A shot outside the recorded distances and charges rests on the site law. {advice}"
        findings.append(caution(text))
    if charge > max_charge * (1 + _TOLERANCE):
        text = f"A charge over {max_text} is more than any that the site has fired."
        findings.append(detail(text))
    return findings


def _invalid_value_sentences(site: Site, rows: pd.DataFrame) -> list[str]:
    sentences = []
    for name, is_invalid in site.invalid_value_mask(rows).items():
        if not is_invalid.any():
            continue
        value = rows[name][is_invalid].iloc[0]
        if name in site.categories:
            choices = listed(site.categories[str(name)])
            if name in site.scale.kinds and BLANK not in choices:
                choices += f", or '{BLANK}' for any rows that name none"
            sentences.append(f"{name} has never been {value!r} in the records, only: {choices}.")
        else:
            sentences.append(f"{name} is {value:g}, but has always been above zero.")
    return sentences


# Phrases


def names_of_places(places: Places) -> np.ndarray:
    """What to call each location, in the order of their indices. The last is for a new place."""
    names = places.names
    if not places.scale.location:
        spots = places.spots + places.origin
        names = [f"the monitor at {east:.0f} m east, {north:.0f} m north" for east, north in spots]
    return np.array([*names, "a place that was never monitored"])


def count_of_blasts(site: Site) -> str:
    return "1 blast" if site.laws.blasts == 1 else f"{site.laws.blasts:,} blasts"


def listed(values: list[int] | list[str]) -> str:
    """The first dozen values with commas between them, and a count of any more."""
    suffix = f" and {len(values) - _MAX_LISTED} more" if len(values) > _MAX_LISTED else ""
    return ", ".join(map(str, values[:_MAX_LISTED])) + suffix
