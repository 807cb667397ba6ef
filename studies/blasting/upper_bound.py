"""The upper confidence bound that answers rest on: a site's models under `policy`, or the prior.

Readings (`levels`), distances and charges are all in logarithms. `shots` are rows of (distance,
charge).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import ndtri

from studies.blasting import policy, site_findings
from studies.blasting.law_equations import QuotedLine
from studies.blasting.model import terms
from studies.blasting.model.inputs import Shots
from studies.blasting.model.priors import Prior
from studies.blasting.model.scale import LogScale
from studies.blasting.model.site_model import LEAST_EXPONENT, ROWS_AT_ONCE, ShotForecast, SiteModel
from studies.blasting.place_names import possible_aliases
from studies.blasting.site import Site
from studies.findings import Decisions, Finding
from studies.records.records import Records
from wrf.errors import InputError
from wrf.text import as_text
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian_terms import Columns, take

_TERMS_OF_PARTS = {
    "location": (terms.LOCATION, terms.GROUND),
    "path": (terms.PATH, terms.WANDER),
    "recent blasts": (terms.DRIFT, terms.JUMP, terms.LOCAL_JUMP),
    "kind of blast": (terms.KIND,),
    "design": (terms.DESIGN,),
}

Bound = Callable[[Floats], Floats]
"""Takes shots, and returns the upper bound of each."""


class Bounded(Protocol):
    """What the predictor asks of a site's bound, a new site's, or that of an old stored model."""

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        """Each row's expected level, and its upper bounds: rows × confidences."""

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        """The bound for one row, moved to any distance and charge."""

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        """Distances and charges between which that bound has no peak.

        Beyond the last distance, and below the first charge, it only falls.
        """

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """Each row's bound as a sum of named parts. The first is `law`, and the last `scatter`."""

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        """What to know before acting on the bound for these rows."""


