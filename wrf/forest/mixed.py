"""The members of the mixed forest, which differ in their start, their scale and their splits.

A member's start is its base model: a smooth regression, or zero. The member predicts that start
plus the mean of three trees, which are grown on the start's out-of-group residuals. Its scale is
either the target itself or the target's log. An out-of-group prediction of a row is made without
that row's group.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice, product
from typing import Any, NamedTuple, Self

import numpy as np

from wrf.data.scales import InputScale, TargetScale
from wrf.data.splits import TrainingRows
from wrf.errors import InputError
from wrf.forest.out_of_group import Ridge, ScoredTrees, fit_ridge, grow_round
from wrf.forest.trees import Trees, as_tree_input
from wrf.parallel import one_blas_thread
from wrf.typing import Bools, Floats, Ints

_INPUT_MARGIN = 0.1
"""How far past the training rows a start extrapolates, as a share of their range."""
_TARGET_MARGIN = 0.5
"""How far past the training targets a prediction may lie, as a share of their range."""
_UNLOGGED_ERROR_RATIO = 0.7
"""Inputs stay unlogged if a line then has under this share of its squared error with logs."""
_MIN_LEAF_WEIGHT = 0.1
"""A leaf's least total weight, where the mean row has 1. A very light row cannot be a leaf."""
_ROWS_AT_ONCE = 20_000  # This bounds the memory, since a start has about 200 terms for each row.
_MAX_MULTIPLIED_INPUTS = 14  # The most inputs whose squares and products a start may use.
_FOURIER_FEATURE_COUNT = 150

# Each pair is the ridge penalty on the inputs' slopes, and the penalty on the basis's terms.
_LINE_PENALTIES = [(penalty, 0.0) for penalty in (0.01, 0.1, 1, 10, 100, 1000)]
_PRODUCT_PENALTIES = list(product((0.1, 3), (0.1, 1, 10, 100, 1000)))
_FOURIER_PENALTIES = list(product((0.3, 10), (0.003, 0.03, 0.3, 3)))
_MIN_PRODUCT_PENALTY = 10.0
"""The penalty on products is at least this × (number of products / number of groups)²."""


class Kind(NamedTuple):
    """A kind of member: its target's scale, the name of its start, and how its trees split."""

    in_logs: bool
    start: str
    has_random_splits: bool

    @property
    def tree_settings(self) -> dict[str, Any]:
        if self.has_random_splits:
            return {"min_leaf_rows": 1, "splitter": "random"}
        if self.start == "nothing":
            return {"min_leaf_rows": 1}
        # A start's residuals are largely noise, so trees with optimal splits need larger leaves.
        return {"min_leaf_rows": 3, "max_features": 0.5}


KINDS = [
    Kind(in_logs, start, has_random_splits)
    for has_random_splits in (True, False)
    for start in ("nothing", "surface", "line", "products")
    for in_logs in (False, True)
]
"""The members take these kinds in turn.

The start `nothing` is zero, `line` is linear in the inputs, `surface` adds `FourierFeatures` to
that line, and `products` adds `Products` to it.
"""


@dataclass(frozen=True)
class Scales:
    """How the inputs and the target are standardised, and how far each may be extrapolated."""

    inputs: InputScale
    target: TargetScale
    axes: Floats
    """The principal axes of the standardised inputs."""
    box: Floats
    """The lowest and the highest position along each axis that a start is given."""
    limits: Floats
    """The lowest and the highest prediction."""

    @classmethod
    def fit(cls, X: Floats, y: Floats, in_logs: bool) -> Self:
        """The scales for members that model the target's log (`in_logs`), or the target itself.

        Both log the inputs that a log makes less skewed. `in_logs` logs all positive inputs, which
        makes a power law a straight line, unless a line clearly fits better without those logs.
        An input or a target with a negative value is never logged.
        """
        target_scale = TargetScale.fit(y, power=0.0 if in_logs else 1.0)
        input_scale = _input_scale(X, np.zeros(X.shape[1], dtype=bool))
        if in_logs:
            log_input_scale = _input_scale(X, X.min(axis=0) > 0)
            error_without_logs = _line_error(input_scale.apply(X), target_scale.apply(y))
            error_with_logs = _line_error(log_input_scale.apply(X), target_scale.apply(y))
            if error_without_logs >= _UNLOGGED_ERROR_RATIO * error_with_logs:
                input_scale = log_input_scale
        standardised = input_scale.apply(X)
        axes = np.linalg.eigh(standardised.T @ standardised)[1]
        box = _range_of(standardised @ axes, _INPUT_MARGIN)
        limits = _range_of(y, _TARGET_MARGIN)
        return cls(input_scale, target_scale, axes, box, limits)

    def clipped_to_training_box(self, rows: Floats) -> Floats:
        """Standardised rows, moved into a box along the principal axes of the training rows.

        Correlated inputs, such as the number of holes and the total charge, may get large slopes of
        opposite sign. Those would give wild predictions for a row that breaks the correlation.
        """
        return (rows @ self.axes).clip(*self.box) @ self.axes.T

    def to_target_unit(self, scaled: Floats) -> Floats:
        """Standardised predictions, in the target's unit and within the limits."""
        return self.target.undo(scaled).clip(*self.limits)


