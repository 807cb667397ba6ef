"""A question keeps its study current: the model that answers follows the sheet and site.toml.

A refit needs no tuning and no database. It is kept beside its study, whose own files never change.
So the sheet that site.toml names can answer before any study of it has been run.
"""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from studies.findings import Ambiguity, Finding, at_level, name_lines, open_point
from studies.home.folder import RECORDS, Finished, Home, refit_file
from studies.home.picking import (
    load_predictor,
    options_of,
    pick,
    provenance_of,
    run_command,
    with_provenance,
)
from studies.home.site_file import SITE_FILE, SiteFile, read_site_file
from studies.spec.options import Options, options_from, reading_keys
from studies.spec.provenance import METHOD, Provenance
from studies.spec.study import Answering, Study
from wrf.errors import InputError
from wrf.identity import digest_of
from wrf.paths import full_path

if TYPE_CHECKING:
    from studies.records.records import Records

LOST_ROWS = Ambiguity(
    "rows", "no longer in the sheet", ("removed on purpose",), ("removed on purpose",)
)


@dataclass(frozen=True)
class Refit:
    """The model that answers, fitted again."""

    key: list[Any]
    """All that it was made from."""
    records: Records
    predictor: Any
    coverage: list[dict[str, Any]]
    provenance: Provenance


@dataclass(frozen=True)
class Current(Generic[Answering]):
    """A study as it answers now."""

    study: Study[Answering]
    home: Home
    finished: Finished
    provenance: Provenance
    refit: Refit | None = None

    @cached_property
    def predictor(self) -> Answering:
        if self.refit:
            predictor = with_provenance(self.refit.predictor, self.provenance)
        else:
            predictor = load_predictor(self.study, self.home, self.finished, self.provenance)
        if not hasattr(predictor, "provenance"):  # a user's own, which cannot refuse by itself
            self.provenance.require_settled()
        return predictor

    @property
    def coverage(self) -> list[dict[str, Any]]:
        """How often the bound of the model that answers held."""
        return self.refit.coverage if self.refit else self.finished.result.get("coverage", [])


def load(study: Study[Answering], home: str | Path = ".", name: str | None = None) -> Answering:
    """The model for use of a finished study.

    If its sheet or site.toml has changed, or an earlier release fitted it, the model is first
    fitted again, with a warning that says so.

    Parameters
    ----------
    study
        The kind of study, such as `studies.ppv.STUDY`.
    home
        The folder that it was run in.
    name
        Of a study to load as it was, with no refit. By default, the current one.

    Returns
    -------
    The model, whose methods are the study's questions. While the records have an open point, they
    raise `studies.OpenPointError`. So they do if the sheet or site.toml changes after the loading.

    Examples
    --------
    After `python -m studies.ppv --data simulated-season.csv`:

    >>> import studies.ppv
    >>> load(studies.ppv.STUDY).schema.target
    'PPV (mm/s)'
    """
    found = answering(study, Home(home), name)
    if found.provenance.refitted or found.provenance.outdated:
        warnings.warn(" ".join(found.provenance.sentences), stacklevel=2)
    options = read_site_file(found.home, study.name).options
    files = [found.home.folder / SITE_FILE]
    if found.provenance.sheet:
        files.append(Path(found.provenance.sheet))
    digests = {str(file): digest_of(file) if file.is_file() else "" for file in files}
    provenance = replace(
        found.provenance, site_options=options, loaded_from=digests if name is None else {}
    )
    return replace(found, provenance=provenance).predictor


def answering(
    study: Study[Answering], home: Home, name: str | None, *, refits: bool = True
) -> Current[Answering]:
    """The named study as it was; or else the site's latest, brought up to date."""
    site = read_site_file(home, study.name)
    if name is None and refits:
        finished = latest_study(study, home, site)
        return up_to_date(study, home, finished, site, site.data)
    of_sheet = _of_sheet(study, home, site) if name is None else None
    finished = of_sheet or pick(home, study.name, name)
    provenance = provenance_of(study, home, finished)
    return Current(study, home, finished, replace(provenance, decisions=site.decisions))


def latest_study(study: Study, home: Home, site: SiteFile) -> Finished:
    """The one that questions go to. Before the first run, one with no results stands in for it."""
    if site.data and not home.current(study.name) and not home.survey()[1]:
        return _never_run(study, f"{study.name}-untuned", site.data)
    return _of_sheet(study, home, site) or pick(home, study.name, None)


def _never_run(study: Study, name: str, sheet: Path) -> Finished:
    result = {"source": sheet.name, "rows": None, "simulated": False}
    return Finished(study.name, name, {}, "", METHOD, "", "", result)


