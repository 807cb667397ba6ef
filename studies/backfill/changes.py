"""A plant's log in the order of casting, and the clear changes of strength in it.

`times` number the batches from 0, in the order of casting. *Weakness* is the negative of the log
of strength, and *gain* is the strength that a batch adds between its early and later tests.
"""

import json
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from studies.backfill.binder import Binder
from studies.backfill.recipes import number_recipes
from studies.findings import Ambiguity, Finding, caution, folded
from studies.records.columns import factorize_rows
from studies.records.dates import as_date
from studies.records.groups import stages_per_group
from studies.records.records import Records
from wrf.typing import Bools, Floats, Ints

_LASTING = "lasting"
"""The user's decision that the batches before a change no longer show the plant's level."""
_FEWEST_BATCHES_OF_A_LOG = 12
"""Fewer batches cannot show a drift."""
_FEWEST_DAYS_OF_A_LOG = 40
"""Batches cast on this many different days are a plant's log, even if their recipes all differ."""
_NEARLY_ONE_AGE = 1.15
"""Batches, or mixes, count as tested at one age each if they average at most this many ages."""
_FEWEST_BATCHES_OF_A_RECIPE = 8
"""A recipe counts as in regular use if it has this many batches."""
_LEAST_T_STATISTIC = 4.0
"""The t statistic that makes a step clear. It is high because the largest of many is tested."""
_LEAST_LOG_STEP = np.log(1.08)
"""A step in log strength must be at least this large to be a change."""
_LEAST_RISE_OF_GAIN = 1.2
"""Changes in the gain with age are ignored if they are all rises by less than this ratio."""
_FEWEST_BEFORE = 8
"""A step needs at least this many batches before it."""
_FEWEST_AFTER = 2
"""A step needs at least this many batches after it."""
_SPIKE_SDS = 4.0
"""A batch this many standard deviations from the median of it and its neighbours is a spike."""


@dataclass(frozen=True)
class Change:
    """A step in a plant's strength, or in its gain with age."""

    before: int
    """The number of batches from the previous change, or the first batch searched, to this one."""
    since: int
    """The number of batches from this change to the last one searched, usually the log's last."""
    ratio: float
    """The strength after the change divided by the strength before, for the same recipe and age.
    For a change of gain, the same for the ratio of later results to early ones."""
    line: int
    """The first changed batch's line in the sheet."""
    day: float
    """The first changed batch's day of casting, counted from 1 January 1970, or NaN."""
    previous: Self | None = None
    """The change before this one, if any."""
    subject: str = ""
    """The day or batch by which the user can declare the change lasting. Empty without either."""

    @property
    def history(self) -> list[Self]:
        """All changes up to this one, the oldest first."""
        return [*(self.previous.history if self.previous else []), self]


def in_casting_order(records: Records) -> Records:
    """The records in the order of casting. A mix with several dates becomes several batches, unless
    the dates are those of its tests."""
    batches = factorize_rows([records.groups, np.floor(records.days)])
    age_column = records.schema.roles.get("age")
    ages = records.X.get(age_column, np.zeros(len(records)))
    age_codes, _ = pd.factorize(ages, use_na_sentinel=False)
    # If the dates separate a mix's ages from each other, they are the dates of its tests.
    ages_per_batch = stages_per_group(batches, age_codes)
    ages_per_mix = stages_per_group(records.groups, age_codes)
    if ages_per_batch > _NEARLY_ONE_AGE or ages_per_mix <= _NEARLY_ONE_AGE:
        records = replace(records, groups=batches)
    return records.take(np.lexsort([records.order, records.times]))


def is_plant_log(records: Records, binder: Binder | None) -> bool:
    """Whether the records are a plant's log of production, with enough batches to show a drift.

    A laboratory lists its mixes by recipe, so a trend along their order is the recipes' effect.
    """
    first_rows = np.unique(records.groups, return_index=True)[1]
    if len(first_rows) < _FEWEST_BATCHES_OF_A_LOG:
        return False
    days = records.days[first_rows]
    if len(np.unique(days[np.isfinite(days)])) >= _FEWEST_DAYS_OF_A_LOG:
        return True
    recipes = number_recipes(records.X.iloc[first_rows], records.schema, binder)
    return len(first_rows) >= 2 * len(set(recipes))  # A plant repeats its recipes.