@dataclass(frozen=True)
class SiteBound:
    """The highest bound of any of a site's models, in the worst case that a row leaves open."""

    site: Site
    models: tuple[SiteModel, ...]
    """The first is the main model, which ignores the order of the blasts."""
    records: Records | None
    decisions: Decisions

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        found = [each.levels(rows, confidences) for each in self._worst_cases]
        expected, bounds = map(np.array, zip(*found, strict=True))
        # The main model gives the prediction, unless another has seen a clear rise.
        highest = expected[[True, *(each.has_jumped for each in self.models[1:])]].max(axis=0)
        prediction = np.where(highest - expected[0] > policy.CLEAR_RISE, highest, expected[0])
        step_up = self._step_up(self.site.scale.shots(rows), confidences)
        return prediction, np.maximum(bounds.max(axis=0), step_up)

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        bounds = [each.bound_for(row, confidence) for each in self._worst_cases]
        bounds.append(lambda shots: self._step_up(shots, np.array([confidence]))[:, 0])
        return lambda shots: np.max([bound(shots) for bound in bounds], axis=0)

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        distances, charges = map(np.hstack, zip(*(m.breaks(row) for m in self.models), strict=True))
        if np.isfinite(self._largest_step):
            charges = np.append(charges, [self._largest_step, self._largest_step + 1e-7])
        return np.unique(distances.round(12)), np.unique(charges.round(12))

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        governing, scale = self._governing(rows, confidence), self.site.scale
        step_up = self._step_up(scale.shots(rows), np.array([confidence]))[:, 0]
        governing["few records"] += np.maximum(step_up - governing["bound"], 0)
        names = [name for name in _TERMS_OF_PARTS if name != "kind of blast" or scale.kinds]
        return governing[["law", *names, "few records", "scatter"]]

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        site, scale = self.site, self.site.scale
        # The worst case changes only slowly with distance, so one of each set of like rows will do.
        alike = rows.drop(columns=[scale.charge, *scale.design, *scale.schema.derived])
        alike[scale.distance] = (2 * np.log(alike[scale.distance])).round()
        governing = self._governing(rows[~alike.duplicated()], 0.95)
        found = site_findings.on_worst_cases(site, governing, self.models[0].ground_hides_distance)
        if (scale.shots(rows)[:, 1] > self._largest_step - 1e-3).any():
            found.append(site_findings.STEP_UP)
        return found

    def kind_of(self, row: pd.DataFrame) -> str:
        """The kind of blast that the bound of one row is for, in words."""
        return str(self._worst_cases[0].described(row, 0.95)["kinds"].item())

    @cached_property
    def _worst_cases(self) -> list["_WorstCase"]:
        return [_WorstCase(model, self.decisions) for model in self.models]

    @cached_property
    def _largest_step(self) -> float:
        """The largest charge that `policy.STEP_UP` leaves to the models; ∞ once it has lapsed."""
        if self.records is None:
            return np.inf
        measured = self.records.groups[self.records.censoring == 0]
        if len(np.unique(measured)) >= policy.MEASURED_BEFORE_FREE_STEPS:
            return np.inf
        return float(self.site.laws.most[1] + policy.STEP_UP + 1e-9)

    def _step_up(self, shots: Floats, confidences: Floats) -> Floats:
        """Above `_largest_step`, a new site's bound for a charge one step smaller; elsewhere −∞."""
        too_large = shots[:, 1:] > self._largest_step + 1e-9
        if not too_large.any():
            return np.full((len(shots), len(confidences)), -np.inf)
        smaller, law = shots - [0, policy.STEP_UP], self.models[0].shots
        if self.site.scale.to_metric(law.prior.unit):
            bounds = Published(self.site.scale, law.prior, None).bounds(smaller, confidences)
        else:  # without units, nothing is known of a new site's level
            bounds = law.expected(smaller)[:, None] + law.level_sd * ndtri(confidences)
        return np.where(too_large, bounds, -np.inf)

    def _governing(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """For each row, the worst case of whichever model gives the highest bound."""
        cases = pd.concat([each.described(rows, confidence) for each in self._worst_cases])
        highest = cases["bound"].to_numpy().reshape(len(self.models), -1).argmax(axis=0)
        return cases.iloc[highest * len(rows) + np.arange(len(rows))].reset_index(drop=True)


@dataclass(frozen=True)
class Published:
    """The bound of a site without records: from the prior, or from the user's own law."""

    scale: LogScale
    prior: Prior
    law: tuple[float, float] | None
    """The user's K and b, in metric units."""

    @property
    def line(self) -> QuotedLine:
        constant = self._median(np.zeros((1, 2))).item() + ndtri(0.95) * self.prior.scatter
        b = self.law[1] if self.law else self.prior.b
        return QuotedLine.rounded(self.scale, constant, b, b * self.prior.scaling)

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        shots = self.scale.shots(rows)
        return self._median(shots), self.bounds(shots, confidences)

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        return lambda shots: self.bounds(shots, np.array([confidence]))[:, 0]

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        return np.log([300.0]), np.log([50.0])  # the bound is convex, so any shot will do

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        median, bounds = self.levels(rows, np.array([confidence]))
        scatter = ndtri(confidence) * self.prior.scatter
        rest = bounds[:, 0] - median - scatter
        return pd.DataFrame({"law": median, "few records": rest, "scatter": scatter})

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        return [site_findings.on_no_records(self.prior, has_own_law=bool(self.law))]

    def bounds(self, shots: Floats, confidences: Floats) -> Floats:
        prior, median = self.prior, self._median(shots)[:, None]
        if self.law:
            return median + prior.scatter * ndtri(confidences)
        offset = self._scaled_distance(shots) - np.log(prior.typical_scaled_distance)
        variance = prior.scatter**2 + prior.level_sd**2 + (prior.b_sd * offset) ** 2
        bounds = median + np.outer(np.sqrt(variance), ndtri(confidences))
        ceiling = np.where(confidences >= 0.5, self._level(prior.ceiling, shots)[:, None], -np.inf)
        return np.maximum(bounds, ceiling)

    def _median(self, shots: Floats) -> Floats:
        return self._level(self.law or (self.prior.K, self.prior.b), shots)

    def _level(self, law: tuple[float, float], shots: Floats) -> Floats:
        return np.log(law[0]) - law[1] * self._scaled_distance(shots) - self._to_metric[1]

    def _scaled_distance(self, shots: Floats) -> Floats:
        return (shots + self._to_metric[0]) @ [1, -self.prior.scaling]

    @property
    def _to_metric(self) -> tuple[Floats, float]:
        if shifts := self.scale.to_metric(self.prior.unit):
            return shifts
        raise InputError(f"The units must be a length, a mass and one like {self.prior.unit}.")


def prior_line(scale: LogScale, shots: Shots) -> QuotedLine:
    """The prior's 95% line, for records that are too few to give a line themselves."""
    prior = shots.prior
    constant = shots.expected(np.zeros((1, 2))).item() + ndtri(0.95) * prior.scatter
    return QuotedLine.rounded(scale, constant, prior.b, prior.b * prior.scaling)


@dataclass(frozen=True)
class _WorstCase:
    """One model's bound. A row has a case for each location and each kind that it may be.

    `owners` gives the position of each case's row, in ascending order.
    """

    model: SiteModel
    decisions: Decisions

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        expected: list[Floats] = [np.empty(0)]
        bounds: list[Floats] = [np.empty((0, len(confidences)))]
        for owners, _, forecast in self._forecasts(rows):
            starts = np.flatnonzero(np.diff(owners, prepend=-1))
            expected.append(np.maximum.reduceat(self.model.mean(forecast), starts))
            bounds.append(np.maximum.reduceat(self._bounds(forecast, confidences), starts))
        return np.concatenate(expected), np.concatenate(bounds)

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        owners, cases = self._cases(row)
        count = len(owners)

        def bound(shots: Floats) -> Floats:
            highest = []
            for part in np.array_split(shots, 1 + len(shots) * count // ROWS_AT_ONCE):
                columns = take(cases, np.tile(np.arange(count), len(part)))
                forecast = self.model.forecast(columns, np.repeat(part, count, axis=0))
                bounds = self._bounds(forecast, np.array([confidence]))
                highest.append(bounds.reshape(len(part), count).max(axis=1))
            return np.concatenate(highest)

        return bound

    def described(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """Each row's worst case: its bound's parts, and what `on_worst_cases` needs to know."""
        model, places, tables = self.model, self.model.places, []
        for owners, cases, forecast in self._forecasts(rows):
            table = self._parts(forecast, confidence).assign(label=cases["location"], kinds="")
            for name, key in model.kinds.keys.items():
                texts = [f", {name} = {as_text(kind)}" for kind in model.kinds.names[name]]
                table["kinds"] += np.array(texts)[cases[key]]
            tables.append(table.loc[table.groupby(owners)["bound"].idxmax()])
        worst = pd.concat(tables, ignore_index=True)
        labels, given = worst["label"].to_numpy(), model.columns(rows)
        asked = model.scale.locations(rows)
        is_known, names = asked.isin(places.names), site_findings.names_of_places(places)
        local_rises = np.zeros(len(names))
        local_rises[: len(model.local_rise_chances)] = model.local_rise_chances
        facts = {
            "place": names[labels],
            "readings": places.readings_at(labels),
            "unnamed": _is_unplaced(given) & asked.isna().to_numpy() & bool(places.names),
            "never monitored": asked.mask(is_known).to_numpy(),
            "in place of": asked.where(is_known & (labels != given["location"])).to_numpy(),
            "loud chance": np.append(model.loud_chances, 0)[labels],
            "rise chance": model.jump_chances.sum(),
            "local rise chance": local_rises[labels],
            "kinds": worst["kinds"].str.removeprefix(", "),
            "kind not given": np.any([*self._open_kinds(given).values()], axis=0),
        }
        return worst.assign(**facts)

    def _bounds(self, forecast: ShotForecast, confidences: Floats) -> Floats:
        """The model's bounds, raised beyond the records: see `policy.STRAIGHTENING_REACH`."""
        law, shots, (b, charge_exponent) = self.model.shots, forecast.shots, self.model.exponents
        scaled_exponent = max(b * law.prior.scaling, LEAST_EXPONENT)
        past = shots[:, 1] - shots[:, 1].clip(law.least[1], law.most[1])
        steeper = np.maximum((scaled_exponent - max(charge_exponent, LEAST_EXPONENT)) * past, 0)
        straightened = np.minimum(law.overshoot(shots) / policy.STRAIGHTENING_REACH, 1)
        unbent = straightened * np.maximum(-forecast.gaussian.effects[terms.BEND], 0)
        return forecast.bounds(confidences) + (steeper + unbent)[:, None]

    def _parts(self, forecast: ShotForecast, confidence: float) -> pd.DataFrame:
        effects, median = forecast.gaussian.effects, forecast.median
        parts = {
            part: sum(effects.get(name, np.zeros(len(median))) for name in names)
            for part, names in _TERMS_OF_PARTS.items()
        }
        bound = self._bounds(forecast, np.array([confidence]))[:, 0]
        noise_sd = np.sqrt(forecast.gaussian.noise_variance)
        scatter = forecast.calibration * ndtri(confidence) * noise_sd
        margin = {"few records": bound - median - scatter, "scatter": scatter, "bound": bound}
        return pd.DataFrame({"law": median - sum(parts.values()), **parts, **margin})

    def _forecasts(self, rows: pd.DataFrame) -> Iterator[tuple[Ints, Columns, ShotForecast]]:
        """The owners, the cases and their forecast, for a few thousand cases at a time."""
        (owners, cases), shots = self._cases(rows), self.model.scale.shots(rows)
        starts = np.unique(np.searchsorted(owners, owners[::ROWS_AT_ONCE]))
        for part in map(slice, starts, [*starts[1:], None]):
            some = take(cases, part)
            yield owners[part], some, self.model.forecast(some, shots[owners[part]])

    def _cases(self, rows: pd.DataFrame) -> tuple[Ints, Columns]:
        """The owners, and the cases."""
        model, columns = self.model, self.model.columns(rows)
        owners, labels = self._possible_locations(rows, columns)
        cases = take(columns, owners)
        moved = labels != cases["location"]
        for name, values in model.places.at(labels[moved]).items():
            cases[name][moved] = values
        for name, key in model.kinds.keys.items():
            is_open, count = self._open_kinds(cases)[key], len(model.kinds.names[name])
            copies = np.repeat(np.arange(len(owners)), np.where(is_open, count, 1))
            owners, cases = owners[copies], take(cases, copies)
            cases[key][is_open[copies]] = np.tile(np.arange(count), is_open.sum())
        return owners, cases

    def _possible_locations(self, rows: pd.DataFrame, columns: Columns) -> tuple[Ints, Ints]:
        """Pairs of a row and a location: its own, any if it has none, and those of like names."""
        model, known = self.model, self.model.places.names
        names = model.scale.locations(rows)
        is_new = (names.notna() & ~names.isin(known)).to_numpy()
        unknown = np.flatnonzero(_is_unplaced(columns) | is_new)
        # Once the shot's place is known, any location may lie on the worst path.
        has_shot = np.isfinite(columns["shot"][unknown]).any()
        choices = np.arange(-1, len(known)) if has_shot else model.worst_candidates
        pairs = [(np.arange(len(rows)), columns["location"]), _every_pair(unknown, choices)]
        for name, named in names.groupby(names.to_numpy()).indices.items():
            alike = possible_aliases(str(name), known, self.decisions)
            pairs.append(_every_pair(named, pd.Index(known).get_indexer(alike)))
        owners, labels = np.unique(np.hstack(pairs), axis=1)
        return owners, labels

    def _open_kinds(self, columns: Columns) -> dict[str, Bools]:
        """For each column of kinds, the rows that are answered for its worst kind."""
        unconfirmed, keys = self.model.scale.unconfirmed, self.model.kinds.keys
        return {key: (columns[key] < 0) | (name in unconfirmed) for name, key in keys.items()}


def _every_pair(rows: Ints, labels: Ints) -> tuple[Ints, Ints]:
    return np.repeat(rows, len(labels)), np.tile(labels, len(rows))


def _is_unplaced(columns: Columns) -> Bools:
    return (columns["location"] < 0) & np.isnan(columns["monitor"]).any(axis=1)
