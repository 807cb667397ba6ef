"""Whether a mix will pump: its slump or yield stress, on the strength's Gaussian model.

That model bounds the low side of a positive quantity whose scatter is in proportion to it. So it is
given a *fluidity*: the inverse of the yield stress, or the exponential of the slump.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, read_amount
from studies.backfill import policy
from studies.backfill.model.fitting import fit_over_time
from studies.backfill.model.screening import far_from_the_law, far_mixes
from studies.backfill.model.strength import StrengthModel
from studies.backfill.model.terms import BINDER, SOLIDS, Scales
from studies.backfill.programme import positions_among
from studies.backfill.reading.flow import SLUMP, FlowTest, flow_headings, flow_units
from studies.backfill.recipes import Recipes, is_log
from studies.findings import Finding, at_level, caution, detail, name_lines, texts
from studies.records.records import Records
from wrf.errors import InputError
from wrf.parallel import one_blas_thread
from wrf.text import plain
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian import margins

_FEWEST_BATCHES = 3
_BINDER_MATTERS_LESS = 3
"""Before any readings, flow is expected to follow the binder this much less than strength does."""
_FOLDS_IN_THE_HIGHEST_SLUMP = 2.5
"""A slump's scatter, some 10 mm in 250, is then like the 10% that the model expects of a batch."""


@dataclass(frozen=True, eq=False)
class Flow:
    kind: FlowTest
    unit: str | None
    model: StrengthModel
    readings: Floats
    """One for each batch that has any."""
    measured: Floats
    """Each recipe's typical reading: NaN with none, and infinite if it was no number."""
    recipes: Recipes
    thickest: float
    """The highest solids content that has a reading."""
    findings: list[Finding]

    @classmethod
    def fit(cls, kind: FlowTest, records: Records | None, recipes: Recipes) -> Self:
        heading = flow_headings(records.beside if records else ()).get(kind.name)
        if records is None or heading is None:
            raise InputError(
                f"The records have no {kind.name} to hold a mix to. Add a column such as "
                f"'{kind.name.capitalize()} ({kind.usual_unit})', or use --max-solids."
            )
        programme = recipes.programme
        tested = positions_among(records.X, programme.table, records.schema.inputs)
        given = np.flatnonzero((tested >= 0) & ~np.isnan(records.beside[heading]))
        batches = records.groups[given]
        # The paste is tested fresh, so a batch has one reading, however many rows repeat it.
        firsts = np.sort(np.unique(batches, return_index=True)[1])
        by_batch = pd.Series(records.beside[heading][given] * kind.sign).groupby(batches)
        readings = kind.sign * by_batch.transform("max").to_numpy()[firsts]
        rows, numbers = records.take(given[firsts]), recipes.numbers[tested[given[firsts]]]
        is_read = np.isfinite(readings)
        if is_read.sum() < _FEWEST_BATCHES or not readings[is_read].any():
            raise InputError(
                f"A bound on the {kind.name} needs readings from {_FEWEST_BATCHES} batches, and "
                f"the records have {is_read.sum()}. Use --max-solids instead."
            )
        read, values = rows.take(np.flatnonzero(is_read)), readings[is_read]
        fluidities = replace(read, y=_fluidity(kind, values, values), censoring=0 * read.censoring)
        model, too_runny = _fitted(fluidities, recipes)
        kept = ~np.isin(rows.lines, read.lines[too_runny])
        measured = pd.Series(readings[kept]).groupby(numbers[kept]).median()
        solids = recipes.schema.roles.get("solids", "")
        thickest = read.X[solids][~too_runny].max() if solids in recipes.moving else np.inf
        findings = [detail(f"The bound on the {kind.name} rests on {len(values):,} batches.")]
        doubts = {
            "is no number, so that mix is not offered": rows.lines[~is_read],
            "is far runnier than those like it, so it is left out": read.lines[too_runny],
        }
        findings += [
            caution(f"The {kind.name} on {name_lines(lines)} {doubt}.", lines)
            for doubt, lines in doubts.items()
            if len(lines)
        ]
        by_recipe = measured.reindex(recipes.table.index).to_numpy()
        unit = flow_units(records.beside).get(kind.name)
        return cls(kind, unit, model, values, by_recipe, recipes, thickest, findings)

    def limit(self, amount: Amount, confidence: float) -> "FlowLimit":
        name, schema = self.kind.name, self.recipes.schema
        own = replace(schema, units={name: self.unit} if self.unit else {})
        value = round(read_amount(amount, name, own), 9)
        policy.require_plausible_limit(amount, value, self.readings, self.kind.sign, name)
        return FlowLimit(self, value, FlowBounds(self, confidence))

    def in_words(self, value: float) -> str:
        return f"{plain(value)} {self.unit or ''}".strip()


