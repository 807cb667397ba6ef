"""Screening a site's records, and fitting the site models that its bound rests on.

Screening finds the lasting changes that the user declares, the kinds of blast, the outliers and
any sudden quiet spell: a run of consecutive blasts that read low. A stratum is a set of rows of the
same kind of blast, between the same lasting changes. `policy` gives the reasons and the constants.

In `Records`, `groups` numbers each row's blast, and `times` numbers it in the order of firing.
`censoring` is −1 if the true reading is lower than recorded, +1 if it is higher, and otherwise 0.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from studies.blasting import policy
from studies.blasting.model.inputs import Places, Shots, with_blank_kind
from studies.blasting.model.priors import Prior
from studies.blasting.model.scale import LogScale
from studies.blasting.model.site_model import CHANGES_SINCE, SiteModel, fit_site_model
from studies.blasting.reading.headings import KIND_OF_BLAST
from studies.findings import Ambiguity, Finding, caution, detail, folded, name_lines, open_point
from studies.records.columns import read_heading
from studies.records.records import Records
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.censoring import INVERSE_GOLDEN_RATIO, tobit_imputed
from wrf.uncertainty.least_squares import with_intercept
from wrf.uncertainty.outliers import Gap, far_below

# What the user may say in site.toml, about a column and about a change.
IS_KIND_COLUMN = "kind of blast"
_IS_NOT_KIND_COLUMN = "no kind of blast"
_LASTING = "lasting"

_MAX_KIND_COLUMNS = 3
"""Unconfirmed columns of kinds are added only up to this total."""
_MAX_KINDS = 20
"""The most distinct values in a column that is known to give the kind of blast."""
_MAX_UNCONFIRMED_KINDS = 5
"""The most distinct values in a column that is only suspected to give the kind of blast."""
_KIND_CODES = {0.0, 1.0, 2.0, 3.0}
"""A column of numbers may give the kind of blast if it holds only these."""
_MIN_SHARE_OF_ONE_KIND = 0.9
"""In a column of kinds, at least this fraction of the blasts have one value on all their rows."""
_EVEN_EDGE_COUNT = 60
"""A spell may begin or end at this many evenly spaced blasts, which keeps the search quick."""
_LATEST_EDGE_COUNT = 30
"""A spell may also begin or end at any of this many latest blasts."""
_MAX_LOCATIONS_SEARCHED = 12
"""Only this many locations, with the most readings, are searched for a spell one by one."""
_MIN_CHARGE_SD = 0.05
"""A floor on the sd of the log charges, so that a constant charge causes no division by zero."""
_SCORE_TOLERANCE = 0.4
"""Spells whose z-scores are this close to the highest count as equally likely."""
_PRIOR_BLASTS = 3
"""The degrees of freedom that the prior's scatter adds to a regression's residual variance."""
_OUTLIER_PRIOR_SD_RATIO = 0.7
"""The prior sd that the search for outliers starts from, as a fraction of the prior's scatter."""
_BETWEEN_BLAST_SD_RATIO = 0.6
"""The prior sd of a blast's mean log reading, as a fraction of the prior's scatter."""