@dataclass(frozen=True)
class Products:
    """Squares and products of inputs. Inputs are first clipped to `box`, their training range."""

    columns: Ints
    box: Floats

    @classmethod
    def fit(cls, rows: Floats, y: Floats, is_allowed: Bools) -> Self:
        """Take the allowed columns of the standardised `rows` that correlate most with `y`."""
        columns = np.flatnonzero(is_allowed)
        order = np.argsort(-np.abs(y @ rows[:, columns]), kind="stable")
        columns = columns[order[:_MAX_MULTIPLIED_INPUTS]]
        return cls(columns, _range_of(rows[:, columns], 0))

    def terms(self, rows: Floats) -> Floats:
        clipped = rows[:, self.columns].clip(*self.box)
        first, second = np.triu_indices(len(self.columns))
        return clipped[:, first] * clipped[:, second]


@dataclass(frozen=True)
class FourierFeatures:
    """Random Fourier features (Rahimi and Recht 2007), whose weighted sum is a smooth surface."""

    frequencies: Floats
    phases: Floats

    @classmethod
    def draw(cls, input_count: int, seed: int) -> Self:
        rng = np.random.default_rng(seed)
        frequencies = rng.normal(0, input_count**-0.5, (input_count, _FOURIER_FEATURE_COUNT))
        return cls(frequencies, rng.uniform(0, np.pi, _FOURIER_FEATURE_COUNT))

    def terms(self, rows: Floats) -> Floats:
        return np.cos(rows @ self.frequencies + self.phases) * np.sqrt(2 / len(self.phases))


Basis = Products | FourierFeatures | None


@dataclass(frozen=True)
class Start:
    """A ridge regression on the standardised inputs and the terms of a basis, or else zero."""

    ridge: Ridge | None = None
    basis: Basis = None

    def predict(self, rows: Floats) -> Floats:
        if self.ridge is None:
            return np.zeros(len(rows))
        return self.ridge.predict(_design(rows, self.basis))[:, 0]


@dataclass(frozen=True)
class MixedRows:
    """Rows prepared for the members. Each dictionary's key is whether the scale is in logs."""

    scales: dict[bool, Scales]
    tree_inputs: dict[bool, Floats]
    start_predictions: dict[bool, dict[str, Floats]]
    """The inner key is the name of the start."""

    @classmethod
    def of(
        cls, X: Floats, scales: dict[bool, Scales], starts: dict[bool, dict[str, Start]]
    ) -> Self:
        tree_inputs, start_predictions = {}, {}
        with one_blas_thread():
            for in_logs, scale in scales.items():
                standardised = scale.inputs.apply(X)
                clipped = scale.clipped_to_training_box(standardised)
                tree_inputs[in_logs] = as_tree_input(standardised)
                start_predictions[in_logs] = {
                    name: start.predict(clipped) for name, start in starts[in_logs].items()
                }
        return cls(scales, tree_inputs, start_predictions)

    def inputs_of(self, member: int) -> Floats:
        """The rows as the trees of member number `member` take them."""
        return self.tree_inputs[KINDS[member % len(KINDS)].in_logs]

    def predictions(self, tree_outputs: Floats, positions: Ints) -> Floats:
        """The members' predictions for the rows at `positions`, in the target's unit.

        They and `tree_outputs`, the predictions of each member's trees, are members × rows.
        """
        predictions = np.empty_like(tree_outputs)
        for first_member, (in_logs, start_name, _) in enumerate(KINDS):
            members_of_kind = slice(first_member, None, len(KINDS))
            start_prediction = self.start_predictions[in_logs][start_name][positions]
            scaled = start_prediction + tree_outputs[members_of_kind]
            predictions[members_of_kind] = self.scales[in_logs].to_target_unit(scaled)
        return predictions


