"""Simulated sheets to try the commands on. `python -m studies.samples` writes them to a folder."""

import filecmp
from pathlib import Path

from wrf.errors import InputError

__all__ = ["SHEETS", "copy_to"]

SHEETS = {
    "simulated-season.csv": "40 blasts at a quarry, each read by four seismographs",
    "simulated-receptors.csv": "that quarry's neighbours, with their limits",
    "simulated-planned.csv": "its next two blasts",
    "simulated-quarry.csv": "102 blasts with their designs, laid out like a published data set",
    "simulated-lab.csv": "24 backfill mixes, with three cylinders at each of four ages",
    "simulated-paste.csv": "12 such mixes, with their slump and yield stress",
    "simulated-stopes.csv": "four stopes to be filled with them",
    "simulated-plant.csv": "a backfill plant's log of 300 batches",
    "simulated-pours.csv": "its next two batches, with their 7-day results",
}
"""Each file's name → what it holds."""

_PACKAGE_FOLDER = Path(__file__).parent


def copy_to(folder: str | Path = ".") -> list[Path]:
    """Write the simulated sheets to a folder. An existing file is never overwritten.

    Parameters
    ----------
    folder
        The folder, which is created if it does not exist.

    Returns
    -------
    The files, in the order of `SHEETS`.

    Examples
    --------
    >>> copy_to("trial")[0].name
    'simulated-season.csv'
    """
    copies = [Path(folder) / name for name in SHEETS]
    for copy in copies:
        if (copy.exists() or copy.is_symlink()) and not _is_copy_of(copy.name, copy):
            raise InputError(
                f"{copy} is there already, and differs from the sample. Nothing was written. "
                "Move that file, or name another folder."
            )
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for copy in copies:
            if not copy.exists():
                copy.write_bytes((_PACKAGE_FOLDER / copy.name).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or folder}: {error.strerror}.") from error
    return copies


def is_sample(path: Path) -> bool:
    """Whether the file is one of the sheets, unedited, under whatever name."""
    return any(_is_copy_of(name, path) for name in SHEETS)


def _is_copy_of(sample_name: str, path: Path) -> bool:
    return path.is_file() and filecmp.cmp(path, _PACKAGE_FOLDER / sample_name, shallow=False)