@dataclass(frozen=True)
class Screened:
    """A site's records, with the user's decisions applied and the outliers found."""

    scale: LogScale
    prior: Prior
    adjusted_records: Records
    """Every row, as `order_ignored` sorts it, and as `_without_stratum_offsets` adjusts it."""
    is_too_low: Bools
    """Marks the rows of `adjusted_records` that lie far below the law."""
    is_too_high: Bools
    """Marks the rows of `adjusted_records` that lie far above the law. They are still used."""
    used_records: Records
    """The rows that are not too low, in the order of the file."""
    findings: list[Finding]

    @classmethod
    def of(cls, records: Records, prior: Prior) -> Self:
        changes_since, findings = _declared_changes(records)
        extra_columns = {CHANGES_SINCE: changes_since, "row": np.arange(len(records), dtype=float)}
        records = replace(records, beside=records.beside | extra_columns)
        reordered = order_ignored(records)
        scale = _scale_with_kinds(reordered, prior)
        adjusted_records = _without_stratum_offsets(reordered, scale, prior)
        is_too_low = _outliers(adjusted_records, prior, sign=1)
        is_too_high = np.zeros_like(is_too_low)
        without_low = adjusted_records.take(np.flatnonzero(~is_too_low))
        is_too_high[~is_too_low] = _outliers(without_low, prior, sign=-1)
        used_records = records.take(np.sort(reordered.beside["row"][~is_too_low]).astype(int))
        return cls(scale, prior, adjusted_records, is_too_low, is_too_high, used_records, findings)

    def model(self) -> SiteModel:
        """The main model, which ignores the order of the rows."""
        return fit_site_model(order_ignored(self.used_records), self.scale, self.prior)

    def other_models(self) -> tuple[tuple[SiteModel, ...], list[Finding]]:
        """The models besides the main one, and cautions on any quiet spell.

        One ignores any unconfirmed kinds. If the order of firing is known, one leaves out any quiet
        spells, and one does so and also follows the blasts in time. The highest bound counts, so
        they can only raise it.
        """
        records, scale, prior = self.used_records, self.scale, self.prior
        models = []
        if scale.unconfirmed:
            models.append(fit_site_model(order_ignored(records), scale, prior, scale.unconfirmed))
        if records.timing == "none" or not records.times.any():
            return tuple(models), []
        is_quiet, findings = _quiet_spells(records, scale, prior)
        if is_quiet.any():
            records = records.take(np.flatnonzero(~is_quiet))
            models.append(fit_site_model(order_ignored(records), scale, prior))
        return (*models, fit_site_model(records, scale, prior)), findings


def order_ignored(records: Records) -> Records:
    """The same rows in an order that follows from their values, however the sheet was sorted.

    The blasts are sorted by charge and then shuffled by the golden ratio, so that the first n
    blasts span the range of charges for any n. That matters because the bound is calibrated by
    predicting each blast from the earlier ones, which in order of charge would always extrapolate.
    """
    log_shots = LogScale(records.schema).log_distance_and_charge(records.X)
    log_distances, log_charges = log_shots.round(9).T
    row_hashes = pd.util.hash_pandas_object(records.X, index=False).to_numpy()
    sort_keys = [row_hashes, records.censoring, records.y, log_distances, log_charges]
    records = records.take(np.lexsort(sort_keys))
    shuffling_keys = pd.factorize(records.groups)[0] * INVERSE_GOLDEN_RATIO % 1
    blast_indices = np.unique(shuffling_keys, return_inverse=True)[1]
    records = replace(records, groups=blast_indices).take(np.argsort(blast_indices, kind="stable"))
    return replace(records, order=np.arange(len(records)), timing="none")


def kind_ambiguity(column: str) -> Ambiguity:
    """The question for the user of whether a column gives the kind of blast."""
    return Ambiguity("column", column, (IS_KIND_COLUMN, _IS_NOT_KIND_COLUMN))


def _change_ambiguity(blast_or_day: str) -> Ambiguity:
    return Ambiguity("change", blast_or_day, (_LASTING,))


def _declared_changes(records: Records) -> tuple[Floats, list[Finding]]:
    """How many of the declared lasting changes came after each row, and a finding on each."""
    changes_since, findings = np.zeros(len(records)), []
    # Each declared change is identified by `when`: the first blast after it, or a day.
    for when in dict.fromkeys(each.subject for each in records.decisions.on("change")):
        if _change_ambiguity(when).meaning(records.decisions) is None:
            continue
        is_before = _rows_before(records, when)
        if is_before is None:
            text = (
                f"site.toml has a lasting change at '{when}', which the records cannot "
                "place in time. Name the first blast after it or, if the sheet has dates, its "
                "day, as in 2026-04-01."
            )
            findings.append(open_point(text))
        elif is_before.all():
            text = (
                f"There is no blast on record since the lasting change at {when}, so the answer "
                "is for the site as it was. Monitor the next blast as a trial."
            )
            findings.append(caution(text))
        else:
            changes_since += is_before
            text = f"The site's level is that of the blasts since the lasting change at {when}."
            findings.append(detail(text))
    return changes_since, findings


