"""The fitted strength model, and its bounds. See `studies.backfill.bounded` for what they mean."""

from __future__ import annotations

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd

from studies.backfill.bounded import Early
from studies.backfill.model import terms as causes
from studies.backfill.model.terms import Scales
from studies.backfill.policy import no_credit_for_time
from studies.backfill.programme import Programme
from studies.findings import Ambiguity, Finding, caution, texts
from studies.records.records import Records
from wrf.parallel import one_blas_thread
from wrf.typing import Bools, Floats, Ints, Regressor
from wrf.uncertainty.gaussian import Forecast, GaussianModel, margins
from wrf.uncertainty.gaussian_fitting import Observations
from wrf.uncertainty.gaussian_terms import Columns, take

# JOINED base: Another model as the law, where it predicts a large programme better.


@dataclass(frozen=True)
class Base:
    model: Regressor
    programme: Programme

    def strengths(self, rows: pd.DataFrame) -> Floats:
        """Between tested ages, strength follows the log of age, where a forest would jump."""
        strengths, age = np.maximum(self.model.predict(rows), 0), self.programme.age
        if age is None:
            return strengths
        ages = np.unique(self.programme.table[age].dropna())
        position = np.interp(np.log1p(rows[age].clip(0)), np.log1p(ages), np.arange(len(ages)))
        between = np.nan_to_num(position % 1)
        if (chosen := between > 0).any():
            before = position[chosen].astype(int)
            ends = [
                self.model.predict(rows[chosen].assign(**{age: ages[index]}))
                for index in (before, before + 1)
            ]
            strengths[chosen] = np.maximum(ends[0] + between[chosen] * (ends[1] - ends[0]), 0)
        return strengths


# JOINED change: The clear changes of strength in a plant's log, put in words.

LASTING = "lasting"
"""What the user says of a change after which the earlier batches no longer tell its level."""
_CLEAR = 4.0  # in standard errors; it is the largest of many
_LEAST_CHANGE = np.log(1.08)
_LEAST_RISE_OF_GAIN = 1.2
"""A smaller one may be chance."""
_FEWEST_BEFORE, _FEWEST_SINCE = 8, 2
_LONE = 4.0  # in standard deviations


@dataclass(frozen=True)
class Change:
    before: int
    since: int
    """How many batches: from the previous change to this one, and from this one to the last."""
    ratio: float
    """Of their strengths, for the same recipe and age."""
    line: int
    day: float
    """Of the first batch since, in days from 1 January 1970, or NaN."""
    previous: Change | None = None
    subject: str = ""
    """The day or the batch by which the user can say that it is lasting, if time is known."""

    @property
    def history(self) -> list[Change]:
        """The oldest first, and this one last."""
        return [*(self.previous.history if self.previous else []), self]

    def finding(self) -> Finding:
        """`on_strength`, with the way to say that a rise is lasting."""
        if self.ratio < 1 or not self.subject:
            return caution(self.on_strength())
        return Ambiguity("change", self.subject, (LASTING,)).offer(self.on_strength())

    def on_strength(self) -> str:
        way = "stronger" if self.ratio > 1 else "weaker"
        sentences = [
            f"Strength has {self._moved}: from about {self._when}, the last {self.since:,} batches "
            f"are {self._size} {way} than the {self.before:,} before.",
            *(
                f"It had {each._moved} by {each._size} from about {each._when}."
                for each in self.history[-3:-1]
            ),
        ]
        if self.ratio < 1:
            sentences.append(
                "Answers allow for the fall. Look for a change in the binder, the tailings or the "
                "testing."
            )
        elif self.subject:
            sentences.append(
                "A strong spell may end, or be a slip, so it counts only as a share of all the "
                "batches. If the change is lasting, say so in site.toml under [[settled]]: "
                f'change = {json.dumps(self.subject, ensure_ascii=False)}, means = "{LASTING}".'
            )
        if np.isnan(self.day) and not self.subject:
            sentences.append("With no dates, the last row is taken to be the newest.")
        return " ".join(sentences)

    def on_gain(self) -> str:
        way = "higher" if self.ratio > 1 else "lower"
        return (
            f"The gain with age has {self._moved}: from about {self._when}, later results are "
            f"{self._size} {way} than the early ones used to promise. Answers take the "
            "weaker of the old gain and the new."
        )

    @property
    def _moved(self) -> str:
        return "risen" if self.ratio > 1 else "fallen"

    @property
    def _size(self) -> str:
        return f"{abs(self.ratio - 1):.0%}"

    @property
    def _when(self) -> str:
        if np.isnan(self.day):
            return f"line {self.line}"
        return f"{np.datetime64(int(self.day), 'D')} (line {self.line})"


