"""What a plan is asked: the receptors, as each of the site's models sees them."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from studies.answers.amounts import require_unit
from studies.answers.coverage import coverage_from_json, describe_coverage
from studies.answers.rows import as_inputs
from studies.blasting import site_findings as cautions
from studies.blasting.fitted import Fitted, site_of
from studies.blasting.limits.reading import (
    Limits,
    is_bare_number,
    listed,
    read_limit,
    require_use_of_frequency,
)
from studies.blasting.limits.stated import LIMIT, UNDECIDED
from studies.blasting.model.scale import LogScale
from studies.blasting.plan.locating import Located
from studies.blasting.receptors import Receptors, Source, read_receptors
from studies.current import Current, beside, up_to_date
from studies.findings import (
    Finding,
    HasFindings,
    at_level,
    caution,
    detail,
    open_point,
    quoted,
    require_settled,
)
from studies.home.folder import Finished, Home
from studies.home.site_file import read_site_file
from studies.records.columns import read_heading
from studies.spec.study import Study, shipped
from wrf.errors import InputError
from wrf.saving.archive import load_model

# JOINED companion: The study of the same site's other reading: airblast beside vibration, or the reverse.


def find_companion(fitted: Fitted) -> Fitted | None:
    """It is kept as current as this model is, and fitted on the same sheet if it was never run."""
    found = _companion(fitted)
    return found.predictor if found else None


def with_other_limits(
    fitted: Fitted, rows: pd.DataFrame, verdicts: np.ndarray, limits: np.ndarray, confidence: float
) -> tuple[np.ndarray, list[Finding]]:
    """The verdicts of planned rows that also state `limits` on the other reading.

    Such a row passes only if the companion passes it too.
    """
    is_limited, other = limits != "", "vibration" if fitted.scale.is_airblast else "airblast"
    if not is_limited.any():
        return verdicts, []
    if (companion := _companion(fitted)) is None:
        text = f"A row with a limit on {other} cannot pass, since there are no records of {other}."
        return np.where(is_limited & (verdicts == "pass"), UNDECIDED, verdicts), [caution(text)]
    theirs = companion.predictor.answer(rows.assign(**{LIMIT: limits}), confidence).table["verdict"]
    fails = (theirs == "fail").to_numpy()
    text = f"The rows' limits on {other} apply too. Rows that fail on {other}: {fails.sum():,}."
    return np.where(fails, "fail", verdicts), [caution(text) if fails.any() else detail(text)]


def site_limit_on_other(home: str | None, airblast: bool) -> Limits | None:
    """The limit on the other reading that its own table of site.toml gives."""
    if home is None:
        return None
    kind = "ppv" if airblast else "airblast"
    site = read_site_file(Home(home), kind)
    return site.options["limit"] if site.has_own(kind, "limit") else None


def on_other_confidence(fitted: Fitted, confidence: float) -> list[Finding]:
    """A plan holds both readings to one confidence, so the other's table may not ask for more."""
    if fitted.provenance.home is None:
        return []
    kind = _other_study(fitted).name
    site = read_site_file(Home(fitted.provenance.home), kind)
    theirs = site.options["confidence"] if site.has_own(kind, "confidence") else None
    if not isinstance(theirs, float) or theirs <= confidence:
        return []
    text = (
        f"site.toml asks for a confidence of {theirs:g} under [{kind}], but this plan, which is "
        f"for both readings, is at {confidence:g}. Move that line above the first line in "
        "brackets, or ask with that confidence."
    )
    return [open_point(text)]


def on_unapplied_limit(fitted: Fitted) -> list[Finding]:
    """For an answer that is for one reading alone, at a site that also limits the other."""
    scale = fitted.scale
    if not site_limit_on_other(fitted.provenance.home, scale.is_airblast):
        return []
    text = (
        f"This is for {scale.quantity} alone. The site's limit on "
        f"{'vibration' if scale.is_airblast else 'airblast'} is not applied, and may allow far "
        "less. The `plan` command applies both."
    )
    return [caution(text)]


def how_its_bound_held(fitted: Fitted) -> list[str]:
    """Of the companion of this model, as its run or its refit found."""
    found = _companion(fitted)
    return describe_coverage(coverage_from_json(found.coverage)) if found and found.coverage else []


def _companion(fitted: Fitted) -> Current | None:
    if fitted.provenance.home is None:
        return None
    home, study = Home(fitted.provenance.home), _other_study(fitted)
    site = read_site_file(home, study.name)
    ours = Path(fitted.provenance.sheet) if fitted.provenance.sheet and _has_other(fitted) else None
    named = site.data if site.has_own(study.name, "data") else None
    if finished := _study_of_same_shots(fitted, home, study):
        if ours and not named:
            # Its own file may be last month's copy of ours. It may also be a log of its own.
            with suppress(InputError):
                on_ours = up_to_date(study, home, finished, site, ours)
                if on_ours.refit or not at_level(on_ours.provenance.findings, "open"):
                    return on_ours
        return up_to_date(study, home, finished, site, named)
    sheet = named or ours
    return beside(study, home, fitted.provenance.study, site, sheet) if sheet else None


def _other_study(fitted: Fitted) -> Study:
    return shipped("ppv" if fitted.scale.is_airblast else "airblast")


