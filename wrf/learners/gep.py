"""Gene expression programming (Ferreira 2001): a formula for the target, found by evolution.

A gene is a row of symbols, read breadth-first: each function takes the next unused symbols as its
operands. Symbols number the functions, then the constants, then the columns of the data. A
chromosome is the sum of three genes, and a population is an array of chromosomes × genes × symbols.
Evolution finds the genes, and least squares then finds the numbers in and before them.
"""

import json
import keyword
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.optimize import least_squares

from wrf.errors import InputError
from wrf.learners.learner import Learner, Rows
from wrf.typing import Bools, Floats, Ints


@dataclass(frozen=True)
class Function:
    name: str
    operands: int
    apply: Callable[..., Floats]
    frequency: int
    """How often the function is drawn, relative to the others."""
    has_factor: bool = False
    """Whether a factor on its last operand changes its shape, and not only its size."""


def _divide(above: Floats, below: Floats) -> Floats:
    # A divisor that changes sign has a pole between the rows, so it must be positive.
    return np.where(below > 0, above / below, np.nan)


FUNCTIONS = (
    Function("+", 2, np.add, 2, has_factor=True),
    Function("-", 2, np.subtract, 1, has_factor=True),
    Function("*", 2, np.multiply, 4),
    Function("/", 2, _divide, 4),
    Function("sqrt", 1, np.sqrt, 1),
    Function("square", 1, np.square, 1),
    Function("log", 1, np.log, 1, has_factor=True),
    Function("exp", 1, np.exp, 1, has_factor=True),
)
CONSTANTS = (0.3, 1.0, 3.0)
FIRST_CONSTANT = len(FUNCTIONS)

HEAD = 5
"""A gene's first symbols may be functions. The rest are just enough to give them all operands."""
LENGTH = 2 * HEAD + 1
GENES = 3
CHROMOSOMES = 100

_GENERATIONS = 100
_PATIENCE = 30  # Evolution stops after this many generations without gain.
_EVOLUTION_ROWS = 150
_TOURNAMENT_SIZE = 3
_LONGEST_TRANSPOSON = 3
# The chances of a change to each symbol, to each gene, and to each chromosome.
_MUTATION = 0.08
_INVERSION = _TRANSPOSITION = 0.1
_RECOMBINATION = 0.3
# The chances that a new symbol in a head is a function, and that any other is a constant.
_FUNCTION_SHARE, _CONSTANT_SHARE = 0.55, 0.15

_SYMBOL_COST = 0.5  # A symbol counts as half a parameter in the Bayesian information criterion.
_ROUNDING = 1e-10  # A smaller share of the target's variance is only rounding error.
_REFINING_STEPS = 15
_PRINTED_DIGITS = 6
_NEGLIGIBLE_INTERCEPT = 1e-7  # In standard deviations of the target.

_PLACES = np.arange(LENGTH)
_OPERANDS = np.array([*(function.operands for function in FUNCTIONS), 0])
_FUNCTION_POOL = np.repeat(np.arange(len(FUNCTIONS)), [each.frequency for each in FUNCTIONS])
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
    # The sample includes each column's extremes, where a formula is most likely to fail.
    sample = rng.permutation(len(rows.y))[:_EVOLUTION_ROWS]
    sample = np.unique(np.r_[sample, rows.X.argmin(axis=0), rows.X.argmax(axis=0)])
    X, y = rows.X, rows.y
    genes = _evolve(X[sample], y[sample], rng)
    genes = genes[_useful_genes(genes, X, y)]
    factors = _fit_factors(genes, X, y)
    # A gene is no longer needed if it only corrected a factor of another, which is now fitted.
    if not (kept := _useful_genes(genes, X, y, factors)).all():
        genes = genes[kept]
        factors = _fit_factors(genes, X, y)
    intercept, *coefficients = _regress(express(genes, X, factors), y)
    limits = (float(y.min() - np.ptp(y)), float(y.max() + np.ptp(y)))
    return Formula(genes, factors, np.array(coefficients), intercept, float(y.mean()), limits)


