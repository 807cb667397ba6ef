"""Blast models of format 1, converted as they are loaded.

They kept no records, so no site model can be fitted for them, but their estimators still predict.
Format 1 blended a conformal bound with the site laws' bounds on a grid of distances and charges.
The converted model takes the highest of those bounds on the same grid, so it is no less cautious.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
from scipy.interpolate import RegularGridInterpolator

from studies.blasting.field import SiteLaw
from studies.blasting.law_equations import QuotedLine
from studies.blasting.model.laws import Law, SiteLaws
from studies.blasting.policy import FEWEST_WITHOUT_PRIOR
from studies.blasting.predictor import BlastPredictor
from studies.blasting.site import Site
from studies.blasting.upper_bound import Bound
from studies.findings import Finding, caution
from studies.records.planned import with_derived
from studies.spec.provenance import UNRECORDED
from wrf.saving.tags import State
from wrf.typing import Floats, Regressor

# The grid of format 1: its nodes within the recorded range, and their distances beyond it, in logs.
_NODES_INSIDE = 40
_STEPS_BEYOND = np.array([1e-6, *np.geomspace(0.05, 12, 12)])
_WORST_LOCATIONS = 8
"""A row with no known location gets the highest level among this many of the loudest."""


def site_law(state: State) -> SiteLaw | State:
    """A logged law becomes today's estimator. A law inside a model for use stays a dictionary."""
    if state["refined"]:
        return state
    law = SiteLaw(state["schema"], state["scaling"])
    law.terms_, law.line_, law.mean_shift_ = state["terms_"], state["line_"], state["mean_shift_"]
    return law


def predictor(state: State) -> BlastPredictor:
    old, full, plain = state["site"], state["full"], state["plain"]
    scale, laws, offsets = old["logs"], old["laws"], old["locations"]["offsets"]
    design = [name for name in scale.design if name in full["columns"]]
    site = Site(
        scale,
        laws,
        old["domain"],
        old["nearest_scaled"],
        locations=sorted(offsets),
        design=[name for name in design if name not in state["sparse"]],
        design_domain=full["domain"] if design else None,
        domain_columns=full["columns"],
        contradiction=_refusal(laws),
        has_prior=False,
    )
    model = _Converted(site, plain, full, offsets, state["drift"])
    line = QuotedLine.of(scale, laws.chosen, laws.chosen.margin)
    return BlastPredictor(scale, model, line, site, UNRECORDED)


def _refusal(laws: SiteLaws) -> str | None:
    """Why the model cannot give a charge, if it cannot. It has no prior to make up for few rows."""
    if laws.blasts < FEWEST_WITHOUT_PRIOR or not laws.varied[1]:
        return "there are too few blasts, or charges, for a model of an earlier release"
    rises = not laws.general_is_better or laws.general.line.coefficients[2] > 0
    falls = laws.attenuates and (not laws.general_is_better or laws.general.signs[0] < 0)
    return None if rises and falls else "the readings do not clearly follow scaled distance"


