"""Blast models of format 1, converted as they are loaded.

They kept no records, so no site model can be fitted for them, but their estimators still predict.
Format 1 blended a conformal bound with the site laws' bounds on a grid of distances and charges.
The converted model takes the highest of those bounds on the same grid, so it is no less cautious.

A shot is a pair of log distance and log charge. A level is the target on the model's log scale.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.interpolate import RegularGridInterpolator

from studies.blasting.field import SiteLaw
from studies.blasting.law_equations import QuotedLine
from studies.blasting.model.laws import Law, SiteLaws
from studies.blasting.predictor import BlastPredictor
from studies.blasting.site import Site
from studies.blasting.upper_bound import BoundFunction
from studies.findings import Finding, caution
from studies.records.planned import with_derived
from studies.spec.provenance import UNRECORDED
from wrf.errors import InputError
from wrf.saving.tags import State
from wrf.typing import Floats, Regressor

_MIN_BLASTS = 5
"""Format 1 had no prior, so it needs this many blasts for a bound."""
_NODES_INSIDE = 40
"""The number of nodes that each axis of format 1's grid has within the recorded range."""
_STEPS_BEYOND = np.array([1e-6, *np.geomspace(0.05, 12, 12)])
"""How far the other nodes lie beyond each end of that range, in logs."""
_WORST_LOCATIONS = 8
"""A row with no known location gets the highest level among this many top-reading locations."""


def site_law(state: State) -> SiteLaw | State:
    """Convert a law that was logged to MLflow to today's estimator.

    A `refined` law was part of a predictor. It stays a dictionary, which `_Converted` evaluates.
    """
    if state["refined"]:
        return state
    law = SiteLaw(state["schema"], state["scaling"])
    law.terms_, law.line_, law.mean_shift_ = state["terms_"], state["line_"], state["mean_shift_"]
    return law


def predictor(state: State) -> BlastPredictor:
    old_site, with_design, without_design = state["site"], state["full"], state["plain"]
    scale, laws, offsets = old_site["logs"], old_site["laws"], old_site["locations"]["offsets"]
    design = [name for name in scale.design if name in with_design["columns"]]
    site = _SiteWithoutPrior(
        scale,
        laws,
        old_site["domain"],
        old_site["nearest_scaled"],
        locations=sorted(offsets),
        design=[name for name in design if name not in state["sparse"]],
        design_domain=with_design["domain"] if design else None,
        domain_columns=with_design["columns"],
        contradiction=_refusal(laws),
    )
    model = _Converted(site, without_design, with_design, offsets, state["drift"])
    line = QuotedLine.of(scale, laws.chosen, laws.chosen.margin)
    return BlastPredictor(scale, model, line, site, UNRECORDED)


class _SiteWithoutPrior(Site):
    @property
    def highest_confidence(self) -> float:
        if self.laws.blasts < _MIN_BLASTS:
            raise InputError(
                f"A model of an earlier release needs {_MIN_BLASTS} blasts for a bound, and this "
                "one has fewer. Run the study again."
            )
        return 1 - 1 / (5 * self.laws.blasts)


def _refusal(laws: SiteLaws) -> str | None:
    """Why the model cannot give a charge, if it cannot. It has no prior to make up for few rows."""
    if laws.blasts < _MIN_BLASTS or not laws.varied[1]:
        return "there are too few blasts, or charges, for a model of an earlier release"
    is_general_plausible = laws.general.signs[0] < 0 < laws.general.line.coefficients[2]
    if laws.attenuates and (is_general_plausible or not laws.general_is_better):
        return None
    return "the readings do not clearly follow scaled distance"


