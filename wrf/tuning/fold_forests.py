"""One forest for each fold, from which every smaller or shallower forest can be scored.

The first `n` members of a forest are a forest of `n`, and a tree cut at depth `d` is a tree of
depth `d`. So the largest forest is grown once, and a tuning trial grows nothing: it reads the Gram
matrix at its depth, which holds the mean product of the residuals of each pair of members.

A member is what gets one weight: one tree of the `published` kind of forest, or three trees of the
`mixed` kind. Its output is the mean of its trees for a held-out row, and one tree's for a
training row. `PreparedRows.predictions` turns that into a prediction of the target.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wrf.data.splits import TrainingRows
from wrf.forest.mixed import MixedRows
from wrf.forest.out_of_group import ScoredTrees
from wrf.forest.weighted import ROWS_WORTH_THREADS, Grower, PublishedRows
from wrf.parallel import in_threads
from wrf.typing import Floats, Ints
from wrf.weights import target_sd, weighted_rmse

PreparedRows = PublishedRows | MixedRows

_ROWS_PER_CHUNK = 384
_CHUNKS_AT_ONCE = 8  # This limits the memory in use.


class FoldGrams(NamedTuple):
    """A fold's Gram matrices, each depths × members × members."""

    training: Floats
    """Of the training rows' residuals, in standard deviations of their target."""
    held_out: Floats
    """Of the held-out rows' residuals, in the target's unit."""

    def gram(self, member_count: int, depth: int) -> Floats:
        """The Gram matrix from which the weights of a forest of this size are found."""
        return self.training[min(depth, len(self.training)) - 1, :member_count, :member_count]

    def held_out_rmse(self, depth: int, weights: Floats) -> float:
        """The RMSE of the forest of the first `len(weights)` members, cut at `depth`."""
        gram = self.held_out[min(depth, len(self.held_out)) - 1]
        return weighted_rmse(gram[: len(weights), : len(weights)], weights)


def grow_fold(
    grower: Grower, held_out: TrainingRows, member_count: int, max_depth: int, n_jobs: int | None
) -> FoldGrams:
    """Grow the largest forest of a fold, and reduce it to its Gram matrices."""
    held_out_rows = grower.prepare(held_out.X)
    growing_jobs = n_jobs if len(grower.rows) >= ROWS_WORTH_THREADS else 1
    nodes = _grow_nodes(grower, held_out_rows, member_count, max_depth, growing_jobs)
    deepest = max(int(nodes.depths.max()), 1)

    def grams(rows: PreparedRows, leaves: Ints, y: Floats, residual_scale: float) -> Floats:
        """The Gram matrix of the members' residuals at each depth, in `residual_scale`s."""

        def chunk_sums(chunk: Ints) -> Floats:
            """The sums of products of residuals, over the rows with these indices."""
            sums = np.empty((deepest, member_count, member_count))
            measured = y[chunk]
            for depth, outputs in nodes.outputs_by_depth(leaves.take(chunk, axis=2), deepest):
                residuals = rows.predictions(outputs, chunk)
                residuals -= measured
                np.matmul(residuals, residuals.T, out=sums[depth - 1])
            return sums

        # Rows in neighbouring leaves of the first tree tend to be neighbours in every tree, so
        # a chunk of them reads few nodes, which stay in the processor's cache.
        row_order = leaves[0, 0].argsort(kind="stable")
        chunks = np.array_split(row_order, math.ceil(len(y) / _ROWS_PER_CHUNK))
        total = np.zeros((deepest, member_count, member_count))
        for start in range(0, len(chunks), _CHUNKS_AT_ONCE):
            for sums in in_threads(chunk_sums, chunks[start : start + _CHUNKS_AT_ONCE], n_jobs):
                total += sums
        return total / (len(y) * residual_scale**2)

    return FoldGrams(
        grams(grower.prepared, nodes.training_leaves, grower.rows.y, target_sd(grower.rows.y)),
        grams(held_out_rows, nodes.held_out_leaves, held_out.y, 1),
    )


def cut_predictions(
    grower: Grower, X: Floats, member_count: int, max_depth: int, cut_depth: int
) -> Floats:
    """Predictions, rows × members, of `grow_fold`'s trees, grown again and cut at `cut_depth`."""
    rows = grower.prepare(X)
    nodes = _grow_nodes(grower, rows, member_count, max_depth, n_jobs=1)
    deepest_first = nodes.outputs_by_depth(nodes.held_out_leaves, max_depth)
    outputs = next(values for depth, values in deepest_first if depth <= cut_depth)
    return rows.predictions(outputs, np.arange(len(X))).T


class _Nodes(NamedTuple):
    """The nodes of many trees in one list, and the leaves that rows end in."""

    parents: Ints
    """The index of each node's parent."""
    depths: Ints
    values: Floats
    """The tree's output if it is cut at the node."""
    training_leaves: Ints
    """Members × 1 × training rows: the row's leaf in the one tree of the member that scores it."""
    held_out_leaves: Ints
    """Members × their trees × held-out rows."""

    def outputs_by_depth(self, leaves: Ints, deepest: int) -> Iterator[tuple[int, Floats]]:
        """Each depth from the deepest up, with the mean of each member's trees when cut there."""
        nodes = leaves.astype(np.intp)
        leaf_depths = self.depths.take(nodes)
        for depth in range(deepest, 0, -1):
            values = self.values.take(nodes)
            yield depth, values[:, 0] if values.shape[1] == 1 else values.mean(axis=1)
            # Each row that is now at this depth moves up to its node's parent.
            np.copyto(nodes, self.parents.take(nodes), where=leaf_depths >= depth)


def _grow_nodes(
    grower: Grower, held_out: PreparedRows, member_count: int, max_depth: int, n_jobs: int | None
) -> _Nodes:
    def grow(index: int) -> _Nodes:
        trees = grower.grow(index, max_depth)
        return _nodes_of(trees, grower.prepared.inputs_of(index), held_out.inputs_of(index))

    by_member = in_threads(grow, range(member_count), n_jobs)
    offset = 0  # Each member has numbered its nodes from zero.
    for nodes in by_member:
        for indices in (nodes.parents, nodes.training_leaves, nodes.held_out_leaves):
            indices += offset
        offset += len(nodes.parents)
    return _Nodes(*map(np.concatenate, zip(*by_member, strict=True)))


def _nodes_of(member: ScoredTrees, training_X: Floats, held_out_X: Floats) -> _Nodes:
    parents, depths, values, held_out_leaves = [], [], [], []
    training_leaves = np.empty(len(training_X), dtype=np.int32)
    offset = 0  # The number of nodes in the earlier trees.
    for estimator, scored_rows in zip(member.trees, member.scored_rows, strict=True):
        tree = estimator.tree_
        # A leaf's children are numbered -1, so they index a spare last entry, which is dropped.
        parent_of = np.zeros(tree.node_count + 1, dtype=np.int32)
        node_indices = offset + np.arange(tree.node_count)
        parent_of[tree.children_left] = parent_of[tree.children_right] = node_indices
        parents.append(parent_of[:-1])
        depths.append(tree.compute_node_depths() - 1)
        values.append(tree.value.ravel())
        scored_X = training_X if len(scored_rows) == len(training_X) else training_X[scored_rows]
        training_leaves[scored_rows] = offset + tree.apply(scored_X)
        held_out_leaves.append(offset + tree.apply(held_out_X))
        offset += tree.node_count
    return _Nodes(
        np.concatenate(parents),
        np.concatenate(depths).astype(np.int16),
        np.concatenate(values),
        training_leaves[None, None],
        np.array([held_out_leaves], dtype=np.int32),
    )
