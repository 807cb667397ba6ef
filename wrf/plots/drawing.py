"""Drawing many figures, on whichever cores are free."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import matplotlib
from matplotlib.figure import Figure

from wrf.plots.style import Layers, png
from wrf.processes import SpareCores, Task

Drawn = TypeVar("Drawn")


def start_drawing(
    cores: SpareCores, figures: Mapping[str, Callable[[], Figure]], first: bool = False
) -> dict[str, Task[bytes]]:
    """A task for each figure's PNG file. They go `first`, or else after the tasks that wait."""
    settings = _changed_settings()
    return {
        name: cores.start(partial(_under, settings, _alone, figure), first)
        for name, figure in figures.items()
    }


def start_drawing_layers(cores: SpareCores, layers: Callable[[], Layers]) -> Task[dict[str, bytes]]:
    """One task for the PNG files of pictures that share a frame."""
    return cores.start(partial(_under, _changed_settings(), _layered, layers))


def _changed_settings() -> dict[Any, object]:
    # Another process knows Matplotlib's settings only as they were when it was imported.
    now, at_import = matplotlib.rcParams, matplotlib.rcParamsOrig
    return {key: now[key] for key in now if key != "backend" and now[key] != at_import[key]}


def _under(settings: dict[Any, object], draw: Callable[[Any], Drawn], what: object) -> Drawn:
    with matplotlib.rc_context(settings):
        return draw(what)


def _alone(figure: Callable[[], Figure]) -> bytes:
    return png(figure())


def _layered(layers: Callable[[], Layers]) -> dict[str, bytes]:
    return layers().pngs()
