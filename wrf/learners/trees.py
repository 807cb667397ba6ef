"""The papers' regression trees: full-grown ones, pruned CART, and CHAID."""

import math
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc, stirling2

from wrf.forest.trees import as_tree_input, grow
from wrf.learners.learner import Categories, Predict, Rows, categorise
from wrf.typing import Floats, Ints

ALPHA = 0.05
"""The level of CHAID's F-tests, both to merge categories and to split a node."""

_DEPTH = 5
_LEAST_GAIN = 1e-4  # A CART split must explain this share of the target's variance.
_BINS = 10
_SMALLEST_BRANCH_SHARE = 0.01
_ROUNDING = 1e-12  # A sum of squares below this, for each row, is only rounding error.


def fit_full_tree(rows: Rows, rng: np.random.Generator) -> Predict:
    tree = _grow_binary(rows, rng)
    return partial(_predict_binary, tree, tree.value.ravel())


def fit_cart(rows: Rows, rng: np.random.Generator) -> Predict:
    """CART (Breiman and others 1984), pruned of branches that do not help on held-out rows."""
    kept, held = rows.hold_out(rng)
    tree = _grow_binary(kept, rng, max_depth=_DEPTH, min_impurity_decrease=_LEAST_GAIN)
    values = tree.value.ravel().copy()
    held_rows, nodes = tree.decision_path(as_tree_input(held.X)).nonzero()
    errors = np.bincount(nodes, (held.y[held_rows] - values[nodes]) ** 2, len(values))
    children = np.column_stack([tree.children_left, tree.children_right])
    splits = np.flatnonzero(tree.children_left >= 0)  # Parents come before their children.
    cut = np.zeros(len(values), dtype=bool)
    for node in splits[::-1]:
        below = errors[children[node]].sum()
        cut[node] = errors[node] <= below
        errors[node] = min(errors[node], below)
    for node in splits:
        if cut[node]:
            cut[children[node]], values[children[node]] = True, values[node]
    return partial(_predict_binary, tree, values)


def _grow_binary(rows: Rows, rng: np.random.Generator, **settings: Any) -> Any:
    seed = int(rng.integers(2**31))
    return grow(as_tree_input(rows.X), rows.y, np.ones(len(rows.y)), seed, **settings).tree_


def _predict_binary(tree: Any, values: Floats, X: Floats) -> Floats:
    return values[tree.apply(as_tree_input(X))]


@dataclass(frozen=True)
class ChaidNode:
    mean: float
    input: int = -1
    branch_of: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """Each category's child, or -1 for a text not seen here, which gets this node's mean."""
    children: tuple["ChaidNode", ...] = ()


@dataclass(frozen=True)
class ChaidTree:
    inputs: list[Categories]
    root: ChaidNode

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
    """CHAID (Kass 1980) for a numeric target.

    Each input is cut into categories once. At a node, categories whose targets do not differ are
    merged. The input whose merged categories have the smallest p-value then gives the branches.
    """
    inputs = categorise(rows, _BINS)
    codes = np.array([categories.of(rows.X) for categories in inputs])
    smallest = max(2, math.ceil(_SMALLEST_BRANCH_SHARE * len(rows.y)))
    return ChaidTree(inputs, _grow_chaid(inputs, codes, rows.y, _DEPTH, smallest))


def _grow_chaid(
    inputs: list[Categories], codes: Ints, y: Floats, depth: int, smallest: int
) -> ChaidNode:
    mean = float(y.mean())
    if depth == 0 or len(y) < 2 * smallest:
        return ChaidNode(mean)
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
        return ChaidNode(mean)
    # On large tables several p-values round to zero. The least unexplained variance then wins.
    p, _, index, branches = min(candidates)
    if p * len(candidates) > ALPHA:
        return ChaidNode(mean)
    branch_of = _branch_of_each_category(inputs[index], branches)
    children = tuple(
        _grow_chaid(inputs, codes[:, inside], y[inside], depth - 1, smallest)
        for inside in branch_of[codes[index]] == np.arange(len(branches))[:, None]
    )
    return ChaidNode(mean, index, branch_of, children)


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
    """Merge the most similar neighbours until all differ and none is too small."""

    def p_value(at: int) -> float:
        return _f_test(branches[at], branches[at + 1])[0]

    branches = list(branches)
    p_values = [p_value(at) for at in range(len(branches) - 1)]
    while p_values:
        at = p_values.index(max(p_values))
        if p_values[at] <= ALPHA:
            sizes = [branch.rows for branch in branches]
            small = [k for k in range(len(p_values)) if min(sizes[k : k + 2]) < smallest]
            if not small:
                break
            at = max(small, key=p_values.__getitem__)
        a, b = branches[at], branches.pop(at + 1)
        branches[at] = _Branch(
            a.categories + b.categories, a.rows + b.rows, a.total + b.total, a.squares + b.squares
        )
        del p_values[at]
        for beside in range(max(at - 1, 0), min(at + 1, len(p_values))):
            p_values[beside] = p_value(beside)
    return branches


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


def _branch_of_each_category(categories: Categories, branches: list[_Branch]) -> Ints:
    branch_of = np.full(categories.count, -1)
    for index, branch in enumerate(branches):
        branch_of[list(branch.categories)] = index
    if categories.edges is None:
        return branch_of
    # A bin that is empty here follows the nearest one that is not.
    seen = np.flatnonzero(branch_of >= 0)
    return branch_of[seen[np.abs(np.arange(categories.count)[:, None] - seen).argmin(axis=1)]]
