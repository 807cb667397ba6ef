"""The blast model for use: what will this blast read, how sure is that, how much may I load?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtrit

from studies.answers.amounts import Amount, read_amount, require_unit, with_unit
from studies.answers.rows import Answer, as_inputs, convert_inputs
from studies.answers.site_margins import with_site_margins
from studies.blasting import site_findings as cautions
from studies.blasting.answers import Charge, SafeDistance, rounded
from studies.blasting.check.answer import Compliance
from studies.blasting.check.checking import check_readings
from studies.blasting.check.measured import Day
from studies.blasting.fitted import site_of
from studies.blasting.law_equations import QuotedLine
from studies.blasting.limits.limit import (
    Limit,
    PlannedLimits,
    largest_inside,
    on_frequencies,
    recorded_bands,
)
from studies.blasting.limits.reading import (
    Limits,
    is_bare_number,
    listed,
    read_limit,
    require_use_of_frequency,
)
from studies.blasting.limits.stated import EXCEEDS, UNDECIDED, StatedRows, read_stated
from studies.blasting.model.scale import LogScale
from studies.blasting.model.site_model import SiteModel
from studies.blasting.place_names import joined
from studies.blasting.plan.cases import recorded_shots
from studies.blasting.plan.placing import at_level_of, shot_in_metres
from studies.blasting.plan.question import Question, on_unapplied_limit, with_other_limits
from studies.blasting.plan.shot import ShotPlan, plan_shot, survey_pit
from studies.blasting.reading.headings import LAYOUT
from studies.blasting.receptors import Source, limits_in_home
from studies.blasting.scaled_distance_rule import on_unmonitored_charge, unmonitored_charge
from studies.blasting.search import SAFETY, Search
from studies.blasting.site_summary import Site
from studies.blasting.upper_bound import Bounded, SiteBound
from studies.findings import Decisions, Finding, caution, require_settled, texts
from studies.records.records import Records, Schema
from studies.records.sheet import Sheet
from studies.spec.provenance import Provenance
from wrf.errors import InputError
from wrf.typing import Bools, Floats, Ints

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DISTANCES = 1000

Settings = Mapping[str, float | str] | None
"""Values of other inputs: the location, coordinates, or the blast's whole design."""


