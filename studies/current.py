"""Keeps a study current: the model that answers a question follows the sheet and site.toml.

When either has changed, the question refits the model, which needs no tuning and no database. The
refit is stored beside its study, whose own files never change. The sheet that site.toml names can
answer in the same way before any study of it has been run.

A question is a command or method that uses the model, such as `predict`. The home is the folder of
site.toml and the studies. The method is this package's way of reading and fitting, whose version is
`METHOD`. An open point is a doubt about the sheet, which stops every answer until the user settles
it by a decision in site.toml.
Slow imports are inside functions, so that a question on an unchanged study skips them.
"""

from __future__ import annotations

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from studies.findings import Ambiguity, Finding, at_level, name_lines, open_point
from studies.home.folder import RECORDS, Home, StudySummary
from studies.home.picking import pick, provenance_of, run_command, unreadable_studies
from studies.home.site_file import SITE_FILE, SiteFile, checked_site_file, read_site_file
from studies.spec.options import Options, options_from, reading_keys, values_in_command
from studies.spec.provenance import METHOD, Provenance, set_provenance
from studies.spec.study import PredictorT, Study
from wrf.errors import InputError
from wrf.identity import file_digest
from wrf.paths import full_path

if TYPE_CHECKING:
    from studies.records.records import Records

_ON_PURPOSE = ("removed on purpose",)  # the only decision that settles lost rows
_LOST_ROWS = Ambiguity(
    "rows", "no longer in the sheet", _ON_PURPOSE, meanings_needing_groups=_ON_PURPOSE
)
LINES_IN_EARLIER_SHEET = "(then on "
"""In a finding, this comes before line numbers of an earlier sheet. The web page looks for it."""
_NEWER_METHOD_REASON = "The method is newer"
_COLUMN_OR_SHEET_OPTION = r"--(sheet|group|[\w-]+-column)="


@dataclass(frozen=True)
class Refit:
    """A study's answering model, fitted again by a question."""

    digest: str | None
    """The digest of the sheet that it was fitted on, if that is known."""
    reading: list[Any]
    """The method's version, and the options and decisions with which the sheet was read."""
    records: Records
    predictor: Any
    coverage: list[dict[str, Any]]
    """How often the model's confidence bound held on rows that it had not seen."""
    provenance: Provenance

    def matches(self, digest: str, options: Options) -> bool:
        """Whether it was fitted on the sheet with this digest, read with these options."""
        return self.digest == digest and self.reading == _reading_settings(options)


@dataclass(frozen=True)
class Current:
    """A study as it answers now: with its stored model, or with a refit."""

    study: Study
    home: Home
    summary: StudySummary
    provenance: Provenance
    refit: Refit | None = None

    @cached_property
    def predictor(self) -> Any:
        if self.refit:
            predictor = self.refit.predictor
        else:
            predictor = _load(self.study, self.home.model_of(self.summary))
        if not hasattr(predictor, "provenance"):  # it cannot refuse open points by itself
            self.provenance.require_settled()
        return set_provenance(predictor, self.provenance)

    @property
    def coverage(self) -> list[dict[str, Any]]:
        """How often the answering model's confidence bound held on rows that it had not seen."""
        return self.refit.coverage if self.refit else self.summary.result.get("coverage", [])


def load(study: Study[PredictorT], home: str | Path = ".", name: str | None = None) -> PredictorT:
    """The model that answers a finished study's questions.

    If its sheet or site.toml has changed, or an earlier release fitted it, the model is first
    fitted again, with a warning that says so.

    Parameters
    ----------
    study
        The kind of study, such as `studies.ppv.STUDY`.
    home
        The folder that it was run in.
    name
        The name of a study to load as it was, with no refit. By default, the current study.

    Returns
    -------
    The model, whose methods are the study's questions. While the records have an open point, they
    raise `studies.OpenPointError`. They also raise it if the sheet or site.toml changes later.

    Examples
    --------
    After `python -m studies.ppv --data simulated-season.csv`:

    >>> import studies.ppv
    >>> load(studies.ppv.STUDY).schema.target
    'PPV (mm/s)'
    """
    current = answering(study, Home(home), name)
    if current.provenance.refitted or current.provenance.outdated_caution:
        warnings.warn(" ".join(current.provenance.sentences), stacklevel=2)
    options = read_site_file(current.home, study.name).options
    watched_files = [] if name else [current.home.folder / SITE_FILE, current.provenance.sheet]
    paths = [Path(file) for file in watched_files if file]
    digests = {str(path): file_digest(path) if path.is_file() else "" for path in paths}
    provenance = replace(current.provenance, site_options=options, loaded_from=digests)
    return replace(current, provenance=provenance).predictor


