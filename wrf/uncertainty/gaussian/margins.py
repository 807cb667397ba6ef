"""How far above its forecast a row may lie, checked against the model's own past errors."""

import numpy as np
from scipy.special import ndtri, stdtrit

from wrf.data.arrays import Floats, Ints
from wrf.uncertainty.gaussian.model import Forecast

_TAIL = 0.2
"""The mean of this share of the highest errors is far steadier than their 95% point."""
_TIMES_TO_WIDEN, _TIMES_TO_NARROW = 8, 15
"""After this many times, the errors count for as much as the model's own view of them."""
_NARROWEST = 0.7


def stretch_of(scores: Floats, times: Ints) -> float:
    """By what the margins must be multiplied to fit the upper tail of these standard scores."""
    scored = np.isfinite(scores) & (times > 0)  # the first time tests only the prior
    if not scored.any():
        return 1.0
    ordered = np.sort(scores[scored])
    count = max(round(_TAIL * len(ordered)), 1)
    expected = ndtri((np.arange(len(ordered)) + 0.625) / (len(ordered) + 0.25))  # Blom's
    seen = ordered[-count:].mean() / max(expected[-count:].mean(), 1)
    tested = len(np.unique(times[scored]))
    trust = tested / (tested + (_TIMES_TO_WIDEN if seen > 1 else _TIMES_TO_NARROW))
    return max(float(1 + trust * (seen - 1)), _NARROWEST)


def margins(forecast: Forecast, freedom: float, confidences: Floats) -> Floats:
    """Rows × confidences. Student's t allows for the scatter itself being uncertain."""
    squares = np.outer(forecast.scatter, stdtrit(freedom, confidences) ** 2)
    squares += np.outer(forecast.doubt, ndtri(confidences) ** 2)
    return np.sign(confidences - 0.5) * np.sqrt(squares)
