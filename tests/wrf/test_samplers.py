import json
import pickle
import subprocess
import sys
from logging.handlers import BufferingHandler

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.testing import pytest_samplers as suite

from wrf.samplers import SAMPLERS

optuna.logging.set_verbosity(optuna.logging.ERROR)
SPACE = {name: FloatDistribution(-5, 5) for name in "abcd"}
CENTRE = np.array([2.1, -3.3, 0.7, 3.9])


def sphere(points):
    return ((points - CENTRE) ** 2).sum(axis=-1)


def objective(trial):
    return float(sphere(np.array([trial.suggest_float(name, -5, 5) for name in SPACE])))


def optimised(sampler, trials, objective=objective, direction="minimize", **options):
    study = optuna.create_study(sampler=sampler, direction=direction)
    study.optimize(objective, n_trials=trials, **options)
    return study


@pytest.fixture(params=SAMPLERS.values(), ids=SAMPLERS)
def kind(request):
    return request.param


class TestOptunaSuite(
    suite.BasicSamplerTestCase, suite.RelativeSamplerTestCase, suite.SingleOnlySamplerTestCase
):
    @pytest.fixture
    def sampler(self, kind):
        # The smallest swarm, so that the suite's short studies reach later generations.
        return lambda: kind(swarm_size=3)


def test_beats_random_search_on_a_shifted_optimum(kind):
    ours = [optimised(kind(10, 20, seed), 200).best_value for seed in range(5)]
    random = [optimised(optuna.samplers.RandomSampler(seed), 200).best_value for seed in range(5)]
    assert np.median(ours) < np.median(random)


def test_maximising_mirrors_minimising(kind):
    low = optimised(kind(seed=1), 40)
    high = optimised(kind(seed=1), 40, lambda trial: -objective(trial), "maximize")
    assert [t.params for t in low.trials] == [t.params for t in high.trials]


def test_legs_give_the_same_candidates_as_single_trials(kind):
    single = optimised(kind(5, 12, 3, SPACE), 60)
    legs = optimised(kind(5, 12, 3, SPACE, sphere, 4), 3)
    for leg in legs.trials:
        best = min(single.trials[: 20 * (leg.number + 1)], key=lambda trial: trial.value)
        assert leg.params == best.params


MIXED = """
import json, sys, optuna
from wrf.samplers import SAMPLERS
def objective(trial):
    x = trial.suggest_float("x", 1e-3, 10, log=True) + trial.suggest_int("n", 0, 20, step=5)
    return abs(x - 7) + len(trial.suggest_categorical("c", ["a", "bb", "ccc"]))
tried = {}
for name, kind in SAMPLERS.items():
    study = optuna.create_study(
        storage=sys.argv[1] or None, study_name=name, sampler=kind(4, 5, 7), load_if_exists=True
    )
    study.optimize(objective, n_trials=int(sys.argv[2]))
    tried[name] = [trial.params for trial in study.trials]
print(json.dumps(tried))
"""


def test_resumes_in_a_new_process_as_if_never_stopped(tmp_path):
    def run(storage, trials):
        command = [sys.executable, "-c", MIXED, storage, str(trials)]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    storage = f"sqlite:///{tmp_path}/study.db"
    run(storage, 2), run(storage, 8)
    assert run(storage, 7) == run("", 17)


def test_learns_from_an_enqueued_trial():
    study = optuna.create_study(sampler=SAMPLERS["tsa"](5, 10, 0, SPACE))
    study.enqueue_trial(dict(zip(SPACE, CENTRE, strict=True)))
    study.optimize(objective, n_trials=6)
    assert study.sampler._state.swarm.best == pytest.approx((CENTRE + 5) / 10)


@pytest.mark.parametrize("jobs", [1, 3])
def test_survives_failed_pruned_and_nan_trials_and_a_changing_space(kind, jobs):
    def unruly(trial):
        value = objective(trial)
        if trial.number < 20:
            trial.suggest_int("early", 0, 3)
        if trial.number % 7 == 0:
            raise optuna.TrialPruned
        if trial.number % 5 == 0:
            raise ArithmeticError
        return np.nan if trial.number % 11 == 0 else value

    study = optimised(kind(6, 20, 0), 120, unruly, n_jobs=jobs, catch=[ArithmeticError])
    complete = [t.value for t in study.trials if t.state.name == "COMPLETE"]
    assert len(complete) == sum(all(n % k for k in (5, 7, 11)) for n in range(120))
    assert np.median(complete[-20:]) < np.median(complete[:10])


