"""A site's bound: its models, under the rules of `policy`. See `bounded` for what it answers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
from scipy.special import ndtri

from studies.blasting import policy
from studies.blasting import site_findings as cautions
from studies.blasting.law_equations import QuotedLine
from studies.blasting.model import terms as causes
from studies.blasting.model.inputs import Shots
from studies.blasting.model.priors import Prior
from studies.blasting.model.scale import LogScale
from studies.blasting.model.site_model import Outlook, SiteModel
from studies.blasting.place_names import unsettled
from studies.blasting.site_summary import Site
from studies.findings import Decisions, Finding, caution
from studies.records.records import Records
from wrf.errors import InputError
from wrf.text import as_text
from wrf.typing import Bools, Floats, Ints
from wrf.uncertainty.gaussian_terms import Columns, take

Bound = Callable[[Floats], Floats]
"""The upper bound of each shot, given as rows of (distance, charge)."""


class Bounded(Protocol):
    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        """Each row's expected reading, and its upper bounds: rows × confidences."""

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        """The bound for one row, moved to any distance and charge."""

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        """Distances and charges between which that bound has no peak.

        Farther off than the last, and at smaller charges than the first, it only falls.
        """

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """Each row's bound as a sum of named parts. The first is `law`, and the last `scatter`."""

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        """What to know before acting on its answers for these rows."""


# JOINED published: The bound of a site that has no records: from the prior, or from the user's own law.


def prior_line(scale: LogScale, shots: Shots) -> QuotedLine:
    """The prior's law with its scatter, for records that are too few to give a line themselves."""
    at_one = shots.expected(np.zeros((1, 2))).item()
    return _line(scale, at_one + ndtri(0.95) * shots.prior.scatter, shots.prior.b, shots.prior)


def _line(scale: LogScale, constant: float, b: float, prior: Prior) -> QuotedLine:
    K = float(scale.reading(np.array(constant)))
    return QuotedLine(float(f"{K:.4g}"), b, round(b * prior.scaling, 3))


@dataclass(frozen=True)
class Published:
    """See `studies.blasting.bounded`."""

    scale: LogScale
    prior: Prior
    law: tuple[float, float] | None

    @property
    def line(self) -> QuotedLine:
        at_one = self._median(np.zeros((1, 2))).item() + ndtri(0.95) * self.prior.scatter
        return _line(self.scale, at_one, self.law[1] if self.law else self.prior.b, self.prior)

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        shots = self.scale.shots(rows)
        return self._median(shots), self.bounds(shots, confidences)

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        return lambda shots: self.bounds(shots, np.array([confidence]))[:, 0]

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        return np.log([300.0]), np.log([50.0])  # it is convex everywhere, so any shot will do

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        median, bounds = self.levels(rows, np.array([confidence]))
        scatter = ndtri(confidence) * self.prior.scatter
        doubt = bounds[:, 0] - median - scatter
        return pd.DataFrame({"law": median, "few records": doubt, "scatter": scatter})

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        if self.law:
            basis = "takes your law as true, and adds the usual scatter"
        else:
            low, high = (self.prior.b + side * 2 * self.prior.b_doubt for side in (-1, 1))
            basis = (
                "allows for how much sites differ. It assumes that readings fall with distance as "
                f"at most sites (b from {low:.2f} to {high:.2f}), and holds less often on ground "
                "that is both loud and slow to damp them"
            )
        advice = "Monitor the first blast, and run the study on its readings."
        return [caution(f"With no records, the answer {basis}. {advice}")]

    def _median(self, shots: Floats) -> Floats:
        return self._along(self.law or (self.prior.K, self.prior.b), shots)

    def bounds(self, shots: Floats, confidences: Floats) -> Floats:
        prior, median = self.prior, self._median(shots)[:, None]
        if self.law:
            return median + prior.scatter * ndtri(confidences)
        unusual = self._scaled(shots) - np.log(prior.typical_scaled_distance)
        variance = prior.scatter**2 + prior.level_doubt**2 + (prior.b_doubt * unusual) ** 2
        bounds = median + np.outer(np.sqrt(variance), ndtri(confidences))
        ceiling = np.where(confidences >= 0.5, self._along(prior.ceiling, shots)[:, None], -np.inf)
        return np.maximum(bounds, ceiling)

    def _along(self, law: tuple[float, float], shots: Floats) -> Floats:
        return np.log(law[0]) - law[1] * self._scaled(shots) - self._to_metric[1]

    def _scaled(self, shots: Floats) -> Floats:
        return (shots + self._to_metric[0]) @ [1, -self.prior.scaling]

    @property
    def _to_metric(self) -> tuple[Floats, float]:
        if shifts := self.scale.to_metric(self.prior.unit):
            return shifts
        raise InputError(f"The units must be a length, a mass and one like {self.prior.unit}.")