def formula_of(model: Learner) -> str:
    """The evolved formula in the data's own names and units, as text for `DataFrame.eval`.

    `model` is a fitted `LEARNERS["gep"]`.

    >>> import pandas as pd
    >>> from wrf.learners import LEARNERS
    >>> table = pd.DataFrame({"depth": range(1, 31)})
    >>> formula_of(LEARNERS["gep"](0).fit(table, 2 + 3 * table["depth"]))
    '2 + 3*depth'
    """
    formula = getattr(model, "predictor_", None)
    if not isinstance(formula, Formula):
        raise InputError("Only a fitted `gep` has a formula.")
    terminals = [*map(_Term, CONSTANTS), *_column_terms(model)]
    unit = float(model.target_scale_)
    has_intercept = abs(formula.intercept) >= _NEGLIGIBLE_INTERCEPT
    terms = [_Term(unit * formula.intercept)] if has_intercept else []
    for gene, factors, coefficient in zip(
        formula.genes, formula.factors, formula.coefficients, strict=True
    ):
        terms.append(_times(_Term(unit * coefficient), _gene_term(gene, factors, terminals)))
    return _sum_text(terms) or "0"


def parse(genes: Ints) -> tuple[Ints, Bools]:
    """For each symbol: where its first operand is, and whether the formula reaches it."""
    operands = _OPERANDS[np.minimum(genes, FIRST_CONSTANT)]
    first_operand = 1 + operands.cumsum(axis=-1) - operands
    return first_operand, np.logical_and.accumulate(np.arange(LENGTH) < first_operand, axis=-1)


def express(genes: Ints, X: Floats, factors: Floats | None = None) -> Floats:
    """Genes × rows of values, which are not finite where a function is undefined.

    `factors` has the shape of `genes`, and multiplies each function's last operand.
    """
    first_operand, reached = parse(genes)
    is_function = reached & (genes < FIRST_CONSTANT)
    # A row of `values` for each constant and column, and then for each function that is reached.
    terminals = len(CONSTANTS) + X.shape[1]
    values = np.empty((terminals + is_function.sum(), len(X)))
    values[: len(CONSTANTS)] = np.array(CONSTANTS)[:, None]
    values[len(CONSTANTS) : terminals] = X.T
    slots = genes - FIRST_CONSTANT
    slots[is_function] = np.arange(terminals, len(values))
    with np.errstate(all="ignore"):
        for place in reversed(range(HEAD)):
            symbols = np.where(is_function[:, place], genes[:, place], -1)
            for symbol, function in enumerate(FUNCTIONS):
                (users,) = (symbols == symbol).nonzero()
                if not len(users):
                    continue
                first = first_operand[users, place]
                operands = [values[slots[users, first + k]] for k in range(function.operands)]
                if factors is not None:
                    operands[-1] *= factors[users, place, None]
                values[slots[users, place]] = function.apply(*operands)
    return values[slots[:, 0]]


def _evolve(X: Floats, y: Floats, rng: np.random.Generator) -> Ints:
    population = random_population(X.shape[1], rng)
    least, waited = np.inf, 0
    for _ in range(_GENERATIONS):
        values = express(population.reshape(-1, LENGTH), X).reshape(len(population), GENES, -1)
        costs = _costs(values, parse(population)[1].sum(axis=2), y)
        waited = 0 if costs.min() < least else waited + 1
        least = costs.min()
        population = breed(population, costs, X.shape[1], rng)
        if waited >= _PATIENCE:
            break
    return population[0]


def random_population(columns: int, rng: np.random.Generator) -> Ints:
    places = np.tile(_PLACES, CHROMOSOMES * GENES)
    return _random_symbols(places, columns, rng).reshape(CHROMOSOMES, GENES, LENGTH)


def breed(population: Ints, costs: Floats, columns: int, rng: np.random.Generator) -> Ints:
    """The next population: the best chromosome first, then children of tournaments' winners."""
    entrants = rng.integers(CHROMOSOMES, size=(CHROMOSOMES, _TOURNAMENT_SIZE))
    winners = entrants[np.arange(CHROMOSOMES), costs[entrants].argmin(axis=1)]
    genes = _recombine(population[winners], rng).reshape(-1, LENGTH)
    _transpose(genes, rng)
    _invert(genes, rng)
    mutated = rng.random(genes.shape) < _MUTATION
    genes[mutated] = _random_symbols(mutated.nonzero()[1], columns, rng)
    children = genes.reshape(population.shape)
    children[0] = population[costs.argmin()]
    return children