def latest_changes(
    weakness: Floats, is_early: Bools, times: Ints, records: Records
) -> tuple[Change | None, Change | None]:
    """Of the strength, and of its gain from a batch's early results to its later ones.

    `weakness` is what the law leaves of each record's. They are in the order of their `times`.
    """

    def by_batch(values: Floats, chosen: Bools) -> pd.Series:
        return pd.Series(values[chosen]).groupby(times[chosen]).mean()

    measured = records.censoring == 0
    lost = by_batch(weakness, measured & ~is_early) - by_batch(weakness, measured & is_early)
    gain = _latest_change(lost.dropna(), times, records)
    if gain and all(1 < each.ratio < _LEAST_RISE_OF_GAIN for each in gain.history):
        gain = None
    # An early result counts for what it now promises of the later ones.
    for each in gain.history if gain else []:
        weakness = weakness - np.log(each.ratio) * (is_early & (times[-1] - times < each.since))
    return _latest_change(by_batch(weakness, np.isfinite(weakness)), times, records), gain


def _latest_change(weakness: pd.Series, times: Ints, records: Records) -> Change | None:
    """`weakness` has a value for each batch, and its time as the index."""
    values, change, start = weakness.to_numpy(), None, int(times[0])
    edges = _edges(values)
    for begin, split, end in zip(edges, edges[1:], edges[2:], strict=False):
        time = int(weakness.index[split])
        first = np.searchsorted(times, time)
        ratio = float(np.exp(values[begin:split].mean() - values[split:end].mean()))
        counts = (time - start, int(times[-1]) + 1 - time)
        day, subject = float(records.days[first]), ""
        if records.timing in ("dates", "numbers"):
            subject = str(np.datetime64(int(day), "D") if day >= 0 else records.group_names[first])
        change = Change(*counts, ratio, int(records.lines[first]), day, change, subject)
        start = time
    return change


def _edges(values: Floats) -> list[int]:
    """Of the steady stretches: the clearest step, then the clearest since that, and so on."""
    edges = [0]
    while step := _clearest_step(values[edges[-1] :]):
        edges.append(edges[-1] + step)
        if len(edges) > 2:
            first, middle, last = (part.mean() for part in np.split(values, edges[-3:])[1:])
            # A step that has since been undone was placed while the return still blurred it.
            if (first < middle) == (last < middle):
                sharper = _clearest_step(values[edges[-3] : edges[-1]])
                edges[-2] = edges[-3] + sharper if sharper else edges[-2]
    return [*edges, len(values)]


def _clearest_step(values: Floats) -> int | None:
    """How many values come before it."""
    count = len(values)
    before = np.arange(_FEWEST_BEFORE, count - _FEWEST_SINCE + 1)
    if not len(before):
        return None
    values = _without_spikes(values)
    centred, weights = values - values.mean(), before * (count - before) / count
    steps = -np.cumsum(centred)[before - 1] / weights
    best = int(np.argmax(weights * steps**2))
    explained = weights[best] * steps[best] ** 2
    left = (centred @ centred - explained) / (count - 2)
    if explained <= _CLEAR**2 * left or abs(steps[best]) < _LEAST_CHANGE:
        return None
    return int(before[best])


def _without_spikes(values: Floats) -> Floats:
    """One spoilt batch between sound ones is no change in the plant."""
    local = np.pad(np.median([values[:-2], values[1:-1], values[2:]], axis=0), 1, mode="edge")
    deviation = 1.4826 * np.median(np.abs(np.diff(values))) / np.sqrt(2)
    return np.where(np.abs(values - local) > _LONE * deviation, local, values)


# JOINED model: The fitted strength model, and its bounds. See `studies.backfill.bounded` for what they mean.

_ROWS_AT_ONCE = 4000
_WEAKEST_BASE = 0.02  # of the typical strength, so that a base's zero has a logarithm