def answering(study: Study, home: Home, name: str | None = None, *, refits: bool = True) -> Current:
    """The study that answers a question.

    With a `name`, it is that study as stored. Otherwise it is the site's latest study. If `refits`
    is true, its model is refitted when out of date, and a sheet that was never run can answer.
    """
    site_file = checked_site_file(home, study)
    if name is None and refits:
        latest = latest_study(study, home, site_file)
        return up_to_date(study, home, latest, site_file, site_file.data)
    summary = _latest_run(study, home, site_file) if name is None else pick(home, study.name, name)
    return _as_stored(study, home, summary, site_file)


def latest_study(study: Study, home: Home, site_file: SiteFile) -> StudySummary:
    """The study that questions go to. Before the first run, it is a placeholder with no results."""
    has_study = home.latest_per_site(study.name) or unreadable_studies(home, study.name)
    if site_file.data and not has_study:
        return _placeholder(study, f"{study.name}-untuned", site_file.data)
    return _latest_run(study, home, site_file)


def up_to_date(
    study: Study, home: Home, summary: StudySummary, site_file: SiteFile, sheet: Path | None
) -> Current:
    """The study, refitted if `sheet`, site.toml or the method has changed since its last fit.

    If `sheet` is None, it is the file that the study was run on. If the sheet has lost rows, there
    is no refit, and the result has an open point.
    """
    stored = _as_stored(study, home, summary, site_file)
    sheet_of_run = stored.provenance.sheet
    sheet = sheet or (Path(sheet_of_run) if sheet_of_run else None)
    if sheet is None:
        return _without_sheet(stored)
    if not sheet.is_file():
        raise InputError(f"There is no file {sheet}, which {SITE_FILE} names as the data.")

    options, digest = options_now(study, summary, site_file, sheet), file_digest(sheet)
    last_refit = _last_refit(stored)
    if last_refit and last_refit.matches(digest, options):
        return _with_refit(stored, last_refit, sheet)

    if summary.data_file:
        is_edited = digest != summary.data_file.digest
    else:  # a placeholder, a study stored by release 0.1.0, or one that was run on no file
        is_edited = bool(stored.provenance.stale) or str(sheet) != sheet_of_run
    reason = f"{sheet.name} has changed" if is_edited else _other_reason_to_refit(stored, options)
    if not (reason or last_refit):
        return stored

    records = _read_again(stored, options, sheet)
    earlier_records = _stored_records(stored) if is_edited else []
    if last_refit and last_refit.digest != digest and not last_refit.records.simulated:
        earlier_records.insert(0, last_refit.records)
    if lost_rows_point := _lost_rows_point(stored, earlier_records, records, sheet):
        if last_refit and not summary.was_run:  # a placeholder has no other model
            stored = _with_refit(stored, last_refit, sheet)
        # A row that cannot be read only seems lost, so the open points from reading come first.
        open_points = at_level(records.findings, "open") or [lost_rows_point]
        provenance = replace(stored.provenance, on_records=tuple(open_points))
        return replace(stored, provenance=provenance)
    if not reason:
        return stored
    return _with_refit(stored, _refit(stored, records, options, digest, reason), sheet)


