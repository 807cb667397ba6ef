"""The inputs of a plan: the receptors and their limits, matched to the monitored locations.

The primary quantity is the one that the command is about: vibration or airblast. The companion is
the same site's model of the other quantity. A location is a place where the records have readings.
A finding is a note for the user, and an open point is one that the user must settle first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.companion import companion_name, companion_option, find_companion
from studies.blasting.fitted import FittedSite, Settings
from studies.blasting.limits.limit import Limits, require_use_of_frequency
from studies.blasting.model.site_model import SiteModel
from studies.blasting.place_names import with_settled_names
from studies.blasting.receptors import NEARBY, Receptors, Source, nearest_to, read_receptors
from studies.blasting.site_findings import listed
from studies.findings import Finding, at_level, caution, detail, open_point, quoted, require_settled
from wrf.errors import InputError
from wrf.typing import Floats


@dataclass(frozen=True)
class MatchedReceptors:
    """The receptors, matched to one quantity's model. Arrays have a row for each receptor."""

    fitted: FittedSite
    receptors: Receptors
    design: dict[str, float | str]
    """The kind of blast and its other inputs, as far as the user gave them."""
    charge_unit_ratio: float
    """Converts this model's charges to the unit of the primary quantity's model."""
    points: Floats
    """(East, north) in metres. A receptor with no coordinates and no distance has its monitor's."""
    locations: pd.Series
    """The name of the recorded location that is this receptor, or NaN."""
    model_points: Floats
    """As `points`, but a receptor within `policy.SAME_SPOT` of an unnamed monitor moves onto it."""
    monitored: np.ndarray
    """`yes` if it has a location's name or stands at an unnamed monitor. Otherwise `nearby` within
    `NEARBY` metres of a monitor, or else `no`."""
    heights_above_shot: Floats
    """In metres. They are 0 until `place_shot` sets them."""

    @classmethod
    def of(
        cls,
        fitted: FittedSite,
        receptors: Receptors,
        design: dict[str, float | str],
        charge_unit_ratio: float = 1.0,
    ) -> Self:
        _require_near_own_monitor(fitted, receptors)
        monitors = monitor_points(fitted)
        names = pd.Series(receptors.names, dtype=object)
        names = with_settled_names(names, fitted.locations, fitted.decisions)
        locations = names.where(names.isin(fitted.locations))
        is_unplaced = np.isnan(receptors.points) & np.isnan(receptors.distances)[:, None]
        points = np.where(is_unplaced, monitors.reindex(names), receptors.points)
        monitor_indices, to_monitor = nearest_to(points, monitors.to_numpy())
        is_at_unnamed_monitor = (to_monitor <= policy.SAME_SPOT) & (not fitted.scale.location)
        model_points = points.copy()
        model_points[is_at_unnamed_monitor] = monitors.iloc[monitor_indices[is_at_unnamed_monitor]]
        is_monitored = locations.notna().to_numpy() | is_at_unnamed_monitor
        monitored = np.select([is_monitored, to_monitor <= NEARBY], ["yes", "nearby"], "no")
        return cls(
            fitted,
            receptors,
            design,
            charge_unit_ratio,
            points,
            locations,
            model_points,
            monitored,
            heights_above_shot=np.zeros(len(points)),
        )

    @cached_property
    def frequency_bands(self) -> Floats:
        """The lowest and the highest usual frequency at each receptor, in Hz; or NaN."""
        return self.fitted.frequency_bands(self.locations)

    def distances_from(self, shots: Floats) -> Floats:
        """Shots × receptors, in the records' unit: by coordinates, or else as the file has them."""
        map_metres = np.linalg.norm(shots[:, None] - self.points, axis=2)
        metres = np.hypot(map_metres, self.heights_above_shot)
        distances = metres / self.fitted.scale.metres_per_distance
        return np.where(np.isnan(distances), self.receptors.distances, distances)


