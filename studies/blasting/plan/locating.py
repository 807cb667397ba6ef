"""How the model is asked about each receptor: as itself and, if need be, as the worst locations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from studies.answers.rows import as_inputs
from studies.blasting import policy
from studies.blasting.fitted import Fitted, site_of
from studies.blasting.limits.limit import recorded_bands
from studies.blasting.model.site_model import SiteModel
from studies.blasting.place_names import with_settled_names
from studies.blasting.receptors import NEARBY, Receptors, nearest_to
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints

_PROBED_DISTANCES = 4
_TIE = 1e-6


@dataclass(frozen=True)
class Grounds:
    """The grounds that receptors may stand on. A receptor gets the worst of its own."""

    rows: pd.DataFrame
    """The model's inputs, with nothing in them but a location."""
    receptors: Ints
    with_shot: Bools
    """Whether the model is told where the shot is."""


@dataclass(frozen=True)
class Located:
    """Receptors, matched to the places that were monitored."""

    fitted: Fitted
    receptors: Receptors
    points: Floats
    """In metres: a receptor's own or, if it has no distance either, its monitor's."""
    locations: pd.Series
    """The recorded location that each is; NaN if none."""
    spots: Floats
    """The coordinates that the model is given."""
    monitored: np.ndarray
    """`yes`, `nearby` or `no`."""
    bands: Floats
    """Of the frequencies recorded at each."""
    settings: Mapping[str, float | str]
    """The kind of blast and its design, as far as they are given."""
    rises: Floats
    """How far each is above the shot, in metres."""

    @classmethod
    def of(cls, fitted: Fitted, receptors: Receptors, settings: Mapping[str, float | str]) -> Self:
        names, spots = _places(fitted)
        known, points = fitted.site.locations if fitted.site else [], receptors.points
        given = with_settled_names(
            pd.Series(receptors.names, dtype=object), known, fitted.decisions
        )
        locations = given.where(given.isin(known))
        named = locations.notna().to_numpy()
        _require_names_to_fit_places(fitted, receptors)
        spot_of = np.vstack([spots, [np.nan, np.nan]])
        unplaced = np.isnan(points) & np.isnan(receptors.distances)[:, None]
        points = np.where(unplaced, spot_of[pd.Index(names).get_indexer(given)], points)
        nearest, gaps = nearest_to(points, spots)
        at_a_monitor = (gaps <= policy.SAME_SPOT) & (not fitted.scale.location)
        monitored = np.select([named | at_a_monitor, gaps <= NEARBY], ["yes", "nearby"], "no")
        asked = np.where(at_a_monitor[:, None], spot_of[nearest], points)
        bands = recorded_bands(fitted.records, locations)
        level = np.zeros(len(points))
        return cls(fitted, receptors, points, locations, asked, monitored, bands, settings, level)

    @property
    def readings(self) -> Ints:
        """How many the records have at each."""
        fitted = self.fitted
        if fitted.records is None:
            return np.zeros(len(self.points), dtype=int)
        if fitted.scale.location:
            counts = fitted.records.X[fitted.scale.location].value_counts()
            return counts.reindex(self.locations, fill_value=0).to_numpy()
        monitors = fitted.scale.points(fitted.records.X, "monitor")
        return (cdist(self.spots, monitors) <= policy.SAME_SPOT).sum(axis=1)

    def distances_from(self, shots: Floats) -> Floats:
        """Shots × receptors, in the records' unit. Without coordinates, as the file gives them."""
        metres = np.hypot(np.linalg.norm(shots[:, None] - self.points, axis=2), self.rises)
        spans = metres / self.fitted.scale.metres_per_distance
        return np.where(np.isnan(spans), self.receptors.distances, spans)

    def grounds(self, shots: Floats, distances: Floats, confidence: float) -> Grounds:
        """For shots at about these places and distances. A receptor with no limit has none."""
        limited = np.array([bool(limit.clauses) for limit in self.receptors.limits])
        own: Ints = np.flatnonzero(limited)
        unknown = np.flatnonzero(limited & (self.monitored != "yes"))
        rows = _rows_at(self.fitted, self.locations.to_numpy()[own], self.spots[own])
        own, rows = self._with_neighbours(own, rows)
        placed = rows.notna().any(axis=1).to_numpy() | (not _places(self.fitted)[0])
        if not len(unknown) or not _places(self.fitted)[0]:
            return Grounds(rows, own, placed)
        worst, with_shot = _worst_places(self.fitted, shots, distances[:, unknown], confidence)
        # A row that says nothing of its place is tried at many, which `worst` has done already.
        rows, own, placed = rows[placed], own[placed], placed[placed]
        each = np.tile(np.arange(len(worst)), len(unknown))
        return Grounds(
            pd.concat([rows, worst.iloc[each]], ignore_index=True),
            np.concatenate([own, np.repeat(unknown, len(worst))]),
            np.concatenate([placed, with_shot[each]]),
        )

    def _with_neighbours(self, own: Ints, rows: pd.DataFrame) -> tuple[Ints, pd.DataFrame]:
        """A receptor that is only near a monitor may stand on the same ground, or on other."""
        names, spots = _places(self.fitted)
        near = own[self.monitored[own] == "nearby"]
        places = nearest_to(self.points[near], spots)[0]
        theirs = _rows_at(self.fitted, np.array(names, dtype=object)[places], spots[places])
        return np.append(own, near), pd.concat([rows, theirs], ignore_index=True)


