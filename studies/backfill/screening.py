"""Finding the results and the doses that lie far from all their neighbours, as mistyped ones do.

Each test gives a *sign* for every row: +1 if it is far too strong, −1 if it is far too weak, and
otherwise 0. A result that is too strong is left out, and one that is too weak still counts,
unless it has a *far input*: an age, binder or solids (the *roles*) far from the other mixes'. The
user then decides. A *sound* row has passed the tests. `policy` holds the main thresholds.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, softmax

from studies.backfill import policy
from studies.backfill.binder import Binder
from studies.backfill.model import AGE, BINDER, LAW, Scales, terms_of
from studies.backfill.reading.ages import in_days
from studies.backfill.recipes import Programme, list_values
from studies.findings import Ambiguity, Finding, caution, detail, name_lines
from studies.records.columns import factorize_rows
from studies.records.records import Records
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian_fitting import Loadings
from wrf.uncertainty.outliers import far_below

_FEWEST_ROWS = 8
"""With fewer results, none is tested against the power law."""
_PRIOR_SD = 0.2
"""The prior scatter of log strength about the power law."""
_FEWEST_BATCHES, _MOST_BATCHES = 4, 200
"""Whole batches are tested only if their number is in this range. Among more, no single batch can
shift the fitted law."""
_MOST_SAMPLED_BATCHES = 200
"""A far input is judged against at most this many sound batches, to save time."""
_FEWEST_DOSES, _MOST_DOSES = 3, 8
"""An input is tested dose by dose only if its number of distinct values is in this range."""
_BATCHES_PER_SUSPECT, _MOST_SUSPECTS = 5, 6
"""Rosner's test sets aside one suspect for so many batches, up to this limit."""
_LEAN_RATIO = 1.5
"""A dose this many times below the median counts as lean."""
_RARE_FRACTION = 0.1
"""High values that no more than this fraction of the batches have may all be mistyped."""
_ZERO_AS_A_FRACTION = 0.25
"""Zero has no logarithm, so it is judged as this fraction of the nearest usual value."""
_BATCH_SDS = np.geomspace(0.02, 0.6, 16)
"""The sd of log strength between batches is unknown, so each test averages over these values."""
_LOG_PRIOR = -0.5 * (np.log(_BATCH_SDS / 0.06) / 0.7) ** 2
"""The log density of their log-normal prior, whose median is 0.06."""
# What the user may decide about a row with a far input.
_LEFT_OUT, _AS_WRITTEN = "left out", "as written"


def screen(records: Records, may_drift: bool) -> tuple[Ints, Bools, list[Finding]]:
    """Each row's sign, whether it is left out, and findings.

    If strength `may_drift` over time, whole batches are not tested.
    """
    usual_by_role = {role: _nearest_usual_values(records, role) for role in policy.FAR_VALUES}
    has_far_input = np.isfinite(list(usual_by_role.values())).any(axis=0)
    rows = np.flatnonzero((records.censoring == 0) & ~has_far_input)
    signs = np.zeros(len(records), dtype=int)
    if not len(rows):
        return signs, signs > 0, []
    with_usual_inputs = records.take(rows)
    programme, binder = Programme.fit(with_usual_inputs), Binder.of(with_usual_inputs)
    scales = Scales.fit(with_usual_inputs.X, programme, binder)
    signs[rows], findings = _far_results(with_usual_inputs, scales, may_drift)
    sound, is_left_out = records.take(rows[signs[rows] == 0]), signs > 0
    for role, usual_values in usual_by_role.items():
        is_far = np.isfinite(usual_values) & (records.censoring == 0) & ~is_left_out
        if is_far.any() and len(sound):
            far = records.take(np.flatnonzero(is_far))
            far_signs = _contradicted_by_strength(far, role, usual_values[is_far], sound, scales)
            signs[is_far] = far_signs
            is_left_out[is_far], input_findings = _leave_out_far_inputs(far, role, far_signs)
            findings += input_findings
    return signs, is_left_out, findings


def _far_results(records: Records, scales: Scales, may_drift: bool) -> tuple[Ints, list[Finding]]:
    """Each row's sign, with findings. Whole batches are tested without their far results."""
    is_lean = np.zeros(len(records), dtype=bool)
    if scales.binder:
        doses = scales.binder.amounts(records.X)
        is_lean = doses * _LEAN_RATIO < np.median(doses)
    replicate_signs = _far_from_replicates(records)
    signs = np.sign(far_from_the_law(records, scales) + replicate_signs)
    if AGE in scales.numbers:
        signs[signs == 0] = _stronger_than_later(records.take(np.flatnonzero(signs == 0)))
    findings = _findings_on("result", records.lines, signs, is_lean & (replicate_signs == 0))
    if not may_drift:
        rows = np.flatnonzero(signs == 0)
        signs[rows] = far_batches(records.take(rows), scales)
        findings += _findings_on("mix", records.lines[rows], signs[rows], is_lean[rows])
    return signs, findings


