"""What a plan is asked: the receptors, as each of the site's models sees them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from studies.blasting import cautions
from studies.blasting.fitted import Fitted, site_of
from studies.blasting.limits.reading import (
    Limits,
    is_bare_number,
    listed,
    read_limit,
    require_use_of_frequency,
)
from studies.blasting.planning.companion import (
    find_companion,
    on_other_confidence,
    site_limit_on_other,
)
from studies.blasting.planning.locating import Located
from studies.blasting.readings import Logs
from studies.blasting.receptors import Receptors, Source, read_receptors
from studies.findings import Finding, HasFindings, at_level, caution, detail, require_settled
from studies.questions.amounts import require_unit
from studies.questions.rows import as_inputs
from studies.records.roles import quoted
from wrf.errors import InputError


@dataclass(frozen=True)
class Question(HasFindings):
    sides: list[Located]
    """For the model that was asked, and then for its companion if that has limits to apply."""
    confidence: float
    findings: list[Finding]

    @classmethod
    def of(
        cls,
        fitted: Fitted,
        source: Source,
        confidence: float,
        limit: Limits | None,
        frequency: float | None,
        companion: Fitted | None = None,
        design: Mapping[str, float | str] | None = None,
    ) -> Self:
        fitted.provenance.require_settled()
        logs = fitted.logs
        own = read_receptors(source, logs).with_limit(read_limit(limit, logs.schema, frequency))
        if fitted.site is None:
            _require_units(own, limit, logs)
        settings = _settings(fitted, design or {})
        require_use_of_frequency(own.limits, frequency)
        limits = [replace(each, frequency=each.frequency or frequency) for each in own.limits]
        pairs = [(fitted, replace(own, limits=limits))]
        found = [*fitted.provenance.findings, *fitted.findings, *own.findings]
        other = "vibration" if logs.is_airblast else "airblast"
        if companion and companion.logs.quantity != other:
            raise InputError(f"The companion must be a model of {other}.")
        for_all = site_limit_on_other(fitted.provenance.home, logs.is_airblast)
        if own.has_other_limits or for_all:
            if companion := companion or find_companion(fitted):
                theirs = read_receptors(source, companion.logs, asked_first=False)
                theirs = theirs.with_limit(read_limit(for_all, companion.logs.schema))
                pairs.append((companion, theirs))
                found += at_level(theirs.findings, "open") + on_other_confidence(fitted, confidence)
            found += _on_companion(companion, other, found)

        limited = np.array([[bool(each.clauses) for each in read.limits] for _, read in pairs])
        if free := [own.names[place] for place in np.flatnonzero(~limited.any(axis=0))]:
            raise InputError(
                f"There is no limit on {logs.quantity} for {quoted(free[:5])}. Give each receptor "
                "one in a column named 'Limit', or give --limit for all."
            )
        sides = []
        for (model, receptors), has_limit in zip(pairs, limited, strict=True):
            try:
                cautions.require_bound(model.site, confidence)
                if model.site:
                    cautions.require_charge_law(model.site)
            except InputError as refusal:
                raise InputError(f"There is no plan for {model.logs.quantity}. {refusal}") from None
            # The other reading's records may have another design, so it takes only the kind.
            known = settings if model is fitted else model.logs.kinds
            fixed = {name: value for name, value in settings.items() if name in known}
            sides.append(Located.of(model, receptors, fixed))
            if without := [own.names[place] for place in np.flatnonzero(~has_limit)]:
                names = cautions.listed(without)
                found.append(detail(f"There is no limit on {model.logs.quantity} at {names}."))
            for each in receptors.limits:
                found += each.findings(model.logs.schema.meaning)
        if not limited[0].any():
            raise InputError(f"No receptor has a limit on {logs.quantity}. Ask the {other} study.")
        found += _on_monitoring(sides[0])
        require_settled(found)
        return cls(sides, confidence, list(dict.fromkeys(found)))

    def to_own_unit(self, side: Located) -> float:
        """What takes that side's charges to the unit of the model that was asked."""
        ours, theirs = self.sides[0].fitted.logs, side.fitted.logs
        return theirs.kilograms_per_charge / ours.kilograms_per_charge


def _on_companion(companion: Fitted | None, other: str, known: list[Finding]) -> list[Finding]:
    if companion is None:
        return [
            caution(f"The limits on {other} are not applied, since there are no records of it.")
        ]
    warnings = at_level(companion.provenance.findings, "open", "caution")
    return [
        detail(f"The limits on {other} apply too, by {companion.provenance.title}."),
        *(replace(e, text=f"For {other}: {e.text}") for e in warnings if e not in known),
    ]


def _settings(fitted: Fitted, design: Mapping[str, float | str]) -> dict[str, float | str]:
    """The kind of blast and its design, under the model's own names."""
    if not design:
        return {}
    logs = fitted.logs
    if others := [name for name in design if name not in (*logs.kinds, *logs.design)]:
        choices = ", ".join([*logs.kinds, *logs.design]) or "none"
        raise InputError(f"{others[0]!r} cannot be set in a plan. Those that can: {choices}.")
    row = as_inputs(pd.DataFrame([dict(design)]), logs.schema, [])
    cautions.require_design(site_of(fitted), row, list(design))
    return {name: row.at[0, name] for name in design}


def _require_units(receptors: Receptors, limit: Limits | None, logs: Logs) -> None:
    """With no records, nothing tells what a bare number is in."""
    for bare in filter(is_bare_number, listed(limit)):
        require_unit(str(bare), logs.schema.units[logs.schema.target])
    if receptors.length_unit is None or receptors.has_bare_limits:
        raise InputError(
            "With no records, the receptors must state their units, in headings such as "
            "'Distance (m)' or 'Easting (ft)', and 'Limit (mm/s)'."
        )


def _on_monitoring(side: Located) -> list[Finding]:
    if side.fitted.site is None:
        return []
    if not side.fitted.logs.has_places:
        return [
            caution(
                "The records do not say where each reading was taken. So a receptor on ground that "
                "reads high may be over its limit more often than this plan says."
            )
        ]
    if unknown := [side.receptors.names[at] for at in np.flatnonzero(side.monitored != "yes")]:
        names = cautions.listed(unknown)
        text = f"Never monitored, and so allowed no more than the worst location: {names}."
        return [detail(text)]
    return []
