"""What to do about a study whose file has changed, or whose method is older."""

import shlex
from pathlib import Path

from studies.spec.provenance import METHOD
from studies.spec.study import Study
from studies.store import format1
from studies.store.format1_sheet import was_read_from
from studies.store.home import Home
from studies.store.summary import Finished


def successor_name(name: str, data: str) -> str:
    """For the study that follows a named one, once its sheet has the fingerprint `data`."""
    return f"{name}-{data[:8]}"


def refit_advice(study: Study, home: Home, finished: Finished, data: Path | None) -> str:
    """The study that replaced it, or the command that refits it. `data` is its sheet, if found."""
    if successor := _successor(home, finished):
        option = shlex.quote(f"--study={successor.name}")
        return f"{successor.name} has replaced it. Ask that one, with {option}."
    words = format1.command(home, finished) if finished.format == 1 else list(finished.command)
    if finished.data_file:
        data = data or Path(finished.data_file.path)
    if data:
        others = [word for word in words if not word.startswith("--data=")]
        words = [f"--data={_shortest(data)}", *others]
    if not (finished.simulated or any(word.startswith("--data=") for word in words)):
        return "Run the study on its table again to refit it."
    if any(word.startswith("--repeats=") for word in words):
        words.insert(0, "compare")
    if home.folder != Path.cwd():
        words.append(f"--home={_shortest(home.folder)}")
    advice = f"To refit it, run: {study.program} {shlex.join(words)}".strip()
    if data or finished.simulated:
        return advice
    return f"The folder of its file is unknown, so add that to --data. {advice}"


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
    same_target = later.result["target"] == old.result["target"]
    return bool(same_target and later.data_file and was_read_from(old, Path(later.data_file.path)))


def _shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
