"""Answers for a site that has no records yet: from the prior, or from the user's own law."""

from studies.blasting.model.priors import VIBRATION, Prior
from studies.blasting.model.scale import LogScale
from studies.blasting.predictor import BlastPredictor
from studies.blasting.upper_bound import Published
from studies.records.records import Schema
from studies.records.units import LARGEST_MEASURE, convert, kind_of
from studies.spec.provenance import Provenance
from wrf.errors import InputError

_MOST_B = 4.0
US_UNITS = frozenset({"ft", "yd", "mi", "lb", "in/s", "psi"})


def new_site(
    law: tuple[float, float] | None = None,
    *,
    law_units: str | None = None,
    units: tuple[str, str, str] | None = None,
    prior: Prior = VIBRATION,
) -> BlastPredictor:
    """A predictor that rests on no records. Every amount that it is given must have a unit.

    Parameters
    ----------
    law
        K and b of your own median law. The usual scatter is added to it. Without one, the answer
        also allows for how much sites differ.
    law_units
        `metric` for mm/s (or kPa), m and kg, or `us` for in/s (or psi), ft and lb. It is metric by
        default, but must be given if any amount is in US units.
    units
        Of the answers' distance, charge and reading. By default they are metric.
    prior
        What is published about the kind of reading.

    Returns
    -------
    A model that answers `max_charge`, `safe_distance`, `predict` and `plan`.

    Examples
    --------
    >>> new_site().max_charge("300 m", "10 mm/s").max_charge
    29.63
    """
    if law and not (0 < law[0] < LARGEST_MEASURE and 0 < law[1] <= _MOST_B):
        raise InputError(
            f"A law needs K above zero and b from 0 to {_MOST_B:g}, such as 1140,1.6; "
            f"not {law[0]:g},{law[1]:g}."
        )
    names = ("distance", "charge", "reading")
    stated = dict(zip(names, units or ("m", "kg", prior.unit), strict=True))
    roles = {name: name for name in names[:2]}
    scale = LogScale(Schema("reading", list(roles), [], None, roles, stated))
    if law and law_units is None and US_UNITS.intersection(stated.values()):
        raise InputError(
            "The question is in US units, so the law may be too. Add --law-units us if it is in "
            "in/s (or psi), ft and lb, or --law-units metric if it is in mm/s (or kPa), m and kg."
        )
    if law_units not in (None, "metric", "us"):
        raise InputError(f"A law's units are 'metric' or 'us', not {law_units!r}.")
    model = Published(scale, prior, _in_metric(law, prior) if law and law_units == "us" else law)
    source = f"the law K = {law[0]:g}, b = {law[1]:g}" if law else "published figures"
    source += " in US units" if law and law_units == "us" else ""
    provenance = Provenance("a new site", f"no records, but {source}", rows=0)
    return BlastPredictor(scale, model, model.line, None, provenance)


def asked_in(
    unit: str | None, reading: str | None, law: str | None, law_units: str | None, prior: Prior
) -> BlastPredictor:
    """For a command, which answers in the kind of `unit`, and of `reading`, that it is asked in."""
    numbers = None
    if law is not None:
        try:
            K, b = map(float, law.split(","))
        except ValueError:
            raise InputError(f"Write --law as K,b, such as 1140,1.6, and not as {law}.") from None
        numbers = K, b
    is_us = unit in US_UNITS
    usual = "in/s" if is_us and prior.unit == "mm/s" else prior.unit
    units = ("ft", "lb", reading or usual) if is_us else ("m", "kg", reading or usual)
    return new_site(numbers, law_units=law_units, units=units, prior=prior)


def _in_metric(law: tuple[float, float], prior: Prior) -> tuple[float, float]:
    (K, b), unit = law, "in/s" if kind_of(prior.unit) == "velocity" else "psi"
    scaled = convert(1.0, "ft", "m") / convert(1.0, "lb", "kg") ** prior.scaling
    return convert(K, unit, prior.unit) * scaled**b, b