@dataclass(frozen=True)
class FlowBounds:
    """Rows × (expected, bound), for a new batch. The bound is NaN where nothing is promised."""

    flow: Flow
    confidence: float

    def __call__(self, rows: pd.DataFrame, more_batches: int = 0) -> Floats:
        """With `more_batches`, as the bound should be once so many like each row are measured."""
        flow = self.flow
        medians, bounds = flow.model.strengths(rows, np.array([0.5, self.confidence]))[1].T
        if more_batches:
            bounds = medians * (bounds / medians) ** self._narrowing(rows, more_batches)
        found = _reading(flow.kind, np.column_stack([medians, bounds]), flow.readings)
        if not more_batches:
            found[policy.thicker_than_measured(rows, flow.recipes, flow.thickest), 1] = np.nan
        return found

    def _narrowing(self, rows: pd.DataFrame, batches: int) -> Floats:
        """The share of each margin that should be left."""
        model, usual = self.flow.model, np.array([0.95])
        now, freedom = model.gaussian.forecast(model.columns(rows), ahead=1), model.gaussian.freedom
        later = replace(
            now,
            model_variance=now.model_variance
            / (1 + batches * now.model_variance / now.noise_variance),
        )
        more_freedom = freedom * (1 + batches / len(self.flow.readings))
        return (margins(later, more_freedom, usual) / margins(now, freedom, usual))[:, 0]


@dataclass(frozen=True)
class FlowLimit:
    flow: Flow
    value: float
    bounds: FlowBounds

    @property
    def stiffness(self) -> float:
        """The value, signed so that less is stricter."""
        return self.flow.kind.sign * self.value

    def is_met(self, bounds: Floats, recipes: Ints) -> Bools:
        """By points with these bounds. `recipes` has −1 for those that were not batched."""
        sign = self.flow.kind.sign
        measured = np.where(recipes < 0, np.nan, self.flow.measured[recipes])
        return policy.pumps(sign * bounds, sign * measured, self.stiffness)

    def why_not_met(self, bounds: Floats) -> str:
        sign, asked = self.flow.kind.sign, f"The question asks for {self}"
        doubts = texts(at_level(self.flow.findings, "caution"))
        if np.isnan(best := sign * np.fmin.reduce(sign * bounds)):
            return " ".join([f"{asked}, but none so thick has a reading.", *doubts])
        return " ".join([f"{asked}, and the best bound is {self.flow.in_words(best)}.", *doubts])

    def __str__(self) -> str:
        way = "at most" if self.flow.kind.sign > 0 else "at least"
        return f"a {self.flow.kind.name} of {way} {self.flow.in_words(self.value)}"


def _fitted(batches: Records, recipes: Recipes) -> tuple[StrengthModel, Bools]:
    """The model, and which of the fluidities are too high to be believed.

    It has a term for every input of the programme, so that where the readings never varied one,
    the bound widens with it.
    """
    programme = recipes.programme
    fresh = programme.table.assign(**{programme.age: 0.0} if programme.age else {})
    scales, drifts = Scales.fit(fresh, programme, recipes.binder), is_log(batches, recipes.binder)
    is_binder = np.array(scales.numbers) == BINDER
    scales = replace(scales, spread=scales.spread * np.where(is_binder, _BINDER_MATTERS_LESS, 1))
    with one_blas_thread():
        too_runny = far_from_the_law(batches, scales, [SOLIDS]) > 0
        if not drifts:
            too_runny |= far_mixes(batches, scales) > 0
        model, *_ = fit_over_time(batches.take(np.flatnonzero(~too_runny)), scales, None, drifts)
    return model, too_runny


def _fluidity(kind: FlowTest, readings: Floats, all_readings: Floats) -> Floats:
    if kind == SLUMP:
        return np.exp(_FOLDS_IN_THE_HIGHEST_SLUMP * readings / all_readings.max())
    return 1 / np.maximum(readings, all_readings[all_readings > 0].min())


def _reading(kind: FlowTest, fluidities: Floats, all_readings: Floats) -> Floats:
    if kind == SLUMP:
        return np.log(fluidities).clip(0) * all_readings.max() / _FOLDS_IN_THE_HIGHEST_SLUMP
    return 1 / fluidities
