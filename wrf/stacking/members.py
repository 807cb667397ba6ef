"""Which members a stack has, and how each is fitted."""

from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from wrf.data.scales import TargetScale, likeliest_power
from wrf.data.splits import k_folds, sample_rows
from wrf.forest.rounds import Round, fit_line, grow_round, round_size
from wrf.forest.trees import Trees, as_tree_input
from wrf.parallel import in_threads
from wrf.stacking.gaussian_process import Prior, fit_process
from wrf.typing import Floats, Ints
from wrf.weights import minimise

# JOINED forest: Forests in which every group is left out of the same number of trees.

_TREES = 48
_MOST_ROWS = 15_000


@dataclass(frozen=True)
class Forest:
    trees: Trees

    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        return self.trees.predict(X, np.full(len(self.trees), 1 / len(self.trees)), n_jobs)[:, None]


def fit_forest(
    X: Floats,
    y: Floats,
    groups: Ints,
    counts: Floats,
    seed: int,
    n_jobs: int | None,
    leaf: int,
    **settings: Any,
) -> tuple[Forest, Floats]:
    """The forest, and each row's mean prediction by the trees that did not see its group."""
    rows = as_tree_input(X)

    def grow(round_seed: int) -> tuple[Round, Floats]:
        grown = grow_round(rows, y, groups, counts, round_seed, _MOST_ROWS, leaf, **settings)
        return grown, grown.training_predictions(rows)

    seeds = np.random.default_rng(seed).integers(2**31, size=_TREES // round_size(groups)).tolist()
    rounds, predictions = zip(*in_threads(grow, seeds, n_jobs), strict=True)
    forest = Forest(Trees([tree for each in rounds for tree in each.trees]))
    return forest, np.mean(predictions, axis=0)[:, None]


# JOINED members: Which members a stack has, and how each is fitted.

_ROWS_FOR_THE_POWER = 300
_PENALTIES = (1.0, 10.0, 100.0, 1000.0)
_TREND_PENALTY = 0.1

_RANDOM: dict[str, Any] = {"leaf": 1, "splitter": "random"}
_FORESTS: dict[str, tuple[str | None, dict[str, Any]]] = {
    "random forest": (None, {"leaf": 2, "max_features": 0.5}),
    "extra trees": (None, _RANDOM),
    "extra trees, twice": ("extra trees", _RANDOM),
    "line + extra trees": ("line", _RANDOM),
    "process + forest": ("process", {"leaf": 5, "max_features": 0.34}),
}
"""Name → the learner whose out-of-bag residuals the forest is grown on, and its settings."""
_PROCESS_FAVOUR = 6.0


class Component(Protocol):
    def predict(self, X: Floats, n_jobs: int | None) -> Floats:
        """Rows × outputs."""


@dataclass(frozen=True)
class Member:
    """A sum of learners on one scale of the target."""

    learners: list[str]
    output: int
    scale: TargetScale
    favour: float = 1.0
    """Its share, relative to the others', of the weights that the data must argue against."""

    def total(self, outputs: dict[str, Floats]) -> Floats:
        return np.sum([outputs[name][:, self.output] for name in self.learners], axis=0)

    def predict(self, outputs: dict[str, Floats]) -> Floats:
        return self.scale.undo(self.total(outputs))


@dataclass(frozen=True)
class Fitted:
    members: dict[str, Member]
    learners: dict[str, Component]
    out_of_bag: dict[str, Floats]
    """Each learner's outputs for the training rows, each row without its group."""

    def add(self, name: str, fit: tuple[Component, Floats]) -> None:
        self.learners[name], self.out_of_bag[name] = fit


def fit_members(
    X: Floats,
    y: Floats,
    groups: Ints,
    counts: Floats,
    sources: Ints,
    trends: dict[str, Ints],
    seed: int,
    n_jobs: int | None,
) -> Fitted:
    """`counts` gives rows' weights, `sources` columns' inputs, `trends` each law's columns."""
    fitted = Fitted({}, {}, {})
    log, every_column = TargetScale.fit(y, 0.0), np.arange(X.shape[1])
    in_trend = np.zeros(X.shape[1], dtype=bool)
    for name, columns in trends.items():
        in_trend[columns] = True
        penalties = [np.full(len(columns), _TREND_PENALTY)]
        line = fit_line(X, log.apply(y), groups, counts, columns, penalties, seed)
        fitted.add(f"trend {name}", line)
        fitted.members[name] = Member([f"trend {name}"], 0, log)

    prior = Prior.fit(X, sources, list(trends.values()))
    power = _choose_power(X, y, groups, prior, seed)
    # The likeliest scale serves the small values; squared error asks for one nearer the unit.
    scale, milder = TargetScale.fit(y, power), TargetScale.fit(y, (power + 1) / 2)
    Y = np.column_stack([scale.apply(y), milder.apply(y)])
    fitted.add("process", fit_process(X, Y, groups, counts, prior, seed, n_jobs))
    fitted.members["process"] = Member(["process"], 0, scale, _PROCESS_FAVOUR)
    fitted.members["process, milder scale"] = Member(["process"], 1, milder, _PROCESS_FAVOUR)

    penalties = [np.where(in_trend, 1.0, penalty) for penalty in _PENALTIES]
    fitted.add("line", fit_line(X, Y[:, 0], groups, counts, every_column, penalties, seed))
    for index, (name, (base, settings)) in enumerate(_FORESTS.items()):
        left = Y[:, 0] - fitted.out_of_bag[base][:, 0] if base else Y[:, 0]
        fitted.add(name, fit_forest(X, left, groups, counts, seed + index, n_jobs, **settings))
        fitted.members[name] = Member([base, name] if base else [name], 0, scale)
    return fitted


def _choose_power(X: Floats, y: Floats, groups: Ints, prior: Prior, seed: int) -> float:
    rows = sample_rows(groups, _ROWS_FOR_THE_POWER, seed)
    kernel = replace(prior.kernel(prior.mean), group=0.0, noise=0.0)
    surface, features = kernel.between(X[rows], X[rows]), prior.curves.features(X[rows])
    return likeliest_power(y[rows], kernel.of_readings(surface, features, groups[rows]))


# JOINED blend: Weighting the members on their out-of-bag predictions.

_FOLDS = 5
_SHRINKAGE = 1.0
"""The pull towards the favoured weights: the best member's squared error, over √groups."""


@dataclass(frozen=True)
class Blend:
    members: list[Member]
    weights: Floats

    @classmethod
    def fit(
        cls,
        members: list[Member],
        outputs: dict[str, Floats],
        y: Floats,
        groups: Ints,
        counts: Floats,
    ) -> Self:
        members = [
            replace(member, scale=member.scale.unbiased(y, member.total(outputs), counts))
            for member in members
        ]
        each = np.column_stack([member.predict(outputs) for member in members])
        errors = (each - y[:, None]) * np.sqrt(counts / counts.mean())[:, None]
        power = members[-1].scale.power
        if power is not None and y.max() > 0:
            # Where scatter grows with the target, a few large rows would decide the weights.
            level = np.maximum(each.mean(axis=1), np.quantile(y[y > 0], 0.1))
            errors /= level[:, None] ** ((1 - power) / 2)
        gram = errors.T @ errors / len(y)
        favour = np.array([member.favour for member in members])
        # On the simplex, this matrix takes weights to their departure from the favoured ones.
        departure = np.eye(len(members)) - favour[:, None] / favour.sum()
        ridge = _SHRINKAGE * gram.diagonal().min() / np.sqrt(len(np.unique(groups)))
        return cls(members, minimise(gram + ridge * departure.T @ departure, 0.0))

    @property
    def learners(self) -> set[str]:
        """Those that some member of any weight needs."""
        return {name for i in np.flatnonzero(self.weights) for name in self.members[i].learners}

    def predict(self, outputs: dict[str, Floats]) -> Floats:
        used = np.flatnonzero(self.weights)
        return np.sum([self.weights[i] * self.members[i].predict(outputs) for i in used], axis=0)


def blend_out_of_group(
    members: list[Member],
    outputs: dict[str, Floats],
    y: Floats,
    groups: Ints,
    counts: Floats,
    seed: int,
) -> Floats:
    """Each row's blended prediction, with weights learned on other groups."""
    prediction = np.empty(len(y))
    for kept, held in k_folds(groups, min(_FOLDS, groups.max() + 1), seed):
        blend = Blend.fit(members, _take(outputs, kept), y[kept], groups[kept], counts[kept])
        prediction[held] = blend.predict(_take(outputs, held))
    return prediction


def _take(outputs: dict[str, Floats], rows: Ints) -> dict[str, Floats]:
    return {name: values[rows] for name, values in outputs.items()}