def _rows_before(records: Records, blast_or_day: str) -> Bools | None:
    """The rows before a blast or a day, or None if the sheet cannot place it in time."""
    names = np.array([folded(str(name)) for name in records.group_names])
    is_that_blast = names == folded(blast_or_day)
    if is_that_blast.any() and records.timing != "none":
        return records.times < records.times[is_that_blast].min()
    day = pd.to_datetime(blast_or_day, format="%Y-%m-%d", errors="coerce")
    if pd.isna(day) or np.isnan(records.days).all():
        return None
    is_on_or_after = records.days >= (day - pd.Timestamp(0)).days
    return records.times < records.times[is_on_or_after].min(initial=len(records))


def _scale_with_kinds(records: Records, prior: Prior) -> LogScale:
    """The records' scale, with the columns that give the kind of blast."""
    scale = LogScale(records.schema)
    confirmed_columns, kinds_by_candidate = [], {}
    for name, cells in with_blank_kind(records.X[scale.design]).items():
        if cells.nunique() < 2:
            continue
        decision = kind_ambiguity(name).meaning(records.decisions)
        is_headed_as_kind = read_heading(name).rank(KIND_OF_BLAST) is not None
        is_kind = decision == IS_KIND_COLUMN if decision else is_headed_as_kind
        if is_kind and cells.nunique() <= _MAX_KINDS:
            confirmed_columns.append(name)
        elif not decision and _may_be_kinds(records, name, cells):
            kinds_by_candidate[name] = pd.factorize(cells.groupby(records.times).first())[0]
    if not kinds_by_candidate:
        return replace(scale, kinds=tuple(confirmed_columns))
    regression = _BlastRegression.fit(records, prior, _strata(records, confirmed_columns))
    p_values = pd.Series(
        {name: regression.p_value(kinds) for name, kinds in kinds_by_candidate.items()}
    )
    max_unconfirmed = max(_MAX_KIND_COLUMNS - len(confirmed_columns), 0)
    lowest_p_values = p_values[p_values < policy.KIND_P_VALUE].nsmallest(max_unconfirmed)
    unconfirmed_columns = tuple(lowest_p_values.index)
    kind_columns = (*confirmed_columns, *unconfirmed_columns)
    return replace(scale, kinds=kind_columns, unconfirmed=unconfirmed_columns)


def _may_be_kinds(records: Records, name: str, cells: pd.Series) -> bool:
    """Whether a column has few distinct words or codes, and nearly every blast has just one."""
    values_per_blast, schema = cells.groupby(records.groups).nunique(), records.schema
    is_coded = name not in schema.units and set(records.X[name].dropna()) <= _KIND_CODES
    return bool(
        (name in schema.text_inputs or is_coded)
        and cells.nunique() <= min(_MAX_UNCONFIRMED_KINDS, len(values_per_blast) / 2)
        and (values_per_blast == 1).mean() >= _MIN_SHARE_OF_ONE_KIND
    )


def _strata(records: Records, kind_columns: list[str]) -> Ints:
    """The index of each row's stratum."""
    periods = records.beside[CHANGES_SINCE]
    kinds = [cells.astype(str) for cells in with_blank_kind(records.X[kind_columns]).values()]
    return pd.Series(periods).groupby([periods, *kinds]).ngroup().to_numpy()


def _without_stratum_offsets(records: Records, scale: LogScale, prior: Prior) -> Records:
    """The records with each stratum's offset removed, so that a quiet kind is not an outlier."""
    strata = _strata(records, list(scale.kinds))
    if not strata.any():
        return records
    offsets = _BlastRegression.fit(records, prior, strata).stratum_offsets[strata]
    offsets -= np.median(offsets)
    first_rows = np.unique(records.groups, return_index=True)[1]
    blasts_per_stratum = np.bincount(strata[first_rows], minlength=len(strata))
    # A low mistake in the only blast of a stratum would be hidden by that stratum's offset.
    offsets = np.where(blasts_per_stratum[strata] > 1, offsets, np.maximum(offsets, 0))
    return replace(records, y=scale.from_log(scale.to_log(records.y) - offsets))


