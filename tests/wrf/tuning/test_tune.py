from functools import partial

import pytest
from optuna.samplers import RandomSampler
from optuna.storages import InMemoryStorage
from sklearn.datasets import make_friedman1

from wrf import SearchSpace, tune
from wrf.swarms import Swarm


@pytest.fixture
def tuned():
    X, y = make_friedman1(30, random_state=0)
    return partial(tune, X, y, 2, 1, storage=InMemoryStorage(), space=SearchSpace(trees=3))


def test_an_edited_swarm_gets_a_study_of_its_own(tuned):
    def name_with(spread):
        class Jitter(Swarm):
            def move(self):
                return self.best + self.rng.normal(0, spread, self.positions.shape)

        return tuned(weighting=Jitter).study_name

    assert name_with(0.1) == name_with(0.1) != name_with(0.2)


@pytest.mark.filterwarnings("error")
def test_the_trials_of_an_earlier_sampler_are_not_returned_in_silence(tuned):
    first = tuned(sampler=RandomSampler(1))
    with pytest.warns(UserWarning, match="earlier trials .* RandomSampler"):
        tuned(sampler=RandomSampler(2))
    assert tuned(sampler=RandomSampler(2), study_name="second").best_params != first.best_params