@dataclass(frozen=True)
class MixedTrees:
    """Fitted members. Each is its start plus the mean of its trees, in the target's unit."""

    scales: dict[bool, Scales]
    starts: dict[bool, dict[str, Start]]
    """The key, as in `scales`, is whether the scale is in logs. The inner key names a start."""
    kinds: list[tuple[bool, str]]
    """For each member: whether it is in logs, and the name of its start."""
    trees: Trees
    """The trees of the first member, then those of the second, and so on."""

    def __len__(self) -> int:
        return len(self.kinds)

    @property
    def estimators(self) -> list["MixedTrees"]:
        """Each member, as a forest of one."""
        return [self._with_members([member]) for member in range(len(self))]

    def predict_each(self, X: Floats, n_jobs: int | None = None) -> Floats:
        """Each member's predictions, as rows × members."""
        X = np.asarray(X, dtype=float)
        by_member = np.empty((len(X), len(self)))
        for first_row in range(0, len(X), _ROWS_AT_ONCE):
            part = slice(first_row, first_row + _ROWS_AT_ONCE)
            rows = MixedRows.of(X[part], self.scales, self.starts)
            for member, (in_logs, start) in enumerate(self.kinds):
                member_trees = self._with_members([member]).trees
                by_tree = member_trees.predict_each(rows.tree_inputs[in_logs], n_jobs)
                scaled = rows.start_predictions[in_logs][start] + by_tree.mean(axis=1)
                by_member[part, member] = self.scales[in_logs].to_target_unit(scaled)
        return by_member

    def predict(
        self, X: Floats, weights: Floats | None = None, n_jobs: int | None = None
    ) -> Floats:
        """The weighted sum of the members, or their mean. Members of zero weight are skipped."""
        weights = np.full(len(self), 1 / len(self)) if weights is None else weights
        used_members = np.flatnonzero(weights)
        forest = self._with_members(used_members.tolist())
        sums = [
            np.einsum("ij,j->i", forest.predict_each(part, n_jobs), weights[used_members])
            for part in np.array_split(np.asarray(X), 1 + len(X) // _ROWS_AT_ONCE)
        ]
        return np.concatenate(sums)

    def _with_members(self, members: Sequence[int]) -> "MixedTrees":
        trees_per_member = len(self.trees) // len(self)
        trees = []
        for member in members:
            first_tree = member * trees_per_member
            trees += self.trees.estimators[first_tree : first_tree + trees_per_member]
        return replace(self, kinds=[self.kinds[member] for member in members], trees=Trees(trees))


class MixedGrower:
    """Grows the members of a mixed forest one by one, and assembles them into `MixedTrees`.

    `prepared` holds the training rows, with the starts' out-of-group predictions. `max_rows` is
    about the most rows that one tree sees.
    """

    def __init__(self, rows: TrainingRows, seed: int, max_rows: int | None) -> None:
        if len(rows) < 2:
            raise InputError(
                "The mixed forest got 1 sample. It judges its trees on rows that they have not "
                "seen, so give it at least two."
            )
        if rows.group_count == 1:  # One group cannot be split, so each row becomes a group.
            rows = replace(rows, groups=np.arange(len(rows)))
        self.rows, self._seed, self._max_rows = rows, seed, max_rows
        self._scales = {in_logs: Scales.fit(rows.X, rows.y, in_logs) for in_logs in (False, True)}
        self._starts: dict[bool, dict[str, Start]] = {}
        self._targets: dict[bool, Floats] = {}
        self.prepared = MixedRows(self._scales, {}, {})
        for in_logs, scales in self._scales.items():
            scaled = replace(rows, X=scales.inputs.apply(rows.X), y=scales.target.apply(rows.y))
            self._starts[in_logs], out_of_group = _fit_starts(scaled, _is_indicator(rows.X), seed)
            self._targets[in_logs] = scaled.y
            self.prepared.start_predictions[in_logs] = out_of_group
            self.prepared.tree_inputs[in_logs] = as_tree_input(scaled.X)

    def grow(self, member: int, max_depth: int | None) -> ScoredTrees:
        kind = KINDS[member % len(KINDS)]
        start_prediction = self.prepared.start_predictions[kind.in_logs][kind.start]
        residuals = self._targets[kind.in_logs] - start_prediction
        return grow_round(
            replace(self.rows, X=self.prepared.inputs_of(member), y=residuals),
            int(np.random.default_rng([self._seed, member]).integers(2**31)),
            self._max_rows,
            max_depth=max_depth,
            min_weight_fraction_leaf=_MIN_LEAF_WEIGHT / len(self.rows),
            **kind.tree_settings,
        )

    def prepare(self, X: Floats) -> MixedRows:
        return MixedRows.of(X, self._scales, self._starts)

    def assemble(self, members: Sequence[ScoredTrees]) -> MixedTrees:
        kinds = [(kind.in_logs, kind.start) for kind in islice(cycle(KINDS), len(members))]
        trees = Trees([tree for member in members for tree in member.trees])
        return MixedTrees(self._scales, self._starts, kinds, trees)


def _fit_starts(
    rows: TrainingRows, is_indicator: Bools, seed: int
) -> tuple[dict[str, Start], dict[str, Floats]]:
    """Each start by name, and its prediction of every row from the other groups."""
    input_count = rows.X.shape[1]
    products = Products.fit(rows.X, rows.y, ~is_indicator)
    # With about as many products as groups, a light penalty can win by luck and predict wildly.
    product_count = products.terms(rows.X[:1]).size
    min_penalty = _MIN_PRODUCT_PENALTY * (product_count / rows.group_count) ** 2
    product_penalties = {
        (slope_penalty, max(product_penalty, min_penalty))
        for slope_penalty, product_penalty in _PRODUCT_PENALTIES
    }
    bases_and_penalties: dict[str, tuple[Basis, Iterable[tuple[float, float]]]] = {
        "line": (None, _LINE_PENALTIES),
        "products": (products, sorted(product_penalties)),
        "surface": (FourierFeatures.draw(input_count, seed), _FOURIER_PENALTIES),
    }
    # Rows of one group are not independent, so each penalty is scaled by the size of a group.
    group_size = len(rows) / rows.group_count
    starts = {"nothing": Start()}
    out_of_group: dict[str, Floats] = {"nothing": np.zeros(len(rows))}
    for name, (basis, penalty_pairs) in bases_and_penalties.items():
        design = _design(rows.X, basis)
        columns = np.arange(design.shape[1])
        penalties = [group_size * np.where(columns < input_count, *pair) for pair in penalty_pairs]
        ridge, predicted = fit_ridge(replace(rows, X=design), columns, penalties, seed)
        starts[name], out_of_group[name] = Start(ridge, basis), predicted[:, 0]
    return starts, out_of_group


def _input_scale(X: Floats, in_power_law: Bools) -> InputScale:
    """A scale that logs the columns `in_power_law`, and does not clip them."""
    no_compound_terms = np.empty((X.shape[1], 0))
    return InputScale.fit(X, _is_indicator(X), in_power_law, no_compound_terms)


def _line_error(rows: Floats, y: Floats) -> float:
    """The squared error of a lightly penalised line, for rows and a target that are centred."""
    slopes = np.linalg.solve(rows.T @ rows + np.eye(rows.shape[1]), rows.T @ y)
    return float(np.sum((rows @ slopes - y) ** 2))


def _design(rows: Floats, basis: Basis) -> Floats:
    """The design matrix: the inputs, and then the basis's terms."""
    return rows if basis is None else np.hstack([rows, basis.terms(rows)])


def _is_indicator(X: Floats) -> Bools:
    """For each column, whether it holds only 0 and 1."""
    return np.all((X == 0) | (X == 1), axis=0)


def _range_of(values: Floats, margin_share: float) -> Floats:
    """The lowest and highest value of each column, widened by a share of that range."""
    margin = margin_share * np.ptp(values, axis=0)
    return np.array([values.min(axis=0) - margin, values.max(axis=0) + margin])
