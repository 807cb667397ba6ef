"""The backfill model for use: how strong will this mix be, and which mix is enough?"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from studies.backfill.ages import read_age
from studies.backfill.binder import Binder
from studies.backfill.mixes import Mixes, leanest_mixes
from studies.backfill.programme import Programme
from studies.questions.amounts import Amount, read_amount
from studies.questions.given import read_given
from studies.questions.rows import as_inputs
from studies.records.model import Records, Schema
from studies.spec.provenance import UNRECORDED, Provenance
from wrf.data.arrays import Bools, Floats
from wrf.errors import InputError
from wrf.uncertainty.conformal import ConformalBound, check_confidence, out_of_group_predictions
from wrf.uncertainty.domain import Domain


@dataclass(frozen=True)
class BackfillPredictor:
    model: Any
    shortfall: ConformalBound
    """Of how far a specimen falls below its prediction."""
    domain: Domain
    programme: Programme
    binder: Binder | None
    provenance: Provenance = UNRECORDED

    @classmethod
    def calibrate(cls, records: Records, model: Any, seed: int) -> Self:
        programme, roles = Programme.fit(records), records.schema.roles
        unseen = out_of_group_predictions(model, records.X, records.y, records.groups, seed)
        return cls(
            model,
            ConformalBound.calibrate(unseen - records.y, _size(unseen, programme), records.groups),
            Domain.fit(records.X, records.groups),
            programme,
            Binder.fit(records, roles["binder"]) if roles.get("binder") in records.X else None,
            Provenance(source=records.source, rows=len(records), simulated=records.simulated),
        )

    @property
    def schema(self) -> Schema:
        return self.programme.schema

    @property
    def age(self) -> str | None:
        column = self.schema.roles.get("age")
        return column if column in self.schema.inputs else None

    def predict(self, X: pd.DataFrame, confidence: float = 0.95) -> pd.DataFrame:
        """`prediction`, `lower` and `outside`. The bound is for one specimen."""
        self._require_bound(confidence)
        given = read_given(X, self.schema)
        rows = as_inputs(given.X, self.schema, [])
        tested = self.programme.table
        for column in tested:
            if rows[column].isna().all() and len(rows) and tested[column].notna().all():
                if tested[column].nunique() > 1:
                    raise InputError(f"The table needs values for {column!r}.")
                rows[column] = tested[column].iloc[0]
        strengths = self._strengths(rows)
        # No strength is promised for going beyond what was tested.
        numbers = tested.select_dtypes("number")
        edge = rows.assign(**{k: rows[k].clip(v.min(), v.max()) for k, v in numbers.items()})
        trusted = strengths if edge.equals(rows) else np.minimum(strengths, self._strengths(edge))
        margins = self.shortfall.margins(_size(trusted, self.programme), np.array([confidence]))
        lower = np.maximum(trusted - margins[:, 0], 0)
        outside = self._outside(rows) | given.untested
        answer = {"prediction": strengths, "lower": lower, "outside": outside}
        return self.provenance.stamp(pd.DataFrame(answer, index=X.index))

    def mixes(
        self,
        strength: Amount,
        age: Amount | None = None,
        confidence: float = 0.95,
        *,
        settings: Mapping[str, Any] | None = None,
        safety_factor: float = 1.0,
        max_solids: float | None = None,
        costs: float | Mapping[str, float] | None = None,
    ) -> Mixes:
        """The leanest tested mixes whose lower bound reaches `strength · safety_factor`.

        A bare `age` is in days. `settings` fixes inputs, such as the tailings. `costs` is the
        binder's price per tonne, or a price for each binder type; the cheapest mix then leads.
        """
        if self.binder is None:
            raise InputError(
                "Choosing a mix needs the binder among the inputs. Run the study again with "
                "--binder-column."
            )
        if not 1 <= safety_factor < np.inf:
            raise InputError(f"The safety factor must be at least 1, not {safety_factor:g}.")
        found = leanest_mixes(
            lambda rows: self.predict(rows, confidence),
            self.programme,
            self.binder,
            required=read_amount(strength, self.schema.target, self.schema) * safety_factor,
            age=read_age(age, self.schema),
            settings=settings or {},
            max_solids=max_solids,
            costs=costs,
        )
        return replace(found, notes=[*self.provenance.sentences, *found.notes])

    def cautions(self, X: pd.DataFrame, confidence: float = 0.95) -> list[str]:
        given = read_given(X, self.schema)
        notes = self.provenance.sentences + given.notes
        if self._outside(as_inputs(given.X, self.schema, [])).any():
            notes.append(
                "Outside what was tested, the lower bound promises nothing. Test such a mix first."
            )
        return notes

    def summary(self) -> list[str]:
        sentences = [str(self.binder)] if self.binder else []
        try:
            self._require_bound(0.95)
        except InputError as refusal:
            return [*sentences, str(refusal)]
        typical = np.median(self.programme.strengths, keepdims=True)
        margin = self.shortfall.margins(_size(typical, self.programme), np.array([0.95])).item()
        unit = self.schema.units.get(self.schema.target, "")
        at = f"{typical.item():.3g} {unit}".strip()
        return [*sentences, f"At a predicted {at}, the 95% lower bound lies {margin:.2g} below."]

    def _require_bound(self, confidence: float) -> None:
        check_confidence(confidence)
        if confidence > (highest := self.shortfall.highest_confidence):
            most = f"{np.floor(highest * 1e3) / 1e3:g}"
            raise InputError(
                f"{self.shortfall.groups} mixes are too few for a lower bound at a confidence of "
                f"{confidence:g}, which needs {np.ceil(confidence / (1 - confidence) - 1e-9):.0f}. "
                f"They support at most {most}: ask with --confidence {most}."
            )

    def _strengths(self, rows: pd.DataFrame) -> Floats:
        """Between tested ages, strength follows the log of age, where a forest would jump."""
        if self.age is None:
            return np.maximum(self.model.predict(rows), 0)
        ages = np.unique(self.programme.table[self.age].dropna())
        position = np.interp(np.log1p(rows[self.age].clip(0)), np.log1p(ages), np.arange(len(ages)))
        between = np.nan_to_num(position % 1)
        strengths = np.maximum(self.model.predict(rows), 0)
        if (chosen := between > 0).any():
            before = position[chosen].astype(int)
            ends = [
                self.model.predict(rows[chosen].assign(**{self.age: ages[index]}))
                for index in (before, before + 1)
            ]
            strengths[chosen] = np.maximum(ends[0] + between[chosen] * (ends[1] - ends[0]), 0)
        return strengths

    def _outside(self, rows: pd.DataFrame) -> Bools:
        tested, tailings = self.programme.table, self.programme.tailings
        numbers = [column for column in tested if column not in self.schema.text_inputs]
        values, known = rows[numbers], tested[numbers]
        slack = 1e-6 * known.abs().max()
        outside = ((values < known.min() - slack) | (values > known.max() + slack)).any(axis=1)
        outside |= (rows.isna() & tested.notna().all()).any(axis=1)
        if tailings:
            materials = pd.MultiIndex.from_frame(tested[tailings])
            outside |= ~pd.MultiIndex.from_frame(rows[tailings]).isin(materials)
        if self.age:
            # An age between tested ones is interpolated, so judge the row at its neighbour.
            ages = np.unique(tested[self.age].dropna())
            before = np.maximum(np.searchsorted(ages, rows[self.age], side="right") - 1, 0)
            rows = rows.assign(**{self.age: ages[before]})
        return outside.to_numpy() | (self.domain.novelty(rows) > 1)


def _size(strengths: Floats, programme: Programme) -> Floats:
    """Scatter grows with strength, roughly as a power of it. Zero strengths are legal."""
    return np.log(np.maximum(strengths, 0) + 0.05 * np.abs(programme.strengths).mean() + 1e-12)
