"""Screening a site's records, and fitting the site models that its bound rests on.

Screening finds the lasting changes that the user declares, the kinds of blast, the outliers and
any sudden quiet spell: a run of consecutive blasts that read low. A stratum is a set of rows of the
same kind of blast, between the same lasting changes. A level is a log reading. `policy` gives the
reasons and the constants.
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
_EVEN_EDGES = 60
"""A spell may begin or end at this many evenly spaced blasts, which keeps the search quick."""
_LATEST_EDGES = 30
"""A spell may also begin or end at any of this many latest blasts."""
_MAX_LOCATIONS_SEARCHED = 12
"""Only this many locations, with the most readings, are searched for a spell one by one."""
_MIN_CHARGE_SD = 0.05
"""A floor on the sd of the log charges, so that a constant charge causes no division by zero."""
_NEARLY_AS_LIKELY = 0.4
"""Spells whose z-scores are this close to the highest count as equally likely."""
_PRIOR_BLASTS = 3
"""The degrees of freedom that the prior's scatter adds to a regression's residual variance."""
_OUTLIER_PRIOR_SD_RATIO = 0.7
"""The prior sd that the search for outliers starts from, as a fraction of the prior's scatter."""
_BETWEEN_BLAST_SD_RATIO = 0.6
"""The prior sd of a blast's mean level, as a fraction of the prior's scatter."""


@dataclass(frozen=True)
class Screened:
    """A site's records, with the user's decisions applied and the outliers found."""

    scale: LogScale
    prior: Prior
    levelled: Records
    """Every row, as from `order_ignored`, with its stratum's offset taken out of its reading."""
    too_low: Bools
    """Marks the rows of `levelled` that lie far below the law."""
    too_high: Bools
    """Marks the rows of `levelled` that lie far above the law. They are still used."""
    used: Records
    """The rows that are not too low, in the order of the file."""
    findings: list[Finding]

    @classmethod
    def of(cls, records: Records, prior: Prior) -> Self:
        changes, findings = _declared_changes(records)
        extra_columns = {CHANGES_SINCE: changes, "row": np.arange(len(records), dtype=float)}
        records = replace(records, beside=records.beside | extra_columns)
        unordered = order_ignored(records)
        scale = _scale_with_kinds(unordered, prior)
        levelled = _without_stratum_offsets(unordered, scale, prior)
        too_low = _outliers(levelled, prior, sign=1)
        too_high = np.zeros_like(too_low)
        too_high[~too_low] = _outliers(levelled.take(np.flatnonzero(~too_low)), prior, sign=-1)
        used = records.take(np.sort(unordered.beside["row"][~too_low]).astype(int))
        return cls(scale, prior, levelled, too_low, too_high, used, findings)

    def model(self) -> SiteModel:
        """The main model, which ignores the order of the rows."""
        return fit_site_model(order_ignored(self.used), self.scale, self.prior)

    def other_models(self) -> tuple[tuple[SiteModel, ...], list[Finding]]:
        """The models that can only raise the bound, and cautions on any quiet spell."""
        used, scale, prior, models = self.used, self.scale, self.prior, []
        if scale.unconfirmed:
            models.append(fit_site_model(order_ignored(used), scale, prior, scale.unconfirmed))
        if used.timing == "none" or not used.times.any():
            return tuple(models), []
        quiet, findings = _quiet_spells(used, scale, prior)
        if quiet.any():
            used = used.take(np.flatnonzero(~quiet))
            models.append(fit_site_model(order_ignored(used), scale, prior))
        return (*models, fit_site_model(used, scale, prior)), findings


def order_ignored(records: Records) -> Records:
    """The same rows in an order that follows from their values, however the sheet was sorted.

    The blasts are sorted by charge and then shuffled by the golden ratio, so that the first n
    blasts span the range of charges for any n. That matters because the bound is calibrated by
    predicting each blast from the earlier ones, which in order of charge would always extrapolate.
    """
    distances, charges = LogScale(records.schema).shots(records.X).round(9).T
    row_hashes = pd.util.hash_pandas_object(records.X, index=False).to_numpy()
    by_value = np.lexsort([row_hashes, records.censoring, records.y, distances, charges])
    records = records.take(by_value)
    shuffling_keys = pd.factorize(records.groups)[0] * INVERSE_GOLDEN_RATIO % 1
    blasts = np.unique(shuffling_keys, return_inverse=True)[1]
    records = replace(records, groups=blasts).take(np.argsort(blasts, kind="stable"))
    return replace(records, order=np.arange(len(records)), timing="none")


def kind_ambiguity(column: str) -> Ambiguity:
    """The question for the user of whether a column gives the kind of blast."""
    return Ambiguity("column", column, (IS_KIND_COLUMN, _IS_NOT_KIND_COLUMN))


