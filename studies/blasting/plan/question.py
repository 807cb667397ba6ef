"""The inputs of a plan: the receptors and their limits, matched to the monitored locations.

The primary quantity is the one that the command is about: vibration or airblast. The companion is
the same site's model of the other quantity.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from studies.blasting import policy
from studies.blasting.companion import companion_name, companion_option, find_companion
from studies.blasting.fitted import FittedSite, Settings
from studies.blasting.limits.limit import Limits, require_use_of_frequency
from studies.blasting.model.site_model import SiteModel
from studies.blasting.place_names import with_settled_names
from studies.blasting.receptors import NEARBY, Receptors, Source, nearest_to, read_receptors
from studies.blasting.site_findings import listed
from studies.findings import (
    Finding,
    HasFindings,
    at_level,
    caution,
    detail,
    open_point,
    quoted,
    require_settled,
)
from wrf.errors import InputError
from wrf.typing import Floats, Ints


@dataclass(frozen=True)
class MatchedReceptors:
    """The receptors, matched to one quantity's model. Arrays have a row for each receptor."""

    fitted: FittedSite
    receptors: Receptors
    settings: dict[str, float | str]
    """The kind of blast and its design, as far as they are given."""
    charge_factor: float
    """Converts this model's charges to the unit of the primary quantity's model."""
    points: Floats
    """In metres: a receptor's own coordinates or, if it has no distance either, its monitor's."""
    locations: pd.Series
    """The name of the recorded location that is this receptor, or NaN."""
    spots: Floats
    """The coordinates that the model is given: `points`, or an unnamed monitor's right beside."""
    monitored: np.ndarray
    """`yes`, `nearby` or `no`."""
    rises: Floats
    """The height above the shot, in metres."""

    @classmethod
    def of(
        cls,
        fitted: FittedSite,
        receptors: Receptors,
        settings: dict[str, float | str],
        charge_factor: float,
    ) -> Self:
        _require_names_to_fit_coordinates(fitted, receptors)
        names, spots = monitored_places(fitted)
        spots_or_nan = np.vstack([spots, [np.nan, np.nan]])
        settled_names = with_settled_names(
            pd.Series(receptors.names, dtype=object), fitted.locations, fitted.decisions
        )
        locations = settled_names.where(settled_names.isin(fitted.locations))
        is_unplaced = np.isnan(receptors.points) & np.isnan(receptors.distances)[:, None]
        monitor_points_by_name = spots_or_nan[pd.Index(names).get_indexer(settled_names)]
        points = np.where(is_unplaced, monitor_points_by_name, receptors.points)
        nearest, gaps = nearest_to(points, spots)
        at_a_monitor = (gaps <= policy.SAME_SPOT) & (not fitted.scale.location)
        is_monitored = locations.notna().to_numpy() | at_a_monitor
        return cls(
            fitted,
            receptors,
            settings,
            charge_factor,
            points,
            locations,
            spots=np.where(at_a_monitor[:, None], spots_or_nan[nearest], points),
            monitored=np.select([is_monitored, gaps <= NEARBY], ["yes", "nearby"], "no"),
            rises=np.zeros(len(points)),
        )

    @cached_property
    def bands(self) -> Floats:
        """The band of frequencies recorded at each receptor."""
        return self.fitted.frequency_bands(self.locations)

    @cached_property
    def readings(self) -> Ints:
        """How many readings the records have at each receptor."""
        scale, X = self.fitted.scale, self.fitted.inputs_in_firing_order
        if scale.location:
            return X[scale.location].value_counts().reindex(self.locations, fill_value=0).to_numpy()
        return (cdist(self.spots, scale.points(X, "monitor")) <= policy.SAME_SPOT).sum(axis=1)

    def distances_from(self, shots: Floats) -> Floats:
        """Shots × receptors, in the records' unit. Without coordinates, as the file gives them."""
        metres = np.hypot(np.linalg.norm(shots[:, None] - self.points, axis=2), self.rises)
        distances = metres / self.fitted.scale.metres_per_distance
        return np.where(np.isnan(distances), self.receptors.distances, distances)