def expected_of_base(strengths: Floats, typical: float) -> Floats:
    return np.maximum(strengths, _WEAKEST_BASE * typical)


@dataclass(frozen=True)
class StrengthModel:
    scales: Scales
    gaussian: GaussianModel
    typical: float
    """The strength that is expected of any row before there are records, unless there is a base."""
    base: Base | None
    stretch: float
    """Of the margins, as the errors on each batch, predicted from the earlier ones, ask."""
    jumps: int
    """How many weights `causes.FALL` has."""
    usual: float
    """What time has added to the weakness, on average over the records."""
    change: Change | None
    change_of_gain: Change | None = None
    steps: int = 1
    """How many weights `causes.STEP` has, if it is among the terms."""
    pooled: "StrengthModel | None" = None
    """Of a plant's log: the same model, fitted without regard to the order of the batches."""

    @property
    def is_smooth(self) -> bool:
        return self.base is None

    def strengths(
        self, rows: pd.DataFrame, confidences: Floats, early: Early | None = None
    ) -> tuple[Floats, Floats]:
        found = self._strengths(rows, confidences, early)
        if self.pooled is None:
            return found
        pooled = self.pooled.strengths(rows, confidences, early)
        return no_credit_for_time(found[0], pooled[0]), no_credit_for_time(found[1], pooled[1])

    def _strengths(
        self, rows: pd.DataFrame, confidences: Floats, early: Early | None
    ) -> tuple[Floats, Floats]:
        expected, bounds = self._before_records(rows), np.empty((len(rows), len(confidences)))
        columns, means = self.columns(rows), np.empty(len(rows))
        for part in _parts(early.batches if early else np.arange(len(rows))):
            with one_blas_thread():
                if early is None:
                    forecast = self.gaussian.forecast(take(columns, part), ahead=1)
                else:
                    weakness = np.log(expected[part] / early.strengths[part])
                    sides = -early.sides[part]
                    new = Observations(take(columns, part), early.batches[part], weakness, sides)
                    forecast = self.gaussian.conditional_forecast(new, ahead=1)
            medians = expected[part] * np.exp(-forecast.mean)
            below = self.stretch * margins(forecast, self.gaussian.freedom, confidences)
            means[part], bounds[part] = medians * _lift(forecast), medians[:, None] * np.exp(-below)
        return means, bounds

    def at_any_time(self, rows: pd.DataFrame) -> Floats:
        """The expected strength over the whole period of the records, and not as things are now."""
        if self.pooled:
            return self.pooled.at_any_time(rows)
        columns, factors = self.columns(rows), np.empty(len(rows))
        for part in _parts(np.arange(len(rows))):
            with one_blas_thread():
                forecast = self.gaussian.forecast(take(columns, part), ahead=1)
            factors[part] = np.exp(-forecast.effects[causes.LAW] - self.usual) * _lift(forecast)
        return self._before_records(rows) * factors

    def findings(self) -> list[Finding]:
        found = [self.change.finding()] if self.change else []
        return found + ([caution(self.change_of_gain.on_gain())] if self.change_of_gain else [])

    def notes(self) -> list[str]:
        return texts(self.findings())

    def _before_records(self, rows: pd.DataFrame) -> Floats:
        if self.base is None or rows.empty:
            return np.full(len(rows), self.typical)
        return expected_of_base(self.base.strengths(rows), self.typical)

    def columns(self, rows: pd.DataFrame) -> Columns:
        """The rows as the terms see them, if they are of the next batch."""
        ones = np.ones(len(rows))
        now = {
            "since": np.ones((len(rows), self.jumps)),
            "fallen": np.ones((len(rows), self.steps)),
            "new gain": ones,
            "unset": 0 * ones,
        }
        return self.scales.columns(rows) | now


def _lift(forecast: Forecast) -> Floats:
    """The mean over the median."""
    return np.exp(forecast.noise_variance / 2)


def _parts(batches: np.ndarray) -> list[np.ndarray]:
    """Positions, a few thousand at a time, with each batch whole."""
    order = np.argsort(batches, kind="stable")
    starts = np.searchsorted(batches[order], batches[order][::_ROWS_AT_ONCE])
    return [part for part in np.split(order, np.unique(starts)) if len(part)]