def _change_ambiguity(blast_or_day: str) -> Ambiguity:
    return Ambiguity("change", blast_or_day, (_LASTING,))


def _declared_changes(records: Records) -> tuple[Floats, list[Finding]]:
    """How many of the lasting changes that the user declares came after each row."""
    changes, findings = np.zeros(len(records)), []
    for subject in dict.fromkeys(each.subject for each in records.decisions.on("change")):
        if _change_ambiguity(subject).meaning(records.decisions) is None:
            continue
        is_before = _rows_before(records, subject)
        if is_before is None:
            text = (
                f"site.toml has a lasting change at '{subject}', which the records cannot "
                "place in time. Name the first blast after it or, if the sheet has dates, its "
                "day, as in 2026-04-01."
            )
            findings.append(open_point(text))
        elif is_before.all():
            text = (
                f"There is no blast on record since the lasting change at {subject}, so the answer "
                "is for the site as it was. Monitor the next blast as a trial."
            )
            findings.append(caution(text))
        else:
            changes += is_before
            text = f"The site's level is that of the blasts since the lasting change at {subject}."
            findings.append(detail(text))
    return changes, findings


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
    confirmed, kinds_by_candidate = [], {}
    for name, cells in with_blank_kind(records.X[scale.design]).items():
        if cells.nunique() < 2:
            continue
        meaning = kind_ambiguity(name).meaning(records.decisions)
        is_headed_as_kind = read_heading(name).rank(KIND_OF_BLAST) is not None
        is_kind = meaning == IS_KIND_COLUMN if meaning else is_headed_as_kind
        if is_kind and cells.nunique() <= _MAX_KINDS:
            confirmed.append(name)
        elif not meaning and _may_be_kinds(records, name, cells):
            kinds_by_candidate[name] = pd.factorize(cells.groupby(records.times).first())[0]
    if not kinds_by_candidate:
        return replace(scale, kinds=tuple(confirmed))
    regression = _BlastRegression.fit(records, prior, _strata(records, confirmed))
    p_values = pd.Series({n: regression.p_value(kinds) for n, kinds in kinds_by_candidate.items()})
    room = max(_MAX_KIND_COLUMNS - len(confirmed), 0)
    unconfirmed = tuple(p_values[p_values < policy.KIND_P_VALUE].nsmallest(room).index)
    return replace(scale, kinds=(*confirmed, *unconfirmed), unconfirmed=unconfirmed)


def _may_be_kinds(records: Records, name: str, cells: pd.Series) -> bool:
    """Whether a column has few distinct words or codes, and nearly every blast has just one."""
    values_per_blast, schema = cells.groupby(records.groups).nunique(), records.schema
    is_coded = name not in schema.units and set(records.X[name].dropna()) <= _KIND_CODES
    return bool(
        (name in schema.text_inputs or is_coded)
        and cells.nunique() <= min(_MAX_UNCONFIRMED_KINDS, len(values_per_blast) / 2)
        and (values_per_blast == 1).mean() >= _MIN_SHARE_OF_ONE_KIND
    )


def _strata(records: Records, kinds: list[str]) -> Ints:
    """The index of each row's stratum."""
    periods = records.beside[CHANGES_SINCE]
    keys = [periods, *(cells.astype(str) for cells in with_blank_kind(records.X[kinds]).values())]
    return pd.Series(periods).groupby(keys).ngroup().to_numpy()


def _without_stratum_offsets(records: Records, scale: LogScale, prior: Prior) -> Records:
    """The records with each stratum's offset removed, so that a quiet kind is not an outlier."""
    strata = _strata(records, list(scale.kinds))
    if not strata.any():
        return records
    offsets = _BlastRegression.fit(records, prior, strata).stratum_levels[strata]
    offsets -= np.median(offsets)
    first_rows = np.unique(records.groups, return_index=True)[1]
    blasts_per_stratum = np.bincount(strata[first_rows], minlength=len(strata))
    # A low mistake in the only blast of a stratum would be hidden by that stratum's offset.
    offsets = np.where(blasts_per_stratum[strata] > 1, offsets, np.maximum(offsets, 0))
    return replace(records, y=scale.reading(scale.level(records.y) - offsets))


