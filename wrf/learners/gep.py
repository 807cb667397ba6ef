"""Gene expression programming (Ferreira 2001): a formula for the target, found by evolution.

A gene is a row of symbols, read breadth-first: each function takes the next unused symbols as its
operands. A symbol is an integer: the functions come first, then the constants, then the columns. A
chromosome is a weighted sum of three genes, and a population is chromosomes × genes × symbols.
A terminal is a constant or a column. Evolution finds the genes. Least squares then fits their
coefficients, and the factors inside them, such as the 2 of `a/(b + 2·c)`.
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
    operand_count: int
    apply: Callable[..., Floats]
    frequency: int
    """How often the function is drawn, relative to the others."""
    has_factor: bool = False
    """Whether a factor on its last operand is fitted. For `*`, say, it would only rescale."""


def _divide(numerator: Floats, denominator: Floats) -> Floats:
    # The divisor must be positive. If it changed sign, the formula would have a pole between rows.
    return np.where(denominator > 0, numerator / denominator, np.nan)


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
FIRST_CONSTANT = len(FUNCTIONS)  # The symbol of the first constant.

HEAD_LENGTH = 5
"""The length of a gene's head, where functions may occur. The tail holds only terminals."""
GENE_LENGTH = 2 * HEAD_LENGTH + 1
GENE_COUNT = 3  # In each chromosome.
POPULATION_SIZE = 100

_MAX_GENERATIONS = 100
_PATIENCE = 30  # Evolution stops after this many generations without gain.
_EVOLUTION_ROWS = 150  # Evolution uses a sample of about this many rows.
_TOURNAMENT_SIZE = 3
_LONGEST_TRANSPOSON = 3  # The longest run of symbols that transposition copies.
_MUTATION_RATE = 0.08  # For each symbol.
_INVERSION_RATE = 0.1  # For each gene.
_TRANSPOSITION_RATE = 0.1  # For each gene.
_RECOMBINATION_RATE = 0.3  # For each chromosome, and each of the two kinds of recombination.
_FUNCTION_CHANCE = 0.55  # The chance that a new symbol in a head is a function.
_CONSTANT_CHANCE = 0.15  # The chance that any other new symbol is a constant, and not a column.

_SYMBOL_COST = 0.5  # A symbol counts as half a parameter in the Bayesian information criterion.
_NEGLIGIBLE_VARIANCE_SHARE = 1e-10  # A smaller unexplained share of variance is rounding error.
_MAX_FACTOR_EVALUATIONS = 15  # In the least-squares fit of the factors.
_LARGEST_VALUE = 1e150  # The square of a larger value could overflow.
_PRINTED_DIGITS = 6
_NEGLIGIBLE_INTERCEPT = 1e-7  # A smaller one, in sds of the target, is not printed.

_POSITIONS = np.arange(GENE_LENGTH)
# For each function, then one entry for any terminal.
_OPERAND_COUNTS = np.array([*(function.operand_count for function in FUNCTIONS), 0])
# Each function's symbol, repeated by its frequency, to draw from.
_FUNCTION_POOL = np.repeat(np.arange(len(FUNCTIONS)), [each.frequency for each in FUNCTIONS])
_SYMBOLS_WITH_FACTOR = [symbol for symbol, function in enumerate(FUNCTIONS) if function.has_factor]


@dataclass(frozen=True)
class Formula:
    """An evolved formula: `intercept + Σ coefficient·gene`."""

    genes: Ints
    factors: Floats
    """Genes × symbols: the number that multiplies each function's last operand."""
    coefficients: Floats
    intercept: float
    target_mean: float
    """The prediction where a gene is undefined."""
    limits: tuple[float, float]
    """The lowest and the highest prediction."""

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
    genes = genes[_is_useful_gene(genes, X, y)]
    factors = _fit_factors(genes, X, y)
    # With the factors fitted, a gene that only made up for another's wrong factor is redundant.
    is_useful = _is_useful_gene(genes, X, y, factors)
    if not is_useful.all():
        genes = genes[is_useful]
        factors = _fit_factors(genes, X, y)
    intercept, *coefficients = _regress(express(genes, X, factors), y)
    limits = (float(y.min() - np.ptp(y)), float(y.max() + np.ptp(y)))
    return Formula(genes, factors, np.array(coefficients), intercept, float(y.mean()), limits)


