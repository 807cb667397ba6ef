"""Models fitted on the training rows, with their scores."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from studies.training.candidates import Candidates, fitted
from studies.training.plan import Plan
from wrf import weights
from wrf.data.arrays import Floats
from wrf.metrics import score
from wrf.tuning.storage import Store
from wrf.tuning.weight_search import search_weights

DESCRIPTIONS = {
    "uniform": "The tuned forest with equal weights: an ordinary random forest.",
    "r2": "The tuned forest, each tree weighted by its R² on the training rows.",
    "rmse": "The tuned forest, each tree weighted by 1/RMSE on the training rows.",
    "gwo": "The tuned forest, with weights searched by the grey wolf optimiser.",
    "woa": "The tuned forest, with weights searched by the whale optimisation algorithm.",
    "tsa": "The tuned forest, with weights searched by the tunicate swarm algorithm.",
    "exact": "The tuned forest, with the weights at the true minimum of the swarms' fitness.",
    "stacked": "The field's trend, forests and smoothers, weighted on rows they had not seen.",
    "site_law": "The scaled-distance law, fitted in logs to distance and charge.",
    "site_model": "The site law, with terms for the blast, the place, time and the design.",
}


@dataclass(frozen=True)
class Scored:
    description: str
    model: Any
    cv_errors: Floats
    predicted: Floats
    """For every row of the records, in their order."""
    train: dict[str, float]
    test: dict[str, float]
    params: dict[str, Any] = field(default_factory=dict)
    convergence: Floats | None = None
    """A weighting's best fitness after each generation; a rule has one."""

    @property
    def cv_rmse(self) -> float:
        return float(self.cv_errors.mean())

    @property
    def weights(self) -> pd.Series:
        """Of its trees or members. A single model has all the weight."""
        shares = getattr(self.model, "weights_", [1.0])
        names = getattr(self.model, "member_names_", range(1, len(shares) + 1))
        return pd.Series(shares, index=list(names))


def scored(plan: Plan, description: str, model: Any, cv_errors: Floats, **details: Any) -> Scored:
    predicted, y = model.predict(plan.measured.X), plan.measured.y
    train, test = (score(y[rows], predicted[rows]) for rows in plan.split)
    return Scored(description, model, cv_errors, predicted, train, test, **details)


def score_rival(plan: Plan, candidates: Candidates, name: str) -> Scored:
    model = fitted(candidates.rivals[name], plan.train)
    return scored(plan, DESCRIPTIONS.get(name, name), model, candidates.cv_errors(name))


def score_weighting(
    plan: Plan,
    candidates: Candidates,
    method: str,
    store: Store,
    revision: str,
    swarm_size: int = weights.SWARM_SIZE,
) -> Scored:
    gram, gamma = candidates.gram, candidates.best_params["gamma"]
    params = {**candidates.best_params, "weighting": method}
    history: Floats = np.empty(0)
    if method in weights.SWARMS:
        params["swarm_size"] = swarm_size
        name = f"{plan.name}/{method} weights/{revision}"
        found = search_weights(store, name, gram, method, gamma, swarm_size, plan.options.seed)
        shares, history = found.weights, found.history[:-1]
    else:
        shares = weights.solve_gram(gram, method, gamma)
    # The search adds in single precision, so its last value is worked out again.
    final = weights.fitness(gram, shares, gamma)
    return scored(
        plan,
        DESCRIPTIONS[method],
        candidates.forest.reweighted(shares, **params),
        candidates.search.fold_errors(candidates.fold_params, method, swarm_size),
        params=params,
        convergence=np.append(np.maximum(history, final), final),
    )
