from functools import partial

import numpy as np
import pytest
from optuna.samplers import RandomSampler
from optuna.storages import InMemoryStorage
from sklearn.datasets import make_friedman1
from sklearn.model_selection import KFold

from wrf import InputError, SearchSpace, tune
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


@pytest.mark.filterwarnings("error")
def test_folds_that_would_flatter_the_forest_are_named():
    X, y = (np.repeat(each, 2, axis=0) for each in make_friedman1(15, random_state=0))
    pairs, rows = np.arange(30) // 2, np.arange(30)
    twice = partial(tune, X, y, trials=1, space=SearchSpace(trees=3))
    twice(groups=pairs)
    with pytest.warns(UserWarning, match="Identical rows"):
        twice()
    with pytest.warns(UserWarning, match="Rows of one group"):
        twice(list(KFold(2).split(X)), groups=pairs)
    with pytest.raises(InputError, match="Number 2 of the folds"):
        twice([(rows[:20], rows[20:]), (rows, rows[:10])])


def test_a_missing_target_is_named():
    with pytest.raises(InputError, match="position 2"):
        tune([[1], [2], [3], [4]], [1, 2, np.nan, 4])