def formula_of(model: Learner) -> str:
    """The evolved formula in the data's own names and units, as text for `DataFrame.eval`.

    `model` is a fitted `LEARNERS["gep"]`. Unlike this text, `model.predict` clips its results,
    and gives the mean target where the formula is undefined.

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
    target_scale = float(model.target_scale_)
    has_intercept = abs(formula.intercept) >= _NEGLIGIBLE_INTERCEPT
    terms = [_Term(target_scale * formula.intercept)] if has_intercept else []
    coefficients = target_scale * formula.coefficients
    for index, gene in enumerate(formula.genes):
        gene_term = _gene_term(gene, formula.factors[index], terminals)
        terms.append(_times(_Term(coefficients[index]), gene_term))
    return _sum_text(terms) or "0"


def parse(genes: Ints) -> tuple[Ints, Bools]:
    """For each symbol: where its first operand is, and whether the formula uses the symbol."""
    operand_counts = _OPERAND_COUNTS[np.minimum(genes, FIRST_CONSTANT)]
    first_operand = 1 + operand_counts.cumsum(axis=-1) - operand_counts
    is_used = np.logical_and.accumulate(first_operand > _POSITIONS, axis=-1)
    return first_operand, is_used


def express(genes: Ints, X: Floats, factors: Floats | None = None) -> Floats:
    """Genes × rows of values, which are not finite where a function is undefined.

    `factors` has the shape of `genes`, and multiplies each function's last operand.
    """
    first_operand, is_used = parse(genes)
    is_function = is_used & (genes < FIRST_CONSTANT)
    # A row of `values` for each constant and column, and then for each function that is used.
    terminal_count = len(CONSTANTS) + X.shape[1]
    values = np.empty((terminal_count + is_function.sum(), len(X)))
    values[: len(CONSTANTS)] = np.array(CONSTANTS)[:, None]
    values[len(CONSTANTS) : terminal_count] = X.T
    value_rows = genes - FIRST_CONSTANT  # Each used symbol's row in `values`.
    value_rows[is_function] = np.arange(terminal_count, len(values))
    with np.errstate(all="ignore"):
        for position in reversed(range(HEAD_LENGTH)):
            symbols = np.where(is_function[:, position], genes[:, position], -1)
            for symbol, function in enumerate(FUNCTIONS):
                (gene_ids,) = (symbols == symbol).nonzero()
                if not len(gene_ids):
                    continue
                start = first_operand[gene_ids, position]
                offsets = range(function.operand_count)
                operands = [values[value_rows[gene_ids, start + offset]] for offset in offsets]
                if factors is not None:
                    operands[-1] *= factors[gene_ids, position, None]
                values[value_rows[gene_ids, position]] = function.apply(*operands)
    return values[value_rows[:, 0]]


def _evolve(X: Floats, y: Floats, rng: np.random.Generator) -> Ints:
    population = random_population(X.shape[1], rng)
    best_cost, generations_without_gain = np.inf, 0
    for _ in range(_MAX_GENERATIONS):
        by_gene = express(population.reshape(-1, GENE_LENGTH), X)
        costs = _costs(by_gene.reshape(len(population), GENE_COUNT, -1), population, y)
        generations_without_gain = 0 if costs.min() < best_cost else generations_without_gain + 1
        best_cost = costs.min()
        population = breed(population, costs, X.shape[1], rng)
        if generations_without_gain >= _PATIENCE:
            break
    return population[0]  # `breed` puts the best chromosome first.


def random_population(column_count: int, rng: np.random.Generator) -> Ints:
    positions = np.tile(_POSITIONS, POPULATION_SIZE * GENE_COUNT)
    symbols = _random_symbols(positions, column_count, rng)
    return symbols.reshape(POPULATION_SIZE, GENE_COUNT, GENE_LENGTH)


def breed(population: Ints, costs: Floats, column_count: int, rng: np.random.Generator) -> Ints:
    """The next population: the best chromosome first, then children of tournaments' winners."""
    entrants = rng.integers(POPULATION_SIZE, size=(POPULATION_SIZE, _TOURNAMENT_SIZE))
    winners = entrants[np.arange(POPULATION_SIZE), costs[entrants].argmin(axis=1)]
    genes = _recombine(population[winners], rng).reshape(-1, GENE_LENGTH)
    _transpose(genes, rng)
    _invert(genes, rng)
    is_mutated = rng.random(genes.shape) < _MUTATION_RATE
    genes[is_mutated] = _random_symbols(is_mutated.nonzero()[1], column_count, rng)
    children = genes.reshape(population.shape)
    children[0] = population[costs.argmin()]
    return children


