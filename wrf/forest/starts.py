"""What the mixed forest's trees start from: smooth fits that are kept near the data."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from wrf.data.arrays import Bools, Floats, Ints
from wrf.data.input_scale import InputScale
from wrf.data.target_scale import TargetScale
from wrf.forest.ridge import Ridge, fit_line

_INPUT_REACH = 0.1
"""How far past the training rows a start is followed, as a share of their range."""
_TARGET_REACH = 0.5
"""How far past the training targets a prediction may lie, as a share of their range."""
_CLEARLY_LESS = 0.7
_CROWDING_PENALTY = 10.0
_MOST_MULTIPLIED = 14
_WAVES = 150
_LINE_PENALTIES = [(slopes, 0.0) for slopes in (0.01, 0.1, 1, 10, 100, 1000)]
_PRODUCT_PENALTIES = list(product((0.1, 3), (0.1, 1, 10, 100, 1000)))
_WAVE_PENALTIES = list(product((0.3, 10), (0.003, 0.03, 0.3, 3)))
"""Each pair is the penalty on the slopes, and that on the further terms."""


@dataclass(frozen=True)
class Scales:
    """The inputs and the target in standard form, and how far each is followed."""

    inputs: InputScale
    target: TargetScale
    axes: Floats
    """The principal axes of the standard inputs."""
    box: Floats
    """The lowest and the highest place along each axis."""
    limits: Floats
    """The lowest and the highest prediction."""

    @classmethod
    def fit(cls, X: Floats, y: Floats, in_logs: bool) -> Self:
        """Skewed inputs are always in logs.

        With `in_logs` so is the target, and so are the other positive inputs, which makes a power
        law a straight line; unless a line clearly fits better without that.
        """
        target = TargetScale.fit(y, 0.0 if in_logs else 1.0)
        inputs = _input_scale(X, np.zeros(X.shape[1], dtype=bool))
        if in_logs:
            logged, scaled = _input_scale(X, X.min(axis=0) > 0), target.apply(y)
            without, with_logs = (_misfit(each.apply(X), scaled) for each in (inputs, logged))
            inputs = inputs if without < _CLEARLY_LESS * with_logs else logged
        rows = inputs.apply(X)
        axes = np.linalg.eigh(rows.T @ rows)[1]
        box, limits = _widened(rows @ axes, _INPUT_REACH), _widened(y, _TARGET_REACH)
        return cls(inputs, target, axes, box, limits)

    def near_the_data(self, rows: Floats) -> Floats:
        """Standard rows, moved into a box around the training rows.

        The box lies along their principal axes. Inputs that rose together, such as the holes and
        the total charge, may get large opposed slopes, which run away where the two part.
        """
        return (rows @ self.axes).clip(*self.box) @ self.axes.T

    def in_unit(self, scaled: Floats) -> Floats:
        return self.target.undo(scaled).clip(*self.limits)


@dataclass(frozen=True)
class Products:
    """Squares and products of inputs. They stop growing where the training rows end."""

    columns: Ints
    box: Floats

    @classmethod
    def fit(cls, rows: Floats, y: Floats, allowed: Bools) -> Self:
        """Of the `allowed` columns, take those that follow `y` most closely."""
        columns = np.flatnonzero(allowed)
        closest = np.argsort(-np.abs(y @ rows[:, columns]), kind="stable")[:_MOST_MULTIPLIED]
        return cls(columns[closest], _widened(rows[:, columns[closest]], 0))

    def terms(self, rows: Floats) -> Floats:
        within = rows[:, self.columns].clip(*self.box)
        first, second = np.triu_indices(len(self.columns))
        return within[:, first] * within[:, second]


@dataclass(frozen=True)
class Waves:
    """Random Fourier features (Rahimi and Recht 2007), whose sum is any smooth surface."""

    frequencies: Floats
    phases: Floats

    @classmethod
    def draw(cls, inputs: int, seed: int) -> Self:
        rng = np.random.default_rng(seed)
        return cls(rng.normal(0, inputs**-0.5, (inputs, _WAVES)), rng.uniform(0, np.pi, _WAVES))

    def terms(self, rows: Floats) -> Floats:
        return np.cos(rows @ self.frequencies + self.phases) * np.sqrt(2 / len(self.phases))


@dataclass(frozen=True)
class Start:
    """A ridge regression on the standard inputs and any further terms; or, without one, zero."""

    ridge: Ridge | None = None
    basis: Products | Waves | None = None

    def predict(self, rows: Floats) -> Floats:
        if self.ridge is None:
            return np.zeros(len(rows))
        return self.ridge.predict(_design(rows, self.basis), None)[:, 0]


def fit_starts(
    X: Floats, y: Floats, groups: Ints, counts: Floats, scales: Scales, seed: int
) -> dict[str, tuple[Start, Floats]]:
    """Each start by name, with its prediction of every row from the other groups."""
    rows, target = scales.inputs.apply(X), scales.target.apply(y)
    # Rows of one group repeat each other, so the penalties are for each group's worth of rows.
    rows_in_a_group = len(y) / (groups.max() + 1)
    products = Products.fit(rows, target, ~_is_indicator(X))
    # With about as many products as groups, a light penalty can win by luck, and then runs away.
    least = _CROWDING_PENALTY * (products.terms(rows[:1]).size / (groups.max() + 1)) ** 2
    on_products = sorted({(slopes, max(more, least)) for slopes, more in _PRODUCT_PENALTIES})

    def fitted(
        basis: Products | Waves | None, choices: list[tuple[float, float]]
    ) -> tuple[Start, Floats]:
        design = _design(rows, basis)
        columns = np.arange(design.shape[1])
        penalties = [rows_in_a_group * np.where(columns < X.shape[1], *pair) for pair in choices]
        ridge, unseen = fit_line(design, target, groups, counts, columns, penalties, seed)
        return Start(ridge, basis), unseen[:, 0]

    return {
        "nothing": (Start(), np.zeros(len(y))),
        "line": fitted(None, _LINE_PENALTIES),
        "products": fitted(products, on_products),
        "surface": fitted(Waves.draw(X.shape[1], seed), _WAVE_PENALTIES),
    }


def _input_scale(X: Floats, in_logs: Bools) -> InputScale:
    return InputScale.fit(X, _is_indicator(X), in_logs, np.empty((X.shape[1], 0)))


def _misfit(rows: Floats, y: Floats) -> float:
    """The squared error of a lightly penalised line, for rows and a target that are centred."""
    slopes = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1]), rows.T @ y)
    return float(np.sum((rows @ slopes - y) ** 2))


def _design(rows: Floats, basis: Products | Waves | None) -> Floats:
    return rows if basis is None else np.hstack([rows, basis.terms(rows)])


def _is_indicator(X: Floats) -> Bools:
    return np.all((X == 0) | (X == 1), axis=0)


def _widened(values: Floats, share: float) -> Floats:
    margin = share * np.ptp(values, axis=0)
    return np.array([values.min(axis=0) - margin, values.max(axis=0) + margin])
