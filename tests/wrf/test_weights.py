from functools import partial

import cvxpy
import numpy as np
import optuna
import pytest
from sklearn.datasets import make_friedman1

from wrf import InputError, WeightedForestRegressor, weights
from wrf.choices import WEIGHTINGS
from wrf.swarms import BY_RULES
from wrf.tuning.storage import Store
from wrf.tuning.weight_study import run_weight_study


def forest_predictions(rows, trees, depth):
    X, y = make_friedman1(rows, 6, noise=1, random_state=rows)
    forest = WeightedForestRegressor(trees, depth, "uniform", random_state=0).fit(X, y)
    return forest.trees_.predict_each(X), y


def published_fitness(predictions, y, w, gamma):
    return np.sqrt(np.mean((predictions @ w - y) ** 2)) / y.std() + gamma * np.linalg.norm(w)


@pytest.mark.parametrize("gamma", [0, 0.001, 0.08, 10])
@pytest.mark.parametrize("shape", [(81, 51, 7), (20, 200, 10), (300, 200, 1), (500, 120, 12)])
def test_exact_agrees_with_a_convex_solver(shape, gamma):
    predictions, y = forest_predictions(*shape)
    w = cvxpy.Variable(shape[1], nonneg=True)
    cost = cvxpy.norm((predictions - y[:, None]) @ w) / (y.std() * len(y) ** 0.5)
    problem = cvxpy.Problem(cvxpy.Minimize(cost + gamma * cvxpy.norm(w)), [cvxpy.sum(w) == 1])
    problem.solve(solver="CLARABEL")
    ours = weights.solve(predictions, y, "exact", gamma)
    assert ours.min() >= 0 and ours.sum() == pytest.approx(1)
    assert published_fitness(predictions, y, ours, gamma) == pytest.approx(problem.value, abs=1e-6)


@pytest.mark.parametrize("gamma", [0.001, 0.08, 3])
@pytest.mark.parametrize("method", weights.SWARMS)
def test_a_swarm_lands_between_the_optimum_and_equal_weights(method, gamma):
    predictions, y = forest_predictions(81, 51, 7)
    solved = partial(weights.solve, predictions, y, gamma=gamma, seed=0, rules="improved")
    exact, swarm, uniform = (
        published_fitness(predictions, y, solved(m), gamma) for m in ("exact", method, "uniform")
    )
    assert exact - 1e-12 <= swarm < uniform * 1.001


@pytest.mark.parametrize("kind", BY_RULES["improved"].values())
def test_swarms_beat_random_search_on_a_shifted_optimum(kind):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        centre = rng.uniform(0.2, 0.9, 10)

        def distance(points, centre=centre):
            return np.linalg.norm(points - centre, axis=1)

        swarm = kind(10, 30, 100, seed)
        swarm.run(distance, 100)
        assert swarm.best_value < distance(rng.random((3000, 10))).min()


def test_the_rules_follow_their_formulas():
    y = np.array([0.0, 2.0])
    predictions = y[:, None] + [0.25, 0.5, 2.0]
    assert weights.solve(predictions, y, "r2") == pytest.approx(np.array([15, 12, 0]) / 27)
    assert weights.solve(predictions, y, "rmse") == pytest.approx(np.array([8, 4, 1]) / 13)
    assert weights.solve(predictions + 9, y, "r2") == pytest.approx(np.ones(3) / 3)
    assert list(weights.solve(y[:, None] + [0, 1, 0], y, "rmse")) == [0.5, 0, 0.5]


@pytest.mark.parametrize("method", WEIGHTINGS)
def test_degenerate_problems_still_give_weights(method):
    assert list(weights.solve([[1.0], [3.0]], [1, 2], method, seed=0)) == [1]
    constant = weights.solve(np.ones((5, 4)), np.ones(5), method, seed=0)
    assert constant.min() >= 0 and constant.sum() == pytest.approx(1)


def test_gamma_means_the_same_in_every_unit():
    predictions, y = forest_predictions(60, 20, 5)
    scaled = weights.solve(predictions * 25.4 + 3, y * 25.4 + 3)
    assert scaled == pytest.approx(weights.solve(predictions, y), abs=1e-9)


@pytest.mark.parametrize(("rules", "iterations"), [("published", 200), ("improved", 75)])
@pytest.mark.parametrize("method", weights.SWARMS)
def test_the_optuna_study_finds_what_the_bare_swarm_finds(method, rules, iterations):
    predictions, y = forest_predictions(60, 20, 5)
    gram = weights.residual_gram(predictions, y, y.std())
    found = run_weight_study(Store(), "weights", gram, method, 0.08, 30, 4, iterations, rules)
    bare = weights.solve(predictions, y, method, 0.08, 30, iterations, seed=4, rules=rules)
    assert list(found.weights) == list(bare)
    assert len(found.history) == iterations
    assert found.history[-1] == pytest.approx(weights.fitness(gram, found.weights, 0.08), rel=1e-5)


def test_a_published_search_resumes_from_sqlite(tmp_path, monkeypatch):
    predictions, y = forest_predictions(60, 20, 5)
    problem = (weights.residual_gram(predictions, y, y.std()), "woa", 0.08, 30, 4, 100, "published")
    url = f"sqlite:///{tmp_path}/optuna.db"

    def stopped_after_one(study, trials):
        study.add_trial(trials[0])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(optuna.Study, "add_trials", stopped_after_one)
        run_weight_study(Store(url), "weights", *problem)
    assert len(optuna.load_study(study_name="weights", storage=url).trials) == 1
    resumed, whole = (run_weight_study(Store(at), "weights", *problem) for at in (url, None))
    assert list(resumed.weights) == list(whole.weights)
    assert list(resumed.history) == list(whole.history)
    legs = optuna.load_study(study_name="weights", storage=url).trials
    assert [leg.params["generations"] for leg in legs] == list(range(10, 101, 10))


def test_a_row_that_counts_twice_is_two_rows():
    predictions, y = forest_predictions(60, 20, 5)
    counts = np.arange(60) % 3
    repeated = weights.solve(predictions.repeat(counts, axis=0), y.repeat(counts))
    assert weights.solve(predictions, y, sample_weight=counts) == pytest.approx(repeated, abs=1e-6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1.0]], [1.0], "pso"), "Unknown weighting"),
        (([[1.0]], [1.0, 2.0]), "rows × trees"),
        (([[np.nan]], [1.0]), "finite"),
        (([[1.0]], [1.0], "exact", -1), "gamma"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        weights.solve(*arguments)