def _random_symbols(positions: Ints, column_count: int, rng: np.random.Generator) -> Ints:
    function_draw, constant_draw, symbol_draw = rng.random((3, len(positions)))
    terminal_indices = np.where(
        constant_draw < _CONSTANT_CHANCE,
        symbol_draw * len(CONSTANTS),
        len(CONSTANTS) + symbol_draw * column_count,
    )
    functions = _FUNCTION_POOL[(symbol_draw * len(_FUNCTION_POOL)).astype(int)]
    is_function = (positions < HEAD_LENGTH) & (function_draw < _FUNCTION_CHANCE)
    return np.where(is_function, functions, FIRST_CONSTANT + terminal_indices.astype(int))


def _recombine(parents: Ints, rng: np.random.Generator) -> Ints:
    """A chromosome may copy from the one before it: all symbols past a point, or one gene."""
    copies_past_point, copies_gene = rng.random((2, POPULATION_SIZE, 1)) < _RECOMBINATION_RATE
    crossover_point = rng.integers(GENE_COUNT * GENE_LENGTH, size=(POPULATION_SIZE, 1))
    positions = np.arange(GENE_COUNT * GENE_LENGTH)
    is_past_point = positions >= crossover_point
    # The same random number chooses the gene.
    is_in_gene = positions // GENE_LENGTH == crossover_point % GENE_COUNT
    is_from_neighbour = (copies_past_point & is_past_point) | (copies_gene & is_in_gene)
    return np.where(is_from_neighbour.reshape(parents.shape), np.roll(parents, 1, axis=0), parents)


def _transpose(genes: Ints, rng: np.random.Generator) -> None:
    """In some genes, insert a copy of a short run of symbols into the head, which loses its end."""
    changed_genes = np.flatnonzero(rng.random(len(genes)) < _TRANSPOSITION_RATE)
    shape = (len(changed_genes), 1)
    destination = rng.integers(HEAD_LENGTH, size=shape)
    source = rng.integers(GENE_LENGTH - _LONGEST_TRANSPOSON, size=shape)
    length = 1 + rng.integers(_LONGEST_TRANSPOSON, size=shape)
    head_positions = _POSITIONS[:HEAD_LENGTH]
    # `origins` is the old position of the symbol that each position in the head gets.
    run_origins = source + head_positions - destination
    origins = np.where(head_positions < destination + length, run_origins, head_positions - length)
    origins = np.where(head_positions < destination, head_positions, origins)
    genes[changed_genes, :HEAD_LENGTH] = genes[changed_genes[:, None], origins]


def _invert(genes: Ints, rng: np.random.Generator) -> None:
    """In some genes, reverse a run of symbols within the head."""
    changed_genes = np.flatnonzero(rng.random(len(genes)) < _INVERSION_RATE)
    start, end = np.sort(rng.integers(HEAD_LENGTH, size=(2, len(changed_genes), 1)), axis=0)
    is_in_run = (start <= _POSITIONS) & (end >= _POSITIONS)
    origins = np.where(is_in_run, start + end - _POSITIONS, _POSITIONS)
    genes[changed_genes] = genes[changed_genes[:, None], origins]


def _costs(values: Floats, genes: Ints, y: Floats) -> Floats:
    """Each chromosome's information criterion. `values` is chromosomes × genes × rows.

    A gene that is constant, or undefined on some row, adds nothing and costs nothing.
    """
    with np.errstate(all="ignore"):
        means = values.mean(axis=2, keepdims=True)
        centred = values - means
        norms = np.sqrt(np.vecdot(centred, centred))
        rounding_error = 1e-6 * (1 + np.abs(means[..., 0]))
        is_usable = np.isfinite(norms) & (norms > rounding_error)
        centred /= norms[..., None]
    centred[~is_usable] = 0
    centred_y = y - y.mean()
    correlations = centred @ centred_y / (np.linalg.norm(centred_y) or 1)
    ridge = _NEGLIGIBLE_VARIANCE_SHARE / 100  # Else collinear or unusable genes have no solution.
    gram = centred @ centred.mT + ridge * np.eye(values.shape[1])
    r_squared = np.vecdot(correlations, np.linalg.solve(gram, correlations[..., None])[..., 0])
    misfit = len(y) * np.log(np.maximum(1 - r_squared, _NEGLIGIBLE_VARIANCE_SHARE))
    _, is_used = parse(genes)
    symbol_counts = is_used.sum(axis=-1) + 1  # A gene's coefficient counts as one more symbol.
    return misfit + _SYMBOL_COST * np.log(len(y)) * (symbol_counts * is_usable).sum(axis=1)


def _is_useful_gene(genes: Ints, X: Floats, y: Floats, factors: Floats | None = None) -> Bools:
    """Marks the subset of genes with the least cost. A gene that adds nothing is left out."""
    subsets = np.array(list(product([False, True], repeat=len(genes))), dtype=bool)
    values = np.where(subsets[..., None], express(genes, X, factors), 0)
    return subsets[_costs(values, genes, y).argmin()]


