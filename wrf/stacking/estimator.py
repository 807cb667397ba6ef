"""The scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from wrf.arrays import Floats
from wrf.encoding import EncodingEstimator
from wrf.simplex import minimise
from wrf.splits import number_groups
from wrf.trees import Trees, as_tree_input, bootstrap, grow


class StackedForestRegressor(RegressorMixin, EncodingEstimator):
    """Stages of extra trees, weighted on their out-of-bag predictions."""

    def __init__(
        self,
        random_state: Any = None,
        n_jobs: int | None = None,
        *,
        trends: dict[str, list[dict[str, float]]] | None = None,
    ) -> None:
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.trends = trends

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        matrix, y = self._encode_training(X, y)
        groups = number_groups(groups, len(y))
        rows, random = as_tree_input(matrix), check_random_state(self.random_state)
        self.stages_, members = [], [np.zeros(len(y))]
        for _ in range(3):
            seeds, left = random.randint(2**31 - 1, size=40), y - members[-1]
            counts = np.array([bootstrap(seed, groups) for seed in seeds])
            trees = Trees(
                [
                    grow(rows, left, c, s, splitter="random")
                    for c, s in zip(counts, seeds, strict=True)
                ]
            )
            out = counts.T == 0
            step = (trees.predict_each(rows) * out).sum(1) / np.maximum(out.sum(1), 1)
            self.stages_.append(trees)
            members.append(members[-1] + step)
        each = np.column_stack(members[1:])
        errors = each - y[:, None]
        self.weights_ = minimise(errors.T @ errors / len(y), 0.01)
        self.member_names_ = ["forest 1", "forest 2", "forest 3"]
        self.oob_prediction_ = each @ self.weights_
        self.floor_ = float(y.min()) if self.trends else -np.inf
        self.oob_prediction_ = np.maximum(self.oob_prediction_, self.floor_)
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        matrix = self._encode(X)
        steps = np.column_stack([trees.predict_each(matrix).mean(1) for trees in self.stages_])
        return np.maximum(steps.cumsum(1) @ self.weights_, self.floor_)
