"""The one look of all figures. It uses no pyplot and leaves Matplotlib's settings alone."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Any, TypeVar

import matplotlib
import numpy as np
import pandas as pd
from matplotlib import font_manager, ticker
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.text import Text
from PIL import Image

from wrf.identity import fingerprint
from wrf.parallel import SpareCores, Task
from wrf.text import plain

# JOINED style: The one look of all figures. It uses no pyplot and leaves Matplotlib's settings alone.

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's colours, which colour-blind readers tell apart, with grey for their yellow."""
INK = "#333333"
MISSING_GLYPHS = r"Glyph \d+|Matplotlib currently does not support"
"""Matplotlib's warnings about scripts that no installed font has."""
CELL_NUMBER = "cell number"
"""The label of a text that must fit a cell one unit wide, and is left out where it cannot."""

_DOTS_PER_INCH = 110
_CONTROL_CHARACTERS = re.compile("[\\x00-\\x09\\x0b-\\x1f\\ufffe\\uffff]")  # no SVG may hold them
_LONGEST_NAME = 36
_LONGEST_LEGEND = 60
_OVERHANG = 20  # dots by which a label may be longer than its axis
_DIGIT_WIDTH = 0.56  # of the type's size
_SMALLEST_TYPE = 5  # points
_FALLBACK_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "Malgun Gothic",
    "Nirmala UI",
    "Arial Unicode MS",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
)


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] = (6.4, 4.0), **subplots: Any
) -> tuple[Figure, Any]:
    """A figure of `size` inches and its axes, as `pyplot.subplots` would return them.

    All its text is drawn as typed, long labels are wrapped, and the margins fit themselves.
    """
    figure = _PlainFigure(figsize=size, dpi=_DOTS_PER_INCH, facecolor="white")
    figure.set_layout_engine("none")
    FigureCanvasAgg(figure)
    grid = figure.subplots(rows, columns, **subplots)
    for axes in figure.axes:
        axes.set_prop_cycle(color=PALETTE)
        axes.set_axisbelow(True)
        axes.grid(color="#e8e8e8", linewidth=0.7)
        axes.tick_params(labelsize=9, length=0, colors=INK, pad=4)
        axes.tick_params(which="minor", length=0)
        for side, spine in axes.spines.items():
            spine.set(color="#999999", visible=side not in ("top", "right"))
    return figure, grid


def png(figure: Figure) -> bytes:
    """The figure as a PNG file of 256 colours, which is smaller and quicker than full colour.

    Parameters
    ----------
    figure
        One that a function of `wrf.plots` returned.

    Returns
    -------
    The file's bytes.

    Examples
    --------
    >>> from wrf.plots.weights import tree_weights
    >>> png(tree_weights([0.6, 0.4]))[1:4]
    b'PNG'
    """
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return _encoded(canvas)


@dataclass(frozen=True)
class Layers:
    """Pictures that differ only in their marks. They share scales, so they compare by eye."""

    frame: Figure
    marks: Mapping[str, Sequence[Artist]]
    """By each picture's name, which becomes its title. They are all in the frame."""

    def pngs(self) -> dict[str, bytes]:
        """A PNG file for each name. The frame is laid out and drawn only once."""
        title = self.frame.suptitle("Title")
        for mark in (title, *chain(*self.marks.values())):
            mark.set_animated(True)  # which gives it room, but leaves it out
        canvas = FigureCanvasAgg(self.frame)
        canvas.draw()
        empty, files = canvas.copy_from_bbox(self.frame.bbox), {}
        for name, marks in self.marks.items():
            canvas.restore_region(empty)
            title.set_text(shorten(name))
            with _any_script():
                for mark in (*marks, title):
                    self.frame.draw_artist(mark)
            files[name] = _encoded(canvas)
        return files


def _encoded(canvas: FigureCanvasAgg) -> bytes:
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    file = io.BytesIO()
    image.quantize(method=Image.Quantize.FASTOCTREE).save(file, "png")
    return file.getvalue()


def shorten(name: object, longest: int = _LONGEST_NAME) -> str:
    """One line, cut in the middle, since names tend to differ at their ends."""
    text = " ".join(str(name).split())
    if len(text) <= longest:
        return text
    tail = (longest - 1) // 2
    return f"{text[: longest - 1 - tail]}…{text[-tail:]}"