def fitted_beside(
    study: Study, home: Home, host_name: str, site_file: SiteFile, sheet: Path
) -> Current:
    """A study that was never run, fitted on the sheet of a study of another kind, its host.

    Airblast answers this way from a vibration study's sheet.
    The host has already checked the sheet for lost rows.
    """
    host = home.find_undamaged(host_name)
    arguments = host.command if host else []
    reading_options = [each for each in arguments if re.match(_COLUMN_OR_SHEET_OPTION, each)]
    placeholder = replace(_placeholder(study, host_name, sheet), command=reading_options)
    options, digest = options_now(study, placeholder, site_file, sheet), file_digest(sheet)
    name = f"{study.name} beside {host_name}"
    provenance = Provenance(name, home=str(home.folder), decisions=site_file.decisions)
    unfitted = Current(study, home, placeholder, provenance)
    refit = _last_refit(unfitted)
    if refit is None or not refit.matches(digest, options):
        refit = _refit(unfitted, _read_records(study, options), options, digest)
    return _with_refit(unfitted, refit, sheet)


def options_now(
    study: Study, summary: StudySummary, site_file: SiteFile, sheet: Path | None
) -> Options:
    """The options of the study's run, with site.toml's decisions, and with any option on how to
    read the sheet that has since changed there.
    """
    values = values_in_command(summary.command)
    for key in reading_keys(study.layout):
        if site_file.options.get(key) != summary.site_options.get(key):
            values[key] = site_file.options.get(key)
    return options_from(study.layout, values | {"data": sheet, "decisions": site_file.decisions})


def _as_stored(study: Study, home: Home, summary: StudySummary, site_file: SiteFile) -> Current:
    provenance = replace(provenance_of(study, home, summary), decisions=site_file.decisions)
    return Current(study, home, summary, provenance)


def _placeholder(study: Study, name: str, sheet: Path) -> StudySummary:
    """A summary that stands in for a study that was never run."""
    result = {"source": sheet.name, "rows": None, "simulated": False}
    return StudySummary(
        study.name,
        name,
        identity={},
        site="",
        method=METHOD,
        revision="",
        finished_at="",
        result=result,
    )


def _latest_run(study: Study, home: Home, site_file: SiteFile) -> StudySummary:
    """The study that `pick` selects. In a home of several sites, site.toml's sheet decides."""
    latest_by_site = home.latest_per_site(study.name)
    if site_file.data is None or len(latest_by_site) < 2:
        return pick(home, study.name, None)
    for each in latest_by_site:
        if each.data_file and each.data_file.find(home.folder) == full_path(site_file.data):
            return each

    from studies.home.sites import site_of

    newest = latest_by_site[0]
    records = _read_records(study, options_now(study, newest, site_file, site_file.data))
    site_of_sheet = site_of(home, study.name, records, records.fingerprint)
    return next((each for each in latest_by_site if each.site == site_of_sheet), newest)


def _other_reason_to_refit(stored: Current, options: Options) -> str:
    """Why the model must be fitted again although its sheet is unchanged, if it must."""
    if stored.summary.method != METHOD:
        return _NEWER_METHOD_REASON
    if _reading_settings(options) != _reading_settings(_options_of_run(stored)):
        return f"{SITE_FILE} has changed"
    return ""


def _read_again(stored: Current, options: Options, sheet: Path) -> Records:
    try:
        return _read_records(stored.study, options)
    except InputError as refusal:
        if not stored.summary.was_run:
            raise
        raise InputError(
            f"{sheet.name} must be read again, and cannot be. {refusal} A question takes such "
            f'options from {SITE_FILE}, as in sheet = "June".'
        ) from None


def _without_sheet(stored: Current) -> Current:
    """With no sheet to read, use the last refit if there is one. Otherwise a study by an older
    method is refitted on its stored records.
    """
    refit, file = _last_refit(stored), stored.summary.data_file
    if refit is None and stored.summary.method < METHOD:
        for records in _stored_records(stored):
            digest = file.digest if file else None
            refit = _refit(stored, records, _options_of_run(stored), digest, _NEWER_METHOD_REASON)
    return _with_refit(stored, refit, None) if refit else stored


