"""Whether a mix will pump: a bound on its slump or yield stress, by reusing `StrengthModel`.

`StrengthModel` gives a lower bound on any positive quantity whose scatter is in proportion to it.
So it is fitted to a *fluidity*: the inverse of the yield stress, or the exponential of the slump.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, read_amount
from studies.backfill import policy
from studies.backfill.changes import is_plant_log
from studies.backfill.fitting import fit_over_time
from studies.backfill.model import BINDER, SOLIDS, Scales, StrengthModel
from studies.backfill.reading.flow import SLUMP, FlowTest, flow_headings, flow_units
from studies.backfill.recipes import Recipes, positions_among
from studies.backfill.screening import far_batches, far_from_the_law
from studies.findings import Finding, at_level, caution, detail, name_lines, texts
from studies.records.records import Records
from wrf.errors import InputError
from wrf.parallel import one_blas_thread
from wrf.text import number_text
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian import margins

_FEWEST_BATCHES = 3
"""A bound needs readings from at least this many batches."""
_BINDER_DISCOUNT = 3
"""The prior effect of binder on flow is this many times smaller than its effect on strength."""
_LOG_FLUIDITY_OF_HIGHEST_SLUMP = 2.5
"""With this scale, a slump's usual scatter of 10 mm in 250 is the 10% that the model expects."""


@dataclass(frozen=True, eq=False)
class FlowModel:
    """A model of one test of flow: the slump or the yield stress."""

    test: FlowTest
    unit: str | None
    model: StrengthModel
    recipes: Recipes
    readings: Floats
    """One reading for each batch whose cell holds a number."""
    recipe_medians: Floats
    """Each recipe's median reading: NaN if it has none, and infinite if too stiff to read."""
    max_solids: float
    """The highest solids content that has a reading."""
    findings: list[Finding]

    @classmethod
    def fit(cls, test: FlowTest, records: Records | None, recipes: Recipes) -> Self:
        heading = flow_headings(records.beside if records else ()).get(test.name)
        if records is None or heading is None:
            raise InputError(
                f"The records have no {test.name} to hold a mix to. Add a column such as "
                f"'{test.name.capitalize()} ({test.usual_unit})', or use --max-solids."
            )
        programme_rows = positions_among(records.X, recipes.programme.table, records.schema.inputs)
        # With the test's sign, a higher value is a stiffer paste.
        stiffness = pd.Series(test.sign * records.beside[heading])[programme_rows >= 0].dropna()
        # Each batch has one reading, its stiffest, since the paste is tested fresh.
        by_batch = stiffness.groupby(records.groups[stiffness.index])
        first_rows = by_batch.head(1).index.to_numpy()
        readings = test.sign * by_batch.transform("max")[first_rows].to_numpy()
        is_numeric = np.isfinite(readings)
        if is_numeric.sum() < _FEWEST_BATCHES or not readings[is_numeric].any():
            raise InputError(
                f"A bound on the {test.name} needs readings from {_FEWEST_BATCHES} batches, and "
                f"the records have {is_numeric.sum()}. Use --max-solids instead."
            )
        numbers, is_too_runny = readings[is_numeric], np.zeros(len(first_rows), dtype=bool)
        batches = records.take(first_rows[is_numeric])
        model, is_too_runny[is_numeric] = _fit_fluidity(test, batches, numbers, recipes)
        accepted = pd.Series(readings).mask(is_too_runny)
        medians = accepted.groupby(recipes.recipe_of_row[programme_rows[first_rows]]).median()
        recipe_medians = medians.reindex(recipes.table.index).to_numpy()
        max_solids = np.inf
        if recipes.solids in recipes.continuous:
            max_solids = records.X[recipes.solids].iloc[first_rows[np.isfinite(accepted)]].max()
        findings = [detail(f"The bound on the {test.name} rests on {len(numbers):,} batches.")]
        masks_by_fault = {
            "is no number, so that mix is not offered": ~is_numeric,
            "is far runnier than those like it, so it is left out": is_too_runny,
        }
        for fault, has_fault in masks_by_fault.items():
            if has_fault.any():
                lines = records.lines[first_rows[has_fault]]
                findings.append(caution(f"The {test.name} on {name_lines(lines)} {fault}.", lines))
        unit = flow_units(records.beside).get(test.name)
        return cls(test, unit, model, recipes, numbers, recipe_medians, max_solids, findings)

    def limit(self, amount: Amount) -> FlowLimit:
        name = self.test.name
        schema = replace(self.recipes.schema, units={name: self.unit} if self.unit else {})
        value = round(read_amount(amount, name, schema), 9)
        policy.require_plausible_limit(amount, value, self.readings, self.test)
        return FlowLimit(self, value)

    def bounds(self, rows: pd.DataFrame, confidence: float, more_batches: int = 0) -> Floats:
        """Rows × (median, bound) for a new batch. The bound is NaN above `max_solids`.

        With `more_batches`, the bound is the one expected after testing so many like each row.
        """
        fluidities = self.model.strengths(rows, np.array([0.5, confidence]))[1]
        if more_batches:
            medians, bounds = fluidities.T
            remaining_fraction = self._remaining_margin_fraction(rows, more_batches)
            fluidities[:, 1] = medians * (bounds / medians) ** remaining_fraction
        if self.test == SLUMP:
            log_fluidities = np.log(fluidities).clip(0)
            flows = log_fluidities * self.readings.max() / _LOG_FLUIDITY_OF_HIGHEST_SLUMP
        else:
            flows = 1 / fluidities
        if not more_batches:
            is_too_thick = policy.thicker_than_measured(rows, self.recipes.solids, self.max_solids)
            flows[is_too_thick, 1] = np.nan
        return flows

    def in_words(self, value: float) -> str:
        return f"{number_text(value)} {self.unit or ''}".strip()

    def _remaining_margin_fraction(self, rows: pd.DataFrame, more_batches: int) -> Floats:
        """The fraction of the gap from median to bound, in logs, left after more batches."""
        gaussian, confidence = self.model.gaussian, np.array([0.95])
        now = gaussian.forecast(self.model.columns(rows), ahead=1)
        shrinkage = 1 + more_batches * now.model_variance / now.noise_variance
        later = replace(now, model_variance=now.model_variance / shrinkage)
        later_dof = gaussian.freedom * (1 + more_batches / len(self.readings))
        current_margins = margins(now, gaussian.freedom, confidence)[:, 0]
        return margins(later, later_dof, confidence)[:, 0] / current_margins