class _PlainFigure(Figure):
    """Tidies itself when drawn, so that whoever fills it need take no care."""

    def draw(self, renderer: RendererBase) -> None:
        with _any_script():
            for axes in self.axes:
                _fit_ticks(axes.xaxis)
                _fit_ticks(axes.yaxis)
                for text in legend.get_texts() if (legend := axes.get_legend()) else []:
                    text.set_text(shorten(text.get_text(), _LONGEST_LEGEND))
            for text in self.findobj(Text):
                text.set_text(_CONTROL_CHARACTERS.sub(" ", text.get_text()))
                text.set_parse_math(False)
                text.set_usetex(False)
                text.set_fontfamily(_fonts())
            self._lay_out(renderer)
            super().draw(renderer)

    def _lay_out(self, renderer: RendererBase) -> None:
        # A figure with a layout engine of its own is measured twice and drawn twice.
        # Axes that keep their shape shrink within their room, which would mislead the layout.
        aspects = {axes: axes.get_aspect() for axes in self.axes}
        for axes in self.axes:
            axes.set_aspect("auto")
        below = max((each.get_window_extent(renderer).y1 for each in self.legends), default=0)
        room: Any = (0, below / self.bbox.height, 1, 1) if below else None  # None measures once
        layout = TightLayoutEngine(pad=0.9, rect=room)
        layout.execute(self)
        if sum(_wrap_labels(axes, renderer) for axes in self.axes):
            layout.execute(self)
        for axes, aspect in aspects.items():
            axes.set_aspect(aspect)
            _fit_cell_numbers(axes, self.dpi)

    def _repr_png_(self) -> bytes:
        return png(self)


@contextmanager
def _any_script() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPHS)
        yield


@cache
def _fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]


def _wrap_labels(axes: Axes, renderer: RendererBase) -> bool:
    """Wrap the title and labels that are longer than their side, and say if there were any."""
    wrapped = False
    for text, side in ((axes.title, 0), (axes.xaxis.label, 0), (axes.yaxis.label, 1)):
        words = text.get_text()
        room = axes.bbox.size[side] + _OVERHANG
        if words and (length := text.get_window_extent(renderer).size[side]) > room:
            letters = max(10, int(0.85 * max(map(len, words.split("\n"))) * room / length))
            text.set_text(textwrap.fill(shorten(words, 2 * letters), letters))
            wrapped = True
    return wrapped


def _fit_cell_numbers(axes: Axes, dots_per_inch: float) -> None:
    numbers = [text for text in axes.texts if text.get_label() == CELL_NUMBER]
    if not numbers:
        return
    cell_points = 72 * axes.bbox.width / dots_per_inch / np.ptp(axes.get_xlim())
    size = cell_points / (_DIGIT_WIDTH * max(len(text.get_text()) for text in numbers))
    for text in numbers:
        text.set(fontsize=min(size, float(text.get_fontsize())), visible=size >= _SMALLEST_TYPE)


def _fit_ticks(axis: Axis) -> None:
    if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
        # Matplotlib writes powers of ten as formulas, which are switched off here.
        low, high = sorted(axis.get_view_interval())
        if high < 4 * low:
            axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        elif high < 200 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(lambda place, _: plain(place, 6))
        axis.set_minor_locator(ticker.NullLocator())
    if isinstance(formatter := axis.get_major_formatter(), ticker.ScalarFormatter):
        formatter.set_useOffset(False)
        formatter.set_powerlimits((-9, 15))
    places = list(axis.get_majorticklocs())
    names = axis.get_major_formatter().format_ticks(places)
    if any(len(line) > _LONGEST_NAME for name in names for line in name.splitlines()):
        axis.set_ticks(places, [shorten(name) for name in names])


# JOINED drawing: Drawing many figures, on whichever cores are free.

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


_DASHES = ("-", "--", ":", "-.")
_MOST_NUMBERED_CELLS = 200
_WIDEST, _NARROWEST_NUMBERED = 8.0, 0.38  # inches: a wider figure prints with type under 7 points


def named_rows(names: Sequence[object] | pd.Index, panels: int = 1) -> tuple[Figure, list[Axes]]:
    """Panels, two abreast, with a row for each name from the top down."""
    across = min(panels, 2)
    down = math.ceil(panels / across)
    height = max(0.2 * len(names), min(0.32 * len(names), 3 / down))
    size = (4.8 + name_room(names), 0.5 + down * (0.7 + height))
    figure, grid = new_figure(down, across, size=size, squeeze=False)
    for axes in grid.flat:
        axes.set(ylim=(len(names) - 0.4, -0.6), yticks=[])
        axes.grid(False, axis="y")
    for axes in grid[:, 0]:
        axes.set_yticks(range(len(names)), [str(name) for name in names])
    for axes in grid.flat[panels:]:
        axes.remove()
    return figure, list(grid.flat[:panels])