def _lost_rows_point(
    stored: Current, earlier: list[Records], records: Records, sheet: Path
) -> Finding | None:
    """An open point if `records` have lost an `earlier` row, which may have been the worst."""
    import numpy as np

    from studies.home.sites import lost_lines
    from studies.legacy.homes import is_shorter_or_of_another_site

    summary = stored.summary
    arguments = [each for each in summary.command if not each.startswith("--study=")]
    command = run_command(stored.study, stored.home, arguments, sheet)
    remedy = f"Put the right sheet back or, if this one is meant, run: {command}"
    for old_records in earlier:
        lines = lost_lines(old_records, records)
        if len(lines) == len(old_records):
            old_name = summary.name if summary.was_run else old_records.source
            return open_point(f"{sheet.name} is not of the site of {old_name}. {remedy}")
        if len(lines):
            text = (
                f"{sheet.name} no longer has {len(lines):,} of the {len(old_records):,} rows that "
                f"were read from {old_records.source} {LINES_IN_EARLIER_SHEET}{name_lines(lines)})."
                f" {remedy}"
            )
            groups = old_records.group_names[np.isin(old_records.lines, lines)]
            return _LOST_ROWS.ask(text, lines, groups) if all(groups) else open_point(text, lines)
    if is_shorter_or_of_another_site(
        stored.home, summary, records
    ):  # for release 0.1.0, which kept no records
        return open_point(f"{sheet.name} lacks rows that {summary.name} was fitted on. {remedy}")
    return None


def _refit(
    stored: Current, records: Records, options: Options, digest: str | None, reason: str = ""
) -> Refit:
    """Fit the model again, and store it. If it replaces a run's model, answers say the `reason`."""
    from studies.answers.coverage import coverage_to_json
    from studies.runs.plan import Plan
    from studies.runs.scoring import refitted_outcome
    from wrf.saving.archive import save_model

    study, home, name = stored.study, stored.home, stored.summary.name
    outcome = refitted_outcome(Plan(study, options, records), stored.summary.result)
    reason = reason if stored.summary.was_run else ""
    provenance = replace(outcome.provenance, study=stored.provenance.study, refitted=reason)
    settings, coverage = _reading_settings(options), coverage_to_json(outcome.coverage)
    refit = Refit(digest, settings, records, outcome.predictor, coverage, provenance)
    with suppress(OSError):  # a home that is read-only still answers
        home.write(name, home.refit_of(name, study.name).name, partial(save_model, vars(refit)))
    return refit


def _with_refit(stored: Current, refit: Refit, sheet: Path | None) -> Current:
    provenance = replace(
        refit.provenance,
        home=stored.provenance.home,
        sheet=str(sheet) if sheet else None,
        stale=False if sheet else stored.provenance.stale,
        decisions=stored.provenance.decisions,
    )
    return replace(stored, provenance=provenance, refit=refit)


def _last_refit(stored: Current) -> Refit | None:
    path = stored.home.refit_of(stored.summary.name, stored.study.name)
    if path.is_file():
        with suppress(InputError):  # a damaged refit is made again
            return Refit(**_load(stored.study, path))
    return None


def _stored_records(stored: Current) -> list[Records]:
    """The records of the study's run, or an empty list if it kept none."""
    if RECORDS not in stored.summary.digests:
        return []
    return [_load(stored.study, stored.home.folder_of(stored.summary.name) / RECORDS)]


def _options_of_run(stored: Current) -> Options:
    summary = stored.summary
    site_file_at_run = SiteFile(summary.site_options, summary.decisions)
    return options_now(stored.study, summary, site_file_at_run, None)


def _reading_settings(options: Options) -> list[Any]:
    """The method, reading options and decisions. A change in any of them calls for a refit."""
    inputs = options.inputs and list(options.inputs)
    columns = [options.target, inputs, options.group, dict(options.roles)]
    return [METHOD, options.sheet, *columns, options.decisions]


def _read_records(study: Study, options: Options) -> Records:
    from studies.runs.plan import gather_records

    return gather_records(study, options)


def _load(study: Study, path: Path) -> Any:
    from wrf.saving.archive import load_model
    from wrf.saving.tags import UnknownTagError

    try:
        return load_model(path)
    except UnknownTagError:
        study.field()  # importing a user's field registers the tags of its classes
        return load_model(path)