def _findings_on(noun: str, lines: Ints, signs: Ints, is_lean: Bools) -> list[Finding]:
    """A caution on the far rows. A weak lean mix gets only a detail, the lowest level of finding,
    since strength does fall steeply near the least dose that sets."""
    stronger = "stronger than those like it. It may be mistyped, so the model leaves it out."
    weaker = (
        "weaker than those like it. It counts, and lowers the bounds: correct it if it is mistyped."
    )
    cases = [
        (caution, lines[signs > 0], stronger),
        (caution, lines[(signs < 0) & ~is_lean], weaker),
        (detail, lines[(signs < 0) & is_lean], weaker),
    ]
    return [
        make_finding(f"A {noun} on {name_lines(far_lines)} is far {text}", far_lines)
        for make_finding, far_lines, text in cases
        if len(far_lines)
    ]


def _leave_out_far_inputs(far: Records, role: str, signs: Ints) -> tuple[Bools, list[Finding]]:
    """Which of the rows with a far input are left out, and findings on them.

    Leaving out a weak row could hide a failure, and keeping it would bend the law, so the user
    must decide.
    """
    column, meanings = far.schema.roles[role], (_LEFT_OUT, _AS_WRITTEN)
    ambiguity = Ambiguity("rows", f"{column} far from the other mixes", meanings, meanings)
    decisions = np.array(ambiguity.meanings_for(far.decisions, far.group_names), dtype=object)

    def fact(mask: Bools) -> str:
        values, lines = list_values(far.X[column][mask]), name_lines(far.lines[mask])
        return f"{column} = {values} on {lines} is far from all the others"

    findings = []
    if (mask := (signs > 0) & pd.isna(decisions)).any():
        text = "yet hardly weaker. It may be mistyped, so the model leaves it out."
        findings.append(caution(f"{fact(mask)}, {text}", far.lines[mask]))
    if (mask := (signs < 0) & pd.isna(decisions)).any():
        text = (
            f"{fact(mask)}, yet hardly stronger. It may be mistyped, or that mix may have failed."
        )
        findings.append(ambiguity.ask(text, far.lines[mask], far.group_names[mask]))
    if (mask := (signs != 0) & (decisions == _LEFT_OUT)).any():
        text = f"{fact(mask)}. It is left out, as site.toml says."
        findings.append(detail(text, far.lines[mask]))
    return (signs != 0) & (decisions != _AS_WRITTEN), findings


def far_from_the_law(
    records: Records, scales: Scales, steep_roles: Sequence[str] = (BINDER, AGE)
) -> Ints:
    """The signs of the results that are several times off a power law, a line in logs.

    An input in `steep_roles` can truly change strength several times over. So outliers count only
    if the other rows still span a quarter of each such input's range.
    """
    if len(records) < _FEWEST_ROWS:
        return np.zeros(len(records), dtype=int)
    columns, log_y = scales.columns(records.X), np.log(records.y)
    inputs = columns["numbers"]
    if AGE in scales.numbers:  # Add a curing curve for each type of binder.
        uncured = [columns[f"uncured {kind}"] for kind in range(scales.scatter_group_count)]
        inputs = np.column_stack([inputs, *uncured])
    materials = [columns[f"material {index}"] for index in range(len(scales.levels))]
    material_ids = factorize_rows(materials) if materials else np.full(len(records), -1)
    slope_sds = np.ones(inputs.shape[1])
    is_suspect = np.zeros(len(records), dtype=bool)  # No row is suspected beforehand.
    steep_inputs = [columns[f"number {name}"] for name in steep_roles if name in scales.numbers]
    signs = np.zeros(len(records), dtype=int)
    for sign in (1, -1):
        y = -sign * log_y  # Negated, the results that are too strong lie below the line.
        is_far = far_below(inputs, slope_sds, y, records.times, material_ids, is_suspect, _PRIOR_SD)
        if is_far.all():
            continue
        if all(np.ptp(each[~is_far]) >= np.ptp(each) / 4 for each in steep_inputs):
            signs[is_far] += sign
    return signs


def far_batches(records: Records, scales: Scales) -> Ints:
    """For each row, the sign of its whole batch."""
    group_ids, batches = np.unique(records.groups, return_inverse=True)
    if not _FEWEST_BATCHES <= len(group_ids) <= _MOST_BATCHES:
        return np.zeros(len(records), dtype=int)
    means, columns = _BatchMeans(records.X, records.y, batches, scales), scales.columns(records.X)
    doses = {role: columns[f"number {role}"][:, 0] for role in scales.roles if role != AGE}
    signs = _far_stronger_dose(means, pd.DataFrame(doses, batches).groupby(level=0).first())
    return (signs if signs.any() else _outlying_batches(means))[batches]