def name_room(names: Any) -> float:
    """About how many inches the longest name takes."""
    return 0.075 * max((len(shorten(name)) for name in names), default=0)


def line_style(index: int) -> dict[str, Any]:
    """A look for each of many lines: the colours, then the colours again with other dashes."""
    lap, colour = divmod(index, len(PALETTE))
    return {"color": PALETTE[colour], "linestyle": _DASHES[lap % len(_DASHES)], "linewidth": 1.6}


def point_style(count: int) -> dict[str, Any]:
    """Points shrink and fade as they crowd."""
    size = float(np.clip(55 / max(count, 1) ** 0.4, 1.6, 5.5))
    return {"linestyle": "", "markersize": size, "markeredgewidth": 0, "alpha": 0.15 + size / 8}


def legend_beside(axes: Axes) -> None:
    """A legend of the named lines that hides no data. The figure grows to hold it."""
    # Matplotlib marks unnamed lines `_child…`, and would also skip a user's `_name`.
    lines = [line for line in axes.lines if not str(line.get_label()).startswith("_child")]
    names = [shorten(line.get_label()) for line in lines]
    legend = axes.legend(
        lines, names, loc="upper left", bbox_to_anchor=(1.01, 1), frameon=False, fontsize=9
    )
    for handle in legend.get_lines():
        handle.set(alpha=1, markersize=6)
    figure = axes.get_figure(root=True)
    assert figure is not None
    width, height = figure.get_size_inches()
    figure.set_size_inches(width + 0.6 + name_room(names), max(height, 0.9 + 0.2 * len(names)))


def colour_grid(
    table: pd.DataFrame, label: str, colours: str, limits: tuple[float, float]
) -> Figure:
    """A table as coloured cells, with its numbers where they fit."""
    rows, columns = table.shape
    room = (_WIDEST - 1.7 - name_room(table.index)) / columns
    numbered = table.size <= _MOST_NUMBERED_CELLS and room >= _NARROWEST_NUMBERED
    across, down = (
        (min(0.5, room), 0.36) if numbered else (max(0.17, 3 / columns), max(0.17, 2 / rows))
    )
    size = (
        1.7 + name_room(table.index) + max(across * columns, 1.5),
        0.6 + name_room(table.columns) + max(down * rows, 2),
    )
    figure, axes = new_figure(size=size)
    values = table.to_numpy(dtype=float)
    cells = axes.pcolormesh(values, cmap=colours, vmin=limits[0], vmax=limits[1])
    axes.invert_yaxis()
    axes.grid(False)
    axes.set_xticks(np.arange(columns) + 0.5, map(str, table.columns), rotation=90)
    axes.set_yticks(np.arange(rows) + 0.5, map(str, table.index))
    # Shares of the figure, chosen to give the bar the same width in inches in any figure.
    bar = figure.colorbar(cells, label=label, fraction=0.3 / size[0], pad=0.2 / size[0])
    bar.ax.set_box_aspect(None)
    bar.ax.tick_params(labelsize=9)
    if numbered:
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            dark = np.dot(cells.to_rgba(value)[:3], (0.3, 0.6, 0.1)) < 0.5
            look = {"color": "white" if dark else "black", "fontsize": 8, "in_layout": False}
            look |= {"ha": "center", "va": "center", "label": CELL_NUMBER}
            axes.text(column + 0.5, row + 0.5, f"{value:z.2f}", **look)
    return figure


WEIGHTING_COLOURS = {
    "gwo": "#0072B2",
    "woa": "#E69F00",
    "tsa": "#009E73",
    "exact": "#444444",
    "r2": "#CC79A7",
    "rmse": "#56B4E9",
    "uniform": "#BBBBBB",
}
_OF_OTHERS = ("#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#661100", "#117733")


def colour_of(name: str) -> str:
    """A colour that depends on the name alone. No other name takes one of our weightings'."""
    return WEIGHTING_COLOURS.get(name) or _OF_OTHERS[int(fingerprint(name), 16) % len(_OF_OTHERS)]
