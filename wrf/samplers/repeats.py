"""Steering a swarm off the points of a grid that have been tried, where it would learn nothing."""

import numpy as np
from optuna.trial import FrozenTrial

from wrf.data.arrays import Floats
from wrf.samplers.unit_box import UnitBox

_REACHES = np.geomspace(1e-3, 1, 300)[:, None]


class TriedPoints:
    """The grid point of each trial: as it was run, or as it was proposed if it still runs."""

    def __init__(self) -> None:
        self._known: set[tuple[float, ...]] = set()
        self._read = 0
        self._running: dict[int, tuple[float, ...] | None] = {}

    def untried_near(
        self, point: Floats, box: UnitBox, trials: list[FrozenTrial], number: int, seed: int
    ) -> Floats:
        """`point`, or if it has been tried, the nearest of some random others that has not."""
        self._catch_up(box, trials)
        running = {place for other, place in self._running.items() if other != number}

        def is_new(place: tuple[float, ...]) -> bool:
            return place not in self._known and place not in running

        if not is_new(tuple(box.steps(point))):
            rng = np.random.default_rng([seed, number])
            around = (point + _REACHES * rng.uniform(-1, 1, (len(_REACHES), len(point)))).clip(0, 1)
            around = around[np.linalg.norm(around - point, axis=1).argsort()]
            places = map(tuple, box.steps(around).tolist())
            point = next((p for p, at in zip(around, places, strict=True) if is_new(at)), point)
        self._running[number] = tuple(box.steps(point))
        return point

    def _catch_up(self, box: UnitBox, trials: list[FrozenTrial]) -> None:
        for number in [*self._running, *range(self._read, len(trials))]:
            trial = trials[number]
            place = self._running.pop(number, None)
            if all(trial.distributions.get(name) == each for name, each in box.space.items()):
                self._known.add(tuple(box.steps(box.point(trial.params))))
            elif not trial.state.is_finished():
                self._running[number] = place
        self._read = len(trials)
