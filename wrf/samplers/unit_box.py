"""An Optuna search space as the unit box that swarms search."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from wrf.data.arrays import Floats


class UnitBox:
    """One dimension per parameter. Each step of a grid, and each choice, gets an equal slice."""

    def __init__(self, space: Mapping[str, BaseDistribution]) -> None:
        self.space = dict(space)
        limits = np.array([_limits(each) for each in space.values()], dtype=float)
        self._low, self._high, self._step = limits[:, :3].T
        self._log = limits[:, 3] > 0
        self._start = self._warp(self._low - self._step / 2)
        self._width = self._warp(self._high + self._step / 2) - self._start
        self._is_unit = all(each == FloatDistribution(0, 1) for each in space.values())
        self.is_grid = bool(np.all((self._step > 0) | (self._low == self._high)))
        """Whether it has only so many points."""

    def values(self, points: Floats) -> Floats:
        """Points as parameter values; a categorical parameter as the index of its choice."""
        if self._is_unit:
            return points
        values = self._start + points * self._width
        np.exp(values, out=values, where=self._log)
        steps = np.round((values - self._low) / np.where(self._step, self._step, 1))
        values = np.where(self._step, self._low + steps * self._step, values)
        return values.clip(self._low, self._high)

    def steps(self, points: Floats) -> Floats:
        """For a grid: how many steps each value lies above its lowest."""
        return np.round((self.values(points) - self._low) / np.where(self._step, self._step, 1))

    def params(self, point: Floats) -> dict[str, Any]:
        pairs = zip(self.space.items(), self.values(point).tolist(), strict=True)
        return {name: each.to_external_repr(value) for (name, each), value in pairs}

    def point(self, params: Mapping[str, Any]) -> Floats:
        values = np.array([each.to_internal_repr(params[k]) for k, each in self.space.items()])
        shifted = self._warp(values.clip(self._low, self._high)) - self._start
        return shifted / np.where(self._width, self._width, 1)

    def _warp(self, values: Floats) -> Floats:
        return np.log(values, out=values.copy(), where=self._log)


def _limits(distribution: Any) -> tuple[float, float, float, bool]:
    if isinstance(distribution, CategoricalDistribution):
        return 0, len(distribution.choices) - 1, 1, False
    return distribution.low, distribution.high, distribution.step or 0, distribution.log
