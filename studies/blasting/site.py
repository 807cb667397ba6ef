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

_MAX_MISSING_SHARE = 0.2
"""An input that is missing in a larger fraction of the records is not required of a design."""
_TOTAL_CHARGE_HEADING = r"total\w* (charge|explosives?)|^explosives?$"
_FIXED_MONITOR_RATIO = 1.3
"""A monitor's distance hardly varies if its longest is under this many times its shortest."""
_TOLERANCE = 1e-9  # allows for floating-point error


@dataclass(frozen=True)
class Site:
    """A summary of the records.

    A design is a blast's other inputs, such as burden and spacing. A kind of blast is a category
    such as production or presplit.
    """

    scale: LogScale
    laws: SiteLaws
    domain: Domain
    """The region of distance and charge that the records cover."""
    nearest_scaled: float
    """The least log scaled distance on record."""
    locations: list[str]
    design: list[str]
    """The inputs that a row must give, all together, for its design to count. `scale.design`
    is the full list of the design's inputs."""
    design_domain: Domain | None
    """The region that the records cover in `domain_columns`; None if no design input varies."""
    domain_columns: list[str]
    """The distance, the charge, and the inputs of the design that vary."""
    contradiction: str | None
    """How the records contradict the law, if they clearly do."""
    totals: dict[str, float] = field(default_factory=dict)
    """Each input that gives a blast's total explosive → the factor to the charge's unit."""
    too_low: list[int] = field(default_factory=list)
    """The sheet's line numbers of rows that lie far below the law, and are not used."""
    too_high: list[int] = field(default_factory=list)
    """The sheet's line numbers of rows that lie far above the law, and are used."""
    positive_inputs: list[str] = field(default_factory=list)
    """The numeric inputs of the design that vary, and have always been above zero."""
    categories: dict[str, list[str]] = field(default_factory=dict)
    """Each text input of the design that varies, and each column of kinds → its recorded values."""
    findings: list[Finding] = field(default_factory=list)
    """The findings on lasting changes that the user declares, and on runs of low readings."""

    @classmethod
    def fit(cls, screened: Screened, findings: list[Finding]) -> Self:
        """Summarise the rows that do not lie far below the law."""
        records, scale, prior = order_ignored(screened.used_records), screened.scale, screened.prior
        X, all_records, is_too_low = records.X, screened.adjusted_records, screened.is_too_low
        laws, shot_columns = SiteLaws.fit(records, prior.scaling), [scale.distance, scale.charge]
        varying_inputs = [name for name in scale.design if X[name].nunique() > 1]
        text_inputs = [name for name in varying_inputs if name in scale.schema.text_inputs]
        numeric_inputs = [name for name in varying_inputs if name not in text_inputs]
        categorical_inputs = [*text_inputs, *scale.kinds]
        domain_columns = shot_columns + varying_inputs
        contradiction = _contradiction(all_records.take(np.flatnonzero(~is_too_low)), prior)
        low_outlier_blast_count = len(set(all_records.groups[is_too_low]))
        if low_outlier_blast_count > 1 and is_too_low.mean() > policy.MANY_OUTLIERS_SHARE:
            contradiction = contradiction or _contradiction(all_records, prior)
        return cls(
            scale,
            laws,
            domain=Domain.fit(X[shot_columns], records.groups),
            nearest_scaled=float((scale.log_distance_and_charge(X) @ laws.scaled.terms).min()),
            locations=sorted(X[scale.location].dropna().unique()) if scale.location else [],
            design=[name for name in varying_inputs if X[name].isna().mean() <= _MAX_MISSING_SHARE],
            design_domain=Domain.fit(X[domain_columns], records.groups) if varying_inputs else None,
            domain_columns=domain_columns,
            contradiction=contradiction,
            totals=_total_explosive_factors(scale, X),
            too_low=sorted(all_records.lines[is_too_low].tolist()),
            too_high=sorted(all_records.lines[screened.is_too_high].tolist()),
            positive_inputs=[name for name in numeric_inputs if not (X[name] <= 0).any()],
            categories={name: sorted(X[name].dropna().unique()) for name in categorical_inputs},
            findings=findings,
        )

    @property
    def highest_confidence(self) -> float:
        return policy.highest_confidence(self.laws.blasts)

    def with_usable_designs(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows, with any design blanked that is incomplete, impossible or of a new category."""
        is_usable = rows[self.design].notna().all(axis=1)
        is_usable &= ~self.invalid_value_mask(rows).drop(columns=list(self.scale.kinds)).any(axis=1)
        is_usable &= rows[self.scale.charge] <= self.total_explosive(rows)
        return rows.assign(**{name: rows[name].where(is_usable) for name in self.scale.design})

    def invalid_value_mask(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows × inputs: true for a text never recorded, or a `positive_inputs` value ≤ 0."""
        not_positive = {name: rows[name] <= 0 for name in self.positive_inputs}
        never_recorded = {
            name: rows[name].notna() & ~rows[name].isin([*recorded_values, BLANK])
            for name, recorded_values in self.categories.items()
        }
        return pd.DataFrame(not_positive | never_recorded, rows.index)

    def total_explosive(self, rows: pd.DataFrame) -> Floats:
        """All the explosive in each row's design, or ∞. No charge per delay can exceed it."""
        totals = [rows[name].to_numpy(float) * factor for name, factor in self.totals.items()]
        return np.fmin.reduce([np.full(len(rows), np.inf), *totals])

    def is_outside(self, rows: pd.DataFrame) -> Bools:
        """Whether each row is outside the data: past its ranges, or unlike every recorded row."""
        scale, laws = self.scale, self.laws
        log_shots = scale.log_distance_and_charge(rows)
        beyond_range = np.maximum(laws.least - log_shots, log_shots - laws.most).max(axis=1)
        below_scaled_range = self.nearest_scaled - (log_shots @ laws.scaled.terms)[:, 0]
        is_outside = np.maximum(beyond_range, below_scaled_range) > _TOLERANCE
        # A novelty of 1 is the edge of a domain.
        is_outside |= self.domain.novelty(rows[[scale.distance, scale.charge]]) > 1
        is_new_kind = self.invalid_value_mask(rows)[list(scale.kinds)].to_numpy(dtype=bool)
        is_outside |= is_new_kind.any(axis=1)
        has_design = rows[scale.design].notna().to_numpy(dtype=bool).any(axis=1)
        if self.design_domain and has_design.any():
            designs = rows.loc[has_design, self.domain_columns]
            is_outside[has_design] |= self.design_domain.novelty(designs) > 1
        return is_outside


def _contradiction(records: Records, prior: Prior) -> str | None:
    """In words, how the fitted exponents are clearly far below the prior's, or else None."""
    if len(records) < policy.FEWEST_ROWS_TO_CONTRADICT:
        return None
    laws = SiteLaws.fit(records, prior.scaling)
    law = laws.general if all(laws.varied) else laws.scaled
    # Each array below is for (distance, charge). The signs make a plausible exponent positive.
    exponents = law.terms @ law.line.coefficients[1:] * [-1, 1]
    half_widths = np.abs(law.terms) @ law.line.grouped.half_widths(0.95)[1:]
    if laws.blasts < policy.FEW_BLASTS:
        # So few blasts may lie near a line by chance, so assume at least the usual scatter.
        half_widths *= max(prior.scatter / np.sqrt(law.line.textbook.variance + _TOLERANCE), 1)
    minimum_exponents = policy.MIN_EXPONENT_FRACTION * prior.b * np.array([1, prior.scaling])
    is_not_clearly_positive = exponents <= half_widths + _TOLERANCE
    is_too_small = (
        is_not_clearly_positive & (exponents + half_widths < minimum_exponents) & laws.varied
    )
    rises_with_distance = exponents[0] + half_widths[0] < 0
    # Monitors that never move may stand on ground that is loud enough to cancel the distance.
    if is_too_small[0] and (rises_with_distance or not _has_fixed_monitors(records)):
        return "the readings do not clearly fall with distance"
    if is_too_small[1] and exponents[1] <= 0:
        return "the readings do not rise with the charge"
    return None


def _has_fixed_monitors(records: Records) -> bool:
    """Whether every named location has always been at about one distance from the blasts."""
    scale = LogScale(records.schema)
    if not scale.location:
        return False
    distances = records.X.groupby(scale.location)[scale.distance]
    return bool((distances.max() < _FIXED_MONITOR_RATIO * distances.min()).all())


def _total_explosive_factors(scale: LogScale, X: pd.DataFrame) -> dict[str, float]:
    """The inputs that give a blast's total explosive, each with its factor to the charge's unit.

    Such an input is a mass that is at least the charge per delay in over 95% of the rows. Unless
    its heading says that it is a total, the charge must also be under 90% of it in the median row.
    """
    units, factors = scale.schema.units, {}
    for name in scale.design:
        unit, charge_unit = units.get(name), units.get(scale.charge)
        is_headed_total = mentions(read_heading(name).words, _TOTAL_CHARGE_HEADING)
        is_mass = kind_of(unit) == "mass" if unit else is_headed_total
        if name in scale.schema.text_inputs or not is_mass:
            continue
        unit_factor = convert(1.0, unit, charge_unit) if unit and charge_unit else 1.0
        charge_ratios = (X[scale.charge] / (X[name] * unit_factor)).dropna()
        covers_charge = (charge_ratios <= 1 + _TOLERANCE).mean() > 0.95
        if covers_charge and (is_headed_total or charge_ratios.median() < 0.9):
            factors[name] = unit_factor
    return factors
