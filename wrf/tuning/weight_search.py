"""A swarm's search for tree weights, as an Optuna study of a few long legs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from optuna.distributions import FloatDistribution

from wrf import weights
from wrf.choices import name_of
from wrf.data.arrays import Floats
from wrf.samplers import LEG_HISTORY, SwarmSampler
from wrf.threads import one_blas_thread
from wrf.tuning.storage import Store
from wrf.tuning.trials import complete_trials, run_trials


@dataclass(frozen=True)
class Searched:
    weights: Floats
    history: Floats
    """The best fitness after each generation."""


def search_weights(
    store: Store,
    name: str,
    gram: Floats,
    method: weights.Method,
    gamma: float,
    swarm_size: int,
    seed: int,
    iterations: int = weights.ITERATIONS,
    rules: str = "published",
) -> Searched:
    """Find the weights that `wrf.weights.solve` finds, in the study `name`, which resumes."""
    space = {f"tree_{index:03}": FloatDistribution(0, 1) for index in range(len(gram))}
    # Each leg is a trial, and storing one of 200 parameters costs more than searching.
    legs = 1 if iterations % 2 else 2
    sampler = SwarmSampler(
        swarm_size,
        iterations,
        seed,
        space,
        weights.generation_fitness(gram, gamma),
        iterations // legs,
        patience=weights.PATIENCE,
        swarm=weights.swarm_of(method, rules),
    )

    def weights_of(params: dict[str, Any]) -> Floats:
        return weights.normalise(np.array([params[tree] for tree in space]))

    def objective(params: dict[str, Any]) -> float:
        return weights.fitness(gram, weights_of(params), gamma)

    identity = {"method": name_of(method), "swarm_size": swarm_size, "seed": seed}
    study = store.study(name, identity, rules)
    with one_blas_thread():
        run_trials(store, study, space, objective, legs, lambda number: sampler)
    trials = complete_trials(study)
    history = np.concatenate([trial.system_attrs[LEG_HISTORY] for trial in trials])
    return Searched(weights_of(trials[-1].params), history)
