"""Keeps a study current: the model that answers a question follows the sheet and site.toml.

When either has changed, the question refits the model, which needs no tuning and no database. The
refit is stored beside its study, whose own files never change. The sheet that site.toml names can
answer in the same way before any study of it has been run.

The model for use is the one that answers, fitted on all rows. An open point is a doubt about the
sheet, which stops every answer until the user records a decision on it in site.toml.

Slow imports are inside functions, so that a question on an unchanged study skips them.
"""

from __future__ import annotations

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from studies.findings import Ambiguity, Finding, at_level, name_lines, open_point
from studies.home.folder import RECORDS, Finished, Home
from studies.home.picking import pick, provenance_of, run_command
from studies.home.site_file import SITE_FILE, SiteFile, read_site_file
from studies.spec.options import Options, options_from, options_in, reading_keys
from studies.spec.provenance import METHOD, Provenance, with_provenance
from studies.spec.study import PredictorT, Study
from wrf.errors import InputError
from wrf.identity import digest_of
from wrf.paths import full_path

if TYPE_CHECKING:
    from studies.records.records import Records

LOST_ROWS = Ambiguity(
    "rows", "no longer in the sheet", ("removed on purpose",), ("removed on purpose",)
)
LINES_IN_EARLIER_SHEET = "(then on "
"""In a finding, this comes before line numbers of an earlier sheet. The web page looks for it."""
"""The open point that is raised when the sheet lacks rows that the model was fitted on."""
_NEWER_METHOD = "The method is newer"


@dataclass(frozen=True)
class Refit:
    """A study's model for use, fitted again by a question."""

    digest: str | None
    """The digest of the sheet that it was fitted on."""
    reading: list[Any]
    """The method's version, and the options and decisions with which the sheet was read."""
    records: Records
    predictor: Any
    coverage: list[dict[str, Any]]
    provenance: Provenance


@dataclass(frozen=True)
class Current(Generic[PredictorT]):
    """A study as it answers now: with its stored model, or with a refit."""

    study: Study[PredictorT]
    home: Home
    finished: Finished
    provenance: Provenance
    refit: Refit | None = None

    @cached_property
    def predictor(self) -> PredictorT:
        if self.refit:
            predictor = self.refit.predictor
        else:
            predictor = _load(self.study, self.home.model_of(self.finished))
        if not hasattr(predictor, "provenance"):  # a user's class does not check for open points
            self.provenance.require_settled()
        return with_provenance(predictor, self.provenance)

    @property
    def coverage(self) -> list[dict[str, Any]]:
        """How often the bound of the model that answers held."""
        return self.refit.coverage if self.refit else self.finished.result.get("coverage", [])


def load(study: Study[PredictorT], home: str | Path = ".", name: str | None = None) -> PredictorT:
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
    if current.provenance.refitted or current.provenance.outdated:
        warnings.warn(" ".join(current.provenance.sentences), stacklevel=2)
    options = read_site_file(current.home, study.name).options
    files = [current.home.folder / SITE_FILE]
    if current.provenance.sheet:
        files.append(Path(current.provenance.sheet))
    digests = {str(file): digest_of(file) if file.is_file() else "" for file in files}
    provenance = replace(
        current.provenance, site_options=options, loaded_from=digests if name is None else {}
    )
    return replace(current, provenance=provenance).predictor


def answering(
    study: Study[PredictorT], home: Home, name: str | None, *, refits: bool = True
) -> Current[PredictorT]:
    """The study that answers a question.

    With a `name`, it is that study as stored. Otherwise it is the site's latest study, whose model
    is refitted if it is out of date and `refits` is true.
    """
    site = read_site_file(home, study.name)
    if name is None and refits:
        return up_to_date(study, home, latest_study(study, home, site), site, site.data)
    study_of_sheet = _study_of_sheet(study, home, site) if name is None else None
    return _as_stored(study, home, study_of_sheet or pick(home, study.name, name), site)


def latest_study(study: Study, home: Home, site: SiteFile) -> Finished:
    """The study that questions go to. Before the first run, it is a placeholder with no results."""
    if site.data and not home.current(study.name) and not home.survey()[1]:
        return _placeholder(study, f"{study.name}-untuned", site.data)
    return _study_of_sheet(study, home, site) or pick(home, study.name, None)