class _BatchMeans:
    """A Gaussian process for each batch's mean log strength, with the law's prior as its kernel."""

    def __init__(self, X: pd.DataFrame, y: Floats, batches: Ints, scales: Scales) -> None:
        columns = scales.columns(X) | {"unset": np.zeros(len(X))}
        terms = [term for term in terms_of(scales, columns, has_baseline=False) if term.name == LAW]
        row_features = np.hstack(Loadings.of(terms, columns).features)
        features = pd.DataFrame(row_features).groupby(batches).mean()
        log_strengths = pd.Series(np.log(y)).groupby(batches).mean().to_numpy()
        self.log_strengths = log_strengths - np.median(log_strengths)
        self.covariance = (features @ features.T).to_numpy()

    def residuals(self, is_training: Bools) -> tuple[Floats, Floats]:
        """Each batch's residual and p-value, from a fit to the other training batches."""
        training_covariance = self.covariance[np.ix_(is_training, is_training)]
        eigenvalues, eigenvectors = np.linalg.eigh(training_covariance)
        # Each 2-D array has a row for each of `_BATCH_SDS`. `weights` is their posterior.
        inverses = 1 / (eigenvalues + _BATCH_SDS[:, None] ** 2)
        rotated = self.log_strengths[is_training] @ eigenvectors
        log_likelihoods = 0.5 * (np.log(inverses) - inverses * rotated**2).sum(axis=1)
        weights, coefficients = softmax(_LOG_PRIOR + log_likelihoods), inverses * rotated
        residuals, variances = np.empty((2, len(_BATCH_SDS), len(is_training)))
        # Rasmussen and Williams (2006), equation 5.12, leaves each training batch out in turn.
        variances[:, is_training] = 1 / (inverses @ (eigenvectors**2).T)
        residuals[:, is_training] = coefficients @ eigenvectors.T * variances[:, is_training]
        cross_covariance = self.covariance[np.ix_(~is_training, is_training)] @ eigenvectors
        predictions = coefficients @ cross_covariance.T
        residuals[:, ~is_training] = self.log_strengths[~is_training] - predictions
        prior_variances = np.diag(self.covariance)[~is_training] + _BATCH_SDS[:, None] ** 2
        variances[:, ~is_training] = prior_variances - inverses @ (cross_covariance**2).T
        return weights @ residuals, weights @ (2 * ndtr(-np.abs(residuals) / np.sqrt(variances)))


def _is_far(residuals: Floats, p_values: Floats, test_count: int) -> Bools:
    """Whether each residual is large, and significant after Bonferroni's correction."""
    is_large = np.abs(residuals) > np.log(policy.FAR_FROM_OTHER_MIXES)
    return is_large & (p_values * test_count < policy.CHANCE_OF_A_FALSE_ALARM)


def _far_stronger_dose(means: _BatchMeans, doses: pd.DataFrame) -> Ints:
    """+1 for a dose's batches if most are far too strong, as when a typo is copied down a column.

    A dose that is typed too low makes richer ones look strong too, so the leanest is tried first.
    Only the first such dose is marked, and never one that half of the batches or more have.
    """
    dose_masks = [
        (column == dose).to_numpy()
        for _, column in doses.items()
        if _FEWEST_DOSES <= column.nunique() <= _MOST_DOSES
        for dose in np.unique(column)
    ]
    for has_dose in dose_masks:
        residuals, p_values = (each[has_dose] for each in means.residuals(~has_dose))
        is_strong = _is_far(residuals, p_values, len(dose_masks)) & (residuals > 0)
        if is_strong.mean() > 0.5 and has_dose.mean() < 0.5:
            return has_dose.astype(int)
    return np.zeros(len(doses), dtype=int)


