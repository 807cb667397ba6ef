"""The style of all figures, and how they become PNG files.

Nothing here uses pyplot or leaves Matplotlib's settings changed, since they belong to the user.
"""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from typing import Any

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
from wrf.text import number_text

PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's colours, which colour-blind readers tell apart, with grey for their yellow."""
INK = "#333333"
"""The dark grey of text and guide lines."""
WEIGHTING_COLOURS = {  # By the method that weights a forest's trees.
    "gwo": "#0072B2",
    "woa": "#E69F00",
    "tsa": "#009E73",
    "exact": "#444444",
    "r2": "#CC79A7",
    "rmse": "#56B4E9",
    "uniform": "#BBBBBB",
}
CELL_NUMBER_LABEL = "cell number"
"""Texts with this Matplotlib label shrink to fit a cell one x unit wide, or hide if too small."""

_SPARE_COLOURS = ("#332288", "#882255", "#999933", "#44AA99", "#AA4499", "#661100", "#117733")
_DASHES = ("-", "--", ":", "-.")
_DOTS_PER_INCH = 110
_UNPRINTABLE = re.compile("[\\x00-\\x09\\x0b-\\x1f\\ufffe\\uffff]")
_MAX_NAME_LETTERS = 36
_MAX_LEGEND_LETTERS = 60
_LABEL_OVERHANG_PIXELS = 20  # A label may be this much longer than its axis.
_DIGIT_WIDTH = 0.56  # As a fraction of the font's size.
_MIN_FONT_POINTS = 5
_FALLBACK_FONTS = (  # For scripts that Matplotlib's default font lacks.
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

    Its text is never parsed as mathematics, long labels are wrapped, and the margins fit
    themselves.
    """
    figure = _SelfFittingFigure(figsize=size, dpi=_DOTS_PER_INCH, facecolor="white")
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


def figure_with_row_labels(
    names: Sequence[object] | pd.Index, panel_count: int = 1
) -> tuple[Figure, list[Axes]]:
    """A figure of panels, two abreast, whose y axes list the `names` from the top down."""
    panels_across = min(panel_count, 2)
    panels_down = math.ceil(panel_count / panels_across)
    # The panels share 3 inches of height, except that a name always gets from 0.2 to 0.32 inches.
    panel_inches = max(0.2 * len(names), min(0.32 * len(names), 3 / panels_down))
    size = (4.8 + name_inches(names), 0.5 + panels_down * (0.7 + panel_inches))
    figure, grid = new_figure(panels_down, panels_across, size=size, squeeze=False)
    for axes in grid.flat:
        axes.set(ylim=(len(names) - 0.4, -0.6), yticks=[])
        axes.grid(False, axis="y")
    for axes in grid[:, 0]:
        axes.set_yticks(range(len(names)), [str(name) for name in names])
    for axes in grid.flat[panel_count:]:
        axes.remove()
    return figure, list(grid.flat[:panel_count])


def name_inches(names: Iterable[object]) -> float:
    """About how many inches the longest name takes, after `shorten`."""
    return 0.075 * max((len(shorten(name)) for name in names), default=0)


def line_style(index: int) -> dict[str, Any]:
    """The style of line number `index`. Once the colours run out, they repeat with dashes."""
    cycle, colour_index = divmod(index, len(PALETTE))
    dashes = _DASHES[cycle % len(_DASHES)]
    return {"color": PALETTE[colour_index], "linestyle": dashes, "linewidth": 1.6}


def point_style(count: int) -> dict[str, Any]:
    """The style of a cloud of `count` points, which are smaller and fainter if there are many."""
    size = float(np.clip(55 / max(count, 1) ** 0.4, 1.6, 5.5))
    return {"linestyle": "", "markersize": size, "markeredgewidth": 0, "alpha": 0.15 + size / 8}


def legend_beside(axes: Axes) -> None:
    """A legend of the named lines that hides no data. The figure grows to hold it."""
    # Matplotlib labels unnamed lines `_child…`. Its own filter would also drop a line whose name
    # from the user begins with an underscore.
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
    figure.set_size_inches(width + 0.6 + name_inches(names), max(height, 0.9 + 0.2 * len(names)))


def colour_of(name: str) -> str:
    """A colour that depends on the name alone. The built-in weightings have fixed colours."""
    spare_colour = _SPARE_COLOURS[int(fingerprint(name), 16) % len(_SPARE_COLOURS)]
    return WEIGHTING_COLOURS.get(name, spare_colour)


def shorten(name: object, max_letters: int = _MAX_NAME_LETTERS) -> str:
    """The name on one line. A long one is cut in the middle, as names often differ at the end."""
    text = " ".join(str(name).split())
    if len(text) <= max_letters:
        return text
    tail_length = (max_letters - 1) // 2
    head_length = max_letters - 1 - tail_length
    return f"{text[:head_length]}…{text[-tail_length:]}"


def png(figure: Figure) -> bytes:
    """The bytes of a PNG file of `figure`. It has 256 colours, which makes it small and quick.

    >>> png(new_figure()[0])[1:4]
    b'PNG'
    """
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return _png_bytes(canvas)


@dataclass(frozen=True)
class Layers:
    """Several pictures that share their axes and differ only in the marks drawn on them."""

    frame: Figure
    """The figure with the shared axes, and with every picture's artists."""
    marks: Mapping[str, Sequence[Artist]]
    """By each picture's title, the artists that only that picture shows."""

    def pngs(self) -> dict[str, bytes]:
        """Each picture's PNG file, by its title. The frame is laid out and drawn only once."""
        title = self.frame.suptitle("Title")  # A placeholder, to reserve the room.
        for mark in (title, *chain(*self.marks.values())):
            mark.set_animated(True)  # An animated artist gets room, but is not drawn.
        canvas = FigureCanvasAgg(self.frame)
        canvas.draw()
        background = canvas.copy_from_bbox(self.frame.bbox)
        files = {}
        for name, marks in self.marks.items():
            canvas.restore_region(background)
            title.set_text(shorten(name))
            with ignoring_missing_glyphs():
                for mark in (*marks, title):
                    self.frame.draw_artist(mark)
            files[name] = _png_bytes(canvas)
        return files


def start_drawing(
    cores: SpareCores, make_figure: Callable[[], Figure | Layers], first: bool = False
) -> Task[Any]:
    """A task that gives a figure's PNG file, or those of its layers. `first` jumps the queue."""
    # Another process would lack the settings that the user has changed since import.
    current, original = matplotlib.rcParams, matplotlib.rcParamsOrig
    keys = [key for key in current if key != "backend"]
    changed_settings = {key: current[key] for key in keys if current[key] != original[key]}
    return cores.start(partial(_draw, make_figure, changed_settings), first)


@contextmanager
def ignoring_missing_glyphs() -> Iterator[None]:
    """Silence Matplotlib's warnings about letters that no installed font has."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+|Matplotlib currently does not support")
        yield


def _draw(make_figure: Callable[[], Figure | Layers], settings: Any) -> bytes | dict[str, bytes]:
    with matplotlib.rc_context(settings):
        drawing = make_figure()
        return drawing.pngs() if isinstance(drawing, Layers) else png(drawing)


def _png_bytes(canvas: FigureCanvasAgg) -> bytes:
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    file = io.BytesIO()
    image.quantize(method=Image.Quantize.FASTOCTREE).save(file, "png")
    return file.getvalue()


class _SelfFittingFigure(Figure):
    """A figure that cleans its texts and fits its labels and margins each time it is drawn."""

    def draw(self, renderer: RendererBase) -> None:
        with ignoring_missing_glyphs():
            for axes in self.axes:
                _fit_ticks(axes.xaxis)
                _fit_ticks(axes.yaxis)
                if legend := axes.get_legend():
                    for text in legend.get_texts():
                        text.set_text(shorten(text.get_text(), _MAX_LEGEND_LETTERS))
            for text in self.findobj(Text):
                text.set_text(_UNPRINTABLE.sub(" ", text.get_text()))
                text.set_parse_math(False)
                text.set_usetex(False)
                text.set_fontfamily(_fonts())
            self._lay_out(renderer)
            super().draw(renderer)

    def _lay_out(self, renderer: RendererBase) -> None:
        # We call the layout engine ourselves, because a figure that owns one is drawn twice.
        # Aspect ratios are unset meanwhile: axes of a fixed shape shrink, and mislead the engine.
        aspects = {axes: axes.get_aspect() for axes in self.axes}
        for axes in self.axes:
            axes.set_aspect("auto")
        legend_top = max((each.get_window_extent(renderer).y1 for each in self.legends), default=0)
        # A rectangle makes the engine measure everything twice, so give one only for a legend.
        area_above_legend: Any = (0, legend_top / self.bbox.height, 1, 1) if legend_top else None
        layout = TightLayoutEngine(pad=0.9, rect=area_above_legend)
        layout.execute(self)
        changed_axes = [axes for axes in self.axes if _wrap_labels(axes, renderer)]
        if changed_axes:
            layout.execute(self)
        for axes, aspect in aspects.items():
            axes.set_aspect(aspect)
            _fit_cell_numbers(axes, self.dpi)

    def _repr_png_(self) -> bytes:  # A notebook calls this to show the figure.
        return png(self)


@cache
def _fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *(name for name in _FALLBACK_FONTS if name in installed)]


def _wrap_labels(axes: Axes, renderer: RendererBase) -> bool:
    """Wrap, and perhaps shorten, any title or label that is too long. Return whether any was."""
    has_wrapped = False
    for text, dimension in ((axes.title, 0), (axes.xaxis.label, 0), (axes.yaxis.label, 1)):
        wording = text.get_text()
        max_pixels = axes.bbox.size[dimension] + _LABEL_OVERHANG_PIXELS
        pixels = text.get_window_extent(renderer).size[dimension] if wording else 0
        if pixels > max_pixels:
            letters_that_fit = max(map(len, wording.split("\n"))) * max_pixels / pixels
            letters_per_line = max(10, int(0.85 * letters_that_fit))  # letters differ in width
            text.set_text(textwrap.fill(shorten(wording, 2 * letters_per_line), letters_per_line))
            has_wrapped = True
    return has_wrapped


def _fit_cell_numbers(axes: Axes, dots_per_inch: float) -> None:
    texts = [text for text in axes.texts if text.get_label() == CELL_NUMBER_LABEL]
    if not texts:
        return
    cell_width_points = 72 * axes.bbox.width / dots_per_inch / np.ptp(axes.get_xlim())
    fitting_size = cell_width_points / (_DIGIT_WIDTH * max(len(text.get_text()) for text in texts))
    for text in texts:
        text.set_fontsize(min(fitting_size, float(text.get_fontsize())))
        text.set_visible(fitting_size >= _MIN_FONT_POINTS)


def _fit_ticks(axis: Axis) -> None:
    """Write ticks as plain numbers unless they are extreme, and shorten long names."""
    if isinstance(axis.get_major_formatter(), ticker.LogFormatter):
        # Matplotlib writes powers of ten as mathematical text, which these figures do not parse.
        # Over a narrow range, powers of ten alone would also give too few ticks.
        low, high = sorted(axis.get_view_interval())
        if high < 4 * low:
            axis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        elif high < 200 * low:
            axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axis.set_major_formatter(lambda value, _: number_text(value, 6))
        axis.set_minor_locator(ticker.NullLocator())
    formatter = axis.get_major_formatter()
    if isinstance(formatter, ticker.ScalarFormatter):
        formatter.set_useOffset(False)
        formatter.set_powerlimits((-9, 15))
    tick_values = list(axis.get_majorticklocs())
    labels = formatter.format_ticks(tick_values)
    if any(len(line) > _MAX_NAME_LETTERS for label in labels for line in label.splitlines()):
        axis.set_ticks(tick_values, [shorten(label) for label in labels])
