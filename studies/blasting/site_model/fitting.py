"""From a site's records to its model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from studies.blasting.priors import Prior
from studies.blasting.readings import Logs
from studies.blasting.site_model import causes
from studies.blasting.site_model.design import Design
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
from wrf.uncertainty.gaussian.terms import Columns

_ROWS_FOR_THE_LIFT = 5000
_PROBES, _SUSPECTS_OF_A_PROBE = 4, 6


def fit_site_model(records: Records, prior: Prior) -> SiteModel:
    """Every row counts, so leave out those that are `too_low` first."""
    records = records.take(np.argsort(records.times, kind="stable"))
    logs, X, times = Logs(records.schema), records.X, records.times
    points, levels = logs.shots(X), logs.level(records.y)
    shots = Shots.fit(prior, logs, points, levels)
    values = levels - shots.expected(points)
    places, design = Places.fit(logs, X, values - values.mean()), Design.fit(logs, X, times)
    rows = places.columns(X) | design.columns(X)
    rows |= shots.columns(points, rows["usual charges"])
    ages = causes.JUMP_AGES[times[-1] > causes.JUMP_AGES]
    rows["since"] = (times[-1] - times[:, None] < ages).astype(float)

    with one_blas_thread():
        evidence = Evidence(rows, times, values, records.censoring)
        terms = causes.terms_of(shots, design, evidence, len(places.names))
        gaussian, scores = GaussianModel.fit(terms, evidence, [rows, *_as_charge_asks(rows)])
        gaussian, jumps = gaussian.allowing_for(causes.SUDDEN_RISE, causes.JUMP)
        loud: Floats = np.empty(0)
        if places.names:
            gaussian, loud = gaussian.allowing_for(causes.LOUD_GROUND, causes.LOCATION)
        model = SiteModel(
            logs,
            shots,
            places,
            design,
            gaussian,
            stretch=stretch_of(scores[-1], times),
            stretch_in_detail=stretch_of(scores[0], times, narrowest=1.0),
            blasts=int(times[-1]) + 1,
            jump_chances=jumps,
            loud_chances=loud,
            ground_hides_distance=_ground_hides_distance(points[:, 0], rows["location"]),
            suspects=np.arange(-1, len(places.names)),
            lift=NO_LIFT,
        )
        model = replace(model, suspects=_suspects(model))
        return model if logs.in_decibels else replace(model, lift=_lift(model, records))


def _lift(model: SiteModel, records: Records) -> Lift:
    records = records.take(np.arange(0, len(records), 1 + len(records) // _ROWS_FOR_THE_LIFT))
    medians = model.expected(records.X)
    levels = model.logs.level(records.y)
    # A bound says that its reading was no nearer the median than itself.
    filled = np.where(records.censoring * (medians - levels) > 0, medians, levels)
    return Lift.fit(medians, filled, model.blasts)


def _as_charge_asks(rows: Columns) -> list[Columns]:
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
    if len(labels) <= 2 * _SUSPECTS_OF_A_PROBE:
        return labels
    distances = np.linspace(shots.least[0] - 2, shots.outermost[0], _PROBES)
    probes = np.column_stack(
        [np.repeat(distances, len(labels)), np.full(_PROBES * len(labels), shots.pivot[1])]
    )
    bounds = model.bounds_at(np.tile(labels, _PROBES), probes, np.array([0.5, 0.95, 0.999]))
    highest = np.argsort(-bounds.reshape(_PROBES, len(labels), -1), axis=1)
    return np.union1d(labels[highest[:, :_SUSPECTS_OF_A_PROBE]], [-1])
