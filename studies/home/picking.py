"""Picks the finished study that answers a question, and says what that study rests on.

The home is the folder of the studies. A study's kind is a name such as "ppv". Its provenance is
what it rests on: its sheet, its rows, and the version of the fitting method, which is now `METHOD`.
"""

import re
from dataclasses import replace
from pathlib import Path

import oslex

from studies.findings import Finding
from studies.home.folder import Home, StudySummary
from studies.spec.provenance import METHOD, Provenance
from studies.spec.study import SHIPPED, Study
from wrf.errors import InputError
from wrf.identity import file_digest

_RECORD_KEYS = ("data", "columns")
"""The entries of a study's `identity` that say which records it was fitted on."""


def pick(home: Home, kind: str, name: str | None) -> StudySummary:
    """The study with this `name`, or else the latest, preferring real records to simulated.

    With no name, it raises if several sites have real records, or if an unreadable study may be
    the latest.
    """
    if name is not None and (named_study := home.find(name)) and named_study.kind == kind:
        return named_study
    latest_by_site, unreadable = home.latest_per_site(kind), unreadable_studies(home, kind)
    if not latest_by_site:
        advice = "Run one first, with --data FILE, or give its folder with --home."
        advice = " ".join(unreadable.values()) or advice
        raise InputError(f"There is no finished {kind} study in {home.folder}. {advice}")
    candidates = [each for each in latest_by_site if not each.simulated] or latest_by_site[:1]
    latest_fit_time = _time_of_fit(home.folder_of(candidates[0].name))
    later_unreadable = [
        folder
        for folder in unreadable
        if _time_of_fit(folder) > latest_fit_time
        and not _has_generated_name(folder, f"{kind}-simulated")  # real records are preferred
    ]
    listed_studies = home.studies_of_kind(kind)
    if name is not None:
        cause = f"{home.folder} holds no study named {name!r}."
    elif len(candidates) > 1:
        cause, listed_studies = (
            f"{home.folder} holds the studies of {len(candidates)} sites.",
            candidates,
        )
    elif later_unreadable:
        cause = f"{unreadable[later_unreadable[0]]} It may be the latest study."
    else:
        return candidates[0]
    listing = "".join(f"\n  {stored_provenance(each).title}" for each in listed_studies)
    raise InputError(f"{cause} Choose one with --study, or by data in site.toml:{listing}")


def unreadable_studies(home: Home, kind: str) -> dict[Path, str]:
    """The folder of each unreadable study that may be of this kind → why it cannot be read.

    Only a generated name shows the kind. A study that the user named could be of any kind.
    """
    survey = home.survey()
    other_kinds = {*SHIPPED, *(each.kind for each in survey.studies)} - {kind}
    return {
        folder: reason
        for folder, reason in survey.unreadable.items()
        if folder.name.startswith(f"{kind}-")
        or not any(_has_generated_name(folder, other_kind) for other_kind in other_kinds)
    }


def stored_provenance(summary: StudySummary) -> Provenance:
    """What the study rested on when it was fitted."""
    result = summary.result
    return Provenance(
        summary.name,
        result["source"],
        result["rows"],
        tuple(result["dates"]) if result.get("dates") else None,
        summary.simulated,
        method=summary.method,
        guesses=tuple(result.get("guesses", ())),
        weak_spots=tuple(result.get("weak_spots", ())),
        on_records=tuple(map(Finding.from_json, summary.findings)),
    )


def provenance_of(study: Study, home: Home, summary: StudySummary) -> Provenance:
    """What the study rests on, with a check of whether its sheet has changed since."""
    sheet, is_stale = None, None  # `is_stale` stays None if it cannot be told
    if file := summary.data_file:
        if sheet := file.find(home.folder):
            is_stale = file_digest(sheet) != file.digest
    elif summary.format == 1 and not summary.simulated:  # release 0.1.0 stored no path
        from studies.legacy.homes import find_sheet

        sheet, is_stale = find_sheet(study, home, summary)
    else:
        is_stale = False  # the records came from no file
    provenance = replace(
        stored_provenance(summary),
        stale=is_stale,
        home=str(home.folder),
        sheet=str(sheet) if sheet else None,
    )
    if provenance.outdated_caution:
        return replace(provenance, refit=_refit_advice(study, home, summary, sheet))
    return provenance


def run_command(study: Study, home: Home, options: list[str], sheet: Path | None) -> str:
    """The command that runs a study with its stored `options`, on `sheet` if that is given."""
    arguments = list(options)
    if sheet:
        other_arguments = [each for each in arguments if not each.startswith("--data=")]
        arguments = [f"--data={_relative_if_possible(sheet)}", *other_arguments]
    if any(each.startswith("--repeats=") for each in arguments):  # only `compare` has this option
        arguments.insert(0, "compare")
    if home.folder != Path.cwd():
        arguments.append(f"--home={_relative_if_possible(home.folder)}")
    return f"{study.program} {oslex.join(arguments)}".strip()


def _has_generated_name(folder: Path, prefix: str) -> bool:
    """Whether the name is PREFIX-HASH or PREFIX-SHEET-HASH. A folder may add _HASH."""
    pattern = re.escape(prefix) + r"(-.*)?-[0-9a-f]{8}(_[0-9a-f]{8})?"
    return bool(re.fullmatch(pattern, folder.name))


def _time_of_fit(folder: Path) -> float:
    """When the model's file was written, or 0 if there is none."""
    return max((path.stat().st_mtime for path in folder.glob("model.*")), default=0.0)


def _refit_advice(study: Study, home: Home, summary: StudySummary, sheet: Path | None) -> str:
    """For an outdated study: the study that has replaced it, or the command that refits it."""
    for other in home.studies_of_kind(summary.kind):
        is_newer = other.method == METHOD and other.run_at > summary.run_at
        same_records = all(other.identity[key] == summary.identity[key] for key in _RECORD_KEYS)
        if other.site == summary.site and is_newer and not same_records:
            option = oslex.quote(f"--study={other.name}")
            return f"{other.name} has replaced it. Ask that one, with {option}."
    if summary.data_file:
        sheet = sheet or Path(summary.data_file.path)
    command = run_command(study, home, summary.command, sheet)
    if sheet or summary.simulated:
        return f"To refit it, run: {command}"
    if "--data=" not in command:
        return "Run the study on its table again to refit it."
    return f"The folder of its file is unknown, so add that to --data. To refit it, run: {command}"


def _relative_if_possible(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