def test_a_pickled_sampler_goes_on_where_it_was(kind):
    study = optimised(kind(seed=0), 25)
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    study.optimize(objective, n_trials=10)
    assert study.trials[-1].params == optimised(kind(seed=0), 35).trials[-1].params


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
def test_keeps_to_constraints(kind, direction, sign):
    def constrained(trial):
        value = objective(trial)
        trial.set_constraint("a is far from its best", trial.params["a"] + 2)
        return sign * value

    studies = [optimised(kind(seed=seed), 100, constrained, direction) for seed in range(3)]
    later = [trial.params["a"] <= -2 for study in studies for trial in study.trials[50:]]
    assert np.mean(later) > 0.5


def on_a_grid(trial):
    whole = (trial.suggest_int("n", 0, 20) - 13) ** 2 + (trial.suggest_int("m", 0, 9) - 2) ** 2
    return whole + len(trial.suggest_categorical("c", ["a", "bb", "ccc"]))


def test_does_not_repeat_itself_on_a_grid_even_when_resumed(kind):
    study = optimised(kind(seed=0), 45, on_a_grid)
    study.sampler = kind(seed=0)
    study.optimize(on_a_grid, 55)
    tried = [trial.params for trial in study.trials]
    assert len({tuple(params.values()) for params in tried}) >= 99  # the first ten are random
    assert tried == [trial.params for trial in optimised(kind(seed=0), 100, on_a_grid).trials]
    assert study.best_value <= 2


def test_goes_on_when_a_grid_is_used_up(kind):
    study = optimised(kind(3, seed=0), 12, lambda trial: trial.suggest_int("n", 0, 5), n_jobs=2)
    assert {trial.value for trial in study.trials} == set(range(6))


def test_the_rules_are_the_improved_ones_unless_asked(kind):
    default, improved, published = (
        optimised(kind(seed=0, **rules), 50).trials[-1].params
        for rules in ({}, {"rules": "improved"}, {"rules": "published"})
    )
    assert default == improved != published


def conditional(trial):
    return objective(trial) + trial.suggest_float("yz"[trial.number % 2], 0, 1)


def warnings_of(sampler, objective):
    logger, heard = optuna.logging.get_logger("optuna"), BufferingHandler(100)
    logger.addHandler(heard)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        optimised(sampler, 40, objective)
    finally:
        logger.removeHandler(heard)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
    return [record.getMessage() for record in heard.buffer]


def test_warns_once_of_each_parameter_that_it_draws_at_random(kind):
    said = warnings_of(kind(seed=0), conditional)
    assert [message.split("`")[1] for message in said] == ["y", "z"]
    assert all("at random" in message and kind.__name__ in message for message in said)


def test_does_not_warn_of_its_random_start_nor_when_told_not_to(kind):
    assert warnings_of(kind(seed=0), objective) == []
    assert warnings_of(kind(seed=0, warn_independent_sampling=False), conditional) == []


def test_sees_every_bracket_of_a_hyperband_pruner(kind):
    def reporting(trial):
        trial.report(1.0, 1)
        trial.should_prune()
        return objective(trial)

    study = optuna.create_study(sampler=kind(seed=0), pruner=optuna.pruners.HyperbandPruner(1, 27))
    study.optimize(reporting, 30)
    assert study.trials[-1].params == optimised(kind(seed=0), 30).trials[-1].params


def test_starts_afresh_in_another_study_of_the_same_name(kind):
    sampler, begun = kind(seed=0), optimised(kind(seed=0), 15).trials
    optuna.create_study(study_name="same", sampler=sampler).optimize(lambda t: -objective(t), 35)
    study = optuna.create_study(study_name="same", sampler=sampler)
    study.add_trials(begun)
    study.optimize(objective, 15)
    assert study.trials[-1].params == optimised(kind(seed=0), 30).trials[-1].params