def up_to_date(
    study: Study[PredictorT], home: Home, finished: Finished, site: SiteFile, sheet: Path | None
) -> Current[PredictorT]:
    """The study, refitted if `sheet`, site.toml or the method has changed since its last fit.

    `sheet` is by default the file that the study was run on.
    """
    stored = _as_stored(study, home, finished, site)
    sheet_of_run = stored.provenance.sheet
    sheet = sheet or (Path(sheet_of_run) if sheet_of_run else None)
    if sheet is None:
        return _without_sheet(stored)
    if not sheet.is_file():
        raise InputError(f"There is no file {sheet}, which {SITE_FILE} names as the data.")

    options, digest = options_now(study, finished, site, sheet), digest_of(sheet)
    last_refit = _last_refit(stored)
    if last_refit and (last_refit.digest, last_refit.reading) == (
        digest,
        _reading_settings(options),
    ):
        return _with_refit(stored, last_refit, sheet)
    if not finished.was_run:
        return _before_any_run(stored, last_refit, options, digest, sheet)

    if finished.data_file:
        is_edited = digest != finished.data_file.digest
    else:
        is_edited = bool(stored.provenance.stale) or str(sheet) != sheet_of_run
    reason = ""
    if is_edited:
        reason = f"{sheet.name} has changed"
    elif finished.method != METHOD:
        reason = _NEWER_METHOD
    elif _reading_settings(options) != _reading_settings(_options_of_run(stored)):
        reason = f"{SITE_FILE} has changed"
    elif last_refit is None:
        return stored

    try:
        records = _read_records(study, options)
    except InputError as refusal:
        raise InputError(
            f"{sheet.name} must be read again, and cannot be. {refusal} A question takes such "
            f'options from {SITE_FILE}, as in sheet = "June".'
        ) from None
    earlier_records = [last_refit.records] if last_refit and last_refit.digest != digest else []
    if is_edited:
        earlier_records += _stored_records(stored)
    if open_points := _lost_row_points(stored, earlier_records, records, sheet):
        return _with_open_points(stored, open_points)
    if not reason:
        return stored
    return _with_refit(stored, _refit(stored, records, options, digest, reason), sheet)


def fitted_beside(
    study: Study[PredictorT], home: Home, host_name: str, site: SiteFile, sheet: Path
) -> Current[PredictorT]:
    """A study that was never run, fitted on the sheet of a study of another kind, its host.

    Airblast answers this way from a vibration study's sheet.
    The host has already checked the sheet for lost rows.
    """
    host = home.find_undamaged(host_name)
    host_arguments = host.command if host else []
    column_arguments = [
        word for word in host_arguments if word.partition("=")[0].endswith("-column")
    ]
    column_arguments += [
        word for word in host_arguments if word.startswith(("--sheet=", "--group="))
    ]
    placeholder = replace(_placeholder(study, host_name, sheet), command=column_arguments)
    options, digest = options_now(study, placeholder, site, sheet), digest_of(sheet)
    name = f"{study.name} beside {host_name}"
    provenance = Provenance(name, home=str(home.folder), decisions=site.decisions)
    unfitted = Current(study, home, placeholder, provenance)
    refit = _last_refit(unfitted)
    if refit is None or (refit.digest, refit.reading) != (digest, _reading_settings(options)):
        refit = _refit(unfitted, _read_records(study, options), options, digest)
    return _with_refit(unfitted, refit, sheet)


def options_now(study: Study, finished: Finished, site: SiteFile, sheet: Path | None) -> Options:
    """The options of the study's run, overridden by any that have since changed in site.toml."""
    values = options_in(finished.command)
    for key in reading_keys(study.layout):
        if site.options.get(key) != finished.site_options.get(key):
            values[key] = site.options.get(key)
    return options_from(study.layout, values | {"data": sheet, "decisions": site.decisions})


def _as_stored(
    study: Study[PredictorT], home: Home, finished: Finished, site: SiteFile
) -> Current[PredictorT]:
    provenance = replace(provenance_of(study, home, finished), decisions=site.decisions)
    return Current(study, home, finished, provenance)


def _placeholder(study: Study, name: str, sheet: Path) -> Finished:
    result = {"source": sheet.name, "rows": None, "simulated": False}
    return Finished(study.name, name, {}, "", METHOD, "", "", result)


def _study_of_sheet(study: Study, home: Home, site: SiteFile) -> Finished | None:
    """In a home of several sites, the study of the sheet that site.toml names."""
    latest = home.current(study.name)
    if site.data is None or len(latest) < 2:
        return None
    for each in latest:
        if each.data_file and each.data_file.find(home.folder) == full_path(site.data):
            return each

    from studies.home.sites import site_of

    records = _read_records(study, options_now(study, latest[0], site, site.data))
    site_of_sheet = site_of(home, study.name, records, records.fingerprint)
    return next((each for each in latest if each.site == site_of_sheet), latest[0])


def _before_any_run(
    unfitted: Current[PredictorT],
    last_refit: Refit | None,
    options: Options,
    digest: str,
    sheet: Path,
) -> Current[PredictorT]:
    """Fit a model on a sheet that no study was run on, unless it lost rows since the last fit."""
    records = _read_records(unfitted.study, options)
    is_edited = last_refit and last_refit.digest != digest and not last_refit.records.simulated
    if (
        last_refit
        and is_edited
        and (points := _lost_row_points(unfitted, [last_refit.records], records, sheet))
    ):
        return _with_open_points(_with_refit(unfitted, last_refit, sheet), points)
    return _with_refit(unfitted, _refit(unfitted, records, options, digest), sheet)


