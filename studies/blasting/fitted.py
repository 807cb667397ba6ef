"""A site's fitted models, and what every question needs to know from them.

A new site has no records, and so no `Site`. The methods here allow for that, so that the questions
need not.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.answers.amounts import Amount, read_amount, require_unit
from studies.answers.rows import as_inputs
from studies.blasting import policy, site_findings
from studies.blasting.law_equations import QuotedLine
from studies.blasting.limits.limit import Limit, Limits, is_bare_number, read_limit, split_limits
from studies.blasting.model.scale import LogScale
from studies.blasting.model.site_model import SiteModel
from studies.blasting.place_names import with_settled_names
from studies.blasting.site import Site
from studies.blasting.upper_bound import SiteBound, UpperBound
from studies.findings import Decisions, Finding, require_settled
from studies.records.records import Records, Schema
from studies.spec.provenance import Provenance
from wrf.errors import InputError
from wrf.typing import Bools, Floats
from wrf.uncertainty.conformal import check_confidence

Settings = Mapping[str, float | str] | None
"""Values of other inputs: the location, coordinates, the kind of blast, or its whole design."""

_FREQUENCY_QUANTILES = (0.05, 0.95)
"""These quantiles of a location's recorded frequencies are the ends of its usual band."""
_MIN_FREQUENCIES = 20
"""A location with fewer recorded frequencies has no band."""