def _of_sheet(study: Study, home: Home, site: SiteFile) -> Finished | None:
    """In a home of several sites, the study of the sheet that site.toml names."""
    latest = home.current(study.name)
    if site.data is None or len(latest) < 2:
        return None
    for each in latest:
        if each.data_file and each.data_file.find(home.folder) == full_path(site.data):
            return each

    from studies.home.sites import site_of
    from studies.runs.plan import gather_records

    records = gather_records(study, options_now(study, latest[0], site, site.data))
    its_site = site_of(home, study.name, records, records.fingerprint)
    return next((each for each in latest if each.site == its_site), latest[0])


def up_to_date(
    study: Study[Answering], home: Home, finished: Finished, site: SiteFile, sheet: Path | None
) -> Current[Answering]:
    """The study on today's `sheet`, which by default is its own."""
    finished = replace(finished, command=options_of(home, finished))
    stored = replace(provenance_of(study, home, finished), decisions=site.decisions)
    as_stored = Current(study, home, finished, stored)
    sheet = sheet or (Path(stored.sheet) if stored.sheet else None)
    if sheet is None:
        return _without_sheet(as_stored, site)
    if not sheet.is_file():
        raise InputError(f"There is no file {sheet}, which {SITE_FILE} names as the data.")

    options = options_now(study, finished, site, sheet)
    key = _key(digest_of(sheet), options)
    last = _last_refit(study, home, finished)
    if last and last.key == key:
        return _refitted(as_stored, last, sheet)
    if not finished.was_run:
        return _before_any_run(as_stored, last, options, key, sheet)
    if finished.data_file:
        is_edited = key[0] != finished.data_file.digest
    else:
        is_edited = bool(stored.stale) or str(sheet) != stored.sheet
    as_run = options_now(study, finished, _as_run(finished), sheet)
    is_as_run = not is_edited and key == _key(key[0], as_run) and finished.method == METHOD
    if is_as_run and last is None:
        return as_stored

    from studies.runs.plan import gather_records

    try:
        records = gather_records(study, options)
    except InputError as refusal:
        raise InputError(
            f"{sheet.name} must be read again, and cannot be. {refusal} A question takes such "
            f'options from {SITE_FILE}, as in sheet = "June".'
        ) from None
    before = [last.records] if last and last.key[0] != key[0] else []
    if is_edited:
        before += _stored_records(home, finished)
    if point := _on_lost_rows(as_stored, before, records, sheet):
        return _refused(as_stored, records, point)
    if is_as_run:
        return as_stored
    if is_edited:
        why = f"{sheet.name} has changed"
    else:
        why = f"{SITE_FILE} has changed" if finished.method == METHOD else "The method is newer"
    return _refitted(as_stored, _refit(as_stored, records, options, key, why), sheet)


def _before_any_run(
    unfitted: Current[Answering], last: Refit | None, options: Options, key: list[Any], sheet: Path
) -> Current[Answering]:
    from studies.runs.plan import gather_records

    records = gather_records(unfitted.study, options)
    is_edited = last and last.key[0] != key[0] and not last.records.simulated
    if last and is_edited and (point := _on_lost_rows(unfitted, [last.records], records, sheet)):
        return _refused(_refitted(unfitted, last, sheet), records, point)
    return _refitted(unfitted, _refit(unfitted, records, options, key, ""), sheet)


def _refused(earlier: Current[Answering], records: Records, point: Finding) -> Current[Answering]:
    """Rows that cannot be read only seem lost, so that cause is told first."""
    points = tuple(at_level(records.findings, "open") or [point])
    return replace(earlier, provenance=replace(earlier.provenance, on_records=points))


def beside(
    study: Study[Answering], home: Home, host_name: str, site: SiteFile, sheet: Path
) -> Current[Answering]:
    """A study that was never run, fitted on the sheet of another kind of study, its host.

    The host guards that sheet against lost rows.
    """
    from studies.runs.plan import gather_records

    host = home.find_sound(host_name)
    words = host.command if host else []
    shared = [word for word in words if word.partition("=")[0].endswith("-column")]
    shared += [word for word in words if word.startswith(("--sheet=", "--group="))]
    never_run = replace(_never_run(study, host_name, sheet), command=shared)
    options = options_now(study, never_run, site, sheet)
    named = Provenance(f"{study.name} beside {host_name}", home=str(home.folder))
    unfitted = Current(study, home, never_run, replace(named, decisions=site.decisions))
    key, refit = _key(digest_of(sheet), options), _last_refit(study, home, never_run)
    if refit is None or refit.key != key:
        refit = _refit(unfitted, gather_records(study, options), options, key, "")
    return _refitted(unfitted, refit, sheet)