def _without_sheet(stored: Current[PredictorT]) -> Current[PredictorT]:
    """When the sheet cannot be found, the records that were last read serve in its place."""
    refit, file = _last_refit(stored), stored.finished.data_file
    if refit is None and stored.finished.method < METHOD:
        for records in _stored_records(stored):
            digest = file.digest if file else None
            refit = _refit(stored, records, _options_of_run(stored), digest, _NEWER_METHOD)
    return _with_refit(stored, refit, None) if refit else stored


def _lost_row_points(
    stored: Current, earlier: list[Records], records: Records, sheet: Path
) -> list[Finding]:
    """The open points to raise if `records` lack rows of the `earlier` ones.

    Lost rows matter because they may be the high readings or weak results that set the bound.
    """
    point = _first_lost_row_point(stored, earlier, records, sheet)
    if point is None:
        return []
    # A row that cannot be read only seems lost, so the open points from reading come first.
    return at_level(records.findings, "open") or [point]


def _first_lost_row_point(
    stored: Current, earlier: list[Records], records: Records, sheet: Path
) -> Finding | None:
    import numpy as np

    from studies.home.sites import lost_lines
    from studies.legacy.homes import has_all_rows

    finished = stored.finished
    arguments = [word for word in finished.command if not word.startswith("--study=")]
    command = run_command(stored.study, stored.home, arguments, sheet)
    remedy = f"Put the right sheet back or, if this one is meant, run: {command}"
    for old in earlier:
        lost = lost_lines(old, records)
        if len(lost) == len(old):
            old_name = finished.name if finished.was_run else old.source
            return open_point(f"{sheet.name} is not of the site of {old_name}. {remedy}")
        if len(lost):
            text = (
                f"{sheet.name} no longer has {len(lost):,} of the {len(old):,} rows that were "
                f"read from {old.source} {LINES_IN_EARLIER_SHEET}{name_lines(lost)}). {remedy}"
            )
            groups = old.group_names[np.isin(old.lines, lost)]
            return LOST_ROWS.ask(text, lost, groups) if all(groups) else open_point(text, lost)
    if finished.format == 1 and not has_all_rows(stored.home, finished, records):
        return open_point(f"{sheet.name} lacks rows that {finished.name} was fitted on. {remedy}")
    return None


def _with_open_points(current: Current[PredictorT], points: list[Finding]) -> Current[PredictorT]:
    return replace(current, provenance=replace(current.provenance, on_records=tuple(points)))


def _refit(
    stored: Current, records: Records, options: Options, digest: str | None, reason: str = ""
) -> Refit:
    """Fit the model for use again, and store it. A study that was never run gives no `reason`."""
    from studies.answers.coverage import coverage_to_json
    from studies.runs.plan import Plan
    from studies.runs.scoring import refitted
    from wrf.saving.archive import save_model

    study, home, name = stored.study, stored.home, stored.finished.name
    outcome = refitted(Plan(study, options, records), stored.finished.result)
    provenance = replace(outcome.provenance, study=stored.provenance.study, refitted=reason)
    coverage = coverage_to_json(outcome.coverage)
    refit = Refit(
        digest, _reading_settings(options), records, outcome.predictor, coverage, provenance
    )
    with suppress(OSError):  # a home that is read-only still answers
        home.write(name, home.refit_of(name, study.name).name, partial(save_model, vars(refit)))
    return refit


def _with_refit(
    stored: Current[PredictorT], refit: Refit, sheet: Path | None
) -> Current[PredictorT]:
    provenance = replace(
        refit.provenance,
        home=stored.provenance.home,
        sheet=str(sheet) if sheet else None,
        stale=False if sheet else stored.provenance.stale,
        decisions=stored.provenance.decisions,
    )
    return replace(stored, provenance=provenance, refit=refit)


def _last_refit(stored: Current) -> Refit | None:
    path = stored.home.refit_of(stored.finished.name, stored.study.name)
    if path.is_file():
        with suppress(InputError):  # a damaged refit is made again
            return Refit(**_load(stored.study, path))
    return None


def _stored_records(stored: Current) -> list[Records]:
    """The records of the study's run, or an empty list if it kept none."""
    if RECORDS not in stored.finished.digests:
        return []
    return [_load(stored.study, stored.home.folder_of(stored.finished.name) / RECORDS)]


def _options_of_run(stored: Current) -> Options:
    finished = stored.finished
    site_file_at_run = SiteFile(finished.site_options, finished.decisions)
    return options_now(stored.study, finished, site_file_at_run, None)


def _reading_settings(options: Options) -> list[Any]:
    """Everything besides the sheet's content that decides which records are read from it."""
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
