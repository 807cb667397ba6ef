"""A site's bound: its models, under the rules of `policy`. See `bounded` for what it answers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from studies.blasting import cautions, policy
from studies.blasting.bounded import Bound
from studies.blasting.site import Site
from studies.blasting.site_model import causes
from studies.blasting.site_model.model import Outlook, SiteModel
from studies.findings import Finding
from wrf.data.arrays import Bools, Floats, Ints
from wrf.uncertainty.gaussian.terms import Columns, take

_ROWS_AT_ONCE = 4000
_PARTS = {
    "location": (causes.LOCATION, causes.GROUND),
    "path": (causes.PATH, causes.WANDER),
    "recent blasts": (causes.DRIFT, causes.JUMP),
    "design": (causes.DESIGN,),
}


@dataclass(frozen=True)
class SiteBound:
    """The highest bound of any of the models, in any case that a row leaves open."""

    site: Site
    models: tuple[SiteModel, ...]

    def levels(self, rows: pd.DataFrame, confidences: Floats) -> tuple[Floats, Floats]:
        found = [each.levels(rows, confidences) for each in self._each]
        expected, bounds = map(np.array, zip(*found, strict=True))
        risen = expected.max(axis=0) - expected[0] > policy.CLEAR_RISE
        return np.where(risen, expected.max(axis=0), expected[0]), bounds.max(axis=0)

    def bound_for(self, row: pd.DataFrame, confidence: float) -> Bound:
        bounds = [each.bound_for(row, confidence) for each in self._each]
        return lambda shots: np.max([bound(shots) for bound in bounds], axis=0)

    def breaks(self, row: pd.DataFrame) -> tuple[Floats, Floats]:
        distances, charges = zip(*(each.breaks(row) for each in self.models), strict=True)
        return _distinct(distances), _distinct(charges)

    def parts(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        return self._governing(rows, confidence)[["law", *_PARTS, "few records", "scatter"]]

    def findings(self, rows: pd.DataFrame) -> list[Finding]:
        logs = self.site.logs
        # Which place is the worst changes only slowly with the distance.
        alike = rows.drop(columns=[logs.charge, *logs.design, *logs.schema.derived])
        alike[logs.distance] = (2 * np.log(alike[logs.distance])).round()
        governing = self._governing(rows[~alike.duplicated()], 0.95)
        return cautions.on_governing(self.site, governing, self.models[0].ground_hides_distance)

    @property
    def _each(self) -> list["_WorstCase"]:
        return [_WorstCase(model) for model in self.models]

    def _governing(self, rows: pd.DataFrame, confidence: float) -> pd.DataFrame:
        """For each row, the account of whichever model gives the highest bound."""
        accounts = pd.concat([each.accounts(rows, confidence) for each in self._each])
        highest = accounts["bound"].to_numpy().reshape(len(self.models), -1).argmax(axis=0)
        return accounts.iloc[highest * len(rows) + np.arange(len(rows))].reset_index(drop=True)


@dataclass(frozen=True)
class _WorstCase:
    """One model's bound. A row that names no location has a case for each that may be the worst."""

    model: SiteModel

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
            table = _parts(outlook, confidence).assign(label=cases["location"])
            worst.append(table.loc[table.groupby(owners)["bound"].idxmax()])
        table, model = pd.concat(worst, ignore_index=True), self.model
        labels, places = table["label"].to_numpy(), model.places
        names = [cautions.name_of_place(places, each) for each in (*range(len(places.names)), -1)]
        return table.assign(
            place=np.array(names)[labels],
            readings=places.readings_at(labels),
            chosen=_is_unplaced(model.columns(rows)) & bool(places.names),
            loud_chance=np.append(model.loud_chances, 0)[labels],
            rise_chance=model.jump_chances.sum(),
        )

    def _in_parts(self, rows: pd.DataFrame) -> Iterator[tuple[Ints, Columns, Outlook]]:
        """The row of each case, the cases and their outlook, for a few thousand at a time."""
        (owners, cases), shots = self._cases(rows), self.model.logs.shots(rows)
        starts = np.unique(np.searchsorted(owners, owners[::_ROWS_AT_ONCE]))
        for part in map(slice, starts, [*starts[1:], None]):
            some = take(cases, part)
            yield owners[part], some, self._outlook(some, shots[owners[part]])

    def _cases(self, rows: pd.DataFrame) -> tuple[Ints, Columns]:
        """The row of each case, in order, and the cases."""
        model, columns = self.model, self.model.columns(rows)
        unplaced = _is_unplaced(columns)
        anywhere = np.arange(-1, len(model.places.names))
        # With the shot's place known, any location may lie on the worst path.
        choices = anywhere if np.isfinite(columns["shot"][unplaced]).any() else model.suspects
        owners = np.repeat(np.arange(len(unplaced)), np.where(unplaced, len(choices), 1))
        cases = take(columns, owners)
        for name, values in model.places.at(np.tile(choices, unplaced.sum())).items():
            cases[name][unplaced[owners]] = values
        return owners, cases

    def _outlook(self, cases: Columns, shots: Floats) -> Outlook:
        outlook = self.model.outlook(cases, shots)
        return replace(outlook, allowance=policy.beyond_the_records(self.model, shots, outlook))


def _parts(outlook: Outlook, confidence: float) -> pd.DataFrame:
    effects, zero = outlook.forecast.effects, np.zeros(len(outlook.median))
    named = {part: sum(effects.get(n, zero) for n in names) for part, names in _PARTS.items()}
    bound = outlook.bounds(np.array([confidence]))[:, 0]
    scatter = outlook.calibration * ndtri(confidence) * np.sqrt(outlook.forecast.scatter)
    rest = {"few records": bound - outlook.median - scatter, "scatter": scatter, "bound": bound}
    return pd.DataFrame({"law": outlook.median - sum(named.values()), **named, **rest})


def _is_unplaced(columns: Columns) -> Bools:
    return (columns["location"] < 0) & np.isnan(columns["monitor"]).any(axis=1)


def _worst(values: Floats, owners: Ints) -> Floats:
    return np.maximum.reduceat(values, np.flatnonzero(np.diff(owners, prepend=-1)))


def _distinct(breaks: tuple[Floats, ...]) -> Floats:
    """Those of several models, which mostly differ only by rounding."""
    return np.unique(np.concatenate(breaks).round(12))
