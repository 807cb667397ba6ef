import numpy as np
import plain_swarms
import pytest
from sklearn.datasets import make_friedman1

from wrf import InputError, WeightedForestRegressor, weights
from wrf.saving.archive import load_model, save_model
from wrf.swarms import BY_RULES, GWO, TSA, Swarm

X, y = make_friedman1(81, 6, noise=1, random_state=0)
EACH = WeightedForestRegressor(51, 7, "uniform", random_state=0).fit(X, y).trees_.predict_each(X)
GRAM = weights.residual_gram(EACH, y, y.std())
LEAST = weights.fitness(GRAM, weights.solve(EACH, y), 0.08)
SEEDS, SIZE, ITERATIONS = range(31), 20, 60


def described(steps):
    """Quantiles of the steps, and of how they vary among dimensions and among agents."""
    parts = (steps, steps.mean(axis=2), steps.std(axis=2), steps.std(axis=1))
    return np.array([np.quantile(part, [0.1, 0.5, 0.9]) for part in parts])


def median_gap(name, **rules):
    found = [weights.solve(EACH, y, name, 0.08, SIZE, ITERATIONS, seed=s, **rules) for s in SEEDS]
    return np.median([weights.fitness(GRAM, each, 0.08) for each in found]) - LEAST


@pytest.mark.parametrize("name", weights.SWARMS)
def test_a_published_swarm_comes_as_near_as_a_plain_loop_does(name):
    fitness = weights.generation_fitness(GRAM, 0.08)
    plain = [plain_swarms.search(name, fitness, 51, SIZE, ITERATIONS, seed) for seed in SEEDS]
    assert median_gap(name) == pytest.approx(np.median(plain) - LEAST, rel=0.2)


@pytest.mark.parametrize("name", weights.SWARMS)
def test_a_published_move_is_distributed_as_a_plain_loops(name):
    """A gap alone hardly tells the rules apart, so one generation is compared as well."""
    rng = np.random.default_rng(0)
    start = rng.random((6, 4), dtype=np.float32)
    swarm = BY_RULES["published"][name](4, 6, 100_000, seed=0)
    swarm.tell(start, np.arange(6.0))
    swarm.history *= 30_000  # three tenths of the way
    ours = np.array([swarm.move() for _ in range(2000)])
    plain = np.array([plain_swarms.MOVES[name](start, start, 0.3, rng) for _ in range(2000)])
    assert described(ours - start[0]) == pytest.approx(described(plain - start[0]), abs=0.045)


def test_the_improved_whales_come_far_nearer():
    assert median_gap("woa", rules="improved") < median_gap("woa") / 3


@pytest.mark.parametrize("name", BY_RULES["published"])
@pytest.mark.parametrize(("rules", "value"), [("published", 2), ("improved", 1)])
def test_only_a_published_agent_moves_to_a_worse_place(name, rules, value):
    swarm = BY_RULES[rules][name](3, 5, 10, seed=0)
    swarm.tell(swarm.ask(), np.ones(5))
    swarm.tell(swarm.ask(), np.full(5, 2.0))
    assert (list(swarm.values), swarm.best_value) == ([value] * 5, 1)


def test_published_wolves_follow_the_three_best_points_ever_seen():
    swarm = GWO(1, 3, 10**6, seed=0)
    swarm.tell(np.array([[0.1], [0.2], [0.9]]), np.array([1.0, 2.0, 8.0]))
    swarm.tell(np.array([[0.6], [0.8], [0.7]]), np.array([3.0, 9.0, 9.0]))
    assert np.mean([swarm.move() for _ in range(2000)]) == pytest.approx(0.3, abs=0.02)


def test_a_published_tunicate_is_averaged_with_its_predecessors_average():
    swarm = TSA(2, 50, 10, seed=0)
    steps = np.random.default_rng(0).normal(size=(50, 2))
    expected = [swarm.best + steps[0]]
    for step in steps[1:]:
        expected.append((swarm.best + step + expected[-1]) / 2)
    assert swarm._averaged_positions(steps / 2) == pytest.approx(np.array(expected), abs=1e-7)


@pytest.mark.parametrize("rules", [{}, {"rules": "improved"}])
def test_the_forest_searches_by_its_rules(rules):
    forest = WeightedForestRegressor(10, 3, "woa", 0.08, 10, 20, random_state=0, **rules).fit(X, y)
    seed, each = np.random.RandomState(0).randint(2**31), forest.trees_.predict_each(X)
    wanted = rules.get("rules", "published")
    expected = weights.solve(each, y, "woa", 0.08, 10, 20, seed=seed, rules=wanted)
    assert list(forest.weights_) == list(expected)


def test_a_move_of_the_wrong_shape_and_unknown_rules_are_named():
    class Lost(Swarm):
        def move(self):
            return self.best

    with pytest.raises(InputError, match=r"Lost\.move returned the shape \(51,\)"):
        weights.solve(EACH, y, Lost)
    with pytest.raises(InputError, match="published, improved"):
        weights.solve(EACH, y, "gwo", rules="original")


def test_a_forest_with_a_swarm_of_ones_own_is_saved_without_its_code(tmp_path):
    class Jitter(Swarm):
        def move(self):
            return self.best + self.rng.normal(0, 0.1, self.positions.shape)

    forest = WeightedForestRegressor(5, 3, Jitter, iterations=20, random_state=0).fit(X, y)
    save_model(forest, tmp_path / "model.zip")
    loaded = load_model(tmp_path / "model.zip")
    assert (loaded.weighting, list(loaded.predict(X))) == ("Jitter", list(forest.predict(X)))
    assert forest.weighting is Jitter
