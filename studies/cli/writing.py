"""Writes an answer to a file that the user names, and never overwrites the user's own work."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from studies.cli.output import note
from studies.home.folder import Home
from studies.home.user_files import OUTPUTS_LIST, require_replaceable, write_files
from studies.spec.provenance import Provenance
from wrf.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEXT_SUFFIXES = ("", ".csv", ".txt")
_FOOTER_FONT_POINTS = 7.5
_FOOTER_LETTERS_PER_INCH = 16
_FOOTER_LINE_INCHES = 0.14


def check_table_output(path: Path, home: Home, input_file: Path) -> None:
    """Refuse a path for CSV output that has another format's suffix, or that is the `input_file`,
    a study's sheet, or any file that the user made or edited."""
    if path.is_file():
        data_files = [each.data_file for each in home.survey().studies]
        sheets = [input_file, *(each.find(home.folder) for each in data_files if each)]
        if any(sheet and sheet.exists() and path.samefile(sheet) for sheet in sheets):
            raise InputError(f"--output would overwrite your data in {path}. Choose another name.")
        file = path.resolve()
        # OUTPUTS_LIST names the file that lists the earlier outputs, which may be replaced. The
        # new content is not yet known, so it is given as empty.
        require_replaceable(file.with_name(OUTPUTS_LIST), {file.name: b""})
    if path.suffix.lower() not in _TEXT_SUFFIXES:
        raise InputError(f"The answer is CSV, so name it {path.with_suffix('.csv')}, not {path}.")


def write_output(path: Path, write: Callable[[Path], object]) -> None:
    """Let `write` make a temporary file, and copy that to `path` only if `write` succeeds."""
    try:
        with TemporaryDirectory() as temporary_folder:
            draft = Path(temporary_folder, f"draft{path.suffix.lower()}")
            write(draft)
            content = draft.read_bytes()
        if path.exists() and not path.is_file():
            path.write_bytes(content)  # a pipe or a device, such as /dev/stdout
        else:
            file = path.resolve()
            write_files(file.with_name(OUTPUTS_LIST), {file.name: content})
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error


def require_html(path: Path | None) -> None:
    """Refuse a name that is not a web page's, before any work is done for it."""
    if path and path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"It is a web page, so its name must end in .html, not {path}.")


def write_html(path: Path, page: str) -> None:
    write_output(path, partial(Path.write_text, data=page, encoding="utf-8"))


def save_with_footer(figure: Figure, path: Path, provenance: Provenance) -> None:
    """Save a chart with a footer that names its study and warnings, as the terminal does."""
    width, height = figure.get_size_inches()
    lines = textwrap.wrap(" ".join(provenance.sentences), int(width * _FOOTER_LETTERS_PER_INCH))
    figure.set_size_inches(width, height + len(lines) * _FOOTER_LINE_INCHES)
    figure.supxlabel("\n".join(lines), fontsize=_FOOTER_FONT_POINTS)
    save_figure(figure, path)


def save_figure(figure: Figure, path: Path) -> None:
    if path.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"The chart's name must end in .png, .pdf or .svg, unlike {path}.")
    write_output(path, figure.savefig)
    note(f"Chart: {path}")