def _outliers(records: Records, prior: Prior, sign: int) -> Bools:
    """The rows far below the law. A `sign` of −1 mirrors everything, and finds those far above."""
    if (records.censoring >= 0).sum() < policy.FEWEST_TO_SHOW_A_MISTAKE:
        return np.zeros(len(records), dtype=bool)
    scale, blasts = LogScale(records.schema), records.times
    points, levels = scale.shots(records.X), scale.level(records.y)
    shots = Shots.fit(prior, scale, points, levels)
    # The charge gets no exponent of its own, or a mistyped one would bend the line to itself.
    scaled_distances = shots.law_terms(points)[:, :1]
    # A row that may be higher than recorded cannot be shown to be low.
    may_be_higher = sign * records.censoring > 0
    imputed = tobit_imputed(scaled_distances, levels, records.censoring)
    values = np.where(may_be_higher, imputed, levels)
    charges = sign * points[:, 1]
    other_charges = charges[blasts != blasts[charges.argmax()]]
    next_heaviest = other_charges.max() if len(other_charges) else np.inf
    is_outlier = far_below(
        scaled_distances,
        np.array([prior.b_sd]),
        sign * (values - shots.expected(points)),
        blasts,
        labels=_locations(records),
        is_suspect=charges > next_heaviest + policy.SUSPECT_CHARGE,
        prior_sd=_OUTLIER_PRIOR_SD_RATIO * prior.scatter,
        gap=Gap(policy.OUTLIER_SDS, policy.OUTLIER_GAP, policy.SUSPECT_SHARE),
    )
    # If all the other readings of a blast are outliers, its censored reading has the same mistake.
    is_whole_blast = pd.Series(is_outlier | may_be_higher).groupby(blasts).transform("all")
    has_outlier = np.isin(blasts, blasts[is_outlier & ~may_be_higher])
    return is_outlier | (is_whole_blast.to_numpy() & has_outlier)


def _locations(records: Records) -> Ints:
    """The index of each row's location."""
    scale = LogScale(records.schema)
    return Places.fit(scale, records.X, scale.level(records.y)).columns(records.X)["location"]


def _quiet_spells(records: Records, scale: LogScale, prior: Prior) -> tuple[Bools, list[Finding]]:
    """The rows of a quiet spell over the whole site or else at single locations, and cautions."""
    strata = _strata(records, list(scale.kinds))
    is_quiet, findings = _quiet_spell(records, prior, strata, location=None)
    locations = scale.locations(records.X)
    counts = locations.value_counts()
    if findings or len(counts) < 2:
        return is_quiet, findings
    for name in counts[counts >= 2 * policy.FEWEST_OUTSIDE_A_SPELL].index[:_MAX_LOCATIONS_SEARCHED]:
        rows = np.flatnonzero(locations == name)
        is_quiet[rows], cautions = _quiet_spell(records.take(rows), prior, strata[rows], name)
        findings += cautions
    return is_quiet, findings


def _quiet_spell(
    records: Records, prior: Prior, strata: Ints, location: str | None
) -> tuple[Bools, list[Finding]]:
    """The rows of the run of blasts that is most clearly too quiet, if any is, and a caution."""
    times, blast_count = records.times, int(records.times.max()) + 1
    starts, ends = _possible_spells(blast_count, at_one_location=bool(location))
    if not len(starts):
        return np.zeros(len(records), dtype=bool), []
    regression = _BlastRegression.fit(records, prior, strata)
    shifts, standard_errors = regression.spell_shifts(starts, ends)
    charges = pd.Series(LogScale(records.schema).shots(records.X)[:, 1]).groupby(times).mean()
    sizes, is_current = ends - starts, ends == blast_count
    # `heaviness` is the t statistic of each run's log charges against the other blasts'.
    sums = np.append(0, np.cumsum(charges - charges.mean()))
    charge_sd = max(charges.std(), _MIN_CHARGE_SD)
    heaviness = (sums[ends] - sums[starts]) / charge_sd / np.sqrt(sizes * (1 - sizes / blast_count))
    scores = policy.HEAVY_SPELL_CREDIT * heaviness.clip(0, 3)
    scores -= shifts / np.hypot(standard_errors, policy.USUAL_DRIFT)
    scores -= np.where(is_current, policy.CURRENT_SPELL_SCORE, policy.PAST_SPELL_SCORE)
    scores[shifts >= -policy.SPELL_DROP] = -np.inf
    scores[~is_current & (heaviness <= policy.CLEARLY_HEAVY_SPELL)] = -np.inf
    if scores.max() <= (policy.EXTRA_SCORE_AT_ONE_LOCATION if location else 0):
        return np.zeros(len(records), dtype=bool), []
    # The start of a spell is seldom sharp, so take the longest that is nearly as likely.
    spell = np.where(scores > scores.max() - _NEARLY_AS_LIKELY, sizes, 0).argmax()
    rows = (times >= starts[spell]) & (times < ends[spell])
    return rows, [_spell_caution(records, rows, shifts[spell], location)]


