"""How far above its forecast a row may lie, checked against the model's own past errors."""

import numpy as np
from scipy.special import ndtri, stdtrit

from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.gaussian.model import Forecast

_TAIL = 0.2
"""The mean of this share of the highest errors is far steadier than their 95% point."""
_TIMES_TO_WIDEN, _TIMES_TO_NARROW = 15, 4
"""After this many times, the errors count for as much as the model's own view of them."""
_DOUBT_OF_NARROWING = 0.3
_EARLY = 0.3
"""Errors in this first share of the times are those of a model that knew much less."""
_ALLOWANCE, _FEW_TIMES = 0.03, 8
"""No model is exactly right, least of all after a few times, so every margin is a little wider."""


def stretch_of(scores: Floats, times: Ints, narrowest: float = 0.7, for_few: float = 3.0) -> float:
    """By what the margins must be multiplied to fit the upper tail of these standard scores.

    `for_few` is the allowance for few times. Rows from a designed experiment need less of it.
    """
    scored = np.isfinite(scores) & (times > _EARLY * times[-1])
    tested = len(np.unique(times[scored]))
    excess = _upper_tail(scores[scored]) - 1 if tested else 0.0
    if excess >= 0:
        stretch = 1 + excess * tested / (tested + _TIMES_TO_WIDEN)
    else:
        clear = min(excess + _DOUBT_OF_NARROWING / np.sqrt(tested), 0)
        stretch = max(1 + clear * tested / (tested + _TIMES_TO_NARROW), narrowest)
    return float(stretch * (1 + _ALLOWANCE + for_few / (times[-1] + 1 + _FEW_TIMES)))


def _upper_tail(scores: Floats) -> float:
    """The mean of the highest scores, over what a normal distribution would give."""
    count = max(round(_TAIL * len(scores)), 1)
    normal = ndtri((np.arange(len(scores)) + 0.625) / (len(scores) + 0.25))  # Blom's
    return float(np.sort(scores)[-count:].mean() / max(normal[-count:].mean(), 1))


def margins(forecast: Forecast, freedom: float, confidences: Floats) -> Floats:
    """Rows × confidences. Student's t allows for the scatter itself being uncertain."""
    squares = np.outer(forecast.scatter, stdtrit(freedom, confidences) ** 2)
    squares += np.outer(forecast.doubt, ndtri(confidences) ** 2)
    return np.sign(confidences - 0.5) * np.sqrt(squares)
