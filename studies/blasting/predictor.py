"""The blast model for use: what will this blast read, how sure is that, how much may I load?"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from studies.blasting import cautions
from studies.blasting.answers import Charge, SafeDistance, rounded
from studies.blasting.bound import BoundedModel, Site
from studies.blasting.drift import Drift
from studies.blasting.lattice import Envelope
from studies.blasting.limits import Limit, read_limit
from studies.questions.amounts import Amount, read_amount
from studies.questions.rows import as_inputs
from studies.records.model import Records, Schema
from studies.spec.provenance import UNRECORDED, Provenance
from wrf.data.arrays import Bools, Floats
from wrf.errors import InputError

if TYPE_CHECKING:
    from studies.spec.section import Section

Design = Mapping[str, Any] | None
"""Values of other inputs: the location, the blast's whole design, or both."""

_SAFETY = 1e-9  # in logs, so that rounding never tips an answer over its limit


@dataclass(frozen=True)
class BlastPredictor:
    site: Site
    full: BoundedModel
    """For rows that give every input."""
    plain: BoundedModel
    """For rows that give only distance, charge and perhaps the location."""
    sparse: list[str]
    """Inputs that are often empty in the records, which a full design may leave out."""
    drift: Drift | None
    provenance: Provenance = UNRECORDED

    @property
    def schema(self) -> Schema:
        return self.site.logs.schema

    @property
    def design_columns(self) -> list[str]:
        """What a row must give, beside distance and charge, for the full model to be used."""
        spared = {*self.plain.columns, *self.schema.derived, *self.sparse}
        return [column for column in self.full.columns if column not in spared]

    def predict(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        *,
        limit: Amount | None = None,
        frequency: float | None = None,
    ) -> pd.DataFrame:
        """`prediction`, `upper` and `outside`; with a limit, also the verdict against it.

        Where the latest blasts read high, `upper_recent` is the wider bound that verdicts use.
        """
        cautions.require_bound(self.site, confidence)
        rows, logs = self._rows(X), self.site.logs
        levels, outside = np.empty(len(rows)), np.empty(len(rows), dtype=bool)
        for model, chosen in self._split(rows):
            levels[chosen], outside[chosen] = model.predict(rows[chosen].reset_index(drop=True))
        # Past the data only a law can answer, and this site may have none.
        blank = np.where(outside & (not self.site.laws.attenuates), np.nan, 0.0)
        asked = np.array([confidence])
        upper = logs.reading(self._upper(rows, asked, None)[:, 0] + blank)
        answer = pd.DataFrame({"prediction": logs.reading(levels + blank), "upper": upper})
        if self.drift:
            upper = logs.reading(self._upper(rows, asked, self._widening)[:, 0] + blank)
            answer["upper_recent"] = upper
        answer["outside"] = outside
        if limit is None and frequency is not None:
            raise InputError("A frequency needs a named limit to apply to.")
        if limit is not None:
            limits = read_limit(limit, self.schema, frequency).at(rows[logs.distance].to_numpy())
            answer["limit"] = limits
            answer["verdict"] = np.where(upper <= limits, "pass", "fail")
            answer["chance_of_exceeding"] = self._chance(rows, limits, confidence) + blank
        return answer.set_axis(X.index)

    def max_charge(
        self,
        distance: Amount,
        limit: Amount,
        confidence: float = 0.95,
        *,
        design: Design = None,
        frequency: float | None = None,
    ) -> Charge:
        """The largest charge per delay. `limit` may also name a standard."""
        (answer,) = self.max_charges(
            [distance], limit, confidence, design=design, frequency=frequency
        )
        if np.isnan(answer.max_charge):
            raise InputError(" ".join(answer.notes))
        return answer

    def max_charges(
        self,
        distances: Sequence[Amount],
        limit: Amount,
        confidence: float = 0.95,
        *,
        design: Design = None,
        frequency: float | None = None,
    ) -> list[Charge]:
        """`max_charge` at several distances. Where there is no answer it is NaN, with a note."""
        logs = self.site.logs
        limits = read_limit(limit, self.schema, frequency)
        at = np.array([read_amount(each, logs.distance, self.schema) for each in distances])
        envelopes, values = self._envelopes(confidence, design), limits.at(at)
        charges = np.array(
            [
                [_largest_charge(envelope, distance, logs.level(value)) for envelope in envelopes]
                for distance, value in zip(at, values, strict=True)
            ]
        ).reshape(-1, 2)
        rows = self._planned(at, np.nan_to_num(charges[:, 0], nan=1.0), design)
        outside = self._model_for(design).predict(rows)[1]
        shared = self.cautions(rows, confidence, limit=limit, frequency=frequency)
        answers = []
        for distance, value, (charge, by_law), beyond in zip(
            at.tolist(), values.tolist(), charges.tolist(), outside.tolist(), strict=True
        ):
            notes = cautions.on_answer(self.site, distance, charge, beyond) + shared
            notes += cautions.on_gap(self.site, self.drift, charge / by_law, beyond)
            answers.append(Charge(distance, value, confidence, charge, by_law, beyond, notes))
        return answers

    def charge_table(
        self,
        distances: Sequence[Amount],
        limit: Amount,
        confidence: float = 0.95,
        *,
        design: Design = None,
        frequency: float | None = None,
    ) -> pd.DataFrame:
        """`max_charges` as a table, without the notes."""
        answers = self.max_charges(distances, limit, confidence, design=design, frequency=frequency)
        return pd.DataFrame(answers).drop(columns=["confidence", "notes"])

    def safe_distance(
        self,
        charge: Amount,
        limit: Amount,
        confidence: float = 0.95,
        *,
        design: Design = None,
        frequency: float | None = None,
    ) -> SafeDistance:
        """The nearest distance beyond which a charge per delay meets the limit everywhere."""
        limits = read_limit(limit, self.schema, frequency)
        load = read_amount(charge, self.site.logs.charge, self.schema)
        distance, by_law = (
            self._nearest_distance(envelope, load, limits)
            for envelope in self._envelopes(confidence, design)
        )
        if np.isnan(distance):
            raise InputError(cautions.on_answer(self.site, distance, load, True)[0])
        rows = self._planned(np.array([distance]), np.array([load]), design)
        outside = bool(self._model_for(design).predict(rows)[1][0])
        notes = cautions.on_answer(self.site, distance, load, outside)
        share = (by_law / distance) ** (1 / self.site.laws.scaling)
        notes += cautions.on_gap(self.site, self.drift, share, outside)
        notes += self.cautions(rows, confidence, limit=limit, frequency=frequency)
        value = float(limits.at(np.array([distance]))[0])
        return SafeDistance(load, value, confidence, distance, by_law, outside, notes)

    def cautions(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        *,
        limit: Amount | None = None,
        frequency: float | None = None,
    ) -> list[str]:
        rows = self._rows(X)
        notes = [] if limit is None else read_limit(limit, self.schema, frequency).notes
        notes += cautions.on_site(self.site, confidence > self.plain.conformal.highest_confidence)
        notes += cautions.on_rows(self.site, rows, self.design_columns)
        return [*notes, str(self.drift)] if self.drift else notes

    def summary(self) -> list[str]:
        return cautions.summary(self.site, self.drift)

    def sections(self, records: Records) -> list[Section]:
        from studies.blasting.sections import sections  # Matplotlib would slow every question down.

        return sections(self, records)

    @property
    def _widening(self) -> float | None:
        return self.drift.widening if self.drift else None

    def _rows(self, X: pd.DataFrame) -> pd.DataFrame:
        shot = [self.site.logs.distance, self.site.logs.charge]
        rows = as_inputs(X, self.schema, shot)
        if (wrong := (rows[shot] <= 0).any(axis=1)).any():
            raise InputError(f"Row {wrong.argmax() + 1}: distance and charge must be above zero.")
        return rows

    def _split(self, rows: pd.DataFrame) -> list[tuple[BoundedModel, Bools]]:
        """Each model, with the rows that it answers."""
        complete = rows[self.design_columns].notna().all(axis=1).to_numpy()
        if optional := [column for column in self.sparse if not self.design_columns]:
            complete = rows[optional].notna().any(axis=1).to_numpy()
        pairs = [(self.full, complete), (self.plain, ~complete)]
        return [(model, chosen) for model, chosen in pairs if chosen.any()]

    def _upper(self, rows: pd.DataFrame, confidences: Floats, widening: float | None) -> Floats:
        bounds = np.empty((len(rows), len(confidences)))
        for model, chosen in self._split(rows):
            bounds[chosen] = model.upper(rows[chosen], confidences, widening)
        return bounds

    def _chance(self, rows: pd.DataFrame, limits: Floats, confidence: float) -> Floats:
        """One minus the confidence at which the bound meets the limit, as far as records tell."""
        farthest = ndtri(self.site.laws.highest_confidence)
        scores = np.union1d(np.linspace(-farthest, farthest, 15), ndtri(confidence))
        bounds = self._upper(rows, ndtr(scores), self._widening)
        levels = self.site.logs.level(limits)
        return ndtr([-np.interp(at, row, scores) for at, row in zip(levels, bounds, strict=True)])

    def _planned(self, distances: Floats, charges: Floats, design: Design) -> pd.DataFrame:
        logs = self.site.logs
        shots = pd.DataFrame({logs.distance: distances, logs.charge: charges})
        return self._rows(shots.assign(**(design or {})))

    def _model_for(self, design: Design) -> BoundedModel:
        row = self._planned(np.ones(1), np.ones(1), design)
        cautions.require_design(self.site, row, list(design or {}), self.design_columns)
        return self._split(row)[0][0]

    def _envelopes(self, confidence: float, design: Design) -> tuple[Envelope, Envelope]:
        """Of our bound, and of the site law's."""
        cautions.require_bound(self.site, confidence)
        cautions.require_charge_law(self.site)
        lattice, asked = self.site.lattice, np.array([confidence])
        model, (distances, charges) = self._model_for(design), np.exp(lattice.nodes).T
        ours = model.upper_at_nodes(
            self._planned(distances, charges, design), asked, self._widening
        )
        by_law = self.site.laws.upper(lattice.nodes, asked)
        return Envelope.over(lattice, ours), Envelope.over(lattice, by_law)

    def _nearest_distance(self, envelope: Envelope, charge: float, limit: Limit) -> float:
        starts, values = np.array(limit.steps).T
        nearest = np.exp(
            [
                envelope.nearest_distance(np.log(charge), level - _SAFETY)
                for level in self.site.logs.level(values)
            ]
        )
        # A limit that steps down can fail again farther out.
        failing_to = np.minimum(nearest, [*starts[1:], np.inf])[nearest > starts]
        return rounded(failing_to.max(initial=0.0), ROUND_CEILING)


def _largest_charge(envelope: Envelope, distance: float, level: Any) -> float:
    return rounded(np.exp(envelope.largest_charge(np.log(distance), level - _SAFETY)), ROUND_FLOOR)