def _possible_spells(blast_count: int, at_one_location: bool) -> tuple[Ints, Ints]:
    """The first blast of each run that may be a spell, and the blast after its last."""
    even_edges = np.linspace(0, blast_count, _EVEN_EDGES).round().astype(int)
    edges = np.union1d(even_edges, np.arange(blast_count)[-_LATEST_EDGES:])
    starts, ends = edges[np.array(np.triu_indices(len(edges), 1))]
    longest = min(policy.LONGEST_SPELL * blast_count, blast_count - policy.FEWEST_OUTSIDE_A_SPELL)
    is_allowed = (ends - starts >= policy.SHORTEST_SPELL) & (ends - starts <= longest)
    if at_one_location:
        is_allowed &= (ends == blast_count) & (ends - starts >= policy.SHORTEST_SPELL_AT_A_LOCATION)
    return starts[is_allowed], ends[is_allowed]


def _spell_caution(
    records: Records, in_spell: Bools, shift: float, location: str | None
) -> Finding:
    times = records.times
    first_row = np.where(in_spell, times, np.inf).argmin()
    where = f" at {location}" if location else ""
    text = (
        f"{len(set(times[in_spell]))} blasts in a row read about {np.exp(shift):.1f} times as high "
        f"as the others{where}, from {name_lines([records.lines[first_row]])} on. Check their "
        "units and the monitors. The answer is no higher than without them."
    )
    if not location and in_spell[times.argmax()] and (name := records.group_names[first_row]):
        text += (
            " If the site has changed for good, say so in site.toml: under [[settled]], "
            f'change = "{name}" and means = "{_LASTING}".'
        )
        return _change_ambiguity(str(name)).offer(text, records.lines[in_spell])
    return caution(text, records.lines[in_spell])


@dataclass(frozen=True)
class _BlastRegression:
    """A ridge regression of each blast's mean level on its scaled distance and its stratum.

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
    stratum_levels: Floats
    """How far each stratum reads above the first."""

    @classmethod
    def fit(cls, records: Records, prior: Prior, strata: Ints) -> Self:
        scale, blast_sd = LogScale(records.schema), prior.scatter * _BETWEEN_BLAST_SD_RATIO
        scaled_distances = scale.shots(records.X) @ [1, -prior.scaling]
        levels = tobit_imputed(scaled_distances[:, None], scale.level(records.y), records.censoring)
        departures = levels + prior.b * scaled_distances  # from the prior's slope
        rows = pd.DataFrame({"value": departures, "scaled": scaled_distances})
        rows -= rows.mean()
        by_location = rows.groupby(_locations(records))
        rows -= by_location.transform("sum").div(by_location["value"].transform("size") + 1, axis=0)
        dummies = pd.get_dummies(strata, drop_first=True, dtype=float)
        means = pd.concat([rows, dummies], axis=1).groupby(records.times).mean().to_numpy()
        values, design = means[:, 0], np.column_stack([np.ones(len(means)), means[:, 1:]])
        ridge = np.full(design.shape[1], 1e-6)
        ridge[1] = (blast_sd / prior.b_sd) ** 2
        whitening = np.linalg.inv(np.linalg.cholesky(design.T @ design + np.diag(ridge)))
        basis = design @ whitening.T
        residuals = values - basis @ (values @ basis)
        squares = values @ residuals + _PRIOR_BLASTS * blast_sd**2
        freedom = len(values) - np.square(basis).sum() + _PRIOR_BLASTS
        stratum_levels = np.append(0, (values @ basis @ whitening)[2:])
        return cls(residuals, basis, float(squares), float(freedom), stratum_levels)

    def spell_shifts(self, starts: Ints, ends: Ints) -> tuple[Floats, Floats]:
        """How far each run of blasts reads above the rest, and the standard error of that."""
        sums = np.cumsum(np.column_stack([self.residuals, self.basis]), axis=0)
        sums = np.vstack([np.zeros(sums.shape[1]), sums])
        spell_sums = sums[ends] - sums[starts]
        information = ends - starts - np.square(spell_sums[:, 1:]).sum(axis=1) + 1e-9
        shifts = spell_sums[:, 0] / information
        variances = (self.sum_of_squares - shifts**2 * information) / (self.freedom - 1)
        return shifts, np.sqrt(variances / information)

    def p_value(self, kinds: Ints) -> float:
        """The p-value of an F test of the hypothesis that these kinds of blast all read alike."""
        dummies = pd.get_dummies(kinds, drop_first=True, dtype=float).to_numpy()
        count, projections = dummies.shape[1], self.basis.T @ dummies
        information = dummies.T @ dummies - projections.T @ projections + 1e-4 * np.eye(count)
        sums = self.residuals @ dummies
        explained_squares = sums @ np.linalg.solve(information, sums)
        freedom = max(self.freedom - count, 1)
        residual_variance = (self.sum_of_squares - explained_squares) / freedom
        f_statistic = explained_squares / count / residual_variance
        return float(fdtrc(count, freedom, f_statistic))
