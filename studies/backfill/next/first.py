"""A first programme, before there are any records."""

from collections.abc import Mapping

from studies.answers.amounts import Amount
from studies.backfill.mix.question import Amounts, listed
from studies.backfill.next.proposal import Proposal, check_count
from studies.backfill.next.ranges import (
    AskedRanges,
    read_ranges,
    schema_before_records,
    spread_mixes,
)
from studies.backfill.programme import read_age
from studies.backfill.reading.flow import SLUMP, YIELD_STRESS
from studies.backfill.reading.layout import STRENGTH
from studies.findings import detail
from studies.records.units import parse_quantity
from wrf.errors import InputError

_EARLY_DAYS, _USUAL_DAYS = 7.0, 28.0
_LEAST_KPA = 100
"""The empty column is in kPa for a bare strength of this much or more, and else in MPa."""


def first_programme(
    ranges: AskedRanges,
    count: int,
    strength: Amounts = (),
    age: Amounts | None = None,
    *,
    settings: Mapping[str, float | str] | None = None,
    max_solids: float | None = None,
    max_yield_stress: Amount | None = None,
    min_slump: Amount | None = None,
) -> Proposal:
    """The mixes to cast first, spread over the doses that might be enough.

    Parameters
    ----------
    ranges
        The least and the most of each input, such as `{"binder": (3, 9), "solids": (70, 78)}`.
        For the binder's `type`, or other text, a list.
    count
        How many mixes.
    strength, age
        As for `BackfillPredictor.mixes`. They give the sheet its unit and its ages.
    settings
        Inputs that are the same in every mix.
    max_solids
        The highest solids content that will pump.
    max_yield_stress, min_slump
        With either, the solids vary more, and the sheet has a column for its readings.

    Returns
    -------
    The `mixes`, and a `sheet` for their results.

    Examples
    --------
    >>> first_programme({"binder": (3, 9)}, count=3).mixes["Binder (%)"].tolist()
    [3.0, 5.2, 9.0]
    """
    check_count(count)
    if max_solids is not None and not 0 < max_solids <= 100:
        raise InputError(f"The solids must be capped between 0 and 100%, not at {max_solids:g}.")
    unit, settings = _unit_of(listed(strength)), dict(settings or {})
    if max_solids and "solids" not in schema_before_records(ranges, settings, unit).roles:
        settings["solids"] = max_solids
    schema = schema_before_records(ranges, settings, unit)
    within, solids = read_ranges(ranges, settings, schema), schema.roles.get("solids")
    limits = {YIELD_STRESS: max_yield_stress, SLUMP: min_slump}
    readings = [
        f"{kind.name.capitalize()} ({parse_quantity(str(limit))[1] or kind.usual_unit})"
        for kind, limit in limits.items()
        if limit is not None
    ]
    mixes = spread_mixes(within.capped(solids, max_solids), count, schema, bool(readings))
    ages = [read_age(each, schema) or 0.0 for each in listed(age)] or [_USUAL_DAYS]
    ages += [_EARLY_DAYS] if min(ages) > _EARLY_DAYS else []
    found = [detail("There are no records yet, so the mixes are spread over their ranges.")]
    return Proposal.of(mixes, schema, ages, readings, findings=found)


def _unit_of(strengths: list[Amount]) -> str:
    value, unit = max(
        (parse_quantity(str(each)) for each in strengths),
        default=(_LEAST_KPA, None),
        key=lambda each: each[0],
    )
    if unit not in (None, *STRENGTH.units) or not value > 0:
        raise InputError("A strength is a number above zero, such as '800 kPa' or '1.5 MPa'.")
    return unit or ("kPa" if value >= _LEAST_KPA else "MPa")
