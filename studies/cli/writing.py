"""Writing an answer to the file that the user names, without harm to anything of theirs."""

from __future__ import annotations

import csv
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from studies.cli.output import note
from studies.spec.provenance import Provenance
from studies.store.files import replace_whole
from wrf.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from studies.store.home import Home

_TEXT_SUFFIXES = ("", ".csv", ".txt")
_COLUMNS_OF_AN_ANSWER = {"prediction", "outside"}
_FOOTER_LETTERS_PER_INCH, _FOOTER_LINE_INCHES = 16, 0.14


def check_table_output(path: Path, home: Home, planned: Path) -> None:
    """Refuse a name that is not for CSV, or a file that holds anything but an earlier answer."""
    sheets = [each.data_file.find(home.folder) for each in home.survey()[0] if each.data_file]
    if path.is_file() and path.stat().st_size:
        if any(sheet and sheet.exists() and path.samefile(sheet) for sheet in (planned, *sheets)):
            raise InputError(f"--output would overwrite your data in {path}. Choose another name.")
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            header = next(csv.reader([file.readline(100_000)]), [])
        if not set(header) >= _COLUMNS_OF_AN_ANSWER:
            raise InputError(
                f"--output would overwrite {path}, which is not an earlier answer. Choose another "
                "name, or delete that file first."
            )
    if path.suffix.lower() not in _TEXT_SUFFIXES:
        raise InputError(f"The answer is CSV, so name it {path.with_suffix('.csv')}, not {path}.")


def write_output(path: Path, write: Callable[[Path], object]) -> None:
    """If the writing fails, an earlier file of that name stays as it was."""
    try:
        if path.exists() and not path.is_file():
            write(path)  # a pipe or a device, such as /dev/stdout
        else:
            replace_whole(path, write)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def save_chart(figure: Figure, path: Path, provenance: Provenance) -> None:
    """A chart leaves the terminal behind, so what it rests on is printed under it."""
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"The chart's name must end in .png, .pdf or .svg, unlike {path}.")
    width, height = figure.get_size_inches()
    lines = textwrap.wrap(" ".join(provenance.sentences), int(width * _FOOTER_LETTERS_PER_INCH))
    figure.set_size_inches(width, height + len(lines) * _FOOTER_LINE_INCHES)
    figure.supxlabel("\n".join(lines), fontsize=7.5)
    write_output(path, figure.savefig)
    note(f"Chart: {path}")
