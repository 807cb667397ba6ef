"""Weighting the members on their out-of-bag predictions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.data.splits import k_folds
from wrf.stacking.members import Member
from wrf.weights.simplex import minimise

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
