"""Regression trees to compare with: full-grown ones, pruned CART, and CHAID."""

import math
import operator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc, stirling2

from wrf.forest.trees import as_tree_input, grow
from wrf.learners.learner import Categories, Predict, Rows, categorise
from wrf.typing import Floats, Ints

ALPHA = 0.05
"""The significance level of CHAID's F-tests, both to merge categories and to split a node."""

_MAX_DEPTH = 5  # The greatest depth of a CART or CHAID tree.
_MIN_GAIN = 1e-4  # A CART split must explain this share of the target's variance.
_MAX_BINS = 10  # CHAID cuts a numeric input into at most this many bins.
_MIN_BRANCH_SHARE = 0.01  # A CHAID branch holds at least this share of the training rows.
_NEGLIGIBLE_SQUARES = 1e-12  # A sum of squares below this, for each row, is only rounding error.


def fit_full_tree(rows: Rows, rng: np.random.Generator) -> Predict:
    tree = _grow_binary(rows, rng)
    return partial(_predict_binary, tree, tree.value.ravel())


def fit_cart(rows: Rows, rng: np.random.Generator) -> Predict:
    """CART (Breiman and others 1984), pruned of branches that do not help on held-out rows."""
    training, held_out = rows.hold_out(rng)
    tree = _grow_binary(training, rng, max_depth=_MAX_DEPTH, min_impurity_decrease=_MIN_GAIN)
    node_values = tree.value.ravel().copy()
    held_out_rows, nodes = tree.decision_path(as_tree_input(held_out.X)).nonzero()
    squared_errors = (held_out.y[held_out_rows] - node_values[nodes]) ** 2
    node_errors = np.bincount(nodes, squared_errors, len(node_values))
    children = np.column_stack([tree.children_left, tree.children_right])
    split_nodes = np.flatnonzero(tree.children_left >= 0)  # Parents come before their children.
    is_pruned = np.zeros(len(node_values), dtype=bool)
    for node in split_nodes[::-1]:
        children_error = node_errors[children[node]].sum()
        is_pruned[node] = node_errors[node] <= children_error
        node_errors[node] = min(node_errors[node], children_error)
    # The tree keeps its shape, and all nodes below a pruned one take that node's value.
    for node in split_nodes:
        if is_pruned[node]:
            is_pruned[children[node]] = True
            node_values[children[node]] = node_values[node]
    return partial(_predict_binary, tree, node_values)


def _grow_binary(rows: Rows, rng: np.random.Generator, **settings: Any) -> Any:
    """The low-level `tree_` of a scikit-learn regression tree."""
    seed = int(rng.integers(2**31))
    return grow(as_tree_input(rows.X), rows.y, np.ones(len(rows.y)), seed, **settings).tree_


def _predict_binary(tree: Any, node_values: Floats, X: Floats) -> Floats:
    return node_values[tree.apply(as_tree_input(X))]


@dataclass(frozen=True)
class ChaidNode:
    mean: float
    """The mean target of the training rows that reach this node."""
    input_index: int = -1
    """The index of the input that this node splits on, or -1 for a leaf."""
    branch_of: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """The index of each category's child, or -1 for an unseen text, which gets `mean`."""
    children: tuple["ChaidNode", ...] = ()


@dataclass(frozen=True)
class ChaidTree:
    inputs: list[Categories]
    root: ChaidNode

    def __call__(self, X: Floats) -> Floats:
        codes = [categories.of(X) for categories in self.inputs]
        predicted = np.empty(len(X))
        unvisited = [(self.root, np.arange(len(X)))]
        while unvisited:
            node, rows = unvisited.pop()
            predicted[rows] = node.mean
            if node.children and len(rows):
                branches = node.branch_of[codes[node.input_index][rows]]
                unvisited += [(child, rows[branches == k]) for k, child in enumerate(node.children)]
        return predicted


class _Branch(NamedTuple):
    """Merged categories, with the count, sum and sum of squares of their targets."""

    categories: tuple[int, ...]
    row_count: int
    total: float
    sum_of_squares: float

    def merged_with(self, other: "_Branch") -> "_Branch":
        return _Branch(*map(operator.add, self, other))


def fit_chaid(rows: Rows, rng: np.random.Generator) -> ChaidTree:
    """CHAID (Kass 1980) for a numeric target.

    Each input is cut into categories once. At a node, categories whose targets do not differ are
    merged. The input whose merged categories have the smallest p-value then gives the branches.
    """
    inputs = categorise(rows, _MAX_BINS)
    codes = np.array([categories.of(rows.X) for categories in inputs])
    min_branch_rows = max(2, math.ceil(_MIN_BRANCH_SHARE * len(rows.y)))
    return ChaidTree(inputs, _grow_chaid(inputs, codes, rows.y, _MAX_DEPTH, min_branch_rows))


