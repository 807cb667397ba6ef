"""A swarm's search for tree weights, as an Optuna study. A trial is about a tenth of the search."""

import math
from dataclasses import dataclass

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.trial import create_trial

from wrf import weights
from wrf.choices import ITERATIONS, name_of
from wrf.parallel import one_blas_thread
from wrf.samplers import SwarmSampler
from wrf.tuning.storage import Store, quiet_optuna
from wrf.typing import Floats

_TRIAL_COUNT = 10


@dataclass(frozen=True)
class SwarmResult:
    weights: Floats
    history: Floats
    """The best fitness (the lowest penalised error) after each generation."""


def run_weight_study(
    store: Store,
    name: str,
    gram: Floats,
    method: weights.Method,
    gamma: float,
    swarm_size: int,
    seed: int,
    iterations: int = ITERATIONS,
    rules: str = "published",
) -> SwarmResult:
    """Find the weights that `wrf.weights.solve` finds, and store the search as the study `name`.

    `gram` holds the mean product of the residuals of each pair of trees, and `gamma` is the penalty
    on unequal weights. `rules` names the swarm's update equations: `published` or `improved`.

    A stored study is checked only for its method, swarm size and seed, so `name` must change
    whenever another argument does.
    """
    # Each tree has one parameter: its weight, before the weights are scaled to sum to one.
    space: dict[str, BaseDistribution] = {
        f"tree_{index:03}": FloatDistribution(0, 1) for index in range(len(gram))
    }
    generations_per_trial = max(1, iterations // _TRIAL_COUNT)
    sampler = SwarmSampler(
        swarm_size,
        iterations,
        seed,
        space,
        weights.generation_fitness(gram, gamma),
        generations_per_trial,
        patience=weights.PATIENCE,
        swarm=weights.swarm_of(method, rules),
    )

    # The search is quick and deterministic, so it is run again rather than resumed.
    with one_blas_thread(), quiet_optuna():
        study_in_memory = optuna.create_study(sampler=sampler)
        trials_to_store = []
        for _ in range(math.ceil(iterations / generations_per_trial)):
            trial = study_in_memory.ask(space)
            params = trial.params
            tree_weights = weights.normalise([params[key] for key in space])
            value = weights.fitness(gram, tree_weights, gamma)
            study_in_memory.tell(trial, value)
            # The weights go in one attribute. As parameters they would take seconds to store.
            summary_trial = create_trial(
                value=value,
                params={"generations": len(sampler.history)},
                distributions={"generations": IntDistribution(1, iterations)},
                user_attrs={"weights": tree_weights.round(8).tolist()},
            )
            trials_to_store.append(summary_trial)
    identity = {"method": name_of(method), "swarm_size": swarm_size, "seed": seed}
    study = store.open_study(name, identity, rules)
    with store.lock(f"trials of {name}"):
        stored_count = len(study.get_trials(deepcopy=False))
        study.add_trials(trials_to_store[stored_count:])
    return SwarmResult(tree_weights, np.array(sampler.history))
