"""From one generation to the next. A population is an array of chromosomes × genes × symbols."""

import numpy as np

from wrf.data.arrays import Floats, Ints
from wrf.learners.gep.genes import CONSTANTS, FIRST_CONSTANT, FUNCTIONS, HEAD, LENGTH

CHROMOSOMES = 100
GENES = 3

_TOURNAMENT = 3
_MUTATION = 0.08  # for each symbol
_INVERSION = _TRANSPOSITION = 0.1  # for each gene
_RECOMBINATION = 0.3  # for each chromosome, by each of the two kinds
_LONGEST_TRANSPOSON = 3
_FUNCTION_SHARE = 0.55  # of the symbols drawn for a head
_CONSTANT_SHARE = 0.15  # of the other symbols

_FUNCTION_POOL = np.repeat(np.arange(len(FUNCTIONS)), [each.frequency for each in FUNCTIONS])
_PLACES = np.arange(LENGTH)


def random_population(columns: int, rng: np.random.Generator) -> Ints:
    places = np.tile(_PLACES, CHROMOSOMES * GENES)
    return _random_symbols(places, columns, rng).reshape(CHROMOSOMES, GENES, LENGTH)


def breed(population: Ints, costs: Floats, columns: int, rng: np.random.Generator) -> Ints:
    """The children of tournaments' winners, and the best chromosome unchanged."""
    entrants = rng.integers(CHROMOSOMES, size=(CHROMOSOMES, _TOURNAMENT))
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
    """Some take from their neighbour all that follows one point, and some take one whole gene."""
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
    """Reverse a stretch of the head."""
    (chosen,) = (rng.random(len(genes)) < _INVERSION).nonzero()
    start, end = np.sort(rng.integers(HEAD, size=(2, len(chosen), 1)), axis=0)
    inside = (start <= _PLACES) & (end >= _PLACES)
    genes[chosen] = genes[chosen[:, None], np.where(inside, start + end - _PLACES, _PLACES)]