def batches_since_new_recipes(records: Records, times: Ints, binder: Binder | None) -> int:
    """How many batches ago the plant last replaced all its recipes, or 0 if it never did.

    The log cannot separate the new recipes' effect from whatever else changed on that day. This is
    also 0 without dates, or if the average recipe has few batches.
    """
    recipes = number_recipes(records.X, records.schema, binder)
    batch_count = int(times[-1]) + 1
    batches_per_recipe = batch_count / len(set(recipes))
    if np.isnan(records.days).all() or batches_per_recipe <= _FEWEST_BATCHES_OF_A_RECIPE:
        return 0
    periods = pd.Series(times).groupby(recipes).agg(first="min", last="max", batches="nunique")
    periods = periods[periods["batches"] >= _FEWEST_BATCHES_OF_A_RECIPE].sort_values("first")
    end_of_earlier_recipes = periods["last"].cummax().shift()
    starts = periods["first"][periods["first"] > end_of_earlier_recipes]
    return batch_count - int(starts.max()) if len(starts) else 0


def declared_changes(records: Records, times: Ints) -> tuple[list[int], list[Finding]]:
    """The times at which the user says that lasting changes began, and a caution for each that
    cannot be located. A change after the last batch gets the time of the next."""
    starts, findings = [], []
    for decision in records.decisions.on("change"):
        if folded(decision.means) != _LASTING:
            continue
        try:
            day = (date.fromisoformat(decision.subject.strip()) - date(1970, 1, 1)).days
            is_since, can_be_located = records.days >= day, records.timing == "dates"
        except ValueError:
            is_since = pd.Series(records.group_names).map(folded) == folded(decision.subject)
            can_be_located = records.timing in ("dates", "numbers") and bool(is_since.any())
        if not can_be_located:
            text = (
                f"The lasting change at '{decision.subject}' is not used. Give it as a date, such "
                "as 2026-04-01, or a batch's name, and give the sheet its dates of casting."
            )
            findings.append(caution(text))
        elif not is_since[times == 0].any():  # A change before the first batch divides nothing.
            starts.append(int(times[is_since].min(initial=times.max() + 1)))
    return starts, findings


def detect_changes(
    residuals: Floats, is_early: Bools, times: Ints, records: Records
) -> tuple[Change | None, Change | None]:
    """The latest change of strength, and the latest change of the gain from early results to later.

    The records are in order of their `times`. `residuals` are their weakness less the model's.
    """

    def batch_means(values: Floats, mask: Bools) -> pd.Series:
        return pd.Series(values[mask]).groupby(times[mask]).mean()

    is_uncensored = records.censoring == 0
    early_means = batch_means(residuals, is_uncensored & is_early)
    late_minus_early = batch_means(residuals, is_uncensored & ~is_early) - early_means
    gain_change = _latest_change(late_minus_early.dropna(), times, records)
    if gain_change and all(1 < each.ratio < _LEAST_RISE_OF_GAIN for each in gain_change.history):
        gain_change = None
    # After a change of gain, an early result is judged by what it now promises for later ages.
    for each in gain_change.history if gain_change else []:
        is_after_change = times[-1] - times < each.since
        residuals = np.where(is_early & is_after_change, residuals - np.log(each.ratio), residuals)
    strength_change = _latest_change(batch_means(residuals, np.isfinite(residuals)), times, records)
    return strength_change, gain_change


def change_findings(change: Change | None, gain_change: Change | None) -> list[Finding]:
    """A finding on each change. For a rise in strength that has a `subject`, it says how to
    declare the rise lasting."""
    findings = [_strength_finding(change)] if change else []
    if gain_change:
        direction, size, when = _direction_size_and_date(gain_change)
        text = (
            f"The gain with age has {direction}: from about {when}, later results are {size} "
            f"{'higher' if gain_change.ratio > 1 else 'lower'} than the early ones used to "
            "promise. Answers take the weaker of the old gain and the new."
        )
        findings.append(caution(text))
    return findings