@dataclass(frozen=True)
class PlanQuestion:
    """The receptors and the confidence, to be answered for a shot at any place."""

    receptors_by_quantity: list[MatchedReceptors]
    """For the primary quantity, and then for the other if that has limits and records."""
    confidence: float
    findings: list[Finding]
    shot_as_given: Sequence[float] | None = None
    """The shot's easting, northing and perhaps elevation on the receptors' grid, if given."""

    @property
    def primary(self) -> MatchedReceptors:
        return self.receptors_by_quantity[0]

    @property
    def shot_metres(self) -> Floats:
        """One row of (east, north) in metres, or of NaN if the shot has no place."""
        point = (np.nan, np.nan) if self.shot_as_given is None else self.shot_as_given[:2]
        return np.array([point]) * self.primary.receptors.metres_per_unit

    @classmethod
    def of(
        cls,
        fitted: FittedSite,
        source: Source | None,
        confidence: float = 0.95,
        limit: Limits | None = None,
        frequency: float | None = None,
        design: Settings = None,
    ) -> Self:
        fitted.provenance.require_settled()
        if source is None:
            raise InputError("Give the receptors, or name their file in site.toml.")
        scale = fitted.scale
        receptors = read_receptors(source, scale).with_limit(fitted.read_limit(limit, frequency))
        has_records = fitted.site is not None
        if not has_records and (receptors.length_unit is None or receptors.has_bare_limits):
            raise InputError(
                "With no records, the receptors must state their units, in headings such as "
                "'Distance (m)' or 'Easting (ft)', and 'Limit (mm/s)'."
            )
        require_use_of_frequency(receptors.limits, frequency)
        primary = MatchedReceptors.of(fitted, receptors, _read_design(fitted, design))
        findings = [*fitted.provenance.findings, *fitted.findings, *receptors.findings]
        companion, companion_findings = _match_companion(primary, source, findings)
        findings += companion_findings
        by_quantity, is_limited = [primary], receptors.is_limited
        if companion:
            by_quantity.append(companion)
            findings += _confidence_findings(fitted, confidence)
        if companion and is_limited.any():  # then a limit on either quantity is enough
            is_limited = is_limited | companion.receptors.is_limited
        if names := receptors.names_where(~is_limited):
            raise InputError(
                f"There is no limit on {scale.quantity} for {quoted(names[:5])}. Give each "
                "receptor one in a column named 'Limit', or give --limit for all."
            )
        for matched in by_quantity:
            quantity = matched.fitted.scale.quantity
            try:
                matched.fitted.require_charges(confidence)
            except InputError as refusal:
                raise InputError(f"There is no plan for {quantity}. {refusal}") from None
            if names := receptors.names_where(~matched.receptors.is_limited):
                findings.append(detail(f"There is no limit on {quantity} at {listed(names)}."))
            for receptor_limit in matched.receptors.limits:
                findings += receptor_limit.findings(matched.fitted.schema.meaning, confidence)
        findings += _monitoring_findings(primary)
        require_settled(findings)
        return cls(by_quantity, confidence, list(dict.fromkeys(findings)))


def monitor_points(fitted: FittedSite) -> pd.DataFrame:
    """By the name of each of the model's locations, its latest (east, north) in metres, or NaN."""
    if not isinstance(fitted.model, SiteModel):
        return pd.DataFrame(np.empty((0, 2)))
    scale, places = fitted.scale, fitted.model.places
    if not scale.location:
        return pd.DataFrame(places.spots + places.origin, places.names)
    X = fitted.inputs_in_firing_order
    points = pd.DataFrame(scale.points(X, "monitor"), X[scale.location])
    return points.groupby(level=0).last().reindex(places.names)


