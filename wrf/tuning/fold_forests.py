"""One forest per fold, from which every smaller or shallower forest can be scored.

The first `n` trees of a forest are an `n`-tree forest, and a tree cut at depth `d` is a depth-`d`
tree. So we grow once, and keep only the residual Gram matrices at each depth.
"""

from dataclasses import dataclass

import numpy as np

from wrf import weights
from wrf.data.arrays import Floats, Ints
from wrf.data.splits import Split
from wrf.forest.trees import as_tree_input
from wrf.forest.weighted import ROWS_WORTH_THREADS, grow_member
from wrf.threads import in_threads

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class FoldForest:
    """Gram matrices, depths × trees × trees."""

    fitted: Floats
    """On the rows it was grown on, in standard deviations of their target."""
    scored: Floats
    """On the rows it is scored on, in the target's unit."""

    def gram(self, trees: int, depth: int) -> Floats:
        """On the fitted rows, from which the weights of a forest of this size are found."""
        return self.fitted[min(depth, len(self.fitted)) - 1, :trees, :trees]

    def error(self, depth: int, tree_weights: Floats) -> float:
        """The RMSE on the scored rows, of the first trees with these weights."""
        trees, level = len(tree_weights), min(depth, len(self.scored)) - 1
        return weights.error(self.scored[level, :trees, :trees], tree_weights)


def cut_predictions(
    X: Floats,
    y: Floats,
    split: Split,
    trees: int,
    depth: int,
    cut: int,
    seed: int,
    max_samples: int | None,
) -> Floats:
    """Scored rows × trees, for the trees of `grow_fold` cut at depth `cut`. It grows them again."""
    fitted, scored = (as_tree_input(X[part]) for part in split)
    columns = []
    for index in range(trees):
        tree = grow_member(fitted, y[split[0]], seed, index, depth, None, max_samples)
        paths = tree.decision_path(scored, check_input=False)
        ends = np.minimum(paths.indptr[:-1] + cut, paths.indptr[1:] - 1)
        columns.append(tree.tree_.value.ravel()[paths.indices[ends]])
    return np.column_stack(columns)


def grow_fold(
    X: Floats,
    y: Floats,
    split: Split,
    trees: int,
    depth: int,
    seed: int,
    n_jobs: int | None,
    max_samples: int | None = None,
) -> FoldForest:
    rows = as_tree_input(X)
    fitted, scored = split
    X_fitted, y_fitted = np.asfortranarray(rows[fitted]), y[fitted]  # a split reads one column

    def outline(index: int) -> tuple[Ints, Ints, Ints, Floats]:
        grown = grow_member(X_fitted, y_fitted, seed, index, depth, None, max_samples)
        tree, leaves = grown.tree_, grown.apply(rows, check_input=False)
        parents = np.zeros(tree.node_count + 1, dtype=np.int32)  # a leaf's child is -1: the spare
        parents[tree.children_left] = parents[tree.children_right] = np.arange(tree.node_count)
        depths = (tree.compute_node_depths() - 1)[leaves].astype(np.int16)
        return leaves.astype(np.int32), depths, parents[:-1], tree.value.ravel().copy()

    growers = n_jobs if len(fitted) >= ROWS_WORTH_THREADS else 1
    leaves, depths, parents, values = zip(*in_threads(outline, range(trees), growers), strict=True)
    starts = np.cumsum([0, *map(len, parents)])[:-1]
    leaf_of, depth_of = np.array(leaves), np.array(depths)
    parent_of = np.concatenate([part + start for part, start in zip(parents, starts, strict=True)])
    value_of = np.concatenate(values)
    deepest = max(int(depth_of.max()), 1)

    def summed_grams(chunk: Ints) -> Floats:
        nodes = leaf_of.take(chunk, axis=1) + starts[:, None]
        leaf_depths, measured = depth_of.take(chunk, axis=1), y[chunk]
        sums = np.empty((deepest, trees, trees))
        for level in range(deepest, 0, -1):
            residuals = value_of.take(nodes)
            residuals -= measured
            np.matmul(residuals, residuals.T, out=sums[level - 1])
            np.copyto(nodes, parent_of.take(nodes), where=leaf_depths >= level)
        return sums

    def grams(part: Ints, unit: float) -> Floats:
        # Rows that are neighbours in one tree are so in all, so their nodes stay in the cache.
        neighbours = part[leaf_of[0, part].argsort(kind="stable")]
        chunks = np.array_split(neighbours, -(-len(part) // _ROWS_AT_ONCE))
        total = np.zeros((deepest, trees, trees))
        for start in range(0, len(chunks), 8):  # a few at a time, to bound the memory
            for sums in in_threads(summed_grams, chunks[start : start + 8], n_jobs):
                total += sums
        return total / (len(part) * unit**2)

    return FoldForest(grams(fitted, weights.spread(y_fitted)), grams(scored, 1))
