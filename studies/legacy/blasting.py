"""Blast models of format 1, converted as they are loaded.

They kept no records, so no site model can be fitted for them, but their estimators still predict.
Format 1 blended a conformal bound with the site laws' bounds on a grid of distances and charges.
The converted model takes the highest of those bounds on the same grid, so it is no less cautious.

A shot is a pair of log distance and log charge. A level is a reading on the model's log scale,
`scale`. A state is an object's stored attributes. `laws.least` and `laws.most` hold the minima and
maxima of the recorded shots. `laws.scaled` is the scaled-distance law, and in `laws.general`
distance and charge each have a free exponent.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.interpolate import RegularGridInterpolator

from studies.blasting.field import SiteLawRegressor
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
_WORST_LOCATION_COUNT = 8
"""A row at no recorded location is tried at this many of the locations that read highest."""


def site_law(state: State) -> SiteLawRegressor | State:
    """Convert a law that was logged to MLflow to today's estimator.

    A law stored as `refined` was inside a predictor. It stays a dictionary, which
    `_ConvertedModel._estimate` evaluates.
    """
    if state["refined"]:
        return state
    law = SiteLawRegressor(state["schema"], state["scaling"])
    law.terms_, law.line_, law.mean_shift_ = state["terms_"], state["line_"], state["mean_shift_"]
    return law


def predictor(state: State) -> BlastPredictor:
    old_site = state["site"]
    with_design, without_design = state["full"], state["plain"]  # see `_ConvertedModel`
    scale, laws = old_site["logs"], old_site["laws"]
    offsets = old_site["locations"]["offsets"]
    design_inputs = [name for name in scale.design if name in with_design["columns"]]
    often_missing_inputs = state["sparse"]
    site = _SiteWithoutPrior(
        scale,
        laws,
        old_site["domain"],
        old_site["nearest_scaled"],
        locations=sorted(offsets),
        design=[name for name in design_inputs if name not in often_missing_inputs],
        design_domain=with_design["domain"] if design_inputs else None,
        domain_columns=with_design["columns"],
        contradiction=_why_no_charge(laws),
    )
    model = _ConvertedModel(site, without_design, with_design, offsets, state["drift"])
    quoted_line = QuotedLine.of(scale, laws.chosen, laws.chosen.margin)
    return BlastPredictor(scale, model, quoted_line, site, UNRECORDED)


class _SiteWithoutPrior(Site):
    """A site of format 1, whose number of blasts limits the confidence of its bounds."""

    @property
    def highest_confidence(self) -> float:
        if self.laws.blasts < _MIN_BLASTS:
            raise InputError(
                f"A model of an earlier release needs {_MIN_BLASTS} blasts for a bound, and this "
                "one has fewer. Run the study again."
            )
        return 1 - 1 / (5 * self.laws.blasts)  # as in format 1: 0.96 for 5 blasts, 0.99 for 20


def _why_no_charge(laws: SiteLaws) -> str | None:
    """Why the model cannot give a charge, if it cannot. It has no prior to make up for few rows."""
    _, charge_varied = laws.varied
    if laws.blasts < _MIN_BLASTS or not charge_varied:
        return "there are too few blasts, or charges, for a model of an earlier release"
    _, _, charge_exponent = laws.general.line.coefficients
    falls_with_distance = laws.general.signs[0] < 0
    is_general_plausible = falls_with_distance and charge_exponent > 0
    if laws.attenuates and (is_general_plausible or not laws.general_is_better):
        return None
    return "the readings do not clearly follow scaled distance"


@dataclass(frozen=True)
class _ConvertedModel:
    """A model of format 1, with the same methods as today's site model."""

    site: Site
    without_design: State
    """An estimator with its columns and conformal bound, for rows that give no blast design."""
    with_design: State
    """The same for rows that give design inputs, such as burden."""
    offsets: dict[str, float]
    """How far each location reads above the site law, in logs, the highest first."""
    drift: State | None
    """The widening of the bound, if the latest blasts read high."""

    def expected_and_bounds(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        """Each row's expected level, and its bounds, interpolated bilinearly on the grid."""
        scale = self.site.scale
        bounds = np.zeros((len(rows), len(confidences)))
        cell_corners = product(
            *map(_neighbours, self.breaks(rows), scale.log_distance_and_charge(rows).T)
        )
        for (log_distance, distance_weight), (log_charge, charge_weight) in cell_corners:
            weights = (distance_weight * charge_weight)[:, None]
            if weights.any():
                corner_rows = scale.moved(rows, np.column_stack([log_distance, log_charge]))
                bounds += weights * self._at_worst_location(corner_rows, confidences)[:, 1:]
        return self._at_worst_location(rows, np.empty(0))[:, 0], bounds

    def bound_for(self, row: pd.DataFrame, confidence: float) -> BoundFunction:
        """The bound as a function of shots. Each node of the grid gets the highest bound of the
        nodes that are at least as far and have no more charge."""
        axes = self.breaks(row)
        nodes = np.dstack(np.meshgrid(*axes, indexing="ij")).reshape(-1, 2)
        rows = self.site.scale.moved(row.iloc[[0] * len(nodes)], nodes).reset_index(drop=True)
        bounds = self._at_worst_location(rows, np.array([confidence]))[:, 1]
        bounds = bounds.reshape(len(axes[0]), -1)
        highest = np.maximum.accumulate(np.maximum.accumulate(bounds, axis=1)[::-1])[::-1]
        return RegularGridInterpolator(axes, highest, bounds_error=False, fill_value=None)

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        """The grid's log distances and log charges."""
        log_distances, log_charges = map(_grid_axis, self.site.laws.least, self.site.laws.most)
        return log_distances, log_charges

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """Each row's bound, split into the expected level and the allowance for scatter."""
        expected, bounds = self.expected_and_bounds(rows, np.array([confidence]))
        return pd.DataFrame({"law": expected, "scatter": bounds[:, 0] - expected})

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        conformal = self.without_design["conformal"]
        confidence_limit = np.floor(conformal.highest_confidence * 1e4) / 1e4  # to four decimals
        notes = [
            f"{self.site.laws.blasts} blasts are too few to check a confidence above "
            f"{confidence_limit:g} against the model's own errors. The bound is at least the "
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
        """Rows × (the expected level, then the bounds). A row at no recorded location gets
        the highest values of the worst locations."""
        scale, offsets = self.site.scale, np.zeros(len(rows))
        if scale.location and self.offsets:
            is_recorded = rows[scale.location].isin(list(self.offsets))
            worst_locations = list(self.offsets)[:_WORST_LOCATION_COUNT]
            copies = [
                rows[~is_recorded].assign(**{scale.location: name}) for name in worst_locations
            ]
            rows = pd.concat([rows[is_recorded], *copies])
            offsets = rows[scale.location].map(self.offsets).to_numpy(dtype=float)
        has_design = rows[scale.design].notna().to_numpy(dtype=bool).any(axis=1)
        levels = np.empty((len(rows), 1 + len(confidences)))
        for estimator, mask in [(self.with_design, has_design), (self.without_design, ~has_design)]:
            if mask.any():
                levels[mask] = self._levels_from(estimator, rows[mask], offsets[mask], confidences)
        return pd.DataFrame(levels).groupby(rows.index).max().to_numpy(copy=True)

    def _levels_from(
        self, estimator: State, rows: pd.DataFrame, offsets: Floats, confidences: Floats
    ) -> Floats:
        """Rows × (the expected level, then the bounds).

        The estimator predicts at the nearest shot within the recorded ranges, and the site law
        extrapolates from there. A bound is the highest of the conformal one and the laws'.
        """
        scale, laws = self.site.scale, self.site.laws
        shots = scale.log_distance_and_charge(rows)
        shots_in_range = shots.clip(laws.least, laws.most)
        log_scaled_distances = (shots_in_range @ laws.scaled.terms)[:, 0]
        # Move each shot out to at least the least log scaled distance on record.
        shots_in_range[:, 0] += np.maximum(self.site.nearest_scaled - log_scaled_distances, 0)
        inputs = scale.moved(rows[estimator["columns"]], shots_in_range)
        inputs = with_derived(inputs, scale.schema)
        expected = self._estimate(estimator["model"], inputs, offsets)
        expected += laws.chosen.median(shots) - laws.chosen.median(shots_in_range)
        margins = estimator["conformal"].margins((shots @ laws.scaled.terms)[:, 0], confidences)
        usable_laws = [laws.scaled, laws.general] if laws.general_is_sound else [laws.scaled]
        bounds_by_law = [_law_bound(laws, law, shots, confidences) for law in usable_laws]
        widening = self.drift["widening"] if self.drift else 0
        law_bounds = np.max(bounds_by_law, axis=0) + np.maximum(offsets, 0)[:, None] + widening
        return np.column_stack([expected, np.maximum(expected[:, None] + margins, law_bounds)])

    def _estimate(self, model: Regressor, inputs: pd.DataFrame, offsets: Floats) -> Floats:
        """The expected levels from an estimator, or from a law that is stored as a dictionary."""
        scale = self.site.scale
        if not isinstance(model, dict):
            return scale.to_log(model.predict(inputs))
        terms = scale.log_distance_and_charge(inputs) @ model["terms_"]
        if model["bends_"]:  # the law is quadratic in its first term
            terms = np.column_stack([terms, terms[:, 0] ** 2])
        return model["line_"].predict(terms) + offsets + model["mean_shift_"]


def _law_bound(laws: SiteLaws, law: Law, shots: Floats, confidences: Floats) -> Floats:
    """The law's bound. It does not rise past the largest distance or least charge on record."""
    clipped_shots = np.clip(shots, [-np.inf, laws.least[1]], [laws.most[0], np.inf])
    bounds = law.line.upper(shots @ law.terms, confidences)
    return np.minimum(bounds, law.line.upper(clipped_shots @ law.terms, confidences))


def _grid_axis(low: float, high: float) -> Floats:
    inside = np.linspace(low, high, _NODES_INSIDE if high - low > 1e-9 else 1)
    return np.concatenate([low - _STEPS_BEYOND[::-1], inside, high + _STEPS_BEYOND])


def _neighbours(axis: Floats, values: Floats) -> list[tuple[Floats, Floats]]:
    """The nodes below and above each value, with their weights in linear interpolation."""
    upper_indices = np.clip(np.searchsorted(axis, values), 1, len(axis) - 1)
    lower, upper = axis[upper_indices - 1], axis[upper_indices]
    upper_weights = (values - lower) / (upper - lower)
    return [(lower, 1 - upper_weights), (upper, upper_weights)]
