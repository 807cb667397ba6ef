"""The mixed forest's members: rounds of trees that differ in their start, scale and splits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.errors import InputError
from wrf.forest.rounds import Round, grow_round
from wrf.forest.starts import Scales, Start, fit_starts
from wrf.forest.trees import Trees, as_tree_input
from wrf.threads import one_blas_thread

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
