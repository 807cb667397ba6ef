"""What to do about a study whose file has changed, or whose method is older."""

from pathlib import Path

import oslex

from studies.spec.provenance import METHOD
from studies.spec.study import Study
from studies.store.home import Home
from studies.store.summary import Finished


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

    from studies.store import format1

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
    from studies.store.format1_sheet import was_read_from

    same_target = later.result["target"] == old.result["target"]
    return bool(same_target and later.data_file and was_read_from(old, Path(later.data_file.path)))


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
