"""A formula as text, in the table's own names and units."""

import json
import keyword
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from wrf.data.arrays import Floats, Ints
from wrf.errors import InputError
from wrf.learners.gep.genes import CONSTANTS, FIRST_CONSTANT, FUNCTIONS, read
from wrf.learners.gep.search import Formula
from wrf.learners.learner import Learner

_DIGITS = 6
_NEGLIGIBLE = 1e-7  # of the target's standard deviation


@dataclass(frozen=True)
class _Term:
    """`factor·text`. Factors move outward, so that those of the units gather into one number."""

    factor: float
    text: str = ""
    """Empty for a plain number."""
    is_compound: bool = False
    """Whether it needs brackets as a divisor, or under a power."""

    @property
    def enclosed(self) -> str:
        return f"({self.text})" if self.is_compound else self.text

    def __str__(self) -> str:
        number = f"{self.factor:.{_DIGITS}g}"
        if not self.text:
            return number
        return {"1": self.text, "-1": f"-{self.text}"}.get(number, f"{number}*{self.text}")


def formula_of(model: Learner) -> str:
    """The formula that gene expression programming has found, in the data's own units.

    Parameters
    ----------
    model
        A fitted `LEARNERS["gep"]`.

    Returns
    -------
    Text that `pandas.DataFrame.eval` can work out, such as ``2 + 3*depth/`Distance (m)` ``.

    Examples
    --------
    >>> import pandas as pd
    >>> from wrf.learners import LEARNERS
    >>> table = pd.DataFrame({"depth": range(1, 31)})
    >>> formula_of(LEARNERS["gep"](0).fit(table, 2 + 3 * table["depth"]))
    '2 + 3*depth'
    """
    formula = getattr(model, "predictor_", None)
    if not isinstance(formula, Formula):
        raise InputError("Only a fitted `gep` has a formula.")
    terminals = [*map(_Term, CONSTANTS), *_columns(model)]
    unit = float(model.target_scale_)
    terms = [] if abs(formula.intercept) < _NEGLIGIBLE else [_Term(unit * formula.intercept)]
    for gene, factors, coefficient in zip(
        formula.genes, formula.factors, formula.coefficients, strict=True
    ):
        terms.append(_times(_Term(unit * coefficient), _term(gene, factors, terminals)))
    return _joined(terms) or "0"


def _columns(model: Learner) -> list[_Term]:
    texts = []
    for name, levels in zip(model.input_names_, model.encoder_.levels, strict=True):
        is_plain = name.isidentifier() and not keyword.iskeyword(name)
        quoted = name if is_plain else f"`{name.replace('`', '``')}`"
        if levels is None:
            texts.append(quoted)
        else:
            texts += [f"({quoted} == {json.dumps(level, ensure_ascii=False)})" for level in levels]
    return [_Term(1 / scale, text) for text, scale in zip(texts, model.input_scales_, strict=True)]


def _term(gene: Ints, factors: Floats, terminals: list[_Term], place: int = 0) -> _Term:
    if gene[place] >= FIRST_CONSTANT:
        return terminals[gene[place] - FIRST_CONSTANT]
    function, first = FUNCTIONS[gene[place]], read(gene)[0][place]
    operands = [_term(gene, factors, terminals, first + k) for k in range(function.operands)]
    operands[-1] = _times(_Term(factors[place]), operands[-1])
    if not any(operand.text for operand in operands):
        return _Term(float(function.apply(*(operand.factor for operand in operands))))
    return _WRITERS[function.name](*operands)


def _joined(terms: list[_Term]) -> str:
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
    return _Term(first.factor, f"({_joined(inner)})")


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
