"""A model with its upper bound, handing over to the site law where the data ends."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from studies.blasting.lattice import NODES_INSIDE, Lattice
from studies.blasting.laws import SiteLaws
from studies.blasting.locations import Locations
from studies.blasting.readings import Logs
from studies.questions.rows import with_derived
from studies.records.model import Records
from wrf.data.arrays import Bools, Floats
from wrf.uncertainty.conformal import ConformalBound, out_of_group_predictions
from wrf.uncertainty.domain import FARTHEST, Domain

# Handovers to the site law begin and end at these novelties (1 is the edge of the data) and
# overshoots (in logs). The law's bound is in force before the edge. A plain forest's prediction
# gives way right after it; a model that starts from the laws is trusted a little farther.
_BOUND_HANDOVER = (0.75, 0.9)
_FLAT_HANDOVER = (1.0, 1.5), (0.0, 0.1)
_TRENDING_HANDOVER = (2.0, FARTHEST), (0.25, 0.6)
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Site:
    """What is known of a site without any model."""

    logs: Logs
    laws: SiteLaws
    locations: Locations
    domain: Domain
    """Of distance and charge."""
    nearest_scaled: float
    """The least log scaled distance on record."""

    @classmethod
    def fit(cls, records: Records, scaling: float) -> Self:
        logs = Logs(records.schema)
        shots, levels = logs.shots(records.X), logs.level(records.y)
        laws = SiteLaws.fit(shots, levels, records.groups, scaling)
        return cls(
            logs,
            laws,
            Locations.fit(logs, records.X, levels - laws.chosen.median(shots)),
            Domain.fit(records.X[[logs.distance, logs.charge]], records.groups),
            float((shots @ laws.scaled.terms).min()),
        )

    @property
    def lattice(self) -> Lattice:
        return Lattice.around(self.laws.least, self.laws.most)

    def scaled(self, shots: Floats) -> Floats:
        return (shots @ self.laws.scaled.terms)[:, 0]

    def novelty(self, rows: pd.DataFrame) -> Floats:
        return self.domain.novelty(rows[[self.logs.distance, self.logs.charge]])

    def overshoot(self, shots: Floats) -> Floats:
        """How far, in logs, shots lie past the recorded distances, charges or scaled distances."""
        past = np.maximum(self.laws.least - shots, shots - self.laws.most).max(axis=1)
        return np.maximum(past, self.nearest_scaled - self.scaled(shots))


@dataclass(frozen=True)
class BoundedModel:
    """Its methods take rows that are indexed from 0, and return logarithms."""

    site: Site
    model: Any
    columns: list[str]
    conformal: ConformalBound
    domain: Domain

    @classmethod
    def calibrate(
        cls, site: Site, records: Records, model: Any, columns: list[str], seed: int
    ) -> Self:
        X, groups, logs = records.X[columns], records.groups, site.logs
        unseen = out_of_group_predictions(model, X, records.y, groups, seed)
        errors = logs.level(records.y) - logs.level(unseen)
        conformal = ConformalBound.calibrate(errors, site.scaled(logs.shots(X)), groups)
        return cls(site, model, columns, conformal, Domain.fit(X, groups))

    def predict(self, rows: pd.DataFrame) -> tuple[Floats, Bools]:
        """The expected levels, and which rows are outside the data."""
        site = self.site
        placed = site.locations.spread_over_worst(rows)
        shots = site.logs.shots(placed)
        by_law = site.laws.chosen.median(shots) + site.locations.of(placed)
        overshoot = site.overshoot(shots)
        trending = getattr(self.model, "trends", None)
        novelties, overshoots = _TRENDING_HANDOVER if trending else _FLAT_HANDOVER
        handed_over = np.maximum(
            np.interp(site.novelty(placed), novelties, (0, 1)),
            np.interp(overshoot, overshoots, (0, 1)),
        )
        levels = (1 - handed_over) * self._extended(placed) + handed_over * by_law
        outside = (self._novelty(placed) > 1) | (overshoot > _ROUNDING)
        return (
            pd.Series(levels).groupby(placed.index).max().to_numpy(),
            pd.Series(outside).groupby(placed.index).all().to_numpy(),
        )

    def upper(self, rows: pd.DataFrame, confidences: Floats, widening: float | None) -> Floats:
        """Rows × confidences, interpolated between the nodes of the lattice."""
        logs = self.site.logs
        nodes, weights = self.site.lattice.corners(logs.shots(rows))
        corners = pd.concat([logs.moved(rows[self.columns], shots) for shots in nodes])
        distinct, positions = _distinct(corners)
        bounds = self.upper_at_nodes(distinct, confidences, widening)[positions]
        return np.einsum("cr,crk->rk", weights, bounds.reshape(4, len(rows), len(confidences)))

    def upper_at_nodes(
        self, rows: pd.DataFrame, confidences: Floats, widening: float | None
    ) -> Floats:
        """With a `widening`, no bound is under the site law's plus that."""
        site = self.site
        placed = site.locations.spread_over_worst(rows)
        shots = site.logs.shots(placed)
        by_model = self._extended(placed)[:, None]
        by_model = by_model + self.conformal.margins(site.scaled(shots), confidences)
        offsets = np.maximum(site.locations.of(placed), 0)[:, None]
        by_law = site.laws.cautious_upper(shots, confidences) + offsets

        # Every cell that reaches past the records has the law's bound at all of its corners.
        cell = (site.laws.most - site.laws.least) / (NODES_INSIDE - 1)
        at_edge = (site.overshoot(shots) > _ROUNDING) | (
            site.scaled(shots) < site.nearest_scaled + cell @ np.abs(site.laws.scaled.terms[:, 0])
        )
        needs_law = at_edge[:, None] | (confidences > self.conformal.highest_confidence)
        share = np.interp(self._novelty(placed), _BOUND_HANDOVER, (0, 1))[:, None]
        bounds = by_model + np.maximum(share, needs_law) * np.maximum(by_law - by_model, 0)
        if widening is not None:
            bounds = np.maximum(bounds, site.laws.upper(shots, confidences) + offsets + widening)
        return pd.DataFrame(bounds).groupby(placed.index).max().to_numpy()

    def _novelty(self, rows: pd.DataFrame) -> Floats:
        novelty = self.site.novelty(rows)
        if len(self.columns) == 2:
            return novelty
        inputs = with_derived(rows[self.columns], self.site.logs.schema)
        return np.maximum(novelty, self.domain.novelty(inputs))

    def _extended(self, rows: pd.DataFrame) -> Floats:
        """The model within the recorded ranges, scaled distance too; past them, along the law."""
        logs, laws = self.site.logs, self.site.laws
        shots = logs.shots(rows)
        edge = np.clip(shots, laws.least, laws.most)
        edge[:, 0] += np.maximum(self.site.nearest_scaled - self.site.scaled(edge), 0)
        distinct, positions = _distinct(logs.moved(rows[self.columns], edge))
        levels = logs.level(self.model.predict(with_derived(distinct, logs.schema)))[positions]
        return levels + laws.chosen.median(shots) - laws.chosen.median(edge)


def _distinct(rows: pd.DataFrame) -> tuple[pd.DataFrame, Any]:
    """The rows without repeats, and where each of the originals is among them."""
    positions = rows.groupby(list(rows), dropna=False, sort=False).ngroup().to_numpy()
    first = np.unique(positions, return_index=True)[1]
    return rows.iloc[first].reset_index(drop=True), positions
