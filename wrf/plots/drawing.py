"""Drawing many figures, on whichever cores are free."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from wrf.plots.style import png
from wrf.processes import SpareCores, Task


def start_drawing(
    cores: SpareCores, figures: Mapping[str, Callable[[], Figure]], first: bool = False
) -> dict[str, Task[bytes]]:
    """A task for each figure's PNG file. They go `first`, or else after the tasks that wait."""
    # Another process knows Matplotlib's settings only as they were when it was imported.
    now, at_import = matplotlib.rcParams, matplotlib.rcParamsOrig
    changed = {key: now[key] for key in now if key != "backend" and now[key] != at_import[key]}
    return {
        name: cores.start(partial(_drawn, figure, changed), first)
        for name, figure in figures.items()
    }


def _drawn(figure: Callable[[], Figure], settings: dict[Any, object]) -> bytes:
    with matplotlib.rc_context(settings):
        return png(figure())