@dataclass(frozen=True)
class _Converted:
    """A model of format 1, with the methods that questions call on today's site model."""

    site: Site
    plain: State
    full: State
    """An estimator with its columns and conformal bound. Only `full` uses the blast's design."""
    offsets: dict[str, float]
    """How far each location reads above the site law, in logs, the loudest first."""
    drift: State | None
    """The widening of the bound, if the latest blasts read high."""

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        scale, bounds = self.site.scale, np.zeros((len(rows), len(confidences)))
        distances, charges = map(_neighbours, self.breaks(rows), scale.shots(rows).T)
        for (distance, across), (charge, along) in product(distances, charges):
            if (shares := (across * along)[:, None]).any():
                corner = scale.moved(rows, np.column_stack([distance, charge]))
                bounds += shares * self._at_loudest(corner, confidences)[:, 1:]
        return self._at_loudest(rows, np.empty(0))[:, 0], bounds

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        """At each node, the highest bound of any shot that is as far or farther, and no larger."""
        axes = self.breaks(row)
        nodes = np.dstack(np.meshgrid(*axes, indexing="ij")).reshape(-1, 2)
        rows = self.site.scale.moved(row.iloc[[0] * len(nodes)], nodes).reset_index(drop=True)
        bounds = self._at_loudest(rows, np.array([confidence]))[:, 1].reshape(len(axes[0]), -1)
        highest = np.maximum.accumulate(np.maximum.accumulate(bounds, axis=1)[::-1])[::-1]
        return RegularGridInterpolator(axes, highest, bounds_error=False, fill_value=None)

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        distances, charges = map(_axis, self.site.laws.least, self.site.laws.most)
        return distances, charges

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        expected, bounds = self.levels(rows, np.array([confidence]))
        return pd.DataFrame({"law": expected, "scatter": bounds[:, 0] - expected})

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        checked = np.floor(self.plain["conformal"].highest_confidence * 1e4) / 1e4
        notes = [
            f"{self.site.laws.blasts} blasts are too few to check a confidence above {checked:g} "
            "against the model's own errors. The bound is at least the site law's, which assumes "
            "lognormal scatter."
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

    def _at_loudest(self, rows: pd.DataFrame, confidences: Floats) -> Floats:
        """Rows × (the expected level, then the bounds). Unknown locations count as loudest."""
        scale, offsets = self.site.scale, np.zeros(len(rows))
        if scale.location and self.offsets:
            known, worst = rows[scale.location].isin(list(self.offsets)), list(self.offsets)
            copies = [rows[~known].assign(**{scale.location: n}) for n in worst[:_WORST_LOCATIONS]]
            rows = pd.concat([rows[known], *copies])
            offsets = rows[scale.location].map(self.offsets).to_numpy(dtype=float)
        designed = rows[scale.design].notna().to_numpy(dtype=bool).any(axis=1)
        levels = np.empty((len(rows), 1 + len(confidences)))
        for part, chosen in ((self.full, designed), (self.plain, ~designed)):
            if chosen.any():
                levels[chosen] = self._levels_from(part, rows[chosen], offsets[chosen], confidences)
        return pd.DataFrame(levels).groupby(rows.index).max().to_numpy(copy=True)

    def _levels_from(
        self, part: State, rows: pd.DataFrame, offsets: Floats, confidences: Floats
    ) -> Floats:
        """Levels from the estimator within the recorded ranges, and from the site law beyond."""
        scale, laws = self.site.scale, self.site.laws
        shots = scale.shots(rows)
        edge = shots.clip(laws.least, laws.most)
        edge[:, 0] += np.maximum(self.site.nearest_scaled - (edge @ laws.scaled.terms)[:, 0], 0)
        inputs = with_derived(scale.moved(rows[part["columns"]], edge), scale.schema)
        expected = self._estimate(part["model"], inputs, offsets)
        expected += laws.chosen.median(shots) - laws.chosen.median(edge)
        margins = part["conformal"].margins((shots @ laws.scaled.terms)[:, 0], confidences)
        sound = [laws.scaled, laws.general] if laws.general_is_sound else [laws.scaled]
        by_law = np.max([_law_bound(laws, law, shots, confidences) for law in sound], axis=0)
        by_law += np.maximum(offsets, 0)[:, None] + (self.drift["widening"] if self.drift else 0)
        return np.column_stack([expected, np.maximum(expected[:, None] + margins, by_law)])

    def _estimate(self, model: Regressor, inputs: pd.DataFrame, offsets: Floats) -> Floats:
        scale = self.site.scale
        if not isinstance(model, dict):
            return scale.level(model.predict(inputs))
        terms = scale.shots(inputs) @ model["terms_"]
        if model["bends_"]:
            terms = np.column_stack([terms, terms[:, 0] ** 2])
        return model["line_"].predict(terms) + offsets + model["mean_shift_"]


def _law_bound(laws: SiteLaws, law: Law, shots: Floats, confidences: Floats) -> Floats:
    """A shot farther off or smaller than any on record is no worse than one at their edge."""
    edge = np.clip(shots, [-np.inf, laws.least[1]], [laws.most[0], np.inf])
    return np.minimum(*(law.line.upper(at @ law.terms, confidences) for at in (shots, edge)))


def _axis(low: float, high: float) -> Floats:
    inside = np.linspace(low, high, _NODES_INSIDE if high - low > 1e-9 else 1)
    return np.concatenate([low - _STEPS_BEYOND[::-1], inside, high + _STEPS_BEYOND])


def _neighbours(axis: Floats, values: Floats) -> list[tuple[Floats, Floats]]:
    """The nodes below and above each value, with their shares in it."""
    above = np.clip(np.searchsorted(axis, values), 1, len(axis) - 1)
    share = (values - axis[above - 1]) / (axis[above] - axis[above - 1])
    return [(axis[above - 1], 1 - share), (axis[above], share)]
