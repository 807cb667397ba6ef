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
from wrf.text import plain
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian import margins

_FEWEST_BATCHES = 3
_BINDER_DISCOUNT = 3
"""The prior effect of binder on flow is this many times smaller than its effect on strength."""
_LOG_FLUIDITY_OF_HIGHEST_SLUMP = 2.5
"""This makes a slump's scatter, some 10 mm in 250, like the 10% that the model expects."""


@dataclass(frozen=True, eq=False)
class FlowModel:
    """A model of one test of flow: the slump or the yield stress."""

    test: FlowTest
    unit: str | None
    model: StrengthModel
    recipes: Recipes
    readings: Floats
    """One reading for each batch whose cell holds a number."""
    measured: Floats
    """Each recipe's median reading: NaN if it has none, and infinite if too stiff to read."""
    thickest: float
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
        # Each batch has one reading, its stiffest, since the paste is tested fresh.
        programme_rows = positions_among(records.X, recipes.programme.table, records.schema.inputs)
        stiffness = pd.Series(test.sign * records.beside[heading])[programme_rows >= 0].dropna()
        by_batch = stiffness.groupby(records.groups[stiffness.index])
        rows = by_batch.head(1).index.to_numpy()
        readings = test.sign * by_batch.transform("max")[rows].to_numpy()
        is_numeric = np.isfinite(readings)
        if is_numeric.sum() < _FEWEST_BATCHES or not readings[is_numeric].any():
            raise InputError(
                f"A bound on the {test.name} needs readings from {_FEWEST_BATCHES} batches, and "
                f"the records have {is_numeric.sum()}. Use --max-solids instead."
            )
        values, is_too_runny = readings[is_numeric], np.zeros(len(rows), dtype=bool)
        batches = records.take(rows[is_numeric])
        model, is_too_runny[is_numeric] = _fit_fluidity(test, batches, values, recipes)
        believed = pd.Series(readings).mask(is_too_runny)
        medians = believed.groupby(recipes.numbers[programme_rows[rows]]).median()
        measured = medians.reindex(recipes.table.index).to_numpy()
        thickest = np.inf
        if recipes.solids in recipes.continuous:
            thickest = records.X[recipes.solids].iloc[rows[np.isfinite(believed)]].max()
        findings = [detail(f"The bound on the {test.name} rests on {len(values):,} batches.")]
        faults = {
            "is no number, so that mix is not offered": records.lines[rows[~is_numeric]],
            "is far runnier than those like it, so it is left out": records.lines[
                rows[is_too_runny]
            ],
        }
        for fault, lines in faults.items():
            if len(lines):
                findings.append(caution(f"The {test.name} on {name_lines(lines)} {fault}.", lines))
        unit = flow_units(records.beside).get(test.name)
        return cls(test, unit, model, recipes, values, measured, thickest, findings)

    def limit(self, amount: Amount) -> FlowLimit:
        name = self.test.name
        schema = replace(self.recipes.schema, units={name: self.unit} if self.unit else {})
        value = round(read_amount(amount, name, schema), 9)
        policy.require_plausible_limit(amount, value, self.readings, self.test)
        return FlowLimit(self, value)

    def bounds(self, rows: pd.DataFrame, confidence: float, more_batches: int = 0) -> Floats:
        """Rows × (median, bound) for a new batch. The bound is NaN where nothing is promised.

        With `more_batches`, it is the bound expected once so many batches like each row are read.
        """
        fluidities = self.model.strengths(rows, np.array([0.5, confidence]))[1]
        if more_batches:
            medians, bounds = fluidities.T
            remaining_share = self._remaining_margin_share(rows, more_batches)
            fluidities[:, 1] = medians * (bounds / medians) ** remaining_share
        if self.test == SLUMP:
            log_fluidities = np.log(fluidities).clip(0)
            flows = log_fluidities * self.readings.max() / _LOG_FLUIDITY_OF_HIGHEST_SLUMP
        else:
            flows = 1 / fluidities
        if not more_batches:
            is_too_thick = policy.thicker_than_measured(rows, self.recipes.solids, self.thickest)
            flows[is_too_thick, 1] = np.nan
        return flows

    def in_words(self, value: float) -> str:
        return f"{plain(value)} {self.unit or ''}".strip()

    def _remaining_margin_share(self, rows: pd.DataFrame, batches: int) -> Floats:
        """The share of each row's margin that should remain after so many more batches."""
        gaussian, confidence = self.model.gaussian, np.array([0.95])
        now = gaussian.forecast(self.model.columns(rows), ahead=1)
        shrinkage = 1 + batches * now.model_variance / now.noise_variance
        later = replace(now, model_variance=now.model_variance / shrinkage)
        freedom = gaussian.freedom * (1 + batches / len(self.readings))
        shares = margins(later, freedom, confidence) / margins(now, gaussian.freedom, confidence)
        return shares[:, 0]


@dataclass(frozen=True)
class FlowLimit:
    """The least slump, or the highest yield stress, that a question allows."""

    flow: FlowModel
    value: float

    @property
    def stiffness(self) -> float:
        """The value, signed so that less is stricter."""
        return self.flow.test.sign * self.value

    def is_met(self, bounds: Floats, recipes: Ints) -> Bools:
        """Whether mixes with these bounds pump. `recipes` is −1 for a mix that was not batched."""
        sign = self.flow.test.sign
        measured = np.where(recipes < 0, np.nan, self.flow.measured[recipes])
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

    The model has a term for every input of the programme, so its bound widens along any input
    that the readings never varied.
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
        believed = batches.take(np.flatnonzero(~is_too_runny))
        model, *_ = fit_over_time(believed, scales, None, may_drift)
    return model, is_too_runny