def _random_symbols(places: Ints, columns: int, rng: np.random.Generator) -> Ints:
    function_draw, constant_draw, choice = rng.random((3, len(places)))
    terminals = np.where(
        constant_draw < _CONSTANT_SHARE, choice * len(CONSTANTS), len(CONSTANTS) + choice * columns
    )
    functions = _FUNCTION_POOL[(choice * len(_FUNCTION_POOL)).astype(int)]
    is_function = (places < HEAD) & (function_draw < _FUNCTION_SHARE)
    return np.where(is_function, functions, FIRST_CONSTANT + terminals.astype(int))


def _recombine(parents: Ints, rng: np.random.Generator) -> Ints:
    """One-point and gene recombination, each of a chromosome with its neighbour."""
    by_point, by_gene = rng.random((2, CHROMOSOMES, 1)) < _RECOMBINATION
    point = rng.integers(GENES * LENGTH, size=(CHROMOSOMES, 1))
    position = np.arange(GENES * LENGTH)
    taken = (by_point & (position >= point)) | (by_gene & (position // LENGTH == point % GENES))
    return np.where(taken.reshape(parents.shape), np.roll(parents, 1, axis=0), parents)


def _transpose(genes: Ints, rng: np.random.Generator) -> None:
    """Copy a short run of symbols into the head, root included, and push the rest of it along."""
    (chosen,) = (rng.random(len(genes)) < _TRANSPOSITION).nonzero()
    limits = [[[HEAD]], [[LENGTH - _LONGEST_TRANSPOSON]], [[_LONGEST_TRANSPOSON]]]
    target, source, extra = rng.integers(limits, size=(3, len(chosen), 1))
    head = _PLACES[:HEAD]
    origins = np.where(head <= target + extra, source + head - target, head - extra - 1)
    genes[chosen, :HEAD] = genes[chosen[:, None], np.where(head < target, head, origins)]


def _invert(genes: Ints, rng: np.random.Generator) -> None:
    """Reverse a run of symbols within the head."""
    (chosen,) = (rng.random(len(genes)) < _INVERSION).nonzero()
    start, end = np.sort(rng.integers(HEAD, size=(2, len(chosen), 1)), axis=0)
    inside = (start <= _PLACES) & (end >= _PLACES)
    genes[chosen] = genes[chosen[:, None], np.where(inside, start + end - _PLACES, _PLACES)]


def _costs(values: Floats, sizes: Ints, y: Floats) -> Floats:
    """Each chromosome's information criterion, given its genes' values and numbers of symbols.

    A gene that is constant, or undefined on some row, adds nothing and costs nothing.
    """
    with np.errstate(all="ignore"):
        means = values.mean(axis=2, keepdims=True)
        centred = values - means
        norms = np.sqrt(np.vecdot(centred, centred))
        is_usable = np.isfinite(norms) & (norms > 1e-6 * (1 + np.abs(means[..., 0])))
        centred /= norms[..., None]
    centred[~is_usable] = 0
    target = y - y.mean()
    shared = centred @ target / (np.linalg.norm(target) or 1)
    gram = centred @ centred.mT + _ROUNDING / 100 * np.eye(values.shape[1])
    explained = np.vecdot(shared, np.linalg.solve(gram, shared[..., None])[..., 0])
    misfit = len(y) * np.log(np.maximum(1 - explained, _ROUNDING))
    # A gene's coefficient counts as one more symbol.
    return misfit + _SYMBOL_COST * np.log(len(y)) * ((sizes + 1) * is_usable).sum(axis=1)


def _useful_genes(genes: Ints, X: Floats, y: Floats, factors: Floats | None = None) -> Bools:
    """The subset of the genes that has the least cost. In a tie, unusable genes are left out."""
    subsets = np.array(list(product([False, True], repeat=len(genes))), dtype=bool)
    values = np.where(subsets[..., None], express(genes, X, factors), 0)
    return subsets[_costs(values, parse(genes)[1].sum(axis=1), y).argmin()]


def _fit_factors(genes: Ints, X: Floats, y: Floats) -> Floats:
    """The factors inside the genes, such as the 2 of `a/(b + 2·c)`, by least squares."""
    free = parse(genes)[1] & np.isin(genes, _HAS_FACTOR)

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


@dataclass(frozen=True)
class _Term:
    """`factor·text`, a part of a printed formula. Factors move outward and merge into one."""

    factor: float
    text: str = ""
    """The text is empty for a plain number."""
    is_compound: bool = False
    """Whether the text needs brackets as a divisor, or under a power."""

    @property
    def enclosed(self) -> str:
        return f"({self.text})" if self.is_compound else self.text

    def __str__(self) -> str:
        number = f"{self.factor:.{_PRINTED_DIGITS}g}"
        if not self.text:
            return number
        return {"1": self.text, "-1": f"-{self.text}"}.get(number, f"{number}*{self.text}")


def _column_terms(model: Learner) -> list[_Term]:
    texts = []
    for name, levels in zip(model.input_names_, model.encoder_.levels, strict=True):
        is_plain = name.isidentifier() and not keyword.iskeyword(name)
        quoted = name if is_plain else f"`{name.replace('`', '``')}`"
        if levels is None:
            texts.append(quoted)
        else:
            texts += [f"({quoted} == {json.dumps(level, ensure_ascii=False)})" for level in levels]
    return [_Term(1 / scale, text) for text, scale in zip(texts, model.input_scales_, strict=True)]


def _gene_term(gene: Ints, factors: Floats, terminals: list[_Term], place: int = 0) -> _Term:
    if gene[place] >= FIRST_CONSTANT:
        return terminals[gene[place] - FIRST_CONSTANT]
    function, first = FUNCTIONS[gene[place]], parse(gene)[0][place]
    operands = [_gene_term(gene, factors, terminals, first + k) for k in range(function.operands)]
    operands[-1] = _times(_Term(factors[place]), operands[-1])
    if not any(operand.text for operand in operands):
        return _Term(float(function.apply(*(operand.factor for operand in operands))))
    return _WRITERS[function.name](*operands)


def _sum_text(terms: list[_Term]) -> str:
    text = "".join(map(str, terms[:1]))
    for term in terms[1:]:
        sign = "-" if term.factor < 0 else "+"
        text += f" {sign} {replace(term, factor=abs(term.factor))}"
    return text


def _plus(first: _Term, second: _Term) -> _Term:
    if first.text == second.text:
        total = first.factor + second.factor
        return replace(first, factor=total) if total else _Term(0)
    if not first.text:
        first, second = second, first
    inner = [replace(first, factor=1), replace(second, factor=second.factor / first.factor)]
    return _Term(first.factor, f"({_sum_text(inner)})")


def _times(first: _Term, second: _Term) -> _Term:
    factor = first.factor * second.factor
    if not factor:
        return _Term(0)
    if first.text and second.text:
        return _Term(factor, f"{first.text}*{second.text}", is_compound=True)
    return replace(first if first.text else second, factor=factor)


def _over(above: _Term, below: _Term) -> _Term:
    if above.text == below.text:
        return _Term(above.factor / below.factor)
    if not below.text:
        return _times(above, _Term(1 / below.factor))
    quotient = _Term(1, f"{above.text or 1}/{below.enclosed}", is_compound=True)
    return _times(_Term(above.factor / below.factor), quotient)


def _root(term: _Term) -> _Term:
    inner = replace(term, factor=math.copysign(1, term.factor))
    return _Term(math.sqrt(abs(term.factor)), f"sqrt({inner})")


_WRITERS: dict[str, Callable[..., _Term]] = {
    "+": _plus,
    "-": lambda first, second: _plus(first, replace(second, factor=-second.factor)),
    "*": _times,
    "/": _over,
    "sqrt": _root,
    "square": lambda term: _Term(term.factor**2, f"{term.enclosed}**2", is_compound=True),
    "log": lambda term: _Term(1, f"log({term})"),
    "exp": lambda term: _Term(1, f"exp({term})"),
}
