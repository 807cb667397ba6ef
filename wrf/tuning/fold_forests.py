"""One forest per fold, from which every smaller or shallower forest can be scored.

The first `n` members of a forest are a forest of `n`, and a tree cut at depth `d` is a depth-`d`
tree. So we grow once, and keep only the residual Gram matrices at each depth.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from wrf import weights
from wrf.data.arrays import Floats, Ints
from wrf.forest.growers import ROWS_WORTH_THREADS, Grower, Rows
from wrf.forest.rounds import Round
from wrf.threads import in_threads

_ROWS_AT_ONCE = 384


@dataclass(frozen=True)
class FoldForest:
    """Gram matrices, depths × members × members."""

    fitted: Floats
    """On its training rows, in standard deviations of their target."""
    scored: Floats
    """On the rows it is scored on, in the target's unit."""

    def gram(self, trees: int, depth: int) -> Floats:
        """On the fitted rows, from which the weights of a forest of this size are found."""
        return self.fitted[min(depth, len(self.fitted)) - 1, :trees, :trees]

    def error(self, depth: int, tree_weights: Floats) -> float:
        """The RMSE on the scored rows, of the first members with these weights."""
        trees, level = len(tree_weights), min(depth, len(self.scored)) - 1
        return weights.error(self.scored[level, :trees, :trees], tree_weights)


class _Outline(NamedTuple):
    """Trees as one list of nodes, and the leaves that rows end in. It is far smaller than they."""

    parents: Ints
    depths: Ints
    values: Floats
    fitted: Ints
    """Members × 1 × training rows: the leaf in the tree that is judged on the row."""
    scored: Ints
    """Members × their trees × scored rows."""

    def from_the_leaves_up(self, leaves: Ints, deepest: int) -> Iterator[tuple[int, Floats]]:
        """Each depth, with the mean of each member's trees when they are cut there."""
        nodes = leaves.astype(np.intp)
        leaf_depths = self.depths.take(nodes)
        for depth in range(deepest, 0, -1):
            values = self.values.take(nodes)
            yield depth, values[:, 0] if values.shape[1] == 1 else values.mean(axis=1)
            np.copyto(nodes, self.parents.take(nodes), where=leaf_depths >= depth)


def _outline_of(member: Round, training: Floats, scored: Floats) -> _Outline:
    parents, depths, values, in_scored = [], [], [], []
    in_training, first = np.empty(len(training), dtype=np.int32), 0
    for grown, judged in zip(member.trees, member.judged, strict=True):
        tree = grown.tree_
        above = np.zeros(tree.node_count + 1, dtype=np.int32)  # a leaf's child is -1: the spare
        above[tree.children_left] = above[tree.children_right] = first + np.arange(tree.node_count)
        parents.append(above[:-1])
        depths.append(tree.compute_node_depths() - 1)
        values.append(tree.value.ravel())
        rows = training if len(judged) == len(training) else training[judged]
        in_training[judged] = first + tree.apply(rows)
        in_scored.append(first + tree.apply(scored))
        first += tree.node_count
    return _Outline(
        np.concatenate(parents),
        np.concatenate(depths).astype(np.int16),
        np.concatenate(values),
        in_training[None, None],
        np.array([in_scored], dtype=np.int32),
    )


def _grow(grower: Grower, scored: Rows, members: int, depth: int, n_jobs: int | None) -> _Outline:
    def outline(member: int) -> _Outline:
        grown = grower.grow(member, depth)
        return _outline_of(grown, grower.training.seen_by(member), scored.seen_by(member))

    outlines, first = in_threads(outline, range(members), n_jobs), 0
    for each in outlines:
        for nodes in (each.parents, each.fitted, each.scored):
            nodes += first
        first += len(each.parents)
    return _Outline(*map(np.concatenate, zip(*outlines, strict=True)))


def cut_predictions(grower: Grower, X: Floats, members: int, depth: int, cut: int) -> Floats:
    """Rows × members, for the trees of `grow_fold` cut at depth `cut`. It grows them again."""
    scored = grower.new_rows(X)
    outline = _grow(grower, scored, members, depth, 1)
    levels = outline.from_the_leaves_up(outline.scored, depth)
    added = next(values for level, values in levels if level <= cut)
    return scored.in_unit(added, np.arange(len(X))).T


def grow_fold(
    grower: Grower,
    y_fitted: Floats,
    X_scored: Floats,
    y_scored: Floats,
    members: int,
    depth: int,
    n_jobs: int | None,
) -> FoldForest:
    scored = grower.new_rows(X_scored)
    threads = n_jobs if len(y_fitted) >= ROWS_WORTH_THREADS else 1
    outline = _grow(grower, scored, members, depth, threads)
    deepest = max(int(outline.depths.max()), 1)

    def grams(rows: Rows, leaves: Ints, y: Floats, unit: float) -> Floats:
        def summed(chunk: Ints) -> Floats:
            sums, measured = np.empty((deepest, members, members)), y[chunk]
            for level, added in outline.from_the_leaves_up(leaves.take(chunk, axis=2), deepest):
                residuals = rows.in_unit(added, chunk)
                residuals -= measured
                np.matmul(residuals, residuals.T, out=sums[level - 1])
            return sums

        # Rows that are neighbours in one tree are so in all, so their nodes stay in the cache.
        neighbours = leaves[0, 0].argsort(kind="stable")
        chunks = np.array_split(neighbours, -(-len(y) // _ROWS_AT_ONCE))
        total = np.zeros((deepest, members, members))
        for start in range(0, len(chunks), 8):  # a few at a time, to bound the memory
            for sums in in_threads(summed, chunks[start : start + 8], n_jobs):
                total += sums
        return total / (len(y) * unit**2)

    return FoldForest(
        grams(grower.training, outline.fitted, y_fitted, weights.spread(y_fitted)),
        grams(scored, outline.scored, y_scored, 1),
    )
