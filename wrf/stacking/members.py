"""Which members a stack has, and how each is fitted."""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.data.splits import sample_rows
from wrf.data.target_scale import TargetScale, likeliest_power
from wrf.forest.ridge import fit_line
from wrf.stacking.evidence import Prior
from wrf.stacking.forest import fit_forest
from wrf.stacking.process import fit_process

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