def _fit_factors(genes: Ints, X: Floats, y: Floats) -> Floats:
    """The least-squares values of `Formula.factors`."""
    _, is_used = parse(genes)
    has_factor = is_used & np.isin(genes, _SYMBOLS_WITH_FACTOR)

    def factors_from(free_factors: Floats) -> Floats:
        factors = np.ones(genes.shape)
        factors[has_factor] = free_factors
        return factors

    def errors(free_factors: Floats) -> Floats:
        values = express(genes, X, factors_from(free_factors))
        if not (np.abs(values) < _LARGEST_VALUE).all():  # NaN fails this too.
            return y - y.mean()  # Such factors count as no better than predicting the mean.
        intercept, *coefficients = _regress(values, y)
        return y - intercept - coefficients @ values

    initial_factors = np.ones(has_factor.sum())
    if not len(initial_factors):
        return factors_from(initial_factors)
    solution = least_squares(errors, initial_factors, max_nfev=_MAX_FACTOR_EVALUATIONS)
    return factors_from(solution.x)


def _regress(values: Floats, y: Floats) -> Floats:
    """The intercept, then each gene's coefficient."""
    design = np.column_stack([np.ones(len(y)), values.T])
    column_scales = np.abs(design).max(axis=0)
    return np.linalg.lstsq(design / column_scales, y)[0] / column_scales


@dataclass(frozen=True)
class _Term:
    """`factor·text`, a part of a printed formula. The factor is kept apart so that it can merge."""

    factor: float
    text: str = ""
    """The text is empty if the term is only a number."""
    is_compound: bool = False
    """Whether the text needs brackets as a divisor, or under a power."""

    @property
    def bracketed(self) -> str:
        return f"({self.text})" if self.is_compound else self.text

    def __str__(self) -> str:
        number = f"{self.factor:.{_PRINTED_DIGITS}g}"
        if not self.text:
            return number
        return {"1": self.text, "-1": f"-{self.text}"}.get(number, f"{number}*{self.text}")


def _column_terms(model: Learner) -> list[_Term]:
    """How each encoded column is written in a formula, with the factor by which it was scaled."""
    texts = []
    for name, levels in zip(model.input_names_, model.encoder_.levels, strict=True):
        is_identifier = name.isidentifier() and not keyword.iskeyword(name)
        quoted = name if is_identifier else f"`{name.replace('`', '``')}`"
        if levels is None:
            texts.append(quoted)
        else:
            texts += [f"({quoted} == {json.dumps(level, ensure_ascii=False)})" for level in levels]
    return [_Term(1 / scale, text) for text, scale in zip(texts, model.input_scales_, strict=True)]


def _gene_term(gene: Ints, factors: Floats, terminals: list[_Term], position: int = 0) -> _Term:
    if gene[position] >= FIRST_CONSTANT:
        return terminals[gene[position] - FIRST_CONSTANT]
    function = FUNCTIONS[gene[position]]
    first_operand, _ = parse(gene)
    operand_positions = first_operand[position] + np.arange(function.operand_count)
    operands = [_gene_term(gene, factors, terminals, each) for each in operand_positions]
    operands[-1] = _times(_Term(factors[position]), operands[-1])
    if not any(operand.text for operand in operands):
        return _Term(float(function.apply(*(operand.factor for operand in operands))))
    return _TERM_OPERATIONS[function.name](*operands)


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


def _divided_by(numerator: _Term, denominator: _Term) -> _Term:
    if numerator.text == denominator.text:
        return _Term(numerator.factor / denominator.factor)
    if not denominator.text:
        return _times(numerator, _Term(1 / denominator.factor))
    quotient = _Term(1, f"{numerator.text or 1}/{denominator.bracketed}", is_compound=True)
    return _times(_Term(numerator.factor / denominator.factor), quotient)


def _square_root(term: _Term) -> _Term:
    inner = replace(term, factor=math.copysign(1, term.factor))
    return _Term(math.sqrt(abs(term.factor)), f"sqrt({inner})")


_TERM_OPERATIONS: dict[str, Callable[..., _Term]] = {
    "+": _plus,
    "-": lambda first, second: _plus(first, replace(second, factor=-second.factor)),
    "*": _times,
    "/": _divided_by,
    "sqrt": _square_root,
    "square": lambda term: _Term(term.factor**2, f"{term.bracketed}**2", is_compound=True),
    "log": lambda term: _Term(1, f"log({term})"),
    "exp": lambda term: _Term(1, f"exp({term})"),
}
