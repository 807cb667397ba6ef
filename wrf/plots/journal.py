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
_PRINT_SCALE = 0.75  # It turns the screen's 8 to 10 points into the journals' 6 to 7.5.
_COLUMN_INCHES = 3.5  # The usual width of a journal's column.
_HEIGHT_SCALE = 0.68  # At that width, a figure's height is multiplied by this.
_LETTER_INCHES = 0.056  # The mean width of a printed letter.
_LEGEND_KEY_INCHES = 0.36  # The width of the line or marker before a legend's entry.
_LEGEND_ROW_INCHES = 0.14
_MAX_TICK_LABEL_FRACTION = 0.34  # Of the figure's width.
_MAX_VECTOR_POINTS = 5000  # A line with more points is rasterised, to keep the file small.
_RASTER_DOTS_PER_INCH = 600
_MAX_WRAPPED_NAMES = 10  # More names than this on an axis have no room for a second line.
# Journals refuse Type 3 fonts, so TrueType (Type 42) is embedded.
# A fixed hash salt and no dates make the files reproducible.
_RC_PARAMS: Any = {"pdf.fonttype": 42, "svg.hashsalt": "wrf", "savefig.bbox": "standard"}
_METADATA_WITHOUT_DATE = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def set_in_column(figure: Figure, width_mm: float) -> Figure:
    """Change `figure` in place to be `width_mm` wide, with smaller type and its legend below."""
    width_inches = width_mm / _MM_PER_INCH
    legend_height = sum(_move_legend_below(figure, axes, width_inches) for axes in figure.axes)
    max_tick_letters = int(_MAX_TICK_LABEL_FRACTION * width_inches / _LETTER_INCHES)
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            _wrap_names(axis, max_tick_letters)
    # All sizes are read before any is set, so that none is scaled twice.
    font_sizes = {text: float(text.get_fontsize()) for text in figure.findobj(Text)}
    for text, size in font_sizes.items():
        text.set_fontsize(_PRINT_SCALE * size)
    for axes in figure.axes:  # Ticks are made anew at each drawing, from the axes' settings.
        axes.tick_params(labelsize=_PRINT_SCALE * 9, pad=2.5)
    for line in figure.findobj(Line2D):
        line.set_markersize(_PRINT_SCALE * line.get_markersize())
        line.set_markeredgewidth(_PRINT_SCALE * line.get_markeredgewidth())
        line.set_linewidth(_PRINT_SCALE * line.get_linewidth())
        line.set_rasterized(np.size(line.get_xdata()) > _MAX_VECTOR_POINTS)
    for collection in figure.findobj(LineCollection):
        collection.set_linewidth(_PRINT_SCALE * np.max(collection.get_linewidth()))
    height = figure.get_figheight() * _HEIGHT_SCALE * math.sqrt(width_inches / _COLUMN_INCHES)
    figure.set_size_inches(width_inches, height + legend_height)
    return figure


def vector_file(figure: Figure, extension: str) -> bytes:
    """The bytes of a file of the figure. `extension` is `pdf` or `svg`."""
    file, metadata = io.BytesIO(), _METADATA_WITHOUT_DATE[extension]
    with matplotlib.rc_context(_RC_PARAMS), ignoring_missing_glyphs():
        figure.savefig(file, format=extension, dpi=_RASTER_DOTS_PER_INCH, metadata=metadata)
    return file.getvalue()


def _move_legend_below(figure: Figure, axes: Axes, width_inches: float) -> float:
    """Move the axes' legend to the foot of the figure, and return its height in inches."""
    legend = axes.get_legend()
    if legend is None:
        return 0.0
    max_letters = int((width_inches - 2 * _LEGEND_KEY_INCHES) / _LETTER_INCHES)
    names = [shorten(text.get_text(), max_letters) for text in legend.get_texts()]
    title = textwrap.fill(legend.get_title().get_text(), max_letters)
    entry_inches = _LEGEND_KEY_INCHES + _LETTER_INCHES * max(map(len, names), default=0)
    columns = max(1, int(width_inches / entry_inches))
    legend.remove()
    new_legend = figure.legend(
        [handle for handle in legend.legend_handles if handle],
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
    for handle in new_legend.get_lines():
        handle.set_alpha(1)
    return _LEGEND_ROW_INCHES * (math.ceil(len(names) / columns) + len(title.splitlines()))


def _wrap_names(axis: Axis, max_letters: int) -> None:
    """Put long tick labels on two lines, or shorten them if there are too many for that."""
    if not isinstance(axis.get_major_locator(), FixedLocator):
        return
    names = [label.get_text() for label in axis.get_ticklabels()]
    if max(map(len, names), default=0) <= max_letters:
        return
    if len(names) <= _MAX_WRAPPED_NAMES:
        names = [_on_two_lines(name, max_letters) for name in names]
    else:
        names = [shorten(name, max_letters + 5) for name in names]
    axis.set_ticks(axis.get_majorticklocs(), names)


def _on_two_lines(name: str, max_letters: int) -> str:
    first_line, *later_lines = textwrap.wrap(name, max_letters) or [""]
    return f"{first_line}\n{shorten(' '.join(later_lines), max_letters)}".rstrip()
