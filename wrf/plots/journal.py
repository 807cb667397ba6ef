"""Figures for print: set again at a journal's column width, and saved as vector files."""

import io
import math
import textwrap
import warnings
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

from wrf.plots.style import MISSING_GLYPHS, shorten

_MM_PER_INCH = 25.4
_SCALE = 0.75  # turns the screen's 8 to 10 points into the 6 to 7.5 that journals ask for
_ONE_COLUMN = 3.5
_HEIGHT_SHARE = 0.68
_LETTER_INCHES, _LEGEND_KEY_INCHES, _LEGEND_ROW_INCHES = 0.056, 0.36, 0.14
_NAME_SHARE = 0.34  # of the width, for the name of a row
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
    """Lay a figure out again for print, with smaller type and its legend below it.

    Parameters
    ----------
    figure
        One that a function of `wrf.plots` has just returned. It is changed in place.
    width
        In millimetres. Most journals' single columns are about 89 wide.
    """
    inches = width / _MM_PER_INCH
    legend_height = sum(_move_legend_below(figure, axes, inches) for axes in figure.axes)
    for axes in figure.axes:
        for axis in (axes.xaxis, axes.yaxis):
            _wrap_names(axis, int(_NAME_SHARE * inches / _LETTER_INCHES))
    # Ticks are made anew at each drawing, so their size is a setting of the axis.
    sizes = {text: float(text.get_fontsize()) for text in figure.findobj(Text)}
    for text, size in sizes.items():
        text.set_fontsize(_SCALE * size)
    for axes in figure.axes:
        axes.tick_params(labelsize=_SCALE * 9, pad=2.5)
    for line in figure.findobj(Line2D):
        line.set_markersize(_SCALE * line.get_markersize())
        line.set_markeredgewidth(_SCALE * line.get_markeredgewidth())
        line.set_linewidth(_SCALE * line.get_linewidth())
        line.set_rasterized(np.size(line.get_xdata()) > _MOST_VECTOR_POINTS)
    for lines in figure.findobj(LineCollection):
        lines.set_linewidth(_SCALE * np.max(lines.get_linewidth()))
    height = figure.get_figheight() * _HEIGHT_SHARE * math.sqrt(inches / _ONE_COLUMN)
    figure.set_size_inches(inches, height + legend_height)
    return figure


def vector_file(figure: Figure, kind: str) -> bytes:
    """The figure as a file's content, with its fonts embedded.

    Parameters
    ----------
    figure
        Any figure.
    kind
        `pdf` or `svg`.
    """
    file = io.BytesIO()
    with matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", MISSING_GLYPHS)
        figure.savefig(file, format=kind, dpi=_RASTER_DOTS_PER_INCH, metadata=_UNDATED[kind])
    return file.getvalue()


def _move_legend_below(figure: Figure, axes: Axes, inches: float) -> float:
    """Returns the inches of height that it takes there."""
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
