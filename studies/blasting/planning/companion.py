"""The study of the same site's other reading: airblast beside vibration, or the reverse."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from studies.blasting.fitted import Fitted
from studies.blasting.limits.reading import Limits
from studies.blasting.limits.stated import LIMIT
from studies.blasting.limits.verdicts import UNDECIDED
from studies.current import Current, beside, up_to_date
from studies.findings import Finding, at_level, caution, detail, open_point
from studies.questions.coverage import from_rows, how_it_held
from studies.records.headings import read_heading
from studies.spec.study import Study, shipped
from studies.store.home import Home
from studies.store.site_file import read_site_file
from studies.store.summary import Finished
from wrf.errors import InputError
from wrf.saving.archive import load_model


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
    is_limited, other = limits != "", "vibration" if fitted.logs.is_airblast else "airblast"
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
    logs = fitted.logs
    if not site_limit_on_other(fitted.provenance.home, logs.is_airblast):
        return []
    text = (
        f"This is for {logs.quantity} alone. The site's limit on "
        f"{'vibration' if logs.is_airblast else 'airblast'} is not applied, and may allow far "
        "less. The `plan` command applies both."
    )
    return [caution(text)]


def how_its_bound_held(fitted: Fitted) -> list[str]:
    """Of the companion of this model, as its run or its refit found."""
    found = _companion(fitted)
    return how_it_held(from_rows(found.coverage)) if found and found.coverage else []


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
    return shipped("ppv" if fitted.logs.is_airblast else "airblast")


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
    logs = fitted.logs
    metric = np.log([logs.metres_per_distance, logs.kilograms_per_charge])
    return Counter(map(tuple, (logs.shots(fitted.records.X) + metric).round(2).tolist()))
