"""Picks the finished study that answers a question, and says what that study rests on."""

from dataclasses import replace
from pathlib import Path

import oslex

from studies.findings import Finding
from studies.home.folder import Finished, Home
from studies.spec.provenance import METHOD, Provenance
from studies.spec.study import Study
from wrf.errors import InputError
from wrf.identity import digest_of


def pick(home: Home, kind: str, name: str | None) -> Finished:
    """The study with this `name`, or else the latest, preferring real records to simulated.

    With no name, it raises if the home holds several sites, since any of them could be meant.
    """
    if name is not None and (named_study := home.find(name)) and named_study.kind == kind:
        return named_study
    current, unreadable = home.current(kind), home.survey().unreadable
    if not current:
        advice = "Run one first, with --data FILE, or give its folder with --home."
        advice = " ".join(unreadable.values()) or advice
        raise InputError(f"There is no finished {kind} study in {home.folder}. {advice}")
    candidates = [each for each in current if not each.simulated] or current[:1]
    latest_fit = _time_of_fit(home.folder_of(candidates[0].name))
    later_unreadable = [folder for folder in unreadable if _time_of_fit(folder) > latest_fit]
    choices = home.finished(kind)
    if name is not None:
        cause = f"{home.folder} holds no study named {name!r}."
    elif len(candidates) > 1:
        cause, choices = f"{home.folder} holds the studies of {len(candidates)} sites.", candidates
    elif later_unreadable:
        cause = f"{unreadable[later_unreadable[0]]} It may be the latest study."
    else:
        return candidates[0]
    listing = "".join(f"\n  {stored_provenance(each).title}" for each in choices)
    raise InputError(f"{cause} Choose one with --study, or by data in site.toml:{listing}")


def stored_provenance(finished: Finished) -> Provenance:
    """What the study rested on when it was fitted."""
    result = finished.result
    return Provenance(
        finished.name,
        result["source"],
        result["rows"],
        tuple(result["dates"]) if result.get("dates") else None,
        finished.simulated,
        method=finished.method,
        guesses=tuple(result.get("guesses", ())),
        weak_spots=tuple(result.get("weak_spots", ())),
        on_records=tuple(map(Finding.from_json, finished.findings)),
    )


def provenance_of(study: Study, home: Home, finished: Finished) -> Provenance:
    """What the study rests on, with a check of whether its sheet has changed since."""
    sheet, stale = None, None
    if file := finished.data_file:
        if sheet := file.find(home.folder):
            stale = digest_of(sheet) != file.digest
    elif finished.format == 1 and not finished.simulated:
        from studies.legacy.homes import find_sheet

        sheet, stale = find_sheet(study, home, finished)
    else:
        stale = False  # the records came from no file
    provenance = replace(
        stored_provenance(finished),
        stale=stale,
        home=str(home.folder),
        sheet=str(sheet) if sheet else None,
    )
    if provenance.outdated_caution:
        return replace(provenance, refit=_refit_advice(study, home, finished, sheet))
    return provenance


def run_command(study: Study, home: Home, options: list[str], sheet: Path | None) -> str:
    """The command that runs a study with its stored `options`, on `sheet` if that is given."""
    arguments = list(options)
    if sheet:
        other_arguments = [each for each in arguments if not each.startswith("--data=")]
        arguments = [f"--data={_relative_if_possible(sheet)}", *other_arguments]
    if any(each.startswith("--repeats=") for each in arguments):
        arguments.insert(0, "compare")
    if home.folder != Path.cwd():
        arguments.append(f"--home={_relative_if_possible(home.folder)}")
    return f"{study.program} {oslex.join(arguments)}".strip()


def _time_of_fit(folder: Path) -> float:
    return max((path.stat().st_mtime for path in folder.glob("model.*")), default=0.0)


def _refit_advice(study: Study, home: Home, finished: Finished, sheet: Path | None) -> str:
    """For an outdated study: the study that has replaced it, or the command that refits it."""
    for other in home.finished(finished.kind):
        is_later = other.method == METHOD and other.run_at > finished.run_at
        differs = any(other.identity[key] != finished.identity[key] for key in ("data", "columns"))
        if other.site == finished.site and is_later and differs:
            option = oslex.quote(f"--study={other.name}")
            return f"{other.name} has replaced it. Ask that one, with {option}."
    if finished.data_file:
        sheet = sheet or Path(finished.data_file.path)
    command = run_command(study, home, finished.command, sheet)
    if sheet or finished.simulated:
        return f"To refit it, run: {command}"
    if "--data=" not in command:
        return "Run the study on its table again to refit it."
    return f"The folder of its file is unknown, so add that to --data. To refit it, run: {command}"


def _relative_if_possible(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
