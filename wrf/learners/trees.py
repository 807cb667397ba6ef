"""Binary regression trees: pruned ones, and the full-grown ones of a random forest."""

import math
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc, stirling2

from wrf.forest.trees import as_tree_input, grow
from wrf.learners.learner import Categories, Predict, Rows, categorise
from wrf.typing import Floats, Ints

# JOINED cart: Binary regression trees: pruned ones, and the full-grown ones of a random forest.

_DEPTH = 5
_LEAST_GAIN = 1e-4  # of the target's variance


def fit_full_tree(rows: Rows, rng: np.random.Generator) -> Predict:
    tree = _grow(rows, rng)
    return partial(_predict, tree, tree.value.ravel())


def fit_cart(rows: Rows, rng: np.random.Generator) -> Predict:
    """Grow on some rows, then cut every branch that does not lower the error on the others."""
    kept, held = rows.hold_out(rng)
    tree = _grow(kept, rng, max_depth=_DEPTH, min_impurity_decrease=_LEAST_GAIN)
    values = tree.value.ravel().copy()
    visitor, visited = tree.decision_path(as_tree_input(held.X)).nonzero()
    errors = np.bincount(visited, (held.y[visitor] - values[visited]) ** 2, len(values))
    children = np.column_stack([tree.children_left, tree.children_right])
    splits = np.flatnonzero(tree.children_left >= 0)  # parents come before their children
    cut = np.zeros(len(values), dtype=bool)
    for node in splits[::-1]:
        below = errors[children[node]].sum()
        cut[node] = errors[node] <= below
        errors[node] = min(errors[node], below)
    for node in splits:
        if cut[node]:
            cut[children[node]], values[children[node]] = True, values[node]
    return partial(_predict, tree, values)


def _grow(rows: Rows, rng: np.random.Generator, **settings: Any) -> Any:
    seed = int(rng.integers(2**31))
    return grow(as_tree_input(rows.X), rows.y, np.ones(len(rows.y)), seed, **settings).tree_


def _predict(tree: Any, values: Floats, X: Floats) -> Floats:
    return values[tree.apply(as_tree_input(X))]


# JOINED chaid: CHAID (Kass 1980) for a numeric target: multiway splits, chosen by F-tests.
#
# Each input is cut into categories once. At a node, categories whose targets do not differ are
# merged, and the input whose remaining categories differ most surely gives the branches.

ALPHA = 0.05
_DEPTH__chaid = 5
_BINS = 10
_SMALLEST_SHARE = 0.01  # of the rows, in one branch
_ROUNDING = 1e-12  # a sum of squares per row that is only rounding error


@dataclass(frozen=True)
class Node:
    mean: float
    input: int = -1
    branch_of: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """Each category's child, or -1 for a text not seen here, which gets this node's mean."""
    children: tuple["Node", ...] = ()


@dataclass(frozen=True)
class ChaidTree:
    inputs: list[Categories]
    root: Node

    def __call__(self, X: Floats) -> Floats:
        codes = [categories.of(X) for categories in self.inputs]
        predicted = np.empty(len(X))
        waiting = [(self.root, np.arange(len(X)))]
        while waiting:
            node, rows = waiting.pop()
            predicted[rows] = node.mean
            if node.children and len(rows):
                branches = node.branch_of[codes[node.input][rows]]
                waiting += [(child, rows[branches == k]) for k, child in enumerate(node.children)]
        return predicted


class _Branch(NamedTuple):
    """Merged categories, with the count, sum and sum of squares of their targets."""

    categories: tuple[int, ...]
    rows: int
    total: float
    squares: float


def fit_chaid(rows: Rows, rng: np.random.Generator) -> ChaidTree:
    inputs = categorise(rows, _BINS)
    codes = np.array([categories.of(rows.X) for categories in inputs])
    smallest = max(2, math.ceil(_SMALLEST_SHARE * len(rows.y)))
    return ChaidTree(inputs, _grow__chaid(inputs, codes, rows.y, _DEPTH__chaid, smallest))