def _outliers(records: Records, prior: Prior, sign: int) -> Bools:
    """The rows far below the law. A `sign` of −1 mirrors everything, and finds those far above."""
    if (records.censoring >= 0).sum() < policy.FEWEST_TO_SHOW_A_MISTAKE:
        return np.zeros(len(records), dtype=bool)
    scale, blast_indices = LogScale(records.schema), records.times
    log_shots, log_readings = scale.log_distance_and_charge(records.X), scale.to_log(records.y)
    shots = Shots.fit(prior, scale, log_shots, log_readings)
    # The charge gets no separate exponent, or a mistyped charge would pull the line to its row.
    log_scaled_distances = shots.regressors(log_shots)[:, :1]
    # A row that may be higher than recorded cannot be shown to be low.
    may_be_higher = sign * records.censoring > 0
    imputed = tobit_imputed(log_scaled_distances, log_readings, records.censoring)
    tested_log_readings = np.where(may_be_higher, imputed, log_readings)
    signed_log_charges = sign * log_shots[:, 1]
    is_other_blast = blast_indices != blast_indices[signed_log_charges.argmax()]
    others_highest = signed_log_charges[is_other_blast].max() if is_other_blast.any() else np.inf
    is_outlier = far_below(
        log_scaled_distances,
        np.array([prior.b_sd]),
        sign * (tested_log_readings - shots.prior_log_medians(log_shots)),
        blast_indices,
        labels=_location_indices(records),
        is_suspect=signed_log_charges > others_highest + policy.LOG_SUSPECT_CHARGE_RATIO,
        prior_sd=_OUTLIER_PRIOR_SD_RATIO * prior.scatter,
        gap=Gap(policy.OUTLIER_SDS, policy.LOG_OUTLIER_RATIO, policy.SUSPECT_GAP_FRACTION),
    )
    # If all the other readings of a blast are outliers, its censored reading has the same mistake.
    blast_has_normal_row = np.isin(blast_indices, blast_indices[~is_outlier & ~may_be_higher])
    blast_has_outlier = np.isin(blast_indices, blast_indices[is_outlier & ~may_be_higher])
    return is_outlier | (blast_has_outlier & ~blast_has_normal_row)


def _location_indices(records: Records) -> Ints:
    """The index of each row's location, or −1 if it has none."""
    scale = LogScale(records.schema)
    # No law is fitted yet, so the log readings stand in for residuals in ranking the locations.
    places = Places.fit(scale, records.X, residuals=scale.to_log(records.y))
    return places.columns(records.X)["location"]


def _quiet_spells(records: Records, scale: LogScale, prior: Prior) -> tuple[Bools, list[Finding]]:
    """A mask of the rows in a site-wide quiet spell, or else in local ones, and cautions."""
    strata = _strata(records, list(scale.kinds))
    is_quiet, findings = _quiet_spell(records, prior, strata, location=None)
    locations = scale.locations(records.X)
    counts = locations.value_counts()
    if findings or len(counts) < 2:
        return is_quiet, findings
    well_monitored_names = counts[counts >= 2 * policy.MIN_BLASTS_OUTSIDE_SPELL].index
    for name in well_monitored_names[:_MAX_LOCATIONS_SEARCHED]:
        rows = np.flatnonzero(locations == name)
        is_quiet[rows], cautions = _quiet_spell(records.take(rows), prior, strata[rows], name)
        findings += cautions
    return is_quiet, findings


