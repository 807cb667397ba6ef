"""From a site's records to its model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting.priors import Prior
from studies.blasting.readings import Logs
from studies.blasting.site_model import causes
from studies.blasting.site_model.design import Design
from studies.blasting.site_model.kinds import Kinds, marked
from studies.blasting.site_model.lift import NO_LIFT, Lift
from studies.blasting.site_model.model import SiteModel
from studies.blasting.site_model.places import Places
from studies.blasting.site_model.shots import Shots
from studies.records.model import Records
from wrf.data.arrays import Floats, Ints
from wrf.threads import one_blas_thread
from wrf.uncertainty.gaussian.evidence import Evidence
from wrf.uncertainty.gaussian.margins import stretch_of
from wrf.uncertainty.gaussian.model import GaussianModel
from wrf.uncertainty.gaussian.surprises import allow_for
from wrf.uncertainty.gaussian.terms import Columns

_ROWS_FOR_THE_LIFT = 5000
_PROBES, _WORST_AT_EACH_PROBE = 4, 6
_NARROWEST = 0.7
_FOR_FEW = 1.5  # less than the usual allowance, since the bound is the higher of two models'
_MOST_WATCHED, _FEWEST_WATCHED_READINGS = 30, 4

CHANGES_SINCE = "changes since"
"""Beside the records: how many lasting changes came after each row."""


def fit_site_model(
    records: Records, logs: Logs, prior: Prior, ignored: tuple[str, ...] = ()
) -> SiteModel:
    """Every row counts, so leave out slips first. It has no term for the `ignored` kinds.

    It follows the blasts in time, unless the records' `timing` is "none".
    """
    records = records.take(np.argsort(records.times, kind="stable"))
    X, times, in_time = records.X, records.times, records.timing != "none"
    points, levels = logs.shots(X), logs.level(records.y)
    shots = Shots.fit(prior, logs, points, levels)
    values = levels - shots.expected(points)
    places, design = Places.fit(logs, X, values - values.mean()), Design.fit(logs, X, times)
    kinds = Kinds.fit(X[[name for name in logs.kinds if name not in ignored]])
    X = X.assign(**marked(X[list(kinds.names)]))
    rows = places.columns(X) | design.columns(X) | kinds.columns(X)
    rows |= shots.columns(points, rows["usual charges"])
    rows |= _in_time(times, rows["location"], records.beside[CHANGES_SINCE])
    watched = (places.readings_at(np.arange(len(places.names))) >= _FEWEST_WATCHED_READINGS).sum()
    watched = min(int(watched), _MOST_WATCHED) if len(places.names) > 1 else 0

    with one_blas_thread():
        evidence = Evidence(rows, times, values, records.censoring)
        terms = causes.terms_of(shots, design, kinds, evidence, len(places.names))
        if in_time:
            terms += causes.terms_in_time(len(places.names), watched)
        gaussian, scores = GaussianModel.fit(terms, evidence, [rows, *_without_detail(rows)])
        jumps: Floats = np.empty(0)
        local: Floats = np.empty(0)
        if in_time:
            gaussian, jumps = gaussian.allowing_for(causes.SUDDEN_RISE, causes.JUMP)
        loud: Floats = np.empty(0)
        if places.names:
            gaussian, loud = gaussian.allowing_for(causes.LOUD_GROUND, causes.LOCATION)
        if in_time and watched:
            gaussian, local = _allowing_for_local_rises(gaussian)
        # Small errors of the commonest kind of blast say little of a rare one's.
        narrowest = 1.0 if kinds.names else _NARROWEST
        model = SiteModel(
            logs,
            shots,
            places,
            design,
            gaussian,
            stretch=stretch_of(scores[-1], times, narrowest, _FOR_FEW),
            stretch_in_detail=stretch_of(scores[0], times, narrowest=1.0, for_few=_FOR_FEW),
            blasts=int(times[-1]) + 1,
            jump_chances=jumps,
            loud_chances=loud,
            ground_hides_distance=_ground_hides_distance(points[:, 0], rows["location"]),
            suspects=np.arange(-1, len(places.names)),
            lift=NO_LIFT,
            kinds=kinds,
            changes=rows["before"].shape[1],
            local_rise_chances=local,
        )
        model = replace(model, suspects=_suspects(model))
        return (
            model if logs.in_decibels else replace(model, lift=_lift(model, replace(records, X=X)))
        )


def _in_time(times: Ints, locations: Ints, changes_since: Floats) -> Columns:
    """Whether each row came after each possible rise, and before each lasting change."""
    ages = causes.JUMP_AGES[times[-1] > causes.JUMP_AGES]
    by_location = pd.Series(times).groupby(locations)
    later = by_location.rank(method="dense", ascending=False).to_numpy()[:, None]
    # A rise that came before a location's first reading is only its ground.
    was_seen = by_location.transform("nunique").to_numpy()[:, None] > causes.LOCAL_AGES
    return {
        "since": (times[-1] - times[:, None] < ages).astype(float),
        "since here": ((later <= causes.LOCAL_AGES) & was_seen).astype(float),
        "before": (changes_since[:, None] > np.arange(changes_since.max())).astype(float),
    }


def _allowing_for_local_rises(gaussian: GaussianModel) -> tuple[GaussianModel, Floats]:
    """One location after another, and the chance that each has risen."""
    index = [term.name for term in gaussian.terms].index(causes.LOCAL_JUMP)
    belief, deviation = gaussian.belief, gaussian.terms[index].variance ** 0.5
    weights, ages, chances = belief.slices[index], len(causes.LOCAL_AGES), []
    for start in range(weights.start, weights.stop, ages):
        belief, by_age = allow_for(causes.LOCAL_RISE, belief, slice(start, start + ages), deviation)
        chances.append(by_age.sum())
    return replace(gaussian, belief=belief), np.array(chances)


def _lift(model: SiteModel, records: Records) -> Lift:
    records = records.take(np.arange(0, len(records), 1 + len(records) // _ROWS_FOR_THE_LIFT))
    medians = model.expected(records.X)
    levels = model.logs.level(records.y)
    # A bound says that its reading was no nearer the median than itself.
    filled = np.where(records.censoring * (medians - levels) > 0, medians, levels)
    return Lift.fit(medians, filled, model.blasts)


def _without_detail(rows: Columns) -> list[Columns]:
    """The rows without their design or the shot's place, if they had either."""
    if not (rows["designed"].any() or np.isfinite(rows["shot"]).any()):
        return []
    unknown = {"designed": np.zeros_like(rows["designed"]), "shot": rows["shot"] * np.nan}
    return [rows | unknown]


def _ground_hides_distance(distances: np.ndarray, labels: Ints) -> bool:
    """Whether each location is always about as far away, so that the two effects look alike."""
    if labels.max() < 0:
        return False
    within = distances - pd.Series(distances).groupby(labels).transform("mean").to_numpy()
    return bool(within.std() < 0.1 and 4 * (labels.max() + 1) <= len(labels))


def _suspects(model: SiteModel) -> Ints:
    """The locations that could be the worst for some shot. The others need never be tried."""
    labels, shots = model.suspects, model.shots
    if len(labels) <= 2 * _WORST_AT_EACH_PROBE:
        return labels
    distances = np.linspace(shots.least[0] - 2, shots.outermost[0], _PROBES)
    probes = np.column_stack(
        [np.repeat(distances, len(labels)), np.full(_PROBES * len(labels), shots.pivot[1])]
    )
    bounds = model.bounds_at(np.tile(labels, _PROBES), probes, np.array([0.5, 0.95, 0.999]))
    highest = np.argsort(-bounds.reshape(_PROBES, len(labels), -1), axis=1)
    return np.union1d(labels[highest[:, :_WORST_AT_EACH_PROBE]], [-1])
