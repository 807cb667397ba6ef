"""Which study answers a question, and its model with what that rests on."""

import re
from dataclasses import replace
from pathlib import Path

import oslex

from studies.findings import Finding
from studies.home.folder import Finished, Home
from studies.spec.provenance import METHOD, Provenance
from studies.spec.study import Answering, Study
from wrf.errors import InputError
from wrf.identity import digest_of
from wrf.saving.tags import UnknownTagError

# JOINED refitting: What to do about a study whose file has changed, or whose method is older.


def successor_name(name: str, data: str) -> str:
    """For the study that follows a named one, once its sheet has the fingerprint `data`."""
    return f"{name}-{data[:8]}"


def refit_advice(study: Study, home: Home, finished: Finished, data: Path | None) -> str:
    """The study that replaced it, or the command that refits it. `data` is its sheet, if found."""
    if successor := _successor(home, finished):
        option = oslex.quote(f"--study={successor.name}")
        return f"{successor.name} has replaced it. Ask that one, with {option}."
    if finished.data_file:
        data = data or Path(finished.data_file.path)
    command = run_command(study, home, finished, data)
    if data or finished.simulated:
        return f"To refit it, run: {command}"
    if "--data=" not in command:
        return "Run the study on its table again to refit it."
    return f"The folder of its file is unknown, so add that to --data. To refit it, run: {command}"


def run_command(
    study: Study, home: Home, finished: Finished, data: Path | None, name: bool = True
) -> str:
    """The study's run, on `data` if that is given. Other records cannot keep its `name`."""
    return f"{study.program} {oslex.join(run_words(home, finished, data, name))}".strip()


def run_words(home: Home, finished: Finished, data: Path | None, name: bool) -> list[str]:
    """The same, as the program's arguments."""
    words = options_of(home, finished)
    if not name:
        words = [word for word in words if not word.startswith("--study=")]
    if data:
        others = [word for word in words if not word.startswith("--data=")]
        words = [f"--data={_shortest(data)}", *others]
    if any(word.startswith("--repeats=") for word in words):
        words.insert(0, "compare")
    if home.folder != Path.cwd():
        words.append(f"--home={_shortest(home.folder)}")
    return words


def options_of(home: Home, finished: Finished) -> list[str]:
    """Those that made the study."""
    if finished.format > 1:
        return list(finished.command)

    from studies.legacy import summaries as format1

    return format1.command(home, finished)


def _successor(home: Home, old: Finished) -> Finished | None:
    """Its site's latest study, if that was run since and on records that are read otherwise."""
    later = [
        each
        for each in home.finished(old.kind)
        if each.method == METHOD and each.run_at > old.run_at
        if any(each.identity[key] != old.identity[key] for key in ("data", "columns"))
    ]
    named = [each for each in later if each.name == successor_name(old.name, each.identity["data"])]
    return next(iter(named or [each for each in later if _continues(each, old)]), None)


def _continues(later: Finished, old: Finished) -> bool:
    if later.site == old.site:
        return True
    from studies.legacy.sheet import was_read_from

    same_target = later.result["target"] == old.result["target"]
    return bool(same_target and later.data_file and was_read_from(old, Path(later.data_file.path)))


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


# JOINED answering: Which study answers a question, and its model with what that rests on.


def pick(home: Home, kind: str, name: str | None) -> Finished:
    """The named study; or the last run on real records, if only one site could be meant."""
    if name is not None and (named := home.find(name)) and named.kind == kind:
        return named
    current, unread = home.current(kind), home.survey()[1]
    if not current:
        advice = "Run one first, with --data FILE, or give its folder with --home."
        advice = " ".join(unread.values()) or advice
        raise InputError(f"There is no finished {kind} study in {home.folder}. {advice}")
    real = [each for each in current if not each.simulated] or current[:1]
    later = [why for folder, why in unread.items() if _may_be_later(home, folder, real[0])]
    choices = home.finished(kind)
    if name is not None:
        cause = f"{home.folder} holds no study named {name!r}."
    elif len(real) > 1:
        cause, choices = f"{home.folder} holds the studies of {len(real)} sites.", real
    elif later:
        cause = f"{later[0]} It may be the latest study."
    else:
        return real[0]
    listed = "".join(f"\n  {as_fitted(each).title}" for each in choices)
    raise InputError(f"{cause} Choose one with --study, or by data in site.toml:{listed}")


def _may_be_later(home: Home, unread: Path, finished: Finished) -> bool:
    """Whether a study that cannot be read may be a later one on real records of this kind."""
    # A name that the user chose does not tell the kind, so such a study may be of any.
    automatic = re.fullmatch(r"[a-z0-9]+-(.+)-[0-9a-f]{8}(_[0-9a-f]{8})?", unread.name)
    if automatic and (automatic[1] == "simulated" or not automatic[0].startswith(finished.kind)):
        return False

    def fitted_at(folder: Path) -> float:
        return max((path.stat().st_mtime for path in folder.glob("model.*")), default=0.0)

    return fitted_at(unread) > fitted_at(home.folder_of(finished.name))


def provenance_of(study: Study, home: Home, finished: Finished) -> Provenance:
    """What the study rests on, with its data file looked at now."""
    path = finished.data_file.find(home.folder) if finished.data_file else None
    stale = staleness(home, finished)
    # The late imports here spare `report` and `list` the reading of sheets and models.
    if finished.format == 1:
        from studies.legacy.sheet import find_sheet

        if sheet := find_sheet(study.layout, home, finished):
            path, stale = sheet.path, sheet.stale
    provenance = replace(
        as_fitted(finished), stale=stale, home=str(home.folder), sheet=str(path) if path else None
    )
    if provenance.outdated:
        return replace(provenance, refit=refit_advice(study, home, finished, path))
    return provenance


def staleness(home: Home, finished: Finished) -> bool | None:
    """Whether the data file has changed since the fit. None if it cannot be found."""
    file = finished.data_file
    if file and (path := file.find(home.folder)):
        return digest_of(path) != file.digest
    return None if file or (finished.format == 1 and not finished.simulated) else False


def as_fitted(finished: Finished) -> Provenance:
    result = finished.result
    dates = tuple(result["dates"]) if result.get("dates") else None
    facts = (finished.name, result["source"], result["rows"], dates, finished.simulated)
    guesses, weak_spots = (tuple(result.get(key, ())) for key in ("guesses", "weak_spots"))
    found = tuple(map(Finding.from_json, finished.findings))
    return Provenance(
        *facts, method=finished.method, guesses=guesses, weak_spots=weak_spots, on_records=found
    )


def load_predictor(
    study: Study[Answering], home: Home, finished: Finished, provenance: Provenance
) -> Answering:
    from wrf.saving.archive import load_model

    try:
        predictor = load_model(home.model_of(finished))
    except UnknownTagError:
        study.field()  # a user's field gives its classes their tags as it is imported
        predictor = load_model(home.model_of(finished))
    return with_provenance(predictor, provenance)


def with_provenance(predictor: Answering, provenance: Provenance) -> Answering:
    """Let a predictor that has a `provenance` put it in its own answers."""
    if hasattr(predictor, "provenance"):
        object.__setattr__(predictor, "provenance", provenance)
    return predictor