def _grow__chaid(
    inputs: list[Categories], codes: Ints, y: Floats, depth: int, smallest: int
) -> Node:
    mean = float(y.mean())
    if depth == 0 or len(y) < 2 * smallest:
        return Node(mean)
    candidates = []
    for index, categories in enumerate(inputs):
        nominal = categories.edges is None
        seen = _summarise(codes[index], y - mean, nominal)
        if len(seen) > 1:
            branches = _merge(seen, smallest)
            p, unexplained = _f_test(*branches)
            ways = _ways_to_merge(len(seen), len(branches), nominal)
            candidates.append((p * ways, unexplained, index, branches))
    if not candidates:
        return Node(mean)
    # On large tables several p-values round to zero; then the least unexplained wins.
    p, _, index, branches = min(candidates)
    if p * len(candidates) > ALPHA:
        return Node(mean)
    branch_of = _route(inputs[index], branches)
    children = tuple(
        _grow__chaid(inputs, codes[:, inside], y[inside], depth - 1, smallest)
        for inside in branch_of[codes[index]] == np.arange(len(branches))[:, None]
    )
    return Node(mean, index, branch_of, children)


def _summarise(codes: Ints, y: Floats, nominal: bool) -> list[_Branch]:
    """A branch per category present, in an order where only neighbours need merging."""
    sums = (np.bincount(codes, weights).tolist() for weights in (None, y, y * y))
    seen = [
        _Branch((code,), rows, total, squares)
        for code, (rows, total, squares) in enumerate(zip(*sums, strict=True))
        if rows
    ]
    return sorted(seen, key=lambda branch: branch.total / branch.rows) if nominal else seen


def _merge(branches: list[_Branch], smallest: int) -> list[_Branch]:
    """Merge the most alike neighbours until all differ and none is too small."""

    def likeness(at: int) -> float:
        return _f_test(branches[at], branches[at + 1])[0]

    branches = list(branches)
    alike = [likeness(at) for at in range(len(branches) - 1)]
    while alike:
        at = alike.index(max(alike))
        if alike[at] <= ALPHA:
            small = [k for k in range(len(alike)) if _too_small(branches[k : k + 2], smallest)]
            if not small:
                break
            at = max(small, key=alike.__getitem__)
        a, b = branches[at], branches.pop(at + 1)
        branches[at] = _Branch(
            a.categories + b.categories, a.rows + b.rows, a.total + b.total, a.squares + b.squares
        )
        del alike[at]
        for beside in range(max(at - 1, 0), min(at + 1, len(alike))):
            alike[beside] = likeness(beside)
    return branches


def _too_small(branches: list[_Branch], smallest: int) -> bool:
    return any(branch.rows < smallest for branch in branches)


def _f_test(*branches: _Branch) -> tuple[float, float]:
    """The p-value of equal means, and the sum of squares within the branches."""
    rows, total, squares, fitted = 0, 0.0, 0.0, 0.0
    for branch in branches:
        rows += branch.rows
        total += branch.total
        squares += branch.squares
        fitted += branch.total**2 / branch.rows
    between, within = fitted - total**2 / rows, max(squares - fitted, _ROUNDING * rows)
    count = len(branches)
    if rows == count or between <= _ROUNDING * rows:
        return 1.0, within
    f = between / (count - 1) / (within / (rows - count))
    return float(fdtrc(count - 1, rows - count, f)), within


@cache
def _ways_to_merge(categories: int, branches: int, nominal: bool) -> int:
    """Kass's Bonferroni multiplier."""
    if nominal:
        return int(stirling2(categories, branches, exact=True))
    return math.comb(categories - 1, branches - 1)


def _route(categories: Categories, branches: list[_Branch]) -> Ints:
    branch_of = np.full(categories.count, -1)
    for index, branch in enumerate(branches):
        branch_of[list(branch.categories)] = index
    if categories.edges is None:
        return branch_of
    # A bin that is empty here follows the nearest one that is not.
    seen = np.flatnonzero(branch_of >= 0)
    return branch_of[seen[np.abs(np.arange(categories.count)[:, None] - seen).argmin(axis=1)]]
