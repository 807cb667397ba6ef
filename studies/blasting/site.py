"""What is known of a site without the site model: its laws, and what its records cover."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting import policy
from studies.blasting.fitting import Screened, order_ignored
from studies.blasting.model.inputs import BLANK
from studies.blasting.model.laws import SiteLaws
from studies.blasting.model.priors import Prior
from studies.blasting.model.scale import LogScale
from studies.findings import Finding
from studies.records.columns import read_heading
from studies.records.records import Records
from studies.records.units import convert, kind_of
from studies.records.vocabulary import mentions
from wrf.typing import Bools, Floats
from wrf.uncertainty.domain import Domain

_MOST_EMPTY_SHARE = 0.2  # of an input that a design must give
_TOTAL_CHARGE = r"total\w* (charge|explosives?)|^explosives?$"
_FIXED_MONITOR_RATIO = 1.3  # of a location's longest distance to its shortest
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Site:
    scale: LogScale
    laws: SiteLaws
    domain: Domain
    """The distances and charges on record."""
    nearest_scaled: float
    """The least log scaled distance on record."""
    locations: list[str]
    design: list[str]
    """The inputs that a row must give, all together, for its design to count."""
    design_domain: Domain | None
    """The values of `domain_columns` on record; None if the records have no design."""
    domain_columns: list[str]
    contradiction: str | None
    """How the records contradict the law, if they clearly do."""
    totals: dict[str, float] = field(default_factory=dict)
    """Inputs that the charge per delay cannot exceed, with their unit's size in the charge's."""
    too_low: list[int] = field(default_factory=list)
    """The lines that lie far below the law, and are not used."""
    too_high: list[int] = field(default_factory=list)
    """The lines that lie far above the law, and are used."""
    positive: list[str] = field(default_factory=list)
    """The inputs of the design that are sizes: they have always been above zero."""
    levels: dict[str, list[str]] = field(default_factory=dict)
    """Each text input of the design, and each column of kinds → its recorded values."""
    has_prior: bool = True
    """Whether published figures support its model. None did in format 1."""
    findings: list[Finding] = field(default_factory=list)
    """The findings on lasting changes and quiet spells."""

    @classmethod
    def fit(cls, screened: Screened, findings: list[Finding]) -> Self:
        """Summarise the rows that do not lie far below the law."""
        records, scale, prior = order_ignored(screened.used), screened.scale, screened.prior
        X, every, low = records.X, screened.levelled, screened.too_low
        laws, shot = SiteLaws.fit(records, prior.scaling), [scale.distance, scale.charge]
        varied = [name for name in scale.design if X[name].nunique() > 1]
        texts = records.schema.text_inputs
        labelled = [*(name for name in varied if name in texts), *scale.kinds]
        contradiction = _contradiction(every.take(np.flatnonzero(~low)), prior)
        if len(set(every.groups[low])) > 1 and low.mean() > policy.MANY_OUTLIERS:
            contradiction = contradiction or _contradiction(every, prior)
        return cls(
            scale,
            laws,
            domain=Domain.fit(X[shot], records.groups),
            nearest_scaled=float((scale.shots(X) @ laws.scaled.terms).min()),
            locations=sorted(X[scale.location].dropna().unique()) if scale.location else [],
            design=[name for name in varied if X[name].isna().mean() <= _MOST_EMPTY_SHARE],
            design_domain=Domain.fit(X[shot + varied], records.groups) if varied else None,
            domain_columns=shot + varied,
            contradiction=contradiction,
            totals=_totals(scale, X),
            too_low=sorted(every.lines[low].tolist()),
            too_high=sorted(every.lines[screened.too_high].tolist()),
            positive=[name for name in varied if name not in texts and not (X[name] <= 0).any()],
            levels={name: sorted(X[name].dropna().unique()) for name in labelled},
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
        """Each row's largest charge per delay: all the explosive that its design holds."""
        totals = [rows[name].to_numpy(dtype=float) * size for name, size in self.totals.items()]
        return np.fmin.reduce([np.full(len(rows), np.inf), *totals])

    def outside(self, rows: pd.DataFrame) -> Bools:
        """Whether each row is outside the data: past its ranges, or unlike every recorded row."""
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
    """How the records contradict any attenuation law: see `policy.CONTRADICTING_SHARE`."""
    if len(records) < policy.FEWEST_ROWS_TO_CONTRADICT:
        return None
    laws, scale = SiteLaws.fit(records, prior.scaling), LogScale(records.schema)
    law = laws.general if all(laws.varied) else laws.scaled
    # Each of these pairs is for (distance, charge), and a sound exponent is positive.
    exponents = law.terms @ law.line.coefficients[1:] * [-1, 1]
    half_widths = np.abs(law.terms) @ law.line.grouped.half_widths(0.95)[1:]
    if laws.blasts < policy.FEW_BLASTS:
        # So few blasts may lie near a line by chance, so assume at least the usual scatter.
        half_widths *= max(prior.scatter / np.sqrt(law.line.textbook.variance + _ROUNDING), 1)
    least = policy.CONTRADICTING_SHARE * prior.b * np.array([1, prior.scaling])
    weak = (exponents <= half_widths + _ROUNDING) & (exponents + half_widths < least) & laws.varied
    if weak[0]:
        # Monitors that never move may stand on ground that is loud enough to cancel the distance.
        spans = records.X.groupby(scale.location)[scale.distance] if scale.location else None
        are_fixed = spans is not None and (spans.max() < _FIXED_MONITOR_RATIO * spans.min()).all()
        if not are_fixed or exponents[0] + half_widths[0] < 0:
            return "the readings do not clearly fall with distance"
    if weak[1] and exponents[1] <= 0:
        return "the readings do not rise with the charge"
    return None


def _totals(scale: LogScale, X: pd.DataFrame) -> dict[str, float]:
    """The masses among the inputs that have hardly ever been under the charge per delay."""
    units, totals = scale.schema.units, {}
    for name in scale.design:
        unit, charge_unit = units.get(name), units.get(scale.charge)
        named = mentions(read_heading(name).words, _TOTAL_CHARGE)
        if name in scale.schema.text_inputs or not (kind_of(unit) == "mass" if unit else named):
            continue
        size = convert(1.0, unit, charge_unit) if unit and charge_unit else 1.0
        shares = (X[scale.charge] / (X[name] * size)).dropna()
        if (shares <= 1 + _ROUNDING).mean() > 0.95 and (named or shares.median() < 0.9):
            totals[name] = size
    return totals