@dataclass(frozen=True)
class FlowLimit:
    """The least slump, or the highest yield stress, that a question allows."""

    flow: FlowModel
    value: float

    @property
    def stiffness(self) -> float:
        """The value, signed so that less is stricter."""
        return self.flow.test.sign * self.value

    def is_met(self, bounds: Floats, recipe_numbers: Ints) -> Bools:
        """Whether mixes with these bounds pump. A mix never batched has the recipe number −1."""
        sign = self.flow.test.sign
        measured = np.where(recipe_numbers < 0, np.nan, self.flow.recipe_medians[recipe_numbers])
        return policy.pumps(sign * bounds, sign * measured, self.stiffness)

    def why_not_met(self, bounds: Floats) -> str:
        sign = self.flow.test.sign
        best = sign * np.fmin.reduce(sign * bounds)
        if np.isnan(best):
            reason = "but none so thick has a reading"
        else:
            reason = f"and the best bound is {self.flow.in_words(best)}"
        cautions = texts(at_level(self.flow.findings, "caution"))
        return " ".join([f"The question asks for {self}, {reason}.", *cautions])

    def __str__(self) -> str:
        comparison = "at most" if self.flow.test.sign > 0 else "at least"
        return f"a {self.flow.test.name} of {comparison} {self.flow.in_words(self.value)}"


def _fit_fluidity(
    test: FlowTest, batches: Records, readings: Floats, recipes: Recipes
) -> tuple[StrengthModel, Bools]:
    """The model, and which batches are too runny to be believed.

    The model has a term for every input that the records vary, so its bound widens along any
    input that the batches with readings never varied.
    """
    if test == SLUMP:
        fluidities = np.exp(_LOG_FLUIDITY_OF_HIGHEST_SLUMP * readings / readings.max())
    else:
        fluidities = 1 / np.maximum(readings, readings[readings > 0].min())
    batches = replace(batches, y=fluidities, censoring=np.zeros_like(batches.censoring))
    fresh_mixes = recipes.programme.table.assign(**{recipes.age: 0.0} if recipes.age else {})
    scales = Scales.fit(fresh_mixes, recipes.programme, recipes.binder)
    may_drift = is_plant_log(batches, recipes.binder)
    discounts = np.where(np.array(scales.numbers) == BINDER, _BINDER_DISCOUNT, 1)
    scales = replace(scales, sds=scales.sds * discounts)
    with one_blas_thread():
        is_too_runny = far_from_the_law(batches, scales, [SOLIDS]) > 0
        if not may_drift:
            is_too_runny |= far_batches(batches, scales) > 0
        accepted = batches.take(np.flatnonzero(~is_too_runny))
        model, *_ = fit_over_time(accepted, scales, None, may_drift)
    return model, is_too_runny
