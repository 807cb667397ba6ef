"""Bagging and boosting of any learner. Unlike scikit-learn's, they draw whole groups."""

from functools import partial

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.learners.learner import Method, Predict, Rows

MEMBERS = 10


def bag(method: Method, rows: Rows, rng: np.random.Generator, members: int = MEMBERS) -> Predict:
    """The mean of members fitted to bootstrap samples."""
    equal = np.ones(rows.groups.max() + 1)
    fitted = [method(rows.take(_draw(rows.groups, equal, rng)), rng) for _ in range(members)]
    return partial(_mean, fitted)


def boost(method: Method, rows: Rows, rng: np.random.Generator) -> Predict:
    """AdaBoost.R2 (Drucker 1997): each member draws more of the groups that the last got wrong."""
    sizes = np.bincount(rows.groups)
    chances = np.ones(len(sizes))
    members: list[Predict] = []
    votes = []
    for _ in range(MEMBERS):
        member = method(rows.take(_draw(rows.groups, chances, rng)), rng)
        errors = np.bincount(rows.groups, np.abs(member(rows.X) - rows.y)) / sizes
        if errors.max() == 0:
            return member
        losses = errors / errors.max()
        loss = np.average(losses, weights=chances)
        if loss >= 0.5:
            continue
        beta = loss / (1 - loss)
        members.append(member)
        votes.append(-np.log(beta))
        chances *= beta ** (1 - losses)
    return partial(_weighted_median, members, np.array(votes)) if members else member


def _draw(groups: Ints, chances: Floats, rng: np.random.Generator) -> Ints:
    counts = rng.multinomial(len(chances), chances / chances.sum())
    return np.repeat(np.arange(len(groups)), counts[groups])


def _mean(members: list[Predict], X: Floats) -> Floats:
    return sum((member(X) for member in members), np.zeros(len(X))) / len(members)


def _weighted_median(members: list[Predict], votes: Floats, X: Floats) -> Floats:
    each = np.array([member(X) for member in members])
    order = each.argsort(axis=0)
    middle = (votes[order].cumsum(axis=0) >= votes.sum() / 2).argmax(axis=0)
    rows = np.arange(len(X))
    return each[order[middle, rows], rows]