def _require_names_to_fit_places(fitted: Fitted, receptors: Receptors) -> None:
    """A mistyped coordinate gives a wrong distance, and a wrong name another house's ground."""
    scale = fitted.scale
    if fitted.records is None or not scale.location:
        return
    monitors = scale.points(fitted.records.X, "monitor")
    rows_of = fitted.records.X.groupby(scale.location).indices
    for name, point in zip(receptors.names, receptors.points, strict=True):
        if name not in rows_of:
            continue
        (gap,) = nearest_to(point[None], monitors[rows_of[name]])[1]
        if NEARBY < gap < np.inf:
            raise InputError(
                f"{name} is {gap:,.0f} m from where the records have its monitor. Check its "
                "coordinates, and that the easting comes first. If it is another place, give it "
                "another name."
            )


def _places(fitted: Fitted) -> tuple[list[str], Floats]:
    """The monitored locations, and where each was last monitored, in metres."""
    if not isinstance(fitted.model, SiteModel):
        return [], np.empty((0, 2))
    places = fitted.model.places
    spots = places.spots + places.origin
    if fitted.records is not None and fitted.scale.location and np.isfinite(spots).any():
        X = fitted.records.X.iloc[np.argsort(fitted.records.order)]
        latest = pd.DataFrame(fitted.scale.points(X, "monitor"), X[fitted.scale.location])
        spots = latest.groupby(level=0).last().loc[places.names].to_numpy()
    return places.names, spots


def _rows_at(fitted: Fitted, names: np.ndarray, spots: Floats) -> pd.DataFrame:
    scale = fitted.scale
    named = {scale.location: names} if scale.location else {}
    rows = scale.placed(pd.DataFrame(named, range(len(spots))), "monitor", spots)
    return as_inputs(rows, scale.schema, [])


def _worst_places(
    fitted: Fitted, shots: Floats, distances: Floats, confidence: float
) -> tuple[pd.DataFrame, Bools]:
    """The locations that read highest at some such distance, for these shots or for any shot."""
    scale, laws = fitted.scale, site_of(fitted).laws
    names, spots = _places(fitted)
    # The last is nowhere in particular, and so is the worst if new ground might be louder still.
    anywhere = np.array([*names, np.nan], dtype=object), np.vstack([spots, [np.nan, np.nan]])
    places = _rows_at(fitted, *anywhere)
    reaches = np.unique(np.log(np.geomspace(distances.min(), distances.max(), _PROBED_DISTANCES)))
    repeated = places.iloc[np.tile(np.arange(len(places)), len(reaches))]
    sizes = np.full(len(repeated), (laws.least[1] + laws.most[1]) / 2)
    probes = scale.moved(repeated, np.column_stack([np.repeat(reaches, len(places)), sizes]))
    known = shots[np.isfinite(shots).all(axis=1) & bool(scale.coordinates("shot"))]
    worst, is_anywhere = set(), probes.index.to_numpy() == len(names)
    for shot in [np.full(2, np.nan), *known]:
        told = np.where(is_anywhere[:, None], np.nan, shot)
        rows = scale.placed(probes, "shot", told)
        bounds = fitted.bound.levels(rows, np.array([confidence]))[1].reshape(len(reaches), -1)
        bounds[:, -1] -= _TIE if np.isnan(shot[0]) else np.inf
        worst |= {(place, np.isfinite(shot[0])) for place in bounds.argmax(axis=1).tolist()}
    chosen, with_shot = map(np.array, zip(*sorted(worst), strict=True))
    return places.iloc[chosen], with_shot
