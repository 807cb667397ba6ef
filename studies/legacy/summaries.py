"""What a summary of format 1 lacks, from the other files that its run left in the home."""

import html
import re
import shlex
from contextlib import suppress

import numpy as np
import pandas as pd

from studies.home.folder import REPORT, Finished, Home
from wrf.errors import InputError
from wrf.identity import fingerprint
from wrf.typing import Floats


def measured_values(home: Home, finished: Finished) -> Floats:
    """The target of each row, in the file's order."""
    run_id = finished.result["models"]["uniform"]["run_id"]
    for path in home.folder.glob(f"mlruns/*/{run_id}/artifacts/predictions.csv"):
        with suppress(ValueError, KeyError):
            return np.asarray(pd.read_csv(path)["measured"], dtype=float)
    raise InputError(f"The readings of {finished.name} are not in {home.folder}.")


def command(home: Home, finished: Finished) -> list[str]:
    """The options that made the study, as its report gives them under "To repeat this"."""
    words = []
    with suppress(OSError, ValueError):
        page = (home.folder_of(finished.name) / REPORT).read_text("utf-8")
        if row := re.search(r"<td>options</td><td>(.*?)</td>", page):
            words = shlex.split(html.unescape(row[1]))
    if not finished.name.endswith(fingerprint(finished.identity)[:8]):
        words.append(f"--study={finished.name}")
    return words
