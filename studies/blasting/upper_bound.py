"""The upper confidence bound that answers rest on: a site's models under `policy`, or the prior.

Readings, bounds, distances and charges are all in logarithms. `log_shots` are rows of
(distance, charge). The kind of a blast is a category such as production or presplit. A jump is a
sudden rise in the readings. The step-up rule limits how fast the first blasts' charges may grow.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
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
from studies.blasting.model.site_model import MIN_EXPONENT, ROWS_AT_ONCE, ShotForecast, SiteModel
from studies.blasting.place_names import possible_aliases
from studies.blasting.site import Site
from studies.findings import Decisions, Finding, caution
from studies.records.records import Records
from wrf.errors import InputError
from wrf.text import as_text
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian_terms import Columns, take

# Each part of the bound that is shown to the user → the terms of the model that it sums.
_TERMS_OF_PARTS = {
    "location": (terms.LOCATION, terms.GROUND),
    "path": (terms.PATH, terms.WANDER),
    "recent blasts": (terms.DRIFT, terms.JUMP, terms.LOCAL_JUMP),
    "kind of blast": (terms.KIND,),
    "design": (terms.DESIGN,),
}

BoundFunction = Callable[[Floats], Floats]
"""Takes rows of (log distance, log charge), and returns the upper bound of each."""


class UpperBound(Protocol):
    """An upper bound on readings: from a site's models, from the prior, or from a stored study."""

    def expected_and_bounds(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        """Each row's expected reading, and its upper bounds: rows × confidences."""

    def bound_for(self, row: pd.DataFrame, confidence: float) -> BoundFunction:
        """The bound for one row, moved to any distance and charge."""

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        """Breakpoints in distance and in charge. Between two neighbours, the row's bound is
        highest at one of the two.

        Beyond the last distance, and below the first charge, the bound only falls.
        """

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """Each row's bound as a sum of named parts. The first is `law`, and the last `scatter`.

        `few records` is whatever the others leave: the uncertainty of the model, the allowances for
        extrapolation, and any floor from the step-up rule or from published data.
        """

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        """What to know before acting on the bound for these rows."""


@dataclass(frozen=True)
class SiteBound:
    """The highest bound of a site's models, at the worst location and kind that a row may mean."""

    site: Site
    models: tuple[SiteModel, ...]
    """The first is the main model, which ignores the order of the blasts."""
    records: Records | None
    decisions: Decisions

    def expected_and_bounds(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        by_model = [each.expected_and_bounds(rows, confidences) for each in self._worst_cases]
        expected, bounds = map(np.array, zip(*by_model, strict=True))
        # The main model gives the prediction, unless another has seen a clear rise.
        jump_mask = [each.has_jumped for each in self.models]
        after_jump = expected[jump_mask].max(axis=0, initial=-np.inf)
        is_clear_rise = after_jump - expected[0] > policy.LOG_CLEAR_RISE
        prediction = np.where(is_clear_rise, after_jump, expected[0])
        floor = self._step_up_floor(self.site.scale.log_distance_and_charge(rows), confidences)
        return prediction, np.maximum(bounds.max(axis=0), floor)

    def bound_for(self, row: pd.DataFrame, confidence: float) -> BoundFunction:
        model_bounds = [each.bound_for(row, confidence) for each in self._worst_cases]

        def highest_bound(log_shots: Floats) -> Floats:
            floor = self._step_up_floor(log_shots, np.array([confidence]))[:, 0]
            return np.max([floor, *(bound(log_shots) for bound in model_bounds)], axis=0)

        return highest_bound

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        by_model = [model.breaks(row) for model in self.models]
        distances, charges = map(np.hstack, zip(*by_model, strict=True))
        if np.isfinite(self._step_up_threshold):  # the bound steps there, so break on both sides
            charges = np.append(charges, [self._step_up_threshold, self._step_up_threshold + 1e-7])
        return np.unique(distances.round(12)), np.unique(charges.round(12))

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        cases, scale = self._governing_cases(rows, confidence), self.site.scale
        log_shots = scale.log_distance_and_charge(rows)
        floor = self._step_up_floor(log_shots, np.array([confidence]))[:, 0]
        cases["few records"] += np.maximum(floor - cases["bound"], 0)
        part_names = [name for name in _TERMS_OF_PARTS if name != "kind of blast" or scale.kinds]
        return cases[["law", *part_names, "few records", "scatter"]]

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        site, scale = self.site, self.site.scale
        # The worst case changes only slowly with distance. So of the rows that differ only in
        # charge, in design or within a band of 0.5 in log distance, just one is examined.
        similarity_keys = rows.drop(columns=[scale.charge, *scale.design, *scale.schema.derived])
        similarity_keys[scale.distance] = (2 * np.log(similarity_keys[scale.distance])).round()
        cases = self._governing_cases(rows[~similarity_keys.duplicated()], 0.95)
        ground_hides_distance = self.models[0].ground_hides_distance
        findings = site_findings.worst_case_findings(site, cases, ground_hides_distance)
        # A charge within 0.1% of the threshold was limited by the step-up rule too.
        if (scale.log_distance_and_charge(rows)[:, 1] > self._step_up_threshold - 1e-3).any():
            findings.append(site_findings.STEP_UP_CAUTION)
        return findings

    def kind_of(self, row: pd.DataFrame) -> str:
        """In words, the kind of blast with the main model's highest 95% bound for one row."""
        return str(self._worst_cases[0].case_table(row, 0.95)["kinds"].item())

    @cached_property
    def _worst_cases(self) -> list["_WorstCase"]:
        return [_WorstCase(model, self.decisions) for model in self.models]

    @cached_property
    def _step_up_threshold(self) -> float:
        """The log charge above which the step-up rule applies; ∞ after the first blasts."""
        if self.records is None:
            return np.inf
        measured_blasts = self.records.groups[self.records.censoring == 0]  # 0 is uncensored
        if len(np.unique(measured_blasts)) >= policy.STEP_UP_BLASTS:
            return np.inf
        _, largest_log_charge = self.site.laws.most
        return float(largest_log_charge + policy.LOG_STEP_UP + 1e-9)

    def _step_up_floor(self, log_shots: Floats, confidences: Floats) -> Floats:
        """A floor on the bound, which enforces the step-up rule.

        Above `_step_up_threshold`, it is a new site's bound for a charge one step smaller; else −∞.
        """
        is_too_large = log_shots[:, 1:] > self._step_up_threshold + 1e-9
        if not is_too_large.any():
            return np.full((len(log_shots), len(confidences)), -np.inf)
        smaller_shots, main_model = log_shots - [0, policy.LOG_STEP_UP], self.models[0]
        prior = main_model.shots.prior
        if self.site.scale.to_metric(prior.unit):
            new_site = NewSiteBound(self.site.scale, prior, law=None)
            bounds = new_site.bounds(smaller_shots, confidences)
        else:  # without units, the prior is centred on the records, with a very wide sd
            margins = main_model.shots.level_sd * ndtri(confidences)
            bounds = main_model.shots.prior_log_medians(smaller_shots)[:, None] + margins
        return np.where(is_too_large, bounds, -np.inf)

    def _governing_cases(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """For each row, the worst case of whichever model gives the highest bound."""
        cases = pd.concat([each.case_table(rows, confidence) for each in self._worst_cases])
        model_indices = cases["bound"].to_numpy().reshape(len(self.models), -1).argmax(axis=0)
        return cases.iloc[model_indices * len(rows) + np.arange(len(rows))].reset_index(drop=True)


@dataclass(frozen=True)
class NewSiteBound:
    """The bound of a site without records: from the prior, or from the user's own law."""

    scale: LogScale
    prior: Prior
    law: tuple[float, float] | None
    """The user's K and b, in metric units."""

    @property
    def line(self) -> QuotedLine:
        """The law's 95% line, which allows for scatter but not for how sites differ."""
        intercept = self._log_median(np.zeros((1, 2))).item() + ndtri(0.95) * self.prior.scatter
        b = self.law[1] if self.law else self.prior.b
        return QuotedLine.rounded(self.scale, intercept, b, b * self.prior.scaling)

    def expected_and_bounds(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        log_shots = self.scale.log_distance_and_charge(rows)
        return self._log_median(log_shots), self.bounds(log_shots, confidences)

    def bound_for(self, row: pd.DataFrame, confidence: float) -> BoundFunction:
        return lambda log_shots: self.bounds(log_shots, np.array([confidence]))[:, 0]

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        # The bound has no local maximum anywhere, so one arbitrary breakpoint is enough.
        return np.log([300.0]), np.log([50.0])

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        median, bounds = self.expected_and_bounds(rows, np.array([confidence]))
        scatter = ndtri(confidence) * self.prior.scatter
        remaining_margin = bounds[:, 0] - median - scatter
        return pd.DataFrame({"law": median, "few records": remaining_margin, "scatter": scatter})

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        low_b, high_b = self.prior.b - 2 * self.prior.b_sd, self.prior.b + 2 * self.prior.b_sd
        assumption = (
            "allows for how much sites differ. It assumes that readings fall with distance as at "
            f"most sites (b from {low_b:.2f} to {high_b:.2f}), and holds less often on ground that "
            "is both loud and slow to damp them"
        )
        if self.law:
            assumption = "takes your law as true, and adds the usual scatter"
        advice = "Monitor the first blast, and run the study on its readings."
        return [caution(f"With no records, the answer {assumption}. {advice}")]

    def bounds(self, log_shots: Floats, confidences: Floats) -> Floats:
        prior, median = self.prior, self._log_median(log_shots)[:, None]
        if self.law:
            return median + prior.scatter * ndtri(confidences)
        offset = self._log_scaled_distance(log_shots) - np.log(prior.typical_scaled_distance)
        variance = prior.scatter**2 + prior.level_sd**2 + (prior.b_sd * offset) ** 2
        bounds = median + np.outer(np.sqrt(variance), ndtri(confidences))
        # `prior.ceiling` is the top of published data, and a floor on a bound of 50% or more.
        highest_published = self._log_reading(prior.ceiling, log_shots)[:, None]
        return np.where(confidences >= 0.5, np.maximum(bounds, highest_published), bounds)

    def _log_median(self, log_shots: Floats) -> Floats:
        return self._log_reading(self.law or (self.prior.K, self.prior.b), log_shots)

    def _log_reading(self, law: tuple[float, float], log_shots: Floats) -> Floats:
        K, b = law
        return np.log(K) - b * self._log_scaled_distance(log_shots) - self._metric_offsets[1]

    def _log_scaled_distance(self, log_shots: Floats) -> Floats:
        return (log_shots + self._metric_offsets[0]) @ [1, -self.prior.scaling]

    @property
    def _metric_offsets(self) -> tuple[Floats, float]:
        """What to add to a log (distance, charge), and to a log reading, to make them metric."""
        if offsets := self.scale.to_metric(self.prior.unit):
            return offsets
        raise InputError(f"The units must be a length, a mass and one like {self.prior.unit}.")


def prior_line(scale: LogScale, shots: Shots) -> QuotedLine:
    """The prior's 95% line, for records that do not clearly show a fall with distance."""
    prior = shots.prior
    intercept = shots.prior_log_medians(np.zeros((1, 2))).item() + ndtri(0.95) * prior.scatter
    return QuotedLine.rounded(scale, intercept, prior.b, prior.b * prior.scaling)


@dataclass(frozen=True)
class _WorstCase:
    """One model's highest bound over a row's cases: each location and kind that the row may mean.

    A location index is a position in `model.places.names`, or −1 for ground never monitored.
    """

    model: SiteModel
    decisions: Decisions

    def expected_and_bounds(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        expected: list[Floats] = [np.empty(0)]
        bounds: list[Floats] = [np.empty((0, len(confidences)))]
        for cases, forecast in self._forecasts(rows):
            row_starts = np.unique(cases["row"], return_index=True)[1]
            expected.append(np.maximum.reduceat(self.model.log_mean(forecast), row_starts))
            bounds.append(np.maximum.reduceat(self._bounds(forecast, confidences), row_starts))
        return np.concatenate(expected), np.concatenate(bounds)

    def bound_for(self, row: pd.DataFrame, confidence: float) -> BoundFunction:
        cases = self._cases(row)
        case_count = len(cases["row"])

        def bound(log_shots: Floats) -> Floats:
            chunk_bounds = []
            chunk_count = 1 + len(log_shots) * case_count // ROWS_AT_ONCE
            for chunk in np.array_split(log_shots, chunk_count):
                columns = take(cases, np.tile(np.arange(case_count), len(chunk)))
                forecast = self.model.forecast(columns, np.repeat(chunk, case_count, axis=0))
                bounds = self._bounds(forecast, np.array([confidence]))
                chunk_bounds.append(bounds.reshape(len(chunk), case_count).max(axis=1))
            return np.concatenate(chunk_bounds)

        return bound

    def case_table(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """Each row's worst case: its `bound`, the bound's parts, and the facts that
        `site_findings.worst_case_findings` lists and puts in words.
        """
        model, places = self.model, self.model.places
        tables = []
        for cases, forecast in self._forecasts(rows):
            table = self._parts(forecast, confidence)
            table = table.assign(location_index=cases["location"], kinds="")
            for name, key in model.kinds.keys.items():
                kind_texts = [f", {name} = {as_text(kind)}" for kind in model.kinds.names[name]]
                table["kinds"] += np.array(kind_texts)[cases[key]]
            tables.append(table.loc[table.groupby(cases["row"])["bound"].idxmax()])
        worst_cases = pd.concat(tables, ignore_index=True)
        location_indices, columns = worst_cases["location_index"].to_numpy(), model.columns(rows)
        is_elsewhere = location_indices != columns["location"]
        row_locations = model.scale.locations(rows).reset_index(drop=True)
        is_monitored = row_locations.isin(places.names)
        lacks_place = row_locations.isna() & _lacks_location_and_coordinates(columns)
        facts = {
            "place": site_findings.names_of_places(places)[location_indices],
            "reading count": _by_location(places.readings, location_indices),
            "place not given": lacks_place & bool(places.names),
            "unmonitored name": row_locations.mask(is_monitored),
            "overruled name": row_locations.where(is_monitored & is_elsewhere),
            "loud chance": _by_location(model.loud_chances, location_indices),
            "jump chance": model.jump_chances.sum(),
            "local jump chance": _by_location(model.local_jump_chances, location_indices),
            "kinds": worst_cases["kinds"].str.removeprefix(", "),
            "kind not given": np.any([*self._unknown_kind_masks(columns).values()], axis=0),
        }
        return worst_cases.assign(**facts)

    def _bounds(self, forecast: ShotForecast, confidences: Floats) -> Floats:
        """The model's bounds, raised for shots beyond the records.

        There, the charge takes the scaled-distance law's exponent if that gives more, and fitted
        curvature that lowers the readings fades out.
        """
        recorded_range, log_shots = self.model.shots, forecast.log_shots
        b, fitted_exponent = self.model.exponents
        exponent_gap = max(b * self.model.shots.prior.scaling, MIN_EXPONENT)
        exponent_gap -= max(fitted_exponent, MIN_EXPONENT)
        log_charges = log_shots[:, 1]
        min_log_charge, max_log_charge = recorded_range.least[1], recorded_range.most[1]
        charge_overshoot = log_charges - log_charges.clip(min_log_charge, max_log_charge)
        exponent_allowance = np.maximum(exponent_gap * charge_overshoot, 0)
        overshoot = recorded_range.overshoot(log_shots)
        fade_fraction = np.minimum(overshoot / policy.CURVATURE_FADE_SPAN, 1)
        curvature_allowance = fade_fraction * np.maximum(-forecast.gaussian.effects[terms.BEND], 0)
        return forecast.bounds(confidences) + (exponent_allowance + curvature_allowance)[:, None]

    def _parts(self, forecast: ShotForecast, confidence: float) -> pd.DataFrame:
        effects, median = forecast.gaussian.effects, forecast.log_median
        parts = {
            part: sum(effects.get(name, np.zeros(len(median))) for name in term_names)
            for part, term_names in _TERMS_OF_PARTS.items()
        }
        bound = self._bounds(forecast, np.array([confidence]))[:, 0]
        noise_sd = np.sqrt(forecast.gaussian.noise_variance)
        scatter = forecast.calibration * ndtri(confidence) * noise_sd
        margin_parts = {"few records": bound - median - scatter, "scatter": scatter}
        law = median - sum(parts.values())
        return pd.DataFrame({"law": law, **parts, **margin_parts, "bound": bound})

    def _forecasts(self, rows: pd.DataFrame) -> Iterator[tuple[Columns, ShotForecast]]:
        """The cases and their forecast, in chunks. One row's cases are all in one chunk."""
        cases, log_shots = self._cases(rows), self.model.scale.log_distance_and_charge(rows)
        starts = np.unique(np.searchsorted(cases["row"], cases["row"][::ROWS_AT_ONCE]))
        for start, stop in pairwise([*starts, len(cases["row"])]):
            chunk = take(cases, slice(start, stop))
            yield chunk, self.model.forecast(chunk, log_shots[chunk["row"]])

    def _cases(self, rows: pd.DataFrame) -> Columns:
        """The model's inputs for each case, and the index of its `row`, in ascending order."""
        model, columns = self.model, self.model.columns(rows)
        row_indices, location_indices = self._possible_locations(rows, columns)
        cases = take(columns, row_indices) | {"row": row_indices}
        is_other_location = location_indices != cases["location"]
        for name, values in model.places.at(location_indices[is_other_location]).items():
            cases[name][is_other_location] = values
        for name, key in model.kinds.keys.items():
            # A case of unknown kind is repeated, once for each kind.
            is_unknown = self._unknown_kind_masks(cases)[key]
            kind_count = len(model.kinds.names[name])
            repeats = np.where(is_unknown, kind_count, 1)
            cases = take(cases, np.repeat(np.arange(len(is_unknown)), repeats))
            every_kind = np.tile(np.arange(kind_count), is_unknown.sum())
            cases[key][is_unknown.repeat(repeats)] = every_kind
        return cases

    def _possible_locations(self, rows: pd.DataFrame, columns: Columns) -> Ints:
        """Two arrays, which pair a row's index with the index of each location that it may mean.

        A row may mean the location that it names, or one with a similar name. It may mean any if
        it names an unrecorded location, or gives neither a location nor a monitor's coordinates.
        """
        model, monitored_names = self.model, self.model.places.names
        names = model.scale.locations(rows)
        is_new_name = (names.notna() & ~names.isin(monitored_names)).to_numpy()
        anywhere_rows = np.flatnonzero(_lacks_location_and_coordinates(columns) | is_new_name)
        # With a shot's coordinates, any location may lie on the worst path, so all are tried.
        has_shot_coordinates = np.isfinite(columns["shot"][anywhere_rows]).any()
        every_location = np.arange(-1, len(monitored_names))
        candidates = every_location if has_shot_coordinates else model.worst_candidates
        stated_pairs = (np.arange(len(rows)), columns["location"])
        pairs = [stated_pairs, _every_pair(anywhere_rows, candidates)]
        for name, rows_of_name in names.groupby(names.to_numpy()).indices.items():
            aliases = possible_aliases(str(name), monitored_names, self.decisions)
            pairs.append(_every_pair(rows_of_name, pd.Index(monitored_names).get_indexer(aliases)))
        return np.unique(np.hstack(pairs), axis=1)

    def _unknown_kind_masks(self, columns: Columns) -> dict[str, Bools]:
        """For each column of kinds, whether each row's kind is not given, or is not confirmed."""
        unconfirmed, keys = self.model.scale.unconfirmed, self.model.kinds.keys
        return {key: (columns[key] < 0) | (name in unconfirmed) for name, key in keys.items()}


def _by_location(values: np.ndarray | None, location_indices: Ints) -> Floats:
    """The value for each of these locations, or 0 for one that has none."""
    return pd.Series(values, dtype=float).reindex(location_indices, fill_value=0).to_numpy()


def _every_pair(rows: Ints, location_indices: Ints) -> tuple[Ints, Ints]:
    return np.repeat(rows, len(location_indices)), np.tile(location_indices, len(rows))


def _lacks_location_and_coordinates(columns: Columns) -> Bools:
    """Whether each row has neither a recorded location nor a monitor's coordinates."""
    return (columns["location"] < 0) & np.isnan(columns["monitor"]).any(axis=1)