@dataclass(frozen=True)
class PlanQuestion(HasFindings):
    """The receptors and the confidence, to be answered for a shot at any place."""

    quantities: list[MatchedReceptors]
    """For the primary quantity, and then for the companion if that has limits to apply."""
    confidence: float
    findings: list[Finding]

    @property
    def primary(self) -> MatchedReceptors:
        return self.quantities[0]

    @classmethod
    def of(
        cls,
        fitted: FittedSite,
        source: Source,
        confidence: float = 0.95,
        limit: Limits | None = None,
        frequency: float | None = None,
        design: Settings = None,
        companion: FittedSite | None = None,
    ) -> Self:
        fitted.provenance.require_settled()
        scale = fitted.scale
        primary_receptors = read_receptors(source, scale).with_limit(
            fitted.read_limit(limit, frequency)
        )
        if fitted.site is None and (
            primary_receptors.length_unit is None or primary_receptors.has_bare_limits
        ):
            raise InputError(
                "With no records, the receptors must state their units, in headings such as "
                "'Distance (m)' or 'Easting (ft)', and 'Limit (mm/s)'."
            )
        settings = _read_settings(fitted, design)
        require_use_of_frequency(primary_receptors.limits, frequency)
        if companion and companion.scale.quantity != scale.other_quantity:
            raise InputError(f"The companion must be a model of {scale.other_quantity}.")

        models = [(fitted, primary_receptors)]
        findings = [*fitted.provenance.findings, *fitted.findings]
        findings += primary_receptors.findings
        other_limit = companion_option(fitted.provenance.home, scale.is_airblast, "limit")
        if primary_receptors.has_other_limits or other_limit:
            if companion := companion or find_companion(fitted):
                companion_receptors = read_receptors(
                    source, companion.scale, is_primary_quantity=False
                )
                models.append(
                    (companion, companion_receptors.with_limit(companion.read_limit(other_limit)))
                )
                findings += at_level(companion_receptors.findings, "open") + _confidence_findings(
                    fitted, confidence
                )
            findings += _companion_findings(companion, scale.other_quantity, findings)
        has_any_limit = np.any([each.is_limited for _, each in models], axis=0)
        if unlimited_names := primary_receptors.names_where(~has_any_limit):
            raise InputError(
                f"There is no limit on {scale.quantity} for {quoted(unlimited_names[:5])}. Give "
                "each receptor one in a column named 'Limit', or give --limit for all."
            )

        quantities = []
        for model, receptors in models:
            quantity = model.scale.quantity
            try:
                model.require_charges(confidence)
            except InputError as refusal:
                raise InputError(f"There is no plan for {quantity}. {refusal}") from None
            # The companion's records may have another design, so it takes only the kind of blast.
            applicable_inputs = settings if model is fitted else model.scale.kinds
            fixed_inputs = {
                name: value for name, value in settings.items() if name in applicable_inputs
            }
            factor = model.scale.kilograms_per_charge / scale.kilograms_per_charge
            quantities.append(MatchedReceptors.of(model, receptors, fixed_inputs, factor))
            if names_without_limit := primary_receptors.names_where(~receptors.is_limited):
                findings.append(
                    detail(f"There is no limit on {quantity} at {listed(names_without_limit)}.")
                )
            for each in receptors.limits:
                findings += each.findings(model.schema.meaning)
        if not primary_receptors.is_limited.any():
            other_quantity = scale.other_quantity
            raise InputError(
                f"No receptor has a limit on {scale.quantity}. Ask the {other_quantity} study."
            )
        findings += _monitoring_findings(quantities[0])
        require_settled(findings)
        return cls(quantities, confidence, list(dict.fromkeys(findings)))


def monitored_places(fitted: FittedSite) -> tuple[list[str], Floats]:
    """The model's locations, and where each was last monitored, in metres."""
    if not isinstance(fitted.model, SiteModel):
        return [], np.empty((0, 2))
    scale, places = fitted.scale, fitted.model.places
    spots = places.spots + places.origin
    if scale.location and np.isfinite(spots).any():
        X = fitted.inputs_in_firing_order
        monitors = pd.DataFrame(scale.points(X, "monitor"), X[scale.location])
        spots = monitors.groupby(level=0).last().loc[places.names].to_numpy()
    return places.names, spots


def _require_names_to_fit_coordinates(fitted: FittedSite, receptors: Receptors) -> None:
    """Refuse a receptor that is far from the recorded monitor of the same name.

    A mistyped coordinate gives a wrong distance, and a wrong name gives another house's ground.
    """
    X = fitted.inputs_in_firing_order
    monitors, locations = fitted.scale.points(X, "monitor"), fitted.scale.locations(X)
    rows_of = locations.groupby(locations.to_numpy()).indices
    for name, point in zip(receptors.names, receptors.points, strict=True):
        (gap,) = nearest_to(point[None], monitors[rows_of.get(name, [])])[1]
        if NEARBY < gap < np.inf:
            raise InputError(
                f"{name} is {gap:,.0f} m from where the records have its monitor. Check its "
                "coordinates, and that the easting comes first. If it is another place, give it "
                "another name."
            )


def _read_settings(fitted: FittedSite, design: Settings) -> dict[str, float | str]:
    """The inputs fixed with --set. A location or coordinates are refused: receptors give those."""
    if not design:
        return {}
    settable = [*fitted.scale.kinds, *fitted.scale.design]
    if unsettable := [name for name in design if name not in settable]:
        choices = ", ".join(settable) or "none"
        raise InputError(f"{unsettable[0]!r} cannot be set in a plan. Those that can: {choices}.")
    row = fitted.read_design(design)
    return {name: row.at[0, name] for name in design}


def _confidence_findings(fitted: FittedSite, confidence: float) -> list[Finding]:
    """A plan has one confidence, so the companion's table in site.toml may not ask for more."""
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


def _companion_findings(
    companion: FittedSite | None, other_quantity: str, earlier_findings: list[Finding]
) -> list[Finding]:
    if companion is None:
        text = f"The limits on {other_quantity} are not applied, since there are no records of it."
        return [caution(text)]
    warnings = at_level(companion.provenance.findings, "open", "caution")
    new_warnings = [each for each in warnings if each not in earlier_findings]
    return [
        detail(f"The limits on {other_quantity} apply too, by {companion.provenance.title}."),
        *(replace(each, text=f"For {other_quantity}: {each.text}") for each in new_warnings),
    ]


def _monitoring_findings(matched: MatchedReceptors) -> list[Finding]:
    if matched.fitted.site is None:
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
