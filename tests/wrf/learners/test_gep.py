import numpy as np
import pandas as pd
import pytest

from wrf import InputError
from wrf.learners import LEARNERS, formula_of, gep
from wrf.metrics import score

pytestmark = pytest.mark.filterwarnings("error")


def inputs(rows, seed, high=5):
    values = np.random.default_rng(seed).uniform(1, high, (rows, 4))
    return pd.DataFrame(values, columns=["a", "b", "c", "idle"])


@pytest.mark.parametrize(
    "planted", ["a*b + c", "5*sqrt(a)/b + c", "1 + 2*a - 3*b*c", "a/(b + 2*c)"]
)
def test_it_recovers_a_planted_formula_of_three_inputs(planted):
    X, beyond = inputs(200, 0), inputs(200, 1, high=50)
    printed = formula_of(LEARNERS["gep"](0).fit(X, X.eval(planted)))
    assert "idle" not in printed
    assert beyond.eval(printed).tolist() == pytest.approx(beyond.eval(planted).tolist(), abs=0.02)


def test_it_recovers_the_formula_under_noise():
    X, fresh = inputs(200, 0), inputs(200, 1)
    y = X.eval("a*b/c") + np.random.default_rng(2).normal(0, 0.5, 200)
    printed = formula_of(LEARNERS["gep"](0).fit(X, y))
    assert score(fresh.eval("a*b/c"), fresh.eval(printed))["r2"] > 0.995


@pytest.mark.parametrize("seed", range(8))
def test_the_printed_formula_is_the_model_in_the_tables_names_and_units(seed):
    rng = np.random.default_rng(seed)
    X = inputs(60, seed) * [1e3, 1, 1e-2, 1] - [0, 0, 0, 3]
    X["rock"] = rng.choice(["shale", 'soft "tuff"'], 60)
    y = np.sin(X["b"] * X["idle"]) + 1e3 / X["a"] * np.log(X["c"]) + (X["rock"] == "shale")
    X = X.rename(columns={"a": "Distance (m)", "b": "yield"})
    model = LEARNERS["gep"](seed).fit(X, y)
    assert X.eval(formula_of(model)).tolist() == pytest.approx(model.predict(X), abs=1e-3)


def test_breeding_keeps_the_best_and_leaves_no_function_in_a_tail():
    rng = np.random.default_rng(0)
    population = gep.random_population(3, rng)
    for _ in range(20):
        costs = rng.random(len(population))
        best = population[costs.argmin()].copy()
        population = gep.breed(population, costs, 3, rng)
        assert (population[0] == best).all()
        assert population[..., gep.HEAD_LENGTH :].min() >= gep.FIRST_CONSTANT
        assert population.max() < gep.FIRST_CONSTANT + len(gep.CONSTANTS) + 3


def test_any_gene_is_printed_as_it_is_computed():
    X = inputs(5, 0)[["a", "b"]]
    genes = gep.random_population(2, np.random.default_rng(0)).reshape(-1, gep.GENE_LENGTH)
    terminals = [*map(gep._Term, gep.CONSTANTS), gep._Term(1, "a"), gep._Term(1, "b")]
    names = {**vars(np), "a": X["a"].to_numpy(), "b": X["b"].to_numpy()}
    for gene, values in zip(genes, gep.express(genes, X.to_numpy()), strict=True):
        if (abs(values) < 1e6).all():
            text = str(gep._gene_term(gene, np.ones(gep.GENE_LENGTH), terminals))
            assert eval(text, names) == pytest.approx(values, rel=1e-3, abs=1e-4), text


def test_another_learner_has_no_formula():
    with pytest.raises(InputError, match="gep"):
        formula_of(LEARNERS["svm"](0).fit(inputs(9, 0), range(9)))
