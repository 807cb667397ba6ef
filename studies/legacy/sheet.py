"""The sheet of a study of format 1, which kept the file's name but not its folder or digest."""

import csv
from dataclasses import dataclass
from pathlib import Path

from studies.home.folder import Finished, Home
from studies.home.sites import site_of
from studies.legacy import summaries as format1
from studies.records.layout import Layout
from studies.records.reading import read_records
from studies.records.records import Records
from wrf.choices import TEST_SIZE
from wrf.errors import InputError
from wrf.identity import fingerprint


@dataclass(frozen=True)
class FoundSheet:
    path: Path
    stale: bool | None
    """None if it is read differently now, and its date does not show an edit."""


def find_sheet(layout: Layout, home: Home, finished: Finished) -> FoundSheet | None:
    """It is looked for in the home, in the working folder, and beside other studies' sheets."""
    options = {
        name.removeprefix("--"): value
        for name, _, value in (word.partition("=") for word in format1.command(home, finished))
    }
    if "data" not in options:
        return None
    others = [each.data_file.find(home.folder) for each in home.survey()[0] if each.data_file]
    folders = [home.folder, Path.cwd(), *(sheet.parent for sheet in others if sheet)]
    paths = [folder / options["data"] for folder in dict.fromkeys(folders)]
    in_place = [path for path in paths if was_read_from(finished, path)]
    for path in filter(Path.is_file, in_place + paths):
        records = _read(path, layout, options)
        if records and records.fingerprint == finished.identity["data"]:
            return FoundSheet(path, stale=False)
        if path in in_place or (records and _is_of_site(home, finished, records)):
            return FoundSheet(path, stale=_edited_since_fit(home, finished, path) or None)
    return None


def was_read_from(finished: Finished, path: Path) -> bool:
    """Format 1 named a site by a fingerprint of the sheet's place."""
    origin = fingerprint(str(path.resolve()), finished.result["source"], finished.result["target"])
    return origin[:16] == finished.site


def _is_of_site(home: Home, finished: Finished, records: Records) -> bool:
    return site_of(home, finished.kind, records, records.fingerprint) == finished.site


def _edited_since_fit(home: Home, finished: Finished, path: Path) -> bool:
    model = home.model_of(finished)
    return model.exists() and path.stat().st_mtime > model.stat().st_mtime


def _read(path: Path, layout: Layout, options: dict[str, str]) -> Records | None:
    flags = {role.name: f"{role.name}-column".replace("_", "-") for role in layout.roles}
    try:
        return read_records(
            path,
            layout,
            sheet=options.get("sheet"),
            target=options.get("target"),
            inputs=next(csv.reader([options["inputs"]])) if "inputs" in options else None,
            group=options.get("group"),
            roles={role: options[flag] for role, flag in flags.items() if flag in options},
            test_size=float(options.get("test-size", TEST_SIZE)),
            seed=int(options.get("seed", 0)),
        )
    except InputError:
        return None