def _outlying_batches(means: _BatchMeans) -> Ints:
    """Each batch's sign. As in Rosner's (1983) test, the suspects are set aside together, so that
    none masks another."""
    count = len(means.log_strengths)
    is_sound = np.ones(count, dtype=bool)
    for _ in range(min(count // _BATCHES_PER_SUSPECT, _MOST_SUSPECTS)):
        _, p_values = means.residuals(is_sound)
        is_sound[np.where(is_sound, p_values, 1).argmin()] = False
    while True:
        residuals, p_values = means.residuals(is_sound)
        is_cleared = ~is_sound & ~_is_far(residuals, p_values, count)
        if not is_cleared.any():
            return np.where(is_sound, 0, np.sign(residuals)).astype(int)
        is_sound |= is_cleared


def _far_from_replicates(records: Records) -> Ints:
    """The signs of the specimens that are far from at least two others of their batch and age."""
    log_y = pd.Series(np.log(records.y))
    inputs = [each.to_numpy() for _, each in records.X.items()]
    replicates = log_y.groupby(factorize_rows([records.groups, *inputs]))
    residuals = (log_y - replicates.transform("median")).where(replicates.transform("size") > 2)
    scatter = residuals.abs().quantile(0.9)
    threshold = np.fmax(np.log(policy.FAR_FROM_REPLICATES), policy.FAR_BEYOND_THE_SCATTER * scatter)
    return np.where(residuals.abs() > threshold, np.sign(residuals), 0).astype(int)


def _stronger_than_later(records: Records) -> Ints:
    """+1 for every result of an early age that, in the median batch, is far above a later age."""
    days = in_days(records.X[records.schema.roles[AGE]].to_numpy(), records.schema)
    results = pd.DataFrame({"batch": records.groups, "days": days, "log_y": np.log(records.y)})
    early = results[days <= policy.GAINS_UNTIL_DAYS]
    oldest_first = early.groupby(["batch", "days"])["log_y"].mean()[::-1]
    weakest_later = oldest_first.groupby("batch").cummin().groupby("batch").shift()
    log_losses_by_age = (oldest_first - weakest_later).dropna().groupby("days")
    is_large = log_losses_by_age.median() > np.log(policy.FAR_FROM_OTHER_MIXES)
    is_far = is_large & (log_losses_by_age.size() > 2)
    return np.isin(days, is_far.index[is_far]).astype(int)


def _nearest_usual_values(records: Records, role: str) -> Floats:
    """For each row with a far input, the nearest usual value, else NaN.

    A far input lies below a wide gap among the lowest values or, unless it is the age, far above
    the usual ones.
    """
    column, nearest_usual = records.schema.roles.get(role, ""), np.full(len(records), np.nan)
    if column not in records.X or column in records.schema.text_inputs:
        return nearest_usual
    values, rule = records.X[column].to_numpy(), policy.FAR_VALUES[role]
    by_batch = pd.DataFrame({"batch": records.groups, "value": values}).dropna().drop_duplicates()
    ordered, batch_count = np.sort(by_batch["value"]), len(set(records.groups))
    rare_count = max(int(_RARE_FRACTION * batch_count), 1)
    if len(ordered) <= 2 * rare_count:
        return nearest_usual
    low, high = ordered[rare_count], ordered[-rare_count - 1]  # The range of the usual values.
    lowest = ordered[: max(int(rule.max_batch_fraction * batch_count), rare_count) + 1]
    above_a_gap = lowest[1:][lowest[1:] > rule.ratio * lowest[:-1]]
    if len(above_a_gap):
        low = above_a_gap[-1]
        nearest_usual[values < low] = low
    if role != AGE and high > 0:  # An old specimen may rightly be no stronger than a younger one.
        # The second condition is value / high > high / low, without dividing by a zero.
        nearest_usual[(values > high * rule.ratio) & (values * low > high**2)] = high
    return nearest_usual


def _contradicted_by_strength(
    far: Records, role: str, usual_values: Floats, sound: Records, scales: Scales
) -> Ints:
    """+1 where a far input should have made a batch much weaker and has not; −1 for the reverse.

    `far` has the rows with a far input, and `sound` those that passed every test. Each far batch is
    compared with the strength that a sample of the sound ones predicts at the usual value.
    """
    column, group_ids = far.schema.roles[role], np.unique(sound.groups)
    sampled = group_ids[:: 1 + len(group_ids) // _MOST_SAMPLED_BATCHES]
    sound = sound.take(np.flatnonzero(np.isin(sound.groups, sampled)))
    values, usual_X = far.X[column].to_numpy(), far.X.assign(**{column: usual_values})
    far_batch_ids = factorize_rows([far.groups, values])
    far_count = far_batch_ids.max() + 1
    batches = np.append(far_batch_ids, far_count + factorize_rows([sound.groups]))
    means = _BatchMeans(pd.concat([usual_X, sound.X]), np.append(far.y, sound.y), batches, scales)
    log_strength_ratios, _ = means.residuals(np.arange(batches.max() + 1) >= far_count)
    ratios = values / usual_values
    if role == BINDER and scales.binder:
        ratios = scales.binder.amounts(far.X) / scales.binder.amounts(usual_X)
    log_input_ratios = np.log(np.where(ratios > 0, ratios, _ZERO_AS_A_FRACTION))
    exponents = pd.Series(log_strength_ratios[far_batch_ids] / log_input_ratios)
    median_exponents = exponents.groupby(values).transform("median")
    is_contradicted = median_exponents < policy.FAR_VALUES[role].min_exponent
    return np.where(is_contradicted, -np.sign(log_input_ratios), 0).astype(int)
