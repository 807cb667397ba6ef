"""The other processes of a run. This module is quick to import, so that they can start early."""

from wrf.parallel import SpareCores

MOST_ROWS_SHARED = 20_000
"""On a larger table threads fill the cores, and a second process would double the memory."""


def warm_up(cores: SpareCores) -> None:
    """Start them now. Their imports take over a second, which this process can use meanwhile."""
    cores.prepare("studies.runs.candidates", "wrf.plots.style")