def _quiet_spell(
    records: Records, prior: Prior, strata: Ints, location: str | None
) -> tuple[Bools, list[Finding]]:
    """A mask of the run of blasts that is most clearly too quiet, if any is, and a caution."""
    times, blast_count = records.times, int(records.times.max()) + 1
    starts, ends = _possible_spells(blast_count, at_one_location=bool(location))
    if not len(starts):
        return np.zeros(len(records), dtype=bool), []
    regression = _BlastRegression.fit(records, prior, strata)
    log_shifts, standard_errors = regression.spell_shifts(starts, ends)
    _, row_log_charges = LogScale(records.schema).log_distance_and_charge(records.X).T
    log_charges = pd.Series(row_log_charges).groupby(times).mean()
    lengths, is_current = ends - starts, ends == blast_count
    # `charge_t` is the t statistic of each run's log charges against the other blasts'.
    running_sums = np.append(0, np.cumsum(log_charges - log_charges.mean()))
    charge_sd = max(log_charges.std(), _MIN_CHARGE_SD)
    charge_excess = running_sums[ends] - running_sums[starts]
    charge_t = charge_excess / charge_sd / np.sqrt(lengths * (1 - lengths / blast_count))
    # A run's excess score is its z-score for being quiet, less the z-score that it needs.
    excess_scores = policy.SCORE_PER_CHARGE_T * charge_t.clip(0, policy.MAX_CHARGE_T)
    excess_scores -= log_shifts / np.hypot(standard_errors, policy.USUAL_DRIFT_SD)
    excess_scores -= np.where(is_current, policy.CURRENT_SPELL_SCORE, policy.PAST_SPELL_SCORE)
    excess_scores[log_shifts >= -policy.LOG_SPELL_DROP] = -np.inf
    excess_scores[~is_current & (charge_t <= policy.PAST_SPELL_CHARGE_T)] = -np.inf
    if excess_scores.max() <= (policy.EXTRA_SCORE_AT_ONE_LOCATION if location else 0):
        return np.zeros(len(records), dtype=bool), []
    # The start of a spell is seldom sharp, so take the longest that is nearly as likely.
    is_nearly_as_likely = excess_scores > excess_scores.max() - _SCORE_TOLERANCE
    spell_index = np.where(is_nearly_as_likely, lengths, 0).argmax()
    in_spell = (times >= starts[spell_index]) & (times < ends[spell_index])
    return in_spell, [_spell_caution(records, in_spell, log_shifts[spell_index], location)]


def _possible_spells(blast_count: int, at_one_location: bool) -> tuple[Ints, Ints]:
    """The first blast of each run that may be a spell, and the blast after its last."""
    even_edges = np.linspace(0, blast_count, _EVEN_EDGE_COUNT).round().astype(int)
    edges = np.union1d(even_edges, np.arange(blast_count)[-_LATEST_EDGE_COUNT:])
    starts, ends = edges[np.array(np.triu_indices(len(edges), 1))]
    lengths = ends - starts
    is_allowed = lengths >= policy.MIN_SPELL_BLASTS
    is_allowed &= lengths <= policy.MAX_SPELL_SHARE * blast_count
    is_allowed &= lengths <= blast_count - policy.MIN_BLASTS_OUTSIDE_SPELL
    if at_one_location:
        is_allowed &= (ends == blast_count) & (lengths >= policy.MIN_LOCAL_SPELL_BLASTS)
    return starts[is_allowed], ends[is_allowed]


def _spell_caution(
    records: Records, in_spell: Bools, log_ratio: float, location: str | None
) -> Finding:
    times = records.times
    first_row = np.where(in_spell, times, np.inf).argmin()
    at_location = f" at {location}" if location else ""
    text = (
        f"{len(set(times[in_spell]))} blasts in a row read about {np.exp(log_ratio):.1f} times as "
        f"high as the others{at_location}, from {name_lines([records.lines[first_row]])} on. Check "
        "their units and the monitors. The answer is no higher than without them."
    )
    first_blast, is_current = records.group_names[first_row], in_spell[times.argmax()]
    if first_blast and is_current and not location:
        text += (
            " If the site has changed for good, say so in site.toml: under [[settled]], "
            f'change = "{first_blast}" and means = "{_LASTING}".'
        )
        return _change_ambiguity(str(first_blast)).offer(text, records.lines[in_spell])
    return caution(text, records.lines[in_spell])