def _require_near_own_monitor(fitted: FittedSite, receptors: Receptors) -> None:
    """Refuse a receptor that is far from the recorded monitor of the same name.

    A mistyped coordinate gives a wrong distance, and a wrong name uses another house's readings.
    """
    X = fitted.inputs_in_firing_order
    monitors, locations = fitted.scale.points(X, "monitor"), fitted.scale.locations(X)
    rows_by_name = locations.groupby(locations.to_numpy()).indices
    for name, point in zip(receptors.names, receptors.points, strict=True):
        (metres,) = nearest_to(point[None], monitors[rows_by_name.get(name, [])])[1]
        if NEARBY < metres < np.inf:
            raise InputError(
                f"{name} is {metres:,.0f} m from where the records have its monitor. Check its "
                "coordinates, and that the easting comes first. If it is another place, give it "
                "another name."
            )


def _read_design(fitted: FittedSite, design: Settings) -> dict[str, float | str]:
    """The inputs fixed with --set. A location or coordinates are refused: receptors give those."""
    if not design:
        return {}
    settable = [*fitted.scale.kinds, *fitted.scale.design]
    if unsettable := [name for name in design if name not in settable]:
        choices = ", ".join(settable) or "none"
        raise InputError(f"{unsettable[0]!r} cannot be set in a plan. Those that can: {choices}.")
    row = fitted.read_design(design)
    return {name: row.at[0, name] for name in design}


def _match_companion(
    primary: MatchedReceptors, source: Source, earlier_findings: list[Finding]
) -> tuple[MatchedReceptors | None, list[Finding]]:
    """The receptors for the other quantity, if that has limits and records; and added findings."""
    scale, other_quantity = primary.fitted.scale, primary.fitted.scale.other_quantity
    site_limit = companion_option(primary.fitted.provenance.home, scale.is_airblast, "limit")
    if not (site_limit or primary.receptors.has_other_limits):
        return None, []
    if (companion := find_companion(primary.fitted)) is None:
        text = f"The limits on {other_quantity} are not applied, since there are no records of it."
        return None, [caution(text)]
    receptors = read_receptors(source, companion.scale, is_primary_quantity=False)
    receptors = receptors.with_limit(companion.read_limit(site_limit))
    findings = at_level(receptors.findings, "open")
    text = f"The limits on {other_quantity} apply too, by {companion.provenance.title}."
    findings.append(detail(text))
    for each in at_level(companion.provenance.findings, "open", "caution"):
        if each not in earlier_findings:
            findings.append(replace(each, text=f"For {other_quantity}: {each.text}"))
    # The companion's records may have other inputs, so it takes only the kind of blast.
    design = {name: each for name, each in primary.design.items() if name in companion.scale.kinds}
    charge_unit_ratio = companion.scale.kilograms_per_charge / scale.kilograms_per_charge
    return MatchedReceptors.of(companion, receptors, design, charge_unit_ratio), findings


def _confidence_findings(fitted: FittedSite, confidence: float) -> list[Finding]:
    """A plan has one confidence, so site.toml must not ask for a higher one for the companion."""
    is_airblast = fitted.scale.is_airblast
    companion_confidence = companion_option(fitted.provenance.home, is_airblast, "confidence")
    if not isinstance(companion_confidence, float) or companion_confidence <= confidence:
        return []
    text = (
        f"site.toml asks for a confidence of {companion_confidence:g} under "
        f"[{companion_name(is_airblast)}], but this plan, which is for both readings, is at "
        f"{confidence:g}. Move that line above the first line in brackets, or ask with that "
        "confidence."
    )
    return [open_point(text)]


def _monitoring_findings(matched: MatchedReceptors) -> list[Finding]:
    if matched.fitted.site is None:  # there are no records
        return []
    if not matched.fitted.scale.has_places:
        text = (
            "The records do not say where each reading was taken. So a receptor on ground that "
            "reads high may be over its limit more often than this plan says."
        )
        return [caution(text)]
    names = matched.receptors.names_where(matched.monitored != "yes")
    text = f"Never monitored, and so allowed no more than the worst location: {listed(names)}."
    return [detail(text)] if names else []
