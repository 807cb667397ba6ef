"""Picks the finished study that answers a question, and says what that study rests on."""

import re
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
    current, unreadable = home.current(kind), home.survey()[1]
    if not current:
        advice = "Run one first, with --data FILE, or give its folder with --home."
        advice = " ".join(unreadable.values()) or advice
        raise InputError(f"There is no finished {kind} study in {home.folder}. {advice}")
    candidates = [each for each in current if not each.simulated] or current[:1]
    later_unreadable_reasons = [
        reason
        for folder, reason in unreadable.items()
        if _may_be_later(home, folder, candidates[0])
    ]
    choices = home.finished(kind)
    if name is not None:
        cause = f"{home.folder} holds no study named {name!r}."
    elif len(candidates) > 1:
        cause, choices = f"{home.folder} holds the studies of {len(candidates)} sites.", candidates
    elif later_unreadable_reasons:
        cause = f"{later_unreadable_reasons[0]} It may be the latest study."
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
        # Warnings of where the bound held too seldom, and then the findings about the records.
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
    if provenance.outdated:
        return replace(provenance, refit=_refit_advice(study, home, finished, sheet))
    return provenance


def run_command(study: Study, home: Home, options: list[str], sheet: Path | None) -> str:
    """The command that runs a study with its stored `options`, on `sheet` if that is given."""
    arguments = list(options)
    if sheet:
        other_arguments = [word for word in arguments if not word.startswith("--data=")]
        arguments = [f"--data={_relative_if_possible(sheet)}", *other_arguments]
    if any(word.startswith("--repeats=") for word in arguments):
        arguments.insert(0, "compare")
    if home.folder != Path.cwd():
        arguments.append(f"--home={_relative_if_possible(home.folder)}")
    return f"{study.program} {oslex.join(arguments)}".strip()


def _may_be_later(home: Home, unreadable_folder: Path, finished: Finished) -> bool:
    """Whether an unreadable study may be of the same kind as `finished`, and more recent."""
    # A generated name is KIND-SHEET-HASH. A study that the user named could be of any kind.
    generated_name = re.fullmatch(
        r"[a-z0-9]+-(.+)-[0-9a-f]{8}(_[0-9a-f]{8})?", unreadable_folder.name
    )
    if generated_name and (
        generated_name[1] == "simulated" or not generated_name[0].startswith(finished.kind)
    ):
        return False

    def fitted_at(folder: Path) -> float:
        return max((path.stat().st_mtime for path in folder.glob("model.*")), default=0.0)

    return fitted_at(unreadable_folder) > fitted_at(home.folder_of(finished.name))


def _refit_advice(study: Study, home: Home, finished: Finished, sheet: Path | None) -> str:
    """For an outdated study: the study that has replaced it, or the command that refits it."""
    if successor := _successor(home, finished):
        option = oslex.quote(f"--study={successor.name}")
        return f"{successor.name} has replaced it. Ask that one, with {option}."
    if finished.data_file:
        sheet = sheet or Path(finished.data_file.path)
    command = run_command(study, home, finished.command, sheet)
    if sheet or finished.simulated:
        return f"To refit it, run: {command}"
    if "--data=" not in command:
        return "Run the study on its table again to refit it."
    return f"The folder of its file is unknown, so add that to --data. To refit it, run: {command}"


def _successor(home: Home, old: Finished) -> Finished | None:
    """The latest study of the same site, if it was run since `old` and on different records."""
    for each in home.finished(old.kind):
        is_later = each.method == METHOD and each.run_at > old.run_at
        differs = any(each.identity[key] != old.identity[key] for key in ("data", "columns"))
        if each.site == old.site and is_later and differs:
            return each
    return None


def _relative_if_possible(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
