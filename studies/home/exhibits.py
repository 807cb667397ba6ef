"""A report's tables and figures, kept with the study so that they can be made again in any form.

A figure is kept as the name of its function in `wrf.plots` and the data that it is drawn from.
That costs a run almost nothing, and needs neither the fitted models nor a database later.
"""

from functools import partial
from inspect import getmembers, isfunction
from pathlib import Path

from studies.spec.study import Section
from wrf.errors import InputError
from wrf.plots import comparisons, fits, inputs, searches, taylor, weights
from wrf.saving.archive import load_model, save_model

_DRAWINGS = {
    name: function
    for module in (comparisons, fits, inputs, searches, taylor, weights)
    for name, function in getmembers(module, isfunction)
    if function.__module__ == module.__name__
}


def save_exhibits(sections: list[Section], path: Path) -> None:
    """Each figure must be a `partial` of a function in `wrf.plots`."""
    stored = []
    for section in sections:
        figures = {}
        for caption, draw in section.figures.items():
            assert isinstance(draw, partial) and draw.func in _DRAWINGS.values(), caption
            figures[caption] = (draw.func.__name__, draw.args, draw.keywords)
        stored.append((section.title, section.tables, figures, section.numbers))
    save_model(stored, path)


def load_exhibits(path: Path) -> list[Section]:
    """The sections, without their paragraphs."""
    sections = []
    for title, tables, figures, numbers in load_model(path):
        section = Section(title, tables=tables, numbers=numbers)
        for caption, (name, arguments, keywords) in figures.items():
            if name not in _DRAWINGS:
                raise InputError(f"{path} names a figure that this release lacks: {name!r}.")
            section.figures[caption] = partial(_DRAWINGS[name], *arguments, **keywords)
        sections.append(section)
    return sections