# JOINED site_bound: A site's bound: its models, under the rules of `policy`. See `bounded` for what it answers.

_ROWS_AT_ONCE = 4000
_PARTS = {
    "location": (causes.LOCATION, causes.GROUND),
    "path": (causes.PATH, causes.WANDER),
    "recent blasts": (causes.DRIFT, causes.JUMP, causes.LOCAL_JUMP),
    "kind of blast": (causes.KIND,),
    "design": (causes.DESIGN,),
}


@dataclass(frozen=True)
class SiteBound:
    """The highest bound of any of the models, in any case that a row leaves open."""

    site: Site
    models: tuple[SiteModel, ...]
    """The first ignores the order of the blasts."""
    records: Records | None
    decisions: Decisions

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        found = [each.levels(rows, confidences) for each in self._each]
        expected, bounds = map(np.array, zip(*found, strict=True))
        # The other models are there for the bound. Only a rise makes one the better guess.
        expected = expected[[True, *(each.has_jumped for each in self.models[1:])]]
        risen = expected.max(axis=0) - expected[0] > policy.CLEAR_RISE
        highest = np.maximum(bounds.max(axis=0), self._step_up(self._shots(rows), confidences))
        return np.where(risen, expected.max(axis=0), expected[0]), highest

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        bounds = [each.bound_for(row, confidence) for each in self._each]
        bounds.append(lambda shots: self._step_up(shots, np.array([confidence]))[:, 0])
        return lambda shots: np.max([bound(shots) for bound in bounds], axis=0)

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        distances, charges = zip(*(each.breaks(row) for each in self.models), strict=True)
        step = self._largest_step + np.array([0, 1e-7] if self._is_starting else [])
        return _distinct(distances), _distinct((*charges, step))

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        governing = self._governing(rows, confidence)
        if self._is_starting:
            step_up = self._step_up(self._shots(rows), np.array([confidence]))[:, 0]
            governing["few records"] += np.maximum(step_up - governing["bound"], 0)
        names = [name for name in _PARTS if name != "kind of blast" or self.site.scale.kinds]
        return governing[["law", *names, "few records", "scatter"]]

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        scale = self.site.scale
        # Which case is the worst changes only slowly with the distance.
        alike = rows.drop(columns=[scale.charge, *scale.design, *scale.schema.derived])
        alike[scale.distance] = (2 * np.log(alike[scale.distance])).round()
        governing = self._governing(rows[~alike.duplicated()], 0.95)
        found = cautions.on_governing(self.site, governing, self.models[0].ground_hides_distance)
        if self._is_starting and (self._shots(rows)[:, 1] > self._largest_step - 1e-3).any():
            found.append(cautions.on_step_up())
        return found

    def kind_of(self, row: pd.DataFrame) -> str:
        """The kind of blast that the bound of one row is for, in words."""
        return str(self._each[0].accounts(row, 0.95)["kinds"].item())

    @cached_property
    def _each(self) -> list["_WorstCase"]:
        return [_WorstCase(model, self.decisions) for model in self.models]

    @cached_property
    def _is_starting(self) -> bool:
        if self.records is None:
            return False
        measured = self.records.groups[self.records.censoring == 0]
        return len(np.unique(measured)) < policy.MEASURED_BEFORE_FREE_STEPS

    @property
    def _largest_step(self) -> float:
        return float(self.site.laws.most[1] + policy.STEP_UP + 1e-9)

    def _step_up(self, shots: Floats, confidences: Floats) -> Floats:
        """The bound that holds a new site to `policy.STEP_UP`; −∞ where that does not apply."""
        if not self._is_starting:
            return np.full((len(shots), len(confidences)), -np.inf)
        smaller, known = shots - [0, policy.STEP_UP], self.models[0].shots
        if self.site.scale.to_metric(known.prior.unit):
            bounds = Published(self.site.scale, known.prior, None).bounds(smaller, confidences)
        else:  # without units, nothing is known of a new site's level
            bounds = known.expected(smaller)[:, None] + known.level_doubt * ndtri(confidences)
        return np.where(shots[:, 1:] > self._largest_step + 1e-9, bounds, -np.inf)

    def _shots(self, rows: pd.DataFrame) -> Floats:
        return self.site.scale.shots(rows)

    def _governing(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """For each row, the account of whichever model gives the highest bound."""
        accounts = pd.concat([each.accounts(rows, confidence) for each in self._each])
        highest = accounts["bound"].to_numpy().reshape(len(self.models), -1).argmax(axis=0)
        return accounts.iloc[highest * len(rows) + np.arange(len(rows))].reset_index(drop=True)


@dataclass(frozen=True)
class _WorstCase:
    """One model's bound. A row has a case for each location and each kind that it may be."""

    model: SiteModel
    decisions: Decisions

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        expected: list[Floats] = [np.empty(0)]
        bounds: list[Floats] = [np.empty((0, len(confidences)))]
        for owners, _, outlook in self._in_parts(rows):
            expected.append(_worst(self.model.mean(outlook), owners))
            bounds.append(_worst(outlook.bounds(confidences), owners))
        return np.concatenate(expected), np.concatenate(bounds)

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        owners, cases = self._cases(row)
        count, asked = len(owners), np.array([confidence])

        def bound(shots: Floats) -> Floats:
            highest = []
            for part in np.array_split(shots, 1 + len(shots) * count // _ROWS_AT_ONCE):
                columns = take(cases, np.tile(np.arange(count), len(part)))
                bounds = self._outlook(columns, np.repeat(part, count, axis=0)).bounds(asked)
                highest.append(bounds.reshape(len(part), count).max(axis=1))
            return np.concatenate(highest)

        return bound

    def accounts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """Each row's worst case: its `bound`, the parts of that, and the facts of its place."""
        worst = []
        for owners, cases, outlook in self._in_parts(rows):
            labels = {key: cases[key] for key in ("location", *self.model.kinds.keys.values())}
            table = _parts(outlook, confidence).join(pd.DataFrame(labels).add_prefix("which "))
            worst.append(table.loc[table.groupby(owners)["bound"].idxmax()])
        table = pd.concat(worst, ignore_index=True)
        places = self._on_places(rows, table["which location"].to_numpy())
        return pd.concat([table, places, self._on_kinds(rows, table)], axis=1)

    def _on_places(self, rows: pd.DataFrame, labels: Ints) -> pd.DataFrame:
        model, places = self.model, self.model.places
        names = [cautions.name_of_place(places, each) for each in (*range(len(places.names)), -1)]
        given, local = model.columns(rows), np.zeros(len(names))
        local[: len(model.local_rise_chances)] = model.local_rise_chances
        asked, is_named = model.scale.locations(rows), _is_named(model, rows)
        facts = {
            "place": np.array(names)[labels],
            "readings": places.readings_at(labels),
            "unnamed": _is_unplaced(given) & asked.isna().to_numpy() & bool(places.names),
            "never monitored": asked.where(~is_named).to_numpy(),
            "in place of": asked.where(is_named & (labels != given["location"])).to_numpy(),
            "loud chance": np.append(model.loud_chances, 0)[labels],
            "rise chance": model.jump_chances.sum(),
            "local rise chance": local[labels],
        }
        return pd.DataFrame(facts)

    def _on_kinds(self, rows: pd.DataFrame, worst: pd.DataFrame) -> pd.DataFrame:
        kinds, is_open = self.model.kinds, self._open_kinds(self.model.columns(rows))
        words, chosen = pd.Series("", worst.index), np.zeros(len(rows), dtype=bool)
        for name, key in kinds.keys.items():
            texts = np.array([f", {name} = {as_text(each)}" for each in kinds.names[name]])
            words, chosen = words + texts[worst[f"which {key}"]], chosen | is_open[key]
        return pd.DataFrame({"kinds": words.str.removeprefix(", "), "kind not given": chosen})

    def _in_parts(self, rows: pd.DataFrame) -> Iterator[tuple[Ints, Columns, Outlook]]:
        """The row of each case, the cases and their outlook, for a few thousand at a time."""
        (owners, cases), shots = self._cases(rows), self.model.scale.shots(rows)
        starts = np.unique(np.searchsorted(owners, owners[::_ROWS_AT_ONCE]))
        for part in map(slice, starts, [*starts[1:], None]):
            some = take(cases, part)
            yield owners[part], some, self._outlook(some, shots[owners[part]])

    def _cases(self, rows: pd.DataFrame) -> tuple[Ints, Columns]:
        """The row of each case, in order, and the cases."""
        model, columns = self.model, self.model.columns(rows)
        owners, labels = self._locations(rows, columns)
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

    def _locations(self, rows: pd.DataFrame, columns: Columns) -> tuple[Ints, Ints]:
        """Pairs of a row and a location: its own, and those that `policy` adds."""
        model, own, names = self.model, columns["location"], self.model.scale.locations(rows)
        is_new = names.notna().to_numpy() & ~_is_named(model, rows)
        unknown = np.flatnonzero(_is_unplaced(columns) | is_new)
        anywhere = np.arange(-1, len(model.places.names))
        # With the shot's place known, any location may lie on the worst path.
        choices = anywhere if np.isfinite(columns["shot"][unknown]).any() else model.suspects
        pairs = [(np.arange(len(rows)), own), _every_pair(unknown, choices)]
        for name, named in names.groupby(names.to_numpy()).indices.items():
            alike = unsettled(str(name), model.places.names, self.decisions)
            pairs.append(_every_pair(named, pd.Index(model.places.names).get_indexer(alike)))
        owners, labels = np.unique(np.hstack(pairs), axis=1)
        return owners, labels

    def _open_kinds(self, columns: Columns) -> dict[str, Bools]:
        """For each column of kinds, the rows that are answered for the worst."""
        unconfirmed, keys = self.model.scale.unconfirmed, self.model.kinds.keys
        return {key: (columns[key] < 0) | (name in unconfirmed) for name, key in keys.items()}

    def _outlook(self, cases: Columns, shots: Floats) -> Outlook:
        outlook = self.model.outlook(cases, shots)
        return replace(outlook, allowance=policy.beyond_the_records(self.model, shots, outlook))


def _parts(outlook: Outlook, confidence: float) -> pd.DataFrame:
    effects, zero = outlook.forecast.effects, np.zeros(len(outlook.median))
    named = {part: sum(effects.get(n, zero) for n in names) for part, names in _PARTS.items()}
    bound = outlook.bounds(np.array([confidence]))[:, 0]
    scatter = outlook.calibration * ndtri(confidence) * np.sqrt(outlook.forecast.noise_variance)
    rest = {"few records": bound - outlook.median - scatter, "scatter": scatter, "bound": bound}
    return pd.DataFrame({"law": outlook.median - sum(named.values()), **named, **rest})


def _is_named(model: SiteModel, rows: pd.DataFrame) -> Bools:
    return model.scale.locations(rows).isin(model.places.names).to_numpy()


def _every_pair(rows: Ints, labels: Ints) -> tuple[Ints, Ints]:
    return np.repeat(rows, len(labels)), np.tile(labels, len(rows))


def _is_unplaced(columns: Columns) -> Bools:
    return (columns["location"] < 0) & np.isnan(columns["monitor"]).any(axis=1)


def _worst(values: Floats, owners: Ints) -> Floats:
    return np.maximum.reduceat(values, np.flatnonzero(np.diff(owners, prepend=-1)))


def _distinct(breaks: tuple[Floats, ...]) -> Floats:
    """Those of several models, which mostly differ only by rounding."""
    return np.unique(np.concatenate(breaks).round(12))
