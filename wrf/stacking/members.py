"""The members of the stack: which there are, how each is fitted, and how they are blended.

A learner is one fitted model. A member is the sum of one or two learners, in the target's unit.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from wrf.data.scales import TargetScale, likeliest_power
from wrf.data.splits import k_folds, sample_rows
from wrf.forest.out_of_group import Ridge, Round, fit_ridge, grow_round, round_size
from wrf.forest.trees import Trees, as_tree_input
from wrf.parallel import in_threads
from wrf.stacking.gaussian_process import Prior, Process, fit_process
from wrf.typing import Floats, Ints
from wrf.weights import exact_weights

_RANDOM_SPLITS: dict[str, Any] = {"leaf": 1, "splitter": "random"}
_FORESTS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "random forest": (None, {"leaf": 2, "max_features": 0.5}),
    "extra trees": (None, _RANDOM_SPLITS),
    "extra trees, twice": ("extra trees", _RANDOM_SPLITS),
    "line + extra trees": ("line", _RANDOM_SPLITS),
    "process + forest": ("process", {"leaf": 5, "max_features": 0.34}),
}
"""Name → the learner whose out-of-bag residuals the forest is grown on, and the trees' settings."""
_TREES = 48
_MOST_ROWS = 15_000  # A tree of a larger table sees a sample.
_ROWS_FOR_THE_POWER = 300
_LINE_PENALTIES = (1.0, 10.0, 100.0, 1000.0)
_TREND_PENALTY = 0.1
_PROCESS_PRIOR_WEIGHT = 6.0
_BLEND_FOLDS = 5


@dataclass(frozen=True)
class Forest:
    """Equally weighted trees."""

    trees: Trees

    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        return self.trees.predict(X, np.full(len(self.trees), 1 / len(self.trees)), n_jobs)[:, None]


Learner = Forest | Ridge | Process
"""Each predicts rows × outputs. Only the process has more than one output."""


@dataclass(frozen=True)
class Member:
    """The sum of one output of some learners, on one scale of the target."""

    learners: list[str]
    output: int
    scale: TargetScale
    prior_weight: float = 1.0
    """The blend is shrunk towards weights in proportion to this."""

    def total(self, outputs: dict[str, Floats]) -> Floats:
        return np.sum([outputs[name][:, self.output] for name in self.learners], axis=0)

    def predict(self, outputs: dict[str, Floats]) -> Floats:
        return self.scale.undo(self.total(outputs))


def fit_members(
    X: Floats,
    y: Floats,
    groups: Ints,
    weights: Floats,
    sources: Ints,
    trends: dict[str, Ints],
    seed: int,
    n_jobs: int | None,
) -> tuple[dict[str, Member], dict[str, Learner], dict[str, Floats]]:
    """The members, their learners, and each learner's out-of-bag outputs, all by name.

    `weights` are the rows', `sources` gives each column's input, and `trends` each law's columns.
    """
    members: dict[str, Member] = {}
    fits: dict[str, tuple[Learner, Floats]] = {}
    log, every_column = TargetScale.fit(y, 0.0), np.arange(X.shape[1])
    in_trend = np.zeros(X.shape[1], dtype=bool)
    for name, columns in trends.items():
        in_trend[columns] = True
        penalty = [np.full(len(columns), _TREND_PENALTY)]
        fits[f"trend {name}"] = fit_ridge(X, log.apply(y), groups, weights, columns, penalty, seed)
        members[name] = Member([f"trend {name}"], 0, log)

    prior = Prior.fit(X, sources, list(trends.values()))
    power = _choose_power(X, y, groups, prior, seed)
    # The likeliest power suits the small values, but squared error asks for one nearer to 1.
    scale, milder = TargetScale.fit(y, power), TargetScale.fit(y, (power + 1) / 2)
    Y = np.column_stack([scale.apply(y), milder.apply(y)])
    fits["process"] = fit_process(X, Y, groups, weights, prior, seed, n_jobs)
    members["process"] = Member(["process"], 0, scale, _PROCESS_PRIOR_WEIGHT)
    members["process, milder scale"] = Member(["process"], 1, milder, _PROCESS_PRIOR_WEIGHT)

    penalties = [np.where(in_trend, 1.0, each) for each in _LINE_PENALTIES]
    fits["line"] = fit_ridge(X, Y[:, 0], groups, weights, every_column, penalties, seed)
    for index, (name, (base, settings)) in enumerate(_FORESTS.items()):
        residuals = Y[:, 0] - fits[base][1][:, 0] if base else Y[:, 0]
        fits[name] = fit_forest(X, residuals, groups, weights, seed + index, n_jobs, **settings)
        members[name] = Member([base, name] if base else [name], 0, scale)
    learners = {name: learner for name, (learner, _) in fits.items()}
    return members, learners, {name: out_of_bag for name, (_, out_of_bag) in fits.items()}


