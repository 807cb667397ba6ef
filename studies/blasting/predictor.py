"""The blast model for use: what will this blast read, how sure is that, how much may I load?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from studies.blasting import cautions
from studies.blasting.answers import Charge, SafeDistance, rounded
from studies.blasting.bounded import Bounded
from studies.blasting.limits import Limit, read_limit
from studies.blasting.quoting import QuotedLine
from studies.blasting.readings import Logs
from studies.blasting.search import Search
from studies.blasting.site import Site
from studies.questions.amounts import Amount, read_amount, require_unit, with_unit
from studies.questions.given import read_given
from studies.questions.rows import as_inputs
from studies.records.model import Schema
from studies.spec.provenance import Provenance
from wrf.data.arrays import Bools, Floats
from wrf.errors import InputError

Settings = Mapping[str, float | str] | None
"""Values of other inputs: the location, coordinates, or the blast's whole design."""

_SAFETY = 1e-9  # in logs, so that rounding never tips an answer over its limit


@dataclass(frozen=True)
class BlastPredictor:
    """What `studies.load` returns for a blasting study.

    An amount is a number in the records' unit, or text with a unit, such as "300 ft". A `limit`
    may also name a standard, which `frequency` (in Hz) then applies to. `confidence` is the share
    of readings that should stay under the bound. `design` sets other inputs, such as the location.
    """

    logs: Logs
    model: Bounded
    line: QuotedLine
    """The 95% line that each answer's factors start from."""
    site: Site | None
    """None before there are any records."""
    provenance: Provenance

    @property
    def schema(self) -> Schema:
        return self.logs.schema

    def predict(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        *,
        limit: Amount | None = None,
        frequency: float | None = None,
    ) -> pd.DataFrame:
        """`prediction`, `upper` and `outside` for each row of `X`; with a limit, also a verdict."""
        cautions.require_bound(self.site, confidence)
        if limit is None and frequency is not None:
            raise InputError("A frequency needs a named limit to apply to.")
        given = read_given(X, self.schema)
        rows, logs = self._usable(self._rows(given.X)), self.logs
        scores = np.array([ndtri(confidence)])
        if limit is not None:
            farthest = ndtri(cautions.highest_confidence(self.site))
            scores = np.union1d(np.linspace(-farthest, farthest, 15), scores)
        expected, bounds = self.model.levels(rows, ndtr(scores))
        outside = self._outside(rows)
        if self.site and self.site.contradiction:
            expected[outside] = bounds[outside] = np.nan  # only a law could answer there
        outside = outside | given.untested
        upper = logs.reading(bounds[:, np.searchsorted(scores, ndtri(confidence))])
        answer = pd.DataFrame(
            {"prediction": logs.reading(expected), "upper": upper, "outside": outside}, X.index
        )
        if limit is not None:
            limits = self._limit(limit, frequency).at(rows[logs.distance].to_numpy())
            reached = [
                np.interp(*pair, scores) for pair in zip(logs.level(limits), bounds, strict=True)
            ]
            answer["limit"] = limits
            answer["verdict"] = np.where(upper <= limits, "pass", "fail")
            answer["chance_of_exceeding"] = np.where(np.isnan(upper), np.nan, 1 - ndtr(reached))
        return self.provenance.stamp(answer)

    def max_charge(
        self,
        distance: Amount,
        limit: Amount,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> Charge:
        """The largest charge per delay that meets `limit` at `distance`."""
        (answer,) = self.max_charges(
            [distance], limit, confidence, design=design, frequency=frequency
        )
        if np.isnan(answer.max_charge):
            raise InputError(answer.notes[-1])
        return answer

    def max_charges(
        self,
        distances: Sequence[Amount],
        limit: Amount,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> list[Charge]:
        """`max_charge` at several distances. Where there is no answer it is NaN, with a note."""
        logs, row = self.logs, self._row_of(design, confidence)
        at = np.array([self._amount(each, logs.distance) for each in distances])
        limits = self._limit(limit, frequency).at(at)
        charges, by_law = (
            self._largest_charges(search, at, limits) for search in self._searches(row, confidence)
        )
        possible = self.site.largest_possible(row).item() if self.site else np.inf
        capped = charges > possible
        charges = np.array([rounded(each, ROUND_FLOOR) for each in np.minimum(charges, possible)])
        rows = logs.moved(row.iloc[[0] * len(at)], np.log([at, np.nan_to_num(charges, nan=1)]).T)
        rows = rows.reset_index(drop=True)
        outside, factors = self._outside(rows), self._factors(rows, confidence)
        shared = self._cautions(rows, limit, frequency)
        answers = []
        for index, (distance, charge) in enumerate(zip(at.tolist(), charges.tolist(), strict=True)):
            if np.isnan(charge):
                place = with_unit(distance, logs.distance, self.schema)
                own = [f"At {place}, this limit is too far from the records for a charge."]
            else:
                own = self._on_answer(charge, outside[index])
            if capped[index]:
                own.append("The limit would allow more, but the design holds no more explosive.")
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
                )
            )
        return answers

    def charge_table(
        self,
        distances: Sequence[Amount],
        limit: Amount,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> pd.DataFrame:
        """`max_charges` as a table, without the notes and the factors."""
        answers = self.max_charges(distances, limit, confidence, design=design, frequency=frequency)
        table = pd.DataFrame(map(vars, answers))
        return self.provenance.stamp(table.drop(columns=["confidence", "notes", "line", "factors"]))

    def safe_distance(
        self,
        charge: Amount,
        limit: Amount,
        confidence: float = 0.95,
        *,
        design: Settings = None,
        frequency: float | None = None,
    ) -> SafeDistance:
        """The nearest distance beyond which `charge` per delay meets `limit` everywhere."""
        logs, row = self.logs, self._row_of(design, confidence)
        limits, load = self._limit(limit, frequency), self._amount(charge, logs.charge)
        amount = with_unit(load, logs.charge, self.schema)
        if self.site and load > self.site.largest_possible(row).item():
            totals = " or ".join(self.site.totals)
            raise InputError(f"{amount} per delay is more than this design's {totals}.")
        distance, by_law = (
            self._nearest_distance(search, load, limits)
            for search in self._searches(row, confidence)
        )
        if np.isnan(distance):
            raise InputError(f"{amount} at this limit is too far from the records to place.")
        row = logs.moved(row, np.log([[distance, load]]))
        outside = bool(self._outside(row).item())
        notes = self._cautions(row, limit, frequency) + self._on_answer(load, outside)
        value, (factors,) = limits.at(np.array([distance])).item(), self._factors(row, confidence)
        return SafeDistance(
            load, value, confidence, distance, by_law, outside, notes, self.line, factors
        )

    def cautions(
        self,
        X: pd.DataFrame,
        confidence: float = 0.95,
        *,
        limit: Amount | None = None,
        frequency: float | None = None,
    ) -> list[str]:
        """What to know before acting on `predict` with the same arguments, as sentences."""
        given = read_given(X, self.schema)
        return self._cautions(self._rows(given.X), limit, frequency) + given.notes

    def summary(self) -> list[str]:
        """The site law, and what stands in the way of an answer, as sentences."""
        if self.site is None:
            return []
        middle = (self.site.laws.least + self.site.laws.most)[None] / 2
        row = self.logs.moved(self._planned(None), middle)
        return cautions.summary(self.site) + self.model.notes(row)

    def _cautions(
        self, rows: pd.DataFrame, limit: Amount | None, frequency: float | None
    ) -> list[str]:
        notes = self.provenance.sentences
        if limit is not None:
            notes += self._limit(limit, frequency).notes
        if self.site:
            notes += cautions.on_site(self.site) + cautions.on_rows(self.site, rows)
        return notes + self.model.notes(self._usable(rows))

    def _on_answer(self, charge: float, outside: bool) -> list[str]:
        return cautions.on_answer(self.site, charge, outside) if self.site else []

    def _amount(self, amount: Amount, column: str) -> float:
        if self.site is None:
            require_unit(amount, self.schema.units[column])
        return read_amount(amount, column, self.schema)

    def _limit(self, limit: Amount, frequency: float | None) -> Limit:
        limits = read_limit(limit, self.schema, frequency)
        if self.site is None and not limits.notes:  # a standard has a unit of its own
            require_unit(limit, self.schema.units[self.schema.target])
        return limits

    def _rows(self, X: pd.DataFrame) -> pd.DataFrame:
        shot = [self.logs.distance, self.logs.charge]
        rows = as_inputs(X, self.schema, shot)
        if (wrong := (rows[shot] <= 0).any(axis=1)).any():
            raise InputError(f"Row {wrong.argmax() + 1}: distance and charge must be above zero.")
        return rows

    def _usable(self, rows: pd.DataFrame) -> pd.DataFrame:
        return self.site.with_usable_designs(rows) if self.site else rows

    def _outside(self, rows: pd.DataFrame) -> Bools:
        return self.site.outside(rows) if self.site else np.ones(len(rows), dtype=bool)

    def _planned(self, design: Settings) -> pd.DataFrame:
        """One row with this design, at a distance and a charge that are still to be set."""
        shot = {self.logs.distance: 1.0, self.logs.charge: 1.0}
        return self._rows(pd.DataFrame([{**(design or {}), **shot}]))

    def _row_of(self, design: Settings, confidence: float) -> pd.DataFrame:
        cautions.require_bound(self.site, confidence)
        row = self._planned(design)
        if self.site:
            cautions.require_charge_law(self.site)
            cautions.require_design(self.site, row, list(design or {}))
        elif design:
            raise InputError(f"With no records, {next(iter(design))!r} cannot be set.")
        return row

    def _searches(self, row: pd.DataFrame, confidence: float) -> tuple[Search, Search | None]:
        """Of our bound, and of the site law's if the records give one."""
        ours = Search(self.model.bound_for(row, confidence), *self.model.breaks(row))
        if self.site is None or not self.site.laws.attenuates:
            return ours, None
        laws, asked = self.site.laws, np.array([confidence])
        distances, charges = np.transpose([laws.least, laws.most])
        return ours, Search(lambda at: laws.upper(laws.chosen, at, asked)[:, 0], distances, charges)

    def _largest_charges(self, search: Search | None, at: Floats, limits: Floats) -> Floats:
        charges = np.full(len(at), np.nan)
        for limit in np.unique(limits) if search else ():
            assert search is not None
            level, rows = float(self.logs.level(limit)) - _SAFETY, limits == limit
            charges[rows] = np.exp(search.largest_charges(np.log(at[rows]), level))
        return charges

    def _nearest_distance(self, search: Search | None, charge: float, limit: Limit) -> float:
        if search is None:
            return np.nan
        starts, values = np.array(limit.steps).T
        levels = self.logs.level(values) - _SAFETY
        nearest = np.exp([search.nearest_distance(np.log(charge), level) for level in levels])
        # A limit that steps down can fail again farther out.
        failing_to = np.minimum(nearest, [*starts[1:], np.inf])[nearest > starts]
        return rounded(failing_to.max(initial=0.0), ROUND_CEILING)

    def _factors(self, rows: pd.DataFrame, confidence: float) -> list[dict[str, float]]:
        """For each row, what leads from the quoted 95% line to its bound."""
        parts = self.model.parts(rows, confidence)
        quoted = self.line.level(self.logs, self.logs.shots(rows))
        parts.insert(0, "law and scatter", parts.pop("law") + parts.pop("scatter") - quoted)
        return np.exp(parts).round(3).to_dict("records")