@dataclass(frozen=True)
class _Converted:
    """A model of format 1, with the methods that questions call on today's site model."""

    site: Site
    without_design: State
    """An estimator with its columns and conformal bound, for rows that give no blast design."""
    with_design: State
    """The same for rows that give design inputs, such as burden."""
    offsets: dict[str, float]
    """How far each location reads above the site law, in logs, the highest first."""
    drift: State | None
    """The widening of the bound, if the latest blasts read high."""

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        """Each row's expected level, and its bounds, interpolated bilinearly on the grid."""
        scale, bounds = self.site.scale, np.zeros((len(rows), len(confidences)))
        distances, charges = map(_neighbours, self.breaks(rows), scale.shots(rows).T)
        for (distance, distance_weight), (charge, charge_weight) in product(distances, charges):
            if (weights := (distance_weight * charge_weight)[:, None]).any():
                corner = scale.moved(rows, np.column_stack([distance, charge]))
                bounds += weights * self._at_worst_location(corner, confidences)[:, 1:]
        return self._at_worst_location(rows, np.empty(0))[:, 0], bounds

    def bound_for(self, row: pd.DataFrame, confidence: float) -> BoundFunction:
        """At each node, the highest bound of any shot that is as far or farther, and no larger."""
        axes = self.breaks(row)
        nodes = np.dstack(np.meshgrid(*axes, indexing="ij")).reshape(-1, 2)
        rows = self.site.scale.moved(row.iloc[[0] * len(nodes)], nodes).reset_index(drop=True)
        bounds = self._at_worst_location(rows, np.array([confidence]))[:, 1]
        bounds = bounds.reshape(len(axes[0]), -1)
        highest = np.maximum.accumulate(np.maximum.accumulate(bounds, axis=1)[::-1])[::-1]
        return RegularGridInterpolator(axes, highest, bounds_error=False, fill_value=None)

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        """The grid's log distances and log charges."""
        distances, charges = map(_axis, self.site.laws.least, self.site.laws.most)
        return distances, charges

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """Each row's bound, split into the expected level and the allowance for scatter."""
        expected, bounds = self.levels(rows, np.array([confidence]))
        return pd.DataFrame({"law": expected, "scatter": bounds[:, 0] - expected})

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        highest = np.floor(self.without_design["conformal"].highest_confidence * 1e4) / 1e4
        notes = [
            f"{self.site.laws.blasts} blasts are too few to check a confidence above "
            f"{highest:g} against the model's own errors. The bound is at least the "
            "site law's, which assumes lognormal scatter."
        ]
        location = self.site.scale.location
        if len(self.offsets) > 1 and not rows[location].isin(list(self.offsets)).all():
            notes.append("Where no monitored location is named, the answer is for the worst.")
        if drift := self.drift:
            notes.append(
                f"{drift['exceeded']} of the latest {drift['readings']} readings exceed the 95% "
                "bound of a law fitted on the earlier blasts. Answers therefore use no less than "
                f"{np.exp(drift['widening']):.2f} × the site law's bound. Look for a change in the "
                "ground, the design or the monitoring."
            )
        return list(map(caution, notes))

    def _at_worst_location(self, rows: pd.DataFrame, confidences: Floats) -> Floats:
        """Rows × (the expected level, then the bounds). An unknown location gets the highest."""
        scale, offsets = self.site.scale, np.zeros(len(rows))
        if scale.location and self.offsets:
            is_known = rows[scale.location].isin(list(self.offsets))
            loudest = list(self.offsets)[:_WORST_LOCATIONS]
            copies = [rows[~is_known].assign(**{scale.location: name}) for name in loudest]
            rows = pd.concat([rows[is_known], *copies])
            offsets = rows[scale.location].map(self.offsets).to_numpy(dtype=float)
        has_design = rows[scale.design].notna().to_numpy(dtype=bool).any(axis=1)
        levels = np.empty((len(rows), 1 + len(confidences)))
        for estimator, part in [(self.with_design, has_design), (self.without_design, ~has_design)]:
            if part.any():
                levels[part] = self._levels_from(estimator, rows[part], offsets[part], confidences)
        return pd.DataFrame(levels).groupby(rows.index).max().to_numpy(copy=True)

    def _levels_from(
        self, estimator: State, rows: pd.DataFrame, offsets: Floats, confidences: Floats
    ) -> Floats:
        """Levels from the estimator within the recorded ranges, and from the site law beyond."""
        scale, laws = self.site.scale, self.site.laws
        shots = scale.shots(rows)
        nearest_recorded = shots.clip(laws.least, laws.most)
        scaled_distances = (nearest_recorded @ laws.scaled.terms)[:, 0]
        nearest_recorded[:, 0] += np.maximum(self.site.nearest_scaled - scaled_distances, 0)
        inputs = scale.moved(rows[estimator["columns"]], nearest_recorded)
        inputs = with_derived(inputs, scale.schema)
        expected = self._estimate(estimator["model"], inputs, offsets)
        expected += laws.chosen.median(shots) - laws.chosen.median(nearest_recorded)
        margins = estimator["conformal"].margins((shots @ laws.scaled.terms)[:, 0], confidences)
        usable_laws = [laws.scaled, laws.general] if laws.general_is_sound else [laws.scaled]
        by_law = [_law_bound(laws, law, shots, confidences) for law in usable_laws]
        widening = self.drift["widening"] if self.drift else 0
        law_bounds = np.max(by_law, axis=0) + np.maximum(offsets, 0)[:, None] + widening
        return np.column_stack([expected, np.maximum(expected[:, None] + margins, law_bounds)])

    def _estimate(self, model: Regressor, inputs: pd.DataFrame, offsets: Floats) -> Floats:
        scale = self.site.scale
        if not isinstance(model, dict):
            return scale.level(model.predict(inputs))
        terms = scale.shots(inputs) @ model["terms_"]
        if model["bends_"]:
            terms = np.column_stack([terms, terms[:, 0] ** 2])
        return model["line_"].predict(terms) + offsets + model["mean_shift_"]


def _law_bound(laws: SiteLaws, law: Law, shots: Floats, confidences: Floats) -> Floats:
    """The law's bound. It does not rise past the largest distance or least charge on record."""
    edge = np.clip(shots, [-np.inf, laws.least[1]], [laws.most[0], np.inf])
    return np.minimum(*(law.line.upper(at @ law.terms, confidences) for at in (shots, edge)))


def _axis(low: float, high: float) -> Floats:
    inside = np.linspace(low, high, _NODES_INSIDE if high - low > 1e-9 else 1)
    return np.concatenate([low - _STEPS_BEYOND[::-1], inside, high + _STEPS_BEYOND])


def _neighbours(axis: Floats, values: Floats) -> list[tuple[Floats, Floats]]:
    """The nodes below and above each value, with their weights in linear interpolation."""
    above = np.clip(np.searchsorted(axis, values), 1, len(axis) - 1)
    share = (values - axis[above - 1]) / (axis[above] - axis[above - 1])
    return [(axis[above - 1], 1 - share), (axis[above], share)]
