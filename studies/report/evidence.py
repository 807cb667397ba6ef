"""A study's rows as a reader would find them in the sheet, and their residuals in time."""

import re
from collections.abc import Mapping
from functools import partial
from inspect import getmembers, isfunction
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from studies.records.records import Records
from studies.spec.study import Section
from wrf.errors import InputError
from wrf.plots import comparisons, fits, inputs, searches, weights
from wrf.plots import fits as history
from wrf.saving.archive import load_model, save_model
from wrf.typing import Bools, Floats

_SIDES = {-1: "an upper limit", 0: "measured", 1: "a lower limit"}


def listing(records: Records, inputs: list[str]) -> pd.DataFrame:
    """Each row's line, its date if any has one, these inputs and the target."""
    schema, table = records.schema, pd.DataFrame({"line": records.lines})
    if (dated := np.isfinite(records.days)).any():
        days = np.floor(records.days).astype("datetime64[D]")
        table["date"] = pd.Series(days.astype(str)).where(dated)
    shown = records.X[inputs].assign(**{schema.target: records.y})
    if records.censoring.any():
        shown["that value is"] = [_SIDES[side] for side in records.censoring]
    shown = shown.rename(columns=schema.label)
    return table.join(shown.rename(columns={ours: f"{ours} (in the sheet)" for ours in table}))


def history_figure(
    records: Records, residuals: Floats, unusual: Bools, label: str, guides: dict[str, float]
) -> partial[Figure]:
    """Against the date if every row has one, and otherwise against the order of the rows."""
    is_dated = bool(np.isfinite(records.days).all())
    times = records.days.astype("datetime64[D]") if is_dated else records.order + 1
    names = {int(row): f"line {records.lines[row]}" for row in np.flatnonzero(unusual)}
    return partial(history.residuals_in_time, times, residuals, names, label, guides)


_TERMS = {
    "95% bound": "What 95 in 100 new measurements should stay within.",
    "a20": "The share of predictions that are within 20% of the measurement.",
    "agents": "The candidates that a swarm moves at once.",
    "coverage": "The share of measurements that did stay within the bound.",
    "CV": "Cross-validation: the training rows are cut into parts, called folds, and each is "
    "predicted by a model fitted on the others.",
    "depth": "The most questions that a tree may ask of a row.",
    "fitness": "What the tree weights minimise: the error on the training rows, plus γ times a "
    "measure of how uneven the weights are.",
    "forest": "Many decision trees, each fitted to a random sample of the rows, and averaged.",
    "GEP": "Gene expression programming, which evolves a formula.",
    "GWO": "The grey wolf optimiser, a swarm.",
    "held-out": "The test rows: set aside before any fitting, and used only to score the models.",
    "impurity": "The spread of the target among the rows in one branch of a tree.",
    "ln": "The natural logarithm.",
    "MAE": "Mean absolute error: the average size of a miss. Lower is better.",
    "median": "The middle value. Half of all measurements lie above it.",
    "Partial dependence": "The average prediction as one input is moved and the rest are kept.",
    "Permutation importance": "How much the error rises when one input's values are shuffled.",
    "R": "The correlation of predictions with measurements. 1 is perfect.",
    "R²": "The share of the variation that a model explains. 1 is perfect, and 0 is no better "
    "than the average.",
    "residual": "How far a measurement lies from what was expected of it.",
    "RMSE": "Root mean square error: the typical size of a miss, with large ones counting more. "
    "Lower is better.",
    "screening": "Dropping the inputs that show no clear link with the target. Its p is the "
    "chance of so strong a link by luck.",
    "swarm": "A search that moves many candidates at once, after the manner of some animal.",
    "Taylor diagram": "Each model's spread and correlation as one point. The nearer to the star, "
    "the better.",
    "TPE": "The tree-structured Parzen estimator, Optuna's usual way to pick the next trial.",
    "training rows": "The rows that the compared models are fitted on.",
    "trials": "The settings of the forest that tuning tried.",
    "TSA": "The tunicate swarm algorithm.",
    "VAF": "Variance accounted for, in percent: like R², but blind to a constant offset.",
    "WOA": "The whale optimisation algorithm, a swarm.",
    "γ": "Gamma: the penalty on uneven tree weights.",
    "σ": "Sigma, one standard deviation: the usual size of a residual.",
}


def terms(sections: list[Section], of_field: Mapping[str, str]) -> Section:
    """The field's own terms, and those of ours that these sections use."""
    text = " ".join(word for section in sections for word in _words(section))
    used = {
        term: meaning
        for term, meaning in _TERMS.items()
        if re.search(rf"(?<!\w){re.escape(term)}s?(?!\w)", text, re.IGNORECASE)
    }
    ordered = sorted({**used, **of_field}.items(), key=lambda pair: pair[0].casefold())
    return Section(
        "Terms",
        tables={"Words used in this report": pd.DataFrame(ordered, columns=["term", "meaning"])},
    )


def _words(section: Section) -> list[str]:
    headings = [str(name) for table in section.tables.values() for name in table]
    return [section.title, *section.paragraphs, *section.tables, *section.figures, *headings]


_DRAWINGS = {
    name: function
    for module in (comparisons, fits, inputs, searches, weights)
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