@dataclass(frozen=True)
class _BlastRegression:
    """A ridge regression of each blast's mean log reading on its scaled distance and its stratum.

    It tests whether some blasts read differently from the rest. Each location's mean is taken out
    first, and the prior's scatter counts as `_PRIOR_BLASTS` more blasts.
    """

    residuals: Floats
    """One for each blast, in the order of firing."""
    basis: Floats
    """Blasts × terms. `basis @ basis.T` is the regression's hat matrix."""
    sum_of_squares: float
    freedom: float
    """The residual degrees of freedom."""
    stratum_offsets: Floats
    """How far each stratum reads above the first, in logs."""

    @classmethod
    def fit(cls, records: Records, prior: Prior, strata: Ints) -> Self:
        scale, blast_sd = LogScale(records.schema), prior.scatter * _BETWEEN_BLAST_SD_RATIO
        log_scaled_distances = scale.log_distance_and_charge(records.X) @ [1, -prior.scaling]
        log_readings = scale.to_log(records.y)
        log_readings = tobit_imputed(log_scaled_distances[:, None], log_readings, records.censoring)
        departures = log_readings + prior.b * log_scaled_distances  # from the prior's slope
        table = pd.DataFrame({"departure": departures, "log scaled distance": log_scaled_distances})
        table -= table.mean()
        by_location = table.groupby(_location_indices(records))
        divisors = by_location["departure"].transform("size") + 1  # the 1 shrinks each mean
        table -= by_location.transform("sum").div(divisors, axis=0)
        dummies = pd.get_dummies(strata, drop_first=True, dtype=float)
        blast_means = pd.concat([table, dummies], axis=1).groupby(records.times).mean().to_numpy()
        y, design = blast_means[:, 0], with_intercept(blast_means[:, 1:])
        ridge = np.full(design.shape[1], 1e-6)
        ridge[1] = (blast_sd / prior.b_sd) ** 2  # only the slope is really penalised
        whitening = np.linalg.inv(np.linalg.cholesky(design.T @ design + np.diag(ridge)))
        basis = design @ whitening.T
        residuals = y - basis @ (y @ basis)
        sum_of_squares = y @ residuals + _PRIOR_BLASTS * blast_sd**2
        freedom = len(y) - np.square(basis).sum() + _PRIOR_BLASTS
        stratum_offsets = np.append(0, (y @ basis @ whitening)[2:])
        return cls(residuals, basis, float(sum_of_squares), float(freedom), stratum_offsets)

    def spell_shifts(self, starts: Ints, ends: Ints) -> tuple[Floats, Floats]:
        """How far each run of blasts reads above the rest, and the standard error of that."""
        running_sums = np.cumsum(np.column_stack([self.residuals, self.basis]), axis=0)
        running_sums = np.vstack([np.zeros(running_sums.shape[1]), running_sums])
        spell_sums = running_sums[ends] - running_sums[starts]
        information = ends - starts - np.square(spell_sums[:, 1:]).sum(axis=1) + 1e-9
        shifts = spell_sums[:, 0] / information
        variances = (self.sum_of_squares - shifts**2 * information) / (self.freedom - 1)
        return shifts, np.sqrt(variances / information)

    def p_value(self, kinds: Ints) -> float:
        """The p-value of an F test of the hypothesis that these kinds of blast all read alike."""
        dummies = pd.get_dummies(kinds, drop_first=True, dtype=float).to_numpy()
        dummy_count, projections = dummies.shape[1], self.basis.T @ dummies
        information = dummies.T @ dummies - projections.T @ projections
        information += 1e-4 * np.eye(dummy_count)  # keeps it invertible
        residual_sums = self.residuals @ dummies
        explained_squares = residual_sums @ np.linalg.solve(information, residual_sums)
        freedom = max(self.freedom - dummy_count, 1)
        residual_variance = (self.sum_of_squares - explained_squares) / freedom
        f_statistic = explained_squares / dummy_count / residual_variance
        return float(fdtrc(dummy_count, freedom, f_statistic))
