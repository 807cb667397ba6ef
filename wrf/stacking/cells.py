"""Cutting a large table into neighbourhoods, so that a cubic cost becomes a linear one."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.data.splits import positions_by_label


@dataclass(frozen=True)
class Cells:
    """A complete binary tree of cuts, stored level by level."""

    normals: Floats
    offsets: Floats

    @classmethod
    def fit(cls, X: Floats, most: int) -> Self:
        """Halve the rows across their longest direction, until there are about `most` in a cell."""
        count = 2 ** max(0, int(np.ceil(np.log2(len(X) / most))))
        normals, offsets = np.zeros((count - 1, X.shape[1])), np.zeros(count - 1)
        waiting = [X]
        for node in range(count - 1):
            rows = waiting.pop(0)
            if len(rows):
                centred = rows - rows.mean(axis=0)
                normals[node] = np.linalg.eigh(centred.T @ centred)[1][:, -1]
                offsets[node] = _middle_gap(rows @ normals[node])
            beyond = rows @ normals[node] > offsets[node]
            waiting += [rows[~beyond], rows[beyond]]
        return cls(normals, offsets)

    def __len__(self) -> int:
        return len(self.offsets) + 1

    def sort(self, X: Floats) -> list[Ints]:
        """The positions of the rows in each cell."""
        nodes = np.zeros(len(X), dtype=int)
        for _ in range(len(self.offsets).bit_length()):
            beyond = np.einsum("ij,ij->i", X, self.normals[nodes]) > self.offsets[nodes]
            nodes = 2 * nodes + 1 + beyond
        return positions_by_label(nodes - len(self.offsets), len(self))


def _middle_gap(values: Floats) -> float:
    """A cut near the median that no value lies on, so that rounding cannot move one across it."""
    ordered = np.sort(values)
    gaps = np.flatnonzero(np.diff(ordered) > 1e-9)
    if not len(gaps):
        return np.inf
    gap = gaps[np.abs(gaps + 1 - len(values) / 2).argmin()]
    return float(ordered[gap : gap + 2].mean())