def _without_sheet(as_stored: Current[Answering], site: SiteFile) -> Current[Answering]:
    """The last records that were read still serve, for today's method."""
    study, home, finished = as_stored.study, as_stored.home, as_stored.finished
    refit = _last_refit(study, home, finished)
    if refit is None and finished.method < METHOD:
        options = options_now(study, finished, _as_run(finished), None)
        for records in _stored_records(home, finished):
            key = _key(finished.data_file.digest if finished.data_file else None, options)
            refit = _refit(as_stored, records, options, key, "The method is newer")
    return _refitted(as_stored, refit, None) if refit else as_stored


def _as_run(finished: Finished) -> SiteFile:
    """site.toml as it stood at the study's last run."""
    return SiteFile(finished.site_options, finished.decisions)


def options_now(study: Study, finished: Finished, site: SiteFile, sheet: Path | None) -> Options:
    """Those of the study's run, with whatever site.toml has said differently since."""
    pairs = (word.removeprefix("--").partition("=") for word in finished.command)
    given: dict[str, Any] = {key: value for key, _, value in pairs if key != "data"}
    for key in reading_keys(study.layout):
        if site.options.get(key) != finished.site_options.get(key):
            given[key] = site.options.get(key)
    return replace(options_from(study.layout, given), data=sheet, decisions=site.decisions)


def _key(digest: str | None, options: Options) -> list[Any]:
    inputs = options.inputs and list(options.inputs)
    reading = [options.sheet, options.target, inputs, options.group, dict(options.roles)]
    return [digest, METHOD, reading, options.decisions]


def _stored_records(home: Home, finished: Finished) -> list[Records]:
    """None were kept in format 1."""
    from wrf.saving.archive import load_model

    if RECORDS not in finished.digests:
        return []
    return [load_model(home.folder_of(finished.name) / RECORDS)]


def _on_lost_rows(
    as_stored: Current, before: list[Records], records: Records, sheet: Path
) -> Finding | None:
    """Rows that are gone may be the very ones that kept the answer cautious."""
    import numpy as np

    from studies.home.sites import has_outgrown, lost_lines

    finished = as_stored.finished
    run = run_command(as_stored.study, as_stored.home, finished, sheet, name=False)
    settle = f"Put the right sheet back or, if this one is meant, run: {run}"
    for earlier in before:
        if len(lost := lost_lines(earlier, records)) == len(earlier):
            theirs = finished.name if finished.was_run else earlier.source
            return open_point(f"{sheet.name} is not of the site of {theirs}. {settle}")
        if len(lost):
            text = (
                f"{sheet.name} no longer has {len(lost):,} of the {len(earlier):,} rows that were "
                f"read from {earlier.source} (then on {name_lines(lost)}). {settle}"
            )
            groups = earlier.group_names[np.isin(earlier.lines, lost)]
            return LOST_ROWS.ask(text, lost, groups) if all(groups) else open_point(text, lost)
    if finished.format == 1 and not has_outgrown(as_stored.home, finished, records):
        return open_point(f"{sheet.name} lacks rows that {finished.name} was fitted on. {settle}")
    return None


def _refit(
    as_stored: Current, records: Records, options: Options, key: list[Any], why: str
) -> Refit:
    """`why` is empty for a study that was never run."""
    from studies.answers.coverage import coverage_to_json
    from studies.runs.plan import Plan
    from studies.runs.scoring import refitted
    from wrf.saving.archive import save_model

    study, home, finished = as_stored.study, as_stored.home, as_stored.finished
    plan = Plan(study, options, records)
    outcome = refitted(plan, finished.result)
    provenance = replace(outcome.provenance, study=as_stored.provenance.study, refitted=why)
    refit = Refit(key, records, outcome.predictor, coverage_to_json(outcome.coverage), provenance)
    with suppress(OSError):  # a home that is read-only still answers
        home.write(finished.name, refit_file(study.name), partial(save_model, vars(refit)))
    return refit


def _refitted(
    as_stored: Current[Answering], refit: Refit, sheet: Path | None
) -> Current[Answering]:
    stored = as_stored.provenance
    provenance = replace(
        refit.provenance,
        home=stored.home,
        sheet=str(sheet) if sheet else None,
        stale=False if sheet else stored.stale,
        decisions=stored.decisions,
    )
    return replace(as_stored, provenance=provenance, refit=refit)


def _last_refit(study: Study, home: Home, finished: Finished) -> Refit | None:
    path = home.folder_of(finished.name) / refit_file(study.name)
    if not path.is_file():
        return None

    from wrf.saving.archive import load_model

    study.field()  # a user's field gives its classes their tags as it is imported
    with suppress(InputError):  # a damaged one is made again
        return Refit(**load_model(path))
    return None
