"""The mixed forest's members: rounds of trees that differ in their start, scale and splits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from wrf.data.scales import InputScale, TargetScale
from wrf.errors import InputError
from wrf.forest.rounds import Ridge, Round, fit_line, grow_round
from wrf.forest.trees import Trees, as_tree_input
from wrf.parallel import one_blas_thread
from wrf.typing import Bools, Floats, Ints

# JOINED starts: What the mixed forest's trees start from: smooth fits that are kept near the data.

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


# JOINED mixed: The mixed forest's members: rounds of trees that differ in their start, scale and splits.

_ROWS_AT_ONCE = 20_000  # a start's terms are some 200 columns
_LIGHTEST_LEAF = 0.1
"""In rows of average weight, so that a row of slight weight cannot fill a leaf of its own."""


class Kind(NamedTuple):
    in_logs: bool
    start: str
    at_random: bool

    @property
    def tree_settings(self) -> dict[str, Any]:
        if self.at_random:
            return {"leaf": 1, "splitter": "random"}
        # What a start leaves is largely noise, which the best split would follow.
        if self.start != "nothing":
            return {"leaf": 3, "max_features": 0.5}
        return {"leaf": 1}

    def __str__(self) -> str:
        scale, splits = "logs" if self.in_logs else "plain", "random" if self.at_random else "best"
        return f"from {self.start}, {scale}, {splits} splits"


KINDS = [
    Kind(in_logs, start, at_random)
    for at_random in (True, False)
    for start in ("nothing", "surface", "line", "products")
    for in_logs in (False, True)
]
"""The members take these in turn."""


def kind_of(member: int) -> Kind:
    return KINDS[member % len(KINDS)]


@dataclass(frozen=True)
class MixedTrees:
    """Fitted members. Each is its start plus the mean of its trees, in the target's unit."""

    scales: dict[bool, Scales]
    """Plain, and in logs."""
    starts: dict[bool, dict[str, Start]]
    kinds: list[tuple[bool, str]]
    """Each member's scale and start."""
    trees: Trees
    """Those of the first member, then those of the second, and so on."""

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def estimators(self) -> list["MixedTrees"]:
        """Each member alone."""
        return [
            MixedTrees(self.scales, self.starts, [kind], self._trees_of(member))
            for member, kind in enumerate(self.kinds)
        ]

    def predict_each(self, X: Floats, n_jobs: int | None = None) -> Floats:
        """Rows × members."""
        return np.vstack(list(self._in_parts(X, range(len(self)), n_jobs)))

    def predict(
        self, X: Floats, weights: Floats | None = None, n_jobs: int | None = None
    ) -> Floats:
        """The weighted sum of the members, or their mean. Those of zero weight are not visited."""
        weights = np.full(len(self), 1 / len(self)) if weights is None else weights
        used = np.flatnonzero(weights)
        parts = self._in_parts(X, used.tolist(), n_jobs)
        return np.concatenate([(each * weights[used]).sum(axis=1) for each in parts])

    def _in_parts(self, X: Floats, members: Sequence[int], n_jobs: int | None) -> Iterator[Floats]:
        for part in np.array_split(np.asarray(X, dtype=float), 1 + len(X) // _ROWS_AT_ONCE):
            rows, begun = _begin(self.scales, self.starts, part)
            each = np.empty((len(part), len(members)))
            for column, member in enumerate(members):
                in_logs, start = self.kinds[member]
                added = self._trees_of(member).predict_each(rows[in_logs], n_jobs).mean(axis=1)
                each[:, column] = self.scales[in_logs].in_unit(begun[in_logs][start] + added)
            yield each

    def _trees_of(self, member: int) -> Trees:
        size = len(self.trees) // len(self)
        return Trees(self.trees.estimators[member * size : (member + 1) * size])


@dataclass(frozen=True)
class MixedRows:
    """Some rows, as the members take them."""

    scales: dict[bool, Scales]
    rows: dict[bool, Floats]
    begun: dict[bool, dict[str, Floats]]
    """What each start predicts for them."""

    def seen_by(self, member: int) -> Floats:
        return self.rows[kind_of(member).in_logs]

    def in_unit(self, added: Floats, positions: Ints) -> Floats:
        predictions = np.empty_like(added)
        for first, (in_logs, start, _) in enumerate(KINDS):
            alike = slice(first, None, len(KINDS))
            scaled = self.begun[in_logs][start][positions] + added[alike]
            predictions[alike] = self.scales[in_logs].in_unit(scaled)
        return predictions


class MixedGrower:
    """Grows each member on what its start leaves unexplained in groups that it has not seen."""

    def __init__(
        self, X: Floats, y: Floats, groups: Ints, counts: Floats, seed: int, most_rows: int | None
    ) -> None:
        if len(y) < 2:
            raise InputError(
                "The mixed forest got 1 sample. It judges its trees on rows that they have not "
                "seen, so give it at least two."
            )
        self._groups = groups if groups.any() else np.arange(len(y))
        self._counts, self._seed, self._most_rows = counts, seed, most_rows
        self._scales = {in_logs: Scales.fit(X, y, in_logs) for in_logs in (False, True)}
        self._starts: dict[bool, dict[str, Start]] = {}
        self._targets: dict[bool, Floats] = {}
        self.training = MixedRows(self._scales, {}, {})
        for in_logs, scales in self._scales.items():
            fits = fit_starts(X, y, self._groups, counts, scales, seed)
            self._starts[in_logs] = {name: start for name, (start, _) in fits.items()}
            self._targets[in_logs] = scales.target.apply(y)
            self.training.rows[in_logs] = as_tree_input(scales.inputs.apply(X))
            self.training.begun[in_logs] = {name: unseen for name, (_, unseen) in fits.items()}

    def grow(self, member: int, max_depth: int | None) -> Round:
        kind = kind_of(member)
        residuals = self._targets[kind.in_logs] - self.training.begun[kind.in_logs][kind.start]
        return grow_round(
            self.training.seen_by(member),
            residuals,
            self._groups,
            self._counts,
            int(np.random.default_rng([self._seed, member]).integers(2**31)),
            self._most_rows,
            max_depth=max_depth,
            min_weight_fraction_leaf=_LIGHTEST_LEAF / len(residuals),
            **kind.tree_settings,
        )

    def new_rows(self, X: Floats) -> MixedRows:
        return MixedRows(self._scales, *_begin(self._scales, self._starts, X))

    def assemble(self, members: list[Round]) -> MixedTrees:
        kinds = [kind_of(member)[:2] for member in range(len(members))]
        trees = Trees([tree for member in members for tree in member.trees])
        return MixedTrees(self._scales, self._starts, kinds, trees)


def _begin(
    scales: dict[bool, Scales], starts: dict[bool, dict[str, Start]], X: Floats
) -> tuple[dict[bool, Floats], dict[bool, dict[str, Floats]]]:
    """New rows as the trees take them, and what each start predicts for them."""
    rows, begun = {}, {}
    with one_blas_thread():
        for in_logs, scale in scales.items():
            standard = scale.inputs.apply(X)
            near = scale.near_the_data(standard)
            rows[in_logs] = as_tree_input(standard)
            begun[in_logs] = {name: start.predict(near) for name, start in starts[in_logs].items()}
    return rows, begun
