"""The backfill model for use: how strong will this mix be, which mix is enough, and when?"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from studies.answers.amounts import Amount, with_unit
from studies.answers.rows import Answer, as_inputs, convert_inputs
from studies.answers.site_margins import with_site_margins
from studies.backfill import policy, stated
from studies.backfill import stated as early
from studies.backfill.binder import Binder
from studies.backfill.bounded import Bounded
from studies.backfill.check.answer import Checked
from studies.backfill.check.checking import check_results
from studies.backfill.mix.days import Curing, first_day
from studies.backfill.mix.mixes import Mixes, leanest_mixes
from studies.backfill.mix.question import (
    Amounts,
    Costs,
    Question,
    listed,
    read_requirements,
    solids_cap,
)
from studies.backfill.mix.schedule import Schedule, make_schedule, on_lines, read_stopes
from studies.backfill.mix.search import Search
from studies.backfill.model.fitting import Fit
from studies.backfill.model.flow import Flow, FlowLimit
from studies.backfill.model.strength import StrengthModel
from studies.backfill.next.further import further_mixes
from studies.backfill.next.proposal import Proposal, check_count
from studies.backfill.next.ranges import AskedRanges, read_ranges
from studies.backfill.programme import Programme, check_one_age, read_age
from studies.backfill.reading.flow import SLUMP, YIELD_STRESS, FlowTest, flow_units
from studies.backfill.reading.layout import STRENGTH
from studies.backfill.recipes import Recipes, Settings
from studies.findings import Finding, at_level, caution, open_point, require_settled
from studies.records.columns import read_heading
from studies.records.records import Records, Schema
from studies.records.sheet import Sheet
from studies.spec.provenance import UNRECORDED, Provenance
from wrf.errors import InputError
from wrf.tables.reading import FIRST_LINE
from wrf.text import plain
from wrf.typing import Bools, Floats
from wrf.uncertainty.conformal import check_confidence
from wrf.uncertainty.domain import Domain

_SCORES, _LEAST_CHANCE = np.linspace(-3.1, 3.1, 31), 0.001
"""Chances are told from 0.1% to 99.9%."""
_UNSET = "A mix that is like one too weak to test at that age has a lower bound of 0."
_OUTSIDE = "Outside what was tested, the lower bound promises nothing. Test such a mix first."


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
        What the answers rest on. A model of the first release kept no records.
    slips
        Findings on the values that look mistyped.
    deviations
        How much stronger each record was than other batches predicted, in standard deviations.

    Examples
    --------
    >>> import studies.backfill
    >>> model = studies.load(studies.backfill.STUDY)
    >>> found = model.mixes("800 kPa", age=28, settings={"solids": 74})
    >>> mix = found.table.head(1)[model.schema.inputs]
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
    >>> model.answer(mix).notes == model.cautions(mix)
    True
    >>> sentences, table = model.summary(), model.outlook(mix, 0.95, None).table
    """

    model: Bounded
    domain: Domain
    programme: Programme
    binder: Binder | None
    provenance: Provenance = UNRECORDED
    records: Records | None = None
    slips: list[Finding] = field(default_factory=list)
    deviations: Floats = field(default_factory=lambda: np.empty(0))

    @classmethod
    def of(cls, fit: Fit) -> Self:
        """The model for use, around a fitted strength model."""
        records = fit.records
        provenance = Provenance(
            source=records.source, rows=len(records), simulated=records.simulated
        )
        domain = Domain.fit(records.X, records.groups)
        found = (records, fit.slips, fit.deviations)
        return cls(fit.model, domain, fit.programme, fit.binder, provenance, *found)

    @property
    def schema(self) -> Schema:
        """What the columns of the records mean."""
        return self.programme.schema

    @property
    def age(self) -> str | None:
        """The column of ages, if the records have more than one."""
        return self.programme.age

    @cached_property
    def recipes(self) -> Recipes:
        """What was batched. Batches that differ only by metering are one recipe."""
        return Recipes.of(self.programme, self.binder)

    @property
    def findings(self) -> list[Finding]:
        """What the fit found in the records: changes over time, and values that look mistyped."""
        return [*self.model.findings(), *self.slips]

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
        `prediction`, `lower` and `outside`, on the index of `X`. With early results, also their
        number, in `early_results`. With a `strength`, also `required`, `verdict` and
        `chance_of_reaching`.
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
        """`predict`'s table with its findings, which are worked out together.

        Parameters
        ----------
        X, confidence, strength, safety_factor
            As for `predict`.

        Returns
        -------
        With `table`, `findings` and `notes`.
        """
        self.provenance.require_settled()
        required = None
        if strength is not None:
            required = policy.required_strength(strength, self.programme, safety_factor)
        found = self.outlook(X, confidence, required)
        return replace(found, findings=self._settled(found.findings))

    def outlook(self, X: pd.DataFrame, confidence: float, required: float | None) -> Answer:
        """`answer` without its refusals, for `check` and the report's evidence.

        Parameters
        ----------
        X, confidence
            As for `predict`.
        required
            A strength in the records' unit, or None.

        Returns
        -------
        As `answer` does, but with only the findings on these rows.
        """
        check_confidence(confidence)
        given, (said, on_said) = convert_inputs(X, self.schema), self._stated(X)
        rows = self.recipes.completed(as_inputs(given.X, self.schema, []))
        informed, findings = self._informed(rows, said), [*given.findings, *on_said]
        asked = ndtri(confidence)
        scores = np.array([asked]) if required is None else np.union1d(_SCORES, asked)
        expected, bounds, is_outside, is_unset = self._forecast(rows, ndtr(scores), informed)
        lower = bounds[:, np.searchsorted(scores, asked)]
        answer: dict[str, np.ndarray] = {
            "prediction": expected,
            "lower": lower,
            "outside": is_outside | is_unset | given.untested,
        }
        if informed and said is not None:
            answer["early_results"] = informed.results
            findings += early.on_early_results(informed, said)
        if required is not None:
            answer["required"] = np.full(len(rows), required)
            passes = lower >= required
            if said is not None:
                passes &= ~early.falls_short(said, required)
            answer["verdict"] = np.where(passes, "pass", "fail")
            chances = [ndtr(np.interp(-required, -each, scores)) for each in bounds]
            answer["chance_of_reaching"] = np.clip(chances, _LEAST_CHANCE, 1 - _LEAST_CHANCE)
        marks = {self._too_few(confidence): np.isnan(lower), _UNSET: is_unset, _OUTSIDE: is_outside}
        findings += [caution(text) for text, marked in marks.items() if marked.any()]
        return Answer(pd.DataFrame(answer, index=X.index), findings)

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
        costs: Costs | None = None,
    ) -> Mixes:
        """The leanest mixes whose lower bound reaches a strength, batched or between batched ones.

        Parameters
        ----------
        strength
            To be reached, such as 1.5 or "800 kPa". Give a list for several requirements.
        age
            For each strength, in days unless it has a unit. Leave it out if the records have one.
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
            The price of a tonne of binder; or of each type, and of each part such as slag. The
            cheapest mix then comes first.

        Returns
        -------
        Up to five mixes in `table`, and the `nearest_batched` one that is enough.
        """
        search = self._search(confidence, costs)
        question = Question(
            read_requirements(strength, age, self.programme, safety_factor),
            settings or {},
            solids_cap(max_solids, self.recipes),
            self._flow_limits(listed(max_yield_stress), listed(min_slump), confidence),
        )
        found = leanest_mixes(search, question)
        return replace(found, findings=self._settled(found.findings))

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
        costs: Costs | None = None,
        specific_gravity: float | None = None,
        sheet: str | None = None,
    ) -> Schedule:
        """The leanest mix for each of a list of stopes, with its binder and cost.

        Parameters
        ----------
        stopes
            A file or a table, with a row for each requirement: `Stope`, `Strength (kPa)` and
            `Age (days)`. It may add dry tonnes or a volume, limits on the solids, slump or yield
            stress, a safety factor, and inputs to fix.
        confidence, settings, safety_factor, max_solids, max_yield_stress, min_slump, costs
            As for `mixes`, and for every stope. Where a stope has its own too, the stricter holds.
        specific_gravity
            Of the solids, to turn a volume into tonnes.
        sheet
            The workbook's sheet.

        Returns
        -------
        A row for each stope in `table`, and the `totals`.
        """
        search, questions = self._search(confidence, costs), []
        units = self.schema.units | flow_units(self.records.beside if self.records else ())
        schema = replace(self.schema, units=units)
        listing = read_stopes(stopes, schema, sheet, self.provenance.decisions)
        common = Question(
            (),
            self.recipes.by_column(settings or {}),
            solids_cap(max_solids, self.recipes),
            self._flow_limits(listed(max_yield_stress), listed(min_slump), confidence),
        )
        for stope in listing.stopes:
            with on_lines(listing.source, stope.lines):
                own = (stope.limits[YIELD_STRESS.name], stope.limits[SLUMP.name])
                limits = self._flow_limits(*own, confidence)
            questions.append(stope.question(common, limits, self.recipes, safety_factor))
        found = make_schedule(search, listing, questions, specific_gravity)
        return replace(found, findings=self._settled(found.findings))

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
        costs: Costs | None = None,
    ) -> Proposal:
        """The mixes whose tests should most lower the cost of the leanest assured one.

        Parameters
        ----------
        strength, age, confidence
            As for `mixes`.
        count
            How many mixes to cast.
        ranges
            The least and the most of any input, such as `{"binder": (3, 9)}`; for text, a list.
            Without one, the binder may go a third beyond what was tested, and nothing else beyond.
        settings, safety_factor, max_solids, max_yield_stress, min_slump, costs
            As for `mixes`.

        Returns
        -------
        The `mixes`, a `sheet` for their results, and the `saving` that they should bring.
        """
        search = self._search(confidence, costs)
        check_count(count)
        if self.records is None or not isinstance(self.model, StrengthModel):
            raise InputError(f"This model kept no records to go on from. {self.provenance.refit}")
        question = Question(
            read_requirements(strength, age, self.programme, safety_factor),
            max_solids=solids_cap(max_solids, self.recipes),
            flow_limits=self._flow_limits(listed(max_yield_stress), listed(min_slump), confidence),
        )
        within = read_ranges(ranges or {}, settings or {}, self.schema)
        found = further_mixes(search, self.model, self.records, question, within, count, confidence)
        return replace(found, findings=self._settled(found.findings))

    def days(
        self,
        strength: Amount,
        settings: Settings | None = None,
        confidence: float = 0.95,
        *,
        safety_factor: float = 1.0,
    ) -> Curing:
        """The first age from which a mix's lower bound stays at or above a strength.

        Parameters
        ----------
        strength
            To be reached, such as 1.5 or "800 kPa".
        settings
            The mix: each input that the records leave a choice about.
        confidence
            The share of specimens that should reach the strength.
        safety_factor
            It multiplies the strength.

        Returns
        -------
        The age, in `days`. It is never beyond the ages tested.
        """
        self.provenance.require_settled()
        required = policy.required_strength(strength, self.programme, safety_factor)
        predict = partial(self._bounded, confidence=confidence)
        found = first_day(predict, self.recipes, settings or {}, required)
        return replace(found, findings=self._settled(found.findings))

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
        data
            A plant's log, as a file or a table. It may repeat the records, or carry on from them.
        strength, age
            What each batch must reach, and by when. Give lists for several requirements. One in
            the log itself applies as well, and then these may be left out.
        confidence
            A batch that is less likely than this to reach the strength is at risk.
        sheet
            The workbook's sheet.

        Returns
        -------
        With a `status`, and the tables `failures`, `undecided`, `overdue`, `unusual` and `at_risk`.
        """
        check_confidence(confidence)
        if self.records is None:
            raise InputError(f"This model kept no records to compare with. {self.provenance.refit}")
        specimens = stated.read_specimens(data, self.schema, sheet, self.provenance.decisions)
        asked: Sequence[tuple[float | None, float | None]]
        if listed(strength) or len(listed(age)) > 1:
            asked = read_requirements(listed(strength), age, self.programme)
        else:
            asked = [(None, read_age(each, self.schema)) for each in listed(age)] or [(None, None)]
        return check_results(self, self.records, specimens, asked, confidence)

    def cautions(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        strength: Amount | None = None,
        *,
        safety_factor: float = 1.0,
    ) -> list[str]:
        """What to know before acting on `predict`'s answer, as sentences.

        Parameters
        ----------
        X, confidence, strength, safety_factor
            As for `predict`.

        Returns
        -------
        Sentences.
        """
        return self.answer(X, confidence, strength, safety_factor=safety_factor).notes

    def summary(self) -> list[str]:
        """A few sentences on the model, for the terminal and the report.

        Returns
        -------
        Sentences.
        """
        binder = [str(self.binder)] if self.binder else []
        return [*binder, *(each.text for each in self.findings), self.margin]

    @property
    def margin(self) -> str:
        """A sentence on how far the bound lies below a typical mix's strength."""
        middle = np.argsort(self.programme.strengths)[[len(self.programme.strengths) // 2]]
        found = self.model.strengths(self.programme.table.iloc[middle], np.array([0.95]))
        if np.isnan(found[1]).any():
            return self._too_few(0.95)
        mean, bound = (
            with_unit(float(plain(each.item(), 3)), self.schema.target, self.schema)
            for each in found
        )
        return f"Of a typical mix that averages {mean}, 95% of specimens should reach {bound}."

    def read_stated(self, sheet: Sheet) -> tuple[pd.DataFrame, list[Finding]]:
        """The results, names and dates that a planned sheet states beside its inputs."""
        said, findings = stated.read_stated(sheet, self.schema)
        return said, [*findings, *map(caution, check_one_age(sheet.table, self.schema))]

    def _settled(self, of_question: list[Finding]) -> list[Finding]:
        """All the findings of an answer, unless its question has raised an open point."""
        require_settled(of_question)
        of_fit = at_level(self.findings, "caution", "detail")
        return list(dict.fromkeys([*self.provenance.findings, *of_fit, *of_question]))

    def _search(self, confidence: float, costs: Costs | None) -> Search:
        self.provenance.require_settled()
        check_confidence(confidence)
        if self.binder is None:
            raise InputError(
                "Choosing a mix needs the binder among the inputs. Run the study again with "
                "--binder-column."
            )

        def strengths(rows: pd.DataFrame) -> Floats:
            return self._bounded(rows, confidence).to_numpy(dtype=float)

        return Search(self.recipes, strengths, self.model.is_smooth, costs)

    def _flow_limits(
        self, yield_stresses: list[Amount], slumps: list[Amount], confidence: float
    ) -> tuple[FlowLimit, ...]:
        asked = {YIELD_STRESS: yield_stresses, SLUMP: slumps}
        for kind in asked:
            if asked[kind] and kind not in self._flows:
                self._flows[kind] = Flow.fit(kind, self.records, self.recipes)
        return tuple(self._flows[k].limit(each, confidence) for k in asked for each in asked[k])

    @cached_property
    def _flows(self) -> dict[FlowTest, Flow]:
        """Each is fitted when it is first asked about."""
        return {}

    def _bounded(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """`predict`, for the searches, whose rows need no reading."""
        check_confidence(confidence)
        expected, bounds, is_outside, is_unset = self._forecast(rows, np.array([confidence]), None)
        if np.isnan(bounds).any():
            raise InputError(self._too_few(confidence))
        answer = {"prediction": expected, "lower": bounds[:, 0], "outside": is_outside | is_unset}
        return pd.DataFrame(answer, index=rows.index)

    def _too_few(self, confidence: float) -> str:
        return (
            f"This model has too few mixes for a lower bound at a confidence of {confidence:g}. "
            f"{self.provenance.refit}"
        )

    def _stated(self, X: pd.DataFrame) -> tuple[pd.DataFrame | None, list[Finding]]:
        """The `STATED` columns, indexed from 0, if the table may state anything that matters."""
        if stated.RESULT in X:
            return X[list(stated.STATED)].reset_index(drop=True), []
        others = X.loc[:, ~X.columns.isin([*self.schema.inputs, *self.schema.roles])]
        gaps = others.isna() | (others == "")
        may_state = self.schema.target in others or not self.age or (gaps.any() & ~gaps.all()).any()
        headings = [read_heading(str(name)) for name in others]
        may_state |= any(h.unit in STRENGTH.units or h.rank(STRENGTH) is not None for h in headings)
        if others.empty or not may_state:
            return None, []
        planned = stated.read_specimens(X, self.schema, None, self.provenance.decisions).planned
        said, findings = self.read_stated(planned.sheet)
        if said[stated.LINE].duplicated().any():
            text = "Results in a wide table are not used here. Give each a row of its own."
            return None, [open_point(text)]
        said = said.set_axis(planned.lines - FIRST_LINE).reindex(range(len(X)))
        return said.fillna({stated.SIDE: 0}), findings

    def _informed(self, rows: pd.DataFrame, said: pd.DataFrame | None) -> early.Informed | None:
        if said is None or self.records is None:
            return None
        return early.informed(self.model, self.programme, rows, said)

    def _forecast(
        self, rows: pd.DataFrame, confidences: Floats, informed: early.Informed | None
    ) -> tuple[Floats, Floats, Bools, Bools]:
        """Each row's expected strength, its bounds, and whether it is outside, or may not set."""
        known = informed.early if informed else None
        expected, bounds = self.model.strengths(rows, confidences, known)
        if (edge := policy.at_the_edge(rows, self.programme)) is not None:
            bounds = np.minimum(bounds, self.model.strengths(edge, confidences, known)[1])
        doubtful, under = policy.may_not_set(self.recipes, rows)
        if informed:
            doubtful |= informed.unset
            kept = early.kept_by_weak_batches(self.model, rows, informed, expected)
            expected, bounds = expected * kept, bounds * kept[:, None]
            if (unsure := informed.unsure).any():
                alone = self._forecast(rows[unsure], confidences, None)
                expected[unsure] = np.minimum(expected[unsure], alone[0])
                bounds[unsure] = np.minimum(bounds[unsure], alone[1])
        bounds[doubtful] = 0
        is_outside = policy.outside(rows, self.recipes, self.domain, self.model.is_smooth)
        return np.minimum(expected, under), bounds, is_outside, doubtful
