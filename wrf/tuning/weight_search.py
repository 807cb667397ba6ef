"""A swarm's search for tree weights, as an Optuna study whose trials are legs of that search."""

import math
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial

from wrf import weights
from wrf.choices import name_of
from wrf.data.arrays import Floats
from wrf.samplers import SwarmSampler
from wrf.threads import one_blas_thread
from wrf.tuning.storage import Store
from wrf.tuning.trials import complete_trials, run_trials

_LEGS = 10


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
    """Find the weights that `wrf.weights.solve` finds, and keep the search as the study `name`."""
    space = {f"tree_{index:03}": FloatDistribution(0, 1) for index in range(len(gram))}
    leg = max(1, iterations // _LEGS)
    legs = math.ceil(iterations / leg)
    sampler = SwarmSampler(
        swarm_size,
        iterations,
        seed,
        space,
        weights.generation_fitness(gram, gamma),
        leg,
        patience=weights.PATIENCE,
        swarm=weights.swarm_of(method, rules),
    )

    def objective(params: dict[str, Any]) -> tuple[float, dict[str, object]]:
        found = weights.normalise(np.array([params[tree] for tree in space]))
        notes = {"weights": found.tolist(), "generations": len(sampler.history)}
        return weights.fitness(gram, found, gamma), notes

    # The search takes a moment and always ends alike, so it is made again rather than resumed.
    memory = Store()
    searched = memory.study(name, {})
    with one_blas_thread():
        run_trials(memory, searched, space, objective, legs, lambda number: sampler)
    trials = complete_trials(searched)
    identity = {"method": name_of(method), "swarm_size": swarm_size, "seed": seed}
    _store(store, store.study(name, identity, rules), trials, iterations)
    return Searched(np.array(trials[-1].user_attrs["weights"]), np.array(sampler.history))


def _store(store: Store, study: optuna.Study, trials: list[FrozenTrial], iterations: int) -> None:
    """Add the legs that the study lacks, each with its weights as one user attribute.

    As parameters, the weights of 200 trees would take Optuna seconds to store.
    """
    with store.lock(f"trials of {study.study_name}"):
        for trial in trials[len(study.get_trials(deepcopy=False)) :]:
            leg = copy(trial)
            leg.params = {"generations": trial.user_attrs["generations"]}
            leg.distributions = {"generations": IntDistribution(1, iterations)}
            leg.user_attrs = {"weights": np.round(trial.user_attrs["weights"], 8).tolist()}
            study.add_trial(leg)