def _has_other(fitted: Fitted) -> bool:
    """Whether the model's sheet has a column of the other reading."""
    target = _other_study(fitted).layout.target
    headings = map(read_heading, fitted.records.unused if fitted.records else ())
    return any(each.rank(target) is not None or each.unit in target.units for each in headings)


def _study_of_same_shots(fitted: Fitted, home: Home, study: Study) -> Finished | None:
    """The latest that shares over half of the smaller one's shots."""
    ours = _shots(fitted)
    for finished in home.current(study.name):
        if finished.format > 1 and (fitted.provenance.simulated or not finished.simulated):
            theirs = _shots(load_model(home.model_of(finished)))
            if 2 * (ours & theirs).total() > min(ours.total(), theirs.total()):
                return finished
    return None


def _shots(fitted: Fitted) -> Counter[tuple[float, ...]]:
    """Each reading's distance and charge, roughly enough to survive a change of units."""
    if fitted.records is None:
        return Counter()
    scale = fitted.scale
    metric = np.log([scale.metres_per_distance, scale.kilograms_per_charge])
    return Counter(map(tuple, (scale.shots(fitted.records.X) + metric).round(2).tolist()))


# JOINED question: What a plan is asked: the receptors, as each of the site's models sees them.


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
        scale = fitted.scale
        own = read_receptors(source, scale).with_limit(read_limit(limit, scale.schema, frequency))
        if fitted.site is None:
            _require_units(own, limit, scale)
        settings = _settings(fitted, design or {})
        require_use_of_frequency(own.limits, frequency)
        limits = [replace(each, frequency=each.frequency or frequency) for each in own.limits]
        pairs = [(fitted, replace(own, limits=limits))]
        found = [*fitted.provenance.findings, *fitted.findings, *own.findings]
        other = "vibration" if scale.is_airblast else "airblast"
        if companion and companion.scale.quantity != other:
            raise InputError(f"The companion must be a model of {other}.")
        for_all = site_limit_on_other(fitted.provenance.home, scale.is_airblast)
        if own.has_other_limits or for_all:
            if companion := companion or find_companion(fitted):
                theirs = read_receptors(source, companion.scale, asked_first=False)
                theirs = theirs.with_limit(read_limit(for_all, companion.scale.schema))
                pairs.append((companion, theirs))
                found += at_level(theirs.findings, "open") + on_other_confidence(fitted, confidence)
            found += _on_companion(companion, other, found)

        limited = np.array([[bool(each.clauses) for each in read.limits] for _, read in pairs])
        if free := [own.names[place] for place in np.flatnonzero(~limited.any(axis=0))]:
            raise InputError(
                f"There is no limit on {scale.quantity} for {quoted(free[:5])}. Give each receptor "
                "one in a column named 'Limit', or give --limit for all."
            )
        sides = []
        for (model, receptors), has_limit in zip(pairs, limited, strict=True):
            try:
                cautions.require_bound(model.site, confidence)
                if model.site:
                    cautions.require_charge_law(model.site)
            except InputError as refusal:
                raise InputError(
                    f"There is no plan for {model.scale.quantity}. {refusal}"
                ) from None
            # The other reading's records may have another design, so it takes only the kind.
            known = settings if model is fitted else model.scale.kinds
            fixed = {name: value for name, value in settings.items() if name in known}
            sides.append(Located.of(model, receptors, fixed))
            if without := [own.names[place] for place in np.flatnonzero(~has_limit)]:
                names = cautions.listed(without)
                found.append(detail(f"There is no limit on {model.scale.quantity} at {names}."))
            for each in receptors.limits:
                found += each.findings(model.scale.schema.meaning)
        if not limited[0].any():
            raise InputError(f"No receptor has a limit on {scale.quantity}. Ask the {other} study.")
        found += _on_monitoring(sides[0])
        require_settled(found)
        return cls(sides, confidence, list(dict.fromkeys(found)))

    def to_own_unit(self, side: Located) -> float:
        """What takes that side's charges to the unit of the model that was asked."""
        ours, theirs = self.sides[0].fitted.scale, side.fitted.scale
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
    scale = fitted.scale
    if others := [name for name in design if name not in (*scale.kinds, *scale.design)]:
        choices = ", ".join([*scale.kinds, *scale.design]) or "none"
        raise InputError(f"{others[0]!r} cannot be set in a plan. Those that can: {choices}.")
    row = as_inputs(pd.DataFrame([dict(design)]), scale.schema, [])
    cautions.require_design(site_of(fitted), row, list(design))
    return {name: row.at[0, name] for name in design}


def _require_units(receptors: Receptors, limit: Limits | None, scale: LogScale) -> None:
    """With no records, nothing tells what a bare number is in."""
    for bare in filter(is_bare_number, listed(limit)):
        require_unit(str(bare), scale.schema.units[scale.schema.target])
    if receptors.length_unit is None or receptors.has_bare_limits:
        raise InputError(
            "With no records, the receptors must state their units, in headings such as "
            "'Distance (m)' or 'Easting (ft)', and 'Limit (mm/s)'."
        )


def _on_monitoring(side: Located) -> list[Finding]:
    if side.fitted.site is None:
        return []
    if not side.fitted.scale.has_places:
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
