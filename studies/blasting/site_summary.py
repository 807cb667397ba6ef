"""What is known of a site without any model: its laws, the extent of its records, its designs."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.model.inputs import BLANK
from studies.blasting.model.laws import SiteLaws
from studies.blasting.model.priors import Prior
from studies.blasting.model.scale import LogScale
from studies.blasting.screening import Screened, order_ignored
from studies.findings import Finding
from studies.records.columns import read_heading
from studies.records.records import Records
from studies.records.units import convert, kind_of
from studies.records.vocabulary import mentions
from wrf.typing import Bools, Floats
from wrf.uncertainty.domain import Domain

_OFTEN_EMPTY = 0.2
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Site:
    scale: LogScale
    laws: SiteLaws
    domain: Domain
    """Of distance and charge."""
    nearest_scaled: float
    """The least log scaled distance on record."""
    locations: list[str]
    design: list[str]
    """The inputs that a row must give, all together, for its design to count."""
    design_domain: Domain | None
    """Of `domain_columns`, where there is a design."""
    domain_columns: list[str]
    contradiction: str | None
    """How the records contradict the law, if they clearly do."""
    totals: dict[str, float] = field(default_factory=dict)
    """Inputs that the charge per delay cannot exceed, with their unit's size in the charge's."""
    too_low: list[int] = field(default_factory=list)
    """The lines that lie far below the law, and are not used."""
    too_high: list[int] = field(default_factory=list)
    """The lines that lie far above it, and are used."""
    positive: list[str] = field(default_factory=list)
    """The inputs of the design that are sizes: they have always been above zero."""
    levels: dict[str, list[str]] = field(default_factory=dict)
    """What each text input of the design, and each column of kinds, has been."""
    has_prior: bool = True
    """Whether published figures support its model. None did in format 1."""
    findings: list[Finding] = field(default_factory=list)
    """On the order of its blasts."""

    @classmethod
    def fit(cls, screened: Screened, findings: list[Finding]) -> Self:
        """Of the rows that do not lie far below the law."""
        records, scale, prior = order_ignored(screened.used), screened.scale, screened.prior
        X, every, low = records.X, screened.levelled, screened.too_low
        laws, shot = SiteLaws.fit(records, prior.scaling), [scale.distance, scale.charge]
        varied = [name for name in scale.design if X[name].nunique() > 1]
        texts = records.schema.text_inputs
        labelled = [*(name for name in varied if name in texts), *scale.kinds]
        contradiction = _contradiction(every.take(np.flatnonzero(~low)), prior)
        if not contradiction and len(set(every.groups[low])) > 1 and low.mean() > policy.MANY_SLIPS:
            contradiction = _contradiction(every, prior)
        return cls(
            scale,
            laws,
            Domain.fit(X[shot], records.groups),
            float((scale.shots(X) @ laws.scaled.terms).min()),
            sorted(X[scale.location].dropna().unique()) if scale.location else [],
            [name for name in varied if X[name].isna().mean() <= _OFTEN_EMPTY],
            Domain.fit(X[shot + varied], records.groups) if varied else None,
            shot + varied,
            contradiction,
            _totals(scale, X),
            sorted(every.lines[low].tolist()),
            sorted(every.lines[screened.too_high].tolist()),
            [name for name in varied if name not in texts and not (X[name] <= 0).any()],
            {name: sorted(X[name].dropna().unique()) for name in labelled},
            findings=findings,
        )

    def with_usable_designs(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows, with any design blanked that is incomplete or impossible."""
        whole = rows[self.design].notna().all(axis=1)
        whole &= ~self.unknown_values(rows).drop(columns=list(self.scale.kinds)).any(axis=1)
        whole &= rows[self.scale.charge] <= self.largest_possible(rows)
        return rows.assign(**{name: rows[name].where(whole) for name in self.scale.design})

    def unknown_values(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Per input, the rows with a size below zero, or with a text that was never recorded."""
        too_low = {name: rows[name] <= 0 for name in self.positive}
        new = {
            name: rows[name].notna() & ~rows[name].isin([*known, BLANK])
            for name, known in self.levels.items()
        }
        return pd.DataFrame(too_low | new, rows.index)

    def largest_possible(self, rows: pd.DataFrame) -> Floats:
        """No more can go off in one delay than there is in the whole shot."""
        totals = [rows[name].to_numpy(dtype=float) * size for name, size in self.totals.items()]
        return np.fmin.reduce([np.full(len(rows), np.inf), *totals])

    def outside(self, rows: pd.DataFrame) -> Bools:
        """Whether each row is unlike those on record."""
        scale, laws = self.scale, self.laws
        shots = scale.shots(rows)
        past = np.maximum(laws.least - shots, shots - laws.most).max(axis=1)
        nearer = self.nearest_scaled - (shots @ laws.scaled.terms)[:, 0]
        outside = np.maximum(past, nearer) > _ROUNDING
        outside |= self.domain.novelty(rows[[scale.distance, scale.charge]]) > 1
        outside |= self.unknown_values(rows)[list(scale.kinds)].to_numpy(dtype=bool).any(axis=1)
        designed = rows[scale.design].notna().to_numpy(dtype=bool).any(axis=1)
        if self.design_domain and designed.any():
            outside[designed] |= self.design_domain.novelty(rows[self.domain_columns][designed]) > 1
        return outside


def _contradiction(records: Records, prior: Prior) -> str | None:
    """The prior fills in what few records leave open, but must not overrule what they show."""
    if len(records) < policy.FEWEST_ROWS_TO_CONTRADICT:
        return None
    laws = SiteLaws.fit(records, prior.scaling)
    scale, (by_distance, by_charge) = LogScale(records.schema), laws.varied
    law = laws.general if by_distance and by_charge else laws.scaled
    powers = law.terms @ law.line.coefficients[1:] * [-1, 1]
    doubts = np.abs(law.terms) @ law.line.grouped.half_widths(0.95)[1:]
    if laws.blasts < policy.FEW_BLASTS:
        # A new site asks after every blast, and so few may agree by chance.
        doubts *= max(prior.scatter / np.sqrt(law.line.textbook.variance + _ROUNDING), 1)
    weak = (powers <= doubts + _ROUNDING) & (
        powers + doubts < np.array([1, prior.scaling]) * prior.b / 3
    )
    if by_distance and weak[0]:
        # Monitors that never move may stand on ground that is loud enough to cancel the distance.
        spans = records.X.groupby(scale.location)[scale.distance] if scale.location else None
        fixed = spans is not None and (spans.max() < 1.3 * spans.min()).all()
        if not fixed or powers[0] + doubts[0] < 0:
            return "the readings do not clearly fall with distance"
    if by_charge and weak[1] and powers[1] <= 0:
        return "the readings do not rise with the charge"
    return None


def _totals(scale: LogScale, X: pd.DataFrame) -> dict[str, float]:
    """The masses among the inputs that have hardly ever been under the charge per delay."""
    units, totals = scale.schema.units, {}
    for name in scale.design:
        unit, charge_unit = units.get(name), units.get(scale.charge)
        named = mentions(read_heading(name).words, r"total\w* (charge|explosives?)|^explosives?$")
        if name in scale.schema.text_inputs or not (kind_of(unit) == "mass" if unit else named):
            continue
        size = convert(1.0, unit, charge_unit) if unit and charge_unit else 1.0
        shares = (X[scale.charge] / (X[name] * size)).dropna()
        if (shares <= 1 + _ROUNDING).mean() > 0.95 and (named or shares.median() < 0.9):
            totals[name] = size
    return totals
