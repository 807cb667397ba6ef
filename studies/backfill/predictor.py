"""The public interface of a backfill model. Each method validates a question and delegates it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount
from studies.answers.rows import Answer
from studies.answers.site_margins import with_site_margins
from studies.backfill import policy
from studies.backfill.binder import Binder
from studies.backfill.changes import change_findings
from studies.backfill.check import Checked, check_results
from studies.backfill.days import Curing, first_day
from studies.backfill.fitting import Fit
from studies.backfill.model import StrengthModel
from studies.backfill.next.further import further_mixes
from studies.backfill.next.proposal import AskedRanges, Proposal, check_count, read_ranges
from studies.backfill.policy import CautiousModel
from studies.backfill.predict import predict_rows, stated_in_sheet
from studies.backfill.pumping import FlowLimit, FlowModel
from studies.backfill.question import (
    Amounts,
    Prices,
    Question,
    as_list,
    read_requirements,
    require_binder,
    solids_cap,
)
from studies.backfill.reading.ages import read_age
from studies.backfill.reading.flow import SLUMP, YIELD_STRESS, FlowTest, flow_units
from studies.backfill.reading.results import read_specimens
from studies.backfill.reading.stopes import read_stopes
from studies.backfill.recipes import Programme, Recipes, Settings, strength_in_words
from studies.backfill.schedule import Schedule, make_schedule, stope_questions
from studies.backfill.search import Mixes, leanest_mixes
from studies.findings import Finding, at_level, require_settled, texts
from studies.records.records import Records, Schema
from studies.records.sheet import Sheet
from studies.spec.provenance import UNRECORDED, Provenance
from wrf.errors import InputError
from wrf.typing import Floats
from wrf.uncertainty.conformal import check_confidence
from wrf.uncertainty.domain import Domain

_Answer = TypeVar("_Answer", Answer, Mixes, Schedule, Proposal, Curing)


@with_site_margins
@dataclass(frozen=True)
class BackfillPredictor:
    """A laboratory's or a plant's model of strength, as `studies.load` returns it.

    Attributes
    ----------
    model, domain
        The model of strength with its bound, and which rows are like those on record.
    programme, binder
        What was tested, and how the binder's columns are read.
    provenance, records
        Where the model came from, and the rows that it was fitted to. A model of the first release
        kept no records.
    slips
        The findings on suspected typos in the records, and on declared changes that were not used.
    deviations
        How much stronger each record was than other batches predicted, in standard deviations.
        NaN for a record that was not scored.

    Examples
    --------
    >>> import studies.backfill
    >>> model = studies.load(studies.backfill.STUDY)
    >>> mixes = model.mixes("800 kPa", age=28, settings={"solids": 74})
    >>> mix = mixes.table.head(1)[model.schema.inputs]
    >>> model.predict(mix, strength=800)["verdict"].item()
    'pass'
    >>> model.days(800, mix.drop(columns=model.age).iloc[0].to_dict()).days
    28.0
    >>> stopes = pd.DataFrame({"Stope": ["S1", "S1"], "Strength (kPa)": [170, 800], "Age": [7, 28]})
    >>> model.schedule(stopes).table["governs"].item()
    '800 kPa at 28 days'
    >>> len(model.next_mixes(800, age=28, count=2).mixes)
    2
    >>> len(model.check("simulated-lab.csv", strength=50, age=28).failures)
    0
    """

    model: StrengthModel
    domain: Domain
    programme: Programme
    binder: Binder | None
    provenance: Provenance = UNRECORDED
    records: Records | None = None
    slips: list[Finding] = field(default_factory=list)
    deviations: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, fit: Fit) -> Self:
        records = fit.records
        domain = Domain.fit(records.X, records.groups)
        origin = Provenance(source=records.source, rows=len(records), simulated=records.simulated)
        return cls(
            fit.model, domain, fit.programme, fit.binder, origin, records, fit.slips, fit.deviations
        )

    @property
    def schema(self) -> Schema:
        """The records' columns, with their roles and units."""
        return self.programme.schema

    @property
    def age(self) -> str | None:
        """The column of ages, if the records have one."""
        return self.programme.age

    @cached_property
    def recipes(self) -> Recipes:
        """What was batched. Batches that differ only by the meters' scatter are one recipe."""
        return Recipes.of(self.programme, self.binder)

    @property
    def cautious_model(self) -> CautiousModel:
        """The model under the safety rules."""
        return CautiousModel(self.model, self.recipes, self.domain, self.provenance.refit)

    @property
    def findings(self) -> list[Finding]:
        """What the fit found in the records: changes over time, and values that look mistyped."""
        return [*change_findings(self.model.change, self.model.change_of_gain), *self.slips]

    def predict(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        strength: Amount | None = None,
        *,
        safety_factor: float = 1.0,
    ) -> pd.DataFrame:
        """The strength of one specimen from a new batch of each row's mix.

        Parameters
        ----------
        X
            The mixes and their ages. Rows that already have a strength inform the empty rows of
            the same mix or batch.
        confidence
            The share of specimens that should reach the lower bound.
        strength
            A required strength, such as 0.8 or "800 kPa".
        safety_factor
            It multiplies the strength.

        Returns
        -------
        `prediction`, `lower` and `outside`, on the index of `X`. A row is outside if it is unlike
        anything tested, or may not set. With early results, also their number, in `early_results`.
        With a `strength`, also `required`, `verdict` and `chance_of_reaching`.
        """
        answer = self.answer(X, confidence, strength, safety_factor=safety_factor)
        return self.provenance.stamp(answer.table, answer.findings)

    def answer(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        strength: Amount | None = None,
        *,
        safety_factor: float = 1.0,
    ) -> Answer:
        """The predictions as a `table`, with their `findings`. See `predict`."""
        self.provenance.require_settled()
        required = None
        if strength is not None:
            required = policy.required_strength(strength, self.programme, safety_factor)
        answer = predict_rows(
            self.cautious_model, X, confidence, required, self.provenance.decisions
        )
        return self._with_all_findings(answer)

    def cautions(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        strength: Amount | None = None,
        *,
        safety_factor: float = 1.0,
    ) -> list[str]:
        """The text of every finding on a prediction, details included. See `predict`."""
        return self.answer(X, confidence, strength, safety_factor=safety_factor).notes

    def mixes(
        self,
        strength: Amounts,
        age: Amounts | None = None,
        confidence: float = 0.95,
        *,
        settings: Settings | None = None,
        safety_factor: float = 1.0,
        max_solids: float | None = None,
        max_yield_stress: Amount | None = None,
        min_slump: Amount | None = None,
        costs: Prices | None = None,
    ) -> Mixes:
        """Up to five of the leanest mixes whose lower bound reaches a strength.

        Parameters
        ----------
        strength
            The required strength, such as 1.5 or "800 kPa". Give a list for several requirements.
        age
            The age for each strength, in days unless it has a unit. Leave it out if the records
            have only one.
        confidence
            The share of specimens that should reach the strength.
        settings
            Inputs to fix, such as the tailings, the binder's type or the solids content.
        safety_factor
            It multiplies the strength.
        max_solids
            The highest solids content that will pump.
        max_yield_stress, min_slump
            Limits that a new batch should keep to, with the same confidence, such as "250 Pa".
        costs
            The price of a tonne of binder; or that of each type, and of each part such as slag.
            The cheapest mix then comes first.
        """
        question = self._question(
            settings, max_solids, max_yield_stress, min_slump, confidence, costs
        )
        requirements = read_requirements(strength, age, self.programme, safety_factor)
        question = replace(question, requirements=requirements)
        return self._with_all_findings(leanest_mixes(self.cautious_model, question))

    def schedule(
        self,
        stopes: Path | str | pd.DataFrame,
        confidence: float = 0.95,
        *,
        settings: Settings | None = None,
        safety_factor: float = 1.0,
        max_solids: float | None = None,
        max_yield_stress: Amount | None = None,
        min_slump: Amount | None = None,
        costs: Prices | None = None,
        specific_gravity: float | None = None,
        sheet: str | None = None,
    ) -> Schedule:
        """The leanest mix for each of a list of stopes, with its tonnes of binder and its cost.

        The other parameters are as for `mixes`. If a stope gives a limit or a safety factor too,
        the stricter holds.

        Parameters
        ----------
        stopes, sheet
            A table, or a file and its sheet, with a row for each requirement: `Stope`,
            `Strength (kPa)` and `Age (days)`. It may add dry tonnes or a volume, limits on the
            solids, slump or yield stress, a safety factor, and inputs to fix.
        specific_gravity
            The specific gravity of the solids, to turn a volume into tonnes.
        """
        common_question = self._question(
            settings, max_solids, max_yield_stress, min_slump, confidence, costs
        )
        units = self.schema.units | flow_units(self.records.beside if self.records else ())
        schema = replace(self.schema, units=units)
        stope_list = read_stopes(stopes, schema, sheet, self.provenance.decisions)
        questions = stope_questions(
            stope_list, common_question, safety_factor, self.recipes, self._flow_limit
        )
        schedule = make_schedule(self.cautious_model, stope_list, questions, specific_gravity)
        return self._with_all_findings(schedule)

    def next_mixes(
        self,
        strength: Amounts,
        age: Amounts | None = None,
        confidence: float = 0.95,
        *,
        count: int,
        ranges: AskedRanges | None = None,
        settings: Settings | None = None,
        safety_factor: float = 1.0,
        max_solids: float | None = None,
        max_yield_stress: Amount | None = None,
        min_slump: Amount | None = None,
        costs: Prices | None = None,
    ) -> Proposal:
        """The mixes whose tests should most lower the cost of the leanest assured mix.

        The other parameters are as for `mixes`.

        Parameters
        ----------
        count
            How many mixes to cast.
        ranges
            The least and the most of any input, such as `{"binder": (3, 9)}`, or a list for text.
            By default only the binder may go beyond what was tested, by about a third.
        """
        question = self._question({}, max_solids, max_yield_stress, min_slump, confidence, costs)
        check_count(count)
        if self.records is None:
            raise InputError(f"This model kept no records to go on from. {self.provenance.refit}")
        requirements = read_requirements(strength, age, self.programme, safety_factor)
        question = replace(question, requirements=requirements)
        allowed_ranges = read_ranges(ranges or {}, settings or {}, self.schema)
        return self._with_all_findings(
            further_mixes(self.cautious_model, self.records, question, allowed_ranges, count)
        )

    def days(
        self,
        strength: Amount,
        settings: Settings | None = None,
        confidence: float = 0.95,
        *,
        safety_factor: float = 1.0,
    ) -> Curing:
        """The first tested or intermediate age from which a mix's lower bound reaches a strength.

        The parameters are as for `mixes`, but the `settings` must single out one mix.
        """
        self.provenance.require_settled()
        check_confidence(confidence)
        required = policy.required_strength(strength, self.programme, safety_factor)
        return self._with_all_findings(
            first_day(self.cautious_model, settings or {}, required, confidence)
        )

    def check(
        self,
        data: Path | str | pd.DataFrame,
        strength: Amounts | None = None,
        age: Amounts | None = None,
        confidence: float = 0.95,
        *,
        sheet: str | None = None,
    ) -> Checked:
        """Compare results with a required strength, and find the batches that may miss it.

        Parameters
        ----------
        data, sheet
            A plant's log, as a table or as a file and its sheet. It may repeat the records, or
            carry on from them.
        strength, age
            What each batch must reach, and by when. Give lists for several requirements. A
            requirement in the log itself applies as well, and then these may be left out.
        confidence
            A batch that is less likely than this to reach the strength is at risk.
        """
        check_confidence(confidence)
        if self.records is None:
            raise InputError(f"This model kept no records to compare with. {self.provenance.refit}")
        specimens = read_specimens(data, self.schema, sheet, self.provenance.decisions)
        requirements: Sequence[tuple[float | None, float | None]]
        if as_list(strength) or len(as_list(age)) > 1:
            requirements = read_requirements(as_list(strength), age, self.programme)
        else:
            ages = [read_age(each, self.schema) for each in as_list(age)]
            # The log must state the strengths itself.
            requirements = [(None, ages[0] if ages else None)]
        return check_results(
            self.cautious_model, self.records, self.provenance, specimens, requirements, confidence
        )

    def summary(self) -> list[str]:
        """A few sentences on the model, for the terminal and the report."""
        binder = [str(self.binder)] if self.binder else []
        return [*binder, *texts(self.findings), self.margin_sentence]

    @property
    def margin_sentence(self) -> str:
        """A sentence on how far the bound lies below a typical mix's strength."""
        median_index = np.argsort(self.programme.strengths)[len(self.programme.strengths) // 2]
        typical_mix = self.programme.table.iloc[[median_index]]
        expected, lower = self.model.strengths(typical_mix, np.array([0.95]))
        if np.isnan(lower).any():
            return self.cautious_model.why_no_bound(0.95)
        mean, bound = (strength_in_words(each.item(), self.schema) for each in (expected, lower))
        return f"Of a typical mix that averages {mean}, 95% of specimens should reach {bound}."

    def read_stated(self, sheet: Sheet) -> tuple[pd.DataFrame, list[Finding]]:
        """The results, names and dates that a planned sheet states beside its inputs."""
        return stated_in_sheet(sheet, self.schema)

    def _question(
        self,
        settings: Settings | None,
        max_solids: float | None,
        max_yield_stress: Amount | None,
        min_slump: Amount | None,
        confidence: float,
        costs: Prices | None,
    ) -> Question:
        """The question, as yet without its requirements."""
        self.provenance.require_settled()
        check_confidence(confidence)
        require_binder(self.recipes)
        cap = solids_cap(max_solids, self.recipes)
        limits = [self._flow_limit(YIELD_STRESS, each) for each in as_list(max_yield_stress)]
        limits += [self._flow_limit(SLUMP, each) for each in as_list(min_slump)]
        settings_by_column = self.recipes.by_column(settings or {})
        return Question((), settings_by_column, cap, tuple(limits), confidence, costs)

    def _flow_limit(self, test: FlowTest, amount: Amount) -> FlowLimit:
        if test not in self._flow_models:
            self._flow_models[test] = FlowModel.fit(test, self.records, self.recipes)
        return self._flow_models[test].limit(amount)

    @cached_property
    def _flow_models(self) -> dict[FlowTest, FlowModel]:
        """The models of slump and yield stress, each fitted when it is first needed."""
        return {}

    def _with_all_findings(self, answer: _Answer) -> _Answer:
        """Add the findings on the records. Raise if the answer has a question for the user."""
        require_settled(answer.findings)
        findings = [*self.provenance.findings, *at_level(self.findings, "caution", "detail")]
        return replace(answer, findings=list(dict.fromkeys(findings + answer.findings)))
