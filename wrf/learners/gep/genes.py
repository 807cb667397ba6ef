"""Genes, and their values on rows of data. A whole population is worked out at once.

A gene is a row of symbols, read breadth-first: each function takes the next unused symbols as its
operands. Symbols number the functions, then the constants, then the columns of the data.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from wrf.data.arrays import Bools, Floats, Ints

HEAD = 5
"""A gene's first symbols may be functions. The rest are just enough to give them all operands."""
LENGTH = 2 * HEAD + 1
CONSTANTS = (0.3, 1.0, 3.0)


@dataclass(frozen=True)
class Function:
    name: str
    operands: int
    apply: Callable[..., Floats]
    frequency: int
    """How often it is drawn, beside the others."""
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
FIRST_CONSTANT = len(FUNCTIONS)
FIRST_COLUMN = FIRST_CONSTANT + len(CONSTANTS)

_OPERANDS = np.array([*(function.operands for function in FUNCTIONS), 0])


def read(genes: Ints) -> tuple[Ints, Bools]:
    """For each symbol: where its first operand is, and whether the formula reaches it."""
    operands = _OPERANDS[np.minimum(genes, FIRST_CONSTANT)]
    first_operand = 1 + operands.cumsum(axis=-1) - operands
    return first_operand, np.logical_and.accumulate(np.arange(LENGTH) < first_operand, axis=-1)


def express(genes: Ints, X: Floats, factors: Floats | None = None) -> Floats:
    """Genes × rows of values, which are not finite where a function is undefined.

    `factors` has the shape of `genes`, and multiplies each function's last operand.
    """
    first_operand, reached = read(genes)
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
