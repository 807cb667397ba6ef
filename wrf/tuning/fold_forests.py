"""One forest for each fold, from which every smaller or shallower forest can be scored.

The first `n` members of a forest are a forest of `n`, and a tree cut at depth `d` is a tree of
depth `d`. So we grow once and keep the Gram matrix of the residuals at each depth, and a trial
grows nothing. This is what makes tuning fast.

A member is one tree of a published forest, or three trees of a mixed forest.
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

Rows = PublishedRows | MixedRows

_ROWS_IN_A_CHUNK = 384
_CHUNKS_AT_ONCE = 8  # This bounds the memory.


class FoldForest(NamedTuple):
    """A fold's Gram matrices, each depths × members × members."""

    training: Floats
    """On the training rows, in standard deviations of their target."""
    held_out: Floats
    """On the held-out rows, in the target's unit."""

    def gram(self, trees: int, depth: int) -> Floats:
        """The Gram matrix from which the weights of a forest of this size are found."""
        return self.training[min(depth, len(self.training)) - 1, :trees, :trees]

    def error(self, depth: int, tree_weights: Floats) -> float:
        """The RMSE on the held-out rows, of the first members with these weights."""
        trees, level = len(tree_weights), min(depth, len(self.held_out)) - 1
        return weighted_rmse(self.held_out[level, :trees, :trees], tree_weights)


def grow_fold(
    grower: Grower, held_out: TrainingRows, member_count: int, depth: int, n_jobs: int | None
) -> FoldForest:
    """Grow the largest forest of a fold, and reduce it to its Gram matrices."""
    prepared = grower.prepare(held_out.X)
    threads = n_jobs if len(grower.rows) >= ROWS_WORTH_THREADS else 1
    nodes = _grow_nodes(grower, prepared, member_count, depth, threads)
    deepest = max(int(nodes.depths.max()), 1)

    def grams(rows: Rows, leaves: Ints, y: Floats, unit: float) -> Floats:
        """The Gram matrix of the members' residuals at each depth, with `y` counted in `unit`s."""

        def chunk_sums(chunk: Ints) -> Floats:
            sums, measured = np.empty((deepest, member_count, member_count)), y[chunk]
            for level, outputs in nodes.outputs_by_depth(leaves.take(chunk, axis=2), deepest):
                residuals = rows.predictions(outputs, chunk)
                residuals -= measured
                np.matmul(residuals, residuals.T, out=sums[level - 1])
            return sums

        # Rows that are close in one tree tend to be close in all, so chunks of them keep their
        # nodes in the processor's cache.
        neighbours = leaves[0, 0].argsort(kind="stable")
        chunks = np.array_split(neighbours, math.ceil(len(y) / _ROWS_IN_A_CHUNK))
        total = np.zeros((deepest, member_count, member_count))
        for start in range(0, len(chunks), _CHUNKS_AT_ONCE):
            for sums in in_threads(chunk_sums, chunks[start : start + _CHUNKS_AT_ONCE], n_jobs):
                total += sums
        return total / (len(y) * unit**2)

    return FoldForest(
        grams(grower.prepared, nodes.training_leaves, grower.rows.y, target_sd(grower.rows.y)),
        grams(prepared, nodes.held_out_leaves, held_out.y, 1),
    )


def cut_predictions(
    grower: Grower, X: Floats, member_count: int, depth: int, cut_depth: int
) -> Floats:
    """Rows × members: the trees of `grow_fold`, grown again and cut at `cut_depth`."""
    rows = grower.prepare(X)
    nodes = _grow_nodes(grower, rows, member_count, depth, 1)
    levels = nodes.outputs_by_depth(nodes.held_out_leaves, depth)
    outputs = next(values for level, values in levels if level <= cut_depth)
    return rows.predictions(outputs, np.arange(len(X))).T


class _Nodes(NamedTuple):
    """The nodes of many trees in one list, and the leaves that rows end in."""

    parents: Ints
    depths: Ints
    values: Floats
    training_leaves: Ints
    """Members × 1 × training rows: the leaf in the one tree that is scored on the row."""
    held_out_leaves: Ints
    """Members × their trees × held-out rows."""

    def outputs_by_depth(self, leaves: Ints, deepest: int) -> Iterator[tuple[int, Floats]]:
        """Each depth from the deepest up, with the mean of each member's trees when cut there."""
        nodes = leaves.astype(np.intp)
        leaf_depths = self.depths.take(nodes)
        for depth in range(deepest, 0, -1):
            values = self.values.take(nodes)
            yield depth, values[:, 0] if values.shape[1] == 1 else values.mean(axis=1)
            np.copyto(nodes, self.parents.take(nodes), where=leaf_depths >= depth)


def _grow_nodes(
    grower: Grower, held_out: Rows, member_count: int, depth: int, n_jobs: int | None
) -> _Nodes:
    def grow(member: int) -> _Nodes:
        grown = grower.grow(member, depth)
        return _nodes_of(grown, grower.prepared.inputs_of(member), held_out.inputs_of(member))

    by_member = in_threads(grow, range(member_count), n_jobs)
    offset = 0  # Each member has numbered its nodes from zero.
    for each in by_member:
        for indices in (each.parents, each.training_leaves, each.held_out_leaves):
            indices += offset
        offset += len(each.parents)
    return _Nodes(*map(np.concatenate, zip(*by_member, strict=True)))


def _nodes_of(member: ScoredTrees, training: Floats, held_out: Floats) -> _Nodes:
    parents, depths, values, held_out_leaves = [], [], [], []
    training_leaves, offset = np.empty(len(training), dtype=np.int32), 0
    for estimator, scored in zip(member.trees, member.scored_rows, strict=True):
        tree = estimator.tree_
        # A leaf's children are numbered -1, so they index a spare last entry, which is dropped.
        parent_of = np.zeros(tree.node_count + 1, dtype=np.int32)
        numbers = offset + np.arange(tree.node_count)
        parent_of[tree.children_left] = parent_of[tree.children_right] = numbers
        parents.append(parent_of[:-1])
        depths.append(tree.compute_node_depths() - 1)
        values.append(tree.value.ravel())
        rows = training if len(scored) == len(training) else training[scored]
        training_leaves[scored] = offset + tree.apply(rows)
        held_out_leaves.append(offset + tree.apply(held_out))
        offset += tree.node_count
    return _Nodes(
        np.concatenate(parents),
        np.concatenate(depths).astype(np.int16),
        np.concatenate(values),
        training_leaves[None, None],
        np.array([held_out_leaves], dtype=np.int32),
    )