@with_site_margins
@dataclass(frozen=True)
class BlastPredictor:
    """What `studies.load` returns for a blasting study.

    An amount is a number in the records' unit, or text with a unit, such as "300 ft". Answers are
    in the records' units. The examples, here and of each method, ask the study that this makes:

        python -m studies.samples
        python -m studies.ppv --data simulated-season.csv

    Attributes
    ----------
    scale, model, site
        How readings become logarithms, the model of those, and what is known of the records' range.
    others
        Further models, such as the one that follows time. They can only raise the bound.
    line
        The 95% line that each answer's factors start from.
    provenance, records
        The study, file, rows and dates that answers rest on, and the rows themselves.

    Examples
    --------
    >>> import studies.ppv
    >>> model = studies.load(studies.ppv.STUDY)
    >>> 80 < model.max_charge(400, limit=10).max_charge < 130  # kg
    True
    """

    scale: LogScale
    model: SiteModel | Bounded
    line: QuotedLine
    site: Site | None
    """None before there are any records."""
    provenance: Provenance
    records: Records | None = None
    """What it was fitted on. A model of format 1 did not keep them."""
    others: tuple[SiteModel, ...] = ()

    @property
    def schema(self) -> Schema:
        """The records' columns, with their roles and units."""
        return self.scale.schema

    @property
    def bound(self) -> Bounded:
        """The bound that answers rest on: the model's, under the safety rules."""
        if not isinstance(self.model, SiteModel):
            return self.model
        return SiteBound(site_of(self), (self.model, *self.others), self.records, self.decisions)

    @property
    def decisions(self) -> Decisions:
        """What the user has settled."""
        fitted_with = self.records.decisions.entries if self.records else ()
        return Decisions(self.provenance.decisions.entries or fitted_with)

    @property
    def findings(self) -> list[Finding]:
        """What the fit found in the records."""
        return cautions.on_records(self.site, self.records) if self.site else []

    @property
    def recorded_shots(self) -> Floats:
        """The distinct places of the shots on record, in metres."""
        return recorded_shots(self)

    def predict(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
    ) -> pd.DataFrame:
        """What each planned blast will read.

        Parameters
        ----------
        X
            The blasts, with a distance and a charge each. A row's location, coordinates, design,
            own limit, frequency and measured reading count too, if there are such columns.
        confidence, limit, frequency
            As for `max_charge`.

        Returns
        -------
        `prediction`, `upper` and `outside`, on the index of `X`. With a limit, also `limit`,
        `verdict` and `chance_of_exceeding`.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> planned = pd.DataFrame({"distance": [200, 500], "charge": [80, 80]})
        >>> model.predict(planned, limit=10)["verdict"].tolist()
        ['fail', 'pass']
        """
        answer = self.answer(X, confidence, limit=limit, frequency=frequency)
        return self.provenance.stamp(answer.table, answer.findings)

    def answer(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
    ) -> Answer:
        """`predict` and its findings, worked out together.

        Parameters
        ----------
        X, confidence, limit, frequency
            As for `predict`.

        Returns
        -------
        The `table`, and its `findings`.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> model.answer(pd.DataFrame({"distance": [400], "charge": [60]})).findings[0].level
        'detail'
        """
        self.provenance.require_settled()
        cautions.require_bound(self.site, confidence)
        stated = self._stated(X, limit, frequency)
        given = convert_inputs(X, self.schema, LAYOUT)
        as_given, scale = self._rows(given.X), self.scale
        rows = self._usable(as_given)
        scores = np.array([ndtri(confidence)])
        if stated.any_limit:
            for own, named in self._receptors_limits(rows):
                stated = stated.with_limit(own, named)
            farthest = ndtri(cautions.highest_confidence(self.site))
            scores = np.union1d(np.linspace(-farthest, farthest, 15), scores)
        expected, bounds = self.bound.levels(rows, ndtr(scores))
        outside = self._outside(rows)
        if self.site and self.site.contradiction:
            expected[outside] = bounds[outside] = np.nan  # only a law could answer there
        outside = outside | given.untested
        upper = scale.reading(bounds[:, np.searchsorted(scores, ndtri(confidence))])
        answer = pd.DataFrame(
            {"prediction": scale.reading(expected), "upper": upper, "outside": outside}, X.index
        )
        on_other: list[Finding] = []
        if stated.any_limit:
            limits = stated.values(rows[scale.distance].to_numpy(), self._bands(rows), outside)
            reached = [
                np.interp(*pair, scores) for pair in zip(scale.level(limits), bounds, strict=True)
            ]
            answer["limit"] = limits
            measured = stated.measured(limits)
            passes = (upper <= limits) & ~np.isin(measured, [EXCEEDS, UNDECIDED])
            verdicts = np.select([np.isnan(limits), passes], ["", "pass"], "fail")
            answer["verdict"], on_other = with_other_limits(
                self, given.X, verdicts, stated.other_limits, confidence
            )
            on_other += on_unapplied_limit(self)
            if (measured != "").any():
                answer["as_measured"] = measured
            chances = np.round(1 - ndtr(reached), 9)  # or 0.005 would be 0.005000000000000004
            answer["chance_of_exceeding"] = np.where(np.isnan(upper), np.nan, chances)
        on_limits = stated.findings(self._bands(rows), outside, self.schema.meaning)
        on_rows = given.findings + cautions.on_stale_distances(scale, self.records, as_given)
        return Answer(answer, self._settled(as_given, on_limits + on_other + on_rows))

    def max_charge(
        self,
        distance: Amount,
        limit: Limits,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> Charge:
        """The largest charge per delay that meets a limit.

        Parameters
        ----------
        distance
            From the blast to the place to protect.
        limit
            An amount, a standard's name, or a table of frequency and limit. Of a list, all apply.
        confidence
            The share of readings that should stay under the limit.
        design
            Values of other inputs: the location, coordinates, or the blast's whole design. With no
            location, the answer is for the worst.
        frequency
            In Hz, for a limit that depends on it. By default the recorded ones, or 4 Hz.

        Returns
        -------
        The `max_charge`, with the `factors` that lead to it and the `notes` to read first.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> answer = model.max_charge("1500 ft", "din-dwelling", frequency=30)
        >>> answer.limit, answer.max_charge > 50
        (10.0, True)
        """
        (answer,) = self.max_charges(
            [distance], limit, confidence, design=design, frequency=frequency
        )
        if np.isnan(answer.max_charge):
            raise InputError(answer.notes[-1])
        return answer

    def max_charges(
        self,
        distances: Sequence[Amount],
        limit: Limits,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> list[Charge]:
        """`max_charge` at several distances.

        Parameters
        ----------
        distances
            From the blast to each place. There may be up to 1,000.
        limit, confidence, design, frequency
            As for `max_charge`.

        Returns
        -------
        An answer for each. Where there is none, its `max_charge` is NaN and a note says why.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> near, far = model.max_charges([200, 400], limit=10)
        >>> near.max_charge < far.max_charge
        True
        """
        if len(distances) > _MOST_DISTANCES:
            raise InputError(f"Give at most {_MOST_DISTANCES:,} distances, not {len(distances):,}.")
        at = np.array([self._amount(each, self.scale.distance) for each in distances])
        return self._charges_at(at, self._limit(limit, frequency, design), confidence, design)

    def _charges_at(
        self, at: Floats, asked: Limit, confidence: float, design: Settings
    ) -> list[Charge]:
        scale, row = self.scale, self._row_of(design, confidence)
        rows = row.iloc[[0] * len(at)].reset_index(drop=True)
        planned = self._planned_limits(asked, rows.assign(**{scale.distance: at}))
        ours, of_law = self._searches(row, confidence)
        charges = self._allowed_charges(ours, rows, at, planned)
        possible = self.site.largest_possible(row).item() if self.site else np.inf
        capped = charges > possible
        charges = np.array([rounded(each, ROUND_FLOOR) for each in np.minimum(charges, possible)])
        rows = scale.moved(rows, np.log([at, np.nan_to_num(charges, nan=1)]).T)
        outside, factors = self._outside(rows), self._factors(rows, confidence)
        limits = planned.where(outside)
        by_law = self._largest_charges(of_law, at, limits)
        by_rule = [unmonitored_charge(asked, each, scale) for each in at.tolist()]
        on_limit = self._on_limit(asked, rows, outside) + on_unmonitored_charge(by_rule, scale)
        shared = self._settled(rows, on_limit)
        answers = []
        for index, (distance, charge) in enumerate(zip(at.tolist(), charges.tolist(), strict=True)):
            if np.isnan(charge):
                place = with_unit(distance, scale.distance, self.schema)
                text = f"At {place}, this limit is too far from the records for a charge."
                own = [caution(text)]
            else:
                own = self._on_answer(charge, outside[index])
            if capped[index]:
                text = "The limit would allow more, but the design holds no more explosive."
                own.append(caution(text))
            answers.append(
                Charge(
                    distance,
                    float(limits[index]),
                    confidence,
                    charge,
                    rounded(by_law[index], ROUND_FLOOR),
                    bool(outside[index]),
                    shared + own,
                    self.line,
                    {} if np.isnan(charge) else factors[index],
                    own,
                    by_rule[index],
                )
            )
        return answers

    def charge_table(
        self,
        distances: Sequence[Amount],
        limit: Limits,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> pd.DataFrame:
        """The largest charge per delay at several distances, as a table.

        Parameters
        ----------
        distances, limit, confidence, design, frequency
            As for `max_charges`.

        Returns
        -------
        A row for each distance, without the notes and the factors.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> list(model.charge_table([200, 300, 400], limit=10))
        ['distance', 'limit', 'max_charge', 'site_law_charge', 'outside']
        """
        answers = self.max_charges(distances, limit, confidence, design=design, frequency=frequency)
        shown = ["distance", "limit", "max_charge", "site_law_charge", "outside"]
        shown += ["unmonitored_charge"] if any(each.unmonitored_charge for each in answers) else []
        findings = (each for answer in answers for each in answer.findings)
        return self.provenance.stamp(pd.DataFrame(map(vars, answers))[shown], findings)

    def charge_chart(
        self,
        distances: Sequence[Amount],
        limit: Limits,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
        site: str | None = None,
    ) -> "Figure":
        """The largest charge per delay against distance, as a chart for the wall.

        Parameters
        ----------
        distances, limit, confidence, design, frequency
            As for `max_charges`.
        site
            The name at the head of the sheet.

        Returns
        -------
        An A4 sheet.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> chart = model.charge_chart([200, 400], limit=10, site="North Pit")
        """
        from studies.blasting.present.charts import distances_to_draw, facts_of, wall_chart

        asked = self._limit(limit, frequency, design)
        marked = np.array([self._amount(each, self.scale.distance) for each in distances])
        at = distances_to_draw(marked, asked)
        curve = self._charges_at(at, asked, confidence, design)
        (band,) = self._bands(self._planned(design))
        facts = facts_of(self.scale, curve, asked, band, dict(design or {}))
        return wall_chart(self.scale, curve, marked, facts, self.provenance, site)

    def safe_distance(
        self,
        charge: Amount,
        limit: Limits,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> SafeDistance:
        """The nearest distance beyond which a charge meets a limit everywhere.

        Parameters
        ----------
        charge
            The largest charge per delay in the blast.
        limit, confidence, design, frequency
            As for `max_charge`.

        Returns
        -------
        The `safe_distance`, with its `factors` and `notes`.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> round(model.safe_distance(60, limit=10).safe_distance, -2)
        300.0
        """
        scale, row = self.scale, self._row_of(design, confidence)
        asked, load = self._limit(limit, frequency, design), self._amount(charge, scale.charge)
        amount = with_unit(load, scale.charge, self.schema)
        if self.site and load > self.site.largest_possible(row).item():
            totals = " or ".join(self.site.totals)
            raise InputError(f"{amount} per delay is more than this design's {totals}.")
        distance, by_law = (
            self._nearest_distance(search, load, asked, row)
            for search in self._searches(row, confidence)
        )
        if np.isnan(distance):
            raise InputError(f"{amount} at this limit is too far from the records to place.")
        row = scale.moved(row, np.log([[distance, load]]))
        outside = bool(self._outside(row).item())
        # Every point beyond it must pass, and some of those are outside the records.
        on_limit = self._on_limit(asked, row, np.ones(1, dtype=bool))
        findings = self._settled(row, on_limit + asked.conditions + self._on_answer(load, outside))
        value = self._planned_limits(asked, row).outside.item()
        (factors,) = self._factors(row, confidence)
        return SafeDistance(
            load, value, confidence, distance, by_law, outside, findings, self.line, factors
        )

    def plan(
        self,
        receptors: Source,
        at: Sequence[float] | None = None,
        charge: Amount | None = None,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
        companion: "BlastPredictor | None" = None,
        design: Settings = None,
    ) -> ShotPlan:
        """The largest charge per delay that every receptor allows, and each one's own.

        Parameters
        ----------
        receptors
            A file or a table: a name, a distance or coordinates, and a limit for each.
        at
            The shot's easting and northing, and perhaps its level, on the receptors' grid.
        charge
            A charge per delay to pass or fail.
        limit, frequency
            A limit for every receptor beside its own, and the frequency of those that give none.
        companion
            The model of the site's airblast, or of its vibration if this is of airblast. By default
            it is looked for in the home that this model was loaded from.
        design
            The kind of blast, or its whole design. With no kind, the answer is for the worst.
        confidence
            The share of readings that should stay under the limit, at each receptor on its own.

        Returns
        -------
        The `max_charge`, the receptor that it is `governed_by`, and what each of the `receptors`
        allows. With a `charge`, also its `verdict` and `chance_of_exceeding`.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> model.plan("simulated-receptors.csv", at=(451000, 5620000)).governed_by
        'Rose Cottage'
        """
        question = Question.of(self, receptors, confidence, limit, frequency, companion, design)
        load = None if charge is None else self._amount(charge, self.scale.charge)
        return plan_shot(question, at, load)

    def charge_map(
        self,
        receptors: Source,
        at: Sequence[float] | None = None,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
        companion: "BlastPredictor | None" = None,
        design: Settings = None,
        site: str | None = None,
    ) -> "Figure":
        """What `plan` allows all over the pit.

        Parameters
        ----------
        receptors, confidence, limit, frequency, companion, design
            As for `plan`.
        at
            A shot to mark on the map.
        site
            The name at the head of the sheet.

        Returns
        -------
        An A4 sheet.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> pit = model.charge_map("simulated-receptors.csv", site="North Pit")
        """
        from studies.blasting.present.maps import draw_map

        question = Question.of(self, receptors, confidence, limit, frequency, companion, design)
        shot: Floats = np.empty((0, 2))
        plan = None
        if at is not None:
            plan, shot = plan_shot(question, at, None), shot_in_metres(question.sides[0], at)
            question = at_level_of(question, at)
        return draw_map(question, survey_pit(question, shot), shot, plan, site)

    def plan_cautions(
        self,
        receptors: Source,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
        companion: "BlastPredictor | None" = None,
        design: Settings = None,
    ) -> list[str]:
        """What to know before acting on `charge_map`.

        Parameters
        ----------
        receptors, confidence, limit, frequency, companion, design
            As for `plan`.

        Returns
        -------
        Sentences.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> any("airblast" in note for note in model.plan_cautions("simulated-receptors.csv"))
        True
        """
        return Question.of(self, receptors, confidence, limit, frequency, companion, design).notes

    def check(
        self,
        data: Source,
        limit: Limits | None = None,
        *,
        receptors: Source | None = None,
        start: Day = None,
        end: Day = None,
        sheet: str | None = None,
    ) -> Compliance:
        """Measured readings against their limits, and against the blasts before them.

        Parameters
        ----------
        data, sheet
            A file or a table of readings, and the workbook's sheet.
        limit, receptors
            A limit for every reading, and a file or a table with each receptor's.
        start, end
            The first and the last day to check, as dates or as "2026-03-31".

        Returns
        -------
        The `status`, the `readings`, and those that are `exceedances`, `undecided` or `unusual`.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> found = model.check("simulated-season.csv", receptors="simulated-receptors.csv")
        >>> found.status, 83 in found.exceedances["line"].tolist()
        ('exceeds', True)
        """
        return check_readings(
            data,
            limit,
            receptors=receptors,
            start=start,
            end=end,
            sheet=sheet,
            airblast=self.scale.is_airblast,
            fitted=self,
            provenance=self.provenance,
        )

    def compliance_page(self, found: Compliance, site: str | None = None) -> str:
        """A page for a regulator, which prints on A4.

        Parameters
        ----------
        found
            What `check` returned.
        site
            The name at the head of the page.

        Returns
        -------
        The page, as HTML.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> found = model.check("simulated-season.csv", limit=50, start="2026-05-15")
        >>> "North Pit" in model.compliance_page(found, site="North Pit")
        True
        """
        from studies.blasting.present.sheets import compliance_page

        return compliance_page(found, site)

    def cautions(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        *,
        limit: Limits | None = None,
        frequency: float | None = None,
    ) -> list[str]:
        """What to know before acting on `predict`.

        Parameters
        ----------
        X, confidence, limit, frequency
            As for `predict`.

        Returns
        -------
        Sentences, the first of which names the study and its records.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> model.cautions(pd.DataFrame({"distance": [400], "charge": [60]}))[0]
        'Study: ppv-simulated...'
        """
        return self.answer(X, confidence, limit=limit, frequency=frequency).notes

    def read_stated(self, sheet: Sheet) -> tuple[pd.DataFrame, list[Finding]]:
        """A planned file's own limits, frequencies and readings, as `predict` takes them."""
        return read_stated(sheet, self.schema)

    def summary(self) -> list[str]:
        """The site law, and what stands in the way of an answer.

        Returns
        -------
        Sentences, for the terminal and the report.

        Examples
        --------
        >>> import studies.ppv
        >>> model = studies.load(studies.ppv.STUDY)
        >>> any("law" in sentence for sentence in model.summary())
        True
        """
        if self.site is None:
            return []
        middle = (self.site.laws.least + self.site.laws.most)[None] / 2
        row = self.scale.moved(self._planned(None), middle)
        return cautions.summary(self.site) + texts(self.bound.findings(row))

    def _settled(self, rows: pd.DataFrame, on_question: list[Finding]) -> list[Finding]:
        """All the findings of an answer for these rows. It is refused if one is open."""
        found = [*self.provenance.findings, *self.findings]
        if self.site:
            found += cautions.on_rows(self.site, rows)
        found += self.bound.findings(self._usable(rows)) + on_question
        require_settled(found)
        return list(dict.fromkeys(found))

    def _on_answer(self, charge: float, outside: bool) -> list[Finding]:
        return cautions.on_answer(self.site, charge, outside) if self.site else []

    def _amount(self, amount: Amount, column: str) -> float:
        if self.site is None:
            require_unit(amount, self.schema.units[column])
        return read_amount(amount, column, self.schema)

    def _limit(self, limit: Limits | None, frequency: float | None, design: Settings) -> Limit:
        asked = self._read_limit(limit, frequency)
        if not asked.clauses:
            raise InputError("Give a limit.")
        for own, _ in self._receptors_limits(self._planned(design)):
            asked = asked.joined(own)
        require_use_of_frequency([asked], frequency)
        return asked

    def _receptors_limits(self, rows: pd.DataFrame) -> list[tuple[Limit, Bools]]:
        """That of each of the site's receptors which some rows name, with those rows."""
        names = self.scale.locations(rows)
        own = limits_in_home(self.provenance.home, self.scale) if names.notna().any() else {}
        return [(own[name], (names == name).to_numpy()) for name in own if name in set(names)]

    def _stated(self, X: pd.DataFrame, limit: Limits | None, frequency: float | None) -> StatedRows:
        stated = StatedRows.of(X, self.schema, self._read_limit(limit, frequency))
        require_use_of_frequency([each for each, _ in stated.limits], frequency)
        return stated

    def _read_limit(self, limit: Limits | None, frequency: float | None) -> Limit:
        asked = read_limit(limit, self.schema, frequency)
        for bare in filter(is_bare_number, listed(limit) if self.site is None else ()):
            require_unit(str(bare), self.schema.units[self.schema.target])
        return asked

    def _bands(self, rows: pd.DataFrame) -> Floats:
        return recorded_bands(self.records, self.scale.locations(rows))

    def _planned_limits(self, limit: Limit, rows: pd.DataFrame) -> PlannedLimits:
        return PlannedLimits.of(limit, rows[self.scale.distance].to_numpy(), self._bands(rows))

    def _on_limit(self, limit: Limit, rows: pd.DataFrame, outside: Bools) -> list[Finding]:
        frequencies = on_frequencies(limit, self._bands(rows), outside)
        return frequencies + limit.findings(self.schema.meaning) + on_unapplied_limit(self)

    def _rows(self, X: pd.DataFrame) -> pd.DataFrame:
        shot = [self.scale.distance, self.scale.charge]
        rows = as_inputs(X, self.schema, shot)
        if (wrong := (rows[shot] <= 0).any(axis=1)).any():
            raise InputError(f"Row {wrong.argmax() + 1}: distance and charge must be above zero.")
        if (location := self.scale.location) and self.site:
            rows[location] = joined(rows[location], self.site.locations, self.decisions)
        return rows

    def _usable(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.site.with_usable_designs(rows) if self.site else rows

    def _outside(self, rows: pd.DataFrame) -> Bools:
        return self.site.outside(rows) if self.site else np.ones(len(rows), dtype=bool)

    def _planned(self, design: Settings) -> pd.DataFrame:
        """One row with this design, at a distance and a charge that are still to be set."""
        shot = {self.scale.distance: 1.0, self.scale.charge: 1.0}
        return self._rows(pd.DataFrame([{**(design or {}), **shot}]))

    def _row_of(self, design: Settings, confidence: float) -> pd.DataFrame:
        self.provenance.require_settled()
        cautions.require_bound(self.site, confidence)
        row = self._planned(design)
        if self.site:
            cautions.require_charge_law(self.site)
            cautions.require_design(self.site, row, list(design or {}))
        elif design:
            raise InputError(f"With no records, {next(iter(design))!r} cannot be set.")
        return row

    def _searches(self, row: pd.DataFrame, confidence: float) -> tuple[Search, Search | None]:
        """Of our bound, and of the quoted line if the records give one."""
        ours = Search(self.bound.bound_for(row, confidence), *self.bound.breaks(row))
        if self.site is None or not self.site.laws.attenuates:
            return ours, None
        laws = self.site.laws
        low, high = stdtrit(laws.chosen.line.textbook.freedom, [0.95, confidence])
        shift = laws.chosen.margin * (high / low - 1)
        distances, charges = np.transpose([laws.least, laws.most])
        return ours, Search(lambda at: self.line.level(self.scale, at) + shift, distances, charges)

    def _allowed_charges(
        self, search: Search, rows: pd.DataFrame, at: Floats, limits: PlannedLimits
    ) -> Floats:
        cautious = self._largest_charges(search, at, limits.outside)
        if (limits.inside == limits.outside).all():
            return cautious

        def is_outside(places: Ints, charges: Floats) -> Bools:
            shots = np.column_stack([np.log(at[places]), charges])
            return self._outside(self.scale.moved(rows.iloc[places], shots))

        with np.errstate(divide="ignore"):  # where no charge passes
            ends = np.log([cautious, self._largest_charges(search, at, limits.inside)])
        return np.exp(largest_inside(ends[0], ends[1], is_outside))

    def _largest_charges(self, search: Search | None, at: Floats, limits: Floats) -> Floats:
        charges = np.full(len(at), np.nan)
        for limit in np.unique(limits) if search else ():
            assert search is not None
            level, rows = float(self.scale.level(limit)) - SAFETY, limits == limit
            charges[rows] = np.exp(search.largest_charges(np.log(at[rows]), level))
        return charges

    def _nearest_distance(
        self, search: Search | None, charge: float, limit: Limit, row: pd.DataFrame
    ) -> float:
        if search is None:
            return np.nan
        starts = limit.starts
        bands = self._bands(row).repeat(len(starts), axis=0)
        values = PlannedLimits.of(limit, np.append(starts[1:], np.inf), bands).outside
        levels = self.scale.level(values) - SAFETY
        nearest = np.exp([search.nearest_distance(np.log(charge), level) for level in levels])
        # A limit that steps down can fail again farther out.
        failing_to = np.minimum(nearest, [*starts[1:], np.inf])[nearest > starts]
        return rounded(failing_to.max(initial=0.0), ROUND_CEILING)

    def _factors(self, rows: pd.DataFrame, confidence: float) -> list[dict[str, float]]:
        """For each row, what leads from the quoted 95% line to its bound."""
        parts = self.bound.parts(rows, confidence)
        quoted = self.line.level(self.scale, self.scale.shots(rows))
        parts.insert(0, "law and scatter", parts.pop("law") + parts.pop("scatter") - quoted)
        return np.exp(parts).round(3).to_dict("records")
