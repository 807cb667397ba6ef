"""Files that come from the browser. Each gets a name of its own, in a folder of the site."""

import filecmp
import shutil
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import IO

from studies.app.sites import Site, safe_name
from wrf.errors import InputError

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods", ".csv", ".tsv", ".txt")


def keep_upload(
    site: Site,
    folder: str,
    name: str,
    content: IO[bytes],
    check: Callable[[Path], object] | None = None,
) -> Path:
    """Keep the file, unless the readers or `check` refuse it. The same file is kept only once."""
    from studies.app.sheet import tables_in

    given, place = PureWindowsPath(name), site.folder / folder
    if (suffix := given.suffix.lower()) not in SUFFIXES:
        raise InputError(
            f"'{given.name}' is not a workbook or a CSV file. Save it as .xlsx or .csv first."
        )
    if not place.resolve().is_relative_to(site.folder):
        raise InputError(f"The folder '{folder}' leads out of the site's, so nothing is put in it.")
    stem = safe_name(given.stem) or "sheet"
    with TemporaryDirectory() as aside:
        draft = Path(aside, stem + suffix)
        with draft.open("wb") as file:
            shutil.copyfileobj(content, file)
        tables_in(draft)
        place.mkdir(exist_ok=True)
        path, is_new = _copied(draft, place)
    try:
        if check:
            check(path)  # in its place, since it may name the files beside it
    except InputError as refusal:
        if is_new:
            path.unlink()
        raise InputError(str(refusal).replace(path.name, given.name)) from None
    return path


def _copied(draft: Path, place: Path) -> tuple[Path, bool]:
    for number in count(1):
        path = place / (draft if number == 1 else draft.with_stem(f"{draft.stem} ({number})")).name
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(draft.read_bytes())
            return path, True
        if path.is_file() and not path.is_symlink() and filecmp.cmp(path, draft, shallow=False):
            break
    return path, False


def uploaded(site: Site, folder: str) -> list[Path]:
    """The newest first."""
    files = (each for each in (site.folder / folder).glob("*") if each.suffix.lower() in SUFFIXES)
    return sorted(filter(Path.is_file, files), key=lambda each: -each.stat().st_mtime)
