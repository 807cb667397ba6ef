"""Tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt 1997), for a numeric target.

The target and the numeric inputs are binned. Each input depends on the target and on at most one
other input, its parent. A code is the index of a row's category: its bin, or its text's level.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.special import softmax, xlogy

from wrf.errors import InputError
from wrf.learners.learner import Categories, Learner, Rows, bin_edges, categorise
from wrf.typing import Floats, Ints

_MIN_BINS = 3
_MAX_BINS = 10
_PRIOR_ROWS = 5
"""Each table of probabilities is smoothed towards a coarser one, which counts as this many rows."""


@dataclass(frozen=True)
class BayesianNetwork:
    inputs: list[Categories]
    """For each input, its bins or levels."""
    parents: Ints
    """For each input, the input that it depends on. The root is its own parent."""
    log_tables: list[Floats]
    """For each input, log probabilities as parent's category × input's category × target's bin."""
    log_prior: Floats
    """For each bin of the target, the log of its share of the rows."""
    bin_means: Floats
    """For each bin of the target, the mean target of its rows."""

    def __call__(self, X: Floats) -> Floats:
        """The posterior mean."""
        codes = [categories.of(X) for categories in self.inputs]
        log_joint = np.tile(self.log_prior, (len(X), 1))
        for input_codes, parent, table in zip(codes, self.parents, self.log_tables, strict=True):
            log_joint += table[codes[parent], input_codes]
        return softmax(log_joint, axis=1) @ self.bin_means


def fit_bayesian_network(rows: Rows, rng: np.random.Generator) -> BayesianNetwork:
    # A probability table has bins³ cells, so the cube root gives about one row for each cell.
    bin_count = int(np.clip(round(len(rows.y) ** (1 / 3)), _MIN_BINS, _MAX_BINS))
    inputs = categorise(rows, bin_count)
    codes = [categories.of(rows.X) for categories in inputs]
    target_codes = np.searchsorted(bin_edges(rows.y, bin_count), rows.y)
    rows_per_bin = np.bincount(target_codes)

    def joint_counts(first: int, second: int) -> Ints:
        """Row counts by the category of input `first`, of input `second`, and of the target."""
        shape = (inputs[first].count, inputs[second].count, len(rows_per_bin))
        cells = np.ravel_multi_index((codes[first], codes[second], target_codes), shape)
        return np.bincount(cells, minlength=np.prod(shape)).reshape(shape)

    information = np.zeros((len(inputs), len(inputs)))
    for first, second in combinations(range(len(inputs)), 2):
        information[first, second] = _conditional_information(joint_counts(first, second))
    parents = _maximum_spanning_tree(information + information.T)
    log_tables = [
        _log_table(joint_counts(parent, child), is_root=parent == child)
        for child, parent in enumerate(parents)
    ]
    bin_means = np.bincount(target_codes, rows.y) / rows_per_bin
    log_prior = np.log(rows_per_bin / rows_per_bin.sum())
    return BayesianNetwork(inputs, parents, log_tables, log_prior, bin_means)


def parents_of(model: Learner) -> dict[str, str | None]:
    """For each input, the other input that it depends on. The first input depends on none.

    `model` is a fitted `LEARNERS["bayesian_network"]`.

    >>> import pandas as pd
    >>> from wrf.learners import LEARNERS
    >>> table = pd.DataFrame({"depth": range(30), "charge": range(10, 40)})
    >>> parents_of(LEARNERS["bayesian_network"](0).fit(table, table["charge"] ** 2))
    {'depth': None, 'charge': 'depth'}
    """
    network = getattr(model, "predictor_", None)
    if not isinstance(network, BayesianNetwork):
        raise InputError("Only a fitted `bayesian_network` has a tree of dependence.")
    names = model.input_names_
    return {
        names[child]: None if parent == child else names[parent]
        for child, parent in enumerate(network.parents)
    }


def _conditional_information(counts: Ints) -> float:
    """The mutual information of two inputs given the target, times the number of rows."""

    def sum_n_log_n(table: Ints) -> float:
        return float(xlogy(table, table).sum())

    joint, by_target = sum_n_log_n(counts), sum_n_log_n(counts.sum(axis=(0, 1)))
    return joint + by_target - sum_n_log_n(counts.sum(axis=0)) - sum_n_log_n(counts.sum(axis=1))


def _maximum_spanning_tree(information: Floats) -> Ints:
    """Each input's parent, by Prim's algorithm. The first input is the root."""
    parents = np.zeros(len(information), dtype=int)
    is_in_tree = np.arange(len(information)) == 0
    while not is_in_tree.all():
        links = np.where(np.outer(is_in_tree, ~is_in_tree), information, -np.inf)
        parent, child = np.unravel_index(links.argmax(), links.shape)
        parents[child], is_in_tree[child] = parent, True
    return parents


def _log_table(counts: Ints, is_root: bool) -> Floats:
    """The log probability of each category, given the parent's category and the target's bin."""
    counts_by_target = counts.sum(axis=0)
    # One is added to each count, so that a category with no training rows remains possible.
    marginal_counts = counts_by_target.sum(axis=1, keepdims=True) + 1
    given_target = _smoothed(counts_by_target, marginal_counts / marginal_counts.sum())
    if is_root:
        return np.log(np.broadcast_to(given_target, counts.shape))
    return np.log(_smoothed(counts, given_target))


def _smoothed(counts: Ints, prior: Floats) -> Floats:
    """Probabilities along the second-last axis of `counts`, shrunk towards those of `prior`."""
    return (counts + _PRIOR_ROWS * prior) / (counts.sum(axis=-2, keepdims=True) + _PRIOR_ROWS)
