"""Finds a study's companion: the site's airblast study for a vibration study, or the reverse.

The home is the site's folder, which holds its studies and its settings, site.toml.
"""

from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from studies.blasting.fitted import FittedSite
from studies.current import Current, fitted_beside, up_to_date
from studies.findings import Finding, at_level, caution
from studies.home.folder import Home, StudySummary
from studies.home.site_file import read_site_file
from studies.records.columns import read_heading
from studies.spec.study import Study, shipped
from wrf.errors import InputError
from wrf.saving.archive import load_model


def companion_name(is_primary_airblast: bool) -> str:
    """The name of the companion. The primary study is the one that the user asked."""
    return "ppv" if is_primary_airblast else "airblast"


def companion_option(home: str | None, is_primary_airblast: bool, key: str) -> Any:
    """An option that site.toml gives under the companion's heading, such as [airblast]; or None."""
    if home is None:
        return None
    name = companion_name(is_primary_airblast)
    site_file = read_site_file(Home(home), name)
    return site_file.options[key] if site_file.has_own(name, key) else None


def unapplied_limit_findings(fitted: FittedSite) -> list[Finding]:
    """A caution for an answer on one quantity, at a site that also limits the other."""
    scale = fitted.scale
    if not companion_option(fitted.provenance.home, scale.is_airblast, "limit"):
        return []
    text = (
        f"This is for {scale.quantity} alone. The site's limit on {scale.other_quantity} is not "
        "applied, and may allow far less. The `plan` command applies both."
    )
    return [caution(text)]


def find_companion(fitted: FittedSite) -> FittedSite | None:
    """The model of `companion_study`, or None if the site has no records of that quantity."""
    companion = companion_study(fitted)
    return companion.predictor if companion else None


def companion_study(fitted: FittedSite) -> Current | None:
    """The companion, refitted if its sheet has changed, or fitted now if it was never run."""
    provenance = fitted.provenance
    if provenance.home is None:
        return None
    home, study = Home(provenance.home), shipped(companion_name(fitted.scale.is_airblast))
    site_file = read_site_file(home, study.name)
    separate_sheet = site_file.data if site_file.has_own(study.name, "data") else None
    shared_sheet = None  # the sheet of `fitted`, if it has readings of both quantities
    if provenance.sheet and _has_readings_for(study, fitted):
        shared_sheet = Path(provenance.sheet)
    if not (stored_run := _run_of_same_shots(fitted, home, study)):
        sheet = separate_sheet or shared_sheet
        return fitted_beside(study, home, provenance.study, site_file, sheet) if sheet else None
    if shared_sheet and not separate_sheet:
        # The companion may have been run on an older copy of the shared sheet, so that sheet is
        # tried first. The companion keeps its own sheet if the shared one is refused, or if that
        # gives no refit and leaves open points.
        with suppress(InputError):
            on_shared_sheet = up_to_date(study, home, stored_run, site_file, shared_sheet)
            if on_shared_sheet.refit or not at_level(on_shared_sheet.provenance.findings, "open"):
                return on_shared_sheet
    return up_to_date(study, home, stored_run, site_file, separate_sheet)


def _has_readings_for(study: Study, fitted: FittedSite) -> bool:
    """Whether the sheet behind `fitted` also has a column of the other study's readings."""
    target = study.layout.target
    headings = map(read_heading, fitted.records.unused if fitted.records else ())
    # A heading counts if it names the target (`rank` is None otherwise), or has one of its units.
    return any(each.rank(target) is not None or each.unit in target.units for each in headings)


def _run_of_same_shots(fitted: FittedSite, home: Home, study: Study) -> StudySummary | None:
    """The latest run of `study` that is of the same site as `fitted`.

    Over half of the shots in the smaller of the two sets of records must be in the other too.
    """
    fitted_shots = _shot_counts(fitted)
    for run in home.latest_per_site(study.name):
        # Runs in the oldest storage format are skipped, as are simulated ones at a real site.
        if run.format > 1 and (fitted.provenance.simulated or not run.simulated):
            run_shots = _shot_counts(load_model(home.model_of(run)))
            common_count = (fitted_shots & run_shots).total()
            if 2 * common_count > min(fitted_shots.total(), run_shots.total()):
                return run
    return None


def _shot_counts(fitted: FittedSite) -> Counter[tuple[float, ...]]:
    """How often each shot occurs, as a rounded (log distance, log charge) in metres and kg."""
    scale = fitted.scale
    log_unit_factors = np.log([scale.metres_per_distance, scale.kilograms_per_charge])
    log_shots = scale.log_distance_and_charge(fitted.inputs_in_firing_order) + log_unit_factors
    return Counter(map(tuple, log_shots.round(2).tolist()))
