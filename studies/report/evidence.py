"""The sections of evidence that every report has, and how sections are stored.

This module also has a table of rows and a figure of residuals, which each field of engineering,
such as blasting, uses in the sections that it adds.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from inspect import getmembers, isfunction
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from studies.answers.coverage import describe_coverage
from studies.records.records import Records, column_table
from studies.report.wording import for_readers
from studies.spec.study import Section
from wrf.errors import InputError
from wrf.plots import comparisons, fits, inputs, tuning
from wrf.saving.archive import load_model, save_model
from wrf.typing import Bools, Floats

_CENSORING_WORDS = {-1: "an upper limit", 0: "measured", 1: "a lower limit"}
"""What a row's target value is, by its code in `Records.censoring`."""

_GLOSSARY = {
    "95% bound": "What 95 in 100 new measurements should stay within.",
    "a20": "The share of measurements that are within 20% of their prediction.",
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
_PLOT_FUNCTIONS = {
    name: function
    for module in (comparisons, fits, inputs, tuning)
    for name, function in getmembers(module, isfunction)
    if function.__module__ == module.__name__
}


def evidence_sections(
    coverage: pd.DataFrame,
    records: Records,
    other_sections: list[Section],
    field_terms: Mapping[str, str],
) -> list[Section]:
    """How often the bound held, what was read from the sheet, and the glossary.

    The glossary also explains the terms in the report's `other_sections`.
    """
    paragraphs = [
        " ".join(describe_coverage(coverage)),
        "The first row of the table is the whole check, and any others look for weak spots. A "
        "coverage of 0.95 is the aim.",
    ]
    tables = {"Coverage of the 95% bound": coverage}
    sections = [Section("How often the bound held", paragraphs, tables), _data_section(records)]
    return [*sections, glossary_section([*other_sections, *sections], field_terms)]


def notes_on_sheet(records: Records) -> list[Section]:
    """In full, the notes on the sheet that name a command or an option.

    The evidence is for managers and regulators, so it shows these notes without such clauses.
    """
    notes = [note for note in records.notes if for_readers([note]) != [note]]
    return [Section("Notes on the sheet", notes)] if notes else []


def glossary_section(sections: list[Section], field_terms: Mapping[str, str]) -> Section:
    """A glossary of all the `field_terms`, and of the general terms that these sections use."""
    texts = []
    for section in sections:
        texts += [section.title, *section.paragraphs, *section.tables, *section.figures]
        texts += [str(heading) for table in section.tables.values() for heading in table]
    text = " ".join(texts)
    used_terms = {
        term: meaning
        for term, meaning in _GLOSSARY.items()
        if re.search(rf"(?<!\w){re.escape(term)}s?(?!\w)", text, re.IGNORECASE)
    }
    meanings = {**used_terms, **field_terms}
    entries = [(term, meanings[term]) for term in sorted(meanings, key=str.casefold)]
    table = pd.DataFrame(entries, columns=["term", "meaning"])
    return Section("Terms", tables={"Words used in this report": table})


def rows_table(records: Records, inputs: list[str]) -> pd.DataFrame:
    """Each row's line number, its date if the sheet has dates, the `inputs` and the target."""
    schema, table = records.schema, pd.DataFrame({"line": records.lines})
    has_date = np.isfinite(records.days)
    if has_date.any():
        days = np.floor(records.days).astype("datetime64[D]")
        table["date"] = pd.Series(days.astype(str)).where(has_date)
    values = records.X[inputs].assign(**{schema.target: records.y})
    if records.censoring.any():
        values["that value is"] = [_CENSORING_WORDS[censoring] for censoring in records.censoring]
    values = values.rename(columns=schema.label)
    # The sheet may itself have a column "line" or "date".
    renamed_clashes = {heading: f"{heading} (in the sheet)" for heading in table}
    return table.join(values.rename(columns=renamed_clashes))


def history_figure(
    records: Records,
    residuals: Floats,
    is_unusual: Bools,
    axis_label: str,
    guides: dict[str, float],
) -> partial[Figure]:
    """The residuals against the date if every row has one, or else against the rank in time.

    Unusual rows are labelled with their line numbers in the sheet. `guides` maps the label of each
    horizontal reference line to its height.
    """
    is_dated = bool(np.isfinite(records.days).all())
    times = records.days.astype("datetime64[D]") if is_dated else records.order + 1
    point_labels = {int(row): f"line {records.lines[row]}" for row in np.flatnonzero(is_unusual)}
    return partial(fits.residuals_in_time, times, residuals, point_labels, axis_label, guides)


def by_file_name(captions: Iterable[str]) -> dict[str, str]:
    """File name → caption, with a distinct name for each made of letters, digits and `_`."""
    captions_by_name: dict[str, str] = {}
    for caption in captions:
        name = re.sub(r"[^a-z0-9]+", "_", caption.lower()).strip("_")[:80] or "untitled"
        if name in captions_by_name:
            name += f"__{len(captions_by_name)}"
        captions_by_name[name] = caption
    return captions_by_name


def save_sections(sections: list[Section], path: Path) -> None:
    """Store the tables and figures, so that `export` can make them again without any model.

    A figure is stored as the name of its function in `wrf.plots` and that function's arguments.
    """
    stored_sections = []
    for section in sections:
        figures = {}
        for caption, draw in section.figures.items():
            assert isinstance(draw, partial) and draw.func in _PLOT_FUNCTIONS.values(), caption
            figures[caption] = (draw.func.__name__, draw.args, draw.keywords)
        stored_sections.append((section.title, section.tables, figures, section.numbers))
    save_model(stored_sections, path)


def load_sections(path: Path) -> list[Section]:
    """The sections that `save_sections` stored, which have no paragraphs."""
    sections = []
    for title, tables, stored_figures, numbers in load_model(path):
        figures = {}
        for caption, (name, arguments, keywords) in stored_figures.items():
            if name not in _PLOT_FUNCTIONS:
                raise InputError(f"{path} names a figure that this release lacks: {name!r}.")
            figures[caption] = partial(_PLOT_FUNCTIONS[name], *arguments, **keywords)
        sections.append(Section(title, [], tables, figures, numbers))
    return sections


def _data_section(records: Records) -> Section:
    tables = {
        "Columns": column_table(records),
        "Descriptive statistics": _statistics_table(records.measured),
    }
    for caption, entries in (("Rows", records.left_out), ("Cells", records.cells_left_out)):
        if entries:
            tables[f"{caption} left out"] = pd.DataFrame(map(asdict, entries))
    decision_rows = [
        (f"{each.topic}: {each.subject}", each.means, ", ".join(each.covers), each.reason)
        for each in records.decisions.entries
    ]
    if decision_rows:
        headings = ["on", "means", "only for", "reason"]
        tables["What was settled"] = pd.DataFrame(decision_rows, columns=headings)
    # A split that the user marked in the sheet may divide a group.
    groups_clause = "no split divides" if records.test_lines is None else "our folds keep whole"
    counts_sentence = (
        f"From {records.source}: {len(records):,} rows used, {len(records.left_out):,} left out. "
        f"The rows form {len(set(records.groups)):,} groups, which {groups_clause}."
    )
    inputs_and_target = records.X.assign(**{records.schema.target: records.y})
    figures = {"Correlations": partial(inputs.correlation_matrix, inputs_and_target)}
    paragraphs = [counts_sentence, *for_readers(records.notes)]
    return Section("Data read and left out", paragraphs, tables, figures)


def _statistics_table(records: Records) -> pd.DataFrame:
    """The count, range, mean, variance and SD of each numeric input, and of the target."""
    schema = records.schema
    numbers = records.X.drop(columns=schema.text_inputs).assign(**{schema.target: records.y})
    table = numbers.agg(["count", "min", "max", "mean", "var", "std"]).T.astype({"count": int})
    table.columns = ["values", "min", "max", "mean", "variance", "standard deviation"]
    return table.rename(index=schema.label).reset_index(names="column")