@dataclass(frozen=True)
class FittedSite:
    """The stored state of the model that answers a blasting study's questions."""

    scale: LogScale
    model: SiteModel | UpperBound
    """The main site model or, at a new site or in a study of an older format, just its bound."""
    line: QuotedLine
    """The 95% law as printed. An answer explains its bound as this law times some factors."""
    site: Site | None
    """A summary of the records: the site laws, and the ranges that they cover."""
    provenance: Provenance
    """Which study and sheet the model came from, with the findings on reading that sheet."""
    records: Records | None = None
    others: tuple[SiteModel, ...] = ()
    """Further models, such as the one that follows time. They can only raise the bound."""

    @property
    def schema(self) -> Schema:
        """The records' columns, with their roles and units."""
        return self.scale.schema

    @property
    def bound(self) -> UpperBound:
        """The upper bound that answers use: the models' bounds, with `policy` applied."""
        if not isinstance(self.model, SiteModel):
            return self.model
        models = (self.model, *self.others)
        return SiteBound(self.require_site(), models, self.records, self.decisions)

    @property
    def decisions(self) -> Decisions:
        """What the user has settled in site.toml about ambiguous cells, names and columns."""
        entries_at_fit = self.records.decisions.entries if self.records else ()
        return Decisions(self.provenance.decisions.entries or entries_at_fit)

    @property
    def findings(self) -> list[Finding]:
        """What the fit found in the records."""
        return site_findings.records_findings(self.site, self.records) if self.site else []

    @property
    def locations(self) -> list[str]:
        """The names of the monitored locations."""
        return self.site.locations if self.site else []

    @property
    def inputs_in_firing_order(self) -> pd.DataFrame:
        """The records' inputs in the order of firing. There are no rows if none were kept."""
        if self.records is None:
            return pd.DataFrame(columns=self.schema.inputs)
        return self.records.X.iloc[np.argsort(self.records.order)]

    @property
    def recorded_shots(self) -> Floats:
        """The distinct (east, north) coordinates of the shots on record, in metres."""
        points = self.scale.points(self.inputs_in_firing_order, "shot")
        return np.unique(points[np.isfinite(points[:, 0])], axis=0)

    @property
    def reach(self) -> float:
        """The farthest distance on record, in metres."""
        if self.site is None:
            return policy.REACH_OF_A_NEW_SITE
        return float(np.exp(self.site.laws.most[0]) * self.scale.metres_per_distance)

    def require_site(self) -> Site:
        if self.site is None:
            raise InputError("This needs a site's records. Without any, ask for a charge.")
        return self.site

    @property
    def highest_confidence(self) -> float:
        """The highest confidence that the records, or a new site's prior, can support."""
        return self.site.highest_confidence if self.site else policy.highest_confidence(0)

    def require_bound(self, confidence: float) -> None:
        """Refuse if the records cannot support a bound at this confidence."""
        check_confidence(confidence)
        if confidence > self.highest_confidence + 1e-12:
            blast_count = self.site.laws.blasts if self.site else 0
            rounded_down = np.floor(self.highest_confidence * 1e4 + 1e-6) / 1e4
            raise InputError(
                f"{blast_count} blasts are too few for a confidence of {confidence:g}. They "
                f"support at most {rounded_down:g}."
            )

    def require_charges(self, confidence: float) -> None:
        """As `require_bound`, and also refuse if the records contradict the law."""
        self.require_bound(confidence)
        if self.site and self.site.contradiction:
            raise InputError(site_findings.NO_CHARGE.format(self.site.contradiction))

    def read_amount(self, amount: Amount, column: str) -> float:
        """An amount in the unit of a column. At a new site, the amount must state its unit."""
        if self.site is None:
            require_unit(amount, self.schema.units[column])
        return read_amount(amount, column, self.schema)

    def read_limit(self, limit: Limits | None, frequency: float | None = None) -> Limit:
        """A limit in the records' units. A new site needs a unit with each number."""
        parsed_limit = read_limit(limit, self.schema, frequency)
        if self.site is None:
            for number in filter(is_bare_number, split_limits(limit)):
                require_unit(str(number), self.schema.units[self.schema.target])
        return parsed_limit

    def read_rows(self, X: pd.DataFrame) -> pd.DataFrame:
        """A caller's table as the model's inputs, with locations under their recorded names."""
        shot_columns = [self.scale.distance, self.scale.charge]
        rows = as_inputs(X, self.schema, shot_columns)
        is_invalid = (rows[shot_columns] <= 0).any(axis=1)
        if is_invalid.any():
            row_number = is_invalid.argmax() + 1
            raise InputError(f"Row {row_number}: distance and charge must be above zero.")
        if column := self.scale.location:
            rows[column] = with_settled_names(rows[column], self.locations, self.decisions)
        return rows

    def read_design(self, design: Settings) -> pd.DataFrame:
        """One row with this design. Its distance and its charge are 1, for the caller to set."""
        unit_shot = {self.scale.distance: 1.0, self.scale.charge: 1.0}
        row = self.read_rows(pd.DataFrame([{**(design or {}), **unit_shot}]))
        if self.site:
            site_findings.require_valid_design(self.site, row, list(design or {}))
        elif design:
            raise InputError(f"With no records, {next(iter(design))!r} cannot be set.")
        return row

    def with_usable_designs(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows, with any design blanked that is incomplete, impossible or has a new text."""
        return self.site.with_usable_designs(rows) if self.site else rows

    def is_outside(self, rows: pd.DataFrame) -> Bools:
        """Whether each row is unlike the rows on record."""
        return self.site.is_outside(rows) if self.site else np.ones(len(rows), dtype=bool)

    def total_explosive(self, row: pd.DataFrame) -> float:
        """The total explosive in a row's design, which no charge per delay can exceed; or ∞."""
        return self.site.total_explosive(row).item() if self.site else np.inf

    def frequency_bands(self, locations: pd.Series) -> Floats:
        """Each location's lowest and highest usual frequency; NaN if it has too few readings."""
        records, location_column = self.records, self.scale.location
        if records is None or location_column is None or "frequency" not in records.beside:
            return np.full((len(locations), 2), np.nan)
        by_location = pd.Series(records.beside["frequency"]).groupby(records.X[location_column])
        bands = pd.concat([by_location.quantile(each) for each in _FREQUENCY_QUANTILES], axis=1)
        return bands[by_location.count() >= _MIN_FREQUENCIES].reindex(locations).to_numpy()

    def answer_findings(
        self, rows: pd.DataFrame, question_findings: list[Finding]
    ) -> list[Finding]:
        """All the findings of an answer for these rows. Raises if the user must settle any."""
        findings = [*self.provenance.findings, *self.findings]
        if self.site:
            findings += site_findings.unused_design_findings(self.site, rows)
        findings += self.bound.findings(self.with_usable_designs(rows)) + question_findings
        require_settled(findings)
        return list(dict.fromkeys(findings))

    def charge_findings(self, charge: float, is_outside: bool) -> list[Finding]:
        """Findings on a charge that is smaller or larger than any fired, or outside the records."""
        if self.site is None:
            return []
        return site_findings.charge_range_findings(self.site, charge, is_outside)