def fit_forest(
    X: Floats,
    y: Floats,
    groups: Ints,
    weights: Floats,
    seed: int,
    n_jobs: int | None,
    **settings: Any,
) -> tuple[Forest, Floats]:
    """The forest, and each row's mean prediction by the trees that did not see its group."""
    rows = as_tree_input(X)

    def grow(round_seed: int) -> tuple[Round, Floats]:
        grown = grow_round(rows, y, groups, weights, round_seed, _MOST_ROWS, **settings)
        return grown, grown.training_predictions(rows)

    seeds = np.random.default_rng(seed).integers(2**31, size=_TREES // round_size(groups)).tolist()
    rounds, predictions = zip(*in_threads(grow, seeds, n_jobs), strict=True)
    forest = Forest(Trees([tree for each in rounds for tree in each.trees]))
    return forest, np.mean(predictions, axis=0)[:, None]


def _choose_power(X: Floats, y: Floats, groups: Ints, prior: Prior, seed: int) -> float:
    """The Box–Cox power under which the target is likeliest, given the prior's kernel."""
    rows = sample_rows(groups, _ROWS_FOR_THE_POWER, seed)
    kernel = replace(prior.kernel(prior.mean), group=0.0, noise=0.0)
    surface, features = kernel.between(X[rows], X[rows]), prior.curves.features(X[rows])
    return likeliest_power(y[rows], kernel.covariance(surface, features, groups[rows]))


@dataclass(frozen=True)
class Blend:
    """The members, with the weights that give the least squared out-of-bag error."""

    members: list[Member]
    weights: Floats

    @classmethod
    def fit(
        cls,
        members: list[Member],
        outputs: dict[str, Floats],
        y: Floats,
        groups: Ints,
        row_weights: Floats,
    ) -> Self:
        members = [
            replace(member, scale=member.scale.unbiased(y, member.total(outputs), row_weights))
            for member in members
        ]
        each = np.column_stack([member.predict(outputs) for member in members])
        errors = (each - y[:, None]) * np.sqrt(row_weights / row_weights.mean())[:, None]
        power = members[-1].scale.power
        if power is not None and y.max() > 0:
            # Where scatter grows with the target, a few large rows would decide the weights.
            level = np.maximum(each.mean(axis=1), np.quantile(y[y > 0], 0.1))
            errors /= level[:, None] ** ((1 - power) / 2)
        gram = errors.T @ errors / len(y)
        prior = np.array([member.prior_weight for member in members])
        # On the simplex, this matrix takes weights to their departure from the prior weights.
        departure = np.eye(len(members)) - prior[:, None] / prior.sum()
        ridge = gram.diagonal().min() / np.sqrt(len(np.unique(groups)))
        return cls(members, exact_weights(gram + ridge * departure.T @ departure, 0.0))

    @property
    def learners(self) -> set[str]:
        """The names of the learners that are needed by a member with any weight."""
        return {name for i in np.flatnonzero(self.weights) for name in self.members[i].learners}

    def predict(self, outputs: dict[str, Floats]) -> Floats:
        used = np.flatnonzero(self.weights)
        return np.sum([self.weights[i] * self.members[i].predict(outputs) for i in used], axis=0)


def blend_out_of_group(
    members: list[Member],
    outputs: dict[str, Floats],
    y: Floats,
    groups: Ints,
    row_weights: Floats,
    seed: int,
) -> Floats:
    """Each row's blended prediction, with weights learned on other groups."""
    prediction = np.empty(len(y))
    for kept, held in k_folds(groups, min(_BLEND_FOLDS, groups.max() + 1), seed):
        blend = Blend.fit(members, _take(outputs, kept), y[kept], groups[kept], row_weights[kept])
        prediction[held] = blend.predict(_take(outputs, held))
    return prediction


def _take(outputs: dict[str, Floats], rows: Ints) -> dict[str, Floats]:
    return {name: values[rows] for name, values in outputs.items()}
