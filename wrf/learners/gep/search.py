"""The search for a formula: evolution finds its genes, and least squares its numbers."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.optimize import least_squares

from wrf.data.arrays import Bools, Floats, Ints
from wrf.learners.gep.breeding import GENES, breed, random_population
from wrf.learners.gep.genes import FUNCTIONS, LENGTH, express, read
from wrf.learners.learner import Rows

_GENERATIONS = 100
_PATIENCE = 30
_SEARCHED_ROWS = 150
_REFINING_STEPS = 15
_SYMBOL_COST = 0.5  # of what the Bayesian information criterion charges for a parameter
_EXACT = 1e-10  # a share of the target's variance that is only rounding error
_HAS_FACTOR = [symbol for symbol, function in enumerate(FUNCTIONS) if function.has_factor]


@dataclass(frozen=True)
class Formula:
    """`intercept + Σ coefficient·gene`."""

    genes: Ints
    factors: Floats
    coefficients: Floats
    intercept: float
    target_mean: float
    """The prediction where a gene is undefined."""
    limits: tuple[float, float]

    def __call__(self, X: Floats) -> Floats:
        with np.errstate(all="ignore"):
            predicted = self.intercept + self.coefficients @ express(self.genes, X, self.factors)
        return np.where(np.isnan(predicted), self.target_mean, predicted).clip(*self.limits)


def fit_gep(rows: Rows, rng: np.random.Generator) -> Formula:
    # Each column's extremes are always searched, since that is where a formula goes wild.
    sample = rng.permutation(len(rows.y))[:_SEARCHED_ROWS]
    sample = np.unique(np.r_[sample, rows.X.argmin(axis=0), rows.X.argmax(axis=0)])
    X, y = rows.X, rows.y
    genes = _evolve(X[sample], y[sample], rng)
    genes = genes[_needed(genes, X, y)]
    factors = _refine(genes, X, y)
    # A gene may only have made up for a rough factor in another.
    if not (kept := _needed(genes, X, y, factors)).all():
        genes = genes[kept]
        factors = _refine(genes, X, y)
    intercept, *coefficients = _regress(express(genes, X, factors), y)
    limits = (float(y.min() - np.ptp(y)), float(y.max() + np.ptp(y)))
    return Formula(genes, factors, np.array(coefficients), intercept, float(y.mean()), limits)


def _evolve(X: Floats, y: Floats, rng: np.random.Generator) -> Ints:
    population = random_population(X.shape[1], rng)
    least, waited = np.inf, 0
    for _ in range(_GENERATIONS):
        values = express(population.reshape(-1, LENGTH), X).reshape(len(population), GENES, -1)
        costs = _costs(values, read(population)[1].sum(axis=2), y)
        waited = 0 if costs.min() < least else waited + 1
        least = costs.min()
        population = breed(population, costs, X.shape[1], rng)
        if waited >= _PATIENCE:
            break
    return population[0]


def _costs(values: Floats, sizes: Ints, y: Floats) -> Floats:
    """Each chromosome's information criterion, given its genes' values and numbers of symbols.

    A gene that is constant, or undefined on some row, is silent: it adds nothing and costs nothing.
    """
    with np.errstate(all="ignore"):
        means = values.mean(axis=2, keepdims=True)
        centred = values - means
        norms = np.sqrt(np.vecdot(centred, centred))
        speaks = np.isfinite(norms) & (norms > 1e-6 * (1 + np.abs(means[..., 0])))
        centred /= norms[..., None]
    centred[~speaks] = 0
    target = y - y.mean()
    shared = centred @ target / (np.linalg.norm(target) or 1)
    gram = centred @ centred.mT + _EXACT / 100 * np.eye(values.shape[1])
    explained = np.vecdot(shared, np.linalg.solve(gram, shared[..., None])[..., 0])
    misfit = len(y) * np.log(np.maximum(1 - explained, _EXACT))
    # A gene's coefficient counts as one more symbol.
    return misfit + _SYMBOL_COST * np.log(len(y)) * ((sizes + 1) * speaks).sum(axis=1)


def _needed(genes: Ints, X: Floats, y: Floats, factors: Floats | None = None) -> Bools:
    """Which genes earn their place on all rows. Ties go to the subset without silent ones."""
    subsets = np.array(list(product([False, True], repeat=len(genes))), dtype=bool)
    values = np.where(subsets[..., None], express(genes, X, factors), 0)
    return subsets[_costs(values, read(genes)[1].sum(axis=1), y).argmin()]


def _refine(genes: Ints, X: Floats, y: Floats) -> Floats:
    """The factors inside the genes, such as the 2 of `a/(b + 2·c)`, by least squares."""
    free = read(genes)[1] & np.isin(genes, _HAS_FACTOR)

    def factors_from(numbers: Floats) -> Floats:
        factors = np.ones(genes.shape)
        factors[free] = numbers
        return factors

    def errors(numbers: Floats) -> Floats:
        values = express(genes, X, factors_from(numbers))
        if not (np.abs(values) < 1e150).all():
            return y - y.mean()
        intercept, *coefficients = _regress(values, y)
        return y - intercept - coefficients @ values

    start = np.ones(free.sum())
    if not len(start):
        return factors_from(start)
    return factors_from(least_squares(errors, start, max_nfev=_REFINING_STEPS).x)


def _regress(values: Floats, y: Floats) -> Floats:
    """The intercept, then each gene's coefficient."""
    design = np.column_stack([np.ones(len(y)), values.T])
    sizes = np.abs(design).max(axis=0)
    return np.linalg.lstsq(design / sizes, y)[0] / sizes
