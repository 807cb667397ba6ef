"""The program of a run from the page: the study's own command, with its steps written down."""

import gc
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path

from filelock import Timeout

from studies.app.asking import run_command
from studies.app.runs import PROGRESS, run_lock
from studies.app.sites import Site
from studies.cli.output import Transcript
from wrf.errors import InputError

_SHARES = {
    "Growing": 0.08,
    "Tuning": 0.12,
    "Weighting": 0.55,
    "Fitting": 0.62,
    "Refitting": 0.72,
    "Opening": 0.8,
    "Writing": 0.85,
    "Logging": 0.92,
}
"""A step's first word → about how much of a run is done when it begins."""
_PATIENCE = 3
"""In seconds. A page that only looks holds the lock for a moment."""


def share_done(step: str) -> float:
    """
    >>> [round(share_done(step), 3) for step in ("Tuning: 50 of 100", "Writing the report")]
    [0.335, 0.85]
    """
    if trials := re.fullmatch(r"Tuning: (\d+) of (\d+)", step):
        done = min(int(trials[1]) / int(trials[2]), 1)
        return _SHARES["Tuning"] + done * (_SHARES["Weighting"] - _SHARES["Tuning"])
    return _SHARES.get(step.partition(" ")[0], 0.0)


def run(site: Site, words: list[str]) -> None:
    progress = site.recall(PROGRESS)

    def tell(step: str) -> None:
        progress.update(step=step, share=max(share_done(step), progress.get("share", 0)))
        site.remember(PROGRESS, progress)

    try:
        run_command(site.study, words, Transcript(on_step=tell))
        progress["is_finished"] = True
    except InputError as refusal:
        progress["refusal"] = str(refusal)
    site.remember(PROGRESS, progress)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a run survives being cut off anywhere
    gc.set_threshold(100_000)  # as in the terminal
    field, folder, *words = sys.argv[1:]
    site = Site(field, "", Path(folder))
    with suppress(Timeout), run_lock(site, _PATIENCE):
        run(site, words)
