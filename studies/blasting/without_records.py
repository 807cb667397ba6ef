"""Answers for a site that has no records yet: from the prior, or from the user's own law."""

import numpy as np

from studies.blasting.predictor import BlastPredictor
from studies.blasting.priors import VIBRATION, Prior
from studies.blasting.published import Published
from studies.blasting.readings import Logs
from studies.records.model import Schema
from studies.spec.provenance import Provenance
from wrf.errors import InputError

_MOST_B = 4.0


def new_site(
    law: tuple[float, float] | None = None,
    *,
    units: tuple[str, str, str] | None = None,
    prior: Prior = VIBRATION,
) -> BlastPredictor:
    """A predictor that rests on no records. Every amount that it is given must have a unit.

    Parameters
    ----------
    law
        K and b of your own median law, in mm/s, m and kg. The usual scatter is added to it.
        Without one, the answer also allows for how much sites differ.
    units
        Of the answers' distance, charge and reading. By default they are metric.
    prior
        What is published about the kind of reading.

    Returns
    -------
    A model that answers `max_charge`, `safe_distance` and `predict`.

    Examples
    --------
    >>> new_site().max_charge("300 m", "10 mm/s").max_charge
    29.63
    """
    if law and not (0 < law[0] < np.inf and 0 < law[1] <= _MOST_B):
        raise InputError(
            f"A law needs K above zero and b from 0 to {_MOST_B:g}, such as 1140,1.6; "
            f"not {law[0]:g},{law[1]:g}."
        )
    names = ("distance", "charge", "reading")
    stated = dict(zip(names, units or ("m", "kg", prior.unit), strict=True))
    roles = {name: name for name in names[:2]}
    logs = Logs(Schema("reading", list(roles), [], None, roles, stated))
    model = Published(logs, prior, law)
    source = f"the law K = {law[0]:g}, b = {law[1]:g}" if law else "published figures"
    provenance = Provenance("a new site", f"no records, but {source}", rows=0)
    return BlastPredictor(logs, model, model.line, None, provenance)
