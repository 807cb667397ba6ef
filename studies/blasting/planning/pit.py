"""The allowed charge at every point of a grid over the pit."""

from dataclasses import dataclass

import numpy as np

from studies.blasting import cautions, policy
from studies.blasting.planning.cases import Cases, recorded_shots
from studies.blasting.planning.locating import Located
from studies.blasting.planning.question import Question
from wrf.data.arrays import Bools, Floats, Ints
from wrf.errors import InputError

_CELLS = 24
_MARGIN = 1.25 * policy.ASTRAY
_GROUNDS_TRIED = 12
_NUDGE = 0.00314  # metres, so that no point of the grid lies on a receptor


@dataclass(frozen=True)
class Pit:
    """Its grids are northings × eastings, and its places are in metres."""

    eastings: Floats
    northings: Floats
    charges: Floats
    outside: Bools
    shots: Floats
    """Those on record."""


def survey_pit(question: Question, shot: Floats) -> Pit:
    """Around the recorded shots and `shot`, which is rows of one place or of none."""
    first = question.sides[0]
    if len(unplaced := np.flatnonzero(np.isnan(first.points).any(axis=1))):
        names = cautions.listed([first.receptors.names[place] for place in unplaced])
        raise InputError(f"A map needs each receptor's easting and northing. Missing: {names}.")
    recorded = recorded_shots(first.fitted)
    if not len(around := np.vstack([recorded, shot])):
        raise InputError("The records do not say where the pit is. Give a place in it with --at.")
    low, high = around.min(axis=0) - _MARGIN, around.max(axis=0) + _MARGIN
    eastings, northings = np.linspace(low, high, _CELLS).T
    cells = np.stack(np.meshgrid(eastings, northings), axis=-1).reshape(-1, 2)
    cells += _NUDGE
    found = [_over(question, side, cells) for side in question.sides]
    charges, outside = map(np.array, zip(*found, strict=True))
    governing = charges.argmin(axis=0), np.arange(len(cells))
    shape = (_CELLS, _CELLS)
    return Pit(
        eastings,
        northings,
        charges[governing].reshape(shape),
        outside[governing].reshape(shape),
        recorded,
    )


def _over(question: Question, located: Located, cells: Floats) -> tuple[Floats, Bools]:
    """Each cell's charge, in the unit asked in, and whether that shot is outside the records."""
    centre, confidence = cells.mean(axis=0, keepdims=True), question.confidence
    distances = located.distances_from(cells)
    probes = np.vstack([centre, (centre + cells[[0, _CELLS - 1, -_CELLS, -1]]) / 2])
    grounds = located.grounds(probes, distances, confidence)
    every = np.arange(len(grounds.receptors))
    from_centre = Cases.of(
        located, grounds, centre, np.column_stack([np.zeros_like(every), every]), confidence
    )
    pairs = _likeliest(from_centre, distances)
    cases = Cases.of(located, grounds, cells, pairs, confidence)
    charges, governing = cases.largest_charges(pairs[:, 0])
    return np.exp(charges) * question.to_own_unit(located), cases.outside(governing, charges)


def _likeliest(from_centre: Cases, distances: Floats) -> Ints:
    """Rows of (cell, ground): those that would be worst if only the distance changed."""
    fitted, every = from_centre.fitted, np.arange(len(from_centre.rows))
    excess = from_centre.excess(every, np.full(len(every), from_centre.usual_charge))
    nearer = np.log(from_centre.distances / distances[:, from_centre.receptors])
    worst = np.argsort(-(excess + fitted.line.b * nearer), axis=1)[:, :_GROUNDS_TRIED]
    return np.column_stack([np.repeat(np.arange(len(worst)), worst.shape[1]), worst.ravel()])
