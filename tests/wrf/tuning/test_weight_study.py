import numpy as np
import optuna
import pytest

from wrf import weights
from wrf.tuning.storage import Store
from wrf.tuning.weight_study import run_weight_study

GRAM = np.cov(np.random.default_rng(0).normal(size=(12, 30)))


@pytest.mark.parametrize("iterations", [10, 47, 200])
@pytest.mark.parametrize("method", weights.SWARMS)
def test_the_study_shows_the_search_that_finds_the_weights(method, iterations):
    store = Store()
    for _ in range(2):
        found = run_weight_study(store, "search", GRAM, method, 0.08, 10, 3, iterations)
    solved = weights.solve_gram(GRAM, method, 0.08, 10, iterations, seed=3)
    assert found.weights == pytest.approx(solved) and len(found.history) == iterations

    trials = optuna.load_study(study_name="search", storage=store.storage).trials
    assert 10 <= len(trials) < 20
    for trial in trials:
        best_then = found.history[trial.params["generations"] - 1]
        assert trial.value == pytest.approx(best_then, rel=1e-5)
    assert trials[-1].user_attrs["weights"] == pytest.approx(solved, abs=1e-8)
