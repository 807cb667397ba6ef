"""How stored things are recognised: fingerprints of data and files, and the format's version."""

import hashlib
import json
from pathlib import Path
from typing import Any

from wrf.errors import InputError

FORMAT = 3
"""The version of the storage format, for studies, runs and models alike."""


def fingerprint(*parts: Any) -> str:
    """A hex digest of tables, arrays and JSON values.

    It ignores a table's column names and index, and a numeric array's dtype and shape.
    """
    import numpy as np  # Imported here, so that the `report` command starts without NumPy.
    import pandas as pd

    digest = hashlib.sha256()
    for part in parts:
        is_table = isinstance(part, pd.DataFrame)
        pieces = [column.to_numpy() for _, column in part.items()] if is_table else [part]
        for piece in pieces:
            if isinstance(piece, np.ndarray) and piece.dtype.kind in "biuf":  # numbers or booleans
                numbers = piece.astype("<f8")
                # NaN has many bit patterns, which must all give the same digest.
                digest.update(np.where(np.isnan(numbers), np.nan, numbers).tobytes())
            elif isinstance(piece, np.ndarray):
                texts = [None if pd.isna(cell) else str(cell) for cell in piece]
                digest.update(json.dumps(texts).encode())
            else:
                digest.update(json.dumps(piece, sort_keys=True).encode())
            digest.update(b"|")
    return digest.hexdigest()


def file_digest(path: Path) -> str:
    """A digest of a file's bytes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_format(version: int | str, description: str) -> None:
    """Refuse anything stored in a later format. `description` names it in the error."""
    if int(version) > FORMAT:
        raise InputError(
            f"{description} was written by a later wrf-studies (format {version}; this one "
            f"reads up to {FORMAT}). Upgrade wrf-studies to open it."
        )
