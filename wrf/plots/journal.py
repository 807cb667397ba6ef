"""Figures for print: laid out again at a journal's column width, and saved as vector files."""

import io
import math
import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator

from wrf.plots.style import ignoring_missing_glyphs, shorten

_MM_PER_INCH = 25.4
_SCALE = 0.75  # This turns the screen's 8 to 10 points into the 6 to 7.5 that journals ask for.
_COLUMN_INCHES = 3.5
_HEIGHT_SHARE = 0.68  # At that width, a figure keeps this share of its height.
_LETTER_INCHES, _LEGEND_KEY_INCHES, _LEGEND_ROW_INCHES = 0.056, 0.36, 0.14
_NAME_SHARE = 0.34  # The name of a row may take this share of the width.
_MOST_VECTOR_POINTS = 5000
_RASTER_DOTS_PER_INCH = 600
# Journals refuse Type 3 fonts. The salt and the lack of dates make equal figures equal files.
_SETTINGS: dict[Any, object] = {
    "pdf.fonttype": 42,
    "svg.hashsalt": "wrf",
    "savefig.bbox": "standard",
}
_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def set_in_column(figure: Figure, width: float = 89) -> Figure:
    """Change `figure` in place to be `width` mm wide, with smaller type and its legend below."""
    inches = width / _MM_PER_INCH
    legend_height = sum(_move_legend_below(figure, axes, inches) for axes in figure.axes)
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            _wrap_names(axis, int(_NAME_SHARE * inches / _LETTER_INCHES))
    sizes = {text: float(text.get_fontsize()) for text in figure.findobj(Text)}
    for text, size in sizes.items():
        text.set_fontsize(_SCALE * size)
    for axes in figure.axes:  # Ticks are made anew at each drawing, from the axes' settings.
        axes.tick_params(labelsize=_SCALE * 9, pad=2.5)
    for line in figure.findobj(Line2D):
        line.set_markersize(_SCALE * line.get_markersize())
        line.set_markeredgewidth(_SCALE * line.get_markeredgewidth())
        line.set_linewidth(_SCALE * line.get_linewidth())
        line.set_rasterized(np.size(line.get_xdata()) > _MOST_VECTOR_POINTS)
    for lines in figure.findobj(LineCollection):
        lines.set_linewidth(_SCALE * np.max(lines.get_linewidth()))
    height = figure.get_figheight() * _HEIGHT_SHARE * math.sqrt(inches / _COLUMN_INCHES)
    figure.set_size_inches(inches, height + legend_height)
    return figure


def vector_file(figure: Figure, kind: str) -> bytes:
    """The bytes of a file of the figure, with its fonts embedded. `kind` is `pdf` or `svg`."""
    file = io.BytesIO()
    with matplotlib.rc_context(_SETTINGS), ignoring_missing_glyphs():
        figure.savefig(file, format=kind, dpi=_RASTER_DOTS_PER_INCH, metadata=_UNDATED[kind])
    return file.getvalue()


def _move_legend_below(figure: Figure, axes: Axes, inches: float) -> float:
    """Move the axes' legend to the foot of the figure, and return its height in inches."""
    if (legend := axes.get_legend()) is None:
        return 0.0
    most_letters = int((inches - 2 * _LEGEND_KEY_INCHES) / _LETTER_INCHES)
    names = [shorten(text.get_text(), most_letters) for text in legend.get_texts()]
    title = textwrap.fill(legend.get_title().get_text(), most_letters)
    entry = _LEGEND_KEY_INCHES + _LETTER_INCHES * max(map(len, names), default=0)
    columns = max(1, int(inches / entry))
    legend.remove()
    below = figure.legend(
        [key for key in legend.legend_handles if key],
        names,
        title=title,
        loc="lower center",
        ncols=columns,
        frameon=False,
        fontsize=9,
        title_fontsize=9,
        borderaxespad=0,
        columnspacing=0.8,
        handlelength=1.4,
        handletextpad=0.3,
        labelspacing=0.25,
    )
    for key in below.get_lines():
        key.set_alpha(1)
    return _LEGEND_ROW_INCHES * (math.ceil(len(names) / columns) + len(title.splitlines()))


def _wrap_names(axis: Axis, letters: int) -> None:
    """Put long names on two lines, unless there are too many to leave room for that."""
    if not isinstance(axis.get_major_locator(), FixedLocator):
        return
    names = [label.get_text() for label in axis.get_ticklabels()]
    if max(map(len, names), default=0) <= letters:
        return
    if len(names) <= 10:
        names = [_on_two_lines(name, letters) for name in names]
    else:
        names = [shorten(name, letters + 5) for name in names]
    axis.set_ticks(axis.get_majorticklocs(), names)


def _on_two_lines(name: str, letters: int) -> str:
    first, *rest = textwrap.wrap(name, letters) or [""]
    return f"{first}\n{shorten(' '.join(rest), letters)}".rstrip()