def _grow_chaid(
    inputs: list[Categories], codes: Ints, y: Floats, remaining_depth: int, min_branch_rows: int
) -> ChaidNode:
    """`codes` is inputs × rows, and holds each row's category."""
    mean = float(y.mean())
    if remaining_depth == 0 or len(y) < 2 * min_branch_rows:
        return ChaidNode(mean)
    candidates = []
    for index, categories in enumerate(inputs):
        is_nominal = categories.edges is None
        unmerged = _unmerged_branches(codes[index], y - mean, is_nominal)
        if len(unmerged) > 1:
            branches = _merge(unmerged, min_branch_rows)
            p_value, squares_within = _f_test(*branches)
            bonferroni_factor = _ways_to_merge(len(unmerged), len(branches), is_nominal)
            candidates.append((p_value * bonferroni_factor, squares_within, index, branches))
    if not candidates:
        return ChaidNode(mean)
    # On large tables several p-values round to zero. The least unexplained variance then wins.
    adjusted_p_value, _, index, branches = min(candidates)
    if adjusted_p_value * len(candidates) > ALPHA:  # Bonferroni again, for the choice of input.
        return ChaidNode(mean)
    branch_of = _branch_of_each_category(inputs[index], branches)
    children = []
    for branch in range(len(branches)):
        in_branch = branch_of[codes[index]] == branch
        branch_codes, branch_y = codes[:, in_branch], y[in_branch]
        child = _grow_chaid(inputs, branch_codes, branch_y, remaining_depth - 1, min_branch_rows)
        children.append(child)
    return ChaidNode(mean, index, branch_of, tuple(children))


def _unmerged_branches(codes: Ints, y: Floats, is_nominal: bool) -> list[_Branch]:
    """A branch for each category that has rows. Bins keep their order; texts are sorted by mean."""
    sums = (np.bincount(codes, weights).tolist() for weights in (None, y, y * y))
    branches = [
        _Branch((code,), row_count, total, squares)
        for code, (row_count, total, squares) in enumerate(zip(*sums, strict=True))
        if row_count
    ]
    if is_nominal:
        branches.sort(key=lambda branch: branch.total / branch.row_count)
    return branches


def _merge(branches: list[_Branch], min_branch_rows: int) -> list[_Branch]:
    """Merge the most similar neighbours, until neighbours differ and no branch is too small.

    Pair number `k` is branches `k` and `k + 1`.
    """

    def p_value(pair: int) -> float:
        return _f_test(branches[pair], branches[pair + 1])[0]

    branches = list(branches)
    p_values = [p_value(pair) for pair in range(len(branches) - 1)]
    while p_values:
        pair = p_values.index(max(p_values))
        if p_values[pair] <= ALPHA:
            sizes = [branch.row_count for branch in branches]
            pairs = range(len(p_values))
            small_pairs = [k for k in pairs if min(sizes[k : k + 2]) < min_branch_rows]
            if not small_pairs:
                break
            pair = max(small_pairs, key=lambda k: p_values[k])
        branches[pair] = branches[pair].merged_with(branches.pop(pair + 1))
        del p_values[pair]
        for adjacent_pair in range(max(pair - 1, 0), min(pair + 1, len(p_values))):
            p_values[adjacent_pair] = p_value(adjacent_pair)
    return branches


def _f_test(*branches: _Branch) -> tuple[float, float]:
    """The p-value of equal means, and the sum of squares within the branches."""
    row_count, total, squares, squares_of_means = 0, 0.0, 0.0, 0.0
    for branch in branches:
        row_count += branch.row_count
        total += branch.total
        squares += branch.sum_of_squares
        squares_of_means += branch.total**2 / branch.row_count
    squares_between = squares_of_means - total**2 / row_count
    squares_within = max(squares - squares_of_means, _NEGLIGIBLE_SQUARES * row_count)
    branch_count = len(branches)
    if row_count == branch_count or squares_between <= _NEGLIGIBLE_SQUARES * row_count:
        return 1.0, squares_within
    df_between, df_within = branch_count - 1, row_count - branch_count
    f_statistic = squares_between / df_between / (squares_within / df_within)
    return float(fdtrc(df_between, df_within, f_statistic)), squares_within


@cache
def _ways_to_merge(category_count: int, branch_count: int, is_nominal: bool) -> int:
    """Kass's Bonferroni multiplier: the number of ways to merge the categories into branches."""
    if is_nominal:
        return int(stirling2(category_count, branch_count, exact=True))
    return math.comb(category_count - 1, branch_count - 1)


def _branch_of_each_category(categories: Categories, branches: list[_Branch]) -> Ints:
    branch_of = np.full(categories.count, -1)
    for index, branch in enumerate(branches):
        branch_of[list(branch.categories)] = index
    if categories.edges is None:
        return branch_of
    # A bin with no rows at this node joins the branch of the nearest bin that has some.
    occupied_bins = np.flatnonzero(branch_of >= 0)
    gaps = np.abs(np.arange(categories.count)[:, None] - occupied_bins)
    return branch_of[occupied_bins[gaps.argmin(axis=1)]]