def _strength_finding(change: Change) -> Finding:
    direction, size, when = _direction_size_and_date(change)
    text = (
        f"Strength has {direction}: from about {when}, the last {change.since:,} batches are "
        f"{size} {'stronger' if change.ratio > 1 else 'weaker'} than the {change.before:,} before."
    )
    two_previous_changes = change.history[-3:-1]
    for direction, size, when in map(_direction_size_and_date, two_previous_changes):
        text += f" It had {direction} by {size} from about {when}."
    if change.ratio < 1:
        text += (
            " Answers allow for the fall. Look for a change in the binder, the tailings or the "
            "testing."
        )
    elif change.subject:
        text += (
            " A strong spell may end, or be a slip, so it counts only as a share of all the "
            "batches. If the change is lasting, say so in site.toml under [[settled]]: "
            f'change = {json.dumps(change.subject, ensure_ascii=False)}, means = "{_LASTING}".'
        )
        return Ambiguity("change", change.subject, (_LASTING,)).offer(text)
    if np.isnan(change.day) and not change.subject:
        text += " With no dates, the last row is taken to be the newest."
    return caution(text)


def _direction_size_and_date(change: Change) -> tuple[str, str, str]:
    """The change in words, such as `risen`, `12%` and `2026-04-01 (line 80)`."""
    when = f"line {change.line}"
    if not np.isnan(change.day):
        when = f"{as_date(change.day)} ({when})"
    return "risen" if change.ratio > 1 else "fallen", f"{abs(change.ratio - 1):.0%}", when


def _latest_change(weakness: pd.Series, times: Ints, records: Records) -> Change | None:
    """The last step in `weakness`, which has a value for each batch, indexed by its time."""
    values, segment_starts = weakness.to_numpy(), [0]
    # Binary segmentation that splits only the newest segment, for as long as it has a step.
    while offset := _clearest_step(values[segment_starts[-1] :]):
        segment_starts.append(segment_starts[-1] + offset)
    segments = np.split(values, segment_starts[1:])
    change, previous_time = None, int(times[0])
    for start, (earlier, later) in zip(segment_starts[1:], pairwise(segments), strict=True):
        time = int(weakness.index[start])
        row = np.searchsorted(times, time)
        day, subject = float(records.days[row]), ""
        if records.timing in ("dates", "numbers"):
            subject = as_date(day) if day >= 0 else str(records.group_names[row])
        before, since = time - previous_time, int(times[-1]) + 1 - time
        ratio = float(np.exp(earlier.mean() - later.mean()))
        change = Change(before, since, ratio, int(records.lines[row]), day, change, subject)
        previous_time = time
    return change


def _clearest_step(values: Floats) -> int | None:
    """The number of values before the step with the largest t statistic, if that step is clear."""
    count = len(values)
    counts_before = np.arange(_FEWEST_BEFORE, count - _FEWEST_AFTER + 1)
    if not len(counts_before):
        return None
    values = _without_spikes(values)
    centred, weights = values - values.mean(), counts_before * (count - counts_before) / count
    # For each split: the mean of the values after it, less the mean of those before.
    steps = -np.cumsum(centred)[counts_before - 1] / weights
    best = int(np.argmax(weights * steps**2))
    explained_squares = weights[best] * steps[best] ** 2
    variance = (centred @ centred - explained_squares) / (count - 2)
    if explained_squares <= _LEAST_T_STATISTIC**2 * variance or abs(steps[best]) < _LEAST_LOG_STEP:
        return None
    return int(counts_before[best])


def _without_spikes(values: Floats) -> Floats:
    """A Hampel filter, since one spoilt batch between sound ones is no change in the plant."""
    medians_of_three = np.median([values[:-2], values[1:-1], values[2:]], axis=0)
    local_medians = np.pad(medians_of_three, 1, mode="edge")
    # A robust sd from successive differences, which a step hardly affects.
    sd = np.median(np.abs(np.diff(values))) / (np.sqrt(2) * ndtri(0.75))
    return np.where(np.abs(values - local_medians) > _SPIKE_SDS * sd, local_medians, values)
